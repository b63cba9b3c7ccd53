import gc
import os
import signal
import zlib

import numpy as np
import pytest

from fusegl.compile import observers
from fusegl.errors import Redo
from fusegl.ir.graph import Graph
from fusegl.ir.verify import verify
from fusegl.live.queued import queue
from fusegl.live.whole import results
from fusegl.runtime.objects.program import Programs
from tests.compiling import FRAGMENT, GPU_LIKE, validate_glsl
from tests.helpers import ES_MINIMUM, TINY, TINY_FRAGMENT, TINY_GPU, device_with, has_doubles

os.environ["FUSEGL_STRICT"] = "1"  # or the tests of shaders might compare NumPy with NumPy

CLASSES = {
    "default": None,
    "gpu-like": GPU_LIKE,
    "tiny": TINY,
    "tiny-gpu": TINY_GPU,
    "es-minimum": ES_MINIMUM,
    "fragment": FRAGMENT,
    "tiny-fragment": TINY_FRAGMENT,
}
NO_DRIVER = {"ir", "passes", "fusion", "codegen"}  # folders
OTHER_DRIVER = {"__EGL_VENDOR_LIBRARY_FILENAMES", "ANGLE_DEFAULT_PLATFORM"}


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and so would the processes that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--sample", type=int, default=1, metavar="N", help="run about one test in N")
    parser.addoption("--whole", default="", metavar="FILE", help="but all the tests of this file")
    parser.addoption("--also", default="", metavar="FOLDER", help="and one in four of this folder's")
    parser.addoption("--others", type=int, default=1, metavar="N", help="on other device classes, one in N")
    parser.addoption("--validate", action="store_true", help="pass every shader through glslangValidator")


def pytest_itemcollected(item):
    if "display" in item.fixturenames:  # GLX leads to the system's driver in any case
        item.add_marker(pytest.mark.system_driver)


def needs_a_driver(item):
    return item.path.parent.name not in NO_DRIVER


def is_sampled(item, every):
    """By name, so that a new test doesn't change which others run."""
    return zlib.crc32(item.nodeid.encode()) % every == 0


def is_chosen(item, options):
    if item.path.name == options.whole:
        return True
    is_other = hasattr(item, "callspec") and item.callspec.params.get("device", "default") != "default"
    if item.path.parent.name == options.also and not is_other:
        return is_sampled(item, 4)
    return is_sampled(item, options.sample) and (not is_other or is_sampled(item, options.others))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    items[:] = [item for item in items if is_chosen(item, config.option)]
    for item in filter(needs_a_driver, items):
        if not has_doubles():
            item.add_marker(pytest.mark.filterwarnings("ignore::fusegl.PrecisionWarning"))


SLOW = ("tiny-gpu", "tiny-fragment")


@pytest.fixture(params=[pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in CLASSES])
def device(request):
    """Each schedule and each way of reading and copying, with roomy and with very small limits."""
    return device_with(CLASSES[request.param])


@pytest.fixture(autouse=True)
def system_driver(request, monkeypatch):
    """Takes back what a recipe's `run` has set, for the processes that a marked test starts."""
    is_other = not OTHER_DRIVER.isdisjoint(os.environ)
    if is_other and request.node.get_closest_marker("system_driver"):
        for name in (*OTHER_DRIVER, "LD_LIBRARY_PATH", "MESA_SHADER_CACHE_DIR"):
            monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def no_driver(request, monkeypatch):
    if not needs_a_driver(request.node):
        monkeypatch.setenv("FUSEGL_DEVICE", "none, as this test works from a Limits alone")


@pytest.fixture(autouse=True)
def on_the_device(request, monkeypatch):
    """A call that the host does again would compare NumPy with NumPy, so a test has to expect that."""
    redone = []
    monkeypatch.setattr(Redo, "__init__", lambda self, *args: redone.append(self))
    yield redone
    assert not redone or request.node.get_closest_marker("underflows"), "the host did a call again"


@pytest.fixture(scope="module", autouse=True)
def frozen_heap():
    """Or each full collection walks a million objects that pytest and earlier tests keep."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def poisoned():
    """An array that is read before it is filled must show, whatever its memory held before."""
    unfilled = queue.unfilled

    def poison(rule):
        array = unfilled(rule)
        array.fill(np.nan if array.dtype.kind in "fc" else 113)
        return array

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(queue, "unfilled", poison)
        yield


@pytest.fixture(scope="session", autouse=True)
def views_are_computed():
    """A returned view is NumPy's, so a test of the shader that copies it has to be made here."""
    viewed = results._Filler._view

    def checked(self, pattern):
        view, copy = viewed(self, pattern), self(pattern.copy)
        if type(view) is type(copy) is np.ndarray and (has_doubles() or copy.dtype != np.float64):
            assert copy.tobytes() == view.tobytes() or np.allclose(copy, view, equal_nan=True)
        return view

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(results._Filler, "_view", checked)
        yield


@pytest.fixture(scope="session", autouse=True)
def verified():
    def observe(stage, product):
        if isinstance(product, Graph):
            verify(product)

    observers.append(observe)
    yield
    observers.remove(observe)


@pytest.fixture(scope="session", autouse=True)
def validated(request, tmp_path_factory):
    sources, get = set(), Programs.get

    def recording_get(self, shader):
        program = get(self, shader)
        sources.update(filter(None, (shader.source, shader.vertex_source)))
        return program

    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("validate"):
            patch.setattr(Programs, "get", recording_get)
        yield
    if sources:
        validate_glsl(sources, tmp_path_factory.mktemp("shaders"))
