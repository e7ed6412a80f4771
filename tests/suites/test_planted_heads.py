"""One head of several has a gap just past the tolerance, on the holdout alone. They are seldom certified together."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, norm

import fairfront as ff
from tests.optional import torch

TOLERANCE, HEADS, RUNS = 0.1, ["first", "second", "third"], 40


def rows(seed, gaps):
    """Each head's logit is one feature, whose mean in the second group sets that head's gap."""
    random = np.random.default_rng(seed)
    group = random.integers(2, size=3_000)
    X = random.normal(size=(len(group), len(HEADS))) + np.outer(group, norm.ppf(0.5 + np.array(gaps)))
    labels = pd.DataFrame(X + random.normal(size=X.shape) > 0, columns=HEADS).astype(int)
    return ff.Rows(X.astype("float32"), labels, group)


def certified_runs(gaps):
    module = torch.nn.Linear(len(HEADS), len(HEADS))
    module.weight.data, module.bias.data = torch.eye(len(HEADS)), torch.zeros(len(HEADS))
    training, validation = rows(0, [0, 0, 0]), rows(1, [0, 0, 0])
    asked = {"sensitive_features": training[2], "validation": validation, "constraints": "demographic_parity"}
    fronts = ff.repair_heads(module, *training[:2], **asked, points=2)
    fronts = ff.HeadFronts({head: ff.Front([p for p in own if p.original], own.record) for head, own in fronts.items()})
    certified = 0
    for seed in range(2, 2 + RUNS):
        try:
            fronts.with_holdout(rows(seed, gaps)).select(max_gap=TOLERANCE)
        except ff.ToleranceNotMet:
            continue
        certified += 1
    return certified


@pytest.mark.parametrize("gaps", [[0, 0, TOLERANCE + 0.001], [TOLERANCE + 0.001, 0, 0]])
def test_a_slight_breach_in_one_head_is_certified_within_the_error_rate(gaps):
    assert certified_runs(gaps) <= binom.ppf(0.99, RUNS, 0.05 / len(HEADS))


def test_fair_heads_are_certified():
    assert certified_runs([0, 0, 0]) > 0.9 * RUNS
