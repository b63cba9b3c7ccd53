"""What a GPU needs and llvmpipe forgives: short dispatches, a short queue, and noticing failures."""

import re
from dataclasses import replace

import numpy as np
import pytest

import fusegl
from fusegl.api import registry
from tests.compiling import FRAGMENT, GPU_LIKE
from tests.faulty import FaultyBackend, faulty_gpu
from tests.helpers import ES_MINIMUM, assert_same, check, device_with, has_doubles, new_context, normal

OUT_OF_MEMORY, CONTEXT_LOST, GUILTY = 0x0505, 0x0507, 0x8253
STAGES = {"compute": GPU_LIKE, "fragment": replace(FRAGMENT, software=False)}


@pytest.fixture(params=STAGES)
def limits(request):
    return device_with(STAGES[request.param])._driver.limits


def dispatches(function, *specs):
    (kernel,) = fusegl.jit(function, device=device_with(GPU_LIKE)).lower(*specs).kernels
    return kernel._program.dispatches


def test_a_dispatch_is_bounded_and_float64_is_costlier():
    def counts(function, shape):
        found = [
            dispatches(function, fusegl.Spec(shape, dtype)) for dtype in ("f4", "f8")[: 1 + has_doubles()]
        ]
        assert all(each.work <= GPU_LIKE.dispatch_work for parts in found for each in parts)
        return [len(parts) for parts in found]

    single, *double = counts(lambda x: x @ x, (4000, 4000))
    assert 4000**3 / single < 2**35
    assert all(4000**3 / each < 2**35 / 64 for each in double)
    assert counts(lambda x: np.exp(x[:, None] - x).sum(1), (45_000,))[0] > 1
    assert counts(np.exp, (1 << 22,))[0] == 1


def test_work_in_parts_gives_the_same_results(limits, monkeypatch):
    def function(a, rows, i):
        rows[i] = np.exp(a[:, None] - a[:99]).sum(1)
        return a.reshape(400, 100) @ a.reshape(100, 400), np.sin(a), rows

    def step(gl, *args):
        made.append(args)
        (gl.glDrawArrays if limits.fragment else gl.glDispatchCompute)(*args)

    made, counts = [], []
    for budget in (1 << 35, 1 << 12):
        monkeypatch.setattr("fusegl.limits.Limits.dispatch_work", budget)
        with faulty_gpu(limits, glDrawArrays=step, glDispatchCompute=step) as device:
            args = normal(40_000), normal(3, 40_000), np.int32(1)
            check(function, *args, rtol=1e-4, atol=1e-4, device=device)
        counts.append(len(made))
    assert counts[1] > 3 * counts[0]


def test_a_long_loop_keeps_the_queue_short(limits):
    events = []

    def logged(name):
        return lambda gl, *args: (events.append(name), getattr(gl, name)(*args))[1]

    names = "glDispatchCompute", "glDrawArrays", "glFenceSync", "glClientWaitSync", "glDeleteSync"
    with faulty_gpu(limits, **{name: logged(name) for name in names}) as device:
        x = normal(9000)  # one invocation would run the whole loop over a short array
        check(lambda x: fusegl.fori_loop(0, 2000, lambda i, x: np.roll(x, 1), x), x, device=device)
    between_waits = " ".join(events).split("glClientWaitSync")
    assert len(between_waits) > 5
    assert max(part.count("glD") for part in between_waits) < 600
    assert events.count("glFenceSync") == events.count("glDeleteSync")


def test_results_are_read_through_a_buffer_that_is_not_the_pools(monkeypatch):
    def map_range(gl, target, *args):
        mapped.add(gl.integer(target))
        return gl.glMapBufferRange(target, *args)

    mapped = set()
    monkeypatch.setattr("fusegl.runtime.objects.memory._STAGING_BYTES", 4096)
    with faulty_gpu(device_with(GPU_LIKE)._driver.limits, glMapBufferRange=map_range) as device:
        check(np.negative, normal(5001), device=device)
        assert mapped and mapped.isdisjoint(buffer.name for buffer in device._driver.memory.pool.idle)
        assert device._driver.memory._staging.capacity == 4096


