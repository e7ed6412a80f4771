"""`cpt+`: CPT's two stages as a feedback controller, fed with whole-data losses."""

import math
from collections.abc import Sequence
from typing import ClassVar

from fairfront.methods.steered.rules.rule import Pair, Plan, Rule

DEAD_BAND = 0.01
PROPORTIONAL = 0.5
INTEGRAL = 0.01


class CPTPlus(Rule):
    """The fairness weight follows the log of the ratio's miss: its present value and its running sum.

    The sum finds the weight at which the ray is a resting point, and the present value holds the model
    there, even where the front is concave. Inside the dead band the weight stands still and both losses
    descend. The weight is never negative, so a ray past the end of the front gets the plain model.
    """

    stages: ClassVar[list[str]] = ["correction", "moo"]
    state_names: ClassVar[list[str]] = ["resting"]

    def __init__(self, ray: Pair, rays: Sequence[Pair] = ()) -> None:
        super().__init__(ray)
        self.resting = 0.0

    def plan(self, losses: Pair, epoch: int) -> Plan:
        miss = math.log(losses[0] * self.ray[1] / (losses[1] * self.ray[0]))
        beyond = math.copysign(min(max(abs(miss) - DEAD_BAND, 0.0), 0.5), miss)
        self.resting = min(max(self.resting + INTEGRAL * beyond, 0.0), 1.0)
        weight = min(max(self.resting + PROPORTIONAL * beyond, 0.0), 1.0)
        return Plan(int(beyond == 0), (weight, 1 - weight))
