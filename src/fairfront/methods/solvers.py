"""Ways to apply the inverse curvature to a few vectors."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg

from fairfront import limits
from fairfront.errors import check_between, check_choice, check_count
from fairfront.methods.curvature import Curvature, Derivatives
from fairfront.models.base import LARGE_MODEL, Differentiable, TrainingLoss
from fairfront.progress import track

Solve = Callable[[np.ndarray], np.ndarray]
_BLOCK_NUMBERS = 2**24
_MOST_SHRINKAGE = 0.5
"""More would treat correlated features as if each stood alone."""


@dataclass(frozen=True)
class SolverOptions:
    """None means the default for the model at hand; docs/repair.md lists them."""

    solver: str = "auto"
    damping: float | None = None
    curvature_rows: int | None = None
    seed: int = 0
    shrunk: bool = False
    """By default, damp a linear model so that its solves hold on new rows. No user sets it."""

    def __post_init__(self) -> None:
        check_choice("solver", self.solver, ["auto", *SOLVERS])


class Inverse:
    """`inverse(vectors)` solves with the curvature of a model's training loss."""

    def __init__(self, training: Derivatives, y: np.ndarray, loss: TrainingLoss, options: SolverOptions) -> None:
        # With the features' effects as large as the noise in all, the best ridge is their number over the rows'.
        features = training.model.size / training.scores.shape[1] if options.shrunk and options.damping is None else 0
        self.options = options = _with_defaults(options, training.model, y)
        assert options.damping is not None and options.curvature_rows is not None
        shrinkage = min(features / len(y), _MOST_SHRINKAGE)
        self.curvature = Curvature(training, y, loss, options.damping, options.curvature_rows, options.seed, shrinkage)
        self._solve = SOLVERS[options.solver](self.curvature)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return self._solve(self.curvature.free(vectors))

    @property
    def settings(self) -> dict[str, Any]:
        settings = {key: getattr(self.options, key) for key in ("solver", "damping", "curvature_rows")}
        if self.curvature.shrinkage:
            settings["shrinkage"] = float(f"{self.curvature.shrinkage:.2g}")
        residual = getattr(self._solve, "residual", None)
        return settings if residual is None else settings | {"residual": float(f"{residual:.2g}")}


def _with_defaults(options: SolverOptions, model: Differentiable, y: np.ndarray) -> SolverOptions:
    linear, large = model.is_linear, model.size >= LARGE_MODEL
    solver = options.solver if options.solver != "auto" else "exact" if linear and model.size <= 500 else "cg"
    if solver == "exact":
        limits.check_limit(model.size, limits.DENSE_SOLVE, "parameters for a dense solve", 'Use solver="cg".')
    few_gradients = solver in ("woodfisher", "recurrence")
    damping = options.damping
    if damping is None:
        damping = 1.0 if large and not linear else 0.01 if not linear else 1e-3 if few_gradients else 0.0
        if y.dtype.kind == "f":  # a number's curvature is in its unit
            damping *= float(y.mean() if getattr(model, "log_link", False) else y.var()) or 1.0
    rows = options.curvature_rows
    if rows is None and few_gradients:
        rows = min(1_000, max(2**27 // model.size, 8))
    elif rows is None:
        rows = 200_000 if linear else 128 if large else 4_096
    check_between("damping", damping, 0, np.inf, closed=not few_gradients)
    check_count("curvature_rows", rows)
    return replace(options, solver=solver, damping=damping, curvature_rows=rows)


def exact(curvature: Curvature) -> Solve:
    """Build the matrix, and factor it."""
    size = curvature.size
    matrix = np.vstack([curvature.times(np.eye(min(32, size - start), size, start)) for start in range(0, size, 32)])
    matrix = curvature.free(matrix.T)
    # At unit diagonal the units of the features drop out, and a tiny ridge covers collinear ones.
    scale = 1 / np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), np.inf))
    matrix = (matrix + matrix.T) / 2 * scale * scale[:, None]
    values, vectors = linalg.eigh(matrix, driver="evd")
    kept = values > max(1e-12 * values[-1], -10 * values[0])  # the most negative value is the rounding error
    basis = vectors[:, kept] * scale[:, None]
    return lambda targets: (targets @ basis / values[kept]) @ basis.T


