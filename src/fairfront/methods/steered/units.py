"""A network learns a number in standard units, whatever its own, and its last layer then takes the unit back."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairfront.core.outcomes import mean_and_spread
from fairfront.core.target import Number
from fairfront.data.rows import CodedRows, sample_rows, take
from fairfront.models.torch.module import copy_of
from fairfront.models.torch.network import Network

_TRIAL_ROWS = 64


@dataclass(frozen=True)
class Units:
    """A label is `centre + spread * output`. `layer` names the weights and biases that can make it the output."""

    centre: float = 0.0
    spread: float = 1.0
    layer: tuple[str, ...] = ()

    @classmethod
    def of(cls, network: Network, features: Any, rows: CodedRows) -> tuple["Units", Network]:
        """The units, and the network to train in them. Without a last layer to scale, they are the label's own."""
        last = network.last_layer(features) if isinstance(rows.target, Number) else None
        if last is None:
            return cls(), network
        units = cls(*mean_and_spread(rows.y, rows.weights), tuple(last[0].moving))
        some = sample_rows(len(rows), _TRIAL_ROWS)
        trial, y = take(features, some), rows.y[some, None]
        scores, restored = network.scores(trial), units.restored(network).scores(trial)
        if not np.allclose(restored, units.centre + units.spread * scores, rtol=1e-4, atol=1e-3 * units.spread):
            return cls(), network
        if np.mean((scores - y) ** 2) < min(np.mean((restored - y) ** 2), units.spread**2):  # it has been trained
            network = replace(units, centre=-units.centre / units.spread, spread=1 / units.spread).restored(network)
        return units, network

    def restored(self, network: Network) -> Network:
        if not self.layer:
            return network
        module = copy_of(network.module)
        for parameter in map(module.get_parameter, self.layer):
            parameter.detach().mul_(self.spread).add_(self.centre if parameter.ndim == 1 else 0)
        return replace(network, module=module)
