"""`repair` and `influence`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairfront import distributed
from fairfront.api.repaired_front import METHODS, repaired_front
from fairfront.api.task import Task, check_seed
from fairfront.core.constraints import rates_of
from fairfront.core.groups import Bins, Grouping
from fairfront.data.roles import NO_HOLDOUT, Roles, assign_roles
from fairfront.errors import InputError, check_between, check_choice
from fairfront.front.front import Front
from fairfront.methods.influence import influence_scores
from fairfront.methods.problem import Problem
from fairfront.methods.solvers import SOLVERS, SolverOptions
from fairfront.models.adapt import NetworkOptions, adapt
from fairfront.models.base import Predictor
from fairfront.models.estimators import final_step


def repair(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    sensitive_features: Any = None,
    validation: Any = None,
    constraints: str = "equalized_odds",
    method: str = "path",
    holdout: Any = None,
    sample_weight: Any = None,
    pos_label: Any = None,
    favorable: Any = None,
    threshold: float | None = None,
    objective: str | dict[str, float] | None = None,
    correction_features: Sequence[Any] | None = None,
    points: int | None = None,
    bins: Bins | None = None,
    min_group_size: int | None = None,
    small_groups: str = "merge",
    solver: str = "auto",
    damping: float | None = None,
    curvature_rows: int | None = None,
    step_size: float | None = None,
    parameters: str | Sequence[str] | None = None,
    output: str = "logits",
    output_index: Any = None,
    loss: Any = None,
    weight_decay: float = 0.0,
    tokenizer: Any = None,
    device: Any = None,
    random_state: int = 0,
) -> Front:
    """Find fairer versions of a fitted model, without refitting it. The model itself is not changed.

    Args:
        model: A fitted classifier, booster, pipeline or torch module; a function from `X` to
            probabilities; or the name of a column of `X` that holds scores.
        X, y, sensitive_features: The rows that the model was trained on. A `Dataset`'s items may hold
            the labels and groups.
        validation: `(X, y, sensitive_features)` of other rows, with weights as an optional fourth.
        constraints: `"equalized_odds"`, `"demographic_parity"`, `"true_positive_rate_parity"` or
            `"false_positive_rate_parity"`.
        method: `"path"`, or `"fair-ij"` as published.
        holdout: Rows that only certify and report. By default, half of the validation rows.
        sample_weight: The training rows' weights.
        pos_label: The positive label, or a list of the labels that count as positive.
        favorable: The outcome that people want, for ratios and the report.
        threshold: The probability of the positive label above which a decision is positive; 0.5 if None.
        objective: What to keep high: `"accuracy"`, `"balanced_accuracy"`, or the costs
            `{"false_positive": 1, "false_negative": 5}`. By default, the balance of errors that the
            model strikes at its threshold.
        correction_features: The only columns that the correction may read.
        points: About how many models to return: 20, or 8 for a million parameters or more.
        bins, min_group_size, small_groups: How groups are formed, as in `audit`.
        solver: `"auto"`, `"cg"`, `"exact"`, `"woodfisher"` or `"recurrence"`.
        damping: What is added to the curvature's diagonal.
        curvature_rows: The most rows that the curvature is estimated on; WoodFisher's B.
        step_size: What Fair-IJ's steps are multiplied by. By default 1, or for a network as much more
            as it takes to close the gap.
        parameters: Which of a network's parameters move: `"all"`, `"last"`, or names of parameters and
            submodules. By default, those that require a gradient.
        output: Whether a module returns `"logits"` or `"probabilities"`.
        output_index: Which of a module's heads to use.
        loss: A module's training loss, `loss(output, y)`. By default, cross-entropy.
        weight_decay: The weight decay that a module was trained with.
        tokenizer: Turns a column of text into a module's inputs.
        device: Where a module runs. By default, a GPU if there is one.
        random_state: Seeds the split and every sample.
    """
    check_choice("method", method, METHODS)
    check_choice("solver", solver, ["auto", *SOLVERS])
    check_between("step_size", 1 if step_size is None else step_size, 0, np.inf)
    seed, rows = check_seed(random_state), (X, y, sensitive_features, sample_weight)
    roles = _roles(model, rows, validation, holdout, Grouping(bins, min_group_size, small_groups), pos_label, seed)
    threshold = _own_threshold(model) if threshold is None else threshold
    task = Task(roles, constraints, seed, favorable, objective, threshold)
    options = NetworkOptions(parameters, output, output_index, loss, weight_decay, tokenizer, device)
    solving = SolverOptions(solver, damping, curvature_rows, seed, step_size)
    return repaired_front(task, _predictor(model, roles, options), method, solving, correction_features, points)


def influence(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    sensitive_features: Any = None,
    validation: Any = None,
    constraints: str = "equalized_odds",
    sample_weight: Any = None,
    pos_label: Any = None,
    bins: Bins | None = None,
    min_group_size: int | None = None,
    small_groups: str = "merge",
    solver: str = "auto",
    damping: float | None = None,
    curvature_rows: int | None = None,
    parameters: str | Sequence[str] | None = None,
    output: str = "logits",
    output_index: Any = None,
    loss: Any = None,
    weight_decay: float = 0.0,
    tokenizer: Any = None,
    device: Any = None,
    random_state: int = 0,
) -> pd.Series:
    """For each training row, how far the smooth gap on the validation rows would fall without it.

    Rows that widen the gap score above zero. The result has the rows' order and index; a row with no
    label or no weight scores zero. The arguments are those of `repair`.
    """
    seed, rows = check_seed(random_state), (X, y, sensitive_features, sample_weight)
    roles = _roles(model, rows, validation, NO_HOLDOUT, Grouping(bins, min_group_size, small_groups), pos_label, seed)
    rates_of(constraints, roles.labels)
    options = NetworkOptions(parameters, output, output_index, loss, weight_decay, tokenizer, device)
    solving = SolverOptions(solver, damping, curvature_rows, seed)
    problem = Problem(_predictor(model, roles, options), roles.training, roles.validation, constraints, solving)
    scores = np.zeros(len(roles.index))
    scores[roles.training.position] = influence_scores(problem)
    return pd.Series(scores, index=roles.index, name="influence")


def _roles(
    model: Any, training: Any, validation: Any, holdout: Any, grouping: Grouping, pos_label: Any, seed: int
) -> Roles:
    if validation is None:
        raise InputError("validation=(X, y, sensitive_features) is required: rows that the model was not trained on.")
    # A model that does not know its classes scores the positive label; on 0/1 labels, it scores 1.
    unnamed = not hasattr(final_step(model), "classes_") and (isinstance(model, str) or bool(pos_label))
    return assign_roles(training, validation, holdout, grouping, pos_label, seed, scored_is_positive=unnamed)


def _predictor(model: Any, roles: Roles, options: NetworkOptions) -> Predictor:
    X = roles.training.X
    if isinstance(model, str) and isinstance(X, pd.DataFrame):  # only the correction reads the other columns
        X = X.drop(columns=[name for name in roles.off_limits if name != model])
    device = distributed.join(options.device, roles.training.y, roles.training.groups.pattern)
    return adapt(model, X, roles.labels, replace(options, device=device))


def _own_threshold(model: Any) -> float | None:
    """The threshold of scikit-learn's `TunedThresholdClassifierCV` or `FixedThresholdClassifier`."""
    classifier = final_step(model)
    own = getattr(classifier, "best_threshold_", getattr(classifier, "threshold", None))
    return float(own) if isinstance(own, float) and "Threshold" in type(classifier).__name__ else None
