"""Several devices that each take a part of the batch, and average their gradients."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from typing import Any

from reprise._api import c
from reprise._device import Device
from reprise._errors import Error, check, encode
from reprise._handle import Handle
from reprise.torch import _tree
from reprise.torch._call import Call

RANKS = "ranks"
"""The name of a graph's communicator."""


class Rank(Device):
    """A session that belongs to one end of a communicator."""

    def __init__(self, name: str, communicator: int) -> None:
        self.communicator = Handle()
        self.communicator._own(communicator, c.communicator_release)
        self.handle = c.communicator_device(communicator)
        self.name = name
        self.is_remote = "://" in name


class Group(list[Rank]):
    """Captures that name the same devices have the same group, and so share their state."""


_groups: weakref.WeakValueDictionary[tuple[str, ...], Group] = weakref.WeakValueDictionary()


def open_group(names: Sequence[Any]) -> Group:
    if not names or not all(isinstance(name, str) for name in names):
        raise Error("a list of devices has one or more names, for each of which it opens a session")
    if not (group := _groups.get(tuple(names))):
        ends = (ctypes.c_void_p * len(names))()
        texts = (ctypes.c_char_p * len(names))(*map(encode, names))
        check(c.group_open(texts, len(names), None, None, ends))
        group = Group(Rank(name, end or 0) for name, end in zip(names, ends, strict=True))
        _groups[tuple(names)] = group
    return group


def split(call: Call, count: int) -> list[Any]:
    """The arguments of each device; or only one set, for all, if the batch does not divide."""
    sizes = {call.leaves[index].shape[0]: call.names[index] for index in call.batch}
    if len(sizes) > 1:
        told = " and ".join(f'{size} in "{name}"' for size, name in sizes.items())
        raise Error(f"the batch is {told}; declare it in `dynamic` to say which arguments have it")
    if not sizes or min(sizes) % count or min(sizes) < 2 * count:
        return [_tree.rebuild(call.structure, iter(call.leaves))]
    parts = [x.chunk(count) if i in call.batch else [x] * count for i, x in enumerate(call.leaves)]
    return [_tree.rebuild(call.structure, iter(leaves)) for leaves in zip(*parts, strict=True)]
