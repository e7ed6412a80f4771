"""Printing. Users' text is never read as markup, and never sends control codes to the terminal."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any


def printable(text: Any) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], str(text))


def note(text: str) -> None:
    print(*map(printable, text.splitlines()), sep="\n", file=sys.stderr)


def say(text: str) -> None:
    print(printable(text))


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], left: int = 1, bold: int | None = None) -> None:
    """The first `left` columns are text. Cells are never cut short, however narrow the terminal."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, name in enumerate(header):
        table.add_column(Text(name), justify="left" if place < left else "right", no_wrap=True)
    for place, row in enumerate(rows):
        table.add_row(*(Text(printable(cell)) for cell in row), style="bold" if place == bold else None)
    Console(width=10_000).print(table)
    print()
