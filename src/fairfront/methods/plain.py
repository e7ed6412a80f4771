"""The plain scikit-learn and LightGBM models that `train(method="repair")` fits before it repairs."""

import re
from dataclasses import replace
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from fairfront.data.encoding import AsGiven, TableEncoder
from fairfront.data.roles import Roles
from fairfront.data.rows import is_table
from fairfront.errors import InputError, listing
from fairfront.models.adapt import NetworkOptions, adapt
from fairfront.models.base import Predictor, Reader
from fairfront.models.estimators import PipelineReader, final_step, is_pipeline
from fairfront.models.lightgbm import LightGBM
from fairfront.models.linear import DenseEstimator

MOST_TREES = 300


def fit_booster(roles: Roles, seed: int) -> Predictor:
    """LightGBM's defaults, for as many rounds as the validation rows gain from."""
    training, validation = roles.training, roles.validation.sample(200_000, seed)
    encoder = TableEncoder.fit(training.X, "trees", roles.off_limits) if is_table(training.X) else None
    if encoder is None and not sparse.issparse(training.X):
        raise InputError("There is no default model for this input. Pass a torch module as model=.")
    reader: Reader = encoder or AsGiven.like(training.X)
    params = {
        "objective": "binary",
        "min_data_in_leaf": int(np.clip(len(training) // 20, 2, 20)),
        "min_data_in_bin": 1 if len(training) < 1_000 else 3,
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "verbose": -1,
    }
    data, check = (
        {
            "data": reader(rows.X).astype(np.float32, copy=False),
            "label": rows.y,
            "weight": rows.weights / rows.weights.mean(),
        }
        for rows in (training, validation)
    )
    names = [re.sub(r"\W", "_", str(column.name)) for column in encoder.used] if encoder and encoder.named else []
    dataset = lightgbm.Dataset(
        **data,
        categorical_feature=encoder.categorical if encoder else [],
        feature_name=names if names and all(names) and len(set(names)) == len(names) else "auto",
    )
    stop = lightgbm.early_stopping(20, verbose=False, min_delta=1e-4)
    booster = lightgbm.train(params, dataset, MOST_TREES, [dataset.create_valid(**check)], callbacks=[stop])
    return Predictor(reader, LightGBM.of(booster))


def fit_head(roles: Roles, reader: Reader) -> Predictor:
    """A logistic regression on embeddings, with the penalty that suits the validation rows."""
    training, validation = roles.training, roles.validation
    features, check = reader(training.X).astype(float), reader(validation.X)
    spread = features.var(axis=0).sum()
    heads = [
        LogisticRegression(C=strength / spread, max_iter=500).fit(
            features, training.labels.decode(training.y), training.weights / training.weights.mean()
        )
        for strength in (1, 3, 10, 30)
    ]
    losses = [
        log_loss(validation.y, head.predict_proba(check), sample_weight=validation.weights, labels=[0, 1])
        for head in heads
    ]
    return Predictor(reader, DenseEstimator(heads[int(np.argmin(losses))]))


def fit_estimator(model: Any, roles: Roles, embedder: Reader | None, seed: int) -> Predictor:
    """A copy of the user's unfitted estimator, on the columns that it may read."""
    if not hasattr(model, "fit") or isinstance(model, type):
        raise InputError(f"model must be an unfitted classifier or a torch module, not {model!r:.80}.")
    training, estimator = roles.training, clone(model)
    unseeded = [key for key, value in estimator.get_params().items() if key.endswith("random_state") and value is None]
    estimator.set_params(**dict.fromkeys(unseeded, seed))
    inner = estimator.estimator if type(estimator).__name__.endswith("SearchCV") else estimator
    reader = embedder or _reader_for(inner, training.X, roles.off_limits)
    features = reader(training.X)
    keyword = f"{inner.steps[-1][0]}__sample_weight" if is_pipeline(inner) else "sample_weight"
    weights = {keyword: training.weights} if (training.weights != 1).any() else {}
    takes_codes = type(final_step(inner)).__module__.startswith("xgboost")
    try:
        estimator.fit(features, training.y if takes_codes else training.labels.decode(training.y), **weights)
    except (ValueError, TypeError, KeyError) as error:
        withheld = f" It is not given {listing(roles.off_limits)}: groups and ids are withheld."
        raise InputError(f"The model could not be fitted: {error}{withheld if roles.off_limits else ''}") from error
    adapted = adapt(estimator, features, roles.labels, NetworkOptions())
    if isinstance(adapted.reader, PipelineReader):
        reader = replace(adapted.reader, given=reader)
    return Predictor(reader, adapted.model)


def _reader_for(estimator: Any, X: Any, off_limits: dict[Any, str]) -> Reader:
    """The table as it is, where the estimator can read it; otherwise encoded."""
    if not is_table(X):
        return AsGiven.like(X)
    table = pd.DataFrame(X, copy=False).drop(columns=list(off_limits))
    is_booster = type(estimator).__module__.startswith(("lightgbm", "xgboost"))
    takes_categories = is_booster and getattr(estimator, "enable_categorical", True)
    readable = table.select_dtypes(["number", "bool", "category"] if takes_categories else ["number", "bool"])
    if not (is_pipeline(estimator) or (readable.shape == table.shape and (is_booster or table.notna().all(axis=None)))):
        return TableEncoder.fit(X, "dense", off_limits)
    if isinstance(X, pd.DataFrame):
        return AsGiven.like(table)
    return TableEncoder.fit(X, "raw", off_limits) if off_limits else AsGiven.like(X)
