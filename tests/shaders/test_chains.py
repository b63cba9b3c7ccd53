"""An underflow that a few factors magnify together, on devices that take a subnormal number for zero."""

from functools import reduce

import numpy as np
import pytest

import fusegl
from fusegl import nn
from fusegl.errors import Underflow
from fusegl.limits import Limits, Workaround
from tests.helpers import assert_same, check, device_with, flushes, normal
from tests.shaders.test_growth import WIDE, device, grown, twins  # noqa: F401


def operands(dtype):
    """Exponents that underflow, and factors of which none is huge."""
    return np.full(4, -90 if dtype == np.float32 else -711, dtype), np.full(4, 1e7, dtype)


def through(y, matrices):
    for matrix in matrices:
        y = y @ matrix
    return y


def diagonals(a, count, scale=0.01):
    return [np.diag(a * (scale + i * scale / 100)) for i in range(count)]


def summed_over_and_over(x, a):
    y = np.exp(x)
    for length in 5001, 5002, 5003:
        y = (y[:, None] + np.zeros(length, y.dtype)).sum(1)
    return y


def accumulated(x, a):
    y = np.repeat(np.exp(x), 1000)
    return np.cumsum(np.cumsum(np.cumsum(np.cumsum(np.cumsum(y)))))


def six_times(x, a):
    return np.exp(x) * a * (a + 1) * (a + 2) * (a + 3) * (a + 4) * (a + 5)


def likelihoods(x):
    return np.exp(x / 20)[:, None] * np.ones(20, x.dtype)


def vanishing(x):
    """Its products all vanish, though its factors are normal."""
    return np.exp(x / 2) @ np.diag(np.exp(x / 2))


def scattered(ufunc, base, values):
    ufunc.at(base, np.arange(values.size) % len(base), values.ravel())
    return base


def solved(x, size):
    return np.linalg.solve(np.eye(size, dtype=x.dtype) * np.exp(-x[0] / 2), np.resize(np.exp(x / 2), size))


def corner_of_an_inverse(x, size):
    """None of the matrix's entries is small."""
    above = np.eye(size, k=1, dtype=x.dtype) * np.exp(x[0] / (size - 1))
    return np.linalg.inv(np.eye(size, dtype=x.dtype) + above)[0, -1:]


def factored(x):
    diagonal = np.eye(2, dtype=x.dtype)
    return np.linalg.cholesky(diagonal * np.exp(-x[0] * 0.6) + (1 - diagonal) * np.exp(x[0] * 0.7))[1, :1]


