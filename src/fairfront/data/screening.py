"""Checks on the columns before anything is fitted: group columns, ids and label leaks."""

import shlex
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NoReturn

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront.core.columns import weight_below
from fairfront.core.types import ColumnName
from fairfront.data import recodings
from fairfront.data.identifiers import IdKind, identity, is_measurement_as_text, names_clusters
from fairfront.data.rows import CodedRows, Features, has_columns, is_table, sample_rows
from fairfront.errors import InputError, check_choice, listing


class WithholdingReason(StrEnum):
    """Why nothing is fitted to a column. Each value is the clause that notes and reports use."""

    GROUP_COLUMN = "it is a group column"
    ROW_ID = "it is a row id"
    PERSON_ID = "it points to persons"
    DROPPED = "you dropped it"


GROUP_COLUMN = WithholdingReason.GROUP_COLUMN
ROW_ID = WithholdingReason.ROW_ID
PERSON_ID = WithholdingReason.PERSON_ID
DROPPED = WithholdingReason.DROPPED

_LEAK_AUC = 0.99
"""No honest feature ranks the label so well alone."""
_LEAST_LEAK_ROWS = 25
"""Among so many rows of each label, no feature reaches `_LEAK_AUC` by chance."""
_MOST_LEAK_ROWS = 500
"""So many rows of each label give an AUC near 1 to a few thousandths."""
_LEAST_ROWS_PER_VALUE = 10
"""With fewer rows to a value, the label's mean in each value would fit the label by chance."""


@dataclass(frozen=True)
class Screening:
    """The verdicts on the columns of `X`."""

    withheld: dict[ColumnName, str] = field(default_factory=dict)
    """The columns that nothing we fit may read, each with its `WithholdingReason`."""
    kept: dict[ColumnName, str] = field(default_factory=dict)
    """The columns that the user keeps, each with the `WithholdingReason` that we would have had."""
    identities: dict[ColumnName, IdKind] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def not_content(self) -> list[ColumnName]:
        """The columns in which a copy of a row may differ from it, or that would make all twins share their group."""
        return [name for name, reason in (self.withheld | self.kept).items() if reason is not PERSON_ID]


def screen(
    X: Features,
    y: np.ndarray,
    attributes: Sequence[np.ndarray],
    named: Collection[ColumnName] = (),
    keep: Collection[ColumnName] = (),
    drop: Collection[ColumnName] = (),
    own_model: bool = False,
    binned: Sequence[np.ndarray] = (),
    clusters: np.ndarray | None = None,
) -> Screening:
    """Find the columns that are groups or ids, and refuse those that the rows cannot settle.

    Args:
        X: The features.
        y: The label codes. Shape (rows,).
        attributes: Ways to group the rows, as codes with -1 for a blank. The first is the groups compared.
        named: The names of the columns that the user passed as groups.
        keep: The columns that the user wants used, whatever they are.
        drop: The columns that the user wants withheld.
        own_model: The user's model reads what it reads, so a doubtful id is lost to the correction only.
        binned: The codes of the numbers that were binned into groups.
        clusters: The codes of the clusters that the user stated.
    """
    if sparse.issparse(X):
        return _screen_sparse(X, attributes, keep, drop)
    if not is_table(X):
        if keep or drop:
            raise InputError("keep and drop name columns, so X must be a table or a dense array.")
        return Screening()
    table = pd.DataFrame(X, copy=False)
    _check_keep_and_drop(table, keep, drop)

    identities: dict[ColumnName, IdKind] = {}
    shares: dict[ColumnName, float] = {}
    copies: list[int] = []
    if has_columns(X):
        try:
            identities = _identities(table, y, attributes[0], clusters)
            shares = _shares_with_groups(table, attributes, binned)
        except TypeError as error:
            raise InputError(f"Each argument must be a string or a number, and X holds an {error}.") from error
    else:
        copies = recodings.copies_in_matrix(X, attributes)
    shares |= {name: 1.0 for name in table.columns if name in named or name in copies}

    reasons = _reasons(shares, identities, named)
    for name, reason in reasons.items():
        if name in keep or name in drop:
            continue
        if reason is GROUP_COLUMN:
            _check_is_group(name, shares[name])
        elif not own_model:
            _check_is_id(name, table[name], identities[name], y)

    withheld: dict[ColumnName, str] = {
        name: reasons.get(name, DROPPED) for name in table.columns if name in reasons or name in drop
    }
    kept = {name: withheld.pop(name) for name in keep if name in withheld}
    notes = _notes_on_kept(kept) + _notes_on_withheld(withheld, expected=[*named, *drop])
    return Screening(withheld, kept, identities, notes)


def _check_keep_and_drop(table: pd.DataFrame, keep: Collection[ColumnName], drop: Collection[ColumnName]) -> None:
    for name in keep:
        check_choice("column in keep", name, table.columns)
    for name in drop:
        check_choice("column in drop", name, table.columns)
    both = [name for name in keep if name in drop]
    if both:
        raise InputError(f"{listing(both)} cannot be both kept and dropped.")


def _identities(
    table: pd.DataFrame, y: np.ndarray, pattern: np.ndarray, clusters: np.ndarray | None
) -> dict[ColumnName, IdKind]:
    """The columns that name a row or a person, by their own values or by matching the stated clusters."""
    identities = {}
    for name, column in table.items():
        kind = identity(column, y, pattern)
        if kind is not None:
            identities[name] = kind
    if clusters is not None:
        identities |= {name: IdKind.PERSON for name, column in table.items() if names_clusters(column, clusters)}
    return identities


