"""Arrays that a function makes for itself, and values that depend on no argument."""

import numpy as np
import pytest

import fusegl
from tests.helpers import assert_same, check, normal

X = normal(5)
M = normal(3, 4)
SQUARE = normal(3, 3, dtype=np.float64)

EXACT = {
    "zeros": lambda x: (np.zeros((2, 3)), np.zeros(3, np.uint8), np.zeros(()), np.zeros((0, 2), bool)),
    "ones": lambda x: (np.ones([2, 3], dtype="f4"), np.ones(np.int64(2), int)),
    "full": lambda x: (np.full(3, 7), np.full((2, 2), 0.5, np.int8), np.full((2, 3), [1, 2, 3])),
    "full of a traced value": lambda x: (np.full((2, 5), x), np.full(3, x[1], int), np.full(5, x[None])),
    "like": lambda x: (np.zeros_like([1, 2]), np.ones_like(M), np.full_like([1.0, 2.0], x[0])),
    "arange": lambda x: (np.arange(5), np.arange(7, -3, -2, np.int8), np.arange(0), np.arange(stop=3)),
    "arange of floats": lambda x: (np.arange(0, 1, 0.1), np.arange(4, dtype="f4"), np.arange(np.float32(3))),
    "long arange": lambda x: (np.arange(0.1, 900, 0.1), np.arange(-3, 700, 0.1, np.float32)),
    "wide arange": lambda x: np.arange(2**40, 2**40 + 15000, 3),
    "linspace": lambda x: (np.linspace(0, 1, 7), np.linspace(-1, 9, 4, False, True, int)),
    "long linspace": lambda x: (np.linspace(-2, 0.7, 5001), np.linspace(-9, 9, 5000, False, dtype=int)),
    "linspace between arrays": lambda x: (np.linspace(x[0], 2, 1), np.linspace(x, x + 1, 5, axis=1)),
    "spaces": lambda x: (np.logspace(0, 2, 5), np.geomspace(1, 8, 4)),
    "eye": lambda x: (np.eye(3), np.eye(2, 4, 1, int), np.eye(2, k=-9), np.identity(2, bool)),
    "tri": lambda x: (np.tri(3), np.tri(2, 4, -1, dtype=bool)),
    "indices": lambda x: (np.indices((2, 3)), np.indices((2, 3), np.float32, sparse=True)),
    "mgrid": lambda x: (np.mgrid[:2, 1:7:2], np.mgrid[0:1:3j, :2], np.mgrid[:4], np.mgrid[0:1:5j]),
    "ogrid": lambda x: (np.ogrid[:2, 5:0:-2], np.ogrid[-1:1:3j, 0:1:0.25]),
    "fromfunction": lambda x: np.fromfunction(lambda i, j, k: i * k + j, (2, 3), dtype=int, k=3),
    "ix_": lambda x: (np.ix_([0, 2], [True, False, True]), M[np.ix_((x > 0) * 2, [1, 3])]),
    "r_": lambda x: (np.r_[0, x, 1.5], np.r_[x, 1:4], np.r_[1:4, 0], np.c_[x, x + 1], np.c_[M, x[:3]]),
    "array": lambda x: (np.array([x, -x]), np.array([[x[0], 1], (2, x[1])]), np.array(x, int, ndmin=2)),
    "array of constants": lambda x: (np.array([[1, 2], [3, 4]]), np.array(2.5), np.array([], "f4")),
    "array of a scalar": lambda x: (np.array(x[0]), np.asarray(x[0]), np.ascontiguousarray(x[0])),
    "no copy": lambda x: [np.asarray(x) is x, np.asanyarray(x, "f4") is x, np.array(x) is x],
    "scalar types": lambda x: (np.float64(x), np.int8(x[0]), np.bool_(x[1]), np.float32(2), np.uint8([1, 2])),
    "lists of traced values": lambda x: (np.max([x, -x], 0), np.maximum.reduce([x, -x]), np.abs([x[0], -1])),
    "a list and traced indices": lambda x: np.take([5, 7], (x > 0) * 1),
    "on the host": lambda x: (np.hanning(5), np.triu_indices(3), np.linalg.inv(SQUARE), np.nonzero(M > 0)),
    "for Python": lambda x: (
        int(np.ceil(np.ones(5).sum() / 2)),
        np.arange(3).tolist(),
        bool(np.eye(2).any()),
    ),
    "complex constants": lambda x: (np.exp(1j * np.arange(5)).real, np.ones(2).astype(complex).imag),
    "as a shape": lambda x: (np.zeros(np.array(x.shape) * 2), np.ones(np.arange(4).max())),
    "other dtypes": lambda x: (np.array(["a", "bc"]).tolist(), np.zeros(2, complex).real, np.unwrap(X)),
}


@pytest.mark.parametrize("name", EXACT)
def test_values(name):
    check(EXACT[name], X)


