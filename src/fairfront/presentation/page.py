"""HTML pages from plain records. They have no script: radio buttons and CSS choose the point that is shown."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fairfront.version import __version__


class Cell(NamedTuple):
    text: str
    note: str = ""
    """In small type below it."""
    style: str = ""
    """A class of style.css."""


class Table(NamedTuple):
    name: str
    head: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]
    note: str = ""
    marked: Collection[int] = ()
    """The rows that stand out."""
    words: int = 1
    """How many columns, from the left, hold words and not figures."""
    stacked: bool = False
    """On a phone each row becomes a card, so that none of it is out of sight."""


def table_of(name: str, columns: Mapping[str, Sequence[Cell | str]], **more: Any) -> Table:
    return Table(name, list(columns), list(zip(*columns.values())), **more)


def render(template: str, **record: Any) -> str:
    return _templates().get_template(template).render(**record)


def _formatted(value: Any, pattern: str) -> str:
    return "undefined" if value is None or not np.isfinite(value) else format(value, pattern)


def percent(value: Any) -> str:
    return _formatted(value, ".1%")


def fine_percent(value: Any) -> str:
    """Four digits, from which a ratio can be recomputed to three."""
    return "undefined" if np.isnan(value) else f"{100 * value:#.4g}%"


def decimal(value: Any) -> str:
    return _formatted(value, ".3f")


def count(value: Any) -> str:
    return _formatted(value, ",.0f")


def number(value: Any) -> str:
    """For any scale."""
    return count(value) if value == 0 or abs(value) >= 999.95 else _formatted(value, "#.4g")


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def series(words: Sequence[str]) -> str:
    """As "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


@cache
def _templates() -> Any:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("fairfront.io"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["version"] = __version__
    return templates
