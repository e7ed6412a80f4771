"""One model on a front, with the evidence about it."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairfront.auditing.audit import Audit
from fairfront.core.moments import Tally
from fairfront.data.rows import as_features
from fairfront.front.goal import Goal
from fairfront.models.base import Predictor, both_probabilities
from fairfront.models.estimators import first_reader

TRIVIAL_SHARE = 0.01
"""A model is trivial if its rarer decision is under this share of the rarer label."""


@dataclass(frozen=True)
class Ray:
    """How a trained model stands to its reference. Losses are over all training rows."""

    reference: tuple[float, float]
    fairness_loss: float
    accuracy_loss: float
    fairness_scale: float
    reachable: bool
    """False if the ray lies beyond the end of the front, past the plain model."""

    @property
    def wanted(self) -> float:
        return self.reference[0] / self.reference[1]

    @property
    def reached(self) -> float:
        return self.fairness_scale * self.fairness_loss / self.accuracy_loss

    @property
    def miss(self) -> float:
        return self.reached / self.wanted - 1


@dataclass(frozen=True)
class History:
    """What the steering rule saw and did at each step of training."""

    values: np.ndarray
    """Steps by epoch, scaled fairness loss, accuracy loss, KL, and position in `stages`."""
    stages: list[str]


@dataclass(frozen=True)
class Dropped:
    """The first `count` of the training rows, ranked from the most harmful."""

    ranking: np.ndarray
    count: int
    least_gap: bool = False


@dataclass(frozen=True)
class Change:
    """How a model differs from the one that it is compared with, on holdout rows."""

    before: Audit
    moves: Tally
    """By group, decision before and decision after."""
    reliance: dict[str, float]
    """Each column's share in the difference of their logits."""
    stand_in: list[float]
    """For each group, how well that difference alone tells the group from the rest, as an AUC."""


@dataclass(frozen=True, eq=False, repr=False)
class Point:
    """A deterministic classifier.

    Attributes:
        method: The method that found it.
        original: Whether it is the model that a repair started from.
        audit: Its `Audit` on the holdout rows.
        validation: Its `Audit` on the validation rows.
        ray: For a trained point, the wanted and the reached ratio of its losses.
    """

    predictor: Predictor
    method: str
    goal: Goal
    validation: Audit
    audit: Audit
    change: Change
    original: bool = False
    ray: Ray | None = None
    steps: History | None = None
    removal: Dropped | None = None

    def decision_function(self, X: Any) -> np.ndarray:
        """The log-odds of `classes[1]`."""
        return self.predictor.logits(as_features(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """One column for each of `classes`."""
        return both_probabilities(self.decision_function(X))

    def predict(self, X: Any) -> np.ndarray:
        """Decisions, in the labels that were given."""
        return self.decide(self.decision_function(X))

    def decide(self, logits: np.ndarray) -> np.ndarray:
        labels = self.audit.labels
        return labels.decode(self.goal.decide(logits, labels))

    def encode(self, X: Any) -> Any:
        """The features that `model` reads. For a repaired model, they are `X`'s own columns."""
        return first_reader(self.predictor.reader)(as_features(X))

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the model as ONNX if the path ends in `.onnx`, and otherwise in its library's format."""
        from fairfront.models.export import export

        export(self, path)

    @cached_property
    def model(self) -> Any:
        """The model as its own library's object."""
        return self.predictor.native()

    @property
    def classes(self) -> list[Any]:
        return self.audit.labels.classes

    @property
    def threshold(self) -> float:
        return self.goal.threshold

    @property
    def reference(self) -> tuple[float, float] | None:
        """The (fairness, accuracy) pair that it was trained towards."""
        return self.ray.reference if self.ray else None

    @property
    def history(self) -> pd.DataFrame | None:
        """For a trained point, each step's losses, KL divergence and stage."""
        if self.steps is None:
            return None
        table = pd.DataFrame(self.steps.values, columns=["epoch", "fairness_loss", "accuracy_loss", "kl", "stage"])
        stage = pd.Categorical.from_codes(table.stage.astype(int), self.steps.stages)
        return table.assign(epoch=table.epoch.astype(int), stage=stage).rename_axis("step")

    @property
    def dropped(self) -> np.ndarray | None:
        """For a Fair-IJ point, the positions in `X` of the rows that it leaves out."""
        return self.removal.ranking[: self.removal.count].copy() if self.removal else None

    @property
    def trivial(self) -> bool:
        """Whether it gives all validation rows, or all but a handful, the same decision."""
        shares = self.validation.tally.shares
        return bool(shares.sum(axis=0).min() <= TRIVIAL_SHARE * shares.sum(axis=1).min())

    @cached_property
    def validation_gap(self) -> float:
        return self.validation.cell_rates().gap()

    @property
    def validation_cost(self) -> float:
        return self.goal.cost(self.validation.tally)

    def __repr__(self) -> str:
        reference = f" {self.reference}" if self.reference else " (original)" if self.original else ""
        accuracy = self.audit.overall["accuracy"]
        return f"<Point {self.method}{reference}: holdout accuracy {accuracy:.3f}, gap {self.audit.gap()}>"
