"""The sweep of matrix products (shapes.c), beside OpenBLAS and oneDNN, for each instruction set."""

import json
import statistics
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import HERE, Bench, Results, ask_ms, cpu_field, note
from matmul_peer import load
from peer import require_close
from processes import Process, ProcessError, peer_environment, reprise_environment

TARGET_RATIO = 0.9
# Each measurement gets this part of --duration.
SHARE = 1 / 12
BF16_SHAPES = ["square-256", "square-1024", "few-rows-16", "transposed-right", "batched-values"]
# A result is rounded to 8 bits.
BF16_TOLERANCE = 2**-7
# Where tools/dev installs it. PyTorch's oneDNN is older, and is not given batches.
ONEDNN = Path(sys.prefix).with_name("onednn") / "lib" / "libdnnl.so"
COLUMNS = {"openblas": "OpenBLAS", "onednn": "oneDNN"}


@dataclass
class Contender:
    column: str
    library: str
    settings: dict[str, str]
    allowed_isas: tuple[str, ...] = ()
    """What it must then say that it runs on; anything, if this is empty."""


@dataclass
class Level:
    target: str
    contenders: list[Contender]


def levels() -> dict[str, Level]:
    onednns = ["torch", *([str(ONEDNN)] if ONEDNN.exists() else [])]
    free = [Contender("openblas", "openblas", {}), *(Contender("onednn", o, {}) for o in onednns)]
    if "avx512f" not in cpu_field("flags").split():
        return {"native": Level("native", free)}
    cores = ("Haswell", "Zen")
    held = [Contender("openblas", "openblas", {"OPENBLAS_CORETYPE": c}, cores) for c in cores]
    for library in onednns:
        held.append(Contender("onednn", library, {"ONEDNN_MAX_CPU_ISA": "AVX2"}, ("Intel AVX2",)))
    return {"AVX-512": Level("native", free), "AVX2": Level("x86-64-v3", held)}


def ours(bench: Bench, folder: Path, shapes: list[str], *arguments: str) -> Process:
    filters = [f"--shape={shape}" for shape in shapes]
    command = bench.command("matmuls", "--on-request", f"--export={folder}", *filters, *arguments)
    return Process(command, reprise_environment(bench.caches))


def start_peer(bench: Bench, stack: ExitStack, contender: Contender, folder: Path) -> Process:
    threads = bench.options.threads
    command = [sys.executable, str(HERE / "matmul_peer.py"), contender.library, str(folder)]
    environment = peer_environment(contender.column, threads, bench.caches) | contender.settings
    peer = stack.enter_context(Process(command, environment))
    version, isa = peer.report["version"], peer.report["isa"]
    if contender.allowed_isas and isa not in contender.allowed_isas:
        raise ProcessError(f"{version} runs on {isa}, in spite of {contender.settings}")
    if peer.report["threads"] != threads:
        raise ProcessError(f"{version} has {peer.report['threads']} threads, not {threads}")
    return peer


def time_shape(bench: Bench, name: str, processes: dict[str, Process]) -> dict[str, float]:
    request = f"{name} {bench.options.duration * SHARE}"
    timers = {key: partial(ask_ms, process, request) for key, process in processes.items()}
    return {key: statistics.median(ms) for key, ms in bench.alternate(name, timers).items()}


def compare_shape(shape: Results, ms: dict[str, float], columns: dict[str, str]) -> Results:
    """A library's rate is that of its fastest form."""
    rates = {"reprise": shape["flops"] / ms["reprise"] / 1e6}
    for key in ms.keys() & columns.keys():
        rates[columns[key]] = max(rates.get(columns[key], 0), shape["flops"] / ms[key] / 1e6)
    best = max(rate for column, rate in rates.items() if column != "reprise")
    ratio = rates["reprise"] / best
    return {"extents": shape["extents"], "step_ms": ms, "gflops_per_s": rates, "ratio": ratio}


