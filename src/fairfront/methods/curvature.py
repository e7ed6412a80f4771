"""A model's derivatives on many rows, as products. No matrix of shape (rows, parameters) is ever formed."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from fairfront import distributed
from fairfront.data.datasets import LazyRows
from fairfront.data.rows import Features, sample_rows, take
from fairfront.models.base import LARGE_MODEL, Differentiable, Jacobian, TrainingLoss, chunks

_CHUNK_ROWS = 16_384
_KEPT_ROWS = 250_000
"""Up to so many rows, the chunks' forward passes are kept in memory. With more, each product repeats them."""
_PROBES = 32
"""So many random probes give each entry of a diagonal within a quarter, which is enough to scale and to damp by."""
_GRADIENT_BLOCK = 16
"""Single rows' gradients are taken so many at a time, as a block's work grows with the square of its size."""
_TINY = 1e-300


class Derivatives:
    """The Jacobian of all rows' scores in the parameters, a chunk at a time, with each process taking its share."""

    def __init__(self, model: Differentiable, features: Features, offset: np.ndarray | None = None) -> None:
        self.model = model
        self.offset = offset
        self.features = features
        self.rows = features.shape[0]
        self.dtype = np.float32 if model.size >= LARGE_MODEL else np.float64
        self._own_rows = distributed.share(self.rows)
        most_kept = _CHUNK_ROWS if isinstance(features, LazyRows) else _KEPT_ROWS
        self._kept = list(self._new_jacobians()) if self.rows <= most_kept else None

    def _new_jacobians(self) -> Iterator[Jacobian]:
        for chunk in chunks(take(self.features, self._own_rows), _CHUNK_ROWS):
            yield self.model.jacobian(chunk)

    def _jacobians(self) -> Iterator[Jacobian]:
        return self._new_jacobians() if self._kept is None else iter(self._kept)

    @cached_property
    def scores(self) -> np.ndarray:
        """Shape (rows, outputs)."""

        def of_own_rows(_: slice) -> np.ndarray:
            return np.vstack([jacobian.scores() for jacobian in self._jacobians()])[None]

        scores = distributed.by_rows(of_own_rows, 1, self.rows)[0]
        return scores if self.offset is None else scores + self.offset[:, None]

    def jvp(self, vectors: np.ndarray) -> np.ndarray:
        """Return how the scores move along each vector: from (vectors, parameters) to (vectors, rows, outputs)."""

        def of_own_rows(_: slice) -> np.ndarray:
            return np.hstack([jacobian.jvp(vectors) for jacobian in self._jacobians()])

        return distributed.by_rows(of_own_rows, len(vectors), self.rows)

    def vjp(self, cotangents: np.ndarray) -> np.ndarray:
        """Return the gradient of each weighted sum of scores: from (sums, rows, outputs) to (sums, parameters)."""
        own = cotangents[:, self._own_rows]
        gradients = np.zeros((len(cotangents), self.model.size), self.dtype)
        for place, jacobian in enumerate(self._jacobians()):
            start = place * _CHUNK_ROWS
            gradients += jacobian.vjp(own[:, start : start + _CHUNK_ROWS])
        return distributed.total(gradients)

    def of_rows(self, rows: np.ndarray) -> "Derivatives":
        """Return the derivatives of some of the rows, whose places must be sorted."""
        if len(rows) == self.rows:
            return self
        return Derivatives(self.model, take(self.features, rows), None if self.offset is None else self.offset[rows])


