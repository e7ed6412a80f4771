"""Reading and checking what is typed after an option."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fairfront.cli.options import Wanted
from fairfront.core.types import Label
from fairfront.errors import InputError, check_between

if TYPE_CHECKING:
    from fairfront.auditing.limit import Tolerance
    from fairfront.core.constraints import Constraint


def numbers(text: str, option: str, count: int | None = None) -> list[float]:
    try:
        values = [float(part) for part in text.replace(":", ",").split(",")]
    except ValueError:
        values = []
    if not values or (count is not None and len(values) != count):
        raise InputError(f"{option} takes {count or 'some'} numbers separated by commas, not {text!r}.")
    return [int(value) if value.is_integer() else value for value in values]


def confidence_of(wanted: Wanted) -> float | None:
    text = wanted.confidence or "0.95"
    if text.lower() == "none":
        return None
    (confidence,) = numbers(text, "--confidence", 1)
    check_between("confidence", confidence, 0.5, 1)
    return confidence


def separated(options: list[str] | None) -> list[str]:
    """The words of an option that may be repeated, or hold several."""
    return list(dict.fromkeys(word.strip() for text in options or [] for word in text.split(",")))


def pairs(options: list[str] | None, option: str) -> dict[str, str]:
    """Of an option that is repeated, each time as KEY=TEXT."""
    if wrong := [text for text in options or [] if "=" not in text]:
        raise InputError(f"{option} takes two parts with = between them, not {wrong[0]!r}.")
    return dict(text.split("=", 1) for text in options or [])


def label_named(text: str, labels: Collection[Label]) -> Label:
    """The label that a word on the command line means, however it is spelt."""
    from fairfront.core.columns import spelling

    exact = [label for label in labels if str(label) == text]
    respelt = [label for label in labels if spelling(label) == spelling(text)]
    return (exact or respelt or [text])[0]


def check_output(out: Path, *inputs: Path | None) -> None:
    if out.is_dir():
        raise InputError(f"{out} is a folder. Name a file to write.")
    if out.exists() and any(path is not None and path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"{out} is one of the inputs, and would be lost. Name another file to write.")


def check_outputs(outputs: Sequence[Path | None], *inputs: Path | None) -> None:
    """For the files that a command may write, each of which is optional."""
    paths = [path for path in outputs if path]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("Two outputs, such as --report and --out, name one file. Each needs a file of its own.")
    for path in paths:
        check_output(path, *inputs)


def check_ratio(wanted: Wanted, constraints: "Sequence[Constraint]") -> None:
    """With --favorable, --min-ratio is of that outcome's rates, which a front for another criterion does not test."""
    from fairfront.core.criteria import PARITY

    others = [each for each in constraints if each.compares_groups and each.criterion != PARITY]
    if wanted.min_ratio is not None and wanted.favorable is not None and others:
        raise InputError(
            f"With --favorable, --min-ratio needs --constraints {PARITY}. For a ratio in "
            f"{others[0].criterion}, leave --favorable out, or state min_ratio in a --policy."
        )


def tolerance_of(wanted: Wanted, favorable: Label | None) -> "Tolerance":
    from fairfront.auditing.limit import Tolerance

    confidence = confidence_of(wanted)
    return Tolerance(wanted.max_gap, wanted.min_ratio, confidence, favorable, wanted.at_least, wanted.at_most)
