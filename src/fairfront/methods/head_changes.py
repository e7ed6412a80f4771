"""How far a search moved each head of a network."""

from dataclasses import replace

import numpy as np

from fairfront.data.rows import CodedRows
from fairfront.front.search import Candidate, Search
from fairfront.models.base import Differentiable
from fairfront.models.corrections import Corrected

_MOST_ROWS = 1_000
"""They give a share to about a point, and a deep repair's candidates each run their whole body on them."""


def with_head_changes(search: Search, rows: CodedRows) -> Search:
    """Return the search with, for each candidate and head, the share of decisions that changed."""
    start = search.predictor.base
    if not (search.untrained or search.predictor).base.moves_several_heads:
        return search
    assert isinstance(start, Differentiable)
    rows = rows.coded_as(search.predictor.target)
    search = replace(search, on_validation=search.validation_scores(rows))
    fired = _fired(search, start, rows)
    if search.untrained is None:
        before = fired[next(place for place, candidate in enumerate(search.candidates) if candidate.original)]
    else:
        untrained = search.untrained.base
        assert isinstance(untrained, Differentiable)
        (before,) = _fired(Search(search.untrained, [Candidate(untrained)], search.costs, {}), untrained, rows)

    candidates, most = [], 0.0
    for candidate, after in zip(search.candidates, fired):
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


def _fired(search: Search, start: Differentiable, rows: CodedRows) -> list[np.ndarray]:
    """For each candidate, shape (rows, heads). A head that decides is cut at its threshold, and any other at a half."""
    sample = rows.sample(_MOST_ROWS)
    features = search.predictor.reader(sample.X)
    head, inputs = start.head(features)
    fired = []
    for predictor, scores in zip(search.predictors, search.validation_scores(rows)):
        model = predictor.model
        if isinstance(model, Corrected) and model.base is start:
            logits = model.directions.fold(head, model.step).head_logits(inputs)
        else:
            logits = head.head_logits(inputs) if model is start else predictor.folded.head_logits(features)
        own = logits > 0
        if rule := predictor.binary:
            volume = search.costs.volume
            decision = rule.decision if volume is None else rule.at_volume(scores, rows.weights, volume)
            for place in start.scored_heads:
                own[:, place] = decision.decide(sample.with_offset(logits[:, [place]]))
        fired.append(own)
    return fired
