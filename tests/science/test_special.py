"""`scipy.special`. tests/shaders/test_ops.py holds each function to its limit of error."""

import math
import sys
from itertools import product

import numpy as np
import pytest
from scipy import special
from scipy.special import psi

import fusegl
from benchmarks import special_accuracy
from fusegl import Spec, nn
from fusegl.ir import dtypes
from tests.compiling import FRAGMENT
from tests.faulty import faulty_device, inexactly, rewriting
from tests.helpers import NO_DOUBLES, assert_same, check, device_with, normal, ran_as_shaders
from tests.live.helpers import assert_alike, jit_everything, jit_ordinarily
from tests.precision import FLOATS
from tests.shaders.test_gpu_arithmetic import gpu_that_rounds

UFUNCS = [getattr(special, name) for name in special_accuracy.EXACT]
WIDE = pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)


def check_shaders(function, *args, rtol=1e-5, atol=0.0, **options):
    check(function, *args, rtol=rtol, atol=atol, **options)
    assert ran_as_shaders(fusegl.jit(function, **options).lower(*args))


def all_ufuncs(x):
    return [each(*[x] * each.nin) for each in UFUNCS]


VALUES = np.float32([0.01, 0.3, 0.97, -0.4, 3.3, -7.6, 9.1, 21.5, np.nan, np.inf, -np.inf])


def test_every_ufunc_in_fragment_shaders():
    check_shaders(all_ufuncs, VALUES, device=device_with(FRAGMENT))


@pytest.mark.slow
def test_every_ufunc_on_every_device(device):
    check_shaders(all_ufuncs, VALUES, device=device)


@WIDE
def test_round_results_are_exact(dtype):
    def check_exactly(name, *values):
        x = np.array(values, dtype)
        assert_same(special_accuracy.jitted(name)(x), getattr(special, name)(x))

    for name in "erfc", "ndtr", "i0", "i0e", "j0":
        check_exactly(name, 0, -0.0)
    for name in "ndtri", "logit":
        check_exactly(name, 0.5, 1, 1.5, -1e-30, -1)
    check_exactly("gammaln", 1, 2, -1, -2, -1e30)
    last = 13 if dtype == np.float32 else 22
    factorials = special_accuracy.jitted("gamma")(np.arange(1, last + 2, dtype=dtype))
    assert factorials.tolist() == [math.factorial(n) for n in range(last + 1)]


@pytest.mark.skipif(dtypes.FLOAT64 not in FLOATS, reason="the host would compute float64")
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("log_ndtr", [-1e4, -1e150, -45, 37]),
        ("ndtri", [1e-300, 1 - 1e-16]),
        ("erfinv", [1e-300, 1 - 1e-16]),
        ("erfc", [26, -26]),
        ("gamma", [171.6, 171.7, -169.5, -200.5, -201.5, 1e-300]),
        ("gammaln", [2e305, 3e305, 1 + 1e-12, -1e15 - 0.5]),
        ("digamma", [1.4616321449683623, 1e300, 1e-300]),
        ("i0", [709, 710]),
        ("i0e", [1e300]),
    ],
)
def test_tails(name, values):
    x = np.array(values)
    exact = special_accuracy.exact_values(name, [x]).astype(float)
    assert_same(special_accuracy.jitted(name)(x), exact, rtol=1e-15)


def test_scipy_picks_the_dtypes():
    def function(x):
        mixed = special.xlogy(x, 2), special.xlogy(0.5, x), special.xlogy(x, np.float32(2))
        return special.erf(x), special.ndtri(x), special.gamma(x, dtype=np.float32), *mixed

    for dtype in (*(each for each in dtypes.SUPPORTED if each.kind != "c"), np.dtype(">f4")):
        x = np.ones(3, dtype)
        got = jit_everything(lambda x: [each.dtype for each in function(x)], fullgraph=True)(x)
        assert got == [each.dtype for each in function(x)]
    check(function, np.arange(5, dtype=np.uint8), rtol=1e-6)


def test_ufunc_keywords_scalars_and_empty_arrays():
    def function(x, scale):
        special.erfc(x[1:], x[:-1])
        # In SciPy 1.17 most of the others write to the wrong elements if they are given a `where`.
        masked = special.ndtri(x, out=np.zeros_like(x, np.float16), where=x < 1)
        return masked, psi(x[0]), special.j0(x[:0]), special.xlogy(x[:, None], x * special.ndtr(scale))

    check(function, normal(7), 0.25, rtol=1e-5)


def test_constants_and_bytes_are_worked_out_by_scipy():
    table = np.arange(5, dtype=np.float32)
    check(lambda x: x + special.gammaln(np.ones_like(x) + table), np.zeros(5, np.float32), rtol=1e-6)
    picture = np.arange(1 << 16).astype(np.uint8)
    check_shaders(lambda x: special.ndtri((x + np.float32(1)) / 258), picture)


def test_without_doubles_the_host_computes_float64():
    with pytest.warns(fusegl.PrecisionWarning):
        check(all_ufuncs, normal(9, dtype=float), rtol=1e-14, device=device_with(NO_DOUBLES))


def test_complex_numbers_are_a_host_call():
    def function(z):
        sums = special.logsumexp(z, 1), special.logsumexp(z, b=z.real, return_sign=True)
        return (
            special.erf(z * 2),
            special.xlogy(z.real, z),
            sums,
            special.softmax(z),
            special.log_softmax(z, 1),
        )

    z = normal(3, 10).view(np.complex64)
    check(function, z, rtol=1e-5)
    assert not ran_as_shaders(fusegl.jit(special.gamma).lower(z))


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: special.gammaln(x * 1j), TypeError),
        (lambda x: special.erf(x, out=x.astype(int)), TypeError),
        (lambda x: special.softmax(x > 0), TypeError),
        (lambda x: special.log_softmax(x[:0]), ValueError),
        (lambda x: special.logsumexp(x, 2), np.exceptions.AxisError),
        (lambda x: special.logsumexp(x, b=x[:, :2]), ValueError),
    ],
)
def test_scipys_errors_are_raised(function, error):
    for each in function, fusegl.jit(function):
        with pytest.raises(error):
            each(normal(2, 3))


