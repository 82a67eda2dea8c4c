"""A workload as reprise.torch captures it, in a process of its own: captured.py WORKLOAD FOLDER D.

There are two forms. "cleared" calls zero_grad() last, and so does what the C form does. "kept"
calls it first, and so also stores the gradients. It checks both, saves their graphs in FOLDER, and
then answers each line "FORM MS" of its input with a line of JSON. A call uploads its batch and
gives the loss.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import torch
from case import MOMENTUM, Case, Peer
from peer import check, measure_step, reply
from torch_peer import MODELS, Tensor

import reprise.torch

OPTIMIZERS = {
    "sgd": torch.optim.SGD,
    "momentum": lambda parameters, rate: torch.optim.SGD(parameters, rate, MOMENTUM),
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
}


def capture(
    case: Case,
    model: Callable[[Tensor, Tensor], Tensor],
    parameters: list[Tensor],
    modules: list[object],
    path: Path,
    keeps_gradients: bool = False,
) -> Peer:
    """The training step of `model`, which is saved at `path`."""
    x, y = map(torch.tensor, case.inputs)
    optimizer = OPTIMIZERS[case.optimizer or ""](parameters, case.learning_rate)

    def train(x: object, y: object) -> object:
        if keeps_gradients:
            optimizer.zero_grad()
        loss = model(x, y)
        loss.backward()
        optimizer.step()
        if not keeps_gradients:
            optimizer.zero_grad()
        return loss

    step = reprise.torch.capture(train, (x, y), state=[*modules, optimizer], device=case.device)
    step.save(path)

    def reset() -> None:
        for parameter, start in zip(parameters, case.parameters, strict=True):
            parameter.detach().copy_(torch.from_numpy(start))
        for state in optimizer.state.values():
            for tensor in state.values():
                tensor.zero_()
        step.push()

    return Peer(f"PyTorch {torch.__version__}", lambda: step(x, y), torch.Tensor.numpy, reset)


def create(case: Case, path: Path, keeps_gradients: bool) -> Peer:
    parameters = [torch.tensor(array, requires_grad=True) for array in case.parameters]

    def model(x: Tensor, y: Tensor) -> Tensor:
        return MODELS[case.workload](iter(parameters), x, y)

    return capture(case, model, parameters, [], path, keeps_gradients)


def main() -> None:
    workload, folder, device = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
    case = Case.load(workload, folder, device)
    peers = {
        name: create(case, folder / f"{name}.rpg", name == "kept") for name in ("cleared", "kept")
    }
    for peer in peers.values():
        check(peer, workload, folder)
    reply()
    for line in sys.stdin:
        form, duration = line.split()
        reply(median_step_ms=measure_step(peers[form], float(duration)))


if __name__ == "__main__":
    main()
