"""`train`'s plain model and its repair. On a small table, every row that does not certify both fits and steers.

Steering and ordering need only scores from a model that has not seen the row. Models of the other folds give them,
and stand in for the one that is fitted to all folds. The holdout still judges that one itself, so the guarantee is
the same.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from fairfront.data.rows import is_table
from fairfront.data.separation import split
from fairfront.front.evidence import Search
from fairfront.methods import plain
from fairfront.methods.default_model import Tuning, fit_table
from fairfront.methods.path.search import ENOUGH_CELL_ROWS, repair_path
from fairfront.methods.problem import Options, Problem
from fairfront.methods.repair import RepairOptions, repairing
from fairfront.models.base import Boostable
from fairfront.models.predictor import Predictor

FOLDS = 4
"""Each fold's model has three quarters of the rows, which is near enough to the whole."""
LEAST_OF_EACH = 20
"""Rows or clusters of each label, so that every fold has some."""
LEAST_SPREAD = 0.25
"""A model with less of its stand-ins' spread is about constant, and their differences would hide that it is trivial."""


def fit_and_repair(problem: Problem, own: RepairOptions, options: Options) -> Search:
    if not _suits(problem, options) or not (crossed := _cross_fitted(problem)):
        return repairing(repair_path, plain.fit_model, problem, own, options)
    pooled, predictor = crossed
    found = repairing(repair_path, lambda *_: (predictor, {"folds": FOLDS}), pooled, own, options)
    note = f"The table is small, so training and validation rows are pooled, and steer by {FOLDS}-fold cross-fitting."
    return replace(found, validation=pooled.validation, notes=[*found.notes, note])


def _suits(problem: Problem, options: Options) -> bool:
    pool = problem.pool
    if pool is None or len(pool) > ENOUGH_CELL_ROWS or plain.is_network(problem.model) or options.left:
        return False
    persons = pool.levels if pool.clusters is None else pool.levels[np.unique(pool.clusters, return_index=True)[1]]
    enough = np.bincount(persons, minlength=pool.levels.max() + 1).min() >= LEAST_OF_EACH
    return enough and (is_table(pool.X) or sparse.issparse(pool.X))


def _cross_fitted(problem: Problem) -> tuple[Problem, Predictor] | None:
    """The problem with out-of-fold scores, and the model of all folds.

    None if the folds' models fail or are unlike that one, or if corrections would not add to it.
    """
    pool, tunings, scores, places = problem.pool, list[Tuning](), [], []
    assert pool is not None

    def fit(part: Problem, tuning: Tuning | None = None) -> Predictor:
        if part.model is not None:
            return plain.fit_estimator(part, None)
        reader, model, tuning = fit_table(part, tuning)
        tunings.append(tuning)
        return plain.predictor_of(part, reader, model)

    for fold in split(pool, [1] * FOLDS, problem.seed):
        inside = np.isin(pool.position, fold.position)
        try:
            predictor = fit(replace(problem, training=pool.take(np.flatnonzero(~inside)), validation=fold))
            scores.append(predictor.scores(fold.X))
        except ValueError:  # as when only this fold has some category; any other cause recurs in the plain fit
            return None
        if not isinstance(predictor.base, Boostable) and len(getattr(predictor.base, "stack", ())) != 1:
            return None
        places.append(np.flatnonzero(inside))
    out_of_fold = np.vstack(scores)[np.argsort(np.hstack(places))]
    pooled = replace(problem, training=pool, validation=pool, out_of_fold=out_of_fold)
    whole = fit(pooled, Tuning.of_folds(tunings) if tunings else None)
    stands_in = whole.scores(pool.X).std(axis=0).sum() > LEAST_SPREAD * out_of_fold.std(axis=0).sum()
    return (pooled, whole) if stands_in else None
