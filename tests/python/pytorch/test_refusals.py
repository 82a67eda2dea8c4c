"""What cannot be captured raises, with the op and the user's line, and changes nothing."""

import contextlib

import numpy as np
import pytest
import torch
from torch import nn, optim
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from twins import assert_same_state, batch, follow, job, twins

import reprise
from reprise.torch import capture

WEIGHT = torch.ones(3)

REFUSED = [
    ("_local_scalar_dense.* in item", lambda x: x.sum().item()),
    ("in bool", lambda x: x if x.sum() > 0 else -x),
    ("in float", lambda x: x * float(WEIGHT[0])),
    ("tolist", lambda x: WEIGHT.tolist()),
    ("numpy", lambda x: x.numpy()),
    ("format", lambda x: f"{x.sum():.2f}"),
    ("equal", lambda x: torch.equal(x, -x)),
    ("nonzero", lambda x: x.nonzero() + 1),
    ("index", lambda x: x[x > 0]),
    ("lgamma", lambda x: x.lgamma() + 1),
    ("linalg_inv", lambda x: torch.linalg.inv(x.diag())),
    ("to_copy", lambda x: x.to(torch.complex64)),
    ("to_sparse", lambda x: x.to_sparse() * 2),
    ("view.dtype", lambda x: x.view(torch.int32)),
    ("view", lambda x: x.view(3, 1, 1, 1, 1, 1, 1, 1, 1)),
    ("randn.generator", lambda x: torch.randn(3, generator=torch.Generator())),
    ("add_", lambda x: WEIGHT[1:].add_(1)),
    ("unsqueeze_", lambda x: x.unsqueeze_(0)),
    ("tensor_split", lambda x: x.tensor_split(x.long())),
]


@pytest.mark.parametrize(("op", "function"), REFUSED)
def test_the_op_and_the_line_are_named(op, function):
    line = function.__code__.co_firstlineno
    with pytest.raises(reprise.Unsupported, match=rf"{op}.* at test_refusals\.py:{line}\b"):
        capture(function, torch.ones(3))
    assert (WEIGHT.tolist(), WEIGHT._version) == ([1, 1, 1], 0)


def test_a_refusal_counts_even_if_the_function_catches_it():
    def function(x):
        with contextlib.suppress(Exception):
            x = x * x.sum().item()
        return x

    assert issubclass(reprise.Unsupported, reprise.Error)
    with pytest.raises(reprise.Unsupported, match="item"):
        capture(function, torch.ones(3))


def test_the_users_own_mistake_is_pytorchs_error():
    with pytest.raises(RuntimeError, match="3"):
        capture(lambda x: x @ torch.ones(2, 2), torch.ones(1, 3))


@pytest.mark.parametrize("listed", [lambda of: [], lambda of: [of.model[0]], lambda of: [of.model]])
def test_what_is_trained_must_be_listed(listed):
    captured, eager = twins()
    with pytest.raises(reprise.Unsupported, match=r"Adam.step at twins.py:\d+: .*weight.*`state`"):
        captured.capture(batch(), state=listed(captured))
    follow(captured.step, eager)
    assert_same_state(captured, eager)


def test_another_optimizer_is_named():
    with pytest.raises(reprise.Unsupported, match=r"Adagrad\.step at twins"):
        job(make_optimizer=lambda model: optim.Adagrad(model.parameters())).capture(batch())


def test_a_scheduler_must_step_outside():
    captured = job()
    scheduler = optim.lr_scheduler.StepLR(captured.optimizer, 9)
    inner = captured.step
    captured.step = lambda x, y: (inner(x, y), scheduler.step())
    with pytest.raises(reprise.Unsupported, match="scheduler outside"):
        captured.capture(batch())


def test_dropout_cannot_be_recomputed():
    captured = job(
        loss_of=lambda m, x, y: checkpoint(functional.dropout, m(x), use_reentrant=False).sum()
    )
    with pytest.raises(reprise.Unsupported, match="checkpoint"):
        captured.capture(batch())


def test_a_seed_inside_would_not_repeat():
    torch.manual_seed(1)
    with pytest.raises(reprise.Unsupported, match=r"reprise\.seed"):
        capture(lambda: (torch.manual_seed(2), torch.rand(2))[1])
    assert torch.initial_seed() == 1


def test_strides_are_those_of_the_trace():
    step = capture(lambda x: x.as_strided([2], [2]), torch.ones(2, 2), device="reference")
    assert step(torch.arange(4.0).view(2, 2)).tolist() == [0, 2]
    with pytest.raises(reprise.Unsupported, match="not contiguous"):
        step(torch.ones(2, 2).T)


@pytest.mark.parametrize(
    "argument",
    [np.ones(2), torch.ones(2).to_sparse(), torch.ones(2, device="meta"), torch.ones(2) * 1j],
)
def test_arguments_that_have_no_slot(argument):
    step = capture(lambda x: x, torch.ones(2), device="reference")
    step(torch.ones(2))
    with pytest.raises(reprise.Unsupported, match="argument"):
        step(argument)


def test_a_lazy_module_has_no_shapes_yet():
    module = nn.LazyLinear(2)
    with pytest.raises(reprise.Unsupported, match="lazy"):
        capture(module, torch.ones(1, 3), [module])
