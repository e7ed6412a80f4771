"""Tables and sentences in the terminal. Users' text is never read as markup, and never sends control codes.

`--help` loads this module, so it imports no numerical library.
"""

import json
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fairfront.presentation.table import Table

_CONTROL_CODES = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_PLAIN_SIGNS = str.maketrans({"÷": "/", "\N{MINUS SIGN}": "-"})
"""Not every terminal's encoding has these."""
_UNLIMITED_WIDTH = 10_000
_HELD_JSON: ContextVar[dict[str, object] | None] = ContextVar("held_json", default=None)


def printable(text: object) -> str:
    """Return the text with its control codes escaped."""
    return _CONTROL_CODES.sub(lambda match: repr(match[0])[1:-1], str(text))


def note(text: str) -> None:
    """Print to standard error."""
    print(*map(printable, text.splitlines()), sep="\n", file=sys.stderr)


def say(text: str) -> None:
    print(printable(text))


def print_json(result: Mapping[str, object]) -> None:
    if (held := _HELD_JSON.get()) is None:
        print(json.dumps(result, indent=2, allow_nan=False))
    else:
        held.update(result)


@contextmanager
def holding_json() -> Iterator[dict[str, object]]:
    """Gather what `print_json` is given, and send whatever a model prints to standard error."""
    held: dict[str, object] = {}
    token = _HELD_JSON.set(held)
    try:
        with redirect_stdout(sys.stderr):
            yield held
    finally:
        _HELD_JSON.reset(token)


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1, bold: int | None = None
) -> None:
    """Print rows of text. The first `left` columns are aligned left, and the row at `bold` stands out."""
    _print_lines(header, rows, left, () if bold is None else (bold,))


def show(table: "Table", titled: bool = False) -> None:
    """Print a table, with each cell's note on the line below it."""
    _, headings, rows = table.printed()
    lines: list[list[str]] = []
    bold = set()
    for place, row in enumerate(rows):
        if place in table.marked:
            bold.add(len(lines))
        lines.append([cell.on_one_line if cell.is_inline else cell.text for cell in row])
        notes = ["" if cell.is_inline else cell.terminal_note.translate(_PLAIN_SIGNS) for cell in row]
        if any(notes):
            lines.append(notes)
    if titled:
        say(table.name)
    _print_lines(headings, lines, table.text_columns, bold)


def _print_lines(header: Sequence[str], lines: Iterable[Sequence[object]], left: int, bold: Collection[int]) -> None:
    """Cells are never cut short, however narrow the terminal is."""
    from rich import box
    from rich.console import Console
    from rich.table import Table as RichTable
    from rich.text import Text

    table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, heading in enumerate(header):
        table.add_column(Text(printable(heading)), justify="left" if place < left else "right", no_wrap=True)
    for place, line in enumerate(lines):
        table.add_row(*(Text(printable(cell)) for cell in line), style="bold" if place in bold else None)
    Console(width=_UNLIMITED_WIDTH).print(table)
    print()
