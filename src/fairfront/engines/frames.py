"""A user's frame, or a file's batches, and the one kind of query that an audit sends them."""

import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add
from typing import Any, Literal, NamedTuple, TypeAlias

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from fairfront.core.class_labels import dataset_table
from fairfront.core.types import TableLike
from fairfront.errors import InputError, listing, suggestion
from fairfront.io.tables.arrow_types import in_usual_types, without_dictionary
from fairfront.optional import is_instance

Query: TypeAlias = nw.LazyFrame[Any]
Native: TypeAlias = Any
"""A frame of the engine's own type."""
MOST_CELLS = 2_000_000
"""An aggregate of more lines than this would take gigabytes once it is in Python."""
ROWS = "rows"
"""The column of an aggregate that counts each cell's lines."""
_PATTERN = r"\*|\^.*\$"
_SPARK_PATTERN = _PATTERN + "|.*[.`].*"
_LARGEST_EXACT = 2**53
"""Of the integers that a float holds."""
_THREADS = 2
"""With the one that reads, they keep a few cores busy. Each more would hold another batch."""
_BATCHES_AT_ONCE = 16
"""So many batches' aggregates are kept before they are merged."""


class Reduced(NamedTuple):
    of: nw.Expr
    how: Literal["sum", "min", "max"] = "sum"


@dataclass(frozen=True)
class Frame:
    """Rows that stay in their engine."""

    query: Query

    @classmethod
    def of(cls, data: TableLike, argument: str = "data", groups: Collection[str] = ()) -> "Frame":
        if is_instance(data, "datasets", "Dataset"):
            data = dataset_table(data, groups)
        frame = nw.from_native(in_usual_types(data) if isinstance(data, pa.Table) else data, pass_through=True)
        if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
            raise InputError(
                f"{argument} must be a frame of pandas, Polars, Arrow, DuckDB, PySpark, Dask or Ibis, and it is a "
                f"{type(data).__name__}. For a file, pass polars.scan_parquet(path) or the like."
            )
        return cls(frame.lazy())

    @property
    def engine(self) -> str:
        return str(self.query.implementation.value).partition("[")[0]

    @cached_property
    def schema(self) -> nw.Schema:
        return self.query.collect_schema()

    def require(self, names: Sequence[str], features: Collection[str] = ()) -> None:
        """Of these names, only the `features` may hold lists, which a model may read or ignore."""
        if absent := [name for name in dict.fromkeys(names) if name not in self.schema]:
            raise InputError(f"The frame has no column {listing(absent)}. {suggestion(absent[0], list(self.schema))}")
        if nested := [name for name in names if name not in features and self.schema[name].is_nested()]:
            raise InputError(
                f"The column {nested[0]!r} holds several values in a cell. Give each a column of its own: one for each "
                "head's label, or one of 0 and 1 for each group in ff.Memberships."
            )
        pattern = _SPARK_PATTERN if self.engine == "pyspark" else _PATTERN
        if misread := [name for name in names if re.fullmatch(pattern, name)]:
            raise InputError(f"An engine would read {listing(misread)} as a pattern or a path. Rename that column.")

    def holds_numbers(self, name: str) -> bool:
        return bool(self.schema[name].is_numeric() or self.schema[name] == nw.Boolean)

    def number(self, name: str, unknown: Sequence[float] = ()) -> nw.Expr:
        """The column in float64, with null for NaN. Engines disagree on whether NaN is above or below a number."""
        if not self.holds_numbers(name):
            raise InputError(f"The column {name!r} must hold numbers, and its type is {self.schema[name]}. Cast it.")
        number = nw.col(name)
        if self.schema[name] == nw.Decimal and self.engine in ("pyarrow", "dask"):
            number = number.cast(nw.String)  # Arrow's own cast makes 0.30000000000000004 of 0.3
        number = number.cast(nw.Float64)
        if self.schema[name].is_float():
            number = self.without_nan(number)
        if len(unknown):
            number = nw.when(~number.is_in([self.as_stored(name, value) for value in unknown])).then(number)
        return number

    def without_nan(self, floats: nw.Expr) -> nw.Expr:
        """With null for NaN.

        DuckDB takes a Parquet file's finite bounds to mean that it has no NaN. A sum with infinity has no such bounds.
        """
        if self.engine not in ("duckdb", "ibis"):
            return floats.fill_nan(None)
        return nw.when(~(floats.abs() + np.inf).is_nan()).then(floats)

    def as_stored(self, name: str, number: float) -> float:
        """The number as the column would hold it, so that a float32 cell of 0.3 ties with 0.3."""
        with np.errstate(over="ignore"):
            return float(np.float32(number)) if self.schema[name] == nw.Float32 else float(number)

    def side(self, name: str, edges: Sequence[float], unknown: Sequence[float] = ()) -> nw.Expr:
        """How many edges a number has reached; or -1 for a gap, and less for each of the `unknown` numbers."""
        number = self.number(name)
        side = reduce(add, [flag(number >= self.as_stored(name, edge)) for edge in edges])
        for place, value in enumerate(unknown):
            side = nw.when(number == self.as_stored(name, value)).then(-2 - place).otherwise(side)
        return nw.when(number.is_null()).then(-1).otherwise(side)

    def is_blank(self, name: str) -> nw.Expr:
        if self.schema[name].is_float():
            return self.number(name).is_null()
        if self.schema[name] in (nw.String, nw.Categorical, nw.Enum):
            return nw.col(name).cast(nw.String).fill_null("").str.strip_chars() == ""
        return nw.col(name).is_null()

    def with_columns(self, columns: Mapping[str, nw.Expr]) -> "Frame":
        """An eager engine computes these once, however often they are used."""
        return Frame(self.query.with_columns(**columns) if columns else self.query)

    def only(self, names: Sequence[str]) -> "Frame":
        return Frame(self.query.select(*names))

    def fetch(self, names: Iterable[str], most_rows: int) -> pd.DataFrame:
        """Some columns of at most so many rows."""
        return collected(self.query.select(*dict.fromkeys(names)).head(most_rows))

    def aggregate(self, keys: Mapping[str, nw.Expr], reduced: Mapping[str, Reduced]) -> pd.DataFrame:
        """One line for each combination of the keys, with `ROWS` and the `reduced` columns."""
        return bounded(grouped(self.query, keys, reduced))


