"""How each model of a search differs from the first: who is decided otherwise, and what the difference reads."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from fairfront.auditing.drivers import score_unit
from fairfront.auditing.measurement import Measurement
from fairfront.core.columns import weight_below
from fairfront.core.decision import Decision, Threshold
from fairfront.core.joint_groups import JointGroups
from fairfront.core.target import Binary
from fairfront.core.types import Json
from fairfront.data.checks.columns import PERSON_ID, ROW_ID
from fairfront.data.roles import Roles
from fairfront.data.rows import CodedRows, Features, is_table, sample_rows, take
from fairfront.front.rules import rules_of

MOST_PROBED_COLUMNS = 200
_PROBE_ROWS, _LEAST_PROBED = 2_000, 64
"""Rows that are scored to find what a correction reads, in all and at least for each column. They rank the columns."""
_RULE_ROWS, _RULE_COLUMNS = 3_000, 10
"""They give the share explained to a few points, in a few milliseconds. Six rules name five columns at most."""
_PROXY_ROWS = 50_000
"""They give an AUC to about three digits."""
_ROUNDING = 1e-5
"""A smaller change of a score is float32's rounding."""


@dataclass(frozen=True)
class Change:
    """How a model differs from the one that it is compared with, on holdout rows.

    Groups are the columns of all the policy's partitions side by side, and then everyone.
    """

    before: Measurement
    from_original: bool
    """Otherwise it is compared with the most accurate model of its search."""
    moves: np.ndarray | None
    """Shape (outcomes, groups, 2): the rows that gain and that lose each outcome. None for a regression."""
    reliance: dict[str, float]
    """Each column's share in the difference of their scores."""
    proxy_auc: list[float]
    """For each group, how well that difference alone tells the group from the rest."""
    swaps: np.ndarray | None = None
    """For a binary label, shape (groups, 2, 3): of those who gain and those who lose the positive decision, the rows,
    the labelled rows, and the rows with the positive label."""
    rules: Json | None = None
    """`rules`, each with `words`, its `share` of the rows and the `shift` of their score; the share of the
    correction's variance that they have `explained`; and the `unit` of a shift. None where no rule explains any."""
    drivers: pd.DataFrame | None = None
    """What `drivers` gives for this model, once `Front.with_drivers` has been asked."""
    transitions: np.ndarray | None = None
    """For several classes, shape (classes, classes): the rows that move from each class to each other."""


def changes(
    score: Callable[[Features], np.ndarray],
    scores: np.ndarray,
    decisions: Sequence[Decision],
    first: int,
    before: Measurement,
    from_original: bool,
    roles: Roles,
) -> list[Change]:
    """Each model's change from the `first`, whose audit is `before`. `score` gave `scores` for the holdout rows."""
    target = before.target
    rows = roles.holdout.coded_as(target)
    reliance = _reliance(score, rows, len(scores), first)
    # A model that moves its threshold has moved every score against it.
    cuts = np.array([decision.cut if isinstance(decision, Threshold) else 0.0 for decision in decisions])
    rules = _rules(scores, first, cuts - cuts[first], rows, _most_read(reliance, roles))
    old = decisions[first].decide(scores[first])
    sampled = slice(None, None, len(rows) // _PROXY_ROWS + 1)
    sampled_groups = rows.groups.take(sampled)
    found = []
    for place, decision in enumerate(decisions):
        new = decision.decide(scores[place]) if target.has_decisions else old
        moves = _moves(old, new, rows) if target.has_decisions else None
        swaps = _swaps(old, new, rows, target.positive_code) if isinstance(target, Binary) else None
        proxy_auc = _proxy_auc(scores[place, sampled] - scores[first, sampled], sampled_groups, rows.weights[sampled])
        transitions = _transitions(old, new, target.outputs) if target.outputs > 1 else None
        found.append(
            Change(before, from_original, moves, reliance[place], proxy_auc, swaps, rules[place], None, transitions)
        )
    return found


def _counts(rows: CodedRows, chosen: np.ndarray, masks: Sequence[np.ndarray]) -> np.ndarray:
    """Shape (groups, masks): how many of the `chosen` rows are in each mask."""
    groups = rows.groups.take(chosen)
    return np.column_stack([np.append(groups.sizes(mask), mask.sum()) for mask in masks]).astype(float)


def _moves(old: np.ndarray, new: np.ndarray, rows: CodedRows) -> np.ndarray:
    target, changed = rows.target, np.flatnonzero(old != new)
    codes = [target.positive_code] if isinstance(target, Binary) else range(len(target.classes))
    return np.array([_counts(rows, changed, [new[changed] == code, old[changed] == code]) for code in codes])


def _transitions(old: np.ndarray, new: np.ndarray, classes: int) -> np.ndarray:
    changed = old != new
    pairs = old[changed].astype(np.intp) * classes + new[changed]
    return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)


