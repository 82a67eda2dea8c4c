"""Ops whose positions come from a tensor. A bad one fails the step."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from reprise import ops
from reprise._arrays import is_float
from reprise._errors import Unsupported
from reprise._tensor import Extent, Tensor
from reprise.torch._builder import Builder, along, count
from reprise.torch._host import DTYPE_OF_NAME, HostTensor
from reprise.torch.aten.reductions import with_axis
from reprise.torch.aten.table import lowers, rewrites


def _wrapped(b: Builder, indices: Tensor, extent: Extent) -> Tensor:
    indices = b.tensor(indices, "i64")
    return ops.where(indices < 0, indices + extent, indices)


@lowers("gather", may_fail=True)
def gather(b: Builder, x: Tensor, axis: int, indices: Tensor, sparse_gradient: bool) -> Tensor:
    return b.full(0) if 0 in b.shape else ops.gather(with_axis(x), axis, with_axis(indices))


@lowers("index_select", may_fail=True)
def index_select(b: Builder, x: Tensor, axis: int, indices: Tensor) -> Tensor:
    return ops.index_select(with_axis(x), axis, indices)


@lowers("embedding", may_fail=True)
def embedding(b: Builder, table: Tensor, indices: Tensor, *for_the_gradient: Any) -> Tensor:
    return ops.index_select(table, 0, indices)


@lowers("embedding_dense_backward", may_fail=True)
def embedding_backward(
    b: Builder, gradient: Tensor, indices: Tensor, rows: Extent, padding: int, by_frequency: bool
) -> Tensor:
    gradient = b.operand(gradient)
    if by_frequency:
        none, one = b.capture.zeros([rows], gradient.dtype), b.tensor(1, gradient.dtype)
        uses = ops.index_reduce(none, 0, indices, one, "add")
        gradient = gradient / ops.unsqueeze(ops.index_select(uses, 0, indices), -1)
    if padding >= 0:
        gradient = ops.where(ops.unsqueeze(indices == padding, -1), 0, gradient)
    return ops.index_reduce(b.capture.zeros(b.shape, gradient.dtype), 0, indices, gradient, "add")


_COMBINES: dict[str | None, ops.Combine] = {
    None: "set",
    "add": "add",
    "sum": "add",
    "mean": "add",
    "multiply": "mul",
    "prod": "mul",
    "amax": "max",
    "amin": "min",
}


def _neutral(combine: str, dtype: str) -> float:
    if combine in ("add", "mul"):
        return int(combine == "mul")
    if is_float(dtype):
        return -math.inf if combine == "max" else math.inf
    limits = torch.iinfo(DTYPE_OF_NAME[dtype])
    return int(limits.min if combine == "max" else limits.max)


def _reduce_into(
    b: Builder,
    apply: Callable[[Tensor, Tensor, ops.Combine], Tensor],
    x: Tensor,
    updates: Any,
    reduce: str | None,
    include_self: bool,
) -> Tensor:
    x, combine = b.operand(x), _COMBINES[reduce]
    if not include_self:
        x = apply(x, b.tensor(_neutral(combine, x.dtype), x.dtype), "set")
    x = apply(x, b.operand(updates), combine)
    if reduce != "mean":
        return x
    terms = apply(ops.full_like(x, int(include_self)), b.tensor(1, x.dtype), "add")
    return (ops.div if is_float(x.dtype) else ops.floor_divide)(x, ops.maximum(terms, 1))


@lowers("scatter scatter_reduce", may_fail=True)
def scatter(
    b: Builder,
    x: Tensor,
    axis: int,
    indices: Tensor,
    updates: Any,
    reduce: str | None = None,
    include_self: bool = True,
) -> Tensor:
    if 0 in indices.shape:
        return x
    indices = with_axis(indices)
    for i in range(updates.ndim if isinstance(updates, Tensor) else 0):
        updates = ops.narrow(updates, i, 0, indices.shape[i])

    def apply(base: Tensor, values: Tensor, combine: ops.Combine) -> Tensor:
        return ops.scatter(base, axis, indices, values, combine)

    return _reduce_into(b, apply, with_axis(x), updates, reduce, include_self)


lowers("scatter_add", may_fail=True)(functools.partial(scatter, reduce="add"))


@lowers("index_reduce", may_fail=True)
def index_reduce(
    b: Builder,
    x: Tensor,
    axis: int,
    indices: Tensor,
    updates: Any,
    reduce: str | None = None,
    include_self: bool = True,
) -> Tensor:
    def apply(base: Tensor, values: Tensor, combine: ops.Combine) -> Tensor:
        return ops.index_reduce(base, axis, with_axis(indices), values, combine)

    return _reduce_into(b, apply, with_axis(x), updates, reduce, include_self)


lowers("index_copy", may_fail=True)(index_reduce)


@lowers("index_add", may_fail=True)
def index_add(b: Builder, x: Tensor, axis: int, at: Tensor, updates: Tensor, alpha: Any) -> Tensor:
    return index_reduce(b, x, axis, at, b.operand(updates) * b.operand(alpha), "add")


@lowers("index_fill", may_fail=True)
def index_fill(b: Builder, x: Tensor, axis: int, indices: Tensor, value: Any) -> Tensor:
    return index_reduce(b, x, axis, _wrapped(b, indices, with_axis(x).shape[axis]), value)


class _Advanced:
    """NumPy's indexing with tensors. The axes that have one are moved to the front."""

    def __init__(self, b: Builder, x: Tensor, indices: Sequence[Tensor | None]) -> None:
        given = {axis: index for axis, index in enumerate(indices) if index is not None}
        if any(index.dtype in ("bool", "u8") for index in given.values()):
            raise Unsupported(
                "how many elements a mask selects depends on the data; choose with torch.where"
            )
        wrapped = [_wrapped(b, index, x.shape[axis]) for axis, index in given.items()]
        shape = sum(wrapped[1:], wrapped[0]).shape
        self.coordinates = ops.stack([ops.expand(index, shape) for index in wrapped], -1)
        self.order = [*given, *(axis for axis in range(x.ndim) if axis not in given)]
        # Where they are neighbours, the axes of the indices take their place.
        before = min(given) if max(given) - min(given) < len(given) else 0
        axes = list(range(len(shape) + x.ndim - len(given)))
        rest = axes[len(shape) :]
        self.placing = rest[:before] + axes[: len(shape)] + rest[before:]


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _only_index(indices: Sequence[Tensor | None]) -> tuple[int, Tensor] | None:
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    return given[0] if len(given) == 1 else None


