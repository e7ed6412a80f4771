"""`train`."""

import os
from collections.abc import Mapping, Sequence

from fairfront.api.request import Goal, Request, Seed, column_names, find_front
from fairfront.core.constraints import ConstraintsLike
from fairfront.core.costs import Objective
from fairfront.core.findings import Assume, read_statements
from fairfront.core.grouping import Bins, Grouping
from fairfront.core.types import ColumnLike, ColumnName, FeaturesLike, GroupsLike, Label, TableLike, UserModel
from fairfront.data.given import Rows, RowsLike
from fairfront.data.roles import Reading
from fairfront.data.text import DEFAULT_ENCODER
from fairfront.methods.options import (
    DeviceLike,
    Options,
    RepairOptions,
    SteeringOptions,
    TextOptions,
    TokenizerLike,
    TrainingOptions,
)
from fairfront.models.adapt import NetworkOptions
from fairfront.results.front import Front


def train(
    X: FeaturesLike = None,
    y: ColumnLike | None = None,
    *,
    data: TableLike = None,
    sensitive_features: GroupsLike | None = None,
    constraints: ConstraintsLike | None = None,
    method: str = "auto",
    model: UserModel | None = None,
    references: Sequence[Sequence[float]] | None = None,
    fairness_scale: float | str = "auto",
    validation: RowsLike | None = None,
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
    bins: Bins | None = None,
    min_group_size: float | None = None,
    small_groups: str = "merge",
    unknown: Label | list[Label] | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    decay: float | None = None,
    optimizer: str | None = None,
    averaging: bool | None = None,
    pruning: float | bool | None = None,
    precision: str = "auto",
    encoder: str | os.PathLike[str] = DEFAULT_ENCODER,
    finetune: bool = False,
    tokenizer: TokenizerLike | None = None,
    output: str = "logits",
    output_index: int | str | None = None,
    device: DeviceLike | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    random_state: Seed = 0,
) -> Front:
    """Train models along the fairness-accuracy front.

    Args:
        X: An array, a sparse matrix, a pandas or Polars table, a column of text, or a torch `Dataset`
            or `DataLoader`, whose items may hold the labels and groups.
        y: The labels: two or more classes, or numbers.
        sensitive_features: Each row's group, in any form that `audit` takes.
        method: `"repair"` fits a plain model and repairs it along the path, and `"fair-ij"` fits a
            plain network and repairs it with Fair-IJ. `"cpt+"` trains a network onto each reference.
            `"drop-features"` refits a plain model without the columns that drive the gap, one more at a time.
            `"cpt"`, `"linear"`, `"mgda"`, `"pmtl"` and `"epo"` are as published. `"auto"` is
            `"cpt+"` when `references` are given, and otherwise `"repair"`.
        model: A torch module, a function from the number of features to one, or (for `"repair"`) an
            unfitted scikit-learn estimator. It is copied, not changed. For a table, the default is a LightGBM
            model that blends trees with a linear model.
        references: Rays of (fairness loss, accuracy loss); (2, 1) prefers accuracy. By default, the CPT
            paper's six.
        fairness_scale: What the fairness loss is multiplied by. `"auto"` puts a plain model on the ray
            (2, 1), and 1 is the paper's.
        validation, holdout: `(X, y, sensitive_features)`, or `Rows`. With neither, `X` is split 60/20/20;
            under 22,500 rows the holdout takes more, up to half.
        epochs, batch_size, learning_rate, decay, optimizer: A network's schedule. The rate is multiplied
            by `decay` after each epoch, and the optimizer is `"sgd"` or `"adam"`. By default, the method's.
        averaging, pruning: CPT's moving averages, and its pruning ratio. False turns either off.
        precision: `"auto"` multiplies wide layers in bfloat16 where the processor can; `"float32"` never does.
        encoder: For text, the name or folder of a sentence-transformers model.
        finetune: For text, train the encoder too.
        checkpoint: A folder where training saves its state. The same call resumes from it.

    The other arguments are those of `repair`.

    Returns:
        The front. An option that the method or the model has no use for is refused.

    Example:
        >>> front = ff.train(X, y, sensitive_features=sex, constraints="demographic_parity")
        >>> front.select(max_gap=0.2).predict(X).shape == y.shape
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
        fitted=False,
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
        ),
        steering=SteeringOptions(
            references=references, fairness_scale=fairness_scale, averaging=averaging, pruning=pruning
        ),
        training=TrainingOptions(
            epochs=epochs,
            batch_size=batch_size,
            learning_rate=learning_rate,
            decay=decay,
            optimizer=optimizer,
            precision=precision,
            checkpoint=checkpoint,
        ),
        text=TextOptions(encoder=encoder, finetune=finetune),
        network=NetworkOptions(output=output, output_index=output_index, tokenizer=tokenizer, device=device),
    )
    if data is not None:
        from fairfront.api.frame_rows import with_rows_of

        request = with_rows_of(data, request)
    return find_front(request, options)
