"""The user's tensors on the host, and their copies on devices, which all captures share.

Every call must notice a change on the host, even one through `.data`, which PyTorch's version
counter misses. So a tensor's memory is marked copy-on-write, with nobody to share it: the first
access that may write clears the mark and copies nothing. A checksum then tells whether it wrote.
"""

from __future__ import annotations

import contextlib
import ctypes
import weakref
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from reprise._api import c
from reprise._device import Device, read_arrays
from reprise._errors import check, create
from reprise._tensor import Tensor
from reprise.torch import _host
from reprise.torch._host import HostTensor

is_unwritten = torch._C._is_cow_tensor

# A reply of the server is one message, and those have a limit.
_READ_BYTES = 64 << 20


class Clock:
    """Goes up whenever a mirror or a copy changes, so that a call sees at once that none has."""

    now = 0


def _place(tensor: HostTensor) -> tuple[Any, ...]:
    storage = tensor.untyped_storage()._cdata
    return storage, tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


def _version(tensor: HostTensor) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


class Mirror:
    """A tensor on the host that is state of some capture."""

    def __init__(self, tensor: HostTensor, *, blank: bool = False, owner: Any = None) -> None:
        self.tensor = tensor
        self.blank = blank
        """It is yet to be filled with zeros, which need no upload."""
        self.owner = owner
        self.is_gradient = False
        self.has_moved = False
        """The user has put another tensor in the place of a gradient."""
        self.is_marked = False
        self.generation = 0
        self.copies: weakref.WeakValueDictionary[int, Copy] = weakref.WeakValueDictionary()
        self._seen: tuple[Any, ...] | None = None
        _mirrors[id(tensor)] = self

    def _inspect(self) -> tuple[Any, ...]:
        tensor = self.tensor
        self._storage = tensor.untyped_storage()
        if _host.obstacle(tensor):
            self.is_marked = False
            return (_place(tensor),)
        seen = _place(tensor), _version(tensor), zlib.crc32(_host.bytes_of(tensor))
        if 0 < tensor.nbytes == self._storage.nbytes():
            # Memory that PyTorch does not own cannot be marked.
            with contextlib.suppress(RuntimeError):
                tensor.detach()._lazy_clone()
        self.is_marked = is_unwritten(tensor)
        return seen

    def look(self) -> None:
        """Starts a new generation if the tensor has changed since the last look."""
        outline = _place(self.tensor), _version(self.tensor)
        if (
            self._seen
            and self._seen[:2] == outline
            and self.is_marked
            and is_unwritten(self.tensor)
        ):
            return
        before, self._seen = self._seen, self._inspect()
        if before != self._seen:
            self.generation += 1
            Clock.now += 1

    def move_to(self, tensor: HostTensor) -> None:
        _mirrors.pop(id(self.tensor), None)
        self.tensor, self.blank, self._seen = tensor, False, None
        self.has_moved = True
        _mirrors[id(tensor)] = self
        Clock.now += 1

    def on(self, device: Device) -> Copy:
        copy = self.copies.get(device.handle) or Copy(self, device)
        self.copies[device.handle] = copy
        return copy


_mirrors: weakref.WeakValueDictionary[int, Mirror] = weakref.WeakValueDictionary()
_gradients: weakref.WeakValueDictionary[int, Mirror] = weakref.WeakValueDictionary()
_unborn: weakref.WeakValueDictionary[tuple[int, int, str], Mirror] = weakref.WeakValueDictionary()


def known(tensor: HostTensor) -> Mirror | None:
    return _mirrors.get(id(tensor))


def known_gradient(parameter: HostTensor) -> Mirror | None:
    return _gradients.get(id(parameter))


def _room_like(tensor: HostTensor) -> HostTensor:
    with torch.inference_mode(False):
        return torch.empty_like(tensor)


def gradient_of(parameter: HostTensor) -> Mirror:
    """Its tensor is the parameter's `.grad` whenever there is one."""
    mirror, present = known_gradient(parameter), parameter.grad
    if not mirror or (mirror.tensor.dtype, mirror.tensor.shape) != (
        parameter.dtype,
        parameter.shape,
    ):
        tensor = _room_like(parameter) if present is None else present
        mirror = _gradients[id(parameter)] = Mirror(tensor, blank=present is None, owner=parameter)
        mirror.is_gradient = True
    elif present is not None and present is not mirror.tensor:
        mirror.move_to(present)
    return mirror


