"""Fair-IJ (NeurIPS 2022): act as if the rows that most widen the gap had been left out.

Leaving out a set of rows moves the parameters by `H^-1 sum(g_n) / N`. Departures from Algorithm 1:

- It stops at the first k that does not help, which is at once, as one row seldom changes a decision.
  Here a grid of k is walked, every model is returned, and the one with the least validation gap is marked.
- A network's curvature must be damped, which shortens the step by an arbitrary amount. If no k then
  closes the gap, all steps are lengthened by one factor, found on validation rows. `step_size=1` forbids it.
- The grid does not run to all harmful rows. A few trials on validation rows find the k with the least gap
  plus cost, and the grid ends a little past it.
- The paper has two groups and two labels. With more, rates cross as they move, and one ranking soon only drives
  the model towards a constant. So for a last layer among many groups, and for a linear model of classes or
  numbers, the rows are ranked afresh for each point, by the training rows' gap as well.
- A network that has memorised its rows has almost no gradient on them. Its loss is then taken on scores that are
  scaled down to the confidence that the validation rows bear out.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fairfront.core.costs import Costs
from fairfront.errors import check_between
from fairfront.front.evidence import Candidate, Search, scores_of_all
from fairfront.methods.curvature import Derivatives
from fairfront.methods.influence import falls, smooth_gap, through_parameters
from fairfront.methods.repair import Repair, RepairOptions
from fairfront.models.corrections import Corrected, ParameterDirections

_TRIAL_FALLS = np.geomspace(0.25, 2, 4)
_TRIAL_STEPS = np.geomspace(1, 4, 9)
"""Multiples of the fall in the smooth gap that should close it, and of the step: the linear estimate is rough."""
_PAST_BEST, _PAST_LAST, _PAST_STEP = 1.4, 2.0, 1.1
"""How far the grid runs past the best trial, so that it holds the least gap; further if that trial was the last."""
_RERANKED_STEPS, _RERANKED_FALL = (1.0, 2.0, 4.0), 1.5
"""The step sizes to try, and the sum of all rounds' falls in gaps: some of each is lost where rates cross."""
_CONFIDENCES, _MEMORISED = np.geomspace(1, 1 / 32, 21), 0.5
"""The factors to try on a network's scores. One that has not memorised its rows is seldom twice too sure."""


@dataclass(frozen=True)
class FairIJOptions(RepairOptions):
    step_size: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_between("step_size", 1 if self.step_size is None else self.step_size, 0, np.inf)


def _confidence(repair: Repair) -> float:
    """What a network's scores are best multiplied by on new rows, if they are far too sure; otherwise 1."""
    rows, scores = repair.validation, repair.validation_scores
    if rows.target.task == "regression" or (repair.model.is_linear and not repair.solving.shrunk):
        return 1.0
    weights = rows.weights * rows.has_label
    best = min(_CONFIDENCES, key=lambda factor: rows.target.loss(factor * scores, rows.y) @ weights)
    return float(best) if best <= _MEMORISED else 1.0


class _Sequence(NamedTuple):
    """Each model drops its count of the rows, which are in the order of their dropping."""

    dropped: np.ndarray
    counts: np.ndarray
    models: list[Corrected]
    step: float


