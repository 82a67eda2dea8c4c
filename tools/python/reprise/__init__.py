"""Reprise: record tensor ops into a graph, and replay it here or on a server (docs/python.md).

`reprise.torch` captures PyTorch's steps. All else needs only NumPy.
"""

from reprise import ops
from reprise._api import c as _c
from reprise._device import Device, device, devices, seed, stats
from reprise._errors import Error, Unsupported
from reprise._graph import Graph, Slot, compile_bundle
from reprise._recording import Capture, Scope
from reprise._replay import Future, Replay, load
from reprise._tensor import Dim, Range, Tensor, from_dlpack, read, tensor
from reprise.ops import grad, grads

__version__: str = _c.version().decode()

__all__ = [
    "Capture",
    "Device",
    "Dim",
    "Error",
    "Future",
    "Graph",
    "Range",
    "Replay",
    "Scope",
    "Slot",
    "Tensor",
    "Unsupported",
    "compile_bundle",
    "device",
    "devices",
    "from_dlpack",
    "grad",
    "grads",
    "load",
    "ops",
    "read",
    "seed",
    "stats",
    "tensor",
]
