"""A protected attribute in its three forms: labels, memberships that may overlap, and probabilities.

In every form, a blank cell or a value in `unknown=` is not known, and a row whose group is not known is in none.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from fairfront import limits
from fairfront.core.class_labels import without_codes
from fairfront.core.coding import Coding
from fairfront.core.columns import (
    as_column,
    as_numbers,
    as_table,
    check_rows_match,
    distinct,
    equals_any,
    numbers_among,
    plain,
    spelling,
)
from fairfront.core.pools import PooledChances
from fairfront.core.types import ColumnName, GroupsLike, Label, TableLike
from fairfront.errors import InputError, check_between, listing

UNNAMED = "sensitive_features"
"""The name of an attribute that the user gave none."""
BACKGROUND = "(background)"
SUM_SLACK = 0.02
"""How far from 1 the sum of a row's rounded probabilities may be."""
_MOST_CODES, _MOST_MEASURES = 32, 12
"""With more different numbers than these, a group column is taken to be continuous. Fractions need fewer."""


@dataclass(frozen=True)
class CellRules:
    """How one attribute's cells are read."""

    unknown: frozenset[str] = frozenset()
    """The spellings of the values that mean no group."""
    bins: Sequence[float] | None = None

    @property
    def unknown_numbers(self) -> list[float]:
        return sorted(numbers_among(self.unknown).tolist())

    def is_unknown(self, value: object) -> bool:
        return spelling(plain(value)) in self.unknown

    def blanked(self, column: pd.Series) -> pd.Series:
        """The column with a gap in place of each unknown value."""
        if not self.unknown:
            return column
        if pd.api.types.is_float_dtype(column):  # it may hold a million different numbers
            return column.mask(equals_any(column, self.unknown))
        return column.mask(column.isin([value for value in column.dropna().unique() if self.is_unknown(value)]))


class Chances(NamedTuple):
    """The rows' probabilities of being in each group."""

    groups: list[Label]
    table: np.ndarray
    """Shape (rows, columns). A column after those of `groups` is the probability of any other group."""
    left_out: int = 0
    """How many of the columns after those of `groups` are of groups that were left out for their size."""
    pooled: PooledChances | None = None
    """If each row is one of an engine's cells, and `table` has its mean."""


class Attribute(ABC):
    """One protected attribute of some rows."""

    table: pd.DataFrame

    @abstractmethod
    def coding(self, rules: CellRules) -> Coding:
        """The groups that each row is surely in."""

    def chances(self, rules: CellRules) -> Chances | None:
        """The groups that each row may be in, where that is all that is known."""
        return None

    @abstractmethod
    def telling_codes(self, rules: CellRules) -> list[np.ndarray]:
        """Codes that give a group away if a feature copies them, with -1 for a blank."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.table.shape)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: np.ndarray | slice | tuple[np.ndarray, ...]) -> Self:
        """Rows by position, which lets scikit-learn's splitters cut it."""
        return self.with_table(self.table.iloc[rows[0] if isinstance(rows, tuple) else rows])

    def with_table(self, table: pd.DataFrame) -> Self:
        other = copy.copy(self)
        other.table = table
        return other

    @property
    def has_index(self) -> bool:
        """Whether the table's index is the user's own, and must agree with that of the other inputs."""
        return True


