"""Running the user's function once on the tracer, and leaving everything as it was."""

from __future__ import annotations

import contextlib
import threading
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensor
from torch.nn.modules import module as modules
from torch.optim.optimizer import register_optimizer_step_pre_hook

from reprise._errors import Unsupported
from reprise.torch import _host, _mirror, _tree
from reprise.torch._aliases import Alias, Cell
from reprise.torch._builder import Builder
from reprise.torch._call import Call
from reprise.torch._functions import Functions
from reprise.torch._host import HostTensor
from reprise.torch._mirror import Mirror
from reprise.torch._optimizers import TracedOptimizer
from reprise.torch._origins import Origins
from reprise.torch._state import Link, State, named_tensors
from reprise.torch._symbols import Symbols
from reprise.torch._tape import Origin, Type, Value
from reprise.torch._tracer import Tracer, type_of, untraced

_PLAIN_RESULTS = (bool, int, float, str, bytes, type(None), torch.dtype, torch.device, type)


@dataclass
class Root:
    """The memory of a mirror, in a trace."""

    initial: Value
    alias: Alias
    final: Value | None = None


@dataclass
class Met:
    """A tensor from outside the function, as it was before."""

    tensor: HostTensor
    mirror: Mirror
    version: int | None
    is_leaf: bool


@dataclass
class Gradient:
    """A leaf's `.grad`, which a trace takes to be there unless it is told otherwise."""

    parameter: HostTensor
    mirror: Mirror
    before: HostTensor | None
    is_present: bool
    is_read: bool = False
    is_kept: bool | None = None
    """Whether there is one after the call; None if the call does not touch it."""


@dataclass
class Argument:
    index: int
    initial: Value
    final: Value | None = None
    gradient: Value | None = None


