"""How good a model's predictions are, in the measures that suit its objective."""

import numpy as np

from fairfront.auditing.measurement import Measurement
from fairfront.core.costs import Costs


def quality(audit: Measurement, costs: Costs) -> dict[str, float]:
    """By the names of a front's columns. The first is the one that leads its table."""
    cost = costs.mean(audit.sums.measured)
    # Points are compared on the same labelled rows, even those whose own decisions chose which rows these are.
    accuracy = audit.sums.moments.accuracy if audit.has_decisions else np.nan
    match costs.name:
        case "squared_error":
            explained = 1 - costs.relative(audit.sums.measured) if audit.has_labels else np.nan
            return {"r2": explained, "squared_error": cost}
        case "deviance":
            explained = 1 - costs.relative(audit.sums.measured) if audit.has_labels else np.nan
            return {"deviance_explained": explained, "deviance": cost} | quality(audit, Costs("squared_error"))
        case "log_loss":
            ranking = {} if audit.sums.scores is None else {"auc": float(audit.sums.scores.auc[-1, 0])}
            return ranking | {"accuracy": accuracy, "log_loss": cost}
        case "balanced_accuracy":
            return {"accuracy": accuracy, "balanced_accuracy": 1 - cost}
        case "costs":
            return {"accuracy": accuracy, "cost": cost}
    return {"accuracy": accuracy}


def objective(audit: Measurement, costs: Costs) -> tuple[str, float]:
    """The name and the value of what the search optimised."""
    name = "cost" if costs.name == "costs" else costs.name
    return name, quality(audit, costs)[name]


def headline(audit: Measurement, costs: Costs) -> tuple[str, float]:
    """The quality to quote and to draw: the objective, but for scores the AUC."""
    figures = quality(audit, costs)
    return ("auc", figures["auc"]) if "auc" in figures else objective(audit, costs)
