"""Every ufunc and cast, in every dtype, against NumPy."""

from itertools import product

import numpy as np
import pytest

import fusegl
from benchmarks import accuracy
from fusegl.ir import dtypes
from fusegl.ir.ops import OPS, SPECIAL
from fusegl.trace import trees
from tests.helpers import assert_same, check
from tests.precision import FLOATS

NOT_ELEMENTWISE_ON_NUMBERS = {"isnat", "matmul", "matvec", "vecdot", "vecmat"}
UFUNCS = {each for each in vars(np).values() if isinstance(each, np.ufunc)}
UFUNCS = sorted((each for each in UFUNCS if each.__name__ not in NOT_ELEMENTWISE_ON_NUMBERS), key=repr)
# Which of two equal zeros these return depends on the processor, in NumPy too.
EITHER_ZERO = (np.maximum, np.minimum, np.fmax, np.fmin)

# Complex numbers have their own tests, in science/.
DTYPES = [each for each in dtypes.SUPPORTED if each.kind in "biu" or each in FLOATS]


def loops(ufunc):
    letters = (signature.split("->")[0] for signature in ufunc.types)
    types = {tuple(map(np.dtype, each)) for each in letters}
    return sorted((each for each in types if all(dtype in DTYPES for dtype in each)), key=str)


def name(value):
    return "-".join(map(str, value)) if isinstance(value, tuple) else getattr(value, "__name__", None)


LOOPS = [(ufunc, types) for ufunc in UFUNCS for types in loops(ufunc)]


@pytest.mark.parametrize(("ufunc", "types"), LOOPS, ids=name)
def test_ufunc_matches_numpy(ufunc, types):
    compare(ufunc, types, accuracy.inputs(list(types), 2000))


@pytest.mark.parametrize(
    ("ufunc", "types"),
    [pytest.param(u, types, marks=[pytest.mark.slow] * (types[0] != np.float32)) for u, types in LOOPS],
    ids=name,
)
def test_ufunc_on_odd_broadcast_shapes(ufunc, types):
    """A tile then shares operands among its elements, and a driver compiles that to other instructions."""

    def values(dtype, count):
        whole = np.arange(-9, 10).astype(dtype)
        return np.concatenate([accuracy.special(dtype), whole, accuracy.sweep(dtype, count, 1)])[:count]

    column = values(types[0], 101)[:, None]
    if ufunc.nin == 2:
        compare(ufunc, types, [column, values(types[1], 103)])
    else:
        compare(ufunc, types, [column], lambda x: ufunc(np.broadcast_to(x.T, (103, 101))[:, ::-1]))


def compare(ufunc, types, args, function=None):
    if ufunc is np.power and types[1].kind == "i":
        args[1] = np.maximum(args[1], 0)
    if ufunc is np.reciprocal and types[0].kind != "f":
        args[0][args[0] == 0] = 1  # NumPy's answer for 0 depends on the processor
    op = OPS.get({"float_power": "power"}.get(ufunc.__name__, ufunc.__name__))
    if op and op.ulp and types[0].kind == "f":
        # NumPy's own error comes on top of ours; `test_accuracy` holds ours to its limit.
        info = np.finfo(types[0])
        atol = 4 * info.eps if ufunc in (np.logaddexp, np.logaddexp2) else info.tiny
        check(function or ufunc, *args, rtol=(op.ulp + 4) * info.eps, atol=atol)
    else:
        check(function or ufunc, *args, rtol=0 if ufunc in EITHER_ZERO else None)


@pytest.mark.slow
@pytest.mark.parametrize("ufunc", [u for u in UFUNCS if (dtypes.FLOAT32,) * u.nin in loops(u)], ids=name)
def test_float64_in_32_bits(ufunc):
    narrow = accuracy.inputs([dtypes.FLOAT32] * ufunc.nin, 200)
    with np.errstate(all="ignore"):
        wide = [each.astype(float) for each in narrow]
        got, want = fusegl.jit(ufunc, precision=32)(*wide), fusegl.jit(ufunc)(*narrow)
        for ours, theirs, like in zip(*map(trees.leaves, (got, want, ufunc(*wide))), strict=True):
            assert ours.dtype == like.dtype
            assert_same(ours.astype(theirs.dtype), theirs, 1e-6, 1e-37)


