"""State between the host, the device, other captures and files."""

import copy
import gc
import json
import pickle
import re
import subprocess

import pytest
import torch
from torch import nn
from torch.nn import functional
from twins import assert_close, assert_same_state, batch, follow, job, mlp, twins

import reprise
from reprise.torch import capture


def test_evaluation_sees_the_trained_weights_without_a_pull(device):
    captured, eager = twins(lambda: nn.Sequential(nn.Linear(4, 3, bias=False), nn.BatchNorm1d(3)))
    start, x = captured.model[0].weight.detach().clone(), batch(9)[0]

    def evaluator(model):
        @torch.inference_mode()
        def evaluate(x):
            model.eval()
            logits = model(x)
            model.train()
            return logits

        return evaluate

    evaluate = capture(evaluator(captured.model), (x,), [captured.model], device=device)
    step = captured.capture(batch(), device=device)
    unlisted = capture(evaluator(captured.model), (x,), device=device)
    for seed in range(3):
        follow(step, eager, [seed])
        with torch.no_grad():
            assert_close([evaluate(x), unlisted(x)], [evaluator(eager.model)(x)] * 2)
    assert torch.equal(captured.model[0].weight, start)
    assert not any(slot.updated for slot in evaluate.graph.state.values())
    evaluate.pull()
    assert_close(captured.model[0].weight, eager.model[0].weight)
    follow(step, eager)


def test_state_dict_pulls_first_and_training_goes_on(device):
    captured, eager = twins()
    step = captured.capture(batch(), device=device)
    for part in (lambda of: of.model, lambda of: of.model[2]):
        follow(step, eager)
        assert_close(part(captured).state_dict(), part(eager).state_dict())
    follow(step, eager)
    assert_close(*(each.optimizer.state_dict()["state"] for each in (captured, eager)))
    assert_close(pickle.loads(pickle.dumps(captured.model)).state_dict(), eager.model.state_dict())


def reload_optimizer(of):
    saved = copy.deepcopy(of.optimizer.state_dict())
    saved["state"][0]["exp_avg"] += 1
    of.optimizer.load_state_dict(saved)


