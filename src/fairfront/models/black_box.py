"""Models known only by their answers. They are corrected by trees that stand beside them."""

import inspect
import re
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logit

from fairfront.core.columns import to_numpy
from fairfront.core.cutoffs import rounded_up
from fairfront.core.decision import FLOAT32_ROUNDING, FLOAT64_ROUNDING, Threshold
from fairfront.core.links import Link
from fairfront.core.target import Binary
from fairfront.core.types import Json, TableLike, UserModel
from fairfront.data.datasets import LazyRows
from fairfront.data.encoding import TableEncoder
from fairfront.data.rows import CodedRows, Features, Matrix, is_table, take
from fairfront.data.schema import Schema
from fairfront.data.text import DEFAULT_ENCODER, Embedder
from fairfront.errors import InputError
from fairfront.models import lightgbm_trees
from fairfront.models.answers import ANSWER_FORMS, SCORE_CLIP, OwnRule
from fairfront.models.base import Boostable, Ensemble, Growing, TreeSettings, require_supplied
from fairfront.models.boosters import LibraryTrees
from fairfront.models.corrections import TreeDirections
from fairfront.models.lightgbm import LightGBM
from fairfront.models.registry import adapter_of
from fairfront.models.scikit import (
    EstimatorFacts,
    fitted_rows,
    layers,
    linear_terms,
    own_copy,
    stated_link,
    under_calibration,
)
from fairfront.models.scored_texts import answers_to

_TRIAL_ROWS = 500
"""Enough rows to show the range and the precision of a model's answers."""
_SAME_ANSWER = 1e-5
"""A supplied model's float32 answers may differ this much from those that were saved."""
_TRIAL_OFFSET = 1.0
_SAME_OFFSET = 1e-3
"""float32 probabilities give their log-odds to within this."""
OFFSET_AS_COLUMN = (
    "Under another link, such as a probit, make the offset a column of X and pass a function that applies it."
)


