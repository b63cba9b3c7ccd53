"""NumPy runs the loops that shaders can't make faster, and says so."""

import logging

import numpy as np
import pytest

import fusegl
from tests.live.helpers import assert_alike, jit_everything, jit_ordinarily

pytestmark = pytest.mark.filterwarnings("default")


def sweeps(p):
    for _ in range(40):
        p[1:-1] += 0.2 * (p[2:] + p[:-2] - 2 * p[1:-1]) * (1 - p[1:-1] * p[1:-1])
    return p.sum()


def until(p):
    for _ in range(20_000):
        p = p / 2 + 1
        if len(p) > 1000:
            break
    return p


def grid(size=200):
    return np.random.default_rng(0).random(size, np.float32)


@pytest.mark.parametrize(("function", "cause"), [(sweeps, "too little work"), (until, "can't be rolled")])
def test_it_is_said_once(function, cause, caplog):
    jitted = jit_ordinarily(function)
    with caplog.at_level(logging.INFO, "fusegl"):
        for size in 200, 200, 300:
            assert_alike(jitted(grid(size)), function(grid(size)), 0)
    assert sum(cause in each for each in caplog.messages) == 1
    explanation = jitted.explain(grid())
    assert not explanation.plans
    assert cause in explanation.breaks[0].reason
    assert explanation.breaks[0].line.file == __file__


@pytest.mark.parametrize("jit", [jit_everything, fusegl.jit])
def test_it_is_not_taken_if_shaders_are_asked_for(jit):
    explanation = jit(sweeps).explain(grid())
    assert explanation.plans
    assert not explanation.breaks


def test_it_is_not_taken_for_large_steps_or_arrays_on_the_device():
    assert not jit_ordinarily(sweeps).explain(grid(600_000)).breaks
    assert not jit_ordinarily(sweeps).explain(fusegl.to_device(grid())).breaks


def test_one_size_does_not_decide_for_another():
    jitted = jit_ordinarily(sweeps)
    assert not jitted.explain(grid()).plans
    assert jitted.explain(grid(600_000)).plans


def test_a_loop_of_many_shapes_compiles_no_shader():
    def eliminated(a):
        for k in range(len(a) - 1):
            a[k + 1 :, k] /= a[k, k]
            a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
        return a

    fusegl.get_device()
    matrix, before = grid((24, 24)) + np.eye(24, dtype=np.float32), fusegl.cache_info().programs
    assert_alike(jit_ordinarily(eliminated)(matrix.copy()), eliminated(matrix), 0)
    assert fusegl.cache_info().programs <= before


def test_a_short_loop_may_branch_where_it_must_be_one_plan():
    def highest(x):
        top = x[0]
        for each in x:
            if each > top:
                top = each
        return top

    assert_alike(fusegl.jit(highest, fullgraph=True)(grid(5)), highest(grid(5)))
