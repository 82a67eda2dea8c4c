"""The declarations for ctypes say what the headers say."""

import ctypes
import subprocess

import pytest

from reprise import _api

CLASSES = {"f": 8, "d": 8, "z": 5, "P": 5}  # of __builtin_classify_type; any integer is 1


def class_of(ctype):
    if issubclass(ctype, ctypes.Structure):
        return 12
    code = getattr(ctype, "_type_", None)
    return CLASSES.get(code, 1) if isinstance(code, str) else 5  # an array decays


def claims_about_struct(name, struct):
    yield f"sizeof({name}) == {ctypes.sizeof(struct)}"
    for field, ctype in struct._fields_:
        member = f"(({name} *)0)->{field}"
        yield f"offsetof({name}, {field}) == {getattr(struct, field).offset}"
        yield f"sizeof({member}) == {ctypes.sizeof(ctype)}"
        if ctype is not ctypes.c_bool:
            yield f"__builtin_classify_type({member}) == {class_of(ctype)}"


def claims():
    yield f"RP_MAX_RANK == {_api.MAX_RANK} && RP_VARIES == {_api.VARIES}"
    for kind, prefix in _api.ENUMS.items():
        yield from (f"{prefix}{member.name} == {member.value}" for member in kind)
    for name, struct in _api.STRUCTS.items():
        yield from claims_about_struct(name, struct)
    for prototype, names in _api.PROTOTYPES.items():
        for name in names.split():
            yield f"__builtin_types_compatible_p(__typeof__(rp_{name}), {prototype})"
        result, parameters = _api.signature(name)
        for type_ in {result, *parameters} - {"void"}:
            yield f"sizeof({type_}) == {ctypes.sizeof(_api.ctype_of(type_))}"


def compile_claims(root, listed):
    lines = [f'_Static_assert({claim}, "{claim}");' for claim in listed]
    source = "\n".join(["#include <reprise/reprise.h>", *lines])
    command = ["cc", "-fsyntax-only", f"-I{root}/include", "-xc", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True, check=False)


def test_the_compiler_agrees_with_every_declaration(root):
    result = compile_claims(root, claims())
    assert result.returncode == 0, result.stderr


def test_the_compiler_would_notice_a_wrong_one(root, monkeypatch):
    monkeypatch.setitem(_api.PROTOTYPES, "rp_tensor *(rp_tensor *, float)", "dropout")
    assert "rp_dropout" in compile_claims(root, claims()).stderr


def test_the_library_has_every_function():
    for name in " ".join(_api.PROTOTYPES.values()).split():
        assert getattr(_api.c, name).argtypes is not None


def test_an_unknown_option_is_refused():
    with pytest.raises(TypeError, match="no option 'thread'"):
        _api.DeviceOptions(thread=1)
