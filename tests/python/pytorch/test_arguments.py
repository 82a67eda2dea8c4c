"""Arguments and results, and when a call takes a new capture."""

import collections
import dataclasses
import math

import numpy as np
import pytest
import torch
from torch.nn import functional
from twins import Counted, assert_close

import reprise
import reprise.torch

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass
class Box:
    content: torch.Tensor
    label: str


def capture(function, example, **options):
    return reprise.torch.capture(function, example, device="reference", **options)


def numbers(*shape):
    return torch.arange(math.prod(shape), dtype=torch.float32).reshape(shape).sin()


def test_arguments_and_results_nest():
    def function(batch, boxes, *, scale):
        total = batch["ids"].first * scale + boxes[0].content
        return {"total": total, "more": [Box(total.T, boxes[0].label), None, 3]}, total.max(0)

    def arguments(x):
        return {"batch": {"ids": Pair(x, 5)}, "boxes": [Box(x + 1, "a")], "scale": 2.0}

    step = capture(function, arguments(numbers(2, 3)))
    given = arguments(numbers(3, 4).T[::2])
    (results, maxima), (expected, expected_maxima) = step(**given), function(**given)
    assert_close([results["total"], maxima.indices], [expected["total"], expected_maxima.indices])
    assert_close(results["more"][0].content, expected["more"][0].content)
    assert [results["more"][0].label, *results["more"][1:]] == ["a", None, 3]
    assert list(step.graph.inputs) == ["batch.ids.0", "boxes.0.content"]
    assert list(step.graph.outputs) == ["total", "more.0.content", "out2", "out3"]


def test_names_and_positions_are_the_same_call():
    function = Counted(lambda x, y: x - y)
    step = capture(function, (numbers(2), numbers(2)))
    assert step(y=torch.ones(2), x=torch.zeros(2)).tolist() == [-1, -1]
    assert function.count == 1


