"""The peers, each run from a fitted model to its front. Each returns functions from test rows to decisions."""

import copy
import warnings

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier

POINTS = 20


def booster():
    return LGBMClassifier(verbose=-1)


def oxonfair(base, train, validation, constraints, mode):
    """`mode` is "inferred" or "hybrid", which are blind, or "true groups", which is not."""
    from oxonfair import DataDict, FairPredictor
    from oxonfair import group_metrics as metrics

    warnings.filterwarnings("ignore", module="oxonfair")
    inferred = mode != "true groups" and booster().fit(train.X, train.s).predict_proba
    peer = FairPredictor(
        base.predict_proba,
        DataDict(validation.y, validation.X, validation.s),
        inferred_groups=inferred,
        use_fast="hybrid" if mode == "hybrid" else True,
    )
    parity = constraints == "demographic_parity"
    measure = metrics.pos_pred_rate.max_diff if parity else metrics.equalized_odds_max
    try:
        peer.fit(metrics.accuracy, measure, 1.0)
    except ValueError:  # version 0.3 fails if some group is never inferred with confidence
        peer.fit(metrics.accuracy, measure, 1.0, threshold=0)
    (_, gaps), offsets = peer.frontier
    # Its models nearest to evenly spaced validation gaps.
    chosen = {np.abs(gaps - wanted).argmin() for wanted in np.linspace(gaps.min(), gaps.max(), POINTS)}

    def at(offset):
        model = copy.copy(peer)
        model.offset = offset
        return lambda part: np.asarray(model.predict(DataDict(part.y, part.X, part.s)))

    return [at(offsets[..., k]) for k in sorted(chosen)]


def _codes(X):
    return X.apply(
        lambda column: column.cat.codes if isinstance(column.dtype, pd.CategoricalDtype) else column
    )


def exponentiated_gradient(train, constraints):
    """One randomised model."""
    from fairlearn.reductions import DemographicParity, EqualizedOdds, ExponentiatedGradient

    moment = DemographicParity() if constraints == "demographic_parity" else EqualizedOdds()
    peer = ExponentiatedGradient(booster(), moment).fit(_codes(train.X), train.y, sensitive_features=train.s)
    return [lambda part: peer.predict(_codes(part.X), random_state=0)]


def threshold_optimizer(base, validation, constraints):
    """One randomised model that reads the group."""
    from fairlearn.postprocessing import ThresholdOptimizer

    peer = ThresholdOptimizer(
        estimator=base, constraints=constraints, prefit=True, predict_method="predict_proba"
    )
    peer.fit(validation.X, validation.y, sensitive_features=validation.s)
    return [lambda part: peer.predict(part.X, sensitive_features=part.s, random_state=0)]
