"""What every method is given: the problem, and the options that the user set."""

from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np

from fairfront.core.constraints import Comparison
from fairfront.core.costs import Costs
from fairfront.core.decision import Threshold
from fairfront.data.rows import CodedRows
from fairfront.errors import InputError
from fairfront.models.predictor import Predictor

T = TypeVar("T")


class Options:
    """Each is taken by the step that uses it, so none can be recorded as applied when it was not."""

    def __init__(self, method: str, given: dict[str, Any]) -> None:
        self.method, self.left = method, dict(given)

    def take(self, kind: type[T], *only: str) -> T:
        """The dataclass `kind`, with the options that are its fields."""
        names = only or [field.name for field in fields(kind)]  # type: ignore[arg-type]
        return kind(**{name: self.left.pop(name) for name in names if name in self.left})

    def refuse_rest(self, model: str) -> None:
        """Call it once all are taken, and before the work starts."""
        if unused := [f"{name}=" for name, value in self.left.items() if (name, str(value)) != ("device", "cpu")]:
            raise InputError(f"{self.method} does not use {' or '.join(unused)} with {model}. Leave that out.")


@dataclass(frozen=True)
class Problem:
    """The holdout's labels and groups are not in it, so no method can see them."""

    model: Any
    """As the user passed it."""
    fitted: bool
    training: CodedRows
    validation: CodedRows
    others: list[Any]
    """The features of the validation and holdout rows, for a reader to know their spellings."""
    off_limits: dict[Any, str]
    """The columns of `X` that nothing we fit may read, and why."""
    constraints: list[Comparison]
    seed: int
    costs: Costs | None = None
    threshold: float | None = None
    """These two are None where the model is to settle them."""
    pool: CodedRows | None = None
    """The training and validation rows together, if it was not the user who told them apart."""
    out_of_fold: np.ndarray | None = None
    """Where the validation rows are the training rows, their scores from models that did not see them."""

    @property
    def volume(self) -> float | None:
        """If set, each model's threshold is moved to give the positive label to this share of the validation rows."""
        return None if self.costs is None else self.costs.volume

    def deciding(self, predictor: Predictor) -> Predictor:
        """The predictor with the user's threshold, if there is one, in place of its own."""
        if self.threshold is None and self.volume is None:
            return predictor
        rule = Threshold(float(self.threshold or 0.5), predictor.target.positive_code, rounding=predictor.base.rounding)
        return replace(predictor, model=predictor.base.by_scores_alone(), decision=rule)
