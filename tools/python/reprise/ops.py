"""The ops of docs/ops.md, on the values of a capture or the tensors of a device.

Axes of None stand for all. An operand that is a number or a dim takes the dtype of the other.
"""

import builtins
import ctypes
from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol

from reprise._api import AdamOptions, ConvOptions, PoolOptions, SgdOptions
from reprise._arrays import DTypeLike
from reprise._errors import Error, encode, integer
from reprise._recording import Recording, handles, record, within
from reprise._tensor import Dim, Extent, Operand, Range, Tensor

Axes = int | Sequence[int] | None
Shape = Sequence[Extent]
Spacing = int | Sequence[int]
Combine = Literal["set", "add", "mul", "max", "min"]
Reduction = Literal["mean", "sum", "none"]


def _named(function: Any, name: str) -> Any:
    function.__name__ = function.__qualname__ = name
    return function


def _unary(name: str) -> Callable[[Tensor], Tensor]:
    return _named(lambda x: record(name, x), name)  # type: ignore[no-any-return]


def _beside(recording: Recording, *operands: Operand | None) -> list[Tensor | None]:
    dtype = next(x.dtype for x in operands if isinstance(x, Tensor))
    return [
        x if x is None or isinstance(x, Tensor) else recording.constant(x, dtype) for x in operands
    ]


def _binary(name: str, takes_number: bool = False) -> Callable[[Operand, Operand], Tensor]:
    def op(a: Operand, b: Operand) -> Tensor:
        # These forms keep a number in f32 beside f16 and bf16.
        if takes_number and isinstance(a, Tensor) and isinstance(b, int | float):
            if isinstance(b, float) or builtins.abs(b) <= 1 << 53:
                return record(f"{name}_scalar", a, b)
        elif name in ("add", "mul") and isinstance(a, float) and isinstance(b, Tensor):
            return record(f"{name}_scalar", b, a)
        return within((a, b), lambda recording: recording._record(name, *_beside(recording, a, b)))

    return _named(op, name)  # type: ignore[no-any-return]


class _Reducer(Protocol):
    def __call__(self, x: Tensor, axes: Axes = None, keep: bool = False) -> Tensor: ...


def _reducer(name: str) -> _Reducer:
    def op(x: Tensor, axes: Axes = None, keep: bool = False) -> Tensor:
        return record(name, x, axes, keep)

    return _named(op, name)  # type: ignore[no-any-return]


class _AlongAxis(Protocol):
    def __call__(self, x: Tensor, axis: int) -> Tensor: ...


def _along_axis(name: str) -> _AlongAxis:
    return _named(lambda x, axis: record(name, x, axis), name)  # type: ignore[no-any-return]


def _to_shape(name: str) -> Callable[[Tensor, Shape], Tensor]:
    return _named(lambda x, shape: record(name, x, shape), name)  # type: ignore[no-any-return]


# Elementwise

detach, neg, abs, sign, square = map(_unary, ("detach", "neg", "abs", "sign", "square"))
floor, ceil, trunc, round = map(_unary, ("floor", "ceil", "trunc", "round"))
reciprocal, sqrt, rsqrt, erf = map(_unary, ("reciprocal", "sqrt", "rsqrt", "erf"))
exp, expm1, log, log1p, sigmoid = map(_unary, ("exp", "expm1", "log", "log1p", "sigmoid"))
sin, cos, tan, asin, acos, atan = map(_unary, ("sin", "cos", "tan", "asin", "acos", "atan"))
sinh, cosh, tanh = map(_unary, ("sinh", "cosh", "tanh"))
asinh, acosh, atanh = map(_unary, ("asinh", "acosh", "atanh"))
isnan, isinf, isfinite = map(_unary, ("isnan", "isinf", "isfinite"))
logical_not, bitwise_not, bernoulli = map(_unary, ("logical_not", "bitwise_not", "bernoulli"))

