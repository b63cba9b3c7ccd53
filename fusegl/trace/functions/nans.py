"""The reductions that leave out NaN."""

from typing import Any

import numpy as np

from fusegl.trace import recording
from fusegl.trace.functions.parts.samples import UNSET, given, tiny
from fusegl.trace.functions.statistics import count, divided, resolved_ddof, root, squared_size
from fusegl.trace.operands import as_node, deliver, traced
from fusegl.trace.registry import implements


def _replaced(a: Any, value: float) -> Any:
    a = traced(a)
    return np.where(np.isnan(a), value, a) if a.dtype.kind in "fc" else a


def _with_nan_as(function: Any, plain: Any, value: float) -> None:
    @implements(function)
    def without_nan(a: Any, *args: Any, **options: Any) -> Any:
        return plain(_replaced(a, value), *args, **options)


def _extreme(function: Any, ufunc: np.ufunc) -> None:
    @implements(function)
    def extreme(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = UNSET,
        where: Any = True,
    ) -> Any:
        return ufunc.reduce(
            traced(a), axis, out=out, keepdims=keepdims, where=where, **given(initial=initial)
        )


def _position(function: Any, plain: Any, value: float) -> None:
    @implements(function)
    def position(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
        a = traced(a)
        result = plain(_replaced(a, value), axis, out, keepdims=keepdims)
        if a.dtype.kind in "fc":
            recording.require_none(
                as_node(np.all(np.isnan(a), axis)), ValueError, "All-NaN slice encountered"
            )
        return result


_with_nan_as(np.nansum, np.sum, 0)
_with_nan_as(np.nanprod, np.prod, 1)
_with_nan_as(np.nancumsum, np.cumsum, 0)
_with_nan_as(np.nancumprod, np.cumprod, 1)
_extreme(np.nanmax, np.fmax)
_extreme(np.nanmin, np.fmin)
_position(np.nanargmax, np.argmax, -np.inf)
_position(np.nanargmin, np.argmin, np.inf)


def _present(a: Any, where: Any) -> Any:
    return ~np.isnan(a) if where is True or where is UNSET else ~np.isnan(a) & where


@implements(np.nanmean)
def nanmean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    a = traced(a)
    if a.dtype.kind not in "fc":
        return np.mean(a, axis, dtype, out, keepdims, where=where)
    _require_floats(dtype, out)
    present = _present(a, where)
    return divided(
        np.sum(a, axis, dtype, out, keepdims, where=present), count(a, axis, keepdims, present), out
    )


def _require_floats(dtype: Any, out: Any) -> None:
    np.nanmean(np.ones(1), dtype=dtype, out=None if out is None else np.ones((), tiny(out).dtype))


@implements(np.nanvar)
def nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = UNSET,
    correction: Any = UNSET,
) -> Any:
    a, ddof = traced(a), resolved_ddof(ddof, correction)
    if a.dtype.kind not in "fc":
        return np.var(a, axis, dtype, out, ddof, keepdims, where=where, mean=mean)
    _require_floats(dtype, out)
    if mean is UNSET:
        mean = nanmean(a, axis, dtype, keepdims=True, where=where)
    present = _present(a, where)
    total = np.sum(squared_size(traced(a - mean, a.dtype)), axis, dtype, out, keepdims, where=present)
    degrees = count(a, axis, keepdims, present) - ddof
    return deliver(as_node(np.where(degrees > 0, divided(total, degrees), np.nan)), out)


@implements(np.nanstd)
def nanstd(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, *args: Any, **options: Any) -> Any:
    return root(nanvar(a, axis, dtype, out, *args, **options), out)
