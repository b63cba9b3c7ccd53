"""What fragment shaders do in a way of their own. The `device` fixture runs many more tests on them."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

import fusegl
from fusegl import nn
from tests.compiling import FRAGMENT, validate_glsl
from tests.faulty import faulty_gpu
from tests.helpers import TINY_FRAGMENT, assert_same, check, device_with, normal

DIALECTS = {
    "400": FRAGMENT,
    "330": replace(TINY_FRAGMENT, glsl="330", float64=False),
    "es": replace(FRAGMENT, glsl="300 es", float64=False),
}
IDS = np.random.default_rng(0).integers(0, 700, 5000)


@pytest.fixture(params=["400", pytest.param("330", marks=pytest.mark.slow), "es"])
def run(request, tmp_path):
    """Checks a function in one dialect, and its shaders with glslang."""
    device = device_with(DIALECTS[request.param])

    def run(function, *args, **tolerances):
        check(function, *args, device=device, **tolerances)
        plan = fusegl.jit(function, device=device).lower(*args)
        programs = [kernel._program for kernel in plan.kernels]
        shaders = [shader for each in programs for shader in (each.shader, each.full_shader)]
        validate_glsl(
            {text for each in shaders for text in (each.source, each.vertex_source)},
            tmp_path,
        )
        return plan

    return run


def test_scatters_of_every_width(run):
    def function(ids, *arrays):
        for array in arrays:
            array[ids] = ids.astype(array.dtype)
            array[ids[0], ...] += 1

    run(function, IDS, *(np.zeros(701, dtype) for dtype in ("i1", "f2", "f4", "i8")))


def test_sorting_and_counting(run, monkeypatch):
    def function(ids):
        totals = np.zeros(700, np.int32)
        np.add.at(totals, ids, ids.astype(np.int32))
        return np.argsort(ids, kind="stable"), np.bincount(ids, minlength=700), totals

    run(function, IDS)
    monkeypatch.setattr("fusegl.ir.composites.scatter_reduce._WITHOUT_ATOMICS", 0)
    run(function, IDS[:999])


@pytest.mark.parametrize("row", [1, 8, 9000])
def test_slots_and_stacks(run, row):
    def function(rows):
        def step(state, i):
            state[i] = state[i - 1] + 1
            return state, (state[i] * 2, state[i] > 0)

        return fusegl.scan(step, rows, np.arange(9, dtype=np.int32))

    run(function, normal(9, row))


def test_on_the_cpu_nothing_touches_a_texture_that_is_still_being_drawn():
    """Mesa 22 would hand over stale data, but only now and then, so the calls are recorded."""
    calls = []

    def logged(name):
        return lambda gl, *args: (calls.append(name), getattr(gl, name)(*args))[1]

    def function(x, ids):
        y = x + 1
        old = y[::-1].copy()
        y[ids] = 0
        return y, old, x.sum()

    touches = "glReadPixels", "glTexSubImage2D", "glCopyTexSubImage2D"
    faults = {name: logged(name) for name in (*touches, "glDrawArrays", "glFinish")}
    with faulty_gpu(device_with(FRAGMENT)._driver.limits, **faults) as device:
        check(function, np.arange(701, dtype=np.int32), IDS, device=device)
    assert {"glReadPixels", "glDrawArrays"} <= set(calls)
    for before, after in pairwise(calls):
        assert not (before == "glDrawArrays" and after in touches and device.software)


def test_products_use_several_targets(run):
    def function(a, b, images, weights):
        return np.maximum(a @ b, 0), a @ b[:, :3], nn.conv2d(images, weights, padding=1)

    plan = run(
        function,
        normal(701, 600),
        normal(600, 37),
        normal(2, 17, 21, 23),
        normal(11, 17, 3, 3),
        rtol=1e-4,
        atol=1e-3,
    )
    assert max(len(kernel._group.writes) for kernel in plan.kernels) >= 4


def test_a_long_elementwise_loop_takes_few_draws(run):
    def function(x, n):
        return fusegl.fori_loop(
            0, 100_001, lambda i, s: (s[0] + i % 2, s[1] ^ (i & 1 > 0), s[2] + s[0] % 2), (x, n > 0, n)
        )

    device = device_with(FRAGMENT)
    x = np.arange(5, dtype=np.int32)
    assert "repeat 100001" not in str(fusegl.jit(function, device=device).lower(x, x))
    run(lambda x: fusegl.fori_loop(0, 70_001, lambda i, s: (s[0] + s[1], s[1] + i % 2), (x, np.int32(0))), x)


def test_rare_cases_and_failures(run):
    run(np.sin, np.float32([1, 2, 3e30, 4, 5]), rtol=1e-6)
    with pytest.raises(IndexError, match="out of bounds"):
        fusegl.jit(lambda x, ids: x[ids], device=device_with(FRAGMENT))(normal(699), IDS)


@pytest.mark.parametrize("dialect", ["400", "es"])
def test_a_users_loop_is_never_cut_silently(dialect):
    count = fusegl.elementwise(
        "n", "float sum = 0.0; for (int i = 0; i < int(n); i++) sum += 1.0; return sum;"
    )
    count, n = fusegl.jit(count, device=device_with(DIALECTS[dialect])), np.full(101, 15_000, np.float32)
    assert_same(count(n), n)
    if device_with(DIALECTS[dialect])._driver.limits.caps_loops:
        with pytest.raises(fusegl.LimitError, match="65,535 iterations"):
            count(n * 5)
    else:
        assert_same(count(n * 5), n * 5)
