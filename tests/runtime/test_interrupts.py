"""Ctrl-C at any moment of a call. The next call, from any thread, must work."""

import linecache
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest

import fusegl
from tests.compiling import FRAGMENT, GPU_LIKE
from tests.helpers import assert_same, device_with, new_context, normal, run_python
from tests.live.conftest import own_threads  # noqa: F401


def interrupted(call, moment):
    """Whether the call lasted until that many lines and function calls of fusegl's runtime had begun."""
    events = count(1)

    def trace(frame, event, argument):
        is_ours = frame.f_globals["__name__"].startswith(
            ("fusegl.runtime", "fusegl.backends", "fusegl.api.array")
        )
        # Python handles signals as a function begins and after a call, never between a `with` and its lock.
        if (
            is_ours
            and event != "exception"
            and "with self._lock" not in line(frame)
            and next(events) == moment
        ):
            raise KeyboardInterrupt
        return trace if is_ours and frame.f_code.co_name != "__del__" else None

    def line(frame):
        return linecache.getline(frame.f_code.co_filename, frame.f_lineno)

    sys.settrace(lambda frame, *rest: None if in_finalizer(frame) else trace(frame, *rest))
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return False


def in_finalizer(frame):
    """Python drops what is raised there."""
    return frame is not None and (frame.f_code.co_name == "__del__" or in_finalizer(frame.f_back))


def scattered(x, ids):
    y = np.sin(x)
    y[ids] = 0
    return y


@pytest.mark.parametrize("limits", [None, GPU_LIKE, FRAGMENT], ids=["default", "gpu-like", "fragment"])
def test_an_interrupt_at_every_line(limits):
    device, ids = device_with(limits), np.int32([1, 4])
    function, other = (
        fusegl.jit(scattered, device=device),
        fusegl.jit(lambda x: (x + 1, x * 2), device=device),
    )
    function(normal(9), ids)
    with ThreadPoolExecutor(1) as pool:
        for moment in count(1):
            x = normal(9, seed=moment)
            other(x)
            if not interrupted(lambda x=x: function(x, ids), moment):
                break
            calls = [(other, (x,)), (function, (-x, ids))]
            for each, args in calls if moment % 2 else calls[::-1]:
                assert_same(pool.submit(each, *args).result(60), each.__wrapped__(*args), rtol=1e-6)
    assert moment > 100


def test_an_interrupt_while_another_exception_unwinds():
    function, x = fusegl.jit(scattered), normal(9)

    def failing():
        with pytest.raises(IndexError):
            function(x, np.int32([1, 99]))

    failing()
    with ThreadPoolExecutor(1) as pool:
        for moment in count(1):
            if not interrupted(failing, moment):
                break
            ids = np.int32([1, 4])
            assert_same(pool.submit(function, x, ids).result(60), scattered(x, ids), rtol=1e-6)
    assert moment > 100


@pytest.mark.parametrize("shaders", ["compute", "fragment"])
def test_an_interrupt_in_an_applications_context(shaders):
    host, x, ids = new_context(), normal(9), np.int32([1, 4])
    with host, fusegl.get_device("current", shaders=shaders) as device:
        function, gl = fusegl.jit(scattered, device=device), device._driver.gl
        function(x, ids)
        names = (
            gl.GL_CURRENT_PROGRAM,
            gl.GL_ACTIVE_TEXTURE,
            gl.GL_DRAW_FRAMEBUFFER_BINDING,
            gl.GL_COPY_READ_BUFFER,
        )
        before = [gl.integer(name) for name in names]
        for moment in count(1, 3):
            if not interrupted(lambda: function(x, ids), moment):
                break
            assert [gl.integer(name) for name in names] == before
            assert_same(function(-x, ids), scattered(-x, ids), rtol=1e-6)
    host.close()
    assert moment > 100


SIGNALS = """
    import os, subprocess, sys, numpy as np, fusegl
    from concurrent.futures import ThreadPoolExecutor

    function, x = fusegl.jit(lambda x: x * 2 + 1), np.arange(9, dtype=np.float32)
    function(x)
    code = "import os, sys, time\\nfor line in sys.stdin: time.sleep(0.001); os.kill(int(line), 2)"
    sender = subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, text=True)
    lost, dropped = [], []
    sys.unraisablehook = lost.append  # Python drops what strikes in a finaliser
    with ThreadPoolExecutor(1) as pool:
        for turn in range(400):
            try:
                print(os.getpid(), file=sender.stdin, flush=True)
                while not lost:
                    function(x)
                dropped.append(lost.pop().exc_type)
            except KeyboardInterrupt:
                pass
            assert (pool.submit(function, x).result(20) == x * 2 + 1).all()
    sender.communicate()
    print("survived", len(dropped))
"""


