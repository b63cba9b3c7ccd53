"""The steps of an unrolled loop share their shaders."""

import numpy as np
import pytest

from tests.compiling import TARGETS, floats, lower


def smoothed(coefficients):
    def function(x):
        for c in coefficients:
            x = np.cumsum(x * c + 0.375)
        return x

    return function


def swept(steps):
    def function(a):
        i = 1
        while i <= steps:
            a[i] = a[i - 1][::-1] * (1 + i / 64) + i
            i += 1
        return a

    return function


def shaders(compilation):
    return {kernel._program.shader.key for kernel in compilation.kernels}


@pytest.mark.parametrize("target", TARGETS)
def test_more_coefficients_need_no_more_shaders(target):
    few, many = (
        lower(smoothed([1.5 + k % 5 + k // 10 for k in range(steps)]), floats(500), limits=TARGETS[target])
        for steps in (4, 12)
    )
    assert len(many.kernels) > len(few.kernels)
    assert shaders(many) == shaders(few)


@pytest.mark.parametrize("target", ["llvmpipe", "gpu"])
def test_more_rows_need_no_more_shaders(target):
    few, many = (lower(swept(steps), floats(32, 1000), limits=TARGETS[target]) for steps in (4, 12))
    assert len(many.kernels) > len(few.kernels)
    assert shaders(many) == shaders(few)


def test_a_constant_that_all_steps_agree_on_stays_a_literal():
    sources = "".join(kernel.source for kernel in lower(smoothed([1.5, 2.5, 3.5, 4.5]), floats(500)).kernels)
    assert "+ 0.375" in sources and "numbers[0]" in sources
    assert "numbers[1].x" not in sources and "3.5" not in sources


def test_steps_that_agree_on_all_have_no_uniforms():
    assert not any("numbers" in kernel.source for kernel in lower(smoothed([1.5] * 4), floats(500)).kernels)


@pytest.mark.parametrize(("divisors", "is_shared"), [([3, 5, 7, 11], False), (range(3, 12), True)])
def test_a_few_integer_divisors_stay_literals(divisors, is_shared):
    def function(x):
        for divisor in divisors:
            x = np.cumsum(x % divisor, dtype=np.int32)
        return x

    kernels = lower(function, np.zeros(500, np.int32)).kernels
    assert any("numbers" in kernel.source for kernel in kernels) == is_shared
