"""While the heads of one network are repaired, they share one copy of it, and its body reads each text once."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fairfront.core.types import UserModel


class PassedText(NamedTuple):
    """What the last layer read of one text, and every head's output."""

    inputs: np.ndarray
    outputs: np.ndarray


@dataclass
class _SharedBody:
    module: UserModel = None
    texts_by_layer: dict[str, dict[str, PassedText]] = field(default_factory=lambda: defaultdict(dict))


_body: ContextVar[_SharedBody | None] = ContextVar("body", default=None)


@contextmanager
def one_body() -> Iterator[None]:
    """Only one model may be read inside the block."""
    token = _body.set(_body.get() or _SharedBody())
    try:
        yield
    finally:
        _body.reset(token)


def shared_copy(make: Callable[[], UserModel]) -> UserModel:
    body = _body.get()
    if body is None:
        return make()
    if body.module is None:
        body.module = make()
    return body.module


def passed_texts(module: UserModel, layer_name: str) -> dict[str, PassedText] | None:
    """The texts that have reached this layer of the shared copy, to be added to. None for any other module."""
    body = _body.get()
    return body.texts_by_layer[layer_name] if body is not None and body.module is module else None
