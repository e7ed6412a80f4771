"""Each steered method is a rule and the settings that go with it. The user's options change the settings."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fairfront.core.types import Json
from fairfront.data.rows import Features
from fairfront.methods.options import SteeringOptions, TrainingOptions
from fairfront.methods.steered.rules.cpt import CPT
from fairfront.methods.steered.rules.cpt_plus import CPTPlus
from fairfront.methods.steered.rules.epo import EPO
from fairfront.methods.steered.rules.linear import Linear
from fairfront.methods.steered.rules.mgda import MGDA
from fairfront.methods.steered.rules.pmtl import PMTL
from fairfront.methods.steered.rules.rule import Rule

if TYPE_CHECKING:
    from fairfront.models.torch.network import Network

PUBLISHED_PRUNING = 0.1
"""The pruning ratio of the published method, which `pruning=True` stands for."""

# A fitted schedule gives tables of any size a similar number of steps, with a rate that falls alike over them.
BATCHES_AN_EPOCH = 48
LEAST_BATCH = 32
MOST_BATCH = 4_096
USUAL_EPOCHS = 10
MOST_EPOCHS = 100
LEAST_STEPS = 400
"""A small table gets more than the usual epochs to reach so many steps."""
ENOUGH_STEPS = 6_000
"""A large table gets fewer than the usual epochs once it has so many."""
LAST_RATE_SHARE = 0.06
"""By the end of the last epoch, the rate has fallen to this share of the first."""
SGD_RATE = 0.02
MOST_ADAM_RATE = 0.01
ADAM_RATE_TIMES_SIZE = 150
"""Adam moves every parameter by about its rate, so a larger network gets a lower one."""
LEAST_ADAM_RATE = 1e-3
LEAST_PRETRAINED_RATE = 5e-5
"""Large models of tokens or images are often pretrained, and need a low rate. Those of tables start from nothing."""


@dataclass(frozen=True)
class Recipe:
    """How a steered method trains. The defaults are the CPT paper's: SGD with momentum 0.9, decayed every epoch.

    A checkpoint's digest holds the `repr` of its recipe, so a change of these fields orphans saved runs.
    """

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
    def can_prune(self) -> bool:
        """Pruning acts on the Gram matrix, so a rule that reads none has no use for it."""
        return self.rule.weights is not Rule.weights

    @property
    def schedule(self) -> Json:
        """The schedule, for the front's record."""
        return {
            "epochs": self.epochs,
            "batch_size": self.batch_size,
            "learning_rate": self.learning_rate,
            "decay": self.decay,
            "optimizer": self.optimizer,
        }

    def with_steering(self, stated: SteeringOptions) -> "Recipe":
        """Return the recipe with the user's choice of averaging and pruning."""
        averaging = self.averaging if stated.averaging is None else stated.averaging
        if stated.pruning is None:
            pruning = self.pruning
        elif isinstance(stated.pruning, bool):
            pruning = PUBLISHED_PRUNING if stated.pruning else 0.0
        else:
            pruning = stated.pruning
        return replace(self, averaging=averaging, pruning=pruning)

    def with_schedule(self, stated: TrainingOptions, features: Features, network: "Network") -> "Recipe":
        """Return the recipe with the user's schedule, and the method's own for the rest."""
        own = self._fitted(stated, features, network) if self.fitted_schedule else self
        return replace(
            own,
            epochs=stated.epochs or own.epochs,
            batch_size=stated.batch_size or own.batch_size,
            learning_rate=stated.learning_rate or own.learning_rate,
            decay=own.decay if stated.decay is None else stated.decay,
            optimizer=stated.optimizer or own.optimizer,
        )

    def _fitted(self, stated: TrainingOptions, features: Features, network: "Network") -> "Recipe":
        rows = features.shape[0]
        batch_size = stated.batch_size or _fitted_batch_size(features)
        epochs = stated.epochs or _fitted_epochs(rows, batch_size)
        rate = SGD_RATE if stated.optimizer == "sgd" else _fitted_adam_rate(features, network)
        decay = LAST_RATE_SHARE ** (1 / epochs)
        return replace(self, epochs=epochs, batch_size=batch_size, learning_rate=rate, decay=decay)


def _fitted_batch_size(features: Features) -> int:
    """Rows that are read lazily come with a batch size of their own."""
    by_rows = min(max(features.shape[0] // BATCHES_AN_EPOCH, LEAST_BATCH), MOST_BATCH)
    return getattr(features, "batch_size", by_rows)


def _fitted_epochs(rows: int, batch_size: int) -> int:
    needed = math.ceil(LEAST_STEPS * batch_size / rows)
    enough = math.ceil(ENOUGH_STEPS * batch_size / rows)
    epochs = max(needed, min(enough, USUAL_EPOCHS))
    return min(epochs, MOST_EPOCHS)


def _fitted_adam_rate(features: Features, network: "Network") -> float:
    reads_a_table = len(features.shape) == 2 and not network.calling.whole_numbers
    least = LEAST_ADAM_RATE if reads_a_table else LEAST_PRETRAINED_RATE
    return min(max(ADAM_RATE_TIMES_SIZE / network.size, least), MOST_ADAM_RATE)


RECIPES = {
    "cpt": Recipe(CPT, averaging=True, pruning=PUBLISHED_PRUNING),
    "cpt+": Recipe(CPTPlus, optimizer="adam", whole_data=True, fitted_schedule=True),
    "linear": Recipe(Linear),
    "mgda": Recipe(MGDA),
    "pmtl": Recipe(PMTL),
    "epo": Recipe(EPO),
}
