"""Each column's part in each row's score: Shapley values, which sum to the score less a constant.

Boosters and linear models give their own, exactly. For any other model they are sampled (Strumbelj and Kononenko,
2014): a background row is turned into the row one column at a time, and each column is credited with its step.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront import limits
from fairfront.data.encoding import AsGiven, TableEncoder
from fairfront.data.rows import is_table, is_text, take
from fairfront.errors import InputError
from fairfront.models.base import chunks
from fairfront.models.pipelines import PipelineReader, features_reading
from fairfront.models.predictor import Predictor

AGREEMENT = 1e-4
"""Parts sum to their whole within this share of the largest score. Sums of float32 leaves are off by a tenth of it."""
BACKGROUNDS = 100
"""As many as shap uses. Only interactions depend on them, as they cancel between groups otherwise."""
_CELLS = 4_000_000
"""Rows times features at a time, which keeps memory to some tens of megabytes."""


class NotExact(Exception):
    """The model has no contributions of its own that add up to its scores and belong to one column each."""


def centred(values: np.ndarray) -> np.ndarray:
    """With outputs on the second axis. Of several classes' scores, only the differences mean anything."""
    return values - values.mean(axis=1, keepdims=True) if values.shape[1] > 1 else values


def as_read(predictor: Predictor, X: Any) -> Any:
    """With just the columns that the predictor knows by name, in its order."""
    schema = predictor.schema
    return schema.table(X).reindex(columns=schema.names) if schema and schema.named else X


def column_names(predictor: Predictor, X: Any) -> list[Any]:
    """What scores are shared among: the columns of `X`, or the terms of a text's vectoriser."""
    if is_table(X) or sparse.issparse(X):
        return list(getattr(X, "columns", range(X.shape[1])))
    try:
        if is_text(X) and isinstance(predictor.reader, PipelineReader):
            return list(predictor.reader.pipeline[:-1].get_feature_names_out())
    except AttributeError:
        pass
    raise InputError(
        "Drivers are columns, so X must be a table or a matrix; or text, for a Pipeline whose steps name its terms. "
        "To find the training rows behind a gap, use influence."
    )


def exact(predictor: Predictor, X: Any, scores: np.ndarray) -> Iterator[np.ndarray]:
    """Rows by outputs by columns, a chunk at a time. `scores` are the predictor's, centred."""
    model, owners, constant, start = predictor.folded, None, None, 0
    width = np.prod(predictor.reader(take(X, slice(0, 2))).shape[1:])
    tolerance = AGREEMENT * np.abs(scores).max()
    for chunk in chunks(X, max(_CELLS // (width * scores.shape[1]), 1)):
        if (parts := model.contributions(predictor.reader(chunk))) is None:
            raise NotExact
        parts = centred(parts)
        rest = scores[start : (start := start + len(parts))] - parts.sum(axis=2)
        constant, owners = (rest[0], _owners(predictor, X, width)) if owners is None else (constant, owners)
        shared = owners.sum(axis=1) != 1
        if not np.abs(rest - constant).max() <= tolerance or np.ptp(parts[..., shared], axis=0).any():
            raise NotExact
        yield (parts.reshape(-1, width) @ owners).reshape(*parts.shape[:2], -1)


def _owners(predictor: Predictor, X: Any, width: int) -> sparse.csr_array:
    """Features by columns: which each is made from."""
    reader = predictor.reader
    if isinstance(reader, AsGiven) or not is_table(X):
        if width != len(column_names(predictor, X)) or (sparse.issparse(X) and isinstance(reader, PipelineReader)):
            raise NotExact
        return sparse.eye_array(width, format="csr")
    if isinstance(reader, TableEncoder):
        return sparse.eye_array(len(reader.schema.columns), format="csr")[reader.sources]
    reading = [features_reading(reader, X, [name]) for name in column_names(predictor, X)]
    return sparse.csr_array(np.transpose(reading), dtype=float)


def sampled(
    predictor: Predictor, X: Any, scores: np.ndarray, repeats: np.ndarray, background: Any, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """As `exact`, with each row's mean over `repeats` walks. Rows take the walks in turn, so that each run of rows
    meets every background alike. Each walk is followed by its reverse, which settles interactions of two columns."""
    if is_text(X):
        raise InputError("Drivers of text need a linear model or a booster after the vectoriser.")
    limits.check_limit(X.shape[1], limits.SAMPLED_COLUMNS, "columns to sample", "Use a booster or a linear model.")
    width, count = X.shape[1], background.shape[0]
    ranks = random.permuted(np.tile(np.arange(width), (count, 1)), axis=1)
    ranks = np.stack([ranks, width - 1 - ranks], axis=1).reshape(-1, width)
    ends, size = np.cumsum(repeats), max(int(_CELLS / (width + 1) ** 2 / repeats.mean()), 1)
    for start in range(0, len(repeats), size):
        own = repeats[start : start + size]
        rows = np.arange(len(own)).repeat(own)
        walks = (ends[start] - own[0] + np.arange(len(rows))) % len(ranks)
        changed = ranks[walks, None] < np.arange(width + 1)[:, None]
        sources = np.where(changed, count + rows[:, None, None], walks[:, None, None] // 2).reshape(-1, width)
        mixed = _mixed(background, take(X, slice(start, start + size)), sources)
        try:
            along = centred(predictor.scores(mixed)).reshape(len(rows), width + 1, -1)
        except Exception as error:  # a user's model may refuse them in any way
            raise InputError(f"The model cannot score rows that mix two rows' values: {error}") from error
        if not np.abs(along[:, -1] - scores[start + rows]).max() <= AGREEMENT * np.abs(scores).max():
            raise InputError("The model gives a row another score each time, so its score cannot be shared out.")
        steps = np.take_along_axis(np.diff(along, axis=1), ranks[walks, :, None], axis=1).swapaxes(1, 2)
        yield np.add.reduceat(steps, np.cumsum(own) - own) / own[:, None, None]


def _mixed(first: Any, second: Any, sources: np.ndarray) -> Any:
    """Rows whose every cell comes from the row that `sources` gives, among those of `first` and then `second`."""
    if isinstance(first, pd.DataFrame):
        both = pd.concat([first, second])
        return pd.DataFrame({name: both[name].array.take(rows) for name, rows in zip(both, sources.T)}, copy=False)
    if sparse.issparse(first):
        return sparse.csr_matrix(_mixed(first.toarray(), second.toarray(), sources))
    return np.take_along_axis(np.vstack([first, second]), sources, axis=0)
