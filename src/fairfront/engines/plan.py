"""What an audit asks of an engine: the keys that tell cells apart, and the terms that are summed in each."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import combinations_with_replacement
from operator import mul, or_

import narwhals as nw
import numpy as np
import pandas as pd

from fairfront.auditing.predictions import LabelOptions
from fairfront.core.attributes import CellRules, Probabilities
from fairfront.core.grouping import Grouping
from fairfront.core.pools import LABEL, LOSS, VALUE, Factors, Term
from fairfront.core.target import Number
from fairfront.core.types import ColumnName
from fairfront.engines.chances import ChanceColumns
from fairfront.engines.frames import Frame, Reduced, flag
from fairfront.engines.names import NamedAttributes, attributes_in, columns_of
from fairfront.engines.period_keys import period_key, with_dates

PERIOD, WEIGHT_STATE, COUNT_STATE, LIKELIEST, NO_CLUSTER = "period", "weighs", "counts", "likeliest", "no_cluster"
_PREPARED = "fairfront_"
INVALID = -1
"""The state of a weight or a count that cannot be one."""


@dataclass(frozen=True)
class AuditColumns:
    """The names of one model's columns."""

    attributes: NamedAttributes
    label: str | None = None
    decision: str | None = None
    scores: Mapping[ColumnName, str] = field(default_factory=dict)
    """By class, if there are several. A regression's predicted numbers are its one score."""
    weight: str | None = None
    counts: str | None = None
    cluster: str | None = None
    by: str | None = None
    period: str | None = None
    """What the dates in `by` are cut into."""

    @property
    def names(self) -> list[str]:
        single = [self.label, self.decision, self.weight, self.counts, self.cluster, self.by]
        return list(dict.fromkeys([*filter(None, single), *self.scores.values(), *columns_of(self.attributes)]))


