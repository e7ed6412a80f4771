"""The public tables that the benchmarks use. docs/benchmarks.md says where to get them."""

import argparse
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairfront.data.demo import load_adult
from fairfront.data.encoding import TableEncoder

HATEXPLAIN_GROUPS = ["African", "Arab", "Asian", "Caucasian", "Hispanic"]
RESULTS = Path(__file__).parent / "results"


class Part(NamedTuple):
    """Features, labels and groups: what `validation=` takes."""

    X: object
    y: np.ndarray
    s: object


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--data", type=Path, required=True, help="the folder that holds the tables")
    return arguments


def _part(table, label, group, drop=()):
    X = table.drop(columns=[group, *drop]).reset_index(drop=True)
    words = X.select_dtypes(exclude="number").columns
    return Part(X.astype(dict.fromkeys(words, "category")), np.asarray(label, dtype=int), table[group].to_numpy())


@cache
def load(folder, name):
    """One task, with the group column left out of the features."""
    if name == "adult":
        table = load_adult()
        return _part(table, table.income == ">50K", "sex", ["income"])
    if name == "coverage":
        table = pd.read_parquet(folder / "acs/public_coverage.parquet").query("RAC1P in (1, 2)")
        return _part(table, table.PUBCOV, "RAC1P", ["PUBCOV"])
    if name == "income-sex":
        table = pd.read_parquet(folder / "acs/income.parquet")
        return _part(table, table.PINCP, "SEX", ["PINCP"])
    if name == "income-race":
        table = pd.read_parquet(folder / "acs/income.parquet").query("RAC1P in (1, 2, 6, 8)")
        return _part(table, table.PINCP, "RAC1P", ["PINCP"])
    if name == "bank":
        table = pd.read_csv(folder / "bank/bank-full.csv.gz", sep=";")
        return _part(table, table.y == "yes", "marital", ["y"])
    if name == "diabetes":
        table = pd.read_csv(
            folder / "diabetes/diabetic_data.csv.gz", na_values="?", keep_default_na=False, low_memory=False
        )
        table = table[table.race.isin(["Caucasian", "AfricanAmerican", "Hispanic"])]
        return _part(table, table.readmitted != "NO", "race", ["readmitted", "encounter_id", "patient_nbr"])
    if name in ("hours", "schooling"):
        column, group = ("WKHP", "SEX") if name == "hours" else ("SCHL", "RAC1P")
        table = pd.read_parquet(folder / "acs/income.parquet")
        table = table if name == "hours" else table.query("RAC1P in (1, 2, 6, 8)")
        return _part(table, table[column], group, [column, "PINCP"])
    if name == "adult-hours":
        table = load_adult()
        return _part(table, table.hours_per_week, "sex", ["hours_per_week", "income"])
    if name == "bank-age":
        table = pd.read_csv(folder / "bank/bank-full.csv.gz", sep=";")
        return _part(table, table.age, "marital", ["age", "y"])
    if name == "hatexplain":
        table = pd.read_csv(folder / "hatexplain/posts.csv.gz")
        table = table[table.race.isin(HATEXPLAIN_GROUPS)]
        return Part(table.text.to_numpy(), table.hate.to_numpy(dtype=int), table.race.to_numpy())
    raise KeyError(name)


def take(part, rows):
    return Part(*(getattr(values, "iloc", values)[rows] for values in part))


def split(part, seed, develop=False, sizes=(60_000, 30_000, 120_000)):
    """Training, validation and test rows. A smaller table is cut 50/25/25.

    Test rows come from a pool that is the same for every seed. `develop` stays outside that pool:
    use it to try settings, so that reported figures come from rows that chose nothing.
    """
    rows = len(part.y)
    large = rows >= 1.7 * sum(sizes)
    pool, rest = np.split(np.random.default_rng(0).permutation(rows), [int(rows * (0.42 if large else 0.25))])
    random = np.random.default_rng(seed)
    pool, rest = random.permutation(pool), random.permutation(rest)
    if develop:
        pool, rest = np.split(rest, [sizes[2] if large else len(rest) // 4])
    cut = sizes[0] if large else len(rest) * 2 // 3
    return [take(part, piece) for piece in (rest[:cut], rest[cut:][: sizes[1]], pool[: sizes[2]])]


def encoded(parts):
    """The parts with standardised, one-hot features, fitted on the first."""
    encoder = TableEncoder.fit(parts[0].X, "dense")
    return [part._replace(X=encoder(part.X)) for part in parts]
