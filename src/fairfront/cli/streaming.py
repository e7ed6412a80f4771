"""A file of predictions as the rows of an audit, in memory that stops growing with the file.

The file is read once. Rows with the same words (label, decision, groups and period) share a profile, of which one real
row is kept. Each row's profile and its numbers go to a spool, which the audit reads as often as it needs. No number is
rounded, so the result is the one that the library gives for the same rows.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairfront import limits
from fairfront.auditing.predictions import AuditedRows, Chunk
from fairfront.cli.labelled_file import LabelledFile
from fairfront.core.coding import examples_of
from fairfront.core.columns import as_numbers, as_weights, cluster_codes
from fairfront.core.summing import RowWeights
from fairfront.errors import InputError
from fairfront.io.spool import Spool
from fairfront.io.tables.values import Interpreter

ROWS_IN_MEMORY = 1_000_000
"""A file of up to this many rows is held whole."""
FREQUENCIES = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
_MOST_WORDS = 10 * limits.AUDIT_GROUPS
"""Different cells in one column. There is room for each group to be spelt in several ways."""
_LARGEST_CODE = 2**62


class Periods(NamedTuple):
    """`--by`."""

    column: str
    period: str | None
    """What the column's dates are cut into. Without it, its values are the periods."""

    def cut(self, dates: pd.Series) -> pd.Series:
        assert self.period is not None
        if dates.dtype.kind != "M":
            raise InputError(f"--period needs dates, and the column {self.column!r} holds none.")
        in_utc = pd.to_datetime(dates, utc=True)
        return in_utc.dt.tz_localize(None).dt.to_period(FREQUENCIES[self.period])


@dataclass(frozen=True)
class PredictionFile:
    """A file, and the columns of one model's audit."""

    source: LabelledFile
    reader: Interpreter
    prediction: str | None
    score: str | None
    """A column of scores, or of predicted numbers."""
    periods: Periods | None
    score_edges: list[float]

    def rows(self) -> AuditedRows:
        tables = self._tables()
        first_tables, rows = [], 0
        # A cluster's rows must be summed together, and no two rows have the same probabilities.
        can_stream = not (self.source.cluster or self.source.asked.has_probabilities)
        for table in tables:
            first_tables.append(table)
            rows += len(table)
            if can_stream and rows > ROWS_IN_MEMORY:
                return self._streamed(chain(_drained(first_tables), tables))
        return self._in_memory(pd.concat(first_tables))

    @property
    def _number_label(self) -> str | None:
        return self.source.label if self.source.names.task == "regression" else None

    @property
    def _dates(self) -> str | None:
        return self.periods.column if self.periods and self.periods.period else None

    @property
    def _numeric(self) -> list[str]:
        """The columns that are read a chunk at a time."""
        source = self.source
        cut_label = None if source.names.label_threshold is None else source.label
        names = [self.score, self._number_label, cut_label, self._dates, *source.numeric]
        return list(dict.fromkeys(name for name in names if name))

    @property
    def _words(self) -> list[str]:
        """The columns that are read whole, since any cell may bear on how the others are read."""
        source = self.source
        by = self.periods.column if self.periods else None
        names = dict.fromkeys([source.label, self.prediction, source.cluster, by, *source.groups])
        return [name for name in names if name and name not in self._numeric]

    def _tables(self) -> Iterator[pd.DataFrame]:
        words, numeric = self._words, self._numeric
        for cells, numbers in self.reader.each(self.source.chunks(self.source.file, words + numeric), numeric):
            table = pd.concat([cells[words], numbers], axis=1)
            if self.periods and self._dates:
                table[self._dates] = self.periods.cut(table[self._dates])
            yield table

    def _chunk(self, table: pd.DataFrame, clusters: np.ndarray | None = None) -> Chunk:
        weights = as_weights(table[self.source.weight] if self.source.weight else None, len(table), any_needed=False)
        scores = as_numbers(table[self.score], "--score", self.score_edges)[:, None] if self.score else None
        true_numbers = as_numbers(table[self._number_label], "--label") if self._number_label else None
        return Chunk(None, RowWeights.of(weights, clusters), scores, true_numbers)

    def _in_memory(self, cells: pd.DataFrame) -> AuditedRows:
        table = self._with_words_read(cells)
        clusters = cluster_codes(table[self.source.cluster]) if self.source.cluster else None
        chunk = self._chunk(table, clusters)
        return self._audited(table, chunk.weights.rows, [chunk], clusters)

    def _streamed(self, tables: Iterable[pd.DataFrame]) -> AuditedRows:
        profiles = _Profiles(self._words)
        spool: Spool[Chunk] = Spool()
        for table in tables:
            chunk = self._chunk(table)
            own_profile, known = profiles.add(table, self._keys(table), chunk.weights.rows)
            if chunk.scores is None:
                spool.append(Chunk(known, _summed(chunk.weights, own_profile)))
            else:
                spool.append(chunk._replace(profile=known[own_profile]))
        cells = pd.concat(profiles.examples)
        table = self._with_words_read(cells)
        for name, spellings in self.reader.spellings.items():
            if spellings.respelt[name]:  # the reader saw one row of each profile, and its note counts rows
                respelt = table[name].notna() & (cells[name].astype(str).str.strip() != table[name].astype(str))
                spellings.respelt[name] = int(profiles.counts @ respelt.to_numpy())
        return self._audited(table, profiles.counts, spool.under())

    def _keys(self, table: pd.DataFrame) -> list[pd.Series]:
        """All that tells two profiles apart. Of a number, that is only the side of each edge that it is on."""
        source = self.source
        keys = [table[name] for name in self._words]
        if self._dates:
            keys.append(table[self._dates])
        edges: dict[str, list[float]] = dict(source.bins)
        for name in source.asked.membership_columns:  # a cell outside 0 to 1 is refused, so it gets its own profile
            edges[name] = [0.0, 0.5, float(np.nextafter(1, 2))]
        if source.label and source.names.label_threshold is not None:
            edges[source.label] = [source.names.label_threshold]
        for name, own_edges in edges.items():
            numbers = as_numbers(table[name], name, [*own_edges, *source.unknown_numbers])
            side = np.searchsorted(np.unique(own_edges), numbers, side="right")
            side[np.isin(numbers, source.unknown_numbers) & (name != source.label)] = -1
            keys.append(pd.Series(np.where(np.isnan(numbers), -2, side)))
        if self.periods and self.periods.column in edges:
            keys.append(table[self.periods.column])
        return keys

    def _with_words_read(self, cells: pd.DataFrame) -> pd.DataFrame:
        return pd.concat([cells.drop(columns=self._words), self.reader(cells[self._words])], axis=1)

    def _audited(
        self, table: pd.DataFrame, counts: np.ndarray, chunks: Iterable[Chunk], clusters: np.ndarray | None = None
    ) -> AuditedRows:
        """`table` has one row for each profile."""
        by = None
        if self.periods:
            by = table[self.periods.column]
            remedy = f"If {self.periods.column!r} holds dates, cut them with --period month, quarter or year."
            limits.check_limit(by.nunique(), limits.PERIODS, "periods", remedy)
            if not self.periods.period:
                by = by.astype(object)  # as words, whose categories' order means nothing
        return AuditedRows(
            truth=table[self.source.label] if self.source.label else None,
            predicted=table[self.prediction] if self.prediction else None,
            attributes=self.source.attributes(table),
            by=by,
            counts=counts,
            chunks=chunks,
            score_columns=[self.score] if self.score else [],
            clusters=clusters,
        )


