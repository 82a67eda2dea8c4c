"""PyTorch's tensors as the arrays of C, and back."""

import ctypes
from typing import Any

import torch

from reprise import _arrays
from reprise._api import MAX_RANK, Array
from reprise._errors import Unsupported

# A torch.Tensor, whose types are not at hand when this package is checked.
HostTensor = Any

NAME_OF_DTYPE: dict[Any, str] = {
    torch.bool: "bool",
    **{getattr(torch, f"uint{bits}"): f"u{bits}" for bits in (8, 16, 32, 64)},
    **{getattr(torch, f"int{bits}"): f"i{bits}" for bits in (8, 16, 32, 64)},
    **{getattr(torch, f"float{bits}"): f"f{bits}" for bits in (16, 32, 64)},
    torch.bfloat16: "bf16",
}
DTYPE_OF_NAME = {name: dtype for dtype, name in NAME_OF_DTYPE.items()}


def obstacle(tensor: HostTensor) -> str | None:
    """Why Reprise cannot hold such a tensor, if it cannot."""
    if torch.nn.parameter.is_lazy(tensor):
        return "a lazy parameter has no shape yet; run its module once first"
    if tensor.dtype not in NAME_OF_DTYPE:
        return f"Reprise has no dtype {tensor.dtype}"
    if tensor.is_nested or tensor.layout != torch.strided:
        return f"Reprise has no {'nested' if tensor.is_nested else tensor.layout} tensors"
    if tensor.device.type != "cpu":
        return f"a tensor is on {tensor.device}; keep tensors on the CPU, and give capture a device"
    if tensor.ndim > MAX_RANK:
        return f"a tensor has {tensor.ndim} axes, and the limit is {MAX_RANK}"
    return None


def require_plain(tensor: HostTensor, what: str) -> None:
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise Unsupported(f"{what}: a {type(tensor).__name__} is not a plain tensor")
    if reason := obstacle(tensor):
        raise Unsupported(f"{what}: {reason}")


def dense(tensor: HostTensor) -> HostTensor:
    return tensor.detach().resolve_neg().contiguous()


def describe(tensor: HostTensor) -> Array:
    """It keeps the elements alive."""
    tensor = dense(tensor)
    code = _arrays.dtype_code(NAME_OF_DTYPE[tensor.dtype])
    array = Array(code, _arrays.shape_of(tensor.shape), tensor.data_ptr())
    array.owner = tensor
    return array


def bytes_of(tensor: HostTensor) -> Any:
    array = describe(tensor)
    view = (ctypes.c_char * tensor.nbytes).from_address(array.data or 0)
    view.owner = array
    return view


def take(array: Array) -> HostTensor:
    """Takes over an array that the library gave out, without a copy."""
    dtype = DTYPE_OF_NAME[_arrays.NAME_OF_CODE[array.dtype]]
    return torch.from_numpy(_arrays.take_bits(array)).view(dtype)
