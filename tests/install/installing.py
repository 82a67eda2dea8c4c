"""What the tests of installations share."""

import contextlib
import json
import math
import os
import re
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("REPRISE_BUILD", "build")
EXAMPLE = ROOT / "tests/install/example"
VERSION = re.search(r"reprise VERSION ([\d.]+)", (ROOT / "CMakeLists.txt").read_text())[1]

# The example's first step puts each label's logit 0.5 above the other.
SECOND_LOSS = pytest.approx(math.log(1 + math.exp(-0.5)), abs=1e-6)


def environment(**more):
    """One with no way back to the checkout."""
    hidden = ("PYTHONPATH", "LD_LIBRARY_PATH", "REPRISE_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    return kept | {"REPRISE_CACHE": "off"} | {name: str(value) for name, value in more.items()}


def run(*words, code=0, **variables):
    """Gives the output of a program that succeeds, or the errors of one that exits with `code`."""
    done = subprocess.run(
        [str(word) for word in words],
        cwd="/",
        env=environment(**variables),
        capture_output=True,
        text=True,
        timeout=1200,
        check=False,
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done.stderr if code else done.stdout


def second_loss(command, step, *options):
    output = run(command, "run", step, "--steps=2", "--json", *options)
    return json.loads(output)["outputs"]["loss"]


@contextlib.contextmanager
def serving(command):
    """Gives the address of a server."""
    words = [command, "serve", "--listen=127.0.0.1:0"]
    with subprocess.Popen(words, env=environment(), stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()
    assert server.returncode == 0


def make_missing(file, library, missing):
    """Makes a binary ask for a library that no system has, in place of one that it needs."""
    content = file.read_bytes()
    assert library.encode() in content
    assert len(library) == len(missing)
    file.write_bytes(content.replace(library.encode(), missing.encode()))


def make_venv(folder):
    """An environment without pip or any package; gives the words that install into it."""
    venv.create(folder, symlinks=True)
    return [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--quiet"]


def python_loss(folder, step, device, code=0):
    """Replays the example's step twice through the package in that environment."""
    script = """if True:
        import sys, numpy, reprise
        step = reprise.load(sys.argv[1], device=sys.argv[2])
        for _ in range(2):
            loss = step(x=numpy.eye(2), y=numpy.arange(2))["loss"]
        [library] = {line.split()[-1] for line in open("/proc/self/maps") if "libreprise" in line}
        assert library.startswith(sys.prefix), library
        print(float(loss))
    """
    result = run(folder / "bin/python", "-c", script, step, device, code=code)
    return result if code else float(result)
