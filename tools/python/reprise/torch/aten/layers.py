"""Softmax, losses, norms and attention, in the forms that the C library gives them."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from reprise import ops
from reprise._errors import Unsupported
from reprise._recording import record
from reprise._tensor import Extent, Tensor
from reprise.torch._builder import Builder, along, count
from reprise.torch._host import HostTensor
from reprise.torch.aten.reductions import with_axis
from reprise.torch.aten.table import lowers, rewrites

aten = torch.ops.aten
NONE, MEAN, SUM = range(3)

# Softmax and cross-entropy. PyTorch splits the latter into log_softmax and nll_loss, and the notes
# put the two together again, so that no log-probability is stored.


@lowers("_softmax")
def softmax(b: Builder, x: Tensor, axis: int, widen: bool) -> Tensor:
    return ops.softmax(with_axis(b.tensor(x)), axis)


@lowers("_softmax_backward_data")
def softmax_backward(b: Builder, gradient: Tensor, y: Tensor, axis: int, _: Any) -> Tensor:
    return record("softmax_backward", with_axis(b.wide(gradient)), with_axis(b.wide(y)), axis)


def _class_axis(x: Tensor) -> int:
    return min(x.ndim - 1, 1)


@lowers("_log_softmax")
def log_softmax(b: Builder, x: Tensor, axis: int, widen: bool) -> Tensor:
    y = ops.log_softmax(with_axis(b.tensor(x)), axis)
    if x.ndim and axis % x.ndim == _class_axis(x) and 0 not in x.shape:
        b.notes["logits", y.handle] = b.wide(x)
    return y


@lowers("_log_softmax_backward_data")
def log_softmax_backward(b: Builder, gradient: Tensor, y: Tensor, axis: int, _: Any) -> Tensor:
    logits = b.notes.get(("logits", y.handle))
    if logits is not None and (loss := b.notes.get(("loss", gradient.handle))):
        return record("cross_entropy_backward", loss[0], logits, loss[1])
    return record("log_softmax_backward", with_axis(b.wide(gradient)), with_axis(b.wide(y)), axis)


class _Labels:
    def __init__(self, b: Builder, x: Tensor, labels: Tensor, weight: Any, ignored: int) -> None:
        self.axis = _class_axis(x)
        labels = ops.reshape(
            b.tensor(labels, "i64"), x.shape[: self.axis] + x.shape[self.axis + 1 :]
        )
        self.counted = labels != ignored
        self.classes = ops.where(self.counted, labels, 0)
        self.weights = None if weight is None else ops.index_select(b.wide(weight), 0, self.classes)

    def weigh(self, values: Tensor) -> Tensor:
        return ops.where(self.counted, values if self.weights is None else values * self.weights, 0)


@lowers("nll_loss_forward nll_loss2d_forward", may_fail=True)
def nll_loss(
    b: Builder, x: Tensor, labels: Tensor, weight: Tensor | None, reduction: int, ignored: int
) -> tuple[Tensor, Tensor]:
    rows = _Labels(b, x, labels, weight, ignored)
    if (logits := b.notes.get(("logits", x.handle))) is not None:
        losses = ops.cross_entropy(logits, rows.classes, ignored_label=ignored, reduction="none")
    else:
        picked = ops.gather(b.wide(x), rows.axis, ops.unsqueeze(rows.classes, rows.axis))
        losses = -ops.squeeze(picked, rows.axis)
    losses = rows.weigh(losses)
    total = ops.sum(rows.counted if weight is None else rows.weigh(ops.full_like(losses, 1)))
    total = b.tensor(total, losses.dtype)
    if reduction == NONE:
        return losses, total if x.ndim == 1 else b.full(0, [])
    return ops.sum(losses) / total if reduction == MEAN else ops.sum(losses), total


@lowers("nll_loss_backward nll_loss2d_backward", may_fail=True)
def nll_loss_backward(
    b: Builder,
    gradient: Tensor,
    x: Tensor,
    labels: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignored: int,
    total: Tensor,
) -> Tensor:
    rows = _Labels(b, x, labels, weight, ignored)
    each = rows.weigh(b.wide(gradient) / b.wide(total) if reduction == MEAN else b.wide(gradient))
    each = ops.reshape(each, rows.classes.shape)
    at, values = (ops.unsqueeze(t, rows.axis) for t in (rows.classes, b.tensor(-each)))
    result = ops.scatter(b.full(0), rows.axis, at, values)
    b.notes["loss", result.handle] = each, rows.classes
    return result


@rewrites("multi_margin_loss_backward")
def multi_margin_backward(t: Any, gradient: HostTensor, x: HostTensor, *rest: Any) -> HostTensor:
    return t.vjp(lambda x: aten.multi_margin_loss(x, *rest), gradient, x)[0]


@rewrites("multilabel_margin_loss_backward")
def multilabel_margin_backward(
    t: Any, gradient: HostTensor, x: HostTensor, labels: HostTensor, reduction: int, _: Any
) -> HostTensor:
    forward = aten.multilabel_margin_loss_forward
    return t.vjp(lambda x: forward(x, labels, reduction)[0], gradient, x)[0]


# Norms. A weight or a bias has the shape `features`, in which it broadcasts to the input.


def _moments(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    mean = ops.mean(x, axes, keep=True)
    return mean, ops.mean(ops.square(x - mean), axes, keep=True)


def _affine(b: Builder, y: Tensor, features: Sequence[Extent], weight: Any, bias: Any) -> Tensor:
    if weight is not None:
        y = y * ops.reshape(b.tensor(weight, y.dtype), features)
    return y if bias is None else y + ops.reshape(b.tensor(bias, y.dtype), features)


def _kept(x: Tensor, axes: Sequence[int]) -> list[Extent]:
    return [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]


def _normalize(
    b: Builder, x: Tensor, axes: Sequence[int], epsilon: Any
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    mean, variance = _moments(x, axes)
    scale = ops.rsqrt(variance + b.tensor(epsilon, x.dtype))
    return (x - mean) * scale, mean, scale, variance


def _norm_backward(
    b: Builder,
    gradient: Tensor,
    x: Tensor,
    statistics: tuple[Tensor, Tensor],
    axes: Sequence[int],
    weight: Tensor | None,
    shared: Sequence[int],
) -> tuple[Tensor, Tensor, Tensor]:
    """`shared` are the axes along which the weight is the same."""
    mean, scale = (ops.reshape(b.tensor(each, x.dtype), _kept(x, axes)) for each in statistics)
    gradient, y = ops.reshape(b.tensor(gradient, x.dtype), x.shape), (x - mean) * scale
    weighted = _affine(b, gradient, _kept(x, shared), weight, None)
    of_x = record("layer_norm_backward", weighted, y, scale, axes)
    return of_x, ops.sum(gradient * y, shared), ops.sum(gradient, shared)


@lowers("native_layer_norm")
def layer_norm(
    b: Builder, x: Tensor, features: list[Extent], weight: Any, bias: Any, epsilon: Any
) -> tuple[Tensor, Tensor, Tensor]:
    y, mean, scale, _ = _normalize(b, b.wide(x), range(x.ndim - len(features), x.ndim), epsilon)
    if 0 in features:
        mean = ops.full_like(mean, 0)
    return _affine(b, y, features, weight, bias), mean, scale


@lowers("native_layer_norm_backward")
def layer_norm_backward(
    b: Builder,
    gradient: Tensor,
    x: Tensor,
    features: list[Extent],
    mean: Tensor,
    scale: Tensor,
    weight: Tensor | None,
    *_: Any,
) -> tuple[Tensor, Tensor, Tensor]:
    rows = x.ndim - len(features)
    axes = range(rows, x.ndim)
    return _norm_backward(b, gradient, b.wide(x), (mean, scale), axes, weight, range(rows))


def _grouped(b: Builder, x: Tensor, groups: int) -> Tensor:
    return ops.reshape(b.wide(x), [x.shape[0], groups, x.shape[1] // groups, count(x.shape[2:])])


@lowers("native_group_norm")
def group_norm(
    b: Builder, x: Tensor, weight: Any, bias: Any, *rest: Any
) -> tuple[Tensor, Tensor, Tensor]:
    groups, epsilon = rest[-2:]
    y, mean, scale, _ = _normalize(b, _grouped(b, x, groups), [2, 3], epsilon)
    return ops.reshape(_affine(b, y, _kept(y, [0, 3]), weight, bias), x.shape), mean, scale


@lowers("native_group_norm_backward")
def group_norm_backward(
    b: Builder, gradient: Tensor, x: Tensor, mean: Tensor, scale: Tensor, weight: Any, *rest: Any
) -> list[Tensor]:
    grouped = _grouped(b, x, rest[-2])
    gradients = _norm_backward(b, gradient, grouped, (mean, scale), [2, 3], weight, [0, 3])
    shapes = x.shape, x.shape[1:2], x.shape[1:2]
    return [ops.reshape(each, shape) for each, shape in zip(gradients, shapes, strict=True)]


def _beside_channels(x: Tensor) -> list[int]:
    return [axis for axis in range(x.ndim) if axis != 1]


def _running_moments(
    b: Builder, x: Tensor, mean: Tensor, variance: Tensor, epsilon: Any
) -> tuple[Tensor, Tensor]:
    scale = ops.rsqrt(b.tensor(variance, x.dtype) + b.tensor(epsilon, x.dtype))
    return along(b.tensor(mean, x.dtype), 1, x.ndim), along(scale, 1, x.ndim)


@lowers("_native_batch_norm_legit_functional")
def batch_norm(
    b: Builder,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor,
    running_variance: Tensor,
    training: bool,
    momentum: Any,
    epsilon: Any,
) -> list[Tensor]:
    x, axes = b.wide(x), _beside_channels(x)
    if not training:
        mean, scale = _running_moments(b, x, running_mean, running_variance, epsilon)
        y = _affine(b, (x - mean) * scale, _kept(x, axes), weight, bias)
        saved = [b.full(0, [0])] * 2 if b.shapes[1] == (0,) else [mean, scale]
        return [y, *saved, running_mean, running_variance]
    y, mean, scale, variance = _normalize(b, x, axes, epsilon)
    values, momentum = (
        b.tensor(count([x.shape[i] for i in axes]), x.dtype),
        b.tensor(momentum, x.dtype),
    )
    moved = [
        b.tensor(old, x.dtype) * (1 - momentum) + ops.reshape(new, old.shape) * momentum
        for old, new in (
            (running_mean, mean),
            (running_variance, variance * (values / (values - 1))),
        )
    ]
    return [_affine(b, y, _kept(x, axes), weight, bias), mean, scale, *moved]


@rewrites("native_batch_norm _native_batch_norm_legit.default")
def tracking_batch_norm(
    _: Any,
    x: HostTensor,
    weight: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    training: bool,
    *rest: Any,
) -> Any:
    """It changes the running statistics, although the first one's schema does not say so."""
    running = [x.new_zeros(x.shape[1]) if each is None else each for each in (mean, variance)]
    results = aten._native_batch_norm_legit_functional(x, weight, bias, *running, training, *rest)
    for target, moved in zip(running if training else [], results[3:], strict=False):
        target.copy_(moved)
    return tuple(results[:3])


