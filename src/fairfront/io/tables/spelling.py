"""Values that differ only in how they were typed."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from fairfront.core.columns import spelling

GAPS = {"", "?"}
"""Missing in any column. Among words, `NA` may be a region and `None` a category."""
LABEL_GAPS = GAPS | {"na", "n/a", "#n/a", "nan", "null"}
_WORD = re.compile(r"[^\W\d_]{4}")
"""Case means nothing in a word, but it does in a code such as `Aa` or `AAA`, which is shorter."""


def written(value: Any) -> str:
    """A cell as a reader sees it: spaces around it and its Unicode form do not show."""
    return unicodedata.normalize("NFC", str(value)).strip()


class Spellings:
    """Gives the spellings of a value one name: one that a model knows, or else the commonest.

    `merge` says which are merged: those of `"all"` values, of `"words"` but not codes, or of `"none"`.
    """

    def __init__(self, merge: str, known: Iterable[str] = (), gaps: set[str] = GAPS) -> None:
        self.merge, self.known, self.gaps = merge, set(known), gaps
        if self.known:  # whoever fitted the model read as gaps the marks that it does not know
            self.gaps = (LABEL_GAPS | {"none"}) - set(map(spelling, self.known))
        self.names = {self._key(value): value for value in sorted(self.known)}
        self.respelt: Counter[Any] = Counter()

    def __call__(self, column: pd.Series) -> pd.Series:
        codes, found = pd.factorize(column)
        texts = [str(text) for text in found.tolist()]
        counts = np.bincount(codes + 1, minlength=len(found) + 1)[1:].tolist()
        names = {text: self._name(text) for _, text in sorted(zip((-count for count in counts), texts))}
        self.respelt[column.name] += sum(
            n for text, n in zip(texts, counts) if names[text] not in (None, written(text))
        )
        recoded, categories = pd.factorize(np.array([*(names[text] for text in texts), None], object), sort=True)
        values = pd.Categorical.from_codes(recoded[codes], pd.Index(categories, dtype=object))
        return pd.Series(values, column.index, name=column.name)

    def _key(self, text: str) -> str:
        is_word = _WORD.search(text) and not re.search(r"\d", text)
        return spelling(text) if self.merge == "all" or (self.merge == "words" and is_word) else written(text)

    def _name(self, text: str) -> str | None:
        if text in self.known:
            return text
        if (key := self._key(text)) not in self.names and spelling(text) in self.gaps:
            return None
        return self.names.setdefault(key, written(text))
