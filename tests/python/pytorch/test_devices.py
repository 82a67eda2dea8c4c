"""Several devices split each batch, and average their gradients."""

import pytest
import torch
from torch import nn
from torch.nn import functional
from twins import assert_close, assert_same_state, batch, follow, job, twins

import reprise
from reprise.torch import capture

TWO = ["cpu", "cpu"]
BATCH = {"batch": [(0, 0), (1, 0)]}


@pytest.mark.parametrize(("devices", "dynamic"), [(TWO, None), (["reference"] * 3, BATCH)])
def test_training_follows_that_on_the_whole_batch(devices, dynamic):
    captured, eager = twins(max_norm=0.1)
    step = captured.capture(batch(), device=devices, dynamic=dynamic)
    evaluate = capture(captured.model, batch()[:1], [captured.model], device=devices)
    for size in (6, 12, 7, 3, 1):
        follow(step, eager, size=size)
        x, y = batch(9, size)
        assert_close(evaluate(x), eager.model(x))
        assert_close(step.submit(x, y).result(), eager.step(x, y))
        assert_same_state(captured, eager)


@pytest.mark.parametrize("check_finite", [False, True])
def test_bad_data_on_one_device_fails_the_step_on_all(check_finite):
    captured, eager = twins()
    step, (x, y) = captured.capture(batch(), device=TWO, check_finite=check_finite), batch()
    last = torch.tensor(5)
    bad = (x.index_fill(0, last, torch.nan), y) if check_finite else (x, y.index_fill(0, last, 3))
    for seeds in ([], [0]):
        follow(step, eager, seeds)
        with pytest.raises(reprise.Error, match="finite" if check_finite else "rank 1.*of range"):
            step(*bad)
    follow(step, eager)
    assert_same_state(captured, eager)


def test_gradients_accumulate():
    captured, eager = twins()
    state = [captured.model, captured.optimizer]

    def accumulate(of):
        return lambda x, y: functional.cross_entropy(of.model(x), y).backward()

    first = capture(accumulate(captured), batch(), state, device=TWO)
    update = capture(captured.optimizer.step, (), state, device=TWO)
    for seed in range(2):
        first(*batch(seed))
        accumulate(eager)(*batch(seed))
    update()
    eager.optimizer.step()
    assert_same_state(captured, eager)


def test_running_statistics_are_averaged():
    norm, x = nn.BatchNorm1d(4, momentum=1.0), batch()[0]
    step = capture(norm, (x,), [norm], device=TWO)
    assert_close(step(x)[3:], functional.batch_norm(x[3:], None, None, training=True))
    step.pull()
    assert_close(
        [norm.running_mean, norm.running_var], [x.mean(0), (x[:3].var(0) + x[3:].var(0)) / 2]
    )


@pytest.mark.parametrize("function", [torch.argmax, lambda x: x.sum(0), lambda x: x.add_(1)])
def test_what_has_no_way_to_be_put_together_is_refused(function):
    with pytest.raises(reprise.Unsupported, match="several devices"):
        capture(function, batch(size=8)[:1], device=TWO)


def test_arguments_must_agree_on_the_batch():
    with pytest.raises(reprise.Error, match='6 in "x" and 4 in "y"'):
        job().capture((batch()[0], batch(size=4)[1]), device=TWO)
