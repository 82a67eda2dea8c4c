"""Running a graph on a device."""

from __future__ import annotations

import ctypes
import json
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from reprise import _arrays, _device
from reprise._api import Array, ProfileFormat, ProfileOptions, c
from reprise._arrays import HostArray
from reprise._device import Device, DeviceLike, Path
from reprise._errors import Error, check, create, create_text, encode, integer
from reprise._graph import Graph, encode_path
from reprise._handle import Handle
from reprise._tensor import Tensor

Result = TypeVar("Result")
Binding = Tensor | ArrayLike


class Future(Handle, Generic[Result]):
    """The results of a step that has been submitted. No later step changes them."""

    def __init__(
        self,
        reading: int,
        count: int,
        conclude: Callable[[Sequence[Array]], Result],
        explain: Callable[[Error], Error] = lambda error: error,
    ) -> None:
        if reading:
            self._own(reading, _device.abandon)
        self._count = count
        self._conclude = conclude
        self._explain = explain
        self._outcome: tuple[Result] | Error | None = None
        self._lock = threading.Lock()

    def done(self) -> bool:
        """Whether the results, or the failure, are there."""
        if not self._lock.acquire(blocking=False):
            return self._outcome is not None
        try:
            return not self._release or bool(c.reading_wait(self.handle, 0))
        finally:
            self._lock.release()

    def _wait(self, timeout: float | None) -> None:
        end = time.monotonic() + (timeout or 0)
        while timeout is not None:
            left_ms = max(0, int((end - time.monotonic()) * 1000))
            if c.reading_wait(self.handle, min(left_ms, _device.WAIT_MS)):
                return
            if left_ms == 0:
                raise TimeoutError(f"the step has not finished within {timeout} s")
        _device.wait(self.handle)

    def _collect(self, timeout: float | None) -> Result:
        if not self._release:
            return self._conclude([])
        self._wait(timeout)
        self._release = None
        return self._conclude(list(_device.finish(self.handle, self._count)))

    def result(self, timeout: float | None = None) -> Result:
        """Waits for the results, or raises the step's failure. TimeoutError cancels nothing."""
        with self._lock:
            if self._outcome is None:
                try:
                    self._outcome = (self._collect(timeout),)
                except Error as error:
                    self._outcome = self._explain(error)
        if isinstance(self._outcome, Error):
            raise self._outcome
        return self._outcome[0]