class Unborn:
    """State that an optimizer has not made yet. It enters the optimizer at the first step."""

    def __init__(self, optimizer: Any, parameter: HostTensor, name: str, like: HostTensor) -> None:
        self._key = id(optimizer), id(parameter), name
        self._place = optimizer, parameter, name
        self.mirror = _unborn.get(self._key) or Mirror(
            _room_like(like), blank=True, owner=self._place
        )
        _unborn[self._key] = self.mirror

    @property
    def is_waiting(self) -> bool:
        return _unborn.get(self._key) is self.mirror

    def enter(self) -> None:
        optimizer, parameter, name = self._place
        optimizer.state[parameter][name] = self.mirror.tensor
        del _unborn[self._key]

    def withdraw(self) -> None:
        optimizer, parameter, name = self._place
        optimizer.state[parameter].pop(name, None)
        if not optimizer.state[parameter]:
            del optimizer.state[parameter]
        _unborn[self._key] = self.mirror


def _span(x: HostTensor) -> range:
    reach = sum((extent - 1) * stride for extent, stride in zip(x.shape, x.stride(), strict=True))
    start = x.storage_offset() * x.element_size()
    return range(start, start + (reach + 1) * x.element_size() if x.numel() else start)


def overlap(x: HostTensor, y: HostTensor) -> bool:
    """Whether one starts within the other's stretch of memory."""
    if not torch._C._is_alias_of(x, y):
        return False
    first, second = _span(x), _span(y)
    return max(first.start, second.start) < min(first.stop, second.stop)


class Survey:
    """Which mirrors lie in the same memory."""

    def __init__(self) -> None:
        self._by_storage: dict[int, list[Mirror]] = defaultdict(list)
        for mirror in list(_mirrors.values()):
            self._by_storage[_place(mirror.tensor)[0]].append(mirror)

    def mirror_of(self, tensor: HostTensor) -> Mirror:
        """A tensor and its `.data` or `.detach()` have one mirror."""
        if mirror := known(tensor):
            return mirror
        place = _place(tensor)
        neighbours = self._by_storage[place[0]]
        for mirror in neighbours:
            if _place(mirror.tensor) == place:
                return mirror
        neighbours.append(Mirror(tensor))
        return neighbours[-1]

    def overlapping(self, mirror: Mirror) -> list[Mirror]:
        neighbours = self._by_storage[_place(mirror.tensor)[0]]
        return [x for x in neighbours if x is not mirror and overlap(x.tensor, mirror.tensor)]


class Copy:
    """A mirror's tensor on one device."""

    def __init__(self, mirror: Mirror, device: Device) -> None:
        self.mirror = mirror
        self.device = device
        self.tensor: Tensor | None = None
        self.generation = 0
        """That of the mirror when the two were last equal."""
        self.is_newer = False
        self.is_updated = False
        """By some capture."""

    @property
    def is_overtaken(self) -> bool:
        """Whether the host's tensor has changed since."""
        self.mirror.look()
        return self.generation != self.mirror.generation

    def settle(self) -> None:
        self.mirror.look()
        self.generation, self.is_newer = self.mirror.generation, False
        Clock.now += 1

    def upload(self) -> None:
        _host.require_plain(self.mirror.tensor, "state")
        array = ctypes.byref(_host.describe(self.mirror.tensor))
        if self.tensor is None:
            self.tensor = Tensor(create(c.tensor_upload, self.device.handle, array), self.device)
        else:
            check(c.tensor_write(self.tensor.handle, array))
        self.mirror.blank = False
        self.settle()


def _batches(copies: Iterable[Copy]) -> Iterable[list[Copy]]:
    batch: list[Copy] = []
    size = 0
    for copy in copies:
        if batch and size + copy.mirror.tensor.nbytes > _READ_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(copy)
        size += copy.mirror.tensor.nbytes
    yield batch


def download(copies: Sequence[Copy]) -> None:
    """The copies are of one device. A tensor whose dtype has changed on the host keeps the new."""
    for batch in _batches(copies):
        handles = [copy.tensor.handle for copy in batch if copy.tensor is not None]
        contents = [_host.take(array) for array in read_arrays(handles)]
        for copy, content in zip(batch, contents, strict=True):
            target = copy.mirror.tensor
            if target.shape == content.shape:
                with torch.inference_mode(target.is_inference()), torch.no_grad():
                    target.copy_(content)
            copy.mirror.blank = False
            if (target.shape, target.dtype) == (content.shape, content.dtype):
                copy.settle()
            else:
                copy.upload()
