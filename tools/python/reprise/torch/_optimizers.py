"""The steps of torch.optim's SGD, Adam, AdamW and RMSprop, with their options as scalars.

PyTorch's own code would fix the options in the graph, and read its step counts with .item().
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch.optim.optimizer import _get_scalar_dtype

from reprise import ops
from reprise._tensor import Tensor
from reprise.torch._builder import Builder
from reprise.torch._host import HostTensor
from reprise.torch._mirror import Unborn
from reprise.torch._state import Link
from reprise.torch._symbols import Variable
from reprise.torch._tracer import untraced

if TYPE_CHECKING:
    from reprise.torch._trace import Trace

Group = dict[str, Any]


class Update:
    """One parameter's step. `memory` is what the optimizer keeps for it."""

    def __init__(
        self, b: Builder, flags: Group, options: dict[str, Tensor], tensors: dict[str, Tensor]
    ) -> None:
        self.b, self.flags, self.options = b, flags, options
        self.memory = {name: b.wide(x) for name, x in tensors.items()}
        self.weights, self.gradient = self.memory.pop("weights"), self.memory.pop("gradient")
        if flags["maximize"]:
            self.gradient = -self.gradient

    def factor(self, value: Tensor | str) -> Tensor:
        """Options are f64, as Python's floats are, until they meet a tensor."""
        exact = self.options[value] if isinstance(value, str) else value
        return self.b.tensor(exact, self.weights.dtype)

    def decayed_gradient(self) -> Tensor:
        return self.gradient + self.weights * self.factor("weight_decay")

    def average(self, name: str, sample: Tensor, option: str) -> Tensor:
        kept = self.memory[name] * self.factor(option)
        self.memory[name] = kept + sample * self.factor(1 - self.options[option])
        return self.memory[name]

    def count_step(self) -> Tensor:
        self.memory["step"] = self.memory["step"] + 1
        return ops.cast(self.memory["step"], "f64")


def _sgd(u: Update) -> Tensor:
    direction = u.decayed_gradient()
    if "momentum_buffer" in u.memory:
        velocity = direction
        if u.flags["has_begun"] or not u.flags["dampening"]:
            kept = u.memory["momentum_buffer"] * u.factor("momentum")
            velocity = kept + direction * u.factor(1 - u.options["dampening"])
        u.memory["momentum_buffer"] = velocity
        direction = direction + velocity * u.factor("momentum") if u.flags["nesterov"] else velocity
    return u.weights - direction * u.factor("lr")


def _adam(u: Update) -> Tensor:
    """Multiplied through as in the C library, for one root and one division an element."""
    rate, time = u.options["lr"], u.count_step()
    correction = ops.sqrt(1 - u.options["beta2"] ** time)
    if u.flags["decoupled_weight_decay"]:
        gradient, weights = u.gradient, u.weights * u.factor(1 - rate * u.options["weight_decay"])
    else:
        gradient, weights = u.decayed_gradient(), u.weights
    mean = u.average("exp_avg", gradient, "beta1")
    squares = u.average("exp_avg_sq", ops.square(gradient), "beta2")
    if "max_exp_avg_sq" in u.memory:
        squares = u.memory["max_exp_avg_sq"] = ops.maximum(u.memory["max_exp_avg_sq"], squares)
    direction = mean / (ops.sqrt(squares) + u.factor(u.options["eps"] * correction))
    return weights - direction * u.factor(rate * correction / (1 - u.options["beta1"] ** time))


def _rmsprop(u: Update) -> Tensor:
    u.count_step()
    gradient = u.decayed_gradient()
    squares = u.average("square_avg", ops.square(gradient), "alpha")
    if "grad_avg" in u.memory:
        squares = squares - ops.square(u.average("grad_avg", gradient, "alpha"))
    direction = gradient / (ops.sqrt(squares) + u.factor("eps"))
    if "momentum_buffer" in u.memory:
        direction = u.memory["momentum_buffer"] * u.factor("momentum") + direction
        u.memory["momentum_buffer"] = direction
    return u.weights - direction * u.factor("lr")


