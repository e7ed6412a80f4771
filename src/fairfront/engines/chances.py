"""Groups that are known as probabilities, in an engine's cells."""

from dataclasses import dataclass
from functools import reduce
from itertools import product
from operator import add, or_

import narwhals as nw
import numpy as np
import pandas as pd

from fairfront import limits
from fairfront.core.attributes import BACKGROUND, SUM_SLACK, CellRules, Chances, Probabilities
from fairfront.core.pools import Pool, PooledChances
from fairfront.core.types import Label
from fairfront.engines.frames import Frame
from fairfront.errors import InputError

_UNKNOWN, _KNOWN, _WITH_OTHERS, _INVALID = range(4)


@dataclass(frozen=True)
class ChanceColumns:
    """One attribute's rows, by the rules of `Probabilities.chances`."""

    groups: list[Label]
    factors: dict[str, nw.Expr]
    """Each group's probability, and then that of any other group."""
    state: nw.Expr

    @classmethod
    def of(cls, frame: Frame, columns: list[str], rules: CellRules, prefix: str) -> "ChanceColumns":
        limits.check_limit(len(columns), limits.UNCERTAIN_GROUPS, "columns of probabilities", "Add up the rare ones.")
        given = {name: frame.number(name, rules.unknown_numbers) for name in columns}
        cells = {name: number.fill_null(0.0) for name, number in given.items()}
        of_groups = {name: cell for name, cell in cells.items() if not rules.is_unknown(name)}
        total, in_groups = (reduce(add, each.values()) for each in (cells, of_groups))
        other = (1 - in_groups).clip(0.0)

        is_invalid = reduce(or_, [cell < 0 for cell in cells.values()]) | (total > 1 + SUM_SLACK)
        has_blank = reduce(or_, [number.is_null() for number in given.values()])
        is_unknown = (has_blank & (total < 1 - SUM_SLACK)) | (total - in_groups >= 1 - SUM_SLACK)
        state = nw.when(other > SUM_SLACK).then(_WITH_OTHERS).otherwise(_KNOWN)
        state = nw.when(is_invalid).then(_INVALID).otherwise(nw.when(is_unknown).then(_UNKNOWN).otherwise(state))
        factors = {f"{prefix}_{place}": cell for place, cell in enumerate([*of_groups.values(), other])}
        return cls(list(of_groups), factors, state)

    def attribute(self, state: np.ndarray, pool: Pool) -> Probabilities:
        """`state` is each cell's."""
        if (state == _INVALID).any():
            raise InputError("Each row of Probabilities must hold chances that sum to at most 1, and some do not.")
        groups, factors = list(self.groups), tuple(self.factors)
        if not (state == _WITH_OTHERS).any():
            factors = factors[:-1]
        elif len(groups) == 1:
            groups.append(BACKGROUND)

        rows = pool.sum(0) * (state != _UNKNOWN)
        is_known = rows > 0
        means = np.column_stack([pool.sum(0, name) * is_known / np.where(is_known, rows, 1) for name in factors])
        gram = np.reshape([pool.sum(0, *pair) @ is_known for pair in product(factors, factors)], (len(factors), -1))
        pooled = PooledChances(factors, np.eye(len(factors)), gram - (means.T * rows) @ means)
        return _MeanProbabilities(Chances(groups, means, pooled=pooled))


class _MeanProbabilities(Probabilities):
    def __init__(self, chances: Chances) -> None:
        super().__init__(pd.DataFrame(chances.table))
        self._chances = chances

    def chances(self, rules: CellRules) -> Chances:
        if rules.bins is not None:
            raise InputError("bins cut a column of numbers into groups, and Probabilities has its groups.")
        return self._chances
