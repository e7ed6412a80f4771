"""From a training file and its companions to the arguments of the library's calls."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from fairfront.cli.arguments import separated
from fairfront.cli.labelled_file import LabelledFile
from fairfront.cli.offsets import OffsetColumn
from fairfront.cli.options import Columns, FileOptions, Wanted
from fairfront.cli.policy_options import settled
from fairfront.cli.table_files import find_all, open_table
from fairfront.cli.unread_ids import (
    person_ids,
    telling_apart,
    typed,
    under_first_names,
    unread_clusters,
    unread_columns,
)
from fairfront.core.columns import plain, spelling
from fairfront.core.findings import Check, Doubt, Finding, Statement, WayOut, read_statements
from fairfront.core.types import ColumnName, Json, Label, UserModel
from fairfront.data.checks.identifiers import IdKind
from fairfront.data.given import Rows
from fairfront.data.schema import CATEGORY, NUMBER
from fairfront.errors import InputError, listing
from fairfront.io.tables.conventions import Conventions, stored_name
from fairfront.io.tables.reading import TableFile
from fairfront.io.tables.refusals import Faults
from fairfront.io.tables.spelling import Spellings
from fairfront.io.tables.values import GROUP, TEXT, Interpreter
from fairfront.optional import is_instance
from fairfront.presentation.terminal import note

_USUAL_MARKERS = (-999, -9999, -99999, -999999)
"""Numbers that are hardly ever anything but a model's mark of a gap."""


