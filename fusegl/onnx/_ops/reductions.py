"""Reductions, running sums and products, and sorting."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fusegl.nn._derivatives import differentiated_as, held_constant
from fusegl.onnx._ops.arithmetic import as_type, divide
from fusegl.onnx._registry import ints, operator, static
from fusegl.trace.functions.sorting import top_positions

_Axes = tuple[int, ...]
_Reduction = Callable[[Any, _Axes], Any]


def _reduction(name: str) -> Callable[[_Reduction], _Reduction]:
    """Registers a function that keeps the reduced axes. Older opsets have the axes as an attribute."""

    def register(function: _Reduction) -> _Reduction:
        @operator(name)
        def reduce(
            x: Any, given: Any = None, *, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0
        ) -> Any:
            listed = ints(given) or axes or range(0 if noop_with_empty_axes else x.ndim)
            over = tuple(sorted({normalize_axis_index(axis, x.ndim) for axis in listed}))
            result = as_type(function(x, over), x.dtype)
            return result if keepdims else result.squeeze(over)

        return function

    return register


@_reduction("ReduceSum")
def _sum(x: Any, over: _Axes) -> Any:
    return x.sum(over, x.dtype, keepdims=True)


@_reduction("ReduceProd")
def _product(x: Any, over: _Axes) -> Any:
    return x.prod(over, x.dtype, keepdims=True)


@_reduction("ReduceMean")
def mean_over(x: Any, over: _Axes) -> Any:
    if x.dtype.kind == "f" and x.size:
        return x.mean(over, keepdims=True)
    total = x.sum(over, keepdims=True)
    return divide(total, total.dtype.type(math.prod(x.shape[axis] for axis in over)))


def _limits(dtype: np.dtype) -> tuple[Any, Any]:
    """What the maximum and the minimum of nothing are."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (-math.inf, math.inf) if dtype.kind == "f" else (False, True)


@_reduction("ReduceMax")
def _max(x: Any, over: _Axes) -> Any:
    return x.max(over, keepdims=True, **{} if x.size else {"initial": _limits(x.dtype)[0]})


@_reduction("ReduceMin")
def _min(x: Any, over: _Axes) -> Any:
    return x.min(over, keepdims=True, **{} if x.size else {"initial": _limits(x.dtype)[1]})


@_reduction("ReduceL1")
def _l1(x: Any, over: _Axes) -> Any:
    return _sum(np.abs(x), over)


@_reduction("ReduceSumSquare")
def _sum_square(x: Any, over: _Axes) -> Any:
    return _sum(x * x, over)


def _floating(x: Any) -> Any:
    return x if x.dtype.kind == "f" else x.astype(np.float64)


@_reduction("ReduceL2")
def _l2(x: Any, over: _Axes) -> Any:
    return np.sqrt(_sum_square(_floating(x), over))


@_reduction("ReduceLogSum")
def _log_sum(x: Any, over: _Axes) -> Any:
    """A 1 is kept out of the sum, as it would round the small terms away."""
    x = _floating(x)
    ones = _sum((x == 1).astype(x.dtype), over)
    rest = _sum(np.where(x == 1, 0, x), over)
    result = np.where(ones > 0, np.log1p(rest + (ones - 1)), np.log(rest))
    return differentiated_as(result, lambda: np.log(_sum(x, over)))


@_reduction("ReduceLogSumExp")
def _log_sum_exp(x: Any, over: _Axes) -> Any:
    x = _floating(x)
    largest = held_constant(_max(x, over))
    shift = np.where(np.isfinite(largest), largest, 0)  # as inf - inf is NaN
    return _log_sum(np.exp(x - shift), over) + shift


def _position(find: Callable[..., Any], x: Any, axis: int, keepdims: int, last: int) -> Any:
    found = find(np.flip(x, axis) if last else x, axis, keepdims=bool(keepdims))
    return as_type(x.shape[axis] - 1 - found if last else found, np.int64)


@operator("ArgMax")
def argmax(x: Any, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
    return _position(np.argmax, x, axis, keepdims, select_last_index)


@operator("ArgMin")
def argmin(x: Any, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
    return _position(np.argmin, x, axis, keepdims, select_last_index)


def _running(ufunc: np.ufunc, x: Any, axis: int, exclusive: int, reverse: int) -> Any:
    axis = normalize_axis_index(axis, x.ndim)
    if not x.size:
        return x
    terms = np.flip(x, axis) if reverse else x
    if exclusive:
        widths = [(int(each == axis), 0) for each in range(x.ndim)]
        terms = np.pad(_first(terms, -1, axis), widths, constant_values=ufunc.identity)
    result = as_type(ufunc.accumulate(terms, axis, terms.dtype), x.dtype)
    return np.flip(result, axis) if reverse else result


def _first(x: Any, count: int, axis: int) -> Any:
    return x[(slice(None),) * axis + (slice(count),)]


@operator("CumSum")
def cumsum(x: Any, axis: Any, *, exclusive: int = 0, reverse: int = 0) -> Any:
    return _running(np.add, x, static(axis).item(), exclusive, reverse)


@operator("CumProd")
def cumprod(x: Any, axis: Any, *, exclusive: int = 0, reverse: int = 0) -> Any:
    return _running(np.multiply, x, static(axis).item(), exclusive, reverse)


@operator("LogCumSumExp")
def log_cumsum_exp(x: Any, *, axis: int = 0) -> Any:
    return _running(np.logaddexp, x, axis, exclusive=0, reverse=0)


@operator("TopK")
def top_k(x: Any, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> Any:
    axis, count = normalize_axis_index(axis, x.ndim), static(k).item()
    if not 0 <= count <= x.shape[axis]:
        raise ValueError(f"k is {count}, but the axis has {x.shape[axis]} elements")
    order = top_positions(x, count, axis, largest=bool(largest))
    return np.take_along_axis(x, order, axis), order
