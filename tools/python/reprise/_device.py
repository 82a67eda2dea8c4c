"""Devices, and waiting for them."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from reprise._api import Array, Counter, DeviceInfo, DeviceOptions, c
from reprise._arrays import describe
from reprise._errors import Error, check, create, encode, integer
from reprise._handle import Handle

if TYPE_CHECKING:
    from reprise._recording import Scope

Path = str | os.PathLike[str]

# Python handles signals between two waits.
WAIT_MS = 50

# Reads that nobody wants any more, and whose replies had not come then.
_abandoned: list[tuple[int, int]] = []


def _drop_readings() -> None:
    for _ in range(len(_abandoned)):
        try:
            reading, process = _abandoned.pop(0)
        except IndexError:
            return
        if process == os.getpid():
            abandon(reading)


def abandon(reading: int) -> None:
    """Gives up a read without waiting for it."""
    if c.reading_wait(reading, 0):
        c.status_free(c.reading_finish(reading, None))
    else:
        _abandoned.append((reading, os.getpid()))


def wait(reading: int) -> None:
    while not c.reading_wait(reading, WAIT_MS):
        pass
    if _abandoned:
        _drop_readings()


def finish(reading: int, count: int) -> ctypes.Array[Array]:
    """Waits for a read. The caller takes the arrays over."""
    try:
        wait(reading)
    except BaseException:
        abandon(reading)
        raise
    arrays = (Array * count)()
    check(c.reading_finish(reading, arrays))
    return arrays


def start_reading(handles: Sequence[int]) -> int:
    return create(c.reading_start, (ctypes.c_void_p * len(handles))(*handles), len(handles))


def read_arrays(handles: Sequence[int]) -> Sequence[Array]:
    """Reads tensors in one round trip."""
    if not handles:
        return []
    return list(finish(start_reading(handles), len(handles)))


def _options(given: dict[str, Any]) -> DeviceOptions:
    fields: dict[str, Any] = {}
    for name, value in given.items():
        if value is None:
            continue
        if name == "jit":
            fields["no_jit"] = not value
        elif name == "bundles":
            paths = [encode(os.fspath(path)) for path in value]
            fields.update(bundles=(ctypes.c_char_p * len(paths))(*paths), bundle_count=len(paths))
        elif isinstance(value, str | os.PathLike):
            fields[name] = encode(os.fspath(value))
        elif integer(value, 64 if name == "memory_limit" else 32) < 0:
            raise Error(f"{name} is {value}, but must not be negative")
        else:
            fields[name] = value
    return DeviceOptions(**fields)


class Device(Handle):
    """A session on a device, which `reprise.device` opens. Any thread may use it."""

    def __init__(self, name: str, handle: int) -> None:
        self._own(handle, c.device_release)
        self.name = name
        self.is_remote = "://" in name

    def __repr__(self) -> str:
        return f"reprise.device({self.name!r})"

    def sync(self) -> None:
        """Waits for all work, and raises the failures that no read has raised."""
        if self.is_remote:
            # Unlike a sync, a read can be interrupted, and it comes after all earlier work.
            marker = create(c.tensor_upload, self.handle, ctypes.byref(describe(False)))
            try:
                c.array_release(ctypes.byref(read_arrays([marker])[0]))
            finally:
                c.tensor_release(marker)
        check(c.device_sync(self.handle))

    def seed(self, seed: int) -> None:
        check(c.device_seed(self.handle, _seed(seed)))

    def stats(self) -> dict[str, int]:
        """The counters of client.h, such as `kernels_compiled` and `live_bytes`."""
        value = ctypes.c_uint64()
        counters = {}
        for counter in Counter:
            check(c.device_counter(self.handle, counter, ctypes.byref(value)))
            counters[counter.name.lower()] = value.value
        return counters

    def trim(self) -> None:
        """Gives the memory that is kept for reuse back to the system."""
        check(c.device_trim(self.handle))

    def scope(self) -> Scope:
        """For a `with` block, whose ops on the device's tensors run as one graph at its end."""
        from reprise._recording import Scope

        return Scope(self)

    def close(self) -> None:
        """Lets the session end once nothing refers to it, its tensors or its replays."""
        with _opening:
            if _shared.get(self.name) is self:
                del _shared[self.name]


DeviceLike = Device | str

# They stay open, so that a seed and the counters last from one use of a name to the next.
_shared: dict[str, Device] = {}
_opening = threading.RLock()


def device(name: DeviceLike = "cpu", **options: Any) -> Device:
    """Opens "cpu", "cuda:N", "reference" or a server's URL.

    A name gives the same session each time, unless `separate` is true or its connection is lost.
    The options are the fields of rp_device_options, with `jit` in place of `no_jit`.
    """
    if isinstance(name, Device) and not options:
        return name
    if not isinstance(name, str):
        raise TypeError(f"expected the name of a device, but got {type(name).__name__}")
    handle = create(c.device_open, encode(name), ctypes.byref(_options(options)))
    opened = Device(name, handle)
    if options.get("separate"):
        return opened
    with _opening:
        known = [other for other in _shared.values() if other.handle == handle]
        _shared[name] = known[0] if known else opened
        return _shared[name]


def devices(url: str | None = None, **options: Any) -> list[dict[str, Any]]:
    """The `name` and `live_bytes` of each device of a server, or of this process."""
    listed, count = ctypes.POINTER(DeviceInfo)(), ctypes.c_size_t()
    name = None if url is None else encode(url)
    check(c.device_list(name, *map(ctypes.byref, (_options(options), listed, count))))
    try:
        return [
            {"name": info.name.decode(), "live_bytes": info.live_bytes}
            for info in listed[: count.value]
        ]
    finally:
        c.free(listed)


_open = device


def _seed(seed: int) -> int:
    return integer(seed, 65) % (1 << 64)


def stats(device: DeviceLike = "cpu") -> dict[str, int]:
    """The counters of a device, such as `kernels_compiled` and `live_bytes`."""
    return _open(device).stats()


def seed(n: int, device: DeviceLike | None = None) -> None:
    """Seeds a device; without one, every device that is open or is opened later."""
    if device is None:
        check(c.seed_all(_seed(n)))
    else:
        _open(device).seed(n)
