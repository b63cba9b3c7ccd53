"""Devices that take a subnormal number for zero. llvmpipe's fragment shaders always do."""

import numpy as np
import pytest

import fusegl
from fusegl import nn
from fusegl.errors import Underflow
from fusegl.limits import Limits, Workaround
from tests.compiling import FRAGMENT, GPU_LIKE
from tests.helpers import assert_same, check, device_with, flushes, normal
from tests.precision import FLOATS

WIDE = pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)


@pytest.fixture(params=[None, FRAGMENT, GPU_LIKE], ids=["default", "fragment", "gpu-like"])
def device(request):
    return device_with(request.param)


def test_one_of_these_devices_flushes():
    assert (
        device_with(FRAGMENT)._driver.limits.needs(Workaround.SUBNORMAL) or not fusegl.get_device().software
    )


def tiny_values(dtype):
    info = np.finfo(dtype)
    return np.array([3, 0, -2, 7, -0.0, 1, np.nan, 7, -5, 2.0**info.nmant], dtype) * info.smallest_subnormal


@WIDE
def test_the_callers_subnormals_are_compared_on_the_device(dtype, device):
    def function(x):
        pairs, clean = (x[:, None], x), x[:6]
        comparisons = [f(*pairs) for f in (np.less, np.less_equal, np.equal, np.not_equal, np.greater)]
        with_zero = x > 0, x >= 0, x == 0, x.astype(bool), np.count_nonzero(x), np.any(x[:1]), np.all(x[2:4])
        return comparisons, with_zero, clean.argmax(), clean.argmin(), np.argsort(x, kind="stable")

    check(function, tiny_values(dtype), device=device)
    extremes = fusegl.jit(lambda x: (x[:6].max(), x[:6].min(), np.sort(x)[:2]), device=device)
    assert [each.tobytes() for each in extremes(tiny_values(dtype))] == [
        each.tobytes() for each in extremes.__wrapped__(tiny_values(dtype))
    ]


def normalised(x):
    e = np.exp(x)
    return e / e.sum()


def normalised_products(p):
    return p.prod(1) / p.prod(1).sum()


def halved_to_nothing(x):
    step = lambda state: (state[0] * x.dtype.type(0.5), state[1] + 1)
    return fusegl.while_loop(lambda state: state[0] > 0, step, (np.exp(x[0] + 9), np.int32(0)))[1]


