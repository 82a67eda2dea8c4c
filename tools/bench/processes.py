"""The processes that are compared, each in the environment in which it is fastest."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Self


class ProcessError(Exception):
    pass


def reprise_environment(caches: Path) -> dict[str, str]:
    return {**os.environ, "REPRISE_CACHE": str(caches / "reprise.db")}


def peer_environment(peer: str, threads: int, caches: Path) -> dict[str, str]:
    environment = {
        **os.environ,
        "OMP_NUM_THREADS": str(threads),
        "OPENBLAS_NUM_THREADS": str(threads),
        "MKL_NUM_THREADS": str(threads),
        # Otherwise each large result is mapped afresh and faulted in, page by page.
        "MALLOC_MMAP_MAX_": "0",
        "MALLOC_TRIM_THRESHOLD_": "4000000000",
        "MALLOC_TOP_PAD_": "268435456",
        "MALLOC_ARENA_MAX": "1",
        "JAX_PLATFORMS": "cpu",
        "JAX_COMPILATION_CACHE_DIR": str(caches / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "TORCHINDUCTOR_CACHE_DIR": str(caches / "inductor"),
    }
    # These override OpenBLAS's own choice of kernels and block sizes.
    environment.pop("OPENBLAS_CORETYPE", None)
    environment.pop("OPENBLAS_L2_SIZE", None)
    environment.pop("ONEDNN_MAX_CPU_ISA", None)
    sleef = Path(sys.prefix, "lib", "libsleef.so")
    if peer.startswith("compile") and sleef.exists():
        environment["LD_PRELOAD"] = str(sleef)
    return environment


class Process:
    """A program that reports in lines of JSON. Between requests it is stopped, with its children,
    so that its idle threads cannot spin on the cores."""

    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self._command = command
        self._environment = environment

    def __enter__(self) -> Self:
        """Starts it, and waits for its first report."""
        self._errors = tempfile.TemporaryFile("w+")
        start = time.perf_counter()
        self._child = subprocess.Popen(
            self._command,
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
            process_group=0,
        )
        try:
            self.report = self._read()
        except BaseException:
            self.__exit__()
            raise
        self.start_up_ms = (time.perf_counter() - start) * 1e3
        return self

    def __exit__(self, *_: object) -> None:
        self._signal(signal.SIGCONT)
        try:
            # The end of its input lets it finish writing its caches.
            self._child.communicate(timeout=10)
        except subprocess.TimeoutExpired:
            self._signal(signal.SIGKILL)
            self._child.communicate()
        self._errors.close()

    def ask(self, request: str) -> dict[str, Any]:
        self._signal(signal.SIGCONT)
        with suppress(BrokenPipeError):
            print(request, file=self._child.stdin, flush=True)
        return self._read()

    def _signal(self, number: int) -> None:
        if self._child.returncode is None:
            os.killpg(self._child.pid, number)

    def _read(self) -> dict[str, Any]:
        assert self._child.stdout
        line = self._child.stdout.readline()
        if not line:
            code = self._child.wait()
            self._errors.seek(0)
            cause = "".join(self._errors.readlines()[-12:]).rstrip()
            raise ProcessError(f"{' '.join(self._command)} ended with code {code}:\n{cause}")
        self._signal(signal.SIGSTOP)
        fields: dict[str, Any] = json.loads(line)
        return fields
