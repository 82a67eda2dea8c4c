"""What the parts of the benchmark share: starting the contenders, taking turns, and reporting."""

import argparse
import platform
import statistics
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from case import MATMULS, OPTIMIZERS, WORKLOADS
from processes import Process, peer_environment, reprise_environment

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

Results = dict[str, Any]
Rounds = dict[str, list[float]]


class Bench:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options = options
        self.folder = folder
        self.caches = folder / "caches"
        self.results: Results = {"steps": {}, "start_up": {}}

    def show(self, heading: str, lines: list[str]) -> None:
        note("")
        if not self.options.json:
            print(heading, *(line.rstrip() for line in lines), sep="\n  ", flush=True)

    def command(self, workload: str, *arguments: str) -> list[str]:
        command = [self.options.program, workload, "--json", "--device", self.options.device]
        return [*command, "--threads", str(self.options.threads), *arguments]

    def reprise(self, workload: str, *arguments: str, caches: Path | None = None) -> Process:
        """Runs reprise-bench to its end."""
        environment = reprise_environment(caches or self.caches)
        with Process(self.command(workload, *arguments), environment) as process:
            return process

    def cli(self, *arguments: str, caches: Path | None = None) -> Process:
        """Runs reprise to its end."""
        program = str(Path(self.options.program).with_name("reprise"))
        environment = reprise_environment(caches or self.caches)
        environment["REPRISE_THREADS"] = str(self.options.threads)
        with Process([program, *arguments, "--json"], environment) as process:
            return process

    def step_ms(self, workload: str, *arguments: str) -> float:
        process = self.reprise(workload, "--duration", str(self.options.duration), *arguments)
        return float(process.report["median_step_ms"])

    def python(self, script: str, *arguments: str) -> Process:
        """A script of this folder that imports reprise."""
        environment = reprise_environment(self.caches)
        environment["REPRISE_THREADS"] = str(self.options.threads)
        environment["PYTHONPATH"] = str(HERE.parent / "python")
        # The C programs put their heaps on huge pages by themselves.
        environment["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1"
        build = Path(self.options.program).parent.parent
        environment["REPRISE_LIBRARY"] = str(build / "lib" / "libreprise.so.0")
        return Process([sys.executable, str(HERE / script), *arguments], environment)

    def data(self, workload: str) -> Path:
        """The folder of its weights, inputs and first results."""
        data = self.folder / workload
        if not data.exists():
            self.reprise(workload, "--first-step", "--export", str(data))
        return data

    def graph(self, workload: str) -> str:
        """The file of its step, with its state and inputs beside it."""
        graph = self.folder / f"{workload}.rpg"
        if not graph.exists():
            self.reprise(workload, "--first-step", "--save", str(graph))
        return str(graph)

    def peer(self, name: str, workload: str, caches: Path) -> Process:
        command = [sys.executable, str(HERE / "peer.py"), name, workload, str(self.data(workload))]
        command.append(self.options.device if is_gpu(self.options.device) else "cpu")
        return Process(command, peer_environment(name, self.options.threads, caches))

    def peers_of(self, workload: str) -> list[str]:
        return [name for name in self.options.peers if workload in PEERS[name]]

    def alternate(self, subject: str, timers: Mapping[str, Callable[[], float]]) -> Rounds:
        """Calls each once in a round, in an order that is reversed from one round to the next."""
        rounds: Rounds = {name: [] for name in timers}
        for number in range(self.options.rounds):
            note(f"{subject}: round {number + 1}")
            for name in reversed(rounds) if number % 2 else rounds:
                rounds[name].append(timers[name]())
        return rounds


def ask_ms(process: Process, request: str) -> float:
    return float(process.ask(request)["median_step_ms"])


def summarise(rounds: Rounds, base: str) -> Results:
    """Each median, and its ratio to that of `base`."""
    return {
        name: {
            "median_step_ms": statistics.median(times),
            "rounds_ms": times,
            "ratio": statistics.median(times) / statistics.median(rounds[base]),
            "version": "",
        }
        for name, times in rounds.items()
    }


def describe_step(name: str, result: Results) -> str:
    times = result["rounds_ms"]
    spread = f"({min(times):.4g} to {max(times):.4g})"
    return (
        f"{name:<13}{result['median_step_ms']:>10.4g} ms  {spread:<24}{result['ratio']:>7.2f}x"
        f"  {result['version']}"
    )


def is_gpu(device: str) -> bool:
    return device.startswith("cuda:")


def note(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r{text}\033[K", end="", file=sys.stderr, flush=True)


def cpu_field(name: str) -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith(name):
            return line.partition(":")[2].strip()
    return ""


def cpu_name() -> str:
    return cpu_field("model name") or platform.machine()
