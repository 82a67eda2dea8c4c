"""The dims and Python floats of a trace, and the conditions under which it holds for others."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch._dynamo.source import ConstantSource
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP, DimDynamic, ShapeEnv
from torch.utils._sympy.printers import PythonPrinter

from reprise.torch._tape import Type, Value

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


@dataclass(eq=False)
class Variable:
    """A dim or a scalar of the graph."""

    name: str
    read: Callable[[Sequence[Any]], Any]
    """Gives its present value, from the leaves of a call's arguments or from an optimizer."""
    example: Any
    value: Value | None = None
    """Of a scalar."""
    symbol: Any = None
    proxy: Any = None
    """What the traced function sees."""


def _same(a: float, b: float) -> bool:
    return repr(float(a)) == repr(float(b))


class Guard:
    """Whether a trace holds for the present values of some variables."""

    def __init__(self, variables: list[Variable], frozen: set[Any], conditions: list[Any]) -> None:
        used = set().union(*(condition.free_symbols for condition in conditions))
        self._fixed = [(x.read, x.example) for x in variables if x.symbol in frozen]
        self._tested = [(str(x.symbol), x.read, x.example) for x in variables if x.symbol in used]
        text = " and ".join(f"({PythonPrinter().doprint(each)})" for each in conditions)
        self._code = compile(text or "True", "<guard>", "eval")
        self.is_trivial = not self._fixed and not self._tested

    def holds(self, leaves: Sequence[Any]) -> bool:
        if not all(_same(read(leaves), example) for read, example in self._fixed):
            return False
        values = {name: read(leaves) for name, read, _ in self._tested}
        if all(_same(values[name], example) for name, _, example in self._tested):
            return True
        try:
            return all(map(math.isfinite, values.values())) and bool(
                eval(self._code, dict(SYMPY_INTERP), values)
            )
        except (ArithmeticError, ValueError, NameError):
            return False


class _Float(torch.SymFloat):  # type: ignore[misc]
    """So that `isinstance(x, float)` takes the branch that it takes in eager PyTorch."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float


def _as_symbolic(name: str) -> Callable[..., Any]:
    """PyTorch's own arithmetic must not take a _Float for a float."""

    def method(*operands: Any) -> Any:
        plain = [torch.SymFloat(x.node) if type(x) is _Float else x for x in operands]
        result = getattr(torch.SymFloat, name)(*plain)
        return _Float(result.node) if type(result) is torch.SymFloat else result

    return method


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    for _method in (f"__{_name}__", f"__r{_name}__"):
        setattr(_Float, _method, _as_symbolic(_method))
for _name in (
    "neg",
    "pos",
    "abs",
    "trunc",
    "floor",
    "ceil",
    "round",
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
):
    setattr(_Float, f"__{_name}__", _as_symbolic(f"__{_name}__"))


class Symbols:
    def __init__(self, fixes_floats: bool) -> None:
        self._fixes_floats = fixes_floats
        self.environment = ShapeEnv(
            allow_scalar_outputs=False,
            allow_dynamic_output_shape_ops=False,
            specialize_zero_one=True,
        )
        self.dims: list[Variable] = []
        self.scalars: list[Variable] = []
        self._frozen: set[Any] = set()

    def _source(self) -> Any:
        return ConstantSource(f"variable{len(self.environment.var_to_val)}")

    def dim(self, name: str, read: Callable[[Sequence[Any]], int], example: int) -> Any:
        symbol = self.environment.create_symbol(example, self._source(), DimDynamic.DYNAMIC)
        proxy = self.environment.create_symintnode(symbol, hint=example)
        self.dims.append(Variable(name, read, example, None, symbol, proxy))
        return proxy

    def scalar(self, name: str, read: Callable[[Sequence[Any]], float], example: float) -> Variable:
        self.scalars.append(Variable(name, read, example, Value(Type("f64", ()))))
        return self.scalars[-1]

    def proxy(self, scalar: Variable) -> Any:
        """A torch.SymFloat for the scalar. SymPy has no place for one that is not finite."""
        if scalar.symbol is None and (self._fixes_floats or not math.isfinite(scalar.example)):
            scalar.symbol, scalar.proxy = sympy.Dummy(), scalar.example
            self._frozen.add(scalar.symbol)
        if scalar.symbol is None:
            create = self.environment.create_unspecified_symbol
            scalar.symbol = create(scalar.example, self._source(), DimDynamic.DYNAMIC)
            proxy = self.environment.create_symfloatnode(scalar.symbol, hint=scalar.example)
            scalar.proxy = _Float(proxy.node)
        return scalar.proxy

    @property
    def has_floats(self) -> bool:
        return any(isinstance(scalar.proxy, torch.SymFloat) for scalar in self.scalars)

    def expression(self, proxy: Any) -> Any:
        """Floats keep their symbols, since a guard has them to only 15 digits."""
        replacements = self.environment.replacements
        expression = proxy.node._expr
        dims = {s: self.environment.replace(s) for s in expression.free_symbols if s.is_integer}
        return expression.xreplace({s: dims[s] for s in dims if s in replacements})

    def freeze(self, proxy: Any) -> Any:
        """The example's value, for which alone the trace then holds."""
        self._frozen |= proxy.node._expr.free_symbols
        return proxy.node.hint

    def guards(self) -> tuple[Guard, Guard]:
        """The one that needs only the shapes, and the one that needs floats too."""
        floats = {scalar.symbol for scalar in self.scalars}
        replacements = self.environment.replacements
        frozen = self._frozen | (floats & set(replacements))
        conditions = [guard.expr for guard in self.environment.guards]
        for dim in self.dims:
            if dim.symbol in replacements:
                conditions.append(sympy.Eq(dim.symbol, replacements[dim.symbol], evaluate=False))
        for condition in conditions:
            if isinstance(condition, sympy.Eq):
                frozen |= condition.free_symbols & floats
        mixed = [each for each in conditions if each.free_symbols & floats]
        variables = [x for x in self.dims + self.scalars if x.symbol is not None]
        return (
            Guard(variables, frozen - floats, [each for each in conditions if each not in mixed]),
            Guard(variables, frozen & floats, mixed),
        )
