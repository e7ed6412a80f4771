"""From the arguments of a public call to a problem, and from a method's search to a front."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from numbers import Integral
from typing import TypeAlias

import numpy as np

from fairfront import distributed, openmp
from fairfront.api.unseen import seen_holdout
from fairfront.core.class_labels import ONE_LABEL, are_placeholders, check_model_order
from fairfront.core.constraints import Constraint, as_constraints
from fairfront.core.costs import Costs, Objective
from fairfront.core.findings import Statement, about, settle
from fairfront.core.outcomes import DECISIONS
from fairfront.core.target import Binary, Target
from fairfront.core.types import ColumnName, DeviceLike, Label, UserModel
from fairfront.data.given import Rows, RowsLike
from fairfront.data.heads import HeadChoice
from fairfront.data.roles import NO_HOLDOUT, Reading, Roles, assign_roles
from fairfront.data.rows import CodedRows
from fairfront.errors import InputError, check_between
from fairfront.front.search import Search
from fairfront.methods.head_changes import with_head_changes
from fairfront.methods.options import Options
from fairfront.methods.problem import Problem
from fairfront.methods.registry import method_for
from fairfront.models.adapt import task_of
from fairfront.models.base import Boostable
from fairfront.models.served_pipelines import softmax_names, unpacked
from fairfront.optional import without_autocast
from fairfront.results.building import build_front
from fairfront.results.front import Front
from fairfront.threads import one_blas_thread

Seed: TypeAlias = int | np.random.RandomState | np.random.Generator

_SEEDS = 2**31
"""Every library takes a seed below this."""


@dataclass(frozen=True)
class Goal:
    """What the user wants kept high, and where scores are cut. Only a binary label leaves a choice."""

    objective: Objective | None = None
    threshold: float | None = None
    favorable_rate: float | None = None


@dataclass(frozen=True)
class Request:
    """The arguments of a public call that state the problem, as the user passed them."""

    model: UserModel
    fitted: bool
    training: Rows | None
    validation: RowsLike | None
    reading: Reading
    random_state: Seed
    holdout: RowsLike | None = None
    goal: Goal = field(default_factory=Goal)
    certifies: bool = True
    """False for a job that needs no holdout, and can use all the validation rows."""
    notes: tuple[str, ...] = ()
    """On where the rows came from."""
    heads: HeadChoice | None = None
    """Where the user passed a table of labels."""

    @property
    def rows_by_role(self) -> dict[str, RowsLike]:
        """Those that were given."""
        each = {"training": self.training, "validation": self.validation, "holdout": self.holdout}
        return {role: rows for role, rows in each.items() if rows is not None}


@without_autocast()
def find_front(request: Request, options: Options) -> Front:
    """Run the user's method on the problem, and measure the models that it finds."""
    request, options = with_module_of_pipeline(request, options)
    method = method_for(options, request.fitted)
    problem, roles = read_problem(request, options.network.device)
    training = roles.training
    idle_groups = training.cells(problem.constraints).idle_note(training.groups)
    roles = replace(roles, notes=[*request.notes, *roles.notes, *idle_groups])

    search = with_head_changes(method(problem), roles.validation)
    if request.fitted:
        settle(seen_holdout(search.predictor, problem, roles))
    return front_from(search, request, roles, problem.seed)


def with_module_of_pipeline(request: Request, options: Options) -> tuple[Request, Options]:
    model, network = unpacked(request.model, options.network)
    return replace(request, model=model), replace(options, network=network)


def front_from(search: Search, request: Request, roles: Roles, seed: int) -> Front:
    """Measure the candidates. Those that share a deviance are judged by it, unless the user named an objective."""
    _check_same_columns(search, roles)
    if request.heads is not None:
        search = replace(search, settings=search.settings | {"heads": list(request.heads.deciding)})
    target = search.predictor.target
    share_deviance = target.has_deviance and all(each.target == target for each in search.predictors)
    if request.goal.objective is None and share_deviance:
        search = replace(search, costs=Costs("deviance"))
    with one_blas_thread(isinstance(search.predictor.base, Boostable)):
        return Front(*build_front(search, roles, [roles.target.note, *roles.notes], seed))


def _check_same_columns(search: Search, roles: Roles) -> None:
    """Rows that `predict` would ask about must not steer or certify unasked."""
    if Statement.SAME_PREPROCESSING in roles.stated:
        return
    given = {"validation": roles.validation, "holdout": roles.holdout}
    schemas = {id(each.reader): each.schema for each in search.predictors}
    for role, schema in product(list(roles.given_rows)[1:], filter(None, schemas.values())):
        with about(f"In the {role} rows"):
            schema.check(given[role].X, roles.stated)


