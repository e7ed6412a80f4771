import pickle
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

import fairfront as ff
from fairfront.front.selection import Shortfall, Status
from tests.browsers import rows_of
from tests.front.subjects import CAPTION, HELD, KINDS, SCRIPT, default
from tests.front.subjects import subjects as every_subject
from tests.support import PARITY, original, table, three

TRAINING, VALIDATION, HOLDOUT = (
    part._replace(s=part.s.replace("F", SCRIPT), X=part.X.rename(columns={"proxy": "<img src=x>"}))
    for part in three(table)
)


@pytest.fixture(scope="module")
def chosen():
    front = ff.train(**TRAINING.fit, validation=VALIDATION, holdout=HOLDOUT, constraints=PARITY, favorable=1)
    front.select(max_gap=0.1)
    return front


@pytest.mark.parametrize("scripts", [True, False])
def test_the_picker_works_by_mouse_chart_and_keyboard(show, chosen, scripts):
    page, place = show(chosen, java_script_enabled=scripts), chosen.selection.chosen
    heading = page.locator(".panel:visible h3")
    assert page.locator(".finding").inner_text().startswith(f"Point {place} meets demographic parity")
    assert heading.inner_text() == f"Point {place}: repair, the chosen model"
    page.check("#point-3")
    assert heading.inner_text().startswith("Point 3:")
    assert f"{chosen[3].audit.by_group.selection_rate['M']:.1%}" in page.locator(".panel:visible").inner_text()
    page.keyboard.press("ArrowRight")
    assert heading.inner_text().startswith("Point 4:")
    page.locator(".wide .ring-9").click(force=True)
    assert heading.inner_text().startswith("Point 9:")


def test_it_says_who_loses_and_what_the_correction_leans_on(show, chosen):
    point, men = chosen.selected(), (HOLDOUT.s == "M").to_numpy()
    before, after = original(chosen).predict(HOLDOUT.X), point.predict(HOLDOUT.X)
    text = show(chosen).inner_text("#decision")
    assert (
        f"M: {((before > after) & men).sum():,} lose the favourable outcome (1) "
        f"and {((before < after) & men).sum()} gain"
    ) in text
    assert f"{(before != after).sum():,} of 4,000 holdout decisions change" in text
    assert next(iter(point.change.reliance)) == "<img src=x>" and min(point.change.proxy_auc) > 0.85


@pytest.mark.parametrize("of_audit", [False, True])
def test_users_text_stays_text_and_the_page_fits_a_phone(show, chosen, of_audit):
    subject = chosen[0].audit if of_audit else chosen
    page = show(subject, viewport={"width": 360, "height": 700})
    assert SCRIPT in page.inner_text("main") and page.locator("script, img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert (
        "<script" not in subject._repr_html_()
        and "&lt;script" in (subject if of_audit else subject[0].audit)._repr_html_()
    )


def test_a_failure_or_no_choice_is_the_finding(show, front):
    assert show(front).inner_text(".finding").startswith("No tolerance was set")
    with pytest.raises(ff.ToleranceNotMet):
        front.select(max_gap=0.001)
    assert show(front).inner_text(".finding").startswith("No model was shown")


def test_undefined_rates_are_said_to_be_so(show):
    result = ff.audit([0, 0, 1, 0], np.zeros(4), sensitive_features=list("aabb"), y_score=[0.1, 0.2, 0.3, 0.4])
    text = show(result).inner_text("main")
    assert "undefined" in text and "nan" not in text.lower()
    ratio = ff.Constraint(PARITY, min_ratio=0.8)
    nobody = ff.audit(y_pred=np.zeros(8), sensitive_features=list("ab" * 4), constraints=ratio, favorable=1)
    assert "the ratio is undefined" in nobody.finding()


@pytest.fixture(scope="module")
def subjects():
    return every_subject()