class Replay(Handle):
    """A graph on a device, with its bindings, which stay until they are changed."""

    def __init__(self, graph: Graph, device: DeviceLike = "cpu") -> None:
        self.graph = graph
        self.device: Device = _device.device(device)
        self._own(create(c.replay_create, self.device.handle, graph.handle), c.replay_release)
        self._lock = threading.RLock()

    @property
    def graph_id(self) -> str:
        return self.graph.id

    def _bind(self, name: str, value: Binding) -> None:
        slot = self.graph.inputs.get(name) or self.graph.state.get(name)
        if isinstance(value, Tensor):
            status = c.replay_bind(self.handle, encode(name), value._live())
        elif slot or np.ndim(value) > 0:
            narrowed = slot and slot.dtype == "bf16" and np.asarray(value).dtype.kind == "f"
            array = _arrays.describe(value, "bf16" if narrowed else None)
            status = c.replay_write(self.handle, encode(name), ctypes.byref(array))
        elif isinstance(number := np.asarray(value).item(), int):
            status = c.replay_set_integer(self.handle, encode(name), integer(number))
        else:
            status = c.replay_set(self.handle, encode(name), float(number))
        check(status)

    def bind(self, /, **bindings: Binding) -> None:
        """Binds inputs, state, scalars, dims and range starts by name.

        An array is copied. State that is bound to a `Tensor` is updated in that very tensor.
        """
        with self._lock:
            for name, value in bindings.items():
                self._bind(name, value)

    def run(self, /, **bindings: Binding) -> None:
        """Binds and runs, without waiting. A failure comes back from a read or a sync."""
        with self._lock:
            self.bind(**bindings)
            check(c.replay_run(self.handle))

    def submit(self, /, **bindings: Binding) -> Future[dict[str, HostArray]]:
        """Binds and runs, and starts to read the outputs."""
        with self._lock:
            self.bind(**bindings)
            reading = create(c.replay_submit, self.handle, None, None)

        def conclude(arrays: Sequence[Array]) -> dict[str, HostArray]:
            if not arrays:
                self.device.sync()
            return dict(zip(self.graph.outputs, map(_arrays.take, arrays), strict=True))

        return Future(reading, len(self.graph.outputs), conclude)

    def __call__(self, /, **bindings: Binding) -> dict[str, HostArray]:
        """Binds, runs and gives the outputs. A step that fails raises, and changes no state."""
        outputs = self.submit(**bindings).result()
        if any(slot.updated for slot in self.graph.state.values()):
            # A failure that no output depends on has kept the state from changing.
            check(c.device_sync(self.device.handle))
        return outputs

    def get(self, name: str) -> Tensor:
        """An output of the latest run, or else a state or an input. No later run changes it."""
        with self._lock:
            return Tensor(create(c.replay_get, self.handle, encode(name)), self.device)

    def read(self, name: str) -> HostArray:
        return self.get(name).numpy()

    def share_state(self, source: Replay) -> None:
        """Binds each state to the tensor that `source` has under the same name."""
        first, second = sorted((self, source), key=id)
        with first._lock, second._lock:
            check(c.replay_share_state(self.handle, source.handle))

    def _with_file(self, function: Any, path: Path) -> None:
        with self._lock:
            check(function(self.handle, encode_path(path)))

    def save(self, path: Path) -> None:
        """Writes the graph, and beside it the state and the bound inputs."""
        self._with_file(c.replay_save, path)

    def save_state(self, path: Path) -> None:
        self._with_file(c.replay_save_state, path)

    def load_state(self, path: Path) -> None:
        self._with_file(c.replay_load_state, path)

    def load_inputs(self, path: Path) -> None:
        self._with_file(c.replay_load_inputs, path)

    def profile(
        self,
        steps: int = 0,
        *,
        roofline: bool = True,
        trace: Path | None = None,
        html: Path | None = None,
    ) -> dict[str, Any]:
        """The JSON of docs/profiling.md. The steps run on a copy, and so change no state."""
        if integer(steps) < 0:
            raise Error(f"steps is {steps}, but must not be negative")
        options = ProfileOptions(steps=steps, skip_roofline=not roofline)
        with self._lock:
            profile = create(c.replay_profile, self.handle, ctypes.byref(options))
        try:
            for kind, path in ((ProfileFormat.TRACE, trace), (ProfileFormat.HTML, html)):
                if path is not None:
                    check(c.profile_save(profile, kind, encode_path(path)))
            text = create_text(c.profile_to_text, profile, ProfileFormat.JSON)
        finally:
            c.profile_release(profile)
        parsed: dict[str, Any] = json.loads(text)
        return parsed


def _companion(path: Path, part: str) -> str | None:
    companion = create_text(c.companion_path, encode_path(path), encode(part))
    return companion if os.path.exists(companion) else None  # noqa: PTH110


def load(
    path: Path,
    device: DeviceLike = "cpu",
    state: Path | Mapping[str, Binding] | None = None,
    bundle: Path | None = None,
    jit: bool = True,
) -> Replay:
    """Replays a saved graph, with the state, inputs and scalars that were saved beside it.

    `state` is another file, or arrays that replace some of the saved ones. With a `bundle` or
    without `jit`, the replay has a session of its own, which is its `device`.
    """
    graph = Graph.load(path)
    if bundle is not None or not jit:
        if isinstance(device, Device):
            raise Error("a device that is open takes no bundle or jit: give those when opening it")
        bundles = None if bundle is None else [bundle]
        device = _device.device(device, separate=True, bundles=bundles, jit=jit)
    replay = Replay(graph, device)
    if inputs := _companion(path, "inputs"):
        replay.load_inputs(inputs)
    named = None if isinstance(state, Mapping) else state
    if saved := _companion(path, "state") if named is None else named:
        replay.load_state(saved)
    if isinstance(state, Mapping):
        replay.bind(**state)
    return replay
