"""The GL entry points, called with plain integers and pointers.

PyOpenGL supplies the signatures and constants; the addresses come from the context. PyOpenGL's own
dispatch is tied to the platform that a host application happened to import first, and its error
checks are switched for the whole process, so we leave both alone and call `check` ourselves.
"""

import ctypes
import re
from collections import deque
from collections.abc import Callable
from functools import cache, cached_property
from importlib import import_module
from itertools import count
from typing import Any

from fusegl.backends.protocol import ContextLost
from fusegl.errors import DeviceError, LimitError

_MINORS = {1: 5, 2: 1, 3: 3, 4: 3}  # the last that is needed, of each major version
_MODULES = (
    *(f"VERSION.GL_{major}_{minor}" for major, last in _MINORS.items() for minor in range(last + 1)),
    "AMD.pinned_memory",
    "ARB.clip_control",
)
_CONTEXT_LOST = 0x0507
_MOST_ERRORS = 8  # a driver may hold one of each kind, and a lost context gives them without end
# The extensions that tell of a reset, with the suffix of their function.
_ROBUSTNESS = {"GL_ARB_robustness": "ARB", "GL_EXT_robustness": "EXT"}


@cache
def _declaration(name: str) -> Any:
    for module in _MODULES:
        declarations = vars(import_module(f"OpenGL.raw.GL.{module}"))
        if name in declarations:
            return declarations[name]
    raise AttributeError(name)


def _plain(ctype: Any) -> Any:
    """PyOpenGL's array types convert their arguments slowly; a bare pointer needs no conversion."""
    return ctype if ctype is None or isinstance(getattr(ctype, "_type_", None), str) else ctypes.c_void_p


class GLObject:
    """It may be dropped on any thread, with any context current, so its name is only queued for deletion."""

    _serials = count()
    name, _garbage = 0, deque[int](maxlen=0)  # in case Ctrl-C cuts `__init__` short

    def __init__(self, name: int, garbage: deque[int]) -> None:
        self.name, self.serial = name, next(self._serials)
        self._garbage = garbage

    def __del__(self) -> None:
        self._garbage.append(self.name)


class GL:
    """One context's functions (`gl.glFinish`) and the constants (`gl.GL_VERSION`), bound on first use."""

    def __init__(self, address_of: Callable[[str], int]) -> None:
        self._address_of = address_of

    def __getattr__(self, name: str) -> Any:
        declared = _declaration(name)
        if name.startswith("GL_"):
            value: Any = int(declared)
        else:
            prototype = ctypes.CFUNCTYPE(_plain(declared.restype), *map(_plain, declared.argtypes))
            if not (address := self._address_of(name)):
                raise DeviceError(f"the context has no function {name}")
            value = prototype(address)
        setattr(self, name, value)
        return value

    def check(self, doing: str, *, allocates: bool = False) -> None:
        if not (first := self.glGetError()):
            return
        errors = [first, *self.take_errors()]
        if _CONTEXT_LOST in errors:
            raise ContextLost
        # ANGLE calls a buffer that is too large for it an invalid operation.
        if self.GL_OUT_OF_MEMORY in errors or (allocates and first == self.GL_INVALID_OPERATION):
            raise LimitError(f"the device ran out of memory while {doing}")
        raise DeviceError(f"OpenGL error {first:#06x} while {doing}")

    def take_errors(self) -> list[int]:
        errors: list[int] = []
        while len(errors) < _MOST_ERRORS and (error := self.glGetError()):
            errors.append(error)
        return errors

    def require_alive(self) -> None:
        """After a reset, calls may do nothing and report nothing until the driver is asked."""
        if self._reset_status():
            raise ContextLost

    @cached_property
    def _reset_status(self) -> Callable[[], int]:
        extensions = self.extensions()
        suffixes = [suffix for extension, suffix in _ROBUSTNESS.items() if extension in extensions]
        if self.version >= ((3, 2) if self.is_es else (4, 5)):
            suffixes = [""]
        if not suffixes:
            return lambda: 0
        return ctypes.CFUNCTYPE(ctypes.c_uint)(self._address_of(f"glGetGraphicsResetStatus{suffixes[0]}"))

    def integer(self, name: int, index: int | None = None) -> int:
        value = ctypes.c_int64()
        if index is None:
            self.glGetInteger64v(name, ctypes.byref(value))
        else:
            self.glGetInteger64i_v(name, index, ctypes.byref(value))
        return value.value

    def integers(self, name: int) -> list[int]:
        """Four, of which a shorter value fills the first."""
        values = (ctypes.c_int * 4)()
        self.glGetIntegerv(name, values)
        return values[:]

    def floats(self, name: int, index: int | None = None) -> list[float]:
        values = (ctypes.c_float * 4)()
        if index is None:
            self.glGetFloatv(name, values)
        else:
            self.glGetFloati_v(name, index, values)
        return values[:]

    def parameter(self, getter: Callable[..., None], *which: int, wide: bool = False) -> int:
        value = ctypes.c_int64() if wide else ctypes.c_int()
        getter(*which, ctypes.byref(value))
        return value.value

    @cached_property
    def is_es(self) -> bool:
        return self.string(self.GL_VERSION).startswith("OpenGL ES")

    @cached_property
    def version(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.string(self.GL_VERSION))[:2]))

    @cached_property
    def is_compatibility(self) -> bool:
        """Whether the fixed functions of old OpenGL are there."""
        return (
            not self.is_es
            and not self.integer(self.GL_CONTEXT_PROFILE_MASK) & self.GL_CONTEXT_CORE_PROFILE_BIT
        )

    def string(self, name: int) -> str:
        if not (text := self.glGetString(name)):
            raise DeviceError("the backend did not make its context current")
        return ctypes.string_at(text).decode()

    def extensions(self) -> set[str]:
        total = self.integer(self.GL_NUM_EXTENSIONS)
        return {ctypes.string_at(self.glGetStringi(self.GL_EXTENSIONS, i)).decode() for i in range(total)}

    def generate(self, generator: Callable[..., None]) -> int:
        name = ctypes.c_uint()
        generator(1, ctypes.byref(name))
        return name.value

    def delete(self, deleter: Callable[..., None], name: int) -> None:
        deleter(1, ctypes.byref(ctypes.c_uint(name)))
