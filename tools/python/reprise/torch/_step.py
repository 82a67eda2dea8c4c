"""A captured function."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from reprise import _device
from reprise._api import Array, c
from reprise._device import DeviceLike, Path
from reprise._errors import Error, Unsupported, error_of
from reprise._graph import Graph
from reprise._replay import Future, Replay
from reprise.torch import _host, _tree
from reprise.torch._call import Ambience, Call, Dynamic, Parameters, signature_of, tensor_signature
from reprise.torch._group import open_group, split
from reprise.torch._shortcut import MISSED, shortcut_for
from reprise.torch._state import State
from reprise.torch._trace import Trace
from reprise.torch._variant import Launch, Variant

MAX_VARIANTS = 32
# So many exact types of arguments are remembered. Finding the variant for another takes longer.
_MAX_LAUNCHES = 1024

Arguments = tuple[Sequence[Any], dict[str, Any]]
_Tensor = torch.Tensor


def _as_arguments(given: Any) -> Arguments:
    if isinstance(given, Mapping):
        return (), dict(given)
    return tuple(given) if isinstance(given, tuple | list) else (given,), {}


class Step:
    """What `capture` gives. Call it as the function itself."""

    def __init__(
        self,
        function: Callable[..., Any],
        example: Arguments,
        state: State,
        dynamic: Dynamic,
        check_finite: bool,
        max_variants: int,
    ) -> None:
        self._process = os.getpid()
        self._state = state
        self._function = function
        self._parameters = Parameters(function, dynamic, splits=len(state.devices) > 1)
        self._check_finite = check_finite
        self._max_variants = max_variants
        self._lock = threading.RLock()
        self._ambience = Ambience.now()
        call = self._describe(self._part_of(example), example=True)
        kept = [
            x.detach().clone().requires_grad_(x.requires_grad) if i in call.shapes else x
            for i, x in enumerate(call.leaves)
        ]
        self._example = _tree.rebuild(call.structure, iter(kept))
        self._latest = self._resolve(call, foreseeing=True)

    def __del__(self, exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not exiting() and self._process == os.getpid():
            try:
                self._state.close()
            except Error as error:
                warnings.warn(f"a step's state could not be pulled: {error}", stacklevel=1)

    # Variants

    def _describe(
        self, arguments: Arguments, example: bool, ambience: Ambience | None = None
    ) -> Call:
        arguments = self._parameters.normalise(*arguments)
        listed = self._state.listed
        return Call(self._parameters, arguments, listed, ambience or self._ambience, example)

    def _part_of(self, arguments: Arguments) -> Arguments:
        """What one device gets."""
        return arguments

    def _trace(self, call: Call, absent: frozenset[int]) -> Variant:
        state = self._state
        if len(state.variants) >= self._max_variants:
            raise Error(
                f"this call would be the function's capture number {len(state.variants) + 1}, and "
                f"max_variants is {self._max_variants}. Each shape that `dynamic` does not "
                "declare, each dim that len() or int() fixes, each int, bool, string or object "
                "among the arguments, and each float that PyTorch inspects, takes one of its own"
            )
        with torch.inference_mode(False):
            trace = Trace(state, call, absent, fixes_floats=False)
            try:
                trace.run(self._function)
            except (TypeError, RuntimeError):
                # Some code takes only real floats. Any other mistake will be made again.
                if not trace.symbols.has_floats:
                    raise
                trace = Trace(state, call, absent, fixes_floats=True)
                trace.run(self._function)
            variant = Variant(state, trace, self._check_finite)
        state.variants.append(variant)
        return variant

    def _resolve(self, call: Call, foreseeing: bool = False) -> Variant:
        """A first trace takes every gradient to be there. Only if it reads one that is not does it
        take another. A function that is `foreseeing` the work of others is not asked for that."""
        for variant in self._state.variants:
            variant.require_current()
        suitable = [
            variant
            for variant in self._state.variants
            if variant.key == call.key
            and variant.suits(call.leaves, call.ambience.grad)
            and (not call.is_exact or variant.shape_guard.holds(call.leaves))
        ]
        chosen = next((x for x in suitable if x.has_its_gradients()), None)
        if not chosen:
            chosen = next((x for x in suitable if not x.absent), None) or self._trace(
                call, frozenset()
            )
        while not chosen.has_its_gradients() and (chosen.has_backward or not foreseeing):
            missing = [x for x in chosen.present + chosen.absent if x.grad is None]
            chosen = self._trace(call, frozenset(map(id, missing)))
        with torch.inference_mode(False):
            chosen.bind()
        return chosen

    def _find(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Launch, Sequence[Any]]:
        state, grad = self._state, torch.is_grad_enabled()
        state.shortcut = None
        key: list[Any] = [torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu")]
        leaves, listed = args, state.listed
        for x in args:
            if type(x) is not _Tensor or id(x) in listed or x.is_nested:
                break
            key.append(tensor_signature(x))
        if kwargs or len(key) <= len(args):
            leaves = []
            structure = _tree.flatten(
                self._parameters.normalise(args, kwargs) if kwargs else (args, {}), leaves
            )
            key[1:] = structure, *(signature_of(leaf, listed) for leaf in leaves)
        for launch in state.launches.get(exact := tuple(key), ()):
            variant = launch.variant
            if variant.suits(leaves, grad) and variant.has_its_gradients():
                self._latest = variant
                return launch, leaves
        self._latest = self._resolve(self._describe((args, kwargs), False, Ambience.now()))
        if len(state.launches) >= _MAX_LAUNCHES:
            state.launches.clear()
        launch = Launch(self._latest, leaves)
        state.launches.setdefault(exact, []).append(launch)
        return launch, leaves

    # Calls

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes one step. One that fails raises, and leaves the state as it was."""
        with self._lock:
            shortcut = self._state.shortcut
            if shortcut and not kwargs and (result := shortcut(args)) is not MISSED:
                return result
            launch, leaves = self._find(args, kwargs)
            reading, undo = launch.start(leaves)
        try:
            arrays: Any = _device.finish(reading, launch.output_count) if reading else ()
            result = launch.conclude(arrays, leaves)
        except Error as error:
            raise launch.explain(error, undo) from None
        with self._lock:
            if launch.shortcut is None and leaves is args:
                launch.shortcut = shortcut_for(launch, args, self._state.listed) or False
            if launch.variant is self._latest:
                self._state.shortcut = launch.shortcut
        return result

    def submit(self, /, *args: Any, **kwargs: Any) -> Future[Any]:
        """The same without waiting. The arguments have been copied when it returns."""
        with self._lock:
            launch, leaves = self._find(args, kwargs)
            reading, _ = launch.start(leaves)
        return Future(
            reading,
            launch.output_count,
            lambda arrays: launch.conclude(arrays, leaves),
            lambda error: launch.explain(error, None),
        )

    # State and files

    def pull(self) -> None:
        """Brings the device's state back into the modules, optimizers and tensors."""
        with self._lock:
            self._state.pull()

    def push(self) -> None:
        """Replaces the device's state by that on the host."""
        with self._lock:
            self._state.push()

    @property
    def graph(self) -> Graph:
        """That of the variant which was used last."""
        graph: Graph = self._latest.program.graph
        return graph

    @property
    def graph_id(self) -> str:
        return self.graph.id

    @property
    def device(self) -> _device.Device:
        return self._state.devices[0]

    def _bound(self, inputs: Arguments | None) -> Replay:
        call = self._describe(self._part_of(inputs) if inputs else self._example, example=True)
        self._state.shortcut = None
        self._latest = self._resolve(call, foreseeing=True)
        self._latest.verify()
        return Launch(self._latest, call.leaves).bind(call.leaves)

    def save(self, path: Path, inputs: Any = None) -> None:
        """Writes the graph, the device's state, and `inputs` or else the capture's example."""
        with self._lock:
            self._bound(None if inputs is None else _as_arguments(inputs)).save(path)

    def profile(
        self,
        *args: Any,
        inputs: Any = None,
        steps: int = 0,
        roofline: bool = True,
        trace: Path | None = None,
        html: Path | None = None,
    ) -> dict[str, Any]:
        """The JSON of docs/profiling.md, for these arguments or else the capture's example.

        The steps run on a copy of the state.
        """
        given = (args, {}) if args else None if inputs is None else _as_arguments(inputs)
        with self._lock:
            return self._bound(given).profile(steps, roofline=roofline, trace=trace, html=html)


