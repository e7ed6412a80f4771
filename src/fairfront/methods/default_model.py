"""The models that `train` fits when it is given none: LightGBM for a table, and a linear head for text.

With few rows, or few of one label, a linear model beats trees. So both are fitted, and their scores are averaged
with the weight that the validation rows support. The linear part is written as one tree a column, which leaves
an ordinary LightGBM model.
"""

import re
import warnings
from dataclasses import replace
from typing import NamedTuple

import lightgbm
import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge

from fairfront.core.links import POISSON_POWER, Link
from fairfront.core.sampling import row_sampler
from fairfront.core.target import Number, Target
from fairfront.core.types import Json
from fairfront.data.datasets import LazyRows
from fairfront.data.encoding import AsGiven, TableEncoder
from fairfront.data.rows import CodedRows, Features, Matrix, is_table
from fairfront.errors import InputError, listing
from fairfront.methods.monotone import score_signs
from fairfront.methods.problem import Problem
from fairfront.models.base import Model, Reader, TreeSettings
from fairfront.models.lightgbm import LightGBM
from fairfront.models.linear import DenseEstimator

MOST_BOOSTING = 30
"""The most rounds times the learning rate: three times LightGBM's default. Early stopping ends most fits sooner."""
PATIENCE = 15
LEAST_GAIN = 3e-4
"""Boosting stops when `PATIENCE` rounds gain less than this share of the constant model's loss."""
LARGE_TABLE = 200_000
"""With so many rows of each label the learning rate is 0.3, which needs a third of the trees for the same loss.
With a tenth as many it is LightGBM's 0.1."""
RARE_SHARE = 0.05
RARE_L2 = 5.0
"""Under a label as rare as `RARE_SHARE`, a leaf that holds one of its rows takes a huge step without this penalty."""
ENOUGH_ROWS = 20_000
"""So many rows of each label are enough to fit a linear model, or to compare two losses."""
MOST_STAIRCASES = 200
"""A linear model of more columns would take too many trees, so it is used as it is, or not at all."""
STAIRCASE_LEAVES = 48
"""Steps this fine lose about 0.001 of a linear model's AUC."""
TABLE_STRENGTHS = (1, 5, 30, 200)
TEXT_STRENGTHS = (1, 3, 10, 30)
"""The prior variances of a linear model's score that are tried."""
LEAST_SHARE = 0.1
"""A smaller part of the blend is not worth its trees, and is dropped."""
_MOSTLY_ONE_HOT = 4
"""With so many features for each column, most are zeros, and a linear model is fitted quicker to a sparse matrix."""


class Tuning(NamedTuple):
    """What the validation rows settle."""

    rounds: int
    strength: float
    linear_share: float

    @classmethod
    def of_folds(cls, folds: list["Tuning"]) -> "Tuning":
        """Average the tunings of several folds."""
        rounds, strengths, shares = np.array(folds).T
        geometric_mean = float(np.exp(np.log(strengths).mean()))
        return cls(round(rounds.mean()), geometric_mean, _without_small_part(shares.mean()))


class TunedModel(NamedTuple):
    reader: Reader
    model: Model
    tuning: Tuning


class _Examples(NamedTuple):
    """Rows, and the features that a model reads of them."""

    features: Matrix
    rows: CodedRows