def sweep(bench: Bench, level: Level) -> Results:
    folder = bench.folder / "matmuls"
    rows, peers, columns = {}, {}, {}
    with ExitStack() as stack:
        note("matmuls: starting")
        own = ours(bench, folder, bench.options.shapes, "--target", level.target)
        shapes = stack.enter_context(own).report["shapes"]
        (folder / "shapes.json").write_text(json.dumps(shapes))
        for contender in level.contenders:
            if contender.column in bench.options.peers:
                peer = start_peer(bench, stack, contender, folder)
                key = f"{peer.report['version']} ({peer.report['isa']})"
                peers[key], columns[key] = peer, contender.column
        for shape in shapes:
            name = shape["name"]
            able = {key: peer for key, peer in peers.items() if name in peer.report["shapes"]}
            if able:
                ms = time_shape(bench, name, {"reprise": own, **able})
                rows[name] = compare_shape(shape, ms, columns)
    ratios = [row["ratio"] for row in rows.values()]
    if not ratios:
        raise ProcessError("no peer that was chosen has any of the shapes")
    return {
        "target": level.target,
        "peers": list(peers),
        "shapes": rows,
        "worst": min(ratios),
        "geometric_mean": statistics.geometric_mean(ratios),
        "below_target": sum(ratio < TARGET_RATIO for ratio in ratios),
    }


def describe_sweep(found: Results) -> list[str]:
    lines = [f"{'GFLOP/s':<38}{'Reprise':>9}" + "".join(f"{c:>9}" for c in COLUMNS.values())]
    for name, row in found["shapes"].items():
        rates = [row["gflops_per_s"].get(column) for column in ("reprise", *COLUMNS)]
        cells = "".join(f"{rate:>9.1f}" if rate else f"{'-':>9}" for rate in rates)
        mark = "  below" * (row["ratio"] < TARGET_RATIO)
        lines.append(f"{name:<19}{row['extents']:<19}{cells}{row['ratio']:>7.2f}x{mark}")
    lines.append(
        f"worst {found['worst']:.2f}x, geometric mean {found['geometric_mean']:.2f}x, "
        f"{found['below_target']} of {len(found['shapes'])} below {TARGET_RATIO}"
    )
    return lines + [f"against {peer}" for peer in found["peers"]]


def compare_bf16(bench: Bench) -> Results:
    folder, filters = bench.folder / "matmuls", bench.options.shapes or BF16_SHAPES
    rows = {}
    with ours(bench, folder, filters) as f32, ours(bench, folder, filters, "--bf16") as bf16:
        for shape in bf16.report["shapes"]:
            x, y, result = load(folder, shape)
            require_close(f"{shape['name']} in bf16", x @ y, result, BF16_TOLERANCE)
        for shape in bf16.report["shapes"]:
            ms = time_shape(bench, shape["name"], {"f32": f32, "bf16": bf16})
            rows[shape["name"]] = {
                "gflops_per_s": {key: shape["flops"] / time / 1e6 for key, time in ms.items()},
                "ratio": ms["f32"] / ms["bf16"],
            }
    return rows


def describe_bf16(name: str, row: Results) -> str:
    f32, bf16 = (row["gflops_per_s"][dtype] for dtype in ("f32", "bf16"))
    return f"{name:<19}{bf16:>7.1f} GFLOP/s against {f32:>6.1f}{row['ratio']:>7.2f}x"


def matmuls(bench: Bench) -> None:
    if bench.options.device != "cpu":
        return
    results = bench.results["matmuls"] = {}
    if COLUMNS.keys() & bench.options.peers:
        for name, level in levels().items():
            results[name] = sweep(bench, level)
            bench.show(f"matmuls, {name}", describe_sweep(results[name]))
    results["bf16"] = compare_bf16(bench)
    lines = [describe_bf16(*item) for item in results["bf16"].items()]
    bench.show("matmuls in bf16, against Reprise's f32", lines)