def with_classes_of(model: UserModel, roles: Roles) -> Roles:
    """Labels that are codes must stand for what the model's outputs do."""
    of_model = softmax_names(model)
    if are_placeholders(of_model) or not roles.target.has_codes:
        return roles
    check_model_order(roles.class_names.get(ONE_LABEL, []), of_model)
    return replace(roles, class_names={ONE_LABEL: of_model} | roles.class_names)


def read_problem(request: Request, device: DeviceLike) -> tuple[Problem, Roles]:
    """Read the rows into their roles, and refuse at once what would otherwise fail after the search."""
    if request.fitted and request.validation is None:
        raise InputError("validation=(X, y, sensitive_features) is required: rows that the model was not trained on.")
    if request.training is not None and request.training.X is None:
        raise InputError("X is required: the training rows' features. For a frame that holds them, pass data=.")
    seed = seed_of(request.random_state)
    reading = request.reading
    as_constraints(reading.constraints, Binary.default_criterion)  # a wrong name is refused before any row is read

    reading = replace(reading, task=reading.task or task_of(request.model))
    reading = reading.of_labels(request.rows_by_role)
    holdout = request.holdout if request.certifies else NO_HOLDOUT
    roles = assign_roles(request.training, request.validation, holdout, reading, seed, own_model=request.fitted)
    roles = with_classes_of(request.model, roles)

    constraints = [comparison.constraint for comparison in roles.comparisons]
    if reading.favorable is not None:
        roles.target.favored(reading.favorable)  # refuses a value that is no label
    costs = _stated_costs(request.goal, reading.favorable, roles.training, constraints)
    roles = roles.with_costs(costs)

    openmp.avoid_clash()
    distributed.join(device, roles.training.marks, roles.training.groups.pattern)
    problem = Problem(
        model=request.model,
        fitted=request.fitted,
        training=roles.training,
        validation=roles.validation,
        other_features=[roles.validation.X],
        off_limits=roles.off_limits,
        sources=roles.sources,
        stated=roles.stated,
        constraints=roles.comparisons,
        seed=seed,
        costs=costs,
        threshold=request.goal.threshold,
        pool=roles.pool,
    )
    return problem, roles


def _stated_costs(
    goal: Goal, favorable: Label | None, training: CodedRows, constraints: list[Constraint]
) -> Costs | None:
    """Check the goal, and return the costs that follow from it. None leaves them to the model."""
    target = training.target
    if not isinstance(target, Binary):
        _refuse_binary_goal(goal, target)
        return Costs(target.default_objective)

    if goal.threshold is not None:
        check_between("threshold", goal.threshold, 0, 1)
        if goal.threshold != 0.5:
            target.require_positive("A threshold")
    volume = _positive_share(goal, favorable, target)

    if goal.objective is not None:
        return replace(Costs.of(goal.objective, target, training.y, training.weights), volume=volume)
    if _compares_scores(constraints, target):
        return Costs("log_loss", volume=volume)
    if volume is not None:
        return Costs(volume=volume)
    return None


def _compares_scores(constraints: list[Constraint], target: Target) -> bool:
    """Whether any constraint compares the scores themselves, and not only the decisions."""
    return any(constraint.kind(target) is not DECISIONS for constraint in constraints)


def _refuse_binary_goal(goal: Goal, target: Target) -> None:
    unused = []
    if goal.objective not in (None, target.default_objective):
        unused.append("objective=")
    if goal.threshold is not None:
        unused.append("threshold=")
    if goal.favorable_rate is not None:
        unused.append("favorable_rate=")
    if unused:
        raise InputError(f"Only a binary label takes {' or '.join(unused)}. Leave that out.")


def _positive_share(goal: Goal, favorable: Label | None, target: Binary) -> float | None:
    """Return the share of rows that must get the positive label, if the user fixed the favourable outcome's."""
    rate = goal.favorable_rate
    if rate is None:
        return None
    check_between("favorable_rate", rate, 0, 1)
    if favorable is None:
        raise InputError("favorable_rate needs favorable= (--favorable): the outcome that people want.")
    if goal.threshold is not None or isinstance(goal.objective, str):
        raise InputError(
            "favorable_rate fixes where scores are cut, so threshold= has no use, and nor has an objective= other than "
            "costs."
        )
    return rate if target.favors_positive(favorable) else 1 - rate


def column_names(columns: Sequence[ColumnName] | None) -> list[ColumnName]:
    """Read the user's list of columns, which may also be a single name."""
    if columns is None:
        return []
    if np.isscalar(columns):
        return [columns]
    return list(columns)


def seed_of(random_state: Seed) -> int:
    """Read the user's `random_state`."""
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int(random_state.random() * _SEEDS)
    if not isinstance(random_state, Integral) or not 0 <= int(random_state) < _SEEDS:
        raise InputError(f"random_state must be a whole number from 0 to 2**31 - 1, not {random_state!r}.")
    return int(random_state)
