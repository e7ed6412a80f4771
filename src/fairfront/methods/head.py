"""A repair of a network's last layer, as that of a linear model on what the body makes of each row."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fairfront import distributed
from fairfront.data.rows import take
from fairfront.front.evidence import Search
from fairfront.models.base import Differentiable
from fairfront.models.corrections import Corrected


def on_head(repair: Any) -> Any:
    """The `Repair` of the model's head on the body's features, or this one if the model has no head."""
    model, parts = repair.model, {}
    if not isinstance(model, Differentiable) or not model.is_linear:
        return repair
    for role in ("training", "validation"):
        rows = getattr(repair, role)
        mine = distributed.share(len(rows))
        head, inner = model.head(repair.predictor.reader(take(rows.X, mine if mine.stop > mine.start else [0])))
        if distributed.total(np.array([float(head is model)]))[0]:
            return repair
        whole = distributed.by_rows(lambda _: inner[None], 1, len(rows))[0]  # noqa: B023
        parts[role] = replace(rows, X=whole.astype(inner.dtype, copy=False))
    # A head is not the optimum of any loss on these features, and has many weights for its rows.
    solving = replace(repair.solving, shrunk=True)
    predictor = replace(repair.predictor, reader=np.asarray, model=head)
    return replace(repair, predictor=predictor, solving=solving, barred=None, **parts)


def through_head(search: Callable[[Any], Search], repair: Any) -> Search:
    """Run the search on the head, and return its steps as those of the whole model."""
    found, model = search(shallow := on_head(repair)), repair.model
    if shallow is repair:
        return found
    known = found.scores(shallow.validation.X) if found.on_validation is None else found.on_validation
    candidates = [
        replace(each, model=replace(each.model, base=model) if isinstance(each.model, Corrected) else model)
        for each in found.candidates
    ]
    predictor = replace(found.predictor, reader=repair.predictor.reader, model=model)
    return replace(found, predictor=predictor, candidates=candidates, on_validation=known)
