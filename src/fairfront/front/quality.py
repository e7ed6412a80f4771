"""How good a model's predictions are, in the measures that suit its task and objective."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fairfront.auditing.audit import Audit
from fairfront.core.constraints import LOSSES
from fairfront.core.costs import Costs
from fairfront.io.page import decimal, number, percent


class Measure(NamedTuple):
    words: str
    style: Callable[[float], str]


MEASURES = {
    "accuracy": Measure("accuracy", percent),
    "balanced_accuracy": Measure("balanced accuracy", percent),
    "cost": Measure("mean cost of errors", number),
    "auc": Measure("AUC", decimal),
    "log_loss": Measure("log loss", number),
    "squared_error": Measure("mean squared error", number),
    "r2": Measure("share of variance explained", decimal),
}


def quality(audit: Audit, costs: Costs) -> dict[str, float]:
    """By the names of the table's columns."""
    cost = costs.mean(audit.measured)
    if costs.name == "squared_error":
        return {"r2": 1 - cost / audit.measured[LOSSES].unit if audit.has_labels else np.nan, "squared_error": cost}
    if costs.name == "log_loss":
        ranking = {} if audit.scores is None else {"auc": float(audit.scores.auc[-1, 0])}
        return ranking | {"accuracy": audit.accuracy, "log_loss": cost}
    own = {"balanced_accuracy": {"balanced_accuracy": 1 - cost}, "costs": {"cost": cost}}
    return {"accuracy": audit.accuracy} | own.get(costs.name, {})


def objective(audit: Audit, costs: Costs) -> tuple[Measure, float]:
    """What the search optimised."""
    name = "cost" if costs.name == "costs" else costs.name
    return MEASURES[name], quality(audit, costs)[name]


def headline(audit: Audit, costs: Costs) -> tuple[Measure, float]:
    """The one to quote and to draw: the objective, but for scores the AUC."""
    figures = quality(audit, costs)
    return (MEASURES["auc"], figures["auc"]) if "auc" in figures else objective(audit, costs)
