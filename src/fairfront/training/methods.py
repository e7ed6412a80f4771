"""Each method is a steering rule and the settings that go with it."""

from dataclasses import dataclass, replace
from typing import Any

from fairfront.training.steering.cpt import CPT
from fairfront.training.steering.cpt_plus import CPTPlus
from fairfront.training.steering.epo import EPO
from fairfront.training.steering.linear import Linear
from fairfront.training.steering.mgda import MGDA
from fairfront.training.steering.pmtl import PMTL
from fairfront.training.steering.rule import Rule


@dataclass(frozen=True)
class Method:
    """The defaults are the CPT paper's schedule: SGD with momentum 0.9, decayed every epoch."""

    rule: type[Rule]
    epochs: int = 40
    batch_size: int | None = 128
    """None grows with the data."""
    learning_rate: float = 0.01
    decay: float = 0.8
    optimizer: str = "sgd"
    averaging: bool = False
    """Steer and step with moving averages of the gradients."""
    pruning: float = 0.0
    """Leave out of the Gram matrix, and of its step, the weights below this share of their tensor's largest."""
    whole_data: bool = False
    """Steer by losses over all rows instead of the batch's, and end with a step onto the ray."""

    def suited_to(self, network: Any, features: Any) -> "Method":
        if self.batch_size is not None:
            return self
        return replace(self, batch_size=int(min(max(features.shape[0] // 48, 32), 4_096)))


METHODS = {
    "cpt": Method(CPT, averaging=True, pruning=0.1),
    "cpt+": Method(CPTPlus, epochs=20, batch_size=None, learning_rate=0.003, decay=0.85, optimizer="adam", whole_data=True),
    "linear": Method(Linear),
    "mgda": Method(MGDA),
    "pmtl": Method(PMTL),
    "epo": Method(EPO),
}
