"""The time of a step: beside the peers, and as reprise.torch captures it."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from case import OPTIMIZERS, WORKLOADS
from harness import Bench, Results, ask_ms, describe_step, note, summarise

CAPTURED = ["tiny", "mlp", "cnn", "gpt"]
STREAMED = ["mlp", "gpt"]


def measure_steps(bench: Bench, workload: str) -> Results:
    request = f"time {bench.options.duration}"
    timers: dict[str, Callable[[], float]] = {"reprise": partial(bench.step_ms, workload)}
    if workload in STREAMED:
        timers["as a stream"] = partial(bench.step_ms, workload, "--stream")
    versions = {}
    with ExitStack() as stack:
        for name in bench.peers_of(workload):
            note(f"{workload}: starting {name}")
            peer = stack.enter_context(bench.peer(name, workload, bench.caches))
            peer.ask("check")
            timers[name] = partial(ask_ms, peer, request)
            versions[name] = peer.report["version"]
        found = summarise(bench.alternate(workload, timers), "reprise")
    for name, version in versions.items():
        found[name]["version"] = version
    return found


def steps(bench: Bench) -> None:
    for workload in bench.options.workloads or WORKLOADS:
        found = bench.results["steps"][workload] = measure_steps(bench, workload)
        bench.show(workload, [describe_step(*item) for item in found.items()])


def measure_captured(bench: Bench, workload: str) -> Results:
    """The C form, a call of what reprise.torch captures, and that graph replayed in C."""
    device, duration, data = bench.options.device, bench.options.duration, bench.data(workload)
    count = str(max(3, int(duration / bench.step_ms(workload))))

    def replay_ms() -> float:
        replay = bench.cli("run", str(data / "kept.rpg"), "--device", device, "--steps", count)
        return float(replay.report["median_step_ms"])

    with bench.python("captured.py", workload, str(data), device) as process:
        timers: dict[str, Callable[[], float]] = {
            "in C": partial(bench.step_ms, workload),
            "captured": partial(ask_ms, process, f"cleared {duration}"),
            "with .grad": partial(ask_ms, process, f"kept {duration}"),
            "its replay": replay_ms,
        }
        return summarise(bench.alternate(workload, timers), "in C")


def python(bench: Bench) -> None:
    results = bench.results["python"] = {}
    for workload in [name for name in bench.options.workloads or CAPTURED if name in OPTIMIZERS]:
        found = results[workload] = measure_captured(bench, workload)
        call, replay = (found[name]["median_step_ms"] for name in ("with .grad", "its replay"))
        lines = [describe_step(*item) for item in found.items()]
        lines.append(f"a call takes {1000 * (call - replay):.1f} us more than its replay in C")
        bench.show(f"{workload}, captured from PyTorch", lines)