@dataclass(frozen=True, eq=False)
class BlackBox(EstimatorFacts, lightgbm_trees.LightGBMTrees, Boostable):
    kind = "black box"

    estimator: UserModel
    """A classifier or regressor, a function from X to probabilities or numbers, or None."""
    score_column: str | None
    """Without an estimator, the column of X that holds its answers."""
    encoder: TableEncoder | None
    """How the correction reads a table. Other arrays go to it as they are."""
    method: str = "__call__"
    margins: bool = False
    """The method gives log-odds, or the like, and not probabilities."""
    own_rule: OwnRule | None = None
    answers_in_float32: bool = False
    task: str = Binary.task
    link: Link = Link.IDENTITY
    variance_power: float | None = None
    bounds: tuple[float, float] | None = None
    """A correction moves no prediction out of this range, nor further out than the model itself has it."""
    correction: TreeDirections | None = None
    """It has one direction for each output."""
    embedder: Embedder | None = None
    """How the correction reads texts, in place of a table."""
    clip: float = SCORE_CLIP
    """A binary model's probabilities are kept this far from 0 and 1."""

    @classmethod
    def of(
        cls,
        model: UserModel,
        features: Features,
        rows: CodedRows,
        method: str | None = None,
    ) -> "BlackBox":
        """The adapter for a model or a column's name. By default, `method` is the best one that the model has.

        `features` are what the model reads of the training `rows`.
        """
        if not (isinstance(features, pd.DataFrame | pd.Series | np.ndarray) or sparse.issparse(features)):
            raise InputError("A model known only by its scores needs a table, an array or texts to be corrected by.")
        task = rows.target.task
        form = ANSWER_FORMS[task]
        encoder = TableEncoder.fit(features, "trees", clusters=rows.clusters) if is_table(features) else None
        if isinstance(model, str):
            if not form.fits_one_column:
                raise InputError("One column cannot score several classes. Pass a function from X to probabilities.")
            return cls(None, model, encoder, task=task)._with_range(rows)

        if method is None:
            method = _first_method(model, form.methods)
        embedder = Embedder(DEFAULT_ENCODER, features.name) if isinstance(features, pd.Series) else None
        black_box = cls(own_copy(model), None, encoder, method, task=task, embedder=embedder)
        answers = np.asarray(to_numpy(black_box.answers(take(features, slice(0, _TRIAL_ROWS)))))
        # With the objective logitraw, XGBoost's `predict_proba` gives margins.
        is_misnamed = method == "predict_proba" and (answers.min() < 0 or answers.max() > 1)
        margins = is_misnamed or method == "decision_function"
        black_box = replace(black_box, margins=margins, answers_in_float32=answers.dtype == np.float32)
        return black_box._with_range(rows)

    def _with_range(self, rows: CodedRows) -> "BlackBox":
        """A regressor with the link that it states, or else with the range of its labels if none is negative."""
        if rows.target.has_decisions:
            return self
        link, power = stated_link(self.estimator)
        if rows.offset is not None and link is Link.IDENTITY and power is None:
            link = Link.LOG  # any other offset would simply be part of the prediction
        if link is not Link.IDENTITY:
            return replace(self, link=link, variance_power=power)
        if rows.y.min() < 0 or not np.ptp(rows.y) or rows.offset is not None:
            return self
        return replace(self, bounds=(-rounded_up(-rows.y.min(), digits=1) + 0.0, rounded_up(rows.y.max(), digits=1)))

    def following_predict(self, features: Features) -> tuple["BlackBox", Threshold | None]:
        """The model that decides as its own `predict` does, and any threshold that these rows show it to have."""
        find_rule = ANSWER_FORMS[self.task].shown_rule
        if find_rule is None:
            return self, None
        shown = find_rule(self.estimator, features, self.scores(features))
        return replace(self, own_rule=shown.own_rule), shown.threshold

    def by_scores_alone(self) -> "BlackBox":
        return replace(self, own_rule=None)

    @property
    def fitted_rows(self) -> int | None:
        inside = adapter_of(self.estimator)
        return fitted_rows(self.estimator) if inside is None else inside.fitted_rows

    @property
    def rounding(self) -> float:
        return FLOAT32_ROUNDING if self.answers_in_float32 else FLOAT64_ROUNDING

    def answers(self, features: Features) -> TableLike:
        """The model's own output."""
        if self.estimator is not None:
            ask = getattr(self.estimator, self.method)
            return answers_to(features, ask) if isinstance(features, pd.Series) else ask(features)
        assert isinstance(features, pd.DataFrame)
        return features[self.score_column]

    def _scores_of(self, answers: TableLike) -> np.ndarray:
        name = f"The score column {self.score_column!r}" if self.estimator is None else "The model's output"
        scores = ANSWER_FORMS[self.task].scores(answers, name, self.margins)
        if self.clip > SCORE_CLIP:
            scores = scores.clip(logit(self.clip), -logit(self.clip))
        if self.link is Link.LOG and (scores < 0).any():
            raise InputError(
                f"{name} is negative on some rows, which no offset or correction can multiply. Pass a function that "
                "clips it at 0, or one that gives the prediction with its offset."
            )
        return self.link.scores(scores)

    def scores(self, features: Features) -> np.ndarray:
        scores = self._scores_of(self.answers(features))
        if self.own_rule is not None:
            self.own_rule.apply(self.estimator, features, scores)
        if self.correction is not None:
            scores = self.corrected(scores, self.correction.sums(self, self.matrix(features)))
        return scores

    def corrected(self, scores: np.ndarray, correction: np.ndarray) -> np.ndarray:
        if self.bounds is None:
            return scores + correction
        low, high = self.bounds
        return np.clip(scores + correction, np.minimum(scores, low), np.maximum(scores, high))

    @property
    def hides_link(self) -> bool:
        return self.task == Binary.task and not self.margins and adapter_of(self.estimator) is None

    def check_offsets(self, features: Features) -> None:
        """A function that takes an offset itself, as statsmodels' `predict` does, shows where it is added."""
        if not _takes_offset(self.estimator):
            return
        moved = self.estimator(features, offset=np.full(features.shape[0], _TRIAL_OFFSET))
        own, theirs = self.by_scores_alone().scores(features), self._scores_of(moved)
        if abs(np.median(theirs - own) - _TRIAL_OFFSET) > _SAME_OFFSET:
            scale = "log-odds" if self.task == Binary.task else f"{self.link} scale"
            raise InputError(f"The model does not add its offset on the {scale}. {OFFSET_AS_COLUMN}")

    def under_offset(self) -> "BlackBox":
        return self.by_scores_alone()

    def contributions(self, features: Features) -> np.ndarray | None:
        parts = _estimator_contributions(self.estimator, features)
        correction = self.correction
        if parts is None or correction is None:
            return parts
        if self.embedder:
            return None
        columns_read: list[int] | slice = slice(None)
        if self.encoder:
            schema = self.encoder.schema
            columns_read = [schema.names.index(column.name) for column in schema.used]
        matrix = self.matrix(features)
        empty_booster = LightGBM(correction.ensembles[0]).scaled(0)
        for output, values in enumerate(correction.values.T):
            booster = empty_booster.with_trees(correction.ensembles, correction.by_tree(values[:, None]))
            parts[:, output, columns_read] += booster.shapley_values(matrix)[:, 0]
        return parts

    @property
    def monotone(self) -> list[int]:
        """A booster's own, or scikit-learn's `monotonic_cst`, which is by name or by position."""
        estimator = under_calibration(self.estimator)
        inside = adapter_of(estimator)
        given = inside.monotone if isinstance(inside, Boostable) else getattr(estimator, "monotonic_cst", None)
        if given is None or self.encoder is None:
            return []
        schema = self.encoder.schema
        signs = given if isinstance(given, dict) else dict(zip(schema.names, given))
        if not any(signs.values()):
            return []
        return [int(signs.get(column.name, 0)) for column in schema.used]

    @property
    def hides_monotone(self) -> bool:
        """Whether an estimator within it has constraints, which cannot be matched to the columns."""
        settings = self.estimator.get_params() if hasattr(self.estimator, "get_params") else {}
        inner = [value for name, value in settings.items() if re.search(r"__monoton\w+(cst|constraints)$", name)]
        return any(value is not None for value in inner) and not self.monotone

    def matrix(self, features: Features) -> Matrix:
        if self.embedder:
            return self.embedder(features)
        if self.encoder:
            return self.encoder(features)
        assert not isinstance(features, LazyRows)
        return features.reshape(features.shape[0], -1).astype(np.float32)

    def growing(self, matrix: Matrix, weights: np.ndarray, settings: TreeSettings) -> Growing:
        return lightgbm_trees.growing(matrix, weights, settings, self.categorical, {})

    @property
    def categorical(self) -> list[int]:
        return self.encoder.categorical if self.encoder else []

    def in_matrix(self, mask: np.ndarray) -> np.ndarray:
        return mask if self.encoder is None else mask[self.encoder.sources]

    def with_trees(self, ensembles: list[Ensemble], values: list[np.ndarray]) -> "BlackBox":
        sizes = [len(leaves) for leaves in values]
        return replace(self, correction=TreeDirections(ensembles, np.vstack(values), sizes))

    def native(self) -> UserModel:
        return self.estimator

    def describe(self) -> str:
        return f"the score column {self.score_column!r}" if self.estimator is None else type(self.estimator).__name__

    @property
    def users_object(self) -> UserModel:
        return self.estimator

    def record(self) -> Json:
        """The model itself may hold code or rows, so only its class is named."""
        return {
            "class": None if self.estimator is None else type(self.estimator).__name__,
            "score_column": self.score_column,
            "schema": None if self.encoder is None else self.encoder.schema.record(),
            "method": self.method,
            "margins": self.margins,
            "own_rule": None if self.own_rule is None else self.own_rule.record(),
            "float32": self.answers_in_float32,
            "task": self.task,
            "link": self.link.value,
            "power": self.variance_power,
            "bounds": self.bounds,
            "clip": self.clip,
            "text": self.embedder and self.embedder.record(),
        }

    @classmethod
    def from_record(cls, record: Json, supplied: UserModel) -> "BlackBox":
        estimator = None
        method = record["method"]
        if record["class"] is not None:
            estimator = own_copy(_supplied_estimator(supplied, record["class"]))
            if not method:  # format version 1 did not name it
                method = "predict_proba" if hasattr(estimator, "predict_proba") else "__call__"
            if record.get("trial"):
                rows, answers = record["trial"]
                if not np.allclose(getattr(estimator, method)(rows), answers, atol=_SAME_ANSWER):
                    raise _wrong_model(record["class"])
        return cls(
            estimator,
            record["score_column"],
            TableEncoder(Schema.from_record(record["schema"]), "trees") if record["schema"] else None,
            method,
            margins=record["margins"],
            own_rule=OwnRule.from_record(record["own_rule"]) if record["own_rule"] else None,
            answers_in_float32=record["float32"],
            task=record["task"],
            link=Link(record["link"]),
            variance_power=record["power"],
            bounds=record["bounds"],
            clip=record.get("clip", SCORE_CLIP),
            embedder=Embedder.from_record(record["text"]) if record.get("text") else None,
        )


