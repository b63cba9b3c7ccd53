"""What a call is, whole or live, and what its caller can see of it."""

import collections
import dataclasses
import enum
import functools
import gc
import itertools
import logging
import math
import operator
import threading
import warnings
import weakref

import numpy as np
import pytest

import fusegl
from benchmarks.programs import jacobi
from tests.helpers import assert_same, check, normal, run_python, traces_of
from tests.live.helpers import jit_everything, jit_ordinarily

pytestmark = pytest.mark.filterwarnings("default::RuntimeWarning")
X, LARGE = normal(4, 6), normal(1000, 1000)


def branching(x):
    y = np.exp(x * 0.5) + 1
    if y.max() > 0:
        y = np.sin(np.sqrt(y) * 2 - x)
    return y


def test_a_branch_on_values_runs_as_two_plans(plans_run, shaders_pay):
    assert_same(jit_ordinarily(branching)(LARGE), branching(LARGE), 1e-5, 1e-5)
    assert len(plans_run) == 2
    with pytest.raises(fusegl.TraceError, match="branch"):
        fusegl.jit(branching, fullgraph=True)(LARGE)
    with pytest.raises(fusegl.TraceError, match="branch"):
        jit_ordinarily(branching).lower(LARGE)


def test_small_stretches_stay_on_the_host_unless_asked(plans_run):
    assert_same(jit_ordinarily(branching)(X), branching(X))
    assert not plans_run
    assert_same(jit_everything(branching)(X), branching(X), 1e-5, 1e-5)
    assert len(plans_run) == 2


@pytest.mark.parametrize(("strict", "expected"), [("1", "TraceError"), ("0", "ran"), ("", "ran")])
def test_strict_mode_changes_the_defaults(strict, expected, monkeypatch):
    monkeypatch.setenv("FUSEGL_STRICT", strict)
    try:
        outcome = fusegl.jit(branching)(X).size and "ran"
    except fusegl.TraceError:
        outcome = "TraceError"
    assert outcome == expected


def test_a_solver_compiles_nothing_after_its_second_iteration(caplog, plans_run):
    u, jitted = LARGE.copy(), jit_ordinarily(jacobi)
    jitted(u, 0.0, 2)
    caplog.set_level(logging.DEBUG, "fusegl")
    assert_same(jitted(u, 1e-9, 9), jacobi(u, 1e-9, 9), 1e-5, 1e-5)
    assert len(plans_run) == 11
    assert not any(message.startswith("compiling") for message in caplog.messages)


def test_a_long_loop_is_live_and_its_stretches_share_a_plan(plans_run):
    def diffuse(x):
        step = 0
        while step < 1500:  # a `for` loop would be rolled
            x, step = x * 0.5 + 1, step + 1
        return x

    assert_same(jit_everything(diffuse)(X), diffuse(X), 1e-6)
    assert len(set(plans_run)) <= 2 < len(plans_run)


def test_calls_that_keep_needing_traces_become_live():
    jitted = jit_ordinarily(lambda x, n: x + n)
    traces = traces_of(jitted)
    for n in range(200):
        assert_same(jitted(X, n), X + n)
    assert len(traces) < 15
    jitted(X, 999), jitted(X, 999)
    assert jitted.explain(X, 999).breaks == []  # until one kind of call comes again


def test_a_failed_check_raises_in_its_turn():
    def f(x, i):
        x += 1
        try:
            return x[i]
        except IndexError:
            x += 1
            return x.ravel()[i * 9]

    for index, added in ((1, 1), (5, 2)):
        x = X.copy()
        try:
            assert_same(jit_everything(f)(x, np.array([index])), (X + 1)[[1]])
        except IndexError:
            assert index == 5
        assert_same(x, X + 1 + (added - 1))


@pytest.mark.parametrize("size", [3, 100_000])
def test_a_captured_array_counts_at_each_call_and_is_traced_at_most_twice(size):
    weights = normal(size)
    jitted = fusegl.jit(lambda x: x * weights)
    traces = traces_of(jitted)
    for step in range(4):
        weights[-1] = step
        assert_same(jitted(np.float32(2)), 2 * weights)
    assert len(traces) == (2 if size == 3 else 1)


def test_a_large_captured_mask_can_give_a_shape():
    mask = normal(40_000) > 0
    jitted = fusegl.jit(lambda x: x[mask] + 1)
    for _ in range(2):
        assert_same(jitted(normal(40_000)), normal(40_000)[mask] + 1)
        mask[:50] = ~mask[:50]


def test_a_captured_device_array_counts_at_each_call():
    table = fusegl.to_device(X)
    jitted, bump = fusegl.jit(lambda x: x + table), fusegl.jit(lambda x: np.add(x, 1, out=x))
    jitted(X), bump(table)
    assert_same(jitted(X), X + (X + 1))


