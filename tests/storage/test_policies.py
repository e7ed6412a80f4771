import json

import numpy as np
import pandas as pd
import pytest

import fairfront as ff
from tests.storage.policy_figures import POLICIES, figures


@pytest.mark.parametrize("folder", sorted(POLICIES.glob("*/*")), ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_released_front_keeps_its_decisions_figures_and_choices(folder, tmp_path):
    expected = json.loads((folder / "figures.json").read_text())
    ff.load(folder).save(tmp_path / "again", report=True)
    for front in (ff.load(folder), ff.load(tmp_path / "again")):
        found = figures(front)
        assert (found["choices"], found["groups"]) == (expected["choices"], expected["groups"])
        pd.testing.assert_frame_equal(pd.DataFrame(found["decisions"]), pd.DataFrame(expected["decisions"]))
        for table in ("table", "by_group"):
            for column, values in expected[table].items():
                np.testing.assert_allclose(found[table][column], values, rtol=1e-9, atol=1e-12, err_msg=column)


def test_a_released_failure_still_says_why_and_its_groups_can_be_renamed():
    front = ff.load(POLICIES / "v2/crossed")
    with pytest.raises(ff.ToleranceNotMet, match=r"No model was shown to have a gap of at most 0\.01"):
        front.selected()
    assert "Women &amp; B" in front.page(group_names={"F": "Women"})
