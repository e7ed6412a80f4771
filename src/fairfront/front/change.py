"""How each model of a search differs from the first: who is decided otherwise, and what the difference reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairfront.auditing.audit import Audit
from fairfront.auditing.drivers import score_unit
from fairfront.core.columns import weight_below
from fairfront.core.decision import Decision, Threshold
from fairfront.core.moments import Moments
from fairfront.core.target import Binary, Categorical, Number
from fairfront.data.roles import Roles
from fairfront.data.rows import CodedRows, is_table, sample_rows, take
from fairfront.data.screening import PERSON_ID, ROW_ID
from fairfront.front.rules import rules_of

MOST_PROBED_COLUMNS = 200
_PROBE_ROWS = 4_000
_RULE_ROWS, _RULE_COLUMNS = 3_000, 10
"""They give the share explained to a few points, in a few milliseconds. Six rules name five columns at most."""


@dataclass(frozen=True)
class Change:
    """How a model differs from the one that it is compared with, on holdout rows."""

    before: Audit
    from_original: bool
    """Otherwise it is compared with the most accurate model of its search."""
    moves: Moments | None
    """With the decisions before in place of labels. None for a regression."""
    reliance: dict[str, float]
    """Each column's share in the difference of their scores."""
    proxy_auc: list[float]
    """For each group, how well that difference alone tells the group from the rest."""
    swaps: np.ndarray | None = None
    """For a binary label: groups and then everyone, by (gained, lost the positive decision), by (rows, labelled
    rows, rows with the positive label)."""
    rules: dict[str, Any] | None = None
    """`rules`, each with `words`, its `share` of the rows and the `shift` of their score; the share of the
    correction's variance that they have `explained`; and the `unit` of a shift. None where no rule explains any."""
    drivers: pd.DataFrame | None = None
    """What `drivers` gives for this model, once `Front.with_drivers` has been asked."""

    @property
    def baseline(self) -> str:
        return "the original model" if self.from_original else "the most accurate model trained with it"

    def swap_table(self) -> pd.DataFrame | None:
        if self.swaps is None:
            return None
        attributes = [part.comparison for part in self.before.one_per_attribute]
        names = [f"{c.attribute}: {g}" if len(attributes) > 1 else g for c in attributes for g in c.groups]
        rows, labelled, positive = self.swaps.T
        rates = positive / np.where(labelled > 0, labelled, np.nan)
        columns = {"gained": rows[0], "gained_label_rate": rates[0], "lost": rows[1], "lost_label_rate": rates[1]}
        table = pd.DataFrame(columns, pd.Index([*names, "(everyone)"], name="group"))
        return table.round({"gained": 0, "lost": 0}).astype({"gained": int, "lost": int})

    def explain(self) -> str:
        lines = [f"No simple rule describes how its scores differ from those of {self.baseline}."]
        if self.rules:
            lines = [
                f"These rules explain {self.rules['explained']:.0%} of how its scores differ from those of "
                f"{self.baseline}, in {self.rules['unit']}:",
                *(f"  {r['shift']:+.3g} where {r['words']} ({r['share']:.0%} of rows)" for r in self.rules["rules"]),
            ]
        if (swaps := self.swap_table()) is not None:
            lines.append(
                f"\nHoldout rows that gain or lose the decision {self.before.pos_label!r}, "
                f"and the share of them that have that label:\n{swaps.round(2).to_string(na_rep='-')}"
            )
        return "\n".join(lines)


def changes(
    score: Callable[[Any], np.ndarray],
    scores: np.ndarray,
    decisions: Sequence[Decision],
    first: int,
    before: Audit,
    from_original: bool,
    roles: Roles,
) -> list[Change]:
    """Each model's change from the `first`, whose audit is `before`. `score` gave `scores` for the holdout rows."""
    target = before.target
    rows, reliance = roles.holdout.coded_as(target), _reliance(score, roles.holdout, len(scores), first)
    decided = replace(rows, y=decisions[first].decide(scores[first]))
    # A model that moves its threshold has moved every score against it.
    cuts = np.array([decision.cut if isinstance(decision, Threshold) else 0.0 for decision in decisions])
    rules = _rules(scores, first, cuts - cuts[first], rows, _leaned_on(reliance, roles))
    return [
        Change(
            before,
            from_original,
            None if isinstance(target, Number) else decided.moments(decision.outcomes(z)),
            leans,
            _proxy_auc(z - scores[first], rows),
            _swaps(decided.y, decision.decide(z), rows, target.positive_code) if isinstance(target, Binary) else None,
            words,
        )
        for z, decision, leans, words in zip(scores, decisions, reliance, rules)
    ]


