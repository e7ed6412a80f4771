"""Fair-IJ (Sattigeri et al., 2022): act as if the rows that most widen the gap had been left out.

Leaving out a set of rows moves the parameters by `H^-1 sum(g_n) / N`. Algorithm 1 stops at the first k
that does not help, which is at once, as one row seldom changes a decision. Here a grid of k is walked,
every model is returned, and the one with the least validation gap is marked.
"""

import numpy as np

from fairfront.fairness.criteria import CRITERIA
from fairfront.fairness.tally import Mass, Tally
from fairfront.front.evidence import Candidate, Search
from fairfront.front.goal import Goal
from fairfront.front.point import Dropped
from fairfront.models.base import Corrected, ParameterDirections
from fairfront.repairing.influence import smooth_gap, through_parameters
from fairfront.repairing.problem import Problem


def fair_ij(problem: Problem, goal: Goal, points: int) -> Search:
    inverse = problem.inverse(problem.training)
    curvature, rows = inverse.curvature, problem.validation
    gap, slopes = smooth_gap(rows.cells(problem.constraints), problem.validation_logits)
    scores = through_parameters(problem, inverse, slopes)
    ranking = np.argsort(-scores, kind="stable")[: (scores > 0).sum()]
    fall, positions = np.cumsum(scores[ranking]), problem.training.position[ranking]
    counts, models, gaps = [], [], []

    def drop(falls: np.ndarray) -> None:
        """Add the models whose dropped rows should lower the smooth gap by these amounts."""
        new = np.setdiff1d(np.minimum(np.searchsorted(fall, falls) + 1, len(ranking)), [0, *counts])
        if not len(new):
            return
        dropped = ranking[: new[-1]]
        order = np.argsort(dropped)
        cotangents = (order < new[:, None]) * (curvature.shares * curvature.slopes)[dropped[order]]
        directions = ParameterDirections(inverse(curvature.training.of_rows(dropped[order]).pull(cotangents)))
        added = [Corrected(problem.model, directions, step) for step in np.eye(len(new))]
        search = Search(problem.predictor.reader, [Candidate(model, "fair-ij") for model in added], {})
        for count, model, logits in zip(new, added, search.logits(rows.X)):
            decisions = rows.labels.is_positive(goal.decide(logits, rows.labels))
            tally = Tally.of(rows.groups, rows.labels.is_positive(rows.y), decisions, Mass.of(rows.weights))
            counts.append(int(count))
            models.append(model)
            gaps.append(np.inf if tally.is_constant else tally.rates(CRITERIA[problem.constraints]).gap())

    # A few widely spaced k find where the gap bottoms out; the rest fill the way there.
    coarse = gap * np.geomspace(0.25, 2, min(4, points - 1))
    drop(coarse)
    if models:
        best = int(np.argmin(gaps))
        end = fall[counts[best] - 1] * (1.5 if best == len(counts) - 1 else 1.25)
        drop(np.linspace(0, min(end, fall[-1]), points - len(models))[1:])
    least = int(np.argmin(gaps)) if gaps else None
    candidates = [Candidate(problem.model, "original", {"removal": Dropped(positions, 0)})] + [
        Candidate(model, "fair-ij", {"removal": Dropped(positions, count, place == least)})
        for place, (count, model) in enumerate(zip(counts, models))
    ]
    return Search(problem.predictor.reader, candidates, {"method": "fair-ij"} | inverse.settings)
