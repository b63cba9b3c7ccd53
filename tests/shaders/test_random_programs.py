"""Seeded random graphs: fused against unfused against NumPy, on devices with odd limits."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.compiling import FRAGMENT, GPU_LIKE
from tests.helpers import TINY, TINY_FRAGMENT, TINY_GPU, check, device_with

# Exact ones only, so that any difference is a fault.
STEPS = [
    lambda a, b: a + b,
    lambda a, b: a * b,
    lambda a, b: a * 1 - b,
    lambda a, b: a // b,
    lambda a, b: a % b,
    lambda a, b: a < b,
    lambda a, b: np.maximum(a, b),
    lambda a, b: np.where(a > 2, a, b),
    lambda a, b: abs(a) * 0.5,
    lambda a, b: np.logical_xor(a, b),
    lambda a, b: np.floor(a) + 3,
    lambda a, b: (a != 0).astype(b.dtype),
    lambda a, b: np.full_like(a, 3) * b,
]
DTYPES = ["?", "i1", "u1", "i2", "u4", "i4", "i8", "u8", "f2", "f4", "f8"]


@st.composite
def programs(draw):
    full = draw(st.lists(st.sampled_from([1, 2, 3, 4, 5, 7, 8, 17]), max_size=3))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    args = []
    for _ in range(draw(st.integers(1, 5))):
        shape = [
            draw(st.sampled_from([extent, extent, 1])) for extent in full[draw(st.integers(0, len(full))) :]
        ]
        args.append(np.array(rng.integers(-9, 99, shape)).astype(draw(st.sampled_from(DTYPES))))
    steps = draw(
        st.lists(
            st.tuples(st.sampled_from(STEPS), st.integers(1, 6), st.integers(1, 6)), min_size=3, max_size=14
        )
    )
    returned = draw(st.lists(st.integers(1, 8), min_size=1, max_size=5))

    def program(*args):
        values = list(args)
        for step, a, b in steps:
            values.append(step(values[-a % len(values)], values[-b % len(values)]))
        return [values[-back % len(values)] for back in returned]

    return program, args


@pytest.mark.parametrize("examples", [60, pytest.param(1000, marks=pytest.mark.slow)])
def test_random_programs(examples):
    @settings(
        derandomize=True,
        max_examples=examples,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(programs(), st.sampled_from([None, GPU_LIKE, TINY, TINY_GPU, FRAGMENT, TINY_FRAGMENT]))
    def run(program, limits):
        function, args = program
        for fuse in (True, False):
            check(function, *args, rtol=0, device=device_with(limits), fuse=fuse)

    run()
