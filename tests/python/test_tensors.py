"""Tensors on a device, and their ops."""

import copy
import gc
import operator
import threading

import numpy as np
import pytest

import reprise
from reprise import ops

A = np.arange(1, 25, dtype=np.float32).reshape(2, 3, 4) / 4


def on_reference(values, dtype=None):
    return reprise.tensor(values, "reference", dtype)


@pytest.mark.parametrize("dtype", ["?", "u1", "u8", "i2", ">i4", "f2", "f4", ">f8"])
def test_arrays_of_any_layout_go_in_and_out(device, dtype):
    for array in (A.astype(dtype).T, A.astype(dtype)[1, 2, 3], np.empty((2, 0), dtype)):
        result = np.asarray(reprise.tensor(array, device))
        assert (result.shape, result.dtype.name) == (array.shape, array.dtype.name)
        assert np.array_equal(result, array)


def test_dlpack_goes_in_and_out_as_copies(device):
    source = A.copy()
    x = reprise.from_dlpack(source[:, ::2], device)
    source[:] = 0
    assert np.array_equal(np.from_dlpack(x), A[:, ::2])


def test_bf16_rounds_to_even_and_reads_as_f32():
    x = on_reference([1 + 2**-8, 1 + 3 * 2**-8, np.nan, -np.inf], "bf16")
    assert x.dtype == "bf16"
    np.testing.assert_array_equal(x.numpy(), np.float32([1, 1 + 2**-6, np.nan, -np.inf]))


@pytest.mark.parametrize(
    "name",
    ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "le", "gt", "ge", "eq", "ne"],
)
def test_operators_follow_numpy(name):
    apply, x, row = getattr(operator, name), on_reference(A), A[0, 1]
    np.testing.assert_allclose(apply(x, on_reference(row)).numpy(), apply(A, row), rtol=1e-6)
    np.testing.assert_allclose(apply(x, 1.5).numpy(), apply(A, 1.5), rtol=1e-6)
    np.testing.assert_allclose(apply(np.float32(2), x).numpy(), apply(2, A), rtol=1e-6)


def test_integers_stay_exact():
    x = on_reference([-7, 7])
    assert (x + (2**60 + 1)).numpy().tolist() == [2**60 - 6, 2**60 + 8]
    assert (~x & 5 | 1 << abs(x)).numpy().tolist() == [132, 128]
    with pytest.raises(reprise.Error, match=r"0\.5"):
        x * 0.5
    with pytest.raises(reprise.Error, match="does not fit"):
        ops.sum(x, 2**32)


@pytest.mark.parametrize(
    "key", [1, (-1, None), (..., slice(None, None, -2)), (slice(5, 9), 0), (0, ..., slice(-9, 3))]
)
def test_indexing_follows_numpy(key):
    assert np.array_equal(on_reference(A)[key].numpy(), A[key])


def windows(a):
    return np.lib.stride_tricks.sliding_window_view(a, 2, -1)


def centred(a):
    return a - a.mean(-1, keepdims=True)


OPS = {
    "var": (lambda x: ops.var(x, (0, 2), keep=True), A.var((0, 2), ddof=1, keepdims=True)),
    "argmax": (ops.argmax, 23),
    "concat": (lambda x: ops.concat(ops.split(x, 2, [1, 3])[::-1], 2), np.roll(A, -1, 2)),
    "stack": (lambda x: ops.stack(list(x), 1), A.swapaxes(0, 1)),
    "topk": (lambda x: ops.topk(x, 2)[0], A[..., :1:-1]),
    "clamp": (lambda x: ops.clamp(x, high=2), A.clip(max=2)),
    "where": (lambda x: ops.where(x > 2, x, -1), np.where(A > 2, A, -1)),
    "pad": (lambda x: ops.pad(x[0, 0], 0, 1, -1, 9), [9, 0.25, 0.5, 0.75]),
    "linear": (lambda x: ops.linear(x, x[0], x[0, :, 0]), A @ A[0].T + A[0, :, 0]),
    "conv": (
        lambda x: ops.conv(x, x[:1, :, :2], stride=2),
        np.einsum("ncij,fcj->nfi", windows(A)[:, :, ::2], A[:1, :, :2]),
    ),
    "max_pool": (lambda x: ops.max_pool(x, [2], stride=1), A[..., 1:]),
    "avg_pool": (lambda x: ops.avg_pool(x, [2]), windows(A)[:, :, ::2].mean(-1)),
    "layer_norm": (lambda x: ops.layer_norm(x, epsilon=0), centred(A) / A.std(-1)[..., None]),
    "attention": (lambda x: ops.attention(x, x, x, causal=True, scale=0)[:, 1], A[:, :2].mean(1)),
    "scatter": (
        lambda x: ops.scatter(x[0, 0], 0, on_reference([3, 3]), x[0, 0, :2], "add"),
        [0.25, 0.5, 0.75, 1.75],
    ),
}


@pytest.mark.parametrize("name", OPS)
def test_ops_pass_their_arguments_on(name):
    function, expected = OPS[name]
    np.testing.assert_allclose(function(on_reference(A)).numpy(), expected, rtol=1e-5)


def test_a_scope_is_one_run_and_keeps_what_is_still_named(device):
    w = reprise.tensor(np.float32([3, 4]), device)
    for expected in (12.5, 8):
        runs = reprise.stats(device)["runs"]
        with w.device.scope():
            loss = (w * w).sum() / 2
            clipped, norm = ops.clip_grad_norm(reprise.grads(loss, [w]), 1)
            ops.sgd(clipped, [w], 1)
        assert reprise.stats(device)["runs"] == runs + 1
        assert (loss.item(), norm.item() ** 2 / 2) == pytest.approx((expected, expected))


def test_adam_and_backpropagate():
    w = on_reference(np.float32([3, -4]))
    with w.device.scope():
        (gradient,) = ops.backpropagate(w * w, w, [w])
        ops.adamw((w * w).sum(), [w], 0.5, weight_decay=1)
    assert gradient.numpy().tolist() == [18, 32]
    assert w.numpy() == pytest.approx([1, -1.5])
    with pytest.raises(reprise.Error, match="scope"):
        reprise.grad(w.sum(), w)


def test_the_results_of_a_failed_scope_cannot_be_used():
    x = on_reference(A)
    with pytest.raises(reprise.Error, match="matmul at test_tensors"), x.device.scope():
        y = x + 1
        x @ x
    with pytest.raises(reprise.Error, match="has ended"):
        y.numpy()
    assert (x + 1).sum().item() == (A + 1).sum()


def test_a_scopes_results_belong_to_its_thread():
    x, errors = on_reference(A), []

    def use(y):
        with pytest.raises(reprise.Error, match="another thread") as caught:
            y + 1
        errors.append(caught)

    with x.device.scope():
        thread = threading.Thread(target=use, args=(x + 1,))
        thread.start()
        thread.join()
    assert errors


def test_memory_goes_with_its_tensor():
    device = reprise.device("cpu", separate=True)
    gc.collect()
    before = device.stats()["live_bytes"]
    x = reprise.tensor(A, device)
    assert device.stats()["live_bytes"] == before + A.nbytes
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.copy(x)
    with pytest.raises(reprise.Error, match="separate sessions"):
        x + x.to("cpu")
    del x
    gc.collect()
    assert device.stats()["live_bytes"] == before


def test_what_has_no_dtype_or_too_many_axes_is_unsupported():
    for array in (np.array(1j), np.array("text"), np.zeros([1] * 9)):
        with pytest.raises(reprise.Unsupported):
            reprise.tensor(array)
