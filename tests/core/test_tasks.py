"""The core on each kind of target, against oracles that share no code with it."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.optimize import linprog
from scipy.special import expit, softmax
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import precision_score, recall_score

import fairfront as ff
from fairfront.core import constraints
from fairfront.core.attributes import Attributes
from fairfront.core.cells import Cells
from fairfront.core.constraints import Constraint
from fairfront.core.decision import Argmax, Identity, Threshold
from fairfront.core.grouping import Grouping
from fairfront.core.intervals import Span
from fairfront.core.joint_groups import JointGroups
from fairfront.core.policy import read_policy
from fairfront.core.rates import RATES
from fairfront.core.smooth_outcomes import Outcomes
from fairfront.core.summing import GroupedRows, RowWeights, Scaled
from fairfront.core.target import Binary, Classes, Number
from fairfront.methods.path.smoothed import SteeringRows
from fairfront.methods.path.walk import walk
from tests.optional import torch, with_torch
from tests.support import PARITY, numbers, three

losses = with_torch("fairfront.methods.steered.losses")
X, Y, S = numbers(4000)
RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.uniform(0.5, 2, 4000)
AMOUNT = X @ [1.5, 0.3, 1.0, -0.7, 0] + RANDOM.normal(size=4000)
GRADE, GRADES = np.digitize(AMOUNT, [-1, 1]).astype(np.int8), Classes(["low", "middle", "high"])


def policy_of(criterion):
    return read_policy([Constraint(criterion)], Attributes.read(S), Grouping(), np.ones(4000))


def cells_of(criterion, target, y, weights):
    comparisons, groups, *_ = policy_of(criterion)
    return Cells.of(comparisons, JointGroups.of(groups), target, y, weights)


def test_each_class_is_measured_against_the_rest():
    decided = np.digitize(X[:, 0], [-0.5, 0.5])
    by_group = ff.audit(GRADE, decided, task="multiclass", sensitive_features=S, sample_weight=WEIGHTS).by_group
    for name, oracle in {"tpr": recall_score, "precision": precision_score}.items():
        expected = [oracle(GRADE[g == S], decided[g == S], average=None, sample_weight=WEIGHTS[g == S]) for g in (0, 1)]
        np.testing.assert_allclose(by_group[name].unstack(), expected)


def test_a_mean_has_its_standard_error_and_moments_add():
    def moments(rows):
        grouped = GroupedRows(policy_of("mean_parity").groups[0].take(rows), RowWeights.of(np.ones(4000)[rows]))
        return grouped.numbers(np.zeros(4000, dtype=int)[rows], Scaled("value", X[rows, 0], 0.0, 1.0), Span(-9, 9))

    means = (moments(slice(0, 1500)) + moments(slice(1500, None))).rate(RATES["selection_rate"])
    np.testing.assert_allclose(means.value[0, :2], [X[g == S, 0].mean() for g in (0, 1)])
    np.testing.assert_allclose(np.sqrt(means.variance[0, :2]), [stats.sem(X[g == S, 0], ddof=0) for g in (0, 1)])


@pytest.mark.parametrize(
    ("target", "y", "criterion"),
    [
        (Binary([0, 1], positive_code=0), Y, "equalized_odds"),
        (Binary([0, 1]), Y, "predictive_parity"),
        (GRADES, GRADE, "equalized_odds"),
        (Number(), AMOUNT, "mean_parity"),
    ],
)
def test_the_training_losses_and_their_slopes_are_autograds(target, y, criterion):
    z = torch.tensor(RANDOM.normal(size=(4000, 3 if target is GRADES else 1)), requires_grad=True)
    w, labels = torch.tensor(WEIGHTS), torch.tensor(y)
    if isinstance(target, Number):
        d, truth, loss = z / z.detach().std(correction=0), None, (z[:, 0] - labels) ** 2 / 2
    elif target is GRADES:
        d, truth = z.softmax(1), torch.eye(3)[labels.long()]
        loss = torch.nn.functional.cross_entropy(z, labels.long(), reduction="none")
    else:
        d, truth = z.sigmoid(), labels[:, None].double()
        loss = torch.nn.functional.binary_cross_entropy_with_logits(z, truth, reduction="none")[:, 0]
    ratios = {"mean_parity": lambda: [(d, d * 0 + 1)], "predictive_parity": lambda: [(truth * d, d)]}.get(
        criterion, lambda: [(truth * d, truth), ((1 - truth) * d, 1 - truth)]
    )()
    inside = [w * torch.tensor(g == S) for g in (0, 1)]
    fairness = sum((v @ a / (v @ b.double()) - w @ a / (w @ b.double())).abs().sum() for a, b in ratios for v in inside)
    expected = [fairness, loss @ w / w.sum()]

    cells = cells_of(criterion, target, y, WEIGHTS)
    outcomes = Outcomes.at(cells, target, Identity() if target == Number() else Threshold(), z.detach().numpy())
    values, slopes = losses.BatchLosses(losses.Losses(cells, outcomes, y, WEIGHTS))(
        z.detach().numpy()[None], np.arange(4000)
    )
    for value, slope, oracle in zip(values[0], slopes[0], expected):
        assert value == pytest.approx(oracle.item())
        np.testing.assert_allclose(slope, torch.autograd.grad(oracle, z, retain_graph=True)[0], atol=1e-12)


def test_the_walk_ends_at_the_least_squares_fit_with_equal_means():
    design = np.column_stack([X, np.ones(4000)])
    scores = LinearRegression().fit(X, AMOUNT).predict(X)[:, None] / AMOUNT.std()
    y, cells = AMOUNT / AMOUNT.std(), cells_of("mean_parity", Number(), AMOUNT, np.ones(4000))
    rows = SteeringRows(scores, design, Identity(), cells, Number(), y)
    fair = (scores + design @ list(walk(rows, 5))[-1])[:, 0]
    contrast = design[S == 1].mean(axis=0) - design[S == 0].mean(axis=0)
    system = np.block([[design.T @ design, contrast[:, None]], [contrast, 0]])
    best = design @ np.linalg.solve(system, np.append(design.T @ y, 0))[:-1]
    assert abs(fair[S == 1].mean() - fair[S == 0].mean()) < 2e-3
    assert np.mean((fair - y) ** 2) == pytest.approx(np.mean((best - y) ** 2), rel=0.01)


def test_the_walk_evens_out_every_class():
    scores, lean = LogisticRegression().fit(X, GRADE).decision_function(X), 2 * expit(X[:, :2] @ [1.0, 2.0]) - 1
    design = np.column_stack([lean, lean * scores[:, 0], X, np.ones(4000)])
    cells = cells_of(PARITY, GRADES, GRADE, np.ones(4000))
    rows = SteeringRows(
        scores, design, Argmax(), cells, GRADES, GRADE, 1 - softmax(scores, 1), label_shares=np.bincount(GRADE) / 4000
    )
    decided = [z.argmax(axis=1) for z in (scores, scores + design @ list(walk(rows, 8))[-1])]
    before, after = (pd.crosstab(S, d, normalize="index").diff().abs().max(axis=None) for d in decided)
    assert after < 0.02 < 0.3 < before
    # The best blind rule, as a linear program: the chance of each group is known.
    errors = 1 - softmax(scores, 1)
    equal = sparse.vstack(
        [sparse.kron(sparse.eye(4000), np.ones((1, 3))), sparse.kron([lean - lean.mean()], np.eye(3))]
    )
    best = linprog(errors.ravel() / 4000, A_eq=equal, b_eq=np.r_[np.ones(4000), 0, 0, 0]).fun
    assert errors[np.arange(4000), decided[1]].mean() < best + 0.02


def test_a_new_criterion_is_one_row_of_one_table(monkeypatch, tmp_path):
    criterion = constraints.Criterion((RATES["selection_rate"], RATES["tpr"]))
    monkeypatch.setitem(constraints.CRITERIA, "rate_and_recall_parity", criterion)
    training, validation, test = three()
    front = ff.train(**training.fit, validation=validation, constraints="rate_and_recall_parity")
    front.save(tmp_path, report=True)
    decided = ff.load(tmp_path).select(max_gap=0.2).predict(test.X)
    for rows in (test.y >= 0, test.y == 1):
        assert abs(decided[rows & (test.s == 0)].mean() - decided[rows & (test.s == 1)].mean()) < 0.2
    assert "rate and recall parity" in (tmp_path / "report.html").read_text()