class Method(NamedTuple):
    update: Callable[[Update], Tensor]
    options: tuple[str, ...]
    flags: tuple[str, ...]
    """The options whose truth decides which ops there are."""
    memory: dict[str, str | None]
    """What it keeps, with the flag that asks for it."""


_ADAM = Method(
    _adam,
    ("lr", "beta1", "beta2", "eps", "weight_decay"),
    ("maximize", "amsgrad", "decoupled_weight_decay", "differentiable"),
    {"step": None, "exp_avg": None, "exp_avg_sq": None, "max_exp_avg_sq": "amsgrad"},
)
_METHODS = {
    torch.optim.SGD: Method(
        _sgd,
        ("lr", "momentum", "dampening", "weight_decay"),
        ("maximize", "momentum", "dampening", "nesterov", "differentiable"),
        {"momentum_buffer": "momentum"},
    ),
    torch.optim.Adam: _ADAM,
    torch.optim.AdamW: _ADAM,
    torch.optim.RMSprop: Method(
        _rmsprop,
        ("lr", "alpha", "eps", "weight_decay", "momentum"),
        ("maximize", "momentum", "centered", "differentiable"),
        {"step": None, "square_avg": None, "momentum_buffer": "momentum", "grad_avg": "centered"},
    ),
}
_BETAS = {"beta1": 0, "beta2": 1}


def _method_of(optimizer: Any) -> Method | None:
    """A subclass counts if it has no step of its own."""
    step = inspect.unwrap(type(optimizer).step)
    return next((m for kind, m in _METHODS.items() if inspect.unwrap(kind.step) is step), None)


def _reader(optimizer: Any, index: int, option: str) -> Callable[[Any], Any]:
    if option in _BETAS:
        beta = _BETAS[option]
        return lambda _: optimizer.param_groups[index]["betas"][beta]
    return lambda _: optimizer.param_groups[index][option]


def _has_begun(optimizer: Any, parameter: HostTensor) -> bool:
    return optimizer.state.get(parameter, {}).get("momentum_buffer") is not None


def form_of(optimizer: Any, method: Method) -> Callable[[], list[Any]]:
    """Gives a function that tells all about the optimizer that a trace depends on."""
    flags = operator.itemgetter(*method.flags)

    def form() -> list[Any]:
        parts: list[Any] = []
        for group in optimizer.param_groups:
            parts += map(bool, flags(group))
            parts.append(len(group["params"]))
            if group.get("dampening"):
                parts += [_has_begun(optimizer, parameter) for parameter in group["params"]]
        return parts

    return form


class _TracedGroup(dict[str, Any]):
    """Stands for a parameter group during a trace: its options read as scalars of the graph."""

    def __init__(self, owner: TracedOptimizer, index: int, group: Group) -> None:
        super().__init__(group)
        self._owner, self._index, self._group = owner, index, group
        self._scalars: dict[str, Variable] = {}
        self._assigned: dict[str, Any] = {}

    def scalar(self, option: str) -> Variable:
        if option not in self._scalars:
            value = (
                self._group["betas"][_BETAS[option]] if option in _BETAS else self._group[option]
            )
            with untraced():
                example = float(value)
            read = _reader(self._owner.optimizer, self._index, option)
            name = f"{option}.{self._index}" if self._index else option
            self._scalars[option] = self._owner.trace.symbols.scalar(name, read, example)
        return self._scalars[option]

    def operand(self, option: str) -> Any:
        return self._assigned[option] if option in self._assigned else self.scalar(option).value

    def __getitem__(self, key: str) -> Any:
        if key in self._assigned:
            return self._assigned[key]
        if self._owner.method and key in self._owner.method.options:
            return self._owner.trace.symbols.proxy(self.scalar(key))
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def __setitem__(self, key: str, value: Any) -> None:
        method, trace = self._owner.method, self._owner.trace
        is_option = method and key in method.options and key not in method.flags
        if not is_option or not trace.comes_from_arguments(value):
            raise trace.tracer.refuse(
                f'setting "{key}" of an optimizer',
                "it would happen only at capture; step the scheduler outside the function, or take "
                "the value from a float argument",
            )
        self._assigned[key] = value


