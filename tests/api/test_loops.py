"""scan, fori_loop and while_loop give what the plain loops give."""

import signal
import time
import tracemalloc
from typing import NamedTuple

import numpy as np
import pytest

import fusegl
from benchmarks import networks
from fusegl import fori_loop, nn, scan, while_loop
from fusegl.runtime.run.call import CLEAR_STATUS
from tests.compiling import FRAGMENT, GPU_LIKE
from tests.helpers import TINY, TINY_GPU, assert_same, check, device_with, flushes, normal
from tests.precision import FLOATS

X, ROWS = normal(7, 9), normal(11, 7, 9, seed=1)
W = normal(9, 9, seed=2) / 4


class Particle(NamedTuple):
    position: np.ndarray
    speed: np.ndarray


def mandelbrot(re, im, steps=30):
    def step(_, state):
        x, y, count = state
        inside = x * x + y * y <= 4
        return np.where(inside, x * x - y * y + re, x), np.where(inside, 2 * x * y + im, y), count + inside

    return fori_loop(0, steps, step, (np.zeros_like(re), np.zeros_like(im), np.zeros(re.shape, np.int32)))[2]


def moving_average(xs, rate):
    return scan(lambda mean, x: (mean + rate * (x - mean),) * 2, xs[0], xs)


def nested_state(x):
    def step(i, state):
        particle = state["particle"]
        speed = particle.speed - 0.1 * particle.position
        return {
            "t": state["t"] + 0.1,
            "particle": Particle(particle.position + 0.1 * speed, speed),
            "no": None,
        }

    return fori_loop(0, 9, step, {"t": 0.0, "particle": Particle(x, x * 0), "no": None})


def rnn(h, xs, w):
    def step(state, x):
        h, w = state
        h = np.tanh(h @ w + x)
        return (h, w), {"h": h, "top": h.argmax(-1), "hot": h > 0, "one": 1}

    return scan(step, (h, w), xs)


def fill(x):
    def step(i, rows):
        rows[i] = rows[i - 1] * 0.5 + x[i]
        rows[i, i] = -1
        return rows

    return fori_loop(1, len(x), step, x)


def write_outside(x):
    out, total = np.zeros_like(x), np.zeros(9, np.float32)

    def step(i, scale):
        out[:, i] = x[:, -1 - i] * scale
        total[:] += x[i % 7]
        x[0, 0] += 1
        return scale * 2

    return fori_loop(0, 9, step, 1), out, total


def triangle(x):
    def row(i, out):
        out[i] = fori_loop(0, i, lambda j, total: total + x[i, j], 0.0)
        return out

    return fori_loop(0, 7, row, np.ones(7, np.float32))


def scan_in_scan(xs):
    return scan(
        lambda carry, rows: scan(lambda c, x: (c * 0.5 + x, c), carry, rows), np.zeros(9, np.float32), xs
    )


def insertion_sort(a):
    def insert(i, a):
        def shift(state):
            j, a = state
            a[j - 1], a[j] = a[j], a[j - 1]
            return j - 1, a

        return while_loop(lambda s: (s[0] > 0) & (s[1][s[0] - 1] > s[1][s[0]]), shift, (i, a))[1]

    return fori_loop(1, len(a), insert, a)


def newton(a):
    def step(state):
        root, count = state
        return (root + a / root) / 2, count + 1

    return while_loop(lambda state: np.abs(state[0] ** 2 - a).max() > 1e-3, step, (a + 1, 0))


