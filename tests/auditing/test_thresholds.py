"""Audits at a volume, at several thresholds, and of labels alone."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fairfront as ff
from fairfront.cli import run
from fairfront.engines import bins

RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame({"sex": RANDOM.choice(["F", "M"], 3000), "person": RANDOM.integers(900, size=3000)})
ROWS["score"] = RANDOM.random(3000) ** np.where(ROWS.sex == "F", 2, 1)
ROWS["label"] = (RANDOM.random(3000) < ROWS.score).astype(int)
ROWS["word"] = ROWS.label.map({1: "hired", 0: "rejected"})
ROWS["grade"] = pd.cut(ROWS.score, 3, labels=list("abc")).astype(str)
ROWS["weight"] = RANDOM.random(3000)


def rates(audit):
    return audit.by_group.selection_rate.to_dict()


def by_sex(values):
    return pytest.approx(values.groupby(ROWS.sex).mean().to_dict())


@pytest.fixture
def command(tmp_path, capsys):
    def printed(*words):
        ROWS.to_csv(tmp_path / "rows.csv", index=False)
        assert run(["audit", str(tmp_path / "rows.csv"), "--group", "sex", "--json", *words]) == 0
        return json.loads(capsys.readouterr().out)

    return printed


@pytest.mark.parametrize("clusters", [None, "person"])
@pytest.mark.parametrize("engine", [pd.DataFrame, pl.from_pandas])
def test_a_volume_selects_the_highest_scores(engine, clusters, monkeypatch):
    monkeypatch.setattr(bins, "FEW_ROWS", 0)
    audit = ff.audit(
        data=engine(ROWS), y_score="score", sensitive_features="sex", threshold="Top 10 %", clusters=clusters
    )
    assert rates(audit) == by_sex(ROWS.score.rank(ascending=False) <= 300)
    assert "the top 10%," in audit.rule


def test_a_volume_is_of_the_weight():
    audit = ff.audit(data=ROWS, y_score="score", sensitive_features="sex", threshold="top 25%", sample_weight="weight")
    assert audit.overall.selection_rate == pytest.approx(0.25, abs=1e-3)


def test_a_volume_inside_a_tie_is_refused_with_both_ways_out():
    asked = {"y_score": (ROWS.score * 4).round(), "sensitive_features": ROWS.sex}
    with pytest.raises(ff.InputError, match=r"No cut gives the top 5%.*are 0\.0%.*threshold=4\.0"):
        ff.audit(**asked, threshold="top 5%")
    assert rates(ff.audit(**asked, threshold=4, inclusive=True)) == by_sex(asked["y_score"] == 4)


@pytest.mark.parametrize("threshold", ["top 0%", "top 100%", "10%", [], [0.3, 0.30]])
def test_a_threshold_that_means_nothing_is_refused(threshold):
    with pytest.raises(ff.InputError, match="threshold"):
        ff.audit(y_score=ROWS.score, sensitive_features=ROWS.sex, threshold=threshold)


def test_each_threshold_gets_its_audit(command, tmp_path):
    audits = ff.audit(ROWS.label, y_score=ROWS.score, sensitive_features=ROWS.sex, threshold=[0.3, "top 10%"])
    assert rates(audits[0.3]) == by_sex(ROWS.score > 0.3)
    audits.save(tmp_path / "saved")
    assert ff.load(tmp_path / "saved")["top 10%"].rule == audits["top 10%"].rule
    printed = command("--label", "label", "--score", "score", "--threshold", "0.3", "--threshold", "top 10%")
    assert [row["gap"] for row in printed["table"]] == pytest.approx(audits.table.gap.tolist())
    models = {"old": ROWS.score, "new": ROWS.score**2}
    both = ff.audit(y_score=models, sensitive_features=ROWS.sex, threshold=np.array([0.2, 0.4]))
    assert rates(both["new at 0.4"]) == by_sex(ROWS.score**2 > 0.4)


@pytest.mark.parametrize("engine", [pd.DataFrame, pl.from_pandas])
def test_labels_alone_give_base_rates(engine):
    asked = {"data": engine(ROWS), "sensitive_features": "sex"}
    assert rates(ff.audit("label", **asked)) == by_sex(ROWS.label)
    assert rates(ff.audit("word", **asked, favorable="hired")) == by_sex(ROWS.label)
    assert rates(ff.audit("score", **asked, label_threshold=0.7)) == by_sex(ROWS.score >= 0.7)
    assert rates(ff.audit("grade", **asked, pos_label=["a", "b"])) == by_sex(ROWS.grade != "c")
    assert ff.audit("score", **asked, task="regression").by_group["mean"].to_dict() == by_sex(ROWS.score)
    assert rates(ff.audit("grade", **asked))["F", "c"] == pytest.approx((ROWS.grade == "c")[ROWS.sex == "F"].mean())


def test_labels_alone_say_so_and_certify_no_error_rate(command):
    audit = ff.audit(ROWS.label, sensitive_features=ROWS.sex)
    assert "audit of the labels themselves" in audit.page()
    assert command("--label", "word", "--favorable", "hired")["by_group"][0]["selection_rate"] == rates(audit)["F"]
    assert command("--label", "score", "--task", "regression")["by_group"][0]["mean"] < 0.4
    with pytest.raises(ff.InputError, match="compares predictions with labels"):
        ff.audit(ROWS.label, sensitive_features=ROWS.sex, constraints="equalized_odds")
    with pytest.raises(ff.InputError, match="use of decisions"):
        audit + ff.audit(y_pred=1 - ROWS.label, sensitive_features=ROWS.sex)
