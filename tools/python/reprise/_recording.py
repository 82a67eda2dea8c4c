"""Where ops go: an explicit capture, or a scope of a device's stream."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import TracebackType
from typing import Any, NamedTuple, NoReturn, TypeVar

from reprise import _api
from reprise._api import c
from reprise._arrays import DTypeLike, dtype_code, shape_of
from reprise._device import Device
from reprise._errors import Error, check, create, encode, error_of, integer
from reprise._graph import Graph
from reprise._tensor import Dim, Extent, Range, Tensor

PACKAGE = os.path.dirname(__file__)  # noqa: PTH120


class Place(NamedTuple):
    """What errors and profiles say of an op."""

    function: str
    file: str
    line: int


# rp_located knows texts again by their addresses, so these are never freed.
_texts: dict[str, bytes] = {}


def _constant_text(text: str) -> bytes:
    return _texts.get(text) or _texts.setdefault(text, encode(text))


def _caller(function: str) -> Place:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE + os.sep):
        frame = frame.f_back
    return Place(function, frame.f_code.co_filename.rpartition(os.sep)[2], frame.f_lineno)


class Recording:
    """What captures and scopes have in common. A mistake raises at once, and ends the recording."""

    handle = 0
    place: Place | None = None
    """If set, it labels ops in place of the caller's line."""

    def _live(self) -> int:
        if not self.handle:
            raise Error(f"this {type(self).__name__.lower()} has ended")
        return self.handle

    def _fail(self) -> NoReturn:
        raise NotImplementedError

    def _adopt(self, handle: int) -> Tensor:
        return Tensor(handle, recording=self)

    def _locate(self, function: str, result: int) -> Tensor:
        function, file, line = self.place or _caller(function)
        result = c.located(result, _constant_text(function), _constant_text(file), line)
        if not c.tensor_dtype(result):
            self._fail()
        return self._adopt(result)

    def _call(self, name: str, *arguments: Any) -> Any:
        """Converts the arguments by their C types."""
        self._live()
        types = _api.signature(name)[1]
        converted = [
            _CONVERSIONS[type_](argument) if type_ in _CONVERSIONS else argument
            for type_, argument in zip(types, arguments, strict=True)
        ]
        return getattr(c, name)(*converted)

    def _record(self, name: str, *arguments: Any) -> Tensor:
        return self._locate(name, self._call(name, *arguments))

    @contextlib.contextmanager
    def named(self, name: str) -> Iterator[None]:
        """The ops of the block carry `name` in errors and profiles. Blocks nest."""
        self._call("capture_enter", self, name)
        try:
            yield
        finally:
            if self.handle:
                self._call("capture_leave", self)

    def constant(self, value: float | Dim, dtype: DTypeLike = "f32") -> Tensor:
        """One element, of rank 0."""
        if isinstance(value, Dim):
            return self._record("dim_value", self, dtype, value)
        code = dtype_code(dtype)
        if hasattr(value, "__index__") and code == _api.DType.U64 and 0 <= value < 1 << 64:
            return self._record("constant_integer", self, dtype, ctypes.c_int64(int(value)).value)
        if hasattr(value, "__index__") and code == _api.DType.I64:
            return self._record("constant_integer", self, dtype, value)
        return self._record("constant", self, dtype, value)

    def full(self, shape: Sequence[Extent], value: float | Dim, dtype: DTypeLike = "f32") -> Tensor:
        return self._record("expand", self.constant(value, dtype), shape)

    def zeros(self, shape: Sequence[Extent], dtype: DTypeLike = "f32") -> Tensor:
        return self.full(shape, 0, dtype)

    def ones(self, shape: Sequence[Extent], dtype: DTypeLike = "f32") -> Tensor:
        return self.full(shape, 1, dtype)

    def arange(self, start: Extent, end: Extent, step: int = 1, dtype: DTypeLike = "i64") -> Tensor:
        return self._record("arange", self, dtype, start, end, step)

    def rand(self, shape: Sequence[Extent], dtype: DTypeLike = "f32") -> Tensor:
        return self._record("rand", self, dtype, shape)

    def randn(self, shape: Sequence[Extent], dtype: DTypeLike = "f32") -> Tensor:
        return self._record("randn", self, dtype, shape)

    def randint(
        self, low: int, high: int, shape: Sequence[Extent], dtype: DTypeLike = "i64"
    ) -> Tensor:
        return self._record("randint", self, dtype, shape, low, high)


class Capture(Recording):
    """Declare what varies, call ops on it, and `end` it for a graph. One thread at a time."""

    def __init__(self) -> None:
        self.handle = c.capture_begin()

    def __del__(self) -> None:
        if self.handle and c:
            c.status_free(c.capture_end(self.handle, None))

    def __reduce__(self) -> NoReturn:
        raise TypeError("a reprise.Capture cannot be copied or pickled")

    def _fail(self) -> NoReturn:
        self.end()
        raise Error("an op was given a tensor of something else than its capture")

    def end(self) -> Graph:
        """Drops the ops that no output or update needs. The capture's tensors end with it."""
        handle, self.handle = self._live(), 0
        return Graph(create(c.capture_end, handle))

    def dim(self, name: str) -> Dim:
        """An extent that may differ from replay to replay."""
        return Dim(self._call("capture_dim", self, name), self)

    def range(self, name: str, length: Extent) -> Range:
        """Part of an axis, whose start is bound by name."""
        return Range(Dim(self._call("capture_range", self, name, length).start, self), length)

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[Extent]) -> Tensor:
        return self._record("capture_input", self, name, dtype, shape)

    def scalar(self, name: str, dtype: DTypeLike = "f32") -> Tensor:
        """One number, such as a learning rate. A new value compiles nothing."""
        return self._record("capture_scalar", self, name, dtype)

    def state(
        self, name: str, dtype: DTypeLike, shape: Sequence[Extent], initial: float | None = None
    ) -> Tensor:
        """A tensor that stays on the device. With `initial`, it need not be bound."""
        if initial is None:
            return self._record("capture_state", self, name, dtype, shape)
        return self._record("capture_state_filled", self, name, dtype, shape, initial)

    def update(self, state: Tensor, value: Tensor) -> None:
        """`value` replaces `state` when a replay succeeds."""
        self._call("capture_update", self, state, value)

    def output(self, name: str, value: Tensor) -> None:
        self._call("capture_output", self, name, value)


