"""While a front is made, a black box is asked about each text once. An API may be slow, or charge for every call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import pandas as pd

from fairfront.core.columns import to_numpy
from fairfront.core.types import TableLike
from fairfront.data.text import texts_of
from fairfront.errors import InputError

Ask = Callable[[pd.Series], TableLike]

_answers: ContextVar[list[tuple[Ask, dict[str, np.ndarray]]] | None] = ContextVar("answers", default=None)
"""Each function that has been asked, with its answer to each text."""


@contextmanager
def scoring_once() -> Iterator[None]:
    token = _answers.set([])
    try:
        yield
    finally:
        _answers.reset(token)


def answers_to(texts: pd.Series, ask: Ask) -> TableLike:
    asked = _answers.get()
    if asked is None:
        return ask(texts)
    known = next((answers for earlier, answers in asked if earlier == ask), None)
    if known is None:
        known = {}
        asked.append((ask, known))

    keys = pd.Series(texts_of(texts, texts.name))
    is_new = np.array([key not in known for key in keys]) & ~keys.duplicated().to_numpy()
    if is_new.any():
        answers = np.array(to_numpy(ask(texts[is_new])))
        if answers.shape[:1] != (is_new.sum(),):
            raise InputError(f"The model must give one answer for each text, and gives the shape {answers.shape}.")
        known.update(zip(keys[is_new], answers))
    return np.array([known[key] for key in keys])
