"""A model's derivatives on many rows, as products. No rows-by-parameters matrix is ever formed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fairfront import distributed
from fairfront.data.datasets import LazyRows
from fairfront.data.rows import sample_rows, take
from fairfront.models.base import LARGE_MODEL, Differentiable, Jacobian, TrainingLoss, chunks

_CHUNK_ROWS = 16_384
_KEPT_ROWS = 250_000
_PROBES = 32
"""They give each entry of a diagonal within a quarter, which is enough to scale and to damp by."""


class Derivatives:
    """The Jacobian of all rows' scores, a chunk at a time, with each process taking its share."""

    def __init__(self, model: Differentiable, features: Any) -> None:
        self.model, self.features, self.rows = model, features, features.shape[0]
        self.dtype = np.float32 if model.size >= LARGE_MODEL else np.float64
        self._mine = distributed.share(self.rows)
        most = _CHUNK_ROWS if isinstance(features, LazyRows) else _KEPT_ROWS
        self._kept = list(self._make()) if self.rows <= most else None

    def _make(self) -> Iterator[Jacobian]:
        return (self.model.jacobian(chunk) for chunk in chunks(take(self.features, self._mine), _CHUNK_ROWS))

    def _parts(self) -> Iterator[Jacobian]:
        return self._make() if self._kept is None else iter(self._kept)

    @cached_property
    def scores(self) -> np.ndarray:
        return distributed.by_rows(lambda _: np.vstack([p.scores() for p in self._parts()])[None], 1, self.rows)[0]

    def jvp(self, vectors: np.ndarray) -> np.ndarray:
        """Vectors by rows by outputs: how the scores move along each vector."""
        return distributed.by_rows(
            lambda _: np.hstack([p.jvp(vectors) for p in self._parts()]), len(vectors), self.rows
        )

    def vjp(self, cotangents: np.ndarray) -> np.ndarray:
        """The gradient of each weighted sum of the scores."""
        sums = np.zeros((len(cotangents), self.model.size), self.dtype)
        for place, part in enumerate(self._parts()):
            sums += part.vjp(cotangents[:, self._mine][:, place * _CHUNK_ROWS :][:, :_CHUNK_ROWS])
        return distributed.total(sums)

    def of_rows(self, rows: np.ndarray) -> "Derivatives":
        return self if len(rows) == self.rows else Derivatives(self.model, take(self.features, rows))


@dataclass
class Curvature:
    """The damped Gauss-Newton matrix of the mean training loss, with the model's own regulariser.

    For a linear model that is the Hessian. Past `most_rows`, it is estimated on a sample in which rows
    are drawn in proportion to their curvature.
    """

    training: Derivatives
    y: np.ndarray
    loss: TrainingLoss
    damping: float
    most_rows: int
    seed: int
    shrinkage: float = 0.0
    """More damping, for each parameter this share of the curvature that the intercept does not explain."""

    def __post_init__(self) -> None:
        first, second = self.loss.derivatives(self.training.scores, self.y)
        self.shares = self.loss.weights / self.loss.weights.sum()
        self.slopes = first
        self._curvatures = second * self.shares[:, None, None]
        self.size, self.dtype = self.training.model.size, self.training.dtype
        self.ridge = np.asarray(self.loss.ridge + self.damping, self.dtype)
        if self.shrinkage:
            self.ridge = self.ridge + self.shrinkage * self._probed(centred=True)

    @cached_property
    def _sample(self) -> tuple[Derivatives, np.ndarray]:
        if len(self.y) <= self.most_rows:
            return self.training, self._curvatures
        # Evenly spaced draws along the cumulative curvature vary less than independent ones.
        sizes = np.einsum("nkk->n", self._curvatures)
        cumulative = np.cumsum(sizes)
        places = np.arange(self.most_rows) + np.random.default_rng(self.seed).random()
        draws = places * cumulative[-1] / self.most_rows
        rows, counts = np.unique(np.searchsorted(cumulative, draws), return_counts=True)
        scales = counts * cumulative[-1] / self.most_rows / sizes[rows].clip(min=1e-300)
        return self.training.of_rows(rows), self._curvatures[rows] * scales[:, None, None]

    def free(self, vectors: np.ndarray) -> np.ndarray:
        """The vectors with their frozen parameters zeroed."""
        return vectors * np.logical_not(self.loss.frozen) if np.any(self.loss.frozen) else vectors

    def times(self, vectors: np.ndarray) -> np.ndarray:
        rows, curvatures = self._sample
        moved, scalar = rows.jvp(vectors), curvatures.shape[1] == 1
        products = rows.vjp(
            moved * curvatures[..., 0] if scalar else (moved.swapaxes(0, 1) @ curvatures).swapaxes(0, 1)
        )
        products += self.ridge * vectors
        return self.free(products)

    def diagonal(self) -> np.ndarray:
        return self._probed(centred=False) + self.ridge

    def _probed(self, centred: bool) -> np.ndarray:
        """A linear model's diagonal without the ridge, estimated from random signs on the rows."""
        rows, curvatures = self._sample
        own = np.einsum("nkk->nk", curvatures)
        cotangents = np.random.default_rng(self.seed).choice([-1.0, 1.0], (_PROBES, rows.rows, 1)) * np.sqrt(own)
        if centred:
            cotangents -= own * cotangents.sum(axis=1, keepdims=True) / own.sum(axis=0).clip(min=1e-300)
        return (rows.vjp(cotangents * np.ones(self.slopes.shape[1])) ** 2).mean(axis=0)

    def row_gradients(self, most: int) -> np.ndarray:
        """The loss gradients of a few random rows, scaled by the root of their weights."""
        chosen = sample_rows(len(self.y), most, self.seed)
        scales = self.slopes[chosen] * np.sqrt(self.shares[chosen] / self.shares[chosen].mean())[:, None]
        gradients = np.empty((len(chosen), self.size), self.dtype)
        for start in range(0, len(chosen), 16):
            block = slice(start, start + 16)
            cotangents = np.eye(len(chosen[block]))[..., None] * scales[block]
            gradients[block] = self.free(self.training.of_rows(chosen[block]).vjp(cotangents))
        return gradients
