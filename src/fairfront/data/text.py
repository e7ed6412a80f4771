"""Text as input: embedded once by a frozen sentence encoder, or tokenised for a model that is tuned."""

import hashlib
import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairfront.atomic import writing
from fairfront.data.datasets import LazyRows
from fairfront.data.rows import is_text
from fairfront.errors import InputError, suggestion
from fairfront.optional import require
from fairfront.progress import track

DEFAULT_ENCODER = "sentence-transformers/paraphrase-MiniLM-L3-v2"
_CHUNK = 2_048


def load_encoder(name: str, device: str | None = None) -> Any:
    library = require("sentence_transformers", "text")
    try:
        return library.SentenceTransformer(name, device=device)
    except (OSError, ValueError) as error:
        raise InputError(
            f"The text encoder {name!r} is neither a folder here nor a model that can be downloaded. Check the "
            f"name, or install the model with `hf download {name} --local-dir DIR` and pass that folder. ({error})"
        ) from error


_shared_encoder = lru_cache(maxsize=1)(load_encoder)


def texts_of(X: Any, column: Any) -> np.ndarray:
    """The texts in a column, or in a table that has that column. A missing text is an empty one."""
    if isinstance(X, pd.DataFrame):
        if column not in X.columns and X.shape[1] > 1:
            raise InputError(f"The model needs the text column {column!r}. {suggestion(column, X.columns)}")
        X = X[column] if column in X.columns else X.iloc[:, 0]
    if not is_text(X):
        raise InputError("This model reads a column of text, and X is not one.")
    return X.astype(object).where(X.notna(), "").map(str).to_numpy(dtype=object)


@dataclass(frozen=True)
class Embedder:
    """Texts as the vectors of a sentence-transformers model."""

    encoder: str
    column: Any = None
    device: str | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self(pd.Series([""])).shape[1:]

    def __call__(self, X: Any) -> np.ndarray:
        """Embed texts, reusing those that `remember` has seen. The points of a front share the latest result."""
        return _latest(self, tuple(texts_of(X, self.column))).copy()

    def remember(self, X: Any) -> None:
        """Embed the texts that are not yet in the cache on disk, and add them to it."""
        if (folder := self._cache()) is None:
            return
        vectors, keys, fresh = self._embed(texts_of(X, self.column))
        if fresh.any():
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            name = hashlib.sha256(keys[fresh].tobytes()).hexdigest()[:16]
            for suffix, values in ((".vectors.npy", vectors), (".keys.npy", keys)):
                with writing(folder / (name + suffix)) as draft:
                    np.save(draft, values[fresh])

    def _embed(self, texts: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The vectors, each text's hash, and which texts were not in the cache."""
        keys = np.array([hashlib.blake2b(t.encode(errors="replace"), digest_size=8).hexdigest() for t in texts], "S16")
        fresh = np.ones(len(texts), dtype=bool)
        parts = []
        folder = self._cache()
        for path in sorted(folder.glob("*.keys.npy")) if folder else []:
            known, first = np.unique(np.load(path), return_index=True)
            place = np.searchsorted(known, keys).clip(max=len(known) - 1)
            rows = np.flatnonzero(fresh & (known[place] == keys))
            vectors = np.load(path.with_name(path.name.replace(".keys", ".vectors")), mmap_mode="r")
            parts.append((rows, vectors[first[place[rows]]]))
            fresh[rows] = False
        todo = np.flatnonzero(fresh)
        for start in track(range(0, len(todo), _CHUNK), "Embedding text"):
            rows = todo[start : start + _CHUNK]
            encoder = _shared_encoder(self.encoder, self.device)
            parts.append((rows, encoder.encode([texts[row] for row in rows], show_progress_bar=False)))
        matrix = np.empty((len(texts), parts[0][1].shape[1]), dtype=np.float32)
        for rows, vectors in parts:
            matrix[rows] = vectors
        return matrix, keys, fresh

    def _cache(self) -> Path | None:
        """This encoder's cache. A folder's files are part of its name, so a changed model starts afresh."""
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fairfront"
        root = os.environ.get("FAIRFRONT_CACHE", str(home))
        files = [(str(path), path.stat().st_mtime_ns) for path in sorted(Path(self.encoder).resolve().rglob("*"))]
        return Path(root) / hashlib.sha256(repr((self.encoder, files)).encode()).hexdigest()[:16] if root else None


@lru_cache(maxsize=1)
def _latest(embedder: Embedder, texts: tuple[str, ...]) -> np.ndarray:
    return embedder._embed(texts)[0]


@dataclass(frozen=True)
class Tokens:
    """Texts as batches of tokens, made when they are needed."""

    tokenizer: Any
    column: Any = None
    max_length: int = 128

    def __call__(self, X: Any) -> LazyRows:
        texts = texts_of(X, self.column)
        return LazyRows(texts, np.arange(len(texts)), self._tokenize, 32, np.array([len(text) for text in texts]))

    def _tokenize(self, texts: list[str]) -> dict[str, Any]:
        return dict(
            self.tokenizer(texts, padding=True, truncation=True, max_length=self.max_length, return_tensors="pt")
        )
