"""A captured training step does what the eager one does."""

import copy
import functools

import pytest
import torch
from torch import nn, optim
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from twins import Counted, assert_close, assert_same_state, batch, follow, job, mlp, twins

import reprise
from reprise.torch import capture

OPTIMIZERS = [
    functools.partial(optim.SGD, lr=0.1),
    functools.partial(optim.SGD, lr=0.1, momentum=0.9, dampening=0.3, weight_decay=0.1),
    functools.partial(optim.SGD, lr=0.1, momentum=0.8, nesterov=True, maximize=True, foreach=True),
    functools.partial(optim.Adam, lr=0.01, betas=(0.8, 0.9), eps=1e-3, weight_decay=0.1),
    functools.partial(optim.Adam, lr=torch.tensor(0.01), betas=(0.5, 0.1), amsgrad=True),
    functools.partial(optim.AdamW, lr=0.01, weight_decay=0.5, fused=True),
    functools.partial(optim.RMSprop, lr=0.01),
    functools.partial(optim.RMSprop, alpha=0.8, momentum=0.5, centered=True, weight_decay=0.1),
]


@pytest.mark.parametrize("resumed", [False, True])
@pytest.mark.parametrize("make", OPTIMIZERS)
def test_optimizers_follow_pytorch_and_hand_back_to_it(make, resumed):
    captured, eager = twins(make_optimizer=lambda model: make(model.parameters()), max_norm=0.5)
    follow(captured.step, eager, range(2) if resumed else [])
    step = captured.capture(batch())
    follow(step, eager)
    step.pull()
    assert_close(*([p.grad for p in each.model.parameters()] for each in (captured, eager)))
    follow(captured.step, eager)
    assert_same_state(captured, eager)


def test_capturing_takes_no_step_and_patches_nothing():
    captured = job(lambda: nn.Sequential(mlp(), nn.BatchNorm1d(3), nn.Dropout()))
    places = torch, torch.Tensor, functional, nn.Module, optim.Adam, optim.Optimizer

    def look():
        tensors = [*captured.model.parameters(), *captured.model.buffers()]
        return (
            [(x.tolist(), x._version, x.grad, x.data_ptr()) for x in tensors],
            torch.get_rng_state().tolist(),
            copy.deepcopy(captured.optimizer.state_dict()),
            [{k: v for k, v in vars(place).items() if callable(v)} for place in places],
            list(vars(captured.optimizer)),
            len(nn.modules.module._global_forward_pre_hooks),
            torch.backends.mkldnn.enabled,
        )

    before = look()
    step = captured.capture(batch())
    assert look() == before
    step.pull()
    assert look() == before


def test_python_runs_once_and_hyperparameters_compile_nothing(device):
    def two_groups(model):
        groups = [{"params": model[0].parameters()}, {"params": model[2].parameters(), "eps": 0.1}]
        return optim.AdamW(groups, weight_decay=0)

    captured, eager = twins(make_optimizer=two_groups)
    captured.step = Counted(captured.step)
    step = captured.capture(batch(), device=device)
    schedulers = [
        optim.lr_scheduler.OneCycleLR(each.optimizer, [0.1, 0.02], total_steps=8)
        for each in (captured, eager)
    ]
    compiled = []
    for seed in range(6):
        follow(step, eager, [seed])
        for scheduler in schedulers:
            scheduler.step()
            scheduler.optimizer.param_groups[1]["weight_decay"] = seed / 10
        compiled.append(reprise.stats(device)["kernels_compiled"])
    assert_same_state(captured, eager)
    assert captured.step.count == 1
    assert compiled == compiled[:1] * 6


def test_a_rate_may_be_read_and_set_inside():
    captured, eager = twins()

    def with_rate(of):
        def step(x, y, rate):
            before = of.optimizer.param_groups[0]["lr"]
            of.optimizer.param_groups[0]["lr"] = rate / 2
            return of.step(x, y), before * 2

        return step

    step = capture(with_rate(captured), (*batch(), 0.1), [captured.model, captured.optimizer])
    for rate in (0.1, 0.5, 0.0):
        captured.optimizer.param_groups[0]["lr"] = eager.optimizer.param_groups[0]["lr"] = rate + 1
        assert_close(step(*batch(), rate), with_rate(eager)(*batch(), rate))
    assert_same_state(captured, eager)


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.frozen, self.unused = (nn.Linear(4, 4) for _ in range(4))
        self.second.weight = self.first.weight
        self.frozen.requires_grad_(False)

    def forward(self, x):
        return self.second(self.frozen(self.first(x).tanh()).relu_())


