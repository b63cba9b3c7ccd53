"""NumPy makes the calls that shaders can't make faster, and says so."""

import logging
from functools import partial

import numpy as np
import pytest
from scipy import special

import fusegl
from fusegl.live.queued.queue import Queue
from tests.helpers import normal, ran_as_shaders, traces_of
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


def has_shaders(explanation):
    return any(not kernel.on_host for plan in explanation.plans for kernel in plan.kernels)


@pytest.mark.parametrize(("function", "cause"), [(sweeps, "as plain NumPy"), (until, "can't be rolled")])
def test_it_is_said_once(function, cause, caplog):
    jitted = jit_ordinarily(function)
    with caplog.at_level(logging.INFO, "fusegl"):
        for size in 200, 200, 300:
            assert_alike(jitted(grid(size)), function(grid(size)), 0)
    assert sum(cause in each for each in caplog.messages) == 1
    assert not has_shaders(jitted.explain(grid()))


def wave(x, scale=1.0):
    return np.exp(np.sin(x * scale) + 1) / (x * x + 1)


@pytest.mark.parametrize("fullgraph", [False, True])
def test_a_small_call_compiles_nothing_and_says_why(fullgraph, plans_run):
    jitted, x = jit_ordinarily(wave, fullgraph=fullgraph), grid(50)
    for _ in range(3):
        assert_alike(jitted(x), wave(x), 0)
    (variant,) = jitted._whole.variants.entries()
    assert not plans_run
    assert "compilation" not in vars(variant.compiled)
    explanation = jitted.explain(x)
    assert not explanation.breaks
    assert not has_shaders(explanation)
    assert "too little work to repay a dispatch" in str(explanation)
    assert str(explanation).splitlines()[2].startswith("No shader ran")


def test_its_plan_is_still_shown_and_that_changes_nothing(plans_run):
    jitted, x = jit_ordinarily(wave), grid(50)
    plan = jitted.lower(x)
    assert ran_as_shaders(plan)
    assert "runs undecorated" in str(plan)
    assert "run undecorated" in repr(plan.profile(x))
    jitted(x)
    assert not plans_run


@pytest.mark.parametrize("function", [np.sum, np.sort, lambda x: x @ x[0], lambda x: x + 1])
def test_one_tuned_pass_is_left_to_numpy_at_any_size(function):
    assert not has_shaders(jit_ordinarily(function).explain(grid((1000, 1000))))


@pytest.mark.parametrize("jit", [jit_everything, fusegl.jit])
def test_it_is_not_taken_if_shaders_are_asked_for(jit):
    explanation = jit(sweeps).explain(grid())
    assert has_shaders(explanation)
    assert not explanation.breaks


def test_it_is_not_taken_for_arrays_on_the_device_or_a_users_glsl():
    jitted, twice = jit_ordinarily(wave), fusegl.elementwise("x", "return 2.0 * x;")
    jitted(grid())
    assert type(jitted(fusegl.to_device(grid()))) is fusegl.Array
    assert has_shaders(jit_ordinarily(lambda x: twice(x) + 1).explain(grid()))


def test_one_size_does_not_decide_for_another():
    jitted = jit_ordinarily(sweeps)
    assert not has_shaders(jitted.explain(grid()))
    assert has_shaders(jitted.explain(grid(600_000)))


def test_a_captured_array_that_grows_gets_shaders(plans_run):
    table = grid(10)
    jitted = jit_ordinarily(lambda scale: wave(table, scale))
    for _ in range(3):
        jitted(2.0)
    table = grid(1 << 20)
    assert_alike(jitted(2.0), wave(table, 2.0))
    assert len(plans_run) == 1


def test_a_float_that_is_tested_stops_being_traced():
    def rates(t, state):
        return -state if t > 50 else state * t

    jitted, state = jit_ordinarily(rates), normal(20)
    traces = traces_of(jitted)
    for t in range(1000):
        assert_alike(jitted(t / 10, state), rates(t / 10, state), 0)
    assert len(traces) < 20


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


def test_a_trace_that_keeps_raising_is_soon_given_up():
    def fails(x):
        return (x * 2).reshape(7, -1)

    jitted = jit_ordinarily(fails)
    traces = traces_of(jitted)
    for _ in range(200):
        with pytest.raises(ValueError, match="reshape"):
            jitted(grid(10))
    assert len(traces) < 20


def test_ops_that_keep_leading_to_no_shader_stop_being_queued(monkeypatch):
    def halved(x):
        while x[0] > 1e-300:
            x = x * 0.5
        return x

    queued, add = [], Queue.add
    monkeypatch.setattr(Queue, "add", lambda *args: queued.append(1) or add(*args))
    x = np.ones(40_000)
    assert_alike(jit_ordinarily(halved)(x), halved(x), 0)
    assert 0 < len(queued) < 100


def test_scipys_softmax_is_one_plan():
    function, x = partial(special.softmax, axis=1), normal(5, 7)
    assert_alike(fusegl.jit(function, fullgraph=True)(x), function(x))


def test_nested_and_named_arguments_are_judged_by_their_sizes(plans_run):
    jitted = jit_ordinarily(lambda pair, scale=1.0: wave(pair["x"][0], scale))
    for size, plans in (10, 0), (1 << 20, 2), (10, 2):
        for _ in range(2):
            assert_alike(jitted({"x": [grid(size)]}, scale=2.0), wave(grid(size), 2.0))
        assert len(plans_run) == plans
