"""Input that can be read in two ways is refused, where one reading would pass an unfair model."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

import fairfront as ff
from tests.support import PARITY

RANDOM, ROWS = np.random.default_rng(0), 6_000
SEX = RANDOM.choice(["F", "M"], ROWS)
CHOSEN = RANDOM.random(ROWS) < np.where(SEX == "F", 0.1, 0.2)
RATIO = ff.Constraint(PARITY, min_ratio=0.8)


def test_the_favourable_one_among_merged_labels_is_not_taken_for_their_class():
    outcome = np.where(CHOSEN, 1, RANDOM.choice([2, 3], ROWS))
    asked = {"sensitive_features": SEX, "constraints": RATIO, "pos_label": [2, 3]}
    with pytest.raises(ff.InputError, match="favorable=0"):
        ff.audit(outcome, outcome, favorable=1, **asked)
    with pytest.raises(ff.InputError, match="favorable=0"):
        ff.train(RANDOM.normal(size=(ROWS, 2)), outcome, favorable=1, **asked)
    assert ff.audit(outcome, outcome, favorable=0, **asked).verdict == "breached"

    words = np.array(["", "repaid", "late", "lost"])[outcome]
    by_word = ff.audit(words, words, favorable="repaid", **asked | {"pos_label": ["late", "lost"]})
    assert by_word.ratio().value == pytest.approx(CHOSEN[SEX == "F"].mean() / CHOSEN[SEX == "M"].mean())


@pytest.mark.parametrize("positive", [[0, 1], [0], [2, 3]])
def test_flags_are_not_taken_for_merged_labels(positive):
    asked = {"y_true": RANDOM.integers(4, size=ROWS), "y_pred": CHOSEN * 1, "sensitive_features": SEX}
    with pytest.raises(ff.InputError, match="positive_decisions"):
        ff.audit(**asked, pos_label=positive)
    stated = ff.audit(**asked, pos_label=positive, positive_decisions=[1])
    assert stated.by_group.selection_rate["F"] == pytest.approx(CHOSEN[SEX == "F"].mean())


def test_a_dict_of_series_is_not_reordered():
    shuffled = pd.Series(SEX, RANDOM.permutation(ROWS))
    with pytest.raises(ff.InputError, match="index of"):
        ff.audit(y_pred=CHOSEN, sensitive_features={"sex": shuffled, "half": pd.Series(np.arange(ROWS) % 2)})
    people = {"sex": shuffled.set_axis(shuffled.index + 10**6), "half": pd.Series(np.arange(ROWS) % 2)}
    by_sex = ff.Constraint(PARITY, on="sex", min_ratio=0.8)
    assert ff.audit(y_pred=CHOSEN, sensitive_features=people, constraints=by_sex, favorable=True).verdict == "breached"


def test_a_sum_is_refused_where_an_overlapping_group_was_dropped():
    def night(rows):
        members = pd.DataFrame({"F": SEX == "F", "M": SEX == "M", "few": np.arange(ROWS) % 40 == 0})[rows]
        groups = ff.Memberships(members)
        return ff.audit(y_pred=CHOSEN[rows], sensitive_features=groups, min_group_size=100, small_groups="drop")

    with pytest.raises(ff.InputError, match="left out for their size"):
        night(slice(3_000)) + night(slice(3_000, None))


@pytest.mark.parametrize("other", [(SEX == "F") * 1, (SEX == "F").astype(str)], ids=["numbers", "text"])
def test_true_is_one_group_in_any_type_in_a_sum(other):
    def night(rows, flag, teams):
        people = {"flag": flag[rows], "team": np.resize(teams, 3_000)}
        return ff.audit(y_pred=CHOSEN[rows], sensitive_features=people)

    total = night(slice(3_000), SEX == "F", ["a", "b"]) + night(slice(3_000, None), other, ["b", "c"])
    assert len(total.by_group) == 6 and total.by_group["size"].sum() == ROWS


def test_an_inclusive_volume_among_ties_is_refused():
    with pytest.raises(ff.InputError, match="No cut gives the top 10%"):
        ff.audit(y_score=0.2 + 0.3 * (SEX == "F"), sensitive_features=SEX, threshold="top 10%", inclusive=True)


def test_a_missing_duration_is_missing():
    waits = pd.Series(pd.to_timedelta(1 + CHOSEN, "D")).mask(np.arange(ROWS) < 5)
    assert ff.audit(y_pred=waits, sensitive_features=SEX, task="regression").missing_decision == 5


@pytest.mark.parametrize("engine", [pl.from_pandas, duckdb.from_df])
def test_an_engine_reads_clusters_as_memory_does(engine):
    person = np.arange(ROWS) // 2
    ids = [f"{own}.0" if row % 2 else str(own) for row, own in enumerate(person)]
    table = pd.DataFrame({"sex": SEX[person], "chosen": CHOSEN[person], "id": pd.Series(ids, dtype=object), "n": 2})
    asked = {"y_pred": "chosen", "sensitive_features": "sex", "clusters": "id"}
    assert ff.audit(**asked, data=engine(table)).gap() == pytest.approx(ff.audit(**asked, data=table).gap())
    with pytest.raises(ff.InputError, match="a count and no cluster"):
        ff.audit(**asked, counts="n", data=engine(table.assign(id=table.id.where(person > 5, None))))
