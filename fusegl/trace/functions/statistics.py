"""Means, variances and covariances."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fusegl.ir.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT32
from fusegl.trace import recording
from fusegl.trace.functions.parts.samples import UNSET
from fusegl.trace.lines import as_user
from fusegl.trace.operands import as_node, deliver, operand, traced
from fusegl.trace.recording import builder
from fusegl.trace.registry import implements
from fusegl.trace.tracer import Tracer


def count(a: Any, axis: Any, keepdims: Any, where: Any) -> Any:
    """How many elements go into each result."""
    if where is True or where is UNSET:
        over = range(a.ndim) if axis is None else normalize_axis_tuple(axis, a.ndim)
        return math.prod(a.shape[each] for each in over)
    mask = Tracer(recording.cast(as_node(where), BOOL, a.shape))
    return np.sum(mask, axis, INT32, keepdims=keepdims)


def divided(total: Any, number: Any, out: Any = None) -> Any:
    """The quotient in the dtype of `total`, though worked out in one that can hold a count."""
    dtype = np.promote_types(total.dtype, FLOAT32) if total.dtype.kind in "fc" else FLOAT64
    return deliver(as_node(traced(total, dtype) / traced(number, dtype), total.dtype), out)


def squared_size(x: Any) -> Any:
    return np.square(x.real) + np.square(x.imag) if x.dtype.kind == "c" else np.square(x)


def resolved_ddof(ddof: Any, correction: Any) -> Any:
    if correction is not UNSET and ddof != 0:
        raise ValueError("ddof and correction can't be provided simultaneously.")
    return ddof if correction is UNSET else correction


def root(variance: Any, out: Any) -> Any:
    # NumPy takes the root in place, which integers refuse, unless it is of a scalar.
    if variance.ndim or out is not None:
        return np.sqrt(variance, out=variance)
    return np.sqrt(variance).astype(variance.dtype)


@implements(np.mean, method="mean")
def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    a = traced(a)
    is_half = dtype is None and a.dtype == FLOAT16
    if is_half:
        dtype = FLOAT32
    elif dtype is None and a.dtype.kind not in "fc":
        dtype = FLOAT64
    total = np.sum(a, axis, dtype, out, keepdims, where=where)
    result = divided(total, count(a, axis, keepdims, where), out)
    return result.astype(FLOAT16) if is_half and out is None else result


@implements(np.var, method="var")
def var(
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
    if dtype is None and a.dtype.kind not in "fc":
        dtype = FLOAT64
    if mean is UNSET or mean is None:
        mean = divided(np.sum(a, axis, dtype, keepdims=True, where=where), count(a, axis, True, where))
    total = np.sum(squared_size(a - mean), axis, dtype, out, keepdims, where=where)
    return divided(total, np.maximum(count(a, axis, keepdims, where) - ddof, 0), out)


@implements(np.std, method="std")
def std(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, *args: Any, **options: Any) -> Any:
    return root(var(a, axis, dtype, out, *args, **options), out)


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: Any = False
) -> Any:
    a = traced(a)
    axis = None if axis is None else normalize_axis_tuple(axis, a.ndim, "axis")
    if weights is None:
        result = mean(a, axis, keepdims=keepdims)
        scale = traced(count(a, axis, keepdims, True), result.dtype)
    else:
        weights = _spread(traced(weights), a, axis)
        dtype = np.result_type(a.dtype, weights.dtype)
        if a.dtype.kind not in "fc":
            dtype = np.promote_types(dtype, FLOAT64)
        scale = np.sum(weights, axis, dtype, keepdims=keepdims)
        message = "Weights sum to zero, can't be normalized"
        recording.require_none(as_node(scale == 0), ZeroDivisionError, message)
        result = np.sum(np.multiply(a, weights, dtype=dtype), axis, keepdims=keepdims) / scale
    if returned:
        return result, deliver(recording.cast(as_node(scale), scale.dtype, result.shape))
    return result


def _spread(weights: Any, a: Any, over: tuple[int, ...] | None) -> Any:
    """Weights for the axes in `over`, with the others put in."""
    if weights.shape == a.shape:
        return weights
    if over is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    if weights.shape != tuple(a.shape[axis] for axis in over):
        raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
    node = builder().transpose(as_node(weights), np.argsort(over).tolist())
    return Tracer(builder().reshape(node, tuple(n if axis in over else 1 for axis, n in enumerate(a.shape))))


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    if ddof is not None and ddof != int(ddof):
        raise ValueError("ddof must be integer")
    given = [traced(each) for each in (m, y) if each is not None]
    if any(each.ndim > 2 for each in given):
        raise ValueError(f"{'m' if given[0].ndim > 2 else 'y'} has more than 2 dimensions")
    dtype = np.result_type(*(each.dtype for each in given), FLOAT64) if dtype is None else dtype
    parts = [np.atleast_2d(each.astype(dtype)) for each in given]
    if not rowvar and given[0].ndim != 1:
        parts[0] = parts[0].T
    if not rowvar and y is not None and len(parts[1]) != 1:  # a `y` of one row stays one variable
        parts[1] = parts[1].T
    if not len(parts[0]):
        return traced(np.empty((0, 0)))
    x = np.concatenate(parts)
    ddof = int(not bias) if ddof is None else ddof
    weights = None
    for name, each in (("fweights", fweights), ("aweights", aweights)):
        if each is not None:
            checked = _observation_weights(name, each, x.shape[1])
            weights = checked if weights is None else weights * checked
    centre, total = average(x, 1, weights, returned=True, keepdims=True)
    x -= centre
    if weights is None:
        products, degrees = x @ x.T.conj(), x.shape[1] - ddof
    else:
        lost = ddof if aweights is None else ddof * np.sum(weights * operand(aweights)) / total[0, 0].real
        products, degrees = x @ (x * weights).T.conj(), total[0, 0].real - lost
    return np.squeeze(divided(products, np.maximum(degrees, 0)))


def _observation_weights(name: str, weights: Any, observations: int) -> Any:
    weights = traced(weights, FLOAT64)
    if name == "fweights":
        recording.require_none(as_node(weights != np.rint(weights)), TypeError, "fweights must be integer")
    if weights.shape != (observations,):
        raise RuntimeError(f"incompatible numbers of samples and {name}")
    recording.require_none(as_node(weights < 0), ValueError, f"{name} cannot be negative")
    return weights


@implements(np.corrcoef)
def corrcoef(
    x: Any, y: Any = None, rowvar: bool = True, *unused: Any, dtype: Any = None, **options: Any
) -> Any:
    as_user(np.corrcoef, [0, 1], None, True, *unused, **options)  # `bias` and `ddof`, until NumPy 2.4
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    deviations = np.sqrt(np.diagonal(c).real)
    c = c / deviations[:, None] / deviations
    for part in (c.real, c.imag) if c.dtype.kind == "c" else (c,):
        np.clip(part, -1, 1, out=part)
    return c
