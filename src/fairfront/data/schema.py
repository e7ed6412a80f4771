"""How each column was read at fit. It is saved with the front, and is the one authority at prediction."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront.core.columns import distinct, plain, spelling
from fairfront.core.findings import Statement, Statements, settle
from fairfront.core.types import ColumnName, Json, Label
from fairfront.data.cell_types import cell_type, gap_type
from fairfront.data.checks.new_rows import LEAST_CHECKED_ROWS, changed_columns
from fairfront.data.column_schema import (
    CATEGORY,
    DATE,
    DURATION,
    NEW,
    NUMBER,
    ORDERED,
    UNUSED,
    Column,
    ColumnKind,
    dtype_name,
)
from fairfront.data.rows import Features, take
from fairfront.errors import InputError, listing, suggestion

MOST_CATEGORIES = 1_000
"""A schema lists at most this many of a column's values, the commonest. The others are read as new."""
SAMPLE_ROWS = 2_000
"""Enough to know a share or a quantile to about one point in a hundred."""
_FEW_ROWS = 50
"""In a smaller table, it is ordinary for most categories to have one row."""
_QUANTILES = np.linspace(0.01, 0.99, 25)
"""The quantiles that are saved. They leave out the extremes, which are single persons' values."""
_SLICES = 50
"""One number stands for each of so many equal slices of a column. Together they have about its mean, tails included."""
_SHARE_DECIMALS = 4
_COMMON_SHARE, _LEAST_SHARING_ROWS = 0.1, 5
"""A number on a tenth of the rows, and on several, is no one person's own, even where each person has many rows."""
_PLAIN_DIGITS = 3
"""A number with so few significant digits, such as an age, a count or a code, singles nobody out."""
_LEAST_IDS = 50
"""The checks withhold a column that names so many persons. One that is still read names places, or was kept."""
_SITE_ROWS = 100
"""Fewer values that each have so many rows name sites or firms, which are features and no secret."""
_DATE_SAMPLE_ROWS = 100
"""A whole column of text is parsed as dates only if this many of its first rows look like them."""
_MADE_UP_ROWS = 1_009
"""A prime above `MOST_CATEGORIES`, so that synthetic rows hold every category."""
_PRIMITIVE_ROOT = 11
"""Its powers modulo `_MADE_UP_ROWS` all differ, which gives each column its own order of the rows."""
_NUMERIC_CONTENTS = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty")
"""What `pandas.api.types.infer_dtype` calls a column that is read as numbers."""
_SAVED_FIELDS = (
    "name",
    "kind",
    "reason",
    "dtype",
    "gaps",
    "mean",
    "scale",
    "typical",
    "sizes",
    "usual",
    "shares",
    "categories",
    "cell_type",
    "gap_type",
    "levels",
    "complete",
    "exact",
    "new_share",
    "has_common_unlisted",
)


