"""From a user's fitted model to a predictor that has been seen to score and decide as the model does.

The adapter of the model's own library is tried first, then its classifier as a black box behind its
pipeline, and then the whole of it as a black box. The first that agrees with the model is used.
"""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairfront.core.columns import plain
from fairfront.core.decision import Threshold
from fairfront.core.target import Binary, Number, Target
from fairfront.data.datasets import LazyRows
from fairfront.data.encoding import AsGiven
from fairfront.data.rows import CodedRows, is_text, sample_rows, take
from fairfront.data.text import Tokens
from fairfront.errors import InputError, check_between, check_choice, listing
from fairfront.models.base import Model, Reader
from fairfront.models.black_box import BlackBox, predicted_labels
from fairfront.models.boosters import Booster
from fairfront.models.checks import CHECKED_ROWS, checked_rows, disagreement
from fairfront.models.label_order import scored_target
from fairfront.models.linear import DenseEstimator, is_dense_estimator
from fairfront.models.pipelines import PipelineReader, first_reader
from fairfront.models.predictor import Predictor, RealRows
from fairfront.models.scikit import final_step, fitted_names, is_regressor, layers, stated_threshold, with_final_step
from fairfront.optional import is_instance, require

_FITTING_ROWS = 200_000
_OWN_CODE_ROWS = 50_000
"""A class of the user's own may override its library for a few rows only, so it is checked on many."""


@dataclass(frozen=True)
class NetworkOptions:
    """What the user says of a network."""

    parameters: str | Sequence[str] | None = None
    output: str = "logits"
    output_index: Any = None
    loss: Any = None
    weight_decay: float = 0.0
    tokenizer: Any = None
    device: Any = None


def is_module(model: Any) -> bool:
    return is_instance(model, "torch.nn", "Module")


def booster_of(model: Any) -> Any:
    """The adapter for a LightGBM or XGBoost model, or None."""
    if is_instance(model, "lightgbm", "Booster") or is_instance(model, "lightgbm", "LGBMModel"):
        from fairfront.models.lightgbm import LightGBM

        return LightGBM.of(model)
    if is_instance(model, "xgboost", "Booster") or is_instance(model, "xgboost", "XGBModel"):
        require("xgboost", "xgboost")
        from fairfront.models.xgboost import XGBoost

        return XGBoost.of(model)
    return None


def task_of(model: Any) -> str | None:
    """Whether the model says that it predicts a number or several classes. Two labels speak for themselves."""
    if is_module(model):
        if getattr(getattr(model, "config", None), "problem_type", None) == "regression":
            return "regression"
        widths = [layer.out_features for layer in model.modules() if hasattr(layer, "out_features")]
        return "multiclass" if widths and widths[-1] > 2 else None
    part = final_step(model)
    if not hasattr(part, "fit") and (booster := booster_of(part)):
        return None if booster.task == "binary" else booster.task
    several = np.size(getattr(part, "classes_", 0)) > 2
    return "regression" if is_regressor(part) else "multiclass" if several else None


def adapt(
    model: Any, training: CodedRows, others: Sequence[Any], options: NetworkOptions, fitted_on_codes: bool = False
) -> Predictor:
    """Nothing of the user's is changed. `others` are the features of the other roles, validation first."""
    X, target = training.X, training.target
    unseen = others[0] if others and others[0].shape[0] >= CHECKED_ROWS else X
    rows = checked_rows(unseen)
    if is_module(model):
        reader = module_reader(X, options.tokenizer, others)
        network = _network(model, reader(X), target, options)
        target = Number(network.log_link) if isinstance(target, Number) else target
        predictor = Predictor(reader, network, target, target.usual_decision())
    elif isinstance(X, LazyRows):
        raise InputError("A Dataset can be read by a torch module only.")
    else:
        _check_fitted(model, X, target)
        own_code = any(not _is_library_class(type(layer)) for layer in layers(model))
        trial = take(unseen, sample_rows(unseen.shape[0], _OWN_CODE_ROWS)) if own_code else rows
        predictor = _agreeing(model, training, others, trial, options)
    if not fitted_on_codes:
        predictor = replace(predictor, target=scored_target(predictor, training, by_column=isinstance(model, str)))
    if isinstance(target, Binary):
        predictor = replace(predictor, decision=replace(predictor.decision, rounding=predictor.base.rounding))
    return replace(predictor, real_rows=RealRows(rows))


def module_reader(X: Any, tokenizer: Any, others: Sequence[Any] = ()) -> Reader:
    if tokenizer is not None:
        return Tokens(tokenizer, getattr(X, "name", None))
    if is_text(X):
        raise InputError("A module cannot read raw text. Pass tokenizer=, or pass its embeddings as X.")
    return AsGiven.fit(X, None, others)