class Labels(Attribute):
    """One column, whose values are the groups."""

    def __init__(self, column: pd.Series) -> None:
        self.table = column.to_frame()

    @property
    def column(self) -> pd.Series:
        return self.table.iloc[:, 0]

    def coding(self, rules: CellRules) -> Coding:
        codes, values = self._codes(rules)
        if rules.bins is None:
            self._check_discrete(codes, values)
        return Coding.of_codes(codes, [(value,) for value in values])

    def telling_codes(self, rules: CellRules) -> list[np.ndarray]:
        return [self._codes(rules)[0]]

    def _codes(self, rules: CellRules) -> tuple[np.ndarray, Sequence[Label]]:
        self._check_single_values()
        column = rules.blanked(self.column)
        if rules.bins is None:
            return distinct(column)
        edges = np.unique(as_numbers(rules.bins, "bins"))
        numbers = as_numbers(column, f"The binned group column {column.name!r}", edges)
        written = [f"{edge:g}" for edge in edges]
        if len(set(written)) < len(written):  # six digits do not tell them apart, as with dates such as 20260108
            written = [np.format_float_positional(edge, trim="-") for edge in edges]
        between = [f"{low} to under {high}" for low, high in pairwise(written)]
        names = [f"under {written[0]}", *between, f"{written[-1]} and over"]
        return np.where(np.isnan(numbers), -1, np.searchsorted(edges, numbers, side="right")), names

    def _check_single_values(self) -> None:
        if self.column.dtype != object or pd.api.types.infer_dtype(self.column) != "mixed":
            return
        for kind in set(map(type, self.column)):
            if issubclass(kind, Attribute | list | set | dict | np.ndarray):
                raise InputError(
                    f"The group column {self.column.name!r} holds a {kind.__name__} in a cell, and not one group. Pass "
                    'several attributes in a dict, such as {"race": ff.Probabilities(table), "sex": sex}, and groups '
                    "that overlap as ff.Memberships(table)."
                )

    def _check_discrete(self, codes: np.ndarray, values: Sequence[Label]) -> None:
        name = self.column.name
        are_numbers = not any(isinstance(value, str) for value in values)
        if are_numbers and not isinstance(self.column.dtype, pd.CategoricalDtype):
            is_measure = any(isinstance(value, float) for value in values)
            if len(values) > (_MOST_MEASURES if is_measure else _MOST_CODES):
                thirds = np.quantile(np.array(values)[codes[codes >= 0]], [1 / 3, 2 / 3], method="lower")
                edges = sorted({plain(round(edge, 2)) for edge in thirds})
                raise InputError(
                    f"The group column {name!r} looks continuous: it holds {len(values):,} different numbers. "
                    f"Give bins, such as bins={{{name!r}: {edges}}} "
                    f"(--bins {name}={','.join(map(str, edges))} on the command line). "
                    "If the numbers are codes, pass them as text or categories (--categorical)."
                )
        check_group_count(len(values))


class _ColumnPerGroup(Attribute):
    """A table of numbers, with one column for each group."""

    def __init__(self, table: TableLike) -> None:
        self._has_index = _has_index(table)
        self.table = as_table(table, type(self).__name__)
        if isinstance(table, np.ndarray):
            self.table.columns = pd.RangeIndex(self.table.shape[1])
        if self.table.columns.has_duplicates:
            twice = self.table.columns[self.table.columns.duplicated()]
            raise InputError(f"{type(self).__name__} has more than one column named {listing(twice)}.")

    @property
    def has_index(self) -> bool:
        return self._has_index

    def _numbers(
        self, rules: CellRules, what: str, edges: Sequence[float] = ()
    ) -> tuple[np.ndarray, list[Label], np.ndarray]:
        """The cells, with NaN where unknown; the names of the groups; and a mask of the columns that are groups."""
        if rules.bins is not None:
            raise InputError(f"bins cut a column of numbers into groups, and {type(self).__name__} has its groups.")
        columns = [
            as_numbers(rules.blanked(column), f"The {what} column {name!r}", edges)
            for name, column in self.table.items()
        ]
        is_group = np.array([not (isinstance(name, str) and rules.is_unknown(name)) for name in self.table.columns])
        cells = np.array(columns).T  # stored by column, which makes sums over a row's few cells quick
        return cells, [plain(name) for name in self.table.columns[is_group]], is_group


