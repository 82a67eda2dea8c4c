"""Writes the files of this folder with the formats' own libraries.

pip install numpy safetensors ml_dtypes && python make.py
"""

from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

DTYPES = {
    "bool": np.bool_,
    "u8": np.uint8,
    "u16": np.uint16,
    "u32": np.uint32,
    "u64": np.uint64,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
}


def main() -> None:
    folder = Path(__file__).parent
    block = np.arange(24).reshape(2, 3, 4)
    tensors: dict[str, Any] = {
        name: np.arange(6).reshape(2, 3).astype(dtype) for name, dtype in DTYPES.items()
    }
    tensors["scalar"] = np.array(-2.5, np.float32)
    tensors["empty"] = np.zeros((2, 0), np.int32)
    save_file(tensors, folder / "all.safetensors", metadata={"note": 'a "café"'})

    del tensors["bf16"]
    tensors["vector"] = np.arange(5, dtype=np.uint8)
    tensors["fortran"] = np.asfortranarray(block, np.int16)
    tensors["big_endian"] = block.astype(">f8")
    tensors["big_endian_fortran"] = np.asfortranarray(block, ">i4")
    tensors["complex"] = np.zeros(1, np.complex64)
    tensors["structured"] = np.zeros(1, [("a", np.int8)])
    for name, tensor in tensors.items():
        np.save(folder / f"{name}.npy", tensor)
    for major in (2, 3):
        with (folder / f"version{major}.npy").open("wb") as file:
            np.lib.format.write_array(file, block.astype(np.float32), version=(major, 0))


if __name__ == "__main__":
    main()
