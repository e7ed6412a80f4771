"""Refusing a fitted model that has seen the rows that are to certify it.

Forests and boosters record how many rows they were fitted on. A model that memorises its rows also shows
in its errors: on rows that it has seen, it ranks far better than a fresh model can.
"""

from dataclasses import replace

import numpy as np
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from fairfront.core.target import Categorical, Number
from fairfront.data.roles import Roles
from fairfront.data.rows import CodedRows, is_table
from fairfront.errors import InputError
from fairfront.methods.default_model import fit_table
from fairfront.methods.problem import Problem
from fairfront.models.base import Boostable
from fairfront.models.black_box import BlackBox
from fairfront.models.predictor import Predictor

SLACK = 0.02
"""How far a count may be off: subsampling and missing labels blur it by about this share."""
MEMORISED = 0.005
"""A model that misranks fewer of the pairs of rows than this knows them by heart, if the labels are noisy."""
NOISY = 0.05
"""Labels are noisy if a fresh default model misranks this share of the pairs."""
FAR_BETTER = 20.0
"""No honest model misranks so many times fewer pairs than that one does."""
BETTER = 3.0
"""Nor so many times fewer, if it is known to have had no more rows than that one."""
ALIKE = 2.0
"""Errors on two samples of the same rows are within this factor. An honest forest's differ a hundredfold."""
LEAST_OF_EACH = 50
"""Rows of each label, for a ranking to tell anything."""
_SAMPLE, _MOST_FITTED = 4_000, 100_000
_ADVICE = (
    "A certificate needs rows that the model has never seen. Refit it without the validation and holdout rows, "
    "and pass the rows that it was fitted on as X."
)


def check_unseen(predictor: Predictor, problem: Problem, roles: Roles) -> None:
    """`predictor` is the user's own model."""
    if not isinstance(predictor.base, Boostable) or isinstance(problem.model, str):
        return  # a linear model memorises nothing, and a network or a bought score may honestly beat our trees
    training, holdout = (rows.coded_as(predictor.target).labelled() for rows in (roles.training, roles.holdout))
    sizes, count = roles.given_rows, predictor.base.fitted_rows
    certifying = "holdout" if "holdout" in sizes else "validation"
    samples = training.sample(_SAMPLE), holdout.sample(_SAMPLE)
    frequent = [np.flatnonzero(np.bincount(rows.levels) >= LEAST_OF_EACH) for rows in samples]
    common = np.intersect1d(frequent[0], frequent[1])
    telling = len(common) > 1
    if telling and not isinstance(predictor.base, BlackBox):  # a few rows show that most boosters memorise nothing
        firsts = [np.flatnonzero(samples[0].levels == level)[: 2 * LEAST_OF_EACH] for level in common]
        few = samples[0].take(np.sort(np.concatenate(firsts)))
        telling = _misranked(predictor.scores(few.X), few) < NOISY
    seen = _misranked(predictor.scores(samples[0].X), samples[0]) if telling else np.nan
    doubtful = telling and (seen < MEMORISED or isinstance(predictor.base, BlackBox))
    new = _misranked(predictor.scores(samples[1].X), samples[1]) if doubtful else np.nan
    if seen < MEMORISED < NOISY < new and count != sizes["training"]:
        count = None  # it knows its own rows by heart and not these, whatever the numbers add up to
    for total in {sizes["training"] + sizes[certifying], sum(sizes.values())}:
        if count and abs(count - total) <= min(SLACK * total, sizes[certifying] / 4):
            raise InputError(
                f"The model was fitted on about {count:,} rows, and X has {sizes['training']:,}: the rest are as many "
                f"as you gave to judge it, so it seems to have seen the {certifying} rows. {_ADVICE}"
            )
    no_more_rows = count and count <= (1 + SLACK) * sizes["training"]
    # A forest that was fitted on another split of these rows knows most of X and most of the holdout alike.
    other_split = no_more_rows and isinstance(predictor.base, BlackBox) and new < ALIKE * seen
    if (seen < MEMORISED or other_split) and is_table(training.X):
        times = BETTER if no_more_rows else FAR_BETTER
        if new * times < 0.5 and (fresh := _fresh_error(problem, roles)) > max(NOISY, new * times):
            measure, span = ("rank correlation", 2) if isinstance(predictor.target, Number) else ("AUC", 1)
            raise InputError(
                f"The model seems to have seen the {certifying} rows: its {measure} on them is {1 - span * new:.3f}, "
                f"where a model that has not reaches {1 - span * fresh:.3f}. {_ADVICE}"
            )


def _misranked(scores: np.ndarray, rows: CodedRows) -> float:
    """0 for a perfect order and 0.5 for chance: by rank correlation, or the AUC of each class against the rest."""
    if not isinstance(rows.target, Categorical):
        return float(1 - spearmanr(rows.y, scores.ravel()).statistic) / 2 if np.ptp(scores) else 0.5
    if scores.shape[1] == 1:
        return float(1 - roc_auc_score(rows.y, scores.ravel()))
    chances, (labels, sizes) = rows.target.probabilities(scores), np.unique(rows.y, return_counts=True)
    return float(1 - np.average([roc_auc_score(rows.y == y, chances[:, y]) for y in labels], weights=sizes))


def _fresh_error(problem: Problem, roles: Roles) -> float:
    """On the holdout, of the default model when it may read every column."""
    training, holdout = roles.training.sample(_MOST_FITTED), roles.holdout.labelled().sample(_SAMPLE)
    reader, model, _ = fit_table(replace(problem, training=training, off_limits={}))
    return _misranked(model.scores(reader(holdout.X)), holdout)
