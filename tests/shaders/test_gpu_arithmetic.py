"""A GPU's math library and sums, with an `fma` that rounds once, and with Mesa 22's, which rounds twice."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest

import fusegl
from benchmarks import accuracy
from fusegl.codegen.glsl.library import suits_gpu_code
from fusegl.ir.ops import OPS
from fusegl.limits import Workaround
from tests.compiling import GPU_LIKE
from tests.faulty import faulty_gpu, inexactly, rewriting
from tests.helpers import assert_same, check, device_with, normal
from tests.precision import FLOATS

# A double holds the product of two floats. That of two doubles is found by Dekker's method.
FUSED = """
float fused(float a, float b, float c) {
    precise double sum = double(a) * double(b) + double(c);
    return float(sum);
}
double fused_half(double x) { precise double big = x * 134217729.0lf, high = big - (big - x); return high; }
double fused(double a, double b, double c) {
    precise double a1 = fused_half(a), a2 = a - a1, b1 = fused_half(b), b2 = b - b1;
    precise double product = a * b, low = (((a1 * b1 - product) + a1 * b2) + a2 * b1) + a2 * b2;
    precise double sum = product + c, taken = sum - product;
    precise double rest = ((product - (sum - taken)) + (c - taken)) + low, whole = sum + rest;
    precise bool counts = abs(rest) > 0.0lf && abs(rest) < 1.0e308lf;
    return counts ? whole : sum;
}
"""


def fusing(source):
    if "fma(" not in source:
        return source
    version, _, rest = source.partition("\n")
    return version + FUSED + rest.replace("fma(", "fused(")


@cache
def gpu_that_rounds(times):
    device = device_with(GPU_LIKE)
    if times == "twice":
        return device
    return faulty_gpu(device._driver.limits, glShaderSource=rewriting(fusing))


@pytest.fixture(params=["once", "twice"])
def gpu(request):
    return gpu_that_rounds(request.param)


QUICK = ("exp", "log", "sin", "tan", "power", "gelu")


@pytest.mark.parametrize(
    ("op", "dtype", "count"),
    [
        *(pytest.param(OPS[name], np.dtype("f4"), 20_000, id=name) for name in QUICK),
        *(
            pytest.param(op, dtype, 200_000, id=f"{op.name}-{dtype}", marks=pytest.mark.slow)
            for op in accuracy.ROUNDED
            for dtype in FLOATS
        ),
    ],
)
def test_accuracy(op, dtype, count, gpu):
    error, args = accuracy.worst_error(op, dtype, count, gpu)
    assert error <= op.ulp, args


@pytest.mark.slow
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_corrected_quotients_and_roots_stay_exact(dtype):
    corrected = frozenset(product([Workaround.CORRECTED], ["f32", "f64"]))
    limits = device_with(replace(GPU_LIKE, workarounds=corrected))._driver.limits
    gpu = faulty_gpu(limits, glShaderSource=rewriting(lambda source: fusing(inexactly(source))))
    check(lambda x, y: (x / y, np.sqrt(x)), *accuracy.inputs([dtype, dtype], 50_000), device=gpu)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_exact_ops_stay_exact(dtype, gpu):
    check(lambda x, y: (x % y, x // y, np.fmod(x, y)), *accuracy.inputs([dtype, dtype], 5000), device=gpu)
    whole = accuracy.inputs([np.dtype("i8"), np.dtype("u8")], 5000)
    check(lambda x, y: (x.astype(dtype), y.astype(dtype), x * x, y // 7), *whole, device=gpu)


def test_huge_angles_of_every_exponent_and_beside_multiples_of_a_quarter_turn(gpu):
    random = np.random.default_rng(0)
    spread = np.ldexp(random.uniform(-1, 1, (500, 114)), np.arange(14, 128)).ravel()
    near = random.integers(1 << 13, 1 << 24, 50_000) * (np.pi / 2)
    nearest = np.ldexp(16367173, 72)  # of all floats
    x = np.float32([*spread, *near, nearest, -nearest])
    functions = np.sin, np.cos, np.tan
    results = fusegl.jit(lambda x: [each(x) for each in functions], device=gpu)(x)
    for function, got in zip(functions, results, strict=True):
        assert accuracy.ulps(got, function(x.astype(np.longdouble))).max() <= OPS[function.__name__].ulp


def test_representable_results_are_exact(gpu):
    def f(k):
        return 10**k, (-3) ** k, np.log2(np.exp2(k)), np.cbrt(k * k * k), np.hypot(3 * k, 4 * k)

    k = np.arange(10, dtype=np.float32)
    want = [np.float32(each) for each in f(k.astype(np.longdouble))]
    assert_same(list(fusegl.jit(f, device=gpu)(k)), want)


def test_the_users_own_products_are_rounded(gpu):
    def f(a, b):
        pair, triple = np.stack([a, b], -1), np.stack([a, a * 0, -a], -1)
        return (
            a * b - b * a,
            a * a - b * b,
            np.floor(a * 10 + b),
            (pair * pair).sum(-1),
            (triple * b[:, None]).sum(-1) == 0,
            np.hypot(a, b) == np.hypot(b, a),
        )

    check(f, normal(2000), normal(2000, seed=1), device=gpu)


def test_long_sums_of_products_keep_infinities_and_nan(gpu):
    x, y = abs(normal(5, 300)), abs(normal(5, 300, seed=1))
    x[1, 7], x[2, 299], x[3, 100], x[4, 5:7] = np.inf, np.nan, np.inf, (np.inf, -np.inf)
    y[3, 100] = 0
    check(lambda x, y: ((x * y).sum(1), (x[:, :7] ** 2).sum(1)), x, y, rtol=1e-6, device=gpu)


def test_the_fma_that_rounds_once_is_used():
    """Or the tests above would try only the driver's own."""
    gpu, points = gpu_that_rounds("once"), normal(999, 3)
    x, y, z = points.T
    if suits_gpu_code(gpu._driver.limits):
        want = np.float32(np.float64(z) ** 2 + np.float32(np.float64(y) ** 2 + x * x))
    else:
        want = x * x + (y * y + z * z)
    assert_same(fusegl.jit(lambda points: (points * points).sum(1), device=gpu)(points), want)
