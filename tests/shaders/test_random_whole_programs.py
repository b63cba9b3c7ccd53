"""Seeded random programs of views, writes, reductions and gathers, on odd shapes and small device limits."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.compiling import FRAGMENT, GPU_LIKE
from tests.helpers import TINY, TINY_FRAGMENT, TINY_GPU, check, device_with


def box(rng, shape):
    def side(extent):
        start = int(rng.integers(extent))
        stop = int(rng.integers(start + 1, extent + 1))
        return [
            slice(None),
            slice(start, stop),
            slice(start, None, 2),
            slice(stop - 1, None, -1),
            slice(start, start + 1),
        ][rng.integers(5)]

    return tuple(map(side, shape))


def like(b, a):
    """`b`'s values in `a`'s shape and dtype."""
    return np.resize(b, a.shape).astype(a.dtype) if a.shape != b.shape else b.astype(a.dtype)


def write(rng, a, b, axis):
    key = box(rng, a.shape)
    a[key] = like(b, a[key])
    return a


def shift(rng, a, b, axis):
    view = np.moveaxis(a, axis, 0)
    view[1:] += view[:-1]
    return a


def many_writes(rng, a, b, axis):
    view = np.moveaxis(a, axis, 0)
    for i in range(1, min(len(view), 12)):
        view[i] = np.maximum(view[i - 1], view[i])
    return a


def scatter(rng, a, b, axis):
    positions = (b.ravel()[:9].astype(np.int32) % len(a),)
    if rng.integers(2):
        np.add.at(a, positions, a[0].copy())
    else:
        a[positions] = a[0].copy()
    return a


def masked(rng, a, b, axis):
    a[a > 3] = 1
    return a


# Whole numbers that stay small, so that every order of summing gives the same.
STEPS = [
    write, write, shift, many_writes, scatter, masked,
    lambda rng, a, b, axis: a[box(rng, a.shape)],
    lambda rng, a, b, axis: a.transpose(rng.permutation(a.ndim)),
    lambda rng, a, b, axis: a.copy().reshape(a.shape[::-1]),
    lambda rng, a, b, axis: a + like(b, a),
    lambda rng, a, b, axis: a > 2,
    lambda rng, a, b, axis: np.roll(a, 3, axis) * a % 7,
    lambda rng, a, b, axis: np.concatenate([a, np.flip(a, axis)], axis),
    lambda rng, a, b, axis: np.pad(a, 2, ["constant", "edge", "reflect", "wrap"][rng.integers(4)]),
    lambda rng, a, b, axis: np.atleast_1d(a.sum(axis) % 11),
    lambda rng, a, b, axis: np.atleast_1d(a.argmax(axis)),
    lambda rng, a, b, axis: a.max(axis, keepdims=True) * a % 9,
    lambda rng, a, b, axis: a == a.min(),
    lambda rng, a, b, axis: np.any(a > 5, axis, keepdims=True),
    lambda rng, a, b, axis: a.cumsum(axis) % 13,
    lambda rng, a, b, axis: np.sort(a, axis),
    lambda rng, a, b, axis: np.take(a, b.ravel()[:21].astype(np.int32) % a.shape[axis], axis),
    lambda rng, a, b, axis: np.atleast_1d(a @ np.swapaxes(a, -1, max(-2, -a.ndim)) % 5),
]  # fmt: skip
SHAPES = [
    (1,),
    (5,),
    (37,),
    (64,),
    (1003,),
    (3, 4),
    (4, 8),
    (16, 16),
    (33, 2),
    (7, 33),
    (40, 3),
    (65, 67),
    (64, 128),
    (2, 300),
    (5, 6, 19),
    (17, 9, 3),
]
# A gather or a reduction needs its whole source in reach, so only the other limits are tiny.
SMALL = [replace(TINY, texels=1 << 20), replace(TINY_GPU, block_bytes=1 << 18), FRAGMENT, TINY_FRAGMENT]
DTYPES = ["u1", "i2", "i4", "i8", "f4", "f4", "f8"]


class Choices:
    """Seeded choices that a traced function may make: `jit` refuses a real generator."""

    def __init__(self, seed):
        self.state = seed

    def integers(self, low, high=None):
        low, high = (0, low) if high is None else (low, high)
        self.state = (self.state * 6364136223846793005 + 1442695040888963407) % 2**64
        return low + (self.state >> 33) % (high - low)

    def permutation(self, count):
        return sorted(range(count), key=lambda _: self.integers(1000))


def check_program(seed):
    choose = Choices(seed)
    data = np.random.default_rng(seed)
    args = [
        data.integers(0, 9, SHAPES[choose.integers(len(SHAPES))]).astype(DTYPES[choose.integers(len(DTYPES))])
        for _ in range(2)
    ]
    limits = [None, None, GPU_LIKE, *SMALL][choose.integers(5)]

    def program(*args):
        rng = Choices(seed + 1)
        values = list(args)
        for _ in range(rng.integers(2, 8)):
            a, b = (values[-1 - rng.integers(min(3, len(values)))] for _ in range(2))
            result = STEPS[rng.integers(len(STEPS))](rng, a, b, rng.integers(a.ndim))
            values.append(result if result.size <= 15_000 else a)
        return [value.copy() for value in values[-3:]]

    check(program, *args, rtol=0, device=device_with(limits), fuse=seed % 7 != 0)


@pytest.mark.parametrize("examples", [20, pytest.param(400, marks=pytest.mark.slow)])
def test_random_whole_programs(examples):
    @settings(
        derandomize=True,
        max_examples=examples,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.integers(0, 2**32))
    def run(seed):
        check_program(seed)

    run()
