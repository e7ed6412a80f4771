"""Each feature's part in the difference between groups' mean scores (Lundberg, 2020).

A row's contributions sum to its score less a constant, so their means over two groups differ by the groups'
difference. Where only a sample of rows is explained, each feature's mean is regressed onto the mean score of all
the rows, which removes the sample's error in the total.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairfront.core.attributes import Attributes
from fairfront.core.columns import as_weights, check_rows_match
from fairfront.core.constraints import Constraint
from fairfront.core.findings import Statements, refuse_stated_copies
from fairfront.core.grouping import Grouping
from fairfront.core.groups import Groups
from fairfront.core.links import Link
from fairfront.core.policy import Comparison, read_policy
from fairfront.core.target import Binary, Number, Target
from fairfront.core.types import ColumnLike, ColumnName, FeaturesLike, GroupsLike, Label
from fairfront.data.rows import Features, as_features, take
from fairfront.errors import InputError, check_count
from fairfront.models import contributions
from fairfront.models.predictor import Predictor

MOST_ROWS = 20_000
"""A booster explains these in seconds, and a driver is then sure to about a hundredth of its spread over rows."""
FULL_WIDTH, FEWEST_SHARE = 5, 1 / 40
"""A model without contributions scores two rows for each column of each row, so past this many columns it
explains fewer rows, down to this share of them."""


@dataclass(frozen=True)
class DriverOptions:
    """The options of `drivers` that do not say how the model is read."""

    reference: Label | None = None
    sample_weight: ColumnLike = None
    pos_label: Label | None = None
    grouping: Grouping = field(default_factory=Grouping)
    max_rows: int = MOST_ROWS
    seed: int = 0
    stated: Statements = frozenset()

    def __post_init__(self) -> None:
        refuse_stated_copies(self.stated, "A search for drivers")


class MeanParts(NamedTuple):
    values: np.ndarray
    """Shape (groups, outputs, names). Between two groups, they sum to the difference in mean score."""
    names: list[ColumnName]
    exact: bool
    """They are the model's own contributions, and not sampled ones."""
    rows: int


