"""What the library allocates and a Python object owns."""

import os
import sys
from collections.abc import Callable
from typing import NoReturn


class Handle:
    handle = 0
    _release: Callable[[int], object] | None = None

    def _own(self, handle: int, release: Callable[[int], object]) -> None:
        self.handle = handle
        self._release = release
        self._process = os.getpid()

    def __del__(
        self, exiting: Callable[[], bool] = sys.is_finalizing, pid: Callable[[], int] = os.getpid
    ) -> None:
        # A forked child, such as a data loader's, has the parent's sockets but not its threads.
        if self._release and not exiting() and self._process == pid():
            self._release(self.handle)

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a reprise.{type(self).__name__} cannot be copied or pickled")
