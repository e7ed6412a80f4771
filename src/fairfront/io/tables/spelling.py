"""Values that differ only in how they were typed."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from fairfront.core.columns import spelling
from fairfront.core.types import ColumnName

GAPS = {"", "?"}
"""What marks a gap in any column. Among words, `NA` may be a region and `None` a category."""
LABEL_GAPS = GAPS | {"na", "n/a", "#n/a", "nan", "null", "\\n", "n.a", "."}
"""What marks a gap in a column of labels."""
_WORD = re.compile(r"[^\W\d_]{4}")
"""Four letters in a row. Case means nothing in a word, but it does in a shorter code such as `Aa` or `AAA`."""


def written(value: object) -> str:
    """A cell as a reader sees it: spaces around it and its Unicode form do not show."""
    return unicodedata.normalize("NFC", str(value)).strip()


class Spellings:
    """Gives the spellings of a value one name: one that a model knows, or else the commonest.

    Args:
        merge: Whose spellings are merged: those of `"all"` values, of `"words"` but not codes, or of `"none"`.
        known: The values that a fitted model knows.
        gaps: The spellings that mark a gap, unless there are `known` values.

    Attributes:
        names: The name of each value met so far, by the key that its spellings share.
        respelt: For each column, how many cells have been given another spelling.
    """

    def __init__(self, merge: str, known: Iterable[str] = (), gaps: set[str] = GAPS) -> None:
        self.merge = merge
        self.known = set(known)
        self.gaps = gaps
        if self.known:  # whoever fitted the model read as gaps the marks that it does not know
            self.gaps = (LABEL_GAPS | {"none"}) - {spelling(value) for value in self.known}
        self.names = {self._key(value): value for value in sorted(self.known)}
        self.respelt: Counter[ColumnName] = Counter()

    def __call__(self, column: pd.Series) -> pd.Series:
        """The column as a categorical of its values' names. Later chunks get the names that earlier ones got."""
        codes, found = pd.factorize(column)
        texts = [str(text) for text in found.tolist()]
        counts = np.bincount(codes + 1, minlength=len(found) + 1)[1:].tolist()

        # The first spelling that is named gives its value's name, so the commonest go first.
        commonest_first = sorted(zip(texts, counts), key=lambda pair: (-pair[1], pair[0]))
        name_of = {text: self._name(text) for text, _ in commonest_first}
        self.respelt[column.name] += sum(
            count for text, count in zip(texts, counts) if name_of[text] not in (None, written(text))
        )

        names = [name_of[text] for text in texts]
        names.append(None)  # for the code -1
        new_codes, categories = pd.factorize(np.array(names, dtype=object), sort=True)
        values = pd.Categorical.from_codes(new_codes[codes], pd.Index(categories, dtype=object))
        return pd.Series(values, column.index, name=column.name)

    def _key(self, text: str) -> str:
        """What the spellings that are merged with this one have in common."""
        if self.merge == "all" or (self.merge == "words" and _is_word(text)):
            return spelling(text)
        return written(text)

    def _name(self, text: str) -> str | None:
        """The name of a cell's value, or None for a gap."""
        if text in self.known:
            return text
        key = self._key(text)
        if key not in self.names and spelling(text) in self.gaps:
            return None
        return self.names.setdefault(key, written(text))


def _is_word(text: str) -> bool:
    return _WORD.search(text) is not None and re.search(r"\d", text) is None
