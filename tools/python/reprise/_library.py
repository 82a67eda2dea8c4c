"""Finds and loads libreprise."""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

NAME = "libreprise.so.0"


def find() -> Path:
    """REPRISE_LIBRARY, else the package's own library, else that of the checkout round it."""
    if chosen := os.environ.get("REPRISE_LIBRARY"):
        return Path(chosen)
    package = Path(__file__).resolve().parent
    # An editable install spreads the package over two folders.
    places = [Path(folder, "_native", "lib", NAME) for folder in sys.modules["reprise"].__path__]
    if package.parent.parts[-2:] == ("tools", "python"):
        places.append(package.parents[2] / "build" / "lib" / NAME)
    for place in places:
        if place.exists():
            return place
    raise ImportError(
        f"there is no {' or '.join(map(str, places))}: install Reprise with pip, build it with "
        "tools/dev build, or name the library in REPRISE_LIBRARY"
    )


def missing_libraries(path: Path) -> list[str]:
    """All that the library needs and the system lacks. Loading it names only the first."""
    try:
        listing = subprocess.run(["ldd", path], capture_output=True, text=True, check=False).stdout
    except OSError:
        return []
    return sorted(set(re.findall(r"(\S+) => not found", listing)))


def debian_package(library: str) -> str:
    """By Debian's rule, libjansson.so.4 is in libjansson4, and libsqlite3.so.0 in libsqlite3-0."""
    name, _, version = library.lower().replace("libcrypto.", "libssl.").partition(".so")
    hyphen = "-" if version and name[-1].isdigit() else ""
    return name + hyphen + version.lstrip(".")


def explain(path: Path, error: OSError) -> str:
    missing = missing_libraries(path)
    if not missing:
        return f"cannot load {path}: {error}"
    packages = dict.fromkeys(map(debian_package, missing))
    return (
        f"{path} needs {', '.join(missing)}, which this system lacks. On Debian, run\n"
        f"  sudo apt-get install {' '.join(packages)}\n"
        "If the system has only other versions, install Reprise from source instead."
    )


def load() -> ctypes.CDLL:
    """Calls through a CDLL release the GIL."""
    path = find()
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise ImportError(explain(path, error)) from None
