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
from sklearn.base import BaseEstimator, is_regressor

from fairfront.core.columns import plain
from fairfront.core.decision import Threshold
from fairfront.core.labels import CLEAR_LEAN, lean
from fairfront.core.target import Binary, Target
from fairfront.data.datasets import LazyRows
from fairfront.data.encoding import AsGiven
from fairfront.data.rows import Rows, is_text, sample_rows, take
from fairfront.data.text import Tokens
from fairfront.errors import InputError, check_between, check_choice, listing
from fairfront.models.base import Model, Reader
from fairfront.models.black_box import BlackBox, predicted_labels
from fairfront.models.boosters import Booster, texts
from fairfront.models.checks import CHECKED_ROWS, checked_rows, disagreement
from fairfront.models.linear import DenseEstimator, is_dense_estimator
from fairfront.models.pipelines import PipelineReader, first_reader
from fairfront.models.predictor import Predictor, RealRows
from fairfront.models.scikit import final_step, fitted_names, layers, stated_threshold, with_final_step
from fairfront.optional import is_instance, require

_FITTING_ROWS = 200_000
_TELLING_ROWS = 2_000
"""On these, a model with an AUC of 0.55 shows clearly which label it scores."""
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


def adapt(
    model: Any, training: Rows, others: Sequence[Any], options: NetworkOptions, fitted_on_codes: bool = False
) -> Predictor:
    """Nothing of the user's is changed. `others` are the features of the other roles, validation first."""
    X, target = training.X, training.target
    unseen = others[0] if others and others[0].shape[0] >= CHECKED_ROWS else X
    rows = checked_rows(unseen)
    if is_module(model):
        reader = module_reader(X, options.tokenizer, others)
        predictor = Predictor(reader, _network(model, reader(X), target, options), target, Threshold())
    elif isinstance(X, LazyRows):
        raise InputError("A Dataset can be read by a torch module only.")
    else:
        _check_fitted(model, X)
        own_code = any(not _is_library_class(type(layer)) for layer in layers(model))
        trial = take(unseen, sample_rows(unseen.shape[0], _OWN_CODE_ROWS)) if own_code else rows
        predictor = _agreeing(model, training, others, trial, options)
    scored = target if fitted_on_codes else _scored_target(predictor, training, by_column=isinstance(model, str))
    decision = replace(predictor.decision, rounding=predictor.base.rounding)
    return replace(predictor, target=scored, decision=decision, real_rows=RealRows(rows))


def module_reader(X: Any, tokenizer: Any, others: Sequence[Any] = ()) -> Reader:
    if tokenizer is not None:
        return Tokens(tokenizer, getattr(X, "name", None))
    if is_text(X):
        raise InputError("A module cannot read raw text. Pass tokenizer=, or pass its embeddings as X.")
    return AsGiven.fit(X, None, others)


