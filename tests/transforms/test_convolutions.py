"""The gradients of layers that slide windows: their values for many geometries, and what their plans store."""

from functools import partial

import numpy as np
import pytest

import fusegl
from fusegl import nn
from fusegl.compile import into_kernels, optimize
from fusegl.fusion.order import groups_in
from tests.compiling import FRAGMENT, LLVMPIPE, TARGETS, floats, labels, traced
from tests.helpers import device_with
from tests.transforms.helpers import (
    as_shaders,
    assert_close,
    check_derivatives,
    check_transforms,
    interpreted,
    normal,
)


@pytest.mark.parametrize("stride", [1, 2, 3, 4])
@pytest.mark.parametrize("dilation", [1, 2, 3])
def test_strides_and_dilations(stride, dilation):
    for size, padding in (2, 0), (5, 3):
        layer = partial(nn.conv1d, stride=stride, padding=padding, dilation=dilation)
        check_derivatives(layer, normal(2, 4, 14), normal(2, 4, size, seed=1), order=1)


def strided(x, weight):
    return nn.relu(nn.conv2d(x, weight, stride=(2, 1), padding=(1, 2), dilation=(1, 2), groups=2))


def test_the_gradient_has_derivatives_and_batches():
    gradient = fusegl.grad(lambda x, weight: np.sin(strided(x, weight)).sum(), (0, 1))
    check_transforms(gradient, normal(2, 4, 7, 5), normal(4, 2, 3, 3), order=1, plain=interpreted(gradient))


def test_a_nan_that_only_unused_windows_read_does_no_harm():
    def loss(weight, x):
        return np.where(np.arange(6) < 3, nn.conv1d(x, weight), 0).sum()

    x, weight = normal(2, 3, 8), normal(2, 3, 3)
    gradient = interpreted(fusegl.grad(loss))
    assert_close(gradient(weight, np.where(np.arange(8) < 5, x, np.nan)), gradient(weight, x))
    assert np.isnan(gradient(weight, np.where(np.arange(8) < 4, x, np.nan))).any()


@pytest.mark.slow
@pytest.mark.parametrize("limits", [LLVMPIPE, FRAGMENT], ids=["compute", "fragment"])
def test_shaders_compute_a_small_network(limits):
    def loss(x, weight):
        return np.sin(nn.max_pool2d(strided(x, weight), 3, 2, 1)).sum()

    gradient, args = (
        fusegl.grad(loss, (0, 1)),
        (np.float32(normal(2, 4, 7, 5)), np.float32(normal(4, 2, 3, 3))),
    )
    found = as_shaders(gradient, device=device_with(limits), host_calls=False)(*args)
    assert_close(found, interpreted(gradient)(*args), 1e-4)


@pytest.mark.parametrize("host_calls", [False, True])
def test_shaders_compute_them(host_calls):
    gradient = fusegl.grad(lambda x, weight: np.sin(nn.conv1d(x, weight, stride=2, padding=1)).sum(), (0, 1))
    args = np.float32(normal(4, 32, 1024)), np.float32(normal(32, 32, 3) / 10)
    assert_close(as_shaders(gradient, host_calls=host_calls)(*args), interpreted(gradient)(*args), 1e-4)


IMAGES, HEADS = floats(8, 64, 56, 56), floats(2, 8, 256, 64)
REALISTIC = {
    "plain": (partial(nn.conv2d, padding=1), IMAGES, floats(64, 64, 3, 3)),
    "strided": (partial(nn.conv2d, padding=1, stride=2), IMAGES, floats(64, 64, 3, 3)),
    "dilated": (partial(nn.conv2d, padding=2, dilation=2), IMAGES, floats(64, 64, 3, 3)),
    "in groups": (partial(nn.conv2d, padding=1, groups=4), IMAGES, floats(64, 16, 3, 3)),
    "depthwise": (partial(nn.conv2d, padding=1, groups=64), IMAGES, floats(64, 1, 3, 3)),
    "transposed": (partial(nn.conv_transpose2d, stride=2), IMAGES, floats(64, 16, 3, 3)),
    "max pool": (lambda x: nn.max_pool2d(x, 3, 1, 1), IMAGES),
    "strided max pool": (lambda x: nn.max_pool2d(x, 3, 2, 1), IMAGES),
    "average pool": (lambda x: nn.avg_pool2d(x, 3, 2, 1), IMAGES),
    "attention": (partial(nn.attention, is_causal=True), HEADS, HEADS, HEADS),
}


@pytest.mark.parametrize(
    ("target", "host_calls"),
    [
        ("llvmpipe", True),
        *(pytest.param(name, False, marks=pytest.mark.slow) for name in ("llvmpipe", "gpu", "fragment")),
        pytest.param("fragment", True, marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("name", REALISTIC)
def test_a_gradient_scatters_nothing_and_stores_no_windows(name, target, host_calls):
    layer, *args = REALISTIC[name]
    gradient = fusegl.grad(lambda *args: np.square(nn.relu(layer(*args))).sum(), range(len(args)))
    graph = traced(gradient, *args)
    assert not [label for label in labels(graph) if "scatter" in label]
    fused = into_kernels(optimize(graph, True), TARGETS[target], fused=True, host_calls=host_calls)
    assert max(node.size for group in groups_in(fused.regions) for node in group.writes) < 1.5 * IMAGES.size
