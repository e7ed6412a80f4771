"""The steps that all repairs share: adapt the model, settle the costs and the barred features, and run the search."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from fairfront.core.costs import LEAST_RECALL, Costs, balanced_note, calibration
from fairfront.core.findings import Statement, settle
from fairfront.core.labels import CONTRARY_SEPARATION, contrary_scores, separation
from fairfront.core.target import Binary
from fairfront.core.types import ColumnName, UserModel
from fairfront.data.checks.columns import DROPPED, GROUP_COLUMN, PERSON_ID, ROW_ID
from fairfront.data.encoding import AsGiven
from fairfront.data.rows import Features, is_table
from fairfront.errors import InputError, check_choice, listing
from fairfront.front.search import Search
from fairfront.methods.head import through_head
from fairfront.methods.monotone import Monotony
from fairfront.methods.offsets import missing_offset
from fairfront.methods.options import Options, option_names
from fairfront.methods.problem import Problem, costs_at_threshold
from fairfront.methods.repair import Repair, StartingModel
from fairfront.methods.solvers import SolverOptions
from fairfront.methods.texts import notes_on_unread_texts, reading_texts, text_columns
from fairfront.methods.verdicts import from_ranked_verdicts, with_doubted_verdicts
from fairfront.models.adapt import NetworkOptions, adapt, is_module
from fairfront.models.base import LARGE_MODEL, Boostable, Differentiable, Model
from fairfront.models.black_box import BlackBox
from fairfront.models.label_order import notes_on_order, recoding_advice
from fairfront.models.linear import is_dense_estimator
from fairfront.models.pipelines import features_reading
from fairfront.models.predictor import Predictor
from fairfront.models.scikit import final_step, is_pipeline
from fairfront.threads import one_blas_thread

POINTS = 20
"""How many models a repair returns by default."""
LARGE_MODEL_POINTS = 8
"""The same for a large model, each of whose points is slow to score."""
SAME_BALANCE = 0.7
"""Costs whose ratios differ by less than this in log, a factor of two, are within the noise of a calibration."""
_MOST_LOG_ODDS = 9
"""A calibrated threshold is kept within these log-odds, so that neither kind of error is free."""

RepairSearch = Callable[[Repair, Costs, int], Search]
"""A function from a repair, its costs and the wanted number of points to the candidates."""


def users_model(problem: Problem, options: Options, takes_offset: bool = True) -> StartingModel:
    """Adapt the user's fitted model, and refuse the options that it has no use for."""
    training = problem.training
    texts = text_columns(problem, options)
    if isinstance(problem.model, str) and isinstance(training.X, pd.DataFrame):
        # The model is a column of scores, so only the correction reads the other columns.
        unread = training.X.columns if texts else problem.off_limits
        withheld = [name for name in unread if name not in (problem.model, *texts)]
        training = replace(training, X=training.X.drop(columns=withheld))

    keeps_intercept = Statement.OFFSET_BESIDE_INTERCEPT in problem.stated
    predictor = adapt(problem.model, training, problem.other_features, options.network, keeps_intercept=keeps_intercept)
    options.refuse_unused(predictor.base.describe(), _used_options(problem.model, predictor.base, bool(texts)))

    settle(missing_offset(predictor, problem, takes_offset))

    ids = [name for name, reason in problem.off_limits.items() if reason in (ROW_ID, PERSON_ID)]
    return StartingModel(_without_id_values(predictor, ids + texts))


def _used_options(given: UserModel, adapter: Model, names_text: bool) -> list[str]:
    used = []
    if is_module(given):
        used += option_names(NetworkOptions)
    elif is_dense_estimator(final_step(given)):
        used.append("parameters")
    if isinstance(adapter, Differentiable):
        used += option_names(SolverOptions)
    if isinstance(adapter, BlackBox) and (adapter.embedder or (names_text and not is_pipeline(given))):
        used += ["encoder", "text", "device"]
    return used


