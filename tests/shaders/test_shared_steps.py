"""Steps that share a shader each get their own constants."""

import numpy as np
import pytest

import fusegl
from tests.compiling import FRAGMENT, GPU_LIKE
from tests.helpers import assert_same, device_with

AWKWARD = [3.0, -0.0, 0.375, np.inf, 3.0, np.nan, -7.25, 6e4]


def filled(a, values):
    i = 0
    while i < len(values):
        a[i + 1] = np.maximum(a[i + 1][::-1] * values[i], a[0]) - values[-i]
        i += 1
    return a


def check_steps(values, dtype, limits=None):
    a = (np.arange(90 * 2000).reshape(90, 2000) % 7 + 1).astype(dtype)  # few rows would fuse as planes
    function = fusegl.jit(lambda a: filled(a, values), device=device_with(limits))
    assert any(kernel._group.constants for kernel in function.lower(a).kernels)
    with np.errstate(all="ignore"):
        assert_same(function(a.copy()), filled(a.copy(), values))


@pytest.mark.parametrize("limits", [None, GPU_LIKE], ids=["default", "gpu-like"])
def test_floats(limits):
    check_steps(AWKWARD, np.float32, limits)


def test_half_floats():
    check_steps(AWKWARD, np.float16)


@pytest.mark.parametrize("dtype", [np.int8, np.uint32, np.int64])
def test_integers(dtype):
    info = np.iinfo(dtype)
    check_steps([3, info.max, 5, info.min + 2, 7, 3, 11, 13], dtype)


def test_fragment_shaders():
    def stepped(x):
        for c in [3, 5, 7, 3, 9]:
            x = np.cumsum(x * c % 11, dtype=np.int32)
        return x

    x, function = np.arange(500, dtype=np.int32), fusegl.jit(stepped, device=device_with(FRAGMENT))
    assert any(kernel._group.constants for kernel in function.lower(x).kernels)
    assert_same(function(x), stepped(x))
