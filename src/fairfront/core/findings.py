"""What a check finds, and the statements that settle its doubts.

A check infers something from values, so it is sometimes wrong. It therefore changes no figure on a guess. Either the
result holds whether or not the check is right, and its finding is a note; or the finding is a question, and the call is
refused until the user takes one of its ways out.
"""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto
from typing import NamedTuple, TypeAlias

from fairfront.core.types import ColumnName
from fairfront.errors import InputError, check_choice


class Statement(StrEnum):
    """A fact that the user may state with `assume=`."""

    INDEPENDENT_ROWS = "independent_rows"
    REPEATS_ARE_COPIES = "repeats_are_copies"
    PLACEHOLDER_IDS = "placeholder_ids"
    SPLIT_BY_TIME = "split_by_time"
    UNSEEN_HOLDOUT = "unseen_holdout"
    SAME_PREPROCESSING = "same_preprocessing"
    SAME_COLUMNS = "same_columns"
    SCORES_OF_POSITIVE = "scores_of_positive"
    AS_SERVED = "as_served"
    OFFSET_BESIDE_INTERCEPT = "offset_beside_intercept"
    OFFSET_ON_LOG_ODDS = "offset_on_log_odds"
    SAME_MODEL = "same_model"
    CALIBRATED_WITHIN = "calibrated_within"
    IDLE_PERIODS = "idle_periods"
    SEPARATE_CLUSTERS = "separate_clusters"
    SEPARATE_ROWS = "separate_rows"
    BRACKETED_GAP = "bracketed_gap"
    LABELS_MISSING_AT_RANDOM = "labels_missing_at_random"


MEANINGS = {
    Statement.INDEPENDENT_ROWS: "Apart from any clusters and stated copies, rows are independent, however alike.",
    Statement.REPEATS_ARE_COPIES: "Rows that repeat are copies, and count once.",
    Statement.PLACEHOLDER_IDS: "An id that very many rows of different groups share stands for unknown persons.",
    Statement.SPLIT_BY_TIME: "The rows that certify come later than the others, and the same persons may return.",
    Statement.UNSEEN_HOLDOUT: "The model was not fitted or tuned on the rows that certify it.",
    Statement.SAME_PREPROCESSING: "The rows of every role went through the same preprocessing.",
    Statement.SAME_COLUMNS: "New rows have the units and codes of the rows that were fitted.",
    Statement.SCORES_OF_POSITIVE: "The scores are those of the positive label, although they run against the labels.",
    Statement.AS_SERVED: "The model is scored here as it is served, with any offset and any marker of a gap.",
    Statement.OFFSET_BESIDE_INTERCEPT: "The offset is added to XGBoost's base score, and does not take its place.",
    Statement.OFFSET_ON_LOG_ODDS: "The offset is added to the log-odds of the model's probability.",
    Statement.SAME_MODEL: "The model that is supplied to a saved front is the one that was repaired.",
    Statement.CALIBRATED_WITHIN: "The groups' probabilities are calibrated within each stratum, period and attribute.",
    Statement.IDLE_PERIODS: "No decisions were made in a period that has no rows.",
    Statement.SEPARATE_CLUSTERS: "No cluster has rows in two of the audits that are added.",
    Statement.SEPARATE_ROWS: "The audits that are added are of different rows, however alike.",
    Statement.BRACKETED_GAP: "The groups' probabilities are calibrated, and the true gap lies between both estimates.",
    Statement.LABELS_MISSING_AT_RANDOM: "Whether a row has a label depends on nothing but its group and its decision.",
}

Assume: TypeAlias = str | Sequence[str] | None
Statements: TypeAlias = frozenset[Statement]


def read_statements(assume: Assume) -> Statements:
    """A hyphen may stand for an underscore, as it does in the command line's options."""
    names = [assume] if isinstance(assume, str) else list(assume or ())
    names = [str(name).strip().lower().replace("-", "_") for name in names]
    for name in names:
        check_choice("statement in assume", name, [statement.value for statement in Statement])
    stated = frozenset(map(Statement, names))
    if {Statement.INDEPENDENT_ROWS, Statement.REPEATS_ARE_COPIES} <= stated:
        raise InputError("Rows cannot be both independent and copies. Assume independent_rows or repeats_are_copies.")
    return stated