def collatz(n):
    def step(state):
        n, steps = state
        return np.where(n % 2, 3 * n + 1, n // 2), steps + 1

    return while_loop(lambda state: state[0] != 1, step, (n, np.int16(0)))


def swap_and_patch(x):
    def step(i, state):
        a, b, _ = state
        a[i] += 1
        return b, a, a

    return fori_loop(0, 5, step, (x, x, x))


def windows(x):
    def step(i, out):
        out[2 * i : 2 * (i + 1)] = x[i : i + 2, i + 1 : i + 6 : 2].sum(1) + x[[0, 3], i : i + 1][:, 0]
        return out

    return fori_loop(0, 4, step, np.zeros(9, np.float32))


def python_numbers(x):
    def step(i, state):
        x, a, b = state
        scale = (i < 3) * 0.5 + 0.9**i / (i + 1) - (-i) // 3 % 2 + ((i & 1) << 2)
        return x * np.float32(0.1) * scale + i * i, b, a + b

    return fori_loop(0, 40, step, (x, 0, 1))


def two_loops(x, y):
    x = fori_loop(0, 5, lambda i, x: x * 0.5 + i, x) + 1
    return fori_loop(0, 6, lambda i, y: y * 0.5 + x, y) * 2


def around_reductions(x):
    y = fori_loop(0, 4, lambda i, y: y * 0.5 + x.max(-1, keepdims=True), x / x.sum(0))
    return y - y.mean(-1, keepdims=True), y.T


def mixed_shapes(x):
    def step(state, row):
        column, grid = state
        return (column + 1, grid * 0.5 + column * row[None, :]), row[:, None] * 2

    return scan(step, (x[:, :1], x), x)


def stencil(u):
    def step(_, u):
        u[1:-1] = (u[:-2] + u[2:]) / 2
        u[0] = 1
        return u

    return fori_loop(0, 6, step, u)


# The function, its arguments, and its kernels where the count is the point.
CASES = {
    "mandelbrot": (mandelbrot, (X, X[::-1]), 1),
    "moving_average": (moving_average, (ROWS, 0.3), 1),
    "scalar_filter": (moving_average, (X[0].astype(float), 0.3), None),
    "growing_slice": (lambda x: fori_loop(0, 3, lambda i, c: c + x[:i].sum(), x), (X,), None),
    "bytes": (lambda x: scan(lambda c, x: (c + x, c ^ x), x[0], x), ((X * 99).astype(np.int8),), 1),
    "nested_state": (nested_state, (X,), 2),
    "rnn": (rnn, (X, ROWS, W), None),
    "fill": (fill, (X,), None),
    "write_outside": (write_outside, (X,), None),
    "triangle": (triangle, (X,), None),
    "scan_in_scan": (scan_in_scan, (ROWS,), None),
    "loop_in_loop": (lambda x: fori_loop(0, 3, lambda i, x: fori_loop(0, 4, lambda j, y: y / 2 + i * j + x, x), x), (X,), 1),
    "insertion_sort": (insertion_sort, (X[0],), None),
    "newton": (newton, (np.abs(X),), None),
    "collatz": (collatz, (np.int64(27),), 1),
    "swap_and_patch": (swap_and_patch, (X,), None),
    "windows": (windows, (X,), None),
    "python_numbers": (python_numbers, (X,), None),
    "index_in_calls": (lambda x: fori_loop(0, 5, lambda i, x: np.roll(x, i) * 2**-i + nn.one_hot(i, 9) + np.append(x, [i])[-1].astype("f"), x), (X,), None),
    "carried_slices": (lambda x, ks: scan(lambda j, k: (j + 2, x[k : k + 2, j : j + 3]), 0, ks), (X, np.array([5, 0, 2])), None),
    "weak_output": (lambda x: (scan(lambda c, e: (c + e, c), 0.1, x[0]), scan(lambda c, e: (c + e, c), 0, range(4))), (X,), None),
    "first_element": (lambda x: fori_loop(0, 3, lambda i, x: x + x[:1, :1], x), (X,), None),
    "two_loops": (two_loops, (X, X), 1),
    "around_reductions": (around_reductions, (normal(30, 40) + 9,), None),
    "mixed_shapes": (mixed_shapes, (X,), None),
    "stencil": (stencil, (normal(70, 70),), None),
    "huge_angles": (lambda x: fori_loop(0, 2, lambda i, y: np.sin(y @ np.eye(9, dtype="f") + x), x * 0), (X * 1e8,), None),
    "only_length": (lambda x: scan(lambda c, _: (c * 2, (c, x)), x, length=3), (X,), None),
    "unchanged": (lambda x: fori_loop(0, 3, lambda i, s: (s[0], np.ones_like(x), 2.5), (x, x, 1)), (X,), None),
    "one_pass": (lambda x: scan(lambda c, r: (c + r @ W, c), x, x[None]), (X,), None),
    "no_passes": (lambda x: (scan(lambda c, r: (c + r, c[0]), x, ROWS[:0]), fori_loop(3, 1, None, x)), (X,), None),
    "empty_rows": (lambda x: scan(lambda c, r: ((c[0] + r, c[1] + 1), r), (x[0, :0], x), x[:, :0]), (X,), None),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_against_the_plain_loop(name, device):
    function, args, kernels = CASES[name]
    check(function, *args, rtol=1e-4, atol=1e-5, kernels=kernels, device=device)


@pytest.mark.parametrize("name", ["moving_average", "rnn", "fill", "triangle", "newton", "collatz"])
def test_unfused(name):
    function, args, _ = CASES[name]
    check(function, *args, rtol=1e-4, atol=1e-5, fuse=False)


def test_a_scalar_filter_runs_inside_one_shader():
    function, (x, weight), _ = CASES["scalar_filter"]
    regions = fusegl.jit(function).lower(x.astype(np.float32), weight)._regions
    assert [region.iterates for region in regions].count(True) == 1


def test_the_plain_loops_are_the_obvious_ones():
    assert fori_loop(2, 5, lambda i, total: total + i, 0) == 9
    assert while_loop(lambda n: n < 100, lambda n: n * 3, 1) == 243
    assert_same(scan(lambda c, x: (c + x, c + x), 0, np.arange(5)), (np.int64(10), np.cumsum(np.arange(5))))
    before = X.copy()
    assert_same(insertion_sort(X[0]), np.sort(X[0]))
    assert_same(X, before)


def test_traced_bounds_compile_once(device):
    for function in (
        lambda x, lo, hi: fori_loop(lo, hi, lambda i, x: x * 0.5 + i, x),
        lambda x, lo, hi: fori_loop(lo, hi, lambda i, x: x @ W + x[i], x),
    ):
        jitted = fusegl.jit(function, device=device)
        calls = [(X, np.int32(lo), np.int64(hi)) for lo, hi in [(0, 5), (-3, 2), (4, 4), (5, 1)]]
        for args in calls:
            assert_same(jitted(*args), function(*args), 1e-5, 1e-5)
        assert len({jitted.lower(*args) for args in calls}) == 1


def test_a_body_is_traced_once_whatever_the_count():
    def power(x, n):
        return fori_loop(0, n, lambda i, x: x @ W, x)

    short, long = (fusegl.jit(power).lower(X, n) for n in (2, 10**9))
    assert len(short.graph) == len(long.graph) < 20
    assert [kernel.source for kernel in short.kernels] == [kernel.source for kernel in long.kernels]
    assert "repeat 1000000000 times" in str(long)


def counted(state, steps):
    return fori_loop(0, steps, lambda i, s: tuple(each + (i % 3 > 0) for each in s), state)


@pytest.mark.parametrize("limits", [None, GPU_LIKE, FRAGMENT], ids=["cpu", "gpu", "fragment"])
def test_a_loop_past_the_drivers_cap_is_still_one_shader(limits):
    device = device_with(limits)
    state = tuple(np.zeros(37, dtype) for dtype in (np.float32, FLOATS[-1], np.int64, np.uint8))
    jitted = fusegl.jit(counted, device=device)
    assert_same(jitted(state, 300_000), tuple(np.full(37, 200_000).astype(each.dtype) for each in state))
    assert len(fusegl.jit(counted).lower(state, 300_000).kernels) == 1


@pytest.mark.parametrize("limits", [None, GPU_LIKE], ids=["cpu", "gpu"])
def test_long_loops_of_every_kind(limits):
    def function(xs, n):
        first = while_loop(lambda s: s[0] < n, lambda s: (s[0] + 1, s[1] + 2), (np.int32(0), xs[0]))[1]
        second = fori_loop(0, n, lambda i, x: x - 1, first)
        nested = fori_loop(0, 400, lambda i, x: fori_loop(0, 300, lambda j, x: x + 1, x), second)
        return xs[0] ** (nested - 219_999), scan(lambda c, x: (c + x, c + x), xs[0] * 0, xs)[1]

    xs = np.random.default_rng(0).integers(0, 3, (150_000, 3), np.int32)
    powers, sums = fusegl.jit(function, device=device_with(limits))(xs, np.int32(100_000))
    assert_same(powers, xs[0] ** (xs[0] + 1))
    assert_same(sums, xs.cumsum(0, np.int32))


def test_the_librarys_own_loops_count_against_the_cap():
    check(lambda x: fori_loop(0, 3000, lambda i, x: (x * 1e9 + 1) % 7, x), normal(50))


@pytest.mark.parametrize("limits", [TINY, TINY_GPU], ids=["cpu", "gpu"])
@pytest.mark.parametrize("shape", [(300, 65), (5, 33, 1001)])
def test_stacks_larger_than_a_binding(limits, shape):
    def function(x):
        return scan(lambda c, _: (c + 1, (c, c.astype(np.int16))), x, length=shape[0])

    check(function, normal(*shape[1:]), device=device_with(limits))


def test_large_states_with_small_limits():
    check(mandelbrot, normal(200, 301), normal(200, 301, seed=1), device=device_with(TINY))


def test_a_slot_is_written_in_place(monkeypatch):
    def function(rows):
        def outer(i, rows):
            def inner(j, rows):
                rows[10 * i + j] = rows[10 * i + j - 1] + 1
                return rows

            return fori_loop(0, 10, inner, rows)

        return fori_loop(0, 10, outer, rows)

    memory, copies = fusegl.get_device()._driver.memory, []
    copy = memory.copy
    monkeypatch.setattr(memory, "copy", lambda *args: copies.append(args) or copy(*args))
    check(function, normal(100, 50))
    assert len(copies) == 1  # of the argument, which stays as it was


def test_nothing_is_read_back_and_memory_stays_flat(monkeypatch):
    def function(x, steps):
        return scan(lambda x, _: (np.tanh(8 * x @ W), None), x, length=steps)[0]  # it never fades

    jitted, x = fusegl.jit(function), fusegl.to_device(normal(5000, 9))
    memory, peaks = x.device._driver.memory, []
    reads, read = [], memory.read
    monkeypatch.setattr(memory, "read", lambda *args: reads.append(args[1]) or read(*args))
    for steps in (10, 500):
        jitted(x, steps)
        memory.pool.idle.clear()
        tracemalloc.start()
        jitted(x, steps)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 50_000
    assert reads == [CLEAR_STATUS.shape] * 4 * flushes()  # each call's status, where underflow is watched


@pytest.mark.parametrize("runner", [fusegl.jit, lambda function: function], ids=["jit", "plain"])
@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda i, s: {"n": s["n"], "p": (s["p"][0][:3],)}, r"carry\['p'\]\[0\] changes its shape.*\[7,9\].*\[3,9\]"),
        (lambda i, s: {"n": s["n"], "p": (s["p"][0] * np.float64(2),)}, r"\['p'\]\[0\].* dtype.*float32.*float64"),
        (lambda i, s: {"n": s["p"][0], "p": s["p"]}, r"carry\['n'\] changes its shape.*Python float"),
        (lambda i, s: {"n": np.int32(1), "p": s["p"]}, r"carry\['n'\] changes its dtype"),
        (lambda i, s: {"n": s["n"]}, "structure"),
        (lambda i, s: None, "returns nothing"),
        (lambda i, s: {"n": "text", "p": s["p"]}, r"carry\['n'\] is a str"),
    ],
)  # fmt: skip
def test_a_carry_that_changes_is_named(runner, body, words):
    with pytest.raises(fusegl.TraceError, match=f"(?s){words}.*test_loops.py"):
        runner(lambda x: fori_loop(0, 2, body, {"n": 0.5, "p": (x,)}))(X)


