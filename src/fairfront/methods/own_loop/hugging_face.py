"""The adapter for the Hugging Face Trainer."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file, save_file
from torch.nn.functional import binary_cross_entropy_with_logits
from transformers import Trainer, TrainerCallback
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR, get_last_checkpoint

from fairfront.core.class_labels import agreed_names, check_model_order, class_names
from fairfront.data.datasets import LABEL_KEYS, Batch, Item, UserDataset
from fairfront.data.rows import sample_rows
from fairfront.errors import InputError, listing
from fairfront.methods.own_loop.steered import SteeredLabels, Steers
from fairfront.models.head_names import output_names
from fairfront.models.served_pipelines import softmax_names
from fairfront.models.torch.hugging_face import MULTI_LABEL
from fairfront.models.torch.peft_adapters import has_adapter

ROW = "fairfront_row"
STATE_FILE = "steering.safetensors"
_CHECKED_ROWS = 300
"""Another order shows on so many labels, unless one label is on under a row in a hundred."""


@dataclass(frozen=True)
class _Numbered(torch.utils.data.Dataset[Item]):
    """A dataset whose items say their own positions."""

    dataset: UserDataset

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, row: int) -> Item:
        return {**self.dataset[row], ROW: row}


@dataclass(frozen=True)
class _KeepingRows:
    """The user's collator never sees the positions."""

    collate: Any

    def __call__(self, items: list[Item]) -> Batch:
        if not (isinstance(items[0], Mapping) and ROW in items[0]):
            return self.collate(items)
        batch = self.collate([{key: value for key, value in item.items() if key != ROW} for item in items])
        return {**batch, ROW: torch.tensor([item[ROW] for item in items])}


class _Saving(TrainerCallback):
    def __init__(self, steering: Steers) -> None:
        self._steering = steering

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if args.should_save:
            folder = Path(args.output_dir, f"{PREFIX_CHECKPOINT_DIR}-{state.global_step}")
            save_file(self._steering.state_dict(), folder / STATE_FILE)


