"""The shaders of long sorts, selections and scatter-adds, on each class of device."""

import math

import numpy as np
import pytest

import fusegl
from fusegl.trace.functions.sorting import top_positions
from tests.cases.ordering import DTYPES, LONG, assert_partitioned, at, awkward, slots, stable_top
from tests.compiling import GPU_LIKE
from tests.helpers import assert_same, check, device_with, has_doubles, normal

nan, inf = np.nan, np.inf
slow = pytest.mark.slow
BOTH = pytest.mark.parametrize(
    "limits", [None, pytest.param(GPU_LIKE, marks=slow)], ids=["default", "gpu-like"]
)


def each_dtype(*quick):
    return pytest.mark.parametrize(
        "dtype", [pytest.param(each, marks=[slow] * (each not in quick)) for each in DTYPES]
    )


def shaders(function, limits=None, **options):
    return fusegl.jit(function, host_calls=False, device=device_with(limits), **options)


@each_dtype("f4", "u8")
def test_a_sort_keeps_every_value(dtype):
    x = awkward(3, 2501, dtype=dtype)
    got = shaders(lambda x: np.sort(x))(x)
    np.testing.assert_array_equal(got, np.sort(x), strict=True)
    # A float16 NaN may lose its payload, and so may any in NumPy's own sort.
    if dtype != "f2" and (dtype != "f8" or has_doubles()):
        bits = f"u{x.itemsize}"
        np.testing.assert_array_equal(np.sort(got.view(bits)), np.sort(x.view(bits)))


@each_dtype("f8")
def test_long_sorts_are_stable(dtype):
    x = awkward(5003, dtype=dtype)
    check(lambda x: (np.sort(x, stable=True), np.argsort(x, stable=True)), x, host_calls=False)


@slow
@pytest.mark.parametrize("shape", [(513,), (7, 1025), (13_001,)])
def test_sorts_on_each_device(shape, device):
    check(lambda x: np.argsort(x, stable=True), awkward(*shape), host_calls=False, device=device)


@slow
@BOTH
@pytest.mark.parametrize("shape", [(1_000_003,), (9001, 99), (3, 50, 3001)])
@pytest.mark.parametrize("order", ["random", "rising", "falling"])
def test_large_sorts(shape, order, limits):
    x = normal(*shape)
    x = {"random": x, "rising": np.sort(x), "falling": -np.sort(x)}[order]
    assert_same(shaders(lambda x: np.sort(x), limits)(x), np.sort(x))


def test_a_sort_in_a_loop():
    def spread(x):
        return fusegl.fori_loop(0, 3, lambda i, x: np.sort(x * np.arange(600, dtype=np.int32) % 1009), x)

    x = want = np.arange(600, dtype=np.int32)
    for _ in range(3):
        want = np.sort(want * x % 1009)
    assert_same(shaders(spread)(x), want)


@slow
def test_sorted_subnormals_are_still_compared_exactly():
    x = np.arange(2000, dtype=np.int32)[::-1].copy().view(np.float32)
    assert shaders(lambda x: np.count_nonzero(np.sort(x)))(x) == 1999


@BOTH
@each_dtype("f4")
def test_quantiles_of_a_long_row(dtype, limits):
    def quantiles(x):
        return np.nanquantile(x, [0, 0.2, 0.45, 1], method="lower")

    x = awkward(LONG, dtype=dtype)
    np.testing.assert_array_equal(shaders(quantiles, limits)(x), quantiles(x), strict=True)


