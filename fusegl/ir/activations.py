"""NumPy versions of the primitives that NumPy lacks. They take float arrays of any width."""

import math
import sys

import numpy as np

_erf = np.vectorize(math.erf, otypes=[np.float64])
_erfc = np.vectorize(math.erfc, otypes=[np.float64])


def _finite_below(x: np.ndarray) -> np.ndarray:
    """So that -inf times a factor that vanishes faster is -0, not NaN."""
    return np.maximum(x, np.finfo(x.dtype).min)


def erf(x: np.ndarray) -> np.ndarray:
    """SciPy's if that is loaded, as the host must not be slower than a call of it that it stands in for."""
    function = getattr(sys.modules.get("scipy.special"), "erf", _erf)
    return function(x.astype(np.float64, copy=False)).astype(x.dtype, copy=False)


def gelu(x: np.ndarray) -> np.ndarray:
    wide = _finite_below(x.astype(np.float64))
    return (0.5 * wide * _erfc(wide / -math.sqrt(2))).astype(x.dtype)


def sigmoid(x: np.ndarray) -> np.ndarray:
    small = np.exp(-np.abs(x))
    return np.where(x >= 0, 1, small) / (1 + small)


def silu(x: np.ndarray) -> np.ndarray:
    return _finite_below(x) * sigmoid(x)


def softplus(x: np.ndarray) -> np.ndarray:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def elu(x: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    return np.where(x > 0, x, alpha * np.expm1(np.where(x > 0, 0, x)))
