"""Array types, and the compiler and thread settings that every solver shares."""

from contextlib import AbstractContextManager
from functools import cache

import numba
import numpy as np
import scipy.linalg  # noqa: F401  (loads the BLAS that `one_thread` must find)
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

# Reassociation lets sums vectorise; infinities and NaN keep their meaning.
kernel = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"}
)

_controller = cache(ThreadpoolController)


def one_thread() -> AbstractContextManager[object]:
    """Hold BLAS to one thread: faster for many small fits, and the same sums on every run."""
    return _controller().limit(limits=1)
