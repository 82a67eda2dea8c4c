"""Times Reprise beside its peers, from the same weights and data, in alternating rounds."""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import chart
import part_matmuls
import part_memory
import part_start_up
import part_steps
import part_studies
import part_threads
from case import WORKLOADS
from harness import HERE, PEERS, Bench, Results, cpu_name, is_gpu, note
from peer import MismatchError
from processes import ProcessError

GPU_PEERS = ["eager", "compile", "compile-step"]

# In the order in which they run. Each adds to the results, and shows its own.
PARTS: dict[str, Callable[[Bench], None]] = {
    "steps": part_steps.steps,
    "matmuls": part_matmuls.matmuls,
    "threads": part_threads.threads,
    "memory": part_memory.memory,
    "start-up": part_start_up.start_up,
    "lengths": part_studies.lengths,
    "growth": part_studies.growth,
    "recording": part_studies.recording,
    "profiling": part_studies.profiling,
    "server": part_studies.server,
    "python": part_steps.python,
    "ranks": part_studies.ranks,
}


def run(options: argparse.Namespace, folder: Path) -> Results:
    bench = Bench(options, folder)
    bench.results = {"cpu": cpu_name(), "threads": options.threads, **bench.results}
    bench.show(
        f"{cpu_name()}, {options.threads} threads, load average {os.getloadavg()[0]:.1f}",
        [f"Medians of {options.rounds} rounds. A ratio above 1 means that Reprise is faster."],
    )
    for name, part in PARTS.items():
        if name in options.parts:
            part(bench)
            bench.save_results()
    if options.json:
        print(json.dumps(bench.results))
    return bench.results


def merge(paths: list[Path]) -> Results:
    """A workload's figures are those of the last file that has it."""
    runs: list[Results] = [json.loads(path.read_text()) for path in paths]
    if not all(isinstance(run, dict) and "targets" in run for run in runs):
        raise ValueError("--from takes files that --output wrote, with the part steps")
    if len({(run["cpu"], run["threads"]) for run in runs}) > 1:
        raise ValueError("the files of --from differ in their CPU or their threads")
    return runs[0] | {
        "targets": {name: row for run in runs for name, row in run["targets"].items()}
    }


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
    add("--duration", type=int, default=300, metavar="MS", help="of each measurement (300)")
    add("--threads", type=int, default=2, help="also the CPUs that everything is kept on (2)")
    add("--device", default="cpu", help="Reprise's device (cpu); the peers share a cuda:N")
    add("--program", default=str(HERE.parent.parent / "build/bin/reprise-bench"))
    add("--shapes", nargs="+", default=[], metavar="S", help="as reprise-bench --shape takes (all)")
    add("--peer-caches", type=Path, metavar="DIR", help="keep what the peers compile for steps")
    add("--chart", type=Path, metavar="F.svg", help="draw each ratio and its target")
    add("--from", nargs="+", type=Path, dest="saved", metavar="F.json", help="only draw these")
    add("--output", type=Path, metavar="F.json", help="also save the JSON, after each part")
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
    options.parts = options.parts or (["steps"] if options.workloads else list(PARTS))
    if options.saved and not options.chart:
        parser.error("--from needs --chart")
    draws_steps = "steps" in options.parts and options.peers and options.device == "cpu"
    if options.chart and not (options.saved or draws_steps):
        parser.error("--chart needs --from, or the part steps with a peer on the device cpu")
    return options


def main() -> int:
    options = parse_options()
    # XLA has no setting for its threads: it starts one for each CPU that it may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    try:
        with tempfile.TemporaryDirectory(prefix="reprise-bench-") as folder:
            results = merge(options.saved) if options.saved else run(options, Path(folder))
        if options.chart:
            options.chart.write_text(chart.draw(results))
    except (ProcessError, MismatchError, OSError, ValueError) as error:
        note("")
        print(f"tools/dev bench: error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