VIEWS = [
    lambda x: x,
    lambda x: x[1:, ::-2].T,
    lambda x: (x[0], x[:, 1], x[None]),
    lambda x: (y := x + 1, y[0], y.T),
    lambda x: ((y := x + 1)[1:], y[:-1]),
    lambda x: np.broadcast_to(x, (2, *x.shape)),
    lambda x: (X, X[1]),
]


@pytest.mark.parametrize("function", VIEWS)
@pytest.mark.parametrize(
    "make", [lambda x: x[:4, :6].copy(), lambda x: x[:8:2, 5::-1], lambda x: x[:6, :4].T]
)
def test_results_share_memory_as_numpys_do(function, make):
    def sharing(f):
        x = make(LARGE)
        result = f(x)
        arrays = [x, X, *(result if type(result) is tuple else [result])]
        return result, [(a is b, np.shares_memory(a, b), a.flags.writeable) for a in arrays for b in arrays]

    assert_same(sharing(fusegl.jit(function)), sharing(function))


@dataclasses.dataclass(slots=True)
class Layer:
    weight: np.ndarray
    slope: float = 0.1
    tags: list = dataclasses.field(default_factory=list)


def test_dataclasses_are_traced_through():
    jitted = fusegl.jit(lambda layer, x: Layer(np.maximum(x * layer.weight, layer.slope), 2 * layer.slope))
    traces = traces_of(jitted)
    for slope in (0.1, 0.2):
        got = jitted(Layer(X + slope, slope), X)
        assert_same((got.weight, got.slope, got.tags), (np.maximum(X * (X + slope), slope), 2 * slope, []))
    assert len(traces) == 1


def test_a_container_that_is_handed_back_is_the_callers_own():
    layer, settings = Layer(X), {"gain": 2}
    back = fusegl.jit(lambda layer, x: (layer, layer.tags, settings, x + 1))(layer, X)
    assert [a is b for a, b in zip(back, (layer, layer.tags, settings), strict=False)] == [True] * 3


def test_a_dataclass_that_is_changed_goes_live():
    def step(layer):
        layer.weight = layer.weight * 2

    layer = Layer(X)
    jit_everything(step)(layer)
    assert_same(layer.weight, X * 2)


def test_a_side_effect_in_a_loops_body_happens_at_each_iteration(plans_run):
    seen = []

    def f(x):
        return fusegl.fori_loop(0, 3, lambda i, x: seen.append(i) or x * 2 + 1, x)

    assert_same(jit_everything(f)(X), (((X * 2 + 1) * 2 + 1) * 2 + 1))
    assert seen == [0, 1, 2]
    assert plans_run


def test_nothing_runs_twice(capsys):
    def f(x, rate):
        print(rate, x.sum() > -99)
        return x + None

    with pytest.raises(TypeError):
        jit_everything(f)(X, 0.5)
    assert capsys.readouterr().out == "0.5 True\n"


def test_a_warning_that_is_an_error_is_raised():
    jitted = jit_everything(lambda x: 1 / (x * 0))
    assert np.isinf(jitted(X)).all()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        with pytest.raises(RuntimeWarning, match="divide by zero"):
            jitted(X)
    with np.errstate(all="raise"), pytest.raises(fusegl.TraceError, match="errstate"):
        fusegl.jit(np.sqrt)(X)


def test_tracing_leaves_captured_arrays_writable_for_other_threads():
    table, is_writable, done = normal(9), [], threading.Event()

    def watch():
        while not done.wait(0.001):
            is_writable.append(table.flags.writeable)

    thread = threading.Thread(target=watch)
    thread.start()
    fusegl.jit(lambda x: sum(x * table[i % 9] for i in range(300))).lower(X)
    done.set()
    thread.join()
    assert set(is_writable) == {True}


@pytest.mark.parametrize("x", [np.linspace(-2, 2, 9), np.linspace(-2, 2, 9, dtype=np.float32).reshape(3, 3)])
def test_piecewise(x):
    check(lambda x: np.piecewise(x, [x < 0, x > 1], [np.negative, 7, lambda v: v * v]), x, kernels=1)
    check(lambda x: np.piecewise(x.ravel(), x.ravel() < 0, [lambda v, k: v + k], 3), x, kernels=1)


def test_vectorize_raises_where_pythons_floats_do():
    function = np.vectorize(lambda a, b: 1 / (a - b))
    x = np.arange(1.0, 5)
    check(lambda x: function(x[:, None], -x) + function(x, 0.5), x, rtol=1e-12)
    with pytest.raises(ZeroDivisionError):
        jit_everything(lambda x: function(x, 2.0))(x)


