import tracemalloc

import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import expit
from scipy.stats import ks_2samp
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.neural_network import MLPClassifier

import fairfront as ff
from fairfront.data.demo import load_adult
from tests.support import ODDS, ORACLES, PARITY, Part, gap, numbers, original, three


def booster(part, weights=None, **params):
    return LGBMClassifier(n_estimators=40, num_leaves=8, verbose=-1, **params).fit(
        part.X, part.y, sample_weight=weights
    )


@pytest.mark.parametrize("groups", [2, 4])
@pytest.mark.parametrize("constraints", ORACLES)
def test_every_criterion_closes_on_new_rows(constraints, groups):
    training, validation, test = three(rows=12_000, groups=groups)
    model = booster(training)
    front = ff.repair(model, **training.fit, validation=validation, constraints=constraints)
    assert 15 <= len(front) <= 20 and front.table.validation_gap.is_monotonic_decreasing
    assert (
        gap(front[-1].predict(test.X), test, constraints) < 0.06 < 0.18 < gap(model.predict(test.X), test, constraints)
    )
    assert np.mean(front[-1].predict(test.X) == test.y) > 0.7


def test_parity_costs_little_more_than_the_best_blind_rule():
    """The rows' true label and group probabilities are known, so the Bayes rule is too."""
    training, validation, _ = three(rows=20_000)
    X, _, s = test = numbers(200_000, 9)
    label, group = expit(X @ [1.5, 0.3, 1.0, -0.7, 0]), expit(X[:, :2] @ [1.0, 2.0])
    rules = [2 * label - 1 > strength * (2 * group - 1) for strength in np.linspace(1, 0, 30)]
    gaps, errors = np.array([(d[s == 1].mean() - d[s == 0].mean(), np.abs(d - label).mean()) for d in rules]).T
    front = ff.repair(
        LogisticRegression().fit(*training[:2]), **training.fit, validation=validation, constraints=PARITY
    )
    for point in front[::6]:
        decisions = point.predict(X)
        assert np.abs(decisions - label).mean() < np.interp(gap(decisions, test), gaps, errors) + 0.01


def test_thirty_groups():
    training, validation, test = three(rows=30_000, groups=30)
    front = ff.repair(booster(training), **training.fit, validation=validation, constraints=PARITY)
    assert gap(front[-1].predict(test.X), test) < gap(front[0].predict(test.X), test) / 3


def test_overlapping_groups():
    def memberships(part):
        return np.column_stack([part.s == 0, part.s == 1, part.X[:, 2] > 0.5])

    training, validation, test = three(rows=8000)
    parts = [part._replace(s=ff.Memberships(memberships(part))) for part in (training, validation)]
    # The third group is a cut of a column, which is withheld unless it is kept.
    front = ff.repair(booster(training), **parts[0].fit, validation=parts[1], constraints=PARITY, keep=[2])
    decisions = front[-1].predict(test.X)
    assert np.ptp([decisions[rows].mean() for rows in memberships(test).T]) < 0.05


def test_weights_define_the_rates():
    parts = three(rows=10_000)
    weights = [np.where((part.s == 1) & (part.X[:, 2] > 0), 6.0, 1.0) for part in parts]
    front = ff.repair(
        booster(parts[0]),
        **parts[0].fit,
        sample_weight=weights[0],
        validation=(*parts[1], weights[1]),
        constraints=PARITY,
    )
    decisions = front[-1].predict(parts[2].X)
    assert ORACLES[PARITY](parts[2].y, decisions, sensitive_features=parts[2].s, sample_weight=weights[2]) < 0.05


RARE = three(rows=20_000, offset=-6.0)


@pytest.mark.parametrize(
    ("params", "options"),
    [
        ({}, {}),
        ({}, {"threshold": 0.05}),
        ({}, {"objective": "balanced_accuracy"}),
        ({}, {"objective": {"false_positive": 1, "false_negative": 20}}),
        ({"class_weight": "balanced"}, {}),
    ],
)
def test_rare_labels_do_not_collapse_to_always_no(params, options):
    training, validation, test = RARE
    model = booster(training, **params)
    front = ff.repair(model, **training.fit, validation=validation, constraints=PARITY, **options)
    before = model.predict_proba(test.X)[:, 1] > options.get("threshold", 0.5)
    assert np.array_equal(original(front).predict(test.X), before)
    after = front.select().predict(test.X)
    assert after.mean() > 0.35 * before.mean()
    if params or options:
        assert balanced_accuracy_score(test.y, after) > 0.72 and gap(after, test) < 0.03


