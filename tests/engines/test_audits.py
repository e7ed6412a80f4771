"""What is particular to an audit in an engine. tests/suites/test_engines.py compares the options."""

from decimal import Decimal

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

import fairfront as ff
from fairfront.engines import bins, frames
from tests.frames import as_frame
from tests.suites.comparing import differences

RANDOM, ROWS = np.random.default_rng(0), 30_000
SEX = RANDOM.choice(["F", "M"], ROWS, p=[0.3, 0.7])
MERIT = RANDOM.normal(0.3 * (SEX == "M"))
TABLE = pd.DataFrame({"sex": SEX, "label": (RANDOM.logistic(size=ROWS) < MERIT) * 1, "decision": (MERIT > 0) * 1})
BY_SEX = {"sensitive_features": "sex"}
SCORES = {
    "probabilities": 1 / (1 + np.exp(-MERIT)),
    "a narrow range": 0.5 + MERIT * 1e-9,
    "a heavy tail": np.exp(6 * MERIT),
    "one outlier": np.append(MERIT[:-1], 1e12),
    "float32": MERIT.astype(np.float32),
    "few values": MERIT.round(),
}


@pytest.mark.parametrize("name", SCORES)
def test_binned_scores_hide_no_gap_and_the_median_is_exact(name, engine):
    table = TABLE.assign(score=SCORES[name])
    options = {"y_score": "score", "threshold": "median", "constraints": "score_parity", **BY_SEX}
    audit = ff.audit("label", data=as_frame(table, engine), **options)
    women, men = (own for _, own in table.groupby("sex"))
    assert audit.gap().value == pytest.approx(ks_2samp(women.score, men.score).statistic, abs=1e-3)
    aucs = [roc_auc_score(own.label, own.score) for own in (women, men)]
    assert list(audit.by_group.auc) == pytest.approx(aucs, abs=1e-3)
    in_memory = ff.audit("label", data=table, **options)
    assert list(audit.by_group.selection_rate) == pytest.approx(list(in_memory.by_group.selection_rate), abs=1e-12)


@pytest.mark.parametrize("period", ["day", "week", "month", "quarter", "year"])
@pytest.mark.parametrize("kind", ["date", "time", "zone"])
def test_dates_fall_into_the_periods_of_pandas(period, kind, engine):
    days = {"day": 6, "week": 40}.get(period, 500)
    times = pd.Series(pd.Timestamp("2023-12-28") + pd.to_timedelta(RANDOM.integers(24 * days, size=3000), "h"))
    column = {"date": times.dt.date, "time": times, "zone": times.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")}
    frame = as_frame(TABLE[:3000].assign(when=column[kind]), engine)
    audit = ff.audit(y_pred="decision", by="when", period=period, data=frame, **BY_SEX)
    expected = times.dt.to_period(period[0].upper()).astype(str).value_counts().sort_index()
    assert [(name, own.rows) for name, own in audit.periods.items()] == list(expected.items())


def test_only_aggregates_come_back(engine, monkeypatch):
    lengths, collected = [], frames.collected

    def counted(query):
        lengths.append(len(table := collected(query)))
        return table

    monkeypatch.setattr(frames, "collected", counted)
    table = TABLE.assign(score=SCORES["probabilities"], person=np.arange(ROWS) // 2, weight=RANDOM.random(ROWS))
    frame = as_frame(table, engine)
    ff.audit("label", "decision", clusters="person", sample_weight="weight", data=frame, **BY_SEX)
    assert lengths and max(lengths) < 100
    ff.audit("label", y_score="score", data=frame, **BY_SEX)
    assert max(lengths) <= 4 * bins.BINS


def test_a_list_of_scores_is_one_models_classes(engine):
    chances = pd.DataFrame(RANDOM.dirichlet([1, 2, 3], 2000), columns=["a", "b", "c"])
    table = chances.assign(sex=SEX[:2000], label=RANDOM.choice(["a", "b", "c"], 2000))
    found = ff.audit("label", y_score=["a", "b", "c"], data=as_frame(table, engine), **BY_SEX)
    assert not differences(
        found.to_dict(), ff.audit(table.label, y_score=chances, sensitive_features=table.sex).to_dict()
    )
    assert found.accuracy == pytest.approx((chances.idxmax(axis=1) == table.label).mean())


def test_a_row_with_no_cluster_is_one_of_its_own(engine):
    table = TABLE[:4000].assign(person=np.where(RANDOM.random(4000) < 0.4, np.nan, RANDOM.integers(300, size=4000)))
    filled = table.assign(person=table.person.fillna(table.index.to_series() + 1000))
    found = ff.audit("label", "decision", clusters="person", data=as_frame(table, engine), **BY_SEX)
    expected = ff.audit("label", "decision", clusters="person", data=filled, **BY_SEX)
    assert tuple(found.gap()) == pytest.approx(tuple(expected.gap()))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"y_pred": "decison"}, "no column 'decison'.*'decision'"),
        ({"y_pred": TABLE.decision}, "y_pred is the name of a column"),
        ({"y_pred": "label"}, "one column"),
        ({"y_score": "sex"}, "'sex' must hold numbers"),
        ({"y_pred": "decision", "by": "label", "period": "month"}, "needs dates"),
        ({"y_pred": "decision", "sample_weight": "merit"}, "negative"),
        ({"y_pred": "decision", "counts": "merit"}, "whole"),
    ],
)
def test_bad_arguments_are_refused_with_their_cause(options, cause, engine):
    with pytest.raises(ff.InputError, match=cause):
        ff.audit("label", data=as_frame(TABLE.assign(merit=MERIT)[:500], engine), **BY_SEX, **options)


