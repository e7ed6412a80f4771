"""An order of rows in which trees score them faster, as a row then mostly takes the branches of the one before."""

import numpy as np

LEAST_ORDERED_WORK = 200_000
"""With fewer rows times trees, finding the order takes longer than it saves."""
_KEY_COLUMNS = 8
"""Their quartiles fill a key of 16 bits, which NumPy sorts in linear time."""
_SAMPLE_ROWS = 400
"""They place a quartile well enough."""


def alike_together(matrix: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """The rows' positions, sorted by their quartiles in the most important columns."""
    key = np.zeros(len(matrix), dtype=np.uint16)
    for place in np.argsort(-importance)[:_KEY_COLUMNS]:
        column = np.ascontiguousarray(matrix[:, place])
        sample = np.sort(column[:: len(column) // _SAMPLE_ROWS + 1])
        key *= 4
        for quartile in sample[len(sample) * np.arange(1, 4) // 4]:
            key += column > quartile
    return np.argsort(key, kind="stable")
