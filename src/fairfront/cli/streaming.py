"""A file of predictions as the rows of an audit, in memory that stops growing with the file.

A large file is summed a batch at a time, by the query that an engine would be sent. Its words are read afterwards, from
one line for each cell.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from fairfront.auditing.periods import check_period_count, cut_dates, periods_of
from fairfront.auditing.predictions import AuditedRows, Chunk, LabelOptions
from fairfront.cli.labelled_file import LabelledFile
from fairfront.core.columns import as_counts, as_numbers, as_weights, cluster_codes
from fairfront.core.grouping import shares_of_persons
from fairfront.core.summing import RowWeights
from fairfront.engines.cells import audited_cells
from fairfront.engines.frames import Batches, Frame
from fairfront.engines.plan import AuditColumns, QueryPlan
from fairfront.io.spool import Spool
from fairfront.io.tables.numbers import CELLS
from fairfront.io.tables.values import Interpreter

ROWS_IN_MEMORY = 1_000_000
"""A file of up to this many rows is held whole."""
_LEAST_LINES = 10_000
"""So many tell which of two spellings is commoner, unless they are about as common."""
Read: TypeAlias = Callable[[Sequence[str]], Iterable[pa.Table]]


class Periods(NamedTuple):
    """`--by`."""

    column: str
    period: str | None
    """What the column's dates are cut into. Without it, its values are the periods."""