class _OpenScopes(threading.local):
    def __init__(self) -> None:
        self.stack: list[Scope] = []


_open = _OpenScopes()


class Scope(Recording):
    """The ops of a `with` block, which run as one graph at its end (docs/streams.md).

    The results that are still referred to then become tensors on the device.
    """

    def __init__(self, device: Device) -> None:
        self.device = device
        self._results: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()
        self._count = 0

    def _live(self) -> int:
        if self not in _open.stack:
            raise Error("this scope has ended, or is that of another thread")
        return super()._live()

    def _adopt(self, handle: int) -> Tensor:
        self._count += 1
        result = self._results[self._count] = Tensor(handle, self.device, self)
        return result

    def _end(self) -> int | None:
        handle, self.handle = self.handle, 0
        status: int | None = c.scope_end(handle)
        return status

    def _fail(self) -> NoReturn:
        if self is not _open.stack[-1]:
            raise Error("an op failed in an outer scope, which tells why at its end")
        check(self._end())
        raise Error("an op was given a tensor of something else than its scope")

    def __enter__(self) -> Scope:
        if self in _open.stack:
            raise Error("this scope is open already")
        self.handle = c.scope_begin(self.device.handle)
        self._results.clear()
        _open.stack.append(self)
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        _open.stack.remove(self)
        if not self.handle:
            return
        kept = [(x, c.keep(x.handle)) for x in ([] if error else self._results.values())]
        failure = error_of(status) if (status := self._end()) else None
        for result, handle in kept:
            if failure:
                c.tensor_release(handle)
            else:
                result._settle(handle)
        if failure and not error:
            raise failure


Result = TypeVar("Result")


def within(operands: Iterable[object], body: Callable[[Recording], Result]) -> Result:
    """Calls `body` with the operands' recording. Without an open scope, it gets its own."""
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    if not tensors:
        raise TypeError("an op needs a reprise.Tensor among its operands")
    device = tensors[0].device
    if any(x.device is not device for x in tensors):
        places = {x.device.name if x.device else "a capture" for x in tensors}
        raise Error(f"an op has tensors of {' and of '.join(sorted(places))}, in separate sessions")
    if device is None:
        if any(x._recording is not tensors[0]._recording for x in tensors):
            raise Error("an op has tensors of two captures")
        assert tensors[0]._recording
        return body(tensors[0]._recording)
    for scope in reversed(_open.stack):
        if scope.device is device:
            return body(scope)
    with Scope(device) as scope:
        return body(scope)


def record(name: str, *arguments: Any) -> Tensor:
    """Calls the op rp_`name`."""
    return within(arguments, lambda recording: recording._record(name, *arguments))


def handles(tensors: Sequence[Tensor]) -> ctypes.Array[ctypes.c_void_p]:
    return (ctypes.c_void_p * len(tensors))(*(_tensor(x) for x in tensors))


def _tensor(x: Tensor | None) -> int | None:
    if x is not None and not isinstance(x, Tensor):
        raise TypeError(f"expected a reprise.Tensor, but got {type(x).__name__}")
    return None if x is None else x._live()


def _dim(extent: Extent) -> int:
    return extent.handle if isinstance(extent, Dim) else integer(extent, 50)


def _axes(axes: int | Sequence[int] | None) -> _api.Axes:
    if axes is None:
        return _api.Axes(-1)
    listed = [integer(axis, 32) for axis in (axes if isinstance(axes, Sequence) else [axes])]
    return _api.Axes(len(listed), tuple(listed[: _api.MAX_RANK]))


def _member(kind: Any, name: str) -> int:
    if name.upper() not in kind.__members__:
        raise Error(f"{name!r} is not one of {', '.join(kind.__members__).lower()}")
    return int(kind[name.upper()])


_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    _api.T: _tensor,
    _api.TEXT: encode,
    _api.CAPTURE: lambda recording: recording.handle,
    "bool": bool,
    "double": float,
    "int": lambda value: integer(value, 32),
    "int64_t": integer,
    "rp_dim": _dim,
    "rp_dtype": dtype_code,
    "rp_axes": _axes,
    "rp_shape": lambda extents: shape_of([_dim(extent) for extent in extents]),
    "rp_range": lambda part: _api.Range(_dim(part[0]), _dim(part[1])),
    "rp_combine": lambda name: _member(_api.Combine, name),
    "rp_loss_reduction": lambda name: _member(_api.Loss, "each" if name == "none" else name),
}