@dataclass(frozen=True)
class Schema:
    """What the fit saw of a table's columns, in their order."""

    columns: list[Column]
    named: bool
    """The table had column names. Otherwise its columns are matched by position."""

    @classmethod
    def fit(
        cls,
        parts: Sequence[Features],
        unused: Mapping[ColumnName, str] | None = None,
        most_categories: int = MOST_CATEGORIES,
        as_given: bool = False,
        clusters: np.ndarray | None = None,
    ) -> "Schema":
        """Learn the columns from the training rows.

        Args:
            parts: The training rows, and then other rows, which only show which spellings and new values are ordinary.
            unused: The columns that must not be read, and why.
            most_categories: The most values that are listed for one column.
            as_given: The columns go to a user's own model, so text stays text, even if it is dates in ISO 8601.
            clusters: The person of each training row. By default, each row is one.
        """
        training, *other_parts = parts
        unused = unused or {}
        named = isinstance(training, pd.DataFrame)
        table = pd.DataFrame(training, copy=False)
        other_tables = [by_name(part, list(table.columns), named, needed=[]) for part in other_parts]

        columns = []
        for name, values in table.items():
            if name in unused:
                columns.append(Column(plain(name), UNUSED, str(unused[name]), dtype_name(values)))
                continue
            column = Column(plain(name), _kind(values, is_encoded=not as_given), dtype=dtype_name(values))
            if as_given and column.dtype == "object":
                contents = pd.api.types.infer_dtype(values, skipna=True) if column.kind == NUMBER else ""
                column = replace(column, cell_type=contents, gap_type=gap_type(values))
            if column.kind == CATEGORY:
                other_values = [other[name] for other in other_tables if name in other]
                columns.append(_with_categories(column, values, other_values, most_categories, as_given, clusters))
            else:
                columns.append(_with_range(column, values))
        return cls(columns, named)

    @property
    def names(self) -> list[ColumnName]:
        return [column.name for column in self.columns]

    @property
    def used(self) -> list[Column]:
        return [column for column in self.columns if column.kind != UNUSED]

    def without_values(self, names: Collection[ColumnName]) -> "Schema":
        """The schema without the categories and quantiles of these columns, whose values point to persons."""
        columns = [
            replace(column, categories=[], typical=[], sizes=[], usual=[], shares=[], levels=[], complete=False)
            if column.name in names
            else column
            for column in self.columns
        ]
        return replace(self, columns=columns)

    def record(self) -> Json:
        columns = [{name: getattr(column, name) for name in _SAVED_FIELDS} for column in self.columns]
        return {"named": self.named, "columns": columns}

    @classmethod
    def from_record(cls, record: Json) -> "Schema":
        return cls([Column(**column) for column in record["columns"]], record["named"])

    def table(self, X: Features) -> pd.DataFrame:
        """`X` as a table that has every column in use."""
        return by_name(X, self.names, self.named, needed=[column.name for column in self.used])

    def check(self, X: Features, stated: Statements) -> None:
        """Refuse a column that means something else than it did at fit. A few rows cannot show that."""
        size = X.shape[0]
        if size < LEAST_CHECKED_ROWS or Statement.SAME_COLUMNS in stated:
            return
        step = size // SAMPLE_ROWS + 1
        sample = self.table(take(X, slice(None, None, step)))
        settle(changed_columns(self.used, sample))

    def made_up(self, far: bool = False) -> pd.DataFrame | np.ndarray:
        """Synthetic rows, with every category, gaps where there were any, and with `far`, outliers."""
        rows = np.arange(_MADE_UP_ROWS)
        values = {}
        for place, column in enumerate(self.columns):
            stride = pow(_PRIMITIVE_ROOT, place + 1, _MADE_UP_ROWS)
            values[column.name] = column.made_up(rows * stride % _MADE_UP_ROWS, far)
        table = pd.DataFrame(values)
        return table if self.named else table.to_numpy()

    @property
    def has_shares(self) -> bool:
        return any(column.shares for column in self.columns)

    def usual_rows(self, count: int) -> pd.DataFrame | np.ndarray:
        """Synthetic rows, in which each column is spread as it was at fit, independently of the others."""
        random = np.random.default_rng(0)
        ranks = (np.arange(count) + 0.5) / count
        table = pd.DataFrame({column.name: column.at_ranks(random.permutation(ranks)) for column in self.columns})
        return table if self.named else table.to_numpy()


def by_name(
    X: Features, names: Sequence[ColumnName], named: bool, needed: Collection[ColumnName] | None = None
) -> pd.DataFrame:
    """`X` as a table that has the needed columns.

    Args:
        X: A table, an array or a sparse matrix.
        names: The model's columns. They become the names of columns that are matched by position.
        named: A table's columns are matched by name. An array's never are.
        needed: The columns that must be there. By default, all of `names`.
    """
    if not (named and isinstance(X, pd.DataFrame)):
        check_width(X, len(names))
        cells = sparse.csr_array(X).toarray() if sparse.issparse(X) else X
        return pd.DataFrame(cells, copy=False).set_axis(names, axis=1)
    if needed is None:
        needed = names
    missing = [name for name in needed if name not in X.columns]
    if not missing:
        return X
    message = f"The model needs the column {listing(missing)}, which is missing."
    spare = [name for name in X.columns if name not in names]
    if spare:
        message += f" {suggestion(missing[0], spare)}"
    raise InputError(message)