def test_a_function_with_no_source_gets_a_whole_plan_or_runs_plain():
    scope = {"np": np, "settings": {"gain": 2}, "log": []}
    exec("def f(x): return np.float32(np.exp(x)) * settings['gain']", scope)
    exec("def g(x):\n    log.append(x.sum())\n    return x", scope)
    jitted = fusegl.jit(scope["f"])
    for scope["settings"]["gain"] in (2, 3):
        assert_same(jitted(X), scope["f"](X), 1e-6)
    jit_everything(scope["g"])(X)
    assert scope["log"] == [X.sum()]


def test_a_command_line_script_is_live_too():
    printed = run_python("""
        import numpy as np, fusegl
        f = fusegl.jit(lambda x: x + 1 if (x * 2).sum() > 0 else x, fullgraph=False, host_calls=False)
        print("plans:", len(f.explain(np.ones(3, np.float32)).plans))
    """)
    assert "plans: 2" in printed


@dataclasses.dataclass(eq=False)
class Config:
    gain: int = 2


DEFAULT, DEFAULTS = Config(), {"gain": 2}


@pytest.mark.parametrize(
    "is_default",
    [
        lambda config, options: config is DEFAULT,
        lambda config, options: config == DEFAULT,
        lambda config, options: config in [DEFAULT],
        lambda config, options: {DEFAULT: True}.get(config, False),
        lambda config, options: options is DEFAULTS,
    ],
)
def test_an_arguments_identity_counts(is_default):
    jitted = jit_everything(lambda x, *args: x + is_default(*args))
    assert_same(jitted(X, DEFAULT, DEFAULTS), X + 1)
    assert_same(jitted(X, Config(), {"gain": 2}), X + 0)


def test_an_enums_own_attribute_is_guarded():
    member = enum.Enum("Unit", "metre").metre
    jitted = fusegl.jit(lambda x, unit: x * unit.scale)
    for member.scale in (2, 3):
        assert_same(jitted(X, member), X * member.scale)


def test_pythons_own_helpers_are_traced():
    def f(x):
        rows = dict.fromkeys("ab", x) | {"c": X}
        pairs = itertools.chain.from_iterable(sorted(rows.items(), key=operator.itemgetter(0)))
        arrays = list(filter(lambda each: isinstance(each, np.ndarray), pairs))
        return functools.reduce(operator.mul, itertools.accumulate(map(abs, arrays))), math.prod(x.shape)

    check(f, X, rtol=1e-5, kernels=1)


@pytest.mark.parametrize("base", [lambda a: a, lambda a: a[::-1, 1:], lambda a: a.T])
def test_a_returned_view_of_a_device_array_writes_through(base):
    array, host = fusegl.to_device(X), X.copy()
    crop = lambda a: (a[1:, :2].T, a.reshape(-1))
    for view, expected in zip(jit_everything(crop)(base(array)), crop(base(host)), strict=True):
        assert_same(np.asarray(view), expected)
        view[1] = expected[1] = 7
    assert_same(np.asarray(array), host)


def test_a_vector_that_crosses_its_source_is_assigned_as_numpy_does():
    def f(a):
        a[1] = a[:, 2]
        np.copyto(a[:, 3], a[0])

    check(f, np.arange(16).reshape(4, 4), fullgraph=False)


def test_a_live_call_keeps_no_argument_alive():
    gc.disable()
    try:
        jit_everything(branching)(x := X.copy())
        alive, x = weakref.ref(x), None
        assert alive() is None
    finally:
        gc.enable()


def test_a_complex_constant_can_be_changed_on_the_way():
    def f(x):
        phases = 1j * np.arange(6)
        phases[1:] *= 2
        phases.imag[0] = 3
        return x * np.abs(phases)

    check(f, X, rtol=1e-6, kernels=1)


@pytest.mark.parametrize(
    "function", [lambda x: np.asfortranarray(x * 2), lambda x: (x * 2).T, lambda x: x.copy(order="F")]
)
def test_a_result_keeps_the_order_that_was_asked_for(function):
    assert check(function, X, kernels=1).strides == function(X).strides
    assert_same(np.asarray(fusegl.jit(function)(fusegl.to_device(X))), function(X))


def test_named_tuples_indices_and_polynomials_are_traced():
    point, line = collections.namedtuple("Point", "x y")(1, 2), np.poly1d([2, 1])

    def f(x):
        total = sum(x[index] for index in np.ndindex(2, 2))
        return total * point._replace(x=3)._asdict()["x"] + line(x)

    check(f, X, rtol=1e-5, atol=1e-5)


def test_a_comparison_of_whole_arrays_gives_pythons_bool():
    check(lambda x: (np.allclose(x, x + 1), np.array_equal(x, +x), np.array_equiv(x, x[0])), X)
