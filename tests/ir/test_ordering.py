"""The expansions of sorts, selections and scatters, in NumPy. `tests/shaders/` runs their shaders."""

import itertools
import math

import numpy as np
import pytest

from fusegl.compile import optimize
from fusegl.ir import networks
from fusegl.ir.interpreter import Interpreter
from fusegl.passes.expand import expand
from fusegl.trace.functions.sorting import top_positions
from tests.cases.ordering import DTYPES, LONG, assert_partitioned, at, awkward, slots, stable_top
from tests.compiling import GPU_LIKE, LLVMPIPE, floats, labels, lower, traced

BOTH = pytest.mark.parametrize("limits", [LLVMPIPE, GPU_LIKE], ids=["llvmpipe", "gpu"])


def results(function, *args, limits=LLVMPIPE, uses, lacks=None):
    """Of the whole composites, and of their expansions."""
    graph = optimize(traced(function, *args))
    expanded = expand(graph, limits)
    assert uses in labels(expanded)
    assert lacks not in labels(expanded)
    with np.errstate(all="ignore"):
        return [Interpreter(each, None).run(args, [])[0] for each in (graph, expanded)]


@pytest.mark.parametrize("length", range(1, 14))
def test_a_network_sorts_all_zeros_and_ones(length):
    wires = np.array(list(itertools.product((0, 1), repeat=length))).T
    for low, high in networks.sorting(length):
        wires[[low, high]] = np.sort(wires[[low, high]], 0)
    assert (np.diff(wires, axis=0) >= 0).all()


@pytest.mark.parametrize("dtype", DTYPES)
def test_sorts(dtype):
    x = awkward(3, 701, dtype=dtype)
    for got in results(lambda x: np.sort(x), x, uses="merge_runs"):
        np.testing.assert_array_equal(got, np.sort(x), strict=True)
    for got in results(lambda x: np.argsort(x, stable=True), x, uses="merge_runs"):
        np.testing.assert_array_equal(got, np.argsort(x, stable=True))


@BOTH
@pytest.mark.parametrize("dtype", ["i1", "u8", "f4"])
def test_quantiles_of_long_rows_need_no_sort(dtype, limits):
    def quantiles(x):
        return np.nanquantile(x, [0, 0.4, 0.4, 1], axis=1, method="lower")

    x = awkward(2, LONG // 2, dtype=dtype)
    for got in results(quantiles, x, limits=limits, uses="gather", lacks="merge_runs"):
        np.testing.assert_array_equal(got, quantiles(x), strict=True)


@pytest.mark.parametrize(("ranks", "uses"), [([-7], "tally"), ([3, 5000], "merge_runs")])
def test_partitions(ranks, uses):
    x = awkward(LONG)
    for got in results(lambda x: np.partition(x, ranks), x, uses=uses):
        assert_partitioned(got, x, ranks)


@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.parametrize(("length", "uses"), [(900, "merge_runs"), (LONG // 2, "tally")])
def test_ties_in_the_top_k_go_to_the_first(length, uses, largest):
    x = awkward(2, length)
    for got in results(lambda x: top_positions(x, 400, 1, largest=largest), x, uses=uses):
        np.testing.assert_array_equal(got, stable_top(x, 400, largest))
    np.testing.assert_array_equal(top_positions(x, 400, 1, largest=largest), got, strict=True)


# A bin for each row, a bin for each value, and the same where a table of all rows would cost too much.
@pytest.mark.parametrize("size", [1501, 30_011, 300_007])
@pytest.mark.parametrize(
    ("ufunc", "dtype"), [(np.add, "i8"), (np.add, "u1"), (np.maximum, "f8"), (np.minimum, "i2")]
)
def test_exact_scatters(ufunc, dtype, size):
    args = (
        awkward(size, 2, dtype=dtype),
        slots(1000, 4001) * (size // 1000),
        awkward(4001, 2, dtype=dtype, seed=1),
    )
    with np.errstate(all="ignore"):
        want = at(ufunc)(*args)
    for got in results(at(ufunc), *args, uses="scatter"):
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_each_bin_of_a_float_sum_has_its_own_scale(dtype):
    info, i = np.finfo(dtype), slots(1500, 9000)
    powers = np.linspace(info.minexp - info.nmant, info.maxexp - 20, 1500).astype(int)
    v = np.ldexp(np.random.default_rng(0).lognormal(0, 3, 9000) * np.where(i % 2, -1, 1), powers[i]).astype(
        dtype
    )
    _, got = results(at(np.add), np.zeros(1500, dtype), i, v, uses="bitcast")
    want = np.array([math.fsum(v[i == each]) for each in range(1500)], dtype)
    np.testing.assert_array_max_ulp(got, want, 1)


@BOTH
@pytest.mark.parametrize(
    ("function", "most"),
    [
        (lambda x: np.sort(x), 18),
        (lambda x: np.argsort(x), 19),
        (lambda x: np.bincount(x.astype(int), x, 5000), 7),
    ],
)
def test_kernel_counts(function, most, limits):
    assert len(lower(function, floats(1 << 20), limits=limits).kernels) <= most
