"""The peers, each run from a fitted model to its front. Each returns functions from test rows to decisions."""

import copy
import runpy

import numpy as np
import pandas as pd
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import DemographicParity, EqualizedOdds, ExponentiatedGradient
from lightgbm import LGBMClassifier
from oxonfair import DataDict, FairPredictor, group_metrics
from scipy.stats import rankdata

POINTS = 20
MEASURES = {
    "demographic_parity": group_metrics.pos_pred_rate.max_diff,
    "equalized_odds": group_metrics.equalized_odds_max,
    "predictive_parity": group_metrics.precision.max_diff,
}


def booster():
    return LGBMClassifier(verbose=-1)


def oxonfair(base, train, validation, constraints, mode, strata=None, **fitting):
    """`mode` is "inferred" or "hybrid", which are blind, or "true groups", which is not.

    `constraints` is a criterion's name or one of oxonfair's measures. `strata` are the validation rows'.
    """
    inferred = mode != "true groups" and _remembering(booster().fit(train.X, train.s).predict_proba)
    peer = FairPredictor(
        _remembering(base.predict_proba),
        DataDict(validation.y, validation.X, validation.s, conditioning_factor=strata),
        inferred_groups=inferred,
        use_fast="hybrid" if mode == "hybrid" else True,
    )
    _fit(peer, constraints, 1.0, **fitting)
    (_, gaps, *_), offsets = peer.frontier
    # Its models nearest to evenly spaced validation gaps.
    chosen = {np.abs(gaps - wanted).argmin() for wanted in np.linspace(gaps.min(), gaps.max(), POINTS)}

    def at(offset):
        model = copy.copy(peer)
        model.offset = offset
        return lambda part: np.asarray(model.predict(DataDict(part.y, part.X, part.s)))

    return [at(offsets[..., k]) for k in sorted(chosen)]


def oxonfair_pick(probabilities, validation, constraints, tolerance, new):
    """Its choice for a tolerance, on `new` rows. Columns are the label's two probabilities, then the groups'."""
    data = DataDict(validation.y, probabilities, validation.s)
    peer = FairPredictor(lambda p: p[:, :2].copy(), data, inferred_groups=lambda p: p[:, 2:].copy())
    _fit(peer, constraints, tolerance)
    return np.asarray(peer.predict(DataDict(np.zeros(len(new)), new)))


def _remembering(score):
    """Scores each table once, since every point of a front asks for the same test rows."""
    seen = {}

    def remembered(X):
        if id(X) not in seen:
            seen[id(X)] = X, score(X)
        return seen[id(X)][1].copy()

    return remembered


def _fit(peer, constraints, tolerance, **fitting):
    measure = MEASURES[constraints] if isinstance(constraints, str) else constraints
    try:
        peer.fit(group_metrics.accuracy, measure, tolerance, **fitting)
    except ValueError:  # version 0.3 fails if some group is never inferred with confidence
        peer.fit(group_metrics.accuracy, measure, tolerance, threshold=0, **fitting)


def barycentre(base, train, validation, inferred=True):
    """Chzhen et al.'s rule: each group's scores move to the groups' mean quantile, in 20 shares of the way."""
    guess = booster().fit(train.X, train.s) if inferred else None

    def group_of(part):
        return guess.predict(part.X) if inferred else part.s

    scores, groups = base.predict(validation.X), group_of(validation)
    ranked = {group: np.sort(scores[groups == group]) for group in np.unique(groups)}

    def path(part):
        before, own = base.predict(part.X), group_of(part)
        after = before.copy()
        for group, known in ranked.items():
            rank = np.interp(before[own == group], known, rankdata(known) / (len(known) + 1))
            quantiles = [np.interp(rank, np.linspace(0, 1, len(other)), other) for other in ranked.values()]
            after[own == group] = np.average(quantiles, axis=0, weights=list(map(len, ranked.values())))
        return [before + share * (after - before) for share in np.linspace(0, 1, POINTS + 1)[1:]]

    return path


def linear_post(file, base, train, validation):
    """From a tolerance to LinearPost's model for parity. `file` is its authors' `postprocess.py`."""
    groups = booster().fit(train.X, train.s)
    chances = _remembering(groups.predict_proba), _remembering(base.predict_proba)
    kind = runpy.run_path(str(file))["PostProcessor"]

    def at(tolerance):
        peer = kind(len(base.classes_), len(groups.classes_), *chances, alpha=tolerance, seed=0)
        peer.fit(validation.X, solver="CLARABEL")
        return lambda part: base.classes_[peer.predict(part.X)]

    return at


def _codes(X):
    return X.apply(lambda column: column.cat.codes if isinstance(column.dtype, pd.CategoricalDtype) else column)


def exponentiated_gradient(train, constraints):
    """One randomised model."""
    moment = DemographicParity() if constraints == "demographic_parity" else EqualizedOdds()
    peer = ExponentiatedGradient(booster(), moment).fit(_codes(train.X), train.y, sensitive_features=train.s)
    return [lambda part: peer.predict(_codes(part.X), random_state=0)]


def threshold_optimizer(base, validation, constraints):
    """One randomised model that reads the group."""
    peer = ThresholdOptimizer(estimator=base, constraints=constraints, prefit=True, predict_method="predict_proba")
    peer.fit(validation.X, validation.y, sensitive_features=validation.s)
    return [lambda part: peer.predict(part.X, sensitive_features=part.s, random_state=0)]
