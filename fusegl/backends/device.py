"""An open device."""

import os
import threading
from typing import Any, Protocol

from fusegl.backends.gl import GL
from fusegl.backends.memory import Memory, SharedMemory
from fusegl.backends.program import Programs
from fusegl.backends.query import query
from fusegl.backends.raster import RasterState
from fusegl.backends.state import State
from fusegl.backends.textures import TextureMemory
from fusegl.errors import DeviceError
from fusegl.limits import Limits

_SOFTWARE = ("llvmpipe", "softpipe", "swiftshader", "software", "basic render")


class Context(Protocol):
    """What a backend provides: a GL context that is current inside `with`."""

    def address_of(self, name: str) -> int: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...


class _Process:
    used_gl = False
    forked = False


def _after_fork() -> None:
    _Process.forked = _Process.used_gl


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def refuse_if_forked() -> None:
    """The driver's threads don't survive a fork, and the child would wait for them forever."""
    if _Process.forked:
        raise DeviceError(
            "this process was forked after fusegl had opened a device, and OpenGL doesn't survive a fork. "
            "Start workers with multiprocessing.get_context('spawn'), or fork before the first call."
        )
    _Process.used_gl = True


class Device:
    """`name` is its spec, such as "egl:0"; `renderer` and `version` are the driver's own words."""

    def __init__(
        self, name: str, context: Context, limits: Limits | None = None, shaders: str | None = None
    ) -> None:
        self.name = name
        self._context = context
        self._gl = gl = GL(context.address_of)
        with context:
            self.renderer, self.version = gl.string(gl.GL_RENDERER), gl.string(gl.GL_VERSION)
            self.software = any(word in self.renderer.lower() for word in _SOFTWARE)
            self._limits = limits = limits or query(gl, self.software, shaders)
            self.shaders = "fragment" if limits.fragment else "compute"
            self._programs = Programs(gl, limits)
            self._state: Any = RasterState(gl) if limits.fragment else State(gl, limits.textures)
            if limits.fragment:
                self._memory: Memory = TextureMemory(gl, self._state, limits)
            elif limits.software and "GL_AMD_pinned_memory" in gl.extensions():
                self._memory = SharedMemory(gl)
            else:
                self._memory = Memory(gl)
            gl.check("opening the device")
        self._use = _Use(self)

    def __repr__(self) -> str:
        return f"<Device {self.name}: {self.renderer}>"


class _Use:
    """Inside `with`, this thread has the device to itself."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        refuse_if_forked()  # before the lock, which another thread may have held at the fork
        self._lock.acquire()
        try:
            self._device._context.__enter__()
        except BaseException:
            self._lock.release()
            raise

    def __exit__(self, *exception: object) -> None:
        try:
            self._device._memory.collect()
            self._device._programs.collect()
        finally:
            self._device._context.__exit__()
            self._lock.release()
