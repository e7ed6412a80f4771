import numpy as np
import pytest
from scipy.optimize import linprog

from fairfront.methods.steered.rules.cpt import CPT
from fairfront.methods.steered.rules.cpt_plus import CPTPlus
from fairfront.methods.steered.rules.epo import EPO
from fairfront.methods.steered.rules.linear import Linear
from fairfront.methods.steered.rules.min_norm import min_norm
from fairfront.methods.steered.rules.pmtl import PMTL
from fairfront.methods.steered.rules.rule import divergence
from tests.optional import with_torch

plain_loops = with_torch("benchmarks.plain_loops")


def gram(*rows):
    return np.array(rows, dtype=float) @ np.array(rows, dtype=float).T


def test_min_norm_worked_values():
    assert min_norm(gram((1, 0), (0, 2))) == pytest.approx([0.8, 0.2])
    assert min_norm(gram((2, 0), (-1, 1))) == pytest.approx([0.4, 0.6])


@pytest.mark.parametrize("scale", [1e-10, 1, 1e15])
@pytest.mark.parametrize("shape", [(3, 20), (3, 2), (5, 1), (2, 0)])
def test_min_norm_meets_its_certificate_and_is_frank_wolfes_limit(shape, scale):
    for seed in range(10):
        C = gram(*np.random.default_rng(seed).normal(0.3, 1, size=shape))
        a, slow = min_norm(C * scale), plain_loops.frank_wolfe(C, 3000, 0)
        assert a.min() >= 0 and a.sum() == pytest.approx(1)
        assert (C @ a >= a @ C @ a - 1e-7).all()
        assert a @ C @ a == pytest.approx(slow @ C @ slow, abs=5e-3)


@pytest.mark.parametrize(
    ("rows", "losses", "expected"),
    [
        (((1, 0), (-2, 1)), (0.6, 0.4), (0.934395, 0.065605)),
        (((1, 0), (-2, 1)), (0.4, 0.6), (0.477450, 0.522550)),
        (((2, 0), (-1, 1)), (0.5, 0.5), (0.5, 0.5)),
    ],
)
def test_epo_worked_values(rows, losses, expected):
    rule = EPO((1, 1))
    rule.r = np.ones(2)
    assert rule.weights(losses, gram(*rows)) == pytest.approx(expected, abs=1e-6)


def test_epo_on_its_ray_solves_the_linear_program():
    for seed in range(20):
        C = gram(*np.random.default_rng(seed).normal(size=(2, 3)))
        best = linprog(-C.sum(axis=0), -C, [0, 0], [[1, 1]], [1]).x
        assert EPO((1, 1)).weights((0.5, 0.5), C) == pytest.approx(best, abs=1e-6)


def test_pmtl_worked_values():
    rule, C = PMTL((1, 1), [(1, 0), (1, 1), (0, 1)]), gram((1, 0), (0, 2))
    assert rule.plan((0.8, 0.2), epoch=0).stage == 0
    assert rule.weights((0.8, 0.2), C) == pytest.approx([0.292893, -0.707107], abs=1e-6)
    assert rule.plan((0.8, 0.2), epoch=2).stage == 1
    assert rule.weights((0.8, 0.2), C) == pytest.approx(np.array([0.170319, 0.007306]) * 2 / 0.177625, abs=1e-4)


def test_cpt_stages_memory_and_kl_gradient():
    rule = CPT((1, 1))
    assert (rule.plan((0.6, 0.4), 0).weights, rule.plan((0.4, 0.6), 0).weights) == ((1, 0), (0, 1))
    assert rule.plan((0.51, 0.49), 0).weights is None
    assert rule.memory()[:2] == pytest.approx((0.85, 0.80))
    kl, slopes = divergence((0.3, 0.5), (0.6, 0.4))
    moved = [divergence(losses, (0.6, 0.4))[0] for losses in ((0.3 + 1e-7, 0.5), (0.3, 0.5 + 1e-7))]
    assert slopes == pytest.approx((np.array(moved) - kl) / 1e-7, rel=1e-4)


def on_the_known_front(rule, steps=3000):
    v = np.full(20, 20**-0.5)
    x = np.random.default_rng(0).normal(0, 0.1, 20)
    for step in range(steps):
        offsets = np.array([x - v, x + v])
        losses = 1 - np.exp(-(offsets**2).sum(axis=1))
        G = 2 * offsets * (1 - losses)[:, None]
        weights = rule.plan(tuple(losses), step // 100).weights or rule.weights(tuple(losses), G @ G.T)
        x = x - 0.1 * (1 - step / steps) * np.array(weights) @ G
    assert np.sqrt(-np.log(1 - losses)).sum() == pytest.approx(2, abs=0.01)
    return losses


RAYS = {(1, 1): (0.632121, 0.632121), (1, 2): (0.403230, 0.806461), (3, 1): (0.865559, 0.288520)}


@pytest.mark.parametrize("ray", RAYS)
def test_where_each_rule_ends_on_a_concave_front(ray):
    for rule in (EPO, CPTPlus):
        assert on_the_known_front(rule(ray)) == pytest.approx(RAYS[ray], abs=0.012)
    nearness = np.array(list(RAYS)) @ on_the_known_front(PMTL(ray, list(RAYS))) / np.linalg.norm(list(RAYS), axis=1)
    assert nearness[list(RAYS).index(ray)] >= nearness.max() - 1e-3
    assert on_the_known_front(Linear(ray)).min() < 0.05
