"""The README's two examples, as they are printed."""

import json
import re
import subprocess
import sys

import pytest


def block(root, language):
    return re.search(rf"```{language}\n(.*?)```", (root / "README.md").read_text(), re.DOTALL)[1]


def check_trains_and_saves(root, folder, command):
    printed = subprocess.check_output(command, cwd=folder, text=True)
    losses = [float(line) for line in printed.splitlines()]
    assert losses[-1] < losses[0] / 2
    command = [root / "build/bin/reprise", "run", "step.rpg", "--json"]
    (loss,) = json.loads(subprocess.check_output(command, cwd=folder))["outputs"].values()
    assert loss == pytest.approx(losses[-1], rel=0.5)


def test_the_pytorch_example(root, tmp_path):
    check_trains_and_saves(root, tmp_path, [sys.executable, "-c", block(root, "python")])


def test_the_c_example(root, tmp_path):
    (tmp_path / "train.c").write_text(block(root, "c"))
    line = re.search(r"`(cc train\.c [^`]*)`", (root / "README.md").read_text())[1]
    for name in ("include", "build"):
        (tmp_path / name).symlink_to(root / name)
    subprocess.run(f"{line} -Wall -Werror", shell=True, cwd=tmp_path, check=True)
    check_trains_and_saves(root, tmp_path, ["./a.out"])