@pytest.mark.parametrize("count", [20_000, pytest.param(500_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("op", accuracy.ROUNDED, ids=lambda op: op.name)
def test_accuracy(op, dtype, count):
    error, args = accuracy.worst_error(op, dtype, count)
    assert error <= op.ulp, args


@pytest.mark.parametrize("count", [2000, pytest.param(200_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
@pytest.mark.parametrize("function", [*sorted(SPECIAL), "softmax", "log_softmax", "logsumexp"])
def test_accuracy_of_scipys_special_functions(function, dtype, count):
    from benchmarks import special_accuracy  # the rest of this file also runs on wine, which has no SciPy

    error, args = special_accuracy.worst_error(function, dtype, count)
    assert error <= special_accuracy.LIMITS[function], args


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_astype(source):
    (x,) = accuracy.inputs([source], 3000)
    for target in DTYPES:
        values = x
        if source.kind == "f" and target.kind in "iu":  # out of range, C leaves the result undefined
            info = np.iinfo(target)
            values = x[(x.astype(np.longdouble) > info.min - 1) & (x.astype(np.longdouble) < info.max + 1)]
        check(lambda x, target=target: x.astype(target), values)


def test_negative_floats_wrap_into_bytes():
    check(lambda x: (x.astype(np.uint8), x.astype(np.int8)), np.float32([-1.5, -200, 300.7, 255.9]))


@pytest.mark.parametrize("first", DTYPES, ids=str)
def test_promotion(first):
    a = accuracy.special(first)[:, None]
    others = [accuracy.special(second)[-2:] for second in DTYPES]
    check(lambda a, others: [(a + b, a < b, np.where(a > 1, a, b)) for b in others], a, others)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_python_numbers_stay_weak(dtype):
    function = lambda x, s: (x + 1, x * 0.5, x * s, 3 - x, x / 300, x < 300, x == -1, x**2, x * True)
    check(function, accuracy.special(dtype), 0.25)


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
@pytest.mark.parametrize("constant", [0.0, -0.0, 1.0, -1.0, np.inf, np.nan])
def test_the_driver_folds_no_constant_wrongly(dtype, constant):
    ufuncs = [np.add, np.subtract, np.multiply, np.divide, np.remainder, np.copysign, np.less, np.equal]
    x = accuracy.special(np.dtype(dtype))
    check(lambda x: [(f(x, constant), f(constant, x)) for f in ufuncs], x)
    ufuncs = [np.maximum, np.minimum, np.fmax, np.heaviside, np.power, np.arctan2, np.hypot, np.logaddexp]
    check(lambda x: [(f(x, constant), f(constant, x)) for f in ufuncs], x, rtol=1e-6, atol=1e-37)


IDENTITIES = {
    "x - x": lambda x, y: x - x,
    "x / x": lambda x, y: x / x,
    "(x + y) - x": lambda x, y: (x + y) - x,
    "sqrt(x) ** 2": lambda x, y: np.sqrt(x) ** 2 * 0,
    "select as max": lambda x, y: np.where(x < 0, 0, x),
    "select as min": lambda x, y: np.where(x < y, x, y),
    "negated comparison": lambda x, y: ~(x < y),
    "mask times x": lambda x, y: (y > 0) * x,
    "known zero times x": lambda x, y: ((y > 0).astype(np.uint8) >> 1) * x,
    "selected zero times x": lambda x, y: np.where(y > 0, x.dtype.type(0), 1) * x,
    "clamp": lambda x, y: np.minimum(np.maximum(x, 0), 1) + 1,
    "x == x": lambda x, y: x == x,
    "negated sum": lambda x, y: -(x - y),
    "there and back": lambda x, y: x.astype(np.float16).astype(x.dtype),
}


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", IDENTITIES)
def test_the_driver_assumes_no_false_identity(name, dtype):
    check(IDENTITIES[name], *accuracy.inputs([dtype, dtype], 100))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_constant_exponents(dtype):
    exponents = [-9, -8, -3, -2, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 5, 8, 9, 40]
    (x,) = accuracy.inputs([dtype], 3000)
    info = np.finfo(dtype)
    check(lambda x: [x**n for n in exponents], x, rtol=16 * info.eps, atol=info.tiny)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_scalar_exponent_of_a_half_is_a_square_root(dtype):
    x = np.array([-np.inf, -0.0, 4], dtype)
    check(lambda x, y: (x**0.5, x**y, np.power(x, y)), x, 0.5)
    check(lambda x: x**0.5, x[0])


@pytest.mark.parametrize("dtype", FLOATS)
def test_constants_keep_their_bits(dtype):
    limits, random = np.finfo(dtype), np.random.default_rng(0)
    ends = np.array([limits.max, limits.tiny], dtype)
    spread = np.ldexp(random.uniform(1, 2, 20), random.integers(limits.minexp, limits.maxexp, 20))
    for constants in (ends, -ends, np.nextafter(ends, 1), spread.astype(dtype)):
        check(lambda x, own=constants: [x * each for each in own], np.array([0, 1], dtype))


def test_representable_powers_are_exact():
    check(lambda k: (10.0**k, 2.0**k, (-3.0) ** k), np.arange(10, dtype=np.float32))
    check(lambda k: (10.0**k).astype(int), np.arange(16))


def test_negative_integer_exponent_raises_and_writes_nothing():
    @fusegl.jit
    def f(a, b):
        a += 1
        return a**b

    a = np.arange(5)
    with pytest.raises(ValueError, match=r"negative integer powers[\s\S]*return a\*\*b"):
        f(a, np.array([1, 2, 3, 4, -1]))
    assert_same(a, np.arange(5))
    assert_same(f(a, np.arange(5)), np.arange(1, 6) ** np.arange(5))
    check(lambda a, b: a ** (b - 1), a, np.arange(1, 6))  # negative only past the end of the array
    check(lambda a, b: np.power(a, b, out=a, where=b >= 0), a, np.arange(-2, 3))


@pytest.mark.parametrize(
    ("function", "dtype", "error"),
    [
        (lambda x: x + 300, np.uint8, OverflowError),
        (lambda x: x - x, bool, TypeError),
        (lambda x: -x, bool, TypeError),
        (lambda x: x & 1, float, TypeError),
        (lambda x: x**-1, int, ValueError),
        (lambda x: np.add(x, 0.5, out=x), int, TypeError),
        (lambda x: x + np.ones(4), float, ValueError),
        (lambda x: np.add(x, np.ones((2, 3)), out=x), float, ValueError),
        (lambda x: x.astype(int, casting="safe"), float, TypeError),
        (lambda x: x.no_such_method(), float, AttributeError),
    ],
)
def test_what_numpy_refuses_raises_numpys_error(function, dtype, error):
    for each in (function, fusegl.jit(function)):
        with pytest.raises(error):
            each(np.ones(3, dtype))


@pytest.mark.parametrize("dtype", [*FLOATS, np.dtype("i1"), np.dtype("u2"), np.dtype("i8")], ids=str)
def test_round_and_clip(dtype):
    x = (np.arange(-400, 400) * 0.125 + (50 if dtype.kind == "u" else 0)).astype(dtype)
    check(lambda x: [np.round(x), x.round(1), np.round(x, 2), np.around(x, -1)], x)
    bounds = list(product([None, 3, 2.5], [None, 40, 1]))
    check(lambda x: [*(np.clip(x, *pair) for pair in bounds), x.clip(min=1), x.clip(-500, 70000)], x)
    check(lambda x, low: np.clip(x, low, low + 3), x, x[::-1].copy(), rtol=0)


def test_clip_keeps_nan():
    check(lambda x: (np.clip(x, 0, 1), np.clip(x, np.nan, 1)), np.float32([np.nan, -0.0, -1, 2, 0.5]))


def test_other_elementwise_functions():
    def f(x, y):
        return (
            np.nan_to_num(x),
            np.nan_to_num(x, nan=1, posinf=2, neginf=3),
            np.isclose(x, y, equal_nan=True),
            np.select([x > 1, y > 1], [x, 5], -1),
            np.polyval([2.0, -1.0, 0.5], x),
            (np.trunc(x), np.isposinf(x), np.isneginf(x), x.real, x.imag, x.conj()),
            (
                np.zeros_like(x),
                np.ones_like(x, dtype=bool),
                np.full_like(x, y),
                np.full_like(x, 7, shape=(2, 3)),
            ),
            (np.shape(x), np.ndim(x), np.size(x), np.result_type(x, 1.0), len(x), x.nbytes),
        )

    check(f, *accuracy.inputs([dtypes.FLOAT32] * 2, 100))


def test_ufunc_keywords():
    def f(a, b):
        return (
            np.add(a, b, dtype=np.float32),
            np.multiply(a, 1.5, dtype=np.int32, casting="unsafe"),
            np.divide(a, b, out=np.zeros_like(a, dtype=float), where=b != 0),
            np.divmod(a, b, out=(a.copy(), None)),
        )

    check(f, np.arange(250, 256, dtype=np.uint8), np.arange(6, dtype=np.uint8))


@pytest.mark.parametrize("dtype", [each for each in FLOATS if each != np.float16])
def test_where_drivers_cut_corners(dtype):
    check(lambda x: 1 / np.maximum(x * x, 0.25), np.array([np.nan, 1, 0, 2] * 8, dtype))
    check(np.rint, (2.0 ** np.finfo(dtype).nmant + np.arange(-4, 12)).astype(dtype))