def _without_id_values(predictor: Predictor, ids: list[ColumnName]) -> Predictor:
    """Remove the ids' values from a black box's schemas. It is handed every column, but no saved front may hold ids."""
    reader = predictor.reader
    model = predictor.base
    if not ids or not isinstance(model, BlackBox) or model.encoder is None:
        return predictor
    if not isinstance(reader, AsGiven) or reader.schema is None:
        return predictor
    encoder = replace(model.encoder, schema=model.encoder.schema.without_values(ids))
    reader = replace(reader, schema=reader.schema.without_values(ids))
    return replace(predictor, reader=reader, model=replace(model, encoder=encoder))


def run_repair(search: RepairSearch, start: StartingModel, problem: Problem, options: Options) -> Search:
    """Run a repair's search from the starting model, and add the settings and notes that all repairs record."""
    predictor, on_verdicts = with_doubted_verdicts(reading_texts(start.predictor, problem, options), problem)
    start = replace(start, predictor=predictor)
    model = start.predictor.base
    allowed = options.repair.correction_features
    barred, notes = (None, []) if options.text.text else _barred_features(start.predictor, problem, allowed)
    notes += on_verdicts + notes_on_order(start.predictor) + notes_on_unread_texts(start.predictor, problem)
    if problem.sources and allowed is None and options.text.text is None:
        with_sources = features_reading(
            start.predictor.reader, problem.training.X, [*problem.off_limits, *problem.sources]
        )
        barred = barred if with_sources.all() else with_sources
    is_large = isinstance(model, Differentiable) and model.size >= LARGE_MODEL
    points = options.repair.points or (LARGE_MODEL_POINTS if is_large else POINTS)

    def run(repair: Repair) -> Search:
        costs, cost_notes = settle_costs(problem, repair)
        found = from_ranked_verdicts(lambda start: search(start, costs, points), repair)
        return replace(found, notes=cost_notes + found.notes)

    repair = Repair.of(problem, start.predictor, options.solver, barred)
    if problem.monotone:
        repair = replace(repair, monotony=_monotony(repair, problem.monotone))
    with one_blas_thread(isinstance(model, Boostable)):
        found = through_head(run, repair)

    settings = found.settings | {"model": model.describe()} | start.settings
    if problem.monotone:
        settings["monotone"] = {str(name): int(sign) for name, sign in problem.monotone.items()}
    elif isinstance(model, BlackBox) and model.hides_monotone:
        notes.append(
            "The correction is not held to the monotone constraints within the model, since they cannot be matched to "
            "its columns. Name those columns in monotone= (--monotone)."
        )
    if allowed is not None:
        settings["correction_features"] = [str(name) for name in allowed]
    return replace(found, settings=settings, notes=[*model.notes, *notes, *found.notes], untrained=start.untrained)


def _monotony(repair: Repair, monotone: Mapping[ColumnName, int]) -> Monotony | None:
    model = repair.model
    if isinstance(model, Differentiable) and is_table(repair.training.X):
        width = repair.features(repair.training.sample(1)).shape[1]
        if model.parameters_reading(np.ones(width, dtype=bool)) is None:
            raise InputError(
                "monotone cannot hold a network, whose weights all act through every input. To add a monotone "
                "correction beside it, pass a function from X to its probabilities or numbers as the model."
            )
    monotony = Monotony.of(monotone, repair.predictor, repair.training)
    return monotony if monotony.sweeps else None


def settle_costs(problem: Problem, repair: Repair) -> tuple[Costs, list[str]]:
    """Return the costs that the front keeps low, and notes on them if the user stated none."""
    if Statement.SCORES_OF_POSITIVE not in problem.stated:
        refuse_contrary_scores(repair)
    if problem.costs is not None:
        return problem.costs, []
    # The user's own model keeps its balance of errors unless it never finds the rare label at all.
    return _implied_costs(repair, least_recall=0.0 if problem.fitted else LEAST_RECALL)


def refuse_contrary_scores(repair: Repair) -> None:
    """Refuse a binary model whose scores run against the labels, as it must be scoring the other label."""
    target = repair.predictor.target
    if not isinstance(target, Binary):
        return
    standard_errors = separation(repair.validation_scores[:, 0], repair.validation.y)
    if standard_errors < -CONTRARY_SEPARATION:
        raise contrary_scores(target.classes[1], target.classes[0], recoding_advice(repair.predictor))


