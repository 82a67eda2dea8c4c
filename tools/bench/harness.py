"""What the parts of the benchmark share: starting the contenders, taking turns, and reporting."""

import argparse
import json
import math
import platform
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from case import LEARNING_RATES, LONG_WORKLOADS, MATMULS, OPTIMIZERS, WORKLOADS
from graphs import Plan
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

# The C programs put their heaps on huge pages by themselves.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}

Results = dict[str, Any]
Rounds = dict[str, list[float]]


class Bench:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options = options
        self.folder = folder
        self.caches = folder / "caches"
        self.peer_caches: Path = (options.peer_caches or self.caches).resolve()
        self.results: Results = {"steps": {}, "start_up": {}}
        self._cli = str(Path(options.program).with_name("reprise"))
        self._profiles: dict[str, Results] = {}

    def show(self, heading: str, lines: list[str]) -> None:
        note("")
        if not self.options.json:
            print(heading, *(line.rstrip() for line in lines), sep="\n  ", flush=True)

    def save_results(self) -> None:
        if self.options.output:
            self.options.output.write_text(json.dumps(self.results) + "\n")

    def command(self, workload: str, *arguments: str) -> list[str]:
        subject = self.graph(workload) if workload in LEARNING_RATES else workload
        command = [self.options.program, subject, "--json", "--device", self.options.device]
        return [*command, "--threads", str(self.options.threads), *arguments]

    def reprise(self, workload: str, *arguments: str, caches: Path | None = None) -> Process:
        """Runs reprise-bench to its end."""
        environment = reprise_environment(caches or self.caches)
        with Process(self.command(workload, *arguments), environment) as process:
            return process

    def cli(self, *arguments: str, caches: Path | None = None) -> Process:
        """Runs reprise to its end."""
        environment = reprise_environment(caches or self.caches)
        environment["REPRISE_THREADS"] = str(self.options.threads)
        with Process([self._cli, *arguments, "--json"], environment) as process:
            return process

    def listing(self, graph: str) -> str:
        done = subprocess.run([self._cli, "inspect", graph], capture_output=True, check=False)
        if done.returncode != 0:
            raise ProcessError(done.stderr.decode().rstrip())
        return done.stdout.decode()

    def plan(self, workload: str) -> Plan:
        return Plan.parse(self.cli("inspect", self.graph(workload), "--plan").report["explanation"])

    def profile(self, workload: str) -> Results:
        if workload not in self._profiles:
            arguments = ["profile", self.graph(workload), "--no-roofline"]
            arguments += ["--steps", "1"] if workload in LONG_WORKLOADS else []
            self._profiles[workload] = self.cli(*arguments).report
        return self._profiles[workload]

    def step_ms(self, workload: str, *arguments: str) -> float:
        process = self.reprise(workload, "--duration", str(self.options.duration), *arguments)
        return float(process.report["median_step_ms"])

    def python(self, script: str, *arguments: str) -> Process:
        """A script of this folder that imports reprise."""
        environment = reprise_environment(self.caches)
        environment["REPRISE_THREADS"] = str(self.options.threads)
        environment["PYTHONPATH"] = str(HERE.parent / "python")
        environment |= HUGE_PAGES
        build = Path(self.options.program).parent.parent
        environment["REPRISE_LIBRARY"] = str(build / "lib" / "libreprise.so.0")
        return Process([sys.executable, str(HERE / script), *arguments], environment)

    def captured_model(self, workload: str) -> Process:
        """Once started, it has written the workload's data and its graph."""
        data, graph = str(self.folder / workload), str(self.folder / f"{workload}.rpg")
        return self.python("captured_model.py", workload, data, self.options.device, graph)

    def _save(self, workload: str, option: str, path: Path) -> Path:
        if path.exists():
            return path
        if workload in LEARNING_RATES:
            with self.captured_model(workload):
                return path
        self.reprise(workload, "--first-step", option, str(path))
        return path

    def data(self, workload: str) -> Path:
        """The folder of its weights, inputs and first results."""
        return self._save(workload, "--export", self.folder / workload)

    def graph(self, workload: str) -> str:
        """The file of its step, with its state and inputs beside it."""
        return str(self._save(workload, "--save", self.folder / f"{workload}.rpg"))

    def peer(self, name: str, workload: str, caches: Path, **settings: str) -> Process:
        command = [sys.executable, str(HERE / "peer.py"), name, workload, str(self.data(workload))]
        command.append(self.options.device if is_gpu(self.options.device) else "cpu")
        return Process(command, peer_environment(name, self.options.threads, caches) | settings)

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


def round_down(figure: float) -> float:
    """To two decimals, so that a figure below its target is never shown as equal to it."""
    return math.floor(round(100 * figure, 9)) / 100


def verdict(met: bool | None) -> str:
    return {True: "pass", False: "miss", None: "undecided"}[met]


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
