"""Tensors made from numbers, copies, and random draws."""

import math
from typing import Any

from reprise import ops
from reprise._arrays import is_float
from reprise._errors import Unsupported
from reprise._tensor import Tensor
from reprise.torch._builder import Builder, work_dtype
from reprise.torch.aten.table import lowers

_EMPTY = "empty empty_like empty_strided empty_permuted new_empty new_empty_strided"

lowers(f"{_EMPTY} zeros zeros_like new_zeros zero zero_ _efficientzerotensor")(
    lambda b, *_: b.full(0)
)
lowers("ones ones_like new_ones")(lambda b, *_: b.full(1))
lowers("full.default full_like fill fill_")(lambda b, _, value: b.full(value))
lowers("new_full")(lambda b, _, size, value: b.full(value))
lowers("scalar_tensor")(lambda b, value: b.full(value))
lowers("clone _to_copy lift_fresh_copy")(lambda _, x: x)
lowers("copy copy_")(lambda b, _, source: b.full(source))


@lowers("arange")
def arange(b: Builder, *bounds: Any) -> Tensor:
    start = bounds[0] if len(bounds) > 1 else 0
    step = bounds[2] if len(bounds) > 2 else 1
    dtype = "f64" if is_float(b.dtype) else "i64"
    steps = b.capture.arange(0, b.shape[0], 1, dtype)
    if isinstance(start, int) and isinstance(step, int) and (start, step) == (0, 1):
        return steps
    return b.tensor(start, dtype) + steps * b.tensor(step, dtype)


def _uniform(b: Builder) -> Tensor:
    return b.capture.rand(b.shape, "f64" if b.dtype == "f64" else "f32")


lowers("rand rand_like", draws=True)(lambda b, _: b.capture.rand(b.shape, b.dtype))
lowers("randn randn_like", draws=True)(lambda b, _: b.capture.randn(b.shape, b.dtype))


@lowers("uniform uniform_", draws=True)
def uniform(b: Builder, _: Tensor, low: Any, high: Any) -> Tensor:
    fractions = b.operand(b.capture.rand(b.shape, b.dtype))
    return b.operand(low) + fractions * (b.operand(high) - b.operand(low))


@lowers("normal.Tensor_Tensor normal.Tensor_float normal.float_Tensor", draws=True)
def normal(b: Builder, mean: Any, deviation: Any) -> Tensor:
    return b.operand(mean) + b.capture.randn(b.shape, work_dtype(b.dtype)) * b.operand(deviation)


lowers("normal_ normal_functional", draws=True)(lambda b, _, *moments: normal(b, *moments))
lowers("normal.float_float", draws=True)(lambda b, mean, std, _: normal(b, mean, std))


@lowers("bernoulli bernoulli_", draws=True)
def bernoulli(b: Builder, x: Tensor, probability: Any = None) -> Tensor:
    draws = _uniform(b)
    return draws < b.tensor(x if probability is None else probability, draws.dtype)


@lowers("native_dropout", draws=True)
def dropout(b: Builder, x: Tensor, p: Any, training: bool | None) -> tuple[Tensor, Tensor]:
    if training is False:
        return x, b.full(1)
    draws = _uniform(b)
    p = b.tensor(p, draws.dtype)
    kept = draws >= p
    return b.operand(x) * ops.where(kept, ops.reciprocal(1 - p), 0), kept


def _integers(b: Builder, low: int, high: int) -> Tensor:
    return b.capture.randint(low, high, b.shape)


lowers("randint.default randint.generator", draws=True)(lambda b, high, _: _integers(b, 0, high))
lowers("randint.low randint.low_generator", draws=True)(
    lambda b, low, high, _: _integers(b, low, high)
)
lowers("randint_like.default random_.to", draws=True)(lambda b, _, high: _integers(b, 0, high))


@lowers("randint_like.low_dtype random_.from", draws=True)
def integers_like(b: Builder, _: Tensor, low: int, high: int | None) -> Tensor:
    if high is None:
        raise Unsupported("it needs an upper bound")
    return _integers(b, low, high)


@lowers("randperm", draws=True)
def permutation(b: Builder, _: Any) -> Tensor:
    return ops.argsort(b.capture.rand(b.shape, "f64"))


@lowers("multinomial", draws=True)
def multinomial(b: Builder, weights: Tensor, samples: int, replacement: bool) -> Tensor:
    """Each category waits an exponential time, and the earliest win."""
    weights = b.tensor(weights, "f64")
    if replacement:
        weights = ops.expand(ops.unsqueeze(weights, -2), [*b.shape, weights.shape[-1]])
    waits = -ops.log1p(-b.capture.rand(weights.shape, "f64"))
    speeds = ops.where(weights > 0, weights / waits, -1)
    if replacement or samples == 1:
        return ops.argmax(speeds, -1)
    return ops.topk(speeds, samples)[1]


def _window(b: Builder, length: int, periodic: bool, weights: list[float]) -> Tensor:
    if length <= 1:
        return b.full(1)
    angles = b.capture.arange(0, length, 1, "f64") * (2 * math.pi / (length - (not periodic)))
    terms = [ops.cos(angles * float(k)) * weight for k, weight in enumerate(weights)]
    return sum(terms[1:], terms[0])


lowers("hann_window")(lambda b, n, periodic=True: _window(b, n, periodic, [0.5, -0.5]))
lowers("blackman_window")(lambda b, n, periodic=True: _window(b, n, periodic, [0.42, -0.5, 0.08]))
lowers("hamming_window")(
    lambda b, n, periodic=True, alpha=0.54, beta=0.46: _window(b, n, periodic, [alpha, -beta])
)


@lowers("eye")
def eye(b: Builder, *_: Any) -> Tensor:
    return b.positions(b.shape, 0) == b.positions(b.shape, 1)
