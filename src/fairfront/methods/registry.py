"""Every method, by name. A method is a function from a problem and the user's options to candidate models."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from fairfront.errors import InputError, check_choice, listing
from fairfront.front.search import Search
from fairfront.methods import plain
from fairfront.methods.cross_fitting import fit_and_repair
from fairfront.methods.drop_features import drop_features
from fairfront.methods.fair_ij import fair_ij
from fairfront.methods.options import Options
from fairfront.methods.path.search import repair_path
from fairfront.methods.problem import Problem
from fairfront.methods.repairing import run_repair, users_model
from fairfront.methods.steered.recipes import RECIPES, Recipe
from fairfront.optional import require


@dataclass(frozen=True)
class Method:
    search: Callable[[Problem, Options], Search]
    takes: tuple[str, ...]
    """The fields of `RepairOptions` and `SteeringOptions` that it uses."""
    trains: bool = False
    """Whether `train` offers it."""
    repairs: bool = False
    """Whether `repair` offers it."""
    takes_offset: bool = False


def _path(problem: Problem, options: Options) -> Search:
    return run_repair(repair_path, users_model(problem, options), problem, options)


def _fair_ij(problem: Problem, options: Options) -> Search:
    if problem.fitted:
        start = users_model(problem, options)
    else:
        start = plain.fit_model(problem, options, network_by_default=True)
    search = partial(fair_ij, step_size=options.repair.step_size)
    return run_repair(search, start, problem, options)


def _steered(recipe: Recipe, problem: Problem, options: Options) -> Search:
    require("torch", "torch")
    from fairfront.methods.steered.search import steered  # torch loads only when a network is used

    return steered(recipe, problem, options)


def _steered_method(recipe: Recipe) -> Method:
    takes: tuple[str, ...] = ("references", "fairness_scale", "averaging")
    if recipe.can_prune:
        takes += ("pruning",)
    return Method(partial(_steered, recipe), takes, trains=True)


METHODS = {
    "path": Method(_path, ("points", "correction_features", "monotone"), repairs=True, takes_offset=True),
    "repair": Method(fit_and_repair, ("points", "correction_features", "monotone"), trains=True, takes_offset=True),
    "fair-ij": Method(
        _fair_ij, ("points", "correction_features", "step_size"), trains=True, repairs=True, takes_offset=True
    ),
    "drop-features": Method(drop_features, ("points",), trains=True, repairs=True),
    **{name: _steered_method(recipe) for name, recipe in RECIPES.items()},
}


def method_for(options: Options, fitted: bool) -> Callable[[Problem], Search]:
    """Return the user's method, ready to run, after refusing the options that only other methods take."""
    if fitted:
        offered = {name: method for name, method in METHODS.items() if method.repairs}
    else:
        offered = {name: method for name, method in METHODS.items() if method.trains}

    name = options.method
    if name == "auto" and not fitted:
        name = "repair" if options.steering.references is None else "cpt+"
    check_choice("method", name, offered)

    for option in options.given_for_method():
        if option not in offered[name].takes:
            takers = [other for other, method in offered.items() if option in method.takes]
            raise InputError(f"{name} does not use {option}=. It is an option of the methods {listing(takers)}.")

    def run(problem: Problem) -> Search:
        if problem.training.offset is not None and not offered[name].takes_offset:
            raise InputError(f'{name} does not use offset=. Use method="{"path" if fitted else "repair"}".')
        found = offered[name].search(replace(problem, monotone=options.repair.monotone), replace(options, method=name))
        return replace(found, method=name)

    return run
