"""The library's readers and writers against NumPy's and those of the safetensors package."""

import ctypes
import itertools
import json
import math
import re
import struct

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy
from installing import SECOND_LOSS, run, second_loss

# In the order of rp_dtype, which starts at 1.
DTYPES = [
    np.dtype(code)
    for code in (
        "?",
        "u1",
        "u2",
        "u4",
        "u8",
        "i1",
        "i2",
        "i4",
        "i8",
        "f2",
        ml_dtypes.bfloat16,
        "f4",
        "f8",
    )
]
NPY_DTYPES = [dtype for dtype in DTYPES if dtype != ml_dtypes.bfloat16]
SHAPES = [(), (1,), (5,), (0,), (3, 0, 2), (2, 3), (2, 3, 4), (2, 1, 3, 1, 2, 1, 1, 2)]
METADATA = {"format": "pt", "": "", 'quote " and \\': "line\nbreak", "größe": "重み 🎲"}


class Array(ctypes.Structure):
    class Shape(ctypes.Structure):
        _fields_ = (("rank", ctypes.c_int), ("extents", ctypes.c_int64 * 8))

    _fields_ = (("dtype", ctypes.c_int), ("shape", Shape), ("data", ctypes.c_void_p))

    @classmethod
    def over(cls, array):
        assert array.flags.c_contiguous
        shape = cls.Shape(array.ndim, array.shape)
        return ctypes.byref(cls(DTYPES.index(array.dtype) + 1, shape, array.ctypes.data))

    def copy(self):
        dtype, shape = DTYPES[self.dtype - 1], self.shape.extents[: self.shape.rank]
        content = ctypes.string_at(self.data, math.prod(shape) * dtype.itemsize)
        return np.frombuffer(content, dtype).reshape(shape)


class RefusedError(Exception):
    pass


class Files:
    """reprise/tensor_file.h, with nothing between it and the test."""

    def __init__(self, path):
        self.c = ctypes.CDLL(str(path))
        self.c.rp_status_message.restype = ctypes.c_char_p
        self.c.rp_archive_count.restype = ctypes.c_size_t
        self.c.rp_archive_name.restype = self.c.rp_archive_metadata.restype = ctypes.c_char_p
        self.c.rp_archive_find.restype = ctypes.POINTER(Array)

    def call(self, function, *arguments):
        function.restype = ctypes.c_void_p
        if status := ctypes.c_void_p(function(*arguments)):
            message = self.c.rp_status_message(status).decode()
            self.c.rp_status_free(status)
            raise RefusedError(message)

    def load_npy(self, path):
        array = Array()
        self.call(self.c.rp_npy_load, bytes(path), ctypes.byref(array))
        copy = array.copy()
        self.c.rp_array_release(ctypes.byref(array))
        return copy

    def save_npy(self, path, array):
        self.call(self.c.rp_npy_save, bytes(path), Array.over(array))

    def load_archive(self, path, keys=()):
        """Gives the tensors, and the metadata under `keys`."""
        archive = ctypes.c_void_p()
        self.call(self.c.rp_archive_load, bytes(path), ctypes.byref(archive))
        count = self.c.rp_archive_count(archive)
        names = [self.c.rp_archive_name(archive, ctypes.c_size_t(i)) for i in range(count)]
        tensors = {name.decode(): self.c.rp_archive_find(archive, name)[0].copy() for name in names}
        metadata = {key: self.c.rp_archive_metadata(archive, key.encode()).decode() for key in keys}
        self.c.rp_archive_release(archive)
        return tensors, metadata

    def save_archive(self, path, tensors, metadata):
        archive = ctypes.c_void_p()
        self.call(self.c.rp_archive_create, ctypes.byref(archive))
        for name, array in tensors.items():
            self.call(self.c.rp_archive_add, archive, name.encode(), Array.over(array))
        for key, value in metadata.items():
            self.call(self.c.rp_archive_set_metadata, archive, key.encode(), value.encode())
        self.call(self.c.rp_archive_save, archive, bytes(path))
        self.c.rp_archive_release(archive)


@pytest.fixture(scope="module")
def files(libdir):
    return Files(libdir / "libreprise.so")


def noise(dtype, shape):
    """Random bits, so that every byte of every element counts."""
    generator = np.random.default_rng([DTYPES.index(dtype), *shape])
    content = generator.integers(
        2 if dtype.kind == "b" else 256, size=math.prod(shape) * dtype.itemsize, dtype="u1"
    )
    return content.view(dtype).reshape(shape)


def exactly(array):
    return array.dtype, array.shape, array.tobytes()


def each_exactly(tensors):
    return {name: exactly(array) for name, array in tensors.items()}


EVERY_TENSOR = {f"{dtype}{shape}": noise(dtype, shape) for shape in SHAPES for dtype in DTYPES}
ODD_NAMES = {name: noise(DTYPES[1], (i,)) for i, name in enumerate([*METADATA, "a.b/0", "dtype"])}


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)], ids=str)
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("byte_order", ["little", "big"])
def test_we_read_what_numpy_writes(files, tmp_path, version, order, byte_order):
    path = tmp_path / "a.npy"
    for dtype, shape in itertools.product(NPY_DTYPES, SHAPES):
        array = noise(dtype, shape)
        stored = array.astype(dtype.newbyteorder(byte_order), order=order)
        with path.open("wb") as file:
            np.lib.format.write_array(file, stored, version)
        assert exactly(files.load_npy(path)) == exactly(array)


