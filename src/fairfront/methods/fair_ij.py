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

from typing import NamedTuple

import numpy as np

from fairfront.core.costs import Costs
from fairfront.core.target import Binary
from fairfront.front.search import Candidate, Search, scores_of_all
from fairfront.methods.influence import influence_on, influence_through_parameters, smooth_gap
from fairfront.methods.repair import Repair
from fairfront.models.base import Model
from fairfront.models.corrections import Corrected, ParameterDirections

_TRIAL_FALLS = np.geomspace(0.25, 2, 4)
"""The multiples that are tried of the fall that should close the smooth gap, since the linear estimate is rough."""
_TRIAL_STEPS = np.geomspace(1, 4, 9)
"""The same for the step size."""
_CLOSED = 0.1
"""A trial that leaves less than this share of the gap has closed it, so no longer step is tried."""
_PAST_BEST = 1.4
"""The grid runs to this multiple of the best trial's fall, so that it holds the least gap."""
_PAST_LAST = 2.0
"""The same if that trial was the last, as the least gap may lie well beyond it."""
_PAST_STEP = 1.1
"""The same for the step size, if it had to be lengthened."""
_RERANKED_STEPS = (1.0, 2.0, 4.0)
"""The multiples of the least step size that are tried where rows are ranked afresh."""
_RERANKED_FALL = 1.5
"""All rounds together aim at this multiple of the gap, as some of each fall is lost where rates cross."""
_SCORE_FACTORS = np.geomspace(1, 1 / 32, 21)
"""The factors that are tried on a network's scores."""
_MEMORISED = 0.5
"""A factor is used only from this one down. A network that has not memorised its rows is seldom twice too sure."""


class _Removals(NamedTuple):
    """A sequence of models, each of which acts as if it had been fitted without more of the rows."""

    dropped: np.ndarray
    """The places of the training rows, in the order in which they are dropped."""
    counts: np.ndarray
    """Shape (models,): how many of those rows each model drops."""
    models: list[Corrected]
    step_size: float


class _Measurements(NamedTuple):
    """Some models on the validation rows."""

    scores: np.ndarray
    """Shape (models, rows, outputs)."""
    gaps: np.ndarray
    costs: np.ndarray

    @property
    def totals(self) -> np.ndarray:
        return self.gaps + self.costs


class _Trial(NamedTuple):
    """The best model of one step size. Trials compare by their total first."""

    total: float
    step_size: float
    place: int
    """The model's place among the counts that were tried."""


def fair_ij(repair: Repair, costs: Costs, points: int, step_size: float | None) -> Search:
    """Return the original model, and about `points - 1` that drop ever more of the rows that widen the gap."""
    influence = _RowInfluence(repair, costs)
    original = _candidate(repair, repair.model, influence.ranking[:0], least_gap=False)
    if not len(influence.ranking):
        return Search(repair.predictor, [original], costs, {}, ["No training row widens the gap."])

    reranked = []
    if _needs_reranking(repair):
        sizes = [step_size] if step_size else [multiple * influence.least_step_size for multiple in _RERANKED_STEPS]
        tried = [influence.reranked(size, points) for size in sizes]
        reranked = [removals for removals in tried if removals.models]
    sequences = reranked or [influence.ranked_once(step_size, points)]
    judged = [(removals, influence.measure(removals.models)) for removals in sequences]
    best, measured = min(judged, key=lambda pair: pair[1].totals.min())

    candidates = [original]
    fairest = int(np.argmin(measured.gaps))
    for place, (model, count) in enumerate(zip(best.models, best.counts)):
        candidates.append(_candidate(repair, model, best.dropped[:count], least_gap=place == fairest))

    settings = {"step_size": best.step_size} | influence.inverse.settings
    if reranked:
        settings["reranked"] = True
    if influence.score_factor < 1:
        settings["score_factor"] = round(influence.score_factor, 2)
    on_validation = np.vstack([repair.validation_scores[None], measured.scores])
    return Search(repair.predictor, candidates, costs, settings, on_validation=on_validation)


def _candidate(repair: Repair, model: Model | Corrected, dropped: np.ndarray, least_gap: bool) -> Candidate:
    return Candidate(
        model,
        original=len(dropped) == 0,
        figures={"dropped": len(dropped), "least_gap": least_gap},
        details={"dropped": repair.training.position[dropped]},
    )


def _needs_reranking(repair: Repair) -> bool:
    """Whether the model is a last layer among more than two groups, or a linear model of classes or numbers."""
    if repair.is_head:
        cells_by_stratum = np.bincount(repair.training.cells(repair.constraints).stratum)
        if cells_by_stratum.max() > 2:
            return True
    return repair.differentiable.is_linear and not isinstance(repair.predictor.target, Binary)


def _is_network(repair: Repair) -> bool:
    """Whether the model is a network, or a network's last layer."""
    return not repair.differentiable.is_linear or repair.is_head


def _score_factor(repair: Repair) -> float:
    """Return what a network's scores are best multiplied by on new rows, if they are far too sure. Otherwise 1."""
    rows = repair.validation
    if not _is_network(repair) or not rows.target.has_decisions:
        return 1.0
    weights = rows.weights * rows.has_label

    def loss(factor: float) -> float:
        return float(rows.target.loss(factor * repair.validation_scores, rows.y) @ weights)

    best = min(_SCORE_FACTORS, key=loss)
    return float(best) if best <= _MEMORISED else 1.0


def _most_harmful_first(influence: np.ndarray) -> np.ndarray:
    """Return the places of the rows that widen the gap, by falling influence."""
    return np.argsort(-influence, kind="stable")[: np.count_nonzero(influence > 0)]