@rewrites("_native_batch_norm_legit.no_stats")
def untracked_batch_norm(t: Any, x: HostTensor, weight: Any, bias: Any, *rest: Any) -> Any:
    return tracking_batch_norm(t, x, weight, bias, None, None, *rest)


@lowers("native_batch_norm_backward")
def batch_norm_backward(
    b: Builder,
    gradient: Tensor,
    x: Tensor,
    weight: Tensor | None,
    running_mean: Tensor,
    running_variance: Tensor,
    mean: Tensor,
    scale: Tensor,
    training: bool,
    epsilon: Any,
    _: list[bool],
) -> tuple[Tensor, Tensor, Tensor]:
    x, axes = b.wide(x), _beside_channels(x)
    if training:
        return _norm_backward(b, gradient, x, (mean, scale), axes, weight, axes)
    gradient = b.tensor(gradient, x.dtype)
    mean, scale = _running_moments(b, x, running_mean, running_variance, epsilon)
    of_x = _affine(b, gradient, _kept(x, axes), weight, None) * scale
    return of_x, ops.sum(gradient * ((x - mean) * scale), axes), ops.sum(gradient, axes)


@rewrites("_weight_norm_interface_backward")
def weight_norm_backward(t: Any, gradient: HostTensor, v: Any, g: Any, _: Any, axis: int) -> Any:
    return t.vjp(lambda v, g: aten._weight_norm_interface(v, g, axis)[0], gradient, v, g)