def _is_library_class(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in ("builtins", "sklearn", "lightgbm", "xgboost", "catboost")


def _check_fitted(model: Any, X: Any, target: Target) -> None:
    classifier = final_step(model)
    if isinstance(model, str):
        if not isinstance(X, pd.DataFrame):
            raise InputError("A model given as a name must be a column of scores in the table X.")
        check_choice("score column", model, X.columns)
    elif isinstance(classifier, type) or (hasattr(classifier, "get_params") and not _is_fitted(classifier)):
        kind = "regressor" if isinstance(target, Number) else "classifier"
        raise InputError(f"The model is not a fitted {kind}: {model!r:.80}. Fit it first, or use train().")
    classes = getattr(classifier, "classes_", None)
    task = task_of(model) or ("binary" if classes is not None and len(classes) else target.task)
    if task != target.task:
        raise InputError(
            f"The model's task is {task}, and y is read as {target.task}. Pass the labels that it was fitted on, "
            "without task=, label_threshold= or a list in pos_label=."
        )


def _is_fitted(estimator: Any) -> bool:
    if not is_regressor(estimator):
        return getattr(estimator, "classes_", None) is not None
    asked = getattr(estimator, "__sklearn_is_fitted__", None) or getattr(estimator, "is_fitted", None)
    return bool(asked()) if asked else any(name.endswith("_") for name in vars(estimator))


def _agreeing(model: Any, training: CodedRows, others: Sequence[Any], trial: Any, options: NetworkOptions) -> Predictor:
    faults = []
    for make in _attempts(model, training.target, options):
        try:
            predictor = _predictor(model, *make, training, others, trial)
            fault = _fault(predictor, model, trial)
        except InputError as error:
            faults.append(error)
        except Exception as error:  # whatever the user's model raises, it means that these features do not suit it
            faults.append(InputError(f"The model cannot score X, of shape {training.X.shape}: {error}"))
        else:
            if fault is None:
                return predictor
            faults.append(InputError(f"The model {fault} than fairfront reads from it, so no figure would be its own."))
    raise faults[0]


def _attempts(model: Any, target: Target, options: NetworkOptions) -> Iterator[tuple[Any, Any]]:
    """Each is an adapter or the object to treat as a black box, and the pipeline before it."""
    classifier, shell = final_step(model), with_final_step(model, "passthrough")
    if is_dense_estimator(classifier):
        check_choice("parameters", options.parameters or "all", ["all", "last"])
        yield DenseEstimator.of(classifier, last_only=options.parameters == "last"), shell
    elif booster := booster_of(classifier):
        if native := booster.takes_trees and booster.task == target.task:
            yield booster, shell
        if not hasattr(classifier, "fit"):
            fault = "does not score as its trees do" if native else f"cannot take more trees for a {target.task} task"
            raise InputError(
                f"The booster's objective is {booster.objective!r}, and it {fault}. To repair it through a wrapper, "
                "pass a function from X to its probabilities or predicted numbers."
            )
    yield classifier, shell
    if classifier is not model:
        yield model, "passthrough"


def _predictor(model: Any, part: Any, shell: Any, training: CodedRows, others: Sequence[Any], trial: Any) -> Predictor:
    X, is_adapter = training.X, isinstance(part, Model)
    names = list(map(plain, X.columns)) if isinstance(X, pd.DataFrame) else None
    if names:  # read the columns that the model was fitted on, in its order, if it knows their names
        names = (
            part.input_names(names)
            if is_adapter and shell == "passthrough"
            else fitted_names(part if shell == "passthrough" else shell, names)
        )
    given = AsGiven.fit(X, names, others)
    reader: Reader = given if shell == "passthrough" else PipelineReader(shell, given)
    features = reader(take(X, sample_rows(X.shape[0], _FITTING_ROWS)))
    stated = None if part is model else stated_threshold(model)
    target, decision = training.target, stated and stated[0]
    if is_adapter:
        part = part.reading(features)
        reader = part.given(given, features) if reader is given and isinstance(part, Booster) else reader
    else:
        part = BlackBox.of(part, features, target.task, stated and stated[1])
        if isinstance(target, Binary) and not stated:
            part, decision = part.deciding(reader(trial))
        elif target.task == "multiclass":
            part = part.choosing(reader(trial))
    if isinstance(target, Binary):
        return Predictor(reader, part, target, replace(decision or Threshold(), rounding=part.rounding))
    target = Number(part.log_link) if isinstance(target, Number) else target
    return Predictor(reader, part, target, target.usual_decision())


def _fault(predictor: Predictor, model: Any, trial: Any) -> str | None:
    """How the user's own model differs from the predictor. Labels are compared in the model's own terms."""
    adapter, scores, features = predictor.base, predictor.scores(trial), first_reader(predictor.reader)(trial)
    target, count = predictor.target, len(getattr(predictor.target, "classes", []))
    if count > 2 and scores.shape[1] != count:
        raise InputError(f"The model scores {scores.shape[1]} classes, and y holds {listing(target.classes)}.")
    if isinstance(adapter, BlackBox) and (adapter.estimator is model or adapter.estimator is None):
        return None  # it is asked itself
    with warnings.catch_warnings(action="ignore"):
        labels = predicted_labels(model, features, count)
        by_margins = isinstance(adapter, BlackBox) and (adapter.margins or adapter.own_rule)
        answers = target.expected(scores) if by_margins else adapter.ask(model, features, target)
    own = type(target)(adapter.classes or list(range(count))) if count else target
    return disagreement(replace(predictor, target=own), scores, answers, labels)


def _network(module: Any, features: Any, target: Target, options: NetworkOptions) -> Model:
    from fairfront.models.torch.network import Network

    check_between("weight_decay", options.weight_decay, 0, np.inf, closed=True)
    network = Network.of(module, features, target, options.output, options.output_index, options.device)
    network = replace(network, loss=options.loss, weight_decay=options.weight_decay)
    return network.moving_by(options.parameters, features)
