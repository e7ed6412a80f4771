"""Libraries that the tests can do without. A test that touches a missing one is skipped."""

from importlib import import_module
from importlib.util import find_spec

import pytest


class _Missing:
    Module = Dataset = IterableDataset = object
    """A test's own classes inherit from these as it is imported."""

    def __init__(self, name):
        self._name = name

    def __getattr__(self, attribute):
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        pytest.skip(f"needs {self._name}", allow_module_level=True)


def optional(name):
    return import_module(name) if find_spec(name.partition(".")[0]) else _Missing(name)


def with_torch(name):
    """A module of the project's that imports torch as it loads."""
    return import_module(name) if find_spec("torch") else _Missing("torch")


torch, nn = optional("torch"), optional("torch.nn")
