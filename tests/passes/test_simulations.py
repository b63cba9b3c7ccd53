"""How many kernels a simulation's step takes."""

import numpy as np
import pytest

from benchmarks.simulations import flow, lattice, populations_first, populations_last
from tests.compiling import GPU_LIKE, floats, lower
from tests.shaders.test_simulations import plate

STEPS = [(populations_first, 0), (populations_last, 2)]


@pytest.mark.parametrize(("step", "axis"), STEPS)
def test_a_lattice_boltzmann_step_takes_four_kernels_at_most(step, axis):
    args = lattice(48, 64, axis)
    assert len(lower(step, *args).kernels) <= 4
    assert 0 < sum(bool(kernel._group.within) for kernel in lower(flow(step), *args).kernels) <= 4


def test_a_stack_of_many_arrays_is_one_kernel():
    assert len(lower(lambda x: np.stack([x * i for i in range(12)]), floats(100, 100)).kernels) == 1


def passes(shape, **options):
    kernels = lower(plate, floats(*shape), 101, **options).kernels
    return [kernel._group.within.trips for kernel in kernels if kernel._group.shape == shape]


def test_a_large_stencil_makes_two_steps_in_a_pass_on_the_cpu():
    assert passes((512, 512)) == [51]
    assert passes((64, 64)) == passes((512, 512), limits=GPU_LIKE) == [101]
