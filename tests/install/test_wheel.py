"""A wheel of the existing build, in an environment of its own."""

import os
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from installing import (
    BUILD,
    ROOT,
    SECOND_LOSS,
    VERSION,
    environment,
    make_missing,
    make_venv,
    python_loss,
    run,
    second_loss,
    serving,
)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(ROOT / "tools/package/wheel.sh", BUILD, folder, PYTHON=sys.executable)
    [file] = folder.glob(f"reprise-{VERSION}-py3-none-linux_*.whl")
    return file


@pytest.fixture(scope="module")
def home(wheel, tmp_path_factory):
    """The environment, which has only the wheel and NumPy."""
    folder = tmp_path_factory.mktemp("venv")
    run(*make_venv(folder), "--no-deps", "--no-index", "--no-compile", wheel)
    [site] = folder.glob("lib/*/site-packages")
    for part in Path(np.__file__).parents[1].glob("numpy*"):
        (site / part.name).symlink_to(part)
    return folder


def test_it_holds_the_package_one_library_and_every_module(wheel):
    source = ROOT / "tools/python"
    expected = {str(file.relative_to(source)) for file in source.rglob("*.py")}
    expected |= {f"reprise/_native/{m.relative_to(BUILD)}" for m in BUILD.glob("lib/reprise/*.so")}
    expected |= {"reprise/_native/lib/libreprise.so.0", "reprise/_native/bin/reprise"}
    with zipfile.ZipFile(wheel) as archive:
        files = {
            name for name in archive.namelist() if ".dist-info/" not in name and name[-1] != "/"
        }
    assert files >= expected | {"reprise/py.typed"}
    assert {name for name in files if "_native" in name} <= expected


def test_the_package_and_the_command_work_locally_and_with_each_other(home, step):
    assert python_loss(home, step, "cpu") == SECOND_LOSS
    assert second_loss(home / "bin/reprise", step) == SECOND_LOSS
    with serving(home / "bin/reprise") as server:
        assert python_loss(home, step, server) == SECOND_LOSS


def test_the_command_keeps_its_exit_code_and_its_signals(home, step):
    assert 'no command "walk"' in run(home / "bin/reprise", "walk", code=2)
    words = [home / "bin/reprise", "inspect", step]
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(words, stdout=writer, env=environment(), timeout=300, check=False)
    os.close(writer)
    assert done.returncode == -signal.SIGPIPE


def test_torch_compile_can_find_the_backend(home):
    script = """if True:
        from importlib.metadata import entry_points
        print(entry_points(group="torch_dynamo_backends")["reprise"].value)
    """
    assert run(home / "bin/python", "-c", script) == "reprise.torch.backend:compile_graph\n"


def test_all_missing_system_libraries_are_named_with_one_command(home, tmp_path):
    [library] = home.glob("lib/*/site-packages/reprise/_native/lib/libreprise.so.0")
    shutil.copy(library, tmp_path)
    try:
        make_missing(library, "libcrypto.so.3", "libcrypto.so.8")
        make_missing(library, "libsqlite3.so.0", "libsqlite3.so.7")
        make_missing(library, "libxxhash.so.0", "libxxhash.so.6")
        from_import = run(home / "bin/python", "-c", "import reprise", code=1)
        from_command = run(home / "bin/reprise", "devices", code=1)
    finally:
        shutil.copy(tmp_path / library.name, library)
    for errors in (from_import, from_command):
        assert "libcrypto.so.8, libsqlite3.so.7, libxxhash.so.6" in errors
        assert "sudo apt-get install libssl8 libsqlite3-7 libxxhash6" in errors
    assert "Traceback" not in from_command
