"""Which audits add, and what a pipeline reads from one. tests/suites/test_sums.py compares the figures."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

import fairfront as ff
from tests.auditing.test_monitor import POLICY, decisions

TABLE = decisions([1, 0.9, 0.8])
FIRST, SECOND = TABLE[::2], TABLE[1::2]


def audited(table, **options):
    return ff.audit("repaid", "approved", data=table, **{"constraints": POLICY, "favorable": 1} | options)


@pytest.mark.parametrize(
    "again",
    [FIRST, FIRST.sample(frac=1, random_state=0), FIRST.assign(repaid=FIRST.repaid.where(FIRST.index % 3 > 0))],
    ids=["as they were", "in another order", "with other labels"],
)
def test_the_same_rows_are_not_added_twice(again):
    total = audited(FIRST) + audited(SECOND)
    with pytest.raises(ff.InputError, match="separate_rows"):
        total + audited(again)
    assert total.plus(audited(again), assume="separate_rows").rows == len(TABLE) + len(again)


def test_a_period_is_not_added_twice():
    early, late = (audited(rows, by="period") for rows in (TABLE[TABLE.period < 3], TABLE[TABLE.period > 1]))
    with pytest.raises(ff.InputError, match="same rows"):
        early + late


@pytest.mark.parametrize("month_first", [True, False])
def test_a_month_is_not_added_to_its_nights(month_first):
    month = decisions([1], rows=900, seed=5)
    nights = [audited(month[night::3].assign(repaid=np.nan), by="period") for night in range(3)]
    with pytest.raises(ff.InputError, match="same rows"):
        sum(nights, audited(month, by="period")) if month_first else sum(nights) + audited(month, by="period")


@pytest.mark.parametrize("frame", [pd.DataFrame, pa.Table.from_pandas])
def test_nights_add_though_a_few_stragglers_look_alike(frame):
    nights = [decisions([1], rows=200, seed=night) for night in range(20)]
    assert sum(audited(frame(own.assign(period=1 + (own.index > 1))), by="period") for own in nights).rows == 4000


def test_other_periods_or_positive_decisions_do_not_add():
    first, second = (own.assign(day=pd.Timestamp("2026-01-05")) for own in (FIRST, SECOND))
    with pytest.raises(ff.InputError, match="period="):
        audited(first, by="day", period="month") + audited(second, by="day", period="quarter")
    with pytest.raises(ff.InputError, match="positive decisions"):
        audited(first, positive_decisions=1) + audited(second, positive_decisions=0)


def test_a_weak_models_score_parity_adds():
    table = TABLE.assign(score=np.random.default_rng(0).normal(0.4, 0.02, len(TABLE)))
    whole, first, second = (
        ff.audit(y_score="score", sensitive_features="sex", constraints="score_parity", data=rows)
        for rows in (table, table[::2], table[1::2])
    )
    assert (first + second).gap().value == pytest.approx(whole.gap().value, abs=0.003)


def test_a_metrics_name_does_not_depend_on_the_other_groups():
    table = TABLE.assign(sex=TABLE.sex.where(TABLE.index % 5 > 0, "<30").where(TABLE.index % 7 > 0, ">30"))
    every, fewer = (audited(rows).metrics() for rows in (table, table[table.sex != "<30"]))
    assert {name: size for name, size in fewer.items() if name.endswith("size")}.items() < every.items()


def test_a_code_is_one_group_as_a_number_and_as_text():
    coded = TABLE.assign(sex=(TABLE.sex == "F") + 1)
    first, second = coded[::2], coded[1::2].astype({"sex": str, "period": str})
    total, whole = audited(first, by="period") + audited(second, by="period"), audited(coded, by="period")
    assert (total.groups, list(total.periods)) == ([1, 2], [1, 2, 3])
    assert tuple(total.ratio()) == pytest.approx(tuple(whole.ratio()))
    with pytest.raises(ff.InputError, match="Spell them alike"):
        audited(FIRST) + audited(SECOND.assign(sex=SECOND.sex.str.lower()))


def test_a_year_of_small_nights_adds():
    nights = [audited(decisions([1], rows=40, seed=night)) for night in range(120)]
    assert sum(nights).rows == 120 * 40


def test_clusters_that_both_parts_share_are_not_counted_as_new():
    persons = FIRST.assign(person=range(len(FIRST)))
    parts = persons, persons[5:]
    first, second = (audited(rows, clusters="person") for rows in parts)
    together = audited(pd.concat(parts, ignore_index=True), clusters="person").gap()
    allowing, trusting = (first + second).gap(), first.plus(second, assume="separate_clusters").gap()
    assert trusting.high < together.high <= allowing.high + 1e-9 < together.high + 0.005


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"favorable": 0}, "favourable"),
        ({"by": "period"}, "by="),
        ({"confidence": 0.9}, "confidence"),
        ({"constraints": ff.Constraint("demographic_parity", on="sex", min_ratio=0.7)}, "constraints"),
    ],
)
def test_audits_with_other_options_do_not_add(options, cause):
    with pytest.raises(ff.InputError, match=cause):
        audited(FIRST) + audited(SECOND, **options)


def test_a_saved_audit_does_not_grow_with_its_rows(tmp_path):
    sizes = []
    for rows in (1_000, 100_000):
        audited(decisions([1], rows=rows)).save(folder := tmp_path / str(rows))
        sizes.append(sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()))
    assert sizes[1] < 1.1 * sizes[0]


def test_metrics_are_flat_numbers_under_plain_names():
    table = TABLE.assign(sex=TABLE.sex.where(TABLE.index % 5 > 0, "F?").where(TABLE.index % 7 > 0, "F!"))
    metrics, rates = audited(table).metrics(), table.groupby("sex").approved.mean()
    assert metrics["demographic_parity/sex/ratio"] == pytest.approx(rates.min() / rates.max())
    found = [value for name, value in metrics.items() if re.fullmatch("group/.*/selection_rate", name)]
    assert sorted(found) == pytest.approx(sorted(rates))
    assert all(re.fullmatch(r"[\w./ -]+", name) and np.isfinite(value) for name, value in metrics.items())


def test_a_policy_file_gives_keyword_arguments(tmp_path):
    path = Path(tmp_path, "policy.toml")
    path.write_text('favorable = 1\n[[constraint]]\ncriterion = "demographic_parity"\non = "sex"\nmin_ratio = 0.8\n')
    assert ff.audit("repaid", "approved", data=TABLE, **ff.load_policy(path)).to_dict() == audited(TABLE).to_dict()


def test_a_front_is_plain_json(front):
    point = front.select(max_gap=0.2)
    document = json.loads(json.dumps(front.to_dict(), allow_nan=False))
    assert (document["verdict"], document["version"]) == ("met", ff.__version__)
    assert document["selected"] == front.index(point)
    assert [own["gap"] for own in document["points"]] == pytest.approx(list(front.table.gap))


@pytest.mark.parametrize("label", [None, "no", "yes"])
def test_word_labels_that_have_not_come_are_refused_with_a_way_out(label):
    bands = TABLE.assign(approved=TABLE.approved.map({0: "Low", 1: "High"}))
    options = {"positive_decisions": ["High"]}
    with pytest.raises(ff.InputError, match="Write the labels as 1 and 0"):
        audited(bands[1::2].assign(repaid=label), pos_label="yes", favorable="yes", **options)
    late = bands[1::2].assign(repaid={None: np.nan, "no": 0, "yes": 1}[label])
    assert (audited(bands[::2], **options) + audited(late, **options)).rows == len(TABLE)


def test_a_list_of_positive_labels_that_have_not_come_is_refused_with_a_way_out():
    with pytest.raises(ff.InputError, match="Write the labels as 1 and 0"):
        audited(TABLE.assign(repaid=None), pos_label=["late", "on time"])


def test_the_tied_scores_of_trees_add_without_rounding():
    random = np.random.default_rng(0)
    leaves = 0.5 + random.random(12) * 1e-6  # all in one bin
    score = leaves[random.integers(8, size=len(TABLE)) + 4 * (TABLE.sex == "F")]
    table = TABLE.assign(score=score, repaid=(random.random(len(score)) < (score - 0.5) * 1e6) * 1)
    options = {"y_score": "score", "constraints": "score_parity", "sensitive_features": "sex"}
    total = audited(table[::2], **options) + audited(table[1::2], **options)
    women, men = (own for _, own in table.groupby("sex"))
    assert total.gap().value == pytest.approx(ks_2samp(women.score, men.score).statistic)
    assert list(total.by_group.auc) == pytest.approx([roc_auc_score(own.repaid, own.score) for own in (women, men)])

    loose = table.assign(score=np.where(table.sex == "F", 0.5 + random.random(len(table)) * 1e-6, score))
    with pytest.raises(ff.InputError, match="four significant digits"):
        audited(loose[::2], **options) + audited(loose[1::2], **options)


def test_a_favourable_outcome_given_as_text_adds_to_the_number():
    assert (audited(FIRST, favorable="1") + audited(SECOND)).favorable == 1
