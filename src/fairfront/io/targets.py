"""A target as a plain record, and back."""

from collections.abc import Callable

from fairfront.core.links import Link
from fairfront.core.target import Binary, Classes, Number, Target
from fairfront.core.types import Json
from fairfront.io.records import fields_of

_TARGETS: dict[str, tuple[Callable[..., Target], str]] = {
    Binary.task: (Binary, "classes positive_code assumed merged label_threshold unmerged"),
    Classes.task: (Classes, "classes"),
    Number.task: (lambda link, power: Number(Link(link), power), "link power"),
}
"""For each task, what makes its target, and the names of the saved fields."""


def target_record(target: Target) -> Json:
    _, names = _TARGETS[target.task]
    return {"task": target.task} | fields_of(target, names)


def target_from(record: Json) -> Target:
    make, names = _TARGETS[record["task"]]
    return make(**{name: record[name] for name in names.split()})
