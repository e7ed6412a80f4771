"""A pandas table as a frame of each engine. FAIRFRONT_ENGINES lists those that the tests use."""

import atexit
import os
import sys
from functools import cache
from itertools import count
from pathlib import Path
from tempfile import mkdtemp

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

ENGINES = os.environ.get("FAIRFRONT_ENGINES", "polars,duckdb,arrow").split(",")
ZONE = "America/New_York"
"""That of each connection, so that a date read in it differs from that of UTC."""
_NUMBERS = count()


def as_arrow(table):
    """Half of a float column's gaps become NaN, and the others null, since engines treat the two differently."""
    columns = {}
    for name, column in table.items():
        columns[name] = pa.array(column, from_pandas=True)
        if column.dtype.kind == "f":
            is_null = column.isna().to_numpy() & (pd.RangeIndex(len(column)) % 2 == 0)
            columns[name] = pa.array(column.to_numpy(), mask=is_null)
    return pa.table(columns)


@cache
def _folder():
    return Path(mkdtemp())


@cache
def spark():
    """Two executors, each in a process of its own."""
    import pyspark
    from pyspark.sql import SparkSession

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_HOME": pyspark.__path__[0], "SPARK_SCALA_VERSION": "2.13"}
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_WORKER_DIR": str(_folder())}
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "4",
        "spark.sql.session.timeZone": ZONE,
        "spark.sql.warehouse.dir": str(_folder()),
    }
    session = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()
    atexit.register(session.stop)
    return session


def as_frame(table, engine):
    arrow = as_arrow(table)
    if engine == "arrow":
        return arrow
    path = str(_folder() / f"{next(_NUMBERS)}.parquet")
    pyarrow.parquet.write_table(arrow, path, row_group_size=max(len(table) // 3, 1), coerce_timestamps="us")
    if engine == "spark":
        return spark().read.parquet(path).repartition(2)
    module = __import__(engine)
    if engine == "polars":
        return module.scan_parquet(path)
    if engine == "dask":
        import dask.dataframe

        return dask.dataframe.read_parquet(path, split_row_groups=True)
    if engine == "ibis":
        module.get_backend().raw_sql(f"SET TimeZone = '{ZONE}'")
        return module.read_parquet(path)
    module.execute(f"SET TimeZone = '{ZONE}'")
    return module.read_parquet(path)
