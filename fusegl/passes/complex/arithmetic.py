"""The complex ops that take only a few real ones. `a + bj` is the first operand, and `c + dj` the second."""

from collections.abc import Callable
from typing import Any

import numpy as np


def _multiply(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any]:
    return a * c - b * d, a * d + b * c


def _chain(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any]:
    return a.chain(c) - b.chain(d), a.chain(d) + b.chain(c)


def _square(a: Any, b: Any) -> tuple[Any, Any]:
    half = a * b
    return a * a - b * b, half + half


def _isnan(a: Any, b: Any) -> Any:
    return np.isnan(a) | np.isnan(b)


def _ordered(strictly: np.ufunc, on_a_tie: np.ufunc) -> Callable[..., Any]:
    """NumPy orders by the real parts, and then by the imaginary ones. NaN in either fails the test."""

    def compare(a: Any, b: Any, c: Any, d: Any) -> Any:
        return (strictly(a, c) & ~_isnan(b, d)) | ((a == c) & on_a_tie(b, d))

    return compare


def _where(condition: Any, a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any]:
    return np.where(condition, a, c), np.where(condition, b, d)


def _extreme(wins: Callable[..., Any], *, skips_nan: bool) -> Callable[..., Any]:
    def choose(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, Any]:
        decides = _isnan(c, d) if skips_nan else _isnan(a, b)
        return _where(decides | wins(a, b, c, d), a, b, c, d)

    return choose


_at_most, _at_least = _ordered(np.less, np.less_equal), _ordered(np.greater, np.greater_equal)

ARITHMETIC: dict[str, Callable[..., Any]] = {
    "complex": lambda a, b: (a, b),
    "real": lambda a, b: a,
    "imag": lambda a, b: b,
    "where": _where,
    "add": lambda a, b, c, d: (a + c, b + d),
    "subtract": lambda a, b, c, d: (a - c, b - d),
    "multiply": _multiply,
    "chain": _chain,
    "square": _square,
    "negative": lambda a, b: (-a, -b),
    "conjugate": lambda a, b: (a, -b),
    "rint": lambda a, b: (np.rint(a), np.rint(b)),
    "isnan": _isnan,
    "isinf": lambda a, b: np.isinf(a) | np.isinf(b),
    "isfinite": lambda a, b: np.isfinite(a) & np.isfinite(b),
    "equal": lambda a, b, c, d: (a == c) & (b == d),
    "not_equal": lambda a, b, c, d: (a != c) | (b != d),
    "less": _ordered(np.less, np.less),
    "greater": _ordered(np.greater, np.greater),
    "less_equal": _at_most,
    "greater_equal": _at_least,
    "maximum": _extreme(_at_least, skips_nan=False),
    "minimum": _extreme(_at_most, skips_nan=False),
    "fmax": _extreme(_at_least, skips_nan=True),
    "fmin": _extreme(_at_most, skips_nan=True),
}
