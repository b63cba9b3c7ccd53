"""Copies, casts, and new arrays that are like another."""

from typing import Any

import numpy as np

from fusegl.ir.dtypes import BOOL
from fusegl.trace import overlaps, recording, tracer
from fusegl.trace.operands import as_node, deliver, operand, sample
from fusegl.trace.recording import cast
from fusegl.trace.registry import implements
from fusegl.trace.tracer import Tracer


@implements(method="astype")
def _astype_method(
    a: Tracer, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> Tracer:
    dtype = sample(a).astype(dtype, order, casting).dtype
    if not copy and dtype == a.dtype:
        return a
    result = Tracer(as_node(a, dtype), scalar=tracer.is_scalar(a), dtype=dtype)
    if casting == "same_value" and dtype != BOOL:  # NumPy lets any value become a bool
        # Each comparison alone misses some: the first may round, and the second may wrap back.
        changed = ((result != a) | (result.astype(a.dtype) != a)) & ~np.isnan(result)
        message = f"could not cast 'same_value' {a.dtype} to {dtype}"
        recording.require_none(as_node(changed), ValueError, message)
    return result


@implements(np.astype)
def astype(x: Tracer, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Tracer:
    return _astype_method(x, dtype, copy=copy)


@implements(method="copy")
def _copy_method(a: Tracer, order: str = "C") -> Tracer:
    return _astype_method(a, a.dtype)


@implements(np.copy)
def copy(a: Tracer, order: str = "K", subok: bool = False) -> Tracer:
    return Tracer(as_node(a), dtype=a.dtype)


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    np.copyto(sample(dst), sample(operand(src)), casting)
    overlaps.before_assignment(dst, src)
    deliver(as_node(src, dst.dtype), dst, where)


@implements(np.full_like)
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Tracer:
    dtype = np.full_like(sample(a), sample(operand(fill_value)), dtype, device=device).dtype
    shape = a.shape if shape is None else np.broadcast_shapes(shape)
    result = Tracer(cast(recording.constant(0, dtype), recording.supported(dtype), shape), dtype=dtype)
    tracer.write(result, as_node(fill_value, dtype))
    return result


@implements(np.zeros_like, np.empty_like)
def zeros_like(a: Any, *args: Any, **kwargs: Any) -> Tracer:
    return full_like(a, 0, *args, **kwargs)


@implements(np.ones_like)
def ones_like(a: Any, *args: Any, **kwargs: Any) -> Tracer:
    return full_like(a, 1, *args, **kwargs)
