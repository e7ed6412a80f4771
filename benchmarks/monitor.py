"""A monitor that is run after each of 24 periods: how often it ever alarms at the limit, and how soon past it."""

import argparse
from dataclasses import dataclass

import numpy as np
import pandas as pd

import fairfront as ff
from benchmarks.measures import show

PERIODS = 24


@dataclass(frozen=True)
class Setting:
    """The first group is the reference. Each other's rate is `ratio` times its own."""

    ratio: float = 0.8
    rows: int = 2_000
    shares: tuple = (0.9, 0.1)
    rate: float = 0.7
    start: int = 0
    """Before this period, the ratio is 0.88."""
    staying: float | None = None
    """With clusters, the share of the persons who are there again in the next period, and get the same decision."""
    several: bool = False
    """Equal opportunity is at its limit too, and so is a second attribute."""


AT_THE_LIMIT = {
    "2,000 rows a period, a tenth in the minority": Setting(),
    "60 rows a period": Setting(rows=60),
    "100 rows, and a rate of 10%": Setting(rows=100, rate=0.1),
    "100 rows, and a rate of 97%": Setting(rows=100, rate=0.97),
    "five groups, of 2% to 60% of 300 rows": Setting(rows=300, shares=(0.6, 0.25, 0.08, 0.05, 0.02)),
    "three constraints": Setting(rows=500, several=True),
    "clusters, of which 70% return": Setting(rows=500, staying=0.7),
    "clusters, of which all return": Setting(rows=500, staying=1.0),
}
OTHERS = {
    "a ratio of 0.88": Setting(0.88),
    "a ratio of 0.76": Setting(0.76),
    "a ratio of 0.70": Setting(0.7),
    "a ratio of 0.70 after a year": Setting(0.7, start=12),
}


def decisions(setting, random):
    """One table for each period."""
    persons, tables = None, []
    for period in range(PERIODS):
        ratio = setting.ratio if period >= setting.start else 0.88
        group = random.choice(len(setting.shares), setting.rows, p=setting.shares)
        approved = random.random(setting.rows) < setting.rate * np.where(group > 0, ratio, 1)
        other = np.where(random.random(setting.rows) < 0.9, group, 0)
        new = pd.DataFrame({"group": group, "other": other, "approved": approved})
        new = new.assign(repaid=random.random(setting.rows) < 0.7, person=period * setting.rows + new.index)
        stays = random.random(setting.rows) < (setting.staying or 0) * (persons is not None)
        persons = pd.concat([persons[stays], new[~stays]]).sort_index() if stays.any() else new
        tables.append(persons.assign(period=period))
    return tables


def policy(setting):
    parity = ff.Constraint(
        "demographic_parity", on="group", reference=0 if len(setting.shares) > 2 else None, min_ratio=0.8
    )
    if not setting.several:
        return [parity]
    gap = ff.Constraint("true_positive_rate_parity", on="group", max_gap=0.2 * setting.rate)
    return [parity, gap, ff.Constraint("demographic_parity", on="other", min_ratio=0.8)]


def first_alarm(setting, seed, looks):
    """The number of periods after which it first alarms, or infinity. An alarm between two `looks` is dated back."""
    tables = decisions(setting, np.random.default_rng(seed))
    options = {"constraints": policy(setting), "favorable": True, "clusters": setting.staying and "person"}
    for periods in looks:
        audit = ff.audit(
            "repaid", "approved", data=pd.concat(tables[:periods], ignore_index=True), by="period", **options
        )
        if audit.breach is not None:
            return audit.breach + 1
    return np.inf


def alarms(setting, runs, looks=(3, 6, 12, 18, PERIODS)):
    first = np.array([first_alarm(setting, seed, looks) for seed in range(runs)])
    return {"ever alarms": np.mean(first <= PERIODS), "median periods": np.median(first) - setting.start}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--only", choices=["limit", "others"])
    arguments = parser.parse_args()
    for title, settings in (("limit", AT_THE_LIMIT), ("others", OTHERS)):
        if arguments.only in (None, title):
            show(title, pd.DataFrame({name: alarms(own, arguments.runs) for name, own in settings.items()}).T)
