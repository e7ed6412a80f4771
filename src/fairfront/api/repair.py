"""`repair` and `influence`."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd

from fairfront.api.head_request import for_head
from fairfront.api.request import Goal, Request, Seed, column_names, find_front, read_problem, with_module_of_pipeline
from fairfront.core.constraints import ConstraintsLike
from fairfront.core.costs import Objective
from fairfront.core.findings import Assume, read_statements
from fairfront.core.grouping import Bins, Grouping
from fairfront.core.types import (
    ColumnLike,
    ColumnName,
    DeviceLike,
    FeaturesLike,
    GroupsLike,
    Label,
    TableLike,
    UserModel,
)
from fairfront.data.given import Rows, RowsLike
from fairfront.data.roles import Reading
from fairfront.data.text import DEFAULT_ENCODER
from fairfront.errors import InputError
from fairfront.methods.influence import influence_scores
from fairfront.methods.options import LossLike, Options, RepairOptions, TextOptions, TokenizerLike
from fairfront.methods.repair import Repair
from fairfront.methods.repairing import users_model
from fairfront.methods.solvers import SolverOptions
from fairfront.models.adapt import NetworkOptions
from fairfront.models.one_body import one_body
from fairfront.models.scored_texts import scoring_once
from fairfront.optional import without_autocast
from fairfront.results.front import Front


def repair(
    model: UserModel,
    X: FeaturesLike = None,
    y: ColumnLike | None = None,
    *,
    data: TableLike = None,
    sensitive_features: GroupsLike | None = None,
    validation: RowsLike | None = None,
    constraints: ConstraintsLike | None = None,
    method: str = "path",
    holdout: RowsLike | None = None,
    sample_weight: ColumnLike | None = None,
    clusters: ColumnLike | None = None,
    offset: ColumnLike | None = None,
    keep: Sequence[ColumnName] | None = None,
    drop: Sequence[ColumnName] | None = None,
    assume: Assume = None,
    pos_label: Label | list[Label] | None = None,
    label_threshold: float | None = None,
    task: str | None = None,
    favorable: Label | None = None,
    favorable_rate: float | None = None,
    threshold: float | None = None,
    objective: Objective | None = None,
    correction_features: Sequence[ColumnName] | None = None,
    monotone: Mapping[ColumnName, int] | None = None,
    points: int | None = None,
    bins: Bins | None = None,
    min_group_size: float | None = None,
    small_groups: str = "merge",
    unknown: Label | list[Label] | None = None,
    solver: str = "auto",
    damping: float | None = None,
    curvature_rows: int | None = None,
    step_size: float | None = None,
    parameters: str | Sequence[str] | None = None,
    output: str = "logits",
    output_index: int | str | None = None,
    head: str | None = None,
    loss: LossLike | None = None,
    weight_decay: float = 0.0,
    tokenizer: TokenizerLike | None = None,
    text: str | None = None,
    encoder: str | os.PathLike[str] = DEFAULT_ENCODER,
    device: DeviceLike | None = None,
    random_state: Seed = 0,
) -> Front:
    """Find fairer versions of a fitted model, without refitting it. The model itself is not changed.

    Args:
        model: A fitted estimator, booster, pipeline, torch module or `transformers.pipeline`; a function from `X`
            to probabilities; or the name of a column of `X` that holds scores.
        X, y: The features and labels of the rows that the model was trained on. A `Dataset`'s items may hold the
            labels and groups.
        sensitive_features: Each of those rows' group, in any form that `audit` takes.
        data: A frame of any engine that `audit` takes. `X`, `y`, the groups, weights, clusters and offsets are then
            names of its columns, and `validation` and `holdout` are frames. By default, `X` is all its other columns.
            A large frame is sampled in its engine.
        validation: `(X, y, sensitive_features)` of other rows, or `Rows` to add weights or clusters.
        constraints: A criterion's name, a `Constraint`, or a list of them. By default `"equalized_odds"`, and
            `"score_parity"` for a regressor.
        method: `"path"`; `"fair-ij"` as published; or `"drop-features"`, which refits copies of an estimator without
            the columns that drive the gap.
        holdout: Rows that only certify and report. By default, half of the validation rows.
        sample_weight: The training rows' weights. The rows that certify must then have weights too.
        clusters: The person, patient or account of each training row. A cluster stays in one role, and
            intervals allow for it. False says that all rows are independent, however alike.
        offset: What is added to each training row's score on the link's scale, such as the logarithm of its
            exposure. The other rows then need theirs, in `Rows`, and so does `predict`.
        keep: Columns to use although they look like a group or an id.
        drop: Columns that nothing fairfront fits may read.
        assume: Statements that settle a check's doubt, such as `["split_by_time"]`. Each refusal names its own.
        pos_label: The positive label, or a list of the labels that count as positive.
        label_threshold: Labels that are numbers, such as shares of raters, are positive from this one up.
        task: `"multiclass"` or `"regression"`, where neither the model nor the labels say which.
        favorable: The outcome that people want, for ratios and the report.
        favorable_rate: Every point, the original too, gives the favourable outcome to this share of rows.
        threshold: The probability of the positive label above which a decision is positive. By default,
            the model's own rule.
        objective: What to keep high: `"accuracy"`, `"balanced_accuracy"`, or the costs
            `{"false_positive": 1, "false_negative": 5}`, either of which may name a column of `X`. By default, the
            balance of errors that the model strikes at its threshold.
        correction_features: The only columns that the correction may read.
        monotone: For some columns, 1 if the prediction or the probability of the positive label must never fall as
            the column rises, or -1 if it must never rise. A model's own constraints are kept without this.
        points: About how many models to return: 20, or 8 for refits or a million parameters or more.
        bins, min_group_size, small_groups, unknown: How groups are formed, as in `audit`.
        solver: `"auto"`, `"cg"`, `"exact"`, `"woodfisher"` or `"recurrence"`.
        damping: What is added to the curvature's diagonal.
        curvature_rows: The most rows that the curvature is estimated on; WoodFisher's B.
        step_size: What Fair-IJ's steps are multiplied by. By default 1, or for a network as much more
            as it takes to close the gap.
        parameters: Which of a network's parameters move: `"all"`, `"last"`, or names of parameters and
            submodules. By default, those that require a gradient; of a million or more, the last layer's.
        output: Whether a module returns `"logits"` or `"probabilities"`.
        output_index: Which of a module's heads to use, where `y` is that head's labels.
        head: Where `y` is a table with a column for each sigmoid head: the column to repair, or `"any"` for the
            decision that some head of the table fires. For several heads, use `repair_heads`.
        loss: A module's training loss, `loss(output, y)`. By default, cross-entropy or mean squared error.
        weight_decay: The weight decay that a module was trained with.
        tokenizer: Turns a column of text into a module's inputs.
        text: For a column of scores or a function of a table: the column of texts, which the correction then reads.
        encoder: The sentence-transformers model through which a black box's correction reads texts.
        device: Where a module runs. By default, a GPU if there is one.
        random_state: Seeds the split and every sample.

    Returns:
        The front: the original model, and fairer versions of it. An option that the method or the model has no
        use for is refused.

    Example:
        >>> model = LogisticRegression().fit(X, y)
        >>> front = ff.repair(model, X, y, sensitive_features=sex, validation=validation)
        >>> type(front.select().model).__name__
        'LogisticRegression'
    """
    reading = Reading(
        constraints=constraints,
        grouping=Grouping(bins=bins, min_group_size=min_group_size, small_groups=small_groups, unknown=unknown),
        pos_label=pos_label,
        label_threshold=label_threshold,
        task=task,
        favorable=favorable,
        keep=column_names(keep),
        texts=column_names(text),
        drop=column_names(drop),
        stated=read_statements(assume),
    )
    request = Request(
        model=model,
        fitted=True,
        training=Rows(X, y, sensitive_features, sample_weight, clusters, offset),
        validation=validation,
        holdout=holdout,
        reading=reading,
        goal=Goal(objective=objective, threshold=threshold, favorable_rate=favorable_rate),
        random_state=random_state,
    )
    options = Options(
        method=method,
        repair=RepairOptions(
            correction_features=None if correction_features is None else column_names(correction_features),
            monotone=monotone,
            points=points,
            step_size=step_size,
        ),
        text=TextOptions(encoder=encoder, text=text),
        solver=SolverOptions(solver=solver, damping=damping, curvature_rows=curvature_rows),
        network=NetworkOptions(
            parameters=parameters,
            output=output,
            output_index=output_index,
            loss=loss,
            weight_decay=weight_decay,
            tokenizer=tokenizer,
            device=device,
        ),
    )
    if data is not None:
        from fairfront.api.frame_rows import with_rows_of

        request = with_rows_of(data, request)
    request, network = for_head(request, options.network, head, [model])
    with scoring_once(), one_body() if request.heads else nullcontext():
        return find_front(request, replace(options, network=network))


@without_autocast()
def influence(
    model: UserModel,
    X: FeaturesLike,
    y: ColumnLike | None = None,
    *,
    sensitive_features: GroupsLike | None = None,
    validation: RowsLike | None = None,
    constraints: ConstraintsLike | None = None,
    sample_weight: ColumnLike | None = None,
    keep: Sequence[ColumnName] | None = None,
    drop: Sequence[ColumnName] | None = None,
    assume: Assume = None,
    pos_label: Label | list[Label] | None = None,
    label_threshold: float | None = None,
    task: str | None = None,
    favorable: Label | None = None,
    bins: Bins | None = None,
    min_group_size: float | None = None,
    small_groups: str = "merge",
    unknown: Label | list[Label] | None = None,
    solver: str = "auto",
    damping: float | None = None,
    curvature_rows: int | None = None,
    parameters: str | Sequence[str] | None = None,
    output: str = "logits",
    output_index: int | str | None = None,
    loss: LossLike | None = None,
    weight_decay: float = 0.0,
    tokenizer: TokenizerLike | None = None,
    device: DeviceLike | None = None,
    random_state: Seed = 0,
) -> pd.Series:
    """For each training row, how far the smooth gap on the validation rows would fall without it.

    Args:
        model: A fitted network, linear model, or LightGBM or XGBoost model, alone or in a pipeline.

    The other arguments are those of `repair`.

    Returns:
        A score for each row, with the rows' order and index. Rows that widen the gap score above zero, and a
        row with no label or no weight scores zero.

    Example:
        >>> model = LogisticRegression().fit(X, y)
        >>> harm = ff.influence(model, X, y, sensitive_features=sex, validation=validation)
        >>> bool(harm.max() > 0)
        True
    """
    reading = Reading(
        constraints=constraints,
        grouping=Grouping(bins=bins, min_group_size=min_group_size, small_groups=small_groups, unknown=unknown),
        pos_label=pos_label,
        label_threshold=label_threshold,
        task=task,
        favorable=favorable,
        keep=column_names(keep),
        drop=column_names(drop),
        stated=read_statements(assume),
    )
    request = Request(
        model=model,
        fitted=True,
        training=Rows(X, y, sensitive_features, sample_weight),
        validation=validation,
        reading=reading,
        random_state=random_state,
        certifies=False,
    )
    options = Options(
        method="influence",
        solver=SolverOptions(solver=solver, damping=damping, curvature_rows=curvature_rows),
        network=NetworkOptions(
            parameters=parameters,
            output=output,
            output_index=output_index,
            loss=loss,
            weight_decay=weight_decay,
            tokenizer=tokenizer,
            device=device,
        ),
    )
    request, options = with_module_of_pipeline(request, options)
    problem, roles = read_problem(request, device)
    predictor = users_model(problem, options, takes_offset=False).predictor
    if predictor.base.was_fitted_with_offset:
        raise InputError("influence needs the model's training loss, and cannot form one that had an offset.")

    scores = np.zeros(len(roles.index))
    scores[roles.training.position] = influence_scores(Repair.of(problem, predictor, options.solver))
    return pd.Series(scores, index=roles.index, name="influence")
