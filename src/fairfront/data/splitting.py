"""Splitting rows into roles or folds."""

from collections.abc import Sequence

import numpy as np

from fairfront.data.rows import CodedRows
from fairfront.errors import InputError

FOLDS = 4
"""In cross-fitting. Each fold's model has three quarters of the rows, which is near enough to the whole."""


def split(rows: CodedRows, shares: Sequence[float], seed: int) -> list[CodedRows]:
    """Split at random, stratified by label and group, and keep each cluster whole. Strata of one row are fine.

    Clusters are shuffled within the strata of their first rows and dealt out in turn.

    Args:
        rows: The rows to split.
        shares: The relative size of each part. Each is rounded to a multiple of the smallest.
        seed: The seed of the shuffle.
    """
    stratum = (rows.levels.astype(np.intp) + 1) * rows.groups.pattern_count + rows.groups.pattern
    cluster_of_row = None
    if rows.clusters is not None:
        _, first_rows, cluster_of_row = np.unique(rows.clusters, return_index=True, return_inverse=True)
        stratum = stratum[first_rows]
    cluster_count = len(stratum)

    turns_of_part = np.round(np.array(shares) / min(shares)).astype(int)
    turns = np.repeat(np.arange(len(shares)), turns_of_part)  # one round of the deal, such as [0, 0, 0, 1]
    if cluster_count < len(turns):
        raise InputError(f"The rows form {cluster_count} clusters, and it takes {len(turns)} to split them by role.")

    shuffled = np.random.default_rng(seed).permutation(cluster_count)
    stratum = stratum.astype(np.min_scalar_type(stratum.max()))  # small integers sort in linear time
    dealing_order = shuffled[np.argsort(stratum[shuffled], kind="stable")]
    part = np.empty(cluster_count, dtype=np.intp)
    part[dealing_order] = turns[np.arange(cluster_count) % len(turns)]
    part_of_row = part if cluster_of_row is None else part[cluster_of_row]
    return [rows.take(np.flatnonzero(part_of_row == place)) for place in range(len(shares))]
