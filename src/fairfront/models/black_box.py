"""Models known only by their answers. They are corrected by trees that stand beside them."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, logit

from fairfront.core.columns import as_numbers, as_probabilities, as_table, plain, to_numpy
from fairfront.core.decision import FLOAT32_ROUNDING, FLOAT64_ROUNDING, Threshold
from fairfront.core.target import Classes
from fairfront.data.encoding import TableEncoder
from fairfront.data.rows import is_table, take
from fairfront.data.schema import Schema
from fairfront.errors import InputError
from fairfront.models import lightgbm
from fairfront.models.base import Boostable, Growing, TreeSettings, need
from fairfront.models.corrections import TreeDirections
from fairfront.models.scikit import EstimatorFacts, fitted_rows, layers, linear_terms
from fairfront.optional import is_instance

SCORE_CLIP = 1e-6
"""Probabilities of 0 and 1 have no log-odds."""
_TIE = 1e-5
"""Within this of the cut, in log-odds, a float32 probability may be a tie."""
_LIBRARIES = ("sklearn.", "lightgbm.", "xgboost.", "catboost.")
"""Their `predict` holds no rule of its own that some rows could fail to show."""


@dataclass(frozen=True, eq=False)
class BlackBox(EstimatorFacts, lightgbm.LightGBMTrees, Boostable):
    kind = "black box"
    estimator: Any
    """A classifier or regressor, a function from X to probabilities or numbers, or None."""
    score_column: Any
    """Without an estimator, the column of X that holds them."""
    encoder: TableEncoder | None
    """How the correction reads a table. Other arrays go to it as they are."""
    method: str = "__call__"
    margins: bool = False
    """The method gives log-odds, or the like, and not probabilities."""
    own_rule: dict[str, Any] | None = None
    """Scores from `low` to `high` are put on the side of `cut` where the model's `predict` has them: above
    it if that gives `label`. So its ties, and any rule that overrides its scores, are kept. With several
    classes it is `{"label": None}`, and the class that `predict` gives is raised to the top."""
    single: bool = False
    """It answers in float32."""
    task: str = "binary"
    log_link: bool = False
    correction: TreeDirections | None = None
    """With one direction for each output."""

    @classmethod
    def of(cls, model: Any, features: Any, task: str, method: str | None = None) -> "BlackBox":
        if not (isinstance(features, pd.DataFrame | np.ndarray) or sparse.issparse(features)):
            raise InputError(
                "A model known only by its scores needs a table or an array for its correction to read. "
                "For text, put the vectoriser and the classifier in a Pipeline."
            )
        encoder = TableEncoder.fit(features, "trees") if is_table(features) else None
        if isinstance(model, str):
            if task == "multiclass":
                raise InputError("One column cannot score several classes. Pass a function from X to probabilities.")
            return cls(None, model, encoder, task=task)
        methods = ["predict"] if task == "regression" else ["predict_proba", "decision_function"]
        method = method or next((name for name in [*methods, "__call__"] if hasattr(model, name)), None)
        if method is None:
            raise InputError(
                f"A {type(model).__name__} gives no probabilities or scores. Pass a model with {' or '.join(methods)}, "
                "a function from X to probabilities or numbers, or the name of a column of scores."
            )
        answers = np.asarray(to_numpy(getattr(model, method)(take(features, slice(0, 500)))))
        raw = method == "predict_proba" and (answers.min() < 0 or answers.max() > 1)  # XGBoost's logitraw
        logged = task == "regression" and _has_log_link(model) and bool(answers.min() > 0)
        margins, single = raw or method == "decision_function", answers.dtype == np.float32
        return cls(model, None, encoder, method, margins, None, single, task, logged)

    def choosing(self, features: Any) -> "BlackBox":
        """With several classes: the model that follows its own `predict`, if that is more than the top score."""
        if self.classes is None or not hasattr(self.estimator, "predict"):
            return self
        usual = (self.scores(features).argmax(axis=1) == self._chosen(features)).all()
        trusted = usual and type(self.estimator).predict.__module__.startswith(_LIBRARIES)
        return self if trusted else replace(self, own_rule={"label": None})

    def _chosen(self, features: Any) -> np.ndarray:
        labels = pd.Series(np.ravel(to_numpy(self.estimator.predict(features))))
        return Classes(self.classes or []).encode(labels, "The model's predict")

    def deciding(self, features: Any) -> tuple["BlackBox", Threshold]:
        """The threshold that the model's own `predict` shows on these rows, and the model that follows it."""
        stated = getattr(self.estimator, "get_probability_threshold", lambda: 0.5)()  # CatBoost's
        decision, scores = Threshold(stated), self.scores(features)[:, 0]
        labels = predicted_labels(self.estimator, features)
        if labels is None:
            return self, decision
        label = self.classes[1] if self.classes else labels[scores.argmax()] if len(set(labels)) > 1 else 1
        low, high = scores[labels != label].max(initial=-np.inf), scores[labels == label].min(initial=np.inf)
        explained = low - _TIE <= decision.cut <= high + _TIE
        if not explained and -np.inf < low <= high < np.inf:
            rounded = (round(float(expit((low + high) / 2)), digits) for digits in range(1, 17))
            decision = Threshold(next((p for p in rounded if low <= logit(p) <= high), float(expit(low))))
        trusted = explained and type(self.estimator).predict.__module__.startswith(_LIBRARIES)
        reach = _TIE if trusted else np.inf
        rule = {"low": decision.cut - reach, "high": decision.cut + reach, "cut": decision.cut, "label": plain(label)}
        return replace(self, own_rule=rule), decision

    def by_scores_alone(self) -> "BlackBox":
        return replace(self, own_rule=None)

    @property
    def fitted_rows(self) -> int | None:
        return fitted_rows(self.estimator)

    @property
    def rounding(self) -> float:
        return FLOAT32_ROUNDING if self.single else FLOAT64_ROUNDING

    def scores(self, features: Any) -> np.ndarray:
        if self.estimator is None:
            answers, name = features[self.score_column], f"The score column {self.score_column!r}"
        else:
            answers, name = getattr(self.estimator, self.method)(features), "The model's output"
        scores = self._linked(answers, name)
        if self.own_rule and self.task == "multiclass":
            chosen = self._chosen(features)
            rows = np.flatnonzero(chosen != scores.argmax(axis=1))
            scores[rows, chosen[rows]] = scores[rows].max(axis=1) + _TIE
        elif (rule := self.own_rule) and len(
            rows := np.flatnonzero((scores >= rule["low"]) & (scores <= rule["high"]))
        ):
            above = np.ravel(self.estimator.predict(take(features, rows))) == rule["label"]
            distance = np.maximum(np.abs(scores[rows, 0] - rule["cut"]), _TIE)
            scores[rows, 0] = rule["cut"] + np.where(above, distance, -distance)
        return scores if self.correction is None else scores + self.correction.sums(self, self.matrix(features))

    def _linked(self, answers: Any, name: str) -> np.ndarray:
        """The model's answers as scores, in a new array."""
        if self.task == "regression":
            numbers = as_numbers(answers, name)[:, None]
            return np.log(numbers) if self.log_link else numbers.copy()
        if self.task == "binary" and not self.margins:
            return logit(as_probabilities(answers, name).clip(SCORE_CLIP, 1 - SCORE_CLIP))[:, None]
        table = as_table(answers, name)
        table = np.column_stack([as_numbers(column, name) for _, column in table.items()])
        if self.margins:
            return table[:, -1:] if self.task == "binary" else table
        if table.min() < 0 or table.max() > 1 or table.shape[1] == 1:
            raise InputError(f"{name} must hold one probability, from 0 to 1, for each class.")
        return np.log(table.clip(min=SCORE_CLIP))

    def contributions(self, features: Any) -> np.ndarray | None:
        if isinstance(inside := getattr(self.estimator, "model", None), BlackBox):  # one that we handed back
            parts = inside.contributions(features)
        elif is_instance(self.estimator, "catboost", "CatBoost"):
            parts = _catboost_contributions(self.estimator, features)
        else:
            parts = linear_terms(self.estimator, features) if hasattr(self.estimator, "coef_") else None
        if parts is None or (correction := self.correction) is None:
            return parts
        schema = self.encoder and self.encoder.schema
        read = [schema.names.index(column.name) for column in schema.used] if schema else slice(None)
        nothing = lightgbm.LightGBM(correction.ensembles[0]).scaled(0)
        for output, values in enumerate(correction.values.T):
            leaves = np.split(values[:, None], np.cumsum(correction.sizes)[:-1])
            added: Any = nothing.with_trees(correction.ensembles, leaves).contributions(self.matrix(features))
            parts[:, output, read] += added[:, 0]
        return parts

    @property
    def monotone(self) -> list[int]:
        """scikit-learn's `monotonic_cst`, which is by name or by position."""
        given = getattr(self.estimator, "monotonic_cst", None)
        if given is None or self.encoder is None:
            return []
        schema = self.encoder.schema
        signs = given if isinstance(given, dict) else dict(zip(schema.names, given))
        return [int(signs.get(column.name, 0)) for column in schema.used] if any(signs.values()) else []

    def matrix(self, features: Any) -> Any:
        return self.encoder(features) if self.encoder else features.reshape(features.shape[0], -1).astype(np.float32)

    def growing(self, matrix: Any, weights: np.ndarray, settings: TreeSettings) -> Growing:
        categorical = self.encoder.categorical if self.encoder else []
        return lightgbm.growing(matrix, weights, settings, categorical, {"monotone_constraints": self.monotone})

    def with_trees(self, ensembles: list[Any], values: list[np.ndarray]) -> "BlackBox":
        return replace(self, correction=TreeDirections(ensembles, np.vstack(values), list(map(len, values))))

    def native(self) -> Any:
        return self.estimator

    def describe(self) -> str:
        return f"the score column {self.score_column!r}" if self.estimator is None else type(self.estimator).__name__

    @property
    def users_object(self) -> Any:
        return self.estimator

    def record(self) -> dict[str, Any]:
        """The model itself may hold code or rows, so only its class is named."""
        return {
            "class": None if self.estimator is None else type(self.estimator).__name__,
            "score_column": self.score_column,
            "schema": self.encoder and self.encoder.schema.record(),
            "method": self.method,
            "margins": self.margins,
            "own_rule": self.own_rule,
            "float32": self.single,
            "task": self.task,
            "log_link": self.log_link,
        }

    @classmethod
    def from_record(cls, record: dict[str, Any], supplied: Any) -> "BlackBox":
        name, estimator, method = record["class"], None, record["method"]
        if name is not None:
            wrong = InputError(f"The model supplied is not the {name} that was repaired.")
            parts = layers(need(supplied, f"the fitted {name} that was repaired"))
            if isinstance(inside := getattr(parts[-1], "model", None), BlackBox):  # one that we handed back
                parts.insert(0, inside.estimator)
            if (estimator := next((part for part in parts[::-1] if type(part).__name__ == name), None)) is None:
                raise wrong
            method = method or ("predict_proba" if hasattr(estimator, "predict_proba") else "__call__")
            if (trial := record.get("trial")) and not np.allclose(
                getattr(estimator, method)(trial[0]), trial[1], atol=1e-5
            ):
                raise wrong
        encoder = record["schema"] and TableEncoder(Schema.from_record(record["schema"]), "trees")
        settings = (record[key] for key in ("margins", "own_rule", "float32", "task", "log_link"))
        return cls(estimator, record["score_column"], encoder, method, *settings)


def _has_log_link(model: Any) -> bool:
    """Then a correction multiplies its predictions, which keeps them above zero."""
    settings = model.get_params() if hasattr(model, "get_params") else {}
    losses = " ".join(str(settings.get(key)) for key in ("loss", "objective", "loss_function", "criterion"))
    return bool(re.search("poisson|gamma|tweedie", losses, re.I))


def _catboost_contributions(model: Any, features: Any) -> np.ndarray:
    from catboost import Pool

    kinds = model.get_cat_feature_indices(), model.get_text_feature_indices()
    parts = model.get_feature_importance(Pool(features, None, *kinds), type="ShapValues")
    return parts.reshape(features.shape[0], -1, features.shape[1] + 1)[..., :-1]


def predicted_labels(model: Any, features: Any, classes: int = 2) -> np.ndarray | None:
    """What the model's `predict` gives, if that is one label a row. Keras's and a booster's give probabilities."""
    if not hasattr(model, "predict") or not (hasattr(model, "predict_proba") or hasattr(model, "decision_function")):
        return None
    labels = np.asarray(to_numpy(model.predict(features)))
    return labels.ravel() if labels.size == features.shape[0] and len(pd.unique(labels.ravel())) <= classes else None
