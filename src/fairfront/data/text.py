"""Text as input: embedded once by a frozen sentence encoder, or tokenised for a model that is tuned."""

import copy
import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from fairfront.atomic import writing
from fairfront.core.types import ColumnName, Json, UserModel
from fairfront.data.datasets import Batch, LazyRows
from fairfront.data.rows import Features
from fairfront.errors import InputError, suggestion
from fairfront.optional import require, without_autocast
from fairfront.progress import track

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer
    from transformers import PreTrainedTokenizerBase

DEFAULT_ENCODER = "sentence-transformers/paraphrase-MiniLM-L3-v2"
_CHUNK_TEXTS = 2_048
"""The texts in one call of the encoder, which sorts them by length, and in one step of the progress bar."""
_TOKEN_BATCH_SIZE = 32
"""The texts in one batch of tokens, as sentence-transformers has by default."""
_UNLIMITED = 10**9
"""A tokenizer that has no limit states a huge one."""
_SIGNED_TEXTS = ["A short text, in Two Cases.", " ".join(map(str, range(600)))]
"""Their vectors tell one encoder from another. The long one shows where texts are cut."""
_SIGNED_DIMENSIONS = 16
_SIGNATURE_TOLERANCE = 0.01
"""As a share of its length. Another device's rounding moves a signature by far less, and training by more."""
_KEYS_SUFFIX = ".keys.npy"
_VECTORS_SUFFIX = ".vectors.npy"


def load_encoder(name: str, device: str | None = None) -> "SentenceTransformer":
    library = require("sentence_transformers", "text")
    try:
        return library.SentenceTransformer(name, device=device)
    except (OSError, ValueError) as error:
        raise InputError(
            f"The text encoder {name!r} is neither a folder here nor a model that can be downloaded. Check the "
            f"name, or install the model with `hf download {name} --local-dir DIR` and pass that folder. ({error})"
        ) from error


def _version_of(name: str) -> str:
    """It changes when a local model's files do."""
    files = sorted(Path(name).resolve().rglob("*"))
    return _short_hash(repr([(str(path), path.stat().st_mtime_ns) for path in files]).encode())


@lru_cache(maxsize=1)
def _shared_encoder(name: str, device: str | None, version: str) -> "SentenceTransformer":
    return load_encoder(name, device)


@lru_cache
def _signature_of(name: str, device: str | None, version: str) -> tuple[float, ...]:
    with without_autocast():
        vectors = _shared_encoder(name, device, version).encode(_SIGNED_TEXTS, show_progress_bar=False)
    return tuple(vectors[:, :_SIGNED_DIMENSIONS].ravel().tolist())


def texts_of(X: Features, column: ColumnName) -> np.ndarray:
    """The texts in a column, or in a table that has that column. A missing text is an empty one."""
    if isinstance(X, pd.DataFrame):
        if column not in X.columns and X.shape[1] > 1:
            raise InputError(f"The model needs the text column {column!r}. {suggestion(column, X.columns)}")
        X = X[column] if column in X.columns else X.iloc[:, 0]
    if not isinstance(X, pd.Series):
        raise InputError("This model reads a column of text, and X is not one.")
    filled = X.astype(object).where(X.notna(), "")
    return filled.map(str).to_numpy(dtype=object)


class _Embedded(NamedTuple):
    vectors: np.ndarray
    """Shape (texts, dimensions)."""
    keys: np.ndarray
    """Each text's hash, under which the cache keeps its vector."""
    is_new: np.ndarray
    """Whether each text was absent from the cache."""