class _Hidden(list[Group]):
    """Takes the place of an optimizer's groups for one loop, which so leaves nothing to do."""

    def __init__(self, optimizer: Any) -> None:
        super().__init__()
        self._optimizer, self._groups = optimizer, optimizer.param_groups

    def __iter__(self) -> Iterator[Group]:
        self._optimizer.param_groups = self._groups
        return iter(())


class TracedOptimizer:
    """An optimizer during a trace, until `restore`."""

    def __init__(self, trace: Trace, optimizer: Any) -> None:
        self.trace, self.optimizer = trace, optimizer
        self.method = _method_of(optimizer)
        self.form = form_of(optimizer, self.method) if self.method else list
        self.expected_form = self.form()
        self.has_stepped = False
        self.links: list[Link] = []
        self._own_groups = optimizer.param_groups
        self._groups = [_TracedGroup(self, *each) for each in enumerate(self._own_groups)]
        self._kept: dict[tuple[int, str], HostTensor] = {}
        optimizer.param_groups = self._groups

    def restore(self) -> None:
        self.optimizer.param_groups = self._own_groups

    def closure_for(self, closure: Callable[[], Any] | None) -> Callable[[], Any]:
        """An optimizer calls its closure first. This one takes the whole step."""
        if not self.method or any(group["differentiable"] for group in self._own_groups):
            raise self.trace.tracer.refuse(
                f"{type(self.optimizer).__name__}.step",
                "Reprise has SGD, Adam, AdamW and RMSprop, without differentiable=True",
            )

        def step() -> Any:
            loss = closure() if closure else None
            self.trace.origins.function = f"{type(self.optimizer).__name__}.step"
            with torch.no_grad(), torch._C.DisableTorchFunction():
                for group, own in zip(self._groups, self._own_groups, strict=True):
                    for parameter in own["params"]:
                        if (gradient := self.trace.read_gradient(parameter)) is not None:
                            self._update(group, own, parameter, gradient)
            self.trace.origins.function = ""
            self.has_stepped = True
            self.optimizer.param_groups = _Hidden(self.optimizer)
            return loss

        return step

    def _memory(self, parameter: HostTensor, key: str) -> HostTensor:
        if (id(parameter), key) not in self._kept:
            optimizer, unborn = self.optimizer, None
            tensor = optimizer.state.get(parameter, {}).get(key)
            if tensor is None:
                with untraced():
                    count = torch.zeros((), dtype=_get_scalar_dtype())
                    unborn = Unborn(
                        optimizer, parameter, key, count if key == "step" else parameter
                    )
                tensor = unborn.mirror.tensor
            name = f"{self.trace.name_of(parameter)}.{key}"
            self.trace.introduce(
                tensor, name, any(optimizer is x for x in self.trace.state.optimizers)
            )
            self.links.append(
                Link(
                    name,
                    lambda: optimizer.state.get(parameter, {}),
                    key,
                    tensor,
                    unborn,
                    lambda: optimizer.state[parameter].update({key: tensor}),
                )
            )
            self._kept[id(parameter), key] = tensor
        return self._kept[id(parameter), key]

    def _update(self, group: _TracedGroup, own: Group, parameter: Any, gradient: Any) -> None:
        method, tracer, op = self.method, self.trace.tracer, self.trace.origins.function
        assert method
        tracer.check_changeable(op, parameter)
        flags = {flag: bool(own[flag]) for flag in method.flags}
        flags["has_begun"] = (id(parameter), "momentum_buffer") in self._kept or _has_begun(
            self.optimizer, parameter
        )
        keys = [key for key, flag in method.memory.items() if not flag or flags[flag]]
        changed = [parameter, *(self._memory(parameter, key) for key in keys)]

        def lower(b: Builder, options: list[Any], tensors: list[Tensor]) -> list[Tensor]:
            exact = {
                name: b.tensor(x, "f64") for name, x in zip(method.options, options, strict=True)
            }
            named = dict(zip(["gradient", "weights", *keys], tensors, strict=True))
            update = Update(b, flags, exact, named)
            return [method.update(update), *(update.memory[key] for key in keys)]

        options = [group.operand(option) for option in method.options]
        values = tracer.emit(op, lower, [options, [gradient, *changed]], changed)
        for tensor, value in zip(changed, values, strict=True):
            tracer.write(op, tensor, value, value.node.origin)
