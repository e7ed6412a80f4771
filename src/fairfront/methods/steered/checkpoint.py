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


class Checkpoint:
    """One run's file, or nothing if `path` is None. The first process reads and writes it."""

    def __init__(self, path: Path | None, job: str) -> None:
        self.path, self.job = path, job
        self._saved_at = time.monotonic()

    def offer(
        self,
        steps: int,
        tensors: dict[str, torch.Tensor],
        arrays: dict[str, np.ndarray],
        rules: list[Rule],
        epoch_ended: bool,
    ) -> None:
        if self.path is None or distributed.rank() or not (epoch_ended or time.monotonic() - self._saved_at > PATIENCE):
            return
        states = [{key: value for key, value in vars(rule).items() if isinstance(value, int | float)} for rule in rules]
        header = json.dumps({"job": self.job, "steps": steps, "rules": states}).encode()
        saved = tensors | {f"losses/{name}": torch.tensor(values) for name, values in arrays.items()}
        saved["header"] = torch.frombuffer(bytearray(header), dtype=torch.uint8)
        with writing(self.path) as draft:
            safetensors.torch.save_file({name: value.cpu().contiguous() for name, value in saved.items()}, draft)
        self._saved_at = time.monotonic()

    def restore(self, tensors: dict[str, torch.Tensor], arrays: dict[str, np.ndarray], rules: list[Rule]) -> int:
        """Fill in the state, and return how many steps are done."""
        if self.path is None:
            return 0
        content = distributed.bytes_from_first(lambda: self.path.read_bytes() if self.path.exists() else b"")  # type: ignore[union-attr]
        if not content:
            return 0
        try:
            saved = safetensors.torch.load(content)
            header = json.loads(saved["header"].numpy().tobytes())
        except (safetensors.SafetensorError, KeyError, ValueError) as error:
            raise InputError(f"The checkpoint {self.path} is damaged ({error}). Delete it to start again.") from error
        if header["job"] != self.job:
            raise InputError(
                f"The checkpoint {self.path} is of other rows, settings or starting weights. Name another folder."
            )
        for name, value in saved.items():
            if name.startswith("losses/"):
                arrays[name.removeprefix("losses/")] = value.numpy().copy()
            elif name != "header":
                tensors[name].copy_(value)
        for rule, state in zip(rules, header["rules"]):
            vars(rule).update(state)
        return int(header["steps"])
