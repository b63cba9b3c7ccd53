"""A process that lives long: bounded caches, running out of memory, and starting warm."""

import gc
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

import fusegl
from fusegl.api import cache
from tests.helpers import assert_same, normal, run_python


def test_the_caches_are_measured_and_cleared(device):
    fusegl.clear_caches()
    before, x = fusegl.cache_info(), normal(300, 200)
    function = fusegl.jit(lambda x: x * 1.2345 + x[::-1], device=device)
    result, resident = function(x), fusegl.to_device(x, device)
    function(x)
    info = fusegl.cache_info()
    assert (info.plans, info.programs) == (1, before.programs + 1)
    assert info.used_bytes >= before.used_bytes + x.nbytes
    assert info.pooled_bytes >= x.nbytes

    fusegl.clear_caches()
    info = fusegl.cache_info()
    assert (info.plans, info.programs, info.pooled_bytes) == (0, before.programs, 0)
    assert not device._driver.memory._garbage
    assert not device._driver.programs._garbage
    assert_same(result, x * 1.2345 + x[::-1], rtol=1e-6, atol=1e-6)
    assert_same(np.asarray(function(resident)), result)


def test_clearing_while_other_threads_call():
    function, x = fusegl.jit(lambda x: x + 1), normal(30_000)

    def work(i):
        if i % 10 == 0:
            fusegl.clear_caches()
        fusegl.cache_info()
        return (function(x) == x + 1).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(60)))


def test_the_plan_that_was_used_longest_ago_is_dropped(monkeypatch):
    monkeypatch.setattr(cache, "_KEYS", 4)
    function = fusegl.jit(lambda x: x + 1)
    popular = function.lower(normal(100))
    for length in range(1, 10):
        function(normal(length))
        assert function.lower(normal(100)) is popular
    assert len(function._whole.variants.entries()) == 4


def test_a_methods_dropped_plans_leave_nothing_behind(monkeypatch):
    class Layer:
        @fusegl.jit
        def forward(self, x):
            return x + 1

    monkeypatch.setattr(cache, "_KEYS", 2)
    layer = Layer()
    for length in range(1, 9):
        layer.forward(normal(length))
    gc.collect()
    assert len(weakref.getweakrefs(layer)) <= 3
    del layer
    gc.collect()
    assert len(Layer.forward._whole.variants.entries()) == 0


def test_plans_hold_no_copy_of_a_large_captured_array():
    weights = normal(512, 512)
    function = fusegl.jit(lambda x: (weights * x.max()).sum())
    function(normal(1))
    before = fusegl.cache_info().used_bytes
    plans = [function.lower(x) for x in map(normal, range(2, 6)) if function(x)]
    assert fusegl.cache_info().used_bytes <= before
    assert [node for plan in plans for node in plan._simplified.nodes if node.label == "array"] == []


def test_the_pool_is_bounded(monkeypatch):
    monkeypatch.setattr("fusegl.runtime.objects.pool.POOL_BYTES", 4 << 20)
    fusegl.clear_caches()
    function = fusegl.jit(lambda x: x + 1)
    for length in np.geomspace(1e5, 8e5, 20).astype(int):
        function(normal(length))
    assert 0 < fusegl.cache_info().pooled_bytes <= 4 << 20


OUT_OF_MEMORY = """
    import resource, numpy as np, psutil, fusegl

    MB = 1 << 20
    double = fusegl.jit(lambda x: x * 2)
    filled = fusegl.jit(lambda x, megabytes: np.zeros(megabytes * MB // 4, np.float32) + x[0])
    x = fusegl.to_device(np.ones(4, np.float32))
    filled(x, 200)
    double(x)
    assert fusegl.cache_info().pooled_bytes >= 200 * MB
    limit = psutil.Process().memory_info().vms + 150 * MB
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))

    if x.device.shaders == "compute":  # llvmpipe frees a texture that it has drawn to in its own time
        assert filled(x, 250).nbytes == 250 * MB  # it fits only once the pool is freed
    try:
        filled(x, 900)
    except fusegl.LimitError as error:
        print(error)
    print(np.asarray(double(x)))
"""


@pytest.mark.parametrize("shaders", ["compute", "fragment"])
@pytest.mark.system_driver
def test_a_failed_allocation_frees_the_pool_and_the_device_goes_on(shaders):
    printed = run_python(OUT_OF_MEMORY, FUSEGL_SHADERS=shaders, MALLOC_ARENA_MAX="1")
    assert "ran out of memory while allocating" in printed
    assert "[2. 2. 2. 2.]" in printed


@pytest.mark.parametrize("failures", [1, 2])
def test_an_allocation_is_tried_twice(failures, device, monkeypatch):
    function, x = fusegl.jit(lambda x: x + 1, device=device), normal(5000)
    fusegl.clear_caches()
    function(normal(9000))
    pooled, gl = [], device._driver.gl

    def check(doing, **options):
        if doing.startswith("allocating") and len(pooled) < failures:
            pooled.append(fusegl.cache_info().pooled_bytes)
            raise fusegl.LimitError("out of memory")

    monkeypatch.setattr(gl, "check", check)
    if failures == 2:
        with pytest.raises(fusegl.LimitError):
            function(x)
        assert pooled[0] > pooled[1] == 0
    assert_same(function(x), x + 1)
    assert len(pooled) == failures


FIRST_CALL = """
    import numpy as np, fusegl
    softmax = lambda x: np.exp(x - x.max(1, keepdims=True)) / np.exp(x).sum(0)
    print(fusegl.jit(softmax)(np.zeros((4, 40), np.float32))[0, 0])
"""


@pytest.mark.system_driver
def test_a_second_process_compiles_nothing_new(tmp_path):
    def cached(seed):
        assert "0.25" in run_python(FIRST_CALL, MESA_SHADER_CACHE_DIR=str(tmp_path), PYTHONHASHSEED=seed)
        return {path for path in tmp_path.rglob("*") if path.is_file() and path.name != "index"}

    cached("1")  # Mesa writes on a thread of its own, and a busy machine's exit may cut that short
    first = cached("1")
    assert len(first) >= 2  # the linked program, and llvmpipe's machine code
    assert cached("2") == first


def test_a_home_that_cant_be_written_is_no_error(monkeypatch):
    monkeypatch.delenv("MESA_SHADER_CACHE_DIR", raising=False)
    home = Path("/proc/self")  # read-only even for root
    assert "0.25" in run_python(FIRST_CALL, HOME=str(home), XDG_CACHE_HOME=str(home / ".cache"))


@pytest.mark.slow
def test_5000_shapes_dont_grow_memory_without_end():
    # Every fifth has a shader of its own.
    elementwise, rows = fusegl.jit(lambda x: np.tanh(x) + 1), fusegl.jit(lambda x: x.max(axis=1))
    sizes, data = [], normal(400_000)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        for i in range(5000):
            elementwise(data[: 1 + 79 * i]) if i % 5 else rows(data[: 3 * (i + 1)].reshape(3, -1))
            if i % 500 == 499:
                gc.collect()
                sizes.append(psutil.Process().memory_info().rss)
    print(sizes)
    assert len(elementwise._whole.variants.entries()) == len(rows._whole.variants.entries()) == 256
    assert sizes[-1] - sizes[3] < 50 << 20, sizes
