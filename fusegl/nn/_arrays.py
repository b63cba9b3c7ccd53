"""Prepares a layer's arguments, so that one definition serves both NumPy and a trace."""

from typing import Any

import numpy as np

from fusegl.ir.shape import Shape
from fusegl.trace.operands import as_array, holds_stand_ins
from fusegl.trace.recording import builder
from fusegl.trace.tracer import Tracer

# A shader can't warn of an overflow or a NaN, so neither does a layer outside `jit`.
quiet = np.errstate(all="ignore")


def arrays(*values: Any) -> list[Any]:
    """All Tracers if any value is traced, else all ndarrays. None stays None."""
    convert: Any = as_array if holds_stand_ins(values) else np.asarray
    return [None if value is None else convert(value) for value in values]


def floats(*values: Any) -> tuple[np.dtype, list[Any]]:
    """The dtype of a layer's result, and `arrays(*values)` in the dtype to compute it in.

    Lists follow the arrays' dtype, as Python's numbers do. float16 is rounded only once, at the end.
    """
    converted = arrays(*values)
    for each in converted:
        if each is not None and each.dtype.kind not in "biuf":
            raise TypeError(f"a layer computes with real numbers, not with {each.dtype}")
    dtypes = (
        each.dtype
        for each, value in zip(converted, values, strict=True)
        if each is not None and _has_dtype(value)
    )
    dtype = np.result_type(*dtypes, 1.0)
    wide = np.promote_types(dtype, np.float32)
    return dtype, [None if each is None else each.astype(wide, copy=False) for each in converted]


def _has_dtype(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_has_dtype, value))
    return hasattr(value, "dtype")


def counting(extent: int, beside: Any) -> Any:
    """`np.arange(extent)` in int32. Beside a Tracer it takes no buffer."""
    if type(beside) is Tracer:
        return Tracer(builder().positions((extent,)))
    return np.arange(extent, dtype=np.int32)


def require_shape(name: str, array: Any, shape: Shape) -> None:
    if array is not None and array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}")


def common_shape(what: str, *shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(f"{what} don't broadcast together: {', '.join(map(str, shapes))}") from None


def affine(x: Any, weight: Any, bias: Any) -> Any:
    """x * weight + bias, either of which may be None."""
    x = x if weight is None else x * weight
    return x if bias is None else x + bias
