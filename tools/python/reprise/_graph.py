"""Finished graphs, and bundles of their machine code."""

from __future__ import annotations

import ctypes
import itertools
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from reprise._api import VARIES, PlanRequest, SlotKind, c
from reprise._arrays import NAME_OF_CODE, extents_of
from reprise._device import Path
from reprise._errors import Error, check, create, create_text, encode, integer
from reprise._handle import Handle


def encode_path(path: Path) -> bytes:
    return encode(os.fspath(path))


class Slot(NamedTuple):
    """An input, state, output or scalar of a graph."""

    dtype: str
    shape: tuple[int | None, ...]
    """None where an extent depends on dims."""
    updated: bool


class Graph(Handle):
    """What a capture gives. It is immutable, and holds no tensor's content."""

    def __init__(self, handle: int) -> None:
        self._own(handle, c.graph_release)
        self.id = bytes(c.graph_get_id(handle).bytes).hex()
        self.inputs = self._slots(SlotKind.INPUT)
        self.state = self._slots(SlotKind.STATE)
        self.outputs = self._slots(SlotKind.OUTPUT)
        self.scalars = self._slots(SlotKind.SCALAR)
        self.dims = list(self._slots(SlotKind.DIM))
        self.ranges = list(self._slots(SlotKind.RANGE))

    def _slots(self, kind: SlotKind) -> dict[str, Slot]:
        slots = {}
        for index in range(c.graph_slot_count(self.handle, kind)):
            info = c.graph_slot(self.handle, kind, index)
            shape = tuple(None if n == VARIES else n for n in extents_of(info.shape))
            slots[info.name.decode()] = Slot(NAME_OF_CODE.get(info.dtype, ""), shape, info.updated)
        return slots

    @staticmethod
    def load(path: Path) -> Graph:
        return Graph(create(c.graph_load, encode_path(path)))

    def save(self, path: Path) -> None:
        check(c.graph_save(self.handle, encode_path(path)))

    def __repr__(self) -> str:
        return f"<reprise.Graph {self.id}>"

    def __str__(self) -> str:
        """A listing of its ops."""
        return create_text(c.graph_to_text, self.handle)


def compile_bundle(
    path: Path,
    graphs: Sequence[Graph],
    targets: Sequence[str] = ("native",),
    dims: Mapping[str, Sequence[int | None]] | None = None,
) -> None:
    """Writes a bundle with code for every graph, target and combination of the dims' values.

    A dim that is not named, like the value None, gets code for any extent.
    """
    dims = dims or {}
    for name in dims:
        if not any(name in graph.dims for graph in graphs):
            raise Error(f'no graph has a dim named "{name}"')
    requests = []
    for graph, target in itertools.product(graphs, targets):
        for values in itertools.product(*(dims.get(name, [None]) for name in graph.dims)):
            bound = [VARIES if value is None else integer(value) for value in values]
            array = (ctypes.c_int64 * len(bound))(*bound)
            requests.append(PlanRequest(graph.handle, encode(target), array))
    listed = (PlanRequest * len(requests))(*requests)
    check(c.bundle_compile(listed, len(requests), None, encode_path(path)))
