"""The parts that one C program measures by itself (study.h, and ranks/)."""

import json
import subprocess

from harness import Bench, Results, note
from processes import ProcessError


def study(bench: Bench, name: str, *arguments: str) -> Results:
    note(name)
    found = bench.results[name] = bench.reprise(name, *arguments).report
    return found


def lengths(bench: Bench) -> None:
    found = study(bench, "lengths")
    line = f"{found['plans_built']} plans, {found['ratio']:.2f}x the time of specialised code"
    bench.show(f"{found['lengths']} lengths through one attention graph", [line])


def growth(bench: Bench) -> None:
    rows = study(bench, "growth")["graphs"]
    lines = [f"{r['graph']:9} {r['ops']:6} ops {r['first_step_ms']:8.0f} ms" for r in rows]
    bench.show("from a captured graph to its first step, with no cache", lines)


def recording(bench: Bench) -> None:
    found = study(bench, "recording")
    lines = [f"{ns:5.0f} {key}" for key, ns in found.items() if "ns_per_op" in key]
    bench.show("an op of a stream", lines)


def describe_profiling(row: Results) -> str:
    kernels, off, on = (
        row[f"{key}_ms"] / row["step_ms"] for key in ("kernel", "off_step", "on_step")
    )
    return (
        f"{row['workload']:<6}sum of kernels {kernels:.2f}x, profiling off {off:.2f}x, on {on:.2f}x"
    )


def profiling(bench: Bench) -> None:
    rows = study(bench, "profiling", "--duration", "3000")["workloads"]
    bench.show("against a step that is never profiled", [describe_profiling(row) for row in rows])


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


def server(bench: Bench) -> None:
    if "://" not in bench.options.device:
        bench.show("through a server on loopback", describe_server(study(bench, "server")))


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


def ranks(bench: Bench) -> None:
    if bench.options.device == "cpu" and bench.options.threads > 1:
        note("ranks")
        found = bench.results["ranks"] = measure_ranks(bench.options.program)
        bench.show("two single-threaded ranks under mpirun", describe_ranks(found))
