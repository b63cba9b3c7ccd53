"""Operators that make an array from a few numbers."""

import math
from typing import Any

import numpy as np
import onnx

from fusegl.onnx._registry import Unsupported, dtype_of, ints, operator, static, traced
from fusegl.trace.functions.ranges import arange

_SMALL = 64  # elements in a generated array that stays on the host, as shape arithmetic should


def placed(value: Any, size: int) -> Any:
    """Traced, if an array of `size` elements that is made from it is better worked out by the device."""
    return traced(value) if size > _SMALL else value


def positions(length: int, size: int = 0) -> Any:
    """0, 1, ... as int32, for making an array of `size` elements."""
    return (arange if max(length, size) > _SMALL else np.arange)(length, dtype=np.int32)


@operator("Constant")
def constant(
    *,
    value: Any = None,
    value_float: Any = None,
    value_floats: Any = None,
    value_int: Any = None,
    value_ints: Any = None,
) -> Any:
    for given, dtype in (
        (value_float, np.float32),
        (value_floats, np.float32),
        (value_int, np.int64),
        (value_ints, np.int64),
    ):
        if given is not None:
            return np.array(given, dtype)
    if value is None:
        raise Unsupported("no value")
    return value


@operator("ConstantOfShape")
def constant_of_shape(shape: Any, *, value: Any = None) -> Any:
    value, shape = np.zeros((), np.float32) if value is None else value.reshape(()), ints(shape)
    return np.broadcast_to(placed(value, math.prod(shape)), shape)


@operator("Range")
def range_(start: Any, limit: Any, delta: Any, *, stash_type: int = onnx.TensorProto.FLOAT) -> Any:
    dtype = start.dtype
    inner = dtype_of(stash_type) if dtype == np.float16 else dtype
    if inner.kind != dtype.kind:
        raise Unsupported(f"a stash_type of {inner}")
    start, limit, delta = (static(each).astype(inner).reshape(()) for each in (start, limit, delta))
    if dtype.kind == "f":
        if not np.isfinite(count := (limit - start) / delta):
            raise ValueError(f"there is no range from {start} to {limit} in steps of {delta}")
        return (positions(max(math.ceil(count), 0)).astype(inner) * delta + start).astype(dtype)
    numbers = range(int(start), int(limit), int(delta))
    # An index expression is cheaper than 64-bit arithmetic, but has only 32 bits.
    if len(numbers) > _SMALL and max(abs(numbers.start), abs(numbers.stop)) < 2**30:
        return arange(numbers.start, numbers.stop, numbers.step, dtype=dtype)
    return positions(len(numbers)).astype(dtype) * delta + start


def _diagonals(rows: int, columns: int) -> Any:
    """For each element, the number of the diagonal that it is on."""
    return positions(columns, rows * columns) - positions(rows, rows * columns)[:, None]


@operator("EyeLike")
def eye_like(data: Any, *, dtype: int | None = None, k: int = 0) -> Any:
    rows, columns = data.shape
    is_one = _diagonals(rows, columns) == min(max(k, -rows), columns)
    return is_one.astype(data.dtype if dtype is None else dtype_of(dtype))


@operator("Trilu")
def trilu(data: Any, k: Any = None, *, upper: int = 1) -> Any:
    rows, columns = data.shape[-2:]
    k = 0 if k is None else np.clip(k.reshape(()), -rows, columns).astype(np.int32)
    diagonals = _diagonals(rows, columns)
    return np.where(diagonals >= k if upper else diagonals <= k, data, data.dtype.type(0))