def refuse_stated_copies(stated: Statements, job: str) -> None:
    """For a job that does not search for copies, and so would count them against the user's word."""
    if Statement.REPEATS_ARE_COPIES in stated:
        raise InputError(
            f"{job} cannot tell which rows are copies. Remove them from the rows, and leave repeats_are_copies out."
        )


def in_order(statements: Iterable[Statement]) -> list[str]:
    """Their names, for a record."""
    given = set(statements)
    return [statement.value for statement in Statement if statement in given]


def stated_notes(stated: Statements) -> list[str]:
    return [f"You stated {name}: {MEANINGS[Statement(name)]}" for name in in_order(stated)]


class Check(Enum):
    """What a finding is about."""

    GROUP_COLUMN = auto()
    ID_COLUMN = auto()
    NUMBERS_AS_TEXT = auto()
    LEAK = auto()
    SOURCE_OF_PROBABILITIES = auto()
    PERSONS = auto()
    COPIES = auto()
    SHARED_ROWS = auto()
    SHARED_PERSONS = auto()
    SEEN_HOLDOUT = auto()
    SKIPPED_PREPROCESSING = auto()
    CONTRARY_SCORES = auto()
    OFFSET = auto()
    MISSING_VALUE = auto()
    SUPPLIED_MODEL = auto()
    CALIBRATION = auto()
    CHANGED_COLUMN = auto()
    ADDED_TWICE = auto()


class Interface(Enum):
    """Where the user would type a way out."""

    FUNCTION = auto()
    ESTIMATOR = auto()
    COMMAND_LINE = auto()


class WayOut(NamedTuple):
    """One argument that settles a question."""

    condition: str
    """When to take it, as a clause that can start a sentence."""
    option: str
    values: tuple[ColumnName, ...]

    @classmethod
    def stating(cls, statement: Statement, condition: str) -> "WayOut":
        return cls(condition, "assume", (statement.value,))

    def worded(self, interface: Interface) -> str:
        values = f'["{self.values[0]}"]' if self.option == "assume" else repr(list(self.values))
        if interface is Interface.COMMAND_LINE:
            typed = " ".join(f"--{self.option} {shlex.quote(str(value))}" for value in self.values)
        elif interface is Interface.ESTIMATOR:
            argument = f"assume={values}" if self.option == "assume" else f"options=dict({self.option}={values})"
            typed = f"{argument} to the estimator's constructor or set_params"
        else:
            typed = f"{self.option}={values}"
        return f"{self.condition}, pass {typed}."


@dataclass(frozen=True)
class Finding:
    check: Check
    text: str
    ways_out: tuple[WayOut, ...] = ()
    """A finding that has any is a question."""

    def worded(self, interface: Interface) -> str:
        return " ".join([self.text, *(way.worded(interface) for way in self.ways_out)])


class Doubt(InputError):
    """The questions that must be settled before a call can go on."""

    def __init__(self, questions: Sequence[Finding], interface: Interface = Interface.FUNCTION) -> None:
        super().__init__(questions, interface)
        self.questions = list(questions)
        self.interface = interface

    def __str__(self) -> str:
        return "\n".join(question.worded(self.interface) for question in self.questions)


def settle(findings: Iterable[Finding]) -> list[str]:
    """Ask all the questions at once. If there are none, return the notes."""
    findings = list(findings)
    questions = [finding for finding in findings if finding.ways_out]
    if questions:
        raise Doubt(questions)
    return [finding.text for finding in findings]


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Start each refusal that is raised in the block with these words, such as "Of the head 'toxic'"."""
    try:
        yield
    except Doubt as doubt:
        raise Doubt([replace(each, text=f"{subject}: {each.text}") for each in doubt.questions]) from None
    except InputError as error:
        raise InputError(f"{subject}: {error}") from error
