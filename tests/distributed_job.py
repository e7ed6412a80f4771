"""What test_distributed.py runs, in one process or under torchrun: `python -m tests.distributed_job FOLDER`."""

import atexit
import os
import signal
import sys
from pathlib import Path

import numpy as np
import torch

import fairfront as ff
from fairfront.methods.steered.checkpoint import Checkpoint
from tests.support import PARITY, fitted, mlp, three


def steered_in_own_loop(training, test, **aim):
    """Each process takes its part of every batch, and DistributedDataParallel averages the gradients."""
    is_shared = torch.distributed.is_initialized()
    rank, size = (torch.distributed.get_rank(), torch.distributed.get_world_size()) if is_shared else (0, 1)
    model, X = mlp().double(), torch.tensor(training.X)
    if aim.get("method") == "cpt":
        aim["parameters"] = model.parameters()
    steering = ff.Steering(training.y, sensitive_features=training.s, **aim)
    shared = torch.nn.parallel.DistributedDataParallel(model) if is_shared else model
    optimizer = torch.optim.SGD(model.parameters(), 0.2)
    for batch in np.split(np.random.default_rng(0).permutation(len(X)), 7) * 2:
        rows = np.split(batch, size)[rank]
        optimizer.zero_grad()
        steering(shared(X[rows]), rows).backward()
        optimizer.step()
    return model(torch.tensor(test.X)).detach().numpy()


def results(folder):
    training, validation, test = three(rows=700, groups=3)
    training = type(training)(*(column[np.argsort(training.s)] for column in training))  # a shard lacks a group
    rows = training.fit | {"validation": validation}
    model, found = fitted(mlp().double(), training), {}
    fronts = {
        "cpt+": ff.train(
            **rows, model=mlp().double(), references=[(1, 1), (1, 2)], epochs=4, checkpoint=folder / "state"
        ),
        "cpt": ff.train(
            **rows, model=mlp(outputs=2).double(), method="cpt", references=[(1, 1)], epochs=2, batch_size=233
        ),
        "fair-ij": ff.repair(model, **rows, constraints=PARITY, method="fair-ij", points=4, solver="exact"),
        "path": ff.repair(model, **rows, constraints=PARITY, points=4, solver="exact"),
        "last": ff.repair(model, **rows, constraints=PARITY, method="fair-ij", points=4, parameters="last"),
    }
    for name, front in fronts.items():
        found[name] = [point.predict_proba(test.X) for point in front]
    aims = {
        "to a tolerance": {"constraints": ff.Constraint(PARITY, max_gap=0.05)},
        "to a ray": {"constraints": PARITY, "reference": (1, 3)},
        "as published": {"constraints": PARITY, "reference": (1, 3), "method": "cpt"},
    }
    found |= {name: steered_in_own_loop(training, test, **aim) for name, aim in aims.items()}
    return found | {"influence": ff.influence(model, **rows, curvature_rows=300) * 1000}


if __name__ == "__main__":
    folder, offer = Path(sys.argv[1]), Checkpoint.offer

    def offer_or_die(self, steps, *arguments, **options):
        if "kill" in sys.argv and os.environ["RANK"] == "1" and steps == 50 and len(arguments[2]) == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        offer(self, steps, *arguments, **options)

    Checkpoint.offer = offer_or_die
    if "kill" not in sys.argv and not torch.accelerator.is_available():  # as a caller may, naming no backend
        torch.distributed.init_process_group()
        atexit.register(torch.distributed.destroy_process_group)
    np.savez(folder / f"rank{os.environ['RANK']}.npz", **results(folder))
