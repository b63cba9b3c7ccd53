"""Reductions, running reductions and statistics, against NumPy."""

import numpy as np
import pytest

import fusegl
from tests.helpers import check, normal

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

X = normal(3, 5, 7)
GAPS = np.where(normal(3, 5, 7, seed=1) > 0.5, np.nan, X)
GAPS[1, 2] = np.nan
BYTES = (normal(5, 37) * 90).astype(np.int32).astype(np.uint8)
INTS = (normal(5, 37) * 5e8).astype(np.int32)
EMPTY = np.zeros((0, 3), np.float32)
PLACES = np.array([0, 0.5, 2, 2.25, 4, 7, 7.5], np.float32)

CASES = {
    "sum": (lambda x: (x.sum(), np.sum(x, (0, 2), keepdims=True), x.sum(())), X),
    "sum_options": (lambda x: x.sum(1, np.float64, initial=2, where=x > 0), X),
    "sum_of_scalar": (lambda x: (x.sum(), x.max(0)), np.float32(3)),
    "sum_bytes": (lambda x: (x.sum(1), x.sum(0, np.uint8), (x > 9).sum()), BYTES),
    "sum_widens": (lambda x: x.sum(1), INTS),
    "sum_half": (lambda x: (x.sum(), x.mean()), np.full(5001, 0.25, np.float16)),
    "sum_out": (lambda x, out: np.sum(x, 1, out=out) is out, X, np.zeros((3, 7))),
    "prod": (lambda x, n: (x.prod(1), np.prod(n, 0)), X, INTS),
    "extremes": (lambda x: (x.max(2), np.amin(x, (0, 1)), x.max(0, initial=0.5, where=x < 1)), GAPS),
    "ptp": (lambda x: np.ptp(x, 1), BYTES),
    "argmax": (lambda x: (x.argmax(1), x.argmin(keepdims=True)), GAPS),
    "argmax_ties": (lambda x: ((x // 64).argmax(1), (x > 99).argmin(0)), BYTES),
    "truth": (lambda x: (x.any(1), (x > -1).all(0), np.count_nonzero(x > 0, (1, 2))), GAPS),
    "empty": (lambda x: (x.sum(0), x.prod(), x.all(), x.max(1), x.mean(0), x.cumsum(0)), EMPTY),
    "mean": (lambda x, n: (x.mean((0, 1)), x.mean(2, where=x > 0), n.mean(1)), X, BYTES),
    "var": (lambda x: (x.var(2), np.std(x, 0, correction=1), x.var(1, ddof=5)), X * 40 + 1000),
    "var_given_mean": (lambda x: np.var(x, 2, mean=x.mean(2, keepdims=True), where=x > -1), X),
    "average": (lambda x, w: (np.average(x), np.average(x, 2, w, returned=True)), X, PLACES),
    "cov": (lambda x: (np.cov(x), np.corrcoef(x[0], x[1]), np.cov(x[0])), X[0]),
    "cov_weights": (lambda x, w: np.cov(x, fweights=np.arange(7), aweights=w), X[0], PLACES),
    "nansum": (lambda x: (np.nansum(x, 2), np.nanprod(x, 0), np.nancumsum(x, 1)), GAPS),
    "nanmax": (lambda x: (np.nanmax(x, 2), np.nanmin(x), np.nanargmax(x), np.nanargmin(x[0], 1)), GAPS),
    "nanmean": (lambda x: (np.nanmean(x, 2), np.nanstd(x, 2, ddof=1), np.nanvar(x)), GAPS),
    "norm": (lambda x: [np.linalg.norm(x, order, 1) for order in (None, 0, 1, 3, np.inf, -np.inf)], X),
    "matrix_norm": (lambda x: [np.linalg.matrix_norm(x, ord=order) for order in ("fro", 1, -np.inf)], X),
    "vector_norm": (lambda x: np.linalg.vector_norm(x, axis=(0, 1), keepdims=True), BYTES),
    "trace": (lambda x: (x.trace(1), np.linalg.trace(x)), X),
    "allclose": (lambda x: np.where(np.allclose(x, x + 1e-9) & np.array_equal(x, +x), x, 0), X),
    "ufunc_reduce": (lambda x: (np.logaddexp.reduce(x), np.hypot.reduce(x, 1), np.subtract.reduce(x, 2)), X),
    "ufunc_reduce_bits": (lambda x: (np.bitwise_and.reduce(x), np.gcd.reduce(x), np.fmax.reduce(x)), INTS),
    "ufunc_in_order": (lambda x: (np.divide.reduce(x), np.divide.accumulate(x)), X),
    "ufunc_outer": (lambda x, y: np.subtract.outer(x, y), PLACES, X[0]),
    "accumulate": (lambda x: (np.maximum.accumulate(x, 1), np.subtract.accumulate(x)), BYTES),
    "cumsum": (lambda x: (x.cumsum(), x.cumsum(1), np.cumprod(x, 2)), X),
    "cumulative_sum": (lambda x: np.cumulative_sum(x, axis=1, include_initial=True), INTS),
    "diff": (lambda x: (np.diff(x, 2, 1), np.diff(x, prepend=0), np.diff(x > 0), np.ediff1d(x, 9)), X),
    "gradient": (lambda x: (np.gradient(x), np.gradient(x, 0.5, axis=2, edge_order=2)), X),
    "gradient_places": (lambda x, at: np.gradient(x, at, axis=2, edge_order=2), X, PLACES),
    "trapezoid": (lambda x, at: (np.trapezoid(x, at), np.trapezoid(x, dx=0.5, axis=0)), X, PLACES),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_numpy(name):
    check(*CASES[name], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("length", [8, 9, 64, 65, 4099])
def test_cumsum_across_blocks(length):
    check(lambda x: x.cumsum(), np.arange(length, dtype=np.int32) % 1009)


def test_cumsum_is_accurate():
    x = np.full(100_003, 0.3, np.float32)
    np.testing.assert_allclose(fusegl.jit(lambda x: x.cumsum())(x), x.cumsum(dtype=np.float64), rtol=2e-6)


@pytest.mark.parametrize(
    ("error", "function", "x"),
    [
        (ValueError, lambda x: x.max(0), EMPTY),
        (ValueError, lambda x: x.argmin(), EMPTY),
        (ValueError, lambda x: x.max(where=x > 0), X),
        (ValueError, lambda x: x.sum((0, 0)), X),
        (ValueError, lambda x: x.sum(0, out=x[0, :1]), X),
        (ValueError, lambda x: np.nanargmax(x, 2), GAPS),
        (np.exceptions.AxisError, lambda x: x.mean(3), X),
        (TypeError, lambda x: np.bitwise_or.reduce(x), X),
        (ZeroDivisionError, lambda x: np.average(x, weights=x * 0), X),
    ],
)
def test_raises_as_numpy_does(error, function, x):
    for each in (function, fusegl.jit(function)):
        with pytest.raises(error):
            each(x.copy())


@pytest.mark.parametrize("function", [lambda x: np.linalg.qr(x, "raw"), lambda x: np.divide.reduce(x)])
def test_refuses(function):
    with pytest.raises(fusegl.TraceError, match="can't be traced"):
        fusegl.jit(function)(normal(99, 3))
