"""The workloads under jax.jit: the whole step in one function, with its state donated, weights
as [inputs, outputs] and images with their channels last."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from case import (
    BETA1,
    BETA2,
    EPSILON,
    GPT2,
    HEADS,
    LAYERS,
    MOMENTUM,
    RESNET,
    WEIGHT_DECAY,
    Array,
    Case,
    Peer,
)

Tensor = Any
Weights = Iterator[Tensor]
LAYOUTS = ("NHWC", "HWIO", "NHWC")


def dense(p: Weights, x: Tensor) -> Tensor:
    return x @ next(p) + next(p)


def norm(p: Weights, x: Tensor) -> Tensor:
    return jax.nn.standardize(x, axis=-1, epsilon=1e-5) * next(p) + next(p)


def cross_entropy(logits: Tensor, y: Tensor) -> Tensor:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), y[..., None], axis=-1).mean()


def tiny(p: Weights, x: Tensor, y: Tensor) -> Tensor:
    for _ in range(2):
        x = jnp.tanh(dense(p, x))
    return jnp.square(dense(p, x) - y).mean()


def mlp(p: Weights, x: Tensor, y: Tensor) -> Tensor:
    for _ in range(2):
        x = jax.nn.relu(dense(p, x))
    return cross_entropy(dense(p, x), y)


def cnn(p: Weights, x: Tensor, y: Tensor) -> Tensor:
    for _ in range(2):
        x = jax.lax.conv_general_dilated(x, next(p), (1, 1), "SAME", dimension_numbers=LAYOUTS)
        x = jax.nn.relu(x + next(p))
        batch, height, width, channels = x.shape
        x = x.reshape(batch, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))
    x = jax.nn.relu(dense(p, x.reshape(len(x), -1)))
    return cross_entropy(dense(p, x), y)


def convolve_and_norm(p: Weights, x: Tensor, stride: int) -> Tensor:
    """It keeps no running statistics, which no loss depends on."""
    w = next(p)
    padding = [(len(w) // 2, len(w) // 2)] * 2
    x = jax.lax.conv_general_dilated(x, w, (stride, stride), padding, dimension_numbers=LAYOUTS)
    return jax.nn.standardize(x, axis=(0, 1, 2), epsilon=1e-5) * next(p) + next(p)


def resnet18(p: Weights, x: Tensor, y: Tensor) -> Tensor:
    x = jax.nn.relu(convolve_and_norm(p, x, 2))
    padding = ((0, 0), (1, 1), (1, 1), (0, 0))
    x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding)
    for inputs, outputs in pairwise(RESNET.widths):
        stride = outputs // inputs
        branch = convolve_and_norm(p, jax.nn.relu(convolve_and_norm(p, x, stride)), 1)
        x = jax.nn.relu(branch + (convolve_and_norm(p, x, stride) if stride > 1 else x))
    return cross_entropy(dense(p, x.mean(axis=(1, 2))), y)


def transformer(p: Weights, embedded: Tensor, layers: int, head_count: int) -> Tensor:
    batch, context, _ = embedded.shape
    x = embedded.reshape(batch * context, -1)
    for _ in range(layers):
        qkv = jnp.split(dense(p, norm(p, x)), 3, axis=-1)
        heads = [part.reshape(batch, context, head_count, -1) for part in qkv]
        x += dense(p, jax.nn.dot_product_attention(*heads, is_causal=True).reshape(x.shape))
        x += dense(p, jax.nn.gelu(dense(p, norm(p, x)), approximate=True))
    return norm(p, x)


def gpt(p: Weights, x: Tensor, y: Tensor) -> Tensor:
    x = transformer(p, next(p)[x] + next(p), LAYERS, HEADS)
    return cross_entropy(dense(p, x), y.ravel())


def gpt2(p: Weights, x: Tensor, y: Tensor) -> Tensor:
    tokens, positions = next(p), next(p)
    x = transformer(p, tokens[x] + positions[: x.shape[1]], GPT2.layers, GPT2.heads)
    return cross_entropy(x @ tokens.T, y.ravel())


def lstm(p: Weights, x: Tensor, y: Tensor) -> Tensor:
    from_input, from_hidden, bias = p
    hidden = cell = jnp.zeros_like(y)
    for row in x:
        i, f, g, o = jnp.split(row @ from_input + bias + hidden @ from_hidden, 4, axis=1)
        cell = jax.nn.sigmoid(f) * cell + jax.nn.sigmoid(i) * jnp.tanh(g)
        hidden = jax.nn.sigmoid(o) * jnp.tanh(cell)
    return jnp.square(hidden - y).mean()


MODELS: dict[str, Any] = {
    "tiny": tiny,
    "mlp": mlp,
    "cnn": cnn,
    "gpt": gpt,
    "lstm": lstm,
    "resnet18": resnet18,
    "gpt2": gpt2,
    "chain": lambda _, x: jax.nn.gelu(1.5 * x + 0.25, approximate=True) * jax.nn.sigmoid(x) + x,
    "softmax": lambda _, x: jax.nn.softmax(x),
    "layernorm": norm,
    "matmul1024": lambda _, x, y: x @ y,
    "matmul128": lambda _, x, y: x @ y,
}


def arrange(case: Case) -> tuple[list[Array], list[Array]]:
    parameters, inputs = list(case.parameters), list(case.inputs)
    if inputs[0].ndim == 4:
        inputs[0] = inputs[0].transpose(0, 2, 3, 1)
    if case.workload == "cnn":
        parameters[4] = parameters[4].reshape(-1, 64, 49).transpose(0, 2, 1).reshape(-1, 3136)
    tables = 2 if case.workload in ("gpt", "gpt2") else 0
    weights = [p.transpose(2, 3, 1, 0) if p.ndim == 4 else p.T for p in parameters[tables:]]
    return parameters[:tables] + weights, inputs


def initial_state(optimizer: str | None, parameters: list[Array]) -> dict[str, Any]:
    state: dict[str, Any] = {"p": [jnp.array(p) for p in parameters]}
    if optimizer in ("momentum", "adam", "adamw"):
        state["m"] = [jnp.array(np.zeros_like(p)) for p in parameters]
    if optimizer in ("adam", "adamw"):
        state["v"] = [jnp.array(np.zeros_like(p)) for p in parameters]
        state["t"] = jnp.array(np.float32(0))
    return state


def update(case: Case, state: dict[str, Any], gradients: list[Tensor]) -> dict[str, Any]:
    each, rate = jax.tree.map, case.learning_rate
    if case.optimizer == "sgd":
        return {"p": each(lambda p, g: p - rate * g, state["p"], gradients)}
    if case.optimizer == "momentum":
        m = each(lambda m, g: MOMENTUM * m + g, state["m"], gradients)
        return {"p": each(lambda p, m: p - rate * m, state["p"], m), "m": m}
    t = state["t"] + 1
    m = each(lambda m, g: BETA1 * m + (1 - BETA1) * g, state["m"], gradients)
    v = each(lambda v, g: BETA2 * v + (1 - BETA2) * g * g, state["v"], gradients)
    kept = 1 - rate * WEIGHT_DECAY if case.optimizer == "adamw" else 1
    size, scale = rate / (1 - BETA1**t), jax.lax.rsqrt(1 - BETA2**t)
    p = each(
        lambda p, m, v: kept * p - size * m / (jnp.sqrt(v) * scale + EPSILON), state["p"], m, v
    )
    return {"p": p, "m": m, "v": v, "t": t}


def create(case: Case) -> Peer:
    model = MODELS[case.workload]
    parameters, host_inputs = arrange(case)
    inputs = [jnp.array(x) for x in host_inputs]
    state = initial_state(case.optimizer, parameters)

    def train(old: dict[str, Any], *batch: Tensor) -> tuple[dict[str, Any], Tensor]:
        loss, gradients = jax.value_and_grad(lambda p: model(iter(p), *batch))(old["p"])
        return update(case, old, gradients), loss

    def infer(old: dict[str, Any], *batch: Tensor) -> Tensor:
        return model(iter(old["p"]), *batch)

    compiled = jax.jit(train, donate_argnums=0) if case.optimizer else jax.jit(infer)

    def step() -> Tensor:
        nonlocal state
        result = compiled(state, *inputs)
        if case.optimizer:
            state, result = result
        return result

    def reset() -> None:
        state.clear()
        state.update(initial_state(case.optimizer, parameters))

    return Peer(f"JAX {jax.__version__}", step, np.asarray, reset)