class _RowInfluence:
    """The training rows' influence on the smooth gap, and the models that drop the most harmful of them."""

    def __init__(self, repair: Repair, costs: Costs) -> None:
        self.repair = repair
        self.costs = costs
        self.score_factor = _score_factor(repair)
        self.inverse = repair.inverse_curvature(self.score_factor)
        self.gap, gap_slopes = smooth_gap(repair, repair.validation, repair.validation_scores)
        influence = influence_through_parameters(repair, self.inverse, gap_slopes)
        self.ranking = _most_harmful_first(influence)
        self.falls = np.cumsum(influence[self.ranking])
        """How far the smooth gap should fall without the first 1, 2, 3... rows of the ranking."""

    @property
    def least_step_size(self) -> float:
        """The step size at which all harmful rows should close the gap. Memorised rows have small gradients."""
        return max(1.0, self.gap / float(self.falls[-1]))

    def measure(self, models: list[Corrected]) -> _Measurements:
        repair = self.repair
        scores = repair.validation.with_offset(scores_of_all(repair.predictor.reader, models, repair.validation.X))
        gaps, costs = np.array([repair.gap_and_cost(own, self.costs) for own in scores]).T
        return _Measurements(scores, gaps, costs)

    def ranked_once(self, step_size: float | None, points: int) -> _Removals:
        """Drop rows in the order of their influence on the original model, as the paper does."""
        step_size, last_fall = self._end_of_grid(step_size)
        counts = self._counts_for(np.linspace(0, last_fall, points)[1:])
        models = self._models(self._changes_without(self.ranking[: counts[-1]], counts), step_size)
        return _Removals(self.ranking, counts, models, step_size)

    def reranked(self, step_size: float, points: int) -> _Removals:
        """Rank the remaining rows afresh for each model. The model must be linear, so that its Jacobian stays."""
        repair = self.repair
        row_sets = [
            (repair.training, self.inverse.curvature.training),
            (repair.validation, repair.derivatives(repair.validation)),
        ]
        set_sizes = [len(rows) for rows, _ in row_sets]
        wanted_fall = _RERANKED_FALL * self.gap / (points - 1) / step_size

        dropped = np.zeros(0, np.intp)
        counts = []
        changes = [np.zeros((1, repair.differentiable.size))]
        for _ in range(points - 1):
            gradients = []
            for rows, derivatives in row_sets:
                scores = derivatives.scores + step_size * derivatives.jvp(changes[-1])[0]
                _, gap_slopes = smooth_gap(repair, rows, scores)
                gradients.append(derivatives.vjp(gap_slopes[None]))
            influence = influence_on(np.average(gradients, axis=0, weights=set_sizes), self.inverse)
            influence[dropped] = 0
            ranking = _most_harmful_first(influence)
            if not len(ranking):
                break

            enough = np.searchsorted(np.cumsum(influence[ranking]), wanted_fall) + 1
            more = ranking[:enough]
            dropped = np.concatenate([dropped, more])
            counts.append(len(dropped))
            changes.append(changes[-1] + self._changes_without(more, np.array([len(more)])))
        return _Removals(dropped, np.array(counts), self._models(np.vstack(changes)[1:], step_size), step_size)

    def _end_of_grid(self, stated_size: float | None) -> tuple[float, float]:
        """Find from a few trials the step size, and a fall a little past the one that closes the gap."""
        has_arbitrary_scale = _is_network(self.repair) or self.inverse.solver == "recurrence"
        if stated_size is None and has_arbitrary_scale:
            step_sizes = _TRIAL_STEPS * self.least_step_size
        else:
            step_sizes = np.array([stated_size or 1.0])
        counts = self._counts_for(self.gap * _TRIAL_FALLS / step_sizes[0])
        changes = self._changes_without(self.ranking[: counts[-1]], counts)

        trials = []
        for step_size in step_sizes:
            measured = self.measure(self._models(changes, step_size))
            place = int(np.argmin(measured.totals))
            trials.append(_Trial(measured.totals[place], float(step_size), place))
            is_closed = measured.gaps[place] < _CLOSED * self.gap
            got_worse = trials[-1] > min(trials)
            if is_closed or got_worse:
                break

        best = min(trials)
        was_last = best.place == len(counts) - 1
        fall = self.falls[counts[best.place] - 1] * (_PAST_LAST if was_last else _PAST_BEST)
        was_lengthened = best.step_size > step_sizes[0]
        final_size = best.step_size * _PAST_STEP if was_lengthened else best.step_size
        return final_size, min(fall, self.falls[-1])

    def _counts_for(self, falls: np.ndarray) -> np.ndarray:
        """Return the distinct numbers of rows that should give these falls in the gap."""
        counts = np.searchsorted(self.falls, falls) + 1
        return np.unique(np.minimum(counts, len(self.ranking)))

    def _changes_without(self, ranking: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Return how the parameters move without the first so many of these rows. Shape (counts, parameters)."""
        curvature = self.inverse.curvature
        ranks = np.argsort(ranking)
        rows = ranking[ranks]  # in the table's order, so that `ranks` holds each one's rank
        is_dropped = ranks < counts[:, None]
        row_slopes = (curvature.shares[:, None] * curvature.slopes)[rows]
        gradients = curvature.training.of_rows(rows).vjp(is_dropped[..., None] * row_slopes)
        return self.inverse(gradients)

    def _models(self, changes: np.ndarray, step_size: float) -> list[Corrected]:
        """Return one model for each change of the parameters."""
        directions = ParameterDirections(changes)
        return [Corrected(self.repair.model, directions, step_size * one) for one in np.eye(len(changes))]
