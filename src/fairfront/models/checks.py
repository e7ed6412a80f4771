"""Comparing a predictor with the real thing: the user's model, the model handed back, or a file read back."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fairfront.core.links import Link
from fairfront.core.target import Number
from fairfront.core.types import UserModel
from fairfront.data.rows import Features, is_slow, is_table, sample_rows, take
from fairfront.errors import InputError
from fairfront.models.black_box import BlackBox
from fairfront.models.corrections import Corrected
from fairfront.models.pipelines import first_reader
from fairfront.models.predictor import Predictor, RealRows, ScoredRows
from fairfront.models.scikit import deciding
from fairfront.models.wrappers import CorrectedClassifier, CorrectedRegressor

CHECKED_ROWS = 500
"""Rows to check, spread over the table. A fault in one row of a hundred shows on them 99 times in 100."""
_CHECKED_ITEMS = 32
"""The same for texts and datasets, whose models are slow, and whose faults are not particular to some rows."""

# These limits keep the search for each column's extremes and categories to a fraction of a second.
_COVERED_COLUMNS = 300
_COVERED_ROWS = 20_000
_COVERED_CATEGORIES = 200

_ROUNDED_SHARE = 0.002
"""The share of rows that may be decided otherwise for lying within rounding of the threshold. Ties are more."""
_MOST_ROUNDING = 0.02
"""Rounding may move a predicted number by this share of the spread, which is under half a percentile."""
_NEARLY_NONE = 1e-3
"""Under a log link, 0 is held as a tiny number. Predictions below this share of the mean are all allowed one error."""


def checked_rows(X: Features) -> Features:
    """Some rows of `X`, among them each column's extremes, a missing value, and each of its categories."""
    count = _CHECKED_ITEMS if is_slow(X) else CHECKED_ROWS
    rows = [np.linspace(0, X.shape[0] - 1, count).astype(int)]
    if is_table(X):
        table = pd.DataFrame(take(X, slice(0, _COVERED_ROWS)))
        if table.shape[1] <= _COVERED_COLUMNS:
            rows += [_covering_rows(column) for _, column in table.items()]
    return take(X, np.unique(np.concatenate(rows)))


