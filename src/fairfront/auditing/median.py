"""The weighted median."""

import numpy as np

_ROUNDING = 1e-12
"""Of half the weight, so that the order of adding the weights does not matter."""


def weighted_median(scores: np.ndarray, weights: np.ndarray) -> float:
    """It is midway between two middle scores. A NaN is left out."""
    known = ~np.isnan(scores) & (weights > 0)
    if not known.any():
        return np.nan
    if (weights[known] == 1).all():
        return float(np.median(scores[known]))
    order = np.argsort(scores[known])
    through = np.cumsum(weights[known][order])
    middle = np.searchsorted(through, through[-1] / 2 * np.array([1 - _ROUNDING, 1 + _ROUNDING]))
    return float(scores[known][order][middle].mean())
