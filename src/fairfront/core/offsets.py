"""The range of the training rows' offsets, by which offsets on another scale are noticed."""

from typing import NamedTuple

import numpy as np

from fairfront.core.findings import Check, Doubt, Finding, Statement, Statements, WayOut


class OffsetRange(NamedTuple):
    """It is rounded outwards to tenths, so that neither end is one person's own."""

    low: float
    high: float

    @classmethod
    def of(cls, offset: np.ndarray) -> "OffsetRange":
        return cls(float(np.floor(10 * offset.min()) / 10), float(np.ceil(10 * offset.max()) / 10))

    def check(self, offset: np.ndarray, stated: Statements) -> None:
        """Ask about offsets that look like exposures: they are positive and too large, and their logarithms fit."""
        if Statement.SAME_COLUMNS in stated or not len(offset) or offset.min() <= 0 or self.low == self.high:
            return
        are_too_large = np.median(offset) > self.high or offset.max() > self.high + (self.high - self.low)
        if are_too_large and np.median(np.log(offset)) <= self.high:
            text = (
                f"These offsets run from {offset.min():.3g} to {offset.max():.3g}, and those of the training rows from "
                f"{self.low:g} to {self.high:g}. If they are exposures, pass their logarithms (or use --exposure)."
            )
            raise Doubt([Finding(Check.OFFSET, text, (WayOut.stating(Statement.SAME_COLUMNS, "If they are right"),))])
