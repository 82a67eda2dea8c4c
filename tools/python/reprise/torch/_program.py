"""A trace as a graph, with what each of its slots stands for."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from reprise import ops
from reprise._api import Code
from reprise._arrays import is_float
from reprise._errors import Error, Unsupported
from reprise._tensor import Tensor
from reprise.torch import _tree
from reprise.torch._builder import Builder
from reprise.torch._group import RANKS
from reprise.torch._host import HostTensor
from reprise.torch._mirror import Mirror
from reprise.torch._tape import Value
from reprise.torch._trace import Trace

_FINITE_CHECK = "check_finite"


class StateSlot(NamedTuple):
    name: str
    mirror: Mirror
    is_read: bool
    is_updated: bool


class Result(NamedTuple):
    """A leaf of what the function returns."""

    output: int | None
    convert: Callable[[HostTensor], Any] | None = None
    constant: Any = None


class Program:
    def __init__(self, trace: Trace, check_finite: bool) -> None:
        self.inputs: list[int] = []
        """The leaf of the arguments that each input is."""
        self.scalars: list[Callable[[Sequence[Any]], float]] = []
        self.state: list[StateSlot] = []
        self.constants: dict[str, HostTensor] = {}
        self.structure = trace.result_structure
        self.results: list[Result] = []
        self.changed: list[tuple[int, int]] = []
        """The leaves that the function changes, each with the output that is its new value."""
        self.gradients: list[tuple[int, int]] = []
        """Likewise, those that it gives a gradient."""
        self.concatenated: set[int] = set()
        """The outputs of which each of several devices has a part."""
        self._checked: list[str] = []
        _Lowering(self, trace).run(check_finite)

    graph: Any
    hides_failures: bool
    """Whether a step may fail although all its outputs can be read."""

    def explain(self, error: Error) -> Error:
        found = re.search(rf"{_FINITE_CHECK} at [^\n]*?: index (\d+) is out of range", str(error))
        if error.code != Code.OUT_OF_RANGE or not found or not self._checked:
            return error
        what = self._checked[len(self._checked) - int(found[1])]
        return Error(f"{_FINITE_CHECK}: {what} would not be finite, so the state is as it was")


def _is_multiple(extent: Any, batch: Any) -> bool:
    """A batch that is no dim is too small to be split."""
    if not isinstance(batch, torch.SymInt):
        return True
    return isinstance(extent, torch.SymInt) and bool(extent.node._expr % batch.node._expr == 0)


class _Lowering:
    def __init__(self, program: Program, trace: Trace) -> None:
        self.program, self.trace = program, trace
        self.b = Builder(trace.symbols)
        self.capture = self.b.capture
        self.names, self.output_names = _tree.Names(), _tree.Names()
        self.outputs: dict[str, Tensor] = {}
        self.parts: set[Value] = set()
        if len(trace.state.devices) > 1:
            self.names.take(RANKS)

    def run(self, check_finite: bool) -> None:
        trace, b, tape = self.trace, self.b, self.trace.tracer.tape
        shown = [x for x in trace.results if isinstance(x, Value)]
        shown += [x for each in trace.arguments for x in (each.final, each.gradient) if x]
        updates = [root.final for root in trace.roots.values() if root.final]
        needed = tape.needed(shown + updates)
        with b.at(trace.origin_of("capture"), "capture"):
            self._declare_arguments(needed)
            self._declare_state(needed)
            if len(trace.state.devices) > 1:
                b.ranks = self.capture._record("capture_communicator", self.capture, RANKS)
        for node in tape.nodes:
            if node in needed:
                b.lower(node)
        with b.at(trace.origin_of("capture"), "capture"):
            if b.ranks is not None:
                self._merge_devices()
            self._declare_outputs()
            written = self._declare_updates()
        if check_finite:
            with b.at(trace.origin_of(_FINITE_CHECK)._replace(function=_FINITE_CHECK), "capture"):
                self._check_finite(
                    {f'output "{name}"': x for name, x in self.outputs.items()} | written
                )
        for name, x in self.outputs.items():
            self.capture.output(name, x)
        self.program.graph = self.capture.end()
        visible = tape.needed(shown)
        fallible = (x for x in tape.nodes if x.may_fail and not x.origin.backward)
        hidden = bool(updates) and any(node not in visible for node in fallible)
        self.program.hides_failures = hidden or not self.outputs

    def _declare_arguments(self, needed: set[Any]) -> None:
        b, symbols = self.b, self.trace.symbols
        names = {
            x.index: self.names.take(self.trace.call.names[x.index]) for x in self.trace.arguments
        }
        for dim in symbols.dims:
            if symbols.expression(dim.proxy) == dim.symbol:
                b.variables[dim.symbol] = self.capture.dim(self.names.take(dim.name))
        for argument in self.trace.arguments:
            type_ = argument.initial.type
            slot = self.capture.input(names[argument.index], type_.dtype, b.shape_of(type_))
            b.tensors[argument.initial] = slot
            self.program.inputs.append(argument.index)
        # The floats among the arguments come first, and so keep their names.
        for scalar in symbols.scalars:
            if scalar.value and (scalar.symbol is not None or scalar.value in needed):
                b.tensors[scalar.value] = self.capture.scalar(self.names.take(scalar.name), "f64")
                b.variables[scalar.symbol] = scalar.value
                self.program.scalars.append(scalar.read)

    def _declare_state(self, needed: set[Any]) -> None:
        trace = self.trace
        # In the order of first use, so that the graph does not depend on the order of `state`.
        for mirror, root in trace.roots.items():
            if root.final or root.initial in needed:
                if any(map(self._changes, trace.survey.overlapping(mirror))):
                    name = trace.name_of(mirror.tensor)
                    raise Unsupported(f'the memory of "{name}" overlaps state that changes')
                name = self.names.take(trace.name_of(mirror.tensor))
                initial = 0 if mirror.is_gradient or id(mirror.tensor) in trace.remembered else None
                dtype, shape = root.initial.type
                self.b.tensors[root.initial] = self.capture.state(name, dtype, shape, initial)
                self.program.state.append(
                    StateSlot(name, mirror, root.initial in needed, bool(root.final))
                )
        for value, tensor in trace.constants.items():
            if value in needed:
                self.b.tensors[value] = self._constant(value, tensor)

    def _changes(self, mirror: Mirror) -> bool:
        root = self.trace.roots.get(mirror)
        return bool(root and root.final) or any(x.is_updated for x in mirror.copies.values())

    def _constant(self, value: Value, tensor: HostTensor) -> Tensor:
        dtype, shape = value.type
        if tensor.numel() <= 1:
            return self.capture.full(shape, tensor.item() if tensor.numel() else 0, dtype)
        name = self.names.take("constant")
        self.program.constants[name] = tensor
        return self.capture.state(name, dtype, shape)

    def _merge_devices(self) -> None:
        """Leaves nothing that differs between them, but results that are parts of the batch."""
        b, trace = self.b, self.trace
        if any(x.final or x.gradient for x in trace.arguments):
            raise Unsupported("on several devices, an argument cannot be changed or get a gradient")
        batch = [x.initial for x in trace.arguments if x.index in trace.call.batch]
        differing = trace.tracer.tape.differing(batch, Builder.average)
        averaged = [root.final for root in trace.roots.values() if root.final in differing]
        for result in trace.results:
            if isinstance(result, torch.SymInt):
                raise Unsupported("on several devices, an extent cannot be a result")
            if not isinstance(result, Value) or result not in differing:
                continue
            if not result.type.shape:
                averaged.append(result)
            elif batch and _is_multiple(result.type.shape[0], batch[0].type.shape[0]):
                self.parts.add(result)
            else:
                raise Unsupported("on several devices, a result's first axis must be the batch")
        for value in dict.fromkeys(filter(None, averaged)):
            if not is_float(value.type.dtype) or value in self.parts:
                raise Unsupported("on several devices, only floats can be averaged; cast it")
            b.tensors[value] = b.average(b.tensors[value])

    def _output(self, name: str, x: Tensor) -> int:
        self.outputs[self.output_names.take(name)] = x
        return len(self.outputs) - 1

    def _declare_outputs(self) -> None:
        b, program, trace = self.b, self.program, self.trace
        for path, leaf in zip(_tree.paths(trace.result_structure), trace.results, strict=True):
            while path and not isinstance(path[0], str):
                path = path[1:]  # noqa: PLW2901
            name = ".".join(map(str, path)) or f"out{len(self.outputs)}"
            if isinstance(leaf, Value):
                if leaf in self.parts:
                    program.concatenated.add(len(self.outputs))
                program.results.append(Result(self._output(name, b.tensors[leaf])))
            elif isinstance(leaf, torch.SymInt | torch.SymFloat):
                number = b.tensor(
                    b.argument(leaf), "i64" if isinstance(leaf, torch.SymInt) else "f64"
                )
                program.results.append(Result(self._output(name, number), torch.Tensor.item))
            else:
                program.results.append(Result(None, constant=leaf))
        for argument in trace.arguments:
            name = trace.call.names[argument.index]
            if argument.final:
                program.changed.append(
                    (argument.index, self._output(name, b.tensors[argument.final]))
                )
            if argument.gradient:
                output = self._output(f"{name}.grad", b.tensors[argument.gradient])
                program.gradients.append((argument.index, output))

    def _declare_updates(self) -> dict[str, Tensor]:
        written = {}
        for slot in self.program.state:
            root = self.trace.roots[slot.mirror]
            if root.final:
                written[f'state "{slot.name}"'] = value = self.b.tensors[root.final]
                self.capture.update(self.b.tensors[root.initial], value)
        return written

    def _check_finite(self, tensors: dict[str, Tensor]) -> None:
        """An index out of range fails the step before it changes anything. This one says why."""
        floats = {what: x for what, x in tensors.items() if is_float(x.dtype)}
        culprit = self.capture.constant(0, "i64")
        for rank, x in enumerate(reversed(floats.values()), start=1):
            culprit = ops.where(ops.all(ops.isfinite(x)), culprit, rank)
        self.program._checked = list(floats)
        self._output("finite", ops.index_select(self.capture.ones([1], "bool"), 0, culprit))
