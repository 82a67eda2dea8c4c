"""Runs PyTorch's own OpInfo samples in f32 through capture, with their gradients.

An entry passes if every sample matches eager PyTorch in value, shape and dtype, and in gradient
where it has one. Random and uninitialised results compare shape and dtype only. An entry that does
not pass must raise reprise.Unsupported.
"""

import argparse
import collections
import copy
import json
import sys
import time
import traceback
import warnings
from pathlib import Path

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree

import reprise
import reprise.torch

RTOL, ATOL = 1e-4, 1e-5
UNINITIALISED = {"empty", "empty_like", "empty_strided", "empty_permuted"}
UNINITIALISED |= {"new_empty", "new_empty_strided", "resize_", "resize_as_"}

ENTRIES = {
    ".".join(filter(None, (info.name, info.variant_test_name))): info
    for info in op_db
    if torch.float32 in info.supported_dtypes("cpu")
}


class Draws(torch.utils._python_dispatch.TorchDispatchMode):
    """Notices whether eager PyTorch takes random numbers, which are not those of Reprise."""

    found = False

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        before = torch.get_rng_state() if torch.Tag.nondeterministic_seeded in op.tags else None
        result = op(*args, **(kwargs or {}))
        self.found |= before is not None and not torch.equal(before, torch.get_rng_state())
        return result


def draws(function, tensors):
    with Draws() as mode:
        function(*copies(tensors))
    return mode.found


def weights_for(result):
    """Different for each element, so that a gradient in the wrong place shows."""
    count = torch.arange(result.numel(), dtype=torch.float32)
    return (count * 7 % 11 / 8 - 0.4).reshape(result.shape).to(result.dtype)


def function_of(info, sample):
    """The sample as a function of its tensors, which gives the results and the gradients."""
    leaves, structure = _pytree.tree_flatten(
        (sample.input, sample.args, sample.kwargs), is_leaf=lambda x: isinstance(x, torch.Size)
    )
    places = [index for index, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def function(*tensors):
        given = dict(zip(places, tensors, strict=True))
        filled = [given.get(index, leaf) for index, leaf in enumerate(leaves)]
        first, args, kwargs = _pytree.tree_unflatten(filled, structure)
        result = info(first, *args, **kwargs)
        sources = [x for x in tensors if x.requires_grad]
        ends = _pytree.tree_leaves(sample.output_process_fn_grad(result))
        ends = [x for x in ends if isinstance(x, torch.Tensor) and x.requires_grad]
        if not sources or not ends:
            return _pytree.tree_leaves(result), []
        weights = [weights_for(x) for x in ends]
        gradients = torch.autograd.grad(ends, sources, weights, materialize_grads=True)
        return _pytree.tree_leaves(result), list(gradients)

    return function, [leaves[index] for index in places]


def compare(actual, expected, what, exact=None):
    """`exact` are the results in f64. They allow for what PyTorch itself gets only roughly."""
    assert len(actual) == len(expected), f"{len(actual)} {what}s, not {len(expected)}"
    for index, (x, y) in enumerate(zip(actual, expected, strict=True)):
        limits = {}
        if isinstance(y, torch.Tensor) and y.dtype in (torch.float32, torch.float64):
            own_error = (y - exact[index]).abs().max().item() if exact and y.numel() else 0
            limits = {"rtol": RTOL, "atol": ATOL + (4 * own_error if own_error < 1e-3 else 0)}
        if isinstance(y, torch.Tensor | float):
            torch.testing.assert_close(x, y, equal_nan=True, **limits)
        else:
            assert x == y, f"{what} {index} is {x}, not {y}"


def types_of(results):
    return [(x.dtype, x.shape) if isinstance(x, torch.Tensor) else x for x in results]


def copies(tensors, dtype=torch.float32):
    converted = (x.detach().to(dtype if x.dtype == torch.float32 else x.dtype) for x in tensors)
    pairs = zip(converted, tensors, strict=True)
    return [copy.deepcopy(new).requires_grad_(old.requires_grad) for new, old in pairs]


def run_sample(name, info, sample, device):
    function, tensors = function_of(info, sample)
    step = reprise.torch.capture(function, tensors, device=device)
    given, changed = copies(tensors), copies(tensors)
    actual, expected = step(*given), function(*changed)
    assert [*map(types_of, actual)] == [*map(types_of, expected)]
    if name in UNINITIALISED or ("random" in str(step.graph) and draws(function, tensors)):
        return
    compare(given, changed, "argument")
    try:
        compare([*actual[0], *actual[1]], [*expected[0], *expected[1]], "result")
    except AssertionError:
        exact = function(*copies(tensors, torch.float64))
        compare(actual[0], expected[0], "result", exact[0])
        compare(actual[1], expected[1], "gradient", exact[1])


def run_entry(name, device, most_samples=None):
    """Gives "pass", "unsupported", "cuda only" or "fail", and details."""
    info = ENTRIES[name]
    gradients = info.supports_autograd and torch.float32 in info.supported_backward_dtypes("cpu")
    torch.manual_seed(0)
    samples = list(
        info.sample_inputs("cpu", torch.float32, requires_grad=gradients, set_seed=False)
    )
    if most_samples and len(samples) > most_samples:
        samples = samples[len(samples) - 1 :: -(len(samples) // most_samples)][:most_samples]
    if name.startswith("jiterator"):
        return "cuda only", "PyTorch itself cannot run it without a GPU"
    for index, sample in enumerate(samples):
        try:
            with warnings.catch_warnings(action="ignore"):
                run_sample(name, info, sample, device)
        except reprise.Unsupported as error:
            return "unsupported", str(error)
        except Exception:
            return "fail", f"sample {index}: {sample.summary()}\n{traceback.format_exc(-2)}"
    return ("pass", f"{len(samples)} samples") if samples else ("fail", "it has no samples")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="entries; default: all")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--samples", type=int, help="at most so many of each entry")
    parser.add_argument("--results", type=Path, help="a file to keep outcomes in, and go on from")
    parser.add_argument("--seconds", type=float, default=1e9, help="start no entry after that")
    options = parser.parse_args()
    outcomes = {}
    if options.results and options.results.exists():
        outcomes = json.loads(options.results.read_text())
    end = time.monotonic() + options.seconds
    for name in options.names or [name for name in ENTRIES if name not in outcomes]:
        if time.monotonic() > end:
            break
        outcomes[name] = verdict, details = run_entry(name, options.device, options.samples)
        if verdict != "pass":
            print(f"{name}: {verdict}: {details}", flush=True)
        if options.results:
            options.results.write_text(json.dumps(outcomes, indent=0))
    counts = collections.Counter(verdict for verdict, _ in outcomes.values())
    print(f"{dict(counts)} of {len(ENTRIES)} entries, on {options.device}")
    return int("fail" in counts)


if __name__ == "__main__":
    sys.exit(main())
