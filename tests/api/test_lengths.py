"""A length, an offset or a constant that has varied is taken at run time."""

import runpy

import numpy as np
import pytest

import fusegl
from fusegl.api.families import Member
from fusegl.runtime.device import driver_of
from tests.compiling import GPU_LIKE
from tests.helpers import device_with, has_doubles
from tests.live.helpers import assert_alike, jit_everything

rng = np.random.default_rng(0)
WEIGHTS = (rng.standard_normal((32, 96)) / 6).astype(np.float32)


def random(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def attention(x):
    n = len(x)
    q, k, v = (each.reshape(n, 4, 8).swapaxes(0, 1) for each in np.split(x @ WEIGHTS, 3, -1))
    scores = np.where(np.tri(n, dtype=bool), q @ k.swapaxes(1, 2) / 8**0.5, -1e9)
    e = np.exp(scores - scores.max(-1, keepdims=True))
    h = x + (e / e.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(n, 32)
    return (h - h.mean(-1, keepdims=True)) / np.sqrt(h.var(-1, keepdims=True) + 1e-5)


def smoothed(x):
    y = np.empty_like(x)
    y[0] = x[0]
    for i in range(1, len(x)):
        y[i] = 0.1 * x[i] + 0.9 * y[i - 1]
    return y


def stepped(x):
    u, seen = np.ones(100, np.float32), np.zeros(len(x), np.float32)
    for i in range(len(x)):
        u[1:-1] = (u[2:] + u[:-2]) / 2 + x[i]
        seen[i] = u.sum()
    return u, seen


def relaxed(u):
    u[1:-1, 1:-1] = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4
    u[-1] = 0


CASES = {
    "attention": (attention, lambda n: [random(n, 32)]),
    "batch": (lambda x: np.tanh(x @ WEIGHTS).mean(0), lambda n: [random(n, 32)]),
    "cache": (lambda old, new: np.concatenate([old, new], 1), lambda n: [random(3, n, 8), random(3, 1, 8)]),
    "statistics": (
        lambda x: (x.std(), x.max(), x.argmin(), (x > 0).all(), x[-1]),
        lambda n: [random(40 * n)],
    ),
    "pairs": (lambda x: np.abs(x[:, None] - x[::-1]), lambda n: [random(n)]),
    "lookup": (lambda i: WEIGHTS[i].sum(1), lambda n: [rng.integers(-32, 32, n)]),
    "bytes": (lambda x: (x.T + np.uint8(1), x.flatten()), lambda n: [rng.integers(0, 255, (5, n), np.uint8)]),
    "table": (lambda x: (x * np.hanning(len(x)).astype(np.float32)).sum(), lambda n: [random(n) + 3]),
    "offset": (lambda x, n: x[n : n + 3] * n + x[:n].sum(), lambda n: [random(200), n]),
    "stencil": (relaxed, lambda n: [random(n, n + 3)]),
    "recurrence": (smoothed, lambda n: [random(n)]),
    "time loop": (stepped, lambda n: [random(n)]),
}


def compiles(function, calls, device=None):
    """The calls that made a new shader. Each is checked against NumPy."""
    programs, found = driver_of(device or fusegl.get_device()).programs.by_key, []
    jitted = function if hasattr(function, "lower") else fusegl.jit(function, device=device)
    for number, args in enumerate(calls):
        own, before = [np.copy(each) if np.ndim(each) else each for each in args], set(programs)
        assert_alike((jitted(*args), args), (jitted.__wrapped__(*own), own), 2e-4)
        if set(programs) - before:
            found.append(number)
    return found


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("limits", [None, pytest.param(GPU_LIKE, marks=pytest.mark.slow)], ids=["own", "gpu"])
def test_only_the_first_two_lengths_compile(name, limits):
    function, arguments = CASES[name]
    calls = map(arguments, (23, 37, 18, 64, 32, 131, 40))
    found = compiles(function, calls, device_with(limits))
    assert set(found) <= {0, 1} or (name == "table" and not has_doubles())  # its table is float64 at first


@pytest.mark.slow
def test_sixty_lengths_of_attention():
    assert len(compiles(attention, ([random(n, 32)] for n in range(1, 61)))) <= 3


def test_a_counter_compiles_no_more():
    def adam(p, m, g, t):
        m[:] = 0.9 * m + 0.1 * g
        p -= 0.01 * m / (1 - 0.9**t)

    assert compiles(adam, ([random(500), random(500), random(500), t] for t in range(1, 21))) in ([0], [0, 1])


def test_a_new_step_count_compiles_nothing():
    def heat(u, steps):
        for _ in range(steps):
            u[1:-1] += 0.2 * (u[2:] + u[:-2] - 2 * u[1:-1])

    def decay(x, steps):
        for _ in range(steps):
            x = x * np.float32(0.9999) + 1
        return x

    for function in heat, decay:
        assert set(compiles(function, ([random(300), steps] for steps in (20, 100, 33)))) <= {0}


@pytest.mark.filterwarnings("default")
def test_the_length_of_a_selection():
    def live(x):
        kept = np.unique(x[x > 0])
        return (np.exp(kept) * kept[::-1]).mean()

    assert len(compiles(jit_everything(live), ([random(300)] for _ in range(8)))) <= 2


def test_an_error_names_the_true_length():
    take = fusegl.jit(lambda x, i: x[i].sum() + x.sum())
    for n in 30, 40:
        take(random(n), np.arange(20))
    with pytest.raises(IndexError, match="size 35"):
        take(random(35), np.arange(20) + 16)


def test_arrays_stay_on_the_device_and_hold_no_padding():
    function = fusegl.jit(lambda x: x - x.mean(1, keepdims=True))
    for n in 30, 40, 50:
        x = random(7, n)
        result = function(fusegl.to_device(x))
        assert_alike(np.asarray(result + 1), x - x.mean(1, keepdims=True) + 1)
    assert result._lease.buffer.capacity < 4 * x.nbytes


def test_a_length_that_stays_gets_its_own_shaders():
    function = fusegl.jit(lambda x: np.exp(x - x.mean(0)).sum(0))
    function(random(900, 300))
    x = random(1000, 300)
    first = function(x)
    (member,) = (
        each.compiled for each in function._whole.variants.entries() if type(each.compiled) is Member
    )
    for _ in range(120):
        last = function(x)
    assert "_executable" in vars(member.special)
    assert_alike(last, first)


EXPRESSIONS = """
np.roll(a, 3, 0) + np.roll(a, -2, 1); np.roll(a, len(a) // 3); np.pad(a, 2); np.pad(a, 2, "edge")
np.pad(v, 3, "reflect"); np.pad(v, 3, "wrap"); np.diff(a, axis=1); np.gradient(a)[0]; np.cumsum(a, 1)
np.sort(a, 0); np.median(v); a.argmax(0); a.argmin(); np.einsum("ij,kj->ik", a, a); a.T @ a; v @ a
np.outer(v, v).trace(); np.tile(v, 3); np.repeat(v, 2); np.triu(a); np.diag(v); np.diagonal(a)
np.eye(len(v)) * v; np.linspace(0, 1, len(v)) * v; np.arange(a.size).reshape(a.shape) + a; a[::-1, ::-1] * 2
a[1::2, ::3] + 1; a.reshape(-1)[5:-5] + 1; a.T.reshape(-1) + 1; a.reshape(a.shape[::-1]) + 1
np.kron(v[:2], v); np.nanmean(a, 0); a.var(); a.prod(0); np.prod(1 + v / 100); a[a > 0].sum()
a[a > 0].max(); a[i]; a[i, i % 5]; np.take(v, i * 3, mode="clip"); np.take(v, i * 3, mode="wrap")
np.take_along_axis(a, i[:, None] % 4, 1); v[-i - 1]; np.where(a > 0, a, v[:, None]); np.stack([v, v * 2], 1)
np.vstack([a, a[:1], a]); np.append(v, v[0]); np.insert(v, 3, 1); np.delete(v, 2)
np.interp(v, np.arange(-3, 4), np.arange(7) ** 2); np.convolve(v, v[:3], "same"); np.linalg.norm(a, axis=1)
np.cov(a.T); np.count_nonzero(a > 0); (a > -9).all(0); (a > 9).any(); np.bincount(i % 3, minlength=3)[:3]
a.astype(np.float16).max(1); (a * 9).astype(np.int8).sum(0, dtype=np.int8); (a > 0) ^ (a.T.T < 1)
(i * 2).sum(); np.trapezoid(v); np.meshgrid(v, v)[0] + 1; np.rot90(a) + 1; a[len(a) // 2] + 1
a[:, -1] * a[-1, 0]; np.polyval(v[:3], a); np.searchsorted(np.arange(9), v)
np.lib.stride_tricks.sliding_window_view(v, 4).mean(1); np.broadcast_to(v, (3, len(v))).sum()
np.ones(len(v)).sum() + v; np.isin(i, [1, 2]); fusegl.scan(lambda c, x: (c / 2 + x, c), a[0], a)[1]
fusegl.scan(lambda c, x: (c / 2 + x.sum(), c), v[0], a)[1]
fusegl.fori_loop(0, len(v), lambda k, c: c + v[k] * a[k], a[0])
fusegl.while_loop(lambda x: abs(x).max() > 0.1, lambda x: x / 2, a); fusegl.nn.softmax(a, 0)
fusegl.nn.conv2d(a[None, None], WEIGHTS[None, None, :3, :3]); np.average(v, weights=v * v)
written(a, np.s_[2:-2], 1); written(a, np.s_[:, -1], v); written(a, np.s_[::2, 1::3], 5)
written(v, i[:3], 7); written(v, i, 7); written(a, a > 0, 0); written(v, np.s_[len(v) // 2 :], v[0])
written(a, np.s_[::-1], a * 2); written(a, (i[0], i[1] % 5), 3)
"""


def written(array, key, value):
    array[key] = value
    return array * 2


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*keeps being traced")
@pytest.mark.parametrize(
    "expression", [each for line in EXPRESSIONS.strip().splitlines() for each in line.split("; ")]
)
def test_any_function_is_right_at_new_lengths(expression, tmp_path):
    """On memory that holds rubbish, which the padding then does."""
    path = tmp_path / "case.py"
    path.write_text(f"function = lambda a, v, i: {expression}")
    jitted = fusegl.jit(runpy.run_path(str(path), globals())["function"])
    for n, m in (23, 19), (37, 29), (17, 43), (32, 32), (70, 5), (9, 9):
        for buffer in driver_of(fusegl.get_device()).memory.pool.idle:
            if buffer.host is not None:
                buffer.host[:200_000] = 0xFF
        compiles(jitted, [[random(n, m), random(n), rng.integers(0, n, n)]])
