"""Drawing the rows of a search in the engine.

A stratum is a group and a label. A small one is kept whole, and a large one is sampled, with weights that undo it. One
hash of each row or cluster decides both its role and whether it is drawn, so no row can be in two roles.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import pairwise
from math import ceil
from operator import and_
from typing import NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd
from scipy.special import ndtri

from fairfront.engines.cells import HAS_GROUP
from fairfront.engines.frames import ROWS, Frame, Reduced, collected
from fairfront.engines.hashing import with_uniform

MARGIN = 0.002
ROWS_FOR_MARGIN = ceil((ndtri(0.95) / MARGIN) ** 2 / 2 * 1.02)
"""In each of two groups, they give a gap that margin at 95%, whatever its rates. A sample may fall 2% short."""
_MOST_SAMPLED_STRATA = 50
"""Each is a branch of an expression. The rest share one chance."""
_DRAW, _OF_CLUSTER, _CHANCE = "fairfront_draw", "fairfront_of_cluster", "fairfront_chance"


class Quota(NamedTuple):
    """What one role takes of a frame."""

    share: float
    """Of all the rows, which it draws from."""
    most_rows: int
    most_of_stratum: int
    strata: Sequence[str]
    """The keys that form them."""


class Drawn(NamedTuple):
    table: pd.DataFrame
    weights: np.ndarray
    """One over each row's chance, with a mean of 1."""
    thinning: float
    """The most of them, before they were given that mean."""


def draw(
    frame: Frame,
    names: Sequence[str],
    keys: Mapping[str, nw.Expr],
    counts: pd.DataFrame,
    quotas: Sequence[Quota],
    cluster: str | None,
    seed: int,
) -> list[Drawn]:
    """Each quota's rows, with the columns in `names`. `counts` is what `counted_strata` gives for these `keys`."""
    ends = np.cumsum([0, *(quota.share for quota in quotas)]).tolist()
    query = with_uniform(frame.query.select(*names), _DRAW, None, seed)
    if cluster is not None:
        is_coded = frame.schema[cluster] in (nw.Categorical, nw.Enum)
        ids = nw.col(cluster).cast(nw.String) if is_coded else nw.col(cluster)
        by_cluster = nw.when(frame.is_blank(cluster)).then(nw.col(_DRAW)).otherwise(nw.col(_OF_CLUSTER))
        query = with_uniform(query, _OF_CLUSTER, ids, seed).with_columns(by_cluster.alias(_DRAW))

    def of_role(each: Sequence[nw.Expr | float]) -> nw.Expr:
        expression = nw.lit(0.0)
        for end, own in reversed(list(zip(ends[1:], each))):
            expression = nw.when(nw.col(_DRAW) < end).then(own).otherwise(expression)
        return expression

    query = query.with_columns(of_role([_chance(keys, counts, quota) for quota in quotas]).alias(_CHANCE))
    if cluster is not None:  # a cluster has the chance of its rarest row, and all have less if that gives too many
        query = query.with_columns(nw.col(_CHANCE).max().over(_DRAW))
        expected = Frame(query).aggregate({"role": of_role(range(len(quotas)))}, {"drawn": Reduced(nw.col(_CHANCE))})
        by_role = dict(zip(expected.role, expected.drawn))
        factors = [min(quota.most_rows / by_role.get(role, 1), 1.0) for role, quota in enumerate(quotas)]
        query = query.with_columns(nw.col(_CHANCE) * of_role(factors))

    place = (nw.col(_DRAW) - of_role(ends[:-1])) / of_role([quota.share for quota in quotas])
    table = collected(query.filter(place < nw.col(_CHANCE)).select(*names, _DRAW, _CHANCE))
    table = table.sort_values(_DRAW, kind="stable", ignore_index=True)
    drawn = []
    for start, stop in pairwise(ends):
        own = table[table[_DRAW].between(start, stop, inclusive="left")].reset_index(drop=True)
        weights = 1 / own[_CHANCE].to_numpy(float)
        drawn.append(Drawn(own[list(names)], weights * len(weights) / (weights.sum() or 1), weights.max(initial=1)))
    return drawn


def _chance(keys: Mapping[str, nw.Expr], counts: pd.DataFrame, quota: Quota) -> nw.Expr:
    """Of being drawn, for a row in the role's share."""
    strata = counts.groupby([*quota.strata, HAS_GROUP], dropna=False, observed=True)[ROWS].sum().reset_index()
    strata = strata.assign(size=strata[ROWS] * quota.share).sort_values("size", ascending=False)
    listed, rest = strata[:_MOST_SAMPLED_STRATA], strata[_MOST_SAMPLED_STRATA:]["size"].sum()
    sizes = np.append(listed["size"], rest)
    most = min(_level(sizes, quota.most_rows), quota.most_of_stratum)

    # Rows in no group get the least chance, so that their share of the sample is no more than their true one.
    least = min(most / sizes.max(), 1.0)
    chance = nw.lit(min(most / rest, 1.0) if rest else 1.0)
    for stratum in listed.to_dict("records"):
        is_in = reduce(and_, [_equals(keys[name], stratum[name]) for name in quota.strata])
        own = min(most / stratum["size"], 1.0) if stratum[HAS_GROUP] else least
        if own < 1 or rest > most:
            chance = nw.when(is_in).then(own).otherwise(chance)
    return chance


def _equals(key: nw.Expr, value: object) -> nw.Expr:
    return key.is_null() if pd.isna(value) else key == value


def _level(sizes: np.ndarray, total: float) -> float:
    """The most that each may have, for all together to have that total."""
    rising = np.sort(sizes)
    levels = (total - (np.cumsum(rising) - rising)) / np.arange(len(rising), 0, -1)
    return float(levels[levels < rising][0]) if (levels < rising).any() else np.inf
