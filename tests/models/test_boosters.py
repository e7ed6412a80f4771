import json
import subprocess
import sys

import lightgbm
import numpy as np
import pytest
import xgboost
from scipy import sparse
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier

import fairfront as ff
from fairfront.models.lightgbm import LightGBM
from tests.support import PARITY, gap, numbers, original, table, three

TRAINING, VALIDATION, TEST = three(table)
CHECK = [(VALIDATION.X[:500], VALIDATION.y[:500])]


def light(**params):
    return lightgbm.LGBMClassifier(**{"n_estimators": 30, "num_leaves": 8, "verbose": -1} | params)


def extreme(**params):
    return xgboost.XGBClassifier(**{"n_estimators": 20, "max_depth": 3, "enable_categorical": True} | params)


def stopped_light():
    model, (X, y) = light(n_estimators=500, learning_rate=0.5), CHECK[0]
    data = lightgbm.Dataset(TRAINING.X, TRAINING.y)
    params = {"objective": "binary", "learning_rate": model.learning_rate, "verbose": -1}
    stop = [lightgbm.early_stopping(10, verbose=False)]
    return lightgbm.train(params, data, 500, [data.create_valid(X, y)], callbacks=stop, keep_training_booster=True)


MODELS = {
    "lightgbm": lambda: light().fit(*TRAINING[:2]),
    "lightgbm scaled sigmoid": lambda: light(sigmoid=2.0).fit(*TRAINING[:2]),
    "lightgbm dart": lambda: light(boosting_type="dart").fit(*TRAINING[:2]),
    "lightgbm linear leaves": lambda: light(linear_tree=True).fit(*TRAINING[:2]),
    "lightgbm stopped booster": stopped_light,
    "xgboost": lambda: extreme().fit(*TRAINING[:2]),
    "xgboost dart": lambda: extreme(booster="dart", rate_drop=0.2).fit(*TRAINING[:2]),
    "xgboost stopped": lambda: extreme(n_estimators=300, early_stopping_rounds=5).fit(
        *TRAINING[:2], eval_set=CHECK, verbose=False
    ),
    "xgboost booster": lambda: extreme(num_parallel_tree=2).fit(*TRAINING[:2]).get_booster(),
}


def probabilities(model, X):
    if isinstance(model, xgboost.Booster):
        return model.predict(xgboost.DMatrix(X, enable_categorical=True))
    return model.predict_proba(X)[:, 1] if hasattr(model, "predict_proba") else model.predict(X)


def repair(model, **options):
    return ff.repair(model, **TRAINING.fit, validation=VALIDATION, holdout=TEST, constraints=PARITY, **options)


@pytest.mark.parametrize("name", MODELS)
def test_a_repaired_booster_is_the_same_kind_and_makes_the_audited_decisions(name):
    model = MODELS[name]()
    before = probabilities(model, TEST.X)
    front = repair(model)
    np.testing.assert_allclose(original(front).predict_proba(TEST.X)[:, 1], before, atol=1e-6)
    point = front[-1]
    assert type(point.model) is type(model)
    after = probabilities(point.model, TEST.X)
    np.testing.assert_allclose(after, point.predict_proba(TEST.X)[:, 1], atol=1e-6)
    assert gap(after > 0.5, TEST) == pytest.approx(point.audit.gap().value, abs=1e-3)
    assert point.audit.gap().value < 0.06 < 0.3 < gap(before > 0.5, TEST)
    assert np.array_equal(probabilities(model, TEST.X), before)


@pytest.mark.parametrize(
    ("name", "file", "code"),
    [
        ("lightgbm stopped booster", "m.txt", "import lightgbm; p = lightgbm.Booster(model_file='m.txt').predict(X)"),
        (
            "xgboost stopped",
            "m.json",
            "import xgboost; m = xgboost.XGBClassifier(); m.load_model('m.json'); p = m.predict_proba(X)[:, 1]",
        ),
    ],
)
def test_its_own_library_alone_reloads_it(name, file, code, tmp_path):
    point = repair(MODELS[name]())[-3]
    point.model.save_model(tmp_path / file)
    TEST.X.to_parquet(tmp_path / "X")
    script = (
        f"import sys, pandas; sys.modules['fairfront'] = None; X = pandas.read_parquet('X'); "
        f"{code}; print((1 * (p > 0.5)).tolist())"
    )
    printed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True).stdout
    assert json.loads(printed) == point.predict(TEST.X).tolist()


