"""Bounds for rows that are not independent draws of equal weight, against known truths and a sandwich estimator."""

import numpy as np
import pytest

import fairfront as ff
from benchmarks.dependence import DESIGNS, coverage, miss_rates
from tests.support import numbers


@pytest.mark.parametrize("design", DESIGNS)
def test_intervals_with_clusters_cover_and_are_not_needlessly_wide(design):
    found = coverage(DESIGNS[design], runs=80)
    assert found["covered"] >= 0.9  # 95%, less the simulation's own error
    assert 0.95 < found["margin over CR1"] < 1.4


@pytest.mark.parametrize(("sample", "runs"), [("clusters", 8), ("copies", 15), ("rare heavy weights", 8)])
def test_certificates_hold_where_naive_ones_miss(sample, runs):
    found = miss_rates(sample, runs)
    assert found.missed.max() == 0 < found["missed if naive"].sum()
    assert found.certified.max() > 0


@pytest.mark.parametrize("times", [1, 4])
def test_copies_in_a_cluster_are_worth_one_row(times):
    X, y, s = numbers(500)
    rows = np.repeat(np.arange(500), times)
    once = ff.audit(y, y_score=X[:, 0], threshold=0, sensitive_features=s)
    clustered = ff.audit(y[rows], y_score=X[rows, 0], threshold=0, sensitive_features=s[rows], clusters=rows)
    assert np.allclose(*(audit.by_group.drop(columns="size") for audit in (clustered, once)), equal_nan=True)
