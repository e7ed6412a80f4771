"""A file's rows, read as the columns of a saved front say."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairfront.cli.labelled_file import LabelledFile
from fairfront.cli.offsets import OffsetColumn
from fairfront.cli.options import FileOptions
from fairfront.cli.table_files import interpreter, open_table
from fairfront.core.columns import spelling
from fairfront.core.findings import Finding, Statement, Statements, settle
from fairfront.core.types import ColumnName
from fairfront.data.checks.new_rows import changed_percent_sign
from fairfront.data.column_schema import CATEGORY, DURATION, NEW, NUMBER, Column
from fairfront.data.rows import Features, as_features
from fairfront.data.schema import SAMPLE_ROWS
from fairfront.io.tables.conventions import Conventions, stored_name
from fairfront.io.tables.spelling import Spellings
from fairfront.io.tables.values import TEXT, Interpreter
from fairfront.models.expectations import text_column
from fairfront.models.predictor import Predictor
from fairfront.results.point import Point


class NewChunk(NamedTuple):
    ids: pd.DataFrame
    """The column that is passed on, if there is one."""
    X: Features
    offset: np.ndarray | None


def read_by_all(points: Iterable[Point]) -> list[Column]:
    """The columns that any of the points' models reads by name."""
    schemas = [schema for point in points if (schema := point.predictor.schema) and schema.named]
    return list({column.name: column for schema in schemas for column in schema.used}.values())