# Each underflows inside of one op.
INSIDE = {
    "multiply.at": lambda x: scattered(np.multiply, x / x, likelihoods(x)),
    "a small solve": lambda x: solved(x, 3),
    "a solve by LAPACK": lambda x: solved(x, 12),
    "an inverse": lambda x: corner_of_an_inverse(x, 4),
    "a Cholesky factor": factored,
    "logaddexp": lambda x: np.logaddexp(x - x, x),
    "logaddexp2": lambda x: np.logaddexp2(x * 1.45, x - x),
    "logaddexp.reduce": lambda x: np.logaddexp.reduce(np.concatenate([x - x, x])[3:], keepdims=True),
    "logaddexp.accumulate": lambda x: np.logaddexp.accumulate(np.concatenate([x - x, x])[3:])[1:],
    "nextafter": lambda x: np.nextafter(x - x, -x),
}
CHAINS = {
    "two factors": lambda x, a: np.exp(x) * a * (a + 1),
    "among bounded ones": lambda x, a: np.exp(x) * np.cos(x * 0) * np.tanh(a) * np.sqrt(a * a) * a,
    "four lesser factors": lambda x, a: np.exp(x) * (a / 1e4) * (a / 2e4) * (a / 3e4) * (a / 4e3),
    "a factor and a constant": lambda x, a: np.exp(x) * 1e5 * a,
    "a difference": lambda x, a: (np.exp(x) - np.exp(x - 1)) * a * (a + 1),
    "a difference of products": lambda x, a: (vanishing(x) - vanishing(x - 1)) * a * (a + 1),
    "from likelihoods": lambda x, a: likelihoods(x).prod(1) * a * (a + 1),
    "from their difference": lambda x, a: (likelihoods(x).prod(1) - likelihoods(x - 1).prod(1)) * a * (a + 1),
    "from running likelihoods": lambda x, a: likelihoods(x).cumprod(1)[:, -1] * a * (a + 1),
    "from a determinant": lambda x, a: np.linalg.det(np.diag(np.exp(x / 4))[None]) * a * (a + 1),
    "divisors": lambda x, a: np.exp(x) / (1 / a) / (2 / a),
    "from a product": lambda x, a: np.exp(x / 2) * np.exp(x[::-1] / 2) * a * (a + 1),
    "matrices": lambda x, a: through(np.exp(x), diagonals(a, 8)),
    "moderate matrices": lambda x, a: through(np.exp(x), diagonals(a, 8, 3e-6)),
    "layers whose biases are zero": lambda x, a: reduce(
        lambda y, w: y @ w + x * 0, diagonals(a, 3), np.exp(x)
    ),
    "a bias at the end": lambda x, a: through(np.exp(x), diagonals(a, 8)) + (x > -100),
    "a matrix and a factor": lambda x, a: np.exp(x) @ np.diag(a) * a,
    "from a matrix product": lambda x, a: through(vanishing(x), diagonals(a, 4)),
    "convolutions": lambda x, a: np.convolve(np.convolve(np.exp(x), a), a + 1),
    "lesser convolutions": lambda x, a: reduce(np.convolve, [a / 1e3, a / 2e3, a / 3e3], np.exp(x)),
    "outer products": lambda x, a: reduce(np.outer, [a / 1e3, a / 2e3, a / 3e3], np.exp(x)),
    "tiny matrices": lambda x, a: through(np.exp(x[:2]), diagonals(a[:2], 4, 1e-3)),
    "across a sort": lambda x, a: np.sort(np.exp(x) * (a / 1e3)) * (a / 2e3) * (a / 3e3),
    "across a maximum": lambda x, a: (np.exp(x) * 1e6).max(keepdims=True) * 1e6,
    "a product of all": lambda x, a: np.concatenate([np.exp(x[:1]), a]).prod(keepdims=True),
    "a running product": lambda x, a: np.concatenate([np.exp(x[:1]), a]).cumprod()[2:],
    "sums": summed_over_and_over,
    "running sums": lambda x, a: accumulated(x, a)[-4:],
}
# These ops hide a small loss. In float32, the chains make it too large for that.
HIDDEN = {
    "by a term": lambda x, a: 1 + six_times(x, a),
    "by a comparison": lambda x, a: six_times(x, a) > 0.5,
    "by a low threshold": lambda x, a: np.exp(x) * a * (a + 1) > 1e-27,
    "by a traced threshold": lambda x, a: np.exp(x) * a * (a + 1) > a * 1e-34,
    "by a logarithm": lambda x, a: np.log(np.exp(x) * a * (a + 1) + a * 1e-34),
    "by a function": lambda x, a: np.exp(-six_times(x, a) / 1000),
    "by a square": lambda x, a: six_times(x, a) ** 2,
    "by a square on the way": lambda x, a: (np.exp(x) * a * (a + 1) * (a * 9)) ** 2 * a * (a + 2) * (a + 3),
    "by a floor": lambda x, a: np.maximum(six_times(x, a), 1),
    "by a cast": lambda x, a: (six_times(x, a) / 100).astype(np.int32),
}


@pytest.mark.underflows
@WIDE
@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_from_an_underflow_is_numpys(name, dtype, device):
    check(CHAINS[name], *operands(dtype), rtol=1e-3, atol=0, device=device)


@pytest.mark.underflows
@WIDE
@pytest.mark.parametrize("name", INSIDE)
def test_an_underflow_inside_an_op_is_seen(name, dtype, device):
    check(lambda x, a: INSIDE[name](x) * a[0] * a[1], *operands(dtype), rtol=1e-3, atol=0, device=device)


@pytest.mark.underflows
@pytest.mark.parametrize("name", INSIDE)
def test_a_pole_or_a_loop_may_follow_such_an_op(name, device):
    x, _ = operands(np.float32)
    check(lambda x: np.log(abs(INSIDE[name](x))), x, rtol=1e-3, device=device)
    check(lambda x: grown(abs(INSIDE[name](x))), x, rtol=1e-2, atol=0, device=device)


@pytest.mark.underflows
@pytest.mark.parametrize("ufunc", [np.add, np.maximum])
def test_a_scatter_may_narrow_its_values_to_an_underflow(ufunc, device):
    def function(values, a):
        return scattered(ufunc, a - a, values) * a * (a + 1)

    check(function, np.full(8, 1e-40), operands(np.float32)[1], rtol=1e-3, atol=0, device=device)


@pytest.mark.underflows
def test_a_scatter_may_underflow_in_a_loop(device):
    def function(x, a):
        step = lambda _, y: scattered(np.multiply, np.maximum(y, 1), likelihoods(x))
        return fusegl.fori_loop(0, 30, step, x / x) * a * (a + 1) * (a + 2) * (a + 3)

    check(function, *operands(np.float32), rtol=1e-3, atol=0, device=device)


