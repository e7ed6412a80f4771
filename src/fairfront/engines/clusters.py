"""The products of each cluster's sums: a second `GROUP BY`, over the first joined to itself."""

from collections.abc import Mapping

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from fairfront.core.coding import joint_codes
from fairfront.core.columns import COUNT_WITHOUT_CLUSTER, WHOLE_AS_FLOAT
from fairfront.core.pools import ClusterProducts, Factors, Pool, Term
from fairfront.engines.frames import ROWS, Reduced, bounded, grouped
from fairfront.engines.plan import NO_CLUSTER, QueryPlan
from fairfront.errors import InputError

_CLUSTER, _LINES, _MOST = "cluster", "lines", "most"
_OTHER = "_other"


def cluster_products(
    plan: QueryPlan,
    keys: Mapping[str, nw.Expr],
    within: str | None,
    cells: pd.DataFrame,
    pool: Pool,
    centres: Mapping[str, float],
) -> ClusterProducts:
    """Sum the products for each pair of profiles.

    Args:
        keys: Those of a profile, which `cells` has too.
        within: The key of the periods, if a cluster's rows in each are to be taken apart.
    """
    found = _by_pair(plan, keys, within, centres)
    others = [name if name == within else name + _OTHER for name in keys]
    stacked = [
        pd.concat([column.astype(object) for column in (cells[name], found[name], found[other])], ignore_index=True)
        for name, other in zip(keys, others)
    ]
    codes = joint_codes(stacked)
    profile, first, second = np.split(codes, [len(cells), len(cells) + len(found)])
    profiles = int(codes.max()) + 1

    is_alone = cells[NO_CLUSTER].to_numpy(float) == 1  # a row with no id is a cluster of its own
    if (pool.sum(0) > cells[ROWS].to_numpy(float))[is_alone].any():
        raise InputError(COUNT_WITHOUT_CLUSTER)
    is_own = first == second

    def by_pair(name: str, of_rows: np.ndarray) -> sparse.csr_array:
        of_clusters = sparse.csr_array(
            (found[name].to_numpy(float, na_value=0.0), (first, second)), shape=(profiles, profiles)
        )
        return (of_clusters + sparse.diags_array(np.bincount(profile, of_rows * is_alone, profiles))).tocsr()

    lines = cells[ROWS].to_numpy(float)
    if (by_pair(_LINES, lines).diagonal() != np.bincount(profile, lines, profiles)).any():
        raise InputError("The frame's rows changed while they were read. Cache it, or audit a snapshot.")
    products = {pair: by_pair(_product_name(*pair), pool.sum(2, *pair[0], *pair[1])) for pair in plan.pairs()}
    most_rows = np.ones(profiles)
    most_rows[first[is_own]] = found[_MOST].to_numpy(float)[is_own]
    return ClusterProducts(profile, products, by_pair(ROWS, lines), most_rows)


def _product_name(first: Factors, second: Factors) -> str:
    return "_".join([*first, "times", *second])


def _ids(plan: QueryPlan) -> nw.Expr:
    assert plan.columns.cluster is not None
    ids = nw.col(plan.columns.cluster)
    if plan.frame.schema[plan.columns.cluster] != nw.String:
        return ids
    return nw.when(ids.str.contains(WHOLE_AS_FLOAT)).then(ids.str.replace_all(".0", "", literal=True)).otherwise(ids)


def _by_pair(
    plan: QueryPlan, keys: Mapping[str, nw.Expr], within: str | None, centres: Mapping[str, float]
) -> pd.DataFrame:
    terms = {own: Term.of(1, *own) for pair in plan.pairs() for own in pair}
    amounts = {plan.sum_name(term): plan.amount(term, centres) for term in (*terms.values(), Term.of(0))}
    reduced = {name: Reduced(amount) for name, amount in amounts.items() if amount is not None}

    def total(term: Term, suffix: str = "") -> nw.Expr:
        name = plan.sum_name(term)
        return nw.col((name if name in reduced else ROWS) + suffix).cast(nw.Float64)

    by_cluster = grouped(plan.prepared.query, {_CLUSTER: _ids(plan), **keys}, reduced)
    by_cluster = by_cluster.filter(nw.col(NO_CLUSTER) == 0)
    on = [_CLUSTER] if within is None else [_CLUSTER, within]
    renamed = {name: name + _OTHER for name in (*keys, *reduced, ROWS) if name not in on}
    pairs = by_cluster.join(by_cluster.rename(renamed), on=on)

    products = {_product_name(a, b): Reduced(total(terms[a]) * total(terms[b], _OTHER)) for a, b in plan.pairs()}
    products |= {_LINES: Reduced(nw.col(ROWS).cast(nw.Float64)), _MOST: Reduced(total(Term.of(0)), "max")}
    both = [*keys, *(renamed[name] for name in keys if name in renamed)]
    return bounded(grouped(pairs, {name: nw.col(name) for name in both}, products))
