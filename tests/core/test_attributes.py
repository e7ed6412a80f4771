"""The three forms of attribute, alone and together."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import fairfront as ff
from tests.support import PARITY

RANDOM = np.random.default_rng(0)
CHANCE, SEX = RANDOM.beta(0.3, 0.6, 20_000), RANDOM.choice(["F", "M"], 20_000)
MINORITY = RANDOM.random(20_000) < CHANCE
APPROVED = RANDOM.random(20_000) < np.where(MINORITY, 0.4, 0.7)
RACE = pd.DataFrame({"minority": CHANCE, "majority": 1 - CHANCE})


@pytest.mark.parametrize("form", [ff.Probabilities, ff.Memberships])
def test_a_form_in_a_dict_is_read_as_it_is_alone(form):
    policy = [ff.Constraint(PARITY, on=name, max_gap=0.05) for name in ("race", "sex")]
    mixed = ff.audit(y_pred=APPROVED, sensitive_features={"race": form(RACE), "sex": SEX}, constraints=policy)
    alone = ff.audit(y_pred=APPROVED, sensitive_features=form(RACE))
    pd.testing.assert_frame_equal(mixed[0].by_group, alone.by_group)
    assert [part.verdict for part in mixed] == ["breached", "met"]


@pytest.mark.parametrize(("constraint", "joint"), [({}, " & "), ({"on": "race", "within": "sex"}, " in ")])
def test_a_slope_is_fitted_inside_each_cell_of_the_other_attributes(constraint, joint):
    people = {"race": ff.Probabilities(RACE), "sex": SEX}
    rates = ff.audit(
        y_pred=APPROVED, sensitive_features=people, constraints=ff.Constraint(PARITY, **constraint)
    ).by_group
    for sex in "FM":
        fitted = np.linalg.lstsq(RACE[sex == SEX], APPROVED[sex == SEX] * 1.0)[0]
        assert rates.selection_rate[[f"{race}{joint}{sex} (slope)" for race in RACE]].tolist() == pytest.approx(fitted)


def test_a_repair_holds_for_an_estimated_race_and_a_known_sex_together():
    X = pd.DataFrame({"income": RANDOM.normal(-1.0 * MINORITY), "hours": RANDOM.normal(1.0 * (SEX == "M"))})
    X["merit"] = RANDOM.normal(size=20_000)
    y = RANDOM.logistic(2 * X.income + X.hours + 2 * X.merit) > 0

    def rows(part):
        return X[part], y[part], {"race": ff.Probabilities(RACE[part]), "sex": SEX[part]}

    training, validation = rows(slice(6000)), rows(slice(6000, None))
    policy = [ff.Constraint(PARITY, on=name, max_gap=0.15) for name in ("race", "sex")]
    model = LogisticRegression().fit(*training[:2])
    front = ff.repair(model, *training[:2], sensitive_features=training[2], validation=validation, constraints=policy)
    decided = pd.Series(front.select().predict(X))
    assert np.ptp(decided.groupby(MINORITY).mean()) < 0.15 and np.ptp(decided.groupby(SEX).mean()) < 0.15


FORMS = {
    "labels": lambda cells: cells,
    "memberships": lambda cells: ff.Memberships({"member": cells}, background=True),
    "probabilities": lambda cells: ff.Probabilities({"member": cells}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("blank", ["nan", "masked", "code", "word"])
def test_blanks_and_unknown_values_mean_the_same_in_each_form(form, blank):
    flag, is_blank = np.tile([1, 0, 0], 1000), np.tile([False, False, True], 1000)
    cells = {
        "nan": np.where(is_blank, np.nan, flag),
        "masked": np.ma.masked_array(flag, is_blank),
        "code": np.where(is_blank, 9, flag),
        "word": pd.Series(flag, dtype=object).mask(is_blank, "Declined"),
    }
    decided = np.where(is_blank, 0, np.arange(3000) // 3 % np.where(flag, 2, 4) > 0)
    audit = ff.audit(y_pred=decided, sensitive_features=FORMS[form](cells[blank]), unknown=[9, "declined"])
    assert audit.missing_group == 1000 and audit.gap().value == pytest.approx(0.25)


def test_probabilities_of_nought_and_one_have_the_bounds_of_labels():
    group, decided = np.arange(3005) < 5, np.arange(3005) % 30 < 29
    by_chance = ff.audit(y_pred=decided, sensitive_features=ff.Probabilities({"a": ~group * 1.0, "b": group * 1.0}))
    assert by_chance.gap().high == pytest.approx(
        ff.audit(y_pred=decided, sensitive_features=group).gap().high, abs=1e-4
    )


@pytest.mark.parametrize(
    ("groups", "options", "cause"),
    [
        (ff.Memberships({"a": [0, 1, 9, 1], "b": [1, 0, 0, 0]}), {}, r"holds 9.*unknown=\[9\]"),
        (ff.Memberships({"a": [0, 1, -1, 1], "b": [1, 0, 0, 0]}), {}, "holds -1"),
        (ff.Probabilities({"a": [0.2, 0.9, -1, 1]}), {}, "holds -1"),
        (ff.Memberships({"a": [0, 1, 0, 1], "b": [1, 0, 0, 0]}), {"bins": [0.5]}, "bins cut"),
        (pd.DataFrame({"sex": list("abab"), "race": [ff.Probabilities({"a": [1.0]})] * 4}), {}, "in a dict"),
        ([list("abab"), ff.Probabilities({"a": [1.0]})], {}, "a name"),
        (dict.fromkeys("ab", ff.Probabilities({"x": [0.1, 0.9, 0.4, 0.6]})), {}, "a constraint of its own"),
        ({"race": ff.Probabilities({"x": [0.1, 0.9, 0.4]}), "sex": list("abab")}, {}, "different numbers of rows"),
        (
            {"race": ff.Probabilities({"x": [0.1, 0.9, 0.4, 0.6]}), "sex": list("abab")},
            {"constraints": ff.Constraint(PARITY, on="sex", within="race")},
            "needs a column of labels",
        ),
    ],
)
def test_what_a_form_cannot_hold_is_refused(groups, options, cause):
    with pytest.raises(ff.InputError, match=cause):
        ff.audit(y_pred=[0, 1, 1, 0], sensitive_features=groups, **options)


def test_a_mask_is_missing_in_every_column():
    mask = np.arange(20_000) % 10 == 0
    columns = {"y_true": MINORITY * 1, "y_pred": APPROVED * 1, "sensitive_features": (SEX == "F") * 1}
    for name, values in columns.items():
        masked = ff.audit(**columns | {name: np.ma.masked_array(values, mask)})
        assert masked.to_dict() == ff.audit(**columns | {name: np.where(mask, np.nan, values)}).to_dict()
