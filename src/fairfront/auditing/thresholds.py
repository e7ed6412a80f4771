"""Thresholds that are stated by rank: the median, and a volume such as "top 10%"."""

import re
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from fairfront.errors import InputError

ThresholdLike: TypeAlias = float | str

MEDIAN = "median"
TIE_SLACK = 0.05
"""Ties may move the positive decisions from a volume by this share of it, as chance does at 400 of them."""
_TOP = r"top\s*(\d+(?:\.\d*)?|\.\d+)\s*%"
_ROUNDING = 1e-12
"""Of the weight, so that the order of adding the weights does not matter."""


def share_above(threshold: ThresholdLike | None) -> float | None:
    """The share of the weight that a threshold in words puts above the cut. None for any other."""
    if not isinstance(threshold, str):
        return None
    words = threshold.strip().lower()
    if words == MEDIAN:
        return 0.5
    volume = re.fullmatch(_TOP, words)
    if volume is None or not 0 < float(volume[1]) < 100:
        raise InputError(
            f'threshold= (--threshold) takes a number, "median" or a volume such as "top 10%", not {threshold!r}.'
        )
    return float(volume[1]) / 100


def threshold_name(threshold: ThresholdLike) -> str:
    if not isinstance(threshold, str):
        return str(threshold).removesuffix(".0")
    share = share_above(threshold) or 0
    return MEDIAN if threshold.strip().lower() == MEDIAN else f"top {100 * share:.10g}%"


def by_name(thresholds: Iterable[ThresholdLike]) -> dict[str, ThresholdLike]:
    listed = list(thresholds)
    named = {threshold_name(each): each for each in listed}
    if not named or len(named) < len(listed):
        raise InputError("A list of thresholds needs one or more, each different from the others.")
    return named


def cut_with_share_above(scores: np.ndarray, weights: np.ndarray, share: float) -> float:
    """The weighted quantile. Where the weight divides exactly, it is midway between two scores. A NaN is left out."""
    known = ~np.isnan(scores) & (weights > 0)
    if not known.any():
        return np.nan
    scores, weights = scores[known], weights[known]
    if (weights == 1).all():
        scores = np.sort(scores)
    else:
        order = np.argsort(scores)
        scores, weights = scores[order], weights[order]
    through = np.cumsum(weights)
    sides = np.searchsorted(through, through[-1] * (1 - share + np.array([-_ROUNDING, _ROUNDING])))
    return float(scores[sides.clip(max=len(scores) - 1)].mean())


def check_ties(
    scores: np.ndarray, weights: np.ndarray, rows: np.ndarray, cut: float, share: float, inclusive: bool
) -> None:
    """Refuse a volume that falls among many rows with one score, which are either all in it or all out."""
    total = weights @ ~np.isnan(scores)
    above, tied = weights @ (scores > cut) / total, weights @ (scores == cut) / total
    miss = above + tied - share if inclusive else share - above
    if rows @ (scores == cut) > 1 and miss > TIE_SLACK * min(share, 1 - share):
        raise InputError(
            f"No cut gives the top {100 * share:g}%, since many rows have the score {cut:g}. Those above it are "
            f"{above:.1%}: for them, pass threshold={cut!r} (--threshold). With it they are {above + tied:.1%}: for "
            "them, pass that threshold with inclusive=True (--inclusive)."
        )
