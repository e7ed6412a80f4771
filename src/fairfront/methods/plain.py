"""The plain models that `train` fits before it repairs them."""

import copy
import re
from dataclasses import replace
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import sklearn
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from fairfront.core.decision import Threshold
from fairfront.data.encoding import AsGiven, TableEncoder
from fairfront.data.rows import is_table, is_text
from fairfront.errors import InputError, listing
from fairfront.methods.problem import Options, Problem
from fairfront.methods.text import TextOptions
from fairfront.models.adapt import NetworkOptions, adapt, is_module
from fairfront.models.base import Model, Reader
from fairfront.models.checks import checked_rows
from fairfront.models.lightgbm import LightGBM
from fairfront.models.linear import DenseEstimator
from fairfront.models.pipelines import PipelineReader
from fairfront.models.predictor import Predictor, RealRows
from fairfront.models.scikit import is_pipeline

MOST_TREES = 300
"""Three times LightGBM's default. Early stopping ends most fits well before it."""
_CHECKED_ROWS = 50_000


def fit_model(problem: Problem, options: Options, network_by_default: bool = False) -> tuple[Predictor, dict[str, Any]]:
    """The user's unfitted model, or else LightGBM for a table and a logistic head for text. And its settings."""
    model = problem.model
    is_network = is_module(model) or (callable(model) and not hasattr(model, "fit"))
    if is_network or options.left.get("finetune") or (model is None and network_by_default):
        from fairfront.methods.steered.search import plain_network

        return plain_network(problem, options)
    embeds = is_text(problem.training.X) and not any(map(is_pipeline, _parts(model)))
    text, device = (options.take(TextOptions), options.left.pop("device", None)) if embeds else (None, None)
    options.refuse_rest("a model that is not a network")
    embedder = text.embedder(problem, device) if text else None
    if model is not None:
        return fit_estimator(problem, embedder), {}
    reader, fitted = (embedder, fit_head(problem, embedder)) if embedder else fit_booster(problem)
    return Predictor(
        reader, fitted, problem.training.target, Threshold(), RealRows(checked_rows(problem.validation.X))
    ), {}


def fit_differentiable(problem: Problem, options: Options) -> tuple[Predictor, dict[str, Any]]:
    return fit_model(problem, options, network_by_default=True)


