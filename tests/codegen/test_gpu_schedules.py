"""What a GPU is given: enough invocations, few barriers, and `fma` only where it is safe."""

import re
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.workloads import layernorm_gelu, nbody, softmax
from fusegl import Spec
from fusegl.codegen.glsl.fma import contracted
from fusegl.limits import BUSY, Workaround
from tests.compiling import GPU_LIKE, LLVMPIPE, TARGETS, floats, lower, validate_glsl
from tools.kernel_statistics import figures, launch


def kernels(function, *shapes, limits=GPU_LIKE):
    return lower(function, *(floats(*shape) for shape in shapes), limits=limits).kernels


FEW_RESULTS = {
    "column sums": (lambda x: x.sum(0), (4096, 1024)),
    "odd column maxima": (lambda x: x.max(0), (4099, 1021)),
    "narrow columns": (lambda x: x.mean(0), (1_000_003, 3)),
    "tall columns": (lambda x: x.sum(0), (100_000, 64)),
    "middle axes": (lambda x: x.mean((1, 2)), (8, 112, 112, 32)),
    "long rows": (lambda x: x.sum(1), (40, 30_000)),
    "all pairs": (nbody, (2048, 3), (2048,)),
    "vector times matrix": (np.matmul, (4096,), (4096, 4096)),
    "deep matmul": (np.matmul, (128, 20_000), (20_000, 128)),
}


@pytest.mark.parametrize("name", FEW_RESULTS)
def test_few_results_still_fill_the_device(name, tmp_path):
    first, *others = found = kernels(*FEW_RESULTS[name])
    assert launch(first)["invocations"] >= BUSY
    assert len(others) <= 1
    validate_glsl([kernel.source for kernel in found], tmp_path)


def test_the_chunks_of_a_matmul_still_go_through_shared_memory():
    assert "slab_a" in kernels(*FEW_RESULTS["deep matmul"])[0].source


@pytest.mark.parametrize(
    ("function", "shape", "limits"),
    [
        (lambda x: x.sum(0), (200, 100), GPU_LIKE),
        (lambda x: x.sum(0), (100, 200_000), GPU_LIKE),
        (lambda x: x.prod(0), (4096, 1024), GPU_LIKE),
        (softmax, (4096, 1024), GPU_LIKE),
        (lambda x: x.sum(0), (4096, 1024), LLVMPIPE),
    ],
    ids=["little work", "many results", "ordered", "rows", "on a CPU"],
)
def test_other_reductions_stay_whole(function, shape, limits):
    assert len(kernels(function, shape, limits=limits)) == 1


def test_neighbouring_windows_need_no_team():
    (kernel,) = kernels(lambda x, w: np.convolve(x, w, "valid"), (1_000_000,), (128,))
    assert launch(kernel)["barriers"] == 0


@pytest.mark.parametrize("row", [64, 300, 1024, 20_000])
def test_a_reduction_takes_at_most_three_barriers(row):
    for function, *shapes in ([softmax, (4096, row)], [layernorm_gelu, (4096, row), (row,), (row,)]):
        (kernel,) = kernels(function, *shapes)
        assert 4 <= launch(kernel)["barriers"] <= 6


def test_a_team_keeps_within_the_least_shared_memory():
    def f(*arrays):
        return [x.max(0) for x in arrays]

    arrays = [Spec((2000, 8), dtype) for dtype in ("float32", "int32", "uint32", "int64", "bool")]
    (kernel,) = lower(f, *arrays, limits=replace(GPU_LIKE, blocks=16)).kernels
    declared = re.findall(r"shared (\w+) \w+\[(\d+)\];", kernel.source)
    assert len({glsl_type for glsl_type, _ in declared}) == len(arrays)
    assert sum(int(length) * (8 if glsl_type == "uvec2" else 4) for glsl_type, length in declared) <= 1 << 14


@pytest.mark.parametrize(
    ("function", "row", "fuses"),
    [
        (lambda x, y: (x * y).sum(1), 100, True),
        (lambda x, y: ((x - y) ** 2).sum(1), 3, True),
        (lambda x, y: ((x - y) ** 2).sum(1), 2, False),
        (lambda x, y: (x * y).sum(1), 9, False),
        (lambda x, y: (x * y).max(1), 100, False),
        (lambda x, y: (x * y + y).sum(1), 100, False),
        (lambda x, y: x * x - y * y, 100, False),
        (lambda x, y: np.exp(x), 100, True),
    ],
)
def test_where_a_product_and_a_sum_are_fused(function, row, fuses):
    def has_fma(limits):
        return any("fma(" in each.source for each in kernels(function, (50, row), (50, row), limits=limits))

    assert has_fma(GPU_LIKE) == fuses
    regrouping = replace(GPU_LIKE, workarounds=frozenset({(Workaround.OPAQUE, "f32")}))
    assert not any(map(has_fma, (LLVMPIPE, TARGETS["es"], regrouping)))


@pytest.mark.parametrize(
    ("written", "fused"),
    [
        ("x * x + 1.5e-3", "fma(x, x, 1.5e-3)"),
        ("1.0 - x * 2.0 * x", "fma(-x * 2.0, x, 1.0)"),
        ("1.0 - -x * x", "fma(x, x, 1.0)"),
        ("x * x - x / 3.0", "fma(x, x, -x / 3.0)"),
        ("1.0 + x * x + x", "fma(x, x, 1.0) + x"),
        ("x < 0.0 ? f(x * x + x) : x", "x < 0.0 ? f(fma(x, x, x)) : x"),
        ("x * x / 3.0 + x", "x * x / 3.0 + x"),
        ("float(n * n + digits(x) * 2)", "float(n * n + digits(x) * 2)"),
    ],
)
def test_the_library_is_contracted_as_it_is_written(written, fused):
    function = "float g(float x, int n) {{ return {}; }}".format
    assert contracted(function(written)) == function(fused)


@pytest.mark.parametrize(
    ("message", "found"),
    [
        (
            "Shader Stats: SGPRS: 128 VGPRS: 72 Code Size: 2176 LDS: 0 Spilled SGPRs: 2 Spilled VGPRs: 3",
            {"code_bytes": 2176, "registers": 72, "spills": 5},
        ),
        (
            "CS SIMD8 shader: 551 inst, 1 loops, 9000 cycles, 4:6 spills:fills, 9 sends",
            {"instructions": 551, "lanes": 8, "spills": 4},
        ),
        (
            "type: 5, local: 16, shared: 0, gpr: 31, inst: 157, loops: 1, bytes: 2512",
            {"instructions": 157, "registers": 31, "spills": 16},
        ),
    ],
    ids=["AMD", "Intel", "nouveau"],
)
def test_each_compilers_statistics_are_understood(message, found):
    assert figures(message) == found