@pytest.mark.parametrize("dtype", [torch.bool, torch.int16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("shape", [(), (2, 0), (3,), (5000, 8)])
def test_results_are_ordinary_tensors_of_their_own(dtype, shape):
    x = (numbers(*shape) * 9).to(dtype)
    step = capture(lambda x: x, x)
    results = [step(x), step(x), step(torch.zeros_like(x))]
    assert_close(results, [x, x, torch.zeros_like(x)], rtol=0, atol=0)


def scramble(x, y):
    x[0] += 1
    x.T[1].mul_(x[:, 2])
    x.diagonal().zero_()
    x.view(-1)[5:7] = y
    x.chunk(2, 1)[1].unsqueeze(0).neg_()
    x[x > 0.5] = 9
    z = x.clone()
    row = z[1]
    z.t_().add_(1)
    return row, torch.mul(z, 2, out=torch.empty(0))


def test_an_argument_that_is_changed_is_written_back():
    step = capture(scramble, (numbers(3, 4), numbers(2)))
    memory = numbers(4, 6)
    expected = memory[:, ::2].T.contiguous()
    assert_close(step(memory[:, ::2].T, numbers(2)), scramble(expected, numbers(2)))
    assert_close([memory[:, ::2].T, memory[:, 1::2]], [expected, numbers(4, 6)[:, 1::2]])
    with pytest.raises(reprise.Unsupported, match="overlaps"):
        step(expected, expected[0, :2])


def test_gradients_pass_through_changes_in_place_and_reach_arguments():
    def function(x):
        y = x * 2
        y[:, 1].mul_(3)
        y.view(-1)[:2].tanh_()
        y.square().sum().backward()

    x, expected = numbers(2, 3).requires_grad_(), numbers(2, 3).requires_grad_()
    step = capture(function, (x,))
    assert x.grad is None
    for _ in range(2):
        assert step(x) is function(expected)
        assert_close(x.grad, expected.grad)


def test_listed_state_may_be_an_argument():
    total = torch.zeros(())
    step = capture(lambda into, x: into.add_(x) * 1, (total, 1.0), state=[total])
    assert [step(total, x).item() for x in (1.0, 2.0)] == [1, 3]


def with_floats(x, a, b):
    x = x.clone().requires_grad_()
    y = torch.add(x * a, x, alpha=b).clamp(min=-a) / (1 + a * a) + (b - x) ** 2 + torch.tensor(a)
    return y, torch.autograd.grad(y.sum(), x)[0], torch.full_like(x, a).lerp(x, b), a / 2


def test_floats_are_scalar_slots():
    function = Counted(with_floats)
    step = capture(function, (numbers(4), 1.0, 0.5))
    for floats in ((0.0, 2.0), (0.1, -2.5), (np.float64(1e-30), 0.0), (1e30, 3.0)):
        assert_close(step(numbers(4), *floats), with_floats(numbers(4), *floats), equal_nan=True)
    assert function.count == 1
    assert list(step.graph.scalars) == ["a", "b"]


@pytest.mark.parametrize(
    ("function", "captures"),
    [
        (lambda x, a: x * math.exp(a), 3),
        (lambda x, a: x + 1 if a > 0.2 else x, 2),
        (lambda x, a: functional.layer_norm(x, [4], eps=a), 3),
        (lambda x, a: functional.cross_entropy(x, x.argmax(), label_smoothing=a), 3),
        (lambda x, a: x[: int(a * 10)], 3),
        (lambda x, a: x * a if isinstance(2 * a, float) else x, 1),
        # The first attempt at each of these meets code that takes only real floats.
        (lambda x, a: x * np.sqrt(a), 6),
    ],
)
def test_a_float_that_is_inspected_takes_a_new_capture(function, captures):
    counted = Counted(function)
    step = capture(counted, (numbers(4), 0.1))
    for a in (0.1, 1 / 3, 0.4, 1 / 3, 0.1):
        assert_close(step(numbers(4), a), function(numbers(4), a))
    assert counted.count == captures


def test_other_changes_take_a_new_capture_on_the_same_state_up_to_a_limit():
    calls = torch.zeros((), dtype=torch.int64)

    def function(x, power, name):
        calls.add_(1)
        return getattr(x, name)() ** power

    counted = Counted(function)
    step = capture(counted, (numbers(2), 1, "sum"), state=[calls], max_variants=6)
    x = numbers(3) + 2
    cases = [(x[:2], 1, "sum"), (x[:2], True, "sum"), (x[:2], 2, "sum"), (x[:2], 2, "prod")]
    for x_, power, name in 2 * [*cases, (x, 2, "prod"), (x.double(), 2, "prod")]:
        assert_close(step(x_, power, name), getattr(x_, name)() ** power)
    with pytest.raises(reprise.Error, match="max_variants is 6"):
        step(x, 3, "sum")
    step.pull()
    assert (counted.count, calls.item()) == (6, 12)


def with_dims(x, mask):
    batch, time, _ = x.shape
    x = x + torch.arange(time).unsqueeze(1) + torch.ones(time, time).tril() @ x
    shifted = torch.cat([x[:, 1:], x[:, -1:] * 0], 1).masked_fill(mask.unsqueeze(-1), 1)
    padded = functional.pad(x, (0, 0, 2, 0))[:, time - 1 :]
    return shifted.reshape(batch * time, -1).sum(0) / batch, padded.mean(1), batch * time


def test_declared_dims_vary_in_one_graph():
    def example(batch, time):
        return numbers(batch, time, 3), numbers(batch, time) > 0

    function = Counted(with_dims)
    dims = {"batch": [(0, 0), ("mask", 0)], "time": [(0, 1), (1, -1)]}
    step = capture(function, example(3, 3), dynamic=dims)
    for sizes in ((3, 3), (2, 7), (5, 4)):
        assert_close(step(*example(*sizes)), with_dims(*example(*sizes)))
    assert function.count == 1
    for sizes in ((1, 5), (1, 4), (4, 1), (1, 1)):
        assert_close(step(*example(*sizes)), with_dims(*example(*sizes)))
    with pytest.raises(reprise.Error, match='dim "batch" is 2 in "x" and 3 in "mask"'):
        step(numbers(2, 3, 3), example(3, 3)[1])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.sum() / len(x),
        lambda x: x.sum() if x.shape[0] > 3 else x.prod(),
        lambda x: x[:3] * 2,
        lambda x: x.squeeze() * x.shape[0] ** -0.5,
        lambda x: sum(x.unbind()),
        lambda x: x[x.shape[0] // 2 :: 2],
    ],
)
@pytest.mark.parametrize("first", [1, 4])
def test_what_python_makes_of_a_dim_is_never_frozen(function, first):
    step = capture(function, numbers(first), dynamic={"n": [(0, 0)]})
    for size in (2, 5, 1, 4, 3):
        assert_close(step(numbers(size) + 2), function(numbers(size) + 2))


def test_a_dim_on_a_container_is_on_all_its_tensors():
    function = Counted(lambda batch: batch["x"].sum(1) * batch["y"])
    step = capture(function, ({"x": numbers(2, 3), "y": numbers(2)},), dynamic={"n": [(0, 0)]})
    assert step({"x": torch.ones(3, 3), "y": torch.ones(3)}).tolist() == [3, 3, 3]
    assert function.count == 1
    with pytest.raises(reprise.Error, match="argument 1 has no tensor"):
        capture(function, ({"x": numbers(2, 3)},), dynamic={"n": [(1, 0)]})