def _is_library_class(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in ("builtins", "sklearn", "lightgbm", "xgboost", "catboost")


def _check_fitted(model: Any, X: Any) -> None:
    classifier = final_step(model)
    if isinstance(model, str):
        if not isinstance(X, pd.DataFrame):
            raise InputError("A model given as a name must be a column of scores in the table X.")
        check_choice("score column", model, X.columns)
    elif isinstance(classifier, type) or (
        hasattr(classifier, "get_params") and getattr(classifier, "classes_", None) is None
    ):
        raise InputError(f"The model is not a fitted classifier: {model!r:.80}. Fit it first, or use train().")
    elif len(classes := getattr(classifier, "classes_", [])) > 2:
        raise InputError(f"Only binary classification is supported, and the model has {len(classes)} classes.")


def _agreeing(model: Any, training: Rows, others: Sequence[Any], trial: Any, options: NetworkOptions) -> Predictor:
    faults = []
    for make in _attempts(model, options):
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


def _attempts(model: Any, options: NetworkOptions) -> Iterator[tuple[Any, Any]]:
    """Each is an adapter or the object to treat as a black box, and the pipeline before it."""
    classifier, shell = final_step(model), with_final_step(model, "passthrough")
    if is_dense_estimator(classifier):
        check_choice("parameters", options.parameters or "all", ["all", "last"])
        yield DenseEstimator.of(classifier, last_only=options.parameters == "last"), shell
    elif booster := booster_of(classifier):
        if booster.takes_trees:
            yield booster, shell
        if not hasattr(classifier, "predict_proba"):
            fault = "does not score as its trees do" if booster.takes_trees else "cannot take more trees"
            raise InputError(
                f"The booster's objective is {booster.objective!r}, and it {fault}. To repair it through a wrapper, "
                "pass a function from X to probabilities."
            )
    yield classifier, shell
    if classifier is not model:
        yield model, "passthrough"


def _predictor(model: Any, part: Any, shell: Any, training: Rows, others: Sequence[Any], trial: Any) -> Predictor:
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
    decision = stated[0] if stated else Threshold()
    if is_adapter:
        part = part.reading(features)
        reader = part.given(given, features) if reader is given and isinstance(part, Booster) else reader
    else:
        part = BlackBox.of(part, features, stated and stated[1])
        if not stated:
            part, decision = part.deciding(reader(trial))
    return Predictor(reader, part, training.target, replace(decision, rounding=part.rounding))


def _fault(predictor: Predictor, model: Any, trial: Any) -> str | None:
    """How the user's own model differs from the predictor. Labels are compared in the model's own terms."""
    adapter, scores, features = predictor.base, predictor.scores(trial), first_reader(predictor.reader)(trial)
    if isinstance(adapter, BlackBox) and adapter.estimator in (model, None):
        return None  # it is asked itself
    with warnings.catch_warnings(action="ignore"):
        labels = predicted_labels(model, features)
        by_margins = isinstance(adapter, BlackBox) and (adapter.margins or adapter.own_rule)
        probabilities = predictor.target.expected(scores)[:, 0] if by_margins else adapter.ask(model, features)
    own = replace(predictor, target=Binary(adapter.classes or [0, 1]))
    return disagreement(own, scores, probabilities, labels)


def _scored_target(predictor: Predictor, training: Rows, by_column: bool) -> Binary:
    """The target, with its classes in the model's order. Labels are matched by value, never by their order."""
    target, adapter = training.target, predictor.base
    classes, rule = adapter.classes or [0, 1], getattr(adapter, "own_rule", None)
    if rule and adapter.classes is None and rule["label"] in target.classes:
        return target if rule["label"] == target.classes[1] else target.reversed()
    if by_column and not target.assumed:  # a column holds the probability of the positive label
        return target if target.positive_code else target.reversed()
    for ordered in (target, target.reversed()):
        if classes == ordered.classes or texts(classes) == texts(ordered.classes):
            return ordered
    if classes != [0, 1]:
        raise InputError(f"The model predicts {listing(classes)}, and y holds {listing(target.classes)}.")
    # The model knows only 0 and 1. It was fitted on these rows, so its scores show which label is its 1.
    rows = training.sample(CHECKED_ROWS if isinstance(training.X, LazyRows | pd.Series) else _TELLING_ROWS)
    shown = lean(predictor.scores(rows.X)[:, 0], rows.y)
    if abs(shown) >= CLEAR_LEAN:
        return target if shown > 0 else target.reversed()
    target.require_positive("The model does not name its labels, and what its scores mean")
    return target if target.positive_code else target.reversed()


def _network(module: Any, features: Any, target: Target, options: NetworkOptions) -> Model:
    from fairfront.models.torch.network import Network

    check_between("weight_decay", options.weight_decay, 0, np.inf, closed=True)
    network = Network.of(module, features, target, options.output, options.output_index, options.device)
    network = replace(network, loss=options.loss, weight_decay=options.weight_decay)
    return network.moving_by(options.parameters, features)


def task_of(model: Any) -> str | None:
    """What a model says that it predicts, if it does."""
    if not isinstance(model, BaseEstimator):
        return None
    return "regression" if is_regressor(model) else "multiclass" if len(getattr(model, "classes_", [])) > 2 else None
