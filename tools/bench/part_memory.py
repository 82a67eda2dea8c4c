"""What a training step holds, against what it needs."""

from case import OPTIMIZERS
from harness import Bench, Results, note, verdict

MIB = 1 << 20
ALLOWANCE_BYTES = 16 * MIB
TARGET_ARENA_RATIO = 1.1
# Twice the context takes twice the workspace if that is linear, and four times if it is quadratic.
TARGET_GROWTH = 2.2


def measure_resident(bench: Bench, workload: str) -> Results:
    note(f"{workload}: memory")
    # This also warms the cache.
    memory = bench.profile(workload)["memory"]
    report = bench.reprise(workload, "--first-step").report
    limit = memory["state_bytes"] + memory["workspace_bytes"] + ALLOWANCE_BYTES
    return {
        "peak_bytes": report["peak_memory_bytes"],
        "after_step_bytes": report["resident_bytes"],
        "state_bytes": memory["state_bytes"],
        "workspace_bytes": memory["workspace_bytes"],
        "limit_bytes": limit,
        "met": report["peak_memory_bytes"] <= limit,
    }


def measure_arena(bench: Bench, workload: str) -> Results:
    plan = bench.plan(workload)
    ratio = plan.arena_bytes / plan.live_bytes
    return {
        "arena_bytes": plan.arena_bytes,
        "live_bytes": plan.live_bytes,
        "ratio": ratio,
        "target": TARGET_ARENA_RATIO,
        "met": ratio <= TARGET_ARENA_RATIO,
    }


def measure_attention(bench: Bench) -> Results:
    note("attention")
    found = bench.reprise("attention").report
    half, whole = (row["workspace_bytes"] for row in found["contexts"][-2:])
    growth = whole / half
    return {**found, "growth": growth, "target": TARGET_GROWTH, "met": growth <= TARGET_GROWTH}


def describe_resident(rows: Results) -> list[str]:
    keys = ["state", "workspace", "limit", "peak", "after_step"]
    lines = [f"{'MiB':<12}" + "".join(f"{key.replace('_', ' '):>11}" for key in keys)]
    for workload, row in rows.items():
        cells = "".join(f"{row[f'{key}_bytes'] / MIB:>11.1f}" for key in keys)
        lines.append(f"{workload:<12}{cells}  {verdict(row['met'])}")
    return lines


def describe_arena(workload: str, row: Results) -> str:
    return (
        f"{workload:<12}{row['arena_bytes'] / MIB:>9.3f} MiB for {row['live_bytes'] / MIB:<9.3f}"
        f"{row['ratio']:.3f}x, target {row['target']:g}x  {verdict(row['met'])}"
    )


def describe_attention(found: Results) -> list[str]:
    return [
        *(
            f"{r['context']} tokens{r['workspace_bytes'] / MIB:>9.1f} MiB"
            for r in found["contexts"]
        ),
        f"the last is {found['growth']:.2f}x the one before, target {found['target']:g}x"
        f"  {verdict(found['met'])}",
    ]


def memory(bench: Bench) -> None:
    if bench.options.device != "cpu":
        return
    results = bench.results["memory"] = {}
    if workloads := [name for name in bench.options.workloads or OPTIMIZERS if name in OPTIMIZERS]:
        found = results["resident"] = {name: measure_resident(bench, name) for name in workloads}
        heading = f"warm peak memory against state + workspace + {ALLOWANCE_BYTES // MIB} MiB"
        bench.show(heading, describe_resident(found))
        found = results["arena"] = {name: measure_arena(bench, name) for name in workloads}
        lines = [describe_arena(*item) for item in found.items()]
        bench.show("the arena against the peak of live values", lines)
    found = results["attention"] = measure_attention(bench)
    bench.show("the workspace of causal attention, forward and backward", describe_attention(found))
