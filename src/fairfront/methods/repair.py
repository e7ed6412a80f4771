"""What every repair starts from: a predictor, what its correction may read, and what it keeps high."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

from fairfront import distributed
from fairfront.auditing.limit import worst_excess
from fairfront.core.constraints import Comparison
from fairfront.core.costs import LEAST_RECALL, Costs, balanced_note, calibration
from fairfront.core.labels import CONTRARY_LEAN, contrary_scores, lean
from fairfront.core.target import Binary
from fairfront.data.encoding import AsGiven
from fairfront.data.rows import CodedRows, is_table, take
from fairfront.data.screening import DROPPED, GROUP_COLUMN, PERSON_ID, ROW_ID
from fairfront.errors import InputError, check_choice, check_count, listing
from fairfront.front.evidence import Search
from fairfront.front.examiner import Examiner
from fairfront.methods.curvature import Derivatives
from fairfront.methods.head import through_head
from fairfront.methods.problem import Options, Problem
from fairfront.methods.solvers import Inverse, SolverOptions
from fairfront.models.adapt import NetworkOptions, adapt, is_module
from fairfront.models.base import LARGE_MODEL, Boostable, Differentiable, TrainingLoss
from fairfront.models.black_box import BlackBox
from fairfront.models.linear import is_dense_estimator
from fairfront.models.pipelines import features_reading
from fairfront.models.predictor import Predictor
from fairfront.models.scikit import final_step

SAME_BALANCE = 0.7
"""Costs whose ratios differ by less than this in log, a factor of two, are within the noise of a calibration."""


@dataclass(frozen=True)
class RepairOptions:
    points: int | None = None
    correction_features: Sequence[Any] | None = None

    def __post_init__(self) -> None:
        check_count("points", 2 if self.points is None else self.points, least=2)


@dataclass(frozen=True)
class Repair:
    """Its rows have the codes of the predictor's target."""

    predictor: Predictor
    training: CodedRows
    validation: CodedRows
    constraints: list[Comparison]
    solving: SolverOptions
    barred: np.ndarray | None = None
    """A mask of the features that a correction may not read."""
    out_of_fold: np.ndarray | None = None

    @classmethod
    def of(cls, problem: Problem, predictor: Predictor, options: Options, barred: np.ndarray | None = None) -> "Repair":
        solving = options.take(SolverOptions) if isinstance(predictor.model, Differentiable) else SolverOptions()
        options.refuse_rest(predictor.base.describe())
        training, validation = (part.coded_as(predictor.target) for part in (problem.training, problem.validation))
        predictor, solving = problem.deciding(predictor), replace(solving, seed=problem.seed)
        return cls(predictor, training, validation, problem.constraints, solving, barred, problem.out_of_fold)

    @property
    def model(self) -> Any:
        return self.predictor.model

    def features(self, rows: CodedRows) -> Any:
        return self.predictor.reader(rows.X)

    @cached_property
    def validation_scores(self) -> np.ndarray:
        if self.out_of_fold is not None:
            return self.out_of_fold
        X = self.validation.X
        return distributed.by_rows(lambda rows: self.predictor.scores(take(X, rows))[None], 1, X.shape[0])[0]

    def judge(self, scores: np.ndarray, costs: Costs) -> tuple[float, float]:
        """The gap and the cost of a model with these validation scores. A constant model's gap is infinite."""
        audit = Examiner(self.constraints, costs, self.predictor).on_validation(self.validation, scores)[1]
        limits = [limit.without_small() for limit in audit.limits()]
        gap = (worst_excess(limits) + (audit.passed is not None)) * min(limit.width / limit.unit for limit in limits)
        return np.inf if audit.decides_alike else gap, costs.relative(audit.measured)

    def require_parameters(self) -> None:
        if not isinstance(self.model, Differentiable):
            raise InputError(
                f"Fair-IJ moves a model's parameters, and {self.model.describe()} has none that it can reach. "
                'Use method="path".'
            )

    def loss(self, rows: CodedRows) -> TrainingLoss:
        """The model's training loss on some training rows, over the parameters that may move."""
        self.require_parameters()
        # The regulariser and class weights are those of the whole fit, whichever rows are used here.
        loss = self.model.training_loss(self.training.target, self.training.y, self.training.weights)
        by_class = (loss.weights / self.training.weights)[np.searchsorted(self.training.position, rows.position)]
        barred = None if self.barred is None else self.model.parameters_reading(self.barred)
        return loss._replace(
            weights=rows.weights * by_class, frozen=loss.frozen | (False if barred is None else barred)
        )

    def inverse(self, confidence: float = 1.0) -> Inverse:
        """The inverse curvature of the training loss, which sees the scores times `confidence`."""
        rows, own = self.training, self.loss(self.training)

        def derivatives(scores: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            first, second = own.derivatives(confidence * scores, y)
            return first, confidence * second

        loss = own._replace(derivatives=derivatives, frozen=own.frozen | own.zeros)
        return Inverse(Derivatives(self.model, self.features(rows)), rows.y, loss, self.solving)


def adapted(problem: Problem, options: Options) -> Predictor:
    """The user's fitted model."""
    model, training = problem.model, problem.training
    if isinstance(model, str) and isinstance(training.X, pd.DataFrame):  # only the correction reads the other columns
        training = replace(training, X=training.X.drop(columns=[name for name in problem.off_limits if name != model]))
    if is_module(model):
        network = options.take(NetworkOptions)
    else:
        network = (
            options.take(NetworkOptions, "parameters") if is_dense_estimator(final_step(model)) else NetworkOptions()
        )
    ids = [name for name, why in problem.off_limits.items() if why in (ROW_ID, PERSON_ID)]
    return _forgetting(adapt(model, training, problem.others, network), ids)


def _forgetting(predictor: Predictor, ids: list[Any]) -> Predictor:
    """A black box is handed every column, and the saved front must not learn the ids among them."""
    reader, base = predictor.reader, predictor.base
    if not (ids and isinstance(base, BlackBox) and base.encoder and isinstance(reader, AsGiven) and reader.schema):
        return predictor
    encoder = replace(base.encoder, schema=base.encoder.schema.without_values(ids))
    reader = replace(reader, schema=reader.schema.without_values(ids))
    return replace(predictor, reader=reader, model=replace(base, encoder=encoder))


def repairing(
    search: Callable[[Repair, Costs, Any], Search],
    fit: Callable[[Problem, Options], tuple[Predictor, dict[str, Any]]] | None,
    problem: Problem,
    own: RepairOptions,
    options: Options,
) -> Search:
    """Run a repair's `search` on the user's fitted model, or on the plain one that `fit` makes."""
    predictor, settings = fit(problem, options) if fit and not problem.fitted else (adapted(problem, options), {})
    model = predictor.base
    barred, notes = _barred_features(predictor, problem, own.correction_features)
    repair = Repair.of(problem, predictor, options, barred)
    points = own.points or (8 if isinstance(model, Differentiable) and model.size >= LARGE_MODEL else 20)

    def run(repair: Repair) -> Search:
        return search(repair, costs_of(problem, repair, notes), replace(own, points=points))

    # The walk's matrices are thin, and idle BLAS threads would spin against the trees' threads.
    with threadpool_limits(1 if isinstance(model, Boostable) else None, "blas"):
        found = through_head(run, repair)
    if own.correction_features is not None:
        settings["correction_features"] = [str(name) for name in own.correction_features]
    return replace(found, settings=found.settings | {"model": model.describe()} | settings, notes=notes + found.notes)


def costs_of(problem: Problem, repair: Repair, notes: list[str]) -> Costs:
    """What is kept low, once the model's scores have been seen to lean towards the labels."""
    target = repair.predictor.target
    if isinstance(target, Binary) and lean(repair.validation_scores[:, 0], repair.validation.y) < -CONTRARY_LEAN:
        raise contrary_scores(*target.classes[::-1])
    return problem.costs or _implied_costs(repair, notes, 0.0 if problem.fitted else LEAST_RECALL)


def _implied_costs(repair: Repair, notes: list[str], least_recall: float) -> Costs:
    """The balance of errors that the model already strikes."""
    rows, scores, training = repair.validation, repair.validation_scores, repair.training
    target, decision, costs = rows.target, repair.predictor.decision, Costs.at(repair.predictor.threshold)
    rare = int(np.average(training.y, weights=training.weights) < 0.5)
    found = decision.decide(scores[rows.y == rare]) == rare
    if len(found) and found.mean() <= least_recall:
        notes.append(balanced_note(target, rare))
        return Costs.of("balanced_accuracy", target, training.y, training.weights)
    slope, offset = calibration(scores[:, 0], rows.y, rows.weights)
    at_cut = float(expit(np.clip(slope * decision.cut + offset, -9, 9)))
    at_cut = at_cut if target.positive_code else 1 - at_cut
    if abs(np.log(at_cut / (1 - at_cut) * costs.false_negative / costs.false_positive)) < SAME_BALANCE:
        return costs
    notes.append(
        f"The model decides at a true probability of about {at_cut:.2g}, so the front keeps that balance: "
        f'{Costs.at(at_cut).describe()}. Pass objective="accuracy" to keep accuracy high instead.'
    )
    return Costs.at(at_cut)


def _barred_features(
    predictor: Predictor, problem: Problem, allowed: Sequence[Any] | None
) -> tuple[np.ndarray | None, list[str]]:
    """The features that the correction may not read: group columns, ids, and any not `allowed`."""
    X, reader, model = problem.training.X, predictor.reader, predictor.base
    barred = list(problem.off_limits)
    if allowed is not None:
        if not is_table(X):
            raise InputError("correction_features needs X to be a table or a dense array.")
        allowed = [allowed] if isinstance(allowed, str) else list(allowed)
        columns = list(pd.DataFrame(X[:1]).columns)
        for name in allowed:
            check_choice("column in correction_features", name, columns)
        barred += [name for name in columns if name not in allowed]
    mask = features_reading(reader, X, barred) if barred else np.zeros(0, dtype=bool)
    if not mask.any():
        return None, []
    if mask.all():
        raise InputError("The correction has no column left to read. It never reads a group column or an id.")
    blind = isinstance(model, Boostable) or model.parameters_reading(mask) is not None  # type: ignore[attr-defined]
    if not blind and (allowed is not None or DROPPED in problem.off_limits.values()):
        raise InputError(
            "correction_features and drop cannot limit a network, whose weights all act through every input. To add "
            "a limited correction beside it, pass a function from X to probabilities as the model."
        )
    read = [
        name
        for name, why in problem.off_limits.items()
        if why == GROUP_COLUMN and features_reading(reader, X, [name]).any()
    ]
    if not read:
        return mask, []
    correction = "The correction does not." if blind else "The repaired networks therefore do too."
    return mask, [f"Your own model reads the group column {listing(read)}, and needs it at prediction. {correction}"]
