"""Makes `np.empty` give zeros, so that a model's scratch space is the same in every worker.

It takes NumPy's C interface for allocators, as replacing `np.empty` would confuse packages that know it.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import PYFUNCTYPE, c_char_p, c_size_t, c_void_p, py_object
from functools import cache
from typing import Any

from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

_SET_HANDLER, _GET_HANDLER = 304, 305  # positions in NumPy's table of C functions, which never change
_NAME = b"mem_handler"
_Malloc = PYFUNCTYPE(c_void_p, c_void_p, c_size_t)


class _Handler(ctypes.Structure):
    """`PyDataMem_Handler`."""

    _fields_ = (
        ("name", ctypes.c_char * 127),
        ("version", ctypes.c_uint8),
        ("context", c_void_p),
        ("malloc", _Malloc),
        ("calloc", PYFUNCTYPE(c_void_p, c_void_p, c_size_t, c_size_t)),
        ("realloc", c_void_p),
        ("free", c_void_p),
    )


_pointer_in = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
_capsule = PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))
_table = ctypes.cast(_pointer_in(_multiarray_umath._ARRAY_API, None), ctypes.POINTER(c_void_p))
_set_handler = PYFUNCTYPE(py_object, py_object)(_table[_SET_HANDLER])
_get_handler = PYFUNCTYPE(py_object)(_table[_GET_HANDLER])


@cache
def _zeroing() -> Any:
    """NumPy's own allocator, but for `malloc`. Arrays refer to it until they are freed, so it never is."""
    handler = _Handler.from_buffer_copy(_Handler.from_address(_pointer_in(_get_handler(), _NAME)))
    calloc = handler.calloc
    handler.malloc = _Malloc(lambda context, size: calloc(context, size, 1))
    ctypes.pythonapi.Py_IncRef(py_object((handler, _NAME)))
    return _capsule(ctypes.addressof(handler), _NAME, None)


@contextmanager
def arrays() -> Iterator[None]:
    before = _set_handler(_zeroing())
    try:
        yield
    finally:
        _set_handler(before)
