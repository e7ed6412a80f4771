"""From a user's fitted model to a predictor that has been seen to score and decide as the model does.

The adapter of the model's own library is tried first, then its final estimator as a black box behind its
pipeline, and then the whole of it as a black box. The first that agrees with the model is used.
"""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from fairfront.core.columns import plain
from fairfront.core.decision import Decision
from fairfront.core.offsets import OffsetRange
from fairfront.core.target import Binary, Classes, Number, Target
from fairfront.core.types import ColumnName, UserModel
from fairfront.data.datasets import LazyRows
from fairfront.data.encoding import AsGiven
from fairfront.data.heads import HeadChoice
from fairfront.data.rows import CodedRows, Features, is_text, sample_rows, take
from fairfront.data.text import Tokens
from fairfront.errors import InputError, check_between, check_choice, listing
from fairfront.models.answers import predicted_labels
from fairfront.models.base import Model, Reader
from fairfront.models.black_box import BlackBox
from fairfront.models.boosters import Booster, LibraryTrees
from fairfront.models.checks import CHECKED_ROWS, checked_rows, disagreement, watched_rows
from fairfront.models.label_order import scored_target
from fairfront.models.linear import DenseEstimator
from fairfront.models.pipelines import PipelineReader, first_reader
from fairfront.models.predictor import FirstRows, Predictor, RealRows
from fairfront.models.registry import adapter_of
from fairfront.models.scikit import (
    PASSTHROUGH,
    final_step,
    fitted_names,
    is_fitted,
    is_regressor,
    layers,
    own_copy,
    stated_threshold,
    with_final_step,
)
from fairfront.optional import is_hugging_face, is_instance

if TYPE_CHECKING:
    import torch

_FITTING_ROWS = 200_000
"""An adapter learns the columns' kinds and categories from this many rows, which keeps its time flat."""
_OWN_CODE_ROWS = 50_000
"""A class of the user's own may override its library for a few rows only, so it is checked on many."""
_PROOF_ROWS = 200
"""Their mean outputs tell two models apart, and hide any one row's."""
_LIBRARIES = ("builtins", "sklearn", "lightgbm", "xgboost", "catboost")


@dataclass(frozen=True)
class NetworkOptions:
    """What the user says of a network. `repair` describes the fields."""

    parameters: str | Sequence[str] | None = None
    output: str = "logits"
    output_index: int | str | HeadChoice | None = None
    loss: UserModel = None
    weight_decay: float = 0.0
    tokenizer: UserModel = None
    device: "str | int | torch.device | None" = None


class _Attempt(NamedTuple):
    """One way to read a user's model."""

    scorer: UserModel
    """An adapter, or the object to treat as a black box."""
    pipeline: UserModel
    """The pipeline before it, or `PASSTHROUGH`."""


def is_module(model: UserModel) -> bool:
    return is_instance(model, "torch.nn", "Module")


def is_served_pipeline(model: UserModel) -> bool:
    return is_instance(model, "transformers", "Pipeline")


def bare_transformer(model: UserModel) -> UserModel:
    """A Hugging Face model without what compiles it or spreads it over devices, which would hide its configuration.

    Any other model is left as it is.
    """
    inner = model
    while True:
        if is_instance(inner, "torch._dynamo", "OptimizedModule"):
            inner = inner._orig_mod
        elif any(is_instance(inner, "torch.nn.parallel", name) for name in ("DataParallel", "DistributedDataParallel")):
            inner = inner.module
        else:
            return inner if is_hugging_face(inner) else model


def booster_of(model: UserModel) -> Booster | None:
    """The adapter for a LightGBM or XGBoost model, or None."""
    adapter = adapter_of(model)
    return adapter if isinstance(adapter, Booster) else None


def task_of(model: UserModel) -> str | None:
    """The task, if the model says that it predicts a number or several classes. Two labels speak for themselves."""
    if is_module(model) or is_served_pipeline(model):
        return _task_of_module(bare_transformer(model if is_module(model) else model.model))
    estimator = final_step(model)
    adapter = None if _is_estimator(estimator) else adapter_of(estimator)
    if adapter is not None:
        return None if adapter.task == Binary.task else adapter.task
    if is_regressor(estimator):
        return Number.task
    if np.size(getattr(estimator, "classes_", 0)) > 2:
        return Classes.task
    return None


def _is_estimator(model: UserModel) -> bool:
    """Whether it has scikit-learn's interface, and so can be asked for its scores if it takes no correction itself."""
    return hasattr(model, "fit") and (hasattr(model, "predict_proba") or is_regressor(model))


def _task_of_module(module: UserModel) -> str | None:
    config = getattr(module, "config", None)  # Hugging Face's
    if getattr(config, "problem_type", None) == "regression":
        return Number.task
    if getattr(config, "problem_type", None) == "multi_label_classification":
        return None
    widths = [layer.out_features for layer in module.modules() if hasattr(layer, "out_features")]
    return Classes.task if widths and widths[-1] > 2 else None


