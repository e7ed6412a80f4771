"""Keeping BLAS to one thread where matrices are thin. More gain nothing there, and spin against what runs next."""

from contextlib import AbstractContextManager
from functools import cache

import scipy.linalg  # noqa: F401 (it loads SciPy's own BLAS, so that the search below finds it)
from threadpoolctl import ThreadpoolController


@cache
def _blas() -> ThreadpoolController:
    """NumPy's and SciPy's. The search takes milliseconds, so it is made once."""
    return ThreadpoolController().select(user_api="blas")


def one_blas_thread(wanted: bool = True) -> AbstractContextManager[object]:
    return _blas().limit(limits=1 if wanted else None)
