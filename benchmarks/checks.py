"""Each check's false alarms on honest tables and models, and its catches on faulty ones."""

import argparse
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import fairfront as ff
from benchmarks import setups
from benchmarks.measures import show
from benchmarks.single_checks import TRIALS
from fairfront.core.findings import Check, Doubt
from fairfront.core.grouping import Grouping
from fairfront.data.roles import Reading, assign_roles

BATCH_ROWS = 40
"""Just enough rows for `predict` to judge their columns."""
_COLUMNS_TRIED = 6


class Outcome(NamedTuple):
    asked: set
    """The checks that asked a question."""
    noted: set
    lost_columns: list
    lost_rows: int
    refused_batches: list


def _arguments(setup):
    later = np.zeros(len(setup.X), dtype=bool) if setup.later is None else setup.later
    validation = None if setup.later is None else ff.Rows(*setup.rows(later))
    return ff.Rows(*setup.rows(~later)), validation


def _noted(setup):
    """The checks that had anything to say of the rows, if they asked nothing."""
    reading = Reading("demographic_parity", Grouping(**setup.options))
    try:
        roles = assign_roles(*_arguments(setup), None, reading, seed=0, own_model=setup.fit is not None)
    except Doubt:
        return set()
    return {finding.check for finding in roles.findings}


def _front(setup, **answers):
    training, validation = _arguments(setup)
    arguments = {**training._asdict(), "validation": validation, "constraints": "demographic_parity", **setup.options}
    if setup.fit is None:
        return ff.train(**arguments, **answers)
    return ff.repair(setup.fit(setup), **arguments, **answers, points=3)


def _answered(setup):
    """The front, and the checks that asked. All questions get their first way out, in one step."""
    try:
        return _front(setup), set()
    except Doubt as doubt:
        answers = {}
        for question in doubt.questions:
            answers.setdefault(question.ways_out[0].option, []).extend(question.ways_out[0].values)
        return _front(setup, **answers), {question.check for question in doubt.questions}


def _refused_batches(point, X):
    """The ends of the table's own rows, in the order of each column and of the rarity of its values."""
    refused = []
    for name in X.columns[-_COLUMNS_TRIED:]:
        rarity = X.groupby(name, dropna=False, observed=True)[name].transform("size")
        for order in (np.argsort(pd.factorize(X[name], sort=True)[0], kind="stable"), np.argsort(rarity.to_numpy())):
            for rows in (order[:BATCH_ROWS], order[-BATCH_ROWS:]):
                try:
                    point.predict(X.iloc[rows])
                except ff.InputError:
                    refused.append(name)
    return refused


def outcome(setup):
    with warnings.catch_warnings(action="ignore"):
        front, asked = _answered(setup)
        noted = _noted(setup)
    lost = [name for name, how in front.record.columns.items() if "not used" in how or "no correction" in how]
    return Outcome(
        asked=asked,
        noted=noted,
        lost_columns=[name for name in lost if name not in setup.useless],
        lost_rows=len(setup.X) - sum(sizes[-1] for sizes in front.record.rows.values()),
        refused_batches=_refused_batches(front[-1], setup.X),
    )


def main(folder, seed):
    honest = setups.honest(seed, folder)
    trials = []
    for name, setup in honest.items():
        found = outcome(setup)
        found = found._replace(noted=found.noted - set(setup.expected))
        if any(found):
            print(f"Honest, {name}: {found}", flush=True)
        doubted = found.asked | found.noted | ({Check.CHANGED_COLUMN} if found.refused_batches else set())
        trials += [(check, False, check in doubted) for check in Check if check not in TRIALS or check in doubted]
    for check, faults in setups.faulty(seed).items():
        for name, setup in faults.items():
            found = outcome(setup)
            is_caught = check in found.asked | found.noted
            trials.append((check, True, is_caught))
            if not is_caught:
                print(f"Missed by {check.name}: {name}", flush=True)
    for check, run in TRIALS.items():
        trials += [(check, *trial) for trial in run(np.random.default_rng(seed))]

    table = pd.DataFrame(trials, columns=["check", "is fault", "doubted"])
    counts = (
        table.groupby([table.check.map(lambda check: check.name), "is fault"]).doubted.agg(["sum", "size"]).unstack()
    )
    counts.columns = ["false alarms", "caught", "honest", "faults"]
    show(f"{len(honest)} honest set-ups", counts[["false alarms", "honest", "caught", "faults"]], 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of the public tables, which are otherwise left out")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    main(arguments.data, arguments.seed)
