"""`find_groups`."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from fairfront import limits
from fairfront.api.request import seed_of
from fairfront.auditing.found_groups import Served, find
from fairfront.auditing.predictions import AuditedRows, Chunk, LabelOptions, read_predictions
from fairfront.core.attributes import Attributes
from fairfront.core.columns import as_column, as_numbers, as_weights, check_rows_match, cluster_codes
from fairfront.core.constraints import Constraint
from fairfront.core.criteria import Rate
from fairfront.core.labels import PositiveLabel
from fairfront.core.outcomes import DECISIONS, decision_terms
from fairfront.core.rates import FN, FP, RATES, TN, TP, RateTerms
from fairfront.core.summing import RowWeights
from fairfront.core.target import Binary, Number
from fairfront.core.types import ColumnLike, FeaturesLike
from fairfront.data.binning import LEAST_PERSONS
from fairfront.data.checks.copies import find_copies
from fairfront.data.checks.fingerprints import fingerprints
from fairfront.errors import InputError, check_between, check_choice, check_count
from fairfront.results.found_groups import FoundGroups, named_table

LEAST_ROWS = 5 * LEAST_PERSONS
"""The confirming part of fewer rows cannot hold a group and the others."""


def find_groups(
    y_true: ColumnLike,
    y_pred: ColumnLike,
    X: FeaturesLike,
    *,
    rate: str | Rate = "error_rate",
    worse: Literal["higher", "lower"] | None = None,
    task: Literal["binary", "multiclass", "regression"] | None = None,
    pos_label: PositiveLabel | None = None,
    positive_decisions: PositiveLabel | None = None,
    label_threshold: float | None = None,
    sample_weight: ColumnLike = None,
    clusters: ColumnLike = None,
    max_groups: int = 5,
    min_group_size: int = 50,
    confidence: float = 0.95,
    random_state: int = 0,
) -> FoundGroups:
    """Find groups that a model serves badly, as rules of up to three conditions, and confirm them on other rows.

    Args:
        y_true, y_pred: The labels and the decisions, of rows that the model was not fitted on. A selection rate needs
            no labels.
        X: The columns that rules may name. They may include protected attributes, and columns that no model reads.
        rate: What is compared, such as `"error_rate"`, `"true_positive_rate"`, `"false_positive_rate"`,
            `"selection_rate"` or a `Rate`. Several classes have only the error rate, and for a regression that is
            the mean absolute error.
        worse: Whether a `"higher"` or a `"lower"` rate is the harm. It is needed only where the rate does not say.
        task, pos_label, positive_decisions, label_threshold, sample_weight: As in `audit`.
        clusters: The person, patient or account of each row. A cluster stays on one side, and widens the intervals.
        max_groups: The most rules that are tested.
        min_group_size: The fewest of the searched rows that a rule may cover.
        confidence: The chance that no group is confirmed by luck.
        random_state: Seeds the split. The confidence holds for one seed that was set beforehand.

    Returns:
        `FoundGroups`, which may be none.

    Example:
        >>> people = pd.DataFrame({"age": np.random.default_rng(0).integers(20, 80, 3000)})
        >>> wrong = (people.age > 70) & (people.index % 7 < 4)
        >>> ff.find_groups(np.zeros(3000, int), wrong, people).table.rule.tolist()
        ['age is above 70']
    """
    check_count("max_groups", max_groups)
    check_count("min_group_size", min_group_size, least=LEAST_PERSONS)
    check_between("confidence", confidence, 0.5, 1)
    check_choice("worse", worse, [None, "higher", "lower"])
    table = named_table(X)
    columns = {"y_true": y_true, "y_pred": y_pred, "sample_weight": sample_weight}
    check_rows_match({"X": table, **columns, "clusters": None if clusters is False else clusters})
    if not table.shape[1]:
        raise InputError("X has no column for a rule to name.")
    limits.check_limit(
        table.shape[1], limits.SEARCHED_COLUMNS, "columns to search", "Pass those that a rule should name."
    )
    terms = _terms_of(rate)
    if terms.needs_labels and y_true is None:
        raise InputError(
            f'The {terms.words} needs y_true (--label). Without labels, pass rate="selection_rate" (--rate).'
        )
    labels = LabelOptions(task, pos_label, label_threshold, positive_decisions=positive_decisions)
    values, is_missing, levels = _values(y_true, y_pred, terms, labels)
    weights = as_weights(sample_weight, len(table))
    kept = np.flatnonzero(~np.isnan(values) & (weights > 0))
    if len(kept) < LEAST_ROWS:
        raise InputError(f"The {terms.words} is among {len(kept):,} rows, and a search needs at least {LEAST_ROWS}.")

    notes = []
    if is_missing.any():
        notes.append(
            f"{is_missing.sum():,} rows lack a {'label or ' if terms.needs_labels else ''}decision, and are left out. "
            "The rates may be far from those of all the rows."
        )
    if clusters is None or clusters is False:
        codes = None if clusters is False else find_copies(table, fingerprints(table), levels, np.zeros_like(levels))
        if codes is not None:
            notes.append("Some rows seem to be copies. A row and its copies count as one cluster.")
    else:
        codes = cluster_codes(as_column(clusters, "clusters"))
    table, values, weights = table.iloc[kept], values[kept], weights[kept]
    codes = None if codes is None else codes[kept]

    served = Served(values, task != Number.task, _higher_is_worse(terms, worse), weights, codes)
    return FoundGroups(
        confirmed=find(table, served, max_groups, min_group_size, confidence, seed_of(random_state)),
        rate=terms.words if served.is_share else "mean absolute error",
        is_share=served.is_share,
        higher_is_worse=served.higher_is_worse,
        confidence=confidence,
        has_clusters=codes is not None,
        is_weighted=bool(np.ptp(weights)),
        notes=notes,
    )


def _terms_of(rate: str | Rate) -> RateTerms:
    definition = Constraint(rate).definition
    if len(definition.rates) > 1 or definition.kinds[0] is not DECISIONS:
        raise InputError(
            f"A search compares one rate of decisions, such as error_rate or true_positive_rate, and {rate} is none."
        )
    return definition.rates[0]


def _higher_is_worse(terms: RateTerms, worse: str | None) -> bool:
    if worse is not None:
        return worse == "higher"
    counts_errors, counts_successes = terms.numerator @ (FP + FN), terms.numerator @ (TP + TN)
    if counts_errors and counts_successes:
        raise InputError(
            f'Say whether a higher or a lower {terms.words} is the harm: worse="higher" or "lower" (--worse).'
        )
    return bool(counts_errors)


class _Outcomes(NamedTuple):
    values: np.ndarray
    """What each row adds to the rate, or NaN if the rate is not among it."""
    is_missing: np.ndarray
    levels: np.ndarray
    """Of the true labels, which show copies. Decisions do not, since rows that are merely alike share them too."""


def _values(y_true: ColumnLike, y_pred: ColumnLike, terms: RateTerms, labels: LabelOptions) -> _Outcomes:
    is_error_rate = terms is RATES["error_rate"]
    if labels.task == Number.task:
        if not is_error_rate:
            raise InputError('A regression has only rate="error_rate", which is its mean absolute error.')
        numbers = as_numbers(y_true, "y_true")
        errors = np.abs(as_numbers(y_pred, "y_pred") - numbers)
        if np.isinf(errors).any():
            raise InputError("y_true or y_pred holds infinite values.")
        return _Outcomes(errors, np.isnan(errors), (numbers > np.nanmedian(numbers)).astype(np.intp))

    predicted = as_column(y_pred, "y_pred")
    if predicted.dtype.kind == "f" and (predicted % 1 > 0).any() and labels.positive_decisions is None:
        raise InputError(
            'y_pred holds fractions. Cut scores at your threshold, or for numbers pass task="regression" (--task).'
        )
    truth = None if y_true is None else as_column(y_true, "y_true")
    chunk = Chunk(None, RowWeights.of(np.ones(len(predicted)), None))
    read = read_predictions(AuditedRows(truth, predicted, Attributes({}), None, chunk), labels, needs_decisions=True)
    assert read.decisions is not None
    is_missing = (read.decisions < 0) | (terms.needs_labels & (read.y < 0))
    levels = pd.factorize(read.y)[0]
    if is_error_rate or terms is RATES["accuracy"]:
        counted = (read.y != read.decisions) == is_error_rate
        return _Outcomes(np.where(is_missing, np.nan, counted), is_missing, levels)
    if not isinstance(read.target, Binary):
        raise InputError(
            f"With several classes, name those that the {terms.words} is of with pos_label=[...] (--positive)."
        )
    read.target.require_positive(f"The {terms.words}")
    (term,) = decision_terms(read.target, read.y, read.decisions.clip(min=0))
    values = np.where(is_missing | (terms.denominator[term] == 0), np.nan, terms.numerator[term])
    return _Outcomes(values, is_missing, levels)
