"""Ways to apply the inverse curvature to a few vectors. All vectors have the shape (vectors, parameters)."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from fairfront import limits
from fairfront.core.links import Link
from fairfront.core.types import Json
from fairfront.errors import check_between, check_choice, check_count
from fairfront.methods.curvature import Curvature, Derivatives
from fairfront.models.base import LARGE_MODEL, Differentiable, TrainingLoss
from fairfront.progress import track

Solve = Callable[[np.ndarray], np.ndarray]

MOST_EXACT_PARAMETERS = 500
"""Up to this size, a linear model's matrix is built and factored by default."""
_MOST_SHRINKAGE = 0.5
"""More would treat correlated features as if each stood alone."""
_BY_ROW_GRADIENTS = ("woodfisher", "recurrence")
"""The solvers that hold a few rows' gradients. Their matrix has a low rank, so it needs damping."""
_GRADIENT_NUMBERS = 2**27
"""Those gradients hold at most so many numbers by default, which is half a gigabyte of float32."""
_BLOCK_NUMBERS = 2**24
"""Conjugate gradients keep several copies of a block of vectors, so a block holds at most so many numbers."""
_MATRIX_BLOCK = 32
"""The exact solver builds so many columns at a time, each of which takes an array as long as the rows."""
_NOTABLE_RESIDUAL = 0.01
"""A solve that stops under this relative residual is good enough, and gets no warning."""


@dataclass(frozen=True)
class SolverOptions:
    """The user's options for solving. None means the default for the model at hand, as docs/repair.md lists."""

    solver: str = "auto"
    damping: float | None = None
    curvature_rows: int | None = None

    def __post_init__(self) -> None:
        check_choice("solver", self.solver, ["auto", *SOLVERS])


class InverseCurvature:
    """Solves with the curvature of a model's training loss, when called with vectors.

    With `shrink`, and no damping from the user, a linear model is damped so that its solves hold on new rows.
    """

    def __init__(
        self,
        training: Derivatives,
        y: np.ndarray,
        loss: TrainingLoss,
        options: SolverOptions,
        seed: int,
        shrink: bool,
    ) -> None:
        model = training.model
        solver = _default_solver(model) if options.solver == "auto" else options.solver
        if solver == "exact":
            limits.check_limit(model.size, limits.DENSE_SOLVE, "parameters for a dense solve", 'Use solver="cg".')
        damping = _default_damping(solver, model, y) if options.damping is None else options.damping
        check_between("damping", damping, 0, np.inf, closed=solver not in _BY_ROW_GRADIENTS)
        rows = _default_rows(solver, model) if options.curvature_rows is None else options.curvature_rows
        check_count("curvature_rows", rows)

        shrinkage = 0.0
        if shrink and options.damping is None:
            # With the features' effects as large as the noise in all, the best ridge is their number over the rows'.
            features = model.size / training.scores.shape[1]
            shrinkage = min(features / len(y), _MOST_SHRINKAGE)

        self.solver = solver
        self.damping = damping
        self.curvature = Curvature(training, y, loss, damping, rows, seed, shrinkage)
        self._solve = SOLVERS[solver](self.curvature)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return self._solve(self.curvature.without_frozen(vectors))

    @property
    def settings(self) -> Json:
        """What was used, for the front's record."""
        settings: Json = {"solver": self.solver, "damping": self.damping, "curvature_rows": self.curvature.most_rows}
        if self.curvature.shrinkage:
            settings["shrinkage"] = _to_two_digits(self.curvature.shrinkage)
        if isinstance(self._solve, ConjugateGradients):
            settings["residual"] = _to_two_digits(self._solve.residual)
        return settings


def _to_two_digits(number: float) -> float:
    return float(f"{number:.2g}")


def _default_solver(model: Differentiable) -> str:
    return "exact" if model.is_linear and model.size <= MOST_EXACT_PARAMETERS else "cg"


def _default_damping(solver: str, model: Differentiable, y: np.ndarray) -> float:
    """A network's curvature is singular, the more so if it is large and estimated on few rows."""
    if not model.is_linear:
        damping = 1.0 if model.size >= LARGE_MODEL else 0.01
    elif solver in _BY_ROW_GRADIENTS:
        damping = 1e-3
    else:
        damping = 0.0
    if y.dtype.kind == "f":  # a number's curvature is in its unit
        unit = float(y.var() if model.link is Link.IDENTITY else y.mean())
        damping *= unit or 1.0
    return damping


def _default_rows(solver: str, model: Differentiable) -> int:
    """Each product passes over these rows, so the slower the model is, the fewer it gets."""
    if solver in _BY_ROW_GRADIENTS:
        return min(1_000, max(_GRADIENT_NUMBERS // model.size, 8))
    if model.is_linear:
        return 200_000
    return 128 if model.size >= LARGE_MODEL else 4_096


def exact(curvature: Curvature) -> Solve:
    """Build the matrix, and factor it."""
    size = curvature.size
    blocks = []
    for start in range(0, size, _MATRIX_BLOCK):
        unit_vectors = np.eye(min(_MATRIX_BLOCK, size - start), size, start)
        blocks.append(curvature.times(unit_vectors))
    matrix = curvature.without_frozen(np.vstack(blocks).T)

    # At unit diagonal the units of the features drop out. Collinear features then show as eigenvalues near zero.
    scale = _inverse_root(matrix.diagonal())
    matrix = (matrix + matrix.T) / 2 * scale * scale[:, None]
    values, vectors = linalg.eigh(matrix, driver="evd")
    rounding_error = -values[0]  # no eigenvalue is truly negative
    kept = values > max(1e-12 * values[-1], 10 * rounding_error)
    basis = vectors[:, kept] * scale[:, None]
    eigenvalues = values[kept]

    def solve(targets: np.ndarray) -> np.ndarray:
        return (targets @ basis / eigenvalues) @ basis.T

    return solve


def _inverse_root(diagonal: np.ndarray) -> np.ndarray:
    """Return the scaling that gives a matrix a unit diagonal, with 0 for a parameter that has no curvature."""
    return 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))