SPOILED = {
    "log of exp": lambda x: np.log(np.exp(x)),
    "normalised": normalised,
    "normalised, one term lost": lambda x: normalised(x + 3),
    "hidden by a clip": lambda x: np.maximum(np.log(np.exp(x)), -1000),
    "a product of normal numbers": lambda x: np.log(np.exp(x / 2) * np.exp(x / 2)),
    "a matrix product": lambda x: np.log2(np.exp(x / 2) @ np.exp(x / 2)),
    "a norm": lambda x: np.exp(x / 2) / np.linalg.norm(np.exp(x / 2)),
    "a root": lambda x: np.exp(x) ** -0.25,
    "a running product": lambda x: np.log(np.cumprod(np.repeat(np.exp(x / 80), 40))),
    "likelihoods": lambda x: normalised_products(np.exp(x / 200)[:, None] * np.ones(200, x.dtype)),
    "a high root": lambda x: (np.exp(x) ** 0.025, np.cbrt(np.exp(x))),
    "rounded away from zero": lambda x: (np.ceil(np.exp(x)), np.floor(-np.exp(x))),
    "an angle": lambda x: np.arctan2(np.exp(x), np.exp(x - 1)),
    "scaled up": lambda x: np.exp(x) * 1e30,
    "a square root": lambda x: (np.sqrt(np.exp(x)), np.linalg.norm(np.exp(x / 2))),
    "a small constant": lambda x: np.log(np.exp(x / 3) * np.finfo(x.dtype).tiny ** 0.7),
    "a low root": lambda x: np.exp(x) ** 0.75,
    "times something huge": lambda x: np.exp(x / 2) * np.exp(x[::-1] / 2) * np.exp(-x * 0.9),
    "times infinity": lambda x: np.exp(x) * np.exp(-x),
    "in a sum, times something huge": lambda x: np.exp(x) @ np.exp(-x * 0.9),
    "over something minute": lambda x: np.exp(x) / np.exp(x * 0.6),
    "a slight angle": lambda x: np.arctan2(np.exp(x), np.exp(x * 0.6)),
    "a remainder": lambda x: (-np.exp(x) % 1, -np.exp(x) // 1),
    "an exponent": lambda x: (x - x) ** np.exp(x),
    "counted": lambda x: (np.count_nonzero(np.exp(x)), np.exp(x) > 0, np.sign(np.exp(x))),
    "argmax": lambda x: np.argmin(np.exp(x)),
    "in a loop": lambda x: np.log(fusegl.fori_loop(0, 3, lambda i, p: p * np.exp(x / 3), np.ones_like(x))),
    "a loop's condition": halved_to_nothing,
}


@pytest.mark.underflows
@WIDE
@pytest.mark.parametrize("name", SPOILED)
def test_an_underflow_spoils_no_result(name, dtype, device):
    x = np.array([-90, -91] if dtype == np.float32 else [-711, -712], dtype)
    check(SPOILED[name], x, rtol=1e-3, device=device)


@pytest.mark.underflows
@WIDE
@pytest.mark.parametrize(
    "function",
    [np.log, np.sqrt, np.cbrt, np.sign, np.ceil, np.floor, np.frexp, lambda x: x / x[0], lambda x: x**0.3],
)
def test_the_callers_subnormals_are_not_magnified_as_zeros(function, dtype, device):
    check(function, tiny_values(dtype), rtol=1e-6, device=device)


@pytest.mark.underflows
@pytest.mark.parametrize("side", [3, 512])  # a GPU stages a large product's factors in shared memory
@pytest.mark.parametrize("function", [np.multiply, np.matmul])
def test_the_callers_subnormals_times_something_huge(function, side, device):
    tiny, huge = np.full((side, side), 1e-40, np.float32), np.full((side, side), 1e30, np.float32)
    check(function, tiny, huge, rtol=1e-4, device=device)
    check(function, huge, tiny, rtol=1e-4, device=device)


@pytest.mark.underflows
@pytest.mark.parametrize("ends", [(1e-40, 0), (0, 1e-21)], ids=["given", "squared"])
def test_a_loops_slices_hide_no_underflow(ends, device):
    def function(a):
        logs = np.zeros(20, a.dtype)
        for k in range(20):
            logs[k] = np.log((a[k:, -1] * a[k:, -1]).sum() + a[k, 0] * 2)
        return logs

    check(function, np.tile(np.float32(ends), (20, 1)), rtol=1e-3, device=device)


@pytest.mark.underflows
def test_an_array_that_a_loop_writes_anywhere_hides_no_subnormal(device):
    def function(x):
        y, total = x.copy(), np.float32(0)
        for i in range(1, 30):
            y[i * 7 % 30] += 0
            total = total + np.log(y[i] - y[i - 1] * 0)
        return total

    check(function, np.float32([1, 1, 1, 1e-40] + [1] * 26), rtol=1e-3, device=device)


def test_huge_and_tiny_numbers_that_lose_nothing_stay_on_the_device(device):
    boltzmann, avogadro = np.float32([1.38e-23, 2e-23]), np.float32([6.02e23, 7e23])
    check(lambda k, n, t: k * t * n / (k * t), boltzmann, avogadro, np.float32(300), rtol=1e-6, device=device)


def covariances(dtype):
    return np.tile(np.eye(4, dtype=dtype) * dtype.type(np.finfo(dtype).tiny ** 0.26), (5, 1, 1))


@pytest.mark.underflows
@WIDE
def test_small_matrices_hide_no_underflow(dtype, device):
    matrices, tiny = covariances(dtype), np.full((5, 4, 1), np.finfo(dtype).tiny / 8, dtype)
    check(lambda c: np.log(np.linalg.det(c)), matrices, rtol=1e-4, device=device)
    check(lambda c, x: np.linalg.solve(c, np.exp(x)), matrices, np.log(tiny), rtol=1e-3, device=device)
    check(np.linalg.solve, matrices, tiny, rtol=1e-3, device=device)


def test_true_zeros_in_small_matrices_stay_on_the_device(device):
    matrices = np.tile(np.eye(3, dtype="f4"), (5, 1, 1))
    check(
        lambda c: (np.linalg.inv(c * 2) > 0, np.log(np.linalg.det(c * 2))), matrices, rtol=1e-5, device=device
    )


@pytest.mark.underflows
def test_a_product_on_the_host_hides_no_underflow():
    flushing = device_with(Limits(workarounds=frozenset({(Workaround.SUBNORMAL, "f32")})))
    x, huge = np.full((512, 512), -90, np.float32), np.full((512, 512), 1e30, np.float32)
    jitted = fusegl.jit(lambda x, w: np.exp(x) @ w, device=flushing, host_calls=True)
    assert [kernel.on_host for kernel in jitted.lower(x, huge).kernels] == [False, True]
    (variant,) = jitted._whole.variants.entries()
    with pytest.raises(Underflow):
        variant.compiled.on_device([x, huge], [], resident=False)


def with_a_break(x):
    p = np.zeros_like(x)
    p[1:] = np.exp(x[1:])
    q = np.exp(x) * 0.5
    assert np.isfinite(q).all()
    return np.log(p[1:]), np.log(q)


@pytest.mark.underflows
def test_an_underflow_outlives_a_break_and_an_arrays_op(device):
    x = np.float32([-1, -90, -91])
    check(with_a_break, x, rtol=1e-4, device=device, fullgraph=False)
    assert_same(np.asarray(np.log(np.exp(fusegl.to_device(x, device)))), x, rtol=1e-4)


def test_a_softmax_at_the_end_of_a_live_call_runs_once(device):
    def function(x):
        assert np.isfinite(x).all()
        return nn.softmax(x * 60)

    check(function, normal(37, 301), rtol=1e-4, atol=1e-6, device=device, fullgraph=False)


ABSORBED = {
    "Adam": lambda x: 1 / (np.sqrt(np.exp(x)) + 1e-8),
    "gamma": lambda x: (np.exp(x) ** (1 / 2.2) * 255 + 0.5).astype(np.uint8),
    "sRGB": lambda x: np.where(np.exp(x) < 0.003, 12.92 * np.exp(x), 1.055 * np.exp(x) ** (1 / 2.4) - 0.055),
    "a threshold": lambda x: np.sqrt(np.exp(x)) > 0.1,
    "a fine grid": lambda x: x + np.exp(x) / 1e-8 * 2e-9,
}


@pytest.mark.parametrize("name", ABSORBED)
def test_a_loss_that_vanishes_in_what_follows_stays_on_the_device(name, device):
    check(ABSORBED[name], np.float32([-90, -1, -200]), rtol=1e-5, atol=1e-37, device=device)


def unrelated(x, scale):
    return np.where(x * 2 > 0, 1, np.exp(-x * x) * scale)


def test_a_true_zero_and_an_underflow_that_never_meet_stay_on_the_device(device):
    check(unrelated, np.float32([0, -9.5, 1]), np.float32([2, 3, 4]), rtol=1e-6, atol=1e-37, device=device)


def test_flush_to_zero_watches_nothing(device):
    x = np.float32([-90, -1])
    jitted = fusegl.jit(lambda x: np.log(np.exp(x)), device=device, flush_to_zero=True)
    assert_same(jitted(x), np.float32([-np.inf if flushes(device) else -90, -1]), rtol=1e-5)
    assert "met_zero = " not in jitted.lower(x).kernels[0].source


@pytest.mark.underflows
def test_a_call_that_is_done_again_writes_once_and_keeps_arrays_on_the_device(device, on_the_device):
    def function(x, total):
        total[:2] += np.log(np.exp(x))
        return total * 2

    x, total = np.float32([-90, -91]), np.ones(50_000, np.float32)
    check(function, x, total, rtol=1e-6, device=device)
    resident = fusegl.to_device(total, device)
    result = fusegl.jit(function)(x, resident)
    assert type(result) is fusegl.Array
    assert_same((np.asarray(result), np.asarray(resident)), (function(x, total), total), rtol=1e-6)
    assert len(on_the_device) == 2 * flushes(device)


def test_an_ordinary_softmax_runs_once(device):
    x = normal(37, 301) * 60
    x[:, ::7] = -np.inf
    for function in (nn.softmax, lambda x: nn.softmax(x).argmax(-1), nn.log_softmax, nn.sigmoid):
        jitted = fusegl.jit(function, device=device)
        assert_same(jitted(x), function(x), rtol=1e-4, atol=1e-6)
        (variant,) = jitted._whole.variants.entries()
        assert not variant.compiled._executable._tracked  # it never had to look closer


def test_sampling_at_a_low_temperature_runs_once(device):
    check(
        lambda x, u: nn.sample(x, u, 0.02),
        normal(37, 301),
        np.linspace(0.1, 0.9, 37, dtype="f4"),
        device=device,
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.log(x * x),
        lambda x: np.where(x * 2 > 0, 1 / (x * 2), 0),
        lambda x: x / np.linalg.norm(x, axis=1, keepdims=True),
        lambda x: np.log(np.exp(np.where(x == 0, -1e9, x))),
        lambda x: np.maximum(x @ x.T, 0) > 0,
        lambda x: np.log(np.maximum(nn.softmax(x * 60), np.finfo(x.dtype).tiny)) < -50,
    ],
)
def test_true_zeros_stay_on_the_device(function, device):
    x = normal(37, 31)
    x[::3] = 0
    check(function, x, rtol=1e-4, atol=1e-6, device=device)


def test_an_underflow_in_what_is_left_out_stays_on_the_device(device):
    def joined(x):
        left = x[:, :5]
        return np.concatenate([1 / (left * left), x[:, 5:]], axis=1)

    x = np.full((3, 11), 1e-30, np.float32)
    x[:, :5] = 2
    check(joined, x, device=device)


def test_a_subnormal_past_a_loops_last_step_stays_on_the_device():
    def continued_fraction(x):
        total = x[0]
        for i in range(1, 20):
            total = 2 + x[i] / total
        return total

    x = np.full(24, 1e-40, np.float32)
    x[:20] = 3
    flushing = Limits(workarounds=frozenset({(Workaround.SUBNORMAL, "f32")}))
    check(continued_fraction, x, device=device_with(flushing))
