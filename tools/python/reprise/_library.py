"""Finds and loads libreprise."""

import ctypes
import os
from pathlib import Path

NAME = "libreprise.so.0"


def find() -> Path:
    """REPRISE_LIBRARY, else the package's own library, else that of the checkout round it."""
    if chosen := os.environ.get("REPRISE_LIBRARY"):
        return Path(chosen)
    package = Path(__file__).resolve().parent
    places = [package / "_native" / "lib" / NAME]
    if package.parent.parts[-2:] == ("tools", "python"):
        places.append(package.parents[2] / "build" / "lib" / NAME)
    for place in places:
        if place.exists():
            return place
    raise ImportError(
        f"there is no {' or '.join(map(str, places))}: install Reprise with pip, build it with "
        "tools/dev build, or name the library in REPRISE_LIBRARY"
    )


def load() -> ctypes.CDLL:
    """Calls through a CDLL release the GIL."""
    path = find()
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise ImportError(f"cannot load {path}: {error}") from None
