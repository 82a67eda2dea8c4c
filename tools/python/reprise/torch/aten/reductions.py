"""Reductions, scans, sorts and products."""

import math
from collections.abc import Callable
from typing import Any

import torch

from reprise import ops
from reprise._tensor import Tensor
from reprise.torch._builder import Builder
from reprise.torch._host import HostTensor
from reprise.torch.aten.elementwise import scaled
from reprise.torch.aten.table import lowers, rewrites


def _axes(x: Tensor, axes: int | list[int] | None) -> int | list[int] | None:
    """PyTorch lets a tensor without axes name one, and takes no axes for all."""
    return None if x.ndim == 0 or axes == [] else axes


def with_axis(x: Tensor) -> Tensor:
    return x if x.ndim else ops.reshape(x, [1])


def _in_result_dtype(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda b, x, axes=None, keep=False: function(b.operand(b.tensor(x)), _axes(x, axes))


def _in_own_dtype(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda b, x, axes=None, keep=False: function(b.wide(x), _axes(x, axes))


for _name in ("sum", "prod", "mean", "amax", "amin", "logsumexp"):
    lowers(_name)(_in_result_dtype(getattr(ops, _name)))
lowers("max.default")(_in_result_dtype(ops.amax))
lowers("min.default")(_in_result_dtype(ops.amin))
lowers("argmax")(_in_own_dtype(ops.argmax))
lowers("argmin")(_in_own_dtype(ops.argmin))
# For these two, an empty list is no axis.
lowers("any")(lambda _, x, axes=None, keep=False: ops.any(x, axes if x.ndim else None))
lowers("all")(lambda _, x, axes=None, keep=False: ops.all(x, axes if x.ndim else None))


@lowers("max.dim")
def maximum(b: Builder, x: Tensor, axis: int, keep: bool) -> tuple[Tensor, Tensor]:
    return ops.amax(b.wide(x), _axes(x, axis)), ops.argmax(b.wide(x), _axes(x, axis))


@lowers("min.dim")
def minimum(b: Builder, x: Tensor, axis: int, keep: bool) -> tuple[Tensor, Tensor]:
    return ops.amin(b.wide(x), _axes(x, axis)), ops.argmin(b.wide(x), _axes(x, axis))


@lowers("var.correction")
def variance(b: Builder, x: Tensor, axes: Any, correction: Any, keep: bool) -> Tensor:
    return ops.var(b.wide(x), _axes(x, axes), correction=1 if correction is None else correction)


lowers("cumsum")(lambda b, x, axis: ops.cumsum(with_axis(b.operand(b.tensor(x))), axis))
lowers("cumprod")(lambda b, x, axis: ops.cumprod(with_axis(b.operand(b.tensor(x))), axis))


def _running(scan: Callable[[Tensor, int], Tensor]) -> Callable[..., tuple[Tensor, Tensor]]:
    def lower(b: Builder, x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
        x = with_axis(b.wide(x))
        extremes = scan(x, axis)
        records = ops.where((x == extremes) | ops.isnan(x), b.positions(x.shape, axis), 0)
        return extremes, ops.cummax(records, axis)

    return lower


lowers("cummax")(_running(ops.cummax))
lowers("cummin")(_running(ops.cummin))

lowers("sort.default")(lambda _, x, axis, descending: ops.sort(with_axis(x), axis, descending))
lowers("sort.stable")(
    lambda _, x, stable, axis, descending: ops.sort(with_axis(x), axis, descending)
)
lowers("topk")(lambda _, x, k, axis, largest, ordered: ops.topk(with_axis(x), k, axis, largest))


@lowers("kthvalue")
def kth(b: Builder, x: Tensor, k: int, axis: int, keep: bool) -> list[Tensor]:
    return [ops.select(each, axis, k - 1) for each in ops.sort(with_axis(x), axis)]


def _median(ignore_nan: bool) -> Callable[..., Any]:
    def lower(b: Builder, x: Tensor, axis: int | None = None, keep: bool = False) -> Any:
        if axis is None:
            return b.full(math.nan) if 0 in x.shape else lower(b, ops.reshape(x, [-1]), 0)[0]
        x = with_axis(x)
        numbers = ops.sum(~ops.isnan(x), axis, keep=True)
        middle = ops.maximum(numbers - 1, 0) // 2
        if not ignore_nan:
            middle = ops.where(numbers == x.shape[axis], middle, numbers)
        return [ops.gather(each, axis, middle) for each in ops.sort(x, axis)]

    return lower


lowers("median")(_median(ignore_nan=False))
lowers("nanmedian")(_median(ignore_nan=True))


@lowers("mm.default bmm.default mv dot vdot")
def matmul(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    return x @ y


def _added(b: Builder, base: Tensor, product: Tensor, beta: Any, alpha: Any) -> Tensor:
    """With a beta of 0, not even a NaN in `base` counts."""
    product = scaled(b, product, alpha)
    if isinstance(beta, int | float):
        return product + scaled(b, base, beta) if beta else product
    return product + ops.where(b.operand(beta) == 0, 0, scaled(b, base, beta))


@lowers("addmm.default baddbmm.default addmv")
def add_product(b: Builder, base: Tensor, x: Tensor, y: Tensor, beta: Any, alpha: Any) -> Tensor:
    return _added(b, base, x @ y, beta, alpha)


@lowers("addbmm")
def add_products(b: Builder, base: Tensor, x: Tensor, y: Tensor, beta: Any, alpha: Any) -> Tensor:
    return _added(b, base, ops.sum(b.wide(x) @ b.wide(y), 0), beta, alpha)


@lowers("linalg_vector_norm")
def vector_norm(b: Builder, x: Tensor, order: Any, axes: Any, keep: bool) -> Tensor:
    order, axes, x = float(order), _axes(x, axes), b.operand(b.tensor(x))
    if order == 0:
        return ops.sum(x != 0, axes)
    if math.isinf(order):
        return b.full(0) if 0 in x.shape else (ops.amax if order > 0 else ops.amin)(abs(x), axes)
    if order == 2:
        return ops.sqrt(ops.sum(ops.square(x), axes))
    return ops.sum(abs(x), axes) if order == 1 else ops.sum(abs(x) ** order, axes) ** (1 / order)


def _lengths(differences: HostTensor, p: float) -> HostTensor:
    return torch.linalg.vector_norm(differences, p if differences.numel() else 1, dim=-1)


def _distance_gradient(
    gradient: HostTensor, differences: HostTensor, p: float, distances: HostTensor
) -> HostTensor:
    """For each difference. Where there is no derivative, it is 0."""
    gradient, distances = gradient.unsqueeze(-1), distances.unsqueeze(-1)
    if p == 0:
        return torch.zeros_like(differences)
    if math.isinf(p):
        return gradient * differences.sign() * (differences.abs() == distances)
    slopes = differences.sign() * (differences.abs() / distances) ** (p - 1)
    return torch.where(differences == 0, 0, gradient * slopes)


@rewrites("_cdist_forward")
def distances(_: Any, x: HostTensor, y: HostTensor, p: float, mode: Any) -> HostTensor:
    return _lengths(x.unsqueeze(-2) - y.unsqueeze(-3), p)


@rewrites("_cdist_backward")
def distances_backward(
    _: Any, gradient: HostTensor, x: HostTensor, y: HostTensor, p: float, result: HostTensor
) -> HostTensor:
    return _distance_gradient(gradient, x.unsqueeze(-2) - y.unsqueeze(-3), p, result).sum(-2)


@rewrites("_pdist_forward")
def pair_distances(_: Any, x: HostTensor, p: float) -> HostTensor:
    first, second = torch.triu_indices(x.shape[0], x.shape[0], 1)
    return _lengths(x[first] - x[second], p)


@rewrites("_pdist_backward")
def pair_distances_backward(
    _: Any, gradient: HostTensor, x: HostTensor, p: float, result: HostTensor
) -> HostTensor:
    first, second = torch.triu_indices(x.shape[0], x.shape[0], 1)
    terms = _distance_gradient(gradient, x[first] - x[second], p, result)
    return torch.zeros_like(x).index_add(0, first, terms).index_add(0, second, -terms)


@rewrites("_trilinear")
def trilinear(_: Any, *arguments: Any) -> HostTensor:
    *operands, summed, _ = arguments
    factors = []
    for factor, missing in zip(operands[:3], operands[3:], strict=True):
        shape = list(factor.shape)
        for axis in sorted(missing):
            shape.insert(axis, 1)
        factors.append(factor.reshape(shape))
    product = factors[0] * factors[1] * factors[2]
    return product.sum(summed) if summed else product
