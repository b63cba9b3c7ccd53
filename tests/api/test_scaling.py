"""The work to compile grows no faster than the program. These count it, and time nothing."""

import sys
import tracemalloc

import numpy as np
import pytest

import fusegl
from fusegl.fusion import cost
from fusegl.fusion.partition import Partition
from fusegl.trace.tape import Slot, Tape
from tests.compiling import TARGETS, floats, lower, traced

STEPS = {
    "reshape": lambda x, n: x.reshape(6, -1).T.reshape(-1),
    "reshape and add": lambda x, n: x.reshape(6, -1).T.reshape(-1) + 1,
    "roll": lambda x, n: np.roll(x.reshape(6, -1), 7).T.reshape(-1),
    "reflect": lambda x, n: np.pad(x, (2, 1), "reflect")[3:] + 1,
    "tile": lambda x, n: np.tile(x, 2)[3 : len(x) + 3] + 1,
    "append": lambda x, n: np.append(x, np.float32(n)),
    "prepend": lambda x, n: np.concatenate([x[:2] + n, x]),
    "shift": lambda x, n: np.sin(x[1:]) + n,
}


def repeated(step):
    def function(x, n):
        while n:  # which isn't rolled
            x, n = step(x, n), n - 1
        return x

    return function


def with_a_scalar_chain(x, n):
    t = x[0]
    while n:
        t = np.cos(t)
        x, n = x + t, n - 1
    return x


def data(length=420):
    return np.arange(length, dtype=np.float32)


def calls_made(function, *args):
    count = 0

    def profile(frame, event, arg):
        nonlocal count
        count += event == "call"

    sys.setprofile(profile)
    try:
        function(*args)
    finally:
        sys.setprofile(None)
    return count


@pytest.fixture
def partitions(monkeypatch):
    made, initialise = [], Partition.__init__
    monkeypatch.setattr(Partition, "__init__", lambda *args: made.append(initialise(*args)))
    return made


@pytest.mark.parametrize("name", ["reshape", "reshape and add", "roll", "reflect", "tile"])
def test_indices_stay_short(name):
    function = repeated(STEPS[name])
    sources = {kernel.source for kernel in lower(function, floats(420), 60).kernels}
    assert max(len(line) for source in sources for line in source.splitlines()) < 4000
    np.testing.assert_array_equal(fusegl.jit(function)(data(), 12), function(data(), 12))


def test_a_shuffled_range_stays_short():
    def function(x, n):
        return x + repeated(STEPS["reshape"])(np.arange(len(x), dtype=np.int32), n).astype(x.dtype)

    x = data(6000)
    np.testing.assert_array_equal(fusegl.jit(function)(x, 20), function(x, 20))


@pytest.mark.parametrize("name", ["append", "prepend", "shift"])
def test_a_chain_that_changes_its_shape_is_cut_in_one_go(name, partitions):
    assert len(lower(repeated(STEPS[name]), floats(600), 450).kernels) > 1
    assert len(partitions) <= 5


@pytest.mark.parametrize("target", TARGETS)
def test_a_chain_of_scalars_is_computed_about_once(target):
    kernels = lower(with_a_scalar_chain, floats(64), 200, limits=TARGETS[target]).kernels
    assert sum(node.applies("cos") for kernel in kernels for node in kernel._group.nodes) <= 400


@pytest.mark.parametrize(
    ("function", "steps"),
    [(repeated(STEPS["append"]), 400), (repeated(STEPS["shift"]), 70), (with_a_scalar_chain, 70)],
)
def test_a_chain_that_is_cut_gives_numpys_result(function, steps):
    compiled = fusegl.jit(function)
    assert len(compiled.lower(data(), steps).kernels) > 1
    np.testing.assert_allclose(compiled(data(), steps), function(data(), steps), rtol=1e-4)


def test_the_cones_of_a_chain_take_linear_memory():
    def peak(steps):
        graph = traced(repeated(lambda x, n: x + 1), floats(8), steps)
        tracemalloc.start()
        try:
            cost.work(graph, lambda *_: False)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(900) < 4 * peak(300)


def test_an_op_takes_few_calls():
    function = repeated(lambda x, n: x * 0.5 + n)
    lower(function, floats(4096), 2)
    assert calls_made(lower, function, floats(4096), 200) / 400 < 700


@pytest.mark.parametrize("join", [np.array, np.stack, np.hstack])
def test_small_items_share_kernels(join):
    def function(x):
        return join([x[i] * i for i in range(200)])

    compiled = fusegl.jit(function)
    assert len(compiled.lower(data()).kernels) <= 16
    np.testing.assert_array_equal(compiled(data()), function(data()))


def assigned(x, numbers):
    result = np.zeros(len(numbers), np.float32)
    result[:] = numbers
    return result + x


def changed(x, numbers):
    result = np.array(numbers, np.float32)
    result[3] = x
    return result


LISTS = {
    "array": lambda x, numbers: x * np.array(numbers, np.float32),
    "asarray": lambda x, numbers: x * np.asarray(numbers).astype(np.float32),
    "as ints": lambda x, numbers: np.array(numbers, np.int32) + x.astype(np.int32),
    "ufunc": lambda x, numbers: np.add(x, numbers).astype(np.float32),
    "nested": lambda x, numbers: x * np.array([numbers, [1, *numbers[1:]]], np.float32),
    "worked on": lambda x, numbers: x + np.array([each * 2 for each in numbers], np.float32),
    "returned": lambda x, numbers: np.array(numbers, np.float32),
    "assigned": assigned,
    "changed": changed,
}


@pytest.mark.filterwarnings("ignore::fusegl.PrecisionWarning")
@pytest.mark.parametrize("name", LISTS)
def test_a_list_of_floats_is_one_array(name):
    function, x = LISTS[name], np.float32(3)
    compiled = fusegl.jit(function)
    plans = set()
    for scale in (0.5, 1.25):
        numbers = [i * scale for i in range(500)]
        np.testing.assert_array_equal(compiled(x, numbers), function(x, numbers), strict=True)
        plans.add(compiled.lower(x, numbers))
    (plan,) = plans
    assert len(plan.graph) < 10
    assert "(list of floats)" in str(plan)


def test_python_can_still_decide_by_a_list_of_floats():
    def function(x, numbers):
        return x + 1 if np.array(numbers).sum() > 0 else x - 1

    compiled = fusegl.jit(function)
    for number in (1.0, -1.0):
        np.testing.assert_array_equal(compiled(data(), [number] * 50), function(data(), [number] * 50))


def test_a_ragged_list_of_floats_is_refused_as_numpy_does():
    with pytest.raises(ValueError, match="setting an array element with a sequence"):
        fusegl.jit(lambda x, numbers: x * np.array([numbers, numbers[1:]]))(data(), [1.0] * 50)


def test_a_running_sum_of_floats_pins_only_its_terms():
    tape, total = Tape([1.0] * 5000), Slot(0)
    for position in range(1, 4000):
        total = tape.record(float.__add__, total, Slot(position))
    assert not tape.is_pinned(total)
    assert tape.pin(total) == 4000
    assert tape.is_pinned(total)
    assert list(tape.pinned) == list(range(4000))
