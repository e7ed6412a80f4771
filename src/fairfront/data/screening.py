"""Checks on the rows before anything is fitted: shared rows, group columns, ids and label leaks."""

import re
import shlex
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront.core.columns import weight_below
from fairfront.core.groups import group_table
from fairfront.data import recodings
from fairfront.data.datasets import LazyRows
from fairfront.data.identifiers import Identity, identity
from fairfront.data.rows import Rows, is_table, sample_rows
from fairfront.errors import InputError, check_choice, listing

GROUP_COLUMN = "it is a group column"
ROW_ID = "it is a row id"
PERSON_ID = "it points to persons"
DROPPED = "you dropped it"
_SAMPLE = 2_000
_MOST_COLUMNS = 300
"""A wider array is an embedding or an image, whose columns mean nothing alone."""


@dataclass(frozen=True)
class Screening:
    """The verdicts on the columns of `X`."""

    withheld: dict[Any, str] = field(default_factory=dict)
    """The columns that nothing we fit may read, and why."""
    kept: dict[Any, str] = field(default_factory=dict)
    """The columns that the user keeps, and why we would withhold them."""
    identities: dict[Any, Identity] = field(default_factory=dict)


def screen(
    X: Any,
    y: np.ndarray,
    attributes: Sequence[np.ndarray],
    named: Collection[Any] = (),
    keep: Collection[Any] = (),
    drop: Collection[Any] = (),
    own_model: bool = False,
) -> Screening:
    """Find the columns that are groups or ids, and refuse those that the rows cannot settle.

    Args:
        X, y: The rows, and their label codes.
        attributes: Ways to group the rows, as codes with -1 for a blank. The first is the groups compared.
        named: The names of the columns that the user passed as groups.
        keep, drop: The user's own verdicts.
        own_model: The user's model reads what it reads, so a doubtful id is lost to the correction only.
    """
    if not is_table(X):
        if keep or drop:
            raise InputError("keep and drop name columns, so X must be a table or a dense array.")
        return Screening()
    table = pd.DataFrame(X, copy=False)
    for option, names in (("keep", keep), ("drop", drop)):
        for name in names:
            check_choice(f"column in {option}", name, table.columns)
    if both := [name for name in keep if name in drop]:
        raise InputError(f"{listing(both)} cannot be both kept and dropped.")
    screened = table if _has_columns(X) else table.iloc[:, :0]
    try:
        identities = {name: found for name, c in screened.items() if (found := identity(c, y, attributes[0]))}
        shares = recodings.likeness(screened, attributes)
    except TypeError as error:
        raise InputError(f"Each argument must be a string or a number, and X holds an {error}.") from error
    shares |= {name: 1.0 for name in table.columns if name in named}
    reasons = dict.fromkeys(shares, GROUP_COLUMN)
    for name, found in identities.items():
        if name not in named and (name not in shares or found is Identity.PERSON):
            reasons[name] = ROW_ID if found in (Identity.ROW, Identity.DOUBTFUL) else PERSON_ID
    for name, reason in reasons.items():
        if name in keep or name in drop:
            continue
        if reason == GROUP_COLUMN and shares[name] < recodings.COPY:
            _ask(name, f"may be a copy of a group, with which it shares {shares[name]:.0%} of its variance")
        if reason == ROW_ID and identities[name] is Identity.DOUBTFUL and not own_model:
            _ask(name, "gives each row its own number, as an id does, yet predicts the label, as a rank does")
    withheld = {name: reasons.get(name, DROPPED) for name in table.columns if name in reasons or name in drop}
    kept = {name: withheld.pop(name) for name in keep if name in withheld}
    return Screening(withheld, kept, identities)


def _ask(name: Any, doubt: str) -> None:
    quoted = shlex.quote(str(name))
    raise InputError(
        f"The column {name!r} {doubt}. Pass keep=[{name!r}] to use it, or drop=[{name!r}] to withhold it "
        f"(--keep {quoted} or --drop {quoted} on the command line)."
    )


def check_separate(roles: dict[str, Rows]) -> None:
    """Refuse roles that share their rows, and allow the repeats that ordinary data has."""
    prints = {role: _fingerprints(rows) for role, rows in roles.items()}
    twins = {role: marks.duplicated(keep=False).mean() for role, marks in prints.items()}
    for first, second in combinations(roles, 2):
        small, large = sorted((first, second), key=lambda role: len(prints[role]))
        seen, rows = prints[small].isin(prints[large]).mean(), len(prints[small])
        # A fresh row is in the larger set about as often as one of that set's own rows has a twin there.
        excess = seen - twins[large]
        if (
            excess > 0.25 * (1 - twins[large]) + 3 * np.sqrt(twins[large] * (1 - twins[large]) / rows) + 1 / rows
            or np.array_equal(prints[first], prints[second])
            or _share_labelled_rows(roles[small].X, prints[small], roles[large].X, prints[large])
        ):
            raise InputError(
                f"The {second} rows are the {first} rows, or overlap them: {seen:.0%} of the {small} rows are "
                f"also {large} rows. Each role needs rows of its own, or the figures would flatter the model."
            )


