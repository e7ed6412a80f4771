"""Turning the containers that users pass into pandas columns whose rows are known to match."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from numbers import Real

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront.core.class_labels import without_codes
from fairfront.core.types import ColumnLike, ColumnName, Label, TableLike
from fairfront.errors import InputError
from fairfront.optional import is_instance

_LARGEST_EXACT_INTEGER = 2**53
"""Past this, float64 cannot tell two ids apart."""
BAD_WEIGHTS = "sample_weight holds missing, infinite or negative weights."
BAD_COUNTS = "counts (--counts) must hold whole numbers of people, none missing or negative. For others, use weights."
COUNT_WITHOUT_CLUSTER = (
    "Some rows have a count and no cluster, so their people may be one cluster or many. Give such a row an id if they "
    "are one, and otherwise give each of them a row."
)
WHOLE_AS_FLOAT = r"^-?\d+\.0$"
"""Beside a blank, pandas writes the id 7 as 7.0."""
YEAR_AND_MONTH = r"\d{4}\.(?:0?[1-9]|1[0-2])|(?:0?[1-9]|1[0-2])\.\d{4}"
"""A period such as 2024.10 or 10.2024, which looks like a decimal number and is none."""


def to_pandas(values: TableLike) -> TableLike:
    """Convert Polars and Arrow containers, and leave the rest alone."""
    return values.to_pandas() if hasattr(values, "to_pandas") else values


def to_numpy(values: TableLike) -> TableLike:
    """Convert torch tensors and masked arrays, also inside a dict of columns, and leave the rest alone."""
    if is_instance(values, "torch", "Tensor"):
        return values.numpy(force=True)
    if isinstance(values, dict) and not sparse.issparse(values):  # a DOK matrix is a dict too
        return {name: to_numpy(to_pandas(column)) for name, column in values.items()}
    if _holds_scalar_tensors(values):
        cells = [np.asarray(to_numpy(cell))[()] for cell in values]
        return pd.Series(cells, values.index, name=values.name) if isinstance(values, pd.Series) else cells
    return without_mask(values)


def _holds_scalar_tensors(values: TableLike) -> bool:
    """As `list(tensor)` does, or a column of a dataset in torch's format. Equal tensors have different hashes."""
    if not (isinstance(values, Sequence) or (isinstance(values, pd.Series | np.ndarray) and values.ndim == 1)):
        return False
    first = next((cell for cell in values if cell is not None), None)
    return getattr(first, "ndim", None) == 0 and not isinstance(first, np.generic) and first is not np.ma.masked


def without_mask(values: TableLike) -> TableLike:
    """Give a masked array NaN, NaT or None in its masked cells, which are DuckDB's NULLs. Leave the rest alone.

    Most NumPy functions ignore a mask, and would read whatever value lies under it.
    """
    if not isinstance(values, np.ma.MaskedArray):
        return values
    data, mask = np.ma.getdata(values), np.ma.getmaskarray(values)
    if not mask.any():
        return data
    if data.dtype.kind in "mM":
        return np.where(mask, np.array("NaT", dtype=data.dtype), data)
    fits_float = data.dtype.kind in "iu" and np.abs(data[~mask]).max(initial=0) < _LARGEST_EXACT_INTEGER
    if data.dtype.kind in "bf" or fits_float:
        return np.where(mask, np.nan, data)
    cells = data.astype(object)
    cells[mask] = None
    return cells


def as_table(values: TableLike, name: str) -> pd.DataFrame:
    """Errors call the input `name`, and so does a single column that has no name of its own."""
    values = to_numpy(to_pandas(without_codes(values, are_groups=False)))
    if _is_list_of_columns(values):
        return _side_by_side(values, name)
    if isinstance(values, dict) and any(isinstance(column, pd.Series) for column in values.values()):
        return by_position(values, name)
    if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        values = pd.Series(values)
    if isinstance(values, pd.Series):
        return values.to_frame(name if values.name is None else values.name)
    if values is None or np.isscalar(values):
        raise InputError(f"{name} needs one value for each row, not {values!r}. Pass the column itself.")
    try:
        if not isinstance(values, pd.DataFrame | list | tuple | dict | range):
            values = np.asarray(values)
        # Objects stay objects: converting a million strings takes longer than auditing them.
        as_objects = isinstance(values, np.ndarray) and values.dtype.kind in "OU"
        table = pd.DataFrame(values, dtype=object if as_objects else None)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} is not a column or a table: {error}") from error
    if list(table.columns) == [0]:
        return table.set_axis([name], axis=1)
    return table


