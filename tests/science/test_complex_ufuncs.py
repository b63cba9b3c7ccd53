"""Every ufunc that NumPy has for complex numbers, in shaders."""

import numpy as np
import pytest

import fusegl
from benchmarks import complex_accuracy
from benchmarks.complex_accuracy import LIMITS, from_parts, grid, random_inputs, special_inputs
from tests.compiling import FRAGMENT
from tests.helpers import assert_same, device_with, flushes, has_doubles, ran_as_shaders

DTYPES = complex_accuracy.DTYPES if has_doubles() else complex_accuracy.DTYPES[:1]
UFUNCS = {each for each in vars(np).values() if isinstance(each, np.ufunc) and not each.signature}
UFUNCS = {each for each in UFUNCS if any(loop.startswith("F") for loop in each.types)}
PRODUCTS = {np.multiply, np.square}
EXACT = sorted(UFUNCS - PRODUCTS - set(LIMITS), key=repr)
BATCH = 8192

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def name(value):
    return getattr(value, "__name__", str(value))


def in_shaders(function, device=None, **options):
    """It gives a list of arrays. They are computed in batches of one length, so that it compiles once."""
    jitted = fusegl.jit(function, device=device, fullgraph=True, host_calls=False, **options)

    def run(*args):
        count = len(args[0])
        padded = [np.resize(arg, (-(-count // BATCH), BATCH)) for arg in args]
        batches = [jitted(*batch) for batch in zip(*padded, strict=True)]
        assert ran_as_shaders(jitted.lower(*(arg[0] for arg in padded)))
        return [np.concatenate(pieces)[:count] for pieces in zip(*batches, strict=True)]

    return run


def signed(dtype, *sizes):
    sizes = np.array(sizes, np.finfo(dtype).dtype)
    return np.concatenate([sizes, -sizes])


def without_small_parts(args, most=np.inf):
    sizes = np.abs([part for arg in args for part in (arg.real, arg.imag)])
    is_sizeable = ((sizes > 1e-6) & (sizes <= most)).all(axis=0)
    return [arg[is_sizeable] for arg in args]


def assert_same_parts(got, want):
    assert got.dtype == want.dtype
    assert_same([got.real, got.imag], [want.real, want.imag])


def check_accuracy(ufunc, dtype, count, device, redone):
    run = in_shaders(lambda *args: [ufunc(*args)], device)

    def check(args):
        error, case = complex_accuracy.worst_error(ufunc, lambda *args: run(*args)[0], args, device)
        assert error <= LIMITS[ufunc], case

    random = random_inputs(dtype, ufunc.nin, count)
    if ufunc in (np.divide, np.reciprocal):  # the ratio of the divisor's parts may underflow, and is scaled
        check(without_small_parts(random, np.sqrt(np.finfo(dtype).max) / 1e12))
    elif ufunc is not np.power:  # its results underflow
        check(without_small_parts(random))
    check(grid(signed(dtype, 0, 0.01, 0.5, 1, 2, 3), ufunc.nin))
    if ufunc not in (np.divide, np.reciprocal):  # a quotient that vanishes looks like an underflow
        check(grid(signed(dtype, 0, 1, 2.5, np.inf, np.nan), ufunc.nin))
    assert not redone, "the host did a call again"

    check(random)
    check(special_inputs(dtype, ufunc.nin))
    if flushes(device):  # these have tiny parts, which the host may have had to deal with
        redone.clear()


@pytest.mark.parametrize("count", [BATCH, pytest.param(25 * BATCH, marks=pytest.mark.slow)])
@pytest.mark.parametrize("dtype", DTYPES, ids=name)
@pytest.mark.parametrize("ufunc", LIMITS, ids=name)
def test_accuracy(ufunc, dtype, count, on_the_device):
    check_accuracy(ufunc, dtype, count, None, on_the_device)


def slow_unless_common(ufunc, dtype):
    is_common = ufunc in (np.divide, np.sqrt, np.exp, np.log) and dtype == np.complex64
    return pytest.param(ufunc, dtype, marks=[] if is_common else [pytest.mark.slow])


@pytest.mark.parametrize(
    ("ufunc", "dtype"), [slow_unless_common(ufunc, dtype) for ufunc in LIMITS for dtype in DTYPES], ids=name
)
def test_accuracy_in_fragment_shaders(ufunc, dtype, on_the_device):
    check_accuracy(ufunc, dtype, BATCH, device_with(FRAGMENT), on_the_device)


@pytest.fixture(params=[None, pytest.param(FRAGMENT, marks=pytest.mark.slow)], ids=["compute", "fragment"])
def either_device(request):
    return device_with(request.param)


def all_inputs(dtype, operands):
    pairs = zip(special_inputs(dtype, operands), random_inputs(dtype, operands, BATCH), strict=True)
    return [np.concatenate(pair) for pair in pairs]


@pytest.mark.parametrize("dtype", DTYPES, ids=name)
@pytest.mark.parametrize("operands", [1, 2])
def test_exact_ufuncs_give_numpys_bits(operands, dtype, either_device):
    ufuncs = [ufunc for ufunc in EXACT if ufunc.nin == operands]
    args = all_inputs(dtype, operands)
    results = in_shaders(lambda *args: [ufunc(*args) for ufunc in ufuncs], either_device)(*args)
    for ufunc, got in zip(ufuncs, results, strict=True):
        want = ufunc(*args)
        assert_same_parts(got, want)


@pytest.mark.parametrize("dtype", DTYPES, ids=name)
def test_products(dtype, either_device):
    """NumPy fuses multiply-adds on some processors. Ours are its results on the others."""
    z, w = all_inputs(dtype, 2)
    if flushes(either_device):
        z, w = without_small_parts([z, w])
    results = in_shaders(lambda z, w: [z * w, np.square(z)], either_device)(z, w)
    for got, other, want in zip(results, (w, z), (z * w, np.square(z)), strict=True):
        re, im = z.real * other.real - z.imag * other.imag, z.real * other.imag + z.imag * other.real
        assert_same_parts(got, from_parts(re, im))
        finite, info = np.isfinite(got) & np.isfinite(want), np.finfo(dtype)
        np.testing.assert_allclose(got[finite], want[finite], rtol=2 * info.eps, atol=info.tiny)


@pytest.mark.parametrize("dtype", DTYPES, ids=name)
def test_whole_powers_give_numpys_bits(dtype, either_device, on_the_device):
    exponents = [0, 1, 2, 3, 4, 7, 99, -1, -2, -13]
    run = in_shaders(lambda z: [np.power(z, n) for n in exponents], either_device)
    for sizes in (0, 0.7, 1, 1.1), (0, 1, np.inf, np.nan):
        (z,) = grid(signed(dtype, *sizes), 1)
        for n, got in zip(exponents, run(z), strict=True):
            assert_same_parts(got, np.power(z, n))


@pytest.mark.parametrize("dtype", DTYPES, ids=name)
def test_an_exponent_may_turn_out_whole(dtype):
    (z,) = grid(signed(dtype, 0, 0.7, 1, 1.1, np.inf), 1)
    z, n = (each.ravel() for each in np.meshgrid(z, np.arange(-99, 100).astype(dtype)))
    (got,) = in_shaders(lambda z, n: [z**n])(z, n)
    assert_same_parts(got, z**n)


@pytest.mark.slow
@pytest.mark.underflows  # a quotient that vanishes looks like one
@pytest.mark.parametrize("dtype", DTYPES, ids=name)
@pytest.mark.parametrize("constant", [0, 1, -2, 0.5, 1j, 1.5 - 2j, np.inf, np.nan], ids=name)
@pytest.mark.parametrize("ufunc", [np.divide, np.power], ids=name)
def test_a_constant_operand_is_folded_rightly(ufunc, constant, dtype):
    run = in_shaders(lambda z: [ufunc(z, constant), ufunc(constant, z)])
    for sizes in (1, 2.5, np.inf, np.nan), (0, 1, 2.5), (0, 1, np.inf, np.nan):
        (z,) = grid(signed(dtype, *sizes), 1)
        same = np.full_like(z, constant)
        for args, got in zip([(z, same), (same, z)], run(z), strict=True):
            assert complex_accuracy.errors(ufunc, args, got, flushes()).max() <= LIMITS[ufunc]


def test_a_phase_that_fades_to_zero_stays_on_the_device():
    """Fragment shaders flush subnormals, but nothing here magnifies one."""
    x = np.linspace(0, 12, BATCH, dtype=np.float32)
    turn = lambda x: [abs(np.exp(-1j * np.exp(-x * x)) + 1), np.sqrt(1 + 1j * np.exp(-x * x))]
    for got, want in zip(in_shaders(turn, device_with(FRAGMENT))(x), turn(x), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("ufunc", LIMITS, ids=name)
def test_complex128_in_32_bits(ufunc):
    args = grid(signed(np.complex128, 0, 0.25, 1, 2.5), ufunc.nin)
    (got,) = in_shaders(lambda *args: [ufunc(*args)], precision=32)(*args)
    want = ufunc(*args)
    is_finite = np.isfinite(want)
    assert got.dtype == want.dtype
    np.testing.assert_array_equal(np.isfinite(got), is_finite)
    np.testing.assert_allclose(got[is_finite], want[is_finite], rtol=1e-5, atol=1e-6)