@slow
@BOTH
@pytest.mark.parametrize("shape", [(4, LONG // 2), (30_000, 25), (9, 1001)])
def test_a_nan_spoils_only_its_own_median(shape, limits):
    x = normal(*shape)
    x[1, 5] = nan
    assert_same(shaders(lambda x: np.median(x, 1), limits)(x), np.median(x, 1))


@slow
@pytest.mark.parametrize("shape", [(2, LONG), (30_000, 25)])
def test_a_traced_percentile(shape):
    check(lambda x, q: np.percentile(x, q, axis=1), normal(*shape), 37.5, rtol=1e-6, host_calls=False)


@slow
@BOTH
@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_partitions(dtype, limits):
    x = awkward(2, LONG, dtype=dtype)
    values, positions = shaders(lambda x: (np.partition(x, 70_000), np.argpartition(x, -9)), limits)(x)
    assert_partitioned(values, x, [70_000])
    assert_partitioned(np.take_along_axis(x, positions, 1), x, [-9])
    assert (np.sort(positions) == np.arange(LONG)).all()


@slow
@BOTH
@pytest.mark.parametrize("largest", [False, True])
def test_top_k(largest, limits):
    x = awkward(LONG)
    got = shaders(lambda x: top_positions(x, 50_000, 0, largest=largest), limits)(x)
    assert_same(got, stable_top(x, 50_000, largest))


# On llvmpipe, an invocation has its own bins for the first, and the others take atomics.
SUMS = [(100, 60_001), (1501, 9001), pytest.param(60_013, 9001, marks=slow)]


@BOTH
@pytest.mark.parametrize("dtype", ["f4", pytest.param("f8", marks=slow)])
@pytest.mark.parametrize(("size", "count"), SUMS)
def test_float_sums(size, count, dtype, limits):
    """The special values stay in their bins, and a bin's sum is as exact as its dtype allows."""
    special = [[inf, 1], [-inf, 1], [inf, -inf], [nan, inf], [-inf, -inf], [0, -0.0], [3e38, 3e38]]
    i = slots(min(size, 1501) - len(special), count) + len(special)
    v = (abs(normal(count, dtype="f8")) * (-10.0) ** (i % 41 - 20)).astype(dtype)
    i[: 2 * len(special)], v[: 2 * len(special)] = np.arange(2 * len(special)) // 2, np.ravel(special)
    x = np.full(size, -0.0, dtype)
    add = shaders(at(np.add), limits)
    with np.errstate(all="ignore"):
        got, want = add(x, i, v), at(np.add)(x, i, v)
    for each in np.unique(i[2 * len(special) :]):
        want[each] = math.fsum(v[i == each])
    is_on_host = dtype == "f8" and not has_doubles()
    assert_same(got, want, rtol=1e-13 if is_on_host else 0)
    assert np.signbit(got[-1])
    assert add(x, i, v).tobytes() == got.tobytes()


@slow
@pytest.mark.parametrize("size", [40, 2000])
def test_a_long_sum_in_one_bin_loses_nothing(size):
    v = np.full((500_000, 2), 0.1, np.float32)
    got = shaders(at(np.add))(np.zeros((size, 2), np.float32), np.full(500_000, 3), v)
    assert got[3] == pytest.approx([50_000, 50_000], rel=2e-7)


@slow
def test_sums_on_each_device(device):
    args = normal(1201, 3), slots(1201, 4001), normal(4001, 3, seed=1)
    check(at(np.add), *args, rtol=1e-5, atol=1e-5, host_calls=False, device=device)


@slow
@pytest.mark.parametrize("size", [100, 3000])
def test_a_histogram_leaves_out_what_is_outside(size):
    def histograms(x, w):
        return np.histogram(x, size, (-1, 1), weights=w)[0], np.histogram(x, size, (-1, 1))[0]

    check(histograms, normal(70_001), normal(70_001, seed=1), rtol=1e-4, atol=1e-4, host_calls=False)


@slow
def test_float64_in_32_bits():
    x, i = normal(LONG).astype(float), slots(3000, LONG)
    run = shaders(lambda x, i: (np.sort(x), np.median(x), np.bincount(i, x, 3000)), precision=32)
    assert_same(run(x, i), (np.sort(x), np.median(x), np.bincount(i, x, 3000)), 1e-6, 1e-6)


@BOTH
@pytest.mark.parametrize(
    ("ufunc", "dtype"),
    [(np.add, "i8"), *(pytest.param(*each, marks=slow) for each in [(np.maximum, "f4"), (np.minimum, "u8")])],
)
def test_exact_scatters(ufunc, dtype, limits):
    args = awkward(301, dtype=dtype), slots(301, 50_001), awkward(50_001, dtype=dtype, seed=1)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(shaders(at(ufunc), limits)(*args), at(ufunc)(*args), strict=True)
