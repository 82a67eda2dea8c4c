"""One trace of a function: when it holds, and its replay. What a call runs here is kept short."""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from reprise._api import Array, c
from reprise._arrays import dtype_code, shape_of
from reprise._device import Device
from reprise._errors import Error, Unsupported, check, encode, error_of
from reprise._replay import Replay
from reprise._tensor import Tensor
from reprise.torch import _host, _mirror, _tree
from reprise.torch._group import RANKS, Rank
from reprise.torch._host import HostTensor
from reprise.torch._mirror import Clock, Copy, is_unwritten
from reprise.torch._program import Program
from reprise.torch._state import State
from reprise.torch._trace import Trace

_training = operator.attrgetter("training")
_requires_grad = operator.attrgetter("requires_grad")
_version = operator.attrgetter("_version")
_gradient = operator.attrgetter("grad")
_state_of = operator.attrgetter("state")
_is = operator.is_

# A smaller output is copied, which takes less time than handing its memory over.
_SMALL_BYTES = 1 << 14

Undo = Callable[[], None]


class Variant:
    def __init__(self, state: State, trace: Trace, check_finite: bool) -> None:
        self.program = program = Program(trace, check_finite)
        self.key = trace.call.key
        self.has_backward = trace.has_backward
        self.shape_guard, float_guard = trace.symbols.guards()
        self.links = trace.links()
        self.copies: list[Copy] = []
        self.replays: list[Replay] = []
        self.reads_strides = trace.tracer.reads_strides
        self._state = state
        self._grad_mode = trace.call.ambience.grad
        self._float_guard = None if float_guard.is_trivial else float_guard
        self._types = [(x.mirror.tensor.dtype, x.mirror.tensor.shape) for x in program.state]
        self._modules = [module for _, module, _ in trace.modules.values()]
        self._modes = list(map(_training, self._modules))
        leaves = [met.tensor for met in trace.met.values() if not met.mirror.is_gradient]
        trained = [x for x in leaves if x.is_floating_point() and id(x) not in trace.remembered]
        self.trained = trained if trace.has_backward else []
        self._requires_grad = list(map(_requires_grad, self.trained))
        self._stepped = [x.optimizer for x in trace.optimizers.values() if x.has_stepped]
        self.optimizers = [x.optimizer for x in trace.optimizers.values()]
        self._forms = [(x.form, x.expected_form) for x in trace.optimizers.values()]
        self._unborn = [link.unborn for link in self.links if link.unborn]

        gradients = trace.gradients.values()
        self.absent = [
            x.parameter
            for x in gradients
            if id(x.parameter) in trace.absent or (x.is_kept and not x.is_present)
        ]
        self.present = [x.parameter for x in gradients if x.is_read and x.is_present]
        self._touched = [x for x in gradients if x.is_kept is not None]
        self._touched_parameters = [x.parameter for x in self._touched]
        for gradient in self._touched:
            gradient.before = None

        # What `_is_undisturbed` compares, as of `_verified`.
        self._verified = -1
        self._marked: list[HostTensor] = []
        self._unmarked: list[HostTensor] = []
        self._versions: list[int] = []
        self._holders: list[Any] = []
        self._contents: list[Any] = []
        self._incoming: list[HostTensor] = []
        self._outgoing: list[HostTensor | None] = []
        self._changes: list[Copy] = []

    # Whether it serves a call

    def suits(self, leaves: Sequence[Any], grad_mode: bool) -> bool:
        """Apart from shapes, and from which gradients there are."""
        for form, expected in self._forms:
            if form() != expected:
                return False
        return (
            list(map(_training, self._modules)) == self._modes
            and list(map(_requires_grad, self.trained)) == self._requires_grad
            and (grad_mode == self._grad_mode or not self.has_backward)
            and (not self._float_guard or self._float_guard.holds(leaves))
        )

    def has_its_gradients(self) -> bool:
        if self.present and any(x.grad is None for x in self.present):
            return False
        return not self.absent or all(x.grad is None for x in self.absent)

    def _outdated(self) -> str | None:
        """The name of a tensor that is no longer the one that was traced, or not of its type."""
        for slot, type_ in zip(self.program.state, self._types, strict=True):
            if (slot.mirror.tensor.dtype, slot.mirror.tensor.shape) != type_:
                return slot.name
        return next((link.name for link in self.links if not link.is_intact()), None)

    def is_current(self) -> bool:
        return self._outdated() is None

    # State

    def bind(self) -> None:
        """Makes the replays, and uploads the state that is not on the devices yet."""
        if not self.replays:
            self.replays = [self._replay_on(device) for device in self._state.devices]

    def _replay_on(self, device: Device) -> Replay:
        replay = Replay(self.program.graph, device)
        if isinstance(device, Rank):
            check(
                c.replay_bind_communicator(replay.handle, encode(RANKS), device.communicator.handle)
            )
        for name, tensor in self.program.constants.items():
            check(c.replay_write(replay.handle, encode(name), ctypes.byref(_host.describe(tensor))))
        for slot in self.program.state:
            copy = self._state.use(slot.mirror, device)
            if copy.tensor is None and slot.mirror.blank:
                copy.tensor = self._zeros(replay, slot.name, copy)
                copy.settle()
            elif copy.tensor is None:
                copy.upload()
            assert copy.tensor is not None
            check(c.replay_bind(replay.handle, encode(slot.name), copy.tensor.handle))
            copy.is_updated |= slot.is_updated
            self.copies.append(copy)
        return replay

    @staticmethod
    def _zeros(replay: Replay, name: str, copy: Copy) -> Tensor:
        if not any(other.tensor is not None for other in copy.mirror.copies.values()):
            copy.mirror.tensor.zero_()
        return replay.get(name)

    def _changed_on_the_host(self, name: str) -> Error:
        return Error(
            f'"{name}" has changed on the host since it went to {self._state.devices[0].name}: '
            "call push() to go on from the host's state, or pull() to go on from the device's"
        )

    def require_current(self) -> None:
        if name := self._outdated():
            raise self._changed_on_the_host(name)

    def _is_undisturbed(self) -> bool:
        try:
            return (
                self._verified == Clock.now
                and all(map(is_unwritten, self._marked))
                and (not self._unmarked or list(map(_version, self._unmarked)) == self._versions)
                and self._holders == self._contents
                and all(map(_is, self._holders, map(_state_of, self._stepped)))
                and (
                    not self.present or all(map(_is, map(_gradient, self.present), self._incoming))
                )
            )
        except RuntimeError:
            # Two tensors were compared, so one has taken the place of the other.
            return False

    def is_steady(self) -> bool:
        """Whether the modes are the same, and `prepare` would have nothing to do."""
        return (
            self._is_undisturbed()
            and all(map(_is, map(_gradient, self._touched_parameters), self._outgoing))
            and (not self._modules or list(map(_training, self._modules)) == self._modes)
            and (not self.absent or self.has_its_gradients())
        )

    def verify(self) -> None:
        """Raises if state has changed on the host, and notes what `_is_undisturbed` looks for."""
        self.require_current()
        self.bind()
        self._incoming = [_mirror.gradient_of(parameter).tensor for parameter in self.present]
        slots = self.program.state * len(self.replays)
        for slot, copy in zip(slots, self.copies, strict=True):
            is_needed = slot.is_read or not slot.mirror.is_gradient
            if copy.is_overtaken and is_needed:
                if not slot.mirror.is_gradient or (copy.is_newer and not slot.mirror.has_moved):
                    raise self._changed_on_the_host(slot.name)
                copy.upload()
            elif copy.generation != slot.mirror.generation:
                copy.settle()
        for slot in self.program.state:
            slot.mirror.has_moved = False
        self._changes = [
            copy for slot, copy in zip(slots, self.copies, strict=True) if slot.is_updated
        ]
        self._note_what_is_watched()

    def _note_what_is_watched(self) -> None:
        watched = [x.mirror for x in self.program.state if x.is_read or not x.mirror.is_gradient]
        self._marked = [mirror.tensor for mirror in watched if mirror.is_marked]
        unmarked = (mirror.tensor for mirror in watched if not mirror.is_marked)
        self._unmarked = [tensor for tensor in unmarked if not tensor.is_inference()]
        self._versions = list(map(_version, self._unmarked))
        holders = {id(holder): holder for holder in (link.holder() for link in self.links)}
        self._holders = [*map(_state_of, self._stepped), *holders.values()]
        self._contents = [dict(holder) for holder in self._holders]
        self._outgoing = [x.mirror.tensor if x.is_kept else None for x in self._touched]

    def prepare(self) -> Undo | None:
        """Before a run: makes the host look as it will after it. Returns how to take that back."""
        born: list[_mirror.Unborn] = []
        if not self._is_undisturbed():
            self.verify()
            for copy in self._changes:
                copy.is_newer = True
            born = [unborn for unborn in self._unborn if unborn.is_waiting]
            for unborn in born:
                unborn.enter()
            for optimizer in self._stepped:
                # A scheduler warns unless it finds this.
                optimizer._opt_called = True
            Clock.now += bool(born)
            self._verified = -1 if born else Clock.now
        before = list(map(_gradient, self._touched_parameters))
        if not born and all(map(_is, before, self._outgoing)):
            return None

        def undo() -> None:
            self._set_gradients(before)
            for unborn in born:
                unborn.withdraw()
            Clock.now += 1

        self._set_gradients(self._outgoing)
        return undo

    def _set_gradients(self, gradients: Sequence[HostTensor | None]) -> None:
        for parameter, gradient in zip(self._touched_parameters, gradients, strict=True):
            parameter.grad = gradient