class _Profiles:
    """The profiles that have been met, in that order."""

    def __init__(self, words: list[str]) -> None:
        self.examples: list[pd.DataFrame] = []
        """The first row of each."""
        self.counts = np.zeros(0)
        self._numbers: dict[tuple[object, ...], int] = {}
        self._cells: dict[str, set[object]] = {name: set() for name in words}

    def add(self, table: pd.DataFrame, keys: list[pd.Series], rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's profile among those of this table, and each of those among all."""
        own_profile = _joint_codes(keys)
        first_rows = examples_of(own_profile)
        cells = [key.iloc[first_rows].to_numpy(object, na_value=None) for key in keys]
        for (name, seen), own_cells in zip(self._cells.items(), cells):
            seen.update(own_cells)
            limits.check_limit(
                len(seen),
                _MOST_WORDS,
                f"different values in {name!r}",
                "Pass scores as --score, and cut a numeric group with --bins, dates with --period and a label with "
                "--label-threshold. For a regression, pass --task regression.",
            )
        earlier = len(self._numbers)
        known = np.array([self._numbers.setdefault(key, len(self._numbers)) for key in zip(*cells)], dtype=np.int32)
        if len(self._numbers) > earlier:
            self.examples.append(table.iloc[first_rows[known >= earlier]])
            self.counts = np.pad(self.counts, (0, len(self._numbers) - earlier))
        np.add.at(self.counts, known, np.bincount(own_profile, rows))
        return own_profile, known


def _joint_codes(keys: list[pd.Series]) -> np.ndarray:
    """A code for each combination of the keys, in the order in which they first come."""
    joint, combinations = np.zeros(len(keys[0]), dtype=np.int64), 1
    for key in keys:
        codes, values = pd.factorize(key)
        if combinations * (len(values) + 1) > _LARGEST_CODE:
            joint, found = pd.factorize(joint)
            combinations = len(found)
        joint = joint * (len(values) + 1) + (codes + 1)
        combinations *= len(values) + 1
    return pd.factorize(joint)[0]


def _summed(weights: RowWeights, profile: np.ndarray) -> RowWeights:
    """Rows that have no numbers of their own are all alike within a profile."""
    rows = np.bincount(profile, weights.rows)
    if weights.are_counts:
        return RowWeights(rows, rows, rows)
    return RowWeights(rows, np.bincount(profile, weights.weight), np.bincount(profile, weights.square))


def _drained(tables: list[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Each is let go as it is handed on."""
    while tables:
        yield tables.pop(0)
