"""Rows get the same checks and the same bounds, in whatever form and at whatever time they come."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import fairfront as ff
from tests.support import PARITY, numbers


def by_x(X):
    return expit(np.asarray(X)[:, 0].astype(float))


def rows(count, seed, groups=("F", "M")):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(count, 2)), columns=["x", "z"])
    return ff.Rows(X, (X.x + random.logistic(size=count) > 0).to_numpy() * 1, random.choice(groups, count))


def with_heavy_rows(count, seed, heavy, as_clusters=False):
    """The first rows are men with high scores, who weigh much or share one huge cluster."""
    X, y, sex, *_ = rows(count, seed)
    is_heavy = np.arange(count) < heavy
    X, y, sex = X.assign(x=X.x.where(~is_heavy, 3 + X.z.abs())), y | is_heavy, np.where(is_heavy, "M", sex)
    if as_clusters:
        return ff.Rows(X, y, sex, clusters=np.where(is_heavy, -1, seed * 10**6 + np.arange(count) // 2))
    return ff.Rows(X, y, sex, np.where(is_heavy, 500.0, 1.0 + np.arange(count) % 2 / 10))


@pytest.mark.parametrize(("heavy", "as_clusters"), [(5, False), (3_000, True)])
def test_a_later_holdout_allows_for_the_heavy_rows_that_it_lacks(heavy, as_clusters, tmp_path):
    asked = {"validation": with_heavy_rows(20_000, 0, heavy, as_clusters), "constraints": PARITY}
    first, later = (with_heavy_rows(6_000, seed, 0, as_clusters) for seed in (1, 2))
    ff.front_of([by_x], holdout=first, **asked).save(tmp_path / "front")
    again = ff.load(tmp_path / "front", model=by_x).with_holdout(later)[0].audit.gap()
    assert again == pytest.approx(ff.front_of([by_x], holdout=later, **asked)[0].audit.gap())
    assert again.high > 0.1 > 3 * again.value


def test_that_allowance_does_not_depend_on_which_group_has_the_median_weight():
    def weighted(part, women):
        sex = np.where(np.arange(len(part.y)) >= len(part.y) - women, "F", "M")
        return part._replace(sensitive_features=sex, sample_weight=part.sample_weight * np.where(sex == "F", 400, 1))

    holdout = weighted(with_heavy_rows(6_000, 1, 0), 3_010)
    fronts = [
        ff.front_of(
            [by_x], validation=weighted(with_heavy_rows(20_000, 0, 5), women), holdout=holdout, constraints=PARITY
        )
        for women in (9_990, 10_010)
    ]
    assert fronts[0][0].audit.gap().high == pytest.approx(fronts[1][0].audit.gap().high, abs=0.005)


def test_a_dropped_column_hides_no_copies_in_a_later_holdout():
    def stamped(part, seed):
        return part._replace(X=part.X.assign(stamp=np.random.default_rng(seed).random(len(part.y))))

    training, new = stamped(rows(3_000, 0), 0), rows(2_000, 1)
    front = ff.train(*training[:2], sensitive_features=training[2], drop=["stamp"], constraints=PARITY)
    again = np.r_[np.arange(2_000), np.flatnonzero(new.y)[:600]]
    copied = ff.Rows(new.X.iloc[again].reset_index(drop=True), new.y[again], new[2][again])
    assert front.with_holdout(stamped(copied, 1), assume="repeats_are_copies")[0].audit.rows == 2_000


def test_a_later_holdout_needs_the_groups_that_were_merged():
    many = ["F"] * 49 + ["M"] * 49 + ["X", "Y"]
    front = ff.front_of([by_x], validation=rows(4_000, 0, many), constraints=PARITY, min_group_size=100)
    with pytest.raises(ff.InputError, match="small groups"):
        front.with_holdout(rows(2_000, 1))
    assert len(front.with_holdout(rows(2_000, 1), small_groups="drop")[0].audit.by_group) == 2


def test_a_sum_of_fronts_knows_its_own_rows_and_numbers_its_searches():
    training, validation = numbers(2_000, 0), numbers(4_000, 1)
    asked = {"sensitive_features": training.s, "validation": validation, "constraints": PARITY, "points": 3}
    models = LogisticRegression(C=1e-3), LGBMClassifier(n_estimators=20, verbose=-1)
    first, second = (ff.repair(model.fit(*training[:2]), *training[:2], **asked) for model in models)
    both = first + second
    with pytest.raises(ff.InputError, match="training rows"):
        both.with_holdout(training)
    chosen = both.select(max_gap=0.9)
    name = "path (2)" if isinstance(chosen.model, LGBMClassifier) else "path"
    assert both.record.settings[name] is chosen.search.settings
    assert f"the one by &#39;{name}&#39;" in both.page() and "path (2)" in repr(both)


WHOLE = rows(3_000, 0).X.mul(1_000).round().astype(int).assign(band=np.arange(3_000) % 5)
DISGUISES = {
    "an array": lambda X: X.to_numpy(),
    "another column": lambda X: X.assign(note=np.arange(len(X)) % 3),
    "categories": lambda X: X.astype({"band": "category"}),
}


@pytest.mark.parametrize("name", DISGUISES)
def test_training_rows_are_recognised_in_a_holdout_of_another_form(name):
    _, y, sex, *_ = rows(3_000, 0)
    with pytest.raises(ff.InputError, match="are the training rows"):
        ff.train(WHOLE, y, sensitive_features=sex, holdout=(DISGUISES[name](WHOLE[:1_500]), y[:1_500], sex[:1_500]))


def test_clusters_of_the_holdout_alone_do_not_hide_the_training_rows_persons():
    def visits(seed):
        X, y, *_ = rows(4_000, seed)
        patient = np.random.default_rng(seed).integers(1_200, size=4_000)
        return ff.Rows(X.assign(patient=[f"p{own}" for own in patient]), y, np.where(patient % 2, "F", "M"))

    training, holdout = visits(0), visits(1)
    with pytest.raises(ff.InputError, match="'patient' of training rows"):
        ff.train(*training[:2], sensitive_features=training[2], holdout=holdout._replace(clusters=holdout.X.patient))


def test_a_dict_of_reordered_columns_is_refused():
    X, y, sex, *_ = rows(500, 0)
    with pytest.raises(ff.InputError, match="index of"):
        ff.train(dict(X.sample(frac=1, random_state=0).items()), pd.Series(y), sensitive_features=sex)


def test_a_missing_word_in_a_list_of_labels_is_no_class():
    X, y, sex, *_ = rows(1_000, 0)
    words = pd.Series(np.array(["no", "yes"])[y]).mask(X.z > 2).tolist()
    assert ff.FairClassifier().fit(X, words, sensitive_features=sex).classes_.tolist() == ["no", "yes"]


def test_the_exposure_is_not_counted_as_deviance_that_the_model_explains():
    def claims(seed):
        X, _, sex, *_ = rows(4_000, seed)
        random = np.random.default_rng(seed + 10)
        offset = np.log(random.uniform(0.05, 3, 4_000))
        return ff.Rows(X, random.poisson(np.exp(offset + 0.3 * X.x)), sex, offset=offset)

    training, holdout, family = claims(0), claims(1), sm.families.Poisson()
    model = sm.GLM(training.y, sm.add_constant(training.X), family, offset=training.offset).fit()
    front = ff.front_of([model], validation=claims(2), holdout=holdout)
    null = sm.GLM(holdout.y, np.ones(4_000), family, offset=holdout.offset).fit().deviance
    own = family.deviance(holdout.y, front[0].predict(holdout.X, offset=holdout.offset))
    assert front.table.deviance_explained[0] == pytest.approx(1 - own / null, abs=1e-4)
