"""One set of rows, as the user passes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from fairfront.core.attributes import Attributes
from fairfront.core.columns import as_column, as_offset, as_weights, check_rows_match
from fairfront.core.findings import Statements
from fairfront.core.offsets import OffsetRange
from fairfront.core.types import ColumnLike, FeaturesLike, GroupsLike
from fairfront.data.datasets import LazyRows
from fairfront.data.rows import Features, as_features
from fairfront.errors import InputError


class Rows(NamedTuple):
    """A set of rows to pass as `validation` or `holdout`. A plain tuple in this order works too.

    Args:
        X: The features.
        y: The labels. None in a holdout whose criterion needs no label.
        sensitive_features: The groups.
        sample_weight: A weight for each row.
        clusters: The person, patient or account of each row. An id means the same cluster in every set of rows.
        offset: What is added to each row's score, such as the logarithm of its exposure.

    Example:
        >>> applicants = ff.Rows(validation[0], None, validation[2])
        >>> front = ff.train(X, y, sensitive_features=sex, constraints="demographic_parity", holdout=applicants)
        >>> front.select(max_gap=0.2).audit.has_labels
        False
    """

    X: FeaturesLike
    y: ColumnLike
    sensitive_features: GroupsLike
    sample_weight: ColumnLike = None
    clusters: ColumnLike = None
    offset: ColumnLike = None


RowsLike: TypeAlias = Rows | Sequence[FeaturesLike]
"""`Rows`, or a tuple of its first three or more fields."""


@dataclass(frozen=True)
class CheckedRows:
    """`Rows` whose parts have known forms, and are known to match."""

    X: Features
    y: pd.Series
    attributes: Attributes
    sample_weight: np.ndarray | None
    clusters: pd.Series | bool | None
    """False says that the rows are independent."""
    offset: np.ndarray | None = None

    @property
    def weights(self) -> np.ndarray:
        return np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight

    @property
    def cluster_ids(self) -> pd.Series | None:
        return self.clusters if isinstance(self.clusters, pd.Series) else None


def check_form(role: str, parts: RowsLike) -> Rows:
    if not isinstance(parts, tuple | list) or not 3 <= len(parts) <= len(Rows._fields):
        raise InputError(
            f"{role} must be (X, y, sensitive_features), or ff.Rows(...) to add weights, clusters or offsets."
        )
    return Rows(*parts)


def checked(role: str, parts: RowsLike) -> CheckedRows:
    rows = check_form(role, parts)
    try:
        return _checked(rows, needs_labels=role != "holdout")
    except InputError as error:
        if role == "training":
            raise
        raise InputError(f"In the {role} rows: {error}") from error


def _checked(rows: Rows, needs_labels: bool) -> CheckedRows:
    features, y, groups = as_features(rows.X), rows.y, rows.sensitive_features
    size = features.shape[0]
    if isinstance(features, LazyRows):
        y = features.labels() if y is None else y
        groups = features.groups() if groups is None else groups
    labels = pd.Series(None, range(size), float) if y is None and not needs_labels else as_column(y, "y")
    attributes = Attributes.read(groups)
    ids = None if rows.clusters is False else rows.clusters
    parts = rows.X.values() if isinstance(rows.X, dict) else [rows.X]
    X = features if any(isinstance(part, pd.DataFrame | pd.Series) for part in parts) else range(size)
    check_rows_match(
        {"X": X, "y": y, "sensitive_features": attributes.rows, "sample_weight": rows.sample_weight, "clusters": ids}
    )
    weights = None if rows.sample_weight is None else as_weights(rows.sample_weight, size)
    clusters = rows.clusters if ids is None else as_column(ids, "clusters")
    offset = None if rows.offset is None else as_offset(rows.offset, size)
    if np.ndim(rows.offset):
        check_rows_match({"X": X, "y": y, "offset": rows.offset})
    return CheckedRows(features, labels, attributes, weights, clusters, offset)


def check_offsets(given: Mapping[str, CheckedRows], stated: Statements) -> None:
    """Refuse an offset that only some roles have, or that one has on another scale."""
    lacking = [role for role, rows in given.items() if rows.offset is None]
    if 0 < len(lacking) < len(given):
        role = lacking[0]
        argument = "offset=" if role == "training" else f"{role}=ff.Rows(X, y, sensitive_features, offset=...)"
        raise InputError(f"Some rows have an offset, and the {role} rows have none. Pass {argument}.")
    offsets = [rows.offset for rows in given.values() if rows.offset is not None]
    for offset in offsets[1:]:
        OffsetRange.of(offsets[0]).check(offset, stated)


def check_one_population(given: Mapping[str, CheckedRows]) -> None:
    """Refuse rows that certify, which come last, without the weights or the clusters that the other rows have."""
    *others, (role, rows) = given.items()
    for other, part in others:
        if rows.sample_weight is None and np.ptp(part.weights):
            raise InputError(
                f"The {other} rows have weights and the {role} rows have none, so it is unclear which population the "
                f"certificate is for. Pass {role}=ff.Rows(X, y, sensitive_features, sample_weight=...) with their "
                "weights, or with numpy.ones(len(X)) if they stand for the population as they are."
            )
        if rows.clusters is None and part.cluster_ids is not None:
            raise InputError(
                f"The {other} rows have clusters and the {role} rows have none. Pass {role}=ff.Rows(X, y, "
                "sensitive_features, clusters=...) with their ids, or with False if each is a cluster of its own."
            )
