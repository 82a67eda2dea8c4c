"""What a trace records: pure ops on values, each with the function that lowers it.

Lowering waits for the end of the trace, because only then is it known which dims have stayed
variable, and which ops are needed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from reprise._errors import Unsupported
from reprise.torch._tree import leaves_of


class Origin(NamedTuple):
    """Where in the user's code an op comes from."""

    function: str
    """What the user called, such as "linear"."""
    file: str
    line: int
    module: str = ""
    caller: str = ""
    """The user's own "file:line", if `file` is that of an installed package."""
    backward: bool = False

    def __str__(self) -> str:
        module = f" ({self.module})" if self.module else ""
        caller = f", called from {self.caller}" if self.caller else ""
        return f"{self.label} at {self.file}:{self.line}{module}{caller}"

    @property
    def label(self) -> str:
        return f"{self.function}.grad" if self.backward else self.function

    def refuse(self, op: str, reason: str) -> Unsupported:
        return Unsupported(f"{self if op == self.label else f'{op} in {self}'}: {reason}")


class Type(NamedTuple):
    dtype: str
    shape: tuple[Any, ...]
    """Of ints and torch.SymInts."""


@dataclass(eq=False)
class Value:
    type: Type
    node: Node | None = None
    """None for a slot of the graph."""


@dataclass(eq=False)
class Node:
    op: str
    lower: Callable[..., Any]
    arguments: Sequence[Any]
    origin: Origin
    results: list[Value | None] = field(default_factory=list)
    may_fail: bool = False
    draws: bool = False


class Tape:
    def __init__(self) -> None:
        self.nodes: list[Node] = []

    def add(self, node: Node, types: Iterable[Type | None]) -> list[Any]:
        node.results = [type_ and Value(type_, node) for type_ in types]
        self.nodes.append(node)
        return node.results

    def needed(self, roots: Iterable[Value]) -> set[Value | Node]:
        """The roots, and the values and nodes that they depend on."""
        needed: set[Value | Node] = set(roots)
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.results):
                needed.add(node)
                needed.update(x for x in leaves_of(node.arguments) if isinstance(x, Value))
        return needed

    def differing(self, roots: Iterable[Value], merging: Callable[..., Any]) -> set[Value | None]:
        """The values that depend on the roots or on random numbers, but not through `merging`."""
        found: set[Value | None] = set(roots)
        for node in self.nodes:
            operands = (x for x in leaves_of(node.arguments) if isinstance(x, Value))
            if node.lower is not merging and (node.draws or not found.isdisjoint(operands)):
                found.update(node.results)
        return found