def test_tied_frozen_and_unused_weights():
    captured, eager = twins(
        Tied, lambda model: optim.AdamW(model.parameters(), 0.01, weight_decay=1)
    )
    step = captured.capture(batch())
    follow(step, eager)
    for each in (captured, eager):
        each.model.frozen.requires_grad_(True)
    follow(step, eager)
    assert_same_state(captured, eager)
    assert captured.model.unused.weight.grad is None


def test_batch_norm_follows_the_mode():
    captured, eager = twins(lambda: nn.Sequential(nn.Linear(4, 3, bias=False), nn.BatchNorm1d(3)))
    captured.step = Counted(captured.step)
    step = captured.capture(batch(), dynamic={"batch": [(0, 0), (1, 0)]})
    for training, size in ((True, 5), (False, 3), (True, 9), (False, 4)):
        captured.model.train(training)
        eager.model.train(training)
        follow(step, eager, size=size)
    assert_same_state(captured, eager)
    assert captured.step.count == 2


def test_bf16_autocast():
    def loss_of(model, x, y):
        with torch.autocast("cpu", torch.bfloat16):
            logits = model(x)
            assert logits.dtype == torch.bfloat16
            return functional.cross_entropy(logits, y)

    captured, eager = twins(
        make_optimizer=lambda m: optim.SGD(m.parameters(), 0.5), loss_of=loss_of
    )
    step = captured.capture(batch(), device="cpu")
    assert "bf16" in str(step.graph)
    for seed in range(3):
        assert_close(step(*batch(seed)), eager.step(*batch(seed)), rtol=1e-2)
    assert_same_state(captured, eager, atol=5e-3)


def test_autocast_round_the_call_counts():
    model, x = mlp(), batch()[0]
    step = capture(model, (x,), device="reference")
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(step(x), model(x), atol=1e-2)
    assert_close(step(x), model(x))


class Twice(torch.autograd.Function):
    @staticmethod
    def forward(context, x, weight):
        context.save_for_backward(x)
        return x @ weight.T

    @staticmethod
    def backward(context, gradient):
        return None, 2 * gradient.T @ context.saved_tensors[0]


def penalised(model, x, y):
    x = x.clone().requires_grad_()
    (slope,) = torch.autograd.grad(model(x).logsumexp(1).sum(), x, create_graph=True)
    return slope.square().sum() + model(x).mean()


@pytest.mark.parametrize(
    "loss_of",
    [
        lambda model, x, y: Twice.apply(x, model[0].weight).square().mean(),
        lambda model, x, y: checkpoint(model, x, use_reentrant=False).square().mean(),
        lambda model, x, y: functional.cross_entropy(
            model(x), y, ignore_index=1, label_smoothing=0.1
        ),
        penalised,
    ],
)
def test_autograd_is_pytorchs(loss_of):
    captured, eager = twins(loss_of=loss_of)
    step = captured.capture(batch())
    follow(step, eager)
    assert_same_state(captured, eager)


