"""A call that is like the one before it, in as few operations as Python allows.

It serves plain tensor arguments on a local device, where waiting is part of running.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._C._dynamo.guards import TensorGuards

from reprise._api import Array, c
from reprise._errors import error_of
from reprise.torch import _host
from reprise.torch._variant import Launch

Shortcut = Callable[[Sequence[Any]], Any]

MISSED = object()
"""What a shortcut gives for a call that it does not serve. It has then done nothing."""


def _has_tensors(groups: list[dict[str, Any]]) -> bool:
    options = (x for group in groups for x in (*group.values(), *group.get("betas", ())))
    return any(isinstance(x, torch.Tensor) for x in options)


def shortcut_for(launch: Launch, args: Sequence[Any], listed: set[int]) -> Shortcut | None:
    """`args` are those of a call that the launch has just served."""
    variant, program, likes = launch.variant, launch.program, launch.small_outputs
    if (
        variant.replays[0].device.is_remote
        or torch.is_autocast_enabled("cpu")
        or launch.is_delicate
        or any(like is None for like in likes)
        or len(args) != len(program.inputs)
        or not all(type(x) is torch.Tensor and x.is_contiguous() and not x.is_neg() for x in args)
        or any(_has_tensors(optimizer.param_groups) for optimizer in variant.optimizers)
    ):
        return None
    # One call compares their types, layouts and requires_grad, and whether autocast is on.
    trained, tensors = variant.trained, [*args, *variant.trained]
    are_alike = TensorGuards(
        *tensors,
        dynamic_dims_sizes=[list(x.shape) for x in tensors],
        dynamic_dims_strides=[list(x.stride()) for x in tensors],
    ).check
    outputs = (Array * len(likes))(*map(_host.describe, likes))
    inputs, targets = list(launch.arrays), list(outputs)
    scalars = (ctypes.c_double * len(program.scalars))()
    address = ctypes.addressof
    lists = variant.replays[0].handle, address(launch.arrays), address(scalars), address(outputs)
    count, grad_mode, is_grad_enabled = len(args), torch.is_grad_enabled(), torch.is_grad_enabled
    is_steady, optimizers, empty_like = variant.is_steady, variant.optimizers, torch.empty_like
    call, is_single = c.replay_call, launch.is_single and not program.hides_failures
    options: list[Any] = [None] * len(optimizers)

    def shortcut(args: Sequence[Any]) -> Any:
        if not (
            len(args) == count
            and are_alike(*args, *trained)
            and is_grad_enabled() == grad_mode
            and listed.isdisjoint(map(id, args))
            and is_steady()
        ):
            return MISSED
        for index, optimizer in enumerate(optimizers):
            if optimizer.param_groups != options[index]:
                if not variant.suits(args, grad_mode) or _has_tensors(optimizer.param_groups):
                    return MISSED
                scalars[:] = [read(args) for read in program.scalars]
                options[index] = [dict(group) for group in optimizer.param_groups]
        for array, x in zip(inputs, args):  # noqa: B905
            array.data = x.data_ptr()
        results = list(map(empty_like, likes))
        for array, x in zip(targets, results):  # noqa: B905
            array.data = x.data_ptr()
        if status := call(*lists):
            raise program.explain(error_of(status))
        return results[0] if is_single else launch.deliver(results, args)

    return shortcut