def fit_table_model(problem: Problem, tuning: Tuning | None = None) -> TunedModel:
    """Fit the default model of a table or a sparse matrix. Given a `tuning`, the validation rows play no part."""
    training = _as_rates(problem.training)
    validation = _enough_of_each_label(_as_rates(problem.validation.labelled()), problem.seed)
    sample = _enough_of_each_label(training, problem.seed)

    tree_reader: TableEncoder | AsGiven
    linear_reader: TableEncoder | AsGiven
    if is_table(training.X):
        tree_reader = TableEncoder.fit(
            training.X, "trees", problem.off_limits, problem.other_features, training.clusters
        )
        columns = len(tree_reader.schema.used)
        # Only a wide linear model may be served with its own reader, which must then know every role's spellings.
        others = problem.other_features if columns > MOST_STAIRCASES else []
        linear_reader = TableEncoder.fit(sample.X, "dense", problem.off_limits, others, sample.clusters)
    elif sparse.issparse(training.X):
        tree_reader = linear_reader = AsGiven.fit(training.X)
        columns = training.X.shape[1]
    else:
        raise InputError("There is no default model for this input. Pass a torch module as model=.")

    signs = _monotone_signs(problem, tree_reader)
    rounds = None if tuning is None else tuning.rounds
    trees = _fit_trees(tree_reader, training, validation, problem.seed, rounds, signs)
    if signs:  # the linear part would not keep them
        return TunedModel(tree_reader, trees, Tuning(trees.booster.current_iteration(), 1.0, 0.0))

    features = linear_reader(sample.X)
    packed = sparse.csr_array(features) if features.shape[1] > _MOSTLY_ONE_HOT * columns else features
    unseen = _Examples(linear_reader(validation.X), validation)
    strengths = TABLE_STRENGTHS if tuning is None else (tuning.strength,)
    linear, strength = _fit_linear(_Examples(packed, sample), unseen, strengths)

    if tuning is None:
        share = _linear_share(linear.scores(unseen.features), trees.scores(tree_reader(validation.X)), validation)
    else:
        share = tuning.linear_share
    tuning = Tuning(trees.booster.current_iteration(), strength, share)

    if isinstance(linear_reader, TableEncoder) and columns <= MOST_STAIRCASES:
        if share > 0:
            trees = _blended(
                trees, np.asarray(tree_reader(sample.X)), linear, linear_reader, np.asarray(features), share
            )
    elif share > 0.5:
        return TunedModel(linear_reader, linear, tuning)
    return TunedModel(tree_reader, trees, tuning)


def fit_text_head(problem: Problem, reader: Reader, tuning: Tuning | None = None) -> TunedModel:
    """Fit a linear model to the embeddings that `reader` gives. A `tuning` takes the place of the validation rows."""
    training = _Examples(reader(problem.training.X), problem.training)
    labelled = problem.validation.labelled()
    strengths = TEXT_STRENGTHS if tuning is None else (tuning.strength,)
    model, strength = _fit_linear(training, _Examples(reader(labelled.X), labelled), strengths)
    return TunedModel(reader, model, Tuning(rounds=0, strength=strength, linear_share=1.0))


def _monotone_signs(problem: Problem, reader: TableEncoder | AsGiven) -> list[int]:
    """Return the way that the trees must go in each feature, or nothing."""
    by_name = score_signs(problem.monotone, problem.training) if problem.monotone else {}
    if not by_name:
        return []
    assert isinstance(reader, TableEncoder)
    if unordered := [column.name for column in reader.schema.used if column.categories and column.name in by_name]:
        raise InputError(f"monotone needs numbers or dates, and {listing(unordered)} holds categories.")
    return [by_name.get(column.name, 0) for column in reader.schema.used]


def _as_rates(rows: CodedRows) -> CodedRows:
    """A Poisson fit with an offset is the same as one to the rates, weighted by exposure."""
    if rows.offset is None or rows.target.has_decisions:
        return rows
    if rows.y.min() < 0:
        raise InputError(
            "With offset=, the default regressor has a log link, and some labels are negative. For an offset in the "
            "labels' own unit, subtract it from y."
        )
    exposure = np.exp(rows.offset)
    target = Number(Link.LOG, POISSON_POWER)
    return replace(rows, y=rows.y / exposure, weights=rows.weights * exposure, target=target, offset=None)


