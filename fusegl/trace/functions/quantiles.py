"""Medians, percentiles and quantiles, from the values at a few ranks."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fusegl.ir.dtypes import FLOAT16, FLOAT32, FLOAT64, INT32
from fusegl.ir.graph import Node
from fusegl.ir.shape import Shape
from fusegl.trace import known, recording
from fusegl.trace.floats import HostNumber
from fusegl.trace.functions.parts import folds, sorts
from fusegl.trace.functions.parts.samples import UNSET
from fusegl.trace.lines import as_user
from fusegl.trace.operands import as_node, deliver, operand, sample, traced
from fusegl.trace.recording import apply, builder, cast, compare, require_none
from fusegl.trace.registry import FUNCTIONS, implements
from fusegl.trace.release import NUMPY
from fusegl.trace.tracer import Tracer

# The position, among n sorted values, of the one that a method picks.
_PICKS: dict[str, Callable[[Any, Any], Any]] = {
    "lower": lambda n, q: np.floor((n - 1) * q),
    "higher": lambda n, q: np.ceil((n - 1) * q),
    "nearest": lambda n, q: np.rint((n - 1) * q),
    "inverted_cdf": lambda n, q: np.ceil(n * q - 1),
    "closest_observation": lambda n, q: np.rint(n * q) - 1,
}
# Hyndman and Fan's alpha and beta.
_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}


class _Rows:
    """The values of each result in a row, of which the least `count` take part."""

    def __init__(self, a: Any, axis: Any, keepdims: Any, skip_nan: bool) -> None:
        node = as_node(a)
        every = range(len(node.shape))
        reduced = every if axis is None else normalize_axis_tuple(axis, len(every))
        kept = [each for each in every if each not in reduced]
        self.shape: Shape = tuple(node.shape[each] for each in kept)
        self._keeps_dims = keepdims is not UNSET and keepdims
        if self._keeps_dims:
            self.shape = folds.kept(node.shape, reduced)
        self._length = math.prod(node.shape[each] for each in reduced)
        rows = builder().transpose(node, [*kept, *reduced])
        self._rows = rows = builder().reshape(rows, (math.prod(self.shape), self._length))
        self._largest: Tracer | None = None  # if a NaN there has to spoil the result
        self._skips = skip_nan and node.dtype.kind == "f"
        self.count: Any = self._length
        if self._skips:
            is_number = apply("invert", compare("isnan", rows))
            self.count = Tracer(builder().reduce("add", cast(is_number, INT32), 0))

    def at(self, *positions: Any) -> list[Tracer]:
        """Each row's values at whole-numbered positions of one shape, or at the nearest end.

        It is one selection for all of them, so call it only once.
        """
        b, rows = builder(), self._rows.shape[0]
        wanted = np.stack([np.atleast_1d(traced(each, INT32)) for each in positions])
        ranks = np.maximum(np.minimum(wanted, self.count - 1), 0)
        ranks = ranks.reshape(math.prod(ranks.shape[:-1]), ranks.shape[-1])
        own, may_be_spoiled = len(ranks), self._rows.dtype.kind == "f" and not self._skips
        if may_be_spoiled:
            ranks = np.concatenate([ranks, np.full((1, ranks.shape[1]), self._length - 1, INT32)])
        found = Tracer(b.transpose(sorts.select(self._rows, as_node(ranks.T, INT32)), (1, 0)))
        if may_be_spoiled:
            self._largest = found[-1]
        return list(found[:own].reshape(*wanted.shape[:-1], rows))

    def result(self, values: Any, leading: Shape, out: Any) -> Tracer:
        if self._largest is not None:
            values = np.where(np.isnan(self._largest), np.nan, values)
        node = builder().reshape(as_node(values), leading + self.shape)
        return Tracer(node) if self._keeps_dims and out is None else _deliver(node, out)


def _deliver(node: Node, out: Any) -> Tracer:
    if out is not None and (out.shape != node.shape or not np.can_cast(node.dtype, out.dtype, "same_kind")):
        raise recording.unsupported(
            "A median or quantile whose `out` has another shape or kind than the result"
        )
    return deliver(node, out)


def _median(
    function: Any,
    a: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: Any = False,
    keepdims: Any = False,
) -> Tracer:
    a = operand(a)
    if not np.size(a):
        return _deliver(as_node(function(np.empty(a.shape, a.dtype), axis, keepdims=keepdims)), out)
    rows = _Rows(a, axis, keepdims, function is np.nanmedian)
    low, high = rows.at((rows.count - 1) >> 1, rows.count >> 1)
    dtype = np.mean(np.zeros(1, low.dtype)).dtype
    low, high = (each.astype(np.promote_types(dtype, FLOAT32)) for each in (low, high))
    middle = np.where(rows.count & 1, low, (low + high) / 2)
    return rows.result(middle.astype(dtype), (), out)


def _quantile(
    function: Any,
    a: Any,
    q: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: Any = False,
    method: str = "linear",
    keepdims: Any = False,
    *,
    weights: Any = None,
    **options: Any,
) -> Tracer:
    if options:  # `interpolation`, until NumPy 2.4
        as_user(function, [0], 0, method=method, **options)
        method = options["interpolation"] or method
    if weights is not None:
        raise recording.unsupported(f"np.{function.__name__} with weights")
    a, q = traced(a), operand(q)
    if type(q) is Tracer and (host := known.value(q)) is not None:
        q = host
    answer = _on_zeros(function, a, q, axis, method, keepdims)
    if not a.size:
        return _deliver(as_node(answer), out)

    is_traced, message = type(q) in (Tracer, HostNumber), "Quantiles must be in the range [0, 1]"
    if function in (np.percentile, np.nanpercentile):
        q, message = q / 100, "Percentiles must be in the range [0, 100]"
    if is_traced:
        q = traced(q)
        require_none(as_node(~((q >= 0) & (q <= 1))), ValueError, message)
    leading, skip_nan = np.shape(q), function in (np.nanquantile, np.nanpercentile)
    if skip_nan and len(leading) > 1:  # where NumPy puts its axes depends on how `axis` is spelled
        raise recording.unsupported(f"np.{function.__name__} with a q of two dimensions")
    rows = _Rows(a, axis, keepdims, skip_nan)
    q = Tracer(builder().reshape(as_node(q), (*leading, 1))) if is_traced else np.asarray(q)[..., None]
    if NUMPY >= (2, 6) and q.dtype == FLOAT16:
        q = q.astype(FLOAT64)
    n = rows.count.astype(np.result_type(q.dtype, 1.0)) if type(rows.count) is Tracer else rows.count
    if method == "linear" and q.dtype.kind != "f":
        method = "lower"
    if method in _PICKS:
        return rows.result(rows.at(_PICKS[method](n, q))[0], leading, out)
    below, share = _between(method, n, q)
    low, high = rows.at(below, below + 1)
    # From the nearer end, so that both ends are exact.
    rise, dtype = (high - low).astype(answer.dtype), answer.dtype
    from_low, from_high = low + rise * share.astype(dtype), high - rise * (1 - share).astype(dtype)
    return rows.result(np.where(share < 0.5, from_low, from_high), leading, out)


def _nan_quantile(
    function: Any, a: Any, q: Any, axis: Any = None, out: Any = None, *args: Any, **options: Any
) -> Tracer:
    """NumPy goes row by row, which puts the axis of `q` innermost in memory."""
    result = _quantile(function, a, q, axis, out, *args, **options)
    if out is None and result.ndim > 1:
        return Tracer(as_node(result), contiguous=np.ndim(q) == 0)
    return result


def _on_zeros(function: Any, a: Tracer, q: Any, axis: Any, method: str, keepdims: Any) -> Any:
    """NumPy checks the call and picks its dtype. For an empty array this is the very result."""
    if type(q) is Tracer:
        q = np.zeros(q.shape, q.dtype)
    elif type(q) is HostNumber:
        q = sample(q)
    if a.size:
        return function(np.zeros(1, a.dtype), q, method=method, keepdims=keepdims)
    return function(np.zeros(a.shape, a.dtype), q, axis, method=method, keepdims=keepdims)


def _between(method: str, n: Any, q: Any) -> tuple[Any, Any]:
    """The position below an interpolated quantile, and how far it is from there to the next."""
    if method in _PLOTTING_POSITIONS:
        alpha, beta = _PLOTTING_POSITIONS[method]
        position = n * q + (alpha + q * (1 - alpha - beta)) - 1
    elif method == "averaged_inverted_cdf":
        position = n * q - 1
    else:
        position = (n - 1) * q
    below = np.floor(position)
    if method == "midpoint":
        return below, np.where(position == below, 0.0, 0.5)
    if method == "averaged_inverted_cdf":
        return below, np.where(position == below, 0.5, 1.0)
    return below, position - below


for _function in (np.median, np.nanmedian):
    FUNCTIONS[_function] = partial(_median, _function)
for _each in (np.quantile, np.percentile):
    FUNCTIONS[_each] = partial(_quantile, _each)
for _each in (np.nanquantile, np.nanpercentile):
    implements(_each, own_layout=True)(partial(_nan_quantile, _each))
