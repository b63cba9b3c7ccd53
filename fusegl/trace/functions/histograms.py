"""Counting values into a number of bins that is known when the function is traced."""

import math
import operator
from typing import Any

import numpy as np

from fusegl.errors import TraceError
from fusegl.ir.dtypes import FLOAT64, INT32, INT64
from fusegl.ir.graph import Node
from fusegl.trace import known, recording
from fusegl.trace.functions import scatter
from fusegl.trace.functions.creation import holds_traced
from fusegl.trace.functions.parts import folds, sorts
from fusegl.trace.functions.searching import neighbours, promoted
from fusegl.trace.operands import as_node, operand, sample, traced
from fusegl.trace.recording import builder, cast, integer, refuse, require_none
from fusegl.trace.registry import implements
from fusegl.trace.tracer import Tracer


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Tracer:
    x = traced(x)
    weights = None if weights is None else as_node(weights, FLOAT64)
    np.bincount(np.zeros(x.shape, x.dtype), None if weights is None else np.zeros(weights.shape), minlength)
    length = operator.index(minlength)
    if (host := known.value(x)) is not None:
        length = len(np.bincount(host, minlength=length))
    elif x.size and not length:
        raise refuse(
            "np.bincount needs minlength here, as its length otherwise depends on the data. "
            "Pass a minlength that is greater than every value."
        )
    else:
        require_none(as_node(x < 0), ValueError, "'list' argument must have no negative elements")
        message = (
            f"np.bincount got a value of {length} or more, so its result would be longer than was traced. "
            "Pass a minlength that is greater than every value."
        )
        require_none(as_node(x >= length), TraceError, message)
    # NumPy ignores the weights of no values.
    return _tally(as_node(x, INT32), weights if x.size else None, length)


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Tracer:
    a = _values(a)
    _weights(weights, a)
    if isinstance(bins, str):
        raise recording.unsupported(f"bins={bins!r}, where the number of bins depends on the data,")
    if _is_sequence(bins):
        return _given_edges(bins)
    if (range is not None or not a.size) and not holds_traced(range):
        return Tracer(as_node(np.histogram_bin_edges(sample(a), operator.index(bins), range)))
    low, high = _range(a, range)
    dtype = np.result_type(sample(low), sample(high), a.dtype)
    edges = _even_edges(low, high, bins).astype(dtype if dtype.kind == "f" else FLOAT64)
    message = f"Too many bins for data range. Cannot create {edges.size - 1} finite-sized bins."
    require_none(neighbours("greater_equal", as_node(edges)), ValueError, message)
    return edges


@implements(np.histogram)
def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    a = _values(a)
    edges = histogram_bin_edges(a, bins, range)
    counts = _tally(as_node(_bin(a, edges)), _weights(weights, a), max(edges.size - 1, 0))
    if density:
        return counts / _widths(edges).astype(FLOAT64) / np.sum(counts), edges
    return counts, edges


@implements(np.histogramdd)
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    if isinstance(sample, np.ndarray):
        sample = [sample] if sample.ndim == 1 else sample.T
    columns = [Tracer(node) for node in promoted(*map(as_node, sample))]
    if any(column.shape != (columns[0].size,) for column in columns):
        raise ValueError("the coordinates must be 1-D and of the same length")
    if not _is_sequence(bins):
        bins = [bins] * len(columns)
    ranges = [None] * len(columns) if range is None else range
    if not len(bins) == len(ranges) == len(columns):
        raise ValueError("bins and range must have one entry per dimension")
    edges = [
        _given_edges(each) if _is_sequence(each) else _even_edges(*_range(column, span), each)
        for column, each, span in zip(columns, bins, ranges, strict=True)
    ]
    shape = tuple(each.size - 1 for each in edges)
    flat: Any = 0
    for column, each in zip(columns, edges, strict=True):
        position = _bin(column, each)
        flat = np.where((position < 0) | (flat < 0), -1, flat * (each.size - 1) + position)
    weights = _weights(weights, columns[0])
    counts = _tally(as_node(flat), None if weights is None else cast(weights, FLOAT64), math.prod(shape))
    counts = result = Tracer(builder().reshape(as_node(counts, FLOAT64), shape))
    if density:
        for axis, each in enumerate(edges):
            result = result / _widths(each).reshape(-1, *[1] * (len(shape) - 1 - axis))
        result = result / np.sum(counts)
    return result, edges


@implements(np.histogram2d)
def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    if _is_sequence(bins) and len(bins) > 2:
        bins = [bins, bins]
    counts, edges = histogramdd([x, y], bins, range, density, weights)
    return counts, *edges


def _is_sequence(bins: Any) -> bool:
    return isinstance(bins, list | tuple) or np.ndim(bins) > 0


def _values(a: Any) -> Tracer:
    node = as_node(a)
    return Tracer(cast(node, np.dtype(np.uint8)) if node.dtype.kind == "b" else node)


def _weights(weights: Any, a: Tracer) -> Node | None:
    node = None if weights is None else as_node(weights)
    if node and node.shape != a.shape:
        raise ValueError("weights should have the same shape as a.")
    return node


def _range(a: Tracer, given: Any) -> tuple[Any, Any]:
    if given is None:
        return (np.min(a), np.max(a)) if a.size else (0, 1)
    low, high = given
    return operand(low), operand(high)


def _given_edges(bins: Any) -> Tracer:
    edges = bins if type(bins) is Tracer else traced(bins)
    if edges.ndim != 1:
        raise ValueError("`bins` must be 1d, when an array")
    message = "`bins` must increase monotonically, when an array"
    require_none(neighbours("greater", as_node(edges)), ValueError, message)
    return edges


def _even_edges(low: Any, high: Any, bins: Any) -> Tracer:
    """These are rounded step by step as np.linspace's are, or values on an edge would change bins."""
    bins = operator.index(bins)
    if bins < 1:
        raise ValueError("`bins` must be positive, when an integer")
    dtype = np.result_type(sample(low), sample(high), 1.0)
    low, high = traced(low, dtype), traced(high, dtype)
    require_none(as_node(low > high), ValueError, "max must be larger than min in range parameter.")
    is_finite = np.isfinite(low) & np.isfinite(high)
    require_none(as_node(~is_finite), ValueError, "the range of the histogram is not finite")
    low, high = np.where(low == high, low - 0.5, low), np.where(low == high, high + 0.5, high)
    position = Tracer(builder().positions((bins + 1,)))
    edges = np.where(position == bins, high, position.astype(dtype) * ((high - low) / bins) + low)
    return traced(edges)


def _widths(edges: Tracer) -> Any:
    return edges[1:] - edges[:-1]


def _bin(a: Tracer, edges: Tracer) -> Any:
    """Each value's bin, or -1. The last bin includes both its edges."""
    table, values = promoted(as_node(edges), as_node(a))
    lower = builder().part(table, [range(table.size - 1)])
    position = Tracer(sorts.search(lower, values, right=True)) - 1
    return np.where(Tracer(values) <= Tracer(builder().take(table, integer(table.size - 1))), position, -1)


def _tally(positions: Node, weights: Node | None, size: int) -> Tracer:
    if weights is None:
        return Tracer(cast(scatter.count(positions, size), INT64))
    wide = cast(weights, folds.accumulator("add", weights.dtype))
    return Tracer(cast(scatter.total(positions, wide, size), weights.dtype))