@dataclass(frozen=True)
class QueryPlan:
    frame: Frame
    columns: AuditColumns
    options: LabelOptions
    grouping: Grouping
    merges_gaps: bool = False
    """NaN and null get one key even without clusters, which takes some time."""

    @cached_property
    def rules(self) -> dict[ColumnName, CellRules]:
        """They depend on the columns' types alone."""
        schema = self.frame.schema
        empty = {name: pd.Series(dtype=float if schema[name].is_numeric() else object) for name in self.columns.names}
        return self.grouping.rules(attributes_in(pd.DataFrame(empty), self.columns.attributes))

    @property
    def is_regression(self) -> bool:
        return self.options.task == Number.task

    @cached_property
    def chances(self) -> dict[ColumnName, ChanceColumns]:
        return {
            name: ChanceColumns.of(self.frame, own.columns, self.rules[name], prefix=f"chance{place}")
            for place, (name, own) in enumerate(self.columns.attributes.items())
            if not isinstance(own, str) and isinstance(own.form, Probabilities)
        }

    @cached_property
    def edges(self) -> dict[str, list[float] | None]:
        """The columns whose cells are read in Python. Of a number with edges, all that matters is its side of each."""
        columns = self.columns
        asked: list[tuple[str | None, list[float] | None]] = [(columns.decision, None)]
        if not self.is_regression:
            cut = self.options.label_threshold
            asked.append((columns.label, None if cut is None else [cut]))
        if columns.period is None:
            asked.append((columns.by, None))
        for name, own in columns.attributes.items():
            if isinstance(own, str):
                bins = self.rules[name].bins
                asked.append((own, None if bins is None else list(map(float, bins))))
            elif not isinstance(own.form, Probabilities):  # a cell outside 0 to 1 is refused, so it gets its own side
                limits = [0.0, own.form.threshold, float(np.nextafter(np.float32(1), 2)), np.inf]
                asked += [(column, limits) for column in own.columns]

        edges: dict[str, list[float] | None] = {}
        for column, own_edges in asked:
            if column is not None:
                earlier = edges.get(column, [])
                is_cut = own_edges and earlier is not None and self.frame.schema[column].is_numeric()
                edges[column] = [*(earlier or []), *(own_edges or [])] if is_cut else None
        return edges

    def key_of(self, column: str) -> str:
        return f"key{list(self.edges).index(column)}"

    def example_of(self, column: str) -> str:
        """The aggregate's column that holds one of each cell's real values."""
        return self.key_of(column) + ("" if self.edges[column] is None else "_least")

    @property
    def examples(self) -> dict[str, Reduced]:
        cut = [column for column, edges in self.edges.items() if edges is not None]
        return {self.example_of(column): Reduced(self.frame.number(column), "min") for column in cut}

    def state_of(self, attribute: ColumnName) -> str:
        return f"state{list(self.chances).index(attribute)}"

    @property
    def group_keys(self) -> list[str]:
        in_groups = [name for name in columns_of(self.columns.attributes) if name in self.edges]
        return [*map(self.key_of, in_groups), *map(self.state_of, self.chances)]

    @property
    def period_key(self) -> str | None:
        if self.columns.by is None:
            return None
        return self.key_of(self.columns.by) if self.columns.period is None else PERIOD

    @cached_property
    def keys(self) -> dict[str, nw.Expr]:
        """All but those of the scores' bins."""
        frame, columns = self.frame, self.columns
        unknown = CellRules(self.grouping.unknown_spellings).unknown_numbers
        keys = {
            self.key_of(column): self._own_value(column) if edges is None else frame.side(column, edges, unknown)
            for column, edges in self.edges.items()
        }
        keys |= {self.state_of(name): own.state for name, own in self.chances.items()}
        if columns.by is not None and columns.period is not None:
            keys[PERIOD] = period_key(columns.period)
        if LABEL in self.numbers:
            keys[LABEL] = flag(~self.numbers[LABEL].is_null())
        if columns.weight is not None:
            keys[WEIGHT_STATE] = _state(frame.number(columns.weight))
        if columns.counts is not None:
            count = frame.number(columns.counts)
            keys[COUNT_STATE] = (
                nw.when(count.clip(0.0, 2.0**53).floor() == count).then(_state(count)).otherwise(INVALID)
            )
        if len(columns.scores) > 1:
            keys[LIKELIEST] = _likeliest([frame.number(name) for name in columns.scores.values()])
        if columns.cluster is not None:
            keys[NO_CLUSTER] = flag(frame.is_blank(columns.cluster))
        return keys

    def _own_value(self, column: str) -> nw.Expr:
        """Products of profiles are counted twice if an engine tells NaN from null, or -0.0 from 0.0."""
        if (self.merges_gaps or self.columns.cluster is not None) and self.frame.schema[column].is_float():
            return self.frame.without_nan(nw.col(column)) + 0
        return nw.col(column)

    @cached_property
    def numbers(self) -> dict[str, nw.Expr]:
        """The value, and for a regression with labels, the label and the loss. Each is null where it is missing."""
        return {name: nw.col(_PREPARED + name) for name in self.raw_numbers}

    @cached_property
    def prepared(self) -> Frame:
        """The frame, with the columns that `numbers` and `keys` read."""
        frame, columns = self.frame, self.columns
        if columns.by is not None and columns.period is not None:
            frame = with_dates(frame, columns.by)
        return frame.with_columns({_PREPARED + name: number for name, number in self.raw_numbers.items()})

    @cached_property
    def raw_numbers(self) -> dict[str, nw.Expr]:
        if len(self.columns.scores) != 1:
            return {}
        (score,) = self.columns.scores.values()
        numbers = {VALUE: self.frame.number(score)}
        if self.is_regression and self.columns.label is not None:
            numbers[LABEL] = self.frame.number(self.columns.label)
            error = numbers[VALUE] - numbers[LABEL]
            numbers[LOSS] = error * error
        return numbers

    @property
    def families(self) -> list[list[Factors]]:
        """The factors whose products are needed: none at all, and the probabilities of each attribute."""
        families: list[list[Factors]] = [[(name,) for name in own.factors] for own in self.chances.values()]
        return [[()], *families]

    def pairs(self) -> list[tuple[Factors, Factors]]:
        """Those whose products make up the variances."""
        pairs: list[tuple[Factors, Factors]] = []
        for family in self.families:
            pairs += combinations_with_replacement(sorted(family), 2)
            for number in [name for name in (VALUE, LOSS) if name in self.numbers]:
                pairs += combinations_with_replacement(sorted(family + [(*own, number) for own in family]), 2)
        return list(dict.fromkeys(pairs))

    @property
    def terms(self) -> list[Term]:
        terms = []
        for first, second in self.pairs():
            terms += [Term.of(1, *first), Term.of(1, *second), Term.of(2, *first, *second)]
        for family in self.families:
            for first, second in combinations_with_replacement(family, 2):
                terms += [Term.of(0, *second), Term.of(0, *first, *second), Term.of(1, *first, *second)]
        for name in self.numbers:
            terms += [Term.of(1, name), Term.of(1, name, name)]
        return list(dict.fromkeys(terms))

    def amount(self, term: Term, centres: Mapping[str, float]) -> nw.Expr | None:
        """What a row adds to a term's sum. It is null where a number is missing, and None is 1."""
        factors = {name: number - centres[name] if centres[name] else number for name, number in self.numbers.items()}
        for own in self.chances.values():
            factors |= own.factors
        parts = [factors[name] for name in term.factors]
        if self.columns.weight is not None:
            parts += [self.frame.number(self.columns.weight)] * term.power
        if self.columns.counts is not None:
            parts.append(self.frame.number(self.columns.counts))
        return reduce(mul, parts) if parts else None

    def sum_name(self, term: Term) -> str:
        """Without weights, their powers are all the same."""
        return "_".join([f"sum{term.power if self.columns.weight else 0}", *term.factors])


def _state(weight: nw.Expr) -> nw.Expr:
    """1 for a positive weight, and 0 for none."""
    is_valid = ~weight.is_null() & (weight >= 0) & (weight < np.inf)
    return nw.when(is_valid).then(flag(weight > 0)).otherwise(INVALID)


def _likeliest(scores: list[nw.Expr]) -> nw.Expr:
    """The position of the first highest score, or -1 if any is missing."""
    highest = reduce(nw.Expr.clip, scores)  # `max_horizontal` fails on a Dask index that repeats
    place = nw.lit(len(scores) - 1)
    for own in reversed(range(len(scores) - 1)):
        place = nw.when(scores[own] == highest).then(own).otherwise(place)
    return nw.when(reduce(or_, [score.is_null() for score in scores])).then(-1).otherwise(place)
