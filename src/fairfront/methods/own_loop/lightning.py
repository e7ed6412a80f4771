"""The adapter for Lightning."""

import sys

import numpy as np
import torch

from fairfront import distributed
from fairfront.core.columns import to_numpy
from fairfront.core.findings import about
from fairfront.core.types import UserModel
from fairfront.errors import InputError
from fairfront.methods.own_loop.steered import Steers
from fairfront.models.torch.devices import on_host


def callback_for(steering: Steers) -> UserModel:
    """Lightning comes under two names, whose classes differ. The callback is of each one that is in use."""
    bases = tuple(
        sys.modules[name].Callback for name in ("lightning.pytorch", "pytorch_lightning") if name in sys.modules
    )
    if not bases:
        raise InputError("Import lightning before you ask for its callback.")
    return type("SteeringCallback", (_Hooks, *bases), {})(steering)


class _Hooks:
    def __init__(self, steering: Steers) -> None:
        self._steering = steering
        self._rows: list[np.ndarray] = []
        self._logits: list[np.ndarray] = []

    def state_dict(self) -> dict[str, torch.Tensor]:
        return self._steering.state_dict()

    def load_state_dict(self, state: dict[str, torch.Tensor]) -> None:
        self._steering.load_state_dict(state)

    def on_validation_batch_end(self, trainer: UserModel, module: UserModel, outputs: UserModel, *_: object) -> None:
        is_real_run = trainer.state.fn == "fit" and not (trainer.sanity_checking or trainer.fast_dev_run)
        if not self._steering.validates or not is_real_run:
            return
        if not (isinstance(outputs, dict) and {"logits", "rows"} <= outputs.keys()):
            raise InputError('To correct the aim, validation_step must return {"logits": ..., "rows": ...}.')
        self._rows.append(np.asarray(to_numpy(outputs["rows"])))
        self._logits.append(on_host(outputs["logits"]))

    def on_validation_epoch_end(self, trainer: UserModel, module: UserModel) -> None:
        if not self._rows:
            return
        each = distributed.gathered((np.concatenate(self._rows), np.concatenate(self._logits)))
        rows, logits = map(np.concatenate, zip(*each))
        self._rows, self._logits = [], []
        _, in_order = np.unique(rows, return_index=True)  # a distributed sampler repeats a few
        with about("In Lightning's validation, which limit_val_batches or drop_last may have cut short"):
            self._steering.validate(logits[in_order])
