"""Each column's part in each row's score: Shapley values, which sum to the score less a constant.

Boosters and linear models give their own, exactly. For any other model they are sampled (Strumbelj and Kononenko,
2014): a background row is turned into the row one column at a time, and each column is credited with its step.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd
from scipy import sparse

from fairfront import limits
from fairfront.core.types import ColumnName
from fairfront.data.datasets import LazyRows
from fairfront.data.encoding import AsGiven, TableEncoder
from fairfront.data.rows import Features, is_table, is_text, take
from fairfront.errors import InputError
from fairfront.models.base import chunks, dense
from fairfront.models.pipelines import PipelineReader, features_reading
from fairfront.models.predictor import Predictor

AGREEMENT = 1e-4
"""Parts sum to their whole within this share of the largest score. Sums of float32 leaves are off by a tenth of it."""
BACKGROUNDS = 100
"""As many background rows as shap uses. Only interactions depend on them, as they cancel between groups otherwise."""
_CELLS = 4_000_000
"""Rows times features at a time, which keeps memory to some tens of megabytes."""


class NotExact(Exception):
    """The model has no contributions of its own that add up to its scores and belong to one column each."""


def centred(values: np.ndarray) -> np.ndarray:
    """Values less their mean over the outputs, on the second axis. Of several classes, only differences count."""
    if values.shape[1] == 1:
        return values
    return values - values.mean(axis=1, keepdims=True)


def as_read(predictor: Predictor, X: Features) -> Features:
    """`X` with just the columns that the predictor knows by name, in its order."""
    schema = predictor.schema
    if schema and schema.named:
        return schema.table(X).reindex(columns=schema.names)
    return X


def column_names(predictor: Predictor, X: Features) -> list[ColumnName]:
    """What scores are shared among: the columns of `X`, or the terms of a text's vectoriser."""
    if isinstance(X, pd.DataFrame):
        return list(X.columns)
    if is_table(X) or sparse.issparse(X):
        return list(range(X.shape[-1]))
    if is_text(X) and isinstance(predictor.reader, PipelineReader):
        with suppress(AttributeError):
            return list(predictor.reader.pipeline[:-1].get_feature_names_out())
    raise InputError(
        "Drivers are columns, so X must be a table or a matrix; or text, for a Pipeline whose steps name its terms. "
        "To find the training rows behind a gap, use influence."
    )


