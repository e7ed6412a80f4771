"""A black box that gives only verdicts.

Taken as certain, they lie beyond the reach of any correction. And as they tie, a correction would turn them in heaps.
So they are read as uncertain, a few trees rank the rows that share one, and the search starts from there.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from fairfront.front.search import Candidate, Search
from fairfront.methods.path.trees import label_trees
from fairfront.methods.problem import Problem
from fairfront.methods.repair import Repair
from fairfront.models.answers import SCORE_CLIP
from fairfront.models.black_box import BlackBox
from fairfront.models.checks import watched_rows
from fairfront.models.corrections import Corrected, TreeDirections
from fairfront.models.predictor import Predictor

_TELLING_ROWS = 5_000
LEAST_DOUBT, MOST_DOUBT = 0.05, 0.35
"""A verdict is taken to be wrong as often as it is, within these limits: movable, yet well clear of the threshold."""


def with_doubted_verdicts(predictor: Predictor, problem: Problem) -> tuple[Predictor, list[str]]:
    """The predictor whose answers of 0 and 1 are probabilities, and a note. Its decisions stay as they are."""
    model, rule = predictor.base, predictor.binary
    if not isinstance(model, BlackBox) or rule is None or model.margins or hasattr(model.estimator, "predict_proba"):
        return predictor, []
    if problem.threshold is not None or predictor.takes_offset:
        return predictor, []
    rows = problem.training.coded_as(predictor.target).sample(_TELLING_ROWS)
    chances = predictor.probabilities(predictor.scores(rows.X))
    if chances.min(axis=1).max() > 2 * SCORE_CLIP:
        return predictor, []

    errors = np.average(chances.argmax(axis=1) != rows.y, weights=rows.weights)
    doubt = round(float(np.clip(errors, LEAST_DOUBT, MOST_DOUBT)), 2)
    doubted = predictor.with_model(replace(model, clip=doubt))
    real_rows = predictor.real_rows
    assert real_rows.X is not None
    doubted = replace(doubted, real_rows=replace(real_rows, watched=watched_rows(doubted, real_rows.X)))
    return doubted, [f"The model gives only 0 and 1, which are read as the probabilities {doubt:g} and {1 - doubt:g}."]


def from_ranked_verdicts(search: Callable[[Repair], Search], repair: Repair) -> Search:
    """Run the search from the ranked verdicts, if the model gives verdicts, and return its steps as the model's own."""
    model = repair.model
    if not isinstance(model, BlackBox) or model.clip == SCORE_CLIP or any(repair.tree_limits[0]):
        return search(repair)
    ranking = label_trees(repair, model)
    if not ranking.sizes:
        return search(repair)
    whole_step = np.array([[1.0], [0.0]])
    ranked = Corrected(model, ranking, whole_step)
    found = search(replace(repair, predictor=repair.predictor.with_model(ranked.fold())))

    candidates = [Candidate(model, original=True), Candidate(ranked)]
    steps = [each.model for each in found.candidates if isinstance(each.model, Corrected)]
    if steps:
        later = steps[0].directions
        assert isinstance(later, TreeDirections)
        values = block_diag(ranking.values, later.values)
        both = TreeDirections(ranking.ensembles + later.ensembles, values, ranking.sizes + later.sizes)
        candidates += [Candidate(Corrected(model, both, np.vstack([[1.0], each.step]))) for each in steps]
    return replace(found, predictor=found.predictor.with_model(model), candidates=candidates, on_validation=None)
