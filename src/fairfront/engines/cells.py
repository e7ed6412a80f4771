"""From a frame to the cells that an audit measures, which stand for its rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import narwhals as nw
import numpy as np
import pandas as pd

from fairfront.auditing.persons import persons_of_cells
from fairfront.auditing.predictions import AuditedRows, Chunk
from fairfront.auditing.thresholds import cut_with_share_above, share_above
from fairfront.core.attributes import Attributes
from fairfront.core.coding import joint_codes
from fairfront.core.columns import BAD_COUNTS, BAD_WEIGHTS, without_chance_order
from fairfront.core.pools import LABEL, VALUE, Extent, Pool
from fairfront.core.summing import RowWeights
from fairfront.engines.bins import BinnedCells, ScoreBins, may_hide_gap, middles
from fairfront.engines.clusters import cluster_products
from fairfront.engines.frames import ROWS, Reduced, flag
from fairfront.engines.names import attribute_in
from fairfront.engines.period_keys import periods_from
from fairfront.engines.plan import COUNT_STATE, INVALID, LIKELIEST, PERIOD, WEIGHT_STATE, QueryPlan
from fairfront.errors import InputError

HAS_GROUP = "has_group"
_SIDE = "side"


def audited_cells(
    plan: QueryPlan, needs_cutoffs: bool, interpret: Callable[[pd.DataFrame, np.ndarray], pd.DataFrame] | None = None
) -> AuditedRows:
    """Sum the frame's rows in its engine.

    Args:
        needs_cutoffs: Refuse scores whose bins could hide a gap.
        interpret: Reads the words of a file. It is given one line for each cell, and how many rows each has.
    """
    plan.frame.require(plan.columns.names)
    cells = _summed(plan)
    if needs_cutoffs and VALUE in plan.numbers and may_hide_gap(cells.binned):
        raise InputError(
            "There are too many small groups, strata and periods to put their scores in order in the engine. Audit "
            'fewer at a time, or use constraints="mean_parity".'
        )
    table = cells.examples()
    return cells.rows(table if interpret is None else interpret(table, cells.table[ROWS].to_numpy(float)))


def counted_strata(plan: QueryPlan) -> pd.DataFrame:
    """One line for each combination of the plan's keys, with its `ROWS`, and whether it `HAS_GROUP`."""
    cells = _summed(plan)
    codings = [own.coding(plan.rules[name]) for name, own in cells.rows(cells.examples()).attributes.items()]
    return cells.table.assign(**{HAS_GROUP: np.all([own.patterns.known[own.pattern] for own in codings], axis=0)})


def _summed(plan: QueryPlan) -> "_Cells":
    if VALUE not in plan.numbers:
        return _Cells.of(plan, {}, {})
    ranges, rows = _ranges(plan)
    centres = {name: _centre(*ranges.get(name, (0, 0))) for name in plan.numbers}

    sides = {} if (threshold := _threshold(plan)) is None else {_SIDE: _side(plan, threshold)}
    bins: ScoreBins | None = ScoreBins.over(*ranges[VALUE], rows)
    while bins is not None:
        cells = _Cells.of(plan, sides | bins.keys(plan.numbers[VALUE]), centres)
        bins = bins.finer(cells.binned, share_above(plan.options.threshold))
    return cells


def _ranges(plan: QueryPlan) -> tuple[dict[str, tuple[float, float]], int]:
    """Those of the values and of any labels that are numbers, and how many rows there are."""
    columns = {VALUE: next(iter(plan.columns.scores.values()))}
    if LABEL in plan.numbers and plan.columns.label is not None:
        columns[LABEL] = plan.columns.label
    reduced: dict[str, Reduced] = {}
    for name in columns:
        number = plan.raw_numbers[name]
        reduced |= {f"{name}_low": Reduced(number, "min"), f"{name}_high": Reduced(number, "max")}
    found = plan.frame.only(list(set(columns.values()))).aggregate({}, reduced).iloc[0].astype(float)
    ranges = {name: (found[f"{name}_low"], found[f"{name}_high"]) for name in columns}
    if infinite := [columns[name] for name, own in ranges.items() if np.isinf(own).any()]:
        raise InputError(f"The column {infinite[0]!r} holds infinite values.")
    return ranges, int(found[ROWS])


