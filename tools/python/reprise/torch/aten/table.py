"""The table of ATen ops. An op that is not in it takes PyTorch's decomposition, if it has one.

A name such as "add" stands for all overloads without `out=`, and "max.dim" for one. A rule gets
every argument of the schema in its order, except those that the result's type says anyway.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from reprise._errors import Unsupported

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass
class Rule:
    lower: Callable[..., Any] | None = None
    """Takes a Builder, and records Reprise's ops. For an op in place, it gives the new value."""
    rewrite: Callable[..., Any] | None = None
    """Takes the Tracer, and calls other ATen ops."""
    inverse: Callable[..., Any] | None = None
    """Of a view: takes a Builder, the base, the view's new value and the view's arguments."""
    may_fail: bool = False
    """On bad data, such as an index."""
    draws: bool = False


RULES: dict[str, Rule] = {}

_IMPLIED = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking", "generator"}


def _enter(names: str, role: str, options: dict[str, Any]) -> Callable[[Function], Function]:
    def enter(function: Function) -> Function:
        for name in names.split():
            assert name not in RULES, name
            RULES[name] = Rule(**{**options, role: function})
        return function

    return enter


def lowers(names: str, **options: Any) -> Callable[[Function], Function]:
    return _enter(names, "lower", options)


def rewrites(names: str) -> Callable[[Function], Function]:
    return _enter(names, "rewrite", {})


def is_composite(op: Any) -> bool:
    """Whether PyTorch itself runs it as other ops. It then arrives only where autograd is off."""
    name = op.name()
    return bool(
        torch._C._dispatch_has_kernel(name)
        and torch._C._dispatch_has_kernel_for_dispatch_key(name, "CompositeImplicitAutograd")
    )


@functools.cache
def find(op: Any) -> Rule | None:
    if op.namespace != "aten" or any(argument.is_out for argument in op._schema.arguments):
        return None
    exact = RULES.get(f"{op._opname}.{op._overloadname}")
    return exact or (None if is_composite(op) else RULES.get(op._opname))


def arguments(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    return [
        args[index] if index < len(args) else kwargs.get(argument.name, argument.default_value)
        for index, argument in enumerate(op._schema.arguments)
        if argument.name not in _IMPLIED
    ]


def _parameters(op: Any) -> list[tuple[str, bool]]:
    return [(str(x.type), x.kwarg_only) for x in op._schema.arguments if not x.is_out]


@functools.cache
def pure_form(op: Any) -> Any:
    """The overload that returns what `op` writes in place or to `out=`, or None."""
    name = op._opname
    name = f"__{name[3:]}" if name.startswith("__i") else name.removesuffix("_")
    packet = getattr(getattr(torch.ops, op.namespace), name, None)
    for overload in packet.overloads() if packet else []:
        candidate = getattr(packet, overload)
        if not candidate._schema.is_mutable and _parameters(candidate) == _parameters(op):
            return candidate
    return None


def foreach(op: Any) -> Callable[..., Any]:
    """A `_foreach_` op as a loop."""
    name = op._opname.removeprefix("_foreach_")
    single = torch.linalg.vector_norm if name == "norm" else getattr(torch.Tensor, name, None)

    def loop(*args: Any, **kwargs: Any) -> Any:
        if single is None or not isinstance(args[0], list):
            raise Unsupported("Reprise does not have this op")
        results = []
        for index in range(len(args[0])):
            own = [x[index] if isinstance(x, list) else x for x in args]
            factor = {"value": own.pop()} if name.startswith("addc") and len(own) > 3 else {}
            results.append(single(*own, **factor, **kwargs))
        return None if name.endswith("_") else results

    return loop
