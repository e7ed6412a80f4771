"""From files and column names to the arguments of the library's calls."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from fairfront.cli.arguments import label_named, numbers
from fairfront.cli.options import Columns, Reading, Wanted
from fairfront.cli.policy import Asked, named_columns, settled
from fairfront.cli.terminal import note
from fairfront.core.columns import distinct, plain, spelling
from fairfront.core.group_columns import Memberships, Probabilities
from fairfront.data.given import Rows
from fairfront.data.schema import CATEGORY, DATE, NUMBER
from fairfront.errors import InputError, check_choice, check_count
from fairfront.io.tables.reading import TableFile
from fairfront.io.tables.source import Source
from fairfront.io.tables.spelling import LABEL_GAPS, Spellings
from fairfront.io.tables.values import GROUP, LABEL, TEXT, Interpreter

MISSPELT = 0.85
"""Two words this alike, by difflib's ratio, differ by about one letter in seven."""


def open_table(path: Path, reading: Reading, expected: Collection[Any]) -> TableFile:
    names = None if reading.columns is None else [name.strip() for name in reading.columns.split(",")]
    check_count("--footer", reading.footer or 0, least=0)
    return TableFile(Source(path, expected, names, reading.sheet, reading.encoding, reading.footer))


def interpreter(file: TableFile, reading: Reading) -> Interpreter:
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
    whole = {spelling(name) for name in file.names}
    parts = [part for text in options or [] for part in ([text] if spelling(text) in whole else text.split(","))]
    return [file.find(part, among_repeats=True) for part in parts]


