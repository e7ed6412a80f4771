"""Find the fairness-accuracy front of a classifier, and show that the chosen point holds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairfront.errors import InputError, ToleranceNotMet

if TYPE_CHECKING:
    from fairfront.api.estimator import FairClassifier
    from fairfront.api.repair import influence, repair
    from fairfront.api.train import train
    from fairfront.fairness.audit import Audit
    from fairfront.fairness.groups import Memberships
    from fairfront.fairness.measuring import audit
    from fairfront.front.front import Front
    from fairfront.front.hypervolume import hypervolume
    from fairfront.front.point import Point
    from fairfront.models.wrapper import CorrectedClassifier
    from fairfront.progress import show_progress
    from fairfront.reporting.page import report
    from fairfront.storage.folder import load

__version__ = "0.1.0"

# Each name is imported on first use, so that `--help` is instant and an audit never loads torch.
_HOMES = {
    "Audit": "fairness.audit",
    "CorrectedClassifier": "models.wrapper",
    "FairClassifier": "api.estimator",
    "Front": "front.front",
    "Memberships": "fairness.groups",
    "Point": "front.point",
    "audit": "fairness.measuring",
    "hypervolume": "front.hypervolume",
    "influence": "api.repair",
    "load": "storage.folder",
    "repair": "api.repair",
    "report": "reporting.page",
    "show_progress": "progress",
    "train": "api.train",
}

__all__ = [
    "Audit",
    "CorrectedClassifier",
    "FairClassifier",
    "Front",
    "InputError",
    "Memberships",
    "Point",
    "ToleranceNotMet",
    "audit",
    "hypervolume",
    "influence",
    "load",
    "repair",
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
