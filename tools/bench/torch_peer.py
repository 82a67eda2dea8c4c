"""The workloads in PyTorch, with fused optimizers and images with their channels last."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from case import BETA1, BETA2, EPSILON, HEADS, LAYERS, MOMENTUM, WEIGHT_DECAY, Array, Case, Peer
from models import MODULES
from torch.nn import functional

Tensor = Any
Weights = Iterator[Tensor]


def dense(p: Weights, x: Tensor) -> Tensor:
    return functional.linear(x, next(p), next(p))


def norm(p: Weights, x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], next(p), next(p), 1e-5)


def gelu(x: Tensor) -> Tensor:
    return functional.gelu(x, approximate="tanh")


def tiny(p: Weights, x: Tensor, y: Tensor) -> Tensor:
    for _ in range(2):
        x = dense(p, x).tanh()
    return functional.mse_loss(dense(p, x), y)


def mlp(p: Weights, x: Tensor, y: Tensor) -> Tensor:
    for _ in range(2):
        x = dense(p, x).relu()
    return functional.cross_entropy(dense(p, x), y)


def cnn(p: Weights, x: Tensor, y: Tensor) -> Tensor:
    for _ in range(2):
        x = functional.max_pool2d(functional.conv2d(x, next(p), next(p), padding=1).relu(), 2)
    x = dense(p, x.flatten(1)).relu()
    return functional.cross_entropy(dense(p, x), y)


def gpt(p: Weights, x: Tensor, y: Tensor) -> Tensor:
    x = functional.embedding(x, next(p)) + next(p)
    for _ in range(LAYERS):
        qkv = dense(p, norm(p, x)).chunk(3, dim=-1)
        heads = [part.unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in qkv]
        attended = functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + dense(p, attended.transpose(1, 2).flatten(2))
        x = x + dense(p, gelu(dense(p, norm(p, x))))
    return functional.cross_entropy(dense(p, norm(p, x)).flatten(0, 1), y.flatten())


def lstm(p: Weights, x: Tensor, y: Tensor) -> Tensor:
    from_input, from_hidden, bias = next(p), next(p), next(p)
    hidden = cell = torch.zeros_like(y)
    for row in x.unbind():
        gates = functional.linear(row, from_input, bias) + functional.linear(hidden, from_hidden)
        i, f, g, o = gates.chunk(4, dim=1)
        cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
        hidden = o.sigmoid() * cell.tanh()
    return functional.mse_loss(hidden, y)


def library_lstm(p: Weights, x: Tensor, y: Tensor) -> Tensor:
    """The same through the op behind nn.LSTM, which runs the whole sequence in oneDNN."""
    weights = list(p)
    start = torch.zeros_like(y[None])
    weights.append(torch.zeros_like(weights[-1]))
    _, hidden, _ = torch.lstm(x, (start, start), weights, True, 1, 0.0, True, False, False)
    return functional.mse_loss(hidden[0], y)


MODELS: dict[str, Any] = {
    "tiny": tiny,
    "mlp": mlp,
    "cnn": cnn,
    "gpt": gpt,
    "lstm": lstm,
    "chain": lambda _, x: gelu(1.5 * x + 0.25) * x.sigmoid() + x,
    "softmax": lambda _, x: x.softmax(-1),
    "layernorm": norm,
    "matmul1024": lambda _, x, y: x @ y,
    "matmul128": lambda _, x, y: x @ y,
}


def tensors(case: Case, arrays: list[Array]) -> list[Tensor]:
    def tensor(array: Array) -> Tensor:
        layout = torch.channels_last if array.ndim == 4 else torch.contiguous_format
        return torch.from_numpy(array).to(case.device, memory_format=layout, copy=True)

    return [tensor(array) for array in arrays]


def module_of(case: Case, parameters: list[Tensor]) -> Any:
    """One of models.py, around these weights."""
    with torch.device("meta"):
        module = MODULES[case.workload]()
    weights = dict(zip(dict(module.named_parameters()), parameters, strict=True))
    module.to_empty(device=case.device).load_state_dict(weights, strict=False, assign=True)
    for part in module.modules():
        if isinstance(part, torch.nn.BatchNorm2d):
            part.reset_running_stats()
    return module


def fused_optimizer(case: Case, parameters: list[Tensor]) -> Any:
    if case.optimizer in ("sgd", "momentum"):
        momentum = MOMENTUM if case.optimizer == "momentum" else 0
        return torch.optim.SGD(parameters, case.learning_rate, momentum, fused=True)
    kind = torch.optim.AdamW if case.optimizer == "adamw" else torch.optim.Adam
    return kind(parameters, case.learning_rate, fused=True)


def compile_checked(case: Case, function: Callable[[], Tensor], used: list[Tensor]) -> Any:
    """`used` are the tensors that the function reads or changes."""
    if case.on_gpu:
        # Otherwise a CUDA graph copies them at every step, or is not used at all.
        for tensor in used:
            torch._dynamo.mark_static_address(tensor)
        compiled = torch.compile(function, fullgraph=True, dynamic=False, mode="reduce-overhead")

        def replay() -> Tensor:
            torch.compiler.cudagraph_mark_step_begin()
            return compiled()

        return replay
    from torch._inductor import cpu_vec_isa

    # Without libsleef, Inductor makes scalar code and does not say so.
    if not cpu_vec_isa.pick_vec_isa():
        raise RuntimeError("Inductor found no vector ISA; is libsleef.so preloaded, and g++ here?")
    return torch.compile(function, fullgraph=True, dynamic=False)


def require_cuda_graphs() -> None:
    from torch._dynamo.utils import counters

    if counters["inductor"]["cudagraph_skips"]:
        raise RuntimeError("Inductor did without CUDA graphs; TORCH_LOGS=perf_hints tells why")


def make_peer(
    case: Case, parameters: list[Tensor], step: Callable[[], Tensor], forget: Callable[[], object]
) -> Peer:
    def reset() -> None:
        if case.on_gpu:
            require_cuda_graphs()
        for parameter, start in zip(parameters, case.parameters, strict=True):
            parameter.detach().copy_(torch.from_numpy(start))
        forget()

    peer = Peer(f"PyTorch {torch.__version__}", step, lambda x: x.numpy(force=True), reset)
    if case.on_gpu:
        # Convolutions would round to TF32, which Reprise does only when asked.
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True
        peer.version += f" on {torch.cuda.get_device_name(case.device)}"
        peer.wait = lambda _: torch.cuda.synchronize(case.device)
    return peer


def create(case: Case, compiled: bool) -> Peer:
    """The usual loop: a forward pass, compiled or not, then backward() and the optimizer."""
    parameters = [p.requires_grad_(bool(case.optimizer)) for p in tensors(case, case.parameters)]
    inputs = tensors(case, case.inputs)
    if case.workload in MODULES:
        module = module_of(case, parameters)
        parameters = list(module.parameters())

        def plain() -> Tensor:
            return module(*inputs)
    else:
        model = library_lstm if case.workload == "lstm" and not compiled else MODELS[case.workload]

        def plain() -> Tensor:
            return model(iter(parameters), *inputs)

    forward = compile_checked(case, plain, parameters + inputs) if compiled else plain
    if not case.optimizer:
        torch.set_grad_enabled(False)
        return make_peer(case, parameters, forward, lambda: None)
    optimizer = fused_optimizer(case, parameters)

    def step() -> Tensor:
        optimizer.zero_grad()
        loss = forward()
        loss.backward()
        optimizer.step()
        return loss

    return make_peer(case, parameters, step, optimizer.state.clear)


def update(case: Case, p: Tensor, g: Tensor, m: Tensor, v: Tensor, t: Tensor) -> None:
    rate = case.learning_rate
    if case.optimizer == "sgd":
        p.sub_(rate * g)
    elif case.optimizer == "momentum":
        p.sub_(rate * m.mul_(MOMENTUM).add_(g))
    else:
        m.mul_(BETA1).add_((1 - BETA1) * g)
        v.mul_(BETA2).add_((1 - BETA2) * g * g)
        kept = 1 - rate * WEIGHT_DECAY if case.optimizer == "adamw" else 1
        size, scale = rate / (1 - BETA1**t), (1 - BETA2**t).rsqrt()
        p.copy_(kept * p - size * m / (v.sqrt() * scale + EPSILON))


def create_whole(case: Case) -> Peer:
    """Forward, backward and update in one compiled graph."""
    parameters = tensors(case, case.parameters)
    inputs = tensors(case, case.inputs)
    buffers: dict[str, Tensor] = {}
    if case.workload in MODULES:
        module = module_of(case, parameters)
        names, buffers = list(dict(module.named_parameters())), dict(module.named_buffers())

        def loss_of(p: list[Tensor], b: dict[str, Tensor]) -> Tensor:
            weights = dict(zip(names, p, strict=True))
            return torch.func.functional_call(module, (weights, b), tuple(inputs))
    else:

        def loss_of(p: list[Tensor], b: dict[str, Tensor]) -> Tensor:
            return MODELS[case.workload](iter(p), *inputs)

    means = [torch.zeros_like(p) for p in parameters]
    variances = [torch.zeros_like(p) for p in parameters]
    count = torch.zeros((), device=case.device)
    remembered = [*means, *variances, count]

    def step() -> Tensor:
        gradients, loss = torch.func.grad_and_value(loss_of)(parameters, buffers)
        count.add_(1)
        for p, g, m, v in zip(parameters, gradients, means, variances, strict=True):
            update(case, p, g, m, v, count)
        return loss

    def forget() -> None:
        for tensor in remembered:
            tensor.zero_()

    compiled = compile_checked(case, step, [*parameters, *inputs, *remembered, *buffers.values()])
    return make_peer(case, parameters, compiled, forget)


def create_onednn(case: Case) -> Peer:
    """A matmul in PyTorch's oneDNN, given its right operand in the layout that it prefers.

    conda-forge's own oneDNN, as JAX needs it, has no threads.
    """
    x, y = tensors(case, case.inputs)
    weight = y.T.contiguous()
    linear = torch.ops.mkldnn._linear_pointwise.default
    peer = make_peer(case, [], lambda: linear(x, weight, None, "none", [], ""), lambda: None)
    peer.version = f"oneDNN of {peer.version}"
    return peer
