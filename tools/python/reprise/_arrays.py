"""Dtypes, and NumPy's arrays as those of C."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reprise._api import MAX_RANK, Array, DType, Shape, c
from reprise._errors import Unsupported

HostArray = NDArray[Any]
# "f32", or whatever np.dtype takes.
DTypeLike = Any

_NUMPY_NAMES = {
    "bool": "bool",
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
}
_NAMES = {numpy_name: name for name, numpy_name in _NUMPY_NAMES.items()}
NAME_OF_CODE = {code.value: code.name.lower() for code in DType}


def dtype_name(dtype: DTypeLike) -> str:
    if isinstance(dtype, str) and (dtype in _NUMPY_NAMES or dtype in _NAMES):
        return _NAMES.get(dtype, dtype)
    name = np.dtype(dtype).name
    if name not in _NAMES:
        raise Unsupported(f"there is no dtype {name}, only {', '.join(_NUMPY_NAMES)}")
    return _NAMES[name]


def dtype_code(dtype: DTypeLike) -> int:
    return DType[dtype_name(dtype).upper()]


def is_float(dtype: str) -> bool:
    return "f" in dtype


def shape_of(extents: Sequence[int]) -> Shape:
    if len(extents) > MAX_RANK:
        raise Unsupported(f"a shape has {len(extents)} axes, and the limit is {MAX_RANK}")
    return Shape(len(extents), tuple(extents))


def extents_of(shape: Shape) -> tuple[int, ...]:
    return tuple(shape.extents[: shape.rank])


def _round_to_bf16(values: HostArray) -> HostArray:
    bits = values.astype(np.float32).reshape(-1).view(np.uint32)
    rounded = (bits + (0x7FFF + (bits >> 16 & 1))) >> 16
    kept = np.where(np.isnan(values).reshape(-1), 0x7FC0, rounded)
    return kept.astype(np.uint16).reshape(values.shape)


def describe(values: ArrayLike, dtype: DTypeLike = None) -> Array:
    """The values as C takes them, converted to `dtype` if there is one. It keeps them alive."""
    if hasattr(values, "__dlpack__") and not hasattr(values, "__array__"):
        values = np.from_dlpack(values)  # type: ignore[arg-type]
    host = np.asarray(values)
    own = dtype_name(host.dtype)
    name = own if dtype is None else dtype_name(dtype)
    if name == "bf16":
        host = np.asarray(host, order="C") if own == "bf16" else _round_to_bf16(host)
    else:
        host = np.asarray(host, _NUMPY_NAMES[name], order="C")
    array = Array(dtype_code(name), shape_of(host.shape), host.ctypes.data)
    array.owner = host
    return array


class _Memory:
    """Frees an array of the library's when NumPy lets go of it."""

    def __init__(self, array: Array, dtype: str) -> None:
        self.array = Array(array.dtype, array.shape, array.data)
        self.release = c.array_release
        self.address = ctypes.addressof(self.array)
        self.__array_interface__ = {
            "version": 3,
            "shape": extents_of(array.shape),
            "typestr": np.dtype(dtype).str,
            "data": (array.data, False),
        }

    def __del__(self) -> None:
        self.release(self.address)


def take_bits(array: Array) -> HostArray:
    """Takes over an array that the library gave out, without a copy. bf16 comes as uint16."""
    name = NAME_OF_CODE[array.dtype]
    dtype = "uint16" if name == "bf16" else _NUMPY_NAMES[name]
    if not array.data:
        return np.empty(extents_of(array.shape), dtype)
    return np.asarray(_Memory(array, dtype))


def take(array: Array) -> HostArray:
    """The same, except that bf16, which NumPy lacks, is widened to float32."""
    bits = take_bits(array)
    if array.dtype != DType.BF16:
        return bits
    return (bits.reshape(-1).astype(np.uint32) << 16).view(np.float32).reshape(bits.shape)
