"""A file, with its own names for the columns of labels, groups, weights and clusters."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from functools import cache
from pathlib import Path

import pandas as pd

from fairfront.cli.arguments import label_named, numbers
from fairfront.cli.asked import Asked, named_columns
from fairfront.cli.options import Columns, FileOptions, Wanted
from fairfront.cli.policy_options import settled
from fairfront.cli.table_files import find_all, interpreter, open_table
from fairfront.core.attributes import Attributes
from fairfront.core.columns import distinct, spelling
from fairfront.core.grouping import Grouping
from fairfront.core.labels import PositiveLabel
from fairfront.core.types import ColumnName, Label
from fairfront.data.schema import NUMBER
from fairfront.errors import InputError, check_choice, listing
from fairfront.io.tables.conventions import Conventions
from fairfront.io.tables.reading import TableFile
from fairfront.io.tables.refusals import Faults, option
from fairfront.io.tables.spelling import LABEL_GAPS, Spellings
from fairfront.io.tables.values import GROUP, LABEL, TEXT, Interpreter

_LIKELY_MARKER = r"-+|-9+|9{2,}|\*+|(?i:missing|unknown)"
MISSPELT = 0.85
"""Two words this alike, by difflib's ratio, differ by about one letter in seven."""


class LabelledFile:
    """`also` are other columns that the command reads, which help to find the header.

    `earlier` is how the file that a front was made from was read.
    """

    def __init__(
        self,
        path: Path,
        names: Columns,
        reading: FileOptions,
        also: Collection[str | None] = (),
        earlier: Conventions | None = None,
        needs_groups: bool = True,
    ) -> None:
        self.names = names = settled(names, names.policy)
        self.reading = reading = settled(reading, names.policy)
        self._earlier = earlier
        if names.cluster and names.independent:
            raise InputError("Give --cluster or --independent, not both.")
        expected = [names.label, names.weight, names.cluster, *named_columns(names), *also]
        self.file = open_table(path, reading, [name for name in expected if name], earlier)
        faults = Faults()
        with faults.of("roles"):
            self.file.find_each(name for name in (names.label, names.weight, names.cluster, *also) if name)
        with faults.of("groups"):
            self.asked = Asked(names, self.file, needs_groups)
        faults.refuse()
        self.label, self.weight, self.cluster = map(self.find, (names.label, names.weight, names.cluster))
        self.groups = self.asked.columns
        self._check_roles()
        self.bins = self._bins()

        unknown = pd.Series(names.unknown or [], dtype=object)
        as_numbers = pd.to_numeric(unknown, errors="coerce")
        self._unknown_words = set(map(spelling, unknown[as_numbers.isna()]))

    def find(self, name: str | None) -> str | None:
        return self.file.find(name) if name else None

    @property
    def numeric(self) -> list[str]:
        """The columns of weights and groups that hold numbers."""
        return [name for name in (self.weight, *self.bins, *self.asked.number_columns) if name]

    def refuse_offset(self, command: str) -> None:
        if self.names.offset or self.names.exposure:
            raise InputError(f"{command} does not use --offset or --exposure. Leave that out.")

    def _check_roles(self) -> None:
        if self.label is None and (self.names.drop_label or self.names.label_threshold is not None):
            raise InputError("--drop-label and --label-threshold need --label, the column of true labels.")
        if self.label in self.groups:
            raise InputError(f"{self.label!r} cannot be both the label and a group.")
        if self.cluster and self.cluster in (self.label, self.weight, *self.groups):
            raise InputError(f"The --cluster column {self.cluster!r} cannot also be the label, a group or the weight.")

    def _bins(self) -> dict[str, list[float]]:
        bins = {}
        for text in self.names.bins or []:
            column, _, edges = text.rpartition("=")
            if not column and len(self.asked.protected) > 1:
                raise InputError(f"Say which group column the bins are for: --bins COLUMN={edges}.")
            name = self.file.find(column) if column else self.groups[0]
            check_choice("group column in --bins", name, self.asked.attribute_names)
            bins[name] = numbers(edges, "--bins")
        return bins

    def interpreter(self) -> Interpreter:
        reader = interpreter(self.file, self.reading, self._earlier)
        for name in self.groups:
            reader.kinds.setdefault(name, GROUP)
        for name in self.numeric:
            reader.kinds[name] = NUMBER
        if self.cluster:
            reader.kinds[self.cluster] = TEXT
        if self.label:
            labels_are_numbers = self.names.label_threshold is not None or self.names.task == "regression"
            reader.kinds[self.label] = NUMBER if labels_are_numbers else LABEL
            is_categorical = self.label in reader.spellings
            reader.spellings[self.label] = Spellings("none" if is_categorical else "all", gaps=LABEL_GAPS)
        return reader

    def chunks(self, file: TableFile, columns: list[str]) -> Iterator[pd.DataFrame]:
        """The rows of this file or a companion, under this one's names, without those that --drop-label names."""
        unwanted = {spelling(label) for label in self.names.drop_label or []}
        label_counts: Counter[str] = Counter()
        for chunk in file.chunks(file.find_each(columns, among_repeats=True)):
            chunk = self._without_unknown_words(chunk.set_axis(columns, axis=1))
            if unwanted:
                labels = chunk[self.find(self.names.label)].astype(object).map(cache(spelling), na_action="ignore")
                label_counts.update(labels.value_counts().to_dict())
                chunk = chunk[~labels.isin(unwanted)]
            if len(chunk):
                yield chunk
        _account_for_dropped(file, unwanted, label_counts)

    def _without_unknown_words(self, chunk: pd.DataFrame) -> pd.DataFrame:
        """Among numbers, a word that means no group must become a gap before the cells are read."""
        if self._unknown_words:
            for name in (*self.bins, *self.asked.number_columns):
                cells = chunk[name]
                unknown = [cell for cell in cells.unique() if spelling(cell) in self._unknown_words]
                chunk[name] = cells.mask(cells.isin(unknown))
        return chunk

    def attributes(self, table: pd.DataFrame) -> Attributes:
        return self.asked.attributes(table)

    def classes(self, labels: pd.Series) -> list[Label]:
        return distinct(labels)[1] if self.names.label_threshold is None else [0, 1]

    def label_named(self, text: str | None, labels: pd.Series) -> Label | None:
        return None if text is None else label_named(text, self.classes(labels))

    def pos_label(self, labels: pd.Series) -> PositiveLabel | None:
        if not self.names.positive:
            return None
        classes = self.classes(labels)
        positive = [label_named(text, classes) for text in self.names.positive]
        self._account_for_negative([label for label in classes if label not in positive])
        return positive if len(positive) > 1 or len(classes) > 2 else positive[0]

    def _account_for_negative(self, negative: list[Label]) -> None:
        """Labels that are merged into the negative one show in no table, so a marker could hide among them."""
        if len(negative) < 2 or self.label is None:
            return
        markers = [str(label) for label in negative if re.fullmatch(_LIKELY_MARKER, str(label))]
        if markers and self.label not in find_all(self.file, self.reading.categorical):
            stating = option("missing", f"{self.label}={markers[0]}")
            raise InputError(
                f"The label {markers[0]!r} would count as negative. Pass {stating} "
                f"if it marks a missing label, or {option('categorical', self.label)} if it is a label of its own."
            )
        self.file.notes.append(f"The labels {listing(negative)} all count as negative.")

    @property
    def grouping(self) -> Grouping:
        bins: dict[ColumnName, list[float]] = {name: edges for name, edges in self.bins.items()}  # noqa: C416
        return Grouping(bins or None, self.names.min_group_size, self.names.small_groups or "merge", self.names.unknown)

    def notes_on_policy(self, wanted: Wanted) -> list[str]:
        """A note if an option sets the policy's own tolerances aside, or if nothing at all is tested."""
        has_own = any(constraint.has_tolerance for constraint in self.asked.policy)
        if wanted.has_tolerance and has_own:
            return ["The tolerance on the command line is tested in place of the policy's own."]
        if self.asked.policy and not (wanted.has_tolerance or has_own):
            return [
                "The policy sets no tolerance, so it is no gate: nothing is tested, and the command exits with 0 "
                "whatever the gaps are. Give a constraint max_gap, min_ratio, at_least or at_most."
            ]
        return []


def _account_for_dropped(file: TableFile, unwanted: set[str], label_counts: Counter[str]) -> None:
    """Note how many rows each `--drop-label` left out, and refuse one that is misspelt or leaves nothing."""
    kept = {label for label, count in label_counts.items() if count and label not in unwanted}
    for label in sorted(unwanted):
        if not label_counts[label] and (close := get_close_matches(label, kept, 1, MISSPELT)):
            raise InputError(f"No row of {file.path} has the label {label!r}. Did you mean {close[0]!r}?")
        file.notes.append(
            f"{label_counts[label]:,} rows of {file.path.name} have the label {label!r}, and are left out."
        )
    if label_counts and not kept:
        raise InputError(f"--drop-label leaves no labelled row of {file.path}.")
