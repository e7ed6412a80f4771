"""From the arguments of a public call to a problem, and from a method's search to a front."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from fairfront import distributed, openmp
from fairfront.api.unseen import check_unseen
from fairfront.auditing.predictions import outcome_kinds
from fairfront.core.constraints import Constraint, as_constraints
from fairfront.core.costs import Costs
from fairfront.core.groups import Grouping
from fairfront.core.target import Binary, Number
from fairfront.data.roles import Reading, Roles, assign_roles
from fairfront.data.rows import CodedRows
from fairfront.errors import InputError, check_between
from fairfront.front.evidence import build_front
from fairfront.front.front import Front
from fairfront.methods.problem import Problem
from fairfront.methods.registry import method_for
from fairfront.models.adapt import task_of

# The arguments that state the problem. All others are options of a method or of a model.
_STATEMENT = """model X y sensitive_features sample_weight clusters validation holdout keep drop constraints method
pos_label label_threshold task favorable favorable_rate threshold objective bins min_group_size small_groups unknown
random_state""".split()  # noqa: SIM905


def options_of(call: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """The options that the user set to something other than their default."""
    return {
        name: arguments[name]
        for name, default in (call.__kwdefaults__ or {}).items()
        if name not in _STATEMENT
        and arguments[name] is not default
        and not (isinstance(arguments[name], str | int | float) and arguments[name] == default)
    }


def problem_of(stated: dict[str, Any], options: dict[str, Any], fitted: bool) -> tuple[Problem, Roles]:
    """Refuse at once what would otherwise fail after the search."""
    if fitted and stated["validation"] is None:
        raise InputError("validation=(X, y, sensitive_features) is required: rows that the model was not trained on.")
    seed, keep, drop = seed_of(stated["random_state"]), _names(stated["keep"]), _names(stated["drop"])
    as_constraints(stated["constraints"], "equalized_odds")
    grouping = Grouping(*(stated[name] for name in ("bins", "min_group_size", "small_groups", "unknown")))
    labels = stated["pos_label"], stated["label_threshold"], stated["task"] or task_of(stated["model"])
    roles = assign_roles(
        tuple(stated[name] for name in ("X", "y", "sensitive_features", "sample_weight", "clusters")),
        stated["validation"],
        stated["holdout"],
        Reading(stated["constraints"], grouping, *labels, stated.get("favorable"), keep, drop),
        seed,
        own_model=fitted,
    )
    training, constraints = roles.training, [comparison.constraint for comparison in roles.comparisons]
    if not roles.holdout.has_label.any() and (needy := [c.criterion for c in constraints if c.needs_labels]):
        raise InputError(
            f"{needy[0]} needs labels, and the holdout rows have none. Give them labels, or use "
            f'constraints="{"score" if isinstance(roles.target, Number) else "demographic"}_parity".'
        )
    if stated.get("favorable") is not None:
        roles.target.favored(stated["favorable"])
    aims = _aims(stated, training, constraints)
    openmp.avoid_clash()
    distributed.join(options.get("device"), training.marks, training.groups.pattern)
    others = [roles.validation.X, roles.holdout.X]
    rows = training, roles.validation, others, roles.off_limits
    return Problem(stated["model"], fitted, *rows, roles.comparisons, seed, *aims, roles.pool), roles


def _aims(
    stated: dict[str, Any], training: CodedRows, constraints: list[Constraint]
) -> tuple[Costs | None, float | None]:
    """The costs and threshold of `Problem`."""
    target, names = training.target, ("objective", "threshold", "favorable_rate")
    objective, threshold, volume = map(stated.get, names)
    if not isinstance(target, Binary):
        costs = Costs("squared_error" if isinstance(target, Number) else "accuracy")
        if unused := [f"{name}=" for name in names if stated.get(name) not in (None, costs.name)]:
            raise InputError(f"Only a binary label takes {' or '.join(unused)}. Leave that out.")
        return costs, None
    if threshold is not None:
        check_between("threshold", threshold, 0, 1)
        if threshold != 0.5:
            target.require_positive("A threshold")
    if volume is not None:
        check_between("favorable_rate", volume, 0, 1)
        if stated["favorable"] is None:
            raise InputError("favorable_rate needs favorable= (--favorable): the outcome that people want.")
        if threshold is not None or objective is not None:
            raise InputError("favorable_rate fixes where scores are cut, so threshold= and objective= have no use.")
        volume = volume if target.favors_positive(stated["favorable"]) else 1 - volume
    if objective is not None:
        return Costs.of(objective, target, training.y, training.weights), threshold
    if outcome_kinds(constraints, target):
        return Costs("log_loss", volume=volume), threshold
    return None if volume is None else Costs(volume=volume), threshold


def find_front(call: Callable[..., Any], arguments: dict[str, Any], fitted: bool) -> Front:
    options = options_of(call, arguments)
    method = method_for(arguments["method"], fitted, options)
    problem, roles = problem_of(arguments, options, fitted)
    idle = roles.training.cells(problem.constraints).idle_note(roles.training.groups)
    notes = [roles.target.note, *roles.notes, *idle]
    search = method(problem)
    if fitted:
        check_unseen(search.predictor, problem, roles)
    return build_front(search, roles, notes, problem.seed)


def _names(columns: Any) -> list[Any]:
    return [] if columns is None else [columns] if np.isscalar(columns) else list(columns)


def seed_of(seed: Any) -> int:
    if isinstance(seed, np.random.RandomState | np.random.Generator):
        return int(seed.random() * 2**31)
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**31:
        raise InputError(f"random_state must be a whole number from 0 to 2**31, not {seed!r}.")
    return int(seed)
