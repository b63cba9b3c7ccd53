"""Opening devices, and living in a process with threads, forks and other users of GL."""

import copy
import gc
import os
import pickle
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import run

import numpy as np
import pytest

import fusegl
from fusegl.api import registry
from fusegl.backends.egl import EGLBackend, EGLContext
from tests.display import display  # noqa: F401
from tests.helpers import assert_same, normal, run_python

FUSEGL = Path(sys.executable).with_name("fusegl")
NO_VENDOR = {"__EGL_VENDOR_LIBRARY_FILENAMES": "/nonexistent.json", "DISPLAY": "", "WAYLAND_DISPLAY": ""}
MESA = f"egl:{EGLBackend().count() - 1}"  # the software device, which obeys these variables
TOO_OLD = {"MESA_GL_VERSION_OVERRIDE": "3.0", "MESA_GLES_VERSION_OVERRIDE": "2.0", "FUSEGL_DEVICE": MESA}


def private_device(shaders=None):
    """One that no other test is using, so that it can be closed."""
    return registry.open_device("egl:private", EGLBackend(), 0, shaders)


def test_specs():
    default = fusegl.get_device()
    assert default.name in fusegl.devices()
    assert fusegl.get_device(default.name) is fusegl.get_device(default, shaders=default.shaders) is default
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


def test_each_shader_stage_is_a_device_of_its_own(monkeypatch):
    monkeypatch.delenv("FUSEGL_SHADERS", raising=False)
    best, fragment = fusegl.get_device("egl:0"), fusegl.get_device("egl:0", shaders="fragment")
    assert (best.shaders, fragment.shaders) == ("compute", "fragment")
    assert fusegl.get_device(fragment, shaders="compute") is best
    with pytest.raises(fusegl.DeviceError, match=r"egl:0 \(compute shaders\) and egl:0 \(fragment shaders\)"):
        fusegl.jit(np.add)(fusegl.to_device(1, best), fusegl.to_device(1, fragment))
    with pytest.raises(fusegl.DeviceError, match="'compute' or 'fragment'"):
        fusegl.get_device(shaders="vertex")
    monkeypatch.setenv("FUSEGL_SHADERS", "fragment")
    assert fusegl.get_device("egl:0") is fragment
    assert fusegl.get_device(best) is best


@pytest.mark.parametrize("shaders", ["compute", "fragment"])
def test_a_pickle_keeps_the_shaders(shaders):
    device = fusegl.get_device("egl", shaders=shaders)
    parts = device, fusegl.to_device(normal(3), device), fusegl.jit(np.negative, device=device)
    same, array, function = pickle.loads(pickle.dumps(parts))
    assert same is array.device is function(array).device is copy.deepcopy(device) is device


@pytest.mark.parametrize(
    ("kinds", "best", "opened"),
    [
        ({"a": ["broken", "software", "gpu", "gpu"], "b": ["gpu"]}, "a:2", 2),
        ({"a": ["old gpu", "gpu"]}, "a:1", 2),
        ({"a": ["old gpu", "software"], "b": ["gpu"]}, "a:0", 2),
        ({"a": ["software"], "b": ["old gpu"]}, "b:0", 2),
        ({"a": ["old software"], "b": ["broken", "software", "software"]}, "b:1", 3),
    ],
)
def test_the_default_is_hardware_first_and_then_compute(kinds, best, opened, monkeypatch):
    made = []

    class Backend:
        def __init__(self, name):
            self.count = kinds[name].__len__

        def open(self, index):
            return EGLContext(0)

    class Pretender(fusegl.Device):
        def __init__(self, name, context, shaders):
            kind = kinds[name[0]][int(name[2:])]
            if kind == "broken":
                raise RuntimeError(kind)
            super().__init__(name, context, shaders="fragment" if "old" in kind else "compute")
            self.software = "software" in kind
            made.append(self)

    replaced = {"known_backends": lambda: kinds, "load_backend": Backend, "_open": {}, "_chosen": {}}
    for name, value in (replaced | {"Device": Pretender}).items():
        monkeypatch.setattr(registry, name, value)
    monkeypatch.delenv("FUSEGL_DEVICE", raising=False)
    monkeypatch.delenv("FUSEGL_SHADERS", raising=False)
    with fusegl.get_device() as device:
        assert (device.name, len(made)) == (best, opened)
        assert [each for each in made if not each.closed] == [device]


@pytest.mark.parametrize(
    ("environment", "version"),
    [
        ({"MESA_GL_VERSION_OVERRIDE": "3.3", "MESA_GLSL_VERSION_OVERRIDE": "330"}, "3.3 (Core"),
        ({"MESA_GL_VERSION_OVERRIDE": "3.0", "MESA_GLES_VERSION_OVERRIDE": "3.0"}, "OpenGL ES 3.0"),
        ({"GALLIUM_DRIVER": "softpipe"}, "3.3 (Core"),
    ],
)
@pytest.mark.system_driver
def test_an_older_driver_gets_fragment_shaders(environment, version, display, tmp_path):
    output = run_python(
        f"""
        import numpy as np, fusegl
        for spec in {MESA!r}, "glfw":
            device = fusegl.get_device(spec)
            assert device.shaders == "fragment" and device.version.startswith({version!r}), device.version
            print(fusegl.jit(np.negative, device=device)(np.arange(3)))
            try:
                fusegl.get_device(spec, shaders="compute")
            except fusegl.DeviceError as error:
                print(error)
        """,
        **environment,
        DISPLAY=display,
        FUSEGL_SHADERS="",
        MESA_SHADER_CACHE_DIR=str(tmp_path),
    )
    assert output.count("[ 0 -1 -2]") == output.count("compute shaders need OpenGL 4.3") == 2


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


