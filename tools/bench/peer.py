"""One peer on one workload, in a process of its own: peer.py PEER WORKLOAD FOLDER DEVICE.

It takes a step and reports it. Then it answers each line of its input, "check", "time MS" or
"once", with a line of JSON.
"""

import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
from case import Array, Case, Peer

GROUP_MS = 10
LEAST_GROUPS = 3
# Relative to the largest element: far above f32 rounding, far below the effect of a step.
TOLERANCE = 5e-5
# One rounding that tips a ReLU of a 2x2 map moves every earlier gradient by 2%, and the next loss
# by 1e-4. A step moves it by 8%.
TOLERANCES = {"resnet18": 1e-3}


class MismatchError(Exception):
    pass


def create(name: str, case: Case) -> Peer:
    """Imports only the library that is needed, since start-up is measured too."""
    if name == "jax":
        import jax_peer

        return jax_peer.create(case)
    if name == "openblas":
        import blas_peer

        return blas_peer.create(case)
    import torch_peer

    if name == "onednn":
        return torch_peer.create_onednn(case)
    if name == "compile-step":
        return torch_peer.create_whole(case)
    return torch_peer.create(case, compiled=name == "compile")


def require_close(what: str, result: Array, expected: Array, tolerance: float = TOLERANCE) -> None:
    if result.shape != expected.shape:
        raise MismatchError(f"{what} has shape {result.shape}, not {expected.shape}")
    error = np.abs(result - expected).max() / np.abs(expected).max()
    if not error <= tolerance:
        raise MismatchError(f"{what} differs from Reprise's by {error:.2g} of its size")


def check(peer: Peer, workload: str, folder: Path) -> None:
    """Raises unless the first results are those of Reprise."""
    paths = sorted(folder.glob("result[0-9].npy"))
    if not paths:
        raise RuntimeError(f"{folder} has no results to compare with")
    tolerance = TOLERANCES.get(workload, TOLERANCE)
    peer.reset()
    for number, path in enumerate(paths, start=1):
        require_close(f"step {number}", peer.fetch(peer.step()), np.load(path), tolerance)


def now_ms() -> float:
    return time.perf_counter() * 1e3


def time_group(peer: Peer, steps: int) -> float:
    step, wait = peer.step, peer.wait or peer.fetch
    start = now_ms()
    for _ in range(steps - 1):
        step()
    wait(step())
    return now_ms() - start


def measure_step(peer: Peer, duration_ms: float) -> float:
    """The same procedure as in measure.c, and from the same fresh state."""
    peer.reset()
    steps, too_short = 1, True
    warm_at = now_ms() + duration_ms / 4
    while too_short or now_ms() < warm_at:
        too_short = time_group(peer, steps) < min(GROUP_MS, duration_ms / 10)
        steps *= 2 if too_short else 1
    times: list[float] = []
    end = now_ms() + duration_ms
    while len(times) < LEAST_GROUPS or now_ms() < end:
        times.append(time_group(peer, steps) / steps)
    return statistics.median(times)


def peak_memory_bytes() -> int:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def reply(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def answer_requests(peer: Peer, workload: str, folder: Path) -> None:
    reply(version=peer.version, peak_memory_bytes=peak_memory_bytes())
    for line in sys.stdin:
        match line.split():
            case ["check"]:
                check(peer, workload, folder)
                reply(peak_memory_bytes=peak_memory_bytes())
            case ["time", duration]:
                reply(median_step_ms=measure_step(peer, float(duration)))
            case ["once"]:
                reply(median_step_ms=time_group(peer, 1))
            case _:
                raise RuntimeError(f"unknown request: {line}")


def main() -> None:
    name, workload, folder, device = sys.argv[1:]
    peer = create(name, Case.load(workload, Path(folder), device))
    peer.fetch(peer.step())
    answer_requests(peer, workload, Path(folder))


if __name__ == "__main__":
    main()
