"""The time of a step: beside the peers, and as reprise.torch captures it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

from case import C_WORKLOADS, LEARNING_RATES, LONG_WORKLOADS, OPTIMIZERS, WORKLOADS
from harness import HUGE_PAGES, Bench, Results, ask_ms, describe_step, note, summarise
from processes import Process
from targets import judge, measure_roofline, show_targets

CAPTURED = ["tiny", "mlp", "cnn", "gpt"]
STREAMED = ["mlp", "gpt"]


def start_peers(bench: Bench, stack: ExitStack, workload: str) -> dict[str, Process]:
    """Side by side, since importing and tracing take one core each."""
    peers = {
        name: bench.peer(name, workload, bench.peer_caches, **HUGE_PAGES)
        for name in bench.peers_of(workload)
    }
    note(f"{workload}: starting {', '.join(peers)}")
    with ThreadPoolExecutor(bench.options.threads) as pool:
        list(pool.map(stack.enter_context, peers.values()))
    for peer in peers.values():
        peer.ask("check")
    return peers


def measure_steps(bench: Bench, workload: str) -> Results:
    request = "once" if workload in LONG_WORKLOADS else f"time {bench.options.duration}"
    timers: dict[str, Callable[[], float]] = {"reprise": partial(bench.step_ms, workload)}
    if workload in STREAMED:
        timers["as a stream"] = partial(bench.step_ms, workload, "--stream")
    with ExitStack() as stack:
        processes = {}
        if workload in LEARNING_RATES:
            note(f"{workload}: capturing")
            processes["reprise"] = stack.enter_context(bench.captured_model(workload))
        processes |= start_peers(bench, stack, workload)
        timers |= {name: partial(ask_ms, process, request) for name, process in processes.items()}
        found = summarise(bench.alternate(workload, timers), "reprise")
    for name, process in processes.items():
        found[name]["version"] = process.report["version"]
    return found


def steps(bench: Bench) -> None:
    has_targets = bench.options.device == "cpu"
    if has_targets:
        measure_roofline(bench)
    for workload in bench.options.workloads or (WORKLOADS if has_targets else C_WORKLOADS):
        found = bench.results["steps"][workload] = measure_steps(bench, workload)
        bench.show(workload, [describe_step(*item) for item in found.items()])
        bench.save_results()
    if has_targets:
        measure_roofline(bench)
        bench.results["targets"] = {name: judge(bench, name) for name in bench.results["steps"]}
        show_targets(bench)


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
    able = OPTIMIZERS.keys() & C_WORKLOADS
    for workload in [name for name in bench.options.workloads or CAPTURED if name in able]:
        found = results[workload] = measure_captured(bench, workload)
        call, replay = (found[name]["median_step_ms"] for name in ("with .grad", "its replay"))
        lines = [describe_step(*item) for item in found.items()]
        lines.append(f"a call takes {1000 * (call - replay):.1f} us more than its replay in C")
        bench.show(f"{workload}, captured from PyTorch", lines)
