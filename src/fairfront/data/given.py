"""One set of rows, as the user passes it."""

from typing import Any, NamedTuple

import pandas as pd

from fairfront.core.columns import as_column, as_weights, check_rows_match
from fairfront.core.groups import group_table, raw_groups
from fairfront.data.datasets import LazyRows
from fairfront.data.rows import as_features
from fairfront.errors import InputError


class Rows(NamedTuple):
    """A set of rows to pass as `validation` or `holdout`. A plain tuple in this order works too.

    Args:
        X: The features.
        y: The labels. None in a holdout whose criterion needs no label.
        sensitive_features: The groups.
        sample_weight: A weight for each row.
        clusters: The person, patient or account of each row. An id means the same cluster in every set of rows.

    Example:
        >>> applicants = ff.Rows(validation[0], None, validation[2])
        >>> front = ff.train(X, y, sensitive_features=sex, constraints="demographic_parity", holdout=applicants)
        >>> front.select(max_gap=0.2).audit.has_labels
        False
    """

    X: Any
    y: Any
    sensitive_features: Any
    sample_weight: Any = None
    clusters: Any = None


def checked(role: str, parts: Any) -> Rows:
    """The rows with features of a known form, labels and clusters as columns, and weights as an array."""
    if not isinstance(parts, tuple | list) or not 3 <= len(parts) <= len(Rows._fields):
        raise InputError(f"{role} must be (X, y, sensitive_features), or ff.Rows(...) to add weights or clusters.")
    X, y, groups, weights, clusters = Rows(*parts)
    try:
        features = as_features(X)
        size = features.shape[0]
        if isinstance(features, LazyRows):
            X = features
            y = features.labels() if y is None else y
            groups = features.groups() if groups is None else groups
        labels = pd.Series(None, range(size), float) if y is None and role == "holdout" else as_column(y, "y")
        group_table(groups)
        ids = None if clusters is False else clusters
        rows = X if isinstance(X, pd.DataFrame | pd.Series) else range(size)
        check_rows_match(X=rows, y=y, sensitive_features=raw_groups(groups), sample_weight=weights, clusters=ids)
        weights = None if weights is None else as_weights(weights, size)
        return Rows(features, labels, groups, weights, clusters if ids is None else as_column(ids, "clusters"))
    except InputError as error:
        if role == "training":
            raise
        raise InputError(f"In the {role} rows: {error}") from error


def check_one_population(given: dict[str, Rows]) -> None:
    """Refuse rows that certify without the weights or the clusters that the other rows have."""
    *others, (role, rows) = given.items()
    for other, part in others:
        if rows.sample_weight is None and part.sample_weight is not None and len(set(part.sample_weight)) > 1:
            raise InputError(
                f"The {other} rows have weights and the {role} rows have none, so it is unclear which population the "
                f"certificate is for. Pass {role}=ff.Rows(X, y, sensitive_features, sample_weight=...) with their "
                "weights, or with numpy.ones(len(X)) if they stand for the population as they are."
            )
        if rows.clusters is None and isinstance(part.clusters, pd.Series):
            raise InputError(
                f"The {other} rows have clusters and the {role} rows have none. Pass {role}=ff.Rows(X, y, "
                "sensitive_features, clusters=...) with their ids, or with False if each is a cluster of its own."
            )
