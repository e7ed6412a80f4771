"""An audit of columns that are in memory."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fairfront.auditing.model_columns import ModelColumns, several_models
from fairfront.auditing.periods import cut_dates
from fairfront.auditing.predictions import AuditedRows, Chunk, LabelOptions
from fairfront.auditing.request import AuditRequest
from fairfront.core.attributes import Attributes
from fairfront.core.columns import (
    as_column,
    as_counts,
    as_numbers,
    as_table,
    as_weights,
    check_rows_match,
    cluster_codes,
    without_chance_order,
)
from fairfront.core.grouping import shares_of_persons
from fairfront.core.summing import RowWeights
from fairfront.core.target import Number
from fairfront.core.types import ColumnLike, GroupsLike, TableLike
from fairfront.errors import InputError
from fairfront.results.audit import Audit
from fairfront.results.comparison import AuditComparison, compare

ONE_COLUMN_TWICE = "y_true and y_pred are one column. To audit decisions without labels, leave y_true out."
TWO_KINDS_OF_NUMBERS = "A regression has one column of predicted numbers. Pass it as y_pred, without y_score."


class AuditInputs(NamedTuple):
    """The arguments of `audit` that are columns, or with `data=` their names."""

    y_true: ColumnLike
    y_pred: TableLike
    y_score: TableLike
    sensitive_features: GroupsLike
    sample_weight: ColumnLike
    counts: ColumnLike
    clusters: ColumnLike
    by: ColumnLike
    period: str | None


def audit_in_memory(request: AuditRequest, given: AuditInputs) -> Audit | AuditComparison:
    if given.sensitive_features is None:
        raise InputError("An audit needs sensitive_features: each row's group.")
    attributes = Attributes.read(given.sensitive_features)

    def of_one(model: ModelColumns) -> Audit:
        _check_not_the_labels(given.y_true, model.y_pred)
        columns = given._replace(sensitive_features=attributes.rows, period=None, **model._asdict())
        check_rows_match(columns._asdict())
        ids = None if given.clusters is None else as_column(given.clusters, "clusters")
        codes = None if ids is None else cluster_codes(ids)
        weights = RowWeights.of(as_weights(given.sample_weight, len(attributes.rows)), codes)
        if given.counts is not None:
            weights = weights.times(as_counts(given.counts, ids))
        by = None if given.by is None else as_column(given.by, "by")
        if by is not None and hasattr(given.by, "to_pandas"):
            by = without_chance_order(by)
        if by is not None and given.period is not None:
            by = cut_dates(by, given.period)
        return Audit.of(request.measure(_rows(given.y_true, model, attributes, weights, by, request.labels)))

    models = several_models(given.y_true, given.y_pred, given.y_score, request.labels)
    return of_one(ModelColumns(given.y_pred, given.y_score)) if models is None else compare(of_one, models)


def _check_not_the_labels(y_true: ColumnLike, y_pred: ColumnLike) -> None:
    name = getattr(y_true, "name", None)
    if name and name == getattr(y_pred, "name", None) and as_column(y_true, name).equals(as_column(y_pred, name)):
        raise InputError(ONE_COLUMN_TWICE)


def _rows(
    y_true: ColumnLike,
    model: ModelColumns,
    attributes: Attributes,
    weights: RowWeights,
    by: pd.Series | None,
    labels: LabelOptions,
) -> AuditedRows:
    truth = None if y_true is None else as_column(y_true, "y_true")
    y_pred, y_score = model
    score_name, true_numbers = "y_score", None
    if labels.task == Number.task:
        if y_pred is not None and y_score is not None:
            raise InputError(TWO_KINDS_OF_NUMBERS)
        if y_pred is not None:
            y_pred, y_score, score_name = None, y_pred, "y_pred"
        true_numbers = None if truth is None else as_numbers(truth, "y_true")
    predicted = None if y_pred is None else as_column(y_pred, "y_pred")
    columns, scores = [], None
    if y_score is not None:
        table = as_table(y_score, score_name)
        columns = list(table.columns)
        scores = np.array([as_numbers(column, score_name, labels.score_edges) for _, column in table.items()]).T
    chunk = Chunk(None, weights, scores, true_numbers)
    return AuditedRows(
        truth, predicted, attributes, by, chunk, columns, shares_of_persons(weights.rows, weights.clusters)
    )
