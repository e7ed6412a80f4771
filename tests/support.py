"""Synthetic rows with a real gap, and oracles that share no code with the package."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from fairlearn import metrics
from scipy.special import expit

from tests.optional import nn, torch

PARITY, ODDS = "demographic_parity", "equalized_odds"
ORACLES = {
    PARITY: metrics.demographic_parity_difference,
    ODDS: metrics.equalized_odds_difference,
    "true_positive_rate_parity": metrics.true_positive_rate_difference,
    "false_positive_rate_parity": metrics.false_positive_rate_difference,
}


class Part(NamedTuple):
    X: object
    y: np.ndarray
    s: object

    @property
    def fit(self):
        return {"X": self.X, "y": self.y, "sensitive_features": self.s}


def numbers(rows, seed=0, groups=2, offset=0.0):
    """Five features. The group shifts the first two, and the second is nearly a stand-in for it."""
    random = np.random.default_rng(seed)
    s = random.integers(groups, size=rows)
    lean = s / (groups - 1) - 0.5
    X = random.normal(size=(rows, 5)) + np.outer(lean, [1.0, 2.0, 0, 0, 0])
    y = random.random(rows) < expit(X @ [1.5, 0.3, 1.0, -0.7, 0] + offset)
    return Part(X, y.astype(int), s)


def table(rows, seed=0, **options):
    """The same rows, with a category, gaps and named groups."""
    X, y, s = numbers(rows, seed, **options)
    frame = pd.DataFrame({"income": X[:, 0], "proxy": X[:, 1], "age": X[:, 2], "noise": X[:, 4]})
    frame["job"] = pd.Categorical(np.array(["clerk", "cook", "nurse", "pilot"])[np.digitize(X[:, 3], [-1, 0, 1])])
    frame.loc[frame.noise > 1.5, "age"] = np.nan
    return Part(frame, y, pd.Series(np.array(list("FMXYZ"))[s], name="sex"))


def three(make=numbers, rows=4000, **options):
    return [make(rows, seed, **options) for seed in (1, 2, 3)]


def gap(decisions, part, constraints=PARITY):
    """From the definition. The audit's tests check that this is also fairlearn's number."""
    y, s, decisions = part.y, np.asarray(part.s), np.asarray(decisions, dtype=float)
    labels = {PARITY: [None], ODDS: [0, 1], "true_positive_rate_parity": [1]}.get(constraints, [0])
    strata = [y >= 0 if label is None else y == label for label in labels]
    return max(np.ptp([decisions[rows & (s == g)].mean() for g in np.unique(s)]) for rows in strata)


def smooth_gap(p, part, constraints=PARITY):
    strata = [part.y >= 0] if constraints == PARITY else [part.y == 0, part.y == 1]
    s = np.asarray(part.s)
    means = [[p[rows & (s == group)].mean() for group in np.unique(s)] for rows in strata]
    return sum(sum(abs(a - b) for a, b in combinations(row, 2)) / (len(row) * (len(row) - 1) / 2) for row in means)


def mlp(inputs=5, units=8, outputs=1, seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(inputs, units), nn.ReLU(), nn.Linear(units, outputs))


class Custom(nn.Module):
    """A user's own class, with the layers that make evaluation mode matter."""

    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(5, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout(0.2))
        self.head = nn.Linear(8, 1)

    def forward(self, x):
        return self.head(self.body(x)).squeeze(-1)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(5, 4, batch_first=True), nn.Linear(4, 1)

    def forward(self, x):
        self.lstm.flatten_parameters()
        return self.head(self.lstm(x[:, None])[0][:, -1])


def fitted(module, part, steps=80):
    X = torch.tensor(part.X).to(next(module.parameters()))
    y = torch.tensor(part.y).to(X)
    optimizer = torch.optim.Adam(module.parameters(), 0.03)
    for _ in range(steps):
        output = module(X).reshape(len(X), -1)
        logits = output[:, -1] - (output[:, 0] if output.shape[1] == 2 else 0)
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(logits, y).backward()
        optimizer.step()
    return module


def original(front):
    return next(point for point in front if point.original)


def same_decisions(first, second, X):
    return len(first) == len(second) and all(np.array_equal(a.predict(X), b.predict(X)) for a, b in zip(first, second))