def test_reason_codes_sum_to_the_score():
    point = repair(MODELS["lightgbm"]())[-1]
    np.testing.assert_allclose(
        point.model.predict(TEST.X, pred_contrib=True).sum(axis=1), point.decision_function(TEST.X), atol=1e-8
    )
    point = repair(MODELS["xgboost"]())[-1]
    codes = point.model.get_booster().predict(xgboost.DMatrix(TEST.X, enable_categorical=True), pred_contribs=True)
    np.testing.assert_allclose(expit(codes.sum(axis=1)), point.predict_proba(TEST.X)[:, 1], atol=1e-4)


def reloaded(model):
    return xgboost.Booster(model_file=model.get_booster().save_raw())


@pytest.mark.parametrize(
    "fit",
    [
        lambda: light(monotone_constraints=[1, 0, 1, 0, 0]).fit(*TRAINING[:2]),
        lambda: extreme(monotone_constraints={"income": 1, "age": 1}).fit(*TRAINING[:2]),
        lambda: HistGradientBoostingClassifier(max_iter=20, monotonic_cst={"income": 1, "age": 1}).fit(*TRAINING[:2]),
        lambda: reloaded(extreme(monotone_constraints={"income": 1, "age": 1}).fit(*TRAINING[:2])),
    ],
)
def test_monotone_constraints_still_hold(fit):
    point = repair(fit())[-1]
    assert point.audit.gap().value < 0.06
    for column in ("income", "age"):
        scores = [
            probabilities(point.model, TEST.X[:200].assign(**{column: value})) for value in np.linspace(-3, 3, 25)
        ]
        assert np.diff(scores, axis=0).min() >= -1e-6


MANY = three(rows=6000, groups=12)


def tree_paths(model):
    """For each leaf of each tree, the features on the way to it."""

    def paths(node, above):
        children = node.get("children") or [node[side] for side in ("left_child", "right_child") if side in node]
        feature = node.get("split_feature", node.get("split"))
        return [path for child in children for path in paths(child, [*above, int(str(feature)[-1])])] or [above]

    if isinstance(model, xgboost.XGBModel):
        return [paths(json.loads(tree), []) for tree in model.get_booster().get_dump(dump_format="json")]
    return [paths(tree["tree_structure"], []) for tree in model.booster_.dump_model()["tree_info"]]


@pytest.mark.parametrize(
    "model",
    [
        light(max_depth=3, monotone_constraints=[1, 0, 1, -1, 0], interaction_constraints=[[0, 2], [1, 3, 4]]),
        extreme(monotone_constraints=(1, 0, 1, -1, 0), interaction_constraints="[[0, 2], [1, 3, 4]]"),
    ],
    ids=["lightgbm", "xgboost"],
)
def test_many_groups_share_a_few_trees_that_keep_every_constraint(model):
    training, validation, test = MANY
    model.fit(*training[:2])
    front = ff.repair(model, **training.fit, validation=validation, holdout=test, constraints=PARITY)
    repaired = front[-1].model
    assert gap(repaired.predict(test.X), test) < gap(model.predict(test.X), test) / 2.5
    trees = tree_paths(repaired)
    assert 0 < len(trees) - len(tree_paths(model)) <= 22
    assert all(len(path) <= 3 and (set(path) <= {0, 2} or set(path) <= {1, 3, 4}) for tree in trees for path in tree)
    for column, sign in ((0, 1), (2, 1), (3, -1)):
        rows = [np.where(np.arange(5) == column, value, test.X[:300]) for value in np.linspace(-3, 3, 40)]
        assert (sign * np.diff([probabilities(repaired, X) for X in rows], axis=0)).min() >= -1e-6