def test_numpy_reads_and_maps_what_we_write(files, tmp_path):
    path = tmp_path / "a.npy"
    for dtype, shape in itertools.product(NPY_DTYPES, SHAPES):
        array = noise(dtype, shape)
        files.save_npy(path, array)
        assert exactly(np.load(path)) == exactly(array)
        assert exactly(np.load(path, mmap_mode="r")) == exactly(array)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros(2, "c8"), "'<c8' is not supported"),
        (np.zeros(2, "M8[s]"), "'<M8[s]' is not supported"),
        (np.array(["text"]), "'<U4' is not supported"),
        (np.array([None]), "'|O' is not supported"),
        (np.zeros(2, [("a", "f4")]), "structured dtypes"),
        (np.zeros((1,) * 9), "rank is above the limit of 8"),
    ],
)
def test_an_npy_file_that_holds_no_tensor_is_refused_with_the_cause(files, tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(RefusedError, match=r"a\.npy: .*" + re.escape(cause)):
        files.load_npy(tmp_path / "a.npy")


def test_an_npz_file_is_refused_with_the_cause(files, tmp_path):
    np.savez(tmp_path / "a.npz", x=np.zeros(3))
    with pytest.raises(RefusedError, match=r"a\.npz is not a \.npy file"):
        files.load_npy(tmp_path / "a.npz")


ARCHIVES = pytest.mark.parametrize(
    ("tensors", "metadata"),
    [(EVERY_TENSOR, {}), (ODD_NAMES, METADATA), ({}, METADATA), ({}, {})],
    ids=["every tensor", "odd names", "only metadata", "nothing"],
)


@ARCHIVES
def test_we_read_what_safetensors_writes(files, tmp_path, tensors, metadata):
    safetensors.numpy.save_file(tensors, tmp_path / "a", metadata or None)
    read, read_metadata = files.load_archive(tmp_path / "a", metadata)
    assert each_exactly(read) == each_exactly(tensors)
    assert read_metadata == metadata


@ARCHIVES
def test_safetensors_reads_what_we_write(files, tmp_path, tensors, metadata):
    files.save_archive(tmp_path / "a", tensors, metadata)
    assert each_exactly(safetensors.numpy.load_file(tmp_path / "a")) == each_exactly(tensors)
    with safetensors.safe_open(tmp_path / "a", "np") as file:
        assert (file.metadata() or {}) == metadata


def test_the_keys_of_a_header_may_come_in_any_order(files, tmp_path):
    tensors = {"a": noise(DTYPES[1], (3,)), "b": noise(DTYPES[-1], ()), "c": noise(DTYPES[2], (0,))}
    content = safetensors.numpy.save(tensors, {"k": "v"})
    end = 8 + struct.unpack_from("<Q", content)[0]
    for entries in itertools.permutations(json.loads(content[8:end]).items()):
        header = json.dumps(
            {key: dict(reversed(fields.items())) for key, fields in entries}
        ).encode()
        (tmp_path / "a").write_bytes(struct.pack("<Q", len(header)) + header + content[end:])
        assert each_exactly(safetensors.numpy.load_file(tmp_path / "a")) == each_exactly(tensors)
        read, metadata = files.load_archive(tmp_path / "a", ["k"])
        assert (each_exactly(read), metadata) == (each_exactly(tensors), {"k": "v"})


def test_a_safetensors_dtype_that_we_lack_is_refused_with_the_cause(files, tmp_path):
    safetensors.numpy.save_file({"z": np.zeros(2, "c8")}, tmp_path / "a")
    with pytest.raises(RefusedError, match='tensor "z": dtype C64 is not supported'):
        files.load_archive(tmp_path / "a")


@pytest.fixture(params=["--input", "--feed", "--inputs"])
def given(request, tmp_path):
    """Saves the inputs of the example's step, and gives the options that bind them."""

    def options(**arrays):
        if request.param == "--inputs":
            safetensors.numpy.save_file(arrays, tmp_path / "given")
            return ["--device=reference", f"--inputs={tmp_path}/given"]
        for name, array in arrays.items():
            np.save(tmp_path / name, array)
        return ["--device=reference"] + [f"{request.param}={n}={tmp_path}/{n}.npy" for n in arrays]

    return options


@pytest.mark.parametrize("labels", ["u1", "i2", "i8", "u8"])
def test_f64_and_integers_that_fit_are_converted(prefix, step, given, labels):
    options = given(x=np.array([[0.0, 1], [1, 0]]), y=np.array([1, 0], labels))
    assert second_loss(prefix / "bin/reprise", step, *options) == SECOND_LOSS


@pytest.mark.parametrize(
    ("x", "y", "name", "cause"),
    [
        (np.diag([1, 1e39]), [0, 1], "x", "element [1, 1] is 1e+39, which f32 cannot hold"),
        (np.eye(2), [0, 2**31], "y", "element [1] is 2147483648, which i32 cannot hold"),
        (np.eye(2, dtype="f2"), [0, 1], "x", "f16 is not converted to f32"),
        (np.eye(2, dtype="i8"), [0, 1], "x", "i64 is not converted to f32"),
        (np.eye(2), [0.0, 1.0], "y", "f64 is not converted to i32"),
        (np.eye(2), [False, True], "y", "bool is not converted to i32"),
    ],
)
def test_any_other_data_is_refused_with_the_cause(prefix, step, given, x, y, name, cause):
    errors = run(prefix / "bin/reprise", "run", step, *given(x=x, y=np.array(y)), code=1)
    assert f'input "{name}"' in errors
    assert cause in errors
