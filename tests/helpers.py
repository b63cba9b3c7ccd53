import copy
import os
import subprocess
import sys
import textwrap
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import fusegl
from fusegl.api import registry
from fusegl.limits import Limits, Workaround

TINY = Limits(
    blocks=4, block_bytes=1 << 16, textures=3, texels=1 << 14, alignment=256, groups=99, group_size=16
)
TINY_GPU = Limits(
    software=False,
    texture_reads=False,
    blocks=8,
    block_bytes=1 << 16,
    texels=1 << 14,
    alignment=256,
    groups=33,
    group_size=8,
)
TINY_FRAGMENT = Limits(glsl="400", software=False, side=2048, targets=4, textures=4, array_bytes=1 << 26)
# The least that OpenGL ES 3.1 allows.
ES_MINIMUM = Limits(software=False, texture_reads=False, texels=0, blocks=4, alignment=256, group_size=128)
NO_DOUBLES = Limits(float64=False)
_AT_MOST = ("blocks", "block_bytes", "textures", "texels", "groups", "group_size", "side", "targets")


def new_context():
    """On the default device, through its own backend."""
    family, index = fusegl.get_device().name.split(":")
    return registry.load_backend(family).open(int(index))


@cache
def device_with(limits):
    """The real driver, in a context of its own, used as if it had these limits where they are lower."""
    if limits is None:
        return fusegl.get_device()
    real = fusegl.get_device(
        fusegl.get_device(), shaders="fragment" if limits.fragment else "compute"
    )._driver.limits
    if limits.texels and not real.textures:  # storage blocks have to reach as far as buffer textures would
        limits = replace(limits, blocks=max(limits.blocks, 8), block_bytes=16 * limits.texels)
    limits = replace(
        limits,
        glsl=limits.glsl if real.glsl in ("430", "400") else real.glsl,
        float64=limits.float64 and real.float64,
        workarounds=limits.workarounds | real.workarounds,
        caps_loops=real.caps_loops,
        texture_reads=limits.texture_reads and real.textures > 0,
        alignment=max(limits.alignment, real.alignment),
        **{name: min(getattr(limits, name), getattr(real, name)) for name in _AT_MOST},
    )
    if not limits.has_precise:
        limits = replace(limits, workarounds=limits.workarounds | {(Workaround.OPAQUE, "f32")})
    return fusegl.Device("egl:test", new_context(), limits)


def has_doubles():
    return fusegl.get_device()._driver.limits.float64


def flushes(device=None):
    return fusegl.get_device(device)._driver.limits.needs(Workaround.SUBNORMAL)


def _flushable(x):
    """A device may flush subnormals, but for float16's, and on the way to a result too."""
    return (x.itemsize > 2) & (x != 0) & (abs(x) < 32 * np.finfo(x.dtype).tiny)


def assert_same(got, want, rtol=None, atol=0.0):
    """The same structure, types, shapes and dtypes. Without `rtol`, the same values and signs of zero."""
    assert type(got) is type(want)
    if isinstance(want, dict):
        assert list(got) == list(want)
        got, want = list(got.values()), list(want.values())
    if isinstance(want, tuple | list):
        assert len(got) == len(want)
        for pair in zip(got, want, strict=True):
            assert_same(*pair, rtol, atol)
    elif not isinstance(want, np.ndarray | np.generic):
        assert got == want or (got != got and want != want)
    elif want.dtype.kind == "c":
        assert got.dtype == want.dtype
        with np.errstate(all="ignore"):  # each part may be off by a share of the whole
            slack = np.nan_to_num(abs(want), posinf=0) * max(rtol or 0, 4 * np.finfo(want.dtype).eps)
        for ours, theirs in (got.real, want.real), (got.imag, want.imag):
            is_near = np.isclose(ours, theirs, rtol=0, atol=atol + slack) & (rtol is not None)
            assert_same(np.where(is_near, theirs, ours).astype(theirs.dtype), np.asarray(theirs))
    elif want.dtype.kind == "f" and flushes() and _flushable(want).any():
        assert_same(*(np.where(_flushable(want), 0, each) for each in (got, want)), rtol, atol)
    elif want.dtype.kind == "f" and rtol is not None:
        rtol = max(rtol, 4 * np.finfo(want.dtype).eps)
        np.testing.assert_allclose(got, want, rtol=rtol, atol=atol, strict=True)
    else:
        np.testing.assert_array_equal(got, want, strict=True)
        if want.dtype.kind == "f":
            np.testing.assert_array_equal(np.signbit(got) & (got == 0), np.signbit(want) & (want == 0))


def fuses_fully(device):
    """A pixel writes one texel of each result, and four storage blocks leave room for few results."""
    limits = fusegl.get_device(device)._driver.limits
    return not limits.fragment and (limits.texture_reads or limits.blocks >= 8)


def ran_as_shaders(plan):
    return not any(kernel.on_host for kernel in plan.kernels)


def check(function, *args, rtol=None, atol=0.0, kernels=None, **options):
    """Jitted, the function returns what it returns undecorated, and leaves the arguments the same."""
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    jitted = fusegl.jit(function, **options)
    with np.errstate(all="ignore"):
        want = function(*theirs)
        got = jitted(*ours)
        assert_same(got, want, rtol, atol)
        assert_same(ours, theirs, rtol, atol)
        if kernels is not None and fuses_fully(options.get("device")):
            plan = jitted.lower(*args)
            assert len(plan.kernels) == (kernels if ran_as_shaders(plan) else 1)
    return got


def traces_of(jitted):
    """A list that gets an item for each of its traces."""
    traces, before_tracing = [], jitted._whole._before_tracing
    jitted._whole._before_tracing = lambda *args: traces.append(args) or before_tracing(*args)
    return traces


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def run_python(code, **environment):
    """What a fresh interpreter prints, on both streams."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def few_of(cases, *quick):
    """All their names as parameters. Only these aren't marked as slow."""
    assert set(quick) <= set(cases)
    return [pytest.param(name, marks=[] if name in quick else pytest.mark.slow) for name in cases]
