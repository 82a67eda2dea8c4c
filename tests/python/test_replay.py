"""Explicit capture and replay, with NumPy alone."""

import json
import math
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import reprise
from reprise import ops

X = np.full((3, 4), 0.5, np.float32)
Y = np.array([1, 1, 1])


def classifier():
    capture = reprise.Capture()
    batch = capture.dim("batch")
    x = capture.input("x", "f32", [batch, 4])
    y = capture.input("y", np.int64, [batch])
    w = capture.state("w", "f32", [4, 2], initial=0)
    with capture.named("head"):
        loss = ops.cross_entropy(x @ w, y)
    capture.update(w, w - capture.scalar("lr") * reprise.grad(loss, w))
    capture.output("loss", loss)
    return capture.end()


def test_a_classifier_learns(device):
    step = reprise.Replay(classifier(), device)
    assert step(x=X, y=Y, lr=1)["loss"] == pytest.approx(math.log(2))
    # The rows have length 1, so the step puts the label's logit 1 above the other.
    assert step(x=X[:2], y=Y[:2])["loss"] == pytest.approx(math.log(1 + math.exp(-1)))


def test_a_graph_describes_its_slots():
    graph = classifier()
    assert graph.inputs["x"] == reprise.Slot("f32", (None, 4), False)
    assert graph.state["w"].updated
    assert (graph.dims, list(graph.scalars), list(graph.outputs)) == (["batch"], ["lr"], ["loss"])
    assert graph.id == classifier().id
    assert len(bytes.fromhex(graph.id)) == 16
    assert "matmul" in str(graph)


def test_a_mistake_raises_at_once_with_its_line_and_ends_the_capture():
    capture = reprise.Capture()
    x = capture.input("x", "f32", [2, 3])
    line = sys._getframe().f_lineno + 2
    with pytest.raises(reprise.Error, match=rf"matmul at test_replay.py:{line}: .*3 is not 2"):
        x @ x
    with pytest.raises(reprise.Error, match="has ended"):
        x + 1


def test_values_do_not_outlive_or_leave_their_capture():
    first, second = reprise.Capture(), reprise.Capture()
    x = first.input("x", "f32", [])
    with pytest.raises(reprise.Error, match="two captures"):
        x + second.input("x", "f32", [])
    with pytest.raises(reprise.Error, match="no content"):
        x.numpy()
    first.end()
    with pytest.raises(reprise.Error, match="has ended"):
        second.output("x", x)


def test_dims_and_ranges_go_into_slices():
    capture = reprise.Capture()
    n = capture.dim("n")
    x = capture.input("x", "i64", [n])
    capture.output("steps", x[1:] - x[:-1])
    capture.output("window", x[capture.range("at", 2)] * n)
    capture.output("odd", x[1::2])
    outputs = reprise.Replay(capture.end(), "reference")(x=[1, 2, 4, 8, 16], at=2)
    assert {name: array.tolist() for name, array in outputs.items()} == {
        "steps": [1, 2, 4, 8],
        "window": [20, 40],
        "odd": [2, 8],
    }


def test_a_bad_label_costs_one_step(device):
    step = reprise.Replay(classifier(), device)
    with pytest.raises(reprise.Error, match=r"cross_entropy at test_replay.py:\d+ \(head\).* 7 "):
        step(x=X, y=[1, 7, 1], lr=1)
    assert step(y=Y)["loss"] == pytest.approx(math.log(2))