add, sub, mul, div, pow = (_binary(name, True) for name in ("add", "sub", "mul", "div", "pow"))
maximum, minimum, atan2 = map(_binary, ("maximum", "minimum", "atan2"))
floor_divide, remainder = map(_binary, ("floor_divide", "remainder"))
trunc_divide, fmod = map(_binary, ("trunc_divide", "fmod"))
eq, ne, lt, le, gt, ge = map(_binary, ("eq", "ne", "lt", "le", "gt", "ge"))
logical_and, logical_or, logical_xor = map(_binary, ("logical_and", "logical_or", "logical_xor"))
bitwise_and, bitwise_or, bitwise_xor = map(_binary, ("bitwise_and", "bitwise_or", "bitwise_xor"))
bitwise_left_shift = _binary("bitwise_left_shift")
bitwise_right_shift = _binary("bitwise_right_shift")


def cast(x: Tensor, dtype: DTypeLike) -> Tensor:
    return record("cast", x, dtype)


def clamp(x: Tensor, low: Operand | None = None, high: Operand | None = None) -> Tensor:
    return within((x, low, high), lambda to: to._record("clamp", *_beside(to, x, low, high)))


def where(condition: Tensor, a: Operand, b: Operand) -> Tensor:
    if not isinstance(a, Tensor) and not isinstance(b, Tensor):
        raise TypeError("one of where's choices must be a tensor, to give the dtype")
    return within((condition, a, b), lambda to: to._record("where", condition, *_beside(to, a, b)))


def full_like(x: Tensor, value: float | Dim) -> Tensor:
    return within([x], lambda recording: recording.full(x.shape, value, x.dtype))


def assign(target: Tensor, value: Tensor) -> None:
    """Gives a tensor on a device a value of its own type."""

    def body(recording: Recording) -> None:
        recording._record("assign", target, value)

    within((target, value), body)


# Shape

reshape, expand, repeat = map(_to_shape, ("reshape", "expand", "repeat"))
squeeze, unsqueeze = map(_along_axis, ("squeeze", "unsqueeze"))


def flatten(x: Tensor, first: int = 0, last: int = -1) -> Tensor:
    return record("flatten", x, first, last)


def permute(x: Tensor, order: Sequence[int]) -> Tensor:
    return record("permute", x, order)


def transpose(x: Tensor, axis: int = -2, other_axis: int = -1) -> Tensor:
    return record("transpose", x, axis, other_axis)


def flip(x: Tensor, axes: Axes = None) -> Tensor:
    return record("flip", x, axes)


def unfold(x: Tensor, axis: int, size: Extent, step: int = 1) -> Tensor:
    return record("unfold", x, axis, size, step)


def slice(x: Tensor, axis: int, part: Range, step: int = 1) -> Tensor:
    """Nothing is clamped, unlike in `x[start:stop]`."""
    return record("slice", x, axis, part, step)


def slice_assign(x: Tensor, axis: int, part: Range, values: Tensor, step: int = 1) -> Tensor:
    return record("slice_assign", x, axis, part, step, values)


def narrow(x: Tensor, axis: int, start: Extent, length: Extent) -> Tensor:
    return slice(x, axis, Range(start, length))


def select(x: Tensor, axis: int, index: Extent) -> Tensor:
    return record("select", x, axis, index)


def pad(x: Tensor, axis: int, before: Extent, after: Extent, value: float = 0) -> Tensor:
    return record("pad", x, axis, before, after, value)


