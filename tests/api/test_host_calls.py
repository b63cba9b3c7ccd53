"""On a software renderer a plan hands some work to NumPy, and fuses what is around it."""

import tracemalloc
from functools import partial

import numpy as np
import pytest

import fusegl
from fusegl import nn
from fusegl.api.families import Member
from fusegl.passes import host_calls
from fusegl.runtime.run.routines import ROUTINES
from tests.helpers import has_doubles, normal
from tests.live.helpers import assert_alike

jit = partial(fusegl.jit, fullgraph=True, host_calls=True)
pytestmark = pytest.mark.skipif("not fusegl.get_device().software", reason="a GPU keeps its shaders")


@pytest.fixture
def eager(monkeypatch):
    """Whatever has a routine goes to the host, however small it is."""
    monkeypatch.setattr(host_calls, "host_call_reason", lambda *_: "The test says so.")


def routines(plan):
    return [kernel._routine for kernel in plan.kernels if kernel.on_host]


def handed(function, *args, device=None):
    """Runs the plan, as Arrays make sure, and gives the routines in it."""
    jitted = jit(function, device=device)
    resident = [fusegl.to_device(arg, device) for arg in args]
    got, want = jitted(*resident), function(*args)
    for pair in zip((got, *resident), (want, *args), strict=True):
        assert_alike(np.asarray(pair[0]), np.asarray(pair[1]), 1e-5)
    return routines(jitted.lower(*args))


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda a, b: np.maximum((a + 1) @ b, 0), [(5, 7), (7, 3)]),
        (lambda a, b: a.T @ b[::-1, 1::2], [(7, 5), (7, 9)]),
        (lambda a: a.T @ a, [(7, 5)]),
        (lambda a, b: a @ b, [(5, 7), (7,)]),
        (lambda a, b: a @ b, [(7,), (2, 7, 5)]),
        (lambda a, b: a @ b, [(7,), (7,)]),
        (lambda a, b: a @ b, [(2, 1, 5, 7), (3, 7, 4)]),
        (lambda a, b: a.swapaxes(0, 1).reshape(3, 8) @ b, [(2, 3, 4), (8, 5)]),
        (lambda a, b: np.tensordot(a, b, ([0, 2], [1, 0])), [(2, 3, 4), (4, 2, 5)]),
        (lambda a, b: np.einsum("ij,jk->ki", a, b), [(5, 7), (7, 3)]),
        (lambda a, b: np.einsum("ijb,jkb->ikb", a, b), [(2, 3, 4), (3, 5, 4)]),
        (lambda a, b: np.einsum("aij,jbk->abik", a, b), [(2, 3, 4), (4, 5, 6)]),
        (lambda a, b: np.einsum("iij,jk->ik", a, b), [(3, 3, 4), (4, 5)]),
        (lambda a: np.ones((3, 5), np.float32) @ a, [(5, 4)]),
        (lambda a: np.broadcast_to(a[0], (3, 4)) @ a.T, [(5, 4)]),
        (lambda x, w: nn.conv2d(x, w, padding=1, stride=2), [(2, 3, 9, 8), (4, 3, 3, 3)]),
        (lambda x, w: nn.conv1d(x, w, groups=2, dilation=2), [(2, 4, 19), (6, 2, 3)]),
    ],
)
def test_products_of_any_layout(function, shapes, eager):
    args = [normal(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    assert handed(function, *args) == ["np.matmul"]


def scattered(ufunc):
    def function(x, values, positions):
        ufunc.at(x, positions, values * 2)
        return x + 1

    return function


def test_sorts_scatters_and_sums(eager):
    x, positions = normal(6, 5), np.int32([3, 3, -1, 0, 3])
    assert handed(lambda x: np.sort(x * x, axis=0) + 1, x) == ["np.sort"]
    assert handed(lambda x: np.argsort(np.round(x), kind="stable"), x) == ["np.argsort"]
    assert handed(lambda x: np.percentile(x, 70, axis=1), x) == ["np.partition"]
    if has_doubles():  # a list of percentages makes the result float64
        assert handed(lambda x: np.percentile(x, [10, 70], axis=1), x) == ["np.partition"]
    assert handed(lambda x: np.median(x * 2), normal(5000)) == ["np.partition"]
    assert handed(lambda x: np.partition(x, 2, axis=0)[2], x) == ["np.partition"]
    assert handed(lambda x: np.argpartition(x, [1, 3])[:, 1], x) == ["np.argpartition"]
    assert handed(lambda x: x - x.sum(axis=0), normal(40, 5)) == ["np.add.reduce"]
    assert handed(scattered(np.add), x, normal(5, 5), positions) == ["np.add.at"]
    assert handed(scattered(np.maximum), x[0].copy(), normal(5), positions) == ["np.maximum.at"]
    assert handed(lambda x: np.histogram(x, 4, (-1, 1))[0], x) == ["np.add.at"]


def test_a_bad_index_raises_and_changes_nothing(eager):
    x = fusegl.to_device(normal(6))
    with pytest.raises(IndexError):
        jit(scattered(np.add))(x, normal(2), np.int32([1, 6]))
    np.testing.assert_array_equal(x, normal(6))


def test_in_loops_and_on_every_kind_of_memory(device, eager):
    def recur(h, w, xs):
        def step(h, x):
            h = np.tanh(h @ w + x)
            return h @ w, h @ w.T

        last, every = fusegl.scan(step, h, xs)
        h[0] = np.sort(h @ w)[0]
        return every + last

    found = handed(recur, normal(3, 4), normal(4, 4, seed=1) / 2, normal(5, 4, seed=2), device=device)
    assert len(found) == (5 if device.software and device._driver.limits.software else 0)


def network(x, w):
    for _ in range(3):
        x = x @ w
        x = 0.5 * x * (1 + np.tanh(0.8 * (x + 0.04 * x * x * x)))
    return x


def test_the_dump_explain_and_the_profile_say_where_and_why():
    args = fusegl.to_device(normal(1024, 256)), normal(256, 256, seed=1) / 16
    (plan,) = jit(network).explain(*args).plans
    assert [kernel.on_host for kernel in plan.kernels] == [True, False] * 3
    assert "np.matmul" in plan.kernels[0].source
    assert f"np.matmul runs on the host, as {plan.kernels[0].name}. NumPy should do it in" in str(plan)
    assert f"{plan.kernels[0].name} (host)" in repr(plan.profile(*args))
    assert not routines(jit(network, host_calls=False).lower(*args))


def test_new_lengths_keep_their_host_calls():
    def classify(x, w):
        y = network(x, w)
        return y * (y * y).mean(axis=0)

    jitted, w = jit(classify), normal(256, 256, seed=1) / 16
    for rows in 600, 700, 650, 513:
        x = normal(rows, 256)
        assert_alike(np.asarray(jitted(fusegl.to_device(x), w)), classify(x, w))
    shared = jitted._whole.variants.entries()[-1].compiled
    if fusegl.get_device().shaders == "compute":
        assert isinstance(shared, Member)
        assert routines(shared.family.compiled.compilation) == ["np.matmul"] * 3


def test_a_convolution_never_holds_all_its_windows(eager):
    x, w = normal(1, 8, 256, 256), normal(16, 8, 5, 5, seed=1)
    assert handed(nn.conv2d, x, w) == ["np.matmul"]
    jitted, resident = jit(nn.conv2d), fusegl.to_device(x)
    jitted(resident, w)
    tracemalloc.start()
    jitted(resident, w)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * x.nbytes


@pytest.mark.parametrize("seed", range(8))
def test_the_host_selects_what_a_sort_would(seed):
    rng = np.random.default_rng(seed)
    values = rng.integers(0, 900, (3, 2500)).astype(np.float32)
    values[1, rng.random(2500) < 0.3] = np.nan
    lower = rng.integers(0, 2499, seed % 4 + 1)
    ranks = np.array([[*lower, *(lower + 1), *rng.choice([0, 1, 1200, 2498, 2499], seed)]] * 3)
    got = np.empty(ranks.shape, np.float32)
    ROUTINES["select"](got, values, ranks)
    np.testing.assert_array_equal(got, np.take_along_axis(np.sort(values), ranks, -1))
