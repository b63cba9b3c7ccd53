"""The text of shaders, which glslang judges."""

from itertools import product

import numpy as np
import pytest

from benchmarks.programs import PROGRAMS
from benchmarks.workloads import dense_relu, softmax
from fusegl import Spec
from fusegl.codegen.glsl import library
from fusegl.limits import Limits, Workaround
from tests.compiling import GPU_LIKE, TARGETS, floats, lower, validate_glsl


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_workloads_are_legal_glsl_in_few_kernels(name, tmp_path):
    function, make, most = PROGRAMS[name]
    args, sources = make(), set()
    for limits in TARGETS.values():
        kernels = lower(function, *args, limits=limits).kernels
        assert limits.fragment or len(kernels) <= most
        sources.update(kernel.source for kernel in kernels)
    validate_glsl(sources, tmp_path)


def test_a_gpu_shares_rows_and_matmuls_within_a_work_group():
    layer = floats(70, 100), floats(100, 90), floats(90)
    for function, args in ((softmax, [floats(64, 1000)]), (dense_relu, layer)):
        (kernel,) = lower(function, *args, limits=GPU_LIKE).kernels
        assert "\nshared float " in kernel.source


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64"])
def test_a_new_length_needs_no_new_shader(dtype):
    f = lambda a, b, s: np.sin(a) * b + s
    shapes = [1, 2, 3, 16, 1000, 1001, (7, 9), (2, 1, 3), 1 << 26]
    plans = [lower(f, Spec(shape, dtype), Spec(shape, dtype), 1.0) for shape in shapes]
    assert len({plan.kernels[0].source for plan in plans}) == 1


@pytest.mark.parametrize("workarounds", [(), Workaround], ids=["plain", "worked-around"])
@pytest.mark.parametrize(("software", "fast"), [(True, False), (True, True), (False, False)])
def test_the_math_library_is_legal_glsl(software, fast, workarounds, tmp_path):
    limits = Limits(software=software, workarounds=frozenset(product(workarounds, ("f32", "f64"))))
    names = [name for name in library._definitions() if not name.startswith("fast_")]
    definitions = library.link(names, limits, fast=fast).values()
    validate_glsl("\n".join(["#version 430", *definitions, "void main() {}"]), tmp_path)
