"""An underflow that many small steps magnify, on devices that take a subnormal number for zero."""

import numpy as np
import pytest
import scipy.special  # noqa: F401 - the references of its ops look for it

import fusegl
from fusegl import compile as compiler
from fusegl import nn
from fusegl.fusion.growth import seeds
from fusegl.fusion.subnormals import EXPONENTIALS, NORMAL, PRODUCTS, SHRINKERS
from fusegl.ir.ops import OPS
from tests.compiling import FRAGMENT, GPU_LIKE
from tests.helpers import check, device_with, flushes, normal
from tests.precision import FLOATS

WIDE = pytest.mark.parametrize(
    "dtype", [FLOATS[1], *(pytest.param(each, marks=pytest.mark.slow) for each in FLOATS[2:])], ids=str
)


@pytest.fixture(params=[None, FRAGMENT, GPU_LIKE], ids=["default", "fragment", "gpu-like"])
def device(request):
    return device_with(request.param)


@pytest.fixture
def twins(monkeypatch):
    """It gets each graph that is given a twin."""
    made = []
    monkeypatch.setattr(compiler, "observers", [*compiler.observers, lambda *each: made.append(each)])
    return lambda: [graph for stage, graph in made if stage == "twin"]


def halvings(x):
    """From 1 to well below the least normal number."""
    return 8 - np.finfo(x.dtype).minexp


def grown(x):
    for _ in range(2 * halvings(x)):
        x = x + 0.5 * x * (1 - x)
    return x


def doubled(x):
    for _ in range(100):
        x = x + x
    return x


def halved_and_doubled(x):
    x = x / x
    for _ in range(halvings(x)):
        x = x * 0.5
    for _ in range(halvings(x)):
        x = x + x
    return x


def epidemic(x):
    """It nearly dies out, and comes back."""

    def step(day, ill):
        infected = np.where(day < halvings(x), 0.25 * ill, 1.75 * ill * (1 - ill))
        return np.maximum(ill + infected - 0.75 * ill, 0)

    return fusegl.fori_loop(0, 3 * halvings(x), step, x / x / 2)


def beliefs(x):
    """The evidence turns round."""
    belief, likelihood = x / x.sum(), np.array([[1, 0], [0, 0.5]], x.dtype)
    for each in likelihood, likelihood[::-1, ::-1]:
        for _ in range(halvings(x)):
            belief = each @ belief
            belief /= belief.sum()
    return belief


def front(x):
    u = np.zeros(8, x.dtype)
    u[3:5] = np.exp(x)
    for _ in range(3 * halvings(x)):
        u[1:-1] += 0.2 * (u[2:] - 2 * u[1:-1] + u[:-2]) + 0.4 * u[1:-1] * (1 - u[1:-1])
    return u


def doublings(x):
    is_small = lambda state: (state[0] < 1) & (state[1] < 2000)
    return fusegl.while_loop(
        is_small, lambda state: (state[0] * 2, state[1] + 1), (np.exp(x[0]), np.int32(0))
    )


def history(x):
    return fusegl.scan(lambda y, _: (y * 3 / (1 + y), y), np.exp(x), np.zeros(halvings(x), x.dtype))[1]


