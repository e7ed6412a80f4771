"""Reading and checking what is typed after an option."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from fairfront.cli.options import Wanted
from fairfront.errors import InputError


def numbers(text: str, option: str, count: int | None = None) -> list[float]:
    try:
        values = [float(part) for part in text.replace(":", ",").split(",")]
    except ValueError:
        values = []
    if not values or len(values) != (count or len(values)):
        raise InputError(f"{option} takes {count or 'some'} numbers separated by commas, not {text!r}.")
    return [int(value) if value.is_integer() else value for value in values]


def confidence_of(wanted: Wanted) -> float | None:
    return None if wanted.confidence.lower() == "none" else numbers(wanted.confidence, "--confidence", 1)[0]


def label_named(text: str | None, labels: Collection[Any]) -> Any:
    """The label that a word on the command line means, however it is spelt."""
    from fairfront.core.columns import spelling

    if text is None:
        return None
    same = (label for label in labels if spelling(text) == spelling(label))
    return next((label for label in labels if str(label) == text), next(same, text))


def check_output(out: Path, *inputs: Path | None) -> None:
    if out.is_dir():
        raise InputError(f"{out} is a folder. Name a file to write.")
    if out.exists() and any(path is not None and path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"{out} is one of the inputs, and would be lost. Name another file to write.")