def _shares_with_groups(
    table: pd.DataFrame, attributes: Sequence[np.ndarray], binned: Sequence[np.ndarray]
) -> dict[ColumnName, float]:
    """The columns that may be a group, or surely are a number that was binned, and the variance that they share."""
    shares = recodings.likeness(table, attributes)
    for name, share in recodings.likeness(table, binned).items():
        if share >= recodings.COPY:
            shares[name] = share
    return shares


def _reasons(
    like_groups: Collection[ColumnName], identities: dict[ColumnName, IdKind], named: Collection[ColumnName]
) -> dict[ColumnName, WithholdingReason]:
    """One reason for each suspect column. A person's id outranks a likeness to a group, and other ids do not."""
    reasons = dict.fromkeys(like_groups, GROUP_COLUMN)
    for name, kind in identities.items():
        if kind is IdKind.TRAIT or name in named:
            continue
        if name in like_groups and kind is not IdKind.PERSON:
            continue
        reasons[name] = ROW_ID if kind in (IdKind.ROW, IdKind.DOUBTFUL) else PERSON_ID
    return reasons


def _check_is_group(name: ColumnName, share: float) -> None:
    """Refuse a column that may be a proxy rather than a copy."""
    if share < recodings.COPY:
        _ask_keep_or_drop(name, f"may be a copy of a group, with which it shares {share:.0%} of its variance")


def _check_is_id(name: ColumnName, column: pd.Series, kind: IdKind, y: np.ndarray) -> None:
    """Refuse a column that may be a feature rather than an id."""
    if kind is IdKind.DOUBTFUL:
        _ask_keep_or_drop(name, "gives each row its own number, as an id does, yet predicts the label, as a rank does")
    if is_measurement_as_text(column, y):
        raise InputError(
            f"The column {name!r} holds numbers as text, and as categories they would teach nothing. Convert it "
            f'with pandas.to_numeric(X[{name!r}], errors="coerce"), or pass drop=[{name!r}].'
        )


def _ask_keep_or_drop(name: ColumnName, doubt: str) -> NoReturn:
    quoted = shlex.quote(str(name))
    raise InputError(
        f"The column {name!r} {doubt}. Pass keep=[{name!r}] to use it, or drop=[{name!r}] to withhold it "
        f"(--keep {quoted} or --drop {quoted} on the command line)."
    )


def _notes_on_kept(kept: dict[ColumnName, str]) -> list[str]:
    return [f"The column {name!r} is kept as you asked, although {reason}." for name, reason in kept.items()]


def _notes_on_withheld(withheld: dict[ColumnName, str], expected: Collection[ColumnName]) -> list[str]:
    """One note for each reason. The columns that the user expects to be withheld need none."""
    notes = []
    for reason in (GROUP_COLUMN, ROW_ID, PERSON_ID):
        names = [name for name in withheld if withheld[name] is reason and name not in expected]
        if names:
            notes.append(f"Nothing is fitted to {listing(names)}, as {reason}. To use one, name it in keep= (--keep).")
    return notes


def _screen_sparse(
    X: sparse.csr_matrix, attributes: Sequence[np.ndarray], keep: Collection[ColumnName], drop: Collection[ColumnName]
) -> Screening:
    """A sparse matrix reaches its model whole, so a group in it is refused rather than withheld."""
    if drop:
        raise InputError("drop names columns, so X must be a table or a dense array. Cut them from the matrix.")
    copies = recodings.copies_in_matrix(X, attributes)
    not_kept = [column for column in copies if column not in keep]
    if not_kept:
        raise InputError(
            f"In the sparse X, column {listing(not_kept)} follows from the group, so the models would read the group. "
            f"Cut it from the matrix, or pass keep={copies} to use it."
        )
    kept: dict[ColumnName, str] = dict.fromkeys(copies, GROUP_COLUMN)
    return Screening(kept=kept, notes=_notes_on_kept(kept))


def leaks(rows: CodedRows, skip: Collection[ColumnName]) -> list[str]:
    """Warn of each column, other than those in `skip`, that alone predicts the label almost perfectly.

    Returns:
        The warnings, as notes.
    """
    if not has_columns(rows.X):
        return []
    levels = rows.levels
    table = pd.DataFrame(rows.X, copy=False)
    suspects = [name for name in table if name not in skip]
    for level in range(1, max(levels.max(), 1) + 1):  # a leak separates every label from the one before
        sides = [np.flatnonzero(levels == level - 1), np.flatnonzero(levels == level)]
        if min(len(side) for side in sides) < _LEAST_LEAK_ROWS:
            return []
        chosen = np.concatenate([side[sample_rows(len(side), _MOST_LEAK_ROWS)] for side in sides])
        sample = table.iloc[chosen]
        y = (levels[chosen] == level).astype(float)
        suspects = [name for name in suspects if _separates(sample[name], y)]
    notes = [
        f"The column {name!r} gives the label away. If it is not known at the time of a decision, drop it."
        for name in suspects
    ]
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return notes


def _separates(column: pd.Series, y: np.ndarray) -> bool:
    """Whether the column ranks a label of 0 and 1 almost perfectly: by its categories, its numbers or its blanks."""
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    if codes.max() < len(y) / _LEAST_ROWS_PER_VALUE:
        label_means = np.bincount(codes, y) / np.bincount(codes)
        score = label_means[codes]
    elif pd.api.types.is_numeric_dtype(column):
        score = column.to_numpy(dtype=float, na_value=-np.inf)
    else:
        score = column.isna().to_numpy()
    order = np.argsort(score)
    negatives_below = weight_below(score[order], 1 - y[order])
    pairs = y.sum() * (1 - y).sum()
    auc = y[order] @ negatives_below / pairs
    return bool(max(auc, 1 - auc) > _LEAK_AUC)