def _implied_costs(repair: Repair, least_recall: float) -> tuple[Costs, list[str]]:
    """Return the balance of errors that a binary model already strikes."""
    target, decision = repair.predictor.require_binary("A threshold")
    training = repair.training
    validation = repair.validation
    scores = repair.validation_scores

    rare = int(np.average(training.y, weights=training.weights) < 0.5)
    is_found = decision.decide(scores[validation.y == rare]) == rare
    # Where that decision hides the label, the model may give it often, though to no labelled row.
    is_given_unlabelled = decision.decide(scores[~validation.has_label]) == rare
    hides_labels = is_given_unlabelled.sum() > LEAST_RECALL * len(is_given_unlabelled)
    if len(is_found) and is_found.mean() <= least_recall and not hides_labels:
        balanced = Costs.of("balanced_accuracy", target, training.y, training.weights)
        return balanced, [balanced_note(target, rare)]

    slope, offset = calibration(scores[:, 0], validation.y, validation.weights)
    log_odds_at_cut = np.clip(slope * decision.cut + offset, -_MOST_LOG_ODDS, _MOST_LOG_ODDS)
    true_probability = float(expit(log_odds_at_cut))
    if not target.positive_code:
        true_probability = 1 - true_probability

    nominal = costs_at_threshold(repair.predictor)
    true_odds = true_probability / (1 - true_probability)
    if abs(np.log(true_odds * nominal.false_negative / nominal.false_positive)) < SAME_BALANCE:
        return nominal, []
    costs = Costs.at(true_probability)
    note = (
        f"A logistic fit of the validation labels to the scores puts the threshold at a probability of "
        f"{true_probability:.2g}, so the front keeps that balance: {costs.describe()}. "
        'Pass objective="accuracy" to keep accuracy high instead.'
    )
    return costs, [note]


def _barred_features(
    predictor: Predictor, problem: Problem, allowed: Sequence[ColumnName] | None
) -> tuple[np.ndarray | None, list[str]]:
    """Return a mask of the features that the correction may not read, or None, and notes on it.

    Those are the features made from group columns, from ids, and from any column that is not `allowed`.
    """
    X = problem.training.X
    barred_columns = list(problem.off_limits)
    if allowed is not None:
        barred_columns += _other_columns(X, allowed)
    if not barred_columns:
        return None, []

    mask = features_reading(predictor.reader, X, barred_columns)
    if not mask.any():
        return None, []
    if mask.all():
        raise InputError(
            "The correction has no column left to read. It never reads a group column or an id. If a column holds the "
            "texts that were scored, name it with text= (--text)."
        )

    model = predictor.base
    can_be_limited = not isinstance(model, Differentiable) or model.parameters_reading(mask) is not None
    user_set_limits = allowed is not None or DROPPED in problem.off_limits.values()
    if user_set_limits and not can_be_limited:
        raise InputError(
            "correction_features and drop cannot limit a network, whose weights all act through every input. To add "
            "a limited correction beside it, pass a function from X to probabilities as the model."
        )

    group_columns = [name for name, reason in problem.off_limits.items() if reason == GROUP_COLUMN]
    read = [name for name in group_columns if features_reading(predictor.reader, X, [name]).any()]
    if not read:
        return mask, []
    correction = "The correction does not." if can_be_limited else "The repaired networks therefore do too."
    return mask, [f"Your own model reads the group column {listing(read)}, and needs it at prediction. {correction}"]


def _other_columns(X: Features, allowed: Sequence[ColumnName]) -> list[ColumnName]:
    """Return the columns of `X` that the user's `correction_features` leave out."""
    if not is_table(X):
        raise InputError("correction_features needs X to be a table or a dense array.")
    columns = list(pd.DataFrame(X[:1]).columns)
    for name in allowed:
        check_choice("column in correction_features", name, columns)
    return [name for name in columns if name not in allowed]
