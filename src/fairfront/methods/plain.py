"""The plain models that `train` fits before it repairs them."""

from dataclasses import replace

import pandas as pd

from fairfront.core.offsets import OffsetRange
from fairfront.core.types import Json, UserModel
from fairfront.data.encoding import AsGiven, TableEncoder
from fairfront.data.rows import is_table, is_text
from fairfront.errors import InputError, listing
from fairfront.methods.default_model import fit_table_model, fit_text_head
from fairfront.methods.monotone import score_signs
from fairfront.methods.options import Options, TextOptions, option_names
from fairfront.methods.problem import Problem
from fairfront.methods.repair import StartingModel
from fairfront.models import refitting
from fairfront.models.adapt import NetworkOptions, adapt, is_module
from fairfront.models.base import Model, Reader
from fairfront.models.checks import checked_rows
from fairfront.models.pipelines import PipelineReader
from fairfront.models.predictor import Predictor, RealRows
from fairfront.models.scikit import is_pipeline
from fairfront.optional import require

_CHECKED_ROWS = 50_000
"""At most so many validation rows are read to check the adapter, which is as many as it would use."""


def fit_model(problem: Problem, options: Options, network_by_default: bool = False) -> StartingModel:
    """Fit the user's unfitted model, or else the default one: LightGBM for a table, and a linear head for text."""
    model = problem.model
    fits_network = is_network(model) or options.text.finetune or (model is None and network_by_default)
    if problem.training.offset is not None:
        has_default = not problem.training.target.has_decisions and not is_text(problem.training.X)
        if fits_network or (model is None and not has_default):
            raise InputError(refitting.OFFSET_ADVICE)
    if fits_network:
        require("torch", "torch")
        from fairfront.methods.steered.search import plain_network

        return plain_network(problem, options)

    has_pipeline = any(is_pipeline(part) for part in refitting.parts_of(model))
    needs_embedding = is_text(problem.training.X) and not has_pipeline
    used = [*option_names(TextOptions), "device"] if needs_embedding else []
    options.refuse_unused("a model that is not a network", used)
    embedder = options.text.embedder(problem, options.network.device) if needs_embedding else None

    if model is not None:
        return StartingModel(fit_estimator(problem, embedder))
    fitted = fit_table_model(problem) if embedder is None else fit_text_head(problem, embedder)
    return StartingModel(usual_predictor(problem, fitted.reader, fitted.model))


def is_network(model: UserModel) -> bool:
    """Whether the user's model is a torch module, or a function that builds one."""
    return is_module(model) or (callable(model) and not hasattr(model, "fit"))


def usual_predictor(problem: Problem, reader: Reader, model: Model) -> Predictor:
    """Return the predictor of a model that was fitted here, with its task's usual decision."""
    target = problem.training.target.with_link(model.link, model.variance_power)
    real_rows = RealRows(checked_rows(problem.validation.X))
    offsets = None if problem.training.offset is None else OffsetRange.of(problem.training.offset)
    return Predictor(reader, model, target, target.usual_decision(), real_rows, offsets)


def fit_estimator(problem: Problem, embedder: Reader | None) -> Predictor:
    """Fit a copy of the user's unfitted estimator, on the columns that it may read."""
    model = problem.model
    training = problem.training
    if not hasattr(model, "fit") or isinstance(model, type):
        raise InputError(f"model must be an unfitted estimator or a torch module, not {model!r:.80}.")

    estimator = refitting.unfitted(model, problem.seed)
    parts = refitting.parts_of(estimator)
    reader = embedder or _reader_for(parts, problem)
    features = reader(training.X)
    if problem.monotone and len(parts) == 1:
        _pass_on_monotone(estimator, reader, problem)
    takes_codes = _is_from(parts[-1], "xgboost")  # XGBoost takes no labels but 0, 1, 2...
    y = training.y if takes_codes else training.target.decode(training.y)
    weights = training.weights
    arguments: Json = {}
    if training.offset is not None:
        y, weights, arguments = refitting.with_offset(parts[-1], y, weights, training.offset)
    try:
        refitting.fit(estimator, features, y, weights, **arguments)
    except Exception as error:  # each library has errors of its own
        message = f"The model could not be fitted: {error}"
        if problem.off_limits:
            message += f" It is not given {listing(problem.off_limits)}: groups and ids are withheld."
        raise InputError(message) from error

    unseen = reader(problem.validation.sample(_CHECKED_ROWS).X)
    adapted = adapt(estimator, replace(training, X=features), [unseen], NetworkOptions(), fitted_on_codes=takes_codes)
    if isinstance(adapted.reader, PipelineReader):
        reader = replace(adapted.reader, given=reader)
    return replace(adapted, reader=reader, real_rows=RealRows(checked_rows(problem.validation.X)))


def _pass_on_monotone(estimator: UserModel, reader: Reader, problem: Problem) -> None:
    """Have the estimator fitted with the user's `monotone`, if it has such a setting and that is not in use."""
    assert problem.monotone
    signs = score_signs(problem.monotone, problem.training)
    setting = "monotone_constraints" if _is_from(estimator, "lightgbm", "xgboost", "catboost") else "monotonic_cst"
    settings = estimator.get_params()
    if settings.get(setting) is not None or (setting == "monotonic_cst" and setting not in settings):
        return
    if isinstance(reader, TableEncoder):
        names = [reader.schema.names[place] for place in reader.sources]
    else:
        names = getattr(reader, "names", None) or list(range(problem.training.X.shape[1]))
    by_feature = [signs.get(name, 0) for name in names]
    estimator.set_params(**{setting: tuple(by_feature) if _is_from(estimator, "xgboost") else by_feature})


def _is_from(estimator: UserModel, *libraries: str) -> bool:
    return type(estimator).__module__.startswith(libraries)


def _reader_for(parts: list[UserModel], problem: Problem) -> Reader:
    """Pass the table on as it is if the estimator can read it or names its columns, and otherwise encode it."""
    X = problem.training.X
    off_limits = problem.off_limits
    if not is_table(X):
        return AsGiven.fit(X)

    table = pd.DataFrame(X, copy=False).drop(columns=list(off_limits))
    if not _names_columns(parts, table) and not _can_read(parts[-1], table):
        return TableEncoder.fit(X, "dense", off_limits, problem.other_features, problem.training.clusters)
    if isinstance(X, pd.DataFrame):
        return AsGiven.fit(X, list(table.columns), problem.other_features, problem.training.clusters)
    if off_limits:
        return TableEncoder.fit(X, "raw", off_limits)
    return AsGiven.fit(X)


def _names_columns(parts: list[UserModel], table: pd.DataFrame) -> bool:
    """Whether the estimator may pick columns by name: it is a pipeline, or one of its settings lists a column."""
    if any(is_pipeline(part) for part in parts):
        return True
    lists = [value for value in parts[-1].get_params().values() if isinstance(value, list | tuple | dict)]
    return any(isinstance(item, str) and item in table for items in lists for item in items)


def _can_read(estimator: UserModel, table: pd.DataFrame) -> bool:
    """Whether the table needs no encoding. Only boosters are trusted with categories and missing values."""
    is_booster = _is_from(estimator, "lightgbm", "xgboost")
    dtypes = ["number", "bool"]
    if is_booster and getattr(estimator, "enable_categorical", True):
        dtypes.append("category")
    if table.select_dtypes(dtypes).shape != table.shape:
        return False
    return is_booster or bool(table.notna().all(axis=None))
