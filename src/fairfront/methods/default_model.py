"""The models that `train` fits when it is given none: LightGBM for a table, and a linear head for text.

With few rows, or few of one label, a linear model beats trees. So both are fitted, and their scores are averaged
with the weight that the validation rows support. The linear part is written as one tree a column, which leaves
an ordinary LightGBM model.
"""

import re
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import lightgbm
import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from fairfront.core.target import Binary, Categorical, Number
from fairfront.data.encoding import AsGiven, TableEncoder
from fairfront.data.rows import CodedRows, is_table
from fairfront.errors import InputError
from fairfront.methods.problem import Problem
from fairfront.models.base import Model, Reader, TreeSettings
from fairfront.models.lightgbm import LightGBM
from fairfront.models.linear import DenseEstimator

MOST_BOOSTING = 30
"""Rounds times learning rate: three times LightGBM's default. Early stopping ends most fits well before it."""
PATIENCE, LEAST_GAIN = 15, 3e-4
"""Boosting stops when so many rounds gain less than this share of the constant model's loss."""
LARGE_TABLE = 200_000
"""With so many rows of each label the learning rate is 0.3, which needs a third of the trees for the same loss.
With a tenth as many it is LightGBM's 0.1."""
RARE, RARE_L2 = 0.05, 5.0
"""Under a label as rare as this, a leaf that holds one of its rows takes a huge step unless it is penalised."""
ENOUGH_ROWS = 20_000
"""Of each label, to fit a linear model or to compare two losses."""
MOST_STAIRS = 200
"""A wider linear model would take too many trees, so it is used as it is, or not at all."""
STAIR_LEAVES = 48
"""Steps this fine lose about 0.001 of a linear model's AUC."""
TABLE_STRENGTHS, TEXT_STRENGTHS = (1, 5, 30, 200), (1, 3, 10, 30)
"""The prior variances of a linear model's score that are tried."""


class Tuning(NamedTuple):
    """What the validation rows settle."""

    rounds: int
    strength: float
    linear_share: float

    @classmethod
    def of_folds(cls, folds: list["Tuning"]) -> "Tuning":
        rounds, strengths, shares = np.array(folds).T
        return cls(round(rounds.mean()), float(np.exp(np.log(strengths).mean())), _rounded(shares.mean()))


def fit_table(problem: Problem, tuning: Tuning | None = None) -> tuple[Reader, Model, Tuning]:
    """Given a `tuning`, the validation rows play no part."""
    training, validation = problem.training, _enough(problem.validation.labelled(), problem.seed)
    if not (is_table(training.X) or sparse.issparse(training.X)):
        raise InputError("There is no default model for this input. Pass a torch module as model=.")
    sample, width = _enough(training, problem.seed), training.X.shape[1]
    if is_table(training.X):
        reader: Any = TableEncoder.fit(training.X, "trees", problem.off_limits, problem.others)
        narrow = (width := len(reader.schema.used)) <= MOST_STAIRS
        dense: Any = TableEncoder.fit(sample.X, "dense", problem.off_limits, () if narrow else problem.others)
    else:
        reader, dense, narrow = AsGiven.fit(training.X), AsGiven.fit(training.X), False
    trees = _boosted(reader, training, validation, problem.seed, tuning and tuning.rounds)
    features, check = dense(sample.X), dense(validation.X)
    packed = sparse.csr_array(features) if features.shape[1] > 4 * width else features  # mostly one-hot columns
    linear, strength = _linear(packed, sample, check, validation, (tuning.strength,) if tuning else TABLE_STRENGTHS)
    share = (
        tuning.linear_share
        if tuning
        else _linear_share(linear.scores(check), trees.scores(reader(validation.X)), validation)
    )
    tuning = Tuning(trees.booster.current_iteration(), strength, share)
    if not narrow:
        return (dense, linear, tuning) if share > 0.5 else (reader, trees, tuning)
    return reader, _blended(trees, reader(sample.X), linear, dense, features, share) if share else trees, tuning


def fit_head(problem: Problem, reader: Reader) -> Model:
    training, validation = problem.training, problem.validation.labelled()
    return _linear(reader(training.X), training, reader(validation.X), validation, TEXT_STRENGTHS)[0]


def _enough(rows: CodedRows, seed: int) -> CodedRows:
    """All rows of the rare labels, and a reweighted sample of the others."""
    codes = rows.target.label_codes(rows.y)
    sizes = np.bincount(codes)
    chance = np.minimum(2 * ENOUGH_ROWS / max(len(sizes), 2) / sizes[codes], 1)
    kept = np.flatnonzero(np.random.default_rng(seed).random(len(rows)) < chance)
    return replace(rows, weights=rows.weights / rows.weights.mean() / chance).take(kept)


def _mean_loss(scores: np.ndarray, rows: CodedRows) -> float:
    return float(np.average(rows.target.loss(scores, rows.y), weights=rows.weights))


