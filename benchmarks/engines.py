"""An audit in an engine, against that engine's own hand-written GROUP BY. Each runs in a process of its own."""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

import fairfront as ff

ROWS_AT_ONCE = 1_000_000
BINS = 4_096
REPEATS = 3
JOBS = {
    "decisions": {"y_pred": "approved"},
    "scores": {"y_score": "score"},
    "clusters": {"y_pred": "approved", "clusters": "branch"},
}
QUERIES = {
    "decisions": "SELECT race, repaid, approved, count(*) FROM decisions GROUP BY 1, 2, 3",
    "scores": f"""SELECT race, repaid, score > 0.5 AS approved, floor(score * {BINS}) AS bin,
        count(*) AS n, sum(score) AS total, sum(score * score) AS squares FROM decisions GROUP BY 1, 2, 3, 4""",
    "clusters": """SELECT race, repaid, sum(n) AS n, sum(a) AS a,
        sum(n * n) AS nn, sum(n * a) AS na, sum(a * a) AS aa FROM (
        SELECT branch, race, repaid, CAST(count(*) AS DOUBLE) AS n, CAST(sum(approved) AS DOUBLE) AS a
        FROM decisions GROUP BY 1, 2, 3) AS branches GROUP BY 1, 2""",
}


def write_decisions(path, rows):
    random, races = np.random.default_rng(0), pa.array(["asian", "black", "hispanic", "white"])
    writer = None
    for _ in range(rows // ROWS_AT_ONCE):
        race = random.choice(4, ROWS_AT_ONCE, p=[0.06, 0.13, 0.19, 0.62])
        score = random.beta(2 + 0.1 * race, 2)
        columns = {"race": races.take(race), "score": score, "branch": random.integers(10_000, size=ROWS_AT_ONCE)}
        flags = {"repaid": random.random(ROWS_AT_ONCE) < score, "approved": score > 0.5}
        table = pa.table(columns | {name: own.astype(np.int32) for name, own in flags.items()})
        writer = writer or parquet.ParquetWriter(path, table.schema)
        writer.write_table(table)
    writer.close()


def frame_and_sql(engine, path):
    if engine == "duckdb":
        import duckdb

        frame = duckdb.read_parquet(path)
        return frame, lambda query: frame.query("decisions", query).df()
    if engine == "polars":
        import polars

        frame = polars.scan_parquet(path)
        return frame, lambda query: polars.SQLContext(decisions=frame).execute(query).collect().to_pandas()
    from pyspark.sql import SparkSession

    settings = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false", "spark.driver.memory": "4g"}
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    frame = session.read.parquet(path)
    frame.createOrReplaceTempView("decisions")
    return frame, lambda query: session.sql(query).toArrow()


def least_seconds(call):
    def once():
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return min(once() for _ in range(REPEATS))


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def measure(engine, job, path):
    frame, run_sql = frame_and_sql(engine, path)
    own = least_seconds(lambda: run_sql(QUERIES[job]))
    own_peak = peak_megabytes()
    ours = least_seconds(lambda: ff.audit("repaid", data=frame, sensitive_features="race", **JOBS[job]))
    line = {"GROUP BY": own, "audit": ours, "ratio": ours / own, "peak MB": own_peak, "with audit": peak_megabytes()}
    print(f"{engine:7}{job:10}", pd.Series(line).round(2).to_dict(), flush=True)


def command_seconds(path, *options):
    words = [sys.executable, "-m", "fairfront", "audit", path, "--label", "repaid", "--group", "race", *options]
    return least_seconds(lambda: subprocess.run(words, check=True, capture_output=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000_000)
    parser.add_argument("--engines", nargs="+", default=["duckdb", "polars", "spark", "command"])
    parser.add_argument("--jobs", nargs="+", default=list(JOBS))
    parser.add_argument("--file", help="keeps the table here, or reads it from here")
    parser.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        sys.exit(measure(*arguments.engines, *arguments.jobs, arguments.file))
    with TemporaryDirectory() as folder:
        path = arguments.file or f"{folder}/decisions.parquet"
        if not Path(path).exists():
            write_decisions(path, arguments.rows)
        for engine in arguments.engines:
            if engine == "command":
                for options in (["--prediction", "approved"], ["--score", "score"]):
                    print("fairfront audit", *options, round(command_seconds(path, *options), 2), flush=True)
                continue
            for job in arguments.jobs:
                words = ["--measure", "--engines", engine, "--jobs", job, "--file", path]
                subprocess.run([sys.executable, "-m", "benchmarks.engines", *words], check=True)
