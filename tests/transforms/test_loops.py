"""Derivatives and batches of loops, and the memory that the way back takes."""

import numpy as np
import pytest

import fusegl
from fusegl.ir.primitives import Stack
from fusegl.transforms import checkpoints
from tests.compiling import traced
from tests.transforms.helpers import (
    as_shaders,
    assert_close,
    check_derivatives,
    check_transforms,
    complex_normal,
    interpreted,
    normal,
)

V, W, XS, MATRIX = normal(6), normal(6, seed=1), normal(23, 6, seed=2), normal(6, 6, seed=3) / 3


def recurrent(h, xs, weights):
    def step(h, x):
        h = np.tanh(h @ weights + x)
        return h, (h.sum(), h * x)

    return fusegl.scan(step, h, xs)


def counted(x, rate):
    return fusegl.fori_loop(2, 25, lambda i, c: (c[1], np.sin(c[0] * rate) + i / 50), (x, np.ones(6)))


def wave(u, speed):
    before = u.copy()
    seen = np.zeros((23, 2))
    for n in range(23):
        after = 2 * u - before
        after[1:-1] += speed[1:-1] ** 2 / 9 * (u[2:] - 2 * u[1:-1] + u[:-2])
        before, u = u, after
        seen[n] = u[[1, 4]]
    return seen


def history(first, rate):
    u = np.zeros((24, 6))
    u[0] = first
    for t in range(23):
        u[t + 1] = np.sin(u[t] * rate) + u[t // 2] / 4
    return u


def branching(xs, limit):
    total, kept = np.float64(0), []
    for x in xs[:, 0]:
        if x > 0:
            total = total * 0.5 + np.sqrt(x) * limit[0]
        else:
            total += min(x, limit[1]) ** 2
        kept.append(total)
    return np.array(kept)


def triangle(xs):
    out = np.zeros(23)
    for i in range(23):
        for j in range(i):
            out[i] += np.cos(xs[i, 0] * xs[j, 1] + out[j] / 9)
    return out


def nested(x, rate):
    def outer(i, x):
        return fusegl.fori_loop(0, 17, lambda j, y: np.cos(y * rate / 2 + x), x)

    return fusegl.fori_loop(0, 18, outer, x)


def newton(a):
    a = a * a + 1
    return fusegl.while_loop(lambda x: abs(x * x - a).max() > 1e-3, lambda x: (x + a / x) / 2, a)


def as_long_as_the_data_says(x):
    return fusegl.fori_loop(0, (x.argmax() + 1) * 7, lambda i, y: np.sin(y) + x / (i + 1), x)


def rotating(z, x):
    for _ in range(23):
        z = z * np.exp(1j * x * abs(z) / 9)
    return z


def descent(x, w):
    for _ in range(23):
        x = x - 0.1 * fusegl.grad(lambda x: np.sin(x * w).sum())(x)
    return x


CASES = {
    "scan": (recurrent, V, XS, MATRIX),
    "fori_loop": (counted, V, W),
    "in place": (wave, V, W),
    "history": (history, V, W),
    "branches": (branching, XS, W),
    "triangle": (triangle, XS),
    "nested": (nested, V, W),
    "while_loop": (newton, V),
    "a traced count": (as_long_as_the_data_says, V),
    "complex": (rotating, complex_normal(6), V),
}
ON_EVERY_RUN = ("in place", "while_loop")


@pytest.fixture(params=["stacked", "checkpoints"])
def budget(request, monkeypatch):
    if request.param == "checkpoints":
        monkeypatch.setattr(checkpoints, "BUDGET", 1)
        monkeypatch.setattr(checkpoints, "_MOST_SLOTS", 2)


@pytest.mark.parametrize("order", [1, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", CASES)
def test_the_rules(name, budget, order):
    assert any(node.ends_loop for node in traced(*CASES[name]).nodes)
    check_transforms(*CASES[name], order=order)


@pytest.mark.underflows
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in ON_EVERY_RUN)) for name in CASES]
)
def test_shaders_compute_them(name, budget):
    check_transforms(*CASES[name], run=as_shaders, order=1)


def test_a_gradient_inside_a_loop():
    def by_hand(x, w):
        for _ in range(23):
            x = x - 0.1 * w * np.cos(x * w)
        return x

    check_transforms(descent, V, W, plain=by_hand)


@pytest.mark.parametrize("function", [newton, as_long_as_the_data_says])
def test_each_row_has_its_own_count(function):
    rows = np.stack([V, np.roll(V, 1) * 30, np.roll(V, 3) / 9])
    batched = fusegl.vmap(function)
    assert_close(interpreted(batched)(rows), np.stack([function(row) for row in rows]))
    check_derivatives(batched, rows, order=1, plain=interpreted(batched))


def stacked_bytes(function, *args):
    graph = traced(fusegl.grad(function), *args)
    return sum(node.nbytes for node in graph.nodes if isinstance(node.op, Stack))


def relaxed(u, steps):
    for _ in range(steps):
        u[1:-1] += np.sin(u[2:] - u[:-2])
    return u.sum()


def test_memory_grows_as_the_root_of_the_count_past_the_budget():
    u = fusegl.Spec(1 << 18, "float32")
    within = checkpoints.BUDGET >> 20
    assert stacked_bytes(relaxed, u, within) == checkpoints.BUDGET
    for steps in (within + 1, 10_000, 10_007, 1_000_000):
        assert stacked_bytes(relaxed, u, steps) <= 2.2 * steps**0.5 * (1 << 20)


def test_of_an_array_that_is_filled_only_the_rows_are_kept():
    def filled(first):
        u = np.zeros((1001, 50))
        u[0] = first
        for t in range(1000):
            u[t + 1] = np.sin(u[t])
        return u.sum()

    assert stacked_bytes(filled, normal(50)) == 1000 * 50 * 8


def test_a_linear_loop_keeps_nothing():
    def smoothed(u):
        for _ in range(1000):
            u[1:-1] = (u[2:] + u[:-2]) / 2
        return (u * u).sum()

    assert stacked_bytes(smoothed, normal(50)) == 0


def test_a_shader_counts_the_iterations_of_a_loop_with_a_condition():
    def power(x):
        return fusegl.while_loop(lambda total: total < 100, lambda total: total * x, x)

    value, slope = as_shaders(fusegl.value_and_grad(power))(np.float32(2))
    assert (value, slope) == (2**7, 7 * 2**6)


def test_a_batch_of_gradients_through_a_slice_to_the_end():
    def tails(x):
        total = np.float64(0)
        for i in range(23):
            total += np.sin(x[i:]).sum()
        return total

    x = normal(23)
    check_transforms(fusegl.grad(tails), x, order=1, plain=lambda x: np.cos(x) * np.arange(1, 24))
