"""The figures of a saved front. Each folder in `policies` has them as the release that saved it gave them."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

import fairfront as ff

POLICIES = Path(__file__).parent / "policies"
ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 4)), columns=list("abcd"))


def figures(front):
    saved_choice = front.selection.chosen
    by_group = front[-1].audit.by_group
    choices = []
    for share in (0.3, 0.7, 1.5):
        with suppress(ff.ToleranceNotMet):
            front.select(max_gap=share * front.table.gap.max())
        choices.append(front.selection.chosen)
    return {
        "choices": [saved_choice, *choices, front.index(front.select())],
        "groups": list(map(str, by_group.index)),
        "decisions": [point.predict(ROWS).tolist() for point in front],
        "table": front.table.select_dtypes("number").to_dict("list"),
        "by_group": by_group.select_dtypes("number").to_dict("list"),
    }