def _swaps(old: np.ndarray, new: np.ndarray, rows: CodedRows, positive: int) -> np.ndarray:
    changed = np.flatnonzero(old != new)
    y, gained = rows.y[changed], new[changed] == positive
    masks = [side & counted for side in (gained, ~gained) for counted in (True, y >= 0, y == positive)]
    return _counts(rows, changed, masks).reshape(-1, 2, 3)


def _most_read(reliance: list[dict[str, float]], roles: Roles) -> list[str]:
    """The columns that rules may name: those that the corrections read most, and never an id."""
    ids = {str(name) for name, why in (roles.off_limits | roles.kept).items() if why in (ROW_ID, PERSON_ID)}
    most: dict[str, float] = {}
    for shares in reliance:
        for name, share in shares.items():
            if name not in ids:
                most[name] = max(share, most.get(name, 0))
    return sorted(most, key=lambda name: -most[name])[:_RULE_COLUMNS]


def _rules(scores: np.ndarray, first: int, cuts: np.ndarray, rows: CodedRows, names: list[str]) -> list[Json | None]:
    if not names:
        return [None] * len(scores)
    target = rows.target
    chosen = np.random.default_rng(0).permutation(sample_rows(len(rows), _RULE_ROWS))
    weights = rows.weights[chosen]
    if rows.clusters is not None:  # one row stands for each person
        _, own, person = np.unique(rows.clusters[chosen], return_index=True, return_inverse=True)
        chosen, weights = chosen[own], np.bincount(person, weights)

    corrections = scores[:, chosen] - scores[first, chosen] - cuts[:, None, None]
    output, code = 0, None
    if isinstance(target, Binary):
        code = target.positive_code
        corrections *= 1 if code else -1
    elif target.outputs > 1:  # the rules are of the class that moves most against the others
        corrections -= corrections.mean(axis=2, keepdims=True)
        output = code = int(corrections.std(axis=1).sum(axis=0).argmax())

    table = pd.DataFrame(take(rows.X, chosen))
    table = table[[name for name in table.columns if str(name) in names]]
    if not isinstance(rows.X, pd.DataFrame):
        table = table.add_prefix("column ")
    unit = score_unit(target, code)
    found = rules_of(table, corrections[..., output], weights)
    return [
        None if rules is None else {**asdict(rules), "unit": unit, "from_thresholds": bool(cut)}
        for rules, cut in zip(found, cuts.round(6))
    ]


def _reliance(
    score: Callable[[Features], np.ndarray], rows: CodedRows, models: int, first: int
) -> list[dict[str, float]]:
    """How much each model's difference from the first moves when one column is shuffled."""
    if not is_table(rows.X) or rows.X.shape[1] > MOST_PROBED_COLUMNS:
        return [{} for _ in range(models)]
    width = rows.X.shape[1]
    sample = pd.DataFrame(rows.sample(max(_PROBE_ROWS // (width + 1), _LEAST_PROBED)).X)
    in_order = np.arange(len(sample))
    shuffled = np.random.default_rng(0).permutation(len(sample))
    probe = {}
    for place, (name, column) in enumerate(sample.items()):
        # The probe is the sample as it is, and then once for each column with that column shuffled.
        copies = [shuffled if copy == place else in_order for copy in range(-1, width)]
        probe[name] = column.array.take(np.concatenate(copies))
    table = pd.DataFrame(probe)
    scores = score(table.to_numpy(rows.X.dtype) if isinstance(rows.X, np.ndarray) else table)
    corrections = (scores - scores[first]).reshape(len(scores), width + 1, -1)
    reliance = []
    for moved in np.abs(corrections[:, 1:] - corrections[:, :1]).mean(axis=2):
        read = [column for column in np.argsort(-moved) if moved[column] > _ROUNDING]
        reliance.append({str(sample.columns[column]): float(moved[column] / moved.sum()) for column in read})
    return reliance


def _proxy_auc(correction: np.ndarray, groups: JointGroups, weights: np.ndarray) -> list[float]:
    """Each group against the other rows that have a group, since a blank does not mean "no"."""
    widest_output = correction.std(axis=0).argmax()
    correction = correction[:, widest_output].round(5)  # so that a constant shift tells nothing
    order = np.argsort(correction)
    aucs = []
    for part in groups.take(order).parts:
        known = weights[order] * part.patterns.known[part.pattern]
        rank_sums = part.sizes(known * weight_below(correction[order], known))
        sizes = part.sizes(known)
        others = known.sum() - sizes
        with np.errstate(invalid="ignore", divide="ignore"):
            auc = np.where(np.isclose(sizes, known.sum()), np.nan, (rank_sums - sizes**2 / 2) / (sizes * others))
        aucs.append(np.tile(np.maximum(auc, 1 - auc), part.partition.estimators))
    return np.concatenate(aucs).tolist()
