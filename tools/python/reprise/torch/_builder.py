"""Lowering a tape into a capture. This is what the functions of the op table work with."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from reprise import ops
from reprise._api import Reduction
from reprise._arrays import is_float
from reprise._errors import Error, Unsupported
from reprise._recording import Capture, Place, record
from reprise._tensor import Dim, Extent, Tensor, greatest, least
from reprise.torch._host import DTYPE_OF_NAME, NAME_OF_DTYPE
from reprise.torch._symbols import SYMBOLIC, Symbols
from reprise.torch._tape import Node, Origin, Type, Value
from reprise.torch._tree import map_nested

# SymPy's and PyTorch's functions, by the names of their classes.
_OF_EXTENTS: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": lambda a, b: a - a // b * b,
    "PythonMod": lambda a, b: a - a // b * b,
    "Min": least,
    "Max": greatest,
}
_OF_TWO_FLOATS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "Add": ops.add,
    "Mul": ops.mul,
    "Pow": ops.pow,
    "FloatPow": ops.pow,
    "FloatTrueDiv": ops.div,
    "IntTrueDiv": ops.div,
    "Min": ops.minimum,
    "Max": ops.maximum,
}
_OF_ONE_FLOAT: dict[str, Callable[[Tensor], Tensor]] = {
    "ToFloat": lambda x: x,
    "Abs": ops.abs,
    **{f"OpaqueUnaryFn_{f}": getattr(ops, f) for f in ("sqrt", "exp", "log", "sin", "cos", "tanh")},
}


class _InexpressibleError(Exception):
    pass


class Float:
    """A Python float that varies between calls. Taking its value makes the trace depend on it."""

    def __init__(self, symbols: Symbols, proxy: Any) -> None:
        self._symbols = symbols
        self.proxy = proxy

    def __float__(self) -> float:
        return float(self._symbols.freeze(self.proxy))


def work_dtype(dtype: str) -> str:
    """The dtype in which PyTorch computes a result of that dtype."""
    return {"f16": "f32", "bf16": "f32", "bool": "u8"}.get(dtype, dtype)


def count(extents: Sequence[Extent]) -> Extent:
    return functools.reduce(operator.mul, extents, 1)


class Builder:
    """`dtype` and `shape` are those of the first result of the op that is being lowered.

    What a lowering returns is cast to its result's dtype, and gains or loses axes of extent 1.
    """

    def __init__(self, symbols: Symbols) -> None:
        self.capture = Capture()
        self.symbols = symbols
        self.tensors: dict[Value, Tensor] = {}
        self.variables: dict[Any, Any] = {}
        """A dim or a scalar, by its symbol."""
        self.notes: dict[tuple[str, int], Any] = {}
        """What a lowering has to tell later ones about its result, by its name and the handle."""
        self.ranks: Tensor | None = None
        """The communicator, on several devices."""
        self.dtype = ""
        self.shape: tuple[Extent, ...] = ()
        self.shapes: list[tuple[Extent, ...]] = []

    # Symbols

    def _extent(self, expression: Any) -> Extent:
        name = type(expression).__name__
        if expression.is_Integer:
            return int(expression)
        if isinstance(dim := self.variables.get(expression), Dim):
            return dim
        if name in ("Pow", "PowByNatural") and expression.args[1] in range(9):
            return count([self._extent(expression.args[0])] * int(expression.args[1]))
        if name not in _OF_EXTENTS:
            raise _InexpressibleError
        result: Extent = functools.reduce(_OF_EXTENTS[name], map(self._extent, expression.args))
        return result

    def _float(self, expression: Any) -> Tensor:
        name = type(expression).__name__
        if expression.is_Number:
            return self.capture.constant(float(expression), "f64")
        if expression.is_integer:
            return self.capture.constant(self._extent(expression), "f64")
        if expression.is_Symbol:
            return self.tensors[self.variables[expression]]
        if name in _OF_ONE_FLOAT:
            return _OF_ONE_FLOAT[name](self._float(expression.args[0]))
        if name not in _OF_TWO_FLOATS:
            raise _InexpressibleError
        return functools.reduce(_OF_TWO_FLOATS[name], map(self._float, expression.args))

    def argument(self, traced: Any) -> Any:
        """What a lowering gets for an argument of the traced op."""
        if isinstance(traced, Value):
            return self.tensors[traced]
        if isinstance(traced, torch.SymFloat):
            return Float(self.symbols, traced)
        if isinstance(traced, torch.SymInt):
            with contextlib.suppress(_InexpressibleError):
                return self._extent(self.symbols.expression(traced))
        return self.symbols.freeze(traced) if isinstance(traced, SYMBOLIC) else traced

    def shape_of(self, type_: Type) -> tuple[Extent, ...]:
        return tuple(map(self.argument, type_.shape))

    # Operands

    def tensor(self, x: Any, dtype: str | None = None) -> Tensor:
        """A tensor or any kind of number, in that dtype or else in the result's."""
        dtype = dtype or self.dtype
        if isinstance(x, Float):
            try:
                x = self._float(self.symbols.expression(x.proxy))
            except _InexpressibleError:
                x = float(x)
        if isinstance(x, complex):
            raise Unsupported("Reprise has no complex numbers")
        if not isinstance(x, Tensor):
            own = dtype if is_float(dtype) else "f64" if isinstance(x, float) else "i64"
            x = self.capture.constant(x, own)
        return x if x.dtype == dtype else ops.cast(x, dtype)

    def operand(self, x: Any, dtype: str | None = None) -> Tensor:
        """The same, widened for computing. A number is not rounded to a narrow float first."""
        dtype = dtype or self.dtype
        if (isinstance(x, Tensor) and x.ndim > 0) or not is_float(dtype):
            x = self.tensor(x, dtype)
        return self.tensor(x, work_dtype(dtype))

    def wide(self, x: Tensor) -> Tensor:
        return self.tensor(x, work_dtype(x.dtype))

    def common_dtype(self, a: Any, b: Any) -> str:
        def sample(x: Any) -> Any:
            if isinstance(x, Tensor):
                return torch.empty([0] * min(x.ndim, 1), dtype=DTYPE_OF_NAME[x.dtype])
            return 0.0 if isinstance(x, Float) else 0 if isinstance(x, Dim) else x

        return NAME_OF_DTYPE[torch.result_type(sample(a), sample(b))]

    def full(self, value: Any, shape: Sequence[Extent] | None = None) -> Tensor:
        return ops.expand(self.tensor(value), self.shape if shape is None else shape)

    def positions(self, shape: Sequence[Extent], axis: int) -> Tensor:
        """0, 1 and so on along that axis, with the extent 1 on the others."""
        return along(self.capture.arange(0, shape[axis]), axis % len(shape), len(shape))

    def numbered(self, shape: Sequence[Extent]) -> Tensor:
        """Each element's place in row-major order."""
        return ops.reshape(self.capture.arange(0, count(shape)), shape)

    def average(self, x: Tensor) -> Tensor:
        """Over the devices."""
        return record("all_reduce", x, self.ranks, Reduction.MEAN)

    # Nodes

    @contextlib.contextmanager
    def at(self, origin: Origin, op: str) -> Iterator[None]:
        self.capture.place = Place(origin.label, origin.file, origin.line)
        try:
            with self.capture.named(origin.module) if origin.module else contextlib.nullcontext():
                yield
        except (Error, TypeError) as error:
            # A TypeError comes from a dim where a lowering needs a number.
            place = f"{origin.label} at {origin.file}:{origin.line}"
            reason = str(error).partition(": ")[2] if str(error).startswith(place) else str(error)
            raise origin.refuse(op, reason) from error

    def expect(self, types: Sequence[Type]) -> None:
        self.shapes = [self.shape_of(type_) for type_ in types]
        self.dtype, self.shape = types[0].dtype, self.shapes[0]

    def conform(self, x: Tensor, type_: Type) -> Tensor:
        shape = self.shape_of(type_)
        if x.shape != shape:
            own, wanted = ([n for n in each if n != 1] for each in (x.shape, shape))
            if own != wanted and not any(isinstance(n, Dim) for n in own + wanted):
                raise Unsupported(f"its result would be {list(x.shape)}, and not {list(shape)}")
            x = ops.reshape(x, shape)
        return self.tensor(x, type_.dtype)

    def lower(self, node: Node) -> None:
        with self.at(node.origin, node.op):
            known = next(value.type for value in node.results if value)
            self.expect([value.type if value else known for value in node.results])
            made = node.lower(self, *map_nested(self.argument, node.arguments))
            made = [made] if isinstance(made, Tensor) else made
            for value, x in zip(node.results, made, strict=True):
                if value:
                    self.tensors[value] = self.conform(x, value.type)


def along(vector: Tensor, axis: int, rank: int) -> Tensor:
    """Lays a tensor out so that it broadcasts from that axis on."""
    shape = [1] * axis + list(vector.shape)
    return ops.reshape(vector, shape + [1] * (rank - len(shape)))