def nested(x):
    y = np.exp(x)
    for _ in range(halvings(x) // 8):
        for _ in range(20):
            y = np.tanh(1.5 * y)
    return y


def unrolled(x):
    y, rate, step = np.exp(x), abs(x) * 100, 0
    while step < 7:
        y, step = y * rate, step + 1
    return y


def unrolled_both_ways(x):
    y, step = x / x, 0
    while step < 2 * (halvings(x) // 8 + 1):
        y, step = y / 512 + y / 512 if step <= halvings(x) // 8 else y * 256, step + 1
    return y


def powers(x):
    y, matrix, step = np.exp(x), np.diag(-x), 0
    while step < 10:
        y, step = matrix @ y, step + 1
    return y


def in_a_table(x):
    y = np.repeat(x / x, 20)
    for factor in 0.5, 2:
        for i in range(halvings(x)):
            y[i * 7 % 30] = 1
            y[35 + i % 1] = y[35 + i % 1] * factor
    return y


GROWING = {
    "in a table": in_a_table,
    "a matrix's powers": powers,
    "unrolled both ways": unrolled_both_ways,
    "from a matrix product": lambda x: grown(np.exp(x / 2 - 3) @ np.diag(np.exp(x / 2))),
    "from a difference": lambda x: grown(abs(np.exp(x) - np.exp(x - 1))),
    "from likelihoods": lambda x: grown((np.exp(x / 20)[:, None] * np.ones(20, x.dtype)).prod(1)),
    "logistic": lambda x: grown(np.exp(x)),
    "from a faint share": lambda x: grown(np.exp(x + 8) * 1e-4 + 0 * x),
    "only a comparison": lambda x: grown(np.exp(x)) > 0.5,
    "constants": lambda x: np.exp(x) / 1e-6 / 1e-6 / 1e-6 / 1e-6,
    **{
        each.__name__: each
        for each in (halved_and_doubled, epidemic, beliefs, front, doublings, history, nested, unrolled)
    },
}


@pytest.mark.underflows
@WIDE
@pytest.mark.parametrize("name", GROWING)
def test_growth_from_an_underflow_is_numpys(name, dtype, device):
    x = np.array([-90, -91] if dtype == np.float32 else [-711, -712], dtype)
    check(GROWING[name], x, rtol=1e-2, atol=float(np.finfo(dtype).tiny) * 2**40, device=device)


@pytest.mark.underflows
@pytest.mark.parametrize("growth", [grown, doubled])
def test_growth_from_the_callers_subnormal_is_numpys_and_writes_once(growth, device):
    def function(x, calls):
        calls += 1
        x[...] = growth(x)

    check(function, np.float32([1e-40, 0, 0.25]), np.zeros(3, np.float32), rtol=1e-3, device=device)


@pytest.mark.underflows
def test_growth_is_seen_at_each_new_length(device):
    jitted = fusegl.jit(grown, device=device)
    for length in range(3, 9):
        x = np.full(length, 1e-40 if length > 5 else 0.25, np.float32)
        np.testing.assert_allclose(jitted(x), grown(x), rtol=1e-3)


@pytest.mark.slow
def test_a_twin_ignores_the_padding(device, twins):
    """Past the array's end lies what earlier calls have left, which the twin lifts too."""
    jitted = fusegl.jit(lambda a: a.prod(0), device=device)
    litter = fusegl.jit(lambda x: x[::-1].copy(), device=device, host_calls=False)
    for shape in (23, 19), (37, 29), (35, 5), (36, 7):
        a = np.ones(shape, np.float32)
        a[:2, :2] = 1e-12
        for rows in 0, 40, 10:
            litter(np.resize(np.float32([1e-40, 1e20, 1, 1, 1e10, 1, 1]), a.size + rows * shape[1]))
        np.testing.assert_allclose(jitted(a), a.prod(0), rtol=1e-5)
    assert bool(twins()) == flushes(device)


def hot_spot(dtype):
    u = np.zeros((6, 200), dtype)
    u[3, 3] = 1
    return u


def laplacian(u):
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]


def heat(u):
    u = u.copy()
    for _ in range(150):
        u[1:-1, 1:-1] += 1e-3 * laplacian(u) / 0.1**2
    return u


def wave(u):
    u, speed = u.copy(), np.zeros_like(u)
    for _ in range(150):
        speed[1:-1, 1:-1] += 0.1 * laplacian(u)
        u += 0.5 * speed
    return u


def walled_off(u):
    """A true zero stays one, though anything else would grow there."""
    u, is_open = u.copy(), np.arange(200) != 100
    rate = np.where(np.arange(200) > 100, 1, 0).astype(u.dtype)
    for _ in range(150):
        u[1:-1, 1:-1] += 0.1 * laplacian(u)
        u = (u + rate * u) * is_open
    return u


DAMPED = {each.__name__: each for each in (heat, wave, walled_off)}


@pytest.mark.parametrize("name", DAMPED)
def test_tails_that_fade_stay_on_the_device(name, device, twins):
    check(DAMPED[name], hot_spot(np.float32), rtol=1e-5, atol=1e-30, device=device)
    assert len(twins()) == flushes(device)


def test_a_wave_whose_roundings_follow_its_front_stays_on_the_device(device, twins):
    def leapfrog(now):
        now, before = now.copy(), now.copy()
        for _ in range(500):
            before[1:-1] = 2 * now[1:-1] - before[1:-1] + 0.09 * (now[2:] + now[:-2] - 2 * now[1:-1])
            before, now = now, before
        return now

    check(leapfrog, np.float32(np.arange(500) == 250), rtol=1e-3, atol=1e-4, device=device)
    assert len(twins()) == flushes(device)


@pytest.mark.underflows
def test_a_little_growth_shows_beside_large_values(device):
    check(lambda x: doubled(x) * np.float32([1, 1e-30]), np.float32([1e-40, 1]), rtol=1e-3, device=device)


@pytest.mark.parametrize("name", DAMPED)
def test_zeros_alone_need_no_twin(name, device, twins):
    check(DAMPED[name], np.zeros((6, 200), np.float32), device=device)
    assert not twins()


def test_flush_to_zero_lets_a_population_die_out(twins):
    device = device_with(FRAGMENT)
    got = fusegl.jit(grown, device=device, flush_to_zero=True)(np.float32([1e-40, 0.25]))
    np.testing.assert_allclose(got, [0 if flushes(device) else 1, 1], rtol=1e-3)
    assert not twins()


def bumps(x):
    total = np.zeros_like(x)
    for centre in np.linspace(0, 1, 50, dtype=np.float32):
        total += np.exp(-((x - centre) ** 2) * 1000)
    return total


WEIGHTS, BIAS = [normal(8, 8, seed=seed) for seed in range(6)], normal(8)


def network(x):
    for weights in WEIGHTS:
        x = nn.layer_norm(x + nn.softmax(x @ weights) @ weights, 8, BIAS, BIAS)
    return x


@pytest.mark.parametrize("function", [bumps, network, nn.softmax])
def test_what_cannot_grow_has_no_seeds(function):
    graph = compiler.optimize(fusegl.jit(function).lower(normal(4, 8))._trace.graph)
    assert not seeds(graph, FLOATS[1:], usual=64)


def test_each_op_that_can_underflow_is_a_source():
    """Of operands that are zero or not faint, so that no earlier seed stands for it."""
    sizes = np.concatenate([[0], 2.0 ** np.arange(-99, 128, 3), np.arange(0.5, 160, 1.5)])
    grid = np.concatenate([sizes, -sizes]).astype(np.float32)
    found = set()
    for name, op in OPS.items():
        glsl = op.expression(grid.dtype)
        if not glsl or name in ("ldexp", "where"):  # these take other dtypes too
            continue
        with np.errstate(all="ignore"):
            result = op.reference(grid[:, None], grid) if "{b}" in glsl else op.reference(grid)
        if result.dtype.kind == "f" and np.any((result != 0) & (abs(result) < NORMAL)):
            found.add(name)
    assert {"exp", "multiply"} <= found
    assert found <= {"square", *PRODUCTS, *EXPONENTIALS, *SHRINKERS, "nextafter", "spacing"}