class Trace:
    def __init__(
        self, state: State, call: Call, absent: frozenset[int], fixes_floats: bool
    ) -> None:
        """`absent` has the ids of the parameters that come without a gradient."""
        self.state, self.call, self.absent = state, call, absent
        self.symbols = Symbols(fixes_floats)
        prefixed = list(zip(state.modules, state.prefixes(), strict=True))
        parts = [
            each for module, prefix in prefixed for each in module.named_modules(prefix=prefix)
        ]
        self.origins = Origins({id(part): name for name, part in reversed(parts)})
        self.tracer = Tracer(self.symbols, self.origins, self)
        self.roots: dict[Mirror, Root] = {}
        self.met: dict[int, Met] = {}
        self.gradients: dict[int, Gradient] = {}
        self.arguments: list[Argument] = []
        self.constants: dict[Value, HostTensor] = {}
        self.optimizers: dict[int, TracedOptimizer] = {}
        self.modules: dict[int, tuple[str, Any, bool]] = {}
        self.remembered: set[int] = set()
        self.has_backward = False
        self.survey = _mirror.Survey()
        self.result_structure: _tree.Structure | None = None
        self.results: list[Any] = []
        """Values, symbolic numbers and constants."""
        self._names: dict[int, str] = {}
        self._listed: dict[int, HostTensor] = {}
        self._attributes: list[tuple[dict[str, Any], dict[str, Any]]] = []
        self._argument_symbols: set[Any] = set()
        self._switched: dict[int, tuple[HostTensor, bool]] = {}
        self._thread = threading.get_ident()
        self._changeable: set[Mirror] = set()
        for name, tensor in state.named_tensors():
            self._names.setdefault(id(tensor), name)
            self._listed[id(tensor)] = tensor
        for name, part in parts:
            self._meet_module(name, part)
        for part, name in list(state.unlisted_modules.items()):
            self._meet_module(name, part)
        self._known_modules = set(self.modules)

    # Tensors from outside

    def name_of(self, tensor: HostTensor) -> str:
        return self._names.get(id(tensor), "constant")

    def introduce(self, tensor: HostTensor, name: str, listed: bool) -> None:
        """For what an optimizer keeps."""
        self._names[id(tensor)] = name
        self.remembered.add(id(tensor))
        if listed:
            with untraced():
                self._changeable.add(self.survey.mirror_of(tensor))

    def _root(self, mirror: Mirror) -> Root:
        if mirror not in self.roots:
            tensor = mirror.tensor
            strides = torch.empty_like(tensor, device="meta").stride()
            is_whole = strides == tensor.stride() and tensor.storage_offset() == 0
            value = Value(type_of(tensor))
            self.roots[mirror] = Root(
                value, Alias(Cell(value, strides if is_whole else None, tensor))
            )
        return self.roots[mirror]

    def alias_of(self, tensor: HostTensor) -> Alias:
        try:
            _host.require_plain(tensor, f'"{self.name_of(tensor)}"')
        except Unsupported as error:
            raise self.tracer.refuse("a tensor", str(error)) from None
        mirror = self.survey.mirror_of(tensor)
        version = None if tensor.is_inference() else tensor._version
        self.met[id(tensor)] = Met(tensor, mirror, version, tensor.is_leaf)
        self._names.setdefault(id(mirror.tensor), self.name_of(tensor))
        if tensor.requires_grad:
            self.meet_gradient(tensor, reads=False)
        return self._root(mirror).alias

    def constant(self, tensor: HostTensor) -> Value:
        value = Value(type_of(tensor))
        self.constants[value] = tensor.detach().clone()
        return value

    def obstacle_to_changing(self, tensor: HostTensor) -> str | None:
        if isinstance(tensor, FakeTensor):
            return None
        with untraced():
            mirror = self.survey.mirror_of(tensor)
            if not mirror.is_gradient and mirror not in self._changeable:
                name = f'"{self._names[id(tensor)]}"' if self.name_of(tensor) != "constant" else ""
                return (
                    f"it changes {name or 'a tensor'} ({tensor.dtype}{list(tensor.shape)}), "
                    "which is missing from `state`; list it, or its module or optimizer"
                )
            if self.survey.overlapping(mirror):
                return f'it changes "{self.name_of(tensor)}", whose memory overlaps other state'
        return None

    def set_data(self, tensor: HostTensor, source: HostTensor) -> None:
        self.tracer.check_changeable("setting .data", tensor)
        if type_of(tensor) != type_of(source):
            raise self.tracer.refuse("setting .data", "a capture cannot change a tensor's type")
        self.tracer.rebind(tensor, self.tracer.alias(source))

    # Gradients

    def meet_gradient(self, tensor: HostTensor, reads: bool) -> None:
        if isinstance(tensor, FakeTensor):
            return
        with untraced():
            if not tensor.is_leaf or _host.obstacle(tensor):
                return
            if id(tensor) not in self.gradients:
                mirror, before = _mirror.gradient_of(tensor), tensor.grad
                expected = tensor.requires_grad or before is not None
                is_present = expected and id(tensor) not in self.absent
                self.gradients[id(tensor)] = Gradient(tensor, mirror, before, is_present)
                self._names[id(mirror.tensor)] = f"{self.name_of(tensor)}.grad"
                tensor.grad = mirror.tensor if is_present else None
            gradient = self.gradients[id(tensor)]
            gradient.is_read |= reads and tensor.grad is gradient.mirror.tensor

    def switch_gradient(self, tensor: HostTensor, switch: Callable[[], Any]) -> Any:
        """For setting `requires_grad`."""
        if isinstance(tensor, FakeTensor) or not tensor.is_leaf:
            return switch()
        self._switched.setdefault(id(tensor), (tensor, tensor.requires_grad))
        if tensor.requires_grad:
            self.meet_gradient(tensor, reads=False)
        result = switch()
        if tensor.requires_grad:
            self.meet_gradient(tensor, reads=False)
        return result

    def read_gradient(self, parameter: HostTensor) -> HostTensor | None:
        self.meet_gradient(parameter, reads=True)
        return parameter.grad

    def run_backward(self, backward: Callable[[], Any]) -> Any:
        if not all(met.is_leaf for met in self.met.values()):
            raise self.tracer.refuse(
                "backward", "a tensor from outside the function has a history; detach it"
            )
        self.has_backward = True
        if len(self.state.devices) == 1:
            return backward()
        before = {key: self.tracer.read(x.parameter.grad) for key, x in self.gradients.items()}
        result = backward()
        for key, gradient in self.gradients.items():
            after = gradient.parameter.grad
            if self.tracer.read(after) is not before.get(key):
                (mean,) = self.tracer.emit("all_reduce", Builder.average, [after], [after])
                self.tracer.write("backward", after, mean, mean.node.origin)
        return result

    def _settle_gradient(self, gradient: Gradient) -> None:
        with untraced():
            after = gradient.parameter.grad
        gradient.is_read |= gradient.mirror in self.roots
        if after is None:
            gradient.is_kept = False if gradient.is_present else None
        elif after is not gradient.mirror.tensor or not gradient.is_present:
            value = self.tracer.read(after)
            with untraced():
                self._root(gradient.mirror).final = value
            gradient.is_kept = True

    # Modules and optimizers

    def _meet_module(self, name: str, module: Any) -> None:
        if id(module) not in self.modules:
            self.modules[id(module)] = name, module, module.training
            for holder in (vars(module), module._parameters, module._buffers):
                self._attributes.append((holder, dict(holder)))

    def _enter_module(self, module: Any, _: Any) -> None:
        if new := self.origins.enter(module):
            for name, part in new:
                self._meet_module(name, part)
            for name, tensor in named_tensors(module):
                self._names.setdefault(id(tensor), name)

    def _settle_attributes(self) -> None:
        """A tensor that takes the place of one that the function has read is that one's update."""
        for holder, before in self._attributes:
            for key, old in before.items():
                new = holder.get(key)
                if isinstance(old, torch.Tensor) and new is not old:
                    if id(old) not in self.met and "_parameters" in holder:
                        continue
                    op = f'assigning to "{key}"'
                    self.tracer.check_changeable(op, old)
                    if not isinstance(new, torch.Tensor) or type_of(new) != type_of(old):
                        raise self.tracer.refuse(op, "state must keep its dtype and shape")
                    self.roots[self.met[id(old)].mirror].final = self.tracer.read(new)

    def _restore_attributes(self) -> None:
        for holder, before in self._attributes:
            for key, new in list(holder.items()):
                is_traced = any(isinstance(x, FakeTensor) for x in _tree.leaves_of(new))
                if key in before and (is_traced or isinstance(before[key], torch.Tensor)):
                    holder[key] = before[key]
                elif is_traced:
                    del holder[key]
        for name, module, training in self.modules.values():
            # The function may have set the mode of one that was met only when it was called.
            if id(module) in self._known_modules:
                module.training = training
            else:
                self.state.unlisted_modules[module] = name

    def _meet_optimizer(self, optimizer: Any) -> TracedOptimizer:
        if id(optimizer) not in self.optimizers:
            self.optimizers[id(optimizer)] = TracedOptimizer(self, optimizer)
        return self.optimizers[id(optimizer)]

    def _before_step(self, optimizer: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if threading.get_ident() != self._thread:
            return None
        closure = args[1] if len(args) > 1 else kwargs.get("closure")
        return (optimizer, self._meet_optimizer(optimizer).closure_for(closure)), {}

    def comes_from_arguments(self, value: Any) -> bool:
        symbols = value.node._expr.free_symbols if isinstance(value, torch.SymFloat) else None
        return bool(symbols and symbols <= self._argument_symbols)

    def links(self) -> list[Link]:
        links = [link for optimizer in self.optimizers.values() for link in optimizer.links]
        for path, module, _ in self.modules.values():
            for holder in (module._parameters, module._buffers, module._modules, vars(module)):
                for key, value in holder.items():
                    if id(value) in self.met or isinstance(value, torch.nn.Module):
                        name = f"{path}.{key}".removeprefix(".")
                        links.append(Link(name, lambda holder=holder: holder, key, value))  # type: ignore[misc]
        return links

    # The call

    def _stand_ins(self) -> list[Any]:
        dims = {
            name: self.symbols.dim(name, lambda leaves, i=i, axis=axis: leaves[i].shape[axis], size)  # type: ignore[misc]
            for name, (i, axis, size) in self.call.dims.items()
        }
        leaves = list(self.call.leaves)
        for index, leaf in enumerate(leaves):
            if shape := self.call.shapes.get(index):
                extents = tuple(dims[n] if isinstance(n, str) else n for n in shape.extents)
                value = Value(Type(_host.NAME_OF_DTYPE[leaf.dtype], extents))
                leaves[index] = self.tracer.make(value, leaf.dtype).requires_grad_(
                    leaf.requires_grad
                )
                self.tracer.alias(leaves[index]).cell.owner = leaves[index]
                leaves[index]._reprise_argument = True
                self.arguments.append(Argument(index, value))
            elif index in self.call.floats:
                name = self.call.names[index]
                scalar = self.symbols.scalar(name, lambda leaves, i=index: leaves[i], float(leaf))  # type: ignore[misc]
                leaves[index] = self.symbols.proxy(scalar)
                self._argument_symbols.add(scalar.symbol)
        return leaves

    @contextlib.contextmanager
    def _surroundings(self) -> Iterator[None]:
        """PyTorch's own hooks and settings, for as long as the trace takes."""
        with contextlib.ExitStack() as stack:
            stack.callback(self._restore)
            stack.enter_context(modules.register_module_forward_pre_hook(self._enter_module))
            stack.enter_context(
                modules.register_module_forward_hook(self.origins.leave, always_call=True)
            )
            stack.enter_context(register_optimizer_step_pre_hook(self._before_step))
            # oneDNN's recurrent layers are ops of their own.
            stack.callback(torch._C._set_mkldnn_enabled, torch._C._get_mkldnn_enabled())
            torch._C._set_mkldnn_enabled(False)
            stack.enter_context(torch.set_grad_enabled(self.call.ambience.grad))
            dtype = self.call.ambience.autocast
            stack.enter_context(torch.autocast("cpu", dtype, enabled=dtype is not None))
            # The casts that autocast remembers must not cross the trace's edge.
            torch.clear_autocast_cache()
            stack.callback(torch.clear_autocast_cache)
            if self.call.dims:
                # Some ops, matmul among them, keep extents symbolic only in their Python forms.
                stack.enter_context(enable_python_dispatcher())
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "Accessing the data pointer of FakeTensor")
            yield

    def run(self, function: Callable[..., Any]) -> None:
        self._changeable.update(
            self.survey.mirror_of(x) for x in self._listed.values() if not _host.obstacle(x)
        )
        random_state = torch.get_rng_state()
        with self._surroundings():
            for optimizer in self.state.optimizers:
                self._meet_optimizer(optimizer)
            leaves = self._stand_ins()
            args, kwargs = _tree.rebuild(self.call.structure, iter(leaves))
            try:
                with self.tracer.fake_mode, self.tracer, Functions(self):
                    result = function(*args, **kwargs)
            except Exception:
                if not self.tracer.refusal:
                    raise
            if self.tracer.refusal:
                raise self.tracer.refusal
            self._settle(leaves, result)
        if not torch.equal(random_state, torch.get_rng_state()):
            torch.set_rng_state(random_state)
            if self.tracer.draws:
                raise Unsupported("torch.manual_seed does not reach the device; see reprise.seed")

    def _settle(self, leaves: list[Any], result: Any) -> None:
        read = self.tracer.read
        self.result_structure = _tree.flatten(result, self.results, objects=True)
        self.results = [read(leaf) for leaf in self.results]
        for leaf in self.results:
            if not isinstance(leaf, (Value, torch.SymInt, torch.SymFloat, *_PLAIN_RESULTS)):
                raise Unsupported(f"a captured function cannot return a {type(leaf).__name__}")
        for argument in self.arguments:
            leaf = leaves[argument.index]
            argument.final = None if read(leaf) is argument.initial else read(leaf)
            argument.gradient = read(leaf.grad) if leaf.is_leaf else None
        self._settle_attributes()
        for gradient in self.gradients.values():
            self._settle_gradient(gradient)
        for met in list(self.met.values()):
            root = self.roots[met.mirror]
            if not root.final and (value := read(met.tensor)) is not root.initial:
                root.final = value
        for gradient in self.gradients.values():
            if gradient.is_kept is False and gradient.mirror in self.roots:
                self.roots[gradient.mirror].final = None

    def _restore(self) -> None:
        for optimizer in self.optimizers.values():
            optimizer.restore()
        self._restore_attributes()
        for gradient in self.gradients.values():
            gradient.parameter.grad = gradient.before
        for met in self.met.values():
            if met.version is not None:
                torch._C._autograd._unsafe_set_version_counter((met.tensor,), (met.version,))
            if met.is_leaf and not met.tensor.is_leaf:
                met.tensor.detach_()
        for tensor, requires_grad in self._switched.values():
            tensor.requires_grad_(requires_grad)

    def origin_of(self, function: str) -> Origin:
        """For ops that the package adds, at the line that has led to the trace."""
        return self.origins.here(function)
