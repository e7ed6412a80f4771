"""Each steered method is a rule and the settings that go with it. The user's options change the settings."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fairfront import limits
from fairfront.errors import InputError, check_between, check_choice, check_count
from fairfront.methods.steered.rules.cpt import CPT, REFERENCES
from fairfront.methods.steered.rules.cpt_plus import CPTPlus
from fairfront.methods.steered.rules.epo import EPO
from fairfront.methods.steered.rules.linear import Linear
from fairfront.methods.steered.rules.mgda import MGDA
from fairfront.methods.steered.rules.pmtl import PMTL
from fairfront.methods.steered.rules.rule import Pair, Rule


@dataclass(frozen=True)
class Recipe:
    """The defaults are the CPT paper's schedule: SGD with momentum 0.9, decayed every epoch."""

    rule: type[Rule]
    epochs: int = 40
    batch_size: int = 128
    learning_rate: float = 0.01
    decay: float = 0.8
    optimizer: str = "sgd"
    averaging: bool = False
    """Steer and step with moving averages of the gradients."""
    pruning: float = 0.0
    """Leave out of the Gram matrix, and of its step, the weights below this share of their tensor's largest."""
    whole_data: bool = False
    """Steer by losses over all rows instead of the batch's, and end with a step onto the ray."""
    fitted_schedule: bool = False
    """Fit the schedule to the sizes of the data and the network."""

    @property
    def schedule(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("epochs", "batch_size", "learning_rate", "decay", "optimizer")}

    def scheduled(self, features: Any, network: Any, schedule: "Schedule") -> "Recipe":
        """With the user's settings, and the method's own for the rest."""
        given = {name: value for name, value in vars(schedule).items() if value is not None}
        if not self.fitted_schedule:
            return replace(self, **given)
        rows = features.shape[0]
        batch = given.get("batch_size", getattr(features, "batch_size", min(max(rows // 48, 32), 4_096)))
        few, many = math.ceil(400 * batch / rows), math.ceil(6_000 * batch / rows)
        epochs = given.get("epochs", min(max(few, min(many, 10)), 100))
        # Large models of tokens or images are often pretrained. Those of wide tables start from nothing.
        least = 1e-3 if len(features.shape) == 2 and not network.calling.whole_numbers else 5e-5
        rate = min(max(150 / network.size, least), 0.01) if given.get("optimizer", "adam") == "adam" else 0.02
        fitted = {"batch_size": batch, "epochs": epochs, "learning_rate": rate, "decay": 0.06 ** (1 / epochs)}
        return replace(self, **(fitted | given))


RECIPES = {
    "cpt": Recipe(CPT, averaging=True, pruning=0.1),
    "cpt+": Recipe(CPTPlus, optimizer="adam", whole_data=True, fitted_schedule=True),
    "linear": Recipe(Linear),
    "mgda": Recipe(MGDA),
    "pmtl": Recipe(PMTL),
    "epo": Recipe(EPO),
}


@dataclass(frozen=True)
class Schedule:
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    decay: float | None = None
    optimizer: str | None = None

    def __post_init__(self) -> None:
        given = {name: value for name, value in vars(self).items() if value is not None}
        check_count("epochs", given.get("epochs", 1))
        check_count("batch_size", given.get("batch_size", 2), least=2)
        check_between("learning_rate", given.get("learning_rate", 1), 0, np.inf)
        check_between("decay", given.get("decay", 1), 0, 1, closed=True)
        check_choice("optimizer", given.get("optimizer", "sgd"), ["sgd", "adam"])


@dataclass(frozen=True)
class Running:
    precision: str = "auto"
    checkpoint: Any = None

    def __post_init__(self) -> None:
        check_choice("precision", self.precision, ["auto", "float32"])


@dataclass(frozen=True)
class SteeredOptions:
    references: Any = None
    fairness_scale: float | str = "auto"
    averaging: bool | None = None

    def __post_init__(self) -> None:
        check_between("fairness_scale", 1 if self.fairness_scale == "auto" else self.fairness_scale, 0, np.inf)
        limits.check_limit(len(self.rays), limits.REFERENCES, "references", "Train them in turns, and add the fronts.")

    def applied_to(self, recipe: Recipe) -> Recipe:
        return recipe if self.averaging is None else replace(recipe, averaging=self.averaging)

    @property
    def scale(self) -> float | None:
        return None if self.fairness_scale == "auto" else float(self.fairness_scale)

    @cached_property
    def rays(self) -> list[Pair]:
        if self.references is None:
            return list(REFERENCES)
        try:
            pairs = [
                (fairness, accuracy)
                for fairness, accuracy in (ray.tolist() if hasattr(ray, "tolist") else ray for ray in self.references)
            ]
        except (TypeError, ValueError):
            pairs = []
        if not pairs:
            raise InputError(
                f"references must be (fairness, accuracy) pairs, such as [(1, 1), (1, 2)], not {self.references!r}."
            )
        for number in (number for pair in pairs for number in pair):
            check_between("Each number in references", number, 0, np.inf)
        return pairs


@dataclass(frozen=True)
class PrunedOptions(SteeredOptions):
    pruning: float | bool | None = None

    def applied_to(self, recipe: Recipe) -> Recipe:
        ratio = RECIPES["cpt"].pruning * self.pruning if isinstance(self.pruning, bool) else self.pruning
        check_between("pruning", ratio or 0, 0, 1, closed=True)
        return replace(super().applied_to(recipe), pruning=recipe.pruning if ratio is None else ratio)
