"""An audit of `data=`, whose columns the other arguments name."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from fairfront.api.audit_columns import ONE_COLUMN_TWICE, TWO_KINDS_OF_NUMBERS, AuditInputs, audit_in_memory
from fairfront.auditing.model_columns import ModelColumns, several_models
from fairfront.auditing.request import AuditRequest
from fairfront.core.columns import without_chance_order
from fairfront.core.target import Number
from fairfront.core.types import ColumnName, TableLike
from fairfront.engines.cells import audited_cells
from fairfront.engines.frames import MOST_CELLS, Frame
from fairfront.engines.names import attributes_in, looked_up, name_of, named_attributes, names_in
from fairfront.engines.plan import AuditColumns, QueryPlan
from fairfront.errors import InputError
from fairfront.results.audit import Audit
from fairfront.results.comparison import AuditComparison, compare

_TELLING_ROWS = 1_000
"""So many rows show whether several columns of scores are one model's classes."""


def audit_frame(request: AuditRequest, given: AuditInputs, data: TableLike) -> Audit | AuditComparison:
    attributes = named_attributes(given.sensitive_features, request.constraints)
    of_models = [*names_in(given.y_pred, "y_pred"), *names_in(given.y_score, "y_score")]
    shared = AuditColumns(
        attributes,
        label=name_of(given.y_true, "y_true"),
        weight=name_of(given.sample_weight, "sample_weight"),
        counts=name_of(given.counts, "counts"),
        cluster=name_of(given.clusters, "clusters"),
        by=name_of(given.by, "by"),
        period=given.period,
    )

    def in_memory(table: pd.DataFrame) -> Audit | AuditComparison:
        columns = [looked_up(own, table) for own in given._replace(sensitive_features=None, period=None)]
        found = AuditInputs(*columns)._replace(sensitive_features=attributes_in(table, attributes), period=given.period)
        return audit_in_memory(request, found)

    if isinstance(data, pd.DataFrame):
        return in_memory(data)
    frame = Frame.of(data, groups=[own for own in attributes.values() if isinstance(own, str)])
    frame.require([*shared.names, *of_models])
    if shared.cluster is not None and request.needs_cutoffs:
        table = _clusters_rows(frame, [*shared.names, *of_models])
        if shared.by is not None:
            table[shared.by] = without_chance_order(table[shared.by])
        return in_memory(table)

    def of_one(model: ModelColumns) -> Audit:
        plan = QueryPlan(frame, _with_model(shared, model, request), request.labels, request.grouping)
        return Audit.of(request.measure(audited_cells(plan, request.needs_cutoffs)))

    models = _several_models(frame, given, request)
    return of_one(ModelColumns(given.y_pred, given.y_score)) if models is None else compare(of_one, models)


def _clusters_rows(frame: Frame, names: list[str]) -> pd.DataFrame:
    table = frame.fetch(names, MOST_CELLS + 1)
    if len(table) > MOST_CELLS:
        raise InputError(
            f"With clusters, score parity and calibration need each cluster's scores, so at most {MOST_CELLS:,} rows "
            'are fetched. Use constraints="mean_parity", or audit a random sample of the clusters.'
        )
    return table


def _several_models(frame: Frame, given: AuditInputs, request: AuditRequest) -> dict[str, ModelColumns] | None:
    """The names of each model's columns, by the rules for columns in memory."""
    if all(own is None or isinstance(own, str) for own in (given.y_pred, given.y_score)):
        return None
    first_rows = frame.fetch(names_in([given.y_true, given.y_pred, given.y_score], "y_pred"), _TELLING_ROWS)
    y_true, y_pred, y_score = (looked_up(own, first_rows) for own in given[:3])
    models = several_models(y_true, y_pred, y_score, request.labels)
    if models is None:
        return None

    def names(columns: TableLike) -> TableLike:
        if isinstance(columns, Mapping):
            return {key: names(own) for key, own in columns.items()}
        return list(columns.columns) if isinstance(columns, pd.DataFrame) else getattr(columns, "name", None)

    return {name: ModelColumns(*map(names, model)) for name, model in models.items()}


def _with_model(shared: AuditColumns, model: ModelColumns, request: AuditRequest) -> AuditColumns:
    decision = next(iter(names_in(model.y_pred, "y_pred")), None)
    scores: dict[ColumnName, str] = {name: name for name in names_in(model.y_score, "y_score")}
    if isinstance(model.y_score, Mapping):
        scores = dict(model.y_score)
    if decision is not None and decision == shared.label:
        raise InputError(ONE_COLUMN_TWICE)
    if len(scores) == 2:
        raise InputError("With data=, a binary model's y_score is the name of one column: that of the positive label.")
    if request.labels.task != Number.task or decision is None:
        return replace(shared, decision=decision, scores=scores)
    if scores:
        raise InputError(TWO_KINDS_OF_NUMBERS)
    return replace(shared, scores={decision: decision})
