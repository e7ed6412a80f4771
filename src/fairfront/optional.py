"""Libraries that are heavy, or may not be installed."""

import sys
from importlib import import_module
from types import ModuleType

from fairfront.errors import InputError


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs {module}, which is not installed. Install the extra fairfront[{extra}]: "
            f'in a clone, pip install ".[{extra}]".'
        ) from error


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` for a heavy library's class, without importing that library."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))
