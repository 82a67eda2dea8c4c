"""Tensors, on a device or in a recording, and the extents of the latter."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

import reprise
from reprise import _arrays
from reprise._api import c
from reprise._arrays import DTypeLike, HostArray
from reprise._device import Device, DeviceLike, read_arrays
from reprise._device import device as open_device
from reprise._errors import Error, Unsupported, check, create
from reprise._handle import Handle

if TYPE_CHECKING:
    from reprise._recording import Recording

# Below this, an rp_dim is a handle and not a number.
LEAST_NUMBER = -(1 << 48)


def _arithmetic(name: str, reflected: bool = False) -> Callable[[Dim, Extent], Extent]:
    def combine(self: Dim, other: Extent) -> Extent:
        if isinstance(other, Tensor):
            return NotImplemented
        operands = (other, self) if reflected else (self, other)
        return _extent(self._recording._call(name, self._recording, *operands), self._recording)

    return combine


class Dim:
    """An extent that depends on a capture's dims. Two are equal if they always are."""

    def __init__(self, handle: int, recording: Recording) -> None:
        self.handle = handle
        self._recording = recording

    __add__ = __radd__ = _arithmetic("dim_add")
    __mul__ = __rmul__ = _arithmetic("dim_mul")
    __sub__, __rsub__ = _arithmetic("dim_sub"), _arithmetic("dim_sub", reflected=True)
    __floordiv__, __rfloordiv__ = _arithmetic("dim_div"), _arithmetic("dim_div", reflected=True)
    min = _arithmetic("dim_min")
    max = _arithmetic("dim_max")

    def __neg__(self) -> Extent:
        return 0 - self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dim) and other.handle == self.handle

    def __hash__(self) -> int:
        return self.handle

    def __bool__(self) -> bool:
        raise Error("a dim has no value until its graph is replayed")

    def __repr__(self) -> str:
        return "<dim>"


Extent = int | Dim


def _extent(handle: int, recording: Recording) -> Extent:
    return handle if handle >= LEAST_NUMBER else Dim(handle, recording)


class Range(NamedTuple):
    start: Extent
    length: Extent


def _operator(name: str, reflected: bool = False) -> Callable[[Tensor, Operand], Tensor]:
    def apply(self: Tensor, other: Operand) -> Tensor:
        if not isinstance(other, Tensor | Dim | int | float | np.number | np.bool_):
            return NotImplemented
        op: Callable[[Operand, Operand], Tensor] = getattr(reprise.ops, name)
        return op(other, self) if reflected else op(self, other)

    return apply


def _operators(name: str) -> tuple[Callable[[Tensor, Operand], Tensor], ...]:
    return _operator(name), _operator(name, reflected=True)


