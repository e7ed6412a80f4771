"""How good a model's predictions are, in the measures that suit its task and objective."""

import numpy as np

from fairfront.auditing.audit import Audit
from fairfront.core.constraints import LOSSES
from fairfront.core.costs import Costs

_SHOWN = {"accuracy": ("accuracy", ".1%"), "auc": ("AUC", ".3f"), "r2": ("share of variance explained", ".3f")}


def quality(audit: Audit, costs: Costs) -> dict[str, float]:
    """The first is the one to quote."""
    cost = costs.mean(audit.measured)
    if costs.name == "squared_error":
        return {"r2": 1 - cost / audit.measured[LOSSES].unit if audit.has_labels else np.nan, "squared_error": cost}
    if costs.name == "log_loss":
        ranking = {} if audit.scores is None else {"auc": float(audit.scores.auc[-1, 0])}
        return ranking | {"accuracy": audit.accuracy, "log_loss": cost}
    own = {"balanced_accuracy": {"balanced_accuracy": 1 - cost}, "costs": {"cost": cost}}
    return {"accuracy": audit.accuracy} | own.get(costs.name, {})


def shown(measure: str) -> tuple[str, str]:
    """Its words and format."""
    return _SHOWN[measure]