# Attention


def _for_each_head(x: Tensor, heads: Extent) -> Tensor:
    """Keys and values may have one head for a group of the queries'."""
    batch, own, *rest = x.shape
    if own == heads:
        return x
    spread = ops.expand(ops.unsqueeze(x, 2), [batch, own, heads // own, *rest])
    return ops.reshape(spread, [batch, heads, *rest])


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def attention(
    b: Builder, q: Tensor, k: Tensor, v: Tensor, p: Any, causal: bool, mask: Any, scale: Any
) -> tuple[Tensor, Tensor]:
    if float(p):
        raise Unsupported("this kernel has no dropout")
    k, v = _for_each_head(k, q.shape[1]), _for_each_head(v, q.shape[1])
    scale = None if scale is None else float(scale)
    y = ops.attention(q, k, v, None if mask is None else b.tensor(mask), causal, scale)
    # The second result is dropped unless the user's code reads it.
    scores = b.wide(q) @ ops.transpose(b.wide(k))
    width = b.tensor(q.shape[-1], scores.dtype)
    scores = scores * (ops.rsqrt(width) if scale is None else scale)
    scores = scores if mask is None else scores + b.tensor(mask, scores.dtype)
    if causal:
        later = b.positions(scores.shape, 3) > b.positions(scores.shape, 2)
        scores = ops.where(later, -math.inf, scores)
    sums = ops.logsumexp(scores, -1)
    return y, ops.where(sums == -math.inf, 0, sums)


@rewrites("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_backward(t: Any, gradient: HostTensor, *arguments: Any) -> Any:
    q, k, v, _, _, p, causal, mask, scale = arguments

    def forward(*operands: HostTensor) -> HostTensor:
        kernel = aten._scaled_dot_product_flash_attention_for_cpu
        return kernel(*operands, p, causal, attn_mask=mask, scale=scale)[0]

    return t.vjp(forward, gradient, q, k, v)