@dataclass(frozen=True)
class Embedder:
    """Reads texts as the vectors of a sentence-transformers model."""

    encoder: str
    """The model's name or folder."""
    column: ColumnName = None
    device: str | None = None
    signature: tuple[float, ...] = ()
    """Of the encoder that a model was fitted behind. A name may come to stand for another, which is then refused."""

    @classmethod
    def from_record(cls, record: Json) -> "Embedder":
        return cls(record["encoder"], record["column"], signature=tuple(record.get("signature", ())))

    def record(self) -> Json:
        return {"encoder": self.encoder, "column": self.column, "signature": list(self.signature)}

    def signed(self) -> "Embedder":
        """Bound to the encoder as it is now."""
        return replace(self, signature=_signature_of(self.encoder, self.device, _version_of(self.encoder)))

    def _check_unchanged(self) -> None:
        if not self.signature:
            return
        then, now = np.array(self.signature), np.array(self.signed().signature)
        if then.shape != now.shape or np.linalg.norm(now - then) > _SIGNATURE_TOLERANCE * np.linalg.norm(then):
            raise InputError(
                f"The text encoder {self.encoder!r} has changed since the front was made, so the front's figures are "
                "not those of its decisions. Restore that encoder, or make the front again."
            )

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one text's vector."""
        return self(pd.Series([""])).shape[1:]

    def __call__(self, X: Features) -> np.ndarray:
        """Embed texts, reusing those that `remember` has seen. The points of a front share the latest result."""
        texts = tuple(texts_of(X, self.column))
        self._check_unchanged()
        return _latest_vectors(self, _version_of(self.encoder), texts).copy()

    def remember(self, X: Features) -> None:
        """Embed the texts that are not yet in the cache on disk, and add them to it."""
        folder = self._cache_folder()
        if folder is None:
            return
        vectors, keys, is_new = self._embed(texts_of(X, self.column).tolist())
        if not is_new.any():
            return
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        stem = _short_hash(keys[is_new].tobytes())
        # The keys come last, since a reader that finds them expects the vectors.
        with writing(folder / (stem + _VECTORS_SUFFIX)) as draft:
            np.save(draft, vectors[is_new])
        with writing(folder / (stem + _KEYS_SUFFIX)) as draft:
            np.save(draft, keys[is_new])

    def _embed(self, texts: Sequence[str]) -> _Embedded:
        keys = np.array([_text_key(text) for text in texts], dtype="S16")
        is_new = np.ones(len(texts), dtype=bool)
        parts = []  # pairs of some rows and their vectors

        for stored_keys, stored_vectors in self._cached_parts():
            sorted_keys, stored_rows = np.unique(stored_keys, return_index=True)
            place = np.searchsorted(sorted_keys, keys).clip(max=len(sorted_keys) - 1)
            rows = np.flatnonzero(is_new & (sorted_keys[place] == keys))
            parts.append((rows, stored_vectors[stored_rows[place[rows]]]))
            is_new[rows] = False

        new_rows = np.flatnonzero(is_new)
        for start in track(range(0, len(new_rows), _CHUNK_TEXTS), "Embedding text"):
            rows = new_rows[start : start + _CHUNK_TEXTS]
            encoder = _shared_encoder(self.encoder, self.device, _version_of(self.encoder))
            with without_autocast():
                parts.append((rows, encoder.encode([texts[row] for row in rows.tolist()], show_progress_bar=False)))

        _, first_vectors = parts[0]
        matrix = np.empty((len(texts), first_vectors.shape[1]), dtype=np.float32)
        for rows, vectors in parts:
            matrix[rows] = vectors
        return _Embedded(matrix, keys, is_new)

    def _cached_parts(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The keys and the memory-mapped vectors that each call of `remember` has left."""
        folder = self._cache_folder()
        if folder is None:
            return
        for keys_path in sorted(folder.glob(f"*{_KEYS_SUFFIX}")):
            vectors_path = keys_path.with_name(keys_path.name.removesuffix(_KEYS_SUFFIX) + _VECTORS_SUFFIX)
            yield np.load(keys_path), np.load(vectors_path, mmap_mode="r")

    def _cache_folder(self) -> Path | None:
        """This encoder's cache, or None if FAIRFRONT_CACHE is empty.

        The model's version and signature are part of the folder's name, so a changed model starts afresh.
        """
        user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        root = os.environ.get("FAIRFRONT_CACHE", str(user_cache / "fairfront"))
        if not root:
            return None
        return Path(root) / _short_hash(repr((self.encoder, _version_of(self.encoder), self.signature)).encode())


def _text_key(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def _short_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


@lru_cache(maxsize=1)
def _latest_vectors(embedder: Embedder, version: str, texts: tuple[str, ...]) -> np.ndarray:
    return embedder._embed(texts).vectors


@dataclass(frozen=True)
class Tokens:
    """Reads texts as batches of tokens, which are made when they are needed."""

    tokenizer: "PreTrainedTokenizerBase"
    column: ColumnName = None
    max_length: int | None = None
    """The most tokens of a text that are read."""

    @classmethod
    def for_module(cls, tokenizer: "PreTrainedTokenizerBase", module: UserModel, column: ColumnName) -> "Tokens":
        """Texts are read as they are served: up to the tokenizer's own limit, or else the model's."""
        _check_pad_token(tokenizer, module)
        limit = getattr(tokenizer, "model_max_length", _UNLIMITED)
        positions = getattr(getattr(module, "config", None), "max_position_embeddings", None) or _UNLIMITED
        for name, layer in module.named_modules():
            if name.endswith("position_embeddings") and getattr(layer, "padding_idx", None) is not None:
                positions -= layer.padding_idx + 1  # RoBERTa counts its positions from there
        length = min(limit, positions)
        own = copy.deepcopy(tokenizer)  # the user's may be set to pad or cut otherwise later
        return cls(own, column, None if length >= _UNLIMITED else int(length))

    def __call__(self, X: Features) -> LazyRows:
        texts = texts_of(X, self.column)
        lengths = np.array([len(text) for text in texts])
        return LazyRows(texts, np.arange(len(texts)), self._tokenize, _TOKEN_BATCH_SIZE, lengths)

    def _tokenize(self, texts: list[str]) -> Batch:
        tokens = self.tokenizer(texts, padding=True, truncation=True, max_length=self.max_length, return_tensors="pt")
        return dict(tokens)


def _check_pad_token(tokenizer: "PreTrainedTokenizerBase", module: UserModel) -> None:
    """Texts are scored in batches. A decoder finds each one's last token by the id in its configuration."""
    config = getattr(module, "config", None)
    model_lacks_it = hasattr(module, "score") and getattr(config, "pad_token_id", 0) is None
    if getattr(tokenizer, "pad_token", "") is None or model_lacks_it:
        raise InputError(
            "Texts are scored in batches, so the tokenizer and the model both need a pad token. For a decoder, set "
            "tokenizer.pad_token = tokenizer.eos_token and model.config.pad_token_id = tokenizer.pad_token_id."
        )
