"""The plain models that `train` fits before it repairs them."""

from dataclasses import replace
from typing import Any

import pandas as pd

from fairfront.data.encoding import AsGiven, TableEncoder
from fairfront.data.rows import is_table, is_text
from fairfront.errors import InputError, listing
from fairfront.methods.default_model import fit_head, fit_table
from fairfront.methods.problem import Options, Problem
from fairfront.methods.text import TextOptions
from fairfront.models import refitting
from fairfront.models.adapt import NetworkOptions, adapt, is_module
from fairfront.models.base import Model, Reader
from fairfront.models.checks import checked_rows
from fairfront.models.pipelines import PipelineReader
from fairfront.models.predictor import Predictor, RealRows
from fairfront.models.scikit import is_pipeline

_CHECKED_ROWS = 50_000


def fit_model(problem: Problem, options: Options, network_by_default: bool = False) -> tuple[Predictor, dict[str, Any]]:
    """The user's unfitted model, or else LightGBM for a table and a logistic head for text. And its settings."""
    model = problem.model
    if is_network(model) or options.left.get("finetune") or (model is None and network_by_default):
        from fairfront.methods.steered.search import plain_network

        return plain_network(problem, options)
    embeds = is_text(problem.training.X) and not any(map(is_pipeline, refitting.parts_of(model)))
    text, device = (options.take(TextOptions), options.left.pop("device", None)) if embeds else (None, None)
    options.refuse_rest("a model that is not a network")
    embedder = text.embedder(problem, device) if text else None
    if model is not None:
        return fit_estimator(problem, embedder), {}
    return predictor_of(problem, *((embedder, fit_head(problem, embedder)) if embedder else fit_table(problem)[:2])), {}


def is_network(model: Any) -> bool:
    return is_module(model) or (callable(model) and not hasattr(model, "fit"))


def predictor_of(problem: Problem, reader: Reader, model: Model) -> Predictor:
    target = problem.training.target
    return Predictor(reader, model, target, target.usual_decision(), RealRows(checked_rows(problem.validation.X)))


def fit_differentiable(problem: Problem, options: Options) -> tuple[Predictor, dict[str, Any]]:
    return fit_model(problem, options, network_by_default=True)


def fit_estimator(problem: Problem, embedder: Reader | None) -> Predictor:
    """A copy of the user's unfitted estimator, on the columns that it may read."""
    model, training = problem.model, problem.training
    if not hasattr(model, "fit") or isinstance(model, type):
        raise InputError(f"model must be an unfitted estimator or a torch module, not {model!r:.80}.")
    estimator = refitting.unfitted(model, problem.seed)
    parts = refitting.parts_of(estimator)
    reader = embedder or _reader_for(parts, problem)
    features, takes_codes = reader(training.X), type(parts[-1]).__module__.startswith("xgboost")
    try:
        refitting.fit(
            estimator, features, training.y if takes_codes else training.target.decode(training.y), training.weights
        )
    except Exception as error:  # each library has errors of its own
        withheld = f" It is not given {listing(problem.off_limits)}: groups and ids are withheld."
        raise InputError(f"The model could not be fitted: {error}{withheld if problem.off_limits else ''}") from error
    others = [reader(problem.validation.sample(_CHECKED_ROWS).X)]
    adapted = adapt(estimator, replace(training, X=features), others, NetworkOptions(), fitted_on_codes=takes_codes)
    reader = replace(adapted.reader, given=reader) if isinstance(adapted.reader, PipelineReader) else reader
    return replace(adapted, reader=reader, real_rows=RealRows(checked_rows(problem.validation.X)))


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
