"""Views and changes in place, in terms of pure values.

The tensors that share memory share a cell, which holds the value of the first of them. Each of the
others is a chain of view ops on it. A change to one goes back up its chain, and the others are
worked out anew when they are next read.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from reprise import ops
from reprise._tensor import Tensor
from reprise.torch._builder import Builder
from reprise.torch._tape import Node, Origin, Tape, Type, Value

Inverse = Callable[..., Tensor]


@dataclass(eq=False)
class Cell:
    value: Value
    strides: tuple[Any, ...] | None
    """How the value lies in memory; None if that is not as the user's code sees it."""
    owner: Any = None
    """The tensor from outside the function whose memory this is."""


class Alias:
    def __init__(
        self,
        cell: Cell,
        base: Alias | None = None,
        view: Value | None = None,
        inverse: Inverse | None = None,
    ) -> None:
        """`view` is the result of a view op whose first argument is the value of `base`."""
        self.cell = cell
        self._base = base
        self._view = view
        self._inverse = inverse

    def read(self, tape: Tape) -> Value:
        if not self._base:
            return self.cell.value
        assert self._view and self._view.node
        base, node = self._base.read(tape), self._view.node
        if node.arguments[0] is not base:
            again = dataclasses.replace(node, arguments=[base, *node.arguments[1:]])
            (self._view,) = tape.add(again, [self._view.type])
        assert self._view
        return self._view

    def write(self, tape: Tape, value: Value, origin: Origin) -> None:
        if not self._base:
            self.cell.value = value
            return
        assert self._view and self._view.node
        base, node = self._base.read(tape), self._view.node
        inverse = self._inverse or _by_positions(node.lower, self._view.type)
        undoing = Node(node.op, inverse, [base, value, *node.arguments[1:]], origin)
        self._base.write(tape, tape.add(undoing, [base.type])[0], origin)


def _by_positions(view: Callable[..., Tensor], type_: Type) -> Inverse:
    """The inverse of any view: the same view of the elements' positions says where each goes."""

    def inverse(b: Builder, base: Tensor, changed: Tensor, *arguments: Any) -> Tensor:
        b.expect([type_._replace(dtype="i64")])
        positions = ops.reshape(view(b, b.numbered(base.shape), *arguments), changed.shape)
        flat = ops.index_reduce(ops.reshape(base, [-1]), 0, positions, changed)
        return ops.reshape(flat, base.shape)

    return inverse