def test_a_decimal_ties_with_the_threshold(engine):
    table = TABLE[:400].assign(score=[Decimal("0.3"), Decimal("0.1"), Decimal("0.7"), Decimal("0.3")] * 100)
    audit = ff.audit(y_score="score", threshold=0.3, data=as_frame(table, engine), **BY_SEX)
    assert audit.overall.selection_rate == 0.25


def test_large_integers_beside_a_null_stay_apart(engine):
    table = TABLE[:300].assign(sex=pd.array([2**60, 2**60 + 1, None] * 100, dtype="Int64"))
    if engine == "dask":
        pytest.skip("Dask itself reads such a column as floats")
    assert ff.audit(y_pred="decision", data=as_frame(table, engine), **BY_SEX).groups == [2**60, 2**60 + 1]


def test_a_name_that_would_be_read_as_a_pattern_is_refused(engine):
    frame = as_frame(TABLE[:300], engine)
    with pytest.raises(ff.InputError, match="Rename"):
        ff.audit(y_pred="^label$", data=nw.from_native(frame).rename({"decision": "^label$"}).to_native(), **BY_SEX)


def test_head_counts_with_no_cluster_are_not_taken_for_one():
    table = TABLE[:300].assign(people=50, site=[1, 2, None] * 100)
    with pytest.raises(ff.InputError, match="a count and no cluster"):
        ff.audit(y_pred="decision", counts="people", clusters="site", data=table, **BY_SEX)


def test_a_path_is_no_frame():
    with pytest.raises(ff.InputError, match="scan_parquet"):
        ff.audit("label", "decision", data="decisions.parquet", **BY_SEX)


def test_nans_are_missing_in_a_file_whose_statistics_leave_them_out(engine, monkeypatch):
    monkeypatch.setattr("tests.frames.as_arrow", lambda table: pa.table({n: c.to_numpy() for n, c in table.items()}))
    gaps = np.where(np.arange(ROWS) % 3, 1.0, np.nan)
    table = TABLE.assign(age=(40 + 10 * MERIT) * gaps, person=np.arange(ROWS) // 2 * np.roll(gaps, 1))
    table = table.assign(chance=SCORES["probabilities"] * gaps, label=TABLE.label * np.roll(gaps, 2))
    frame = as_frame(table, engine)
    by_age = {"sensitive_features": "age", "bins": [40]}
    assert ff.audit("label", "decision", data=frame, **by_age).missing_group == ROWS // 3
    for options in (by_age, BY_SEX | {"clusters": "person"}, {"sensitive_features": ff.Probabilities(["chance"])}):
        found, expected = (ff.audit("label", "decision", data=data, **options).to_dict() for data in (frame, table))
        assert not differences(found, expected)


def test_score_parity_adds_where_small_groups_tie_beside_other_scores(engine):
    table = TABLE.assign(score=(35 + 5 * MERIT).round(2))
    table.loc[:39, ["sex", "score"]] = [["X", 35.01], ["Y", 35.01]] * 20
    options = {"y_pred": "score", "task": "regression", **BY_SEX}
    later = table[40:].assign(score=table.score[40:].round(1))
    total = ff.audit(data=as_frame(table, engine), **options) + ff.audit(data=later, **options)
    assert total.gap().value == pytest.approx(ff.audit(data=pd.concat([table, later]), **options).gap().value, abs=0.01)
