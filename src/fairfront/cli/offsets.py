"""The column of a file that holds each row's offset, or its exposure."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fairfront.core.columns import as_numbers
from fairfront.errors import InputError
from fairfront.io.tables.conventions import Conventions


class OffsetColumn(NamedTuple):
    name: str
    is_exposure: bool
    """The offset is its logarithm."""

    @classmethod
    def of(cls, offset: str | None, exposure: str | None, earlier: Conventions | None = None) -> "OffsetColumn | None":
        """That which the options name, or else that of the file which a front was made from."""
        if not (offset or exposure) and earlier is not None:
            offset, exposure = earlier.offset, earlier.exposure
        if offset and exposure:
            raise InputError("Give --offset or --exposure, not both.")
        name = offset or exposure
        return cls(name, bool(exposure)) if name else None

    def offsets(self, column: pd.Series) -> np.ndarray:
        numbers = as_numbers(column, f"The column {self.name!r}")
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(numbers) if self.is_exposure else numbers
