"""What the cost model hands to the host, and what it keeps in shaders."""

import numpy as np
import pytest

from fusegl import Spec, nn
from tests.compiling import GPU_LIKE, floats, lower

POSITIONS = Spec(1_000_000, "int64")
HANDED = {
    "matmul": (lambda a, b: np.maximum(a @ b, 0), floats(256, 256), floats(256, 256)),
    "matvec": (lambda a, b: a @ b, floats(1000, 1000), floats(1000)),
    "convolution": (lambda x, w: nn.conv2d(x, w, padding=1), floats(1, 64, 56, 56), floats(64, 64, 3, 3)),
    "sort": (np.sort, floats(100_000)),
    "argsort": (np.argsort, floats(100, 1000)),
    "percentile": (lambda x: np.percentile(x, 90), floats(1_000_000)),
    "bincount": (lambda i, w: np.bincount(i % 1000, w, 1000)[:1000], POSITIONS, Spec(1_000_000, "float64")),
    "column sums": (lambda x: x - x.sum(axis=0), floats(4096, 1024)),
}
KEPT = {
    "a small product": (lambda a, b: (a + 1) @ b, floats(8, 8), floats(8, 8)),
    "a mix of colours": (lambda x, w: np.sqrt(x) @ w, floats(1000, 1000, 3), floats(3)),
    "integers": (lambda a: a @ a, Spec((256, 256), "int32")),
    "a sum of computed terms": (lambda x: (x * x).sum(axis=0), floats(4096, 1024)),
    "a softmax": (nn.softmax, floats(4096, 1024)),
}


def host_calls(case, **options):
    return sum(kernel.on_host for kernel in lower(*case, **options).kernels)


@pytest.mark.parametrize("name", HANDED)
def test_it_is_handed_over(name):
    assert host_calls(HANDED[name], host_calls=True) == 1


@pytest.mark.parametrize("name", KEPT)
def test_it_is_kept(name):
    assert not host_calls(KEPT[name], host_calls=True)


def test_a_gpu_keeps_its_shaders():
    assert not host_calls(HANDED["matvec"], host_calls=True, limits=GPU_LIKE)


def test_views_need_no_copy():
    plan = lower(lambda a, b: a.T[1:] @ b[:, ::2], floats(256, 256), floats(256, 256), host_calls=True)
    assert [kernel.on_host for kernel in plan.kernels] == [True]
