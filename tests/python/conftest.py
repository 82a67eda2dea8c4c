"""The tests use the package and the build of this checkout."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
os.environ["PYTHONPATH"] = str(ROOT / "tools" / "python")
os.environ.setdefault("REPRISE_CACHE", "off")
sys.path.insert(0, os.environ["PYTHONPATH"])


@contextlib.contextmanager
def serving():
    """Gives the process of a new server, and its URL."""
    command = [ROOT / "build/bin/reprise", "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.kill()


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def server():
    with serving() as (_, url):
        yield url


@pytest.fixture
def own_server():
    """One that the test may stop or kill."""
    with serving() as started:
        yield started


@pytest.fixture(params=["cpu", "remote"])
def device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue("server")