def _is_list_of_columns(values: TableLike) -> bool:
    return isinstance(values, list | tuple) and len(values) > 0 and all(isinstance(v, pd.Series) for v in values)


def _side_by_side(columns: list[pd.Series], name: str) -> pd.DataFrame:
    names = [place if column.name is None else column.name for place, column in enumerate(columns)]
    if len(set(names)) < len(names):
        names = list(range(len(names)))
    return by_position(dict(zip(names, columns)), name)


def by_position(columns: Mapping[ColumnName, ColumnLike], name: str) -> pd.DataFrame:
    """pandas would align the Series among these by their indexes, and so reorder the rows."""
    series = {key: column for key, column in columns.items() if isinstance(column, pd.Series)}
    check_rows_match({f"{name}[{key!r}]": column for key, column in columns.items() if np.ndim(column)})
    indexes = [column.index for column in series.values()]
    index = next((own for own in indexes if not own.equals(pd.RangeIndex(len(own)))), None)
    plain_columns = {key: column.reset_index(drop=True) for key, column in series.items()}
    table = pd.DataFrame({**columns, **plain_columns})
    return table if index is None else table.set_axis(index)


def as_column(values: ColumnLike, name: str) -> pd.Series:
    table = as_table(values, name)
    if not len(table):
        raise InputError(f"{name} has no rows.")
    if table.shape[1] != 1:
        raise InputError(f"{name} must be one column, and it has {table.shape[1]}.")
    return table.iloc[:, 0]


def without_chance_order(column: pd.Series) -> pd.Series:
    """For categories from outside pandas, which stand in the order that they were met unless they are ordered."""
    is_unordered = isinstance(column.dtype, pd.CategoricalDtype) and not column.cat.ordered
    return column.astype(object) if is_unordered else column


def as_numbers(values: ColumnLike, name: str, edges: Iterable[float] = ()) -> np.ndarray:
    """In float64, with NaN for a missing cell.

    `edges` are what the numbers will be compared with. A float32 cell of 0.3 then ties with an edge of 0.3.
    """
    column = as_column(values, name)
    try:
        is_no_time = column.isna().to_numpy() if column.dtype.kind in "mM" else None  # NaT becomes a huge number
        column = pd.to_numeric(column)
        numbers = column.to_numpy(dtype=float, na_value=np.nan)
        if is_no_time is not None:
            numbers = np.where(is_no_time, np.nan, numbers)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} must hold numbers. {error}.") from error
    if column.dtype.kind == "f" and column.dtype.itemsize < numbers.itemsize:
        narrow = np.dtype(f"f{column.dtype.itemsize}")
        for edge in edges:
            with np.errstate(over="ignore"):
                numbers = np.where(numbers == narrow.type(edge), edge, numbers)
    return numbers


def as_offset(values: ColumnLike, rows: int) -> np.ndarray:
    """Each row's offset. One number stands for all the rows."""
    offset = np.full(rows, values, dtype=float) if isinstance(values, Real) else as_numbers(values, "offset")
    if len(offset) != rows:
        raise InputError(f"offset has {len(offset):,} rows, and X has {rows:,}.")
    if unusable := np.count_nonzero(~np.isfinite(offset)):
        raise InputError(
            f"The offset is missing or infinite on {unusable:,} rows, as the logarithm of an exposure of 0 is. "
            "Leave those rows out."
        )
    return offset


def with_offset(scores: np.ndarray, offset: ColumnLike) -> np.ndarray:
    return scores if offset is None else scores + as_offset(offset, len(scores))[:, None]


def numbers_among(texts: Iterable[object]) -> np.ndarray:
    """The numbers that some of the texts or values spell."""
    return pd.to_numeric(pd.Series(list(texts), dtype=object), errors="coerce").dropna().to_numpy(dtype=float)


def equals_any(column: pd.Series, texts: Iterable[object]) -> np.ndarray:
    """A mask of the numbers that one of the texts or values spells."""
    wanted = numbers_among(texts)
    return np.isin(as_numbers(column, str(column.name), wanted), wanted)


def as_probabilities(values: TableLike, name: str) -> np.ndarray:
    """One probability a row, from a column or from the two that `predict_proba` gives."""
    table = as_table(values, name)
    scores = as_numbers(table.iloc[:, 1] if table.shape[1] == 2 else table, name)
    if np.isnan(scores).any():
        raise InputError(f"{name} is missing on {np.isnan(scores).sum():,} rows.")
    if scores.min() < 0 or scores.max() > 1:
        raise InputError(
            f"{name} must hold probabilities from 0 to 1, and runs from {scores.min():g} to {scores.max():g}."
        )
    return scores


