"""`train`'s plain model and its repair. On a small table, every row that does not certify both fits and steers.

Steering and ordering need only scores from a model that has not seen the row. Models of the other folds give them,
and stand in for the one that is fitted to all folds. The holdout still judges that one itself, so the guarantee is
the same.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from fairfront.data.rows import CodedRows, is_table, is_text
from fairfront.data.splitting import FOLDS, split
from fairfront.front.search import Search
from fairfront.methods import plain
from fairfront.methods.default_model import Tuning, fit_table_model, fit_text_head
from fairfront.methods.options import Options
from fairfront.methods.path.search import ENOUGH_CELL_ROWS, repair_path
from fairfront.methods.problem import Problem
from fairfront.methods.repair import StartingModel
from fairfront.methods.repairing import run_repair
from fairfront.models.base import Boostable, Model, Reader
from fairfront.models.linear import DenseEstimator
from fairfront.models.predictor import Predictor

LEAST_OF_EACH = 20
"""Cross-fitting needs so many rows or clusters of each label, so that every fold has some."""
LEAST_SPREAD = 0.25
"""A model whose scores have less than this share of the folds' spread is about constant. The differences between the
folds' models would then hide that it is trivial."""

_Fit = Callable[[Problem, Tuning | None], tuple[Predictor, Tuning | None]]


def fit_and_repair(problem: Problem, options: Options) -> Search:
    """Fit a plain model and repair it along the path, with cross-fitting if the table is small."""
    crossed = None
    if problem.pool is not None and _suits_cross_fitting(problem, problem.pool, options):
        if is_text(problem.pool.X):
            crossed = _cross_fit_texts(problem, problem.pool, options.text.embedder(problem, options.network.device))
        else:
            crossed = _cross_fit(problem, problem.pool, _fit_to_table)
    if crossed is None:
        return run_repair(repair_path, plain.fit_model(problem, options), problem, options)

    pooled, predictor = crossed
    found = run_repair(repair_path, StartingModel(predictor, {"folds": FOLDS}), pooled, options)
    note = f"The table is small, so training and validation rows are pooled, and steer by {FOLDS}-fold cross-fitting."
    return replace(found, validation=pooled.validation, notes=[*found.notes, note])


def _suits_cross_fitting(problem: Problem, pool: CodedRows, options: Options) -> bool:
    embeds = is_text(pool.X) and problem.model is None
    other_options = set(options.given_for_model()) - ({"encoder", "device"} if embeds else set())
    if len(pool) > ENOUGH_CELL_ROWS or plain.is_network(problem.model) or other_options:
        return False
    if pool.offset is not None or not (embeds or is_table(pool.X) or sparse.issparse(pool.X)):
        return False
    levels = pool.levels
    if pool.clusters is not None:  # each cluster counts once
        _, first_rows = np.unique(pool.clusters, return_index=True)
        levels = levels[first_rows]
    counts = np.bincount(levels, minlength=pool.levels.max() + 1)
    return bool(counts.min() >= LEAST_OF_EACH)


def _cross_fit_texts(problem: Problem, pool: CodedRows, embedder: Reader) -> tuple[Problem, Predictor] | None:
    """As `_cross_fit`, with each text embedded once for all the folds."""
    crossed = _cross_fit(problem, replace(pool, X=embedder(pool.X)), _fit_to_embeddings)
    if crossed is None:
        return None
    pooled, head = crossed
    pooled = replace(pooled, training=pool, validation=pool)
    return pooled, plain.usual_predictor(pooled, embedder, head.base)


def _cross_fit(problem: Problem, pool: CodedRows, fit: _Fit) -> tuple[Problem, Predictor] | None:
    """Return the problem with out-of-fold scores, and the model of all folds.

    Return None if the folds' models fail or are unlike that one, or if corrections would not add to its scores.
    """
    tunings = []
    fold_scores = []
    fold_places = []
    scores_of_fitted = []
    for fold in split(pool, [1] * FOLDS, problem.seed):
        in_fold = np.isin(pool.position, fold.position)
        others = pool.take(np.flatnonzero(~in_fold))
        try:
            predictor, tuning = fit(replace(problem, training=others, validation=fold), None)
            fold_scores.append(predictor.scores(fold.X))
        except ValueError:  # as when only this fold has some category; any other cause recurs in the plain fit
            return None
        if not _corrections_add_up(predictor.base):
            return None
        fold_places.append(np.flatnonzero(in_fold))
        if problem.volume is not None:
            scores_of_fitted.append(predictor.scores(others.X))
        if tuning is not None:
            tunings.append(tuning)

    out_of_fold = np.vstack(fold_scores)[np.argsort(np.hstack(fold_places))]
    pooled = replace(problem, training=pool, validation=pool, out_of_fold=out_of_fold)
    whole, _ = fit(pooled, Tuning.of_folds(tunings) if tunings else None)

    whole_scores = whole.scores(pool.X)
    if whole_scores.std(axis=0).sum() <= LEAST_SPREAD * out_of_fold.std(axis=0).sum():
        return None
    if scores_of_fitted:
        pooled = replace(pooled, out_of_fold=_as_bold_as(out_of_fold, np.vstack(scores_of_fitted), whole_scores))
    return pooled, whole


def _as_bold_as(out_of_fold: np.ndarray, of_folds: np.ndarray, of_whole: np.ndarray) -> np.ndarray:
    """Stretch the scores by as much as the whole model's exceed the folds', each on the rows that it was fitted to.

    A model of more rows is bolder. A threshold for a volume that was set on the folds' scores would miss it.
    """
    stretch = of_whole.std() / (of_folds.std() or 1.0)
    return of_whole.mean() + stretch * (out_of_fold - of_folds.mean())


def _fit_to_embeddings(problem: Problem, tuning: Tuning | None) -> tuple[Predictor, Tuning | None]:
    fitted = fit_text_head(problem, np.asarray, tuning)
    return plain.usual_predictor(problem, fitted.reader, fitted.model), fitted.tuning


def _fit_to_table(problem: Problem, tuning: Tuning | None) -> tuple[Predictor, Tuning | None]:
    """Fit the user's estimator or the default model. Only the default model is tuned."""
    if problem.model is not None:
        return plain.fit_estimator(problem, embedder=None), None
    fitted = fit_table_model(problem, tuning)
    return plain.usual_predictor(problem, fitted.reader, fitted.model), fitted.tuning


def _corrections_add_up(model: Model) -> bool:
    """Whether a correction would move the scores of every fold's model alike: it is trees, or the model is linear."""
    return isinstance(model, Boostable) or (isinstance(model, DenseEstimator) and len(model.stack) == 1)
