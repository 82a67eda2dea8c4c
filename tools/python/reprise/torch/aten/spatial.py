"""Convolution, pooling and resampling."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from reprise import ops
from reprise._tensor import Extent, Range, Tensor, greatest
from reprise.torch._builder import Builder, count
from reprise.torch._host import HostTensor
from reprise.torch.aten.table import lowers, rewrites

aten = torch.ops.aten


def _each(entries: Sequence[int] | int, rank: int) -> list[int]:
    entries = [entries] if isinstance(entries, int) else entries
    return list(entries) * (rank if len(entries) == 1 else 1)


@lowers("convolution")
def convolution(b: Builder, x: Tensor, weight: Tensor, bias: Any, *geometry: Any) -> Tensor:
    stride, padding, dilation, transposed, output_padding, groups = geometry
    rank = x.ndim - 2
    options: dict[str, Any] = {
        "stride": _each(stride, rank),
        "padding": _each(padding, rank),
        "dilation": _each(dilation, rank),
        "groups": groups,
    }
    if transposed:
        extra = _each(output_padding, rank)
        return ops.conv_transpose(x, weight, bias, output_padding=extra, **options)
    return ops.conv(x, weight, bias, **options)


@rewrites("convolution_backward")
def convolution_backward(
    t: Any, gradient: HostTensor, x: HostTensor, weight: HostTensor, _: Any, *rest: Any
) -> list[HostTensor | None]:
    *geometry, wanted = rest
    gradients = t.vjp(lambda x, w: aten.convolution(x, w, None, *geometry), gradient, x, weight)
    gradients.append(gradient.sum([0, *range(2, gradient.ndim)]))
    return [each if is_wanted else None for each, is_wanted in zip(gradients, wanted, strict=True)]


def _beyond(b: Builder, x: Tensor, axis: int, reach: int, stride: int, padding: int) -> Extent:
    """How far the last window reaches past the end of the axis."""
    return greatest((b.shape[axis] - 1) * stride + reach - padding - x.shape[axis], 0)


def _average_pool(rank: int) -> Callable[..., Tensor]:
    def lower(b: Builder, x: Tensor, window: Any, stride: Any, padding: Any, *rest: Any) -> Tensor:
        ceil_mode, counts_padding, divisor = rest
        window, stride, padding = (
            _each(each, rank) for each in (window, stride or window, padding)
        )
        if divisor is None:
            options = {"ceil_mode": ceil_mode, "exclude_padding": not counts_padding}
            return ops.avg_pool(x, window, stride=stride, padding=padding, **options)
        for i in range(-rank, 0):
            x = ops.pad(x, i, padding[i], _beyond(b, x, i, window[i], stride[i], padding[i]))
        return ops.mul(ops.avg_pool(b.wide(x), window, stride=stride), math.prod(window) / divisor)

    return lower


def _winners(b: Builder, x: Tensor, rank: int, windows: Callable[[Tensor], Tensor]) -> Tensor:
    """The place in its plane of each window's first maximum. `windows` adds an axis for each axis
    of the plane, and pads with 0."""
    plane = x.shape[-rank:]
    planes = ops.reshape(x, [count(x.shape[:-rank]), *plane])
    values, places = windows(planes), windows(ops.unsqueeze(b.numbered(plane) + 1, 0)) - 1
    inside = range(-rank, 0)
    maxima = ops.amax(
        ops.where(places < 0, ops.amin(values, inside, keep=True), values), inside, True
    )
    wins = ((values == maxima) | ops.isnan(values)) & (places >= 0)
    return ops.reshape(ops.amin(ops.where(wins, places, count(plane)), inside), b.shape)


def _max_pool(rank: int) -> Callable[..., tuple[Tensor, Tensor]]:
    def lower(b: Builder, x: Tensor, *geometry: Any) -> tuple[Tensor, Tensor]:
        window, stride, padding, dilation, ceil_mode = geometry
        window, stride, padding, dilation = (
            _each(each, rank) for each in (window, stride or window, padding, dilation)
        )

        def windows(planes: Tensor) -> Tensor:
            for i in range(rank):
                reach = (window[i] - 1) * dilation[i] + 1
                after = _beyond(b, x, i - rank, reach, stride[i], padding[i])
                planes = ops.unfold(
                    ops.pad(planes, 1 + i, padding[i], after), 1 + i, reach, stride[i]
                )
                planes = ops.slice(planes, -1, Range(0, window[i]), dilation[i])
            return planes

        def pool(x: Tensor) -> Tensor:
            spacings = {"stride": stride, "padding": padding, "dilation": dilation}
            return ops.max_pool(x, window, ceil_mode=ceil_mode, **spacings)

        winners = _winners(b, x, rank, windows)
        b.notes["pool", winners.handle] = x, pool
        return pool(x), winners

    return lower


def _adaptive_max_pool(b: Builder, x: Tensor, size: list[Extent]) -> tuple[Tensor, Tensor]:
    rank = len(size)

    def windows(planes: Tensor) -> Tensor:
        """Shorter ones repeat their last element."""
        for i, parts in enumerate(size):
            extent = x.shape[i - rank]
            scaled = ops.unsqueeze(b.capture.arange(0, parts), 1) * extent
            places = scaled // parts + b.capture.arange(0, extent // parts + 2)
            planes = ops.index_select(
                planes, 1 + i, ops.minimum(places, (scaled + extent - 1) // parts)
            )
            planes = ops.permute(planes, [*(a for a in range(planes.ndim) if a != 2 + i), 2 + i])
        return planes

    return ops.adaptive_max_pool(x, size), _winners(b, x, rank, windows)


def _max_pool_backward(rank: int) -> Callable[..., Tensor]:
    def lower(b: Builder, gradient: Tensor, x: Tensor, *rest: Any) -> Tensor:
        winners = rest[-1]
        if known := b.notes.get(("pool", winners.handle)):
            pooled = ops.detach(known[0])
            return ops.backpropagate(known[1](pooled), gradient, [pooled])[0]
        room, winners, gradient = (
            ops.flatten(t, -rank, -1) for t in (b.full(0), winners, gradient)
        )
        return ops.reshape(ops.scatter(room, -1, winners, gradient, "add"), x.shape)

    return lower


def _by_input(forward: Any) -> Callable[..., HostTensor]:
    return lambda t, gradient, x, *rest: t.vjp(lambda x: forward(x, *rest), gradient, x)[0]


def _adaptive_backward(rank: int) -> Callable[..., HostTensor]:
    backward = _by_input(getattr(aten, f"_adaptive_avg_pool{rank}d"))
    return lambda t, gradient, x: backward(t, gradient, x, gradient.shape[-rank:])


for _rank in (2, 3):
    lowers(f"avg_pool{_rank}d")(_average_pool(_rank))
    rewrites(f"avg_pool{_rank}d_backward")(_by_input(getattr(aten, f"avg_pool{_rank}d")))
    lowers(f"_adaptive_avg_pool{_rank}d")(lambda _, x, size: ops.adaptive_avg_pool(x, size))
    rewrites(f"_adaptive_avg_pool{_rank}d_backward")(_adaptive_backward(_rank))
    lowers(f"max_pool{_rank}d_with_indices")(_max_pool(_rank))
    lowers(f"adaptive_max_pool{_rank}d")(_adaptive_max_pool)
    lowers(f"max_pool{_rank}d_with_indices_backward adaptive_max_pool{_rank}d_backward")(
        _max_pool_backward(_rank)
    )


def _resampling_backward(forward: Any) -> Callable[..., HostTensor]:
    def rewrite(t: Any, gradient: HostTensor, size: Any, shape: Any, *rest: Any) -> HostTensor:
        return t.vjp(lambda x: forward(x, size, *rest), gradient, gradient.new_zeros(shape))[0]

    return rewrite


_RESAMPLINGS = [
    *(f"upsample_{kind}" for kind in ("linear1d", "bilinear2d", "bicubic2d", "trilinear3d")),
    *(f"upsample_nearest{rank}d" for rank in (1, 2, 3)),
    *(f"_upsample_nearest_exact{rank}d" for rank in (1, 2, 3)),
]
for _name in _RESAMPLINGS:
    rewrites(f"{_name}_backward")(_resampling_backward(getattr(aten, _name).default))


@rewrites("grid_sampler_2d_backward")
def grid_sampler_backward(
    t: Any, gradient: HostTensor, x: HostTensor, grid: HostTensor, *rest: Any
) -> Any:
    return t.vjp(lambda x, grid: aten.grid_sampler_2d(x, grid, *rest[:-1]), gradient, x, grid)
