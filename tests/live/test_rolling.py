"""Python's `for` loops are rolled, and give what NumPy gives."""

from contextlib import suppress

import numpy as np
import pytest

import fusegl
from fusegl.fusion.group import Repeat
from tests.cases import applications, loops
from tests.cases.rolling import ROLLED, SERIAL, UNROLLED, N, arguments
from tests.helpers import NO_DOUBLES, device_with, fuses_fully, has_doubles, ran_as_shaders
from tests.live.helpers import assert_alike, jit_ordinarily
from tests.live.interpreted import assert_same_effects, interpreted, rolled_loops, traced

QUICK = {"rotate_three", "triangle", "back_substitution", "appended_tuples", "rare_frames", "along_rows"}
QUICK |= {"branches", "iir_filter", "lorenz", "edit_distance", "narrow_tables", "narrower_result"}
QUICK |= {"equal_rows"}
# Without doubles these are unrolled, so that the host computes their Python floats and shaders the rest.
OVER_FLOATS = ["flag", "adam", "in_a_dict", "helpers"]


def quick_or_slow(names):
    return [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in names]


def is_in_shaders(plan):
    """Whether the host takes no part in its loops."""
    return not any(isinstance(region, Repeat) for region in plan._regions)


@pytest.mark.parametrize("name", ROLLED)
def test_the_trace(name):
    function, args = ROLLED[name], arguments(ROLLED[name])
    trace = traced(function, args)
    assert rolled_loops(trace.graph)
    assert len(trace.graph.nodes) < 10 * N
    assert not trace.doubt
    for optimized in (False, True):
        assert_same_effects(interpreted(trace, function, optimized=optimized), function, args)


@pytest.mark.parametrize("name", quick_or_slow(ROLLED))
def test_the_shaders(name):
    function, args = ROLLED[name], arguments(ROLLED[name])
    jitted = fusegl.jit(function)
    assert_same_effects(jitted, function, args)
    plan = jitted.lower(*args)
    assert bool(rolled_loops(plan._trace.graph)) == (has_doubles() or name not in OVER_FLOATS)
    if name in SERIAL and fuses_fully(None) and ran_as_shaders(plan):
        assert is_in_shaders(plan)


@pytest.mark.parametrize("name", OVER_FLOATS)
def test_without_float64_a_loop_over_python_floats_is_unrolled(name):
    function, args = ROLLED[name], arguments(ROLLED[name])
    jitted = fusegl.jit(function, device=device_with(NO_DOUBLES))
    assert_same_effects(jitted, function, args)
    assert ran_as_shaders(jitted.lower(*args))
    assert not rolled_loops(jitted.lower(*args)._trace.graph)


@pytest.mark.filterwarnings("ignore::fusegl.PrecisionWarning")
@pytest.mark.parametrize("name", ["histogram", "early_return", "math_functions"])
def test_without_float64_what_cannot_be_unrolled_stays_rolled(name):
    function, args = ROLLED[name], arguments(ROLLED[name])
    jitted = fusegl.jit(function, device=device_with(NO_DOUBLES))
    assert_same_effects(jitted, function, args)
    assert rolled_loops(jitted.lower(*args)._trace.graph)


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("jit", [fusegl.jit, jit_ordinarily], ids=["fullgraph", "default"])
@pytest.mark.parametrize("name", UNROLLED)
def test_what_cannot_be_rolled_is_right(name, jit):
    assert_same_effects(jit(UNROLLED[name]), UNROLLED[name], arguments(UNROLLED[name]))


@pytest.mark.parametrize("name", quick_or_slow(["iir_filter", "thomas", "histogram", "narrow_tables"]))
def test_more_iterations_than_a_shader_may_make(name):
    assert_same_effects(fusegl.jit(SERIAL[name]), SERIAL[name], arguments(SERIAL[name], 70_001))


@pytest.mark.parametrize(
    "name", quick_or_slow(["iir_filter", "thomas", "column_sweeps", "histogram", "swap_odd", "read_back"])
)
def test_every_class_of_device(name, device):
    assert_same_effects(fusegl.jit(ROLLED[name], device=device), ROLLED[name], arguments(ROLLED[name]))


def test_kernels_do_not_grow_with_the_rows():
    jitted = fusegl.jit(ROLLED["along_a_cube"])
    few, many = (jitted.lower(fusegl.Spec((n, 3, n), np.float32)) for n in (20, 200))
    assert len(many.kernels) <= len(few.kernels) < 6


def past_the_end(x, p):
    for i in range(N + 1):
        x[i] = p[0]


def outside_by_the_data(x, p):
    for i in range(N):
        x[p[i] * 6] = i


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("function", [past_the_end, outside_by_the_data])
def test_an_index_error(function):
    ours, theirs = arguments(function), arguments(function)
    for run, args in ((fusegl.jit(function), arguments(function)), (jit_ordinarily(function), ours)):
        with pytest.raises(IndexError, match="out of bounds"):
            run(*args)
    with suppress(IndexError):
        function(*theirs)
    assert_alike(ours, theirs)  # the writes before it have been made


def test_swapping_writes_nothing():
    def run(x, y):
        total = x * 0
        for _ in range(21):
            total = total + x
            x, y = y, x
        return total

    x, y = arguments(run)
    x.flags.writeable = y.flags.writeable = False
    assert_alike(fusegl.jit(run)(x, y), run(x, y))


SMALLER = {
    "heat_plate": lambda u, _: (u[:30, :31].copy(), 40),
    "driven_wave": lambda speed, _, dt: (speed[:160, :210].copy(), 41, dt),
    "phase_field": lambda phi: (phi[:50, :4, :5].copy(),),
    "smoothing": lambda x, alpha: (x[:1001], alpha),
    "pendulum": lambda push, dt: (push[:1001], dt),
    "shortest_paths": lambda distance: (distance[:30, :30].copy(),),
    "forward_substitution": lambda lower, b: (lower[:90, :90].copy(), b[:90]),
    "edit_distance": lambda a, b: (a[:30], b[:41]),
    "nested_sweeps": lambda p, source: (p[:9, :9].copy(), source[:9, :9].copy()),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", loops.CASES)
def test_loops_as_people_write_them(name):
    function, args = loops.CASES[name]()
    jitted, args = fusegl.jit(function), SMALLER[name](*args)
    assert_same_effects(jitted, function, args)
    assert rolled_loops(jitted.lower(*args)._trace.graph)


@pytest.mark.slow
@pytest.mark.parametrize("application", [applications.lattice_boltzmann, applications.viterbi_decoding])
def test_applications_get_whole_plans(application):
    def jit(function):
        jitted = fusegl.jit(function)

        def run(*args):
            assert rolled_loops(jitted.lower(*args)._trace.graph)
            return jitted(*args)

        return run

    assert_alike(application(jit), application(lambda function: function))