def concat(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    return within(parts, lambda to: to._record("concat", handles(parts), len(parts), axis))


def stack(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    return within(parts, lambda to: to._record("stack", handles(parts), len(parts), axis))


def split(x: Tensor, axis: int, lengths: Sequence[Extent]) -> list[Tensor]:
    """Consecutive parts, from the start of the axis."""
    starts: list[Extent] = [0]
    for length in lengths:
        starts.append(starts[-1] + length)
    return [narrow(x, axis, start, length) for start, length in zip(starts, lengths, strict=False)]


def tril(x: Tensor, diagonal: Extent = 0) -> Tensor:
    return record("tril", x, diagonal)


def triu(x: Tensor, diagonal: Extent = 0) -> Tensor:
    return record("triu", x, diagonal)


# Indexing


def gather(x: Tensor, axis: int, indices: Tensor) -> Tensor:
    return record("gather", x, axis, indices)


def scatter(
    x: Tensor, axis: int, indices: Tensor, updates: Tensor, combine: Combine = "set"
) -> Tensor:
    return record("scatter_reduce", x, axis, indices, updates, combine)


def index_select(x: Tensor, axis: int, indices: Tensor) -> Tensor:
    return record("index_select", x, axis, indices)


def index_reduce(
    x: Tensor, axis: int, indices: Tensor, updates: Tensor, combine: Combine = "set"
) -> Tensor:
    return record("index_reduce", x, axis, indices, updates, combine)


def gather_nd(x: Tensor, indices: Tensor) -> Tensor:
    return record("gather_nd", x, indices)


def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, combine: Combine = "set") -> Tensor:
    return record("scatter_nd", x, indices, updates, combine)


def embedding(indices: Tensor, table: Tensor) -> Tensor:
    return record("embedding", indices, table)


def one_hot(indices: Tensor, classes: Extent, dtype: DTypeLike = "f32") -> Tensor:
    return record("one_hot", indices, classes, dtype)


def argsort(x: Tensor, axis: int = -1, descending: bool = False) -> Tensor:
    return record("argsort", x, axis, descending)


def sort(x: Tensor, axis: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
    """The values and their indices."""
    indices = argsort(x, axis, descending)
    return gather(x, axis, indices), indices


def topk(x: Tensor, k: Extent, axis: int = -1, largest: bool = True) -> tuple[Tensor, Tensor]:
    indices = narrow(argsort(x, axis, largest), axis, 0, k)
    return gather(x, axis, indices), indices


# Reductions and products

sum, prod, mean, logsumexp = map(_reducer, ("sum", "prod", "mean", "logsumexp"))
amax, amin, argmax, argmin = map(_reducer, ("amax", "amin", "argmax", "argmin"))
any, all = map(_reducer, ("any", "all"))
cumsum, cumprod, cummax, cummin = map(_along_axis, ("cumsum", "cumprod", "cummax", "cummin"))


def var(x: Tensor, axes: Axes = None, keep: bool = False, correction: float = 1) -> Tensor:
    return record("var", x, axes, correction, keep)


def std(x: Tensor, axes: Axes = None, keep: bool = False, correction: float = 1) -> Tensor:
    return record("std", x, axes, correction, keep)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    return record("matmul", a, b)


# Layers and losses

relu, gelu, gelu_tanh, silu = map(_unary, ("relu", "gelu", "gelu_tanh", "silu"))
softmax, log_softmax = map(_along_axis, ("softmax", "log_softmax"))
adaptive_max_pool, adaptive_avg_pool = map(_to_shape, ("adaptive_max_pool", "adaptive_avg_pool"))
resize_nearest = _to_shape("resize_nearest")


def leaky_relu(x: Tensor, negative_slope: float = 0.01) -> Tensor:
    return record("leaky_relu", x, negative_slope)


def dropout(x: Tensor, p: float) -> Tensor:
    return record("dropout", x, p)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return record("linear", x, weight, bias)


def layer_norm(
    x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, epsilon: float = 1e-5
) -> Tensor:
    return record("layer_norm", x, weight, bias, epsilon)


def rms_norm(x: Tensor, weight: Tensor | None = None, epsilon: float = 1e-6) -> Tensor:
    return record("rms_norm", x, weight, epsilon)


def group_norm(
    x: Tensor,
    groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-5,
) -> Tensor:
    return record("group_norm", x, groups, weight, bias, epsilon)


def batch_norm(
    x: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    training: bool,
    momentum: float = 0.1,
    epsilon: float = 1e-5,
) -> Tensor:
    statistics = running_mean, running_var
    return record("batch_norm", x, *statistics, weight, bias, training, momentum, epsilon)


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    if scale is None:
        return record("attention", q, k, v, mask, causal)
    return record("attention_scaled", q, k, v, mask, causal, scale)


def _spacings(count: int, **given: Spacing | None) -> dict[str, tuple[int, ...]]:
    """An entry for each spatial axis. In C, 0 would stand for the default."""
    spacings = {}
    for name, spacing in given.items():
        if spacing is None:
            continue
        entries = spacing if isinstance(spacing, Sequence) else [spacing] * count
        if len(entries) != count or not 1 <= count <= 3:
            raise Error(f"{name} has {len(entries)} entries, for {count} of 1 to 3 spatial axes")
        if 0 in entries and name in ("stride", "dilation"):
            raise Error(f"{name} is 0")
        spacings[name] = tuple(map(integer, entries))
    return spacings


def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    stride: Spacing = 1,
    padding: Spacing = 0,
    dilation: Spacing = 1,
    groups: int = 1,
) -> Tensor:
    spacings = _spacings(x.ndim - 2, stride=stride, padding=padding, dilation=dilation)
    options = ConvOptions(groups=integer(groups), **spacings)
    return record("conv", x, weight, bias, ctypes.byref(options))


def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    stride: Spacing = 1,
    padding: Spacing = 0,
    dilation: Spacing = 1,
    groups: int = 1,
    output_padding: Spacing = 0,
) -> Tensor:
    spacings = _spacings(
        x.ndim - 2, stride=stride, padding=padding, dilation=dilation, output_padding=output_padding
    )
    options = ConvOptions(groups=integer(groups), **spacings)
    return record("conv_transpose", x, weight, bias, ctypes.byref(options))


