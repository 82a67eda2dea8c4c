"""Each workload's speed against its target, and against the limits of the machine."""

from case import LEARNING_RATES
from graphs import least_bytes, matmul_flops
from harness import PEERS, Bench, Results, note, round_down, verdict

# The fastest peer's time over Reprise's.
TARGETS = {
    "tiny": 8,
    "mlp": 1.3,
    "cnn": 1.8,
    "gpt": 1.5,
    "lstm": 3,
    "chain": 2,
    "softmax": 1.3,
    "layernorm": 1,
    "matmul1024": 1,
    "matmul128": 1,
    "resnet18": 1.25,
    "gpt2": 1.25,
}
# The captured models also pass with this fraction of the peak in their matmuls.
TARGET_OF_PEAK = 0.75


def measure_roofline(bench: Bench) -> None:
    """Keeps the best rates so far, since a slow moment here would flatter every step."""
    note("roofline")
    found = bench.reprise("roofline", f"--duration={3 * bench.options.duration}").report
    best = bench.results.setdefault("roofline", {})
    for key, rate in found.items():
        if key.endswith("_per_s") and rate:
            best[key] = max(rate, best.get(key, 0))


def against_roofline(bench: Bench, workload: str, step_ms: float) -> Results:
    graph, roofline = bench.graph(workload), bench.results["roofline"]
    flops = matmul_flops(bench.listing(graph))
    moved = least_bytes(bench.cli("inspect", graph).report)
    of_peak = flops / roofline["gflops_per_s"] / 1e6 / step_ms
    of_bandwidth = moved / roofline["gb_per_s"] / 1e6 / step_ms
    return {
        "matmul_flops": flops,
        "bytes": moved,
        "of_peak": of_peak,
        "of_roofline": max(of_peak, of_bandwidth),
        "bound": "FLOPs" if of_peak >= of_bandwidth else "bytes",
    }


def judge(bench: Bench, workload: str) -> Results:
    """Without one of the peers, a ratio can show a miss but not a pass."""
    times = bench.results["steps"][workload]
    ratios = {name: times[name]["ratio"] for name in bench.peers_of(workload)}
    fastest = min(ratios, key=ratios.__getitem__, default=None)
    row = against_roofline(bench, workload, times["reprise"]["median_step_ms"])
    row["target"] = TARGETS[workload]
    row["target_of_peak"] = TARGET_OF_PEAK if workload in LEARNING_RATES else None
    row["fastest_peer"] = fastest
    row["ratio"] = ratios[fastest] if fastest else None
    row["peers_left_out"] = [p for p in PEERS if workload in PEERS[p] and p not in ratios]
    if row["target_of_peak"] and row["of_peak"] >= row["target_of_peak"]:
        row["met"] = True
    elif fastest and row["ratio"] < row["target"]:
        row["met"] = False
    else:
        row["met"] = None if row["peers_left_out"] else True
    return row


def describe_target(workload: str, row: Results) -> str:
    ratio = f"{round_down(row['ratio']):.2f}x" if row["ratio"] else "-"
    target = f"{row['target']:g}x"
    if row["target_of_peak"]:
        target += f" or {row['target_of_peak']:.0%}"
    outcome = verdict(row["met"])
    if row["met"] is None:
        outcome += f" without {', '.join(row['peers_left_out'])}"
    return (
        f"{workload:<12}{row['fastest_peer'] or '-':<13}{ratio:>7}"
        f"{round_down(row['of_roofline']):>7.0%} {row['bound']:<7}{target:<14}{outcome}"
    )


def show_targets(bench: Bench) -> None:
    roofline = bench.results["roofline"]
    bench.show(
        f"targets, and the roofline of {roofline['gflops_per_s']:.0f} GFLOP/s "
        f"and {roofline['gb_per_s']:.1f} GB/s",
        [
            f"{'':<12}{'fastest peer':<13}{'ratio':>7}   {'roofline':<12}target",
            *(describe_target(*item) for item in bench.results["targets"].items()),
        ],
    )
