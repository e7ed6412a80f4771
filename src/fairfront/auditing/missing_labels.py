"""Whether the labelled rows can stand for those whose labels are missing.

They can if labels are as common after one decision as after the other. Otherwise, the error rates of the labelled rows
are biased. There are three cases:

- The difference may be chance. A verdict must then hold whether or not each decision's labelled rows are reweighted.
- Labels are uneven. Every bound allows for any label on the rows that the rarer side lacks.
- Labels are selective: a decision all but hides them, as declining a loan does. Error rates are then undefined.
"""

from dataclasses import dataclass, replace

import numpy as np

from fairfront.core.intervals import Rates
from fairfront.core.moments import Moments
from fairfront.core.rates import FN, FP, LABELLED, TN, TP, UNLABELLED, UNLABELLED_NO, UNLABELLED_YES, RateTerms

_HIDDEN_SHARE = 0.1
"""Labels that are this much rarer after one decision than after the other are exceptions, and no sample of it."""
_LEAST_EXPECTED = 10
"""Labels that the other decision's share would give. With fewer, they may all be missing by chance."""
_LEAST_DECIDED = 20
"""With fewer rows of either decision, the shares of their labels say little."""
_FALSE_ALARM = 1e-3
"""The chance that labels which are missing at random are taken to be uneven."""
_DOUBT = 0.01
"""An estimated group's labels count as selective unless a bound with this error rate shows that they are not."""
_ROUNDING = 1e-12
_NEARLY_ALL = 0.9
"""With labels on this share of the positive decisions, precision is known to a tenth however they were chosen."""

_LABELLED_SHARES = (
    RateTerms("share of negative decisions with a label", TN + FN, TN + FN + UNLABELLED_NO),
    RateTerms("share of positive decisions with a label", FP + TP, FP + TP + UNLABELLED_YES),
)
_TERMS_OF_DECISION = np.array([[TN, FN], [FP, TP]])
"""Shape (decisions, labels, terms)."""


def labels_follow_decisions(rows: np.ndarray) -> np.ndarray:
    """Whether one decision hides the label.

    Args:
        rows: Shape (..., terms): the rows in each term of `core.rates`.
    """
    labelled, decided = _by_decision(rows)
    share = labelled / np.maximum(decided, 1e-9)
    rarer = share < _HIDDEN_SHARE * share[..., ::-1]
    telling = (decided * share[..., ::-1] >= _LEAST_EXPECTED) & (decided.min(axis=-1, keepdims=True) >= _LEAST_DECIDED)
    return (rarer & telling).any(axis=-1)


def _by_decision(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From sums by term, those of the labelled rows and of all rows. Both have the shape (..., decisions)."""
    labelled = sums[..., 0:2] + sums[..., 2:4]
    return labelled, labelled + sums[..., 4:6]


def labels_positive_decisions(moments: Moments) -> np.ndarray:
    """Shape (outcomes, columns): whether nearly every positive decision has a label."""
    labelled, decided = _by_decision(moments.sums)
    return labelled[..., 1] >= _NEARLY_ALL * decided[..., 1]


def with_reweighted(rates: Rates, rate: RateTerms, moments: Moments) -> Rates:
    """The rates, with how far each would move if the labelled rows stood for all the rows with their decision."""
    labelled, decided = _by_decision(moments.sums)
    factor = np.where(labelled > 0, decided, 0) / np.where(labelled > 0, labelled, 1)
    sums = (moments.sums[..., :4] * np.tile(factor, 2)) @ rate.parts[:4]
    reweighted = (sums[..., 0] / np.where(sums[..., 1] > 0, sums[..., 1], np.nan)).clip(0, 1)
    return replace(rates, if_reweighted=np.nan_to_num(reweighted - rates.value))


@dataclass(frozen=True)
class UnevenLabels:
    """Where labels are rarer after one decision than chance explains. Arrays start with (outcomes, columns)."""

    moments: Moments
    is_shown: np.ndarray
    may_be_hidden: np.ndarray
    """The rarer side may have so few that they are selective."""

    @classmethod
    def of(cls, moments: Moments) -> "UnevenLabels":
        """`moments` are those of decisions."""
        shares = [moments.rate(rate) for rate in _LABELLED_SHARES]
        alpha = _FALSE_ALARM / 2 / shares[0].value.size
        is_shown = np.zeros(shares[0].value.shape, dtype=bool)
        may_be_hidden = is_shown.copy()
        for rarer, commoner in (shares, shares[::-1]):
            margin = np.hypot(rarer.margins(alpha).up, commoner.margins(alpha).down)
            is_rarer = commoner.value.clip(0, 1) - rarer.value.clip(0, 1) > margin
            is_shown |= is_rarer
            may_be_hidden |= is_rarer & (rarer.bounds(_DOUBT)[0] < _HIDDEN_SHARE * commoner.value)
        return cls(moments, is_shown, may_be_hidden)

    @property
    def hides_estimated_group(self) -> bool:
        """Whether the slopes show a group's labels to be selective. Its weighted means blur that with the others'."""
        return bool(self.may_be_hidden[:, len(self.moments.partition.groups) : -1].any())

    def _in_doubt(self, selective: np.ndarray) -> np.ndarray:
        """Shape (outcomes, columns, decisions): the weight that lacks labels beyond the commoner side's share."""
        labelled, decided = _by_decision(self.moments.sums)
        share = (labelled / np.where(decided > 0, decided, np.inf)).clip(0, 1)
        even_share = np.where(selective[:, None], 1.0, share.max(axis=-1, keepdims=True))
        return np.asarray((even_share * decided - labelled).clip(min=0))

    def allowed_for_in_bins(self, rates: Rates, bins: Moments, selective: np.ndarray) -> Rates:
        """As `allowed_for`, for each bin of the scores. All of a group's rows in doubt may lie in any one bin."""
        in_doubt = np.minimum(self._in_doubt(selective).sum(axis=-1), bins.sums @ UNLABELLED)
        bias = in_doubt / np.maximum(bins.sums @ LABELLED + in_doubt, _ROUNDING)
        return replace(rates, bias_down=bias, bias_up=bias)

    def allowed_for(self, rates: Rates, rate: RateTerms, selective: np.ndarray) -> Rates:
        """The rates, with how far each would move if the rows that lack labels unevenly had the worst ones.

        Args:
            selective: A mask of the columns in which every missing label is in doubt.
        """
        in_doubt = self._in_doubt(selective)

        # A ratio of sums is at its extremes where all of a decision's rows in doubt have the same label.
        sums = self.moments.sums @ rate.parts
        after_no, after_yes = _TERMS_OF_DECISION @ rate.parts
        filled = np.array(
            [sums + in_doubt[..., :1] * no + in_doubt[..., 1:] * yes for no in after_no for yes in after_yes]
        )
        values = filled[..., 0] / np.where(filled[..., 1] > 0, filled[..., 1], np.nan)
        moves = np.nan_to_num(values - rates.value)
        if np.abs(moves).max() < _ROUNDING:
            return rates
        return replace(rates, bias_down=(-moves).max(axis=0).clip(min=0), bias_up=moves.max(axis=0).clip(min=0))
