"""Whether probabilities that are calibrated on all rows can be taken as calibrated on a part of them.

A stratum, a period or another attribute that is related to the group changes its rows' true chances. Unless the
probabilities already allow for that, both estimates of a gap there can fall short of it. The rows cannot show whether
they do, so the user must say.
"""

import numpy as np
from scipy.special import ndtri

from fairfront.core.findings import Check, Doubt, Finding, Statement, WayOut
from fairfront.core.pools import PooledChances, gram_of

_MOST_BIAS = 0.05
"""The share of a gap that a slope may lose. Race and sex, as census rows relate them, stay under it."""
_FALSE_ALARM = 1e-4
"""The chance of a refusal where no part is related to the groups."""


def check_calibrated_in_parts(
    chances: np.ndarray, rows: np.ndarray, row: np.ndarray, part: np.ndarray, what: str, pooled: PooledChances | None
) -> None:
    """Refuse parts of the rows that are related to the groups.

    Args:
        chances: Shape (rows, probabilities). A row that has none is all zeros.
        rows: How many rows each row stands for.
        row, part: One pair for each row and each part that it is in.
        what: The columns that form the parts, in a sentence.
    """
    rows = rows * chances.any(axis=1)
    counted = chances * rows[:, None]
    sizes = counted.sum(axis=0)
    gram = gram_of(chances, rows, pooled)
    inverse = np.linalg.pinv(gram, hermitian=True)
    share = np.bincount(part, rows[row])[:, None] / rows.sum()
    by_part = np.column_stack([np.bincount(part, column[row]) for column in counted.T])

    # The slope estimate of each part's share of a group, beside its share of everyone.
    distance = np.abs((by_part - share * sizes) @ inverse)
    error = np.sqrt((share * (1 - share)).clip(min=0) * np.diag(inverse))
    normal = -ndtri(_FALSE_ALARM / 2 / distance.size)
    for_skew = normal**2 / np.sqrt(np.maximum(share * sizes, 1e-9)) / 2  # few expected rows give a long upper tail
    is_shown = distance > (normal + for_skew) * error
    # Probabilities of 0 and 1 are calibrated in any part.
    uncertainty = (sizes - np.diag(gram)) / np.where(sizes > 0, sizes, 1)
    if (is_shown & (distance * uncertainty > _MOST_BIAS * share)).any():
        text = (
            f"The groups' probabilities differ with {what}, so they must be calibrated within each such value, or "
            f"a gap there is understated. Estimate them so, or compare the groups without {what}."
        )
        condition = f"If they were estimated with {what} among the predictors"
        raise Doubt([Finding(Check.CALIBRATION, text, (WayOut.stating(Statement.CALIBRATED_WITHIN, condition),))])