def check_width(X: Features, width: int) -> None:
    if tuple(X.shape[1:]) != (width,):
        raise InputError(f"The model reads {width:,} columns, and X has the shape {tuple(X.shape)}.")


def _kind(values: pd.Series, is_encoded: bool) -> ColumnKind:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return CATEGORY
    contents = pd.api.types.infer_dtype(values, skipna=True)
    if contents in _NUMERIC_CONTENTS:
        return NUMBER
    if contents.startswith("date"):
        return DATE
    if contents.startswith("timedelta"):
        return DURATION
    if contents == "complex":
        raise InputError(f"Complex data not supported: see the column {values.name!r}.")
    if is_encoded and contents in ("period", "time"):
        return DATE if contents == "period" else DURATION
    if is_encoded and contents == "string" and _are_iso_dates(values):
        return DATE
    return CATEGORY


def _are_iso_dates(texts: pd.Series) -> bool:
    first_texts = texts.iloc[:_DATE_SAMPLE_ROWS].dropna()
    if not first_texts.str.match(r"\d{4}-\d\d-\d\d").all():
        return False
    dates = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    return bool(dates.count() == texts.count())


def _shared_values(codes: np.ndarray, counts: np.ndarray, clusters: np.ndarray | None) -> np.ndarray:
    """A mask of the values that may be listed. One person's own value teaches nothing, and is not ours to keep."""
    if clusters is None:
        return counts > 1
    one_person = np.zeros(len(counts) + 1, dtype=clusters.dtype)  # the last place is for the code of a blank
    one_person[codes] = clusters
    is_shared = np.bincount(codes[clusters != one_person[codes]] + 1, minlength=len(counts) + 1)[1:] > 0
    if is_shared.any():
        return is_shared
    # Every value lies inside one cluster, as a town does in a county.
    return counts > 1 if len(counts) >= _LEAST_IDS else counts >= _SITE_ROWS


def _with_categories(
    column: Column, values: pd.Series, others: list[pd.Series], most: int, as_given: bool, clusters: np.ndarray | None
) -> Column:
    """The column with its `most` commonest values as categories. `others` are its values in the other rows."""
    codes, found = distinct(values)
    counts = np.bincount(codes + 1, minlength=len(found) + 1)[1:]
    if counts.sum() >= _FEW_ROWS and len(found) > counts.sum() / 2:
        return replace(column, reason="it has more values than half of its rows, like an id or free text")

    kept = np.sort(np.argsort(-counts, kind="stable")[:most])
    if as_given and column.dtype in (CATEGORY, ORDERED):  # a user's model may read the codes of the whole dtype
        clusters = None
    if not as_given or len(values) >= _FEW_ROWS:
        kept = kept[_shared_values(codes, counts, clusters)[kept]]
    categories = [found[place] for place in kept]

    in_dtype = values.cat.categories.tolist() if column.dtype in (CATEGORY, ORDERED) else []
    complete = bool(in_dtype) and set(map(plain, in_dtype)) == set(categories)
    texts = {str(value) for value in found}
    for other in others:
        texts.update(str(value) for value in distinct(other)[1])
    spellings = {spelling(text) for text in texts}
    why_none = "each of its values is one person's own" if len(found) else "it is empty"
    column = replace(
        column,
        reason="" if categories else why_none,
        gaps=bool((codes < 0).any()),
        categories=[plain(value) for value in in_dtype] if complete else categories,
        cell_type=cell_type(in_dtype or values.dropna().drop_duplicates().tolist()) if as_given else "",
        complete=complete,
        levels=_levels(values, categories) if as_given and in_dtype and not complete else [],
        exact=len(spellings) < len(texts),
    )
    count_of = dict(zip(found, counts))
    column = replace(column, shares=_shares([count_of[value] for value in column.categories], (codes < 0).sum()))
    if len(texts) == len(categories):
        return column
    new_shares = [float(np.mean(column.codes(part) == NEW)) for part in (values, *others)]
    has_common_unlisted = len(kept) < int((counts > 1).sum())
    return replace(column, new_share=max(new_shares), has_common_unlisted=has_common_unlisted)


