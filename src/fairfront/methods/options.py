"""The user's options for a method and for its model, and the refusal of those that would have no effect.

An option counts as given when it differs from its default. The registry refuses the options of other methods. The step
that learns which kind of model is at hand then calls `Options.refuse_unused`, before the work starts.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from fairfront import limits
from fairfront.core.types import ColumnName, DeviceLike
from fairfront.data.text import DEFAULT_ENCODER, Embedder
from fairfront.errors import InputError, check_between, check_choice, check_count
from fairfront.methods.problem import Problem
from fairfront.methods.solvers import SolverOptions
from fairfront.methods.steered.rules.cpt import REFERENCES
from fairfront.methods.steered.rules.rule import Pair
from fairfront.models.adapt import NetworkOptions
from fairfront.optional import require

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

LossLike: TypeAlias = Any
"""A torch loss, a function `loss(output, y)`, or the name of a usual loss."""
TokenizerLike: TypeAlias = Any
"""A Hugging Face tokenizer, or a function from a list of texts to a module's inputs."""


@dataclass(frozen=True)
class RepairOptions:
    """The options of the methods that start from one model."""

    correction_features: Sequence[ColumnName] | None = None
    monotone: Mapping[ColumnName, int] | None = None
    points: int | None = None
    step_size: float | None = None

    def __post_init__(self) -> None:
        if self.points is not None:
            check_count("points", self.points, least=2)
        if self.step_size is not None:
            check_between("step_size", self.step_size, 0, np.inf)


@dataclass(frozen=True)
class SteeringOptions:
    """The options of the methods that train one network for each reference."""

    references: Sequence[Sequence[float]] | None = None
    fairness_scale: float | str = "auto"
    averaging: bool | None = None
    pruning: float | bool | None = None

    def __post_init__(self) -> None:
        if self.fairness_scale != "auto":
            check_between("fairness_scale", self.fairness_scale, 0, np.inf)
        limits.check_limit(len(self.rays), limits.REFERENCES, "references", "Train them in turns, and add the fronts.")
        if self.pruning:
            check_between("pruning", self.pruning, 0, 1, closed=True)

    @property
    def stated_scale(self) -> float | None:
        """The factor on the fairness loss, or None if a plain model is to set it."""
        return None if self.fairness_scale == "auto" else float(self.fairness_scale)

    @cached_property
    def rays(self) -> list[Pair]:
        """The references as (fairness, accuracy) pairs of plain numbers."""
        if self.references is None:
            return list(REFERENCES)
        try:
            rays = [_as_pair(reference) for reference in self.references]
        except (TypeError, ValueError):
            rays = []
        if not rays:
            raise InputError(
                f"references must be (fairness, accuracy) pairs, such as [(1, 1), (1, 2)], not {self.references!r}."
            )
        for ray in rays:
            for number in ray:
                check_between("Each number in references", number, 0, np.inf)
        return rays


def _as_pair(reference: Sequence[float]) -> Pair:
    fairness, accuracy = reference.tolist() if hasattr(reference, "tolist") else reference
    return fairness, accuracy


@dataclass(frozen=True)
class TrainingOptions:
    """How a network is trained. A setting that is None is left to the method."""

    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    decay: float | None = None
    optimizer: str | None = None
    precision: str = "auto"
    checkpoint: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        if self.epochs is not None:
            check_count("epochs", self.epochs)
        if self.batch_size is not None:
            check_count("batch_size", self.batch_size, least=2)
        if self.learning_rate is not None:
            check_between("learning_rate", self.learning_rate, 0, np.inf)
        if self.decay is not None:
            check_between("decay", self.decay, 0, 1, closed=True)
        if self.optimizer is not None:
            check_choice("optimizer", self.optimizer, ["sgd", "adam"])
        check_choice("precision", self.precision, ["auto", "float32"])


@dataclass(frozen=True)
class TextOptions:
    """How text is read where the user brings no pipeline or tokenizer for it."""

    encoder: str | os.PathLike[str] = DEFAULT_ENCODER
    finetune: bool = False
    text: str | None = None
    """The column of the texts, in a table that a black box scores."""

    def embedder(self, problem: Problem, device: DeviceLike) -> Embedder:
        """Return the reader of the texts. Unless the encoder is to be trained, every role's texts are embedded now."""
        require("torch", "text")
        from fairfront.models.torch.devices import pick_device

        folder = Path(self.encoder)
        name = str(folder.resolve() if folder.is_dir() else self.encoder)
        embedder = Embedder(
            name, self.text or getattr(problem.training.X, "name", None), str(pick_device(device))
        ).signed()
        if not self.finetune:
            for texts in [problem.training.X, *problem.other_features]:
                embedder.remember(texts)
        return embedder


@dataclass(frozen=True)
class Options:
    """A method's name, and all that the user said about how it should work."""

    method: str
    repair: RepairOptions = field(default_factory=RepairOptions)
    steering: SteeringOptions = field(default_factory=SteeringOptions)
    solver: SolverOptions = field(default_factory=SolverOptions)
    training: TrainingOptions = field(default_factory=TrainingOptions)
    text: TextOptions = field(default_factory=TextOptions)
    network: NetworkOptions = field(default_factory=NetworkOptions)

    def given_for_method(self) -> list[str]:
        """Name the given options whose use depends on the method."""
        return _given(self.steering, self.repair)

    def given_for_model(self) -> list[str]:
        """Name the given options whose use depends on the kind of model."""
        return _given(self.solver, self.training, self.text, self.network)

    def refuse_unused(self, model: str, used: Collection[str] = ()) -> None:
        """Refuse every option for a model but those named in `used`. `model` describes the model in the message."""
        unused = [name for name in self.given_for_model() if name not in used]
        if "device" in unused and str(self.network.device) == "cpu":  # every model can run there
            unused.remove("device")
        if unused:
            listed = " or ".join(f"{name}=" for name in unused)
            raise InputError(f"{self.method} does not use {listed} with {model}. Leave that out.")


def option_names(group: "type[DataclassInstance]") -> list[str]:
    """Name all the options of one group."""
    return [option.name for option in fields(group)]


def _given(*groups: "DataclassInstance") -> list[str]:
    names = []
    for group in groups:
        for option in fields(group):
            if not _is_default(getattr(group, option.name), option.default):
                names.append(option.name)
    return names


def _is_default(value: object, default: object) -> bool:
    # Only scalars are compared by value, since an array's comparison is not one truth value.
    return value is default or (isinstance(value, str | int | float) and value == default)
