"""The arguments of a call, and what about them decides which trace serves it."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from reprise._errors import Error, Unsupported
from reprise.torch import _host, _tree

Dynamic = Mapping[str, Sequence[tuple[int | str, int]]]

tensor_signature = operator.attrgetter("dtype", "shape", "requires_grad", "is_cpu", "layout")


class Ambience(NamedTuple):
    """The settings of the calling thread that change what ops do."""

    grad: bool
    autocast: Any

    @staticmethod
    def now() -> Ambience:
        autocast = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu")
        return Ambience(torch.is_grad_enabled(), autocast or None)


class Shape(NamedTuple):
    extents: tuple[int | str, ...]
    """Numbers, and the names of dims."""


class _Identity:
    """A tensor that is listed as state stays state when it is an argument."""

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other._tensor is self._tensor

    def __hash__(self) -> int:
        return id(self._tensor)


def signature_of(leaf: Any, listed: set[int]) -> object:
    if isinstance(leaf, torch.Tensor):
        if id(leaf) in listed:
            return _Identity(leaf)
        if leaf.is_nested:
            _host.require_plain(leaf, "an argument")
        return type(leaf), tensor_signature(leaf)
    if isinstance(leaf, float | np.floating):
        return float
    if not isinstance(leaf, Hashable):
        raise Unsupported(
            f"an argument is a {type(leaf).__name__}, whose changes a capture cannot follow; pass "
            "tensors, numbers, strings and containers of them"
        )
    return type(leaf), leaf


class Parameters:
    """The parameters of the user's function, and the dims that are declared on them."""

    def __init__(self, function: Callable[..., Any], dynamic: Dynamic, splits: bool) -> None:
        self.dynamic = dynamic
        self.splits = splits
        """Whether several devices share a batch."""
        try:
            self._signature = inspect.signature(getattr(function, "forward", function))
        except (TypeError, ValueError):
            self._signature = inspect.signature(lambda *args, **kwargs: None)

    def normalise(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """So that it makes no difference whether an argument is passed by name."""
        bound = self._signature.bind(*args, **kwargs)
        return bound.args, dict(sorted(bound.kwargs.items(), key=lambda item: item[0]))

    def name(self, path: _tree.Path) -> str:
        is_keyword, key, *inner = path
        if not is_keyword:
            kinds = inspect.Parameter
            parameters = self._signature.parameters.values()
            named = [x.name for x in parameters if x.kind < kinds.VAR_POSITIONAL]
            rest = next((x.name for x in parameters if x.kind == kinds.VAR_POSITIONAL), "args")
            key = named[key] if key < len(named) else f"{rest}{key - len(named)}"
        return ".".join(map(str, [key, *inner]))


class Call:
    """`key` is equal for calls that differ only in their data, floats and declared dims.

    PyTorch treats the extents 0 and 1 in ways of their own, so those count as fixed, unless the
    call is only an `example`.
    """

    def __init__(
        self,
        parameters: Parameters,
        arguments: tuple[Any, dict[str, Any]],
        listed: set[int],
        ambience: Ambience,
        example: bool = False,
    ) -> None:
        self.ambience = ambience
        self.leaves: list[Any] = []
        self.structure = _tree.flatten(arguments, self.leaves)
        self._paths = list(_tree.paths(self.structure))
        self.names = [parameters.name(path) for path in self._paths]
        signatures = [signature_of(leaf, listed) for leaf in self.leaves]
        self.floats = [index for index, each in enumerate(signatures) if each is float]
        self.shapes: dict[int, Shape] = {}
        for index, leaf in enumerate(self.leaves):
            if isinstance(leaf, torch.Tensor) and id(leaf) not in listed:
                _host.require_plain(leaf, f'argument "{self.names[index]}"')
                self.shapes[index] = Shape(tuple(leaf.shape))
        self.dims: dict[str, tuple[int, int, int]] = {}
        """A leaf and an axis that have the dim, and the extent to trace it at."""
        self.is_exact = True
        self.batch: list[int] = []
        """The leaves whose first axis several devices would split."""
        for name, places in parameters.dynamic.items():
            self._declare(
                name,
                [each for place in places for each in self._axes(name, *place, example)],
                example,
            )
        if parameters.splits and not self.batch:
            # Only as a dim can the batch be told from another extent of the same size.
            self._declare("batch", [(i, 0) for i, x in self.shapes.items() if x.extents], example)
        for index, shape in self.shapes.items():
            signatures[index] = self.leaves[index].dtype, shape, self.leaves[index].requires_grad
        self.key = self.structure, tuple(signatures), ambience.autocast

    def _axes(
        self, dim: str, argument: int | str, axis: int, strict: bool
    ) -> list[tuple[int, int]]:
        """An argument that is a container stands for all of its tensors that have such an axis."""

        def matches(index: int) -> bool:
            if isinstance(argument, str):
                return f"{self.names[index]}.".startswith(f"{argument}.")
            return self._paths[index][:2] == (0, argument)

        ranks = {index: self.leaves[index].ndim for index in self.shapes if matches(index)}
        axes = [(index, axis % rank) for index, rank in ranks.items() if -rank <= axis < rank]
        if strict and not axes:
            raise Error(f'dim "{dim}": argument {argument!r} has no tensor with an axis {axis}')
        return axes

    def _declare(self, name: str, axes: list[tuple[int, int]], example: bool) -> None:
        sizes = {self.leaves[index].shape[axis]: index for index, axis in axes}
        if len(sizes) > 1:
            told = " and ".join(f'{size} in "{self.names[index]}"' for size, index in sizes.items())
            raise Error(f'dim "{name}" is {told}')
        self.batch += [index for index, axis in axes if axis == 0]
        if not axes or (min(sizes) < 2 and not example):
            return
        self.is_exact &= min(sizes) >= 2
        self.dims[name] = *axes[0], max(*sizes, 2)
        for index, axis in axes:
            extents = list(self.shapes[index].extents)
            if isinstance(extents[axis], str) and extents[axis] != name:
                raise Error(f'axis {axis} of "{self.names[index]}" is declared as two dims')
            extents[axis] = name
            self.shapes[index] = Shape(tuple(extents))