class GroupStep(Step):
    """A step on several devices, which run one graph on their parts of the batch."""

    def _parts(self, arguments: Arguments) -> list[Arguments]:
        return split(self._describe(arguments, example=False), len(self._state.devices))

    def _part_of(self, arguments: Arguments) -> Arguments:
        return self._parts(arguments)[0]

    def _start(self, arguments: Arguments, may_undo: bool) -> Future[Any]:
        with self._lock:
            parts = self._parts(arguments)
            launch, leaves = self._find(*parts[0])
            variant, replays = launch.variant, launch.variant.replays
            for rank in range(len(replays)):
                own: list[Any] = []
                _tree.flatten(parts[rank % len(parts)], own)
                launch.check_arguments(own)
                launch.bind(own, rank)
            undo = variant.prepare()
            handles = (ctypes.c_void_p * len(replays))(*(replay.handle for replay in replays))
            if status := c.group_replay(handles, len(replays)):
                raise launch.explain(error_of(status), undo)
            names, joined = list(variant.program.graph.outputs), variant.program.concatenated
            outputs = [replays[0].get(name) for name in names]
            others = replays[1 : len(parts)]
            rest = {index: [replay.get(names[index]) for replay in others] for index in joined}
            reading = _device.start_reading([x.handle for x in outputs]) if outputs else 0

        def conclude(arrays: Sequence[Array]) -> Any:
            results = list(map(_host.take, arrays))
            for index, tensors in rest.items():
                pieces = [_host.take(_device.read_arrays([x.handle])[0]) for x in tensors]
                results[index] = torch.cat([results[index], *pieces])
            return launch.deliver(results, leaves)

        undo = undo if may_undo else None
        return Future(reading, len(names), conclude, lambda error: launch.explain(error, undo))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._start((args, kwargs), may_undo=True).result()

    def submit(self, /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._start((args, kwargs), may_undo=False)

    def profile(self, *args: Any, **options: Any) -> dict[str, Any]:
        raise Unsupported("a step on several devices has no profile; capture it on one of them")


def capture(
    function: Callable[..., Any],
    example: Any = (),
    state: Any = (),
    dynamic: Dynamic | None = None,
    device: DeviceLike | Sequence[DeviceLike] = "cpu",
    check_finite: bool = False,
    max_variants: int = MAX_VARIANTS,
) -> Step:
    """Records `function` into one graph, without running it on data (docs/pytorch.md).

    `example` is a tuple of its arguments, or a dict of them by name. `state` lists the modules,
    optimizers and tensors that it changes. `dynamic` gives each dim that may vary its places, as
    (argument, axis). With `check_finite`, a step whose outputs or new state would not be finite
    fails. Past `max_variants` captures of the function, a call that needs another raises.
    """
    names = [device] if isinstance(device, str | _device.Device) else list(device)
    devices = [_device.device(names[0])] if len(names) == 1 else open_group(names)
    return (Step if len(names) == 1 else GroupStep)(
        function,
        _as_arguments(example),
        State(state, devices),
        dynamic or {},
        check_finite,
        max_variants,
    )