class LabelledFile:
    """A file, and its own names for the label, group and weight columns."""

    def __init__(self, path: Path, names: Columns, reading: Reading, also: Collection[str | None] = ()) -> None:
        names = settled(names, names.policy)
        if names.cluster and names.independent:
            raise InputError("Give --cluster or --independent, not both.")
        expected = [names.label, names.weight, names.cluster, *named_columns(names), *also]
        self.names, self.reading = names, reading
        self.file = file = open_table(path, reading, [name for name in expected if name])
        self.label, self.weight = (file.find(name) if name else None for name in (names.label, names.weight))
        self.cluster = file.find(names.cluster) if names.cluster else None
        if self.label is None and (names.drop_label or names.label_threshold is not None):
            raise InputError("--drop-label and --label-threshold need --label, the column of true labels.")
        self.asked = Asked(names, lambda option: [file.find(name) for name in find_all(file, option)])
        self.groups = self.asked.columns
        if self.label in self.groups:
            raise InputError(f"{self.label!r} cannot be both the label and a group.")
        if self.cluster and self.cluster in (self.label, self.weight, *self.groups):
            raise InputError(f"The --cluster column {self.cluster!r} cannot also be the label, a group or the weight.")
        self.bins: dict[str, list[float]] = {}
        for text in names.bins or []:
            column, _, edges = text.rpartition("=")
            if not column and len(self.asked.protected) > 1:
                raise InputError(f"Say which group column the bins are for: --bins COLUMN={edges}.")
            self.bins[file.find(column) if column else self.groups[0]] = numbers(edges, "--bins")
        for name in self.bins:
            check_choice("group column in --bins", name, self.groups)
        words = pd.Series(names.unknown or [], list(map(spelling, names.unknown or [])), object)
        self.unknown = pd.to_numeric(words, errors="coerce")
        """The values that mean no group: by spelling, each one's number if it is one."""
        shares = self.groups if names.membership or names.probability else []
        self.numeric = [name for name in (self.weight, *self.bins, *shares) if name]

    def interpreter(self) -> Interpreter:
        reader = interpreter(self.file, self.reading)
        reader.kinds = dict.fromkeys(self.groups, GROUP) | reader.kinds | dict.fromkeys(self.numeric, NUMBER)
        reader.kinds |= {self.cluster: TEXT} if self.cluster else {}
        reader.kinds[self.label] = (
            LABEL if self.names.label_threshold is None and self.names.task != "regression" else NUMBER
        )
        reader.spellings[self.label] = Spellings("none" if self.label in reader.spellings else "all", gaps=LABEL_GAPS)
        return reader

    def chunks(self, file: TableFile, columns: list[str]) -> Iterator[pd.DataFrame]:
        """The rows of this file or a companion, under this one's names, without those that --drop-label names."""
        unwanted = {spelling(label) for label in self.names.drop_label or []}
        counts: Counter[str] = Counter()
        for chunk in file.chunks([file.find(name, among_repeats=True) for name in columns]):
            chunk = chunk.set_axis(columns, axis=1)
            for name in self.bins if self.unknown.hasnans else []:  # a word among numbers is read as a gap
                words, cells = self.unknown.index[self.unknown.isna()], chunk[name]
                chunk[name] = cells.mask(cells.isin([cell for cell in cells.unique() if spelling(cell) in words]))
            if unwanted:
                labels = chunk[self.label].astype(object).map(cache(spelling), na_action="ignore")
                counts.update(labels.value_counts().to_dict())
                chunk = chunk[~labels.isin(unwanted)]
            if len(chunk):
                yield chunk
        for label in sorted(unwanted):
            if not counts[label] and (close := get_close_matches(label, counts.keys() - unwanted, 1, MISSPELT)):
                raise InputError(f"No row of {file.path} has the label {label!r}. Did you mean {close[0]!r}?")
            file.notes.append(f"{counts[label]:,} rows of {file.path.name} have the label {label!r}, and are left out.")
        if counts and not (+counts).keys() - unwanted:
            raise InputError(f"--drop-label leaves no labelled row of {file.path}.")

    def sensitive_features(self, table: pd.DataFrame) -> Any:
        groups = table[self.groups]
        if self.names.probability:
            return Probabilities(groups)
        return Memberships(groups, background=self.names.background) if self.names.membership else groups

    def classes(self, labels: pd.Series) -> list[Any]:
        return distinct(labels)[1] if self.names.label_threshold is None else [0, 1]

    def label_named(self, text: str | None, labels: pd.Series) -> Any:
        return None if text is None else label_named(text, self.classes(labels))

    def pos_label(self, labels: pd.Series) -> Any:
        if not self.names.positive:
            return None
        values = self.classes(labels)
        positive = [label_named(text, values) for text in self.names.positive]
        return positive if len(positive) > 1 or len(values) > 2 else positive[0]

    def grouping(self) -> dict[str, Any]:
        return {
            "bins": self.bins or None,
            "min_group_size": self.names.min_group_size and plain(self.names.min_group_size),
            "small_groups": self.names.small_groups or "merge",
            "unknown": self.names.unknown,
        }

    def on_tolerance(self, wanted: Wanted) -> list[str]:
        """A note, if an option sets the policy's own tolerances aside."""
        replaced = wanted.has_tolerance and any(constraint.has_tolerance for constraint in self.asked.policy)
        return ["The tolerance on the command line is tested in place of the policy's own."] * replaced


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
        labelled: bool = True,
    ) -> None:
        assert paths[0] is not None
        if labelled and settled(names, names.policy).label is None:
            raise InputError("Name the column of true labels with --label.")
        self.source = source = LabelledFile(paths[0], names, reading, [text, score])
        file = source.file
        self.text, self.score = (file.find(name) if name else None for name in (text, score))
        apart = {source.label, source.weight, source.cluster, *find_all(file, names.drop)} - {self.score}
        self.features = [self.text] if self.text else [name for name in file.names if name not in apart]
        reader = source.interpreter()
        reader.kinds |= {name: kind for name, kind in ((self.text, TEXT), (self.score, NUMBER)) if name}
        self.renames: dict[str, Any] = {}
        if model is None:  # ties between splits fall by position, and the file's order should not matter
            self.features.sort(key=spelling)
        elif not self.text:
            self._suit(model, reader)
        read = {source.label, source.weight, source.cluster, *source.groups, *self.features}
        wanted = [name for name in file.names if name in read]
        if keep_all:  # the columns that nothing reads are carried along as they are
            reader.kinds |= {name: TEXT for name in file.names if name not in wanted}
        files = [file if place == 0 else open_table(path, reading, wanted) for place, path in enumerate(paths) if path]
        parts = []
        for other in files:
            reader.separator, reader.decimal = other.separator, reading.decimal
            parts.append(reader(pd.concat(source.chunks(other, file.names if keep_all and other is file else wanted))))
        alike = iter(_with_same_categories(parts))
        self.tables = [next(alike) if path else None for path in paths]
        self.labels = pd.concat(part.get(source.label, pd.Series()) for part in parts)
        self.notes = [*dict.fromkeys(text for other in files for text in other.notes), *reader.notes()]
        for line in self.notes:
            note(line)

    def _suit(self, model: Any, reader: Interpreter) -> None:
        """Read the columns under the names, and with the spellings, that the user's model knows."""
        from fairfront.models.expectations import column_count, column_names, known_words
        from fairfront.models.scikit import unwrapped

        def key(name: Any) -> str:
            return spelling(name).replace(" ", "_")  # as LightGBM stores it

        file, model, reader.find_codes = self.source.file, unwrapped(model), False
        if theirs := column_names(model):
            ours = {key(name): name for name in file.names}
            self.renames = {ours.get(key(name)) or file.find(name): name for name in theirs}
            self.features = list(self.renames)
        else:  # it reads by position, so the groups are its features only if it has room for them
            others = [name for name in self.features if name not in self.source.asked.protected]
            self.features = others if len(others) == column_count(model) else self.features
        in_file = {self.renames.get(name, name): name for name in self.features}
        for name, words in known_words(model, list(in_file)).items():
            reader.kinds[in_file[name]], reader.spellings[in_file[name]] = CATEGORY, Spellings(reader.merge, words)

    def rows(self, place: int) -> Rows | None:
        """Those of one file."""
        table, source = self.tables[place], self.source
        if table is None:
            return None
        X = table[self.text].astype(object) if self.text else table[self.features].rename(columns=self.renames)
        weights, clusters = (table[name] if name else None for name in (source.weight, source.cluster))
        groups = source.sensitive_features(table)
        return Rows(X, table.get(source.label), groups, weights, False if source.names.independent else clusters)

    def arguments(self, wanted: Wanted | None = None) -> dict[str, Any]:
        """What `train`, `repair` and `influence` all take."""
        names, training = self.source.names, self.rows(0)
        assert training is not None
        rows = {name: part for name, part in training._asdict().items() if part is not None}
        keep = [self.renames.get(name, name) for name in find_all(self.source.file, names.keep)]
        rows |= {"validation": self.rows(1), "keep": keep}
        options = {"pos_label": self.source.pos_label(self.labels), "label_threshold": names.label_threshold}
        favorable = self.source.label_named(settled(wanted or Wanted(), names.policy).favorable, self.labels)
        options |= {"constraints": self.source.asked.constraints, "task": names.task, "favorable": favorable}
        return rows | options | self.source.grouping()


def _with_same_categories(tables: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Some models read a category by its code, which must then be the same in every file."""
    for name in tables[0].select_dtypes("category"):
        coded = [table for table in tables if name in table and table[name].dtype == "category"]
        found = dict.fromkeys(value for table in coded for value in table[name].cat.categories)
        for table in coded:
            table[name] = table[name].cat.set_categories(list(found))
    return tables
