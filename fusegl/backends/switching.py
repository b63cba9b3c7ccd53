"""Which context a thread has current, whoever made it, so that ours can take its place for a while.

A thread can't have contexts of two window systems at once: EGL refuses, and GLX ends the process.
"""

import ctypes
import sys
from collections.abc import Callable
from contextlib import suppress
from ctypes import c_int, c_void_p
from functools import cache, partial
from typing import Any, NamedTuple

_EGL_DRAW, _EGL_READ = 0x3059, 0x305A
Handle = int | None


class _System(NamedTuple):
    """`bind` takes what `surroundings` give, a display and surfaces, and then the context."""

    bind: Callable[..., Any]
    surroundings: tuple[Callable[[], Handle], ...]
    context: Callable[[], Handle]


class Binding(NamedTuple):
    """A context, with the display and the surfaces that it was current with."""

    system: _System
    handles: tuple[Handle, ...]

    def release(self) -> None:
        display = self.handles[:1] if self.system.surroundings else ()
        self.system.bind(*display, *[None] * (len(self.handles) - len(display)))

    def restore(self) -> None:
        self.system.bind(*self.handles)


def current() -> Binding | None:
    for system in _systems():
        if context := system.context():
            return Binding(system, (*(read() for read in system.surroundings), context))
    return None


@cache
def _systems() -> list[_System]:
    """Loaded only when first asked for, which the EGL backend does only once it has met another system."""
    systems = []
    for load in {"darwin": [_cgl], "win32": [_wgl]}.get(sys.platform, [_glx, _egl]):
        with suppress(OSError):
            systems.append(load())
    return systems


def _function(library: ctypes.CDLL, name: str, pointers: int = 0) -> Any:
    function = library[name]
    function.restype, function.argtypes = c_void_p, [c_void_p] * pointers
    return function


def _glx() -> _System:
    try:
        library = ctypes.CDLL("libGLX.so.0")
    except OSError:
        library = ctypes.CDLL("libGL.so.1")  # without libglvnd
    *surroundings, context = (
        _function(library, f"glXGetCurrent{name}")
        for name in ("Display", "Drawable", "ReadDrawable", "Context")
    )
    return _System(_function(library, "glXMakeContextCurrent", 4), tuple(surroundings), context)


def _egl() -> _System:
    function = partial(_function, ctypes.CDLL("libEGL.so.1"))
    surface = function("eglGetCurrentSurface")
    surface.argtypes = [c_int]
    surroundings = function("eglGetCurrentDisplay"), partial(surface, _EGL_DRAW), partial(surface, _EGL_READ)
    return _System(function("eglMakeCurrent", 4), surroundings, function("eglGetCurrentContext"))


def _wgl() -> _System:
    function = partial(_function, ctypes.CDLL("opengl32"))
    surroundings = (function("wglGetCurrentDC"),)
    return _System(function("wglMakeCurrent", 2), surroundings, function("wglGetCurrentContext"))


def _cgl() -> _System:
    function = partial(_function, ctypes.CDLL("/System/Library/Frameworks/OpenGL.framework/OpenGL"))
    return _System(function("CGLSetCurrentContext", 1), (), function("CGLGetCurrentContext"))