@pytest.mark.parametrize("failing", ["upload", "kernel"])
def test_running_out_of_memory_is_never_taken_for_a_failed_allocation(failing, limits):
    errors, armed = [], []

    def fail_once(name):
        return lambda gl, *args: errors.append(armed.pop()) if armed else getattr(gl, name)(*args)

    names = (
        ("glBufferSubData", "glTexSubImage2D")
        if failing == "upload"
        else ("glDispatchCompute", "glDrawArrays")
    )
    faults = {name: fail_once(name) for name in names}
    with faulty_gpu(
        limits, glGetError=lambda gl: errors.pop() if errors else gl.glGetError(), **faults
    ) as device:
        function = fusegl.jit(lambda x: (x + 1, np.tile(x, 9)[::-1].cumsum()), device=device)
        x = np.arange(999, dtype=np.int32)
        function(x * 0)
        device._driver.memory.pool.idle.clear()  # so that an allocation comes after the failure
        armed.append(OUT_OF_MEMORY)
        with pytest.raises(fusegl.LimitError, match="ran out of memory"):
            function(x)
        assert_same(function(x), function.__wrapped__(x))


def test_a_shader_that_links_but_never_runs_is_an_error(limits):
    nothing = lambda gl, *args: None
    with faulty_gpu(limits, glDispatchCompute=nothing, glDrawArrays=nothing) as device:
        for _ in range(2):
            with pytest.raises(fusegl.DeviceError, match="accepted a shader but doesn't run it"):
                fusegl.jit(np.negative, device=device)(normal(5))


@pytest.mark.parametrize("shaders", ["compute", "fragment"])
@pytest.mark.parametrize("sign", ["status", "error"])
def test_after_a_reset_there_is_an_error_and_then_a_new_device(sign, shaders, monkeypatch):
    resets = []

    def work(name):
        return lambda gl, *args: None if resets else getattr(gl, name)(*args)

    backend = FaultyBackend(
        glGetGraphicsResetStatus=lambda gl: GUILTY if resets and sign == "status" else 0,
        glGetError=lambda gl: CONTEXT_LOST if resets and sign == "error" else gl.glGetError(),
        glDispatchCompute=work("glDispatchCompute"),
        glDrawArrays=work("glDrawArrays"),
    )
    contexts = [new_context(), new_context()]
    monkeypatch.setattr("tests.faulty.new_context", contexts.pop)
    replaced = {
        "known_backends": lambda: {"a": 0},
        "load_backend": lambda name: backend,
        "_open": {},
        "_chosen": {},
    }
    for name, value in replaced.items():
        monkeypatch.setattr(registry, name, value)
    monkeypatch.setenv("FUSEGL_SHADERS", shaders)

    @fusegl.jit(device="a")
    def function(x):
        x += fusegl.while_loop(lambda c: c.sum() < 99, lambda c: c * 2, x)

    x, lost = np.ones(3, np.int32), fusegl.get_device("a")
    array = fusegl.to_device(x, lost)
    function(x.copy())
    resets.append(True)
    with pytest.raises(fusegl.DeviceError, match="reset"):
        function(x)
    resets.clear()
    assert lost.closed and (x == 1).all()
    with pytest.raises(fusegl.DeviceError, match="lost in a reset"):
        np.asarray(array)
    function(x)
    assert (x == 65).all()
    fusegl.get_device("a").close()


def test_shaders_stay_within_the_least_limits_of_opengl_es():
    blend = fusegl.kernel(
        "a[n], b[n], c[n], d[n], e[n], f[n]", "i", "return a(i) + b(i) * c(i) + d(i) * e(i) - f(i);"
    )

    def function(a, b, c, d, e, f, ids):
        pair = fusegl.while_loop(lambda s: s[2] < 3, lambda s: (s[0] + c, s[1] * d + e, s[2] + 1), (a, b, 0))
        square = a[:4096].reshape(64, 64)
        return (
            np.where(ids > 3, a, b),
            square[ids, ids[::-1]],
            pair[:2],
            square @ square,
            a.sum(),
            a + b + c + d,
        )

    device, ids = device_with(ES_MINIMUM), np.arange(5001, dtype=np.int32) % 64
    arrays = [normal(5001, seed=seed) for seed in range(6)]
    check(function, *arrays, ids, rtol=1e-4, atol=1e-4, device=device)
    a, b, c, d, e, f = arrays
    blended = fusegl.jit(blend, device=device)
    assert_same(blended(*arrays), a + b * c + d * e - f, rtol=1e-5, atol=1e-6)
    for kernel in (
        fusegl.jit(function, device=device).lower(*arrays, ids).kernels + blended.lower(*arrays).kernels
    ):
        assert kernel.source.count("layout(std430") <= 4
        assert int(re.search(r"local_size_x = (\d+)", kernel.source)[1]) <= 128
