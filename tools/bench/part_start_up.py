"""From the start of a process to its first step."""

import statistics
from pathlib import Path

from harness import Bench, Results, note, verdict
from processes import Process

START_UP_WORKLOADS = ["mlp", "gpt"]
START_UP_PEERS = ["jax", "compile"]
WARM_STARTS = 3
BUNDLE_STARTS = 15
# Reprise's time for gpt is to be at most this part of JAX's.
TARGETS = {"cold": 1 / 2, "warm": 1 / 20}


def start_once(bench: Bench, name: str, workload: str, caches: Path) -> Process:
    if name == "reprise":
        return bench.reprise(workload, "--first-step", caches=caches)
    with bench.peer(name, workload, caches) as process:
        return process


def measure_start_up(bench: Bench, workload: str) -> Results:
    results = {}
    for name in ["reprise", *(p for p in bench.peers_of(workload) if p in START_UP_PEERS)]:
        note(f"{workload}: start-up of {name}")
        caches = bench.folder / f"caches-{name}-{workload}"
        cold, *warm = [start_once(bench, name, workload, caches) for _ in range(1 + WARM_STARTS)]
        results[name] = {
            "cold_ms": cold.start_up_ms,
            "warm_ms": statistics.median(run.start_up_ms for run in warm),
            "warm_peak_memory_bytes": max(run.report["peak_memory_bytes"] for run in warm),
        }
    return results


def start_from_bundle(bench: Bench, workload: str) -> Results:
    """The saved step under `reprise run`, which reads its state, with an empty cache."""
    graph, bundle = bench.graph(workload), str(bench.folder / f"{workload}.rpb")
    empty = bench.folder / "empty"
    bench.cli("compile", graph, "-o", bundle, caches=empty)
    arguments = ["run", graph, "--bundle", bundle, "--no-jit"]
    runs = [bench.cli(*arguments, caches=empty) for _ in range(BUNDLE_STARTS)]
    return {
        "start_up_ms": statistics.median(run.start_up_ms for run in runs),
        "first_step_ms": statistics.median(run.report["median_step_ms"] for run in runs),
    }


def judge_start_up(found: Results) -> Results:
    rows = {}
    for cache, target in TARGETS.items():
        part = found["reprise"][f"{cache}_ms"] / found["jax"][f"{cache}_ms"]
        rows[cache] = {"of_jax": part, "target": target, "met": part <= target}
    return rows


def describe_target(cache: str, row: Results) -> str:
    outcome = f"target {row['target']:g}  {verdict(row['met'])}"
    return f"{cache}: {row['of_jax']:.3f} of JAX's time, {outcome}"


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


def start_up(bench: Bench) -> None:
    for workload in bench.options.workloads or START_UP_WORKLOADS:
        found = bench.results["start_up"][workload] = measure_start_up(bench, workload)
        lines = [describe_start_up(*item) for item in found.items()]
        if bench.options.device == "cpu":
            found["bundle"] = start_from_bundle(bench, workload)
            lines.append(describe_bundle(found["bundle"]))
        if bench.options.device == "cpu" and workload == "gpt" and "jax" in found:
            judged = bench.results["start_up_targets"] = judge_start_up(found)
            lines += [describe_target(*item) for item in judged.items()]
        bench.show(f"{workload}, from process start to first step", lines)
