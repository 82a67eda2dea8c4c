"""The table of ATen ops. opinfo.py has the whole sweep; this runs a fixed slice of it."""

import opinfo
import pytest
import torch
from torch._decomp import decomposition_table
from torch.nn import functional
from twins import assert_close

from reprise.torch import capture
from reprise.torch.aten import table

# Every tenth entry, and those whose rules are long.
SLICE = sorted(
    {*[name for name in opinfo.ENTRIES if not name.startswith("jiterator")][::10]}
    | {f"nn.functional.{name}" for name in ("max_pool2d", "adaptive_max_pool2d", "avg_pool2d")}
    | {f"nn.functional.{name}" for name in ("conv_transpose2d", "batch_norm", "group_norm")}
    | {f"nn.functional.{name}" for name in ("cross_entropy", "embedding", "pad.reflect")}
    | {
        "__getitem__",
        "as_strided",
        "scatter_reduce.mean",
        "masked_scatter",
        "searchsorted",
        "cdist",
    }
)
REFUSED = {
    "fft.fftn",
    "fft.ihfft",
    "frexp",
    "linalg.ldl_factor",
    "linalg.qr",
    "linalg.solve",
    "linalg.tensorinv",
    "logcumsumexp",
    "mvlgamma.mvlgamma_p_1",
    "ormqr",
    "special.chebyshev_polynomial_u",
    "special.modified_bessel_k1",
}


@pytest.mark.parametrize("name", SLICE)
def test_an_entry_of_opinfo(name):
    verdict, details = opinfo.run_entry(name, "reference", most_samples=3)
    assert verdict == ("unsupported" if name in REFUSED else "pass"), details


def test_the_sweep_would_notice_a_wrong_gradient(monkeypatch):
    monkeypatch.setattr(table.RULES["tanh_backward"], "lower", lambda b, gradient, y: gradient * y)
    assert opinfo.run_entry("tanh", "reference")[0] == "fail"


def overloads():
    names = (name.removeprefix("aten::") for name in torch._C._dispatch_get_all_op_names())
    for name, _, overload in (name.partition(".") for name in names if "::" not in name):
        yield getattr(getattr(torch.ops.aten, name), overload or "default")


def test_every_rule_is_that_of_an_op():
    found = {id(table.find(op)) for op in overloads()}
    assert [name for name, rule in table.RULES.items() if id(rule) not in found] == []


def test_the_core_ops_are_covered():
    def is_covered(op):
        return table.find(op) or op in decomposition_table or op._can_decompose()

    core = [op for op in overloads() if torch.Tag.core in op.tags and not op._schema.is_mutable]
    missing = {op._opname for op in core if not is_covered(op) and not op._opname.startswith("sym")}
    # F.embedding_bag does not go through its op.
    assert missing == {"_embedding_bag", "_fft_r2c", "_local_scalar_dense", "nonzero"}


def integers(x, y):
    x, small = x - 3, y.to(torch.uint8)
    return (
        *(x / y, x * 2.5, x**2, x % -y, x.fmod(y), x >> 1, x + True, small - 9, small > -1),
        *((x > 0) + (y > 2), (x > 0).sum(), small.cumsum(0), x.clamp(-1.5, 1), x.sqrt().isnan()),
        *(x + torch.tensor(2**40), x.long() + 2**60, torch.where(x > 0, x, 0.5), x.max(), x @ y),
    )


def halves(x, y):
    x = x.bfloat16() / 7
    return x * 0.3, x + y, x * y.double().sum(), x.half() + x, x.mean(), x.softmax(0), x < 0.1428


def puts(x, y):
    grid = (x.outer(y) / 4).repeat(2, 1, 1).requires_grad_()
    changed = grid.clone()
    changed[:, y - 4, 1] = grid[0, :, 0]
    changed[y[:2] - 1, :, x[:2]] += 1
    changed[:, x > 2] = -1
    bags = functional.embedding_bag(x.long(), grid[0], torch.tensor([0, 2, 2]), mode="mean")
    return changed, bags, torch.autograd.grad(changed.square().sum() + bags.sum(), grid)[0]


@pytest.mark.parametrize("function", [integers, halves, puts])
def test_what_the_f32_samples_leave_out(function):
    x, y = torch.arange(6, dtype=torch.int32), torch.arange(1, 7, dtype=torch.int32)
    for actual, expected in zip(capture(function, (x, y))(x, y), function(x, y), strict=True):
        assert_close(actual, expected, rtol=None, atol=None)
