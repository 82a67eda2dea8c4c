"""pip builds Reprise from nothing, into new environments: tools/dev test-install --pip."""

import pytest
from installing import ROOT, SECOND_LOSS, make_venv, python_loss, run, second_loss, serving

NO_LLVM = {"CMAKE_ARGS": "-DLLVM_CONFIG=/bin/false"}


@pytest.mark.parametrize(
    "source", [[ROOT], [f"git+{ROOT.as_uri()}"], ["-e", ROOT]], ids=["folder", "git", "editable"]
)
def test_pip_gives_the_package_and_the_command(source, step, tmp_path):
    run(*make_venv(tmp_path), *source)
    assert python_loss(tmp_path, step, "cpu") == SECOND_LOSS
    assert second_loss(tmp_path / "bin/reprise", step) == SECOND_LOSS


def test_a_client_installs_without_llvm_but_only_when_asked_to(prefix, step, tmp_path):
    install = [*make_venv(tmp_path), ROOT]
    errors = run(*install, code=1, **NO_LLVM)
    assert "sudo apt-get install llvm-19-dev" in errors
    assert "REPRISE_LLVM=OFF pip install" in errors
    run(*install, REPRISE_LLVM="OFF", **NO_LLVM)
    with serving(prefix / "bin/reprise") as server:
        assert python_loss(tmp_path, step, server) == SECOND_LOSS
        assert second_loss(tmp_path / "bin/reprise", step, "--device", server) == SECOND_LOSS
    assert "this copy of Reprise is without LLVM" in python_loss(tmp_path, step, "cpu", code=1)
