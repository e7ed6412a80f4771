"""One network that holds the corrections of several heads."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from fairfront.errors import InputError
from fairfront.models.predictor import Predictor
from fairfront.models.torch.module import copy_of
from fairfront.models.torch.network import Network


@torch.no_grad()
def joined(predictors: Sequence[Predictor]) -> Network:
    """Each weight takes its value from the one predictor that moved it. All must have started from the same network."""
    start = predictors[0].base
    assert isinstance(start, Network)
    module = copy_of(start.module)
    moving: list[str] = []
    for predictor in predictors:
        network = predictor.folded
        assert isinstance(network, Network)
        for name, value in network.parameters.items():
            original, weights = start.module.get_parameter(name), module.get_parameter(name)
            is_moved = value != original
            if (is_moved & (weights != original)).any():
                raise InputError(f"The repairs of two heads move the same weights of {name}, so they cannot be joined.")
            weights.copy_(torch.where(is_moved, value, weights))
            moving.append(name)
    whole = replace(start, module=module, moving=list(dict.fromkeys(moving)))
    return whole.moved(np.zeros(whole.size))  # as a moved network, it is handed back with these layers saved
