"""Turning the containers that users pass into pandas columns whose rows are known to match."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from fairfront.errors import InputError
from fairfront.optional import is_instance


def to_pandas(values: Any) -> Any:
    """Convert Polars and Arrow containers; leave the rest alone."""
    return values.to_pandas() if hasattr(values, "to_pandas") else values


def to_numpy(values: Any) -> Any:
    """Convert torch tensors, wherever they are; leave the rest alone."""
    return values.numpy(force=True) if is_instance(values, "torch", "Tensor") else values


def as_table(values: Any, name: str) -> pd.DataFrame:
    values = to_numpy(to_pandas(values))
    if _is_list_of_columns(values):
        check_rows_match(**{f"{name}[{place}]": column for place, column in enumerate(values)})
        names = [place if column.name is None else column.name for place, column in enumerate(values)]
        names = names if len(set(names)) == len(names) else list(range(len(names)))
        return pd.DataFrame({name: column.array for name, column in zip(names, values)}, values[0].index)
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
    return table.set_axis([name], axis=1) if list(table.columns) == [0] else table


def _is_list_of_columns(values: Any) -> bool:
    return isinstance(values, list | tuple) and len(values) > 0 and all(isinstance(v, pd.Series) for v in values)


def as_column(values: Any, name: str) -> pd.Series:
    table = as_table(values, name)
    if not len(table):
        raise InputError(f"{name} has no rows.")
    if table.shape[1] != 1:
        raise InputError(f"{name} must be one column, and it has {table.shape[1]}.")
    return table.iloc[:, 0]


def as_numbers(values: Any, name: str) -> np.ndarray:
    column = as_column(values, name)
    try:
        return pd.to_numeric(column).to_numpy(dtype=float, na_value=np.nan)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} must hold numbers. {error}.") from error


def as_probabilities(values: Any, name: str) -> np.ndarray:
    """One probability a row, from a column or from `predict_proba`'s two."""
    table = as_table(values, name)
    scores = as_numbers(table.iloc[:, 1] if table.shape[1] == 2 else table, name)
    if np.isnan(scores).any():
        raise InputError(f"{name} is missing on {np.isnan(scores).sum():,} rows.")
    if scores.min() < 0 or scores.max() > 1:
        raise InputError(
            f"{name} must hold probabilities from 0 to 1, and runs from {scores.min():g} to {scores.max():g}."
        )
    return scores


def as_weights(values: Any, rows: int, any_needed: bool = True) -> np.ndarray:
    if values is None:
        return np.ones(rows)
    weights = as_numbers(values, "sample_weight")
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise InputError("sample_weight holds missing, infinite or negative weights.")
    if any_needed and not weights.any():
        raise InputError("Every sample_weight is zero.")
    return weights


def distinct(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each row's position among the column's sorted distinct values, and those values.

    Missing and blank cells get -1. Values are plain Python scalars, and 1, 1.0 and "1" are one value.
    """
    codes, found = pd.factorize(column)
    values = [plain(value) for value in found]
    named = {str(value): value for value in values if str(value).strip()}
    ordered = sorted(named.values(), key=sort_key)
    position = {str(value): place for place, value in enumerate(ordered)}
    return np.array([*(position.get(str(value), -1) for value in values), -1])[codes], ordered


def cluster_codes(column: pd.Series) -> np.ndarray:
    """A code from 0 for each distinct id. A row with a blank is a cluster of its own."""
    codes = pd.factorize(column)[0] if pd.api.types.is_numeric_dtype(column) else distinct(column)[0]
    return np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)


def plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, bool | int | float | str) else str(value)


def spelling(value: Any) -> str:
    """What two values share if they differ only in case, spaces, Unicode form, or a final `.` or `.0`."""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).split()).casefold()
    return re.sub(r"(?<=\d)\.0+$|(?<=.)\.$", "", text)


def sort_key(value: Any) -> tuple[Any, ...]:
    return (1, value.casefold(), value) if isinstance(value, str) else (0, value)


def count_rows(values: Any) -> int:
    return int(values.shape[0]) if getattr(values, "shape", None) else len(values)


def check_rows_match(**inputs: Any) -> None:
    """Refuse inputs of different lengths, and pandas inputs whose indexes disagree."""
    given = {
        name: as_table(values, name)
        if np.isscalar(values) or isinstance(values, dict) or _is_list_of_columns(values)
        else values
        for name, values in inputs.items()
        if values is not None
    }
    sizes = {name: count_rows(values) for name, values in given.items()}
    if len(set(sizes.values())) > 1:
        counts = ", ".join(f"{name} has {size:,}" for name, size in sizes.items())
        raise InputError(f"The inputs have different numbers of rows: {counts}.")
    indexes = [(name, v.index) for name, v in given.items() if isinstance(v, pd.Series | pd.DataFrame)]
    for place, (name, index) in enumerate(indexes):
        for other_name, other in indexes[:place]:
            if not index.equals(other) and not _only_one_is_labelled(index, other):
                raise InputError(
                    f"The index of {name} differs from that of {other_name}, so their rows may not match. "
                    f"Put them in one order with .loc[{other_name}.index], or pass .to_numpy() to match "
                    "them by position."
                )


def _only_one_is_labelled(first: pd.Index, second: pd.Index) -> bool:
    """Whether one index is the default 0, 1, 2... and the other is not those same labels reordered."""
    default = pd.RangeIndex(len(first))
    return any(a.equals(default) and not default.isin(b).all() for a, b in ((first, second), (second, first)))


def weight_below(sorted_scores: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """For each row, the weight of the rows that score lower, with ties counting half."""
    level = np.zeros(len(sorted_scores), dtype=np.intp)
    np.cumsum(sorted_scores[1:] != sorted_scores[:-1], out=level[1:])
    at_level = np.bincount(level, weight)
    return (np.cumsum(at_level) - at_level / 2)[level]
