"""Whether a user's model is scored here as it is served: with its offset, if it has one."""

import numpy as np

from fairfront.core.findings import Check, Finding, Statement, WayOut
from fairfront.core.links import Link
from fairfront.core.target import Number
from fairfront.data.rows import CodedRows
from fairfront.methods.problem import Problem
from fairfront.models.base import Differentiable
from fairfront.models.black_box import OFFSET_AS_COLUMN
from fairfront.models.predictor import Predictor

FAR_FACTOR = 1.5
"""A fit to the mean leaves the total within this factor of the labels', even under a Tweedie loss."""
FAR_SHIFT = 0.5
"""The same without a log link, as a share of the labels' standard deviation."""
_STANDARD_ERRORS = 4
"""Chance all but never exceeds this many, even with heavy tails."""
_MOST_ROWS = 20_000
"""Enough to show such a difference in claims that one row in a hundred has."""

_ADVICE = (
    "Give every row its offset, on the link's scale, in offset= and in each ff.Rows (--offset). For an exposure, that "
    "is its logarithm (--exposure)."
)
_NOT_AN_EXPOSURE = "If you gave an exposure as the offset, give its logarithm (--exposure)."
_NO_OFFSET_HERE = "This method takes no offset. The path and Fair-IJ do, as offset= (--offset)."


def missing_offset(predictor: Predictor, problem: Problem, may_be_given: bool) -> list[Finding]:
    """The question, if the model seems to have an offset that the rows lack, or another than they have."""
    if predictor.takes_offset and predictor.base.hides_link and Statement.OFFSET_ON_LOG_ODDS not in problem.stated:
        text = f"The model's probabilities do not show how it applies an offset. {OFFSET_AS_COLUMN}"
        way_out = WayOut.stating(Statement.OFFSET_ON_LOG_ODDS, "If you add it to their log-odds")
        return [Finding(Check.OFFSET, text, (way_out,))]
    if Statement.AS_SERVED in problem.stated:
        return []
    advice = _ADVICE if may_be_given else _NO_OFFSET_HERE
    way_out = WayOut.stating(Statement.AS_SERVED, "If the model is served just so")
    if predictor.base.was_fitted_with_offset and not predictor.takes_offset:
        return [Finding(Check.OFFSET, f"The model was fitted with an offset. {advice}", (way_out,))]
    target = predictor.target
    if _fits_better_with_intercept(predictor, problem.training):
        text = (
            "XGBoost's base_margin takes the place of the model's base score, and this model fits its labels better "
            f"with both, as one that was fitted to rates does. {_NOT_AN_EXPOSURE}"
        )
        ways_out = (
            WayOut.stating(Statement.OFFSET_BESIDE_INTERCEPT, "If you apply the offset to what predict gives"),
            WayOut.stating(Statement.AS_SERVED, "If you serve it with base_margin"),
        )
        return [Finding(Check.OFFSET, text, ways_out)]
    if not isinstance(target, Number) or (target.power is None and not predictor.takes_offset):
        return []  # a median, or a mean of logarithms, may honestly lie far from the mean
    is_linear = isinstance(predictor.base, Differentiable) and predictor.base.is_linear
    if is_linear and target.link is Link.IDENTITY and not predictor.takes_offset:
        return []  # so may least squares without an intercept

    rows = problem.training.sample(_MOST_ROWS)
    predictions = target.values(rows.with_offset(predictor.scores(rows.X)))
    if not _are_far(predictions, rows, target.link):
        return []
    predicted, observed = (np.average(numbers, weights=rows.weights) for numbers in (predictions, rows.y))
    cause = f"The model may have an offset. {advice}"
    if predictor.takes_offset:
        cause = "The offset may not be the model's own, or the model may have too few trees to reach that mean."
        cause += f" {_NOT_AN_EXPOSURE}"
    text = f"The model predicts {predicted:.3g} on average, and the labels' mean is {observed:.3g}."
    return [Finding(Check.OFFSET, f"{text} {cause}", (way_out,))]


def _fits_better_with_intercept(predictor: Predictor, training: CodedRows) -> bool:
    intercept = predictor.base.replaced_intercept
    if not intercept or predictor.target.outputs > 1:
        return False
    rows = training.coded_as(predictor.target).sample(_MOST_ROWS)
    scores = rows.with_offset(predictor.scores(rows.X))
    without, with_it = (
        abs(rows.weights @ (predictor.target.expected(scores + added)[:, 0] - rows.y)) for added in (0.0, intercept)
    )
    return bool(with_it < without)


def _are_far(predictions: np.ndarray, rows: CodedRows, link: Link) -> bool:
    shares = rows.weights / rows.weights.sum()
    predicted, observed = shares @ predictions, shares @ rows.y
    # A few wild predictions would swell the residuals' error, and so excuse themselves.
    deviations = (predictions - rows.y - (predicted - observed), rows.y - observed)
    error = min(np.linalg.norm(shares * each) for each in deviations)
    if abs(predicted - observed) <= _STANDARD_ERRORS * error:
        return False
    if link is Link.LOG:
        return not observed / FAR_FACTOR < predicted < observed * FAR_FACTOR
    return bool(abs(predicted - observed) > FAR_SHIFT * np.sqrt(shares @ (rows.y - observed) ** 2))
