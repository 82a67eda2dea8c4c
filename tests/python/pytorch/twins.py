"""One set-up twice: one to be captured, and one to run eagerly and say what is right."""

import dataclasses
from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional

import reprise.torch


@dataclasses.dataclass
class Job:
    model: nn.Module
    optimizer: torch.optim.Optimizer
    step: Callable

    def capture(self, example, **options):
        options = {"device": "reference", "state": [self.model, self.optimizer], **options}
        return reprise.torch.capture(self.step, example, **options)


def mlp():
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))


def adam(model):
    return torch.optim.Adam(model.parameters(), 1e-2)


def job(make_model=mlp, make_optimizer=adam, loss_of=None, max_norm=None):
    torch.manual_seed(0)
    model = make_model()
    optimizer = make_optimizer(model)

    def step(x, y):
        optimizer.zero_grad()
        loss = loss_of(model, x, y) if loss_of else functional.cross_entropy(model(x), y)
        loss.backward()
        if max_norm:
            nn.utils.clip_grad_norm_(model.parameters(), max_norm)
        optimizer.step()
        return loss

    return Job(model, optimizer, step)


def twins(*arguments, **options):
    return job(*arguments, **options), job(*arguments, **options)


def batch(seed=0, size=6):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(size, 4, generator=generator), torch.randint(3, (size,), generator=generator)


def assert_close(actual, expected, **limits):
    torch.testing.assert_close(actual, expected, **{"rtol": 1e-4, "atol": 1e-6, **limits})


def assert_same_state(captured, eager, **limits):
    assert_close(captured.model.state_dict(), eager.model.state_dict(), **limits)
    states = (each.optimizer.state_dict()["state"] for each in (captured, eager))
    assert_close(*states, **limits)


def follow(step, eager, seeds=range(3), **options):
    for seed in seeds:
        assert_close(step(*batch(seed, **options)), eager.step(*batch(seed, **options)))


class Counted:
    """Counts the runs of a function's Python."""

    def __init__(self, function):
        self.function, self.count, self.__wrapped__ = function, 0, function

    def __call__(self, *args, **kwargs):
        self.count += 1
        return self.function(*args, **kwargs)
