"""Finding the user's line and module for each op of a trace."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from reprise._recording import PACKAGE
from reprise.torch._tape import Origin

_OWN = tuple(folder + os.sep for folder in (PACKAGE, str(Path(torch.__file__).parent)))


@functools.cache
def _kind(file: str) -> str:
    if file.startswith((*_OWN, "<eval_with_key>")) or file.endswith(f"{os.sep}contextlib.py"):
        return "hidden"
    return "installed" if "-packages" + os.sep in file else "own"


def _name(frame: FrameType) -> str:
    return frame.f_code.co_filename.rpartition(os.sep)[2]


_given: ContextVar[Origin | None] = ContextVar("origin", default=None)


@contextlib.contextmanager
def given_origin(node: Any, backward: bool) -> Iterator[None]:
    """For a node of torch.compile's, whose frames are long gone."""
    frames = re.findall(r'File "([^"]+)", line (\d+)', node.meta.get("stack_trace") or "")
    file, line = next((x for x in reversed(frames) if _kind(x[0]) != "hidden"), ("", 0))
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    module = ".".join(re.findall(r"\w+", paths[-1].replace("_modules", ""))[2:]) if paths else ""
    function = getattr(node.target, "_opname", str(node.target)) + (".grad" if backward else "")
    token = _given.set(Origin(function, Path(file).name, int(line), module))
    try:
        yield
    finally:
        _given.reset(token)


class Origins:
    def __init__(self, names: dict[int, str]) -> None:
        self.function = ""
        """The function of PyTorch that the user has called and that is running."""
        self.modules: dict[int, Any] = {}
        """Those that have been called, with their parts."""
        self._names = dict(names)
        self._stack: list[str] = []
        self._forward: dict[int, Origin] = {}
        self._thread = threading.get_ident()

    def enter(self, module: Any) -> list[tuple[str, Any]]:
        """Returns the modules that are met for the first time."""
        if threading.get_ident() != self._thread:
            return []
        new = [] if id(module) in self.modules else list(module.named_modules())
        for name, part in new:
            self.modules[id(part)] = part
            self._names.setdefault(id(part), name)
        self._stack.append(self._names[id(module)])
        return new

    def leave(self, *_: Any) -> None:
        if threading.get_ident() == self._thread and self._stack:
            self._stack.pop()

    def here(self, op: str) -> Origin:
        """In a backward pass, it is that of the op whose gradient is being computed."""
        if not _given.get() and (node := torch._C._current_autograd_node()):
            if forward := self._forward.get(node._sequence_nr()):
                return forward._replace(backward=True)
            return self._from_frames("backward")._replace(backward=True)
        origin = _given.get() or self._from_frames(self.function or op)
        self._forward.setdefault(torch.autograd._get_sequence_nr() - 1, origin)
        return origin

    def _from_frames(self, function: str) -> Origin:
        module = self._stack[-1] if self._stack else ""
        first: FrameType | None = None
        frame: FrameType | None = sys._getframe(1)
        while frame and (kind := _kind(frame.f_code.co_filename)) != "own":
            first = first or (frame if kind == "installed" else None)
            frame = frame.f_back
        shown = first or frame
        if not shown:
            return Origin(function, "", 0, module)
        caller = f"{_name(frame)}:{frame.f_lineno}" if first and frame else ""
        return Origin(function, _name(shown), shown.f_lineno, module, caller)
