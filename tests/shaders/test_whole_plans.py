"""Whole programs give the right answers, in little memory and within a device's limits."""

import tracemalloc

import numpy as np
import pytest

import fusegl
from benchmarks.programs import PROGRAMS
from fusegl import Spec
from fusegl.runtime.objects.memory import SharedMemory
from tests.cases.programs import heat_inplace
from tests.compiling import GPU_LIKE
from tests.helpers import TINY, TINY_GPU, assert_same, check, device_with, normal

CLASSES = pytest.mark.parametrize("limits", [None, GPU_LIKE], ids=["default", "gpu-like"])


def lower(function, *args, limits=None):
    specs = (Spec(arg, "float32") if isinstance(arg, tuple) else arg for arg in args)
    return fusegl.jit(function, device=device_with(limits)).lower(*specs)


@CLASSES
@pytest.mark.parametrize("name", PROGRAMS)
def test_workloads(name, limits):
    function, make, most = PROGRAMS[name]
    args = make()
    assert len(lower(function, *args, limits=limits).kernels) <= most
    for cut in (128, 131):
        small = [arg[(slice(cut),) * arg.ndim].copy() for arg in args]
        check(function, *small, rtol=1e-4, atol=1e-4, device=device_with(limits))


def jacobi(u, steps):
    v = u.copy()
    for _ in range(steps):
        v[1:-1, 1:-1] = 0.2 * (u[1:-1, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] + u[2:, 1:-1] + u[:-2, 1:-1])
        u, v = v, u
    return u


def diffuse(u, steps):
    for _ in range(steps):
        u[1:-1] += 0.1 * (u[2:] - 2 * u[1:-1] + u[:-2])


def periodic(u, steps):
    for _ in range(steps):
        u = 0.5 * u + 0.25 * (np.roll(u, 1, 0) + np.roll(u, -1, 1))
    return u


@pytest.mark.parametrize("function", [heat_inplace, jacobi, diffuse, periodic])
def test_1000_stencil_steps_share_a_few_shaders(function):
    plan = lower(function, (100, 100), 1000)
    assert len(plan.kernels) <= 1000
    assert len({kernel.source for kernel in plan.kernels}) <= 8
    check(function, normal(33, 35), 21, rtol=1e-5, atol=1e-6)


def test_a_recurrence_writes_its_rows_in_place():
    def f(x):
        out = np.zeros_like(x)
        for t in range(1, len(x)):
            out[t] = np.tanh(out[t - 1] * 0.9 + x[t])
        return out

    plan = lower(f, (100, 500))
    assert [size for _, shape in plan.fused.nodes(data="shape") if (size := np.prod(shape)) > 500] == [50_000]
    assert len({kernel.source for kernel in plan.kernels}) <= 4 + fusegl.get_device()._driver.limits.is_es
    check(f, normal(100, 500), rtol=1e-5, atol=1e-6)


def peak_memory(call):
    call()
    fusegl.get_device()._driver.memory.pool.idle.clear()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("resident", [False, True])
def test_a_small_update_of_an_argument_costs_the_part(resident):
    def f(x, i):
        x[5:9] = 1
        x[-1] += np.sin(x[6] - 1) + 1
        x[i] += 2

    x, want, i = np.zeros(1 << 22, np.float32), np.zeros(1 << 22, np.float32), np.array([3, 5, -2])
    x = fusegl.to_device(x) if resident else x
    jitted = fusegl.jit(f)
    assert max(np.prod(shape) for _, shape in jitted.lower(x, i).fused.nodes(data="shape")) <= 9
    peak = peak_memory(lambda: (jitted(x, i), f(want, i)))
    assert peak < 1 << 20 or not isinstance(fusegl.get_device()._driver.memory, SharedMemory)
    with pytest.raises(IndexError):
        jitted(x, np.array([0, 1 << 22, 1]))
    assert_same(np.asarray(x), want)


def test_an_update_in_place_spares_whoever_needs_the_old_values():
    def f(x, y):
        old, other = x.copy(), y.copy()
        x[:3] = 7
        between = x.copy()
        x[3:5] = 8
        for k in range(12):
            other[k] = old[k] + y[k]
        return old * 2, between, other

    check(f, normal(50_000), normal(50_000, seed=1))


def test_intermediates_share_buffers():
    x = normal(512, 512)
    jitted = fusegl.jit(jacobi)
    assert peak_memory(lambda: jitted(x, 50)) < 6 * x.nbytes


