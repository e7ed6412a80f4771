"""One model on a front, with the evidence about it."""

import copy
import os
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from fairfront.auditing import wording
from fairfront.auditing.audit import Audit
from fairfront.core.constraints import DECISIONS, LOSSES, VALUES
from fairfront.core.costs import Costs
from fairfront.core.target import Categorical
from fairfront.data.rows import as_features
from fairfront.errors import InputError
from fairfront.front.change import Change
from fairfront.front.quality import headline
from fairfront.front.record import SearchRecord
from fairfront.models.pipelines import first_reader
from fairfront.models.predictor import Predictor

TRIVIAL_SHARE = 0.01
"""A model is trivial if its rarer decision is under this share of the rarer label, or its scores' spread is
under this share of the labels'."""


def _detail(name: str) -> Any:
    def read(point: "Point") -> Any:
        value = point.details.get(name)
        return SimpleNamespace(**value) if isinstance(value, dict) else copy.copy(value)

    return property(read)


@dataclass(frozen=True, eq=False, repr=False)
class Point:
    """A deterministic model on a front.

    Attributes:
        original: Whether it is the model that a repair started from.
        audit: Its `Audit` on the holdout rows.
        validation: Its `Audit` on the validation rows.
        change: How it differs from the original: `before` is that model's audit, and `reliance` each
            column's share in the correction.
        details: What its method reports of it. `reference`, `ray`, `history` and `dropped` read it, and are
            None where the method has no such thing. `dropped` are Fair-IJ's rows, or drop-features' columns.

    Example:
        >>> point = front.select(max_gap=0.2)
        >>> bool((point.predict(X) == point.model.predict(point.encode(X))).all())
        True
    """

    predictor: Predictor
    search: SearchRecord
    costs: Costs
    validation: Audit
    audit: Audit
    change: Change
    original: bool = False
    label: str = ""
    """What tells it from the other points of its method."""
    figures: dict[str, Any] = field(default_factory=dict)
    """Its method's own columns in the front's table."""
    details: dict[str, Any] = field(default_factory=dict)
    asked: dict[str, Any] = field(default_factory=dict)
    """The tolerance of the latest `select`, whose measure `print` shows."""

    reference, ray, history, dropped = map(_detail, ("reference", "ray", "history", "dropped"))

    def decision_function(self, X: Any) -> np.ndarray:
        """For each row of `X`, the log-odds of `classes[1]`; one score a class; or a regression's linked number."""
        scores = self.predictor.scores_of_new(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_proba(self, X: Any) -> np.ndarray:
        """For each row of `X`, the probability of each of `classes`."""
        if not isinstance(target := self.predictor.target, Categorical):
            raise InputError("A regression has no probabilities. Use predict.")
        return target.probabilities(self.predictor.scores_of_new(X))

    def predict(self, X: Any) -> np.ndarray:
        """The decision for each row of `X`, in the labels that were given; or the predicted number."""
        return self.decide(self.decision_function(X))

    def decide(self, logits: np.ndarray) -> np.ndarray:
        """The decisions for what `decision_function` returned."""
        return self.predictor.labels(logits.reshape(len(logits), -1))

    def encode(self, X: Any) -> Any:
        """The features that `model` reads. For a repaired model, they are `X`'s own columns."""
        return first_reader(self.predictor.reader)(as_features(X))

    def explain(self) -> str:
        """In plain words, the rules that its correction follows, and who is swapped in and out.

        Example:
            >>> "These rules explain" in front[-1].explain()
            True
        """
        return self.change.explain()

    @property
    def swaps(self) -> pd.DataFrame | None:
        """By group, the holdout rows that gain and lose the positive decision, and their rates of that label."""
        return self.change.swap_table()

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the model to run without fairfront, once the file has been read back and compared.

        Args:
            path: A `.onnx` file, or one in the format of the model's library. The second kind gets its
                decision rule beside it, as `PATH.decision.json`.
        """
        from fairfront.models.export import export

        export(self.predictor, path)

    @cached_property
    def model(self) -> Any:
        """The model as its library's object. If its `predict` gives labels, they are this point's decisions.

        An estimator that cannot hold the threshold or the labels comes inside scikit-learn's wrappers for them.
        """
        from fairfront.models.checks import handed_back

        return handed_back(self.predictor)

    @property
    def method(self) -> str:
        """The name of the method that found it."""
        return self.search.method

    @property
    def name(self) -> str:
        return f"{self.method} {'(original)' if self.original else self.label}".strip()

    @property
    def classes(self) -> list[Any]:
        """The labels, in the order of `predict_proba`'s columns. A regression has none."""
        return self.audit.target.classes

    @property
    def threshold(self) -> float:
        """Where the probability of the positive label is cut."""
        return self.predictor.threshold

    @property
    def trivial(self) -> bool:
        """Whether it gives all validation rows, or all but a handful, the same decision or score."""
        audit = self.validation
        measured, kinds = audit.measured, {constraint.kind(audit.target) for constraint in audit.policy}
        if LOSSES in measured and measured[VALUES].unit <= TRIVIAL_SHARE * np.sqrt(measured[LOSSES].unit):
            return True
        rarer = 1 - audit.moments.label_shares.max()
        return DECISIONS in kinds and bool(1 - audit.moments.commonest_decision <= TRIVIAL_SHARE * rarer)

    @cached_property
    def validation_gap(self) -> float:
        """The worst constraint's gap on the validation rows."""
        return float(np.fmax.reduce([part.cell_rates().gap() for part in self.validation.parts]))

    @property
    def validation_cost(self) -> float:
        return self.costs.mean(self.validation.measured)

    def __repr__(self) -> str:
        role, audit = ("holdout", self.audit) if self.audit.has_labels else ("validation", self.validation)
        measure, value = headline(audit, self.costs)
        shown = [f"{role} {measure.words} {measure.style(value)}", *wording.figures(self.audit, **self.asked)]
        return f"<Point {self.name}: {', '.join(shown)}>"
