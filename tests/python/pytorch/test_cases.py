"""Mistakes that record/replay systems have shipped, as far as PyTorch's code can reach them."""

import math

import pytest
import torch
from torch import inf, nan, tensor
from torch.nn import functional
from twins import assert_close

import reprise
from reprise.torch import capture


def test_a_learning_rate_is_not_frozen(device):
    w = torch.ones((), requires_grad=True)
    optimizer = torch.optim.SGD([w], lr=1)

    def descend():
        optimizer.zero_grad()
        (w + 3).backward()
        optimizer.step()
        return w.detach()

    step = capture(descend, (), [optimizer], device=device)

    def at(rate):
        optimizer.param_groups[0]["lr"] = rate
        return step().item()

    assert [at(rate) for rate in (0.5, 0.25, 0.125)] == [0.5, 0.25, 0.125]
    before = reprise.stats(device)
    assert [at(rate) for rate in (0, 1, *(i / 1024 for i in range(1025)))][-1] == 0.125 - 513.5
    for counter in ("kernels_compiled", "plans_built"):
        assert reprise.stats(device)[counter] == before[counter]


def test_random_numbers_are_not_frozen(device):
    def drop(x):
        y = functional.dropout(x, 0.25)
        return y, torch.autograd.grad(y.sum(), x)[0]

    ones = torch.ones(1024, requires_grad=True)
    step, rounds = capture(drop, (ones,), device=device), []
    for _ in range(2):
        reprise.seed(3, device)
        rounds.append([step(ones) for _ in range(3)])
    assert_close(rounds[0], rounds[1], rtol=0, atol=0)
    assert len({tuple(y.tolist()) for y, _ in rounds[0]}) == 3
    for y, gradient in rounds[0]:
        assert_close([gradient, y.unique()], [y, tensor([0, 4 / 3])])
        assert 700 < y.count_nonzero() < 836


DRAWS = {
    "rand": (torch.rand_like, 0.5, 12**-0.5),
    "uniform": (lambda x: x.clone().uniform_(2, 5), 3.5, 3 * 12**-0.5),
    "normal": (lambda x: torch.normal(x, 3.0), 1, 3),
    "normal_": (lambda x: x.clone().normal_(2, 3), 2, 3),
    "exponential": (lambda x: x.clone().exponential_(2), 0.5, 0.5),
    "randint": (lambda x: torch.randint(2, 4, x.shape), 2.5, 0.5),
    "bernoulli": (lambda x: torch.bernoulli(x * 0.1), 0.1, 0.3),
    "native_dropout": (lambda x: torch.native_dropout(x, 0.2, True)[0], 1, 0.5),
    "multinomial": (lambda x: torch.multinomial(tensor([1.0, 0, 9]), len(x), True), 1.8, 0.6),
    "randperm": (lambda x: torch.randperm(len(x))[:5000] / len(x), 0.5, 12**-0.5),
}


@pytest.mark.parametrize("name", DRAWS)
def test_draws_have_their_distributions(name):
    function, mean, deviation = DRAWS[name]
    reprise.seed(0, "reference")
    drawn = capture(function, torch.ones(10_000), device="reference")(torch.ones(10_000)).float()
    assert [drawn.mean(), drawn.std()] == pytest.approx([mean, deviation], abs=deviation / 15)


def test_a_batch_size_is_not_frozen(device):
    for dynamic in ({"n": [(0, 0)]}, None):
        step = capture(torch.mean, torch.ones(2), dynamic=dynamic, device=device)
        assert step(tensor([1.0, 2, 3, 6])) == 3


def test_outputs_are_not_overwritten_and_may_be_fed_back(device):
    step = capture(torch.sum, torch.ones(2), device=device)
    assert [step(torch.full([2], float(n))) for n in (1, 2, 3)] == [2, 4, 6]
    shift = capture(lambda x: torch.cat([x[1:], tensor([10])]), torch.arange(3), device=device)
    assert shift(torch.arange(3)).tolist() == [1, 2, 10]
    assert shift(shift(torch.arange(3))).tolist() == [2, 10, 10]


def test_an_update_does_not_race_with_its_own_view(device):
    x = tensor([1, 2, 3, 4])
    step = capture(lambda: x.add_(x.flip(0)), (), [x], device=device)
    assert step().tolist() == [5, 5, 5, 5]


def test_overlapping_state_is_an_error():
    memory = torch.zeros(4)
    first, second = memory[:3], memory[2:]
    with pytest.raises(reprise.Unsupported, match="overlaps"):
        capture(lambda: first.add_(1).sum() + second, (), [first])


def test_numbers_at_the_edges(device):
    def function(rows, nans, empty, signed, divisors, halves, masked, large):
        return (
            rows @ torch.ones(2, 1) + 10,
            [torch.maximum(nans, nans.flip(0)), nans.relu(), nans.repeat(20).max()],
            empty.sum(1),
            [signed // divisors, signed % divisors, signed.div(divisors, rounding_mode="trunc")],
            halves.sum(),
            masked.softmax(0),
            functional.gelu(large, approximate="tanh"),
        )

    arguments = (
        tensor([[1.0, 2], [3, 4], [5, 6]]),
        tensor([nan, 1]),
        torch.ones(2, 0),
        tensor([-7, 7, -7, 7]),
        tensor([2, 2, -2, -2]),
        torch.ones(4096, dtype=torch.float16),
        tensor([-inf] * 70 + [0, 0]),
        tensor([11.0, 100, -14] * 7),
    )
    results = capture(function, arguments, device=device)(*arguments)
    assert_close(results, function(*arguments), equal_nan=True)


def test_division_by_zero_fails_one_step(device):
    least = tensor([-(2**31)], dtype=torch.int32)
    step = capture(lambda x, y: x // y, (least, least), device=device)
    with pytest.raises(reprise.Error, match=r"floordiv at test_cases.py:\d+.*division by zero"):
        step(least, least * 0)
    assert step(least, least.sign()) == least


def test_every_length_takes_a_bounded_number_of_compiles(device):
    step = capture(torch.sum, torch.ones(2), dynamic={"n": [(0, 0)]}, device=device)
    before = reprise.stats(device)["plans_built"]
    assert [step(torch.ones(n)).item() for n in (*range(513), 0)] == [*range(513), 0]
    assert reprise.stats(device)["plans_built"] - before <= 7


def test_a_bad_index_is_one_error_that_names_it(device):
    def function(x, at):
        x = x.gather(0, at)
        return math.prod(x + n for n in range(15))

    step = capture(function, (torch.ones(2), tensor([0])), device=device)
    with pytest.raises(reprise.Error, match=r"gather at test_cases.py:\d+") as caught:
        step(torch.ones(2), tensor([2]))
    assert str(caught.value).count("out of range") == 1