def leaks(x):
    seen = []
    fori_loop(0, 3, lambda i, x: seen.append(x * 2) or x, x)
    return seen[0]


class Momentum:
    def __init__(self, x):
        self.speed = x * 0

    def step(self, i, x):
        self.speed = 0.9 * self.speed + x
        return x - self.speed


def rebinds(x):
    def body(i, carry):
        nonlocal x
        x = x + 1
        return carry

    fori_loop(0, 3, body, 0)
    return x


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (leaks, fusegl.TraceError, "can't change seen"),
        (lambda x: fori_loop(0, 3, Momentum(x).step, x), fusegl.TraceError, "can't change its own object"),
        (lambda x: (lambda it: fori_loop(0, 3, lambda i, x: x + next(it), x))(iter([1, 2, 3])), fusegl.TraceError, "change it"),
        (lambda x: while_loop(lambda c: np.add(c, 1, out=c).max() < 9, lambda c: c, x), fusegl.TraceError, "condition"),
        (rebinds, fusegl.TraceError, "can't change x"),
        (lambda x: fori_loop(0, 3, lambda i, c: c if i else -c, x), fusegl.TraceError, "can't branch"),
        (lambda x: fori_loop(0, 3, lambda i, c: c + x[:i:2].sum(), x), fusegl.TraceError, "keep its length"),
        (lambda x: fori_loop(0, 7, lambda i, c: c + x[i : i + 2].sum(), x), fusegl.TraceError, "inside the axis"),
        (lambda x: fori_loop(0, 8, lambda i, c: c + x[i], x), IndexError, "out of bounds"),
        (lambda x: while_loop(lambda i: x[i, 0] < 99, lambda i: i + 1, 0), IndexError, "out of bounds"),
        (lambda x: fori_loop(0, 3, lambda i, c: c + 1 / i, x), ZeroDivisionError, "zero"),
        (lambda x: fori_loop(1, 30, lambda i, c: c * i, 1), OverflowError, "2..62"),
        (lambda x: fori_loop(0, 300, lambda i, c: c + i, x.astype(np.uint8)), OverflowError, "uint8"),
        (lambda x: fori_loop(0, 1 << 31, lambda i, c: c, x), fusegl.LimitError, "at most"),
        (lambda x: fori_loop(0, x[0, 0], lambda i, c: c, x), TypeError, "integers"),
        (lambda x: while_loop(lambda c: c < 0, lambda c: c + 1, x), ValueError, "any.. or all"),
        (lambda x: scan(lambda c, r: c, x, x), TypeError, "pair"),
        (lambda x: scan(lambda c, r: (c, r), x, (x, x.T)), ValueError, r"xs\[0\]: 7, xs\[1\]: 9"),
        (lambda x: scan(lambda c, r: (c, r), x), ValueError, "neither"),
    ],
)  # fmt: skip
def test_mistakes(function, error, words):
    with pytest.raises(error, match=words):
        fusegl.jit(function)(X)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: fori_loop(0, 2**31 - 1, lambda i, x: np.cos(x), x),
        lambda x: fori_loop(0, 2**31 - 1, lambda i, x: np.cos(x[::-1]), x),
        lambda x: while_loop(lambda s: s[0] >= 0, lambda s: (s[0] * 0.5, np.cos(s[1])), (1.0, x))[1],
    ],
)
@pytest.mark.underflows  # the halving does, if the loop gets that far
def test_ctrl_c_stops_a_loop_and_leaves_the_device_usable(function):
    x, jitted = normal(1 << 20), fusegl.jit(function)
    jitted.lower(x)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    start = time.monotonic()
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.7)
            jitted(x)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert time.monotonic() - start < 60  # the loops would take days
    assert_same(x, normal(1 << 20))
    check(mandelbrot, X, X, device=device_with(None))


def test_resident_data_and_written_arguments():
    def function(x):
        x[...] = fori_loop(0, 3, lambda i, x: x @ W, x)

    array, plain = fusegl.to_device(X, device_with(GPU_LIKE)), X.copy()
    fusegl.jit(function)(array)
    function(plain)
    assert_same(np.asarray(array), plain, 1e-5, 1e-6)


@pytest.mark.parametrize("batch", [(), (1,), (32,)])
def test_an_lstm_step_is_one_kernel(batch, device):
    x, h, c, *weights = networks.lstm_inputs(*batch or (1,), 40, 48)
    state = (each.reshape(*batch, -1) for each in (x, h, c))
    is_roomy = device._driver.limits.textures > 3 and device._driver.limits.blocks > 8
    check(
        networks.lstm_step,
        *state,
        *weights,
        rtol=1e-4,
        atol=1e-5,
        kernels=1 if is_roomy else None,
        device=device,
    )


def test_stacked_rows_that_no_kernel_reads():
    def run(x):
        last, rows = fusegl.scan(lambda h, v: (h[::-1] * v, h.sum()), x, x)
        return last, np.concatenate([rows[:2], x])[2:]

    check(run, np.arange(1, 7, dtype=np.float32))