@lowers("index.Tensor _unsafe_index", may_fail=True)
def index(b: Builder, x: Tensor, indices: list[Tensor | None]) -> Tensor:
    if only := _only_index(indices):
        return ops.index_select(x, only[0], _wrapped(b, only[1], x.shape[only[0]]))
    at = _Advanced(b, x, indices)
    return ops.permute(ops.gather_nd(ops.permute(x, at.order), at.coordinates), at.placing)


@lowers("index_put _unsafe_index_put _index_put_impl_", may_fail=True)
def index_put(
    b: Builder, x: Tensor, indices: list[Tensor | None], values: Tensor, add: bool, _: bool = False
) -> Tensor:
    x, values, only = b.operand(x), b.operand(values), _only_index(indices)
    if only and only[1].dtype in ("bool", "u8"):
        axis, mask = only
        spare = x.ndim - axis - mask.ndim
        if count(values.shape[: max(values.ndim - spare, 0)]) == 1:
            values = ops.reshape(values, values.shape[max(values.ndim - spare, 0) :])
            return ops.where(along(mask != 0, axis, x.ndim), x + values if add else values, x)
    at = _Advanced(b, x, indices)
    rank = len(at.placing)
    values = ops.reshape(values, ([1] * rank + list(values.shape))[values.ndim :])
    values = ops.permute(values, _inverse(at.placing))
    result = ops.scatter_nd(
        ops.permute(x, at.order), at.coordinates, values, "add" if add else "set"
    )
    return ops.permute(result, _inverse(at.order))