@pytest.mark.parametrize("environment", [NO_VENDOR, TOO_OLD])
@pytest.mark.system_driver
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


@pytest.mark.system_driver
def test_devices_command():
    found = run([FUSEGL, "devices"], capture_output=True, text=True)
    assert found.returncode == 0
    assert fusegl.get_device().renderer in found.stdout
    assert f"{fusegl.get_device().shaders} shaders" in found.stdout
    failed = run([FUSEGL, "devices"], capture_output=True, text=True, env=os.environ | NO_VENDOR)
    assert failed.returncode == 1
    assert "failed: EGL has no driver" in failed.stdout
    assert "glfw:0  failed: GLFW needs a display" in failed.stdout
    assert "\ncurrent" not in found.stdout + failed.stdout


def test_a_host_that_imported_pyopengl_first():
    output = run_python("""
        import OpenGL
        OpenGL.ERROR_CHECKING = False
        import OpenGL.GL, numpy as np, fusegl
        print(fusegl.jit(np.negative)(np.arange(3)))
    """)
    assert "[ 0 -1 -2]" in output


def test_a_hosts_egl_context_stays_current():
    host = EGLContext(0)
    with host:
        assert_same(fusegl.jit(np.negative)(np.arange(3)), -np.arange(3))
        assert host._egl.GetCurrentContext() == host._context
    assert host._egl.GetCurrentContext() is None
    host.close()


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


def test_10000_calls_leak_nothing(request):
    # A driver may reuse the names of buffers, so other tests' would slip into the count.
    device = private_device()
    request.addfinalizer(device.close)
    f = fusegl.jit(lambda x, s: np.sin(x) * s, device=device)
    small, large = normal(16), normal(20_000)
    resident = fusegl.to_device(small, device)

    def measure(calls):
        for k in range(calls):
            f((small, large, resident)[k % 3], k / 3)
        gc.collect()
        return np.array([tracemalloc.get_traced_memory()[0], resident_bytes(), device._driver.use(buffers)])

    def buffers():
        newest = device._driver.gl.generate(device._driver.gl.glGenBuffers)
        return sum(device._driver.gl.glIsBuffer(name) for name in range(newest + 1000))

    tracemalloc.start()
    try:
        before = measure(300)
        growth = measure(10_000) - before
    finally:
        tracemalloc.stop()
    assert (growth <= [50_000, 4 << 20, 0]).all(), growth


def test_an_array_captured_from_another_device_is_refused():
    with private_device() as device:
        weights = fusegl.to_device(normal(3), device)
        with pytest.raises(fusegl.DeviceError, match="captured an Array on egl:private"):
            fusegl.jit(lambda x: x * weights)(normal(3))
        assert_same(fusegl.jit(lambda x: x * weights, device=device)(normal(3)), normal(3) ** 2)


@pytest.mark.parametrize(("spec", "shaders"), [("", ""), ("egl", "fragment"), ("glfw", "compute")])
def test_functions_follow_a_reopened_device_and_nothing_leaks(spec, shaders, display):
    run_python(
        f"""
        import ctypes, gc, os, warnings, numpy as np, fusegl
        from pathlib import Path
        warnings.simplefilter("error")
        f, x = fusegl.jit(lambda x: x + 1, device={spec or None!r}), np.ones(1 << 19, np.float32)

        def measure(rounds):
            for _ in range(rounds):
                with fusegl.get_device({spec!r}) as device:
                    array = f(fusegl.to_device(x, device))
                    assert f(x)[-1] == np.asarray(array)[-1] == 2
                assert device.closed and np.asarray(array)[-1] == 2
            gc.collect()
            ctypes.CDLL(None).malloc_trim(0)  # or what is free, but not given back yet, would count
            megabytes = int(Path("/proc/self/statm").read_text().split()[1]) / 256
            devices = sum(type(each) is fusegl.Device for each in gc.get_objects())
            files, threads = (len(os.listdir("/proc/self/" + name)) for name in ("fd", "task"))
            return np.array([megabytes, devices, files, threads])

        before = measure(5)
        growth = measure(25) - before
        assert (growth <= [20, 0, 0, 0]).all(), growth
        """,
        FUSEGL_SHADERS=shaders,
        DISPLAY=display if spec == "glfw" else "",
    )


def test_the_pool_is_bounded(monkeypatch):
    monkeypatch.setattr("fusegl.runtime.objects.pool.POOL_BYTES", 8 << 20)
    f = fusegl.jit(lambda x: x + 1)
    results = [f(np.zeros(1 << 20, np.uint8)) for _ in range(20)]
    results.clear()
    assert sum(buffer.capacity for buffer in fusegl.get_device()._driver.memory.pool.idle) <= 8 << 20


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