class ConjugateGradients:
    """Block conjugate gradients: the right-hand sides share their search directions."""

    def __init__(self, curvature: Curvature) -> None:
        self.curvature = curvature
        model = curvature.training.model
        self.tolerance, self.iterations = _stopping_rule(model)
        # A linear model's features may be in any units, which scaling by the diagonal undoes.
        diagonal: np.ndarray = curvature.diagonal() if model.is_linear else np.ones(1, curvature.dtype)
        self.scale = _inverse_root(diagonal)
        self.residual = 0.0
        """The worst relative residual so far."""

    def __call__(self, targets: np.ndarray) -> np.ndarray:
        solved = np.empty_like(targets)
        block_size = max(_BLOCK_NUMBERS // self.curvature.size, 1)
        for start in range(0, len(targets), block_size):
            block = slice(start, start + block_size)
            solved[block] = self._solve_scaled(targets[block] * self.scale) * self.scale
        return solved

    def _solve_scaled(self, targets: np.ndarray) -> np.ndarray:
        lengths = np.linalg.norm(targets, axis=1, keepdims=True)
        residuals = targets / np.where(lengths > 0, lengths, 1)
        solved = np.zeros_like(targets)
        search = residuals
        worst = 0.0
        for _ in track(range(self.iterations), "Solving"):
            worst = float(np.linalg.norm(residuals, axis=1).max())
            if worst <= self.tolerance:
                break
            search = _orthonormal(search, negligible=self.tolerance / 30)
            products = self.curvature.times(search * self.scale) * self.scale
            inverse = np.linalg.pinv(search @ products.T, hermitian=True)
            steps = residuals @ search.T @ inverse
            solved += steps @ search
            residuals = residuals - steps @ products
            search = residuals - (residuals @ products.T @ inverse) @ search

        if worst > max(self.tolerance, _NOTABLE_RESIDUAL, self.residual):
            warnings.warn(f"Conjugate gradients stopped at a residual of {worst:.2g}. Raise damping=.", stacklevel=2)
        self.residual = max(self.residual, worst)
        return solved * lengths


def _stopping_rule(model: Differentiable) -> tuple[float, int]:
    """Return the relative residual to stop at, and the most iterations. The dearer a product, the rougher the solve."""
    if model.is_linear:
        return (1e-4 if model.in_single_precision else 1e-6), 500
    if model.size >= LARGE_MODEL:
        return 0.1, 20
    if model.size > 2_000:
        return 1e-2, 500
    return 1e-4, 500


def _orthonormal(vectors: np.ndarray, negligible: float) -> np.ndarray:
    """Return a basis of the vectors' span, less the directions in which they are negligible or mere rounding."""
    values, mixtures = np.linalg.eigh(vectors @ vectors.T)
    largest = values[-1]
    rounding = 1e4 * np.finfo(vectors.dtype).eps * largest
    kept = values >= min(max(negligible**2, rounding), largest)
    return (mixtures[:, kept] / np.sqrt(values[kept])).T @ vectors


def woodfisher(curvature: Curvature) -> Solve:
    """Invert the damped empirical Fisher matrix of B rows, by one Woodbury solve of size B.

    That equals the WoodFisher recursion with B in its denominator. The slides have N there, which makes
    the curvature too small by B/N.
    """
    root = np.sqrt(curvature.ridge)
    gradients = curvature.row_gradients()
    gradients /= root
    rows = len(gradients)
    inner = linalg.lu_factor(rows * np.eye(rows) + gradients @ gradients.T)

    def solve(targets: np.ndarray) -> np.ndarray:
        scaled = targets / root
        coefficients = linalg.lu_solve(inner, gradients @ scaled.T).T.astype(scaled.dtype)
        return (scaled - coefficients @ gradients) / root

    return solve


def recurrence(curvature: Curvature) -> Solve:
    """Run the slides' IHVP-WoodFisher recurrence as published, with their names `o` and `k`.

    It inverts nothing: every `o` is a multiple of the first, so the vector changes along one direction
    only, and it has no scale. It is here to be measured, and is never a default.
    """
    gradients = curvature.row_gradients()
    rows = curvature.training.rows

    def solve(targets: np.ndarray) -> np.ndarray:
        o = gradients[0]
        k = targets
        for gradient in gradients[1:]:
            denominator = rows + gradient @ o
            k = k - np.outer(k @ gradient, o) / denominator
            o = o - o * (gradient @ o) / denominator
        return k

    return solve


SOLVERS: dict[str, Callable[[Curvature], Solve]] = {
    "cg": ConjugateGradients,
    "exact": exact,
    "woodfisher": woodfisher,
    "recurrence": recurrence,
}
