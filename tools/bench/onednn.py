"""oneDNN's matmul primitive through its C interface, which takes batches and any strides."""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p
from functools import partial

from case import Array

# From dnnl_types.h.
CPU_ENGINE, IN_ORDER, F32, MAX_DIMS = 1, 1, 3, 12
SOURCE, WEIGHTS, DESTINATION = 1, 33, 17


class Argument(ctypes.Structure):
    _fields_ = (("kind", c_int), ("memory", c_void_p))


class OneDnn:
    """Nothing that it creates is destroyed before the process ends."""

    def __init__(self, path: str) -> None:
        self._library = ctypes.CDLL(path)
        self._engine = self._create("engine_create", CPU_ENGINE, c_size_t(0))
        self._stream = self._create("stream_create", self._engine, IN_ORDER)

    def _create(self, function: str, *arguments: object) -> c_void_p:
        handle = c_void_p()
        if status := self._library[f"dnnl_{function}"](byref(handle), *arguments):
            raise RuntimeError(f"dnnl_{function} gave {status}")
        return handle

    def _describe(self, array: Array) -> c_void_p:
        dims = c_int64 * MAX_DIMS
        strides = dims(*(stride // array.itemsize for stride in array.strides))
        return self._create(
            "memory_desc_create_with_strides", array.ndim, dims(*array.shape), F32, strides
        )

    def set_verbose(self, on: bool) -> None:
        self._library.dnnl_set_verbose(int(on))

    def matmul(self, x: Array, y: Array, result: Array) -> Callable[[], object]:
        """The arrays must outlive the function that this gives."""
        arrays = {SOURCE: x, WEIGHTS: y, DESTINATION: result}
        layouts = {kind: self._describe(array) for kind, array in arrays.items()}
        operands = (layouts[SOURCE], layouts[WEIGHTS], None, layouts[DESTINATION])
        plan = self._create("matmul_primitive_desc_create", self._engine, *operands, None)
        arguments = (Argument * len(arrays))()
        for argument, (kind, array) in zip(arguments, arrays.items(), strict=True):
            address = c_void_p(array.ctypes.data)
            argument.kind = kind
            argument.memory = self._create("memory_create", layouts[kind], self._engine, address)
        primitive = self._create("primitive_create", plan)
        execute = self._library.dnnl_primitive_execute
        return partial(execute, primitive, self._stream, len(arrays), arguments)
