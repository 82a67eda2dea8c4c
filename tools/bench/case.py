"""What every peer starts from, and what it provides."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# As in workloads.c.
OPTIMIZERS = {"tiny": "sgd", "mlp": "adam", "cnn": "momentum", "gpt": "adamw", "lstm": "adam"}
MATMULS = ["matmul1024", "matmul128"]
WORKLOADS = [*OPTIMIZERS, "chain", "softmax", "layernorm", *MATMULS]
MOMENTUM = 0.9
BETA1, BETA2, EPSILON, WEIGHT_DECAY = 0.9, 0.999, 1e-8, 0.01
LAYERS, HEADS = 4, 4


@dataclass
class Case:
    workload: str
    parameters: list[Array]
    inputs: list[Array]
    learning_rate: float
    device: str
    """Where the peer is to run: "cpu" or "cuda:N"."""

    @staticmethod
    def load(workload: str, folder: Path, device: str) -> "Case":
        """Reads what `reprise-bench WORKLOAD --export FOLDER` wrote."""
        return Case(
            workload,
            [np.load(path) for path in sorted(folder.glob("p[0-9][0-9].npy"))],
            [np.load(path) for path in sorted(folder.glob("[xy].npy"))],
            float(np.load(folder / "lr.npy")),
            device,
        )

    @property
    def optimizer(self) -> str | None:
        return OPTIMIZERS.get(self.workload)

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"


@dataclass
class Peer:
    version: str
    step: Callable[[], Any]
    """Starts a step and gives its result, which need not be ready."""
    fetch: Callable[[Any], Array]
    """Waits for the step that gave a result, and gives that: on a CPU, without a copy."""
    reset: Callable[[], None] = lambda: None
    """Goes back to the state before the first step."""
    wait: Callable[[Any], object] | None = None
    """Only waits, where `fetch` would copy."""
