"""A file's rows, read as the columns of a saved front say."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from fairfront.cli.inputs import interpreter, open_table
from fairfront.cli.options import Reading
from fairfront.data.rows import as_features
from fairfront.data.schema import CATEGORY, DURATION, NEW, NUMBER, SAMPLE_ROWS, Column
from fairfront.io.tables.spelling import Spellings
from fairfront.io.tables.values import TEXT
from fairfront.models.expectations import text_column
from fairfront.models.predictor import Predictor


class NewRows:
    def __init__(self, path: Path, reading: Reading, predictor: Predictor, id_column: str | None) -> None:
        self.schema, self.text = predictor.schema, text_column(predictor)
        used = self.schema.used if self.schema else []
        names = [self.text] if self.text else [column.name for column in used if self.schema and self.schema.named]
        self.file = file = open_table(path, reading, [name for name in (*names, id_column) if isinstance(name, str)])
        self.ids = [file.find(id_column)] if id_column else []
        by_position = dict(enumerate(name for name in file.names if name not in self.ids))
        self.found = {name: file.find(name, among_repeats=True) for name in names} or by_position
        self.coded = [column for column in used if column.kind == CATEGORY and column.name in self.found]
        self.reader = reader = interpreter(file, reading)
        reader.kinds = {self.text: TEXT} if self.text else {column.name: _cells_of(column) for column in used}
        reader.find_codes = False
        # The schema matches other spellings, just as it does for a table passed from Python.
        reader.spellings = {column.name: Spellings("none", map(str, column.categories)) for column in self.coded}
        self.unknown: Counter[Any] = Counter()

    def __iter__(self) -> Iterator[tuple[pd.DataFrame, Any]]:
        """Ids and features, a chunk at a time. The schema judges the file whole: a sorted file's chunks are unusual."""
        sample, step = None, 1
        for chunk in self.file.chunks(list(dict.fromkeys([*self.found.values(), *self.ids]))):
            X = self.reader(chunk[list(self.found.values())].set_axis(list(self.found), axis=1))
            self.unknown.update({c.name: int((c.codes(X[c.name]) == NEW).sum()) for c in self.coded})
            while X.index[-1] >= step * SAMPLE_ROWS:
                step *= 2
            sample = pd.concat(part[part.index % step == 0] for part in (sample, X) if part is not None)
            yield chunk[self.ids], as_features(X[self.text].astype(object).fillna("") if self.text else X)
        if self.schema:
            self.schema.check(sample)

    def notes(self) -> list[str]:
        new = [f"{n:,} rows have a value of {name!r} that is new to the model." for name, n in (+self.unknown).items()]
        return self.file.notes + new


def _cells_of(column: Column) -> str:
    """The kind that its cells are read as. The schema reads durations from their text."""
    if column.kind == CATEGORY and column.categories and not any(isinstance(v, str) for v in column.categories):
        return NUMBER
    return CATEGORY if column.kind == DURATION else column.kind