def test_the_true_zeros_of_an_inverse_need_no_twin(device, twins):
    def riccati(p, noise):
        for _ in range(30):
            p = p - p @ np.linalg.inv(p + noise) @ p + noise
        return p

    check(riccati, *[np.eye(2, dtype="f4") * each for each in (1, 1e-3)], rtol=1e-3, device=device)
    assert not twins()


@pytest.mark.underflows
@pytest.mark.parametrize("name", HIDDEN)
def test_nothing_hides_a_chain(name, device):
    check(HIDDEN[name], *operands(np.float32), rtol=1e-3, atol=0, device=device)


@pytest.mark.underflows
def test_a_chain_from_the_callers_subnormal_is_numpys(device):
    x, a = np.float32([1e-40, 0, 1, 2]), operands(np.float32)[1]
    check(lambda x, a: x * a * (a + 1), x, a, rtol=1e-3, atol=0, device=device)
    check(lambda x, a: through(x, diagonals(a, 3)), x, a, rtol=1e-3, atol=0, device=device)


@pytest.mark.underflows
@pytest.mark.parametrize("seed", range(12))
def test_random_chains_lose_no_more_than_the_bound(seed, device):
    random = np.random.default_rng(seed)
    steps = [
        lambda y, a: y * a,
        lambda y, a: y / (1 / a),
        lambda y, a: y @ np.diag(a),
        lambda y, a: np.tanh(y) * a + y[::-1],
        lambda y, a: np.where(a > 0, abs(y), 1) * np.sqrt(a),
        lambda y, a: (y[:, None] * a).sum(0),
    ]
    chosen = [steps[i] for i in random.integers(len(steps), size=random.integers(2, 7))]
    factors = np.float32(10 ** random.uniform(0, 7, (len(chosen), 1)) * np.ones(4))

    def function(x, factors):
        y = np.exp(x)
        for step, a in zip(chosen, factors, strict=False):
            y = step(y, a)
        return y

    check(function, np.full(4, -88, np.float32), factors, rtol=1e-3, atol=1e-28, device=device)


@pytest.mark.underflows
def test_products_on_the_host_hide_no_chain():
    flushing = device_with(Limits(workarounds=frozenset({(Workaround.SUBNORMAL, "f32")})))
    args = [np.full((512, 512), -90, np.float32), *diagonals(np.full(512, 1e7, np.float32), 3)]
    jitted = fusegl.jit(lambda x, *each: through(np.exp(x), each), device=flushing, host_calls=True)
    assert [kernel.on_host for kernel in jitted.lower(*args).kernels] == [False, True, True, True]
    (variant,) = jitted._whole.variants.entries()
    with pytest.raises(Underflow):
        variant.compiled.on_device(args, [], resident=False)


def density(x, a):
    return np.exp(-((x[:, None] - x[:3]) ** 2)).sum(1) / (a / 50) * a


HARMLESS = {"a bell": lambda x, a: np.exp(-x * x) * (a / 50) * (a * a * 2), "a density": density}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_chain_that_magnifies_little_stays_on_the_device(name, device, twins):
    x, a = np.linspace(0, 12, 64, dtype="f4"), np.full(64, 100, "f4")
    check(HARMLESS[name], x, a, rtol=1e-4, atol=1e-30, device=device)
    assert len(twins()) == flushes(device)


def test_true_zeros_in_a_chain_need_no_twin(device, twins):
    x, a = np.float32([0, 1, 0, 2]), operands(np.float32)[1]
    check(lambda x, a: through(x * a, diagonals(a, 3)), x, a, rtol=1e-5, device=device)
    assert not twins()


def test_a_sum_that_cancels_beside_its_bias_raises_no_alarm(device):
    def layers(x, first, second, bias):
        return (np.exp(x) @ first + bias) @ second + bias

    args = np.float32([[0, 0, -90]]), np.float32([[1, 2], [-1, 3], [5, 5]]), normal(2, 2), np.float32([1, 2])
    jitted = fusegl.jit(layers, device=device, host_calls=False)
    assert_same(jitted(*args), layers(*args), rtol=1e-5)
    (variant,) = jitted._whole.variants.entries()
    assert not variant.compiled._executable._tracked


def test_a_softmax_that_underflows_in_a_network_runs_once(device):
    def attention(scores, values, weights):
        return nn.softmax(scores) @ values @ weights @ weights.T

    args = normal(37, 301) * 60, normal(301, 16) * 100, normal(16, 16)
    jitted = fusegl.jit(attention, device=device, host_calls=False)
    assert_same(jitted(*args), attention(*args), rtol=1e-3, atol=1e-1)
    (variant,) = jitted._whole.variants.entries()
    assert not variant.compiled._executable._tracked
