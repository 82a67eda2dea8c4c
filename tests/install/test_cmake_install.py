"""An installed copy serves programs, the shell and man, without the checkout."""

import re
import shutil

import pytest
from installing import (
    BUILD,
    EXAMPLE,
    ROOT,
    SECOND_LOSS,
    VERSION,
    make_missing,
    run,
    second_loss,
    serving,
)


def test_an_example_builds_through_pkg_config(example, libdir):
    assert float(run(example, "cpu")) == SECOND_LOSS
    assert f"libreprise.so.0 => {libdir}/" in run("ldd", example)
    version = run("pkg-config", "--modversion", "reprise", PKG_CONFIG_PATH=libdir / "pkgconfig")
    assert version.strip() == VERSION


def test_an_example_builds_through_the_cmake_package(prefix, tmp_path):
    run("cmake", "-S", EXAMPLE, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    assert float(run(tmp_path / "example", "cpu")) == SECOND_LOSS
    assert f"libreprise.so.0 => {prefix}/" in run("ldd", tmp_path / "example")


def test_the_command_runs_on_the_installed_library(prefix, step):
    assert second_loss(prefix / "bin/reprise", step) == SECOND_LOSS
    assert f"libreprise.so.0 => {prefix}/" in run("ldd", prefix / "bin/reprise")


def test_the_library_is_versioned_and_has_every_module(libdir):
    assert (libdir / "libreprise.so").resolve().name == f"libreprise.so.{VERSION}"
    installed, built = (
        {module.name for module in folder.glob("reprise/*.so")}
        for folder in (libdir, BUILD / "lib")
    )
    assert installed == built


def test_without_libllvm_a_client_works_and_a_compile_names_the_package(prefix, step, tmp_path):
    client = shutil.copytree(prefix, tmp_path / "client", symlinks=True)
    [module] = client.rglob("llvm.so")
    needed = re.search(r"libLLVM\S*(?=\])", run("readelf", "-d", module))[0]
    missing = re.sub(r"\d\d", "99", needed, count=1)
    make_missing(module, needed, missing)
    with serving(prefix / "bin/reprise") as server:
        assert second_loss(client / "bin/reprise", step, "--device", server) == SECOND_LOSS
    errors = run(client / "bin/reprise", "run", step, code=1)
    assert missing in errors
    assert "apt-get install libllvm99" in errors


def test_configuring_names_all_that_is_missing_at_once(tmp_path):
    configure = ["cmake", "-S", ROOT, "-B", tmp_path, "-DREPRISE_TESTS=OFF"]
    errors = run(*configure, "-DLLVM_CONFIG=/bin/false", PKG_CONFIG_LIBDIR=tmp_path, code=1)
    [packages] = re.findall(r"sudo apt-get install (.*)", errors)
    assert {"libjansson-dev", "libwebsockets-dev", "llvm-19-dev"} <= set(packages.split())
    assert "-DREPRISE_LLVM=OFF" in errors
    run(*configure, "-DLLVM_CONFIG=/bin/false", "-DREPRISE_LLVM=OFF")


def listed(text, heading):
    """The entries of a list in a help text, each with its words a single space apart."""
    lines = re.search(rf"^{heading}:\n((  .*\n)+)", text, re.MULTILINE)[1].splitlines()
    return [" ".join(line.split()) for line in lines]


@pytest.fixture(scope="module")
def options(prefix):
    """Those of each command."""
    command = prefix / "bin/reprise"
    names = [entry.split()[0] for entry in listed(run(command, "--help"), "commands")]
    return {name: listed(run(command, name, "--help"), "options") for name in names}


def test_the_man_page_has_every_option_under_its_command(prefix, options):
    page = prefix / "share/man/man1/reprise.1"
    # Lines too long to be broken, and any warning as a failure.
    render = 'groff -man -ww -Tascii -P-cbou -rLL=1000n "$0" 2>&1'
    text = run("sh", "-c", render, page)
    assert "warning:" not in text
    parts = re.split(r"^([A-Z][A-Z -]*)$", text, flags=re.MULTILINE)[1:]
    sections = {
        title: " ".join(body.split()) for title, body in zip(parts[::2], parts[1::2], strict=True)
    }
    for command, entries in options.items():
        for entry in entries:
            assert entry in sections[f"REPRISE {command.upper()}"]
    assert "REPRISE_THREADS Threads of the cpu device" in sections["ENVIRONMENT"]


def complete(prefix, *words):
    script = """
        source "$0"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        $(complete -p reprise | sed 's/.*-F //; s/ .*//') "$1" "${@: -1}" "${@: -2:1}"
        echo "${COMPREPLY[@]}"
    """
    completion = prefix / "share/bash-completion/completions/reprise"
    return run("bash", "-c", script, completion, prefix / "bin/reprise", *words).split()


def test_completion_offers_every_command_and_option(prefix, options):
    assert complete(prefix, "") == [*options, "--help", "--version"]
    for command, entries in options.items():
        assert complete(prefix, command, "-") == [e.split()[0] for e in entries] + ["--help"]


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["cache", "pr"], ["prune"]),
        (["run", "step.rpg", "--json", "--save"], ["--save-state"]),
        (["run", "--device", "ref"], ["reference"]),
        (["run", "--device", "=", "ref"], ["reference"]),
        (["run", "--state", ""], []),
        (["run", ""], []),
        (["walk", "--"], []),
    ],
)
def test_completion_follows_the_words_before(prefix, words, offered):
    assert complete(prefix, *words) == offered
