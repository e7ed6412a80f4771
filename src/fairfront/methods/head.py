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


def through_head(search: Callable[[Any], Search], repair: Any) -> Search:
    """Run the search on the head if the model has one, and return its steps as those of the whole model."""
    model, parts = repair.model, []
    if not isinstance(model, Differentiable) or not model.is_linear:
        return search(repair)
    for rows in (repair.training, repair.validation):
        mine = distributed.share(len(rows))
        head, inner = model.head(repair.predictor.reader(take(rows.X, mine if mine.stop > mine.start else [0])))
        if distributed.total(np.array([float(head is model)]))[0]:
            return search(repair)
        whole = distributed.by_rows(lambda _: inner[None], 1, len(rows))[0]  # noqa: B023
        parts.append(replace(rows, X=whole.astype(inner.dtype, copy=False)))
    predictor = replace(repair.predictor, reader=np.asarray, model=head)
    found = search(replace(repair, predictor=predictor, training=parts[0], validation=parts[1], barred=None))
    known = found.scores(parts[1].X) if found.on_validation is None else found.on_validation
    candidates = [
        replace(each, model=replace(each.model, base=model) if isinstance(each.model, Corrected) else model)
        for each in found.candidates
    ]
    whole_predictor = replace(found.predictor, reader=repair.predictor.reader, model=model)
    return replace(found, predictor=whole_predictor, candidates=candidates, on_validation=known)
