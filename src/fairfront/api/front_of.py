"""`front_of`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from fairfront.api.head_request import for_head
from fairfront.api.request import Goal, Request, Seed, front_from, read_problem, with_classes_of
from fairfront.api.unseen import seen_by_any
from fairfront.core.constraints import ConstraintsLike
from fairfront.core.costs import Objective
from fairfront.core.findings import Assume, read_statements, settle
from fairfront.core.grouping import Bins, Grouping
from fairfront.core.types import DeviceLike, Label, UserModel
from fairfront.data.given import RowsLike
from fairfront.data.roles import Reading
from fairfront.errors import InputError
from fairfront.front.evidence import OWN_MODELS
from fairfront.methods.given_models import given_models
from fairfront.methods.options import LossLike, TokenizerLike
from fairfront.models.adapt import NetworkOptions, task_of
from fairfront.results.front import Front


def front_of(
    models: Sequence[UserModel] | Mapping[str, UserModel],
    *,
    validation: RowsLike,
    holdout: RowsLike | None = None,
    constraints: ConstraintsLike | None = None,
    assume: Assume = None,
    pos_label: Label | list[Label] | None = None,
    label_threshold: float | None = None,
    task: str | None = None,
    favorable: Label | None = None,
    favorable_rate: float | None = None,
    threshold: float | None = None,
    objective: Objective | None = None,
    bins: Bins | None = None,
    min_group_size: float | None = None,
    small_groups: str = "merge",
    unknown: Label | list[Label] | None = None,
    output: str = "logits",
    output_index: int | str | None = None,
    head: str | None = None,
    loss: LossLike | None = None,
    tokenizer: TokenizerLike | None = None,
    device: DeviceLike | None = None,
    random_state: Seed = 0,
) -> Front:
    """Make a front of your own fitted models, such as a search's candidates or a training's checkpoints.

    Args:
        models: A list, or a dict by name, of any models that `repair` takes. None of them is changed.
        validation: `(X, y, sensitive_features)` or `Rows`, which order the models.
        holdout: Rows that no model was fitted or tuned on, which certify. By default, half of the validation rows,
            which must then be such rows too.
        objective: What to keep high, as in `repair`. By default, accuracy.
        loss: The modules' training loss. `PoissonNLLLoss()` says that they return the logarithm of the prediction.

    The other arguments are those of `repair`.

    Returns:
        The front. Each point's `label` is its model's name, or its position in the list.

    Example:
        >>> models = {f"C={C}": LogisticRegression(C=C).fit(X, y) for C in (0.001, 1)}
        >>> sorted(point.label for point in ff.front_of(models, validation=validation))
        ['C=0.001', 'C=1']
    """
    if not isinstance(models, Mapping | list | tuple) or not models:
        raise InputError("models must be a list of fitted models, or a dict of them by name.")
    by_name = {
        str(name): model for name, model in (models.items() if isinstance(models, Mapping) else enumerate(models))
    }
    reading = Reading(
        constraints=constraints,
        grouping=Grouping(bins=bins, min_group_size=min_group_size, small_groups=small_groups, unknown=unknown),
        pos_label=pos_label,
        label_threshold=label_threshold,
        task=task,
        favorable=favorable,
        stated=read_statements(assume),
    )
    request = Request(
        model=None,
        fitted=True,
        training=None,
        validation=validation,
        holdout=holdout,
        reading=reading,
        goal=Goal(objective=objective, threshold=threshold, favorable_rate=favorable_rate),
        random_state=random_state,
    )
    network = NetworkOptions(output=output, output_index=output_index, loss=loss, tokenizer=tokenizer, device=device)
    request, network = for_head(request, network, head, list(by_name.values()))
    if not request.reading.task:
        stated_tasks = (task_of(model) for model in by_name.values())
        request = replace(request, reading=replace(request.reading, task=next(filter(None, stated_tasks), None)))
    problem, roles = read_problem(request, device)
    for model in by_name.values():
        roles = with_classes_of(model, roles)
    search = replace(given_models(by_name, problem, network), method=OWN_MODELS)
    settle(seen_by_any(search, problem, roles))
    return front_from(search, request, roles, problem.seed)
