"""Times Reprise beside its peers, from the same weights and data, in alternating rounds."""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from case import MATMULS, OPTIMIZERS, WORKLOADS
from processes import Process, ProcessError, peer_environment, reprise_environment

HERE = Path(__file__).resolve().parent

# Each peer's workloads.
PEERS = {
    "jax": WORKLOADS,
    "eager": WORKLOADS,
    "compile": [name for name in WORKLOADS if name not in MATMULS],
    "compile-step": list(OPTIMIZERS),
    "openblas": MATMULS,
    "onednn": MATMULS,
}
GPU_PEERS = ["eager", "compile", "compile-step"]
START_UP_WORKLOADS = ["mlp", "gpt"]
START_UP_PEERS = ["jax", "compile"]
WARM_STARTS = 3
BUNDLE_STARTS = 15
PARTS = ["steps", "start-up", "lengths", "growth", "recording", "profiling", "server", "python"]
PARTS += ["ranks"]
CAPTURED = ["tiny", "mlp", "cnn", "gpt"]
STREAMED = ["mlp", "gpt"]

Results = dict[str, Any]


class Comparison:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options = options
        self.folder = folder
        self.caches = folder / "caches"

    def reprise(self, workload: str, caches: Path, *arguments: str) -> Process:
        """Runs to its end."""
        command = [self.options.program, workload, "--json", "--device", self.options.device]
        command += ["--threads", str(self.options.threads), *arguments]
        with Process(command, reprise_environment(caches)) as process:
            return process

    def data(self, workload: str) -> Path:
        data = self.folder / workload
        if not data.exists():
            self.reprise(workload, self.caches, "--first-step", "--export", str(data))
        return data

    def peer(self, name: str, workload: str, caches: Path) -> Process:
        command = [sys.executable, str(HERE / "peer.py"), name, workload, str(self.data(workload))]
        command.append(self.options.device if is_gpu(self.options.device) else "cpu")
        return Process(command, peer_environment(name, self.options.threads, caches))

    def peers_of(self, workload: str) -> list[str]:
        return [name for name in self.options.peers if workload in PEERS[name]]

    def steps(self, workload: str) -> Results:
        duration = str(self.options.duration)
        with ExitStack() as stack:
            peers = {}
            for name in self.peers_of(workload):
                note(f"{workload}: starting {name}")
                peers[name] = stack.enter_context(self.peer(name, workload, self.caches))
                peers[name].ask("check")
            forms = ["reprise", "as a stream"] if workload in STREAMED else ["reprise"]
            rounds: dict[str, list[float]] = {name: [] for name in [*forms, *peers]}
            for number in range(self.options.rounds):
                note(f"{workload}: round {number + 1}")
                for name in reversed(rounds) if number % 2 else rounds:
                    if name in peers:
                        report = peers[name].ask(f"time {duration}")
                    else:
                        flags = ["--duration", duration, *(["--stream"] * (name != "reprise"))]
                        report = self.reprise(workload, self.caches, *flags).report
                    rounds[name].append(report["median_step_ms"])
        ours = statistics.median(rounds["reprise"])
        return {
            name: {
                "median_step_ms": statistics.median(times),
                "rounds_ms": times,
                "ratio": statistics.median(times) / ours,
                "version": peers[name].report["version"] if name in peers else "",
            }
            for name, times in rounds.items()
        }

    def captured(self, workload: str) -> Results:
        """The C form, a call of what reprise.torch captures, and that graph replayed in C."""
        device, duration, data = self.options.device, self.options.duration, self.data(workload)
        environment = reprise_environment(self.caches)
        environment["REPRISE_THREADS"] = str(self.options.threads)
        environment["PYTHONPATH"] = str(HERE.parent / "python")
        # The C programs put their heaps on huge pages by themselves.
        environment["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1"
        program = Path(self.options.program)
        environment["REPRISE_LIBRARY"] = str(program.parent.parent / "lib" / "libreprise.so.0")
        command = [sys.executable, str(HERE / "captured.py"), workload, str(data), device]
        rounds: dict[str, list[float]] = {
            "in C": [],
            "captured": [],
            "with .grad": [],
            "its replay": [],
        }
        with Process(command, environment) as python:
            for number in range(self.options.rounds):
                note(f"{workload}: round {number + 1}")
                report = self.reprise(workload, self.caches, "--duration", str(duration)).report
                rounds["in C"].append(report["median_step_ms"])
                for name, form in (("captured", "cleared"), ("with .grad", "kept")):
                    rounds[name].append(python.ask(f"{form} {duration}")["median_step_ms"])
                steps = str(max(3, int(duration / report["median_step_ms"])))
                command = [str(program.with_name("reprise")), "run", str(data / "kept.rpg")]
                command += ["--device", device, "--steps", steps, "--json"]
                with Process(command, environment) as replay:
                    rounds["its replay"].append(replay.report["median_step_ms"])
        medians = {name: statistics.median(times) for name, times in rounds.items()}
        return {
            name: {
                "median_step_ms": medians[name],
                "rounds_ms": times,
                "ratio": medians[name] / medians["in C"],
                "version": "",
            }
            for name, times in rounds.items()
        }

    def start_once(self, name: str, workload: str, caches: Path) -> Process:
        if name == "reprise":
            return self.reprise(workload, caches, "--first-step")
        with self.peer(name, workload, caches) as process:
            return process

    def start_up(self, workload: str) -> Results:
        results = {}
        for name in ["reprise", *(p for p in self.peers_of(workload) if p in START_UP_PEERS)]:
            note(f"{workload}: start-up of {name}")
            caches = self.folder / f"caches-{name}-{workload}"
            cold, *warm = [self.start_once(name, workload, caches) for _ in range(1 + WARM_STARTS)]
            results[name] = {
                "cold_ms": cold.start_up_ms,
                "warm_ms": statistics.median(run.start_up_ms for run in warm),
                "warm_peak_memory_bytes": max(run.report["peak_memory_bytes"] for run in warm),
            }
        return results

    def start_from_bundle(self, workload: str) -> Results:
        """The saved step under `reprise run`, which reads its state, with an empty cache."""
        graph, bundle = (str(self.folder / f"{workload}.{kind}") for kind in ("rpg", "rpb"))
        self.reprise(workload, self.caches, "--first-step", "--save", graph)
        program = str(Path(self.options.program).with_name("reprise"))
        environment = reprise_environment(self.folder / "empty")
        environment["REPRISE_THREADS"] = str(self.options.threads)

        def run_once(*arguments: str) -> Process:
            with Process([program, *arguments, "--json"], environment) as process:
                return process

        run_once("compile", graph, "-o", bundle)
        runs = [
            run_once("run", graph, "--bundle", bundle, "--no-jit") for _ in range(BUNDLE_STARTS)
        ]
        steps = [run.report["median_step_ms"] for run in runs]
        return {
            "start_up_ms": statistics.median(run.start_up_ms for run in runs),
            "first_step_ms": statistics.median(steps),
        }


def is_gpu(device: str) -> bool:
    return device.startswith("cuda:")


def note(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r{text}\033[K", end="", file=sys.stderr, flush=True)


def describe_step(name: str, result: Results) -> str:
    times = result["rounds_ms"]
    spread = f"({min(times):.4g} to {max(times):.4g})"
    return (
        f"{name:<13}{result['median_step_ms']:>10.4g} ms  {spread:<24}{result['ratio']:>7.2f}x"
        f"  {result['version']}"
    )


def describe_start_up(name: str, result: Results) -> str:
    return (
        f"{name:<13}{result['cold_ms']:>9.0f} ms cold{result['warm_ms']:>9.0f} ms warm"
        f"{result['warm_peak_memory_bytes'] / 2**20:>7.0f} MiB at most, warm"
    )


def describe_bundle(result: Results) -> str:
    return (
        f"{'precompiled':<13}{result['start_up_ms']:>9.1f} ms with an empty cache, "
        f"of which the step is {result['first_step_ms']:.1f}"
    )


def describe_profiling(row: Results) -> str:
    kernels, off, on = (
        row[f"{key}_ms"] / row["step_ms"] for key in ("kernel", "off_step", "on_step")
    )
    return (
        f"{row['workload']:<6}sum of kernels {kernels:.2f}x, profiling off {off:.2f}x, on {on:.2f}x"
    )


def describe_server(found: Results) -> list[str]:
    def ratio(key: str, other: str) -> float:
        return float(found[f"{key}_ms"] / found[f"{other}_ms"])

    return [
        f"tiny, waited for: {ratio('waited_tiny', 'tcp_round_trip'):.2f}x a TCP round trip",
        f"tiny, pipelined: {1000 / found['pipelined_tiny_ms']:.0f} replays a second",
        f"mlp, pipelined: {ratio('remote_mlp', 'local_mlp'):.2f}x the local step",
        f"uploads at {ratio('tcp_upload', 'upload'):.0%} of TCP's rate",
        f"reads at {ratio('tcp_read', 'read'):.0%}",
    ]


def measure_ranks(program: str) -> Results:
    settings = ["--allow-run-as-root", "--mca", "btl", "self,vader"]
    settings += ["--mca", "oob_tcp_if_include", "lo"]
    command = ["mpirun", *settings, "-n", "2", f"{program}-ranks", "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        raise ProcessError(f"mpirun gave {done.returncode}")
    found: Results = json.loads(done.stdout)
    return found


def describe_ranks(found: Results) -> list[str]:
    large, bare = found["graph_16mib_ms"], found["bare_16mib_ms"]
    alone, apart, joint = (found[f"gpt_{key}_ms"] for key in ("alone", "apart", "joint"))
    return [
        f"16 MiB all-reduce: {large:.2f} ms, {large / bare:.2f}x a bare polled MPI_Iallreduce",
        f"4 bytes: {1000 * found['graph_4b_ms']:.1f} us, bare {1000 * found['bare_4b_ms']:.1f} us",
        f"gpt: {alone:.1f} ms alone, {apart:.1f} ms side by side, {joint:.1f} ms data-parallel",
        f"{2 * alone / joint:.2f}x the samples a second of one rank",
    ]


def cpu_name() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def run(options: argparse.Namespace, folder: Path) -> None:
    def show(heading: str, lines: list[str]) -> None:
        note("")
        if not options.json:
            print(heading, *(line.rstrip() for line in lines), sep="\n  ", flush=True)

    comparison = Comparison(options, folder)
    results: Results = {"cpu": cpu_name(), "threads": options.threads, "steps": {}, "start_up": {}}
    show(
        f"{results['cpu']}, {options.threads} threads, load average {os.getloadavg()[0]:.1f}",
        [f"Medians of {options.rounds} rounds. A ratio above 1 means that Reprise is faster."],
    )
    if "steps" in options.parts:
        for workload in options.workloads or WORKLOADS:
            found = results["steps"][workload] = comparison.steps(workload)
            show(workload, [describe_step(*item) for item in found.items()])
    if "start-up" in options.parts:
        for workload in options.workloads or START_UP_WORKLOADS:
            found = results["start_up"][workload] = comparison.start_up(workload)
            heading = f"{workload}, from process start to first step"
            lines = [describe_start_up(*item) for item in found.items()]
            if options.device == "cpu":
                found["bundle"] = comparison.start_from_bundle(workload)
                lines.append(describe_bundle(found["bundle"]))
            show(heading, lines)
    if "lengths" in options.parts:
        note("lengths")
        found = results["lengths"] = comparison.reprise("lengths", comparison.caches).report
        line = f"{found['plans_built']} plans, {found['ratio']:.2f}x the time of specialised code"
        show(f"{found['lengths']} lengths through one attention graph", [line])
    if "growth" in options.parts:
        note("growth")
        found = results["growth"] = comparison.reprise("growth", comparison.caches).report
        rows = found["graphs"]
        lines = [f"{r['graph']:9} {r['ops']:6} ops {r['first_step_ms']:8.0f} ms" for r in rows]
        show("from a captured graph to its first step, with no cache", lines)
    if "recording" in options.parts:
        note("recording")
        found = results["recording"] = comparison.reprise("recording", comparison.caches).report
        lines = [f"{ns:5.0f} {key}" for key, ns in found.items() if "ns_per_op" in key]
        show("an op of a stream", lines)
    if "profiling" in options.parts:
        note("profiling")
        report = comparison.reprise("profiling", comparison.caches, "--duration", "3000").report
        results["profiling"] = report
        lines = [describe_profiling(row) for row in report["workloads"]]
        show("against a step that is never profiled", lines)
    if "server" in options.parts and "://" not in options.device:
        note("server")
        found = results["server"] = comparison.reprise("server", comparison.caches).report
        show("through a server on loopback", describe_server(found))
    if "python" in options.parts:
        results["python"] = {}
        for workload in [name for name in options.workloads or CAPTURED if name in OPTIMIZERS]:
            found = results["python"][workload] = comparison.captured(workload)
            call, replay = (found[name]["median_step_ms"] for name in ("with .grad", "its replay"))
            lines = [describe_step(*item) for item in found.items()]
            lines.append(f"a call takes {1000 * (call - replay):.1f} us more than its replay in C")
            show(f"{workload}, captured from PyTorch", lines)
    if "ranks" in options.parts and options.device == "cpu" and options.threads > 1:
        note("ranks")
        found = results["ranks"] = measure_ranks(options.program)
        show("two single-threaded ranks under mpirun", describe_ranks(found))
    if options.json:
        print(json.dumps(results))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/dev bench",
        description=__doc__,
        epilog="example: tools/dev bench mlp softmax --peers jax compile",
    )
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"of {', '.join(WORKLOADS)} (all)")
    add("--peers", nargs="*", choices=PEERS, help="(all that run on the device)")
    add("--parts", nargs="+", choices=PARTS, help="(all; steps if workloads are named)")
    add("--rounds", type=int, default=5, help="(5)")
    add("--duration", type=int, default=500, metavar="MS", help="of each measurement (500)")
    add("--threads", type=int, default=2, help="also the CPUs that everything is kept on (2)")
    add("--device", default="cpu", help="Reprise's device (cpu); the peers share a cuda:N")
    add("--program", default=str(HERE.parent.parent / "build/bin/reprise-bench"))
    add("--json", action="store_true", help="print the results as JSON")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {', '.join(sorted(unknown))}")
    if min(options.rounds, options.duration, options.threads) < 1:
        parser.error("--rounds, --duration and --threads are at least 1")
    if options.threads > len(os.sched_getaffinity(0)):
        parser.error(f"--threads is above the {len(os.sched_getaffinity(0))} CPUs here")
    able = GPU_PEERS if is_gpu(options.device) else list(PEERS)
    options.peers = able if options.peers is None else options.peers
    if unable := set(options.peers) - set(able):
        parser.error(f"these peers run only on the CPU: {', '.join(sorted(unable))}")
    options.parts = options.parts or (["steps"] if options.workloads else PARTS)
    return options


def main() -> int:
    options = parse_options()
    # XLA has no setting for its threads: it starts one for each CPU that it may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    try:
        with tempfile.TemporaryDirectory(prefix="reprise-bench-") as folder:
            run(options, Path(folder))
    except (ProcessError, OSError) as error:
        note("")
        print(f"tools/dev bench: error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
