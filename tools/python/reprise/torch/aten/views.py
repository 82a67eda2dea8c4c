"""Views, and other ops that rearrange elements in a way that does not depend on the data."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from reprise import ops
from reprise._errors import Unsupported
from reprise._tensor import Dim, Extent, Range, Tensor, greatest, least
from reprise.torch._builder import Builder, count
from reprise.torch._host import HostTensor
from reprise.torch.aten.table import lowers, rewrites

aten = torch.ops.aten

_RESHAPES = (
    "view.default _unsafe_view _reshape_alias squeeze unsqueeze alias detach lift_fresh "
    "view_copy.default squeeze_copy unsqueeze_copy alias_copy detach_copy"
)


@lowers(_RESHAPES, inverse=lambda b, base, changed, *_: ops.reshape(changed, base.shape))
def reshape(b: Builder, x: Tensor, *_: Any) -> Tensor:
    return x if x.shape == b.shape else ops.reshape(x, b.shape)


@lowers("expand expand_copy")
def expand(b: Builder, x: Tensor, *_: Any) -> Tensor:
    return ops.expand(x, b.shape)


def _unpermute(b: Builder, base: Tensor, changed: Tensor, order: list[int]) -> Tensor:
    return ops.permute(changed, sorted(range(base.ndim), key=lambda i: order[i] % base.ndim))


@lowers("permute permute_copy", inverse=_unpermute)
def permute(b: Builder, x: Tensor, order: list[int]) -> Tensor:
    return ops.permute(x, order)


def transpose(b: Builder, x: Tensor, axis: int = 0, other_axis: int = 1) -> Tensor:
    return x if x.ndim < 2 else ops.transpose(x, axis, other_axis)


def _transpose_back(b: Builder, base: Tensor, changed: Tensor, *axes: int) -> Tensor:
    return transpose(b, changed, *axes)


lowers("t t_copy transpose transpose_copy", inverse=_transpose_back)(transpose)


def _start(start: Extent | None, extent: Extent, length: Extent) -> Extent:
    """Where a slice of that length begins. The bound may be negative, or lie outside."""
    if start is None or length == 0:
        return 0
    if isinstance(start, Dim):
        # -1 if it is negative, else 0.
        sign = greatest(least(start, 0), -1)
        return least(greatest(start - sign * extent, 0), extent)
    return greatest(start + extent, 0) if start < 0 else least(start, extent)


@lowers("slice_scatter")
def slice_scatter(
    b: Builder, x: Tensor, part: Tensor, axis: int, start: Any, end: Any, step: int
) -> Tensor:
    length = part.shape[axis]
    where = Range(_start(start, x.shape[axis], length), length)
    return ops.slice_assign(x, axis, where, b.tensor(part), min(step, 1 << 40))


@lowers("slice slice_copy", inverse=slice_scatter)
def slice_(b: Builder, x: Tensor, axis: int, start: Any, end: Any, step: int) -> Tensor:
    length = b.shape[axis]
    where = Range(_start(start, x.shape[axis], length), length)
    return ops.slice(x, axis, where, min(step, 1 << 40))


@lowers("select_scatter")
def select_scatter(b: Builder, x: Tensor, part: Tensor, axis: int, index: Extent) -> Tensor:
    return slice_scatter(b, x, ops.unsqueeze(part, axis), axis, index, None, 1)


@lowers("select select_copy", inverse=select_scatter)
def select(b: Builder, x: Tensor, axis: int, index: Extent) -> Tensor:
    return ops.select(x, axis, _start(index, x.shape[axis], 1))


lowers("slice_backward")(lambda b, gradient, _, *at: slice_scatter(b, b.full(0), gradient, *at))
lowers("select_backward")(lambda b, gradient, _, *at: select_scatter(b, b.full(0), gradient, *at))


@rewrites("split_with_sizes unsafe_split_with_sizes split_with_sizes_copy")
def split_with_sizes(_: Any, x: HostTensor, lengths: Sequence[Any], axis: int) -> list[HostTensor]:
    parts, start = [], 0
    for length in lengths:
        parts.append(aten.slice(x, axis, start, start + length))
        start = start + length
    return parts


@rewrites("unbind unbind_copy")
def unbind(_: Any, x: HostTensor, axis: int) -> list[HostTensor]:
    return [x.select(axis, index) for index in range(x.shape[axis])]


@lowers("diagonal diagonal_copy")
def diagonal(b: Builder, x: Tensor, offset: int, rows: int, columns: int) -> Tensor:
    rows, columns = rows % x.ndim, columns % x.ndim
    x = ops.permute(x, [i for i in range(x.ndim) if i not in (rows, columns)] + [rows, columns])
    width = x.shape[-1]
    places = (
        b.capture.arange(0, b.shape[-1]) * (width + 1) + max(offset, 0) + max(-offset, 0) * width
    )
    return ops.index_select(ops.flatten(x, -2, -1), -1, places)


@lowers("unfold unfold_copy")
def unfold(b: Builder, x: Tensor, axis: int, size: int, step: int) -> Tensor:
    if 0 in b.shape:
        return b.full(0)
    return x if x.ndim == 0 else ops.unfold(x, axis, size, step)


@rewrites("unfold_backward")
def unfold_backward(t: Any, gradient: HostTensor, shape: Any, *window: int) -> HostTensor:
    return t.vjp(lambda x: x.unfold(*window), gradient, gradient.new_zeros(shape))[0]


def _memory_order(shape: Sequence[Extent], strides: Sequence[Extent]) -> list[int] | None:
    """The axes from the outermost in, if the elements lie without gaps."""
    order = [axis for axis, extent in enumerate(shape) if extent == 1]
    covered: Extent = 1
    while len(order) < len(shape):
        left = [i for i in range(len(shape)) if i not in order and strides[i] == covered]
        if not left:
            return None
        order.insert(0, left[0])
        covered = covered * shape[left[0]]
    return order


@lowers("as_strided")
def as_strided(
    b: Builder, x: Tensor, own: Sequence[Extent], strides: Sequence[Extent], offset: Extent
) -> Tensor:
    """The tracer gives it all of the memory, with its own strides."""
    if 0 in b.shape:
        return b.full(0)
    order = _memory_order(x.shape, own)
    if order is None:
        raise Unsupported("the tensor's memory has gaps or overlaps")
    memory = ops.reshape(ops.permute(x, order), [count(x.shape)])
    if (wanted := _memory_order(b.shape, strides)) is not None:
        part = ops.narrow(memory, 0, offset, count(b.shape))
        return _unpermute(b, b.full(0), ops.reshape(part, [b.shape[i] for i in wanted]), wanted)
    places = b.tensor(offset, "i64")
    for axis, stride in enumerate(strides):
        places = places + b.positions(b.shape, axis) * stride
    return ops.index_select(memory, 0, places)


def _scattering(view: Callable[..., HostTensor]) -> Callable[..., HostTensor]:
    def rewrite(_: Any, x: HostTensor, part: HostTensor, *arguments: Any) -> HostTensor:
        result = x.clone()
        view(result, *arguments).copy_(part)
        return result

    return rewrite


rewrites("diagonal_scatter")(_scattering(torch.diagonal))
rewrites("as_strided_scatter")(_scattering(torch.as_strided))


@lowers("cat")
def concatenate(b: Builder, parts: list[Tensor], axis: int) -> Tensor:
    filled = [b.tensor(part) for part in parts if 0 not in part.shape]
    return ops.concat(filled, axis) if filled else b.full(0)


@lowers("stack")
def stack(b: Builder, parts: list[Tensor], axis: int) -> Tensor:
    return ops.stack([b.tensor(part) for part in parts], axis)


lowers("flip")(lambda _, x, axes: ops.flip(x, axes if x.ndim else []))
lowers("repeat")(lambda _, x, counts: ops.repeat(x, counts))
lowers("tril")(lambda _, x, diagonal: ops.tril(x, diagonal))
lowers("triu")(lambda _, x, diagonal: ops.triu(x, diagonal))


def _paddings(amounts: Sequence[Extent]) -> list[tuple[int, Extent, Extent]]:
    return [(-1 - i // 2, amounts[i], amounts[i + 1]) for i in range(0, len(amounts), 2)]


@lowers("constant_pad_nd")
def pad(b: Builder, x: Tensor, amounts: list[Extent], value: Any) -> Tensor:
    for axis, before, after in _paddings(amounts):
        length = greatest(x.shape[axis] + least(before, 0) + least(after, 0), 0)
        x = ops.narrow(x, axis, 0 if length == 0 else -least(before, 0), length)
        if isinstance(before, Dim) or isinstance(after, Dim) or max(before, after) > 0:
            shape = list(x.shape)
            shape[axis] = b.shape[axis]
            x = ops.slice_assign(b.full(value, shape), axis, Range(greatest(before, 0), length), x)
    return x


def _padding_from(source: Callable[[Tensor, Extent], Tensor]) -> Callable[..., Tensor]:
    def lower(b: Builder, x: Tensor, amounts: list[Extent]) -> Tensor:
        for axis, before, _ in _paddings(amounts):
            places = b.capture.arange(0, b.shape[axis]) - before
            x = ops.index_select(x, axis, source(places, x.shape[axis] - 1))
        return x

    return lower


def _padding_backward(forward: Any) -> Callable[..., HostTensor]:
    return lambda t, gradient, x, amounts: t.vjp(lambda x: forward(x, amounts), gradient, x)[0]


_SOURCES: dict[str, Callable[[Tensor, Extent], Tensor]] = {
    "reflection": lambda places, last: last - abs(last - abs(places)),
    "replication": lambda places, last: ops.clamp(places, 0, last),
}
for _kind, _source in _SOURCES.items():
    for _name in (f"{_kind}_pad{rank}d" for rank in (1, 2, 3)):
        lowers(_name)(_padding_from(_source))
        rewrites(f"{_name}_backward")(_padding_backward(getattr(aten, _name)))
