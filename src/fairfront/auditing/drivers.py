"""Each feature's part in the difference between groups' mean scores (Lundberg, 2020).

A row's contributions sum to its score less a constant, so their means over two groups differ by the groups'
difference. Where only a sample of rows is explained, each feature's mean is regressed onto the mean score of all
the rows, which removes the sample's error in the total.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairfront.core.columns import as_weights, check_rows_match
from fairfront.core.constraints import Comparison, Constraint
from fairfront.core.groups import Grouping, raw_groups
from fairfront.core.policy import read_policy
from fairfront.core.target import Binary, Categorical, Number, Target
from fairfront.data.rows import as_features, take
from fairfront.errors import InputError, check_count
from fairfront.models import contributions
from fairfront.models.predictor import Predictor

MOST_ROWS = 20_000
"""A booster explains these in seconds, and a driver is then sure to about a hundredth of its spread over rows."""
FULL_WIDTH, FEWEST_SHARE = 5, 1 / 40
"""A model without contributions scores two rows for each column of each row, so past this many columns it
explains fewer rows, down to this share of them."""


class MeanParts(NamedTuple):
    """Groups by outputs by `names`. Between two groups, they sum to the difference in mean score."""

    values: np.ndarray
    names: list[Any]
    exact: bool
    """They are the model's own contributions, and not sampled ones."""
    rows: int


