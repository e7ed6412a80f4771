"""Linearisation: a fixed weighted sum of the losses."""

from fairfront.methods.steered.rules.rule import Pair, Plan, Rule


class Linear(Rule):
    """Each loss weighs the inverse of its share of the ray, so (2, 1) prefers accuracy here too."""

    def plan(self, losses: Pair, epoch: int) -> Plan:
        return Plan(0, self.ray[::-1])


class Plain(Rule):
    """The accuracy loss alone."""

    def plan(self, losses: Pair, epoch: int) -> Plan:
        return Plan(0, (0.0, 1.0))