CHANGES = {
    "in place": lambda of: nn.init.constant_(of.model[0].bias, 0.5),
    "through data": lambda of: of.model[0].weight.data[3, 1].add_(1),
    "through numpy": lambda of: of.model[0].weight.detach().numpy().fill(0.25),
    "new data": lambda of: setattr(of.model[0].bias, "data", torch.ones(8)),
    "new parameter": lambda of: setattr(of.model[2], "bias", nn.Parameter(torch.ones(3))),
    "an eager step": lambda of: of.step(*batch(7)),
    "a checkpoint": lambda of: of.model.load_state_dict(job().model.state_dict()),
    "the optimizer's checkpoint": reload_optimizer,
    "a cleared optimizer": lambda of: of.optimizer.state.clear(),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_on_the_host_raises_until_it_is_pushed(name):
    captured, eager = twins()
    step = captured.capture(batch())
    evaluate = capture(captured.model, batch()[:1], [captured.model], device="reference")
    follow(step, eager)
    step.pull()
    for each in (captured, eager):
        CHANGES[name](each)
    for _ in range(2):
        with pytest.raises(reprise.Error, match=r"push\(\).*pull\(\)"):
            step(*batch())
    step.push()
    follow(step, eager)
    assert_close(evaluate(batch()[0]), eager.model(batch()[0]))
    assert_same_state(captured, eager)


@pytest.mark.parametrize("name", [name for name in CHANGES if name != "new parameter"])
def test_a_pull_takes_a_change_on_the_host_back(name):
    captured, eager = twins()
    step = captured.capture(batch())
    follow(step, eager)
    CHANGES[name](captured)
    with pytest.raises(reprise.Error, match="changed on the host"):
        step(*batch())
    step.pull()
    follow(step, eager)
    assert_same_state(captured, eager)


def test_reading_on_the_host_is_no_change():
    captured, eager = twins()
    step = captured.capture(batch())
    follow(step, eager)
    for parameter in captured.model.parameters():
        assert parameter.data_ptr()
        assert parameter.detach().numpy().any()
    captured.model(batch()[0])
    follow(step, eager)


def test_a_new_dtype_is_pushed_too():
    model, x = mlp(), batch()[0]
    step = capture(model, (x,), [model], device="reference")
    model.double()
    with pytest.raises(reprise.Error, match=r"push\(\)"):
        step(x.double())
    step.push()
    assert_close(step(x.double()), model(x.double()), rtol=1e-12, atol=1e-12)


def test_an_unlisted_tensor_is_read_only_state():
    table = torch.arange(4.0)
    step = capture(lambda x: x * table[1:].sum() + torch.tensor([1.0, 2.0]), torch.ones(2))
    assert step(torch.ones(2)).tolist() == [7, 8]
    assert [slot.updated for slot in step.graph.state.values()] == [False, False]
    table[1] = 2
    with pytest.raises(reprise.Error, match=r"push\(\)"):
        step(torch.ones(2))
    step.push()
    assert step(torch.ones(2)).tolist() == [8, 9]


def test_each_device_has_a_copy_of_its_own():
    count = torch.zeros(())
    first, second = (
        capture(lambda: count.add_(1), (), [count], device=d) for d in ("cpu", "reference")
    )
    assert [first().item(), first().item(), second().item()] == [1, 2, 1]
    first.pull()
    with pytest.raises(reprise.Error, match="changed on the host"):
        second()


def test_a_step_that_is_dropped_leaves_its_state_on_the_host_and_frees_the_device(device):
    captured, eager = twins()
    gc.collect()
    before = reprise.stats(device)["live_bytes"]
    step = captured.capture(batch(), device=device)
    follow(step, eager)
    assert reprise.stats(device)["live_bytes"] > before
    del step
    gc.collect()
    assert reprise.stats(device)["live_bytes"] == before
    assert_close(list(captured.model.parameters()), list(eager.model.parameters()))
    assert not captured.model._state_dict_pre_hooks


@pytest.mark.parametrize("seeds", [[], [0, 1]])
def test_a_bad_label_costs_one_step(device, seeds):
    captured, eager = twins()
    step, (x, y) = captured.capture(batch(), device=device), batch()
    follow(step, eager, seeds)
    with pytest.raises(reprise.Error, match=r"cross_entropy at twins.py:\d+.* out of range"):
        step(x, y + 3)
    assert_same_state(captured, eager)
    follow(step, eager)


def test_a_failure_is_raised_even_if_no_result_shows_it(device):
    total = torch.zeros(3)

    def count(at):
        total.index_add_(0, at, torch.ones(1))
        return at + 1

    step = capture(count, torch.tensor([0]), [total], device=device)
    with pytest.raises(reprise.Error, match="out of range"):
        step(torch.tensor([3]))
    assert step(torch.tensor([2])) == 3
    step.pull()
    assert total.tolist() == [0, 0, 1]


def test_check_finite_keeps_the_old_state(device):
    captured, eager = twins(
        loss_of=lambda model, x, y: model(x).sum() * (x[0, 0] - y[0]).abs().sqrt()
    )
    step, (x, y) = captured.capture(batch(), device=device, check_finite=True), batch()
    follow(step, eager)
    with pytest.raises(reprise.Error, match='output "out0" would not be finite'):
        step(x * torch.nan, y)
    captured.optimizer.param_groups[0]["lr"] = 1e300
    with pytest.raises(reprise.Error, match=r'state "0\.weight" would not be finite'):
        step(x, y)
    captured.optimizer.param_groups[0]["lr"] = 1e-2
    follow(step, eager)
    assert_same_state(captured, eager)


def test_submitted_steps_have_their_own_results(device):
    captured, eager = twins()
    step, (x, y) = captured.capture(batch(), device=device), batch()
    expected = [eager.step(x + shift, y) for shift in range(3)]
    futures = [step.submit(x, y)]
    failed = step.submit(x, y + 3)
    futures += [step.submit(x.add_(1), y) for _ in range(2)]
    assert_close([future.result() for future in reversed(futures)], expected[::-1])
    with pytest.raises(reprise.Error, match="out of range"):
        failed.result()
    assert_same_state(captured, eager)


def test_a_saved_step_runs_without_pytorch(root, tmp_path):
    captured, eager = twins()
    step = captured.capture(batch(size=1), dynamic={"batch": [(0, 0), (1, 0)]}, device="cpu")
    follow(step, eager)
    step.save(tmp_path / "example.rpg")
    step.save(tmp_path / "step.rpg", inputs=batch(5, size=9))
    assert reprise.load(tmp_path / "example.rpg").read("x").shape == (1, 4)
    loaded = reprise.load(tmp_path / "step.rpg")
    graph = loaded.graph
    assert (list(graph.inputs), list(graph.outputs), graph.dims) == (
        ["x", "y"],
        ["out0"],
        ["batch"],
    )
    assert {*captured.model.state_dict(), "0.bias.exp_avg"} <= set(graph.state)
    command = [root / "build/bin/reprise", "run", tmp_path / "step.rpg", "--json"]
    ran = json.loads(subprocess.check_output(command))
    expected = eager.step(*batch(5, size=9)).item()
    assert ran["graph_id"] == step.graph_id == loaded.graph_id
    assert [ran["outputs"]["out0"], loaded()["out0"]] == pytest.approx([expected] * 2, rel=1e-4)
    x, y = batch(6, size=2)
    assert loaded(x=x.numpy(), y=y.numpy())["out0"] == pytest.approx(
        eager.step(x, y).item(), rel=1e-4
    )


def test_the_graph_id_depends_on_neither_the_weights_nor_the_optimizers_progress():
    fresh, resumed = twins()
    resumed.step(*batch())
    assert fresh.capture(batch()).graph_id == resumed.capture(batch(1)).graph_id


def test_modules_with_the_same_keys_get_different_names():
    student, teacher = mlp(), mlp()
    step = capture(
        lambda x: functional.mse_loss(student(x), teacher(x)), batch()[:1], [student, teacher]
    )
    assert set(step.graph.state) == {p + k for p in ("", "state1.") for k in student.state_dict()}


def test_a_profile_names_modules_and_lines(device):
    captured, eager = twins(
        lambda: nn.ModuleDict({"body": mlp()}), loss_of=lambda m, x, y: m.body(x).sum()
    )
    step = captured.capture(batch(), device=device)
    profile = step.profile(*batch(), steps=3, roofline=False)
    labels = " ".join(op for kernel in profile["kernels"] for op in kernel["ops"])
    for wanted in (
        r"linear at test_state.py:\d+ \(body.2\)",
        r"linear.grad at test_state.py:\d+ \(body.0\)",
    ):
        assert re.search(wanted, labels), labels
    assert "Adam.step at twins.py" in labels
    assert profile["step_ms"] > 0
    follow(step, eager)


def test_a_long_run_of_like_calls_still_notices_every_difference():
    """Such calls take a shortcut, which has checks of its own."""
    captured, eager = twins(lambda: nn.Sequential(nn.Linear(4, 3, bias=False), nn.BatchNorm1d(3)))
    step, (x, y) = captured.capture(batch()), batch()
    changes = [
        lambda of: of.optimizer.param_groups[0].update(lr=0.1),
        lambda of: of.optimizer.param_groups[0].update(maximize=True),
        lambda of: of.optimizer.zero_grad(),
        lambda of: of.model[1].eval(),
        lambda of: of.model[1].bias.requires_grad_(False),
    ]
    for change in changes:
        follow(step, eager, range(4))
        assert step._state.shortcut
        change(captured)
        change(eager)
    for other in (x.T.contiguous().T, torch._neg_view(x), x):
        follow(step, eager)
        assert_close(step(other, y), eager.step(other, y))
    with pytest.raises(reprise.Error, match="out of range"):
        step(x, y + 3)
    with torch.no_grad(), pytest.raises(RuntimeError, match="does not require grad"):
        step(x, y)
    assert_same_state(captured, eager)
    follow(step, eager)
    captured.model[1].running_mean.data.zero_()
    with pytest.raises(reprise.Error, match="changed on the host"):
        step(x, y)