class Memberships(_ColumnPerGroup):
    """Groups that may overlap. Pass it as `sensitive_features`, alone or in a dict of attributes.

    Args:
        table: One column a group, holding booleans or shares. A row that has an empty cell and no membership has an
            unknown group. With `data=`, it is a list of the columns' names.
        threshold: A row is a member from this value up.
        background: Make the rows that are known to be in no group a group of their own.

    Example:
        >>> mentions = ff.Memberships(pd.DataFrame({"cats": [1, 1, 0], "dogs": [0, 1, 1]}))
        >>> ff.audit(y_pred=[1, 1, 0], sensitive_features=mentions).by_group.selection_rate.to_dict()
        {'cats': 1.0, 'dogs': 0.5}
    """

    def __init__(self, table: TableLike, threshold: float = 0.5, *, background: bool = False) -> None:
        check_between("The membership threshold", threshold, 0, np.inf)
        super().__init__(table)
        self.threshold = threshold
        self.background = background

    def coding(self, rules: CellRules) -> Coding:
        inside, names, outside_all = self._indicators(rules)
        if self.background:
            if not outside_all.any() and not inside.any(axis=1).all():
                raise InputError(
                    "Every row that is in no group has an empty cell, so none is known to be in the background. If "
                    "an empty cell means that the row is not a member, fill it with 0."
                )
            inside, names = np.column_stack([inside, outside_all]), [*names, BACKGROUND]
        return Coding.of_indicators(inside, [(name,) for name in names])

    def telling_codes(self, rules: CellRules) -> list[np.ndarray]:
        inside, _, outside_all = self._indicators(rules)
        known = inside.any(axis=1) | outside_all
        return [np.where(known, column, -1).astype(np.intp) for column in inside.T]

    def _indicators(self, rules: CellRules) -> tuple[np.ndarray, list[Label], np.ndarray]:
        """Who is in each group; the groups' names; and who is known to be in none."""
        check_group_count(self.table.shape[1])
        cells, names, is_group = self._numbers(rules, "membership", [self.threshold])
        most = 1.0 if self.threshold < 1 else np.finfo(float).max  # a higher threshold says that they are counts
        wrong = (cells < 0) | (cells > most)
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            value = plain(cells[row, column])
            raise InputError(
                f"The membership column {self.table.columns[column]!r} holds {value!r}, which is no boolean or share. "
                f"If it means no answer, pass unknown=[{value!r}] (--unknown={value}). For counts, give "
                "ff.Memberships a threshold of 1 or more."
            )
        outside_all = np.asarray((cells < self.threshold).all(axis=1))
        return cells[:, is_group] >= self.threshold, names, outside_all


class Probabilities(_ColumnPerGroup):
    """Groups that are known only as probabilities, as from a name and address (BISG).

    Pass it as `sensitive_features`, alone or in a dict of attributes. Each rate is estimated twice: as a mean weighted
    by the probabilities, and from the slope of the outcome on them. The first is usually much the nearer to parity. A
    gap's interval spans both, and the worse is certified.

    Args:
        table: One column a group, holding the probability that the row is in it. What a row lacks of 1 is its
            probability of being in another group. A row with an empty cell has an unknown group, unless its other
            cells sum to 1. With `data=`, it is a list of the columns' names.

    Example:
        >>> chance = 1 / (1 + np.exp(-2 * X[:, 1]))
        >>> groups = ff.Probabilities(pd.DataFrame({"a": chance, "b": 1 - chance}))
        >>> list(ff.audit(y_pred=y, sensitive_features=groups).by_group.index)
        ['a', 'b', 'a (slope)', 'b (slope)']
    """

    def coding(self, rules: CellRules) -> Coding:
        """All that is sure is whether a row has probabilities."""
        known = self.chances(rules).table.any(axis=1)
        return Coding.of_codes(np.where(known, 0, -1), [()])

    def chances(self, rules: CellRules) -> Chances:
        limits.check_limit(
            self.table.shape[1], limits.UNCERTAIN_GROUPS, "columns of probabilities", "Add up the rare ones."
        )
        cells, names, is_group = self._numbers(rules, "probability")
        blank = np.isnan(cells)
        cells = np.where(blank, 0.0, cells)
        totals = cells.sum(axis=1)
        if cells.min() < 0 or totals.max() > 1 + SUM_SLACK:
            found = f"holds {cells.min():g}" if cells.min() < 0 else f"sums to {totals.max():g}"
            raise InputError(f"Each row of Probabilities must hold chances that sum to at most 1, and one {found}.")
        known = ~blank.any(axis=1) | (totals >= 1 - SUM_SLACK)
        known &= cells[:, ~is_group].sum(axis=1) < 1 - SUM_SLACK
        table = cells[:, is_group] * known[:, None]
        other = (1 - table.sum(axis=1)).clip(min=0) * known
        if other.max() > SUM_SLACK:
            table = np.column_stack([table, other])
            if len(names) == 1:
                names.append(BACKGROUND)
        return Chances(names, table)

    def telling_codes(self, rules: CellRules) -> list[np.ndarray]:
        """A probability gives no group away, unless it is all or nothing."""
        return [pd.factorize(column)[0] for _, column in self.table.items() if column.nunique() == 2]