class _Drawn(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray
    """What each row stands for."""
    due: np.ndarray
    """How many of the draws it deserves."""


def mean_parts(
    predictor: Predictor,
    X: Features,
    members: np.ndarray,
    pattern: np.ndarray,
    weights: np.ndarray,
    most: int,
    seed: int,
) -> MeanParts:
    """`members` says what each pattern of rows counts for in each group. Every group must have weight."""
    X = contributions.as_read(predictor, X)
    names = contributions.column_names(predictor, X)
    scores = contributions.centred(predictor.scores(X))
    random = np.random.default_rng(seed)
    shares = members / (np.bincount(pattern, weights, len(members)) @ members)
    means = np.transpose([np.bincount(pattern, weights * output, len(members)) @ shares for output in scores.T])
    # A row matters as much as it counts in its smallest group. In order of score, a sample covers each group evenly.
    main_group = pattern if len(members) < len(pattern) else members.argmax(axis=1)[pattern]
    order = np.lexsort((scores[:, 0], main_group))
    importance = (weights * np.abs(shares).max(axis=1)[pattern])[order]

    def sample(size: int) -> _Drawn:
        due = size * importance / importance.sum()
        chance = np.minimum(due, 1) if np.count_nonzero(due) > size else (due > 0) * 1.0
        kept = np.flatnonzero(_systematic(chance, random))
        return _Drawn(order[kept], weights[order[kept]] / chance[kept], due[kept])

    exact = True
    try:
        drawn = sample(most)
        parts = contributions.exact(predictor, take(X, drawn.rows), scores[drawn.rows])
        values = _adjusted(parts, members, pattern[drawn.rows], drawn.weights, means)
    except contributions.NotExact:
        exact = False
        drawn = sample(int(most * np.clip(FULL_WIDTH / len(names), FEWEST_SHARE, 1)))
        in_background = _systematic(contributions.BACKGROUNDS * weights[order] / weights.sum(), random)
        background = take(X, random.permutation(order.repeat(in_background)))
        repeats = 2 * drawn.due.round().clip(min=1).astype(int)
        parts = contributions.sampled(predictor, take(X, drawn.rows), scores[drawn.rows], repeats, background, random)
        values = _adjusted(parts, members, pattern[drawn.rows], drawn.weights, means)
    if not np.ptp(values.sum(axis=2) - means, axis=0).max() <= contributions.AGREEMENT * np.abs(scores).max():
        raise InputError("The drivers do not sum to the groups' differences. Explain more rows, with max_rows=.")
    return MeanParts(values, names, exact, len(drawn.rows))


def _systematic(due: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """How often each row is drawn, at even steps along them."""
    return np.diff(np.floor(np.r_[0, np.cumsum(due)] + random.random())).astype(int)


def _adjusted(
    chunks: Iterator[np.ndarray], members: np.ndarray, pattern: np.ndarray, weights: np.ndarray, means: np.ndarray
) -> np.ndarray:
    """The groups' mean parts, each moved along its slope in the rows' totals until they sum to `means`."""
    members = np.column_stack([members, np.ones(len(members))])
    totals = np.bincount(pattern, weights, len(members)) @ members
    if not totals.all():
        raise InputError("There are too many groups for so few rows. Explain more rows, with max_rows=.")
    sums, products, start = np.zeros(1), np.zeros(1), 0
    for parts in chunks:
        rows = slice(start, start + len(parts))
        shares = members[pattern[rows]] * weights[rows, None] / totals
        sums = sums + np.tensordot(shares, parts, (0, 0))
        products = products + np.einsum("no,noc->oc", shares[:, -1:] * parts.sum(axis=2), parts)
        start += len(parts)
    overall = sums[-1].sum(axis=1, keepdims=True)
    covariance = products - overall * sums[-1]
    variance = covariance.sum(axis=1, keepdims=True)
    missed = means - sums[:-1].sum(axis=2)
    slopes = covariance / np.where(variance > 1e-12 * overall**2, variance, np.inf)
    return sums[:-1] + (missed - missed.mean(axis=0))[..., None] * slopes


def drivers_table(
    predictor: Predictor, X: FeaturesLike, sensitive_features: GroupsLike, options: DriverOptions
) -> pd.DataFrame:
    """`drivers`, of a predictor."""
    check_count("max_rows", options.max_rows, least=100)
    features, target = as_features(X), predictor.target
    attributes = Attributes.read(sensitive_features)
    rows = features if isinstance(features, pd.DataFrame | pd.Series) else range(features.shape[0])
    check_rows_match({"X": rows, "sensitive_features": attributes.rows, "sample_weight": options.sample_weight})
    code = 1
    if options.pos_label is not None:
        if not isinstance(target, Binary):
            raise InputError("Only a binary classifier takes pos_label=. Leave that out.")
        code = target.code(options.pos_label, "pos_label")
    if predictor.schema:
        predictor.schema.check(features, options.stated)
    weights = as_weights(options.sample_weight, len(rows))
    asked = Constraint("mean_parity", reference=options.reference)
    (comparison,), (groups,), notes, _ = read_policy([asked], attributes, options.grouping, weights > 0)
    partition = groups.partition

    found = mean_parts(predictor, features, *_memberships(groups, weights), weights, options.max_rows, options.seed)
    references = _references(comparison, groups.sizes(weights))
    differences = found.values - found.values[references]
    if not code:
        differences = 0.0 - differences

    columns = pd.Index(partition.column_names, name="group")
    if target.outputs > 1:
        columns = pd.MultiIndex.from_product([target.classes, columns], names=["class", "group"])
    table = pd.DataFrame(differences.T.reshape(len(found.names), -1), pd.Index(found.names), columns)
    if isinstance(features, pd.DataFrame):  # a column that the model does not read has no part
        table = table.reindex(features.columns, fill_value=0.0)
    table.attrs = {
        "reference": partition.column_names[references[0]],
        "unit": score_unit(target, code if target.outputs == 1 else None),
        "contributions": "exact" if found.exact else "sampled",
        "rows": found.rows,
        "sizes": np.tile(groups.sizes(weights > 0), partition.estimators).round().tolist(),
        "attributes": list(partition.attributes),
        "group_values": [list(group.values) for group in partition.groups],
        "notes": notes,
    }
    return table.rename_axis("feature")


def _memberships(groups: Groups, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What each pattern counts for in each column, and each row's pattern. A row with probabilities is its own."""
    if groups.chances is None:
        return groups.patterns.members.toarray().astype(float), groups.pattern
    return groups.estimated_shares(weights), np.arange(len(weights))


def _references(comparison: Comparison, sizes: np.ndarray) -> np.ndarray:
    """For each column, the column that it is compared with: by default, that of the largest group."""
    reference = sizes.argmax() if comparison.reference_groups is None else comparison.reference_groups[0]
    return np.repeat(reference + len(sizes) * np.arange(comparison.partition.estimators), len(sizes))


def score_unit(target: Target, code: int | None) -> str:
    """The unit of the score for the class with this code, or for each class."""
    if isinstance(target, Number):
        return "the label's unit" if target.link is Link.IDENTITY else f"the {target.link} of the prediction"
    label = "each class" if code is None else repr(target.classes[code])
    return f"log-odds of {label}" if target.outputs == 1 else f"log-odds of {label} against the average class"
