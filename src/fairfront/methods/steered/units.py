"""A network learns a number in standard units, whatever its own, and its last layer then takes the unit back."""

from dataclasses import dataclass, replace

import numpy as np

from fairfront.core.summing import RowWeights
from fairfront.core.survey import Summary
from fairfront.data.rows import CodedRows, Features, sample_rows, take
from fairfront.models.torch.module import copy_of
from fairfront.models.torch.network import Network

_TRIAL_ROWS = 64
"""So many rows show whether scaling the last layer scales the output, and whether the network is trained already."""


@dataclass(frozen=True)
class Units:
    """The units that a network is trained in: a label is `centre + spread * output`."""

    centre: float = 0.0
    spread: float = 1.0
    last_layer: tuple[str, ...] = ()
    """The names of the weights and biases that take the unit back. With none, the units are the label's own."""

    @classmethod
    def of(cls, network: Network, features: Features, rows: CodedRows) -> tuple["Units", Network]:
        """Return the units, and the network to train in them."""
        found = None if rows.target.has_decisions else network.last_layer(features)
        if found is None:
            return cls(), network
        last_layer, _ = found
        labels = Summary.of(rows.y, RowWeights.of(rows.weights))
        centre, spread = labels.mean, labels.spread
        units = cls(centre, spread, tuple(last_layer.moving))

        sample = sample_rows(len(rows), _TRIAL_ROWS)
        trial = take(features, sample)
        outputs = network.scores(trial)
        rescaled = units.in_label_units(network).scores(trial)
        if not np.allclose(rescaled, centre + spread * outputs, rtol=1e-4, atol=1e-3 * spread):
            return cls(), network  # something follows the last layer

        y = rows.y[sample, None]
        error_as_given = np.mean((outputs - y) ** 2)
        error_if_rescaled = np.mean((rescaled - y) ** 2)
        if error_as_given < min(error_if_rescaled, spread**2):  # it has been trained, in the label's own units
            inverse = replace(units, centre=-centre / spread, spread=1 / spread)
            network = inverse.in_label_units(network)
        return units, network

    def standardised(self, y: np.ndarray) -> np.ndarray:
        """Return the labels as the network learns them."""
        if not self.last_layer:
            return y
        return (y - self.centre) / self.spread

    def in_label_units(self, network: Network) -> Network:
        """Return a network whose output is `centre + spread` times this one's."""
        if not self.last_layer:
            return network
        module = copy_of(network.module)
        for name in self.last_layer:
            parameter = module.get_parameter(name).detach()
            parameter.mul_(self.spread)
            if parameter.ndim == 1:  # the bias
                parameter.add_(self.centre)
        return replace(network, module=module)