@dataclass(frozen=True)
class Batches(Frame):
    """Arrow tables that are aggregated one at a time. `query` is of the first."""

    read: Callable[[Sequence[str]], Iterable[pa.Table]]
    """It is given the columns that are needed, once for each aggregate."""
    names: Sequence[str]
    added: Mapping[str, nw.Expr] = field(default_factory=dict)

    def with_columns(self, columns: Mapping[str, nw.Expr]) -> "Batches":
        return replace(self, query=super().with_columns(columns).query, added={**self.added, **columns})

    def only(self, names: Sequence[str]) -> "Batches":
        return replace(self, query=super().only(names).query, names=names)

    def aggregate(self, keys: Mapping[str, nw.Expr], reduced: Mapping[str, Reduced]) -> pd.DataFrame:
        of_parts = {name: Reduced(nw.col(name), own.how) for name, own in reduced.items()}

        def merged(parts: list[pa.Table]) -> pa.Table:
            whole = nw.from_native(pa.concat_tables(parts, promote_options="permissive"))
            sums = [getattr(own.of, own.how)() for own in of_parts.values()] + [nw.col(ROWS).sum()]
            table = (whole.group_by(*keys).agg(*sums) if keys else whole.select(*sums)).to_arrow()
            _check_cells(len(table))
            return table

        def of_batch(table: pa.Table) -> pa.Table:
            query = Frame.of(table).with_columns(self.added).query
            part = grouped(query, keys, reduced).collect().to_arrow()
            return part.cast(pa.schema(map(without_dictionary, part.schema)))

        parts: list[pa.Table] = []
        for part in _side_by_side(of_batch, self.read(self.names)):
            parts.append(part)
            if len(parts) == _BATCHES_AT_ONCE:
                parts = [merged(parts)]
        return collected(Frame.of(merged(parts)).query)


def _side_by_side(work: Callable[[pa.Table], pa.Table], tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """In order, and with only a few tables read ahead."""
    with ThreadPoolExecutor(_THREADS) as pool:
        running: deque[Future[pa.Table]] = deque()
        for table in tables:
            running.append(pool.submit(work, table))
            if len(running) > _THREADS:
                yield running.popleft().result()
        yield from (each.result() for each in running)


def flag(condition: nw.Expr) -> nw.Expr:
    """1 where it holds, and 0 where it fails or is null."""
    return nw.when(condition).then(1).otherwise(0)


def grouped(query: Query, keys: Mapping[str, nw.Expr], reduced: Mapping[str, Reduced]) -> Query:
    """Every test is made in a projection, as DuckDB's filters can miss the NaNs of a Parquet file."""
    projected = query.select(**keys, **{name: own.of for name, own in reduced.items()})
    sums = [nw.len().alias(ROWS), *(getattr(nw.col(name), own.how)() for name, own in reduced.items())]
    return projected.group_by(*keys).agg(*sums) if keys else projected.select(*sums)


def collected(query: Query) -> pd.DataFrame:
    frame = query.collect()
    table: pd.DataFrame = frame.to_pandas().reset_index(drop=True)
    for name, dtype in frame.schema.items():  # a null turns integers into floats, in which large ids would merge
        if dtype.is_integer() and table[name].dtype.kind == "f" and table[name].abs().max() >= _LARGEST_EXACT:
            table[name] = pd.Series(frame[name].to_list(), dtype=object)
    return table


def bounded(query: Query) -> pd.DataFrame:
    table = collected(query.head(MOST_CELLS + 1))
    _check_cells(len(table))
    return table


def _check_cells(count: int) -> None:
    if count > MOST_CELLS:
        raise InputError(
            f"The labels, decisions, groups and periods have over {MOST_CELLS:,} combinations, with the bins of any "
            "scores. Pass scores as y_score (--score), and cut a numeric group with bins=, dates with period= and a "
            'label with label_threshold=. For a regression, pass task="regression".'
        )