def test_scipy_does_the_work_where_it_is_to_report_errors():
    def function(x):
        with special.errstate(singular="raise"):
            return special.gammaln(x)

    with pytest.raises(special.SpecialFunctionError):
        jit_everything(function)(np.zeros((3, 1, 5), np.float32))


def special_rows(dtype):
    values = [0, -40, 3, -1e30, np.inf, -np.inf, np.nan]
    return np.array(list(product(values, repeat=3)), dtype)


def test_the_softmax_family_on_special_values(device):
    def function(x):
        return special.softmax(x, 1), special.log_softmax(x, -1), special.logsumexp(x, 1, return_sign=True)

    check_shaders(function, special_rows(np.float32), device=device)


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(np.float64, marks=pytest.mark.slow)])
def test_logsumexp_with_weights(dtype):
    def function(a, b):
        return special.logsumexp(a, -1, b), special.logsumexp(a, -1, b, True, True)

    weights = [
        [1, 1, 1],
        [1, -1, 0],
        [0, 0, 0],
        [-2, 0.5, 3],
        [1e-10, 1e-10, 1],
        [np.inf, 1, 1],
        [1, np.nan, 0],
    ]
    check(function, special_rows(dtype)[:, None], np.array(weights, dtype), rtol=1e-5, atol=1e-6)


def test_axes_scalars_and_empty_arrays():
    def function(x):
        families = [f(x, axis) for f in (special.softmax, special.logsumexp) for axis in (None, (0, 2), ())]
        scalars = [f(x[0, 0, 0]) for f in (special.softmax, special.log_softmax, special.logsumexp)]
        empty = special.logsumexp(x[:0], 0, return_sign=True), special.logsumexp(x[0, 0, :0])
        kept = special.logsumexp(x[0, 0, 0], keepdims=True), special.logsumexp(x, 1, 0.5, keepdims=True)
        return families, scalars, empty, kept, special.logsumexp([x[0], x[1]], axis=0)

    check(function, normal(2, 3, 5), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.int8, np.float16])
def test_the_softmax_family_on_other_dtypes(dtype):
    def function(x):
        return special.softmax(x), special.log_softmax(x), special.logsumexp(x), special.logsumexp(x > 0)

    check(function, np.arange(-3, 4).astype(dtype), rtol=1e-3)


@pytest.mark.underflows
@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.log(special.ndtr(x / 7)),
        lambda x: np.log(special.erfc(x / -9.5)),
        lambda x: np.log(abs(special.gamma(x / 2 + 9.1))),
        lambda x: np.log(-special.log_ndtr(x / -6.8)),
        lambda x: special.ndtri(np.exp(x)),
        lambda x: special.logit(np.exp(x)),
        lambda x: special.gammaln(np.exp(x)),
        lambda x: special.xlogy(x, np.exp(x)),
    ],
)
def test_an_underflow_spoils_no_result(function):
    check(function, np.float32([-91, -92]), rtol=1e-3, device=device_with(FRAGMENT))


def test_terms_that_underflow_in_logsumexp_stay_on_the_device():
    function = lambda x: (special.logsumexp(x, 1), special.logsumexp(x, 1, abs(x)))
    check_shaders(function, normal(5, 7) * 4 - 100, device=device_with(FRAGMENT))


def log_likelihood(counts, rates):
    return special.logsumexp(special.xlogy(counts, rates) - rates - special.gammaln(counts + 1), axis=1)


def test_in_a_live_call_and_on_arrays():
    def live(counts, rates):
        print(end="")
        return log_likelihood(counts, rates)

    counts, rates = np.rint(abs(normal(9, 7) * 5)), abs(normal(9, 7, seed=1))
    assert_alike(jit_everything(live)(counts, rates), log_likelihood(counts, rates))
    result = special.j1(fusegl.to_device(rates))
    assert type(result) is fusegl.Array
    assert_same(np.asarray(result), special.j1(rates), 1e-5)


def test_by_default_shaders_take_large_arrays_and_scipy_small_ones():
    jitted = jit_ordinarily(lambda x: special.erf(x))
    assert ran_as_shaders(jitted.lower(Spec(1 << 20, np.float32)))
    x = normal(100)
    assert_same(jitted(x), special.erf(x))


def test_the_erf_of_nn_needs_no_scipy(monkeypatch):
    x = normal(9)
    want = special.erf(x)
    monkeypatch.delitem(sys.modules, "scipy.special")
    assert_same(nn.erf(x), want, 1e-7)
    assert "scipy.special" not in sys.modules


@pytest.mark.slow
@WIDE
@pytest.mark.parametrize("rounds", ["once", "twice"])
@pytest.mark.parametrize("name", special_accuracy.EXACT)
def test_accuracy_with_a_gpus_arithmetic(name, rounds, dtype):
    error, args = special_accuracy.worst_error(name, dtype, 20_000, gpu_that_rounds(rounds))
    assert error <= special_accuracy.LIMITS[name], args


@pytest.mark.slow
@WIDE
def test_accuracy_with_inexact_quotients_and_roots(dtype):
    with faulty_device("compute", glShaderSource=rewriting(inexactly)) as device:
        for name in special_accuracy.EXACT:
            error, args = special_accuracy.worst_error(name, dtype, 20_000, device)
            assert error <= special_accuracy.LIMITS[name], (name, args)