@CLASSES
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x: x.sum(1), [(40, 70_001)]),
        (lambda x: x.sum(0), [(70_001, 40)]),
        (lambda x: x - x.max(1, keepdims=True) + x.sum(1, keepdims=True), [(33, 32_000)]),
        (lambda x: sum((x + k).sum(1) for k in range(12)), [(33, 32_000)]),
        (lambda x: x.max(2).sum(1), [(33, 700, 400)]),
        (lambda x: np.gcd(x.astype(int) * 832_040, 1_346_269).sum(1), [(33, 20_000)]),
        (lambda x: x * 1e30 % 7 + x.min(1, keepdims=True), [(33, 20_000)]),
        (lambda x, w: x @ w, [(65, 40_001), (40_001, 67)]),
    ],
)
def test_no_loop_outruns_the_cap(function, shapes, limits):
    args = [np.random.default_rng(0).integers(1, 4, shape).astype(np.float32) for shape in shapes]
    check(function, *args, device=device_with(limits))


@CLASSES
@pytest.mark.parametrize("length", [1000, 30_000, 5_000_001])
def test_a_sum_is_accurate_and_the_same_on_every_run(length, limits):
    x = np.full(length, 0.3, np.float32)
    total = fusegl.jit(np.sum, device=device_with(limits))
    assert abs(total(x) / x.sum(dtype=np.float64) - 1) <= 2 * np.finfo(np.float32).eps
    noise = normal(length)
    assert len({total(noise) for _ in range(5)}) == 1
    for special in (np.inf, np.nan):
        x[length // 2] = special
        assert_same(total(x), x.sum())


def test_a_matmul_through_shared_memory():
    f = lambda a, b: (a @ b, a @ a.mT)
    check(f, normal(2, 65, 50), normal(50, 130), rtol=1e-5, atol=1e-5, device=device_with(GPU_LIKE))


def test_arrays_larger_than_a_binding_are_done_in_parts():
    def f(x, i):
        y = x[1:, 2:] - x[:-1, :-2]
        y[i] = 5
        return y, x.sum(1), x[::-1] > 0

    check(f, np.round(normal(700, 203) * 9), np.array([0, 350, 698]), rtol=0, device=device_with(TINY))


def test_a_gpu_reads_through_textures_what_a_block_cannot_hold():
    f = lambda x, i: (x.sum(0), x[i])
    check(f, np.round(normal(200, 203)), np.array([199, 0]), rtol=0, device=device_with(TINY_GPU))


@pytest.mark.slow
def test_64m_elements_through_views_and_reductions():
    def f(x, i):
        y = x.T[::-1].copy()
        y[i] = -1
        return y, x.sum(0), x.max(), x.reshape(2, -1)[:, 1:] + 1

    x = np.resize(np.arange(251, dtype=np.float32), (8192, 8200))
    check(f, x, np.array([0, 8199]))


@pytest.mark.parametrize("limits", [GPU_LIKE, TINY], ids=["blocks", "textures"])
def test_barriers(limits, monkeypatch):
    """llvmpipe hides a missing one, so the calls are recorded: each use of a written buffer needs its bit."""
    device = device_with(limits)
    gl, state = device._driver.gl, device._driver.state
    owed, seen = set(), set()  # the bits that haven't followed the last dispatch; the kinds of use

    def record(holder, name, before):
        real = getattr(holder, name)
        monkeypatch.setattr(holder, name, lambda *args: (before(*args), real(*args))[1])

    def use(bit):
        def check_bit(*args):
            seen.add(bit)
            assert bit not in owed

        return check_bit

    fetch, block, copy = (
        gl.GL_TEXTURE_FETCH_BARRIER_BIT,
        gl.GL_SHADER_STORAGE_BARRIER_BIT,
        gl.GL_BUFFER_UPDATE_BARRIER_BIT,
    )
    record(gl, "glDispatchCompute", lambda *args: owed.update((fetch, block, copy)))
    record(gl, "glMemoryBarrier", lambda bits: owed.difference_update([bit for bit in owed if bit & bits]))
    record(state, "texture", use(fetch))
    record(state, "block", use(block))
    for name in ("glBufferSubData", "glCopyBufferSubData"):
        record(gl, name, use(copy))

    def f(x, i):
        y = np.cumsum(x)
        old = y.copy()
        np.add.at(y, i, 1)
        return old, np.sort(y)

    check(f, np.arange(600, dtype=np.int32) % 7, np.array([1, 1, 5]), device=device)
    assert seen == {block, copy, *[fetch] * device._driver.limits.texture_reads}
    assert not owed


def test_a_tile_spans_no_rows_that_are_a_binding_apart():
    def relaxed(u):
        for _ in range(16):
            u[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
        return u

    check(lambda x: x[:, 1:] + 1, normal(2, 20_000), device=device_with(TINY))
    check(relaxed, normal(32, 2400), rtol=1e-5, atol=1e-6, device=device_with(TINY))


def test_a_64_bit_product_with_a_constant_one():
    def f(a):
        b = a + 3
        return b + np.ones_like(a) * b, a.copy()

    check(f, np.ones(1, bool), device=device_with(GPU_LIKE))