class Attributes(Mapping[ColumnName, Attribute]):
    """The attributes of the same rows, by name: `sensitive_features` once it has been read."""

    def __init__(self, by_name: Mapping[ColumnName, Attribute], index: pd.Index | None = None) -> None:
        self._by_name = dict(by_name)
        self.index = index
        """The user's own labels of the rows, if they came with any."""

    @classmethod
    def read(cls, given: GroupsLike) -> "Attributes":
        given = without_codes(given, are_groups=True)
        if isinstance(given, Attributes):
            return given
        if isinstance(given, Attribute):
            return cls({UNNAMED: given}, given.table.index if given.has_index else None)
        if isinstance(given, list | tuple) and len(given) <= limits.AUDIT_GROUPS and _has_forms(given):
            raise InputError('Give each attribute a name, as in {"race": ff.Probabilities(table), "sex": sex}.')
        if isinstance(given, Mapping) and _has_forms(list(given.values())):
            return cls._of_mixed_forms(given)
        table = as_table(given, UNNAMED)
        if table.columns.has_duplicates:
            twice = table.columns[table.columns.duplicated()]
            raise InputError(f"sensitive_features has more than one column named {listing(twice)}.")
        if not table.size:
            raise InputError("sensitive_features has no rows.")
        return cls({name: Labels(column) for name, column in table.items()}, table.index if _has_index(given) else None)

    @classmethod
    def _of_mixed_forms(cls, given: Mapping[ColumnName, GroupsLike]) -> "Attributes":
        by_name: dict[ColumnName, Attribute] = {}
        inputs = {}
        for name, value in given.items():
            where = f"sensitive_features[{name!r}]"
            is_form = isinstance(value, Attribute)
            by_name[name] = value if is_form else Labels(as_column(value, where).rename(name))
            has_index = value.has_index if is_form else _has_index(value)
            inputs[where] = by_name[name].table if has_index else range(len(by_name[name]))
        check_rows_match(inputs)
        indexes = [rows.index for rows in inputs.values() if isinstance(rows, pd.DataFrame)]
        labelled = [index for index in indexes if not index.equals(pd.RangeIndex(len(index)))]
        return cls(by_name, next(iter(labelled + indexes), None))

    def __getitem__(self, name: ColumnName) -> Attribute:
        return self._by_name[name]

    def __iter__(self) -> Iterator[ColumnName]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    @property
    def rows(self) -> pd.DataFrame | range:
        """A stand-in for the rows, which `check_rows_match` compares with the other inputs."""
        if self.index is None:
            return range(len(next(iter(self.values()))))
        return pd.DataFrame(index=self.index)


def stacked(parts: Sequence[Attributes]) -> Attributes:
    """Several sets of rows as one, so that all get the same groups."""
    first = parts[0]
    each = [[part[name] for name in _matched(list(first), list(part))] for part in parts]
    return Attributes({name: _stacked(same) for name, same in zip(first, zip(*each))})


def _stacked(same: Sequence[Attribute]) -> Attribute:
    first = same[0]
    if len({type(attribute) for attribute in same}) > 1:
        form = max(type(attribute).__name__ for attribute in same)
        raise InputError(f"Pass {form} for every set of rows, or for none.")
    readings = {(each.threshold, each.background) for each in same if isinstance(each, Memberships)}
    if len(readings) > 1:
        raise InputError("Give Memberships the same threshold and background for every set of rows.")
    names = list(first.table.columns)
    tables = [each.table[_matched(names, list(each.table.columns))].set_axis(names, axis=1) for each in same]
    whole = pd.concat(tables, ignore_index=True)
    return first.with_table(whole.astype(dict.fromkeys(first.table.select_dtypes("category").columns, "category")))


def _matched(wanted: list[ColumnName], found: list[ColumnName]) -> list[ColumnName]:
    """The names of `found` in the order of `wanted`: by name, or by position where there are no names to go by."""
    if set(found) == set(wanted):
        return wanted
    positions = list(range(len(wanted)))
    if len(found) == len(wanted) and (len(wanted) == 1 or positions in (wanted, found)):
        return found
    raise InputError(f"The group columns differ between roles: {listing(wanted)} against {listing(found)}.")


def check_group_count(count: int) -> None:
    limits.check_limit(count, limits.AUDIT_GROUPS, "groups", "Is a group column an id, or free text?")


def _has_forms(values: Sequence[object]) -> bool:
    return any(isinstance(value, Attribute) for value in values)


def _has_index(given: TableLike) -> bool:
    if isinstance(given, Mapping):
        return any(map(_has_index, given.values()))
    if isinstance(given, list | tuple):
        return bool(given) and isinstance(given[0], pd.Series)
    return isinstance(given, pd.Series | pd.DataFrame)