class Tensor(Handle):
    """A tensor on a device, from `reprise.tensor`, or a value of a capture."""

    __array_ufunc__ = None

    def __init__(
        self, handle: int, device: Device | None = None, recording: Recording | None = None
    ) -> None:
        self.handle = handle
        self.device = device
        """None for a value of a capture."""
        self._recording = recording
        if not recording:
            self._settle(handle)

    def _settle(self, handle: int) -> None:
        self._recording = None
        self._own(handle, c.tensor_release)

    def _live(self) -> int:
        if self._recording:
            self._recording._live()
        return self.handle

    @property
    def dtype(self) -> str:
        """Such as "f32"."""
        return _arrays.NAME_OF_CODE[c.tensor_dtype(self._live())]

    @property
    def shape(self) -> tuple[Extent, ...]:
        extents = _arrays.extents_of(c.tensor_shape(self._live()))
        recording = self._recording
        return tuple(_extent(n, recording) for n in extents) if recording else extents

    @property
    def ndim(self) -> int:
        return int(c.tensor_shape(self._live()).rank)

    def __repr__(self) -> str:
        if self._recording and not self._recording.handle:
            return "<reprise.Tensor of a recording that has ended>"
        where = f"on {self.device.name}" if self.device else "of a capture"
        return f"<reprise.Tensor {self.dtype}{list(self.shape)} {where}>"

    # Content

    def numpy(self) -> HostArray:
        """Waits, and gives a copy. bf16 is widened to float32."""
        return read([self])[0]

    def item(self) -> Any:
        return self.numpy().item()

    def write(self, values: ArrayLike, dtype: DTypeLike = None) -> None:
        """New content, of any type, which the replays that it is bound to see from now on."""
        check(c.tensor_write(self._live(), ctypes.byref(_arrays.describe(values, dtype))))

    def to(self, device: DeviceLike) -> Tensor:
        target = open_device(device)
        return Tensor(create(c.tensor_to, self._live(), target.handle), target)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> HostArray:
        if copy is False:
            raise ValueError("a reprise.Tensor cannot become an array without a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        """Exports a copy in host memory, which the consumer may change."""
        if self.dtype == "bf16":
            raise BufferError("NumPy, which does the export, has no bf16: cast it to f32 first")
        if options.get("copy") is False:
            raise BufferError("a reprise.Tensor cannot be exported without a copy")
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    # Ops

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("sub")
    __mul__, __rmul__ = _operators("mul")
    __truediv__, __rtruediv__ = _operators("div")
    __floordiv__, __rfloordiv__ = _operators("floor_divide")
    __mod__, __rmod__ = _operators("remainder")
    __pow__, __rpow__ = _operators("pow")
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__ = _operators("bitwise_right_shift")
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("lt", "le", "gt", "ge"))
    __eq__, __ne__ = _operator("eq"), _operator("ne")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __matmul__(self, other: Tensor) -> Tensor:
        return reprise.ops.matmul(self, other)

    def __neg__(self) -> Tensor:
        return reprise.ops.neg(self)

    def __abs__(self) -> Tensor:
        return reprise.ops.abs(self)

    def __invert__(self) -> Tensor:
        return reprise.ops.bitwise_not(self)

    def __getitem__(self, key: Index | tuple[Index, ...]) -> Tensor:
        """Integers, slices, ranges, None and `...`, as in NumPy."""
        indices = list(key) if isinstance(key, tuple) and not isinstance(key, Range) else [key]
        rest = self.ndim - sum(index is not None and index is not ... for index in indices)
        if rest < 0 or sum(index is ... for index in indices) > 1:
            raise IndexError(f"too many indices for {self.ndim} axes")
        result, axis = self, 0
        for index in indices:
            if index is ...:
                axis += rest
            elif index is None:
                result, axis = reprise.ops.unsqueeze(result, axis), axis + 1
            elif isinstance(index, slice):
                part = _range_of(index, result.shape[axis])
                result, axis = reprise.ops.slice(result, axis, part, index.step or 1), axis + 1
            elif isinstance(index, Range):
                result, axis = reprise.ops.slice(result, axis, index), axis + 1
            elif isinstance(index, bool):
                raise TypeError("a bool is no index")
            else:
                result = reprise.ops.select(result, axis, index)
        return result

    def __iter__(self) -> Iterator[Tensor]:
        if self.ndim == 0 or not isinstance(count := self.shape[0], int):
            raise TypeError("only a tensor whose first extent is a number has rows to go through")
        return (self[row] for row in range(count))

    @property
    def T(self) -> Tensor:  # noqa: N802
        return reprise.ops.permute(self, range(self.ndim)[::-1])

    def cast(self, dtype: DTypeLike) -> Tensor:
        return reprise.ops.cast(self, dtype)

    def reshape(self, *shape: Extent) -> Tensor:
        return reprise.ops.reshape(self, shape)

    def sum(self, axes: int | Sequence[int] | None = None, keep: bool = False) -> Tensor:
        return reprise.ops.sum(self, axes, keep)

    def mean(self, axes: int | Sequence[int] | None = None, keep: bool = False) -> Tensor:
        return reprise.ops.mean(self, axes, keep)


Operand = Tensor | Dim | float
Index = Extent | slice | Range | EllipsisType | None


def _range_of(part: slice, extent: Extent) -> Range:
    if all(not isinstance(n, Dim) for n in (extent, part.start, part.stop)):
        assert isinstance(extent, int)
        chosen = range(extent)[part]
        return Range(chosen.start if chosen else 0, len(chosen))
    step = 1 if part.step is None else part.step
    if step < 1:
        raise Unsupported("a slice with dims needs a positive step; see reprise.ops.flip")

    def clamped(bound: Extent | None, default: Extent) -> Extent:
        if bound is None:
            return default
        if isinstance(bound, int) and bound < 0:
            return greatest(extent + bound, 0)
        return least(bound, extent)

    start = clamped(part.start, 0)
    return Range(start, (greatest(clamped(part.stop, extent) - start, 0) + (step - 1)) // step)


def least(a: Extent, b: Extent) -> Extent:
    return a.min(b) if isinstance(a, Dim) else b.min(a) if isinstance(b, Dim) else min(a, b)


def greatest(a: Extent, b: Extent) -> Extent:
    return a.max(b) if isinstance(a, Dim) else b.max(a) if isinstance(b, Dim) else max(a, b)


def tensor(values: ArrayLike, device: DeviceLike = "cpu", dtype: DTypeLike = None) -> Tensor:
    """Uploads a copy of whatever NumPy takes as an array, or of a DLPack producer's memory."""
    target = open_device(device)
    array = _arrays.describe(values, dtype)
    return Tensor(create(c.tensor_upload, target.handle, ctypes.byref(array)), target)


def from_dlpack(producer: Any, device: DeviceLike = "cpu") -> Tensor:
    """Uploads a copy of host memory, of any strides."""
    return tensor(np.from_dlpack(producer), device)


def read(tensors: Sequence[Tensor]) -> list[HostArray]:
    """Waits for several tensors of one device, in one round trip."""
    return [_arrays.take(array) for array in read_arrays([x._live() for x in tensors])]
