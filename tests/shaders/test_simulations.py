"""Arrays that are taken apart into planes, and stencils that make two steps in a pass."""

import numpy as np
import pytest

import fusegl
from benchmarks.simulations import flow, lattice, populations_first, populations_last
from tests.helpers import check, normal


@pytest.mark.parametrize(("step", "axis"), [(populations_first, 0), (populations_last, 2)])
def test_a_lattice_boltzmann_flow(step, axis):
    check(step, *lattice(17, 23, axis), rtol=1e-12)
    check(flow(step), *lattice(17, 23, axis), 12, rtol=1e-12)


def multiples(x, axis):
    stack = np.stack([x * i for i in range(11)], axis)
    return stack, stack.max(axis) + stack.take(3, axis)


@pytest.mark.parametrize("axis", range(3))
def test_a_stack_of_many_arrays(axis):
    check(multiples, normal(17, 23), axis)


@pytest.mark.slow
def test_a_stack_of_many_arrays_on_every_device(device):
    check(multiples, normal(17, 23), 1, device=device)


def test_planes_that_a_scan_stacks_and_a_product_reads():
    def run(f, mix):
        def step(f, _):
            f = f.copy()
            for i in range(6):
                f[i, 1:] = np.roll(f[i - 1], i, 1)[1:] * 0.5
            f[[1, 4], 0] = f[[4, 1], -1]
            return f, f @ mix

        return fusegl.scan(step, f, np.arange(3, dtype=np.int32))

    check(run, normal(6, 20, 20), normal(20, 3, seed=1), rtol=1e-5, atol=1e-5)


def plate(u, steps, dt=0.2):
    t = 0.0
    for _ in range(steps):
        u[1:-1, 1:-1] += dt * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
        u[0], u[:, -1] = u[1], t
        t += 0.25
    return t


def test_time_tiles_give_numpys_bits_for_any_count():
    jitted = fusegl.jit(plate)
    for steps in 20, 21, 33, 40:
        ours, theirs = normal(259, 257), normal(259, 257)
        assert jitted(ours, steps) == plate(theirs, steps)
        np.testing.assert_array_equal(ours, theirs)


def test_time_tiles_with_two_grids_and_a_traced_count():
    def wave(now, count):
        def step(_, grids):
            before, now = grids
            after = now.copy()
            after[1:-1, 1:-1] = (now[2:, 1:-1] + now[1:-1, :-2]) * 0.5 - before[1:-1, 1:-1]
            return now, after

        return fusegl.fori_loop(0, 7, step, (now * 0, now)), fusegl.fori_loop(0, count, step, (now, now))

    check(wave, normal(256, 261), np.int32(3))