def max_pool(
    x: Tensor,
    window: Shape,
    *,
    stride: Spacing | None = None,
    padding: Spacing = 0,
    dilation: Spacing = 1,
    ceil_mode: bool = False,
) -> Tensor:
    spacings = _spacings(len(window), stride=stride, padding=padding, dilation=dilation)
    return record("max_pool", x, window, ctypes.byref(PoolOptions(ceil_mode=ceil_mode, **spacings)))


def avg_pool(
    x: Tensor,
    window: Shape,
    *,
    stride: Spacing | None = None,
    padding: Spacing = 0,
    ceil_mode: bool = False,
    exclude_padding: bool = False,
) -> Tensor:
    spacings = _spacings(len(window), stride=stride, padding=padding)
    options = PoolOptions(ceil_mode=ceil_mode, exclude_padding=exclude_padding, **spacings)
    return record("avg_pool", x, window, ctypes.byref(options))


def resize_linear(x: Tensor, size: Shape, align_corners: bool = False) -> Tensor:
    return record("resize_linear", x, size, align_corners)


def cross_entropy(
    logits: Tensor,
    labels: Tensor,
    *,
    ignored_label: int = -100,
    label_smoothing: float = 0,
    reduction: Reduction = "mean",
) -> Tensor:
    def body(recording: Recording) -> Tensor:
        options = ignored_label, label_smoothing, reduction
        result = recording._call("cross_entropy_with", logits, labels, *options)
        return recording._locate("cross_entropy", result)

    return within((logits, labels), body)


def mse_loss(predictions: Tensor, targets: Tensor) -> Tensor:
    return record("mse_loss", predictions, targets)


def binary_cross_entropy(
    probabilities: Tensor, targets: Tensor, reduction: Reduction = "mean"
) -> Tensor:
    return record("binary_cross_entropy", probabilities, targets, reduction)


def binary_cross_entropy_with_logits(
    logits: Tensor, targets: Tensor, reduction: Reduction = "mean"
) -> Tensor:
    return record("binary_cross_entropy_with_logits", logits, targets, reduction)


# Gradients and optimizers