class Sequence(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTM(4, 4), nn.GRU(4, 4)
        self.encoder = nn.TransformerEncoderLayer(4, 2, 8, dropout=0)
        self.head = nn.utils.parametrizations.weight_norm(nn.Linear(4, 3))

    def forward(self, x):
        return self.head(self.encoder(self.gru(self.lstm(x.view(2, -1, 4))[0])[0])).flatten(0, 1)


def test_recurrent_and_attention_layers():
    captured, eager = twins(Sequence, lambda model: optim.SGD(model.parameters(), 0.1))
    step = captured.capture(batch())
    follow(step, eager)
    assert_same_state(captured, eager)


def test_a_closure_and_an_optimizers_hooks():
    captured, eager = twins()
    for each in (captured, eager):
        each.optimizer.register_step_post_hook(
            lambda o, *_: o.param_groups[0]["params"][0].data.mul_(0.9)
        )

        def step(x, y, of=each):
            def closure():
                of.optimizer.zero_grad(set_to_none=False)
                loss = functional.cross_entropy(of.model(x), y)
                loss.backward()
                return loss

            return of.optimizer.step(closure)

        each.step = step
    step = captured.capture(batch())
    follow(step, eager)
    assert_same_state(captured, eager)


def test_an_update_by_hand():
    def by_hand(of, average):
        def step(x, y):
            of.model.zero_grad()
            loss = functional.cross_entropy(of.model(x), y)
            loss.backward()
            first, second, *rest = of.model.parameters()
            first.data = first.data - 0.1 * first.grad
            second.grad = second.grad.sign()
            with torch.no_grad():
                torch._foreach_add_([second, *rest], [p.grad for p in [second, *rest]], alpha=-0.1)
                average.lerp_(of.model.state_dict()["0.weight"], 0.5)
            return loss

        return step

    (captured, eager), averages = twins(), [torch.zeros(8, 4) for _ in range(2)]
    eager.step = by_hand(eager, averages[1])
    step = capture(by_hand(captured, averages[0]), batch(), [captured.model, averages[0]])
    follow(step, eager)
    step.pull()
    assert_close(averages[0], averages[1])
    assert_same_state(captured, eager)


def test_a_buffer_that_is_assigned_to_is_state():
    class Total(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(()))

        def forward(self, x):
            self.total = self.total + x
            self.latest = x * 2
            return self.total

    module = Total()
    step = capture(module, (torch.ones(()),), [module], device="reference")
    assert [step(torch.tensor(x)).item() for x in (1.0, 2.0, 4.0)] == [1, 3, 7]
    assert module.state_dict()["total"] == 7
    assert not hasattr(module, "latest")


@pytest.mark.parametrize("clears", ["inside", "outside", "before"])
def test_four_micro_batches_accumulate(device, clears):
    def halves(of):
        def accumulate(x, y):
            loss = functional.cross_entropy(of.model(x), y) / 4
            loss.backward()
            return loss

        def update():
            norm = nn.utils.clip_grad_norm_(of.model.parameters(), 0.2)
            of.optimizer.step()
            if clears == "inside":
                of.optimizer.zero_grad()
            return norm

        return Counted(accumulate), Counted(update)

    captured, eager = twins()
    state, own, expected = [captured.model, captured.optimizer], halves(captured), halves(eager)
    accumulate = capture(own[0], batch(), state, device=device)
    update = capture(own[1], (), state, device=device)
    counts = [each.count for each in own]
    for seed in range(12):
        if seed % 4 == 0 and clears != "inside":
            for each in (captured, eager):
                each.optimizer.zero_grad(set_to_none=clears == "outside")
        assert_close(accumulate(*batch(seed)), expected[0](*batch(seed)))
        if seed % 4 == 3:
            assert_close(update(), expected[1]())
            if clears == "before":
                update.pull()
    assert_same_state(captured, eager)
    assert [each.count for each in own] == counts


def test_an_update_without_gradients_changes_nothing():
    captured, eager = twins(make_optimizer=lambda m: optim.AdamW(m.parameters(), weight_decay=9))
    update = capture(captured.optimizer.step, (), [captured.model, captured.optimizer])
    update()
    assert_same_state(captured, eager, rtol=0, atol=0)


def test_gradients_may_be_cleared_last():
    captured, eager = twins()
    for each in (captured, eager):

        def step(x, y, of=each):
            loss = functional.cross_entropy(of.model(x), y)
            loss.backward()
            of.optimizer.step()
            of.optimizer.zero_grad()
            return loss

        each.step = step
        each.model(batch()[0]).sum().backward()
    step = captured.capture(batch())
    follow(step, eager)
    assert_same_state(captured, eager)
    assert not any(name.endswith(".grad") for name in step.graph.state)


def test_a_step_may_freeze_and_thaw_weights():
    """As a GAN's does, to train two parts in turn."""
    captured, eager = twins()
    for each in (captured, eager):

        def step(x, y, of=each, inner=each.step):
            of.model[0].requires_grad_(False)
            first = inner(x, y)
            of.model[0].weight.requires_grad = True
            return first + inner(x, y)

        each.step = step
    step = captured.capture(batch())
    assert all(p.requires_grad and p.grad is None for p in captured.model.parameters())
    follow(step, eager)
    assert_same_state(captured, eager)
