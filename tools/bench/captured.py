"""A workload as reprise.torch captures it, in a process of its own: captured.py WORKLOAD FOLDER D.

It takes a step, checks it, saves its graph as FOLDER/captured.rpg and reports. Then it answers each
line "time MS" of its input with a line of JSON. A call uploads its batch and gives the loss.
"""

import sys
from pathlib import Path

import torch
from case import MOMENTUM, Case, Peer
from peer import check, measure_step, reply
from torch_peer import MODELS

import reprise.torch

OPTIMIZERS = {
    "sgd": torch.optim.SGD,
    "momentum": lambda parameters, rate: torch.optim.SGD(parameters, rate, MOMENTUM),
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
}


def create(case: Case, path: Path) -> Peer:
    parameters = [torch.tensor(array, requires_grad=True) for array in case.parameters]
    x, y = map(torch.tensor, case.inputs)
    optimizer = OPTIMIZERS[case.optimizer or ""](parameters, case.learning_rate)

    def train(x: object, y: object) -> object:
        optimizer.zero_grad()
        loss = MODELS[case.workload](iter(parameters), x, y)
        loss.backward()
        optimizer.step()
        return loss

    step = reprise.torch.capture(train, (x, y), state=[optimizer], device=case.device)
    step.save(path)

    def reset() -> None:
        for parameter, start in zip(parameters, case.parameters, strict=True):
            parameter.detach().copy_(torch.from_numpy(start))
        for state in optimizer.state.values():
            for tensor in state.values():
                tensor.zero_()
        step.push()

    return Peer(f"PyTorch {torch.__version__}", lambda: step(x, y), torch.Tensor.numpy, reset)


def main() -> None:
    workload, folder, device = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
    peer = create(Case.load(workload, folder, device), folder / "captured.rpg")
    check(peer, folder)
    reply(version=peer.version)
    for line in sys.stdin:
        reply(median_step_ms=measure_step(peer, float(line.removeprefix("time"))))


if __name__ == "__main__":
    main()
