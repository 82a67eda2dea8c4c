"""How a step uses its cores: more of them, shared ones, and those of a larger machine."""

import statistics
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from case import WORKLOADS
from harness import Bench, Results, note, round_down, verdict

SCALED = ["cnn", "gpt"]
# For each thread: 1.7 times the speed with two.
TARGET_EFFICIENCY = 0.85
TARGET_SHARE = 0.4
LONG_KERNEL_MS = 0.2
TARGET_TASKS = 64


def measure_scaling(bench: Bench, workload: str) -> Results:
    threads = bench.options.threads
    timers = {
        "one": partial(bench.step_ms, workload, "--threads", "1"),
        "all": partial(bench.step_ms, workload),
    }
    rounds = bench.alternate(workload, timers)
    one, many = (statistics.median(rounds[name]) for name in timers)
    target = TARGET_EFFICIENCY * threads
    return {
        "rounds_ms": rounds,
        "one_thread_ms": one,
        "all_threads_ms": many,
        "speed_up": one / many,
        "target": target,
        "met": one / many >= target,
    }


def measure_sharing(bench: Bench, workload: str) -> Results:
    """Means, since a median would hide the steps in which a process waits for a core."""
    faster_ms: list[float] = []

    def mean_ms() -> float:
        # Long beside the start of a process, so that the two overlap throughout.
        process = bench.reprise(workload, "--duration", str(2 * bench.options.duration))
        return float(process.report["mean_step_ms"])

    def slower_ms() -> float:
        with ThreadPoolExecutor(2) as pool:
            pair = [pool.submit(mean_ms) for _ in range(2)]
        faster, slower = sorted(future.result() for future in pair)
        faster_ms.append(faster)
        return slower

    rounds = bench.alternate(workload, {"alone": mean_ms, "slower": slower_ms})
    rounds["faster"] = faster_ms
    alone = statistics.median(rounds["alone"])
    shares = [alone / statistics.median(rounds[name]) for name in ("slower", "faster")]
    met = min(shares) >= TARGET_SHARE
    return {"rounds_ms": rounds, "shares": shares, "target": TARGET_SHARE, "met": met}


def count_tasks(bench: Bench, workload: str) -> Results:
    note(f"{workload}: tasks")
    tasks = bench.plan(workload).tasks
    long = [
        {
            "name": kernel["name"],
            "launch_ms": kernel["ms"] / kernel["calls"],
            "calls": kernel["calls"],
            "tasks": tasks[int(kernel["name"].partition("_")[0].removeprefix("k"))],
        }
        for kernel in bench.profile(workload)["kernels"]
        if kernel["ms"] > LONG_KERNEL_MS * kernel["calls"]
    ]
    coarse = [kernel for kernel in long if kernel["tasks"] < TARGET_TASKS]
    return {"long_kernels": len(long), "too_few_tasks": coarse, "met": not coarse}


def describe_scaling(workload: str, row: Results) -> str:
    return (
        f"{workload:<12}{row['all_threads_ms']:>8.4g} ms against {row['one_thread_ms']:<10.4g}"
        f"{round_down(row['speed_up']):.2f}x, target {row['target']:g}x  {verdict(row['met'])}"
    )


def describe_sharing(workload: str, row: Results) -> str:
    shares = " and ".join(f"{round_down(share):.0%}" for share in row["shares"])
    return f"{workload:<12}{shares}, target {row['target']:.0%}  {verdict(row['met'])}"


def describe_tasks(workload: str, row: Results) -> list[str]:
    coarse = row["too_few_tasks"]
    return [
        f"{workload:<12}{len(coarse)} of {row['long_kernels']}  {verdict(row['met'])}",
        *(
            f"  {k['name']:<44}{k['calls']:>3} x {k['launch_ms']:>7.3f} ms{k['tasks']:>4} tasks"
            for k in coarse
        ),
    ]


def threads(bench: Bench) -> None:
    if bench.options.device != "cpu":
        return
    count, named = bench.options.threads, bench.options.workloads
    results = bench.results["threading"] = {}
    if count > 1:
        found = results["scaling"] = {w: measure_scaling(bench, w) for w in named or SCALED}
        lines = [describe_scaling(*item) for item in found.items()]
        bench.show(f"{count} threads against 1", lines)
    found = results["sharing"] = {w: measure_sharing(bench, w) for w in named or SCALED}
    lines = [describe_sharing(*item) for item in found.items()]
    bench.show("two processes on the same cores: each one's share of its speed alone", lines)
    found = results["tasks"] = {w: count_tasks(bench, w) for w in named or WORKLOADS}
    bench.show(
        f"kernels with under {TARGET_TASKS} tasks, of those over {1000 * LONG_KERNEL_MS:.0f} us",
        [line for item in found.items() for line in describe_tasks(*item)],
    )
