"""The shortest vector in the convex hull of some gradients."""

import numpy as np
from scipy.optimize import nnls


def unit_gram(gram: np.ndarray) -> np.ndarray:
    largest = gram.diagonal().max()
    return gram / largest if largest > 0 else gram


def min_norm(gram: np.ndarray) -> np.ndarray:
    """The weights on the simplex that minimise `a'Ca`: exactly, where Frank-Wolfe only approaches them.

    With `C = R'R`, they are the normalised solution of `min |Rz|^2 + (sum z - 1)^2` over `z >= 0`.
    """
    values, vectors = np.linalg.eigh(unit_gram(gram))
    system, target = np.ones((len(gram) + 1, len(gram))), np.zeros(len(gram) + 1)
    system[:-1], target[-1] = (vectors * np.sqrt(np.maximum(values, 0))).T, 1
    z = nnls(system, target, maxiter=100 * len(gram))[0]
    return z / z.sum()
