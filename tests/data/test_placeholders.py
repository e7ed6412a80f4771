"""An id column in which one value stands for every unknown person."""

import numpy as np
import pandas as pd
import pytest

import fairfront as ff
from tests.support import PARITY, Part, gap


def visits(seed, unknown, rows=6000, as_text=True):
    """The groups differ only among the visits of unknown persons."""
    random = np.random.default_rng(seed)
    is_known, person = random.random(rows) > 0.3, random.integers(1500, size=rows)
    s = np.where(is_known, person % 2, random.integers(2, size=rows))
    x = random.normal(size=rows) + ~is_known * (s - 0.5) * 1.5
    ids = pd.Series(person + 100_000).map("C{}".format if as_text else int).where(is_known, unknown)
    return Part(pd.DataFrame({"x": x, "id": ids}), (x + random.normal(size=rows) / 2 > 0) * 1, s)


@pytest.mark.parametrize("unknown", ["GUEST", 0, 999_999_999])
def test_a_placeholder_is_read_as_a_blank(unknown, tmp_path):
    marked, blank = (visits(0, value, as_text=unknown == "GUEST") for value in (unknown, None))
    with pytest.raises(ff.InputError, match=r"one account.*clusters=.*placeholder_ids"):
        ff.train(**marked.fit, constraints=PARITY)
    front, expected = (ff.train(**rows.fit, constraints=PARITY, assume="placeholder_ids") for rows in (marked, blank))
    assert [point.audit.gap() for point in front] == [point.audit.gap() for point in expected]
    front.save(tmp_path)
    assert "C100" not in (tmp_path / "manifest.json").read_text()
    with pytest.raises(ff.InputError, match="split_by_time"):
        ff.train(**marked.fit, holdout=visits(1, unknown, as_text=unknown == "GUEST"))


def test_a_common_value_that_predicts_the_label_is_not_dropped_unasked():
    X, y, s = visits(0, "none")
    employers = pd.Series(np.random.default_rng(0).integers(4000, size=len(y))).map("firm {}".format)
    rows = {"y": y, "sensitive_features": s}
    with pytest.raises(ff.InputError, match="keep="):
        ff.train(X.assign(id=employers.where(X.x > -0.5, "unemployed")), **rows)


def test_the_bounds_allow_for_a_huge_stated_cluster_that_the_holdout_lacks():
    new, lacked = visits(99, "GUEST", rows=40_000), 0
    for seed in range(4):
        X, y, s = visits(seed, "GUEST")
        front = ff.train(X[["x"]], y, sensitive_features=s, clusters=X.id, constraints=PARITY)
        assert any("leave it blank" in note for note in front.notes)
        for point in front:
            assert gap(point.predict(new.X[["x"]]), new) < point.audit.gap().high
        lacked += front[0].audit.rows < 2500
    assert lacked


def test_new_rows_keep_busy_persons_whole_and_part_the_strangers():
    with pytest.raises(ff.InputError, match="placeholder_ids"):
        ff.train(**visits(0, None).fit, constraints=PARITY).with_holdout(visits(1, "GUEST"))
    front = ff.train(**visits(0, "GUEST").fit, constraints=PARITY, assume="placeholder_ids")
    X, y, s = visits(1, "GUEST")
    is_busy = (X.id == "GUEST") & (X.index < 2000)
    X = X.assign(id=X.id.mask(is_busy, "busy " + pd.Series(s).astype(str)))
    found = front.with_holdout((X, y, s))
    stated = front.with_holdout(ff.Rows(X, y, s, clusters=X.id.mask(X.id == "GUEST")))
    assert found[0].audit.gap() == stated[0].audit.gap()
    parted = front.with_holdout(ff.Rows(X, y, s, clusters=X.id.where(X.id.str.startswith("C"))))
    assert found[0].audit.gap().high > parted[0].audit.gap().high + 0.02


def test_persons_are_found_beside_many_placeholders_and_a_list_of_categories_is_not_an_id():
    X, y, s = visits(0, "GUEST")
    random = np.random.default_rng(0)
    X["id"] = X.id.mask(X.id == "GUEST", random.choice(list("abcdef"), len(y)))
    X["job"] = np.where(
        random.random(len(y)) < 0.7, random.choice(list("abcdef"), len(y)), X.index.map("job {}".format)
    )
    columns = ff.train(X, y, sensitive_features=s, assume="placeholder_ids").record.columns
    assert columns["id"].startswith("not used") and columns["job"].startswith("category")


def test_a_few_copies_do_not_hide_persons_who_return_under_scattered_numbers():
    def rows(seed):
        X, y, s = visits(seed, None, as_text=False)
        scattered = np.random.default_rng(0).choice(10**8, 1500, replace=False)
        return Part(X.assign(id=X.id.map(dict(enumerate(scattered, 100_000)))), y, s)

    earlier, later = rows(0), rows(1)
    later.X.iloc[:20], later.y[:20], later.s[:20] = earlier.X.iloc[:20], earlier.y[:20], earlier.s[:20]
    with pytest.raises(ff.InputError, match="split_by_time"):
        ff.train(**earlier.fit, holdout=later, drop=["id"])


@pytest.mark.parametrize("stated", [False, True])
def test_an_id_is_known_in_another_role_without_its_leading_zeros(stated):
    earlier, later = (visits(seed, None, as_text=False) for seed in (0, 1))
    padded = later.X.id.map("{:010.0f}".format, na_action="ignore")
    if stated:
        rows = earlier._replace(X=earlier.X[["x"]]).fit | {"clusters": earlier.X.id}
        holdout = ff.Rows(later.X[["x"]], later.y, later.s, clusters=padded)
    else:
        rows, holdout = earlier.fit, later._replace(X=later.X.assign(id=padded))
    with pytest.raises(ff.InputError, match="split_by_time"):
        ff.train(**rows, holdout=holdout)


def test_the_statement_holds_for_stated_clusters_too():
    X, y, s = visits(0, "GUEST")
    rows = {"X": X[["x"]], "y": y, "sensitive_features": s, "constraints": PARITY}
    stated = ff.train(**rows, clusters=X.id, assume="placeholder_ids")
    assert stated[0].audit.gap() == ff.train(**rows, clusters=X.id.mask(X.id == "GUEST"))[0].audit.gap()
