"""From files and column names to the arguments of the library's calls."""

from collections.abc import Collection, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import pandas as pd

from fairfront.cli.arguments import label_named, numbers
from fairfront.cli.options import Columns, Reading
from fairfront.cli.terminal import note
from fairfront.core.columns import distinct
from fairfront.core.groups import Memberships
from fairfront.data.encoding import CATEGORY, NUMBER
from fairfront.errors import InputError
from fairfront.io.tables.reading import TableFile
from fairfront.io.tables.source import FileOptions
from fairfront.io.tables.spelling import Spellings, spelling
from fairfront.io.tables.values import LABEL, TEXT, Interpreter


def open_table(path: Path, reading: Reading, expected: Collection[Any]) -> TableFile:
    names = None if reading.columns is None else [name.strip() for name in reading.columns.split(",")]
    return TableFile(path, FileOptions(names, reading.sheet, reading.encoding), expected)


def find_all(file: TableFile, options: Sequence[str] | None) -> list[str]:
    """The columns named by an option that may be repeated, or hold several names."""
    whole = {spelling(name) for name in file.names}
    parts = [part for text in options or [] for part in ([text] if spelling(text) in whole else text.split(","))]
    return [file.find(part, among_repeats=True) for part in parts]


class LabelledFile:
    """A file, and its own names for the label, group and weight columns."""

    def __init__(self, path: Path, names: Columns, reading: Reading, also: Collection[str | None] = ()) -> None:
        if bool(names.group) == bool(names.membership):
            raise InputError("Name the groups with --group, or with --membership for overlapping ones, but not both.")
        expected = [names.label, names.weight, *(names.group or names.membership or []), *also]
        self.names, self.reading = names, reading
        self.file = file = open_table(path, reading, [name for name in expected if name])
        self.label, self.weight = file.find(names.label), file.find(names.weight) if names.weight else None
        self.groups = list(dict.fromkeys(file.find(name) for name in find_all(file, names.group or names.membership)))
        if self.label in self.groups:
            raise InputError(f"{self.label!r} cannot be both the label and a group.")
        self.bins: dict[str, list[float]] = {}
        for text in names.bins or []:
            column, _, edges = text.rpartition("=")
            if not column and len(self.groups) > 1:
                raise InputError(f"Say which group column the bins are for: --bins COLUMN={edges}.")
            self.bins[file.find(column) if column else self.groups[0]] = numbers(edges, "--bins")
        self.numeric = [name for name in (self.weight, *self.bins, *(self.groups if names.membership else [])) if name]

    def interpreter(self) -> Interpreter:
        kinds = dict.fromkeys(find_all(self.file, self.reading.categorical), CATEGORY)
        kinds |= dict.fromkeys(self.numeric, NUMBER)
        if self.names.membership:  # shares, or true and false
            kinds |= dict.fromkeys(self.groups, LABEL)
        kinds[self.label] = LABEL
        return Interpreter(self.reading.decimal, self.reading.day_first, self.file.separator, kinds)

    def sensitive_features(self, table: pd.DataFrame) -> Any:
        groups = table[self.groups]
        return Memberships(groups, background=self.names.background) if self.names.membership else groups

    def pos_label(self, labels: pd.Series) -> Any:
        values = distinct(labels)[1]
        positive = [label_named(text, values) for text in self.names.positive or []]
        shares = any(isinstance(value, float) for value in values)
        if len(positive) > 1 or (positive and len(values) > 2 and not shares):
            return positive
        return positive[0] if positive else None

    def grouping(self) -> dict[str, Any]:
        return {
            "bins": self.bins or None,
            "min_group_size": self.names.min_group_size,
            "small_groups": self.names.small_groups,
        }


class Inputs:
    """The training file and its companions, read together so that they get one reading of each column."""

    def __init__(
        self,
        paths: Sequence[Path | None],
        names: Columns,
        reading: Reading,
        *,
        text: str | None,
        score: str | None = None,
        model: Any = None,
        keep_all: bool = False,
    ) -> None:
        assert paths[0] is not None
        self.source = source = LabelledFile(paths[0], names, reading, [text, score])
        file = source.file
        self.text, self.score = (file.find(name) if name else None for name in (text, score))
        apart = {source.label, source.weight, *find_all(file, names.drop)} - {self.score}
        self.features = [self.text] if self.text else [name for name in file.names if name not in apart]
        reader = source.interpreter()
        reader.kinds |= {name: kind for name, kind in ((self.text, TEXT), (self.score, NUMBER)) if name}
        self.renames: dict[str, Any] = {}
        if model is None:  # ties between splits fall by position, and the file's order should not matter
            self.features.sort(key=spelling)
        elif not self.text:
            self._suit(model, reader)
        wanted = [name for name in file.names if name in {source.label, source.weight, *source.groups, *self.features}]
        if keep_all:  # the columns that nothing reads are carried along as they are
            reader.kinds |= {name: TEXT for name in file.names if name not in wanted}
        files = [file if place == 0 else open_table(path, reading, wanted) for place, path in enumerate(paths) if path]
        parts = [self._whole(other, file.names if keep_all and other is file else wanted) for other in files]
        table = reader(pd.concat(parts) if len(parts) > 1 else parts[0])
        pieces = (table.iloc[start:end] for start, end in pairwise(accumulate(map(len, parts), initial=0)))
        self.tables = [next(pieces) if path else None for path in paths]
        self.labels = table[source.label]
        self.notes = [*dict.fromkeys(text for other in files for text in other.notes), *reader.notes()]
        for line in self.notes:
            note(line)

    def _suit(self, model: Any, reader: Interpreter) -> None:
        """Read the columns under the names, and with the spellings, that the user's model knows."""
        from fairfront.models.estimators import unwrapped
        from fairfront.models.expectations import column_count, column_names, known_words

        def key(name: Any) -> str:
            return spelling(name).replace(" ", "_")  # as LightGBM stores it

        file, model = self.source.file, unwrapped(model)
        if theirs := column_names(model):
            ours = {key(name): name for name in file.names}
            self.renames = {ours.get(key(name)) or file.find(name): name for name in theirs}
            self.features = list(self.renames)
        else:  # it reads by position, so the groups are its features only if it has room for them
            others = [name for name in self.features if name not in self.source.groups]
            self.features = others if len(others) == column_count(model) else self.features
        in_file = {self.renames.get(name, name): name for name in self.features}
        for name, words in known_words(model, list(in_file)).items():
            reader.kinds[in_file[name]], reader.spellings[in_file[name]] = CATEGORY, Spellings(words)

    @staticmethod
    def _whole(file: TableFile, wanted: list[str]) -> pd.DataFrame:
        found = [file.find(name, among_repeats=True) for name in wanted]
        return pd.concat(file.chunks(found)).set_axis(wanted, axis=1)

    def rows(self, place: int) -> tuple[Any, Any, Any, Any] | None:
        """`(X, y, sensitive_features, sample_weight)` of one file."""
        table, source = self.tables[place], self.source
        if table is None:
            return None
        X = table[self.text].astype(object) if self.text else table[self.features].rename(columns=self.renames)
        return (
            X,
            table[source.label],
            source.sensitive_features(table),
            table[source.weight] if source.weight else None,
        )

    def arguments(self) -> dict[str, Any]:
        """What `train`, `repair` and `influence` all take."""
        X, y, groups, weights = self.rows(0) or (None,) * 4
        rows = {"X": X, "y": y, "sensitive_features": groups, "sample_weight": weights, "validation": self.rows(1)}
        options = {"pos_label": self.source.pos_label(self.labels), "constraints": self.source.names.constraints}
        return rows | options | self.source.grouping()
