"""`repair` and `influence`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

from fairfront import distributed
from fairfront.api.record import describe_columns, rows_for
from fairfront.data.roles import Roles
from fairfront.data.rows import is_table
from fairfront.data.screening import GROUP_COLUMN
from fairfront.errors import InputError, check_between, check_choice, check_count, listing
from fairfront.fairness.groups import Bins, Grouping
from fairfront.front.evidence import build_front
from fairfront.front.front import Front
from fairfront.front.goal import LEAST_RECALL, Goal, balanced_note, calibration
from fairfront.models.adapt import NetworkOptions, adapt
from fairfront.models.base import Boostable, Differentiable, Predictor
from fairfront.models.estimators import features_reading, final_step
from fairfront.repairing.curvature import LARGE_MODEL
from fairfront.repairing.fair_ij import fair_ij
from fairfront.repairing.influence import influence_scores
from fairfront.repairing.path import repair_path
from fairfront.repairing.problem import Problem
from fairfront.repairing.solvers import SOLVERS, SolverOptions

METHODS = {"path": repair_path, "fair-ij": fair_ij}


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
    grouping = Grouping(bins, min_group_size, small_groups)
    roles = _rows(
        model,
        (X, y, sensitive_features, sample_weight),
        validation,
        holdout,
        constraints,
        grouping,
        pos_label,
        favorable,
        random_state,
    )
    device = distributed.join(device, roles.training.y, roles.training.groups.pattern)
    options = NetworkOptions(parameters, output, output_index, loss, weight_decay, tokenizer, device)
    predictor = adapt(model, roles.training.X, roles.labels, options)
    if threshold is None:
        threshold = _own_threshold(model)
    solving = SolverOptions(solver, damping, curvature_rows, random_state, step_size)
    return repaired_front(
        predictor, roles, constraints, method, solving, objective, threshold, favorable, correction_features, points
    )


def repaired_front(
    predictor: Predictor,
    roles: Roles,
    constraints: str,
    method: str,
    solving: SolverOptions,
    objective: Any,
    threshold: float | None,
    favorable: Any,
    correction_features: Sequence[Any] | None = None,
    points: int | None = None,
    fitted_here: dict[str, Any] | None = None,
) -> Front:
    """Repair a predictor. `fitted_here` holds its settings, if `train` made it."""
    model = predictor.model
    if points is None:
        points = 8 if isinstance(model, Differentiable) and model.size >= LARGE_MODEL else 20
    check_count("points", points, least=2)
    barred, notes = _barred_features(predictor, roles, correction_features)
    problem = Problem(predictor, roles.training, roles.validation, constraints, solving, barred)
    # The walk's matrices are thin, and idle BLAS threads would spin against the trees' threads.
    with threadpool_limits(1 if isinstance(model, Boostable) else None, "blas"):
        goal = Goal.of(objective, threshold, roles.training)
        goal = _suited(
            goal, problem, notes, may_change=objective is None, least_recall=LEAST_RECALL if fitted_here else 0.0
        )
        search = METHODS[method](problem, goal, points)
        settings = {"model": model.describe(), "random_state": solving.seed} | (fitted_here or {})
        if correction_features is not None:
            settings["correction_features"] = [str(name) for name in correction_features]
        search = replace(search, settings=search.settings | settings, notes=notes + search.notes)
        return build_front(search, roles, goal, constraints, favorable, describe_columns(predictor.reader, roles))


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
    grouping = Grouping(bins, min_group_size, small_groups)
    roles = _rows(
        model,
        (X, y, sensitive_features, sample_weight),
        validation,
        None,
        constraints,
        grouping,
        pos_label,
        None,
        random_state,
        split_holdout=False,
    )
    device = distributed.join(device, roles.training.y, roles.training.groups.pattern)
    options = NetworkOptions(parameters, output, output_index, loss, weight_decay, tokenizer, device)
    predictor = adapt(model, roles.training.X, roles.labels, options)
    solving = SolverOptions(solver, damping, curvature_rows, random_state)
    scores = np.zeros(len(roles.index))
    scores[roles.training.position] = influence_scores(
        Problem(predictor, roles.training, roles.validation, constraints, solving)
    )
    return pd.Series(scores, index=roles.index, name="influence")


def _rows(
    model: Any,
    training: Any,
    validation: Any,
    holdout: Any,
    constraints: str,
    grouping: Grouping,
    pos_label: Any,
    favorable: Any,
    seed: int,
    split_holdout: bool = True,
) -> Roles:
    if validation is None:
        raise InputError("validation=(X, y, sensitive_features) is required: rows that the model was not trained on.")
    # A model that does not know its classes scores the positive label; on 0/1 labels, it scores 1.
    unnamed = not hasattr(final_step(model), "classes_") and (isinstance(model, str) or bool(pos_label))
    return rows_for(
        training,
        validation,
        holdout,
        constraints,
        favorable,
        grouping=grouping,
        pos_label=pos_label,
        seed=seed,
        scored_is_positive=unnamed,
        split_holdout=split_holdout,
    )


def _own_threshold(model: Any) -> float | None:
    """The threshold of scikit-learn's `TunedThresholdClassifierCV` or `FixedThresholdClassifier`."""
    classifier = final_step(model)
    own = getattr(classifier, "best_threshold_", getattr(classifier, "threshold", None))
    return float(own) if isinstance(own, float) and "Threshold" in type(classifier).__name__ else None


