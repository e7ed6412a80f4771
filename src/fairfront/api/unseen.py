"""Finding a fitted model that has seen the rows that are to certify it.

Forests and boosters record how many rows they were fitted on. A model that memorises its rows also shows
in its errors: on rows that it has seen, it ranks far better than a fresh model can.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from fairfront.core.findings import Check, Finding, Statement, WayOut
from fairfront.core.target import Categorical
from fairfront.data.roles import Roles
from fairfront.data.rows import CodedRows, is_table
from fairfront.front.search import Search
from fairfront.methods.default_model import fit_table_model
from fairfront.methods.problem import Problem
from fairfront.models.base import Boostable
from fairfront.models.black_box import BlackBox
from fairfront.models.predictor import Predictor

SLACK = 0.02
"""How far a model's count of its rows may be off: subsampling and missing labels blur it by up to this share."""
_COUNT_ERRORS = 2.0
"""Subsampling blurs a count by less than so many times its square root."""
MEMORISED = 0.005
"""A model that misranks fewer of the pairs of rows than this knows them by heart, if the labels are noisy."""
NOISY = 0.05
"""Labels are noisy if a fresh default model misranks this share of the pairs."""
CHANCE = 0.5
"""Scores that know nothing misrank half of the pairs."""
FAR_BETTER = 20.0
"""No honest model misranks so many times fewer pairs than a fresh default model does."""
BETTER = 3.0
"""The same for a model that is known to have had no more rows than the fresh one."""
MUCH_BETTER = 8.0
"""The same where no count of rows can be checked. A forest that has seen a table with twins reaches about twelve."""
ALIKE = 2.0
"""Errors on two samples of the same rows are within this factor. An honest forest's differ a hundredfold."""
LEAST_OF_EACH = 50
"""A ranking tells something only with so many rows of each label."""
_RANKED_ROWS = 4_000
_MOST_FITTED_ROWS = 100_000
"""These two bound the time of the check on a large table."""
_ADVICE = "A certificate needs rows that the model has never seen. Refit it without the validation and holdout rows"


class _Misranked(NamedTuple):
    """The share of pairs that a model misranks. NaN, which fails every comparison, where it was not worth measuring."""

    training: float = np.nan
    holdout: float = np.nan


def seen_holdout(predictor: Predictor, problem: Problem, roles: Roles) -> list[Finding]:
    """Ask about the user's own model if its count of rows or its errors say that it has seen the holdout."""
    sign = None if Statement.UNSEEN_HOLDOUT in roles.stated else _sign(predictor, problem, roles)
    return [] if sign is None else [_question(f"{sign} {_ADVICE}, and pass the rows that it was fitted on as X.")]


def seen_by_any(search: Search, problem: Problem, roles: Roles) -> list[Finding]:
    """The same for each of several models whose training rows are not given, so that only their errors can tell."""
    holdout = roles.holdout.labelled().sample(_RANKED_ROWS)
    is_settled = roles.stated & {Statement.UNSEEN_HOLDOUT, Statement.SPLIT_BY_TIME}
    if is_settled or not is_table(holdout.X) or len(_frequent_levels(holdout)) < 2:
        return []
    misranked = {
        candidate.label: _misranked_share(predictor.scores(holdout.X), holdout.coded_as(predictor.target))
        for candidate, predictor in zip(search.candidates, search.predictors)
        if isinstance(predictor.base, Boostable)
    }
    if not misranked:
        return []
    best = min(misranked, key=misranked.__getitem__)
    sign = _sign_in_errors(problem, roles, _judging_role(roles), misranked[best], MUCH_BETTER)
    return [] if sign is None else [_question(f"Of the model {best!r}: {sign} {_ADVICE}.")]


def _question(text: str) -> Finding:
    return Finding(Check.SEEN_HOLDOUT, text, (WayOut.stating(Statement.UNSEEN_HOLDOUT, "If it has never seen them"),))


def _judging_role(roles: Roles) -> str:
    return "holdout" if "holdout" in roles.given_rows else "validation"