def _first_method(model: UserModel, methods: list[str]) -> str:
    for name in [*methods, "__call__"]:
        if hasattr(model, name):
            return name
    raise InputError(
        f"A {type(model).__name__} has no {' or '.join(methods)}. Pass a function from X to probabilities or numbers, "
        "such as model.predict if that gives them, or the name of a column of scores."
    )


def _takes_offset(function: UserModel) -> bool:
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        return False
    owner: UserModel = getattr(function, "__self__", function)
    if type(owner).__module__.startswith("statsmodels.") and hasattr(owner, "model"):
        function = owner.model.predict  # results pass their options on to it
    return "offset" in inspect.signature(function).parameters


def _handed_back_adapter(estimator: UserModel) -> BlackBox | None:
    """The adapter inside a `CorrectedClassifier` or a `CorrectedRegressor`."""
    inside = getattr(estimator, "model", None)
    return inside if isinstance(inside, BlackBox) else None


def _supplied_estimator(supplied: UserModel, class_name: str) -> UserModel:
    """The innermost part of the user's object that has the class which was repaired."""
    parts = layers(require_supplied(supplied, f"the fitted {class_name} that was repaired"))
    if adapter := _handed_back_adapter(parts[-1]):
        parts.insert(0, adapter.estimator)
    for part in reversed(parts):
        if part is not None and type(part).__name__ == class_name:
            return part
    raise _wrong_model(class_name)


def _wrong_model(class_name: str) -> InputError:
    return InputError(f"The model supplied is not the {class_name} that was repaired.")


def _estimator_contributions(estimator: UserModel, features: Features) -> np.ndarray | None:
    if adapter := _handed_back_adapter(estimator):
        return adapter.contributions(features)
    if isinstance(adapter_inside := adapter_of(estimator), LibraryTrees):
        with suppress(InputError):
            return adapter_inside.contributions(features)
    # A support vector classifier has coefficients for each pair of classes.
    is_by_pairs = hasattr(estimator, "support_") and len(getattr(estimator, "classes_", ())) > 2
    if hasattr(estimator, "coef_") and not is_by_pairs:
        return linear_terms(estimator, features)
    return None
