"""From the arguments of a public call to a problem, and from a method's search to a front."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from fairfront import distributed, openmp
from fairfront.api.unseen import check_unseen
from fairfront.core.constraints import Constraint
from fairfront.core.costs import Costs
from fairfront.core.groups import Grouping
from fairfront.data.roles import Roles, assign_roles
from fairfront.errors import InputError, check_between
from fairfront.front.evidence import build_front
from fairfront.front.front import Front
from fairfront.methods.problem import Problem
from fairfront.methods.registry import method_for

# The arguments that state the problem. All others are options of a method or of a model.
_STATEMENT = """model X y sensitive_features sample_weight clusters validation holdout keep drop constraints method
pos_label label_threshold favorable threshold objective bins min_group_size small_groups random_state""".split()  # noqa: SIM905


def options_of(call: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """The options that the user set to something other than their default."""
    return {
        name: arguments[name]
        for name, default in call.__kwdefaults__.items()  # type: ignore[union-attr]
        if name not in _STATEMENT
        and arguments[name] is not default
        and not (isinstance(arguments[name], str | int | float) and arguments[name] == default)
    }


def problem_of(stated: dict[str, Any], options: dict[str, Any], fitted: bool) -> tuple[Problem, Roles]:
    """Refuse at once what would otherwise fail after the search."""
    if fitted and stated["validation"] is None:
        raise InputError("validation=(X, y, sensitive_features) is required: rows that the model was not trained on.")
    constraint, seed = Constraint(stated["constraints"]), _seed(stated["random_state"])
    roles = assign_roles(
        tuple(stated[name] for name in ("X", "y", "sensitive_features", "sample_weight", "clusters")),
        stated["validation"],
        stated["holdout"],
        Grouping(stated["bins"], stated["min_group_size"], stated["small_groups"]),
        stated["pos_label"],
        seed,
        stated["label_threshold"],
        _names(stated["keep"]),
        _names(stated["drop"]),
        own_model=fitted,
    )
    training, target, objective, threshold = (
        roles.training,
        roles.target,
        stated.get("objective"),
        stated.get("threshold"),
    )
    constraints = [constraint.check(target)]
    if constraint.needs_labels and roles.holdout.y.max() < 0:
        raise InputError(
            f"{constraint.criterion} needs labels, and the holdout rows have none. Give them labels, or use "
            'constraints="demographic_parity".'
        )
    if stated.get("favorable") is not None:
        target.favors_positive(stated["favorable"])
    if threshold is not None:
        check_between("threshold", threshold, 0, 1)
        if threshold != 0.5:
            target.require_positive("A threshold")
    costs = None if objective is None else Costs.of(objective, target, training.y, training.weights)
    openmp.avoid_clash()
    distributed.join(options.get("device"), training.y, training.groups.pattern)
    others = [roles.validation.X, roles.holdout.X]
    rows = training, roles.validation, others, roles.off_limits
    return Problem(stated["model"], fitted, *rows, constraints, seed, costs, threshold), roles


def find_front(call: Callable[..., Any], arguments: dict[str, Any], fitted: bool) -> Front:
    options = options_of(call, arguments)
    method = method_for(arguments["method"], fitted, options)
    problem, roles = problem_of(arguments, options, fitted)
    idle = roles.training.cells(problem.constraints).idle_note(roles.training.groups)
    notes = [f"The positive label is {roles.target.describe()}.", *roles.notes, *idle]
    search = method(problem)
    if fitted:
        check_unseen(search.predictor, problem, roles)
    return build_front(search, roles, problem.constraints[0], arguments["favorable"], notes, problem.seed)


def _names(columns: Any) -> list[Any]:
    return [] if columns is None else [columns] if np.isscalar(columns) else list(columns)


def _seed(seed: Any) -> int:
    if isinstance(seed, np.random.RandomState | np.random.Generator):
        return int(seed.random() * 2**31)
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**31:
        raise InputError(f"random_state must be a whole number from 0 to 2**31, not {seed!r}.")
    return int(seed)
