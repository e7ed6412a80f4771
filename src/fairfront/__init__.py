"""Find the fairness-accuracy front of a model, and show that the chosen point holds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairfront.errors import DecisionsDiffer, InputError, ToleranceNotMet
from fairfront.version import __version__

if TYPE_CHECKING:
    from fairfront.api.audit import audit
    from fairfront.api.drivers import drivers
    from fairfront.api.estimator import FairClassifier, FairRegressor
    from fairfront.api.files import load, report
    from fairfront.api.find_groups import find_groups
    from fairfront.api.front_of import front_of
    from fairfront.api.policy import load_policy
    from fairfront.api.repair import influence, repair
    from fairfront.api.repair_heads import repair_heads
    from fairfront.api.steering import Steering
    from fairfront.api.train import train
    from fairfront.core.attributes import Memberships, Probabilities
    from fairfront.core.constraints import Constraint
    from fairfront.core.criteria import Rate
    from fairfront.data.given import Rows
    from fairfront.front.hypervolume import hypervolume
    from fairfront.models.wrappers import CorrectedClassifier, CorrectedRegressor
    from fairfront.progress import show_progress
    from fairfront.results.audit import Audit
    from fairfront.results.comparison import AuditComparison
    from fairfront.results.found_groups import FoundGroups
    from fairfront.results.front import Front
    from fairfront.results.heads import HeadFronts, HeadPoints
    from fairfront.results.point import Point

# Each name is imported on first use, so that `--help` is instant and an audit never loads torch.
_HOMES = {
    "Audit": "results.audit",
    "AuditComparison": "results.comparison",
    "CorrectedClassifier": "models.wrappers",
    "CorrectedRegressor": "models.wrappers",
    "FairClassifier": "api.estimator",
    "FoundGroups": "results.found_groups",
    "Front": "results.front",
    "HeadFronts": "results.heads",
    "HeadPoints": "results.heads",
    "Constraint": "core.constraints",
    "Memberships": "core.attributes",
    "Probabilities": "core.attributes",
    "FairRegressor": "api.estimator",
    "Point": "results.point",
    "Rate": "core.criteria",
    "Rows": "data.given",
    "Steering": "api.steering",
    "audit": "api.audit",
    "drivers": "api.drivers",
    "find_groups": "api.find_groups",
    "front_of": "api.front_of",
    "hypervolume": "front.hypervolume",
    "influence": "api.repair",
    "load": "api.files",
    "load_policy": "api.policy",
    "repair": "api.repair",
    "repair_heads": "api.repair_heads",
    "report": "api.files",
    "show_progress": "progress",
    "train": "api.train",
}

__all__ = [
    "Audit",
    "AuditComparison",
    "Constraint",
    "CorrectedClassifier",
    "CorrectedRegressor",
    "DecisionsDiffer",
    "FairClassifier",
    "FairRegressor",
    "FoundGroups",
    "Front",
    "HeadFronts",
    "HeadPoints",
    "InputError",
    "Memberships",
    "Point",
    "Probabilities",
    "Rate",
    "Rows",
    "Steering",
    "ToleranceNotMet",
    "__version__",
    "audit",
    "drivers",
    "find_groups",
    "front_of",
    "hypervolume",
    "influence",
    "load",
    "load_policy",
    "repair",
    "repair_heads",
    "report",
    "show_progress",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fairfront' has no attribute {name!r}")
    return getattr(import_module(f"fairfront.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
