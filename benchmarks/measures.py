"""The benchmarks' own measures. They read decisions alone, and use nothing of the methods they judge."""

import subprocess
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pandas as pd

SHARES = {"demographic_parity": [0.75, 0.5, 0.25], "equalized_odds": [0.75, 0.5]}


def gap(decisions, part, constraints):
    strata = [part.y >= 0] if constraints == "demographic_parity" else [part.y == 0, part.y == 1]
    s = np.asarray(part.s)
    masks = list(s.T >= 0.5) if s.ndim == 2 else [s == group for group in pd.unique(s)]
    return max(np.ptp([decisions[rows & mask].mean() for mask in masks]) for rows in strata)


def gap_and_error(decisions, part, constraints):
    decisions = np.asarray(decisions, dtype=float)
    return gap(decisions, part, constraints), np.mean(decisions != part.y)


def constant_error(part):
    return min(part.y.mean(), 1 - part.y.mean())


def envelope(points):
    """The (gap, error) points that no other beats in both, by rising gap."""
    kept = []
    for point in sorted(points):
        if not kept or point[1] < kept[-1][1]:
            kept.append(point)
    return np.array(kept)


def price(decision_sets, base_decisions, test, constraints):
    """The mean rise in test error, in points, at fixed shares of the base model's gap."""
    return price_by(lambda d: gap(d, test, constraints), decision_sets, base_decisions, test, SHARES[constraints])


def price_by(gap_of, decision_sets, base_decisions, test, shares=(0.75, 0.5, 0.25)):
    assert len(decision_sets) <= 20
    base, *others = ((gap_of(np.asarray(d, float)), np.mean(d != test.y)) for d in (base_decisions, *decision_sets))
    gaps, errors = envelope([base, (0.0, constant_error(test)), *(p for p in others if not np.isnan(p[0]))]).T
    return 100 * (np.interp(base[0] * np.array(shares), gaps, errors).mean() - base[1])


@contextmanager
def stopwatch():
    watch = SimpleNamespace(seconds=None)
    start = time.perf_counter()
    yield watch
    watch.seconds = time.perf_counter() - start


def show(title, table, digits=3):
    print(f"\n{title}\n{table.round(digits).to_string()}", flush=True)


def measured_process(*command):
    """Seconds and peak gigabytes of a command. A small launcher runs it, as a child inherits its parent's peak."""
    launcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    with stopwatch() as watch:
        done = subprocess.run([sys.executable, "-c", launcher, *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return watch.seconds, int(done.stdout) * 1024 / 1e9


def fairfront_command(line):
    return measured_process(sys.executable, "-m", "fairfront", *line.split())