def numbers_in(text):
    return [float(found.replace(",", "")) for found in re.findall(r"[-+]?\d[\d,]*\.\d+", text)]


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_page_has_its_date_its_own_terms_and_no_markup_of_the_users(show, subjects, kind):
    page = show(subjects[kind], CAPTION if kind in ("policy", "trend", "models") else None)
    text, terms = page.inner_text("main"), page.locator(".terms dt").all_inner_texts()
    assert not re.search(r"\b(nan|inf|None)\b", text) and page.locator("script, img").count() == 0
    assert re.match(r"Written\s*20\d\d-\d\d-\d\d", page.inner_text(".metadata"))
    assert ("Ratio" in terms) == (kind not in ("scores", "regression"))  # only with a favourable outcome
    assert ("True-positive rate" in text) == (kind not in ("regression", "hiring"))
    if isinstance(subjects[kind], ff.Front):
        assert {"Point", "Front", "Holdout", "Tolerance", "Bound", "Baseline"} <= set(terms)
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.role") == "region"


def test_each_gap_has_its_unit_and_its_reference(show, subjects):
    page = show(subjects["regression"])
    units = {row[0].split(" parity")[0]: row[0] for row in rows_of(page, "Every criterion by sex")}
    assert "standard deviations" in units["Mean"] and "squared" in units["Error"] and "shares" in units["Score"]
    text = show(subjects["lending"]).inner_text("main")
    assert "Each gap is measured from A rather long sex 1." in text and "between the two furthest groups" in text


def test_who_loses_names_and_draws_every_group(show, subjects):
    front, (X, amount, groups) = subjects["policy"], HELD
    before, after = (pd.Series(point.predict(X)) for point in (original(front), front.selected()))
    page = show(front)
    said = page.locator("#decision li", has_text="Accuracy falls").inner_text()
    for _, column in groups.items():
        change = ((after == default(amount)) * 1.0 - (before == default(amount))).groupby(column).mean()
        assert {name for name in change.index if re.search(rf"{name}\b", said)} == set(change.index[change < -0.001])
    lines = page.locator("#decision .shifts section", has_text="by region").locator("div").all_inner_texts()
    old, new = ((own == 0).groupby(groups.region).mean() for own in (before, after))
    assert lines == [f"{name}\n{old[name]:.1%} → {new[name]:.1%}" for name in old.index]


def test_moves_between_classes_are_those_of_the_decisions(show, subjects, tmp_path):
    subjects["classes"].save(tmp_path / "front")
    front, X = ff.load(tmp_path / "front"), HELD[0]
    moves = Counter(zip(original(front).predict(X), front.selected().predict(X)))
    expected = {(old, new, f"{rows:,}") for (old, new), rows in moves.items() if old != new}
    page = show(front)
    assert set(map(tuple, rows_of(page, "Moves between classes"))) == expected and expected
    assert all(f"{rows} from '{old}' to '{new}'" in page.inner_text("#decision") for old, new, rows in expected)


def test_joined_fronts_have_one_baseline(show, chosen):
    rows = {"validation": VALIDATION, "holdout": HOLDOUT, "constraints": PARITY, "favorable": 1}
    front = chosen + ff.train(**TRAINING.fit, **rows, method="repair", model=DecisionTreeClassifier(max_depth=2))
    point = front.select(max_gap=0.1)
    baseline = next(place for place, own in enumerate(front) if own.audit is point.change.before)
    page = show(front)
    candidates = rows_of(page, "Every candidate")
    assert [place for place, row in enumerate(candidates) if "(original)" in row[1]] == [baseline]
    decided = [own.predict(HOLDOUT.X) for own in front]
    for place, row in enumerate(candidates):
        cost = 100 * (np.mean(decided[place] == HOLDOUT.y) - np.mean(decided[baseline] == HOLDOUT.y))
        assert float(row[5].replace("\N{MINUS SIGN}", "-").split()[0]) == pytest.approx(cost, abs=0.101)
        panel = page.text_content(f"#panel-{place} > p")
        assert ("not tested" in panel) == (row[-1] not in ("passed", "failed", "chosen"))
        for changed in re.findall(r"([\d,]+) of 4,000 holdout decisions", panel):
            assert changed == f"{(decided[place] != decided[baseline]).sum():,}"


