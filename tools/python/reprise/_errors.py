"""Statuses as exceptions, and the two ways in which C functions give results."""

import ctypes
from collections.abc import Callable
from typing import Any

from reprise._api import Code, c


class Error(Exception):
    """Any failure of Reprise. `code` is the rp_code of status.h."""

    __module__ = "reprise"

    def __init__(self, message: str, code: int = Code.INVALID_ARGUMENT) -> None:
        super().__init__(message)
        self.code = code


class Unsupported(Error):  # noqa: N818
    """Something that is well formed, but that Reprise cannot do."""

    __module__ = "reprise"

    def __init__(self, message: str, code: int = Code.UNSUPPORTED) -> None:
        super().__init__(message, code)


def error_of(status: int) -> Error:
    """Frees the status."""
    code, message = c.status_code(status), c.status_message(status).decode(errors="replace")
    c.status_free(status)
    return (Unsupported if code == Code.UNSUPPORTED else Error)(message, code)


def check(status: int | None) -> None:
    if status:
        raise error_of(status)


def create(function: Callable[..., int | None], *arguments: Any) -> int:
    """Calls a function whose last parameter receives a pointer."""
    result = ctypes.c_void_p()
    check(function(*arguments, ctypes.byref(result)))
    return result.value or 0


def create_text(function: Callable[..., int | None], *arguments: Any) -> str:
    address = create(function, *arguments)
    try:
        return ctypes.string_at(address).decode(errors="surrogateescape")
    finally:
        c.free(address)


def encode(text: str) -> bytes:
    """C would stop at a NUL, and so take another name."""
    if "\0" in text:
        raise Error(f"{text!r} contains a NUL")
    return text.encode(errors="surrogateescape")


def integer(value: Any, bits: int = 64) -> int:
    """ctypes would wrap one that does not fit."""
    if not hasattr(value, "__index__"):
        raise TypeError(f"expected an integer, but got {type(value).__name__}")
    number: int = value.__index__()
    if not -(1 << bits - 1) <= number < 1 << bits - 1:
        raise Error(f"{number} does not fit in {bits} bits")
    return number