def _levels(values: pd.Series, listed: Sequence[Label]) -> list[Label | None]:
    """A user's model may read a dtype's codes or order. A long one's rare levels may name persons, so are hidden."""
    levels = [plain(level) for level in values.cat.categories]
    known = set(listed)
    return [level if len(levels) < _LEAST_IDS or level in known else None for level in levels]


def _with_range(column: Column, values: pd.Series) -> Column:
    """The column with the mean, scale and quantiles of those values that float32 can hold."""
    numbers = column.numbers(values).to_numpy(dtype=float, na_value=np.nan)
    known = numbers[np.abs(numbers) < np.finfo(np.float32).max]
    if not len(known):
        return replace(column, reason="it is empty", gaps=True)
    is_constant = known.min() == known.max()
    mean = float(known.mean())
    scale = 1.0 if is_constant else float(known.std()) or 1.0
    spread = abs(mean) if is_constant and mean else scale
    decimals = 1 - int(np.floor(np.log10(spread)))  # two significant digits of the spread
    least_rows = max(_COMMON_SHARE * len(numbers), _LEAST_SHARING_ROWS)
    if len(known) < least_rows:  # the mean and the scale of one or two persons give their values
        mean, scale = round(mean, decimals), round(spread, decimals)

    step = len(known) // SAMPLE_ROWS + 1
    sample = np.sort(known[::step])

    def nobodys_own(some: np.ndarray) -> np.ndarray:
        sharing_rows = step * (np.searchsorted(sample, some, "right") - np.searchsorted(sample, some, "left"))
        is_plain = np.array([float(f"{value:.{_PLAIN_DIGITS}g}") == value for value in some])
        # A skewed column's small values would otherwise all become zero, which a logarithm takes far from them.
        rounded = np.where(np.abs(some) < spread, [float(f"{value:.2g}") for value in some], some.round(decimals))
        return np.where(is_plain | (sharing_rows >= least_rows), some, rounded)

    typical = np.unique(nobodys_own(sample[(_QUANTILES * len(sample)).astype(int)]))
    usual, slices = np.unique(nobodys_own(_centres_of_slices(sample)), return_counts=True)
    return replace(
        column,
        gaps=len(known) < len(numbers),
        mean=mean,
        scale=scale,
        typical=typical.tolist(),
        sizes=_range_of_sizes(known),
        usual=usual.tolist(),
        shares=_shares(slices / slices.sum() * len(known), len(numbers) - len(known)),
    )


def _centres_of_slices(sorted_numbers: np.ndarray) -> np.ndarray:
    """The number nearest to each slice's mean. The mean itself may be no value that a model accepts, such as a code."""
    size = -(-len(sorted_numbers) // _SLICES)
    slices = sorted_numbers[np.arange(_SLICES * size) * len(sorted_numbers) // (_SLICES * size)].reshape(_SLICES, size)
    nearest = np.abs(slices - slices.mean(axis=1, keepdims=True)).argmin(axis=1)
    return slices[np.arange(_SLICES), nearest]


def _shares(counts: Sequence[float] | np.ndarray, gaps: int) -> list[float]:
    each = np.append(counts, gaps)
    return (each / max(each.sum(), 1)).round(_SHARE_DECIMALS).tolist()


def _range_of_sizes(numbers: np.ndarray) -> list[float]:
    """The least and the greatest size other than zero. They are rounded outwards to one digit, to be nobody's own."""
    sizes = np.abs(numbers[numbers != 0])
    if not len(sizes):
        return []
    ends = np.array([sizes.min(), sizes.max()])
    least_unit, greatest_unit = 10.0 ** np.floor(np.log10(ends))
    rounded = np.floor(ends[0] / least_unit) * least_unit, np.ceil(ends[1] / greatest_unit) * greatest_unit
    return [float(f"{end:.1g}") for end in rounded]
