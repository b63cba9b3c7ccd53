"""The dtypes that a graph may hold."""

import numpy as np

BOOL = np.dtype(np.bool_)
INT32, INT64 = np.dtype(np.int32), np.dtype(np.int64)
UINT32, UINT64 = np.dtype(np.uint32), np.dtype(np.uint64)
FLOAT16, FLOAT32, FLOAT64 = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)
COMPLEX64, COMPLEX128 = np.dtype(np.complex64), np.dtype(np.complex128)
INTEGERS = tuple(np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8))
FLOATS = (FLOAT16, FLOAT32, FLOAT64)
SUPPORTED = (BOOL, *INTEGERS, *FLOATS, COMPLEX64, COMPLEX128)
NATIVE = frozenset(SUPPORTED)
SUPPORTED_NAMES = "bool, 8- to 64-bit integers, float16, float32, float64, complex64 and complex128"


def is_supported(dtype: np.dtype) -> bool:
    return dtype.kind in "biufc" and native(dtype) in NATIVE


def native(dtype: np.dtype) -> np.dtype:
    """The same dtype in this machine's byte order, which is the device's too."""
    return dtype if dtype.isnative else dtype.newbyteorder()


def real_of(dtype: np.dtype) -> np.dtype:
    """That of a complex dtype's parts; any other stays as it is."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def complex_of(dtype: np.dtype) -> np.dtype:
    return np.promote_types(dtype, COMPLEX64)


def kind(dtype: np.dtype) -> str:
    """The letter under which an op lists its GLSL for this dtype (see `ops.Op`)."""
    if dtype == FLOAT16:
        return "h"
    return dtype.kind.upper() if dtype in (INT64, UINT64) else dtype.kind
