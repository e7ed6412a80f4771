"""From a table of labels and `head=` to a request about one binary decision."""

from dataclasses import replace

from fairfront.api.request import Request
from fairfront.core.class_labels import agreed_in_roles
from fairfront.core.findings import about
from fairfront.core.target import Binary
from fairfront.core.types import TableLike, UserModel
from fairfront.data.given import Rows, check_form
from fairfront.data.heads import ANY_HEAD, HeadChoice, head_labels, label_of_heads
from fairfront.errors import InputError, check_choice
from fairfront.models.adapt import NetworkOptions, is_module, is_served_pipeline


def for_head(
    request: Request, network: NetworkOptions, head: str | None, models: list[UserModel]
) -> tuple[Request, NetworkOptions]:
    """The request with that decision's labels in place of each table, and the options that pick its heads."""
    roles = {role: check_form(role, rows) for role, rows in request.rows_by_role.items()}
    y = next((rows.y for rows in roles.values()), None)
    if not roles or (head is None and not _is_table(y)):  # `read_problem` asks for missing rows
        return request, network
    if not all(is_module(model) or is_served_pipeline(model) for model in models):
        raise InputError(
            "y must be one column: only a torch module or a transformers.pipeline takes a table of labels, and head=. "
            "For another model, pass a function that gives one head's probability, or the highest, and its labels."
        )
    if head is None:
        raise InputError(
            f'y is a table of labels. Name the decision with head=: one of its columns, or "{ANY_HEAD}" for the '
            "decision that some head fires. To constrain each of several heads, call repair_heads."
        )
    reading = request.reading
    if network.output_index is not None or reading.pos_label is not None or reading.task not in (None, Binary.task):
        raise InputError("head= says which output and label count. Leave out output_index=, pos_label= and task=.")

    choice = HeadChoice(tuple(head_labels(y, reading.label_threshold)), str(head))
    check_choice("head", choice.head, [*choice.columns, ANY_HEAD])
    names = agreed_in_roles({role: rows.y for role, rows in roles.items()})
    own = {role: _of_role(role, rows, choice, reading.label_threshold) for role, rows in roles.items()}
    request = replace(
        request,
        training=own.get("training"),
        validation=own.get("validation"),
        holdout=own.get("holdout"),
        reading=replace(reading, task=Binary.task, class_names=names or reading.class_names),
        heads=choice,
    )
    return request, replace(network, output_index=choice)


def _is_table(y: TableLike) -> bool:
    shape: tuple[int, ...] = getattr(y, "shape", ())
    return len(shape) == 2 and shape[1] > 1


def _of_role(role: str, rows: Rows, choice: HeadChoice, label_threshold: float | None) -> Rows:
    if rows.y is None:
        return rows
    with about(f"In the {role} rows"):
        head_labels(rows.y, label_threshold)
        return rows._replace(y=label_of_heads(rows.y, choice.deciding))
