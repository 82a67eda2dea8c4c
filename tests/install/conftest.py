import shlex

import pytest
from installing import BUILD, EXAMPLE, run


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """What `cmake --install` makes of the build, since moved to another place."""
    folder = tmp_path_factory.mktemp("cmake")
    run("cmake", "--install", BUILD, "--prefix", folder / "first", "--strip")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture(scope="session")
def libdir(prefix):
    [library] = prefix.rglob("libreprise.so")
    return library.parent


@pytest.fixture(scope="session")
def example(libdir, tmp_path_factory):
    """The example, built with the flags that pkg-config gives."""
    program = tmp_path_factory.mktemp("example") / "example"
    flags = run("pkg-config", "--cflags", "--libs", "reprise", PKG_CONFIG_PATH=libdir / "pkgconfig")
    options = ["-Wall", "-Werror", f"-Wl,-rpath,{libdir}"]
    run("cc", EXAMPLE / "example.c", "-o", program, *options, *shlex.split(flags))
    return program


@pytest.fixture(scope="session")
def step(example):
    """The example's graph file, with its untrained state and its batch."""
    path = example.with_name("step.rpg")
    run(example, "reference", path)
    return path