def as_weights(values: ColumnLike, rows: int) -> np.ndarray:
    if values is None:
        return np.ones(rows)
    weights = as_numbers(values, "sample_weight")
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise InputError(BAD_WEIGHTS)
    if not weights.any():
        raise InputError("Every sample_weight is zero.")
    return weights


def as_counts(values: ColumnLike, clusters: pd.Series | None = None) -> np.ndarray:
    counts = as_numbers(values, "counts")
    if not (np.isfinite(counts) & (counts >= 0) & (counts == np.floor(counts))).all():
        raise InputError(BAD_COUNTS)
    if clusters is not None and (counts[distinct(clusters)[0] < 0] > 1).any():
        raise InputError(COUNT_WITHOUT_CLUSTER)
    return counts


def distinct(column: pd.Series) -> tuple[np.ndarray, list[Label]]:
    """Each row's position among the column's sorted distinct values, and those values.

    Missing and blank cells get -1. Values are plain Python scalars, and 1, 1.0 and "1" are one value.
    """
    codes, found = pd.factorize(column)
    values = [plain(value) for value in found]
    by_text = {str(value): value for value in values if str(value).strip()}
    ordered = sorted(by_text.values(), key=sort_key)
    position = {str(value): place for place, value in enumerate(ordered)}
    new_codes = [position.get(str(value), -1) for value in values]
    return np.array([*new_codes, -1])[codes], ordered


def cluster_codes(column: pd.Series) -> np.ndarray:
    """A code from 0 for each distinct id, in order of appearance. A row with a blank is a cluster of its own."""
    if not pd.api.types.is_numeric_dtype(column):
        own, ids = distinct(column)
        texts = pd.Series(ids, dtype=str)
        texts = texts.mask(texts.str.match(WHOLE_AS_FLOAT), texts.str[:-2])
        column = pd.Series(np.append(pd.factorize(texts)[0], np.nan)[own])
    codes = pd.factorize(column)[0]
    blank = codes < 0
    return np.where(blank, codes.max() + np.cumsum(blank), codes)


def plain(value: object) -> Label:
    """The value as a Python scalar. A whole float becomes an int, and anything else becomes its text."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, bool | int | float | str) else str(value)


def spelling(value: object) -> str:
    """What two values share if they differ only in case, spaces, Unicode form, or a final `.` or `.0`."""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).split()).casefold()
    return re.sub(r"(?<=\d)\.0+$|(?<=.)\.$", "", text)


def sort_key(value: Label) -> tuple[Label, ...]:
    """Numbers come first, and then words in any letter case."""
    return (1, value.casefold(), value) if isinstance(value, str) else (0, value)


def count_rows(values: TableLike) -> int:
    return int(values.shape[0]) if getattr(values, "shape", None) else len(values)


def check_rows_match(inputs: Mapping[str, TableLike]) -> None:
    """Refuse inputs of different lengths, and pandas inputs whose indexes disagree. None is no input."""
    given = {}
    for name, values in inputs.items():
        if np.isscalar(values) or isinstance(values, dict) or _is_list_of_columns(values):
            given[name] = as_table(values, name)
        elif values is not None:
            given[name] = values
    sizes = {name: count_rows(values) for name, values in given.items()}
    if len(set(sizes.values())) > 1:
        counts = ", ".join(f"{name} has {size:,}" for name, size in sizes.items())
        raise InputError(f"The inputs have different numbers of rows: {counts}.")
    indexes = {name: values.index for name, values in given.items() if isinstance(values, pd.Series | pd.DataFrame)}
    for (first_name, first), (second_name, second) in combinations(indexes.items(), 2):
        if not first.equals(second) and not _is_default(first, second) and not _is_default(second, first):
            raise InputError(
                f"The index of {second_name} differs from that of {first_name}, so their rows may not match. "
                f"Put them in one order with .loc[{first_name}.index], or pass .to_numpy() to match "
                "them by position."
            )


def _is_default(index: pd.Index, other: pd.Index) -> bool:
    """Whether `index` is 0, 1, 2... and says nothing, since `other` is not those same labels reordered."""
    default = pd.RangeIndex(len(index))
    return bool(index.equals(default) and not default.isin(other).all())


def weight_below(sorted_scores: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """For each row, the weight of the rows that score lower, with ties counting half."""
    level = np.zeros(len(sorted_scores), dtype=np.intp)
    np.cumsum(sorted_scores[1:] != sorted_scores[:-1], out=level[1:])
    at_level = np.bincount(level, weight)
    return (np.cumsum(at_level) - at_level / 2)[level]
