"""The backend of torch.compile."""

import tomllib

import pytest
import torch
from torch import nn
from torch._dynamo.backends import registry
from twins import assert_close, assert_same_state, follow, job

import reprise
from reprise.torch.backend import compile_graph


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


def model():
    layers = nn.Linear(4, 8, bias=False), nn.BatchNorm1d(8), nn.GELU(), nn.LayerNorm(8)
    return nn.Sequential(*layers, nn.Linear(8, 3))


def test_both_passes_run_on_the_device(device):
    def loss_of(model, x, y):
        return nn.functional.cross_entropy(model(x), y)

    compiled = torch.compile(loss_of, backend=compile_graph, options={"device": device})
    captured, eager = job(model, loss_of=compiled), job(model)
    runs = reprise.stats(device)["runs"]
    for size in (6, 5, 9):
        follow(captured.step, eager, [size], size=size)
    assert reprise.stats(device)["runs"] == runs + 6
    assert_same_state(captured, eager, atol=1e-5)


def test_results_have_pytorchs_strides():
    def function(x, w):
        y = (x.T * 2).T.view(-1)
        return x[1:].T, (x @ w).T, y[2:], y.sum().expand(3)

    arguments = torch.randn(3, 4), torch.randn(5, 4).T.requires_grad_()
    for dynamic in (False, True):
        results = torch.compile(function, backend=compile_graph, dynamic=dynamic)(*arguments)
        assert_close(results, function(*arguments), check_stride=True)


def test_an_op_that_is_not_covered_is_named_with_its_line():
    compiled = torch.compile(lambda x: x.lgamma(), backend=compile_graph)
    with pytest.raises(reprise.Unsupported, match=r"lgamma.* at test_compile.py:\d+"):
        compiled(torch.ones(2))


def test_the_name_is_found_through_the_entry_point(root, tmp_path, monkeypatch):
    groups = tomllib.loads((root / "pyproject.toml").read_text())["project"]["entry-points"]
    (installed := tmp_path / "reprise-0.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: reprise\nVersion: 0\n")
    lines = [f"[{name}]\nreprise = {group['reprise']}\n" for name, group in groups.items()]
    (installed / "entry_points.txt").write_text("".join(lines))
    monkeypatch.syspath_prepend(tmp_path)
    registry._discover_entrypoint_backends.__wrapped__()
    runs = reprise.stats()["runs"]
    assert torch.compile(lambda x: x * 2, backend="reprise")(torch.ones(2)).tolist() == [2, 2]
    assert reprise.stats()["runs"] == runs + 1
