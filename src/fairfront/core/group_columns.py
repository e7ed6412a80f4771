"""`sensitive_features` with one column for each group: memberships that may overlap, or chances."""

import copy
from typing import Any, Self

import numpy as np

from fairfront.core.columns import as_table, to_pandas
from fairfront.errors import check_between


class GroupColumns:
    """A table with one column for each group."""

    def __init__(self, table: Any) -> None:
        table = to_pandas(table)
        self.table = table if isinstance(table, np.ndarray) else as_table(table, type(self).__name__)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.table.shape)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: Any) -> Self:
        """Rows by position, which lets scikit-learn's splitters cut it."""
        return self.with_table(getattr(self.table, "iloc", self.table)[rows[0] if isinstance(rows, tuple) else rows])

    def with_table(self, table: Any) -> Self:
        other = copy.copy(self)
        other.table = table
        return other


class Probabilities(GroupColumns):
    """Groups that are known only as chances, as from a name and address (BISG). Pass it as `sensitive_features`.

    Each rate is estimated twice: as a mean weighted by the chances, and from the slope of the outcome on them.
    The first is usually much the nearer to parity. A gap's interval spans both, and the worse is certified.

    Args:
        table: One column a group, holding the chance that the row is in it. What a row lacks of 1 is its chance
            of being in another group, and a row of empty cells belongs to none.

    Example:
        >>> chance = 1 / (1 + np.exp(-2 * X[:, 1]))
        >>> groups = ff.Probabilities(pd.DataFrame({"a": chance, "b": 1 - chance}))
        >>> list(ff.audit(y_pred=y, sensitive_features=groups).by_group.index)
        ['a', 'b', 'a (slope)', 'b (slope)']
    """


class Memberships(GroupColumns):
    """Groups that may overlap, passed as `sensitive_features`.

    Args:
        table: One column a group, holding booleans or shares. An empty cell is not a member.
        threshold: A row is a member from this value up.
        background: Make the rows that are in no group a group of their own.

    Example:
        >>> mentions = ff.Memberships(pd.DataFrame({"cats": [1, 1, 0], "dogs": [0, 1, 1]}))
        >>> ff.audit(y_pred=[1, 1, 0], sensitive_features=mentions).by_group.selection_rate.to_dict()
        {'cats': 1.0, 'dogs': 0.5}
    """

    def __init__(self, table: Any, threshold: float = 0.5, *, background: bool = False) -> None:
        check_between("The membership threshold", threshold, 0, np.inf)
        super().__init__(table)
        self.threshold, self.background = threshold, background
