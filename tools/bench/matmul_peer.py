"""One library on all shapes of the sweep: matmul_peer.py LIBRARY FOLDER.

LIBRARY is "openblas", "torch" (for the oneDNN inside it), or the file of a oneDNN. FOLDER has what
`reprise-bench matmuls --export` wrote, and its JSON as shapes.json. Each operand lies in memory as
it does for Reprise. It checks its results, reports what it runs on, and then answers each line
"NAME MS" of its input with a line of JSON.
"""

import json
import mmap
import os
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from case import Array, Peer
from onednn import OneDnn
from peer import measure_step, reply, require_close

HUGE_PAGE = 2 << 20

Step = Callable[[], Any]


@dataclass
class Library:
    version: str
    isa: str
    threads: int
    prepare: Callable[[Array, Array, Array], Step | None]
    """From the operands and room for the result; None if it has no such product."""
    gives_result: bool = False
    """A step gives its result, in place of filling that room."""


def open_blas() -> Library:
    from threadpoolctl import threadpool_info

    for info in threadpool_info():
        if info["internal_api"] == "openblas":
            return Library(
                f"OpenBLAS {info['version']}",
                info["architecture"],
                info["num_threads"],
                lambda x, y, result: partial(np.matmul, x, y, result),
            )
    raise RuntimeError("this NumPy does not use OpenBLAS")


def observe_onednn(library: Library, set_verbose: Callable[[bool], object]) -> Library:
    """Fills in what oneDNN itself says, on standard output, while it runs a product."""
    operands = [np.ones((64, 64), np.float32) for _ in range(3)]
    with tempfile.TemporaryFile("w+") as log:
        output = os.dup(1)
        os.dup2(log.fileno(), 1)
        set_verbose(True)
        if step := library.prepare(*operands):
            step()
        set_verbose(False)
        os.dup2(output, 1)
        os.close(output)
        log.seek(0)
        said = log.read()
    found = re.search(r"(oneDNN v\S+).*nthr:(\d+).*?isa:(.*?)\n.*,exec,cpu,", said, re.DOTALL)
    if not found:
        raise RuntimeError(f"oneDNN did not run the product:\n{said}")
    library.version = f"{found[1]} {library.version}".strip()
    library.threads, library.isa = int(found[2]), found[3].partition(" with ")[0]
    return library


def open_torch() -> Library:
    import torch

    linear = torch.ops.mkldnn._linear_pointwise.default

    def prepare(x: Array, y: Array, _: Array) -> Step | None:
        if x.ndim > 2:
            return None
        return partial(linear, torch.from_numpy(x), torch.from_numpy(y.T), None, "none", [], "")

    library = Library(f"of PyTorch {torch.__version__}", "", 0, prepare, gives_result=True)
    return observe_onednn(library, lambda on: torch._C._verbose.mkldnn_set_verbose(int(on)))


def open_onednn(path: str) -> Library:
    onednn = OneDnn(path)
    return observe_onednn(Library("", "", 0, onednn.matmul), onednn.set_verbose)


def placed(array: Array) -> Array:
    """A copy that is aligned and on huge pages, as Reprise's tensors are."""
    memory = mmap.mmap(-1, array.nbytes + 2 * HUGE_PAGE, mmap.MAP_PRIVATE)
    with suppress(OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    start = -np.frombuffer(memory, np.uint8).ctypes.data % HUGE_PAGE
    copy = np.frombuffer(memory, array.dtype, array.size, start).reshape(array.shape)
    copy[...] = array
    return copy


def load(folder: Path, shape: dict[str, Any]) -> tuple[Array, Array, Array]:
    """The operands, as views that can be multiplied, and Reprise's result."""
    x, y, result = (np.load(folder / f"{shape['name']}.{s}.npy") for s in ("x", "y", "result"))
    x, y = (
        placed(operand).swapaxes(-1, -2) if transposed else placed(operand)
        for operand, transposed in zip((x, y), shape["transposed"], strict=True)
    )
    return x, y, result


def main() -> None:
    name, folder = sys.argv[1], Path(sys.argv[2])
    library = {"openblas": open_blas, "torch": open_torch}.get(name, partial(open_onednn, name))()
    peers, arrays = {}, []
    for shape in json.loads((folder / "shapes.json").read_text()):
        x, y, expected = load(folder, shape)
        result = placed(np.zeros_like(expected))
        arrays += [x, y, result]
        if step := library.prepare(x, y, result):
            given = step()
            found = np.asarray(given) if library.gives_result else result
            require_close(shape["name"], found, expected)
            peers[shape["name"]] = Peer(library.version, step, np.asarray, wait=lambda _: None)
    reply(version=library.version, isa=library.isa, threads=library.threads, shapes=list(peers))
    for line in sys.stdin:
        shape_name, duration = line.split()
        reply(median_step_ms=measure_step(peers[shape_name], float(duration)))


if __name__ == "__main__":
    main()