def _covering_rows(column: pd.Series) -> np.ndarray:
    if not (isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"):
        return np.flatnonzero(~column.duplicated())[:_COVERED_CATEGORIES]
    values = column.to_numpy()
    first_missing = values.argmin()  # NaN counts as the least
    filled = np.nan_to_num(values)
    return np.array([first_missing, filled.argmin(), filled.argmax()])


def disagreement(
    predictor: Predictor,
    scores: np.ndarray,
    answers: ArrayLike,
    labels: ArrayLike | None = None,
    allowed_share: float = 0.0,
) -> str | None:
    """How another model differs from the predictor on some rows, in words, or None if it does not.

    Args:
        predictor: The model that is certified.
        scores: Its scores of the rows. Shape (rows, outputs).
        answers: The other model's probabilities or numbers, as `Target.expected` has them.
        labels: The other model's decisions, if it gives any.
        allowed_share: The share of rows whose answers may differ.
    """
    target = predictor.target
    tolerance = predictor.base.tolerance
    rows = len(scores)
    ours = target.expected(scores)
    theirs = np.asarray(answers, float).reshape(rows, -1)
    if theirs.shape != ours.shape:
        return f"gives {theirs.shape[1]} scores a row, where {ours.shape[1]} are expected, and so other scores"

    scores_differ = numbers_differ(predictor, scores, theirs)
    if scores_differ.sum() > allowed_share * rows:
        return f"gives other scores on {scores_differ.sum():,} of {rows:,} trial rows"
    if labels is None or not target.has_decisions:
        return None

    their_labels = np.asarray(labels, object).ravel()
    our_labels = predictor.labels(scores).astype(object)
    labels_differ = (their_labels != our_labels) & (their_labels.astype(str) != our_labels.astype(str))
    labels_differ &= ~scores_differ
    within_rounding = predictor.decision.probability_margin(ours) <= tolerance
    if (labels_differ & ~within_rounding).any() or labels_differ.sum() > max(_ROUNDED_SHARE * rows, 1):
        return f"decides otherwise on {labels_differ.sum():,} of {rows:,} trial rows"
    return None


def numbers_differ(predictor: Predictor, scores: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """A mask of the rows whose probabilities or predicted numbers are not those of their scores, but for rounding."""
    target, tolerance = predictor.target, predictor.base.tolerance
    ours = target.expected(scores)
    allowed = _allowed_errors(target, ours, tolerance) if isinstance(target, Number) else tolerance
    return ~np.isclose(answers.reshape(ours.shape), ours, rtol=0, atol=allowed).all(axis=1)


def _allowed_errors(target: Number, predictions: np.ndarray, tolerance: float) -> np.ndarray:
    """How far each predicted number may be off.

    Rounding grows with a number's size. A gap depends on the numbers' spread alone, so that sets a limit.
    """
    predictions = np.nan_to_num(predictions)  # an infinite one must simply be equal
    deviations = np.abs(predictions - np.median(predictions))
    if target.link is Link.LOG:
        allowed = tolerance * np.maximum(predictions, _NEARLY_NONE * predictions.mean())
    else:
        allowed = tolerance / 10 * np.abs(predictions) + tolerance * np.median(deviations)
    if not deviations.any():
        return allowed
    spread = np.median(deviations[deviations > 0])
    return np.minimum(allowed, max(_MOST_ROUNDING, tolerance) * (spread + deviations))


def _gives_labels(native: UserModel) -> bool:
    return hasattr(native, "predict_proba") and hasattr(native, "classes_")


def check_native(predictor: Predictor, native: UserModel, what: str, scores_only: bool = False) -> None:
    """Refuse an object of the model's library that does not act as the predictor does. Errors call it `what`."""
    for X, scores in predictor.trials():
        features = first_reader(predictor.reader)(X)
        try:
            answers = predictor.base.ask(native, features, predictor.target)
            labels = native.predict(features) if _gives_labels(native) and not scores_only else None
        except Exception as error:  # each library has errors of its own
            if X is predictor.real_rows.X:
                raise InputError(f"{what} cannot score the rows that its point can: {error}") from error
            continue
        if fault := disagreement(predictor, scores, answers, labels):
            raise InputError(f"{what} {fault} than its point, so the point's figures are not its own.")


def watched_rows(predictor: Predictor, X: Features) -> ScoredRows | None:
    """What `check_unchanged` compares. A function cannot be copied, so the model behind it may be fitted again."""
    if not _may_change(predictor):
        return None
    few = take(X, sample_rows(X.shape[0], _CHECKED_ITEMS))
    return ScoredRows(few, _own_scores(predictor, few))


def watching(predictor: Predictor) -> Predictor:
    """A loaded predictor has no real rows, so made-up ones show if its function changes."""
    made_up = predictor.made_up(slice(_CHECKED_ITEMS)) if _may_change(predictor) else None
    if made_up is None:
        return predictor
    return replace(predictor, real_rows=RealRows(watched=watched_rows(predictor, made_up.X)))


def _may_change(predictor: Predictor) -> bool:
    return isinstance(predictor.base, BlackBox) and predictor.base.estimator is not None


def _own_scores(predictor: Predictor, X: Features) -> np.ndarray:
    return predictor.with_model(predictor.base.by_scores_alone()).scores(X)


def check_unchanged(predictor: Predictor) -> None:
    if (watched := predictor.real_rows.watched) is None:
        return
    if fault := disagreement(predictor, watched.scores, predictor.target.expected(_own_scores(predictor, watched.X))):
        raise InputError(
            f"Your model now {fault} than when the front was made, so the front's figures are not its own. Restore "
            "it, or repair it again. Pass an estimator itself, and not a function of it, to have the front keep a copy."
        )


def check_folded(predictor: Predictor) -> None:
    """Refuse a correction that scores otherwise once it is part of the model than it did when it was measured."""
    if not isinstance(predictor.model, Corrected):
        return
    for X, measured in predictor.trials():
        folded = predictor.scores(X)
        if fault := disagreement(predictor, measured, predictor.target.expected(folded), predictor.labels(folded)):
            raise InputError(
                f"With the correction in it, the model {fault} than were measured, so the point's figures are not its "
                "own. Pass a function from X to its probabilities or numbers, to have it corrected through a wrapper."
            )


def handed_back(predictor: Predictor) -> UserModel:
    """The predictor as its library's object, whose `predict` gives the same decisions if it gives labels."""
    check_unchanged(predictor)
    model = predictor.folded
    if isinstance(model, BlackBox):
        wrapper = CorrectedClassifier if predictor.target.has_decisions else CorrectedRegressor
        native = wrapper(model, predictor.target, predictor.decision)
    else:
        native = model.with_decision(predictor.decision).native()
        if _gives_labels(native):
            native = deciding(native, predictor.target, predictor.decision)
    native = predictor.in_pipeline(native)
    check_native(predictor, native, "The model to hand back")
    return native