def _centre(low: float, high: float) -> float:
    """Numbers that lie far from zero beside their range would lose their digits in a sum of squares."""
    nearest = float(np.clip(0, low, high))
    return nearest if abs(nearest) > high - low else 0.0


def _threshold(plan: QueryPlan) -> float | None:
    """Where the scores are cut, as their column would hold it. A quantile is not known yet."""
    if plan.is_regression or plan.columns.decision is not None or isinstance(plan.options.threshold, str):
        return None
    (score,) = plan.columns.scores.values()
    return plan.frame.as_stored(score, next(iter(plan.options.score_edges), 0.5))


def _side(plan: QueryPlan, threshold: float) -> nw.Expr:
    value = plan.numbers[VALUE]
    return value >= threshold if plan.options.inclusive else value > threshold


@dataclass(frozen=True)
class _Cells:
    plan: QueryPlan
    table: pd.DataFrame
    """The aggregate."""
    bin_keys: list[str]
    centres: Mapping[str, float]

    @classmethod
    def of(cls, plan: QueryPlan, bin_keys: dict[str, nw.Expr], centres: Mapping[str, float]) -> "_Cells":
        amounts = {plan.sum_name(term): plan.amount(term, centres) for term in plan.terms}
        reduced = plan.examples | {name: Reduced(amount) for name, amount in amounts.items() if amount is not None}
        for name, number in plan.numbers.items():
            reduced |= {f"{name}_low": Reduced(number, "min"), f"{name}_high": Reduced(number, "max")}
        table = plan.prepared.aggregate(plan.keys | bin_keys, reduced)
        if table.empty:
            raise InputError("The frame has no rows.")
        for key, refusal in ((WEIGHT_STATE, BAD_WEIGHTS), (COUNT_STATE, BAD_COUNTS)):
            if key in table and (table[key] == INVALID).any():
                raise InputError(refusal)
        if plan.period_key is not None:
            table[plan.period_key] = without_chance_order(table[plan.period_key])
        # An engine gives its groups in any order, and the result must not depend on that.
        order = np.lexsort([pd.factorize(table[key], sort=True)[0] for key in plan.keys | bin_keys])
        return cls(plan, table.iloc[order].reset_index(drop=True), list(bin_keys), centres)

    def _floats(self, name: str) -> np.ndarray:
        return np.asarray(self.table[name].to_numpy(float, na_value=np.nan))

    def _codes(self, keys: list[str]) -> np.ndarray:
        return joint_codes([self.table[key] for key in keys]) if keys else np.zeros(len(self.table), dtype=np.intp)

    @cached_property
    def pool(self) -> Pool:
        plan = self.plan
        counts = self._floats(WEIGHT_STATE) if WEIGHT_STATE in self.table else 1.0
        names = {term: plan.sum_name(term) for term in plan.terms}
        sums = {
            name: np.nan_to_num(self._floats(name if name in self.table else ROWS)) * counts
            for name in set(names.values())
        }
        extents = {
            name: Extent(centre, self._floats(f"{name}_low"), self._floats(f"{name}_high"))
            for name, centre in self.centres.items()
        }
        return Pool({term: sums[name] for term, name in names.items()}, extents, np.arange(len(self.table)))

    @cached_property
    def binned(self) -> BinnedCells:
        _, low, high = self.pool.extents[VALUE]
        period = self.plan.period_key
        return BinnedCells(
            bin=np.where(np.isnan(low), -1, self._codes(self.bin_keys)),
            last_key=self._floats(self.bin_keys[-1]),
            low=low,
            high=high,
            rows=self._floats(ROWS),
            weight=self.pool.sum(1),
            group=self._codes(self.plan.group_keys),
            period=self._codes([period] if period else []),
        )

    def examples(self) -> pd.DataFrame:
        """Under the frame's own names, a real value of each cell for each column that is read in Python."""
        plan = self.plan
        table = pd.DataFrame({column: self.table[plan.example_of(column)] for column in plan.edges}, self.table.index)
        narrow = [name for name, edges in plan.edges.items() if edges and plan.frame.schema[name] == nw.Float32]
        return table.astype(dict.fromkeys(narrow, np.float32))

    def rows(self, examples: pd.DataFrame) -> AuditedRows:
        plan, columns, pool = self.plan, self.plan.columns, self.pool
        scores = self._scores()
        if columns.cluster is not None:
            pool = self._with_clusters(pool, scores)

        attributes = {
            name: plan.chances[name].attribute(self._floats(plan.state_of(name)), pool)
            if name in plan.chances
            else attribute_in(examples, name, own)
            for name, own in columns.attributes.items()
        }
        rows = pool.sum(0)
        weights = RowWeights(rows, rows, rows, pool=pool)
        if columns.weight is not None:
            weights = replace(weights, weight=pool.sum(1), square=pool.sum(2))

        true_numbers = pool.extents[LABEL].low if LABEL in pool.extents else None  # the sums give all but its presence
        truth = None
        if columns.label is not None:
            truth = examples[columns.label] if true_numbers is None else pd.Series(true_numbers, name=columns.label)
        by = None
        if columns.by is not None:
            by = examples[columns.by] if columns.period is None else periods_from(self.table[PERIOD], columns.period)
        return AuditedRows(
            truth=truth,
            predicted=None if columns.decision is None else examples[columns.decision],
            attributes=Attributes(attributes),
            by=by,
            chunk=Chunk(None, weights, scores, true_numbers),
            score_columns=list(columns.scores),
            persons=None if columns.cluster is None else persons_of_cells(pool),
        )

    def _scores(self) -> np.ndarray | None:
        """Shape (cells, columns): scores that rank and decide each cell as its rows are."""
        if LIKELIEST in self.table:
            likeliest = self._floats(LIKELIEST)[:, None]
            return np.where(likeliest < 0, np.nan, likeliest == np.arange(len(self.plan.columns.scores)))
        if VALUE not in self.plan.numbers:
            return None
        values = middles(self.binned)
        for edge in self.plan.options.score_edges:
            values = np.where(values == _threshold(self.plan), edge, values)
        return values[:, None]

    def _with_clusters(self, pool: Pool, scores: np.ndarray | None) -> Pool:
        """A profile is told by the cells' keys, and by a score's side of the threshold."""
        plan, keys, table = self.plan, dict(self.plan.keys), self.table
        if VALUE in plan.numbers and scores is not None:
            threshold, values = _threshold(plan), pool.extents[VALUE].low
            if (share := share_above(plan.options.threshold)) is not None:
                threshold = cut_with_share_above(scores[:, 0], pool.sum(1), share)
            if threshold is None or np.isnan(threshold):
                threshold = float(np.finfo(float).max)
            keys[_SIDE] = nw.when(plan.numbers[VALUE].is_null()).then(-1).otherwise(flag(_side(plan, threshold)))
            is_above = values >= threshold if plan.options.inclusive else values > threshold
            table = table.assign(**{_SIDE: np.where(np.isnan(values), -1, is_above)})

        period = plan.period_key
        is_only_period = period == PERIOD or plan.columns.by not in replace(plan.columns, by=None).names
        shared = {name: key for name, key in keys.items() if name != period or not is_only_period}
        whole = cluster_products(plan, shared, None, table, pool, self.centres)
        by_period = None if period is None else cluster_products(plan, keys, period, table, pool, self.centres)
        return replace(pool, clusters=whole, clusters_by_period=by_period)