@pytest.mark.parametrize("make", [light, extreme])
def test_features_that_allow_no_split_leave_the_intercept(make):
    training, validation, _ = (part._replace(X=part.X * [1, 1, 1, 1, 0]) for part in MANY)
    front = ff.repair(make().fit(*training[:2]), **training.fit, validation=validation, correction_features=[4])
    for point in front:
        moved = point.decision_function(training.X) - original(front).decision_function(training.X)
        assert np.ptp(moved) < 1e-5


@pytest.mark.parametrize("make", [light, extreme])
def test_the_correction_reads_only_what_it_may(make):
    with_sex = [part._replace(X=part.X.assign(sex=(part.s == "M") * 1)) for part in (TRAINING, VALIDATION, TEST)]
    model, X = make().fit(*with_sex[0][:2]), with_sex[2].X

    def corrections(changed, **options):
        front = ff.repair(model, **with_sex[0].fit, validation=with_sex[1], constraints=PARITY, **options)
        assert any("own model reads the group column 'sex'" in note for note in front.notes)
        return [front[-1].decision_function(rows) - original(front).decision_function(rows) for rows in (X, changed)]

    np.testing.assert_allclose(*corrections(X.assign(sex=1 - X.sex)), atol=1e-5)
    np.testing.assert_allclose(*corrections(X.assign(proxy=0.0), correction_features=["income", "job"]), atol=1e-5)
    assert not np.allclose(*corrections(X.assign(proxy=0.0)), atol=0.1)


@pytest.mark.parametrize("make", [light, extreme])
def test_sparse_features_and_columns_in_another_order(make):
    parts = [part._replace(X=sparse.csr_matrix(part.X * (part.X > 0))) for part in three(numbers)]
    front = ff.repair(make().fit(*parts[0][:2]), **parts[0].fit, validation=parts[1], constraints=PARITY)
    assert gap(front[-1].model.predict(parts[2].X), parts[2]) < 0.07
    model = make().fit(*TRAINING[:2])
    turned = [part._replace(X=part.X.iloc[:, ::-1]) for part in (TRAINING, VALIDATION)]
    front = ff.repair(model, **turned[0].fit, validation=turned[1])
    assert np.array_equal(original(front).predict(TEST.X), model.predict(TEST.X))
    new, missing = (TEST.X.assign(job=TEST.X.job.astype(object).mask(TEST.X.index % 10 == 0, v)) for v in ("new", None))
    assert np.array_equal(front[-1].predict(new), front[-1].predict(missing))


def test_an_unknown_objective_is_refused():
    model = lightgbm.train({"objective": "cross_entropy_lambda", "verbose": -1}, lightgbm.Dataset(*TRAINING[:2]), 3)
    with pytest.raises(ff.InputError, match="objective is 'cross_entropy_lambda'"):
        repair(model)
    with pytest.raises(ff.InputError, match="does not apply to a regression"):
        repair(lightgbm.train({"objective": "l2", "verbose": -1}, lightgbm.Dataset(*TRAINING[:2]), 3))
    with pytest.raises(ff.InputError, match='method="path"'):
        repair(MODELS["lightgbm"](), method="fair-ij")


@pytest.mark.parametrize("classes", [2, 3])
def test_a_large_batch_is_scored_bit_for_bit_as_lightgbm_scores_it(classes):
    random = np.random.default_rng(0)
    X = random.normal(size=(6000, 10))
    y = np.digitize(X[:, 0] + X[:, 1] + random.normal(size=len(X)), [0, 1][: classes - 1])
    X[random.random(X.shape) < 0.3] = np.nan
    model = lightgbm.LGBMClassifier(n_estimators=40, verbose=-1).fit(X, y)
    assert np.array_equal(LightGBM.of(model).scores(X), model.predict(X, raw_score=True).reshape(len(X), -1))
