"""Ops that work element by element, with PyTorch's promotion of dtypes."""

import math
from collections.abc import Callable
from typing import Any

from reprise import ops
from reprise._arrays import is_float
from reprise._recording import record
from reprise._tensor import Tensor
from reprise.torch._builder import Builder
from reprise.torch.aten.table import lowers


def _promoting(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda b, *operands: function(*(x if x is None else b.operand(x) for x in operands))


def _bitwise(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda b, *operands: function(*map(b.tensor, operands))


def _comparing(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    def lower(b: Builder, x: Any, y: Any) -> Tensor:
        dtype = b.common_dtype(x, y)
        return function(b.tensor(x, dtype), b.tensor(y, dtype))

    return lower


def _is_negative(x: Tensor) -> Tensor:
    """-0 is."""
    return (x < 0) | ((x == 0) & (ops.reciprocal(x) < 0)) if is_float(x.dtype) else x < 0


def _ignoring_nan(choose: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda x, y: ops.where(ops.isnan(x), y, ops.where(ops.isnan(y), x, choose(x, y)))


def _hypot(x: Tensor, y: Tensor) -> Tensor:
    large, small = ops.maximum(abs(x), abs(y)), ops.minimum(abs(x), abs(y))
    length = ops.where(large == 0, large, large * ops.sqrt(ops.square(small / large) + 1))
    return ops.where(ops.isinf(x) | ops.isinf(y), math.inf, length)


def _lerp(start: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    span = end - start
    return ops.where(abs(weight) < 0.5, start + weight * span, end - span * (1 - weight))


def _in_f64(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """So that the exact cases, such as log10(1000), round to exact results."""
    return lambda x: function(ops.cast(x, "f64"))


_SAME_NAME = (
    "abs neg sign floor ceil trunc reciprocal sqrt rsqrt exp expm1 log log1p erf sigmoid sin cos "
    "tan asin acos atan sinh cosh tanh asinh acosh atanh atan2 mul maximum minimum clamp relu silu"
)
_PROMOTING: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(ops, name) for name in _SAME_NAME.split()},
    "sgn": ops.sign,
    "round.default": ops.round,
    "div.Tensor div.Scalar": ops.div,
    "clamp_min": ops.maximum,
    "clamp_max": ops.minimum,
    "hardtanh": ops.clamp,
    "fmax": _ignoring_nan(ops.maximum),
    "fmin": _ignoring_nan(ops.minimum),
    "log2": _in_f64(lambda x: ops.log(x) / math.log(2)),
    "log10": _in_f64(lambda x: ops.log(x) / math.log(10)),
    "exp2": lambda x: ops.pow(2.0, x),
    "hypot": _hypot,
    "lerp": _lerp,
    "angle": lambda x: ops.where(ops.isnan(x), x, ops.where(x < 0, math.pi, ops.full_like(x, 0))),
    "copysign": lambda x, y: ops.where(_is_negative(y), -abs(x), abs(x)),
    "addcmul": lambda x, y, z, value: x + value * y * z,
    "addcdiv": lambda x, y, z, value: x + value * y / z,
    "leaky_relu": lambda x, slope: ops.where(x > 0, x, x * slope),
    "threshold_backward": lambda gradient, x, bound: ops.where(x <= bound, 0, gradient),
    "hardshrink_backward softshrink_backward": (
        lambda gradient, x, bound: ops.where(abs(x) <= bound, 0, gradient)
    ),
    "tanh_backward": lambda gradient, y: gradient * (1 - ops.square(y)),
    "sigmoid_backward": lambda gradient, y: gradient * (y * (1 - y)),
    "silu_backward.default": lambda gradient, x: record("silu_backward", gradient, x),
}
for _names, _function in _PROMOTING.items():
    lowers(_names)(_promoting(_function))
for _name in ("floor_divide", "remainder", "fmod"):
    lowers(_name, may_fail=True)(_promoting(getattr(ops, _name)))
for _name in ("not", "and", "or", "xor", "left_shift", "right_shift"):
    lowers(f"bitwise_{_name}")(_bitwise(getattr(ops, f"bitwise_{_name}")))
lowers("__lshift__")(_bitwise(ops.bitwise_left_shift))
lowers("__rshift__")(_bitwise(ops.bitwise_right_shift))
for _name in ("logical_not", "logical_and", "logical_or", "logical_xor"):
    lowers(_name)(_bitwise(getattr(ops, _name)))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    lowers(_name)(_comparing(getattr(ops, _name)))
lowers("signbit")(lambda b, x: _is_negative(b.wide(x)))
lowers("isnan")(lambda _, x: ops.isnan(x))
lowers("isinf")(lambda _, x: ops.isinf(x))


def scaled(b: Builder, x: Any, factor: Any) -> Tensor:
    is_one = isinstance(factor, int | float) and factor == 1
    return b.operand(x) if is_one else b.operand(x) * b.operand(factor)


@lowers("add")
def add(b: Builder, x: Any, y: Any, alpha: Any) -> Tensor:
    return b.operand(x) + scaled(b, y, alpha)


@lowers("sub")
def sub(b: Builder, x: Any, y: Any, alpha: Any) -> Tensor:
    return b.operand(x) - scaled(b, y, alpha)


@lowers("rsub")
def rsub(b: Builder, x: Any, y: Any, alpha: Any) -> Tensor:
    return sub(b, y, x, alpha)


@lowers("div.Tensor_mode div.Scalar_mode", may_fail=True)
def divide(b: Builder, x: Any, y: Any, rounding: str | None) -> Tensor:
    function = {None: ops.div, "floor": ops.floor_divide, "trunc": ops.trunc_divide}[rounding]
    return function(b.operand(x), b.operand(y))


@lowers("pow")
def power(b: Builder, base: Any, exponent: Any) -> Tensor:
    is_fixed = isinstance(exponent, int | float) and isinstance(base, Tensor)
    return ops.pow(b.operand(base), exponent if is_fixed else b.operand(exponent))


@lowers("round.decimals")
def round_to_decimals(b: Builder, x: Tensor, decimals: int) -> Tensor:
    x, unit = b.operand(x), 10.0 ** abs(decimals)
    return ops.round(x * unit) / unit if decimals >= 0 else ops.round(x / unit) * unit


@lowers("where.self")
def where(b: Builder, condition: Tensor, x: Any, y: Any) -> Tensor:
    return ops.where(b.tensor(condition, "bool"), b.tensor(x), b.tensor(y))


@lowers("masked_fill")
def masked_fill(b: Builder, x: Tensor, mask: Tensor, value: Any) -> Tensor:
    return where(b, mask, value, x)


_GELUS = {"none": "gelu", "tanh": "gelu_tanh"}


@lowers("gelu")
def gelu(b: Builder, x: Tensor, approximate: str) -> Tensor:
    return record(_GELUS[approximate], x)


@lowers("gelu_backward")
def gelu_backward(b: Builder, gradient: Tensor, x: Tensor, approximate: str) -> Tensor:
    return record(f"{_GELUS[approximate]}_backward", b.operand(gradient), b.operand(x))
