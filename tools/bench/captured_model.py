"""A module of models.py as reprise.torch captures it: captured_model.py WORKLOAD FOLDER D F.rpg.

It writes into FOLDER what `reprise-bench --export` would, and saves its step. Then it reports and
answers as peer.py does. A step is a call from Python, which uploads the batch and gives the loss.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from captured import capture
from case import LEARNING_RATES, Case
from models import MODULES
from peer import answer_requests

CHECKED_STEPS = 3


def main() -> None:
    workload, folder, device = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
    torch.manual_seed(1)
    model = MODULES[workload]()
    x, y = model.random_batch()
    folder.mkdir(exist_ok=True)
    arrays = {f"p{number:03}": p.detach() for number, p in enumerate(model.parameters())}
    for name, array in {**arrays, "x": x, "y": y, "lr": LEARNING_RATES[workload]}.items():
        np.save(folder / f"{name}.npy", np.asarray(array))
    case = Case.load(workload, folder, device)
    peer = capture(case, model, list(model.parameters()), [model], Path(sys.argv[4]))
    for number in range(CHECKED_STEPS):
        np.save(folder / f"result{number}.npy", peer.fetch(peer.step()))
    peer.version = f"captured from {peer.version}"
    answer_requests(peer, workload, folder)


if __name__ == "__main__":
    main()
