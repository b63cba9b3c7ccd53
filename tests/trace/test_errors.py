"""What can't be traced gets the user's line and a way out."""

import math

import numpy as np
import pytest

import fusegl
from tests.helpers import assert_same, normal

X = normal(5)


@pytest.mark.parametrize(
    ("function", "way_out"),
    [
        (lambda x: x if x > 0 else -x, "np.where"),
        (lambda x: max(x, 0), "np.where"),
        (lambda x: math.exp(x), "np.exp"),
        (lambda x: np.unique(x), "np.unique can't be traced"),
        (lambda x: x.tobytes(), "ndarray.tobytes"),
        (lambda x: np.frompyfunc(abs, 1, 1)(x), "the ufunc abs"),
        (lambda x: np.sort(x * 1j), "This use of complex numbers"),
        (lambda x: x.astype(str), "is not supported"),
        (lambda x: np.where(x > 0), "depends on the data"),
        (lambda x: x + np.ma.masked_array(X), "MaskedArray"),
        (lambda x: object(), "Return arrays"),
    ],
)
def test_trace_error_names_the_line_and_the_way_out(function, way_out):
    with pytest.raises(fusegl.TraceError, match=way_out) as caught:
        fusegl.jit(function)(X)
    assert f"test_errors.py:{function.__code__.co_firstlineno}: (lambda x:" in str(caught.value)


def test_catching_the_error_does_not_hide_it():
    def f(x):
        try:
            return x * float(x)
        except Exception:
            return x

    with pytest.raises(fusegl.TraceError, match="float"):
        fusegl.jit(f)(np.float32(2))


def test_floating_point_errors_cannot_be_raised():
    def f(x):
        with np.errstate(divide="raise"):
            return 1 / x

    with pytest.raises(fusegl.TraceError, match="errstate"):
        fusegl.jit(f)(X)


def test_a_failed_trace_leaves_the_function_usable():
    f = fusegl.jit(lambda x, bad: np.unique(x) if bad else x + 1)
    for _ in range(2):
        with pytest.raises(fusegl.TraceError):
            f(X, True)
        assert_same(f(X, False), X + 1)


def test_an_escaped_value_is_refused():
    with pytest.raises(KeyError) as caught:
        fusegl.jit(lambda x: {}[(lambda: x,)])(X)
    with pytest.raises(fusegl.TraceError, match="outside the call"):
        caught.value.args[0][0]() + 1


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("make", [np.ma.masked_array, np.asmatrix])
def test_subclasses_with_their_own_meaning_are_refused(make):
    with pytest.raises(fusegl.TraceError, match="meaning would be lost"):
        fusegl.jit(lambda x: x * x)(make(X))
    with pytest.raises(TypeError, match="meaning would be lost"):
        fusegl.to_device(make(X))


@pytest.mark.parametrize("dtype", [np.clongdouble, object, "U3", "datetime64[s]", "i4,i4"])
def test_other_dtypes_are_refused(dtype):
    with pytest.raises(fusegl.TraceError, match="is not supported"):
        fusegl.jit(lambda x: x)(np.zeros(3, dtype))


def test_bad_options():
    with pytest.raises(ValueError, match="precision"):
        fusegl.jit(abs, precision=16)
    with pytest.raises(TypeError, match="takes a function"):
        fusegl.jit("egl")
    with pytest.raises(TypeError, match="lower"):
        fusegl.jit(abs)(fusegl.Spec(3, "float32"))