def _enough_of_each_label(rows: CodedRows, seed: int) -> CodedRows:
    """Keep all rows of the rare labels, and a reweighted sample of the others."""
    codes = rows.target.label_codes(rows.y)
    sizes = np.bincount(codes)
    wanted = 2 * ENOUGH_ROWS / max(len(sizes), 2)  # several classes share the rows of two
    chance = np.minimum(wanted / sizes[codes], 1)
    kept = np.flatnonzero(row_sampler(seed).random(len(rows)) < chance)
    return replace(rows, weights=rows.weights / rows.weights.mean() / chance).take(kept)


def _mean_loss(scores: np.ndarray, rows: CodedRows) -> float:
    target = rows.target
    if isinstance(target, Number) and target.has_deviance:  # unlike the loss, it is zero for a perfect model
        return float(np.average(target.deviances(target.values(scores), rows.y), weights=rows.weights)) / 2
    return float(np.average(target.loss(scores, rows.y), weights=rows.weights))


def _in_float32(features: Features) -> Features:
    assert not isinstance(features, LazyRows)
    return features.astype(np.float32, copy=False)


def _fit_trees(
    reader: TableEncoder | AsGiven,
    training: CodedRows,
    validation: CodedRows,
    seed: int,
    rounds: int | None,
    signs: list[int],
) -> LightGBM:
    """Boost at about LightGBM's defaults, for `rounds`, or else for as long as the validation rows gain."""
    target = training.target
    weights = training.weights / training.weights.mean()
    parameters = _lightgbm_objective(target) | _lightgbm_settings(training, seed)
    if signs:
        parameters["monotone_constraints"] = signs
    data = lightgbm.Dataset(
        _in_float32(reader(training.X)),
        training.y,
        weight=weights,
        categorical_feature=reader.categorical if isinstance(reader, TableEncoder) else [],
        feature_name=_feature_names(reader) or "auto",
    )
    if rounds:
        booster = lightgbm.train(parameters, data, rounds)
    else:
        features = _in_float32(reader(validation.X))
        unseen = data.create_valid(features, validation.y, validation.weights)
        constant_loss = _mean_loss(target.constant(training.y, weights)[None], validation)
        stopping = lightgbm.early_stopping(PATIENCE, verbose=False, min_delta=LEAST_GAIN * constant_loss)
        most_rounds = round(MOST_BOOSTING / parameters["learning_rate"])
        booster = lightgbm.train(parameters, data, most_rounds, [unseen], callbacks=[stopping])
    return LightGBM.of(booster).in_estimator(target)


def _lightgbm_objective(target: Target) -> Json:
    by_task: dict[str, Json] = {
        "binary": {"objective": "binary"},
        "multiclass": {"objective": "multiclass", "num_class": target.outputs},
        "regression": {"objective": "poisson" if target.has_deviance else "l2"},
    }
    return by_task[target.task]


