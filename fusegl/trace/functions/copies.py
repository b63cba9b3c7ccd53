"""Copies, casts, and new arrays that are like another."""

from typing import Any

import numpy as np

from fusegl.ir.dtypes import BOOL
from fusegl.trace import overlaps, recording, tracer
from fusegl.trace.functions.creation import filled
from fusegl.trace.functions.parts.orders import in_order, new_array
from fusegl.trace.operands import as_node, deliver, fitted, operand, sample
from fusegl.trace.registry import implements
from fusegl.trace.tracer import Tracer


@implements(method="astype", own_layout=True)
def _astype_method(
    a: Tracer, dtype: Any, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
) -> Tracer:
    dtype = sample(a).astype(dtype, order, casting).dtype
    if not copy and dtype == a.dtype:
        return in_order(a, order or "K")
    node = as_node(a, dtype)
    if tracer.is_scalar(a):
        result = Tracer(node, scalar=True, dtype=dtype)
    else:
        result = new_array(node, dtype, order, like=a)
    if casting == "same_value" and dtype != BOOL:  # NumPy lets any value become a bool
        # Each comparison alone misses some: the first may round, and the second may wrap back.
        changed = ((result != a) | (result.astype(a.dtype) != a)) & ~np.isnan(result)
        message = f"could not cast 'same_value' {a.dtype} to {dtype}"
        recording.require_none(as_node(changed), ValueError, message)
    return result


@implements(np.astype, own_layout=True)
def astype(x: Tracer, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Tracer:
    return _astype_method(x, dtype, copy=copy)


@implements(method="copy", own_layout=True)
def _copy_method(a: Tracer, order: str = "C") -> Tracer:
    return _astype_method(a, a.dtype, order or "C")


@implements(np.copy, own_layout=True)
def copy(a: Tracer, order: Any = "K", subok: bool = False) -> Tracer:
    np.copy(0, order)
    return new_array(as_node(a), a.dtype, order, like=a)


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    np.copyto(sample(dst), sample(operand(src)), casting)
    overlaps.before_assignment(dst, src)
    deliver(fitted(as_node(src, dst.dtype), dst.shape), dst, where)


@implements(np.full_like, own_layout=True)
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Tracer:
    dtype = np.full_like(sample(a), sample(operand(fill_value)), dtype, order, device=device).dtype
    shape = a.shape if shape is None else np.broadcast_shapes(shape)
    return new_array(filled(shape, as_node(fill_value, dtype)), dtype, order, like=a)


@implements(np.zeros_like, np.empty_like, own_layout=True)
def zeros_like(a: Any, *args: Any, **kwargs: Any) -> Tracer:
    return full_like(a, 0, *args, **kwargs)


@implements(np.ones_like, own_layout=True)
def ones_like(a: Any, *args: Any, **kwargs: Any) -> Tracer:
    return full_like(a, 1, *args, **kwargs)