def mean_parts(
    predictor: Predictor, X: Any, members: np.ndarray, pattern: np.ndarray, weights: np.ndarray, most: int, seed: int
) -> MeanParts:
    """`members` says what each pattern of rows counts for in each group. Every group must have weight."""
    X = contributions.as_read(predictor, X)
    names, scores = contributions.column_names(predictor, X), contributions.centred(predictor.scores(X))
    random = np.random.default_rng(seed)
    shares = members / (np.bincount(pattern, weights, len(members)) @ members)
    means = np.transpose([np.bincount(pattern, weights * z, len(members)) @ shares for z in scores.T])
    # A row matters as much as it counts in its smallest group. In order of score, a sample covers each group evenly.
    order = np.lexsort((scores[:, 0], pattern if len(members) < len(pattern) else members.argmax(axis=1)[pattern]))
    importance = (weights * np.abs(shares).max(axis=1)[pattern])[order]

    def sample(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows, the weight that each stands for, and how many of `size` draws it deserves."""
        due = size * importance / importance.sum()
        chance = np.minimum(due, 1) if np.count_nonzero(due) > size else (due > 0) * 1.0
        kept = np.flatnonzero(_systematic(chance, random))
        return order[kept], weights[order[kept]] / chance[kept], due[kept]

    try:
        rows, mass, _ = sample(most)
        parts = contributions.exact(predictor, take(X, rows), scores[rows])
        values, exact = _adjusted(parts, members, pattern[rows], mass, means), True
    except contributions.NotExact:
        rows, mass, due = sample(int(most * np.clip(FULL_WIDTH / len(names), FEWEST_SHARE, 1)))
        drawn = _systematic(contributions.BACKGROUNDS * weights[order] / weights.sum(), random)
        background = take(X, random.permutation(order.repeat(drawn)))
        repeats = 2 * due.round().clip(min=1).astype(int)
        parts = contributions.sampled(predictor, take(X, rows), scores[rows], repeats, background, random)
        values, exact = _adjusted(parts, members, pattern[rows], mass, means), False
    if not np.ptp(values.sum(axis=2) - means, axis=0).max() <= contributions.AGREEMENT * np.abs(scores).max():
        raise InputError("The drivers do not sum to the groups' differences. Explain more rows, with max_rows=.")
    return MeanParts(values, names, exact, len(rows))


def _systematic(due: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """How often each row is drawn, at even steps along them."""
    return np.diff(np.floor(np.r_[0, np.cumsum(due)] + random.random())).astype(int)


def _adjusted(
    chunks: Iterator[np.ndarray], members: np.ndarray, pattern: np.ndarray, mass: np.ndarray, means: np.ndarray
) -> np.ndarray:
    """The groups' mean parts, each moved along its slope in the rows' totals until they sum to `means`."""
    members = np.column_stack([members, np.ones(len(members))])
    totals, start = np.bincount(pattern, mass, len(members)) @ members, 0
    if not totals.all():
        raise InputError("There are too many groups for so few rows. Explain more rows, with max_rows=.")
    sums: Any = 0.0
    products: Any = 0.0
    for parts in chunks:
        rows = slice(start, start := start + len(parts))
        shares = members[pattern[rows]] * mass[rows, None] / totals
        sums += np.tensordot(shares, parts, (0, 0))
        products += np.einsum("no,noc->oc", shares[:, -1:] * parts.sum(axis=2), parts)
    overall = sums[-1].sum(axis=1, keepdims=True)
    covariance = products - overall * sums[-1]
    variance = covariance.sum(axis=1, keepdims=True)
    missed = means - sums[:-1].sum(axis=2)
    slopes = covariance / np.where(variance > 1e-12 * overall**2, variance, np.inf)
    return sums[:-1] + (missed - missed.mean(axis=0))[..., None] * slopes


def drivers_table(
    predictor: Predictor,
    X: Any,
    sensitive_features: Any,
    reference: Any = None,
    sample_weight: Any = None,
    pos_label: Any = None,
    max_rows: int = MOST_ROWS,
    seed: int = 0,
    **grouping: Any,
) -> pd.DataFrame:
    """`drivers`, of a predictor."""
    check_count("max_rows", max_rows, least=100)
    X, target = as_features(X), predictor.target
    rows = X if isinstance(X, pd.DataFrame | pd.Series) else range(X.shape[0])
    check_rows_match(X=rows, sensitive_features=raw_groups(sensitive_features), sample_weight=sample_weight)
    if pos_label is not None and not isinstance(target, Binary):
        raise InputError("Only a binary classifier takes pos_label=. Leave that out.")
    if predictor.schema:
        predictor.schema.check(X)
    weights, asked = as_weights(sample_weight, len(rows)), Constraint("mean_parity", reference=reference)
    (groups,), (comparison,), notes = read_policy([asked], Grouping(**grouping), sensitive_features, weights > 0)
    members, pattern = groups.members.astype(float), groups.pattern
    if groups.chances is not None:
        members, pattern = groups.estimators(groups.chances, weights), np.arange(len(weights))
    found = mean_parts(predictor, X, members, pattern, weights, max_rows, seed)
    references = _references(comparison, groups.sizes(weights))
    code = 1 if pos_label is None else target.code(pos_label, "pos_label")
    values = (found.values - found.values[references]) * (1 if code else -1) + 0.0
    columns, outputs = pd.Index(groups.names, name="group"), values.shape[1]
    if outputs > 1:
        columns = pd.MultiIndex.from_product([target.classes, columns], names=["class", "group"])
    table = pd.DataFrame(values.T.reshape(len(found.names), -1), pd.Index(found.names, name="feature"), columns)
    if isinstance(X, pd.DataFrame):  # a column that the model does not read has no part
        table = table.reindex(X.columns, fill_value=0.0)
    table.attrs = {
        "reference": groups.names[references[0]],
        "unit": score_unit(target, code if outputs == 1 else None),
        "contributions": "exact" if found.exact else "sampled",
        "rows": found.rows,
        "sizes": groups.sizes(weights > 0).round().tolist(),
        "notes": notes,
    }
    return table.rename_axis("feature")


def _references(comparison: Comparison, sizes: np.ndarray) -> np.ndarray:
    """For each group, the one that it is compared with. Groups that are known as chances have two estimates."""
    places = np.array(comparison.places)
    chosen = sizes[places[0]].argmax() if comparison.reference is None else comparison.reference
    return places[:, chosen].repeat(places.shape[1])


def score_unit(target: Target, code: int | None) -> str:
    """Of the score for the class with this code, or for each class."""
    if not isinstance(target, Categorical):
        return "the log of the prediction" if isinstance(target, Number) and target.log_link else "the label's unit"
    label = "each class" if code is None else repr(target.classes[code])
    return f"log-odds of {label}" + ("" if isinstance(target, Binary) else " against the average class")