def test_logarithmic_ranges_between_traced_values():
    check(lambda x: (np.logspace(x, 2, 3), np.geomspace(x, 9 * x, 4, axis=-1)), X, rtol=1e-5)


MAKERS = {
    "zeros": lambda: np.zeros(5),
    "ndarray": lambda: np.ndarray((5,), dtype=np.float64),
    "array": lambda: np.array([1.0, 2, 3, 4, 5]),
    "arange": lambda: np.arange(5.0),
    "empty_like": lambda: np.empty_like([0.0] * 5),
    "window": lambda: np.hanning(5),
    "ufunc": lambda: np.sqrt([1, 2, 3, 4, 5]),
    "concatenate": lambda: np.concatenate([[1.0, 2], [3, 4, 5]]),
    "a copy of a captured array": lambda: X.astype(float),
}


@pytest.mark.parametrize("name", MAKERS)
def test_what_is_made_can_be_written(name):
    def f(x):
        out = MAKERS[name]()
        out[:2] = x[3:]
        out[2:] = 1
        return out

    check(f, X)


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: np.asarray(a),
        lambda a: np.array(a),
        lambda a: np.asarray(a, np.float64),
        lambda a: np.array(a, copy=None, ndmin=3),
        lambda a: np.ascontiguousarray(a),
        lambda a: np.ascontiguousarray(a.T),
        lambda a: np.asfortranarray(a.T),
        lambda a: np.float32(a),
    ],
)
def test_a_conversion_copies_when_numpy_does(convert):
    def f(m):
        a = m + 1
        convert(a)[...] = 0
        return a

    check(f, M)


def test_fortran_order_decides_what_is_a_view():
    def f(m):
        a = np.zeros((3, 4), order="F")
        a += m
        a.ravel()[0] = 5
        a.T.ravel()[1] = 6
        return a

    check(f, M)


def test_float_arguments_stay_run_time_values():
    def f(x, t):
        return np.linspace(-t, t, 5) + np.full(5, t), np.array([t, 1]), x * np.float32(t), np.asarray(t)

    jitted = fusegl.jit(f)
    for t in (0.3, 1.7):
        assert_same(jitted(X, t), f(X, t), rtol=1e-15)
    assert jitted.lower(X, 0.3) is jitted.lower(X, 9.0)


def test_a_float_that_decides_a_shape_joins_the_key():
    def f(x, t):
        return np.arange(0, t, 0.5), np.zeros(int(np.full(2, t).sum()))

    jitted = fusegl.jit(f)
    for t in (1.0, 2.2):
        assert_same(jitted(X, t), f(X, t))


def test_large_arrays_are_made_on_the_device():
    def f():
        y, x = np.mgrid[:300, :300]
        return np.linspace(0, 1, 90000).reshape(300, 300) + np.eye(300) * x + np.ones((300, 300)) * y

    check(f, rtol=1e-15)
    assert "array" not in {op for _, op in fusegl.jit(f).lower().graph.nodes(data="op")}


def test_a_write_made_on_the_host_is_kept():
    def f(x):
        a = np.arange(5, dtype=np.int16)
        a.byteswap(inplace=True)
        return a + x

    check(f, X)


def test_a_write_through_a_view_made_on_the_host_is_not_lost():
    def f(x):
        a = np.arange(5.0)
        np.trim_zeros(a)[:] = x[1:]
        return a

    with pytest.raises(fusegl.TraceError):
        fusegl.jit(f)(X)


def test_a_snippet_has_no_value_on_the_host():
    double = fusegl.elementwise("a", "return 2.0 * a;")
    with pytest.raises(fusegl.TraceError, match="needs the values"):
        fusegl.jit(lambda: float(double(np.ones(()))))()


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: np.zeros(-1), ValueError),
        (lambda x: np.zeros(2.5), TypeError),
        (lambda x: np.zeros(2, 3), TypeError),
        (lambda x: np.full(3, x), ValueError),
        (lambda x: np.array([x, x[1:]]), ValueError),
        (lambda x: np.array([x[0], 300], np.uint8), OverflowError),
        (lambda x: np.asarray(x, int, copy=False), ValueError),
        (lambda x: np.arange(0, 5, 0), ZeroDivisionError),
        (lambda x: np.linspace(0, 1, -1), ValueError),
        (lambda x: np.linspace(0, 1, 2.5), TypeError),
        (lambda x: np.arange(x[0]), fusegl.TraceError),
        (lambda x: np.zeros(x.argmax()), fusegl.TraceError),
        (lambda x: np.array(x, object), fusegl.TraceError),
    ],
)
def test_errors(function, error):
    with pytest.raises(error):
        fusegl.jit(function)(X)


@pytest.mark.parametrize("dtype", [None, np.float32, np.uint32])
def test_a_huge_range_is_refused_before_the_host_makes_it(dtype):
    with pytest.raises(fusegl.LimitError, match="4,000,000,000 elements"):
        fusegl.jit(lambda n: np.arange(n, dtype=dtype).sum())(4 * 10**9)