def _gradients(name: str, sources: Sequence[Tensor], xs: Sequence[Tensor]) -> list[Tensor]:
    def body(recording: Recording) -> list[Tensor]:
        results = (ctypes.c_void_p * len(xs))()
        recording._record(name, *sources, handles(xs), len(xs), results)
        return [recording._adopt(handle or 0) for handle in results]

    if sources[0].device and not sources[0]._recording:
        raise Error("on a device, a loss and its gradients belong in one `with device.scope():`")
    return within((*sources, *xs), body)


def grads(loss: Tensor, xs: Sequence[Tensor]) -> list[Tensor]:
    """The gradient of a loss of one element for each of `xs`."""
    return _gradients("grads", [loss], xs)


def grad(loss: Tensor, x: Tensor) -> Tensor:
    return grads(loss, [x])[0]


def backpropagate(result: Tensor, gradient: Tensor, xs: Sequence[Tensor]) -> list[Tensor]:
    """The gradient of each of `xs`, given that of `result`."""
    return _gradients("backpropagate", [result, gradient], xs)


def clip_grad_norm(gradients: Sequence[Tensor], max_norm: float) -> tuple[list[Tensor], Tensor]:
    """Gradients whose joint 2-norm is at most `max_norm`, and the norm that they had."""

    def body(recording: Recording) -> tuple[list[Tensor], Tensor]:
        results = handles(gradients)
        norm = recording._record("clip_grad_norm", results, len(gradients), max_norm)
        return [recording._adopt(handle or 0) for handle in results], norm

    return within(gradients, body)


def _optimize(
    name: str,
    source: Tensor | Sequence[Tensor],
    parameters: Sequence[Tensor],
    rate: Tensor | float,
    options: ctypes.Structure,
) -> None:
    gradients = grads(source, parameters) if isinstance(source, Tensor) else source
    if len(gradients) != len(parameters):
        raise Error(f"{name} has {len(gradients)} gradients for {len(parameters)} parameters")

    def body(recording: Recording) -> None:
        lists = handles(gradients), handles(parameters), len(parameters)
        factor = rate if isinstance(rate, Tensor) else recording.constant(rate, "f64")
        result = recording._call(f"{name}_apply", *lists, factor, ctypes.byref(options))
        recording._locate(name, result)

    within((*gradients, *parameters, rate), body)


def sgd(
    loss: Tensor | Sequence[Tensor],
    parameters: Sequence[Tensor],
    learning_rate: Tensor | float,
    *,
    momentum: float = 0,
    weight_decay: float = 0,
    nesterov: bool = False,
) -> None:
    """Updates the parameters. In place of the loss, each optimizer also takes their gradients."""
    options = SgdOptions(momentum=momentum, weight_decay=weight_decay, nesterov=nesterov)
    _optimize("sgd", loss, parameters, learning_rate, options)


def adam(
    loss: Tensor | Sequence[Tensor],
    parameters: Sequence[Tensor],
    learning_rate: Tensor | float,
    *,
    betas: tuple[float, float] = (0.9, 0.999),
    epsilon: float = 1e-8,
    weight_decay: float = 0,
) -> None:
    options = _adam_options(betas, epsilon, weight_decay)
    _optimize("adam", loss, parameters, learning_rate, options)


def adamw(
    loss: Tensor | Sequence[Tensor],
    parameters: Sequence[Tensor],
    learning_rate: Tensor | float,
    *,
    betas: tuple[float, float] = (0.9, 0.999),
    epsilon: float = 1e-8,
    weight_decay: float = 0.01,
) -> None:
    options = _adam_options(betas, epsilon, weight_decay)
    _optimize("adamw", loss, parameters, learning_rate, options)


def _adam_options(betas: tuple[float, float], epsilon: float, weight_decay: float) -> AdamOptions:
    return AdamOptions(
        beta1=betas[0],
        beta2=betas[1],
        epsilon=epsilon,
        weight_decay=weight_decay,
        step_name=encode("adam.step"),
    )