def _share_labelled_rows(X: Any, prints: pd.Index, other: Any, other_prints: pd.Index) -> bool:
    """Whether many rows have both the same index label and the same content, which chance cannot explain."""
    if not (isinstance(X, pd.DataFrame) and isinstance(other, pd.DataFrame) and other.index.is_unique):
        return False
    rows = sample_rows(len(X), _SAMPLE)
    match = other.index.get_indexer(X.index[rows])
    ours, theirs = prints.to_numpy()[rows[match >= 0]], other_prints.to_numpy()[match[match >= 0]]
    chance = (ours == np.roll(theirs, len(theirs) // 2)).sum()
    return bool((ours == theirs).sum() > 2 * chance + max(20, 0.02 * len(rows)))


def _fingerprints(rows: Rows) -> pd.Index:
    X = rows.X
    if isinstance(X, LazyRows):
        marks = pd.util.hash_array(X.rows + id(X.dataset))
    elif sparse.issparse(X):
        marks = pd.util.hash_array(X @ np.random.default_rng(0).random(X.shape[1]))
    elif isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        flat = X.reshape(len(X), -1)
        marks = pd.util.hash_array(np.einsum("ij,j->i", flat, np.random.default_rng(0).random(flat.shape[1])))
    else:
        table = pd.DataFrame(X)
        try:
            marks = pd.util.hash_pandas_object(table[sorted(table.columns, key=str)], index=False).to_numpy()
        except TypeError as error:
            raise InputError(f"Each argument must be a string or a number, and X holds an {error}.") from error
    return pd.Index(marks + (rows.groups.pattern * 2 + rows.y).astype(np.uint64))


def _has_columns(X: Any) -> bool:
    return is_table(X) and (isinstance(X, pd.DataFrame) or X.shape[1] <= _MOST_COLUMNS)


def off_limits(X: Any, sensitive_features: Any) -> dict[Any, str]:
    """The columns that are ids, or are a group column by name or under another spelling."""
    if not _has_columns(X):
        return {}
    table, groups = pd.DataFrame(X, copy=False), group_table(sensitive_features)
    named = {name for name in groups.columns if isinstance(name, str)}
    rows = sample_rows(len(table), _SAMPLE // 4)
    sampled = [_codes(column) for _, column in groups.iloc[rows].items()]
    found = {}
    for (name, column), (_, few) in zip(table.items(), table.iloc[rows].items()):
        codes = _codes(few)
        alike = [place for place, group in enumerate(sampled) if np.array_equal(codes, group)]
        if name in named or (len(table) >= 30 and any(_is_copy(column, groups.iloc[:, g]) for g in alike)):
            found[name] = GROUP_COLUMN
        elif is_row_id(column):
            found[name] = ROW_ID
    return found


def _codes(column: pd.Series) -> np.ndarray:
    return pd.factorize(column, use_na_sentinel=False)[0]


def _is_copy(column: pd.Series, group: pd.Series) -> bool:
    codes = _codes(column)
    return bool(codes.any()) and np.array_equal(codes, _codes(group))


def leaks(rows: Rows, skip: dict[Any, str]) -> list[str]:
    """Name, and warn of, each column that alone predicts the label almost perfectly."""
    if not _has_columns(rows.X) or min(rows.y.sum(), len(rows) - rows.y.sum()) < 25:
        return []
    balanced = [np.flatnonzero(rows.y == label) for label in (0, 1)]
    chosen = np.concatenate([part[sample_rows(len(part), _SAMPLE // 4)] for part in balanced])
    table, y = pd.DataFrame(rows.X, copy=False).iloc[chosen], rows.y[chosen].astype(float)
    notes = [
        f"The column {name!r} gives the label away. If it is not known at the time of a decision, drop it."
        for name, column in table.items()
        if name not in skip and _separates(column, y)
    ]
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return notes


def _separates(column: pd.Series, y: np.ndarray) -> bool:
    codes = _codes(column)
    if codes.max() < len(y) / 10:
        score = (np.bincount(codes, y) / np.bincount(codes))[codes]
    elif pd.api.types.is_numeric_dtype(column):
        score = column.to_numpy(dtype=float, na_value=-np.inf)
    else:
        score = column.isna().to_numpy()
    order = np.argsort(score)
    auc = y[order] @ weight_below(score[order], 1 - y[order]) / (y.sum() * (1 - y).sum())
    return bool(abs(auc - 0.5) > 0.49)


_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|ids|uuid|key|nbr|no|number|index|unnamed)($|[\W_]))|[a-z]I[dD]$")


def is_row_id(values: pd.Series) -> bool:
    """Whether a column of whole numbers counts the rows, or is named as an id and seldom repeats."""
    if not pd.api.types.is_integer_dtype(values) or values.count() < 20:
        return False
    sample = values.iloc[:: max(len(values) // 5_000, 1)].dropna()
    share = sample.nunique() / max(len(sample), 1)
    if _ID_NAME.search(str(values.name)):
        return bool(share > 0.5)
    return bool(share == 1 and int(values.max()) - int(values.min()) < 4 * len(values) and values.is_unique)
