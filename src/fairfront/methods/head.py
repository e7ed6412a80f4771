"""Repairing a network's last layer, its head, as a linear model on what the network's body makes of each row."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fairfront import distributed
from fairfront.data.rows import CodedRows, take
from fairfront.front.search import Candidate, Search
from fairfront.methods.repair import Repair
from fairfront.models.base import Differentiable, Model, Reader
from fairfront.models.corrections import Corrected


def on_head(repair: Repair) -> Repair:
    """Return the repair of the model's head on the body's features, or `repair` itself if there is no head."""
    model = repair.model
    if not isinstance(model, Differentiable) or not model.is_linear:
        return repair

    passed = []
    for rows in (repair.training, repair.validation):
        split = _through_body(model, repair.predictor.reader, rows)
        if split is None:
            return repair
        passed.append(split)

    (_, training), (head, validation) = passed
    predictor = replace(repair.predictor, reader=np.asarray, model=head)
    return replace(repair, predictor=predictor, training=training, validation=validation, barred=None, is_head=True)


def _through_body(model: Differentiable, reader: Reader, rows: CodedRows) -> tuple[Differentiable, CodedRows] | None:
    """Return the head, and the rows with the body's output as their features. None if the model cannot be split."""
    mine = distributed.share(len(rows))
    # A process with no share of the rows runs one row, to get the head.
    own_rows = take(rows.X, mine if mine.stop > mine.start else slice(0, 1))
    head, own_features = model.head(reader(own_rows))

    unsplit_processes = distributed.total(np.array([float(head is model)]))[0]
    if unsplit_processes:
        return None
    own = np.asarray(own_features)
    features = distributed.by_rows(lambda _: own[None], 1, len(rows))[0]
    return head, replace(rows, X=features.astype(own.dtype, copy=False))


def through_head(search: Callable[[Repair], Search], repair: Repair) -> Search:
    """Run the search on the head, if there is one, and return its steps as those of the whole model."""
    head_repair = on_head(repair)
    found = search(head_repair)
    if head_repair is repair:
        return found

    on_validation = found.validation_scores(head_repair.validation)  # by the heads, with no pass through the body
    candidates = [_of_whole_model(candidate, repair.model) for candidate in found.candidates]
    predictor = replace(found.predictor, reader=repair.predictor.reader, model=repair.model)
    return replace(found, predictor=predictor, candidates=candidates, on_validation=on_validation)


def _of_whole_model(candidate: Candidate, model: Model) -> Candidate:
    if isinstance(candidate.model, Corrected):
        return replace(candidate, model=replace(candidate.model, base=model))
    return replace(candidate, model=model)
