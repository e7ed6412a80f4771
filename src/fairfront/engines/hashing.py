"""A number from 0 to 1 for each row, by a hash. narwhals has none, so each engine has its own."""

from collections.abc import Callable

import narwhals as nw
import numpy as np
import pandas as pd

from fairfront.engines.frames import Frame, Native, Query
from fairfront.errors import InputError

_STEPS = 2**52
_UNIT = "fairfront_unit"
"""The column that is hashed, if it is not the rows' numbers."""


def with_uniform(query: Query, name: str, of: nw.Expr | None, seed: int) -> Query:
    """Rows get the same number if `of` is the same. Without it, each has its own."""
    engine = Frame(query).engine
    if engine not in _HASHES:
        raise InputError(f"Rows cannot be sampled in {engine}. Draw a sample yourself, and pass it as a pandas frame.")
    if of is not None:
        query = query.with_columns(of.alias(_UNIT))
    hashed = nw.from_native(_HASHES[engine](query.to_native(), name, of is not None, seed)).lazy()
    return hashed.with_columns(nw.col(name).cast(nw.Float64) / _STEPS)


def _polars(frame: Native, name: str, has_unit: bool, seed: int) -> Native:
    import polars

    numbered = frame.with_row_index(name)
    return numbered.with_columns((polars.col(_UNIT if has_unit else name).hash(seed) % _STEPS).alias(name))


def _duckdb(frame: Native, name: str, has_unit: bool, seed: int) -> Native:
    unit = _UNIT if has_unit else "row_number() OVER ()"
    return frame.project(f"*, hash(xor(hash({unit}), {seed}::UBIGINT)) % {_STEPS} AS {name}")


def _spark(frame: Native, name: str, has_unit: bool, seed: int) -> Native:
    from pyspark.sql import functions

    unit = functions.col(_UNIT) if has_unit else functions.monotonically_increasing_id()
    return frame.withColumn(name, functions.pmod(functions.xxhash64(unit, functions.lit(seed)), _STEPS))


def _ibis(frame: Native, name: str, has_unit: bool, seed: int) -> Native:
    import ibis

    unit = frame[_UNIT] if has_unit else ibis.row_number()
    return frame.mutate(**{name: ((unit.cast("string") + f" {seed}").hash() % _STEPS).abs()})


def _dask(frame: Native, name: str, has_unit: bool, seed: int) -> Native:
    def of_partition(part: pd.DataFrame, partition_info: dict[str, int] | None = None) -> pd.DataFrame:
        first = (partition_info or {}).get("number", 0) << 40
        part = part.set_axis(first + np.arange(len(part)))  # a window needs an index that does not repeat
        return part.assign(**{name: _hashed(part[_UNIT] if has_unit else part.index.to_series(), seed)})

    return frame.map_partitions(of_partition, clear_divisions=True)


def _arrow(frame: Native, name: str, has_unit: bool, seed: int) -> Native:
    unit = frame[_UNIT].to_pandas() if has_unit else pd.Series(np.arange(len(frame)))
    return frame.append_column(name, [_hashed(unit, seed)])


def _hashed(unit: pd.Series, seed: int) -> np.ndarray:
    hashes = pd.util.hash_pandas_object(unit, index=False).to_numpy()
    return (pd.util.hash_array(hashes ^ np.uint64(seed)) % _STEPS).astype(np.int64)


_HASHES: dict[str, Callable[[Native, str, bool, int], Native]] = {
    "polars": _polars,
    "duckdb": _duckdb,
    "pyspark": _spark,
    "ibis": _ibis,
    "dask": _dask,
    "pyarrow": _arrow,
}
