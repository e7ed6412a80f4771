"""Opening a file, and finding its columns, as the options for reading say."""

from collections.abc import Collection, Sequence
from itertools import chain
from pathlib import Path

from fairfront.cli.options import FileOptions
from fairfront.core.columns import spelling
from fairfront.data.schema import CATEGORY, DATE, NUMBER
from fairfront.errors import InputError, check_count
from fairfront.io.tables.conventions import Conventions
from fairfront.io.tables.dates import check_date_format
from fairfront.io.tables.reading import TableFile
from fairfront.io.tables.source import Source
from fairfront.io.tables.spelling import Spellings
from fairfront.io.tables.values import Interpreter


def open_table(
    path: Path, reading: FileOptions, expected: Collection[str], earlier: Conventions | None = None
) -> TableFile:
    """The `expected` columns show which line is the header."""
    names = None if reading.columns is None else [name.strip() for name in reading.columns.split(",")]
    check_count("--footer", reading.footer or 0, least=0)
    markers = [_split(text)[1] for text in reading.missing or []]
    if earlier:
        markers += chain(earlier.missing, *earlier.missing_by_column.values())
    return TableFile(Source(path, expected, names, reading.sheet, reading.encoding, reading.footer, markers))


def interpreter(file: TableFile, reading: FileOptions, earlier: Conventions | None = None) -> Interpreter:
    """A reader of the file's cells that knows what the user has stated, now and of the `earlier` file."""
    earlier = (earlier or Conventions()).under(file.names)
    merges_spellings = reading.merge_spellings or earlier.merge_spellings
    missing, missing_by_column = _by_column(file, reading.missing)
    for name, markers in earlier.missing_by_column.items():
        missing_by_column.setdefault(name, []).extend(markers)
    date_format, date_formats = _date_formats(file, reading)
    reader = Interpreter(
        separator=file.separator,
        decimal=reading.decimal,
        day_first=reading.day_first,
        last_year=reading.last_year or earlier.last_year,
        merge="all" if merges_spellings else "words",
        missing=earlier.missing + missing,
        missing_by_column=missing_by_column,
        date_formats=date_formats,
        date_format=date_format,
        earlier=earlier,
    )
    stated = {
        CATEGORY: find_all(file, reading.categorical),
        NUMBER: find_all(file, reading.numeric),
        DATE: [*find_all(file, reading.date), *date_formats],
    }
    stated[CATEGORY] += [name for name in earlier.categorical if name not in stated[NUMBER] + stated[DATE]]
    for kind, names in stated.items():
        for name in names:
            if reader.kinds.setdefault(name, kind) != kind:
                raise InputError(f"The column {name!r} cannot be both a {reader.kinds[name]} and a {kind}.")
            if kind == CATEGORY and not merges_spellings:
                reader.spellings[name] = Spellings("none")
    return reader


def _date_formats(file: TableFile, reading: FileOptions) -> tuple[str | None, dict[str, str]]:
    """The format of any column of dates, and those of single columns. Beside --date, a bare format is for those."""
    bare, by_column = _by_column(file, reading.date_format)
    for formats in (bare, *by_column.values()):
        if len(set(formats)) > 1:
            raise InputError("A column has one date format. Give each its own, as in --date-format COLUMN=FORMAT.")
        for date_format in formats:
            check_date_format(date_format)
    own = {name: formats[0] for name, formats in by_column.items()}
    if bare and reading.date:
        return None, dict.fromkeys(find_all(file, reading.date), bare[0]) | own
    return bare[0] if bare else None, own


def _split(text: str) -> tuple[str, str]:
    """The column, if any, and the value of an option that is written as COLUMN=VALUE or as VALUE."""
    column, equals, value = text.partition("=")
    return (column, value) if column and equals else ("", text)


def _by_column(file: TableFile, options: Sequence[str] | None) -> tuple[list[str], dict[str, list[str]]]:
    """The values of a repeated option that name no column, and those that do."""
    bare = []
    by_column: dict[str, list[str]] = {}
    for column, value in map(_split, options or []):
        if column:
            by_column.setdefault(file.find(column, among_repeats=True), []).append(value)
        else:
            bare.append(value)
    return bare, by_column


def find_all(file: TableFile, options: Sequence[str] | None) -> list[str]:
    """The columns named by an option that may be repeated, or hold several names."""
    whole_names = {spelling(name) for name in file.names}
    parts = []
    for text in options or []:
        parts += [text] if spelling(text) in whole_names else text.split(",")
    return file.find_each(parts, among_repeats=True)
