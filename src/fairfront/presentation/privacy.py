"""Which figures rest on too few persons to be printed. docs/report.md says what that protects, and what it does not."""

import numpy as np

from fairfront.auditing.measurement import Measurement
from fairfront.auditing.result import Result
from fairfront.core.grouping import LEAST_LISTED, LEAST_NAMED
from fairfront.core.intervals import Rates

TINY_GROUP = f"a group of under {LEAST_LISTED} persons"
_WAY_OUT = "Before you share this, put those rows in a larger group, or leave them out of the data."


def too_few(persons: np.ndarray, least: int = LEAST_LISTED) -> list[int]:
    """Return the positions of the counts that are under the floor. A figure of nobody is undefined, and no secret."""
    return np.flatnonzero((persons > 0) & (persons.round() < least)).tolist()


def persons_in(rates: Rates) -> np.ndarray:
    """Return at least how many persons each rate is of, where they were not counted: their effective number."""
    return np.round(rates.size if rates.clusters is None else rates.clusters)


def withheld_columns(result: Result, needs_labels: bool = False) -> list[int]:
    """Return the columns of the groups whose figures would be one or two persons' own."""
    persons = result.sums.persons
    return too_few((persons.labelled if needs_labels else persons.in_all)[:-1])


def withheld_rows(result: Result, needs_labels: bool = False) -> list[int]:
    """Return the same for a table that has a row for each column and class."""
    outcomes = result.sums.moments.outcomes
    columns = withheld_columns(result, needs_labels)
    return [column * outcomes + outcome for column in columns for outcome in range(outcomes)]


def privacy_notes(audit: Measurement, least: int = LEAST_NAMED) -> list[str]:
    """Say what small groups give away, if a group of the whole or of a period has under `least` persons."""
    audits: list[Measurement] = [audit, *audit.periods.values()]
    sums = [result.sums for own in audits for result in own.one_per_partition]
    counts = [count for each in sums for count in (each.persons.in_all, each.persons.labelled, each.persons_left_out)]
    if not too_few(np.concatenate(counts), least):
        return []
    return [
        f"The figures of a group of under {LEAST_NAMED} persons can tell on its members. Those of under {LEAST_LISTED} "
        f"are withheld, but can be worked out from the gaps and totals. {_WAY_OUT}"
    ]
