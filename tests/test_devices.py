"""Opening devices, and living in a process with threads, forks and other users of GL."""

import gc
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import run

import numpy as np
import pytest

import fusegl
from fusegl.backends import memory, registry
from tests.helpers import GPU_LIKE, assert_same, device_with, normal, run_python

FUSEGL = Path(sys.executable).with_name("fusegl")
NO_VENDOR = {"__EGL_VENDOR_LIBRARY_FILENAMES": "/nonexistent.json"}


def test_specs():
    default = fusegl.get_device()
    assert default.name in fusegl.devices()
    assert fusegl.get_device(default.name) is fusegl.get_device(default, shaders="compute") is default
    assert_same(fusegl.jit(np.negative, device="egl")(np.arange(3)), -np.arange(3))


@pytest.mark.parametrize(
    ("spec", "message"), [("cuda", "unknown"), ("egl:x", "unknown"), ("egl:99", "the last is")]
)
def test_bad_specs(spec, message, monkeypatch):
    with pytest.raises(fusegl.DeviceError, match=message):
        fusegl.get_device(spec)
    monkeypatch.setenv("FUSEGL_DEVICE", spec)
    with pytest.raises(fusegl.DeviceError, match=message):
        fusegl.get_device()


def test_hardware_comes_first(monkeypatch):
    real = registry._BACKENDS["egl"]

    class Three(real):
        count = staticmethod(lambda: 3)

        def __init__(self, index):
            if index == 0:
                raise fusegl.DeviceError("broken")
            super().__init__(0)

    class Renamed(fusegl.Device):
        def __init__(self, name, context):
            super().__init__(name, context)
            self.software = name != "three:2"

    monkeypatch.setitem(registry._BACKENDS, "three", Three)
    monkeypatch.setattr(registry, "Device", Renamed)
    assert fusegl.get_device("three").name == "three:2"


def test_a_software_default_is_logged_once():
    output = run_python(
        """
        import numpy as np, fusegl
        fusegl.jit(np.exp)(np.ones(3)), fusegl.jit(np.sin)(np.ones(3))
        print(fusegl.get_device().software)
        """,
        FUSEGL_DEVICE="",
    )
    assert output.count("software renderer") == output.count("True")


@pytest.mark.parametrize(
    "environment", [NO_VENDOR, {"MESA_GL_VERSION_OVERRIDE": "3.3", "FUSEGL_DEVICE": fusegl.devices()[-1]}]
)
def test_without_a_driver_import_works_and_a_call_says_what_to_install(environment):
    output = run_python(
        """
        import sys, numpy as np, fusegl
        f = fusegl.jit(np.exp)
        assert "OpenGL" not in sys.modules and fusegl.nn.relu(-1.0) == 0
        try:
            f(np.ones(3))
        except fusegl.DeviceError as error:
            print(error)
        """,
        **environment,
    )
    assert "apt-get install libegl1" in output


def test_devices_command():
    found = run([FUSEGL, "devices"], capture_output=True, text=True)
    assert found.returncode == 0
    assert fusegl.get_device().renderer in found.stdout
    failed = run([FUSEGL, "devices"], capture_output=True, text=True, env=NO_VENDOR)
    assert failed.returncode == 1
    assert "failed: EGL has no driver" in failed.stdout


def test_a_host_that_imported_pyopengl_first():
    output = run_python("""
        import OpenGL
        OpenGL.ERROR_CHECKING = False
        import OpenGL.GL, numpy as np, fusegl
        print(fusegl.jit(np.negative)(np.arange(3)))
    """)
    assert "[ 0 -1 -2]" in output


def test_a_hosts_egl_context_stays_current():
    host = device_with(GPU_LIKE)._context
    with host:
        assert_same(fusegl.jit(np.negative)(np.arange(3)), -np.arange(3))
        assert host._egl.GetCurrentContext() == host._context
    assert host._egl.GetCurrentContext() is None


def test_threads():
    table = normal(7)
    f = fusegl.jit(lambda x, s: x * s + table)

    def work(k):
        x = normal(1 + k % 5 * 4000, 7, seed=k)
        assert_same(f(x, k / 4), x * (k / 4) + table)
        return True

    for _ in range(2):  # the first pool's threads have ended by the time the second starts
        with ThreadPoolExecutor(6) as pool:
            assert all(pool.map(work, range(200)))
    assert table.flags.writeable


def test_a_forked_child_gets_an_error_if_gl_was_used():
    output = run_python("""
        import os, numpy as np, fusegl
        f = fusegl.jit(lambda x: x + 1)

        def child():
            if os.fork() == 0:
                try:
                    print(f(np.arange(2)), flush=True)
                except fusegl.DeviceError as error:
                    print(error, flush=True)
                os._exit(0)
            os.wait()

        child()
        f(np.arange(2))
        child()
        print(f(np.arange(3)))
    """)
    before, after, parent = output.splitlines()[:3]
    assert (before, parent) == ("[1 2]", "[1 2 3]")
    assert "spawn" in after


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


def test_10000_calls_leak_nothing():
    f = fusegl.jit(lambda x, s: np.sin(x) * s)
    small, large = normal(16), normal(20_000)
    resident = fusegl.to_device(small)
    device = fusegl.get_device()

    def measure(calls):
        for k in range(calls):
            f((small, large, resident)[k % 3], k / 3)
        gc.collect()
        with device._use:
            newest = device._gl.generate(device._gl.glGenBuffers)
            buffers = sum(device._gl.glIsBuffer(name) for name in range(newest + 1000))
        return np.array([tracemalloc.get_traced_memory()[0], resident_bytes(), buffers])

    tracemalloc.start()
    try:
        before = measure(300)
        growth = measure(10_000) - before
    finally:
        tracemalloc.stop()
    assert (growth <= [50_000, 4 << 20, 0]).all(), growth


def test_the_pool_is_bounded(monkeypatch):
    monkeypatch.setattr(memory, "POOL_BYTES", 8 << 20)
    f = fusegl.jit(lambda x: x + 1)
    results = [f(np.zeros(1 << 20, np.uint8)) for _ in range(20)]
    results.clear()
    assert sum(buffer.capacity for buffer in fusegl.get_device()._memory.pool.idle) <= 8 << 20


def test_buffers_that_die_in_a_reference_cycle_stay_usable():
    x = normal(3)
    cycle = [fusegl.to_device(x) for _ in range(3)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    for k in range(3):
        assert_same(fusegl.jit(np.add)(x, x * k), x + x * k)


def test_an_argument_is_not_kept_alive():
    x = normal(100_000)
    references = sys.getrefcount(x)
    f = fusegl.jit(lambda x: x + 1)
    f(x)
    gc.collect()
    assert sys.getrefcount(x) == references
