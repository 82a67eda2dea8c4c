"""What every peer starts from, and what it provides."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# As in workloads.c.
OPTIMIZERS = {"tiny": "sgd", "mlp": "adam", "cnn": "momentum", "gpt": "adamw", "lstm": "adam"}
MATMULS = ["matmul1024", "matmul128"]
C_WORKLOADS = [*OPTIMIZERS, "chain", "softmax", "layernorm", *MATMULS]
# Those of models.py, which reprise.torch captures.
OPTIMIZERS |= {"resnet18": "momentum", "gpt2": "adamw"}
LEARNING_RATES = {"resnet18": 1e-3, "gpt2": 1e-4}
WORKLOADS = [*C_WORKLOADS, *LEARNING_RATES]
# A step of these takes a second or more, so each round times just one.
LONG_WORKLOADS = ["gpt2"]
MOMENTUM = 0.9
BETA1, BETA2, EPSILON, WEIGHT_DECAY = 0.9, 0.999, 1e-8, 0.01
LAYERS, HEADS = 4, 4


@dataclass(frozen=True)
class ResNetSize:
    batch: int = 16
    side: int = 64
    classes: int = 1000
    widths: tuple[int, ...] = (64, 64, 64, 128, 128, 256, 256, 512, 512)
    """Of the stem, then of each block. A block that widens also halves the image's side."""


@dataclass(frozen=True)
class GptSize:
    batch: int = 4
    context: int = 64
    layers: int = 12
    heads: int = 12
    width: int = 768
    vocabulary: int = 50257
    positions: int = 1024


RESNET, GPT2 = ResNetSize(), GptSize()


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
        # The processes share one copy of a large model's first weights.
        mode: Literal["c"] | None = None if workload in C_WORKLOADS else "c"
        weights = sorted(path for path in folder.glob("p*.npy") if path.stem[1:].isdigit())
        return Case(
            workload,
            [np.load(path, mmap_mode=mode) for path in weights],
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