class Curvature:
    """The damped Gauss-Newton matrix of the mean training loss, with the model's own regulariser.

    For a linear model that is the Hessian.

    Args:
        training: The derivatives of the training rows' scores.
        y: Their labels.
        loss: What the model minimised on them.
        damping: What is added to the diagonal.
        most_rows: With more rows, the matrix is estimated on a sample, drawn in proportion to the rows' curvature.
        seed: Seeds that sample and the probes.
        shrinkage: More damping: for each parameter, this share of the curvature that the intercept does not explain.

    Attributes:
        shares: Shape (rows,): each row's share of the loss.
        slopes: Shape (rows, outputs): the derivative of each row's loss in its scores.
        ridge: All that is added to the diagonal, as one number or one for each parameter.
    """

    def __init__(
        self,
        training: Derivatives,
        y: np.ndarray,
        loss: TrainingLoss,
        damping: float,
        most_rows: int,
        seed: int,
        shrinkage: float = 0.0,
    ) -> None:
        self.training = training
        self.most_rows = most_rows
        self.shrinkage = shrinkage
        self.size = training.model.size
        self.dtype = training.dtype
        self._frozen = loss.frozen
        self._seed = seed

        self.slopes, second = loss.derivatives(training.scores, y)
        self.shares = loss.weights / loss.weights.sum()
        self._row_curvatures = second * self.shares[:, None, None]
        self.ridge = np.asarray(loss.ridge + damping, self.dtype)
        if shrinkage:
            self.ridge = self.ridge + shrinkage * self._probed_diagonal(centred=True)

    @cached_property
    def _sample(self) -> tuple[Derivatives, np.ndarray]:
        """The rows that the matrix is estimated on, and their curvatures, weighted to stand for all rows."""
        if self.training.rows <= self.most_rows:
            return self.training, self._row_curvatures
        traces = np.einsum("nkk->n", self._row_curvatures)
        cumulative = np.cumsum(traces)
        total = cumulative[-1]
        # Evenly spaced draws along the cumulative curvature vary less than independent ones.
        offset = np.random.default_rng(self._seed).random()
        draws = (np.arange(self.most_rows) + offset) * total / self.most_rows
        rows, counts = np.unique(np.searchsorted(cumulative, draws), return_counts=True)
        scales = counts * total / self.most_rows / traces[rows].clip(min=_TINY)
        return self.training.of_rows(rows), self._row_curvatures[rows] * scales[:, None, None]

    def without_frozen(self, vectors: np.ndarray) -> np.ndarray:
        """Return the vectors with zeros for the parameters that must not move."""
        if not np.any(self._frozen):
            return vectors
        return vectors * np.logical_not(self._frozen)

    def times(self, vectors: np.ndarray) -> np.ndarray:
        """Multiply the matrix by each vector. Both have the shape (vectors, parameters)."""
        derivatives, curvatures = self._sample
        score_changes = derivatives.jvp(vectors)
        if curvatures.shape[1] == 1:
            cotangents = score_changes * curvatures[..., 0]
        else:
            cotangents = (score_changes.swapaxes(0, 1) @ curvatures).swapaxes(0, 1)
        products = derivatives.vjp(cotangents)
        products += self.ridge * vectors
        return self.without_frozen(products)

    def diagonal(self) -> np.ndarray:
        """Estimate a linear model's diagonal. Shape (parameters,)."""
        return self._probed_diagonal(centred=False) + self.ridge

    def _probed_diagonal(self, centred: bool) -> np.ndarray:
        """Estimate the diagonal without the ridge, from random signs on the rows. `centred` centres the features."""
        derivatives, curvatures = self._sample
        by_output = np.einsum("nkk->nk", curvatures)
        signs = np.random.default_rng(self._seed).choice([-1.0, 1.0], (_PROBES, derivatives.rows, 1))
        probes = signs * np.sqrt(by_output)
        if centred:
            probes -= by_output * probes.sum(axis=1, keepdims=True) / by_output.sum(axis=0).clip(min=_TINY)
        for_every_output = probes * np.ones(self.slopes.shape[1])
        return (derivatives.vjp(for_every_output) ** 2).mean(axis=0)

    def row_gradients(self) -> np.ndarray:
        """Return the loss gradients of `most_rows` random rows, each scaled by the root of its weight."""
        chosen = sample_rows(self.training.rows, self.most_rows, self._seed)
        weights = self.shares[chosen] / self.shares[chosen].mean()
        slopes = self.slopes[chosen] * np.sqrt(weights)[:, None]
        gradients = np.empty((len(chosen), self.size), self.dtype)
        for start in range(0, len(chosen), _GRADIENT_BLOCK):
            block = slice(start, start + _GRADIENT_BLOCK)
            rows = chosen[block]
            one_row_each = np.eye(len(rows))[..., None] * slopes[block]
            gradients[block] = self.without_frozen(self.training.of_rows(rows).vjp(one_row_each))
        return gradients
