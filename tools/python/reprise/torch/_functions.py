"""What a trace must see of PyTorch's Python functions, since it does not reach the ATen ops."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import torch
from torch.overrides import TorchFunctionMode

from reprise._errors import Unsupported
from reprise.torch._tracer import NEEDS_DATA
from reprise.torch._tree import leaves_of
from reprise.torch.aten.indexing import embedding_bag

if TYPE_CHECKING:
    from reprise.torch._trace import Trace

_Tensor = torch.Tensor
_READ_MEMORY = {_Tensor.numpy, _Tensor.__array__, _Tensor.tolist, _Tensor.__dlpack__}
_BACKWARD = {_Tensor.backward, torch.autograd.backward, torch.autograd.grad}
_FROM_DATA = {torch.tensor: 0, torch.as_tensor: 0, _Tensor.new_tensor: 1}
_SPLITS = {torch.tensor_split, _Tensor.tensor_split}
# How fake tensors say that an op's C++ wants more of them than their types.
_NEEDS_MEMORY = (
    "Cannot access data pointer",
    "data is not allocated yet",
    "symbolic sizes/strides",
)


def _stacked(data: Any, dtype: Any) -> Any:
    if isinstance(data, list | tuple):
        return torch.stack([_stacked(part, dtype) for part in data])
    if isinstance(data, torch.Tensor):
        return data.detach().reshape(()).to(dtype)
    return torch.full((), data, dtype=dtype)


class Functions(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self._trace = trace
        self._refuse = trace.tracer.refuse

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        if name in ("__get__", "__set__", "__delete__"):
            attribute = getattr(function.__self__, "__name__", "")
            if attribute in ("grad", "_grad"):
                # Clearing a gradient does not depend on whether there was one.
                clears = name != "__get__" or sys._getframe(1).f_code.co_name == "zero_grad"
                self._trace.meet_gradient(args[0], reads=not clears)
            elif attribute == "requires_grad" and name == "__set__":
                return self._trace.switch_gradient(args[0], lambda: function(*args))
            elif attribute == "data" and name == "__set__":
                return self._trace.set_data(*args)
            return function(*args)
        origins = self._trace.origins
        outer, origins.function = origins.function, name.strip("_") or name
        try:
            return self._call(function, name, args, kwargs or {})
        except RuntimeError as error:
            if any(words in str(error) for words in _NEEDS_MEMORY):
                reason = "PyTorch has it only for tensors with content and fixed shapes"
                raise self._refuse(origins.function, reason) from error
            raise
        finally:
            origins.function = outer

    def _call(self, function: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        if function in _READ_MEMORY or (function is _Tensor.__format__ and args[1]):
            raise self._refuse(name.strip("_"), NEEDS_DATA)
        if function in _SPLITS and any(
            isinstance(x, _Tensor) for x in [*args[1:], *kwargs.values()]
        ):
            raise self._refuse(name, "the shapes of its results depend on the data")
        if function is _Tensor.requires_grad_:
            return self._trace.switch_gradient(args[0], lambda: function(*args, **kwargs))
        if function in _BACKWARD:
            return self._trace.run_backward(lambda: function(*args, **kwargs))
        if function in _FROM_DATA and len(args) > _FROM_DATA[function]:
            return self._from_data(function, args, kwargs)
        if function is torch.nn.functional.embedding_bag:
            try:
                return embedding_bag(*args, **kwargs)
            except Unsupported as error:
                raise self._refuse(name, str(error)) from None
        return function(*args, **kwargs)

    def _from_data(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """torch.tensor would read the elements of a list from memory, and fix a float's value."""
        *before, data = args[: _FROM_DATA[function] + 1]
        varying = _Tensor, torch.SymFloat, torch.SymInt
        if isinstance(data, _Tensor) or not any(isinstance(x, varying) for x in leaves_of(data)):
            return function(*args, **kwargs)

        def sample(x: Any) -> Any:
            if isinstance(x, _Tensor):
                return x.dtype
            return torch.full((), x).dtype

        dtype = torch.bool
        for x in leaves_of(data):
            dtype = torch.promote_types(dtype, sample(x))
        dtype = (
            kwargs.get("dtype")
            or next(iter(args[len(before) + 1 :]), None)
            or (before[0].dtype if before else dtype)
        )
        stacked = _stacked(data, dtype).to(kwargs.get("device") or "cpu")
        return stacked.requires_grad_(kwargs.get("requires_grad", False))
