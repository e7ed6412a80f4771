"""Saving a run as it goes, so that the same call resumes it."""

import json
import time
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from fairfront import distributed
from fairfront.atomic import writing
from fairfront.errors import InputError
from fairfront.methods.steered.rules.rule import Rule

PATIENCE = 300.0
"""Seconds after which a long epoch is saved part-way."""
_HEADER = "header"
_LOSSES_PREFIX = "losses/"


class Checkpoint:
    """One run's file, or nothing if `path` is None. The first process reads and writes it.

    A run's state is its tensors, the arrays of its tracked losses, and the numbers that its rules keep. `job` is a
    digest of all that a call must share with the saved one to resume it. `criteria` is one of what the fairness
    loss compares, which the files of version 0.2 do not have.
    """

    def __init__(self, path: Path | None = None, job: str = "", criteria: str = "") -> None:
        self.path = path
        self.job = job
        self.criteria = criteria
        self._saved_at = time.monotonic()

    def offer(
        self,
        steps: int,
        tensors: dict[str, torch.Tensor],
        arrays: dict[str, np.ndarray],
        rules: list[Rule],
        epoch_ended: bool,
    ) -> None:
        """Save the state after so many steps, if an epoch has ended or the last save is long ago."""
        if self.path is None or distributed.rank() > 0:
            return
        if not epoch_ended and time.monotonic() - self._saved_at <= PATIENCE:
            return

        rule_states = [{name: getattr(rule, name) for name in rule.state_names} for rule in rules]
        header = json.dumps({"job": self.job, "criteria": self.criteria, "steps": steps, "rules": rule_states}).encode()
        saved = dict(tensors)
        for name, values in arrays.items():
            saved[_LOSSES_PREFIX + name] = torch.tensor(values)
        saved[_HEADER] = torch.frombuffer(bytearray(header), dtype=torch.uint8)

        with writing(self.path) as draft:
            safetensors.torch.save_file({name: value.cpu().contiguous() for name, value in saved.items()}, draft)
        self._saved_at = time.monotonic()

    def restore(self, tensors: dict[str, torch.Tensor], arrays: dict[str, np.ndarray], rules: list[Rule]) -> int:
        """Fill in the saved state, if there is one, and return how many steps are done."""
        path = self.path
        if path is None:
            return 0
        content = distributed.bytes_from_first(lambda: path.read_bytes() if path.exists() else b"")
        if not content:
            return 0
        try:
            saved = safetensors.torch.load(content)
            header = json.loads(saved.pop(_HEADER).numpy().tobytes())
        except (safetensors.SafetensorError, KeyError, ValueError) as error:
            raise InputError(f"The checkpoint {path} is damaged ({error}). Delete it to start again.") from error
        if header["job"] != self.job or header.get("criteria", self.criteria) != self.criteria:
            raise InputError(
                f"The checkpoint {path} is of other rows, settings or starting weights. Name another folder."
            )

        for name, value in saved.items():
            if name.startswith(_LOSSES_PREFIX):
                arrays[name.removeprefix(_LOSSES_PREFIX)] = value.numpy().copy()
            else:
                tensors[name].copy_(value)
        for rule, state in zip(rules, header["rules"]):
            for name in rule.state_names:
                setattr(rule, name, state[name])
        return int(header["steps"])