class ConjugateGradients:
    """Block conjugate gradients: the right-hand sides share their search directions."""

    def __init__(self, curvature: Curvature) -> None:
        self.curvature = curvature
        linear, large = curvature.training.model.is_linear, curvature.size >= LARGE_MODEL
        self.tolerance = 1e-6 if linear else 0.1 if large else 1e-2 if curvature.size > 2_000 else 1e-4
        self.iterations = 20 if large and not linear else 500
        # A linear model's features may be in any units, which scaling by the diagonal undoes.
        diagonal: np.ndarray = curvature.diagonal() if linear else np.ones(1, curvature.dtype)
        self.scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))
        self.residual = 0.0
        """The worst relative residual so far."""

    def __call__(self, targets: np.ndarray) -> np.ndarray:
        solved, block = np.empty_like(targets), max(_BLOCK_NUMBERS // self.curvature.size, 1)
        for start in range(0, len(targets), block):
            solved[start : start + block] = self._solve(targets[start : start + block] * self.scale) * self.scale
        return solved

    def _solve(self, targets: np.ndarray) -> np.ndarray:
        lengths = np.linalg.norm(targets, axis=1, keepdims=True)
        residuals = targets / np.where(lengths > 0, lengths, 1)
        solved, search, worst = np.zeros_like(targets), residuals, 0.0
        for _ in track(range(self.iterations), "Solving"):
            worst = float(np.linalg.norm(residuals, axis=1).max())
            if worst <= self.tolerance:
                break
            search = _orthonormal(search, self.tolerance / 30)
            products = self.curvature.times(search * self.scale) * self.scale
            inverse = np.linalg.pinv(search @ products.T, hermitian=True)
            steps = residuals @ search.T @ inverse
            solved += steps @ search
            residuals = residuals - steps @ products
            search = residuals - (residuals @ products.T @ inverse) @ search
        if worst > max(self.tolerance, 0.01, self.residual):
            warnings.warn(f"Conjugate gradients stopped at a residual of {worst:.2g}. Raise damping=.", stacklevel=2)
        self.residual = max(self.residual, worst)
        return solved * lengths


def _orthonormal(vectors: np.ndarray, least: float) -> np.ndarray:
    """A basis of the vectors' span, less the directions in which they are negligible."""
    values, mixes = np.linalg.eigh(vectors @ vectors.T)
    kept = values >= min(max(least**2, 1e4 * np.finfo(vectors.dtype).eps * values[-1]), values[-1])
    return (mixes[:, kept] / np.sqrt(values[kept])).T @ vectors


def woodfisher(curvature: Curvature) -> Solve:
    """The damped empirical Fisher matrix of B rows, inverted by one Woodbury solve of size B.

    That equals the WoodFisher recursion with B in its denominator. The slides have N there, which makes
    the curvature too small by B/N.
    """
    root = np.sqrt(curvature.ridge)
    gradients = curvature.row_gradients(curvature.most_rows)
    gradients /= root
    inner = linalg.lu_factor(len(gradients) * np.eye(len(gradients)) + gradients @ gradients.T)

    def solve(targets: np.ndarray) -> np.ndarray:
        scaled = targets / root
        return (scaled - linalg.lu_solve(inner, gradients @ scaled.T).T.astype(scaled.dtype) @ gradients) / root

    return solve


def recurrence(curvature: Curvature) -> Solve:
    """The slides' IHVP-WoodFisher recurrence, as published.

    It inverts nothing: every `o` is a multiple of the first, so the vector changes along one direction
    only, and it has no scale. It is here to be measured, and is never a default.
    """
    gradients, rows = curvature.row_gradients(curvature.most_rows), len(curvature.y)

    def solve(targets: np.ndarray) -> np.ndarray:
        o, k = gradients[0], targets
        for gradient in gradients[1:]:
            denominator = rows + gradient @ o
            o, k = o - o * (gradient @ o) / denominator, k - np.outer(k @ gradient, o) / denominator
        return k

    return solve


SOLVERS: dict[str, Callable[[Curvature], Solve]] = {
    "cg": ConjugateGradients,
    "exact": exact,
    "woodfisher": woodfisher,
    "recurrence": recurrence,
}