def _lightgbm_settings(training: CodedRows, seed: int) -> Json:
    """On a small table, leaves and bins may hold fewer rows than by default, or no tree could split."""
    rarest = np.bincount(training.target.label_codes(training.y)).min()
    largeness = np.clip(np.log10(10 * max(rarest, 1) / LARGE_TABLE), 0, 1)
    return {
        "learning_rate": 0.1 + 0.2 * largeness,
        "lambda_l2": RARE_L2 if rarest < RARE_SHARE * len(training) else 1.0,
        "min_data_in_leaf": int(np.clip(len(training) // 20, 2, 20)),
        "min_data_in_bin": 1 if len(training) < 1_000 else 3,
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "verbose": -1,
    }


def _feature_names(reader: TableEncoder | AsGiven) -> list[str] | None:
    """Return the columns' names in the characters that LightGBM allows, if they have names that stay distinct."""
    if not isinstance(reader, TableEncoder) or not reader.schema.named:
        return None
    names = [re.sub(r"\W", "_", str(column.name)) for column in reader.schema.used]
    return names if all(names) and len(set(names)) == len(names) else None


def _fit_linear(
    training: _Examples, validation: _Examples, strengths: tuple[float, ...]
) -> tuple[DenseEstimator, float]:
    """Fit a logistic or ridge regression at each strength, and return the best on the validation rows with its own."""
    features = training.features.astype(float)
    rows = training.rows
    classifies = rows.target.has_decisions
    variance = _total_variance(features)

    logistic = LogisticRegression(max_iter=200, warm_start=True)  # each fit starts from the one before
    fits = []
    for strength in strengths:
        if classifies:
            estimator = logistic.set_params(C=strength / variance)
        elif rows.target.has_deviance:
            estimator = PoissonRegressor(alpha=variance / strength / rows.weights.sum(), max_iter=200)
        else:
            estimator = Ridge(variance / strength)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # it is judged on validation rows
            estimator.fit(features, rows.y, rows.weights)
            fits.append(DenseEstimator.of(estimator))

    losses = [_mean_loss(fit.scores(validation.features), validation.rows) for fit in fits]
    best = losses.index(min(losses))
    model = fits[best]
    if classifies:  # the user is handed an ordinary estimator of their own labels
        model.estimator.set_params(warm_start=False)
        model.estimator.classes_ = rows.target.decode(model.estimator.classes_)
    return model, strengths[best]


def _total_variance(features: Matrix) -> float:
    """Return the sum of the features' variances, kept positive so that it can be divided by."""
    squares = features**2 if isinstance(features, np.ndarray) else features.power(2)
    variance = squares.mean(axis=0).sum() - np.square(features.mean(axis=0)).sum()
    return max(float(variance), 1e-12)


def _linear_share(linear_scores: np.ndarray, tree_scores: np.ndarray, rows: CodedRows) -> float:
    """Return the linear model's share of the blend: its posterior mean under a flat prior, so even with few rows."""
    shares = np.linspace(0, 1, 11)
    losses = np.array([_mean_loss(share * linear_scores + (1 - share) * tree_scores, rows) for share in shares])
    if not rows.target.has_decisions:  # a squared error becomes a normal log-likelihood, whatever its unit
        losses = np.log(losses + 1e-300) / 2
    likelihood = np.exp(rows.weights.sum() * (losses.min() - losses))
    return _without_small_part(shares @ likelihood / likelihood.sum())


def _without_small_part(share: float) -> float:
    is_lopsided = min(share, 1 - share) < LEAST_SHARE
    return float(round(share) if is_lopsided else share)


def _blended(
    trees: LightGBM,
    tree_features: np.ndarray,
    linear: DenseEstimator,
    linear_reader: TableEncoder,
    linear_features: np.ndarray,
    share: float,
) -> LightGBM:
    """Return one booster that scores `1 - share` of the trees and `share` of the linear model.

    A tree that is grown on one column's term of the linear model splits on that column, and so becomes a staircase in
    it. Both sets of features are of the same rows.
    """
    weights, bias = linear.stack[0]
    settings = TreeSettings(leaves=STAIRCASE_LEAVES, rate=1, least_leaf_rows=1, l2=0, seed=0)
    growing = trees.growing(tree_features, np.ones(len(tree_features)), settings)

    tables = []
    start = 0
    for column in linear_reader.schema.used:
        # A category has a feature for each value. A number has one, and one more if it has gaps.
        width = len(column.categories) or 1 + column.gaps
        block = slice(start, start + width)
        start += width
        terms = linear_features[:, block] @ weights[:, block].T
        widest_output = terms.var(axis=0).argmax()
        for leaf_of_row in growing.add(terms[:, widest_output], 1).T:
            sums = np.column_stack([np.bincount(leaf_of_row, term, STAIRCASE_LEAVES) for term in terms.T])
            counts = np.bincount(leaf_of_row, minlength=STAIRCASE_LEAVES).clip(min=1)
            tables.append(share * sums / counts[:, None])
    tables[0] += bias * share

    staircases = growing.finish()
    values = [table[: len(leaves)] for table, leaves in zip(tables, trees.leaf_values(staircases))]
    return trees.scaled(1 - share).with_trees([staircases], values)
