"""Reductions with few results, which a GPU does in chunks, or shares within a work group."""

from dataclasses import replace

import numpy as np
import pytest

import fusegl
from benchmarks.workloads import nbody
from tests.compiling import GPU_LIKE
from tests.helpers import ES_MINIMUM, assert_same, check, device_with, normal

slow = pytest.mark.slow


@pytest.fixture(
    params=[
        pytest.param(GPU_LIKE, id="gpu-like"),
        pytest.param(ES_MINIMUM, id="es-minimum", marks=slow),
        pytest.param(replace(GPU_LIKE, groups=33, group_size=8), id="small-groups", marks=slow),
    ]
)
def gpu(request):
    return device_with(request.param)


def whole(*shape, seed=0):
    """Their sums are exact in any order, so a term that is lost or taken twice shows."""
    return np.round(normal(*shape, seed=seed) * 3)


@pytest.mark.parametrize(
    "shape", [(1031, 257), (100_003, 3), pytest.param((40_001, 20), marks=slow), (333, 7)]
)
def test_column_sums_take_each_element_once(shape, gpu):
    check(lambda x: x.sum(0) + 0.0, whole(*shape), device=gpu)


@slow
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "u1", "i8", "bool"])
def test_every_kind_of_reduction_down_columns(dtype, gpu):
    def f(x):
        return x.max(0), x.min(0), x.argmax(0), x.any(0), x.all(0), (x > 0).sum(0), np.count_nonzero(x, 0)

    check(f, (abs(whole(1031, 257)) + np.arange(257) % 2).astype(dtype), device=gpu)


def test_nan_and_infinities_reach_the_result_from_any_chunk(gpu):
    x = whole(1031, 257) + 0.5
    x[0, 0], x[500, 1], x[-1, 2], x[3, 3], x[-1, 3] = np.nan, np.inf, np.nan, np.inf, -np.inf
    check(lambda x: (x.sum(0), x.max(0)), x, rtol=0, device=gpu)


@pytest.mark.parametrize(
    "shapes",
    [
        [(65, 1030), (1030, 70)],
        [(1030,), (1030, 301)],
        pytest.param([(3, 5, 2050), (2050, 21)], marks=slow),
        pytest.param([(8, 40_001), (40_001, 8)], marks=slow),
    ],
    ids=str,
)
def test_deep_matmuls(shapes, gpu):
    check(lambda a, b: a @ b + 0.5, whole(*shapes[0]), whole(*shapes[1], seed=1), device=gpu)


def test_all_pairs(gpu):
    check(nbody, normal(301, 3), abs(normal(301, seed=1)) / 300, rtol=1e-4, atol=1e-5, device=gpu)


@slow
def test_a_long_column_stays_accurate_and_is_the_same_each_time(gpu):
    x, f = np.full((200_000, 12), 0.1, np.float32), fusegl.jit(lambda x: x.sum(0), device=gpu)
    assert_same(f(x), np.float32(x.sum(0, np.float64)), rtol=5e-7)
    x = normal(200_000, 12)
    assert_same(f(x), f(x))


@slow
def test_in_a_loop_and_in_place(gpu):
    def f(x, w):
        x -= x.max(0)
        return fusegl.fori_loop(0, 3, lambda i, h: (h @ w) % 5, x[0] % 5)

    check(f, whole(600, 600), abs(whole(600, 600, seed=1)), rtol=0, device=gpu)


@slow
def test_many_lengths(gpu):
    f = fusegl.jit(lambda x: (x.sum(0), x.max(0)), device=gpu)
    for length in (2100, 2231, 2377, 2500, 2049, 3001):
        x = whole(length, 130)
        assert_same(f(x), (x.sum(0), x.max(0)), rtol=0)


def test_a_product_keeps_its_order(gpu):
    x = np.ones((1024, 257), np.float32)
    x[:4], x[-4:] = 1e30, 1e-30
    check(lambda x: x.prod(0), x, device=gpu)


@pytest.mark.parametrize("shape", [(100, 200), pytest.param((2000, 300), marks=slow)])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_sum_has_one_value_wherever_it_is_needed(shape, axis, gpu):
    def f(x):
        sums = x.sum(axis)
        return np.stack([sums - sums[i] for i in range(4)])

    assert not fusegl.jit(f, device=gpu)(normal(*shape)).diagonal().any()
