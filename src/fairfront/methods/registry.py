"""Every method, by name. A method is a function from a problem and its own options to candidates."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

from fairfront.errors import InputError, check_choice, listing
from fairfront.front.evidence import Search
from fairfront.methods import plain
from fairfront.methods.cross_fitting import fit_and_repair
from fairfront.methods.drop_features import DropOptions, drop_features
from fairfront.methods.fair_ij import FairIJOptions, fair_ij
from fairfront.methods.path.search import repair_path
from fairfront.methods.problem import Options, Problem
from fairfront.methods.repair import RepairOptions, repairing
from fairfront.methods.steered.recipes import RECIPES, PrunedOptions, Recipe, SteeredOptions
from fairfront.methods.steered.rules.rule import Rule


@dataclass(frozen=True)
class Method:
    search: Callable[[Problem, Any, Options], Search]
    """From the problem, the method's own options, and the rest, which are for the model."""
    options: type
    trains: bool = True
    repairs: bool = False


def _steered(recipe: Recipe, problem: Problem, own: SteeredOptions, options: Options) -> Search:
    from fairfront.methods.steered.search import steered  # torch loads only when a network is used

    return steered(recipe, problem, own, options)


METHODS = {
    "path": Method(partial(repairing, repair_path, None), RepairOptions, trains=False, repairs=True),
    "repair": Method(fit_and_repair, RepairOptions),
    "fair-ij": Method(partial(repairing, fair_ij, plain.fit_differentiable), FairIJOptions, repairs=True),
    "drop-features": Method(drop_features, DropOptions, repairs=True),
    # Pruning acts on the Gram matrix, so a rule that reads none has no use for it.
    **{
        name: Method(
            partial(_steered, recipe), SteeredOptions if recipe.rule.weights is Rule.weights else PrunedOptions
        )
        for name, recipe in RECIPES.items()
    },
}


def method_for(name: str, fitted: bool, given: dict[str, Any]) -> Callable[[Problem], Search]:
    """The method, ready to run, after refusing what only other methods take."""
    methods = {name: method for name, method in METHODS.items() if (method.repairs if fitted else method.trains)}
    if name == "auto" and not fitted:
        name = "cpt+" if "references" in given else "repair"
    check_choice("method", name, methods)
    for option in given:
        takers = [other for other, method in methods.items() if option in {f.name for f in fields(method.options)}]
        if takers and name not in takers:
            raise InputError(f"{name} does not use {option}=. It is an option of the methods {listing(takers)}.")
    options = Options(name, given)
    own: Any = options.take(methods[name].options)
    return lambda problem: replace(methods[name].search(problem, own, options), method=name)