def fit_booster(problem: Problem) -> tuple[Reader, Model]:
    """LightGBM's defaults, for as many rounds as the validation rows gain from."""
    training, validation = problem.training, problem.validation.labelled().sample(200_000, problem.seed)
    encoder = (
        TableEncoder.fit(training.X, "trees", problem.off_limits, problem.others) if is_table(training.X) else None
    )
    if encoder is None and not sparse.issparse(training.X):
        raise InputError("There is no default model for this input. Pass a torch module as model=.")
    reader: Reader = encoder or AsGiven.fit(training.X)
    params = {
        "objective": "binary",
        "min_data_in_leaf": int(np.clip(len(training) // 20, 2, 20)),
        "min_data_in_bin": 1 if len(training) < 1_000 else 3,
        "seed": problem.seed,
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
    names = (
        [re.sub(r"\W", "_", str(column.name)) for column in encoder.schema.used]
        if encoder and encoder.schema.named
        else []
    )
    dataset = lightgbm.Dataset(
        **data,
        categorical_feature=encoder.categorical if encoder else [],
        feature_name=names if names and all(names) and len(set(names)) == len(names) else "auto",
    )
    stop = lightgbm.early_stopping(20, verbose=False, min_delta=1e-4)
    booster = lightgbm.train(params, dataset, MOST_TREES, [dataset.create_valid(**check)], callbacks=[stop])
    return reader, LightGBM.of(booster).as_classifier(training.target.decode(np.arange(2)))


def fit_head(problem: Problem, reader: Reader) -> Model:
    """A logistic regression on embeddings, with the penalty that suits the validation rows."""
    training, validation = problem.training, problem.validation.labelled()
    features, check = reader(training.X).astype(float), reader(validation.X)
    spread = features.var(axis=0).sum()
    heads = [
        LogisticRegression(C=strength / spread, max_iter=500).fit(
            features, training.y, training.weights / training.weights.mean()
        )
        for strength in (1, 3, 10, 30)
    ]
    losses = [
        log_loss(validation.y, head.predict_proba(check), sample_weight=validation.weights, labels=[0, 1])
        for head in heads
    ]
    best = heads[int(np.argmin(losses))]
    best.classes_ = training.target.decode(np.arange(2))
    return DenseEstimator(best)


def fit_estimator(problem: Problem, embedder: Reader | None) -> Predictor:
    """A copy of the user's unfitted estimator, on the columns that it may read."""
    model, training = problem.model, problem.training
    if not hasattr(model, "fit") or isinstance(model, type):
        raise InputError(f"model must be an unfitted classifier or a torch module, not {model!r:.80}.")
    try:
        estimator = sklearn.clone(model)
    except RuntimeError:  # CatBoost copies the lists that it is given, which `clone` takes for a fault
        estimator = copy.deepcopy(model)
    unseeded = [key for key, value in estimator.get_params().items() if key.endswith("random_state") and value is None]
    estimator.set_params(**dict.fromkeys(unseeded, problem.seed))
    parts = _parts(estimator)
    reader = embedder or _reader_for(parts, problem)
    features, takes_codes = reader(training.X), type(parts[-1]).__module__.startswith("xgboost")
    routed = sklearn.get_config()["enable_metadata_routing"]
    path = "" if routed else "".join(f"{part.steps[-1][0]}__" for part in parts if is_pipeline(part))
    weights = {f"{path}sample_weight": training.weights} if (training.weights != 1).any() else {}
    try:
        estimator.fit(features, training.y if takes_codes else training.target.decode(training.y), **weights)
    except Exception as error:  # each library has errors of its own
        withheld = f" It is not given {listing(problem.off_limits)}: groups and ids are withheld."
        raise InputError(f"The model could not be fitted: {error}{withheld if problem.off_limits else ''}") from error
    others = [reader(problem.validation.sample(_CHECKED_ROWS).X)]
    adapted = adapt(estimator, replace(training, X=features), others, NetworkOptions(), fitted_on_codes=takes_codes)
    reader = replace(adapted.reader, given=reader) if isinstance(adapted.reader, PipelineReader) else reader
    return replace(adapted, reader=reader, real_rows=RealRows(checked_rows(problem.validation.X)))


def _parts(estimator: Any) -> list[Any]:
    """From an unfitted estimator, through its pipelines, searches and wrappers, to the classifier."""
    inside = estimator.steps[-1][1] if is_pipeline(estimator) else getattr(estimator, "estimator", None)
    return [estimator] if inside is None else [estimator, *_parts(inside)]


def _reader_for(parts: list[Any], problem: Problem) -> Reader:
    """The table as it is, where the estimator can read it or names its columns; otherwise encoded."""
    X, off_limits, classifier = problem.training.X, problem.off_limits, parts[-1]
    if not is_table(X):
        return AsGiven.fit(X)
    table = pd.DataFrame(X, copy=False).drop(columns=list(off_limits))
    is_booster = type(classifier).__module__.startswith(("lightgbm", "xgboost"))
    takes_categories = is_booster and getattr(classifier, "enable_categorical", True)
    readable = table.select_dtypes(["number", "bool", "category"] if takes_categories else ["number", "bool"])
    lists = [value for value in classifier.get_params().values() if isinstance(value, list | tuple | dict)]
    by_name = any(map(is_pipeline, parts)) or any(isinstance(v, str) and v in table for values in lists for v in values)
    if not (by_name or (readable.shape == table.shape and (is_booster or table.notna().all(axis=None)))):
        return TableEncoder.fit(X, "dense", off_limits, problem.others)
    if isinstance(X, pd.DataFrame):
        return AsGiven.fit(X, list(table.columns), problem.others)
    return TableEncoder.fit(X, "raw", off_limits) if off_limits else AsGiven.fit(X)
