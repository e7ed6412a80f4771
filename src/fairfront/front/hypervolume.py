"""The area that a set of two-objective points dominates."""

from typing import Any

import numpy as np

from fairfront.errors import InputError


def hypervolume(points: Any, reference: Any) -> float:
    """The area between the points and `reference`, where lower is better in both objectives.

    Args:
        points: Pairs of numbers, such as (error, gap).
        reference: The worst pair that counts.

    Returns:
        The area.

    Example:
        >>> ff.hypervolume([[0.5, 0.5], [0.25, 0.75]], reference=[1, 1])
        0.3125
    """
    corner, values = np.asarray(reference, dtype=float), np.asarray(points, dtype=float)
    if corner.shape != (2,) or (values.size and values.shape[1:] != (2,)):
        raise InputError("Hypervolume takes points of two objectives, and a reference of two numbers.")
    values = values.reshape(-1, 2)
    inside = values[(values < corner).all(axis=1)]
    first, second = inside[np.argsort(inside[:, 0])].T
    return float(np.diff(first, append=corner[0]) @ (corner[1] - np.minimum.accumulate(second)))
