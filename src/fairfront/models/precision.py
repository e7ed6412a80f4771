"""Whether float32 can tell a regressor's predictions apart.

Near 1e9, float32 moves in steps of 64. Predictions of that size with a spread of 60 then fall on a handful of
values, and have other gaps between groups than the exact numbers do.
"""

import numpy as np

CENTRING_ADVICE = "Subtract a constant from the labels, such as their mean, and fit the model again."

_QUANTILES = np.linspace(0.05, 0.95, 19)
"""A twentieth of the rows lies between neighbours. The tails are left out, so that outliers do not count."""
_SAMPLED_ROWS = 2_000
"""A hundred rows between neighbouring quantiles are enough to show their distance."""
_NEGLIGIBLE_STEPS = 2_000
"""With this many steps between quantiles, an error of a few steps moves under one row in 10,000 across a cut-off."""


def float32_step(size: np.ndarray | float) -> np.ndarray:
    """The distance between neighbouring float32 numbers of this size."""
    return np.spacing(np.abs(size).astype(np.float32)).astype(float)


def sampled(rows: np.ndarray) -> np.ndarray:
    """Enough of the rows to show their quantiles, spread evenly."""
    return rows[:: rows.shape[0] // _SAMPLED_ROWS + 1]


def quantiles(values: np.ndarray) -> np.ndarray:
    """Some of the values, in rising order, which span nine tenths of them."""
    return np.quantile(sampled(values), _QUANTILES, method="lower")


def float32_is_negligible(values: np.ndarray, start: float = 0.0) -> bool:
    """Whether sums that begin at `start` and end at these values keep their order when they are taken in float32."""
    levels = np.unique(quantiles(values))
    steps = float32_step(np.maximum(np.abs(levels[1:]), abs(start)))
    return bool((np.diff(levels) >= _NEGLIGIBLE_STEPS * steps).all())
