"""The context that the application has current, whichever window system made it."""

import ctypes
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from ctypes import CFUNCTYPE, c_char_p, c_void_p
from functools import cache
from typing import NamedTuple

from fusegl.backends.gl import GL
from fusegl.errors import DeviceError

# Each library, its function for the current context, and its function for addresses.
_EGL = "eglGetCurrentContext", "eglGetProcAddress"
_LIBRARIES = {
    "win32": [("opengl32.dll", "wglGetCurrentContext", "wglGetProcAddress"), ("libEGL.dll", *_EGL)],
    "darwin": [("/System/Library/Frameworks/OpenGL.framework/OpenGL", "CGLGetCurrentContext", "")],
}.get(sys.platform, [("libEGL.so.1", *_EGL), ("libGL.so.1", "glXGetCurrentContext", "glXGetProcAddressARB")])


class _System(NamedTuple):
    current: Callable[[], int | None]
    address_of: Callable[[str], int]


def _load(path: str, current: str, lookup: str) -> _System:
    library = ctypes.CDLL(path)
    ask = CFUNCTYPE(c_void_p, c_char_p)((lookup, library)) if lookup else lambda name: None

    def address_of(name: str) -> int:
        # WGL finds only what is newer than OpenGL 1.1; for the rest it may answer -1 to 3.
        address = ask(name.encode()) or 0
        if 3 < address < c_void_p(-1).value:  # type: ignore[operator]
            return int(address)
        return ctypes.cast(getattr(library, name), c_void_p).value or 0

    return _System(CFUNCTYPE(c_void_p)((current, library)), address_of)


@cache
def _systems() -> list[_System]:
    systems = []
    for library in _LIBRARIES:
        with suppress(OSError, AttributeError):
            systems.append(_load(*library))
    return systems


def _current() -> tuple[_System, int]:
    for system in _systems():
        if handle := system.current():
            return system, handle
    raise DeviceError(
        "the device 'current' needs an OpenGL context, and none is current on this thread. "
        "Create one first, or make it current."
    )


class CurrentBackend:
    def __init__(self) -> None:
        self._contexts: dict[int, CurrentContext] = {}

    def identify(self) -> "CurrentContext":
        system, handle = _current()
        context = self._contexts.get(handle)
        if context is None or not context.is_marked():
            context = self._contexts[handle] = CurrentContext(system, handle)
        return context

    def open(self, index: int) -> "CurrentContext":
        context = self.identify()
        context.users += 1
        return context


class CurrentContext:
    """A new context may get the handle of a destroyed one, so each is marked with a random number.

    The mark is kept in a vertex array, which no other context can share.
    """

    is_borrowed = True

    def __init__(self, system: _System, handle: int) -> None:
        self._system, self._handle, self.address_of = system, handle, system.address_of
        self.users = 0
        self._gl = gl = GL(system.address_of)
        if gl.version < ((3, 0) if gl.is_es else (3, 3)):
            raise DeviceError(
                "fusegl needs OpenGL 3.3 or OpenGL ES 3.0, "
                f"and the current context has {gl.string(gl.GL_VERSION)}"
            )
        self._holder, self._mark = gl.generate(gl.glGenVertexArrays), 2 + secrets.randbits(30)
        self._with_holder(lambda: gl.glVertexAttribDivisor(0, self._mark))

    def _with_holder(self, action: Callable[[], int]) -> int:
        gl = self._gl
        theirs = gl.integer(gl.GL_VERTEX_ARRAY_BINDING)
        try:
            gl.glBindVertexArray(self._holder)
            return action()
        finally:
            gl.glBindVertexArray(theirs)

    def is_marked(self) -> bool:
        gl = self._gl
        if not gl.glIsVertexArray(self._holder):
            return False
        return self._mark == self._with_holder(
            lambda: gl.parameter(gl.glGetVertexAttribiv, 0, gl.GL_VERTEX_ATTRIB_ARRAY_DIVISOR)
        )

    def __enter__(self) -> None:
        if _current() != (self._system, self._handle) or not self.is_marked():
            raise DeviceError(
                "this device and its Arrays belong to another OpenGL context than the one that is current. "
                "Make theirs current again; if it was destroyed, they are lost."
            )

    def __exit__(self, *exception: object) -> None:
        """The context stays current."""

    def close(self) -> None:
        self.users -= 1
        if not self.users:
            with suppress(DeviceError), self:
                self._gl.delete(self._gl.glDeleteVertexArrays, self._holder)