def adapt(
    model: UserModel,
    training: CodedRows,
    others: Sequence[Features],
    options: NetworkOptions,
    fitted_on_codes: bool = False,
    keeps_intercept: bool = False,
) -> Predictor:
    """Read a user's fitted model, without changing it.

    Args:
        model: An estimator, a booster, a module, a function, or the name of a column of scores.
        training: The rows that it was fitted on.
        others: The features of the other roles, validation first.
        options: What the user says of a network.
        keeps_intercept: An offset does not take the place of the model's intercept, even if its library's would.
        fitted_on_codes: Its classes are known to be in the order of the target's.
    """
    has_enough_unseen = bool(others) and others[0].shape[0] >= CHECKED_ROWS
    unseen = others[0] if has_enough_unseen else training.X
    real_rows = checked_rows(unseen)
    if is_module(model):
        predictor = _module_predictor(model, training, others, options)
    elif isinstance(training.X, LazyRows):
        raise InputError("A Dataset can be read by a torch module only.")
    else:
        _check_fitted(model, training.X, training.target)
        trial = take(unseen, sample_rows(unseen.shape[0], _OWN_CODE_ROWS)) if _has_own_code(model) else real_rows
        predictor = _first_agreeing(model, training, others, trial, options)
    if training.offset is not None:
        if not keeps_intercept:
            predictor.base.check_offsets(predictor.reader(real_rows))
        served = predictor.base if keeps_intercept else predictor.base.under_offset()
        predictor = replace(predictor, model=served, offsets=OffsetRange.of(training.offset))
    if not fitted_on_codes:
        predictor = replace(predictor, target=scored_target(predictor, training, by_column=isinstance(model, str)))
    first = training.take(np.arange(min(len(training), _PROOF_ROWS)))
    watched = watched_rows(predictor, real_rows)
    return replace(predictor, real_rows=RealRows(real_rows, FirstRows(first.X, first.position), watched))


def module_reader(module: UserModel, X: Features, tokenizer: UserModel, others: Sequence[Features] = ()) -> Reader:
    """The reader that feeds a torch module."""
    if tokenizer is not None:
        return Tokens.for_module(tokenizer, module, getattr(X, "name", None))
    if is_text(X):
        raise InputError("A module cannot read raw text. Pass tokenizer=, or pass its embeddings as X.")
    return AsGiven.fit(X, None, others)


def _module_predictor(
    module: UserModel, training: CodedRows, others: Sequence[Features], options: NetworkOptions
) -> Predictor:
    from fairfront.models.torch.network import Network

    reader = module_reader(module, training.X, options.tokenizer, others)
    features = reader(training.X)
    check_between("weight_decay", options.weight_decay, 0, np.inf, closed=True)
    network = Network.of(module, features, training.target, options.output, options.output_index, options.device)
    network = replace(network, loss=options.loss, weight_decay=options.weight_decay)
    return _assembled(reader, network.moving_by(options.parameters, features), training.target, None)


def _assembled(reader: Reader, adapter: Model, target: Target, decision: Decision | None) -> Predictor:
    """The predictor with the adapter's link and rounding, and by default the target's usual decision."""
    target = target.with_link(adapter.link, adapter.variance_power)
    if decision is None:
        decision = target.usual_decision()
    return Predictor(reader, adapter, target, decision.with_rounding(adapter.rounding))


def _has_own_code(model: UserModel) -> bool:
    packages = (type(layer).__module__.partition(".")[0] for layer in layers(model))
    return any(package not in _LIBRARIES for package in packages)


def _check_fitted(model: UserModel, X: Features, target: Target) -> None:
    """Refuse a model that is not fitted, or is fitted for another task."""
    estimator = final_step(model)
    if isinstance(model, str):
        if not isinstance(X, pd.DataFrame):
            raise InputError("A model given as a name must be a column of scores in the table X.")
        check_choice("score column", model, X.columns)
    elif isinstance(estimator, type) or (hasattr(estimator, "get_params") and not is_fitted(estimator)):
        kind = "classifier" if target.has_decisions else "regressor"
        raise InputError(f"The model is not a fitted {kind}: {model!r:.80}. Fit it first, or use train().")
    task = task_of(model)
    classes = getattr(estimator, "classes_", None)
    if task is None and classes is not None and len(classes):
        task = Binary.task
    if task not in (None, target.task):
        raise InputError(
            f"The model's task is {task}, and y is read as {target.task}. Pass the labels that it was fitted on, "
            "without task=, label_threshold= or a list in pos_label=."
        )


