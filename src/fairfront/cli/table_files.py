"""Opening a file, and finding its columns, as the options for reading say."""

from collections.abc import Collection, Sequence
from pathlib import Path

from fairfront.cli.options import FileOptions
from fairfront.core.columns import spelling
from fairfront.data.schema import CATEGORY, DATE, NUMBER
from fairfront.errors import InputError, check_count
from fairfront.io.tables.reading import TableFile
from fairfront.io.tables.source import Source
from fairfront.io.tables.spelling import Spellings
from fairfront.io.tables.values import Interpreter


def open_table(path: Path, reading: FileOptions, expected: Collection[str]) -> TableFile:
    """The `expected` columns show which line is the header."""
    names = None if reading.columns is None else [name.strip() for name in reading.columns.split(",")]
    check_count("--footer", reading.footer or 0, least=0)
    return TableFile(Source(path, expected, names, reading.sheet, reading.encoding, reading.footer))


def interpreter(file: TableFile, reading: FileOptions) -> Interpreter:
    """A reader of the file's cells that knows what the user has stated."""
    merge = "all" if reading.merge_spellings else "words"
    reader = Interpreter({}, file.separator, reading.decimal, reading.day_first, reading.last_year, merge)
    for kind, option in ((CATEGORY, reading.categorical), (NUMBER, reading.numeric), (DATE, reading.date)):
        for name in find_all(file, option):
            if reader.kinds.setdefault(name, kind) != kind:
                raise InputError(f"The column {name!r} cannot be both a {reader.kinds[name]} and a {kind}.")
            if kind == CATEGORY and not reading.merge_spellings:
                reader.spellings[name] = Spellings("none")
    return reader


def find_all(file: TableFile, options: Sequence[str] | None) -> list[str]:
    """The columns named by an option that may be repeated, or hold several names."""
    whole_names = {spelling(name) for name in file.names}
    found = []
    for text in options or []:
        parts = [text] if spelling(text) in whole_names else text.split(",")
        found += [file.find(part, among_repeats=True) for part in parts]
    return found
