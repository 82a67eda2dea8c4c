"""Checks that includes point down the layers. Takes paths relative to the repository's root."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the bottom up. A folder includes from itself and from the rows before its own.
LAYERS = [
    {"include"},
    {"base"},
    {"graph"},
    {"compiler", "cache"},
    {"engine"},
    {"server"},
    {"capture"},
    {"tools"},
    {"tests"},
]
ROW = {folder: row for row, folders in enumerate(LAYERS) for folder in folders}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def objection(source: Path, header: Path) -> str | None:
    user, used = source.parts[0], header.parts[0]
    if user == used:
        return None
    if user == "tools" and used != "include":
        return "tools/ uses the public API alone"
    if source.is_relative_to("engine/reference") and used == "compiler":
        return "the reference interpreter shares no code with the compiler"
    if used not in ROW or ROW[used] >= ROW[user]:
        return f"{user}/ may not include from {used}/"
    return None


def locate(source: Path, name: str) -> Path | None:
    """The project's header of that name, or None for one of the system's."""
    for folder in (source.parent, Path(), Path("include"), Path("tools")):
        header = (folder / name).resolve()
        if header.is_file() and header.is_relative_to(Path.cwd()):
            return header.relative_to(Path.cwd())
    return None


def findings(source: Path) -> Iterator[str]:
    if source.parts[0] not in ROW:
        yield f"{source}: its folder is in no layer"
        return
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), start=1):
        match = INCLUDE.match(line)
        header = locate(source, match[1]) if match else None
        if header and (reason := objection(source, header)):
            yield f"{source}:{number}: includes {header}: {reason}"


def main() -> int:
    found = [finding for name in sys.argv[1:] for finding in findings(Path(name))]
    for finding in found:
        print(finding, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
