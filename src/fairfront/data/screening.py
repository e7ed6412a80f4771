"""Checks on the columns before anything is fitted: group columns, ids and label leaks."""

import shlex
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront.core.columns import weight_below
from fairfront.data import recodings
from fairfront.data.identifiers import IdKind, identity, is_measurement_as_text, names_clusters
from fairfront.data.rows import CodedRows, has_columns, is_table, sample_rows
from fairfront.errors import InputError, check_choice, listing

GROUP_COLUMN = "it is a group column"
ROW_ID = "it is a row id"
PERSON_ID = "it points to persons"
DROPPED = "you dropped it"
_SAMPLE = 2_000
_LEAK_AUC, _LEAK_ROWS = 0.99, 25
"""No honest feature ranks so well alone, and none does by chance among so many rows of each label."""


@dataclass(frozen=True)
class Screening:
    """The verdicts on the columns of `X`."""

    withheld: dict[Any, str] = field(default_factory=dict)
    """The columns that nothing we fit may read, and why."""
    kept: dict[Any, str] = field(default_factory=dict)
    """The columns that the user keeps, and why we would withhold them."""
    identities: dict[Any, IdKind] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def not_content(self) -> list[Any]:
        """The columns in which a copy of a row may differ from it, or that would make all twins share their group."""
        return [name for name, why in (self.withheld | self.kept).items() if why != PERSON_ID]


def screen(
    X: Any,
    y: np.ndarray,
    attributes: Sequence[np.ndarray],
    named: Collection[Any] = (),
    keep: Collection[Any] = (),
    drop: Collection[Any] = (),
    own_model: bool = False,
    binned: Sequence[np.ndarray] = (),
    clusters: np.ndarray | None = None,
) -> Screening:
    """Find the columns that are groups or ids, and refuse those that the rows cannot settle.

    Args:
        X, y: The rows, and their label codes.
        attributes: Ways to group the rows, as codes with -1 for a blank. The first is the groups compared.
        named: The names of the columns that the user passed as groups.
        keep, drop: The user's own verdicts.
        own_model: The user's model reads what it reads, so a doubtful id is lost to the correction only.
        binned: The codes of the numbers that were binned into groups.
        clusters: The codes of the clusters that the user stated.
    """
    if sparse.issparse(X):
        return _of_sparse(X, attributes, keep, drop)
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
    screened = table if has_columns(X) else table.iloc[:, :0]
    try:
        identities = {name: found for name, c in screened.items() if (found := identity(c, y, attributes[0]))}
        shares = recodings.likeness(screened, attributes)
        shares |= {name: s for name, s in recodings.likeness(screened, binned).items() if s >= recodings.COPY}
    except TypeError as error:
        raise InputError(f"Each argument must be a string or a number, and X holds an {error}.") from error
    if clusters is not None:
        identities |= {name: IdKind.PERSON for name, column in screened.items() if names_clusters(column, clusters)}
    copies = [] if has_columns(X) else recodings.copies_in_matrix(X, attributes)
    shares |= {name: 1.0 for name in table.columns if name in named or name in copies}
    reasons = dict.fromkeys(shares, GROUP_COLUMN)
    for name, found in identities.items():
        if found is not IdKind.TRAIT and name not in named and (name not in shares or found is IdKind.PERSON):
            reasons[name] = ROW_ID if found in (IdKind.ROW, IdKind.DOUBTFUL) else PERSON_ID
    for name, reason in reasons.items():
        if name in keep or name in drop:
            continue
        if reason == GROUP_COLUMN and shares[name] < recodings.COPY:
            _ask(name, f"may be a copy of a group, with which it shares {shares[name]:.0%} of its variance")
        if reason == ROW_ID and identities[name] is IdKind.DOUBTFUL and not own_model:
            _ask(name, "gives each row its own number, as an id does, yet predicts the label, as a rank does")
        if reason != GROUP_COLUMN and not own_model and is_measurement_as_text(table[name], y):
            raise InputError(
                f"The column {name!r} holds numbers as text, and as categories they would teach nothing. Convert it "
                f'with pandas.to_numeric(X[{name!r}], errors="coerce"), or pass drop=[{name!r}].'
            )
    withheld = {name: reasons.get(name, DROPPED) for name in table.columns if name in reasons or name in drop}
    kept = {name: withheld.pop(name) for name in keep if name in withheld}
    notes = [f"The column {name!r} is kept as you asked, although {why}." for name, why in kept.items()]
    for why in (GROUP_COLUMN, ROW_ID, PERSON_ID):
        if unasked := [name for name in withheld if withheld[name] == why and name not in (*named, *drop)]:
            notes.append(f"Nothing is fitted to {listing(unasked)}, as {why}. To use one, name it in keep= (--keep).")
    return Screening(withheld, kept, identities, notes)


def _of_sparse(X: Any, attributes: Sequence[np.ndarray], keep: Collection[Any], drop: Collection[Any]) -> Screening:
    """A sparse matrix reaches its model whole, so a group in it cannot be withheld."""
    if drop:
        raise InputError("drop names columns, so X must be a table or a dense array. Cut them from the matrix.")
    copies = recodings.copies_in_matrix(X, attributes)
    if unasked := [column for column in copies if column not in keep]:
        raise InputError(
            f"In the sparse X, column {listing(unasked)} follows from the group, so the models would read the group. "
            f"Cut it from the matrix, or pass keep={copies} to use it."
        )
    notes = [f"The column {column} is kept as you asked, although {GROUP_COLUMN}." for column in copies]
    return Screening(kept=dict.fromkeys(copies, GROUP_COLUMN), notes=notes)


def _ask(name: Any, doubt: str) -> None:
    quoted = shlex.quote(str(name))
    raise InputError(
        f"The column {name!r} {doubt}. Pass keep=[{name!r}] to use it, or drop=[{name!r}] to withhold it "
        f"(--keep {quoted} or --drop {quoted} on the command line)."
    )


def leaks(rows: CodedRows, skip: dict[Any, str]) -> list[str]:
    """Name, and warn of, each column that alone predicts the label almost perfectly."""
    if not has_columns(rows.X):
        return []
    levels, table = rows.levels, pd.DataFrame(rows.X, copy=False)
    suspects = [name for name in table if name not in skip]
    for level in range(1, max(levels.max(), 1) + 1):  # each against the one before
        sides = [np.flatnonzero(levels == side) for side in (level - 1, level)]
        if min(map(len, sides)) < _LEAK_ROWS:
            return []
        chosen = np.concatenate([side[sample_rows(len(side), _SAMPLE // 4)] for side in sides])
        sample, y = table.iloc[chosen], (levels[chosen] == level).astype(float)
        suspects = [name for name in suspects if _separates(sample[name], y)]
    notes = [
        f"The column {name!r} gives the label away. If it is not known at the time of a decision, drop it."
        for name in suspects
    ]
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return notes


def _separates(column: pd.Series, y: np.ndarray) -> bool:
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    if codes.max() < len(y) / 10:
        score = (np.bincount(codes, y) / np.bincount(codes))[codes]
    elif pd.api.types.is_numeric_dtype(column):
        score = column.to_numpy(dtype=float, na_value=-np.inf)
    else:
        score = column.isna().to_numpy()
    order = np.argsort(score)
    auc = y[order] @ weight_below(score[order], 1 - y[order]) / (y.sum() * (1 - y).sum())
    return bool(max(auc, 1 - auc) > _LEAK_AUC)
