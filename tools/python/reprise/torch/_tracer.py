"""Recording the ATen ops of a function on a tape, below autograd and autocast.

Results are fake tensors, which have a type and no content. The user's own tensors, such as
parameters, take part as they are: an op on one is recorded and not run.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import torch
from torch._decomp import decomposition_table
from torch._subclasses import fake_tensor
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from reprise import ops
from reprise._api import MAX_RANK
from reprise._errors import Unsupported
from reprise._tensor import Tensor
from reprise.torch._aliases import Alias, Cell
from reprise.torch._builder import Builder
from reprise.torch._host import NAME_OF_DTYPE, HostTensor, obstacle
from reprise.torch._origins import Origins
from reprise.torch._symbols import Symbols
from reprise.torch._tape import Node, Origin, Tape, Type, Value
from reprise.torch._tree import leaves_of, map_nested
from reprise.torch.aten import table

aten = torch.ops.aten

NEEDS_DATA = (
    "it takes a tensor's value into Python, as .item() or a branch on data does, and a capture has "
    "no values; return the tensor, or choose with torch.where"
)
_NEEDS_DATA_FOR_SHAPE = "the shape of its result depends on the data"
_NOT_COVERED = "Reprise does not have this op"

# These ask about a tensor's type, or do nothing that a replay could show.
_UNRECORDED = {
    *("sym_size", "sym_stride", "sym_numel", "sym_storage_offset", "sym_is_contiguous"),
    *("size", "stride", "numel", "dim", "storage_offset", "is_contiguous", "is_same_size"),
    *("is_strides_like_format", "is_non_overlapping_and_dense", "_assert_tensor_metadata"),
    *("_has_compatible_shallow_copy_type", "_fused_sdp_choice", "is_pinned"),
}


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        yield


def type_of(tensor: HostTensor) -> Type:
    return Type(NAME_OF_DTYPE[tensor.dtype], tuple(tensor.shape))


class Outside(Protocol):
    """What the tracer needs to know of the tensors that the function did not make."""

    def alias_of(self, tensor: HostTensor) -> Alias: ...

    def constant(self, tensor: HostTensor) -> Value: ...

    def obstacle_to_changing(self, tensor: HostTensor) -> str | None: ...


class Tracer(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, symbols: Symbols, origins: Origins, outside: Outside) -> None:
        super().__init__()
        self.tape = Tape()
        self.origins = origins
        self.fake_mode = FakeTensorMode(shape_env=symbols.environment, static_shapes=True)
        self.refusal: Unsupported | None = None
        """The first, which counts even if the function catches it."""
        self.reads_strides: Origin | None = None
        self.draws = False
        self._outside = outside
        self._stand_ins: dict[int, tuple[HostTensor, HostTensor]] = {}
        self._active: list[Any] = []
        """The op that the user's code has called, and those that it is being decomposed into."""
        self._origin = Origin("", "", 0)

    def refuse(self, op: str, reason: str) -> Unsupported:
        error = (self._origin if self._active else self.origins.here(op)).refuse(op, reason)
        self.refusal = self.refusal or error
        return error

    # Tensors

    def make(self, value: Value, dtype: Any, owner: Any = None) -> HostTensor:
        """A contiguous fake tensor with that value."""
        with untraced(), self.fake_mode:
            tensor = torch.empty(value.type.shape, dtype=dtype, device="cpu")
        return self._attach(tensor, Alias(Cell(value, tensor.stride(), owner)))

    def _attach(self, fake: HostTensor, alias: Alias) -> HostTensor:
        fake._reprise_alias = alias
        return fake

    def stand_in(self, tensor: HostTensor) -> HostTensor:
        """The fake tensor that stands for one of the user's, or else the tensor itself."""
        if isinstance(tensor, FakeTensor):
            if tensor.fake_mode is not self.fake_mode or not hasattr(tensor, "_reprise_alias"):
                raise self.refuse("a tensor", "it is left from another capture, and has no content")
            return tensor
        if id(tensor) not in self._stand_ins:
            with untraced():
                alias = self._outside.alias_of(tensor)
            self.rebind(tensor, alias)
        return self._stand_ins[id(tensor)][1]

    def rebind(self, tensor: HostTensor, alias: Alias) -> None:
        if isinstance(tensor, FakeTensor):
            self._attach(tensor, alias)
            return
        with untraced():
            meta = torch.empty_like(tensor, device="meta", requires_grad=False)
            fake = FakeTensor(self.fake_mode, meta, torch.device("cpu"))
        self._stand_ins[id(tensor)] = tensor, self._attach(fake, alias)

    def alias(self, tensor: HostTensor) -> Alias:
        alias: Alias = self.stand_in(tensor)._reprise_alias
        return alias

    def read(self, x: Any) -> Any:
        return self.alias(x).read(self.tape) if isinstance(x, torch.Tensor) else x

    def check_changeable(self, op: str, tensor: HostTensor) -> None:
        owner = self.alias(tensor).cell.owner
        if owner is not None and (reason := self._outside.obstacle_to_changing(owner)):
            raise self.refuse(op, reason)

    def write(self, op: str, tensor: HostTensor, value: Value, origin: Origin) -> None:
        self.check_changeable(op, tensor)
        self.alias(tensor).write(self.tape, value, origin)

    def emit(
        self, op: str, lower: Callable[..., Any], arguments: Sequence[Any], like: Sequence[Any]
    ) -> list[Any]:
        """Records an op that ATen lacks, whose results have the types of the tensors `like`."""
        origin = self._origin if self._active else self.origins.here(op)
        node = Node(op, lower, map_nested(self.read, arguments), origin)
        return self.tape.add(node, [type_of(x) for x in like])

    def vjp(
        self, function: Callable[..., HostTensor], gradient: HostTensor, *primals: HostTensor
    ) -> list[HostTensor]:
        """The gradients of the primals, by Reprise's rules. The compiler merges equal ops."""

        def backward(b: Builder, result: Tensor, given: Tensor, xs: list[Tensor]) -> list[Tensor]:
            return ops.backpropagate(result, b.tensor(given, result.dtype), xs)

        apart = [self.emit("detach", lambda _, x: ops.detach(x), [x], [x])[0] for x in primals]
        xs = [self.make(value, x.dtype) for value, x in zip(apart, primals, strict=True)]
        values = self.emit("backward", backward, [function(*xs), gradient, apart], xs)
        return [self.make(value, x.dtype) for value, x in zip(values, xs, strict=True)]

    # Ops

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op.namespace in ("prim", "profiler"):
            return op(*args, **kwargs)
        if self._active.count(op) > MAX_RANK:
            # PyTorch defines the op by a primitive, and the primitive by the op.
            needed = "" if op is self._active[0] else f"it needs {op}: "
            raise self.refuse(str(self._active[0]), needed + _NOT_COVERED)
        if not self._active:
            self._origin = self.origins.here(op._opname)
        self._active.append(op)
        try:
            with torch._C.DisableTorchFunction():
                return self._dispatch(op, args, kwargs)
        finally:
            self._active.pop()

    def _refuse_op(self, reason: str) -> Unsupported:
        outer, inner = self._active[0], self._active[-1]
        return self.refuse(str(outer), reason if outer is inner else f"it needs {inner}: {reason}")

    def _fake(self, x: Any) -> Any:
        return self.stand_in(x) if isinstance(x, torch.Tensor) else x

    def _dispatch(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        name = op._opname
        if name in ("lift_fresh", "lift_fresh_copy") and not isinstance(args[0], FakeTensor):
            return self._lift(op, args[0])
        given = args
        args = map_nested(self._fake, args)
        kwargs = {key: map_nested(self._fake, value) for key, value in kwargs.items()}
        if name in _UNRECORDED:
            return op(*args, **kwargs)
        if name == "_local_scalar_dense" and args[0].constant is not None:
            return op(*args)
        if torch.Tag.data_dependent_output in op.tags:
            raise self._refuse_op(NEEDS_DATA)
        if torch.Tag.inplace_view in op.tags:
            return self._change_view(op, given[0], args, kwargs)
        if op.namespace == "prims" and hasattr(op, "impl_aten"):
            return self._decompose(op.impl_aten, args, kwargs)
        if name.startswith("_foreach_"):
            return self._decompose(table.foreach(op), args, kwargs)
        rule = table.find(op)
        if op._schema.is_mutable and not (rule and rule.rewrite):
            return self._mutate(op, rule, args, kwargs)
        if rule and rule.lower:
            return self._record(op, rule, args, kwargs)
        return self._expand(op, rule, args, kwargs)

    def _lift(self, op: Any, tensor: HostTensor) -> HostTensor:
        self._check(tensor)
        with untraced():
            value = self._outside.constant(tensor)
            copy = tensor.detach().clone()
            with self.fake_mode:
                fake = op(copy)
        return self._attach(fake, Alias(Cell(value, fake.stride())))

    def _check(self, tensor: Any) -> None:
        if isinstance(tensor, torch.Tensor) and (reason := obstacle(tensor)):
            raise self._refuse_op(reason)

    def _infer(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """The results' types. No float decides them, so none needs a guard."""

        def plain(x: Any) -> Any:
            return x.node.hint if isinstance(x, torch.SymFloat) else x

        if op._opname == "arange":
            args = [float(x) if isinstance(x, torch.SymFloat) else x for x in args]
        plain_args = map_nested(plain, args)
        try:
            results = op(*plain_args, **{key: plain(value) for key, value in kwargs.items()})
        except fake_tensor.DynamicOutputShapeException as error:
            raise self._refuse_op(_NEEDS_DATA_FOR_SHAPE) from error
        except fake_tensor.DataDependentOutputException as error:
            raise self._refuse_op(NEEDS_DATA) from error
        except (fake_tensor.UnsupportedOperatorException, NotImplementedError) as error:
            raise self._refuse_op("PyTorch cannot tell the type of its result") from error
        varies = any(isinstance(x, torch.SymFloat) for x in leaves_of([args, [*kwargs.values()]]))
        for result in leaves_of(results):
            self._check(result)
            if varies and isinstance(result, FakeTensor):
                result.constant = None
        return results

    def _arguments(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        if kwargs.get("generator") is not None:
            raise self._refuse_op("a torch.Generator has no place on the device; see reprise.seed")
        return table.arguments(op, args, kwargs)

    def _node(self, op: Any, rule: table.Rule, args: Sequence[Any], kwargs: dict[str, Any]) -> Node:
        assert rule.lower
        if rule.draws and self._origin.backward:
            raise self._refuse_op(
                "a backward pass cannot draw the forward pass's random numbers again, as "
                "torch.utils.checkpoint would"
            )
        self.draws |= rule.draws
        arguments = map_nested(self.read, self._arguments(op, args, kwargs))
        return Node(
            str(op), rule.lower, arguments, self._origin, may_fail=rule.may_fail, draws=rule.draws
        )

    def _record(self, op: Any, rule: table.Rule, args: Any, kwargs: dict[str, Any]) -> Any:
        results = self._infer(op, args, kwargs)
        node = self._node(op, rule, args, kwargs)
        if op._opname == "as_strided":
            return self._attach(results, self._restride(node, args[0], results))
        fakes = list(leaves_of(results))
        values = self.tape.add(node, [None if x is None else type_of(x) for x in fakes])
        if op.is_view:
            base = self.alias(args[0])
            return self._attach(results, Alias(base.cell, base, values[0], rule.inverse))
        return self._adopt(results, values, args)

    def _adopt(self, results: Any, values: Sequence[Value | None], args: Any) -> Any:
        """Gives each result memory of its own, whatever its fake op has done."""
        remaining = iter(values)

        def adopt(fake: Any) -> Any:
            value = next(remaining)
            if fake is None or value is None:
                return None
            if hasattr(fake, "_reprise_alias"):
                return self.make(value, fake.dtype)
            strides = fake.stride() if fake.storage_offset() == 0 else None
            return self._attach(fake, Alias(Cell(value, strides)))

        adopted = map_nested(adopt, results)
        return tuple(adopted) if isinstance(results, tuple) else adopted

    def _restride(self, node: Node, base: HostTensor, result: HostTensor) -> Alias:
        """as_strided is a view of all the memory, and not of the tensor that it is given."""
        cell = self.alias(base).cell
        if cell.strides is None:
            raise self._refuse_op("the tensor is only part of its memory")
        if len(self._active) == 1 and not self._origin.backward:
            self.reads_strides = self._origin
        node.arguments = [cell.value, cell.strides, result.stride(), result.storage_offset()]
        return Alias(cell, Alias(cell), self.tape.add(node, [type_of(result)])[0])

    def _decompose(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        try:
            with self:
                return function(*args, **kwargs)
        except Unsupported as error:
            if self.refusal:
                raise
            raise self._refuse_op(str(error)) from error
        except (NotImplementedError, AssertionError) as error:
            raise self._refuse_op(f"its decomposition fails: {error}") from error

    def _expand(self, op: Any, rule: table.Rule | None, args: Any, kwargs: dict[str, Any]) -> Any:
        """Records the ops that a rewrite or PyTorch's own decomposition calls."""
        if not rule and table.is_composite(op):
            return self._decompose(op.decompose, args, kwargs)
        arguments = self._arguments(op, args, kwargs)
        if rule and rule.rewrite:
            function, given, named = rule.rewrite, [self, *arguments], {}
        elif op in decomposition_table or op._can_decompose():
            function, given, named = decomposition_table.get(op, op.decompose), args, kwargs
        elif torch.Tag.dynamic_output_shape in op.tags:
            raise self._refuse_op(_NEEDS_DATA_FOR_SHAPE)
        else:
            raise self._refuse_op(_NOT_COVERED)
        results = self._infer(op, args, kwargs)
        parts = self._decompose(function, given, named)
        if parts is NotImplemented:
            raise self._refuse_op(f"{_NOT_COVERED} for these arguments")
        # PyTorch's fake _cdist_backward does not broadcast as the real one does.
        if op.is_view or op._schema.is_mutable or op is aten._cdist_backward.default:
            return parts
        pairs = zip(leaves_of(results), leaves_of(parts), strict=True)
        return self._adopt(results, [self._as(part, fake) for fake, part in pairs], args)

    def _as(self, part: HostTensor | None, fake: HostTensor | None) -> Value | None:
        if part is None or fake is None:
            return None
        value: Value = self.emit(str(self._active[-1]), lambda _, x: x, [part], [fake])[0]
        return value

    def _mutate(self, op: Any, rule: table.Rule | None, args: Any, kwargs: dict[str, Any]) -> Any:
        """An op that works in place or has `out=` is its pure form and a copy."""
        written = [x for x in op._schema.arguments if x.alias_info and x.alias_info.is_write]
        targets = [kwargs[x.name] for x in written if x.is_out] or [args[0]]
        if rule:
            values = self.tape.add(self._node(op, rule, args, kwargs), [type_of(args[0])])
        elif (pure := table.pure_form(op)) and len(targets) == len(written):
            rest = {key: x for key, x in kwargs.items() if all(key != w.name for w in written)}
            results = leaves_of(self._decompose(pure, args, rest))
            values = [self._fit(x, target) for x, target in zip(results, targets, strict=True)]
        else:
            raise self._refuse_op(_NOT_COVERED)
        for target, value in zip(targets, values, strict=True):
            self.write(str(self._active[0]), target, value, self._origin)
            if target.constant is not None:
                self.fake_mode.fake_tensor_converter.invalidate_constant_aliases(target.constant)
        return targets[0] if len(targets) == 1 else tuple(targets)

    def _fit(self, result: HostTensor, target: HostTensor) -> Value | None:
        if not torch.can_cast(result.dtype, target.dtype):
            raise RuntimeError(f"result type {result.dtype} can't be cast to {target.dtype}")
        if result.shape != target.shape:
            if target.numel() != 0 or self.alias(target).cell.owner is not None:
                raise self._refuse_op(f"it would resize {target.shape} to {result.shape}")
            self._resize(target, result.shape)
        return self._as(result, target)

    def _resize(self, target: HostTensor, shape: Sequence[Any]) -> None:
        with self:
            flat = target.reshape(-1)
            resized = aten.constant_pad_nd(flat, [0, torch.Size(shape).numel() - flat.numel()])
            value = self.read(resized.view(shape))
        aten.resize_.default(target, shape)
        self._attach(target, Alias(Cell(value, target.stride())))

    def _change_view(self, op: Any, given: HostTensor, args: Any, kwargs: dict[str, Any]) -> Any:
        """For ops such as squeeze_, which change a tensor's shape and not its memory."""
        target, pure = args[0], table.pure_form(op)
        if op._opname in ("resize_", "resize_as_"):
            shape = args[1] if op._opname == "resize_" else args[1].shape
            if list(shape) == list(target.shape):
                return target
            if self.alias(target).cell.owner is None and target.numel() == 0:
                self._resize(target, shape)
                return target
            if torch.Size(shape).numel() <= target.numel() and target.is_contiguous():
                strides = torch.empty(shape).stride()
                op, args, kwargs = aten.as_strided_.default, [target, shape, strides], {}
                pure = aten.as_strided.default
        is_argument = hasattr(target, "_reprise_argument")
        if not pure or not pure.is_view or given is not target or is_argument:
            raise self._refuse_op("a capture cannot change the shape or the memory of this tensor")
        alias = self.alias(self._decompose(pure, args, kwargs))
        return self._attach(op(*args, **kwargs), alias)
