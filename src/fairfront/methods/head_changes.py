"""How far a search moved each head of a network."""

from dataclasses import replace

import numpy as np

from fairfront.data.rows import CodedRows
from fairfront.front.search import Search
from fairfront.models.base import Differentiable
from fairfront.models.corrections import Corrected

_MOST_ROWS = 1_000
"""They give a share to about a point, and a deep repair's candidates each run their whole body on them."""


def with_head_changes(search: Search, rows: CodedRows) -> Search:
    """Return the search with, for each candidate and head, the share of decisions that changed."""
    start = search.predictor.base
    if not start.moves_several_heads:
        return search
    assert isinstance(start, Differentiable)
    features = search.predictor.reader(rows.sample(_MOST_ROWS).X)
    head, inputs = start.head(features)
    before = head.head_logits(inputs) > 0

    candidates, most = [], 0.0
    for candidate, predictor in zip(search.candidates, search.predictors):
        model = predictor.model
        if isinstance(model, Corrected) and model.base is start:
            after = model.directions.fold(head, model.step).head_logits(inputs) > 0
        else:
            after = before if model is start else predictor.folded.head_logits(features) > 0
        shares = np.mean(after != before, axis=0)
        figures = {f"changed_{name}": float(share) for name, share in zip(start.head_names, shares)}
        if not start.has_kinks:
            shares = np.delete(shares, start.scored_heads)
            figures["other_heads_changed"] = float(shares.max())
        most = max(most, shares.max())
        candidates.append(replace(candidate, figures=candidate.figures | figures))

    which = "Each head may move" if start.has_kinks else "The network's other heads share weights that moved"
    note = (
        f"{which}, and nothing is certified of them. Up to {most:.1%} of a head's decisions change on validation rows. "
        "The columns of the front's table that start with changed_ give each head's share."
    )
    return replace(search, candidates=candidates, notes=[*search.notes, note])