def test_a_failure_says_what_misses_and_what_to_do(show, subjects, front):
    page = show(subjects["failed"])
    missed = [row for row in rows_of(page, "Every constraint") if row[-1] != "met"]
    misses = page.locator("#misses li").all_inner_texts()
    assert len(misses) == len(missed) > 0
    for said, row in zip(misses, missed):
        tolerance, _, bound, by = numbers_in(said)
        assert said.startswith(row[0]) and (tolerance, bound) == (0.995, float(row[-2]))
        assert by == pytest.approx(tolerance - bound, abs=0.0011)
    assert page.locator(".choices dt").all_inner_texts() == ["More rows", "A looser tolerance", "Other constraints"]

    with pytest.raises(ff.ToleranceNotMet) as failure:
        front.select(max_gap=round(min(point.audit.gap().value for point in front) + 0.02, 3))
    rows = re.search(r"about ([\d,]+) rows", show(front).inner_text(".choices"))[1]
    assert int(rows.replace(",", "")) == pytest.approx(4_000 + failure.value.rows_needed, rel=0.05)


def test_what_was_left_out_is_said_wherever_a_figure_depends_on_it(show):
    sizes, rates = {"a": 1000, "b": 1000, "small": 50, None: 30}, {"a": 0.5, "b": 0.3, "small": 0.1, None: 1}
    decisions = np.concatenate([np.arange(size) < rates[group] * size for group, size in sizes.items()])
    groups = pd.Series(np.repeat(np.array(list(sizes)), list(sizes.values())), name="team")
    options = {"constraints": PARITY, "favorable": True, "min_group_size": 100, "small_groups": "drop"}
    page = show(ff.audit(y_pred=decisions, sensitive_features=groups, **options))
    finding, text = page.inner_text(".finding"), page.inner_text("main")
    assert "that are compared, the lowest impact ratio is 0.600" in finding and "0.200 for small (50 rows)" in finding
    assert "team (a, b; 1 more group, of 50 rows, left out)" in text
    assert "Everyone includes 30 rows in no group and 50 rows in groups that were left out." in text


def test_a_point_is_called_beaten_only_if_another_beats_it(subjects):
    for front in (subjects["regression"], subjects["scores"]):
        figures = np.array([(point.validation_cost, point.validation_gap) for point in front])
        for own, status in zip(figures, front.selection.verdicts):
            assert not status.startswith("beaten") or (figures <= own).all(axis=1).sum() > 1
        assert front.selection.verdicts[figures[:, 1].argmin()] != "beaten on validation rows"


def test_a_point_that_failed_from_both_ends_is_not_shown_as_met(show, front):
    front.select(max_gap=0.1)
    failed = [Status.FAILED if status is Status.CHOSEN else Status.NOT_TESTED for status in front.selection.verdicts]
    shortfall = Shortfall(front.selection.chosen, 0.11, "F", 500)
    selection = replace(front.selection, chosen=None, verdicts=failed, failure=shortfall, both_ends=True)
    page = show(ff.Front(front, front.record, selection))
    assert "met" not in rows_of(page, "Every constraint")[0] and "stricter" in page.inner_text("#misses")


def test_more_rows_are_ruled_out_only_by_a_breach_and_two_groups_are_never_merged(show, front):
    unfair = ff.Front(front[:2], front.record)
    for max_gap, said in [(0.01, "unlikely to help"), (front[1].audit.gap().value - 0.005, "They may help")]:
        with pytest.raises(ff.ToleranceNotMet):
            unfair.select(max_gap=max_gap)
        assert said in show(unfair).inner_text(".choices")
    with pytest.raises(ff.ToleranceNotMet) as failure:
        front.with_holdout(table(150, 9)).select(max_gap=0.01)
    assert "min_group_size" not in str(failure.value) + failure.value.front.page()


