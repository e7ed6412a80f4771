"""Over the mixtures: audits of parts add up to the audit of the whole, and head counts stand for repeated rows."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fairfront as ff
from tests.suites.comparing import NO_DECILES, differences
from tests.suites.library import audit_in_library
from tests.suites.mixture import MIXTURES, Chances
from tests.suites.test_engines import mixture_of, outcome

SEEDS = range(MIXTURES // 2)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_saved_audit_has_every_figure(seed, tmp_path):
    audit = outcome(lambda: audit_in_library(mixture_of(seed)))
    if audit != "refused":
        audit.save(tmp_path)
        assert ff.load(tmp_path).to_dict() == audit.to_dict()


@pytest.mark.parametrize("seed", SEEDS)
def test_parts_add_up_to_the_whole(seed, tmp_path):
    mixture = mixture_of(seed)
    options = {name: value for name, value in mixture.options.items() if name not in ("min_group_size", "small_groups")}
    if options.get("threshold") == "median":
        options["threshold"] = float(mixture.rows.first_score.median())
    options["assume"] = [*options.get("assume", []), "separate_clusters"]
    mixture, rows = replace(mixture, options=options), mixture.rows
    part = (
        pd.factorize(rows.person)[0] % 3
        if "person" in rows
        else np.random.default_rng(seed).integers(3, size=len(rows))
    )
    parts = [outcome(lambda own=own: audit_in_library(replace(mixture, rows=rows[part == own]))) for own in range(3)]
    whole = outcome(lambda: audit_in_library(mixture))
    if "refused" in (whole, *parts):
        pytest.skip("A part cannot be audited by itself.")
    for place, own in enumerate(parts):
        own.save(tmp_path / str(place))
    try:
        total = sum(ff.load(tmp_path / str(place)) for place in range(3))
    except ff.InputError as error:
        assert "Score parity cannot be measured from these sums" in str(error)
        return

    # Each part fits its own slopes, and lengthens a span by its own clusters. Cut-offs come from a histogram.
    skip = "notes|breach"  # which depends on the order of the periods
    if "score_parity" not in {rule.criterion for rule in mixture.rules}:
        skip += "|score_parity$"
    else:
        skip += "|^/table/.*/gap"  # which come from bins too, and are compared apart
        gaps = (pd.DataFrame(each.to_dict().get("table")).filter(regex="^gap") for each in (total, whole))
        assert not differences(*(each.fillna(-1).to_dict("list") for each in gaps), close=0.02)
    has_chances = any(isinstance(form, Chances) for form in mixture.attributes.values())
    if has_chances:
        skip += r"|coverage|table|parts/|parts$|gaps|ratio|trend|tolerances|verdict|passed|breach|by_group"
    close = 1e-6 if "person" not in rows else 0.1
    faults = differences(total.to_dict(), whole.to_dict(), close, binned=0.02, skip=f"{skip}|worst_calibration")
    # Two scores with the same four digits stay in one tenth, which can move a small group's tenth by a row.
    of_tenths = differences(total.to_dict(), whole.to_dict(), close, binned=max(close, 0.06), skip=skip)
    faults += [fault for fault in of_tenths if "worst_calibration" in fault]
    if any(re.search(NO_DECILES, fault) for fault in faults) and "person" not in rows:  # such a pair is a whole tenth
        assert (total["first"] if len(mixture.models) > 1 else total).by_group["size"].min() < 100
        faults = [fault for fault in faults if not re.search(r"worst_calibration\w* is (None|'absent')", fault)]
    if "person" in rows:
        faults = [fault for fault in faults if not re.search(NO_DECILES, fault)]
    if any(rule.criterion != "score_parity" for rule in mixture.rules):  # whose groups need not have it
        faults = [fault for fault in faults if "/gaps/score_parity is 'absent'" not in fault]
    assert not faults, "\n".join(faults[:12])
    assert total.page()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_head_count_stands_for_so_many_rows(seed):
    mixture = mixture_of(seed)
    rows = mixture.rows
    if "person" in rows:  # copies of a row with no id would be clusters of their own
        rows = rows.dropna(subset="person")
    counts = np.random.default_rng(seed).integers(1, 4, len(rows))
    counted = outcome(
        lambda: audit_in_library(replace(mixture, rows=rows, options=mixture.options | {"counts": counts})).to_dict()
    )
    repeated = outcome(
        lambda: audit_in_library(
            replace(mixture, rows=rows.loc[rows.index.repeat(counts)].reset_index(drop=True))
        ).to_dict()
    )
    faults = differences(counted, repeated, close=1e-6, binned=1e-6)
    assert not faults, "\n".join(faults[:12])
