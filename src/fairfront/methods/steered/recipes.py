"""Each method is a steering rule and the settings that go with it."""

import math
from dataclasses import dataclass, replace
from typing import Any

from fairfront.methods.steered.rules.cpt import CPT
from fairfront.methods.steered.rules.cpt_plus import CPTPlus
from fairfront.methods.steered.rules.epo import EPO
from fairfront.methods.steered.rules.linear import Linear
from fairfront.methods.steered.rules.mgda import MGDA
from fairfront.methods.steered.rules.pmtl import PMTL
from fairfront.methods.steered.rules.rule import Rule


@dataclass(frozen=True)
class Method:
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

    def scheduled(self, features: Any, network: Any, given: dict[str, Any]) -> "Method":
        """With the user's settings, and the method's own for the rest."""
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


METHODS = {
    "cpt": Method(CPT, averaging=True, pruning=0.1),
    "cpt+": Method(CPTPlus, optimizer="adam", whole_data=True, fitted_schedule=True),
    "linear": Method(Linear),
    "mgda": Method(MGDA),
    "pmtl": Method(PMTL),
    "epo": Method(EPO),
}