@dataclass(frozen=True)
class _RowOrder:
    """The order in which a file's rows have their periods, which the cells do not keep."""

    column: str
    by_batch: dict[int, list[object]] = field(default_factory=dict)
    """Each batch's values as they first come, and once more if their rows do not stand together."""

    def watching(self, read: Read) -> Read:
        def watched(names: Sequence[str]) -> Iterator[pa.Table]:
            for place, table in enumerate(read(names)):
                if self.column in names and place not in self.by_batch:
                    codes, values = pd.factorize(table[self.column].to_pandas())
                    are_in_blocks = np.count_nonzero(np.diff(codes)) < len(values)
                    check_period_count(len(values))
                    self.by_batch[place] = list(values) * (1 if are_in_blocks else 2)
                yield table

        return watched

    def applied(self, cells: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
        """`table`, which is the `cells` as they were read, with its periods as ordered categories."""
        own = table[self.column].astype(object)
        read_as = dict(zip(cells[self.column], own))
        in_turn = pd.Series([read_as[value] for values in self.by_batch.values() for value in values], dtype=object)
        codes, names = periods_of(in_turn, in_row_order=True)
        code_of = dict(zip(in_turn, codes))
        periods = pd.Categorical.from_codes(own.map(code_of).fillna(-1).astype(int), names, ordered=True)
        return table.assign(**{self.column: periods})


@dataclass(frozen=True)
class PredictionFile:
    """A file, and the columns of one model's audit."""

    source: LabelledFile
    reader: Interpreter
    prediction: str | None
    score: str | None
    """A column of scores, or of predicted numbers."""
    counts: str | None
    periods: Periods | None
    options: LabelOptions
    needs_cutoffs: bool

    def rows(self) -> AuditedRows:
        tables = self._tables()
        first_tables, rows = [], 0
        for table in tables:
            first_tables.append(table)
            rows += len(table)
            if rows > ROWS_IN_MEMORY and not self.source.cluster:  # a cluster's rows must be summed together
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
        names = [self.score, self.counts, self._number_label, cut_label, self._dates, *source.numeric]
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
            yield pd.concat([cells[words], numbers], axis=1)

    def _with_words_read(self, cells: pd.DataFrame) -> pd.DataFrame:
        return pd.concat([cells.drop(columns=self._words), self.reader(cells[self._words])], axis=1)

    def _in_memory(self, cells: pd.DataFrame) -> AuditedRows:
        source, table = self.source, self._with_words_read(cells)
        clusters = cluster_codes(table[source.cluster]) if source.cluster else None
        weights = RowWeights.of(as_weights(table[source.weight] if source.weight else None, len(table)), clusters)
        if self.counts:
            weights = weights.times(as_counts(table[self.counts], table.get(source.cluster)))
        scores = as_numbers(table[self.score], "--score", self.options.score_edges)[:, None] if self.score else None
        true_numbers = as_numbers(table[self._number_label], "--label") if self._number_label else None
        by = None
        if self.periods:
            by = table[self.periods.column]
            # As words, the categories' order means nothing.
            by = cut_dates(by, self.periods.period) if self.periods.period else by.astype(object)
        return AuditedRows(
            truth=table[source.label] if source.label else None,
            predicted=table[self.prediction] if self.prediction else None,
            attributes=source.attributes(table),
            by=by,
            chunk=Chunk(None, weights, scores, true_numbers),
            score_columns=[self.score] if self.score else [],
            persons=shares_of_persons(weights.rows, clusters),
        )

    def _streamed(self, tables: Iterator[pd.DataFrame]) -> AuditedRows:
        source = self.source
        tables = map(self._with_one_type_of_words, tables)
        first = next(tables)
        word_types = first.dtypes[self._words]
        read = source.file.batches if self._is_stored_as_read else self._passes_over(chain([first], tables))
        by = self.periods.column if self.periods else None
        order = _RowOrder(by) if by is not None and by in self._words else None
        if order is not None:
            read = order.watching(read)
        frame = Batches(Frame.of(self._as_arrow(first)).query, read, list(first.columns))

        columns = AuditColumns(
            source.asked.named_attributes,
            label=source.label,
            decision=self.prediction,
            scores={self.score: self.score} if self.score else {},
            weight=source.weight,
            counts=self.counts,
            by=by,
            period=self.periods.period if self.periods else None,
        )

        def interpret(cells: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
            # A value is named by its commonest spelling, so cells are read about as often as their rows are there.
            repeats = np.rint(rows / (rows.sum() or 1) * max(len(cells), _LEAST_LINES)).astype(int)
            lines = pd.concat([cells, cells.loc[cells.index.repeat(repeats)]], ignore_index=True)
            table = self._with_words_read(lines.astype(word_types))[: len(cells)]
            for name, spellings in self.reader.spellings.items():
                if spellings.respelt[name]:  # the reader saw one line for each cell, and its note counts rows
                    respelt = table[name].notna() & (cells[name].astype(str).str.strip() != table[name].astype(str))
                    spellings.respelt[name] = int(rows @ respelt.to_numpy())
            return table if order is None else order.applied(cells, table)

        return audited_cells(QueryPlan(frame, columns, self.options, source.grouping), self.needs_cutoffs, interpret)

    @property
    def _is_stored_as_read(self) -> bool:
        """Whether the file's own cells can be summed: no row is left out, and no number needs to be interpreted."""
        types = {name: self.source.file.stored_type(name) for name in (*self._words, *self._numeric)}
        if self.source.names.drop_label or None in types.values():
            return False
        if self._numeric and self.source.reading.missing:
            return False
        plain = (pa.types.is_integer, pa.types.is_floating)
        of_words = (*plain, pa.types.is_boolean, pa.types.is_string, pa.types.is_large_string)
        tests = dict.fromkeys(self._words, of_words) | dict.fromkeys(self._numeric, plain)
        if self._dates:
            tests[self._dates] = (pa.types.is_timestamp, pa.types.is_date)
        return all(any(test(types[name]) for test in own) for name, own in tests.items())

    def _passes_over(self, tables: Iterable[pd.DataFrame]) -> Read:
        """Scores take several passes, so they are kept as they were read."""
        batches = map(self._as_arrow, tables)
        if not self.score:
            return lambda _: batches
        spool: Spool[pa.Table] = Spool()
        for batch in batches:
            spool.append(batch)
        return lambda _: spool

    def _with_one_type_of_words(self, table: pd.DataFrame) -> pd.DataFrame:
        """Outside Parquet, a column may have another type in each chunk."""
        if self.source.file.has_schema:
            return table
        flags = [name for name in self._numeric if pd.api.types.is_bool_dtype(table[name])]
        return table.astype(dict.fromkeys(flags, float) | dict.fromkeys(self._words, CELLS))

    def _as_arrow(self, table: pd.DataFrame) -> pa.Table:
        return pa.Table.from_pandas(table, preserve_index=False, nthreads=1).replace_schema_metadata()


def _drained(tables: list[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Each is let go as it is handed on."""
    while tables:
        yield tables.pop(0)
