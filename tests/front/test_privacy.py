"""Floors count persons, in everything that is printed or saved."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import fairfront as ff
from fairfront.data.encoding import AsGiven, TableEncoder
from fairfront.data.schema import Schema
from fairfront.presentation.audit_views import print_audit
from tests.storage.policy_figures import POLICIES

OWN_PAY = 87_654


def payroll(persons, rows_each):
    """Return a table in which the group "own" is so many persons, who all have `OWN_PAY`."""
    random, rows = np.random.default_rng(0), persons * rows_each
    table = pd.DataFrame({"group": random.choice(["F", "M"], 600).astype(object), "person": np.arange(600) + persons})
    table["pay"] = random.normal(50_000, 5_000, 600).round()
    table.loc[: rows - 1, ["group", "pay"]] = "own", OWN_PAY
    table.loc[: rows - 1, "person"] = np.arange(rows) // rows_each
    return table


def views(audit, capsys):
    print_audit(audit)
    return {
        "page": audit.page(),
        "notebook": audit._repr_html_(),
        "repr": repr(audit),
        "finding": audit.finding(),
        "json": json.dumps(audit.to_dict()),
        "terminal": capsys.readouterr().out,
    }


def cells_of(page, table):
    rows = re.findall(r"<tr.*?</tr>", page.split(f'aria-label="{table}"')[1].split("</table>")[0], re.S)
    cells = [re.findall(r"<t[hd][^>]*>(.*?)</t[hd]>", row, re.S) for row in rows[1:]]
    return {name: others for name, *others in cells}


@pytest.mark.parametrize(("persons", "rows_each"), [(1, 1), (1, 12), (2, 40), (3, 1), (3, 12)])
def test_the_pay_of_under_three_persons_is_in_no_view(persons, rows_each, capsys):
    table = payroll(persons, rows_each)
    audit = ff.audit(
        y_pred=table.pay,
        task="regression",
        sensitive_features=table.group,
        clusters=table.person if rows_each > 1 else None,
        constraints=ff.Constraint("mean_parity", max_gap=0.1),
    )
    shown = views(audit, capsys)
    has_pay = {name: bool(re.search(r"87,?65[34]", text)) for name, text in shown.items()}
    assert has_pay == dict.fromkeys(shown, persons >= 3)
    assert "can tell on" in shown["page"] and "can tell on" in shown["notebook"]
    assert audit.by_group["mean"]["own"] == pytest.approx(OWN_PAY)
    means = table.groupby("group").pay.mean()
    assert audit.to_dict()["gaps"]["mean_parity"]["value"] == pytest.approx(np.ptp(means) / table.pay.std(ddof=0))


def test_the_error_of_a_groups_one_labelled_person_is_withheld(capsys):
    table = payroll(20, 1)
    truth = (table.pay + 111).where((table.group != "own") | (table.index == 0))
    truth[0] = OWN_PAY + 777
    audit = ff.audit(truth, table.pay, task="regression", sensitive_features=table.group, constraints="error_parity")
    assert audit.by_group.squared_error["own"] == pytest.approx(777**2)
    assert not [name for name, text in views(audit, capsys).items() if re.search(r"603,?72[89]", text)]
    assert audit.to_dict()["by_group"][-1]["mean"] == pytest.approx(OWN_PAY)


def test_one_persons_rate_is_printed_nowhere_and_stays_in_json(capsys):
    table = payroll(1, 13)
    decision = np.where(table.group == "own", table.index < 3, table.pay > 50_000).astype(int)
    policy = ff.Constraint("demographic_parity", min_ratio=0.8)
    options = {"sensitive_features": table.group, "clusters": table.person, "favorable": 1, "constraints": policy}
    audit = ff.audit(y_pred=decision, **options)
    shown = views(audit, capsys)
    shown["models"] = ff.audit(y_pred={"a": decision, "b": decision}, **options).page()
    assert json.loads(shown.pop("json"))["by_group"][-1]["selection_rate"] == pytest.approx(3 / 13)
    assert not [name for name, text in shown.items() if re.search(r"23\.(1|08)%|0\.231", text)]


@pytest.mark.parametrize("form", ["labels", "memberships", "probabilities"])
def test_persons_are_counted_as_pandas_counts_them(form):
    random = np.random.default_rng(1)
    person, score = random.integers(0, 150, 900), random.random(900)
    y = np.where(random.random(900) < 0.7, np.nan, random.integers(0, 2, 900))
    chance = random.random(900)
    inside = pd.DataFrame({"a": chance < 0.1, "b": chance >= 0.1})
    groups = inside.idxmax(axis=1)
    if form == "memberships":
        inside["b"] = chance > 0.05
        groups = ff.Memberships(inside)
    elif form == "probabilities":
        inside = pd.DataFrame({"a": chance, "b": 1 - chance})
        groups = ff.Probabilities(inside)
    audit = ff.audit(y, y_score=score, sensitive_features=groups, clusters=person, constraints="demographic_parity")
    persons, labelled = audit.sums.persons, ~np.isnan(y)
    assert persons.in_all[:2] == pytest.approx(inside.groupby(person).max().sum().to_numpy())
    assert persons.labelled[:2] == pytest.approx(inside[labelled].groupby(person[labelled]).max().sum().to_numpy())
    assert persons.too_few_rows[0] == pytest.approx(inside.a.groupby(person).sum().nlargest(10).sum())


def test_a_range_of_scores_and_a_curve_need_enough_persons():
    person = np.arange(1_200) // 12
    group = np.where(person < 9, "nine persons", "the rest")
    options = {"y_score": 0.5 + person / 2_000, "sensitive_features": group, "constraints": "score_parity"}
    for clusters, is_shown in ((None, True), (person, False)):
        page = ff.audit(person % 2, clusters=clusters, **options).page()
        assert any(cells_of(page, "Calibration by group")["nine persons"]) == is_shown
        assert ("nine persons" in page.split("<svg")[1].split("</svg>")[0]) == is_shown


def test_a_saved_panel_keeps_its_floors_and_no_persons_value(tmp_path):
    random, person = np.random.default_rng(0), np.arange(3_600) // 12
    incomes, sex = np.exp(random.normal(10.5, 0.5, 300)).round(2), random.integers(0, 2, 300)
    jobs = np.where(np.arange(300) % 20, random.choice(["cook", "clerk"], 300), [f"own job {k}" for k in range(300)])
    X = pd.DataFrame({"income": incomes[person], "job": jobs[person], "x": random.normal(size=3_600) + sex[person]})
    front = ff.train(X, X.x + random.normal(size=3_600) > 0.5, sensitive_features=sex[person], clusters=person)
    front.save(tmp_path / "front")
    manifest = (tmp_path / "front/manifest.json").read_text()
    assert "clerk" in manifest and "own job" not in manifest
    assert not set(map(float, re.findall(r"\d+\.\d+", manifest))) & set(incomes[incomes % 1 > 0])

    loaded, with_own_jobs = ff.load(tmp_path / "front"), X[X.job.str.startswith("own")]
    assert (loaded[-1].predict(with_own_jobs) == front[-1].predict(with_own_jobs)).all()
    assert loaded[0].audit.sums.persons.in_all.tolist() == (front[0].audit.sums.moments.sizes / 12).tolist()

    fairest = ff.Front([point for point in loaded if not (point.trivial or point.is_baseline)][-1:], loaded.record)
    swapped = cells_of(fairest.page(), "Who is swapped in and out").values()
    shares = [(int(cells[side]), cells[side + 1]) for cells in swapped for side in (0, 2) if int(cells[side])]
    assert any(10 < rows <= 120 for rows, _ in shares)
    assert all((share == "withheld") == (rows <= 120) for rows, share in shares)


def test_an_older_front_goes_by_its_effective_clusters():
    sums = ff.load(POLICIES / "v2/weights_clusters")[0].audit.sums
    weights, squares = sums.moments.sums[0].sum(axis=1), sums.moments.clustered[0].sum(axis=(1, 2))
    assert sums.persons.in_all == pytest.approx(weights**2 / squares)
    assert (sums.persons.in_all < sums.moments.sizes).all()


def test_quantiles_and_means_are_exact_only_if_they_are_plain_or_common():
    person = np.arange(480) // 12
    table = pd.DataFrame(
        {
            "income": 31_234.56 + 1_001.01 * person,
            "age": 20 + person,
            "capped": np.minimum(60_123.45, 31_234.56 + 1_001.01 * person),
            "bonus": np.where(person == 0, 8_765.43, np.nan),
        }
    )
    income, age, capped, bonus = Schema.fit([table]).columns
    assert len(income.typical) == 25 and not set(income.typical) & set(table.income)
    assert len(age.typical) == 25 and set(age.typical) <= set(table.age)
    assert set(capped.typical) & set(table.capped) == {60_123.45}
    assert (bonus.mean, bonus.typical) == (8_800, [8_800])


def test_one_persons_category_is_unlisted_unless_the_column_is_a_kept_id():
    person = np.arange(720) // 12
    table = pd.DataFrame({"job": np.where(person == 0, "own", "cook"), "id": [f"p{k}" for k in person]})
    for reader in (TableEncoder.fit(table, "trees", clusters=person), AsGiven.fit(table, clusters=person)):
        job, kept = reader.schema.columns
        assert (job.categories, job.has_common_unlisted, len(kept.categories)) == (["cook"], True, 60)
    assert TableEncoder.fit(table[11:20], "trees").schema.columns[0].categories == ["cook"]


def test_a_saved_span_does_not_end_at_a_persons_prediction():
    random = np.random.default_rng(0)
    parts = []
    for _ in range(3):
        X = pd.DataFrame({"x": random.normal(size=400), "z": random.normal(size=400)})
        parts.append((X, X.x + random.normal(size=400), random.integers(0, 2, 400)))
    (X, y, sex), validation, holdout = parts
    validation[0].loc[0, "x"] = 30.0
    options = {"task": "regression", "constraints": "mean_parity", "validation": validation, "holdout": holdout}
    front = ff.repair(lambda rows: rows.x.to_numpy(), X, y, sensitive_features=sex, **options)
    sums = next(point for point in front if point.original).audit.sums
    scale = next(own.scale for kind, own in sums.measured.items() if kind.name == "values")
    assert 30.001 < scale.centre + scale.unit * scale.span.high < 30.3


@pytest.mark.parametrize(("counties", "towns_each", "rows_each"), [(20, 1, 120), (30, 4, 20)])
def test_places_inside_clusters_stay_features(counties, towns_each, rows_each):
    town = np.arange(counties * towns_each).repeat(rows_each)
    schema = Schema.fit([pd.DataFrame({"town": [f"town {each}" for each in town]})], clusters=town // towns_each)
    assert len(schema.columns[0].categories) == counties * towns_each


def test_saved_trees_do_not_hold_a_columns_extremes(tmp_path):
    table = payroll(persons=1, rows_each=1)
    front = ff.train(table[["pay"]], table.pay > 50_000 + table.person % 7 * 900, sensitive_features=table.person % 2)
    front.save(tmp_path / "front")
    trees = [path.read_text() for path in (tmp_path / "front/data").glob("*.txt")]
    assert trees and not any(str(OWN_PAY) in text for text in trees)
    assert (ff.load(tmp_path / "front")[-1].predict(table) == front[-1].predict(table)).all()


def test_a_person_with_many_rows_has_no_category_listed():
    person = np.arange(1200) // 120
    table = pd.DataFrame({"job": np.where(person == 0, "senator", "cook")})
    assert Schema.fit([table], clusters=person).columns[0].categories == ["cook"]


def test_no_note_says_which_rates_one_person_lacks():
    groups = ["a", "b"] * 100 + ["c"]
    audit = ff.audit([0, 1, 1, 0] * 50 + [1], [0, 1, 0, 0, 1] * 40 + [0], sensitive_features=groups)
    assert "of 'c' is undefined" not in " ".join(repr(audit).split())


@pytest.mark.parametrize("ceiling", [0.1, 0.6])
def test_the_worst_level_is_not_printed_if_it_is_a_tiny_groups_rate(ceiling):
    groups, persons = ["tiny"] * 40 + ["a", "b"] * 980, [-1] * 20 + [-2] * 20 + list(range(1960))
    decided = np.r_[np.arange(40) < 29, np.arange(1960) % 4 < 2]
    limit = ff.Constraint("selection_rate", at_most=ceiling)
    result = ff.audit(y_pred=decided, sensitive_features=groups, clusters=persons, constraints=limit)
    assert result.highest("selection_rate").value == 0.725
    assert not any(
        rate in shown for rate in ("0.725", "72.5") for shown in (str(result), result.finding(), result.page())
    )