class _Removals:
    """The models that drop the k most harmful rows."""

    def __init__(self, repair: Repair, costs: Costs) -> None:
        self.repair, self.costs = repair, costs
        repair.require_parameters()
        self.confidence = _confidence(repair)
        self.inverse = repair.inverse(self.confidence)
        self.gap, slopes = smooth_gap(repair, repair.validation, repair.validation_scores)
        scores = through_parameters(repair, self.inverse, slopes)
        self.ranking = np.argsort(-scores, kind="stable")[: (scores > 0).sum()]
        self.fall = np.cumsum(scores[self.ranking])
        """How far the smooth gap should fall, by k."""

    @property
    def least_step(self) -> float:
        """The one at which all harmful rows should close the gap. Memorised rows have small gradients."""
        return max(1.0, self.gap / float(self.fall[-1]))

    def counts(self, falls: np.ndarray) -> np.ndarray:
        return np.unique(np.minimum(np.searchsorted(self.fall, falls) + 1, len(self.ranking)))

    def directions(self, counts: np.ndarray) -> ParameterDirections:
        return ParameterDirections(self._without(self.ranking[: counts[-1]], counts))

    def _without(self, dropped: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """How the parameters move without the first so many of these rows."""
        curvature, rank = self.inverse.curvature, np.argsort(dropped)
        cotangents = (rank < counts[:, None])[..., None] * (curvature.shares[:, None] * curvature.slopes)[dropped[rank]]
        return self.inverse(curvature.training.of_rows(dropped[rank]).vjp(cotangents))

    def models(self, directions: ParameterDirections, step: float) -> list[Corrected]:
        return [Corrected(self.repair.model, directions, step * unit) for unit in np.eye(len(directions.vectors))]

    def judge(self, models: list[Corrected]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each model's scores, gap and cost on the validation rows. A constant model's gap counts as infinite."""
        scores = scores_of_all(self.repair.predictor.reader, models, self.repair.validation.X)
        gaps, costs = np.array([self.repair.judge(z, self.costs) for z in scores]).T
        return scores, gaps, costs

    def end(self, step_size: float | None) -> tuple[float, float]:
        """From a few trials: the step size, and the fall a little past the one that closes the gap."""
        repair, unscaled = self.repair, self.inverse.options.solver == "recurrence"
        steps = np.array([step_size or 1.0])
        if step_size is None and (unscaled or repair.solving.shrunk or not repair.model.is_linear):
            steps = _TRIAL_STEPS * self.least_step
        counts = self.counts(self.gap * _TRIAL_FALLS / steps[0])
        directions, trials = self.directions(counts), []
        for step in steps:
            _, gaps, costs = self.judge(self.models(directions, step))
            best = int(np.argmin(gaps + costs))
            trials.append((gaps[best] + costs[best], float(step), best))
            if gaps[best] < 0.1 * self.gap or trials[-1] > min(trials):
                break
        _, step, best = min(trials)
        fall = self.fall[counts[best] - 1] * (_PAST_LAST if best == len(counts) - 1 else _PAST_BEST)
        return step * (_PAST_STEP if step > steps[0] else 1), min(fall, self.fall[-1])

    def ranked_once(self, step_size: float | None, points: int) -> _Sequence:
        step, fall = self.end(step_size)
        counts = self.counts(np.linspace(0, fall, points)[1:])
        return _Sequence(self.ranking, counts, self.models(self.directions(counts), step), step)

    def reranked(self, step: float, points: int) -> _Sequence:
        """For a linear model, whose Jacobian stays as it is."""
        repair, curvature = self.repair, self.inverse.curvature
        sets = [
            (repair.training, curvature.training),
            (repair.validation, Derivatives(repair.model, repair.features(repair.validation))),
        ]
        dropped, counts, moves = np.zeros(0, np.intp), [], [np.zeros((1, repair.model.size))]
        for _ in range(points - 1):
            slopes = [smooth_gap(repair, rows, d.scores + step * d.jvp(moves[-1])[0])[1] for rows, d in sets]
            gradient = np.average([d.vjp(s[None]) for (_, d), s in zip(sets, slopes)], 0, [len(s) for s in slopes])
            scores = falls(self.inverse, gradient)
            scores[dropped] = 0
            ranking = np.argsort(-scores, kind="stable")[: (scores > 0).sum()]
            if not len(ranking):
                break
            wanted = _RERANKED_FALL * self.gap / (points - 1) / step
            more = ranking[: np.searchsorted(np.cumsum(scores[ranking]), wanted) + 1]
            dropped = np.r_[dropped, more]
            counts.append(len(dropped))
            moves.append(moves[-1] + self._without(more, np.array([len(more)])))
        return _Sequence(dropped, np.array(counts), self.models(ParameterDirections(np.vstack(moves)[1:]), step), step)


def fair_ij(repair: Repair, costs: Costs, options: FairIJOptions) -> Search:
    removals, points = _Removals(repair, costs), options.points or 0

    def candidate(model: Any, dropped: np.ndarray, least_gap: bool) -> Candidate:
        figures = {"dropped": len(dropped), "least_gap": least_gap}
        return Candidate(model, not len(dropped), "", figures, {"dropped": repair.training.position[dropped]})

    original = candidate(repair.model, removals.ranking[:0], False)
    if not len(removals.ranking):
        return Search(repair.predictor, [original], costs, {}, ["No training row widens the gap."])
    is_head, sequences = repair.solving.shrunk, []
    many_groups = is_head and np.bincount(repair.training.cells(repair.constraints).stratum).max() > 2
    if many_groups or (repair.model.is_linear and repair.predictor.target.task != "binary"):
        steps = [options.step_size] if options.step_size else [step * removals.least_step for step in _RERANKED_STEPS]
        sequences = [each for step in steps if (each := removals.reranked(step, points)).models]
    judged = [
        (each, *removals.judge(each.models)) for each in sequences or [removals.ranked_once(options.step_size, points)]
    ]
    best, scores, gaps, _ = min(judged, key=lambda trial: (trial[2] + trial[3]).min())
    moved = [
        candidate(model, best.dropped[:count], k == int(np.argmin(gaps)))
        for k, (model, count) in enumerate(zip(best.models, best.counts))
    ]
    settings = {"step_size": best.step} | removals.inverse.settings | ({"reranked": True} if sequences else {})
    settings |= {"score_factor": round(removals.confidence, 2)} if removals.confidence < 1 else {}
    known = np.vstack([repair.validation_scores[None], scores])
    return Search(repair.predictor, [original, *moved], costs, settings, on_validation=known)
