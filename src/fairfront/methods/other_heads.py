"""How far a search moved the heads of a network that it was not about."""

from dataclasses import replace

import numpy as np

from fairfront.data.rows import CodedRows
from fairfront.front.search import Search

_MOST_ROWS = 1_000
"""They give a share to about a point, and each candidate runs its whole body on them."""
FIGURE = "other_heads_changed"


def with_other_heads(search: Search, rows: CodedRows) -> Search:
    """Return the search with, for each candidate, the largest share of decisions that changed in another head."""
    start = search.predictor
    if not start.base.moves_other_heads:
        return search
    features = start.reader(rows.sample(_MOST_ROWS).X)
    before = start.base.other_heads(features)
    shares = [float(np.mean(each.folded.other_heads(features) != before, axis=0).max()) for each in search.predictors]
    candidates = [
        replace(candidate, figures=candidate.figures | {FIGURE: share})
        for candidate, share in zip(search.candidates, shares)
    ]
    note = (
        f"The network's other heads share weights that moved. They change up to {max(shares):.1%} of a head's "
        f"decisions on validation rows ({FIGURE} in the table), and nothing is certified of them."
    )
    return replace(search, candidates=candidates, notes=[*search.notes, note])