class SteeredTrainer(Trainer):
    """Its loss is the steering's, each evaluation corrects the aim, and each checkpoint holds the state."""

    train_dataset: Any
    data_collator: Any
    _signature_columns: list[str] | None

    def __init__(self, steering: Steers, labels: SteeredLabels, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.steering = steering
        self._check()
        _check_labels(self.train_dataset, labels.training, "train_dataset")
        if labels.validation is not None:
            _check_labels(self.eval_dataset, labels.validation, "eval_dataset")
        if isinstance(labels.training, pd.DataFrame):
            _check_heads(self.model, list(labels.training))
            _state_sigmoid_heads(self.model)
        self._validation_rows: UserDataset = self.eval_dataset
        self._has_sigmoids = _has_sigmoids(self.model)
        self.train_dataset = _Numbered(self.train_dataset)
        self.data_collator = _KeepingRows(self.data_collator)
        self.model_accepts_loss_kwargs = False  # the loss is a mean, which the Trainer must scale under accumulation
        self.add_callback(_Saving(steering))

    def _check(self) -> None:
        dataset: UserDataset = self.train_dataset
        if not hasattr(dataset, "__len__") or len(dataset) != len(self.steering):
            raise InputError(f"train_dataset must hold the steering's {len(self.steering):,} rows, in their order.")
        for key in LABEL_KEYS:
            in_rows = {"train_dataset": class_names(dataset, key), "eval_dataset": class_names(self.eval_dataset, key)}
            check_model_order(agreed_names(in_rows, key), softmax_names(self.model))
        if self.compute_loss_func is not None or self.label_smoother is not None:
            raise InputError("The steering's loss takes the place of compute_loss_func and of label smoothing.")
        if self.steering.validates and (self.args.eval_strategy == "no" or isinstance(self.eval_dataset, dict)):
            raise InputError('To correct the aim, pass one eval_dataset, and set eval_strategy to "epoch" or "steps".')

    def _set_signature_columns_if_needed(self) -> None:
        super()._set_signature_columns_if_needed()
        self._signature_columns = list({*(self._signature_columns or []), ROW})

    def compute_loss(self, model: Any, inputs: Any, return_outputs: bool = False, **options: Any) -> Any:
        if ROW not in inputs and self._has_sigmoids and "labels" in inputs:
            return self._sigmoid_loss(model, inputs, return_outputs)
        if ROW not in inputs:
            return super().compute_loss(model, inputs, return_outputs, **options)
        outputs = self._outputs(model, inputs)
        loss = self.steering(_logits_of(outputs), inputs[ROW])
        return (loss, outputs) if return_outputs else loss

    def _sigmoid_loss(self, model: Any, inputs: Batch, return_outputs: bool) -> Any:
        """For evaluation. The model's own loss takes no whole numbers, and records a single logit as a regression."""
        outputs = self._outputs(model, inputs)
        logits = _logits_of(outputs).float()
        loss = binary_cross_entropy_with_logits(logits, inputs["labels"].reshape(logits.shape).float())
        if not return_outputs:
            return loss
        return loss, outputs if isinstance(outputs, Mapping) else (loss, *outputs)

    def _outputs(self, model: Any, inputs: Batch) -> Any:
        return model(**{key: value for key, value in inputs.items() if key not in (ROW, *self.label_names)})

    def land(self) -> float:
        """As `Steering.land`, after `train`. It moves `model`, and no checkpoint, so call `save_model` afterwards."""
        if not self.steering.validates:
            raise InputError(
                "To land, give Steering validation=(y, groups), and the trainer those rows as eval_dataset."
            )
        if self.is_fsdp_enabled or self.is_deepspeed_enabled:
            raise InputError("land needs the whole model in each process. Use repair on the saved model instead.")

        def training_logits(rows: np.ndarray) -> torch.Tensor:
            inputs = self._prepare_inputs(self._batch(self.train_dataset, rows))
            return _logits_of(self._outputs(self.model, inputs))

        self.model.eval()
        batch_size = self.args.per_device_train_batch_size
        return self.steering.land(self.model.parameters(), training_logits, self._validation_logits, batch_size)

    def _batch(self, dataset: UserDataset, rows: np.ndarray) -> Batch:
        collate = self._get_collator_with_removed_columns(self.data_collator)
        return collate([dataset[int(row)] for row in rows])

    def _validation_logits(self) -> torch.Tensor:
        """A pass of our own, since the Trainer's options may reorder, drop or rewrite the logits of its evaluation."""
        count, size = len(self._validation_rows), self.args.eval_batch_size
        share = math.ceil(count / self.args.world_size)  # each process must take as many steps
        own = (self.args.process_index * share + np.arange(share)).clip(max=count - 1)
        logits = []
        for start in range(0, share, size):
            batch = self._batch(self._validation_rows, own[start : start + size])
            _, outputs, _ = self.prediction_step(self.model_wrapped, batch, prediction_loss_only=False)
            logits.append(_logits_of(outputs))
        return self.accelerator.gather(torch.cat(logits))[:count]

    def evaluation_loop(self, dataloader: Any, description: str, *others: Any, **options: Any) -> Any:
        output = super().evaluation_loop(dataloader, description, *others, **options)
        if self.steering.validates and self.is_in_train and description == "Evaluation":
            self.steering.validate(self._validation_logits())
        return output

    def log(self, logs: dict[str, float], *others: Any, **options: Any) -> None:
        figures = {f"steering/{name}": value for name, value in self.steering.figures().items()}
        super().log(logs | figures if "loss" in logs else logs, *others, **options)

    def train(self, resume_from_checkpoint: Any = None, *others: Any, **options: Any) -> Any:
        folder = get_last_checkpoint(self.args.output_dir) if resume_from_checkpoint is True else resume_from_checkpoint
        if folder:
            path = Path(folder, STATE_FILE)
            if not path.exists():
                raise InputError(f"{folder} holds no {STATE_FILE}, so it is not a checkpoint of a steered run.")
            self.steering.load_state_dict(load_file(path))
        return super().train(resume_from_checkpoint, *others, **options)


def _check_labels(dataset: UserDataset, labels: np.ndarray | pd.DataFrame, argument: str) -> None:
    """A dataset's own labels show whether it has the steering's rows in their order. Shares of raters show nothing."""
    if len(dataset) != len(labels):
        raise InputError(f"{argument} has {len(dataset):,} rows, and the steering has {len(labels):,} of those.")
    rows = sample_rows(len(labels), _CHECKED_ROWS)
    items = [dataset[int(row)] for row in rows]
    key = next((key for key in LABEL_KEYS if key in items[0]), None)
    if key is None:
        return
    own = np.array([np.asarray(item[key], dtype=float).ravel() for item in items])
    if (own == own.round()).all() and not np.array_equal(own, np.asarray(labels)[rows].reshape(len(rows), -1)):
        raise InputError(
            f"The labels in {argument} are not the steering's. Give both the same rows in the same order, with the "
            "same number for each class."
        )


def _check_heads(model: Any, names: list[str]) -> None:
    own = output_names(model)
    if set(own) == set(names) and own != names:
        raise InputError(f"The model's heads are {listing(own, len(own))}. Put the columns of y in that order.")


def _state_sigmoid_heads(model: Any) -> None:
    """A model that computes its own loss records this, and a pipeline would otherwise serve one softmax."""
    config = getattr(model, "config", None)
    if config is None or not hasattr(config, "problem_type"):
        return
    if config.problem_type not in (None, MULTI_LABEL):
        raise InputError(
            f"y is a table, so each head is a sigmoid, and config.problem_type is {config.problem_type!r}. Set it to "
            f"{MULTI_LABEL!r}, or pass one column of classes."
        )
    if config.problem_type is None and has_adapter(model):
        raise InputError(
            "y is a table, so each head is a sigmoid, which an adapter's checkpoint cannot record. Pass "
            f"problem_type={MULTI_LABEL!r} to from_pretrained, now and wherever you open a checkpoint, or save the "
            "base model with it. A pipeline would otherwise serve one softmax."
        )
    config.problem_type = MULTI_LABEL


def _has_sigmoids(model: Any) -> bool:
    """Whether it is a Hugging Face model with several heads, or with one logit."""
    config = getattr(model, "config", None)
    if config is None or not hasattr(config, "problem_type"):
        return False
    if config.problem_type == "regression":
        raise InputError('Steering trains a classifier, and config.problem_type is "regression". Set it to None.')
    return bool(config.problem_type == MULTI_LABEL or config.num_labels == 1)


def _logits_of(outputs: Any) -> Any:
    if isinstance(outputs, Mapping):
        return outputs["logits"]
    return outputs[0] if isinstance(outputs, tuple) else outputs
