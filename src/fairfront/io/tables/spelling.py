"""Values that differ only in how they were typed."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from fairfront.errors import listing

GAPS = {"", "?"}
"""Missing in any column. Among words, `NA` may be a region and `None` a category."""


def spelling(value: Any) -> str:
    """What two cells share if they differ only in case, spaces, Unicode form, or a final `.` or `.0`."""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).split()).casefold()
    return re.sub(r"(?<=\d)\.0+$|(?<=.)\.$", "", text)


class Spellings:
    """Gives all spellings of a value one spelling: one that a model knows, or else the commonest."""

    def __init__(self, known: Iterable[str] = (), gaps: set[str] = GAPS) -> None:
        self.known, self.gaps = set(known), gaps
        self.chosen = {spelling(value): value for value in sorted(self.known)}
        self.seen: dict[str, set[str]] = {}

    def __call__(self, column: pd.Series) -> pd.Series:
        codes, found = pd.factorize(column)
        texts = [str(text) for text in found.tolist()]
        counts = np.bincount(codes + 1, minlength=len(found) + 1)[1:].tolist()
        names = {text: self._name(text) for _, text in sorted(zip((-count for count in counts), texts))}
        categories = pd.Index(sorted({name for name in names.values() if name is not None}), dtype=object)
        recoded = np.append(categories.get_indexer(pd.Index([names[text] for text in texts], dtype=object)), -1)
        return pd.Series(pd.Categorical.from_codes(recoded[codes], categories), index=column.index, name=column.name)

    def _name(self, text: str) -> str | None:
        if text in self.known:
            return text
        key = spelling(text)
        if key in self.gaps and key not in self.chosen:
            return None
        name = self.chosen.setdefault(key, unicodedata.normalize("NFC", text.strip()))
        self.seen.setdefault(name, {name} & self.known).add(text)
        return name

    def notes(self, column: Any) -> list[str]:
        merged = [(name, sorted(texts)) for name, texts in self.seen.items() if len(texts) > 1]
        return [f"In {column!r}, {listing(texts)} are read as one value, {name!r}." for name, texts in merged[:5]]
