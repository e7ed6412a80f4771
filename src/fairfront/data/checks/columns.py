"""Finding the columns that are groups or ids, before anything is fitted.

Only a plain recoding of a group, a counter or a text id is withheld unasked. Any other column is used, unless it may be
a group or a leak of one, and then the user is asked.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront.core.findings import Check, Finding, WayOut
from fairfront.core.types import ColumnName
from fairfront.data.checks import recodings
from fairfront.data.checks.identifiers import IdKind, identity, is_date_as_text, is_measurement_as_text, names_clusters
from fairfront.data.checks.recodings import Likeness
from fairfront.data.rows import Features, has_columns, is_table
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

_NOTES = {
    GROUP_COLUMN: Finding(Check.GROUP_COLUMN, "each is a group column, or gives the group away"),
    ROW_ID: Finding(Check.ID_COLUMN, "each is a row id"),
    PERSON_ID: Finding(Check.ID_COLUMN, "each points to persons"),
}


class _Question(Enum):
    """Why a column can be neither used nor withheld unasked. Each value is a check, and a clause about the column."""

    GROUP = Check.GROUP_COLUMN, "all but gives the group away, so it may be the group itself or a real feature"
    RANK = Check.ID_COLUMN, "numbers the rows as an id does, yet predicts the label as a rank does"
    FINE_CATEGORY = Check.ID_COLUMN, "has a few rows to each value as an id does, yet predicts the label"
    NUMBERS_AS_TEXT = Check.NUMBERS_AS_TEXT, "holds numbers as text, which as categories would teach nothing"
    DATES_AS_TEXT = Check.NUMBERS_AS_TEXT, "holds dates as text, which as categories would teach nothing"


_CONVERSIONS = {
    _Question.NUMBERS_AS_TEXT: (
        'Remove any unit or separator from the cells, and convert {}: pandas.to_numeric(column, errors="coerce").'
    ),
    _Question.DATES_AS_TEXT: "Convert {}: pandas.to_datetime(column, format=...).",
}


@dataclass(frozen=True)
class Screening:
    """What the columns of `X` were found to be."""

    withheld: dict[ColumnName, str] = field(default_factory=dict)
    """The columns that nothing we fit may read, each with its `WithholdingReason`."""
    kept: dict[ColumnName, str] = field(default_factory=dict)
    """The columns that the user keeps, each with the `WithholdingReason` that we would have had."""
    identities: dict[ColumnName, IdKind] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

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
    clusters: np.ndarray | None = None,
    texts: Collection[ColumnName] = (),
) -> Screening:
    """Find the columns that are groups or ids, and those that the rows cannot settle.

    Args:
        X: The features.
        y: The label codes. Shape (rows,).
        attributes: Ways to group the rows, as codes with -1 for a blank. The first is the groups compared.
        named: The names of the columns that the user passed as groups.
        keep: The columns that the user wants used, whatever they are.
        drop: The columns that the user wants withheld.
        own_model: The user's model reads what it reads, so only a correction would gain or lose a column.
        clusters: The codes of the clusters that the user stated.
        texts: The columns that the user states to be texts. They differ from row to row, and are no ids.
    """
    if sparse.issparse(X):
        return _screen_sparse(X, attributes, keep, drop)
    if not is_table(X):
        if keep or drop:
            raise InputError("keep and drop name columns, so X must be a table or a dense array.")
        return Screening()
    table = pd.DataFrame(X, copy=False)
    keep = [*keep, *texts]
    _check_keep_and_drop(table, keep, drop)

    identities: dict[ColumnName, IdKind] = {}
    if has_columns(X):
        try:
            identities = _identities(table, y, attributes[0], clusters)
            like_groups = recodings.likeness(table, attributes)
        except TypeError as error:
            raise InputError(f"Each argument must be a string or a number, and X holds an {error}.") from error
    else:
        like_groups = dict.fromkeys(recodings.copies_in_matrix(X, attributes), Likeness.RECODING)
    like_groups |= {name: Likeness.RECODING for name in table.columns if name in named}

    reasons: dict[ColumnName, str] = {}
    questions: dict[_Question, list[ColumnName]] = {}
    for name in table.columns:
        kind = None if name in named else identities.get(name)
        reason, question = _reading(like_groups.get(name), kind)
        if reason in (ROW_ID, PERSON_ID) and not own_model:
            if is_date_as_text(table[name]):
                question = _Question.DATES_AS_TEXT
            elif is_measurement_as_text(table[name], y):
                question = _Question.NUMBERS_AS_TEXT
        if own_model and question in (_Question.RANK, _Question.FINE_CATEGORY):
            reason = question = None  # an id only adds a little noise to a correction
        if question is not None and name not in keep and name not in drop:
            questions.setdefault(question, []).append(name)
        if reason is not None or name in drop:
            reasons[name] = reason or DROPPED

    kept = {name: reasons.pop(name) for name in keep if name in reasons}
    kept = {name: reason for name, reason in kept.items() if reason is GROUP_COLUMN or name not in texts}
    unexpected = {name: reason for name, reason in reasons.items() if name not in named and name not in drop}
    findings = [_asked(question, names) for question, names in questions.items()]
    return Screening(reasons, kept, identities, findings + _notes_on_kept(kept) + _notes_on_withheld(unexpected))


def _reading(likeness: Likeness | None, kind: IdKind | None) -> tuple[WithholdingReason | None, _Question | None]:
    """Why a column would be withheld, and what must first be asked. A person's id outranks a likeness to a group."""
    if kind is IdKind.PERSON:
        return PERSON_ID, None
    if likeness is not None:
        return GROUP_COLUMN, _Question.GROUP if likeness is Likeness.DOUBTFUL else None
    match kind:
        case IdKind.ROW:
            return ROW_ID, None
        case IdKind.RARE:
            return PERSON_ID, None
        case IdKind.ROW_OR_RANK:
            return ROW_ID, _Question.RANK
        case IdKind.RARE_OR_CATEGORY:
            return PERSON_ID, _Question.FINE_CATEGORY
    return None, None


