"""Fair-IJ (NeurIPS 2022): act as if the rows that most widen the gap had been left out.

Leaving out a set of rows moves the parameters by `H^-1 sum(g_n) / N`. Two departures from Algorithm 1:

- It stops at the first k that does not help, which is at once, as one row seldom changes a decision.
  Here a grid of k is walked, every model is returned, and the one with the least validation gap is marked.
- A network's curvature must be damped, which shortens the step by an arbitrary amount. If no k then
  closes the gap, all steps are lengthened by one factor, found on validation rows. `step_size=1` forbids it.
"""

import numpy as np

from fairfront.core.constraints import CRITERIA
from fairfront.core.moments import Mass, Tally
from fairfront.front.evidence import Candidate, Search
from fairfront.front.goal import Goal
from fairfront.front.point import Dropped
from fairfront.methods.influence import smooth_gap, through_parameters
from fairfront.methods.problem import Problem
from fairfront.models.corrections import Corrected, ParameterDirections

_TRIAL_FALLS = np.geomspace(0.25, 2, 4)
_TRIAL_STEPS = np.geomspace(1, 4, 9)


class _Removals:
    """The models that drop the k most harmful rows."""

    def __init__(self, problem: Problem, goal: Goal) -> None:
        self.problem, self.goal = problem, goal
        self.inverse = problem.inverse(problem.training)
        self.gap, slopes = smooth_gap(problem.validation.cells(problem.constraints), problem.validation_logits)
        scores = through_parameters(problem, self.inverse, slopes)
        self.ranking = np.argsort(-scores, kind="stable")[: (scores > 0).sum()]
        self.fall = np.cumsum(scores[self.ranking])
        """How far the smooth gap should fall, by k."""

    def counts(self, falls: np.ndarray) -> np.ndarray:
        return np.unique(np.minimum(np.searchsorted(self.fall, falls) + 1, len(self.ranking)))

    def directions(self, counts: np.ndarray) -> ParameterDirections:
        curvature, dropped = self.inverse.curvature, self.ranking[: counts[-1]]
        rank = np.argsort(dropped)
        cotangents = (rank < counts[:, None]) * (curvature.shares * curvature.slopes)[dropped[rank]]
        return ParameterDirections(self.inverse(curvature.training.of_rows(dropped[rank]).pull(cotangents)))

    def models(self, directions: ParameterDirections, step: float) -> list[Corrected]:
        return [Corrected(self.problem.model, directions, step * unit) for unit in np.eye(len(directions.vectors))]

    def judge(self, models: list[Corrected]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each model's logits, gap and cost on the validation rows. A constant model's gap counts as infinite."""
        rows, labels = self.problem.validation, self.problem.validation.labels
        logits = Search(self.problem.predictor.reader, [Candidate(model) for model in models], {}).logits(rows.X)
        truth, mass = labels.is_positive(rows.y), Mass.of(rows.weights)
        tallies = [Tally.of(rows.groups, truth, labels.is_positive(self.goal.decide(z, labels)), mass) for z in logits]
        gaps = [
            np.inf if t.is_constant else t.rates(CRITERIA[self.problem.constraints]).without_small().gap()
            for t in tallies
        ]
        return logits, np.nan_to_num(gaps, nan=np.inf, posinf=np.inf), np.array([self.goal.cost(t) for t in tallies])

    def end(self) -> tuple[float, float]:
        """From a few trials: the step size, and the fall a little past the one that closes the gap."""
        problem, unscaled = self.problem, self.inverse.options.solver == "recurrence"
        steps = np.array([problem.solving.step_size or 1.0])
        if problem.solving.step_size is None and (unscaled or not problem.model.is_linear):
            steps = _TRIAL_STEPS * max(1.0, self.gap / self.fall[-1])
        counts = self.counts(self.gap * _TRIAL_FALLS / steps[0])
        directions, trials = self.directions(counts), []
        for step in steps:
            _, gaps, costs = self.judge(self.models(directions, step))
            best = int(np.argmin(gaps + costs))
            trials.append((gaps[best] + costs[best], float(step), best))
            if gaps[best] < 0.1 * self.gap or trials[-1] > min(trials):
                break
        _, step, best = min(trials)
        fall = self.fall[counts[best] - 1] * (2.0 if best == len(counts) - 1 else 1.4)
        return step * (1.1 if step > steps[0] else 1), min(fall, self.fall[-1])


def fair_ij(problem: Problem, goal: Goal, points: int) -> Search:
    removals = _Removals(problem, goal)
    positions = problem.training.position[removals.ranking]
    candidates = [Candidate(problem.model, {"removal": Dropped(positions, 0), "original": True})]
    if not len(positions):
        return Search(problem.predictor.reader, candidates, {"method": "fair-ij"}, ["No training row widens the gap."])
    step, fall = removals.end()
    counts = removals.counts(np.linspace(0, fall, points)[1:])
    models = removals.models(removals.directions(counts), step)
    logits, gaps, _ = removals.judge(models)
    for place, (count, model) in enumerate(zip(counts.tolist(), models)):
        removal = Dropped(positions, count, least_gap=place == int(np.argmin(gaps)))
        candidates.append(Candidate(model, {"removal": removal}))
    settings = {"method": "fair-ij", "step_size": step} | removals.inverse.settings
    return Search(
        problem.predictor.reader, candidates, settings, on_validation=np.vstack([problem.validation_logits, logits])
    )
