"""The rows of `train` and `repair`, where `data=` is a frame whose columns the other arguments name."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd

from fairfront import limits
from fairfront.api.request import Request, seed_of
from fairfront.auditing.predictions import LabelOptions
from fairfront.core.class_labels import agreed_names, class_names, filed
from fairfront.core.columns import as_weights
from fairfront.core.constraints import as_constraints
from fairfront.core.target import Binary, Number
from fairfront.core.types import TableLike
from fairfront.data.given import Rows
from fairfront.data.roles import refuse_split_by_time
from fairfront.engines.cells import counted_strata
from fairfront.engines.frames import ROWS, Frame, collected
from fairfront.engines.names import (
    NamedAttributes,
    attributes_in,
    columns_of,
    looked_up,
    name_of,
    named_attributes,
    names_in,
)
from fairfront.engines.plan import AuditColumns, QueryPlan
from fairfront.engines.sampling import ROWS_FOR_MARGIN, Quota, draw
from fairfront.errors import InputError
from fairfront.models.adapt import is_module, task_of
from fairfront.presentation.formats import series

FETCHED_WHOLE = 500_000
"""A frame of up to this many rows is not sampled."""
MOST_ROWS = {"training": 300_000, "validation": 100_000, "holdout": 4_000_000}
"""The path uses no more of the first two. The last gives about twelve strata the margin that is wanted."""
_SHARES = {"training": 3, "validation": 1, "holdout": 4}
"""How the roles that come from one frame share it. Validation and holdout rows alone share it equally."""
_TELLING_ROWS = 10_000
"""So many rows show whether a label is a class."""


def with_rows_of(data: TableLike, request: Request) -> Request:
    """The request with rows in place of names."""
    assert request.training is not None
    if request.fitted and request.validation is None:
        raise InputError("With data=, validation is required too: a frame of rows that the model was not trained on.")
    frames = {"training": data, "validation": request.validation, "holdout": request.holdout}
    wanted = {role: [role] for role, frame in frames.items() if frame is not None}
    if request.holdout is None:
        wanted["training" if request.validation is None else "validation"].append("holdout")
    if request.validation is None:
        wanted["training"].append("validation")
    if len(wanted) == 1:
        refuse_split_by_time(request.reading.stated)

    names = _Names(request, request.training, list(Frame.of(data).schema) if request.training.X is None else [])
    coded = {
        column: agreed_names({f"the {role} rows": class_names(own, column) for role, own in frames.items()}, column)
        for column in names.read_by_codes
    }
    rows: dict[str, Rows] = {}
    reading, notes = request.reading, []
    reading = replace(reading, class_names=filed({label: coded.get(label, []) for label in names.labels}))
    for role, roles in wanted.items():
        found, total, thinning = names.rows_of(frames[role], "data" if role == "training" else role, roles)
        rows |= found
        if total is None:
            continue
        drawn = series([f"{len(own.X):,} {name} rows" for name, own in found.items()])
        notes.append(f"Of {total:,} rows, {drawn} were drawn, by group and label. Weights make up for that.")
        if request.fitted:  # the model may have seen the rows that were not drawn
            stood_for = dict.fromkeys(roles, total // len(roles))
            reading = replace(reading, rows_of_frames={**reading.rows_of_frames, **stood_for})
            reading = replace(reading, thinning=thinning) if role == "training" else reading
    if notes:  # rows that certify must have weights if any others do
        ones = {role: np.ones(len(own.X)) for role, own in rows.items() if own.sample_weight is None}
        rows |= {role: rows[role]._replace(sample_weight=weights) for role, weights in ones.items()}
    training, validation, holdout = rows["training"], rows.get("validation"), rows.get("holdout")
    return replace(
        request, training=training, validation=validation, holdout=holdout, reading=reading, notes=tuple(notes)
    )


class _Found(NamedTuple):
    rows: dict[str, Rows]
    """By role."""
    total: int | None = None
    """How many rows the frame has, if these are a sample."""
    thinning: float = 1.0
    """The most that one row of the first role stands for."""


@dataclass(frozen=True)
class _Names:
    request: Request
    given: Rows
    every_column: list[str]
    """Those of the frame, if `X` was left out."""

    @cached_property
    def attributes(self) -> NamedAttributes:
        return named_attributes(self.given.sensitive_features, self.request.reading.constraints)

    @cached_property
    def labels(self) -> list[str]:
        """One name, or one for each head."""
        y = self.given.y
        names = list(y) if isinstance(y, list | tuple) else [y]
        if not names or not all(isinstance(name, str) for name in names):
            raise InputError("With data=, y is the name of the column of labels.")
        return names

    @property
    def cluster(self) -> str | None:
        return None if self.given.clusters is False else name_of(self.given.clusters, "clusters")

    @cached_property
    def of_roles(self) -> list[str]:
        numbers = [name_of(self.given.sample_weight, "sample_weight"), name_of(self.given.offset, "offset")]
        return [*self.labels, *filter(None, [*numbers, self.cluster])]

    @cached_property
    def features(self) -> str | list[str]:
        """One name is a column of text, unless it is the column of scores."""
        X, model = self.given.X, self.request.model
        if X is None:
            # Other models find their columns by name. A module reads all that it is given.
            others = [*self.of_roles, *(columns_of(self.attributes) if is_module(model) else [])]
            return [name for name in self.every_column if name not in others]
        if among_features := [label for label in self.labels if label in names_in(X, "X")]:
            raise InputError(f"The label {among_features[0]!r} cannot be one of the features in X.")
        if isinstance(model, str):
            return list(dict.fromkeys([*names_in(X, "X"), model]))
        return X if isinstance(X, str) else names_in(X, "X")

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*names_in(self.features, "X"), *self.of_roles, *columns_of(self.attributes)]))

    @property
    def read_by_codes(self) -> list[str]:
        """The labels and features. Groups are read by their names."""
        groups = columns_of(self.attributes)
        return [name for name in [*self.labels, *names_in(self.features, "X")] if name not in groups]

    def rows_of(self, data: TableLike, argument: str, roles: list[str]) -> _Found:
        """The rows of each of these roles.

        A frame that is fetched whole is all given to the first role, and is split as any table in memory is.
        """
        if isinstance(data, pd.DataFrame):
            return _Found({roles[0]: self._rows(data)})
        frame = Frame.of(data, argument, groups=[own for own in self.attributes.values() if isinstance(own, str)])
        frame.require(self.columns, set(self.columns) - {*self.of_roles, *columns_of(self.attributes)})
        decimals = [name for name in self.columns if frame.schema[name] == nw.Decimal]
        frame = frame.with_columns({name: frame.number(name) for name in decimals})
        plan = self._strata(frame)
        counts = counted_strata(plan)
        total = int(counts[ROWS].sum())
        if total <= FETCHED_WHOLE:
            return _Found({roles[0]: self._rows(collected(frame.query.select(*self.columns)))})

        shares = np.array([_SHARES[role] if "training" in roles else 1 for role in roles])
        quotas = [self._quota(role, share, plan) for role, share in zip(roles, shares / shares.sum())]
        seed = seed_of(self.request.random_state)
        drawn = draw(frame, self.columns, plan.keys, counts, quotas, self.cluster, seed)
        if self.cluster is not None and any(own.table.empty for own in drawn):
            raise InputError(
                f"The clusters of {self.cluster!r} are too few and too large to be sampled whole. Pass the rows, or a "
                "random part of each cluster's, as a pandas frame."
            )
        rows = {role: self._rows(own.table, own.weights) for role, own in zip(roles, drawn)}
        return _Found(rows, total, drawn[0].thinning)

    def _strata(self, frame: Frame) -> QueryPlan:
        reading = self.request.reading
        label = None
        if len(self.labels) == 1 and (reading.task or task_of(self.request.model)) != Number.task:
            (name,) = self.labels
            is_class = frame.fetch([name], _TELLING_ROWS)[name].nunique() <= limits.CLASSES
            label = name if is_class or reading.label_threshold is not None else None
        options = LabelOptions(label_threshold=reading.label_threshold)
        return QueryPlan(frame, AuditColumns(self.attributes, label), options, reading.grouping, merges_gaps=True)

    def _quota(self, role: str, share: float, plan: QueryPlan) -> Quota:
        if role != "holdout":
            return Quota(share, MOST_ROWS[role], MOST_ROWS[role], list(plan.keys))
        policy = as_constraints(self.request.reading.constraints, Binary.default_criterion)
        strata = list(plan.keys) if any(each.needs_labels for each in policy) else plan.group_keys
        # A stratum that is shared out by probabilities needs all that it can get.
        return Quota(share, MOST_ROWS[role], MOST_ROWS[role] if plan.chances else ROWS_FOR_MARGIN, strata)

    def _rows(self, table: pd.DataFrame, drawn_weights: np.ndarray | None = None) -> Rows:
        rows = Rows(*(looked_up(own, table) for own in self.given._replace(X=self.features, sensitive_features=None)))
        rows = rows._replace(sensitive_features=attributes_in(table, self.attributes))
        if drawn_weights is None:
            return rows
        return rows._replace(sample_weight=drawn_weights * as_weights(rows.sample_weight, len(table)))
