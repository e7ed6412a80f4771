"""Finding the adapter for a user's fitted model."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from fairfront.core.target import Labels
from fairfront.data.datasets import LazyRows
from fairfront.data.encoding import AsGiven
from fairfront.data.rows import is_text, sample_rows, take
from fairfront.data.text import Tokens
from fairfront.errors import InputError, check_between, check_choice, listing
from fairfront.models.base import Model, Predictor, Reader
from fairfront.models.estimators import PipelineReader, final_step, fitted_names, with_final_step
from fairfront.optional import is_instance

_FITTING_ROWS = 200_000
_DENSE_ESTIMATORS = {"LogisticRegression": "sklearn.linear_model", "MLPClassifier": "sklearn.neural_network"}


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


def adapt(model: Any, X: Any, labels: Labels, options: NetworkOptions) -> Predictor:
    """The user's model as a predictor that can be corrected. Nothing of theirs is changed."""
    if is_module(model):
        reader = module_reader(X, options.tokenizer)
        return Predictor(reader, _network(model, reader(X), options))
    if isinstance(X, LazyRows):
        raise InputError("A Dataset can be read by a torch module only.")
    classifier = final_step(model)
    _check_fitted(classifier, X)
    known = _known_kind(classifier, options)
    sample = take(X, sample_rows(X.shape[0], _FITTING_ROWS))
    shell = with_final_step(model, "passthrough")
    if shell != "passthrough":
        reader = PipelineReader(shell, _given(X, partial(fitted_names, shell)))
    else:
        reader = _given(X, known.input_names if known else partial(fitted_names, classifier))
    try:
        adapted = known or _black_box(classifier, reader(sample))
        adapted.logits(reader(take(X, slice(0, 8))))
    except InputError:
        raise
    except Exception as error:  # whatever the user's model raises, it means that these features do not suit it
        raise InputError(f"The model cannot score X, of shape {X.shape}: {error}") from error
    _check_classes(adapted.classes, labels)
    return Predictor(reader, adapted)


def module_reader(X: Any, tokenizer: Any) -> Reader:
    if tokenizer is not None:
        return Tokens(tokenizer, getattr(X, "name", None))
    if is_text(X):
        raise InputError("A module cannot read raw text. Pass tokenizer=, or pass its embeddings as X.")
    return AsGiven.like(X)


def _given(X: Any, input_names: Any) -> AsGiven:
    """Read the columns that the model was fitted on, in its order, if it knows their names."""
    names = AsGiven.like(X).names
    return AsGiven.like(X, names and input_names(names))


def _check_fitted(model: Any, X: Any) -> None:
    if isinstance(model, str):
        if not isinstance(X, pd.DataFrame):
            raise InputError("A model given as a name must be a column of scores in the table X.")
        check_choice("score column", model, X.columns)
    elif isinstance(model, type) or (hasattr(model, "fit") and getattr(model, "classes_", None) is None):
        raise InputError(f"The model is not a fitted classifier: {model!r:.80}. Fit it first, or use train().")


def _known_kind(model: Any, options: NetworkOptions) -> Model | None:
    """The adapter that hands back the same kind of object, if there is one."""
    if any(is_instance(model, module, name) for name, module in _DENSE_ESTIMATORS.items()):
        from fairfront.models.linear import DenseEstimator

        check_choice("parameters", options.parameters or "all", ["all", "last"])
        return DenseEstimator(copy.deepcopy(model), last_only=options.parameters == "last")
    booster = booster_of(model)
    if booster is None or booster.takes_trees:
        return booster
    if booster.objective.startswith(("binary", "cross_entropy")) and hasattr(model, "predict_proba"):
        return None
    raise InputError(
        f"The booster's objective is {booster.objective!r}, and only binary log-loss boosting can take more "
        "trees. To repair it through a wrapper, pass a function from X to probabilities."
    )


def booster_of(model: Any) -> Any:
    """The adapter for a LightGBM or XGBoost model, or None."""
    if is_instance(model, "lightgbm", "Booster") or is_instance(model, "lightgbm", "LGBMModel"):
        from fairfront.models.lightgbm import LightGBM

        return LightGBM.of(model)
    if is_instance(model, "xgboost", "Booster") or is_instance(model, "xgboost", "XGBModel"):
        from fairfront.models.xgboost import XGBoost

        return XGBoost.of(model)
    return None


def _black_box(model: Any, features: Any) -> Model:
    from fairfront.models.wrapper import BlackBox

    if not (isinstance(model, str) or callable(model) or hasattr(model, "predict_proba")):
        raise InputError(
            f"A {type(model).__name__} gives no probabilities. Pass a classifier with predict_proba, a function "
            "from X to probabilities, or the name of a column of scores."
        )
    return BlackBox.of(model, features)


def _network(module: Any, features: Any, options: NetworkOptions) -> Model:
    from fairfront.models.torch.autodiff import last_layer
    from fairfront.models.torch.network import Network

    check_between("weight_decay", options.weight_decay, 0, float("inf"), closed=True)
    network = Network.of(module, features, options.output, options.output_index, options.device)
    network = replace(network, loss=options.loss, weight_decay=options.weight_decay)
    names = options.parameters
    if names is None or names == "all":
        named = dict(module.named_parameters())
        trainable = [name for name, value in named.items() if value.requires_grad]
        names = list(named) if names == "all" or not trainable else trainable
    elif names == "last":
        names = last_layer(network, features)
    return network.choose([names] if isinstance(names, str) else names, features)


def _check_classes(classes: list[Any] | None, labels: Labels) -> None:
    if classes is None:
        return
    if len(classes) != 2:
        raise InputError(f"Only binary classification is supported, and the model has {len(classes)} classes.")
    if list(map(str, classes)) != list(map(str, labels.classes)) and classes not in (labels.classes, [0, 1]):
        raise InputError(f"The model predicts {listing(classes)}, and y holds {listing(labels.classes)}.")