def test_the_threshold_is_on_the_positive_label():
    training, validation, test = three()
    model = booster(training)
    front = ff.repair(model, **training.fit, validation=validation, threshold=0.3, pos_label=0)
    assert np.array_equal(original(front).predict(test.X) == 0, model.predict_proba(test.X)[:, 0] > 0.3)
    assert np.mean(front[-1].predict(test.X) == 0) > 0.55


def test_holdout_rows_change_no_model_and_no_order():
    training, validation, test = three()
    model = booster(training)
    first, second = (
        ff.repair(model, **training.fit, validation=validation, holdout=rows)
        for rows in (test, numbers(500, 7, offset=2))
    )
    assert all(
        np.array_equal(a.predict_proba(test.X), b.predict_proba(test.X)) for a, b in zip(first, second, strict=True)
    )


def test_fair_ij_on_an_adult_network():
    adult = load_adult().sample(frac=1, random_state=0)
    parts = [
        Part(rows.drop(columns="income"), (rows.income == ">50K").to_numpy(int), rows.sex)
        for rows in (adult[:24_000], adult[24_000:36_000], adult[36_000:])
    ]
    front = ff.train(**parts[0].fit, validation=parts[1], constraints=PARITY, method="fair-ij")
    results = [(gap(d, parts[2]), np.mean(d == parts[2].y)) for d in (point.predict(parts[2].X) for point in front)]
    assert results[0][0] > 0.14 and any(g < 0.02 and accuracy >= 0.825 for g, accuracy in results)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_memory_holds_no_rows_by_parameters_matrix():
    training, validation, _ = (part._replace(X=np.tile(part.X, 12)) for part in three(rows=20_000))
    model = MLPClassifier((64,), max_iter=2, random_state=0).fit(*training[:2])
    tracemalloc.start()
    ff.repair(model, **training.fit, validation=validation, method="fair-ij", constraints=ODDS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 60 * 64 * 8 / 4


@pytest.mark.parametrize("model", [LGBMClassifier(n_estimators=40, num_leaves=8, verbose=-1), LogisticRegression()])
def test_score_parity_holds_at_every_cut_off_and_keeps_the_scores_calibrated(model):
    training, validation, test = three(rows=8000)
    front = ff.repair(model.fit(*training[:2]), **training.fit, validation=validation, constraints="score_parity")
    before, after = (point.predict_proba(test.X)[:, 1] for point in (original(front), front[-1]))
    distances = [ks_2samp(p[test.s == 0], p[test.s == 1]).statistic for p in (before, after)]
    assert distances[1] < 0.05 < 0.3 < distances[0]
    assert after.mean() == pytest.approx(test.y.mean(), abs=0.012) and roc_auc_score(test.y, after) > 0.75


def test_error_parity_narrows_the_groups_squared_errors():
    def noisy(rows, seed):
        X, _, s = numbers(rows, seed)
        return Part(X, 10 + X[:, 0] + np.random.default_rng(seed).normal(size=rows) * (1 + 0.15 * s), s)

    training, validation, test = three(noisy, 10_000)
    model = LGBMRegressor(n_estimators=40, num_leaves=4, verbose=-1).fit(*training[:2])
    front = ff.repair(model, **training.fit, validation=validation, constraints="error_parity")
    before, after = (gap((point.predict(test.X) - test.y) ** 2, test) for point in (original(front), front[-1]))
    assert after < 0.4 * before


@pytest.mark.parametrize("seed", [0, 1])
def test_the_path_reaches_parity_where_the_features_tell_little_about_the_group(seed):
    random = np.random.default_rng(seed)
    group = np.arange(12_000) % 4 > 0
    X = random.normal(size=(12_000, 3)) + np.outer(group, [0.5, 0, 0])
    whole = ff.Rows(X, X[:, 0] + X[:, 1] + random.normal(size=12_000) > 0, group, random.exponential(size=12_000))
    training, validation, holdout = (ff.Rows(*(column[part::3] for column in whole[:4])) for part in range(3))
    front = ff.train(**training._asdict(), validation=validation, holdout=holdout, constraints="demographic_parity")
    assert min(point.validation_gap for point in front if not point.trivial) < 0.03