def test_a_failure_that_no_output_needs_is_raised_too(device):
    capture = reprise.Capture()
    divisor = capture.input("divisor", "i64", [])
    count = capture.state("count", "i64", [], initial=8)
    capture.update(count, count // divisor)
    capture.output("before", count)
    step = reprise.Replay(capture.end(), device)
    with pytest.raises(reprise.Error, match="division by zero"):
        step(divisor=0)
    assert step(divisor=2)["before"] == 8


def test_wrong_bindings_are_named():
    step = reprise.Replay(classifier(), "reference")
    with pytest.raises(reprise.Error, match='"z"'):
        step(z=X)
    with pytest.raises(reprise.Error, match=r'input "x".*f32\[batch, 4\]'):
        step(x=X.T)
    with pytest.raises(reprise.Error, match='"y" is not bound'):
        step(x=X, lr=1)


def test_futures_keep_their_own_results(device):
    step = reprise.Replay(classifier(), device)
    futures = [step.submit(x=X, y=y, lr=1) for y in (Y, Y + 1, Y)]
    assert futures[2].result()["loss"] == pytest.approx(math.log(1 + math.exp(-1)))
    assert futures[0].done()
    assert futures[0].result()["loss"] == pytest.approx(math.log(2))
    for _ in range(2):
        with pytest.raises(reprise.Error, match="out of range"):
            futures[1].result()


def test_replays_share_the_state_that_they_are_bound_to(device):
    w = reprise.tensor(np.zeros((4, 2), np.float32), device)
    first, second = reprise.Replay(classifier(), device), reprise.Replay(classifier(), device)
    first.run(w=w, x=X, y=Y, lr=1)
    second.share_state(first)
    assert w.numpy().tolist() == second.read("w").tolist() == [[-0.25, 0.25]] * 4


def test_a_saved_step_loads_with_its_state_and_a_bundle(tmp_path):
    path, bundle = tmp_path / "step.rpg", tmp_path / "step.rpb"
    step = reprise.Replay(classifier())
    step(x=X, y=Y, lr=1)
    step.save(path)
    expected = step()["loss"]
    assert reprise.load(path)()["loss"] == expected
    assert reprise.load(path, state={"w": np.zeros((4, 2))})()["loss"] == pytest.approx(math.log(2))

    reprise.compile_bundle(bundle, [step.graph], dims={"batch": [3]})
    loaded = reprise.load(path, state=tmp_path / "step.state.safetensors", bundle=bundle, jit=False)
    assert loaded(x=X, y=Y)["loss"] == expected
    assert reprise.stats(loaded.device)["kernels_compiled"] == 0
    with pytest.raises(reprise.Error, match="compiling is turned off"):
        loaded(x=X[:2], y=Y[:2])
    with pytest.raises(reprise.Error, match=r"absent\.rpg"):
        reprise.load(tmp_path / "absent.rpg")


def test_a_profile_names_lines_and_changes_nothing(device, tmp_path):
    step = reprise.Replay(classifier(), device)
    step.bind(x=X, y=Y, lr=1)
    profile = step.profile(3, roofline=False, trace=tmp_path / "trace.json")
    assert profile["graph_id"] == step.graph_id
    assert any("test_replay.py" in op for kernel in profile["kernels"] for op in kernel["ops"])
    assert json.loads((tmp_path / "trace.json").read_text())
    assert step()["loss"] == pytest.approx(math.log(2))


def test_a_seed_repeats_random_numbers(device):
    capture = reprise.Capture()
    capture.output("mask", ops.dropout(capture.ones([1024]), 0.5))
    step = reprise.Replay(capture.end(), device)
    rounds = []
    for _ in range(2):
        reprise.seed(7, device)
        rounds.append([step()["mask"].tobytes() for _ in range(3)])
    assert rounds[0] == rounds[1]
    assert len(set(rounds[0])) == 3


def test_a_wait_lets_other_threads_run_and_ends_at_ctrl_c(own_server):
    process, url = own_server
    step = reprise.Replay(classifier(), reprise.device(url, timeout_ms=120_000))
    step(x=X, y=Y, lr=0)
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    future = step.submit()
    assert not future.done()
    with pytest.raises(TimeoutError):
        future.result(timeout=0.01)
    # A shell starts background jobs with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for wait in (step, step.device.sync, future.result):
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            wait()
    process.send_signal(signal.SIGCONT)
    assert step()["loss"] == future.result()["loss"] == pytest.approx(math.log(2))


def test_a_server_that_dies_is_an_error(own_server):
    process, url = own_server
    step = reprise.Replay(classifier(), reprise.device(url, timeout_ms=2000))
    step(x=X, y=Y, lr=0)
    process.kill()
    process.wait()
    with pytest.raises(reprise.Error, match=url):
        step()


def test_a_device_that_is_not_there_is_an_error(server):
    assert [entry["name"] for entry in reprise.devices(server)] == ["cpu"]
    for name in (f"{server}/3", "gpu"):
        with pytest.raises(reprise.Error):
            reprise.device(name)


def test_importing_needs_only_numpy():
    program = "import reprise, sys; reprise.tensor([1]).numpy(); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