def _asked(question: _Question, names: list[ColumnName]) -> Finding:
    check, clause = question.value
    subject = "The column" if len(names) == 1 else "Each of the columns"
    text = f"{subject} {listing(names, len(names))} {clause}."
    pronoun = "it" if len(names) == 1 else "them"
    to_drop = WayOut(f"To withhold {pronoun}", "drop", tuple(names))
    if question in _CONVERSIONS:
        return Finding(check, f"{text} {_CONVERSIONS[question].format(pronoun)}", (to_drop,))
    return Finding(check, text, (WayOut(f"To use {pronoun}", "keep", tuple(names)), to_drop))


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


def _notes_on_kept(kept: dict[ColumnName, str]) -> list[Finding]:
    return [
        Finding(
            _NOTES[WithholdingReason(reason)].check,
            f"The column {name!r} is not withheld, as you asked, although {reason}.",
        )
        for name, reason in kept.items()
    ]


def _notes_on_withheld(withheld: dict[ColumnName, str]) -> list[Finding]:
    """One note for each reason."""
    notes = []
    for reason, note in _NOTES.items():
        if names := [name for name in withheld if withheld[name] is reason]:
            clause = note.text if len(names) > 1 else note.text.replace("each", "it", 1)
            text = f"Nothing is fitted to {listing(names)}, as {clause}. To use one, name it in keep= (--keep)."
            notes.append(Finding(note.check, text))
    return notes


def _screen_sparse(
    X: sparse.csr_matrix, attributes: Sequence[np.ndarray], keep: Collection[ColumnName], drop: Collection[ColumnName]
) -> Screening:
    """A sparse matrix reaches its model whole, so a group in it is asked about rather than withheld."""
    if drop:
        raise InputError("drop names columns, so X must be a table or a dense array. Cut them from the matrix.")
    copies = recodings.copies_in_matrix(X, attributes)
    kept: dict[ColumnName, str] = dict.fromkeys(copies, GROUP_COLUMN)
    if not_kept := [column for column in copies if column not in keep]:
        text = (
            f"In the sparse X, column {listing(not_kept)} follows from the group, so the models would read the group. "
            "Cut it from the matrix."
        )
        return Screening(findings=[Finding(Check.GROUP_COLUMN, text, (WayOut("To use it", "keep", tuple(copies)),))])
    return Screening(kept=kept, findings=_notes_on_kept(kept))