class Inputs:
    """The training file and its companions, read together so that they get one reading of each column.

    Args:
        paths: The training file, and then any of the validation and holdout files.
        text, score: The columns of text and of a model's scores, if there are any.
        model: The user's fitted model, whose columns are read as it knows them.
        keep_all: Carry along the training file's columns that nothing reads.
        labelled: Whether the command needs labels.
        costs: The columns of costs, which are read even if the model does not read them.
        certifies: It matters whether the rows are independent, so the columns that nothing reads are searched for ids.
    """

    def __init__(
        self,
        paths: Sequence[Path | None],
        names: Columns,
        reading: FileOptions,
        *,
        text: str | None,
        score: str | None = None,
        model: UserModel | None = None,
        keep_all: bool = False,
        labelled: bool = True,
        costs: Sequence[str] = (),
        certifies: bool = False,
    ) -> None:
        assert paths[0] is not None
        if labelled and settled(names, names.policy).label is None:
            raise InputError("Name the column of true labels with --label.")
        self.source = source = LabelledFile(paths[0], names, reading, [text, score])
        self.text, self.score = source.find(text), source.find(score)
        self.renames: dict[str, ColumnName] = {}
        """The model's own name for each of the file's columns."""

        reader = source.interpreter()
        self.conventions = Conventions()
        """What was stated and found of how the training file writes its values."""
        if self.text:
            reader.kinds[self.text] = TEXT
        if self.score:
            reader.kinds[self.score] = NUMBER
        offset = OffsetColumn.of(names.offset, names.exposure)
        self.offset = offset and offset._replace(name=source.file.find(offset.name))
        self._offset_column = self.offset.name if self.offset else None
        if self._offset_column:
            reader.kinds[self._offset_column] = NUMBER
        not_features = {
            self._offset_column,
            source.label,
            source.weight,
            source.cluster,
            *find_all(source.file, names.drop),
        } - {self.score}
        not_features |= source.file.twins
        self.features = [self.text] if self.text else [name for name in source.file.names if name not in not_features]
        if self.text and self.score:
            self.features.append(self.score)
        if model is None:  # ties between splits fall by position, and the file's order should not matter
            self.features.sort(key=spelling)
        elif not self.text:
            self._suit(model, reader)
        for name in source.file.find_each(costs):
            if name not in self.features and (model is None or not self.renames):
                raise InputError(f"The cost {name!r} must be a feature, unless the model names its own columns.")
            reader.kinds[name] = NUMBER
            self.features += [] if name in self.features else [name]

        self._cluster = source.cluster
        self._reads_by_name = not self.text and (model is None or bool(self.renames))
        self._carried: list[str] = []
        """The columns of X that are there only for the checks."""
        self.tables, self.notes = self._read(paths, reader, keep_all, certifies)
        if self.offset:
            name, is_exposure = self.offset
            self.conventions = replace(
                self.conventions, offset=None if is_exposure else name, exposure=name if is_exposure else None
            )
        if model is not None and not self.text:
            self._check_missing_value(model, reader)
        is_typed = reader.date_format in (reading.date_format or [])  # a policy's may be meant for an audit's dates
        if is_typed and reader.date_format not in self.conventions.date_formats.values():
            raise InputError(f"Say which column holds the dates: --date-format COLUMN={reader.date_format}")
        self.labels = pd.concat(table.get(source.label, pd.Series()) for table in self.tables if table is not None)
        earlier_notes = len(source.file.notes)
        self.pos_label = source.pos_label(self.labels)
        self.notes += source.file.notes[earlier_notes:]
        for line in self.notes:
            note(line)

    def _read(
        self, paths: Sequence[Path | None], reader: Interpreter, keep_all: bool, certifies: bool
    ) -> tuple[list[pd.DataFrame | None], list[str]]:
        """A table for each path that is given, and the notes on reading them."""
        source = self.source
        read = {self._offset_column, source.label, source.weight, source.cluster, *source.groups, *self.features}
        wanted = [name for name in source.file.names if name in read]
        if keep_all:
            reader.kinds |= {name: TEXT for name in source.file.names if name not in wanted}
        files = {0: source.file}
        files |= {place: open_table(path, source.reading, wanted) for place, path in enumerate(paths) if place and path}
        tables: dict[int, pd.DataFrame] = {}
        unread_cells: list[pd.DataFrame] = []
        faults = Faults()
        for place, file in files.items():
            reader.next_file(file.separator, self.conventions)
            columns = file.names if keep_all and file is source.file else wanted
            with faults.of(place):
                own = file.find_each(wanted, among_repeats=True)
                unread = unread_columns(source, file, [*read, *own]) if certifies else []
                cells = pd.concat(source.chunks(file, columns + unread))
                unread_cells.append(under_first_names(cells[unread], unread_cells[0] if unread_cells else []))
                tables[place] = _values(file, reader, cells[columns])
            if file is source.file:
                self.conventions = replace(reader.conventions(), categorical=find_all(file, source.reading.categorical))
        faults.refuse()
        _share_kind_of_labels(list(tables.values()), source.label)
        _share_categories(list(tables.values()))
        notes = dict.fromkeys(line for file in files.values() for line in file.notes)
        notes |= dict.fromkeys(self._carry_ids(list(tables.values()), unread_cells))
        return [tables.get(place) for place in range(len(paths))], [*notes, *reader.notes()]

    def _carry_ids(self, tables: list[pd.DataFrame], unread: list[pd.DataFrame]) -> list[str]:
        """Show the library the unread columns that point to persons or tell copies apart. Return any note on them."""
        found = {} if self.source.cluster else person_ids(self.source, tables, unread)
        is_everywhere = {name: all(name in cells for cells in unread) for name in found}
        for name, kind in found.items():
            if kind is IdKind.PERSON and name not in unread[-1]:
                raise InputError(
                    f"The column {name!r} names persons, and the file that certifies lacks it. Add it there, or pass "
                    "--independent if each of its rows is another person's, and none of them is in an earlier file."
                )
            if is_everywhere[name] and self._reads_by_name:
                self._carried.append(name)
                for table, cells in zip(tables, unread):
                    table[name] = typed(cells[name]) if kind is IdKind.TRAIT else cells[name].astype(object)
            elif self._cluster is None and not self._carried and (kind is IdKind.PERSON or len(tables) == 1):
                self._cluster = name  # X has no room for it
                notes = []
                for table, cells in zip(tables, unread):
                    table[name], own = unread_clusters(self.source, table, cells[name]) if name in cells else (None, [])
                    notes += own
                return [f"{note} If they are not, pass --independent." for note in dict.fromkeys(notes)]
        for name in telling_apart(self.source, unread) if self.renames else []:
            if name not in self._carried:
                self._carried.append(name)
                for table, cells in zip(tables, unread):
                    table[name] = typed(cells[name]) if name in cells else np.nan
        return []

    def _suit(self, model: UserModel, reader: Interpreter) -> None:
        """Read the columns under the names, and with the spellings, that the user's model knows."""
        from fairfront.models.expectations import column_count, column_names, known_words
        from fairfront.models.scikit import unwrapped, with_own_spaces

        file, model = self.source.file, unwrapped(model)
        reader.find_codes = False
        if theirs := column_names(model):
            ours = {stored_name(name): name for name in file.names}
            file.find_each(name for name in theirs if stored_name(name) not in ours)
            own_names = [ours[stored_name(name)] for name in theirs]
            if is_instance(model, "lightgbm", "Booster"):  # its file has underscores for the user's spaces
                theirs = with_own_spaces(theirs, list(own_names))
            self.renames = dict(zip(own_names, theirs))
            self.features = list(self.renames)
        else:  # it reads by position, so the groups are its features only if it has room for them
            others = [name for name in self.features if name not in self.source.asked.protected_columns]
            if len(others) == column_count(model):
                self.features = others
        reader.read_by_model = set(self.features)
        if self.source.cluster in self.features:
            reader.kinds[self.source.cluster] = GROUP
        in_file = {self.renames.get(name, name): name for name in self.features}
        for name, words in known_words(model, list(in_file)).items():
            reader.kinds[in_file[name]] = CATEGORY
            # A model that does not list its words may have met any cell as it is written.
            reader.spellings[in_file[name]] = Spellings(reader.merge, words) if words else Spellings("none", gaps={""})

    def _check_missing_value(self, model: UserModel, reader: Interpreter) -> None:
        """Ask about a value that the model may or may not be served as a gap, where its file cannot say."""
        from fairfront.models.expectations import forgets_missing_value

        if Statement.AS_SERVED in read_statements(separated(self.source.names.assume)):
            return
        if not forgets_missing_value(model):
            if changed := [name for name in self.features if reader.lost_values(name)]:
                text = (
                    f"--missing makes gaps in {listing(changed)} before your model reads it. If the model is served "
                    "those values as they are written, state the marker for other columns only, as COLUMN=VALUE."
                )
                way_out = WayOut.stating(Statement.AS_SERVED, "If it is served gaps")
                raise Doubt([Finding(Check.MISSING_VALUE, text, (way_out,))])
            return
        numbers = pd.DataFrame(self.training.X).select_dtypes("number")
        if markers := [marker for marker in _USUAL_MARKERS if (numbers == marker).any(axis=None)]:
            text = (
                f"The rows hold {markers[0]}, and an XGBoost file does not say whether the model reads that as a gap. "
                f"If it was fitted with missing={markers[0]}, pass --missing={markers[0]}."
            )
            raise Doubt([Finding(Check.MISSING_VALUE, text, (WayOut.stating(Statement.AS_SERVED, "If not"),))])

    @property
    def found_clusters(self) -> Json:
        """For the record: clusters that were passed on as if stated, but came from a column that was found."""
        is_found = self._cluster != self.source.cluster
        return {"clustered": False, "cluster_column": self._cluster} if is_found else {}

    def rows(self, place: int) -> Rows | None:
        """Those of the file at this position among the paths, if one was given."""
        table = self.tables[place]
        return None if table is None else self._rows(table)

    @property
    def training(self) -> Rows:
        return self._rows(self.tables[0])

    def _rows(self, table: pd.DataFrame) -> Rows:
        source = self.source
        X = table[self.features + self._carried].rename(columns=self.renames)
        if self.text and not self.score:
            X = table[self.text].astype(object)
        weights = table[source.weight] if source.weight else None
        clusters = table[self._cluster] if self._cluster else None
        offset = self.offset.offsets(table[self.offset.name]) if self.offset else None
        if source.names.independent:
            clusters = False
        return Rows(X, table.get(source.label), source.attributes(table), weights, clusters, offset)

    def model_columns(self, option: Sequence[str] | None) -> list[ColumnName]:
        """The columns that an option names, under the model's own names."""
        return [self.renames.get(name, name) for name in find_all(self.source.file, option)]

    def monotone(self, options: Sequence[str] | None) -> dict[ColumnName, int] | None:
        signs: dict[ColumnName, int] = {}
        for text in options or []:
            column, _, sign = text.rpartition("=")
            if not column or sign.strip() not in ("1", "+1", "-1"):
                raise InputError(
                    f"--monotone takes a column and its direction, as in income=1 or debt=-1, not {text!r}."
                )
            signs |= dict.fromkeys(self.model_columns([column]), int(sign))
        return signs or None

    def favorable(self, wanted: Wanted) -> Label | None:
        return self.source.label_named(settled(wanted, self.source.names.policy).favorable, self.labels)

    def arguments(self, wanted: Wanted | None = None) -> Json:
        """The keyword arguments that `train`, `repair` and `influence` all take."""
        source, grouping = self.source, self.source.grouping
        return {name: part for name, part in self.training._asdict().items() if part is not None} | {
            "validation": self.rows(1),
            "keep": self.model_columns(source.names.keep),
            "drop": [] if self.renames else self._carried,
            "assume": separated(source.names.assume),
            "constraints": partial(source.asked.constraints, wanted=wanted),
            "task": source.names.task,
            "pos_label": self.pos_label,
            "label_threshold": source.names.label_threshold,
            "favorable": self.favorable(wanted or Wanted()),
            "bins": grouping.bins,
            "min_group_size": grouping.min_group_size,
            "small_groups": grouping.small_groups,
            "unknown": grouping.unknown,
        }


def _values(file: TableFile, reader: Interpreter, cells: pd.DataFrame) -> pd.DataFrame:
    """Since several files are read, a refusal names its own."""
    try:
        return reader(cells)
    except InputError as error:
        raise InputError(f"In {file.path}:\n{error}") from error


def _share_kind_of_labels(tables: list[pd.DataFrame], label: str | None) -> None:
    """Where one file has a word among its labels, 0 and 1 are words in all."""
    if label and any(table[label].dtype == "category" for table in tables):
        for table in tables:
            if table[label].dtype != "category":
                table[label] = table[label].map(lambda own: str(plain(own)), na_action="ignore").astype("category")


def _share_categories(tables: list[pd.DataFrame]) -> None:
    """Some models read a category by its code, which must then be the same in every file."""
    for name in tables[0].select_dtypes("category"):
        coded = [table for table in tables if name in table and table[name].dtype == "category"]
        categories = dict.fromkeys(value for table in coded for value in table[name].cat.categories)
        for table in coded:
            table[name] = table[name].cat.set_categories(list(categories))