class NewRows:
    """The rows of a file, to be scored a chunk at a time.

    Args:
        path: The file.
        reading: What the user states about it.
        earlier: How the file that the front was made from was read.
        predictor: The model, whose schema says which columns are read, and as what.
        id_column: A column that is passed on as it is.
        stated: The user's statements.
        offset: The column of the rows' offsets.
        columns: Those to read, if they are more than the predictor's own.
        source: The same file with its labels and groups, which a model that reads by position must not be given.
    """

    def __init__(
        self,
        path: Path,
        reading: FileOptions,
        earlier: Conventions | None,
        predictor: Predictor,
        id_column: str | None,
        stated: Statements,
        offset: OffsetColumn | None = None,
        columns: list[Column] | None = None,
        source: LabelledFile | None = None,
    ) -> None:
        self._stated = stated
        self._schema = predictor.schema
        if self._schema and columns:
            self._schema = replace(self._schema, columns=columns)
        self._text_column = text_column(predictor)
        self._used_columns = self._schema.used if self._schema else []

        names = self._names_read()
        expected = [name for name in (*names, id_column) if isinstance(name, str)]
        self._file = open_table(path, reading, expected, earlier)
        self._id_columns = [self._file.find(id_column)] if id_column else []
        self._offset = offset and offset._replace(name=self._file.find(offset.name))
        self._offset_columns = [self._offset.name] if self._offset else []
        self._name_in_file = self._find_in_file(names, source)
        self._categorical = [
            column for column in self._used_columns if column.kind == CATEGORY and column.name in self._name_in_file
        ]
        self._interpreter = self._make_interpreter(reading, earlier)
        self._new_value_counts: Counter[ColumnName] = Counter()

    def __iter__(self) -> Iterator[NewChunk]:
        """Each chunk's ids, features and offsets.

        The schema judges a sample of the whole file at the end, since each chunk of a sorted file is unusual.
        """
        model_names = list(self._name_in_file)
        file_names = list(self._name_in_file.values())
        sample = _EvenSample()
        read = list(dict.fromkeys(file_names + self._offset_columns))
        chunks = self._file.chunks(list(dict.fromkeys(read + self._id_columns)))
        for chunk, values in self._interpreter.each(chunks, read):
            table = values[file_names].set_axis(model_names, axis=1)
            for column in (own for own in self._categorical if own.categories):  # no text or id is kept to know
                is_new = column.codes(table[column.name]) == NEW
                self._new_value_counts[column.name] += int(is_new.sum())
            sample.add(table)
            offset = self._offset.offsets(values[self._offset.name]) if self._offset else None
            yield NewChunk(chunk[self._id_columns], self._features(table), offset)
        if self._schema and sample.rows is not None:
            settle(self._changed_percent_signs(sample.rows))
            self._schema.check(sample.rows, self._stated)

    def numbers(self, ids: pd.DataFrame) -> pd.Series:
        """A chunk's passed-on column, read as the file writes its numbers."""
        self._interpreter.kinds[ids.columns[0]] = NUMBER
        return self._interpreter(ids).iloc[:, 0]

    def _changed_percent_signs(self, rows: pd.DataFrame) -> list[Finding]:
        if Statement.SAME_COLUMNS in self._stated:
            return []
        now = set(self._interpreter.conventions().percentages)
        changed = now.symmetric_difference(self._interpreter.earlier.percentages)
        findings = [
            changed_percent_sign(column, rows[column.name], self._name_in_file[column.name] in now)
            for column in self._used_columns
            if column.kind == NUMBER and self._name_in_file.get(column.name) in changed
        ]
        return [finding for finding in findings if finding]

    def notes(self) -> list[str]:
        """Sentences on how the file was read, once all its rows have been."""
        on_new_values = [
            f"{count:,} rows have a value of {name!r} that is new to the model."
            for name, count in self._new_value_counts.items()
            if count
        ]
        return self._file.notes + on_new_values

    def _names_read(self) -> list[ColumnName]:
        """The columns that the model reads by name. There are none if it reads by position."""
        if self._text_column:
            return [self._text_column]
        if self._schema and self._schema.named:
            return [column.name for column in self._used_columns]
        return []

    def _find_in_file(self, names: list[ColumnName], source: LabelledFile | None) -> dict[ColumnName, str]:
        """The file's name for each of the model's columns. Without names, those with no other role are in order."""
        if names:
            with_spaces = {stored_name(name): name for name in self._file.names}  # as `repair` matched them
            spelt = set(map(spelling, self._file.names))
            own = [name if spelling(name) in spelt else with_spaces.get(stored_name(name), name) for name in names]
            return dict(zip(names, self._file.find_each(own, among_repeats=True)))
        roles = [source.label, source.weight, source.cluster] if source else []
        features = [name for name in self._file.names if name not in (*self._id_columns, *self._offset_columns, *roles)]
        if source and self._schema and len(features) > len(self._schema.columns):  # it has no room for the groups
            features = [name for name in features if name not in source.asked.protected_columns]
        return dict(enumerate(features))

    def _make_interpreter(self, reading: FileOptions, earlier: Conventions | None) -> Interpreter:
        reader = interpreter(self._file, reading, earlier)
        in_file = self._name_in_file
        if self._text_column:
            reader.kinds = {in_file[self._text_column]: TEXT}
        else:
            found = [column for column in self._used_columns if column.name in in_file]
            reader.kinds = {in_file[column.name]: _kind_of_cells(column) for column in found}
        reader.kinds |= dict.fromkeys(self._offset_columns, NUMBER)
        reader.find_codes = False
        was_a_file = earlier is not None and earlier != Conventions()
        as_written = set(reader.spellings)
        reader.spellings = {}
        for column in self._categorical:
            # The schema matches other spellings, unless some of the column's codes differ in nothing else.
            merges = was_a_file and column.exact and in_file[column.name] not in as_written
            known = map(str, column.categories)
            reader.spellings[in_file[column.name]] = Spellings(reader.merge if merges else "none", known)
        return reader

    def _features(self, table: pd.DataFrame) -> Features:
        if self._text_column:
            return as_features(table[self._text_column].astype(object).fillna(""))
        return as_features(table)


class _EvenSample:
    """At most `SAMPLE_ROWS` evenly spaced rows of a file whose length is not known in advance."""

    def __init__(self) -> None:
        self.rows: pd.DataFrame | None = None
        self._step = 1

    def add(self, chunk: pd.DataFrame) -> None:
        """Take from the next chunk, whose index holds its rows' numbers, and thin the earlier rows to make room."""
        while chunk.index[-1] >= self._step * SAMPLE_ROWS:
            self._step *= 2
        parts = [chunk] if self.rows is None else [self.rows, chunk]
        self.rows = pd.concat(part[part.index % self._step == 0] for part in parts)


def _kind_of_cells(column: Column) -> str:
    """The kind that a column's cells are read as."""
    if column.kind == DURATION:  # the schema reads durations from their text
        return CATEGORY
    has_words = any(isinstance(value, str) for value in column.categories)
    if column.kind == CATEGORY and column.categories and not has_words:
        return NUMBER
    return column.kind