def _sign(predictor: Predictor, problem: Problem, roles: Roles) -> str | None:
    model = predictor.base
    if not isinstance(model, Boostable) or isinstance(problem.model, str):
        return None  # a linear model memorises nothing, and a network or a bought score may honestly beat our trees
    role = _judging_role(roles)
    training_rows = roles.given_rows["training"]
    misranked = _measure(predictor, roles)

    fitted_rows = model.fitted_rows
    knows_only_its_own = misranked.training < MEMORISED and misranked.holdout > NOISY
    if knows_only_its_own and fitted_rows != training_rows:
        fitted_rows = None  # its errors clear it, whatever the counts add up to
    weight = roles.training.weights.sum()
    if fitted_rows and (roles.training.weights != 1).any() and abs(fitted_rows - weight) <= SLACK * weight:
        fitted_rows = training_rows  # XGBoost and CatBoost record the rows' weight, and not their number
    if fitted_rows and (sign := _sign_in_count(fitted_rows, roles.given_rows, role)):
        return sign
    if Statement.SPLIT_BY_TIME in roles.stated:  # a model may honestly remember the persons who return
        return None

    had_no_more_rows = fitted_rows is not None and 0 < fitted_rows <= (1 + SLACK) * training_rows
    # A forest that was fitted on another split of these rows knows most of X and most of the holdout alike.
    knows_both_alike = isinstance(model, BlackBox) and misranked.holdout < ALIKE * misranked.training
    is_suspect = misranked.training < MEMORISED or (had_no_more_rows and knows_both_alike)
    if is_suspect and is_table(roles.training.X):
        return _sign_in_errors(problem, roles, role, misranked.holdout, BETTER if had_no_more_rows else FAR_BETTER)
    return None


def _measure(predictor: Predictor, roles: Roles) -> _Misranked:
    """Measure the model on samples of the training and holdout rows, as far as there is cause to."""
    training = roles.training.coded_as(predictor.target).labelled().sample(_RANKED_ROWS)
    holdout = roles.holdout.coded_as(predictor.target).labelled().sample(_RANKED_ROWS)
    levels = np.intersect1d(_frequent_levels(training), _frequent_levels(holdout))
    if len(levels) < 2:
        return _Misranked()

    def misranked(rows: CodedRows) -> float:
        return _misranked_share(predictor.scores(rows.X), rows)

    is_black_box = isinstance(predictor.base, BlackBox)
    if not is_black_box:  # a few rows show that most boosters memorise nothing
        first_rows = [np.flatnonzero(training.levels == level)[: 2 * LEAST_OF_EACH] for level in levels]
        few = training.take(np.sort(np.concatenate(first_rows)))
        if misranked(few) >= NOISY:
            return _Misranked()

    on_training = misranked(training)
    if on_training < MEMORISED or is_black_box:
        return _Misranked(on_training, misranked(holdout))
    return _Misranked(on_training)


def _frequent_levels(rows: CodedRows) -> np.ndarray:
    return np.flatnonzero(np.bincount(rows.levels) >= LEAST_OF_EACH)


def _sign_in_count(fitted_rows: int, given_rows: dict[str, int], role: str) -> str | None:
    """That the model was fitted on as many rows as the training rows and those that judge it have together."""
    training_rows = given_rows["training"]
    for total in (training_rows + given_rows[role], sum(given_rows.values())):
        # The slack stays well under the rows in question, or an honest count would match too.
        slack = min(SLACK * total, _COUNT_ERRORS * np.sqrt(total), given_rows[role] / 4)
        if abs(fitted_rows - total) <= slack:
            return (
                f"The model was fitted on about {fitted_rows:,} rows, and X has {training_rows:,}: the rest are as "
                f"many as you gave to judge it, so it seems to have seen the {role} rows."
            )
    return None


def _sign_in_errors(problem: Problem, roles: Roles, role: str, misranked: float, factor: float) -> str | None:
    """That the model misranks `factor` times fewer of the holdout's pairs than a fresh model does."""
    most_plausible = misranked * factor
    if not most_plausible < CHANCE:  # no fresh model is that poor, so none is fitted
        return None
    fresh = _misranked_by_fresh_model(problem, roles)
    if not fresh > max(NOISY, most_plausible):
        return None
    measure, span = ("AUC", 1) if roles.target.has_decisions else ("rank correlation", 2)
    return (
        f"The model seems to have seen the {role} rows: its {measure} on them is {1 - span * misranked:.3f}, "
        f"where a model that has not reaches {1 - span * fresh:.3f}."
    )


def _misranked_by_fresh_model(problem: Problem, roles: Roles) -> float:
    """Fit the default model on every column, and measure it on the holdout."""
    training = roles.training.sample(_MOST_FITTED_ROWS)
    holdout = roles.holdout.labelled().sample(_RANKED_ROWS)
    fresh = fit_table_model(replace(problem, training=training, off_limits={}))
    return _misranked_share(fresh.model.scores(fresh.reader(holdout.X)), holdout)


def _misranked_share(scores: np.ndarray, rows: CodedRows) -> float:
    """Return 0 for a perfect order and 0.5 for chance: by rank correlation, or each class's AUC against the rest."""
    target = rows.target
    if not isinstance(target, Categorical):
        if not np.ptp(scores):
            return CHANCE
        return float(1 - spearmanr(rows.y, scores.ravel()).statistic) / 2
    if target.outputs == 1:
        return float(1 - roc_auc_score(rows.y, scores.ravel()))
    probabilities = target.probabilities(scores)
    codes, counts = np.unique(rows.y, return_counts=True)
    areas = [roc_auc_score(rows.y == code, probabilities[:, code]) for code in codes]
    return float(1 - np.average(areas, weights=counts))
