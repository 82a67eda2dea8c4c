"""What a step's graph asks for, and what its plan provides, as `reprise inspect` shows them."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate
from math import prod
from typing import Any

from processes import ProcessError

OP = re.compile(r"^%(\d+) = (\S+)(.*?) : \w+\[(.*?)\]", re.MULTILINE)
BUFFER = re.compile(r"^  b\d+: (\d+) bytes, stages (\d+) to (\d+)$", re.MULTILINE)
LAUNCH = re.compile(r"^  k(\d+) .*?\): (\d+) tasks", re.MULTILINE)
ARENA = re.compile(r"^arena: (\d+) bytes$", re.MULTILINE)

Shape = list[int]


def multiply_adds(op: str, operands: list[Shape], result: Shape) -> int:
    """As the op is defined: those with a convolution's padding, and with masked scores, count."""
    match op, operands:
        case "matmul", [left, _]:
            return prod(result) * left[-1]
        case "convolution", [_, weight]:
            return prod(result) * prod(weight[1:])
        case "convolution_dx", [dy, weight]:
            return prod(dy) * prod(weight[1:])
        case "convolution_dw", [_, dy]:
            return prod(dy) * prod(result[1:])
        case "attention" | "attention_gradient", [q, k, v, *_]:
            forward = prod(q[:-1]) * k[-2] * (q[-1] + v[-1])
            return forward if op == "attention" else 2 * forward
    return 0


def matmul_flops(listing: str) -> int:
    """From the graph as it was recorded, so that work which the compiler adds is not counted."""
    shapes: dict[str, Shape] = {}
    total = 0
    for number, op, arguments, extents in OP.findall(listing):
        shapes[number] = [int(extent) for extent in extents.split(",") if extent]
        operands = [shapes[operand] for operand in re.findall(r"%(\d+)", arguments)]
        total += 2 * multiply_adds(op, operands, shapes[number])
    if not shapes:
        raise ProcessError("reprise inspect lists no ops")
    return total


def least_bytes(description: dict[str, Any]) -> int:
    """Inputs and state are read once, and outputs and updated state are written once."""
    total = 0
    for slot in description["inputs"] + description["state"] + description["outputs"]:
        bits = 8 if slot["dtype"] == "bool" else int(re.sub(r"\D", "", slot["dtype"]))
        total += prod(slot["shape"]) * bits // 8 * (2 if slot.get("updated") else 1)
    return total


@dataclass
class Plan:
    arena_bytes: int
    live_bytes: int
    """The most that the intermediate values of one stage add up to."""
    tasks: dict[int, int]
    """For each kernel's number, those of its launch that has the fewest."""

    @staticmethod
    def parse(explanation: str) -> "Plan":
        changes: Counter[int] = Counter()
        for size, first, last in BUFFER.findall(explanation):
            changes[int(first)] += int(size)
            changes[int(last) + 1] -= int(size)
        live = max(accumulate(changes[stage] for stage in sorted(changes)), default=0)
        tasks: dict[int, int] = {}
        for kernel, count in (map(int, launch) for launch in LAUNCH.findall(explanation)):
            tasks[kernel] = min(count, tasks.get(kernel, count))
        arena = ARENA.search(explanation)
        if not arena or not tasks or (int(arena[1]) > 0 and live == 0):
            raise ProcessError("reprise inspect --plan lacks the arena, its values or the launches")
        return Plan(int(arena[1]), live, tasks)