def _boosted(reader: Any, training: CodedRows, validation: CodedRows, seed: int, rounds: int | None) -> LightGBM:
    """About LightGBM's defaults, for as many rounds as the validation rows gain from."""
    target, weights = training.target, training.weights / training.weights.mean()
    objective: dict[str, Any] = {"objective": "binary" if isinstance(target, Binary) else "l2"}
    if isinstance(target, Categorical) and not isinstance(target, Binary):
        objective = {"objective": "multiclass", "num_class": len(target.classes)}
    rarest = np.bincount(target.label_codes(training.y)).min()
    rate = 0.1 + 0.2 * np.clip(np.log10(10 * max(rarest, 1) / LARGE_TABLE), 0, 1)
    params = objective | {
        "learning_rate": rate,
        "lambda_l2": RARE_L2 if rarest < RARE * len(training) else 1.0,
        "min_data_in_leaf": int(np.clip(len(training) // 20, 2, 20)),
        "min_data_in_bin": 1 if len(training) < 1_000 else 3,
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "verbose": -1,
    }
    encoded = isinstance(reader, TableEncoder)
    names = [re.sub(r"\W", "_", str(c.name)) for c in reader.schema.used] if encoded and reader.schema.named else []
    data = lightgbm.Dataset(
        reader(training.X).astype(np.float32, copy=False),
        training.y,
        weight=weights,
        categorical_feature=reader.categorical if encoded else [],
        feature_name=names if names and all(names) and len(set(names)) == len(names) else "auto",
    )
    if rounds:
        return LightGBM.of(lightgbm.train(params, data, rounds)).in_estimator(target)
    check = data.create_valid(reader(validation.X).astype(np.float32, copy=False), validation.y, validation.weights)
    least_gain = LEAST_GAIN * _mean_loss(target.constant(training.y, weights)[None], validation)
    stop = lightgbm.early_stopping(PATIENCE, verbose=False, min_delta=least_gain)
    booster = lightgbm.train(params, data, round(MOST_BOOSTING / rate), [check], callbacks=[stop])
    return LightGBM.of(booster).in_estimator(target)


def _linear(
    features: Any, training: CodedRows, check: Any, validation: CodedRows, strengths: tuple[float, ...]
) -> tuple[DenseEstimator, float]:
    """A logistic or ridge regression, with the penalty that suits the validation rows."""
    features, target = features.astype(float), training.target
    squares = features.power(2) if sparse.issparse(features) else features**2
    spread = max(float(squares.mean(axis=0).sum() - np.square(features.mean(axis=0)).sum()), 1e-12)
    logistic, fits = LogisticRegression(max_iter=200, warm_start=True), []
    for strength in strengths:
        model = Ridge(spread / strength) if isinstance(target, Number) else logistic.set_params(C=strength / spread)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # it is judged on validation rows
            fits.append(DenseEstimator.of(model.fit(features, training.y, training.weights), last_only=False))
    best, strength = min(zip(fits, strengths), key=lambda fit: _mean_loss(fit[0].scores(check), validation))
    if isinstance(target, Categorical):
        best.estimator.set_params(warm_start=False).classes_ = target.decode(best.estimator.classes_)
    return best, strength


def _linear_share(linear: np.ndarray, trees: np.ndarray, rows: CodedRows) -> float:
    """Its posterior mean under a flat prior, so few rows give an even blend."""
    shares = np.linspace(0, 1, 11)
    losses = np.array([_mean_loss(share * linear + (1 - share) * trees, rows) for share in shares])
    if isinstance(rows.target, Number):  # as a normal log-likelihood, whatever the unit
        losses = np.log(losses + 1e-300) / 2
    likelihood = np.exp(rows.weights.sum() * (losses.min() - losses))
    return _rounded(shares @ likelihood / likelihood.sum())


def _rounded(share: float) -> float:
    """A small part is dropped."""
    return float(round(share) if min(share, 1 - share) < 0.1 else share)


def _blended(trees: LightGBM, matrix: Any, linear: Any, dense: TableEncoder, features: Any, share: float) -> LightGBM:
    """A tree that is grown on one column's term splits on that column, and so becomes a staircase in it."""
    ((weights, bias),), rows = linear.stack, len(matrix)
    growing, values, start = trees.growing(matrix, np.ones(rows), TreeSettings(STAIR_LEAVES, 1, 1, 0, 0)), [], 0
    for column in dense.schema.used:
        block = slice(start, start := start + (len(column.categories) or 1 + column.gaps))
        terms = features[:, block] @ weights[:, block].T
        for leaf in growing.add(terms[:, terms.var(axis=0).argmax()], 1).T:
            sums = np.column_stack([np.bincount(leaf, term, STAIR_LEAVES) for term in terms.T])
            values.append(share * sums / np.bincount(leaf, minlength=STAIR_LEAVES).clip(min=1)[:, None])
    values[0] += bias * share
    stairs = growing.finish()
    values = [table[: len(own)] for table, own in zip(values, trees.leaf_values(stairs))]
    return trees.scaled(1 - share).with_trees([stairs], values)