def test_signals_from_another_process():
    assert "survived" in run_python(SIGNALS)


class Stall:
    """Stands for a call of the driver's that takes long, during which Ctrl-C is pressed."""

    def __init__(self, function):
        self.function, self.may_go_on = function, threading.Event()

    def __call__(self, *args):
        if not self.may_go_on.is_set():
            assert threading.current_thread() is not threading.main_thread()
            signal.raise_signal(signal.SIGINT)
            assert self.may_go_on.wait(60)
        return self.function(*args)


def stalled(monkeypatch, device, name):
    gl = device._driver.gl
    if name == "glDispatchCompute" and device.shaders == "fragment":
        name = "glDrawArrays"
    monkeypatch.setattr(gl, name, stall := Stall(getattr(gl, name)))
    return stall


@pytest.mark.parametrize(("name", "factor"), [("glLinkProgram", 1.625), ("glDispatchCompute", 2.625)])
def test_ctrl_c_does_not_wait_for_the_drivers_compiler(monkeypatch, name, factor):
    def scaled(x):
        x[1:] = factor + np.arange(len(x) - 1, dtype=np.float32)

    device, x, expected = device_with(None), normal(1 << 16), normal(1 << 16)
    function, stall = fusegl.jit(scaled, device=device), stalled(monkeypatch, device, name)
    with pytest.raises(KeyboardInterrupt):
        function(x)
    stall.may_go_on.set()
    device._driver.use(lambda: None)  # the abandoned run has ended
    assert_same(x, expected)
    function(x)
    scaled(expected)
    assert_same(x, expected)


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("when", ["generating", "dispatching"])
def test_ctrl_c_ends_a_live_calls_compile_and_numpy_fills_the_arrays(monkeypatch, own_threads, when):
    def work(x):
        kept.append(x * len(when))
        x += 1
        kept.append(time.time() + float(x[0]))

    def generating(stage, product):
        signal.raise_signal(signal.SIGINT)
        pytest.fail("the interrupt was held back")

    device, x, kept = device_with(None), normal(1 << 16), []
    work.__name__ = when
    stall = stalled(monkeypatch, device, "glDispatchCompute")
    if when == "generating":
        monkeypatch.setattr("fusegl.compile.observers", [generating])
    with pytest.raises(KeyboardInterrupt):
        fusegl.jit(work, device=device, fullgraph=False, host_calls=False)(x)
    stall.may_go_on.set()
    device._driver.use(lambda: None)
    assert_same((kept, x), ([normal(1 << 16) * len(when)], normal(1 << 16) + 1))


def on_the_host(x, steps):
    for _ in range(steps):
        x = np.cos(x[::-1]) + x.mean()
    return x


def in_the_shader(x, steps):
    for _ in range(steps):
        x = np.cos(x)
    return x


def serial(x, steps):
    y = x[0]
    for i in range(steps):
        y = np.cos(y) + x[i % 7]
    return y


@pytest.mark.parametrize("loop", [on_the_host, in_the_shader, serial])
@pytest.mark.parametrize("is_warm", [False, True], ids=["first", "warm"])
def test_ctrl_c_ends_a_rolled_loop(monkeypatch, loop, is_warm):
    device, x, dispatches = device_with(None), normal(1 << 12), []
    function, pacer = fusegl.jit(lambda x: loop(x, 2**31 - 1), device=device), device._driver.pacer
    add = pacer.add

    def interrupting(work):
        dispatches.append(work)
        if len(dispatches) == 3:
            signal.raise_signal(signal.SIGINT)
            time.sleep(0.2)
        add(work)

    function.lower(x)
    (variant,) = function._whole.variants.entries()
    variant.compiled._executable._has_run = is_warm
    with monkeypatch.context() as patch:
        patch.setattr(pacer, "add", interrupting)
        with pytest.raises(KeyboardInterrupt):
            function(x)
        assert_same(fusegl.jit(loop, device=device)(x, 2), loop(x, 2), rtol=1e-5, atol=1e-5)
    assert max(dispatches) <= 2 * device._driver.limits.dispatch_work


STUCK = """
    import threading, numpy as np, fusegl

    def compile_forever(program):
        print("compiling", flush=True)
        threading.Event().wait()

    fusegl.get_device()._driver.gl.glLinkProgram = compile_forever
    fusegl.jit(lambda x: x * 2 + 1)(np.ones(9, np.float32))
"""


def test_a_script_dies_of_ctrl_c_while_the_driver_compiles():
    command = [sys.executable, "-c", textwrap.dedent(STUCK)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "compiling\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[1].endswith("KeyboardInterrupt\n")
        finally:
            process.kill()
    assert process.returncode == -signal.SIGINT