def _suited(goal: Goal, problem: Problem, notes: list[str], may_change: bool, least_recall: float) -> Goal:
    """Check that the scores run with the labels, and fit a default goal to how the model decides."""
    rows, logits, labels = problem.validation, problem.validation_logits, problem.validation.labels
    by_label = [logits[rows.y == code] for code in (0, 1)]
    if all(len(part) > 10 for part in by_label):
        error = np.sqrt(sum(part.var() / len(part) for part in by_label))
        if by_label[0].mean() - by_label[1].mean() > max(5 * error, 0.5 * logits.std()):
            raise InputError(
                f"The model's scores are read as the probability of {labels.classes[1]!r}, but they are higher for "
                f"{labels.classes[0]!r}. Name the label that they are for with pos_label= (--positive)."
            )
    if not may_change:
        return goal
    rare = int(np.average(problem.training.y, weights=problem.training.weights) < 0.5)
    if np.mean(goal.decide(by_label[rare], labels) == rare) <= least_recall and len(by_label[rare]):
        notes.append(balanced_note(labels.classes[rare]))
        return Goal.of("balanced_accuracy", goal.threshold, problem.training)
    slope, offset = calibration(logits, rows.y, rows.weights)
    at_cut = float(expit(slope * goal.cut(labels) + offset))
    at_cut = at_cut if labels.positive_code else 1 - at_cut
    if abs(np.log(at_cut / (1 - at_cut) * goal.false_negative / goal.false_positive)) < 0.7:
        return goal
    goal = goal.at(at_cut)
    notes.append(
        f"The model decides at a true probability of about {at_cut:.2g}, so the front keeps that balance: "
        f'{goal.describe()}. Pass objective="accuracy" to keep accuracy high instead.'
    )
    return goal


def _barred_features(
    predictor: Predictor, roles: Roles, allowed: Sequence[Any] | None
) -> tuple[np.ndarray | None, list[str]]:
    """The features that the correction may not read: group columns, ids, and any not `allowed`."""
    X, reader, model = roles.training.X, predictor.reader, predictor.model
    barred = list(roles.off_limits)
    if allowed is not None:
        if not is_table(X):
            raise InputError("correction_features needs X to be a table or a dense array.")
        allowed = [allowed] if isinstance(allowed, str) else list(allowed)
        columns = list(pd.DataFrame(X[:1]).columns)
        for name in allowed:
            check_choice("column in correction_features", name, columns)
        barred += [name for name in columns if name not in allowed]
    mask = features_reading(reader, X, barred) if barred else np.zeros(0, dtype=bool)
    if not mask.any():
        return None, []
    if mask.all():
        raise InputError("The correction has no column left to read. It never reads a group column or an id.")
    blind = isinstance(model, Boostable) or model.parameters_reading(mask) is not None  # type: ignore[attr-defined]
    if allowed is not None and not blind:
        raise InputError(
            "correction_features cannot limit a network, whose weights all act through every input. To add "
            "a limited correction beside it, pass a function from X to probabilities as the model."
        )
    read = [
        name
        for name, why in roles.off_limits.items()
        if why == GROUP_COLUMN and features_reading(reader, X, [name]).any()
    ]
    if not read or getattr(model, "score_column", None):
        return mask, []
    correction = "The correction does not." if blind else "The repaired networks therefore do too."
    return mask, [f"Your own model reads the group column {listing(read)}, and needs it at prediction. {correction}"]