def _check_separate(variant: Variant, leaves: Sequence[Any]) -> None:
    """The trace has taken each argument to have memory of its own, laid out row by row."""
    tensors = {index: leaves[index] for index in variant.program.inputs}
    for index, _ in variant.program.changed:
        others = [x for i, x in tensors.items() if i != index]
        if any(_mirror.overlap(tensors[index], other) for other in others):
            raise Unsupported("the function changes an argument whose memory overlaps another's")
    if variant.reads_strides:
        for x in tensors.values():
            if not x.is_contiguous() or x.storage_offset():
                reason = "an argument is not contiguous from the start of its memory"
                raise variant.reads_strides.refuse("as_strided", reason)


class Launch:
    """A variant at one choice of dims, with the arrays that a call fills in."""

    def __init__(self, variant: Variant, leaves: Sequence[Any]) -> None:
        self.variant = variant
        self.program = program = variant.program
        self.output_count = len(program.graph.outputs)
        self.arrays = (Array * len(program.inputs))()
        for array, index in zip(self.arrays, program.inputs, strict=True):
            array.dtype = dtype_code(_host.NAME_OF_DTYPE[leaves[index].dtype])
            array.shape = shape_of(leaves[index].shape)
        self._inputs = list(zip(self.arrays, program.inputs, strict=True))
        self._scalars = (ctypes.c_double * len(program.scalars))()
        self.shortcut: Any = None
        """False if it has none."""
        self._reading = ctypes.c_void_p()
        self._out_reading = ctypes.addressof(self._reading)
        self.is_delicate = bool(program.changed or variant.reads_strides)
        self.is_single = program.structure is None and program.results[0] == (0, None, None)
        self.is_single &= not program.changed and not program.gradients
        self.small_outputs: list[HostTensor | None] = [None] * self.output_count

    def _fill(self, leaves: Sequence[Any]) -> list[HostTensor]:
        """Returns the copies that the arrays point into."""
        copies = []
        for array, index in self._inputs:
            x = leaves[index]
            if not x.is_contiguous() or x.is_neg():
                copies.append(x := _host.dense(x))
            array.data = x.data_ptr()
        self._scalars[:] = [read(leaves) for read in self.program.scalars]
        return copies

    def bind(self, leaves: Sequence[Any], rank: int = 0) -> Replay:
        """Binds the arguments without running."""
        replay, graph, copies = self.variant.replays[rank], self.program.graph, self._fill(leaves)
        for name, array in zip(graph.inputs, self.arrays, strict=True):
            check(c.replay_write(replay.handle, encode(name), ctypes.byref(array)))
        replay.bind(**dict(zip(graph.scalars, self._scalars, strict=True)))
        del copies
        return replay

    def check_arguments(self, leaves: Sequence[Any]) -> None:
        if self.is_delicate:
            _check_separate(self.variant, leaves)

    def start(self, leaves: Sequence[Any]) -> tuple[int, Undo | None]:
        """Gives the reading of the outputs, and how to take the step back on the host."""
        self.check_arguments(leaves)
        copies = self._fill(leaves)
        undo = self.variant.prepare()
        handle = self.variant.replays[0].handle
        if status := c.replay_submit(handle, self.arrays, self._scalars, self._out_reading):
            raise self.explain(error_of(status), undo)
        del copies
        return self._reading.value or 0, undo

    def explain(self, error: Error, undo: Undo | None) -> Error:
        if undo:
            undo()
        return self.program.explain(error)

    def _take(self, index: int, array: Array) -> HostTensor:
        if (like := self.small_outputs[index]) is not None:
            result = torch.empty_like(like)
            ctypes.memmove(result.data_ptr(), array.data, like.nbytes)
            c.array_release(ctypes.addressof(array))
            return result
        result = _host.take(array)
        if result.nbytes > _SMALL_BYTES:
            return result
        self.small_outputs[index] = torch.empty_like(result)
        return result.clone()

    def conclude(self, arrays: Sequence[Array], leaves: Sequence[Any]) -> Any:
        """Takes the arrays over, and gives what the function returns."""
        outputs = [self._take(index, arrays[index]) for index in range(self.output_count)]
        return self.deliver(outputs, leaves)

    def deliver(self, outputs: list[HostTensor], leaves: Sequence[Any]) -> Any:
        program = self.program
        if program.hides_failures:
            self.variant.replays[0].device.sync()
        if self.is_single:
            return outputs[0]
        for index, output in program.changed:
            leaves[index].detach().copy_(outputs[output])
        if program.gradients:
            pairs = [(leaves[index], outputs[output]) for index, output in program.gradients]
            torch.autograd.backward(*zip(*pairs, strict=True))
        results = (
            constant if output is None else convert(outputs[output]) if convert else outputs[output]
            for output, convert, constant in program.results
        )
        return _tree.rebuild(program.structure, results)