@lowers("put", may_fail=True)
def put(b: Builder, x: Tensor, indices: Tensor, values: Tensor, add: bool) -> Tensor:
    flat, indices, values = (ops.reshape(t, [count(t.shape)]) for t in (x, indices, values))
    return ops.reshape(index_put(b, flat, [indices], values, add), b.shape)


def _ranks_in(b: Builder, mask: Tensor, shape: Sequence[Extent]) -> tuple[Tensor, Tensor]:
    """The mask, and for each element that it selects how many it has selected before."""
    mask = ops.expand(mask, shape)
    before = ops.reshape(ops.cumsum(ops.reshape(mask, [count(shape)]), 0), shape) - 1
    return mask, before


@lowers("masked_scatter", may_fail=True)
def masked_scatter(b: Builder, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    mask, ranks = _ranks_in(b, mask, b.shape)
    source = ops.pad(ops.reshape(source, [count(source.shape)]), 0, 1, 0)
    return ops.where(mask, ops.index_select(source, 0, ops.where(mask, ranks + 1, 0)), x)


@lowers("masked_scatter_backward", may_fail=True)
def masked_scatter_backward(b: Builder, gradient: Tensor, mask: Tensor, _: Any) -> Tensor:
    mask, ranks = _ranks_in(b, mask, gradient.shape)
    room = b.full(0, [count(b.shape) + 1])
    return ops.reshape(
        ops.index_reduce(room, 0, ops.where(mask, ranks + 1, 0), gradient)[1:], b.shape
    )


@lowers("searchsorted")
def search(
    b: Builder, ordered: Tensor, x: Any, _: bool, right: bool, side: Any, sorter: Tensor | None
) -> Tensor:
    """By halving, for a number of rounds that the length decides."""
    dtype, length = b.common_dtype(ordered, x), ordered.shape[-1]
    if not isinstance(length, int):
        raise Unsupported("the length of the sorted sequence must not be a dynamic dim")
    ordered = b.tensor(ordered if sorter is None else ops.gather(ordered, -1, sorter), dtype)
    x = b.tensor(x, dtype)
    found = b.capture.zeros(x.shape, "i64")
    for bit in reversed(range(length.bit_length())):
        further = found + (1 << bit)
        take = ops.index_select if ordered.ndim == 1 else ops.gather
        last = take(ordered, -1, ops.minimum(further, length) - 1)
        too_far = last > x if right or side == "right" else last >= x
        found = ops.where(too_far | (further > length), found, further)
    return found


@rewrites("bucketize")
def bucketize(_: Any, x: Any, boundaries: HostTensor, narrow: bool, right: bool) -> HostTensor:
    return torch.searchsorted(boundaries, x, out_int32=narrow, right=right)


def embedding_bag(
    input: HostTensor,
    weight: HostTensor,
    offsets: HostTensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: HostTensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> HostTensor:
    """Takes the place of F.embedding_bag, whose ATen op hands data of its own to its gradient."""
    if max_norm is not None or scale_grad_by_freq or sparse:
        raise Unsupported("Reprise has it without max_norm, scale_grad_by_freq and sparse")
    if offsets is None or input.ndim == 2:
        offsets, include_last_offset = torch.arange(input.shape[0]) * input.shape[1], False
    indices, count = input.flatten(), offsets.shape[0] - include_last_offset
    rows = weight.index_select(0, indices)
    if per_sample_weights is not None:
        rows = rows * per_sample_weights.reshape(-1, 1)
    bags = torch.searchsorted(offsets.long(), torch.arange(indices.shape[0]), right=True) - 1
    if padding_idx is not None:
        # A spare bag takes the padding, and what lies behind the last offset.
        bags = torch.where(indices == padding_idx % weight.shape[0], count, bags)
    room, places = rows.new_zeros(count + 1, rows.shape[1]), bags.unsqueeze(1).expand_as(rows)
    reduce = "amax" if mode == "max" else mode
    return room.scatter_reduce(0, places, rows, reduce, include_self=False)[:count]
