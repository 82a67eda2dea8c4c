"""Nested arguments and results: a list of leaves, and a hashable structure round them."""

import dataclasses
import enum
import types
from collections import UserDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree

Path = tuple[Any, ...]


class Structure(NamedTuple):
    kind: type
    keys: tuple[Any, ...]
    children: tuple["Structure | None", ...]
    """None is a leaf."""
    build: "Builder"


class Builder:
    """Makes a container like the one that was taken apart. It does not tell structures apart."""

    def __init__(self, build: Callable[[list[Any]], Any]) -> None:
        self.build = build

    def __eq__(self, other: object) -> bool:
        return True

    def __hash__(self) -> int:
        return 0


Parts = tuple[Sequence[Any], Sequence[Any], Callable[[list[Any]], Any]]


def _attributes(whole: Any, names: Sequence[str]) -> Parts:
    kind: Any = type(whole)
    others = {key: x for key, x in getattr(whole, "__dict__", {}).items() if key not in names}

    def build(values: list[Any]) -> Any:
        built = kind.__new__(kind)
        for name, value in [*others.items(), *zip(names, values, strict=True)]:
            object.__setattr__(built, name, value)
        return built

    return names, [getattr(whole, name) for name in names], build


_OPAQUE = (
    *(type, enum.Enum, types.FunctionType, types.ModuleType),
    *(torch.nn.Module, torch.Tensor, torch.SymInt, torch.SymFloat, torch.SymBool),
)


def _holds_tensors(whole: Any, depth: int = 4) -> bool:
    if isinstance(whole, _OPAQUE) or depth == 0:
        return isinstance(whole, torch.Tensor)
    parts = _open(whole, False)
    values = parts[1] if parts else getattr(whole, "__dict__", {}).values()
    return any(_holds_tensors(part, depth - 1) for part in values)


def _open(whole: Any, objects: bool) -> Parts | None:
    kind = type(whole)
    if kind in (tuple, list, torch.Size):
        return range(len(whole)), whole, kind
    if isinstance(whole, tuple) and hasattr(whole, "_fields"):
        return range(len(whole)), whole, lambda values: kind(*values)
    if kind is dict or isinstance(whole, UserDict):
        keys = list(whole)
        return keys, list(whole.values()), lambda values: kind(dict(zip(keys, values, strict=True)))
    if node := _pytree.SUPPORTED_NODES.get(kind):
        values, context = node.flatten_fn(whole)
        named = isinstance(whole, dict) and len(whole) == len(values)
        names = list(whole) if named else range(len(values))
        return names, values, lambda values: node.unflatten_fn(values, context)
    if isinstance(whole, _OPAQUE):
        return None
    if dataclasses.is_dataclass(whole):
        return _attributes(whole, [field.name for field in dataclasses.fields(whole)])
    if kind is types.SimpleNamespace or (
        objects and hasattr(whole, "__dict__") and _holds_tensors(whole)
    ):
        return _attributes(whole, list(vars(whole)))
    return None


def flatten(whole: Any, leaves: list[Any], objects: bool = False) -> Structure | None:
    """Appends the leaves. With `objects`, any object that holds tensors is a container."""
    parts = None if type(whole) is torch.Tensor else _open(whole, objects)
    if parts is None:
        leaves.append(whole)
        return None
    keys, values, build = parts
    children = tuple([flatten(value, leaves, objects) for value in values])
    return Structure(type(whole), tuple(keys), children, Builder(build))


def rebuild(structure: Structure | None, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    return structure.build.build([rebuild(child, leaves) for child in structure.children])


def paths(structure: Structure | None, prefix: Path = ()) -> Iterator[Path]:
    """The keys that lead to each leaf."""
    if structure is None:
        yield prefix
        return
    for key, child in zip(structure.keys, structure.children, strict=True):
        yield from paths(child, (*prefix, key))


def map_nested(function: Callable[[Any], Any], whole: Any) -> Any:
    """For the arguments and results of ATen ops, which nest only in lists and tuples."""
    if isinstance(whole, list | tuple):
        return [map_nested(function, part) for part in whole]
    return function(whole)


def leaves_of(whole: Any) -> Iterator[Any]:
    if isinstance(whole, list | tuple):
        for part in whole:
            yield from leaves_of(part)
    else:
        yield whole


class Names:
    """Gives out each name once."""

    def __init__(self) -> None:
        self._taken: set[Hashable] = set()

    def take(self, wanted: str) -> str:
        wanted = "".join(c if c.isprintable() else "?" for c in wanted)[-200:] or "_"
        name, count = wanted, 1
        while name in self._taken:
            count += 1
            name = f"{wanted}_{count}"
        self._taken.add(name)
        return name
