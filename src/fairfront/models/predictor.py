"""All that stands between the user's rows and a decision: reader, model, target and decision rule."""

import warnings
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairfront.core.columns import as_offset, check_rows_match, with_offset
from fairfront.core.decision import Decision, Threshold
from fairfront.core.findings import Statements
from fairfront.core.offsets import OffsetRange
from fairfront.core.target import Binary, Categorical, Target
from fairfront.core.types import ColumnLike, FeaturesLike, Json, UserModel
from fairfront.data.encoding import AsGiven
from fairfront.data.rows import Features, as_features, take
from fairfront.data.schema import Schema
from fairfront.errors import InputError
from fairfront.models.base import Model, Reader, checked_scores, chunks
from fairfront.models.corrections import Corrected, scores_of
from fairfront.models.pipelines import PipelineReader, first_reader, schema_of

_MADE_UP_TEXTS = ["", "A short sentence.", "What a good idea, and how badly it went for the people who had it!"]


class FirstRows(NamedTuple):
    """The first of the training rows, which the user can pass again."""

    X: Features
    positions: np.ndarray


class ScoredRows(NamedTuple):
    """Some rows, and a predictor's scores of them."""

    X: Features
    scores: np.ndarray


@dataclass(frozen=True)
class RealRows:
    """A few of the user's rows, kept in memory to check what is handed back. No copy or pickle holds them."""

    X: Features | None = None
    first: FirstRows | None = None
    watched: ScoredRows | None = None
    """For a black box, which may not be ours alone: its own scores when it was read."""

    def __reduce__(self) -> tuple[type["RealRows"], tuple[()]]:
        return RealRows, ()


class BinaryRule(NamedTuple):
    """A binary target, and the threshold that decides it."""

    target: Binary
    decision: Threshold

    @property
    def threshold(self) -> float:
        """Where the probability of the positive label is cut."""
        return self.decision.probability_of(self.target.positive_code)

    def at_volume(self, scores: np.ndarray, weights: np.ndarray, share: float) -> Threshold:
        """The threshold that gives the positive label to the nearest share of these rows that their ties allow."""
        return self.decision.at_volume(scores, weights, self.target.positive_code, share)


@dataclass(frozen=True, eq=False)
class Predictor:
    """A model, with the reader that feeds it and the rule that decides from its scores."""

    reader: Reader
    model: Model | Corrected
    target: Target
    decision: Decision
    """Of the same class as the target's `usual_decision()`."""
    real_rows: RealRows = field(default_factory=RealRows)
    offsets: OffsetRange | None = None
    """Of the training rows, if each row has an offset that is added to `scores` before it is decided."""
    proof: Json | None = None
    """For a loaded model that scores no made-up rows: what was saved to tell it by."""

    @property
    def takes_offset(self) -> bool:
        return self.offsets is not None

    @property
    def schema(self) -> Schema | None:
        """The user's columns, if the rows are a table."""
        return schema_of(self.reader)

    @property
    def base(self) -> Model:
        """The model without its correction."""
        return self.model.base if isinstance(self.model, Corrected) else self.model

    @property
    def folded(self) -> Model:
        """The model with its correction made part of it."""
        return self.model.fold() if isinstance(self.model, Corrected) else self.model

    @property
    def binary(self) -> BinaryRule | None:
        """The target and its threshold, if the label is binary."""
        if isinstance(self.target, Binary) and isinstance(self.decision, Threshold):
            return BinaryRule(self.target, self.decision)
        return None

    def require_binary(self, what: str) -> BinaryRule:
        """The target and its threshold. For any other task, `what` is refused."""
        binary = self.binary
        if binary is None:
            raise InputError(f"{what} is for a binary label, not for {self.target.task_words}.")
        return binary

    @property
    def threshold(self) -> float | None:
        """Where the probability of the positive label is cut. Only a binary target has one."""
        binary = self.binary
        return None if binary is None else binary.threshold

    def describe_rule(self) -> str:
        return self.decision.describe(self.target.classes)

    def with_model(self, model: Model | Corrected) -> "Predictor":
        return replace(self, model=model)

    def scores(self, X: Features) -> np.ndarray:
        """Shape (rows, outputs)."""
        parts = [self.model.scores(self.reader(chunk)) for chunk in chunks(X)]
        return checked_scores(np.concatenate(parts))

    def measured_scores(self, X: Features) -> np.ndarray:
        """`scores` as a front's figures were made from them: with the correction beside the model, and not in it."""
        return scores_of([self.model], self.reader(X))[0]

    def check_offset(self, is_given: bool) -> None:
        if self.takes_offset and not is_given:
            raise InputError(
                "The front was made with an offset, so each row needs its own. Pass offset= (--offset or --exposure). "
                "An offset of 0 gives the prediction for one unit of exposure."
            )
        if is_given and not self.takes_offset:
            raise InputError("The front was made without an offset, so its figures hold without one. Leave it out.")

    def scores_of_new(self, X: FeaturesLike, stated: Statements = frozenset(), offset: ColumnLike = None) -> np.ndarray:
        """The scores of rows in any container, whose columns must mean what they did at fit, as they are served."""
        return self.served_scores(self.checked_new(X, stated, offset), offset)

    def checked_new(self, X: FeaturesLike, stated: Statements, offset: ColumnLike) -> Features:
        features = as_features(X)
        if self.schema:
            self.schema.check(features, stated)
        if isinstance(offset, pd.Series) and isinstance(X, pd.DataFrame):
            check_rows_match({"X": X, "offset": offset})
        if self.offsets is not None and offset is not None:
            self.offsets.check(as_offset(offset, features.shape[0]), stated)
        return features

    def served_scores(self, X: Features, offset: ColumnLike) -> np.ndarray:
        self.check_offset(offset is not None)
        return with_offset(self.scores(X), offset)

    def labels(self, scores: np.ndarray) -> np.ndarray:
        """The decisions in the user's own labels, or the predicted numbers. Shape (rows,)."""
        return self.target.decode(self.decision.decide(scores))

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """The probability of each of the target's classes. Shape (rows, classes)."""
        if not isinstance(self.target, Categorical):
            raise InputError("A regression has no probabilities. Use predict.")
        return self.target.probabilities(scores)

    def in_pipeline(self, estimator: UserModel) -> UserModel:
        """The estimator behind the steps of the user's pipeline, if there is one."""
        return self.reader.around(estimator) if isinstance(self.reader, PipelineReader) else estimator

    def made_up(self, rows: slice = slice(None), far: bool = False) -> ScoredRows | None:
        """Rows that describe nobody, if they can be made and the user's model accepts them."""
        try:
            X = take(self._made_up_rows(far), rows)
            with warnings.catch_warnings(action="ignore"):
                return ScoredRows(X, self.measured_scores(X))
        except Exception:  # a user's model may refuse them in any way
            return None

    def _made_up_rows(self, far: bool) -> Features:
        if self.schema:
            return self.schema.made_up(far)
        given = first_reader(self.reader)
        if isinstance(given, AsGiven) and given.shape:
            return given.made_up()
        return pd.Series(_MADE_UP_TEXTS)

    def trials(self) -> list[ScoredRows]:
        """Rows to check a model on, which cover the real ranges, missing values and categories."""
        trials = []
        if self.real_rows.X is not None:
            trials.append(ScoredRows(self.real_rows.X, self.measured_scores(self.real_rows.X)))
        made_up = self.made_up(far=True)
        if made_up is None:
            made_up = self.made_up()
        if made_up is not None:
            trials.append(made_up)
        return trials