def _first_agreeing(
    model: UserModel, training: CodedRows, others: Sequence[Features], trial: Features, options: NetworkOptions
) -> Predictor:
    """The first attempt that agrees with the model on the trial rows. If none does, the first one's error is raised."""
    errors: list[InputError] = []
    attempts = _attempts(model, training.target, options)
    while attempt := _next_attempt(attempts, errors):
        try:
            predictor = _attempted(model, attempt, training, others, trial)
            fault = _fault(predictor, model, attempt, trial)
        except InputError as error:
            errors.append(error)
        except Exception as error:  # whatever the user's model raises, it means that these features do not suit it
            errors.append(InputError(f"The model cannot score X, of shape {training.X.shape}: {error}"))
        else:
            if fault is None:
                return predictor
            errors.append(InputError(f"The model {fault} than fairfront reads from it, so no figure would be its own."))
    raise errors[0]


def _next_attempt(attempts: Iterator[_Attempt], errors: list[InputError]) -> _Attempt | None:
    """A model that cannot be a black box is refused, with the cause of the failure before if there was one."""
    try:
        return next(attempts, None)
    except InputError as error:
        raise InputError(" ".join(map(str, [*errors[:1], error]))) from None


def _attempts(model: UserModel, target: Target, options: NetworkOptions) -> Iterator[_Attempt]:
    estimator = final_step(model)
    pipeline = with_final_step(model, PASSTHROUGH)
    adapter = adapter_of(estimator)
    if isinstance(adapter, DenseEstimator):
        check_choice("parameters", options.parameters or "all", ["all", "last"])
        adapter = replace(adapter, last_only=options.parameters == "last")
    if adapter is not None:
        if adapter.suits(target):
            yield _Attempt(adapter, pipeline)
            fault = "does not score as fairfront reads it"
        else:
            fault = f"cannot take a correction itself for a {target.task} task"
        if not _is_estimator(estimator):
            what = (
                f"The booster's objective is {adapter.objective!r}, and it"
                if isinstance(adapter, LibraryTrees)
                else "The model"
            )
            raise InputError(
                f"{what} {fault}. To repair it through a wrapper, pass a function from X to its probabilities or "
                "predicted numbers."
            )
    yield _Attempt(estimator, pipeline)
    if estimator is not model:
        yield _Attempt(model, PASSTHROUGH)


def _attempted(
    model: UserModel, attempt: _Attempt, training: CodedRows, others: Sequence[Features], trial: Features
) -> Predictor:
    X = training.X
    given = AsGiven.fit(X, _columns_read(attempt, X), others, training.clusters)
    reader: Reader = given if attempt.pipeline == PASSTHROUGH else PipelineReader(own_copy(attempt.pipeline), given)
    sample = training.sample(_FITTING_ROWS)
    features = reader(sample.X)
    stated = None if attempt.scorer is model else stated_threshold(model)
    decision: Decision | None = None if stated is None else stated.threshold

    if isinstance(attempt.scorer, Model):
        adapter = attempt.scorer.with_columns_of(features)
        decision = decision or adapter.own_decision
        if reader is given and isinstance(adapter, Booster):
            reader = adapter.with_own_categories(given, features)
    elif stated is not None:
        adapter = BlackBox.of(attempt.scorer, features, sample, stated.method)
    else:
        black_box = BlackBox.of(attempt.scorer, features, sample)
        adapter, decision = black_box.following_predict(reader(trial))
    return _assembled(reader, adapter, training.target, decision)


def _columns_read(attempt: _Attempt, X: Features) -> list[ColumnName] | None:
    """The columns that the model was fitted on, in its order, if it knows their names. An array has none."""
    if not isinstance(X, pd.DataFrame):
        return None
    names: list[ColumnName] = [plain(name) for name in X.columns]
    if not names:
        return names
    if attempt.pipeline != PASSTHROUGH:
        return fitted_names(attempt.pipeline, names)
    if isinstance(attempt.scorer, Model):
        return attempt.scorer.input_names(names)
    return fitted_names(attempt.scorer, names)


def _fault(predictor: Predictor, model: UserModel, attempt: _Attempt, trial: Features) -> str | None:
    """How the user's own model differs from the predictor. Labels are compared in the model's own terms."""
    adapter = predictor.base
    target = predictor.target
    scores = predictor.scores(trial)
    if target.outputs > 1 and scores.shape[1] != target.outputs:
        raise InputError(f"The model scores {scores.shape[1]} classes, and y holds {listing(target.classes)}.")
    if isinstance(adapter, BlackBox) and (attempt.scorer is model or adapter.estimator is None):
        return None  # the predictor's scores are the model's own answers

    features = first_reader(predictor.reader)(trial)
    class_count = len(target.classes)
    with warnings.catch_warnings(action="ignore"):
        labels = predicted_labels(model, features, class_count)
        if isinstance(adapter, BlackBox) and (adapter.margins or adapter.own_rule):
            answers = target.expected(scores)  # it has no probabilities to compare, so only its labels count
        else:
            answers = adapter.ask(model, features, target)
    in_own_terms = target.with_classes(adapter.classes or list(range(class_count)))
    return disagreement(replace(predictor, target=in_own_terms), scores, answers, labels)
