"""Libraries that are heavy, or may not be installed."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from fairfront.errors import InputError


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        if find_spec(module.partition(".")[0]):
            raise InputError(
                f"This needs {module}, which is installed but fails to import, as it does if it is older than a "
                f"library that it builds on. Upgrade it, or go back to an earlier version of that library. ({error})"
            ) from error
        raise InputError(
            f"This needs {module}, which is not installed. Install the extra fairfront[{extra}]: "
            f'in a clone, pip install ".[{extra}]".'
        ) from error


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` for a heavy library's class, without importing that library."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def is_hugging_face(model: object) -> bool:
    return is_instance(model, "transformers", "PreTrainedModel") or is_instance(model, "peft", "PeftModel")


@contextmanager
def without_autocast() -> Iterator[None]:
    """Suspend the caller's `torch.autocast`. A model is measured in its weights' own precision, as it is saved."""
    torch = sys.modules.get("torch")
    with ExitStack() as suspended:
        for device in ("cpu", "cuda", "mps"):
            if torch is not None and torch.is_autocast_enabled(device):
                suspended.enter_context(torch.autocast(device, enabled=False))
        yield
