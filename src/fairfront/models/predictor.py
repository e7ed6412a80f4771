"""All that stands between the user's rows and a decision: reader, model, target and decision rule."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from fairfront.core.target import Binary, Categorical
from fairfront.data.encoding import AsGiven
from fairfront.data.rows import as_features, take
from fairfront.data.schema import Schema
from fairfront.models.base import Model, Reader, checked_scores, chunks
from fairfront.models.corrections import Corrected
from fairfront.models.pipelines import PipelineReader, first_reader

_MADE_UP_TEXTS = ["", "A short sentence.", "What a good idea, and how badly it went for the people who had it!"]


@dataclass(frozen=True)
class RealRows:
    """A few of the user's rows, kept in memory to check what is handed back. No copy or pickle holds them."""

    X: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return RealRows, ()


@dataclass(frozen=True, eq=False)
class Predictor:
    reader: Reader
    model: Model | Corrected
    target: Any
    decision: Any
    """A `Binary` target has a `Threshold`, `Classes` have `Argmax`, and a `Number` has `Identity`."""
    real_rows: RealRows = field(default_factory=RealRows)

    @property
    def schema(self) -> Schema | None:
        return getattr(first_reader(self.reader), "schema", None)

    @property
    def base(self) -> Model:
        return self.model.base if isinstance(self.model, Corrected) else self.model

    @property
    def folded(self) -> Model:
        """The model with its correction made part of it."""
        return self.model.fold() if isinstance(self.model, Corrected) else self.model

    @property
    def threshold(self) -> Any:
        """On the probability of the positive label. Other targets have none."""
        return self.decision.probability_of(self.target.positive_code) if isinstance(self.target, Binary) else None

    def describe_rule(self) -> str:
        if not isinstance(self.target, Binary):
            return "the likeliest class" if isinstance(self.target, Categorical) else "the predicted number"
        rule, label = self.decision, self.target.classes[self.decision.label]
        return f"{label!r} where its probability is {'at least' if rule.inclusive else 'above'} {rule.probability:.6g}"

    def with_model(self, model: Model | Corrected) -> "Predictor":
        return replace(self, model=model)

    def scores(self, X: Any) -> np.ndarray:
        return checked_scores(np.concatenate([self.model.scores(self.reader(chunk)) for chunk in chunks(X)]))

    def scores_of_new(self, X: Any) -> np.ndarray:
        """Of rows in any container, whose columns must mean what they did at fit."""
        X = as_features(X)
        if self.schema:
            self.schema.check(X)
        return self.scores(X)

    def labels(self, scores: np.ndarray) -> np.ndarray:
        return self.target.decode(self.decision.decide(scores))

    def in_pipeline(self, classifier: Any) -> Any:
        return self.reader.around(classifier) if isinstance(self.reader, PipelineReader) else classifier

    def made_up(self, rows: slice = slice(None), far: bool = False) -> tuple[Any, np.ndarray] | None:
        """Rows of no one and their scores, if such rows can be made and the user's model accepts them."""
        given = first_reader(self.reader)
        try:
            if self.schema:
                X = self.schema.made_up(far)
            elif isinstance(given, AsGiven) and given.shape:
                X = given.made_up()
            else:
                X = pd.Series(_MADE_UP_TEXTS)
            with warnings.catch_warnings(action="ignore"):
                return take(X, rows), self.scores(take(X, rows))
        except Exception:  # a user's model may refuse them in any way
            return None

    def trials(self) -> list[tuple[Any, np.ndarray]]:
        """Rows that cover the real ranges, gaps and categories, and their scores."""
        real, made_up = self.real_rows.X, self.made_up(far=True) or self.made_up()
        return ([] if real is None else [(real, self.scores(real))]) + ([made_up] if made_up else [])