def exact(
    predictor: Predictor, X: Features, scores: np.ndarray, sources: sparse.csr_array | None = None
) -> Iterator[np.ndarray]:
    """The model's own contributions, a chunk at a time. Shape (rows, outputs, columns).

    `scores` are the predictor's, centred. `sources` are by default the `sources_of` these same rows.
    """
    model = predictor.folded
    width = _width(predictor, X)
    outputs = scores.shape[1]
    tolerance = AGREEMENT * np.abs(scores).max()
    start = 0
    for chunk in chunks(X, max(_CELLS // (width * outputs), 1)):
        parts = model.contributions(predictor.reader(chunk))
        if parts is None:
            raise NotExact
        parts = centred(parts)
        rows = len(parts)
        remainder = scores[start : start + rows] - parts.sum(axis=2)
        if start == 0:
            constant = remainder[0]
        if sources is None:
            sources = sources_of(predictor, X)
        start += rows

        adds_up = np.abs(remainder - constant).max() <= tolerance
        has_no_single_source = sources.sum(axis=1) != 1
        if not adds_up or np.ptp(parts[..., has_no_single_source], axis=0).any():
            raise NotExact
        by_column = parts.reshape(-1, width) @ sources
        yield by_column.reshape(rows, parts.shape[1], -1)


def _width(predictor: Predictor, X: Features) -> int:
    return int(np.prod(predictor.reader(take(X, slice(0, 2))).shape[1:]))


def sources_of(predictor: Predictor, X: Features) -> sparse.csr_array:
    """Which columns each feature is made from. Shape (features, columns)."""
    reader, width = predictor.reader, _width(predictor, X)
    if isinstance(reader, AsGiven) or not is_table(X):
        may_mix_columns = sparse.issparse(X) and isinstance(reader, PipelineReader)
        if width != len(column_names(predictor, X)) or may_mix_columns:
            raise NotExact
        return sparse.eye_array(width, format="csr")
    if isinstance(reader, TableEncoder):
        return sparse.eye_array(len(reader.schema.columns), format="csr")[reader.sources]
    features_by_column = [features_reading(reader, X, [name]) for name in column_names(predictor, X)]
    return sparse.csr_array(np.transpose(features_by_column), dtype=float)


def sampled(
    predictor: Predictor,
    X: Features,
    scores: np.ndarray,
    repeats: np.ndarray,
    background: Features,
    random: np.random.Generator,
) -> Iterator[np.ndarray]:
    """As `exact`, with each row's mean over `repeats` walks from a background row.

    Each background has a random order of the columns, followed by its reverse, which settles interactions of two
    columns. Rows take these orders in turn, so that each run of rows meets every background alike.
    """
    if is_text(X):
        raise InputError("Drivers of text need a linear model or a booster after the vectoriser.")
    width = X.shape[-1]
    limits.check_limit(width, limits.SAMPLED_COLUMNS, "columns to sample", "Use a booster or a linear model.")
    backgrounds = background.shape[0]
    forward = random.permuted(np.tile(np.arange(width), (backgrounds, 1)), axis=1)
    # For each order, the step at which each column changes. Shape (2 * backgrounds, columns).
    ranks = np.stack([forward, width - 1 - forward], axis=1).reshape(-1, width)
    first_walks = np.cumsum(repeats) - repeats
    chunk_rows = max(int(_CELLS / (width + 1) ** 2 / repeats.mean()), 1)
    tolerance = AGREEMENT * np.abs(scores).max()

    for start in range(0, len(repeats), chunk_rows):
        chunk = slice(start, start + chunk_rows)
        walks_of_row = repeats[chunk]
        row_of_walk = np.arange(len(walks_of_row)).repeat(walks_of_row)
        order_of_walk = (first_walks[start] + np.arange(len(row_of_walk))) % len(ranks)
        background_of_walk = order_of_walk // 2

        # Shape (walks, steps + 1, columns).
        has_changed = ranks[order_of_walk, None] < np.arange(width + 1)[:, None]
        source_rows = np.where(has_changed, backgrounds + row_of_walk[:, None, None], background_of_walk[:, None, None])
        mixed = _mixed(background, take(X, chunk), source_rows.reshape(-1, width))
        try:
            along = centred(predictor.scores(mixed)).reshape(len(row_of_walk), width + 1, -1)
        except Exception as error:  # a user's model may refuse them in any way
            raise InputError(f"The model cannot score rows that mix two rows' values: {error}") from error
        if not np.abs(along[:, -1] - scores[start + row_of_walk]).max() <= tolerance:
            raise InputError("The model gives a row another score each time, so its score cannot be shared out.")

        steps = np.diff(along, axis=1)
        by_column = np.take_along_axis(steps, ranks[order_of_walk, :, None], axis=1).swapaxes(1, 2)
        totals = np.add.reduceat(by_column, first_walks[chunk] - first_walks[start])
        yield totals / walks_of_row[:, None, None]


def _mixed(first: Features, second: Features, source_rows: np.ndarray) -> Features:
    """Rows whose every cell comes from the row that `source_rows` gives, among those of `first` and then `second`."""
    assert not isinstance(first, LazyRows) and not isinstance(second, LazyRows)
    if isinstance(first, pd.DataFrame):
        both = pd.concat([first, second])
        columns = {name: both[name].array.take(rows) for name, rows in zip(both, source_rows.T)}
        return pd.DataFrame(columns, copy=False)
    mixed = np.take_along_axis(np.vstack([dense(first), dense(second)]), source_rows, axis=0)
    return sparse.csr_matrix(mixed) if sparse.issparse(first) else mixed