def _swaps(before: np.ndarray, after: np.ndarray, rows: CodedRows, positive: int) -> np.ndarray:
    changed = np.flatnonzero(before != after)
    groups, y, gained = rows.groups.take(changed), rows.y[changed], after[changed] == positive
    masks = [side & counted for side in (gained, ~gained) for counted in (True, y >= 0, y == positive)]
    sizes = [*np.transpose([groups.sizes(mask) for mask in masks]), np.sum(masks, axis=1)]
    return np.array(sizes, dtype=float).reshape(-1, 2, 3)


def _leaned_on(reliance: list[dict[str, float]], roles: Roles) -> list[str]:
    """The columns that rules may name: those that the corrections read most, and never an id."""
    ids = {str(name) for name, why in (roles.off_limits | roles.kept).items() if why in (ROW_ID, PERSON_ID)}
    most: dict[str, float] = {}
    for shares in reliance:
        most |= {name: share for name, share in shares.items() if name not in ids and share > most.get(name, 0)}
    return sorted(most, key=lambda name: -most[name])[:_RULE_COLUMNS]


def _rules(scores: np.ndarray, first: int, cuts: np.ndarray, rows: CodedRows, names: list[str]) -> list[Any]:
    if not names:
        return [None] * len(scores)
    chosen, target = np.random.default_rng(0).permutation(sample_rows(len(rows), _RULE_ROWS)), rows.target
    weights = rows.weights[chosen]
    if rows.clusters is not None:  # one row stands for each person
        _, own, person = np.unique(rows.clusters[chosen], return_index=True, return_inverse=True)
        chosen, weights = chosen[own], np.bincount(person, weights)
    corrections, output = scores[:, chosen] - scores[first, chosen] - cuts[:, None, None], 0
    code = None
    if isinstance(target, Binary):
        code = target.positive_code
        corrections *= 1 if code else -1
    elif isinstance(target, Categorical):  # the class that moves most against the others
        corrections -= corrections.mean(axis=2, keepdims=True)
        output = code = int(corrections.std(axis=1).sum(axis=0).argmax())
    table = pd.DataFrame(take(rows.X, chosen))
    table = table[[name for name in table.columns if str(name) in names]]
    table = table if isinstance(rows.X, pd.DataFrame) else table.add_prefix("column ")
    found = rules_of(table, corrections[..., output], weights)
    return [rules and rules | {"unit": score_unit(target, code)} for rules in found]


def _reliance(score: Callable[[Any], np.ndarray], rows: CodedRows, models: int, first: int) -> list[dict[str, float]]:
    """How much each model's difference from the first moves when one column is shuffled."""
    if not is_table(rows.X) or rows.X.shape[1] > MOST_PROBED_COLUMNS:
        return [{} for _ in range(models)]
    width = rows.X.shape[1]
    sample = pd.DataFrame(rows.sample(max(_PROBE_ROWS // (width + 1), 64)).X)
    own, shuffled = np.arange(len(sample)), np.random.default_rng(0).permutation(len(sample))
    # The sample as it is, then once for each column with that column shuffled.
    probe = pd.DataFrame(
        {
            name: column.array.take(np.concatenate([shuffled if copy == place else own for copy in range(-1, width)]))
            for place, (name, column) in enumerate(sample.items())
        }
    )
    scores = score(probe if isinstance(rows.X, pd.DataFrame) else probe.to_numpy(rows.X.dtype))
    corrections = (scores - scores[first]).reshape(len(scores), width + 1, -1)
    moved = np.abs(corrections[:, 1:] - corrections[:, :1]).mean(axis=2)
    return [
        {str(sample.columns[c]): float(row[c] / row.sum()) for c in np.argsort(-row) if row[c] > 1e-5} for row in moved
    ]


def _proxy_auc(correction: np.ndarray, rows: CodedRows) -> list[float]:
    stride = slice(None, None, len(rows) // 50_000 + 1)
    # A constant shift stands in for nothing, whatever its rounding.
    correction = correction[stride, correction[stride].std(axis=0).argmax()].round(5)
    order = np.argsort(correction)
    groups = rows.groups.take(stride).take(order)
    ranks, sizes = groups.sizes(weight_below(correction[order], np.ones(len(order)))), groups.sizes()
    with np.errstate(invalid="ignore", divide="ignore"):
        auc = (ranks - sizes**2 / 2) / (sizes * (len(order) - sizes))
    return np.maximum(auc, 1 - auc).tolist()