def test_a_monitor_marks_only_the_constraint_that_was_breached_and_lists_every_doubtful_period(show):
    row = np.arange(4200)
    month, women = np.minimum(row // 2000, 2), row % 2 == 0
    decisions = row // 2 % 10 < np.where(women & (month == 1), 2, 6)
    policy = [ff.Constraint(PARITY, min_ratio=0.9), ff.Constraint("selection_rate", at_least=0.1)]
    result = ff.audit(y_pred=decisions, sensitive_features=women, by=month, constraints=policy, favorable=True)
    charts = show(result).locator(".chart.wide").all_text_contents()
    assert ["breach shown" in chart for chart in charts] == [True, False]
    assert result.periods[2].verdict == "inconclusive" and "not shown to hold in period 2" in result.finding()


def test_the_baseline_of_one_search_is_not_called_the_best_of_all(show, chosen):
    rows = {"validation": VALIDATION, "holdout": HOLDOUT, "constraints": PARITY}
    fairest, best = (ff.front_of([point.model], **rows) for point in (chosen[-1], original(chosen)))
    front = fairest + best
    assert front.select(max_gap=0.1).is_baseline
    text = show(front).inner_text("#decision")
    assert "most accurate model of its search" in text and f"{best[0].audit.accuracy:.1%}" in text


def test_a_pickled_front_has_the_same_page(chosen):
    assert pickle.loads(pickle.dumps(chosen)).page() == chosen.page()


def test_the_decision_has_the_models_own_figures(show, subjects):
    front, (X, amount, groups) = subjects["policy"], HELD
    page = show(front, CAPTION)
    sheet = page.inner_text("#decision")
    assert "meets all 4 tolerances together" in sheet and "default, whose positive label" in sheet
    assert page.inner_text("h1") == CAPTION["title"] and "<b>Owner</b>" in page.inner_text(".metadata")
    rows, quality = rows_of(page, "Every constraint"), rows_of(page, "Quality and volume")
    assert [row[-1] for row in rows] == ["met"] * 4 + [""]
    for side, point in enumerate((original(front), front.selected())):
        approved = pd.Series(point.predict(X) == 0)
        rates = approved.groupby(groups.race).mean()
        ratio, low, high = numbers_in(rows[1][2 + side])
        assert [low, high] == pytest.approx([100 * rates.min(), 100 * rates.max()], abs=0.005)
        assert ratio == pytest.approx(low / high, abs=0.0007)
        auc = roc_auc_score(default(amount), point.decision_function(X))
        accuracy = (approved != default(amount)).mean()
        assert [quality[side][k] for k in (1, 2, 4)] == [f"{accuracy:.1%}", f"{auc:.3f}", f"{approved.mean():.1%}"]
    assert len(front.page()) < 250_000


def test_drivers_rules_and_swaps_are_those_of_the_chosen_model(show, subjects):
    front, (X, amount, groups) = subjects["policy"], HELD
    page, points = show(front), (original(front), front.selected())
    means = [pd.Series(p.decision_function(X[:1000])).groupby(groups.sex[:1000]).mean() for p in points]
    drivers = rows_of(page, "The features behind the gap")
    assert drivers[0][0] == "income"
    assert np.abs(numbers_in(drivers[-1][1])) == pytest.approx([np.ptp(each) for each in means], abs=0.006)
    rules = rows_of(page, "The correction in a few rules")
    assert [row[0] for row in rules] == [rule["words"] for rule in points[1].change.rules["rules"]]
    assert (rules[0][-1], rules[-1][-1]) == ("falls", "rises")  # a higher score is a lower chance of approval
    before, after = (point.predict(X) == 0 for point in points)
    swaps = {row[0]: row[1:] for row in rows_of(page, "Who is swapped in and out")}
    for side, moved in enumerate((after & ~before, before & ~after)):
        repaid = (default(amount) == 0)[moved].groupby(groups.race[moved]).agg(["size", "mean"])
        shown = {race: swaps[f"{race} (race)"][2 * side : 2 * side + 2] for race in repaid.index}
        hidden = [race for race, cells in shown.items() if cells[1] == "withheld"]
        assert all(
            shown[race] == [f"{size:,}", f"{share:.1%}"] for race, size, share in repaid.drop(hidden).itertuples()
        )
        assert hidden == list(repaid.index[repaid["size"] < 11])


def test_scores_are_drawn_before_and_after_with_what_calibration_gives_up(show, subjects):
    front, (X, amount, groups) = subjects["scores"], HELD
    page = show(front)
    assert [
        title in chart.text_content() for title, chart in zip(("Before", "After"), page.locator(".columns svg").all())
    ] == [True] * 2
    first, shown = groups.race == "A rather long race 0", rows_of(page, "Scores by race")[0]
    before, after = (point.predict_proba(X[first])[:, 1].mean() for point in (original(front), front.selected()))
    assert shown[3:5] == [f"{default(amount)[first].mean():.1%}", f"{before:.1%} → {after:.1%}"]


def test_a_hiring_audit_opens_with_its_three_tables(show, subjects):
    tables = show(subjects["hiring"]).get_by_role("region").evaluate_all("all => all.map(e => e.ariaLabel)")
    assert tables[:3] == [f"Impact ratios by {name}" for name in ("sex", "race", "sex & race")]


def test_the_measure_that_was_asked_for_is_drawn_and_printed(subjects, front):
    point = front.select(min_ratio=0.8, favorable=0)
    rates = pd.Series(point.predict(HOLDOUT.X.rename(columns={"<img src=x>": "proxy"})) == 0).groupby(HOLDOUT.s).mean()
    axes, ratio = front.plot(), rates.min() / rates.max()
    assert f"ratio {ratio:.3f}" in repr(point) and "gap" not in repr(point) + repr(front)
    assert axes.collections[1].get_offsets()[front.selection.chosen, 0] == pytest.approx(ratio)
    for kind, words in {"scores": "AUC", "regression": "mean squared error"}.items():
        assert words in repr(subjects[kind][0]) and subjects[kind].plot().get_ylabel().lower() == words.lower()


def test_every_tolerance_tried_is_kept_and_listed(show, front, tmp_path):
    with pytest.raises(ff.ToleranceNotMet):
        front.select(max_gap=0.001)
    for tolerance in ({}, {"max_gap": 0.1}, {"max_gap": 0.1}):
        front.select(**tolerance)
    front.save(tmp_path / "front", title="Second try")
    assert "Second try" in (tmp_path / "front/report.html").read_text(encoding="utf-8")
    added = ff.load(tmp_path / "front") + ff.Front(front[:1], front.record)
    added.select(max_gap=0.1)
    page = show(added)
    assert [(row[0], row[-1]) for row in rows_of(page, "Every tolerance tried on this holdout")] == [
        ("A gap of at most 0.001", "not met"),
        *[("A gap of at most 0.1", "met")] * 2,
    ]
    assert "one of 3 tests on this holdout" in page.inner_text(".finding")


@pytest.mark.parametrize(
    ("caption", "cause"),
    [
        ({"group_names": {0: "Women"}}, r"group_names=\{'sex': \{0: 'Women'\}\}"),
        ({"group_names": {"sex": {2: "Other"}}}, "not a group"),
        ({"group_names": {"sexe": {0: "Women"}}}, "forms no groups"),
        ({"group_names": {"sex": {0: "All", 1: "All"}}}, "two of them"),
        ({"outcome_names": {"yes": "hired"}}, "not one of the labels"),
        ({"metadata": "v3"}, "must be a dict"),
    ],
)
def test_a_name_that_fits_nothing_or_two_things_is_refused(caption, cause):
    result = ff.audit(y_pred=[1, 0] * 6, sensitive_features={"sex": [0, 1, 1] * 4, "age": [0, 0, 1, 1] * 3})
    assert "Women &amp; 1" in result.page(group_names={"sex": {0: "Women"}})
    with pytest.raises(ff.InputError, match=cause):
        result.page(**caption)


def test_names_are_not_read_out_of_text():
    people = {"sex": list("FM") * 20, "team": ["R & D", "R & D", "Born in US", "Born in US"] * 10}
    decisions = np.arange(40) % 3 == 0
    crossed = ff.audit(y_pred=decisions, sensitive_features=people)
    assert "Women &amp; Labs" in crossed.page(group_names={"F": "Women", "R & D": "Labs"})
    within = ff.Constraint(PARITY, on="sex", within="team", reference="F")
    page = ff.audit(y_pred=decisions, sensitive_features=people, constraints=within).page(group_names={"F": "Women"})
    assert "Women in Born in US" in page and "against Women" in page and "sex within team (2 groups)" in page
