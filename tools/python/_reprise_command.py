"""The `reprise` command of a wheel, which becomes the program in reprise/_native.

It lies outside the package so that starting it imports no NumPy.
"""

import ctypes
import importlib
import os
import signal
import sys
from pathlib import Path

NATIVE = Path(__file__).parent / "reprise" / "_native"


def main() -> None:
    try:
        ctypes.CDLL(str(NATIVE / "lib" / "libreprise.so.0"))
    except OSError:
        # The package explains this better than the dynamic linker will.
        try:
            importlib.import_module("reprise")
        except ImportError as error:
            sys.exit(f"reprise: {error}")
    # Python ignores these two, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    program = str(NATIVE / "bin" / "reprise")
    try:
        os.execv(program, [program, *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"reprise: cannot run {program}: {error.strerror}")
