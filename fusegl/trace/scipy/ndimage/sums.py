"""Weighted sums over windows.

A float result may round in its own way. An integer one is truncated, so the last bit of SciPy's sum counts:
unless no step rounds, it is added up in float64 and in SciPy's order.
"""

import math
import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from fusegl.ir.dtypes import FLOAT32, FLOAT64
from fusegl.trace.call_times import host_takes
from fusegl.trace.operands import as_array, as_node, traced
from fusegl.trace.recording import apply
from fusegl.trace.scipy.ndimage.calls import BOOL_AS_BYTE, NoShader, is_differentiable
from fusegl.trace.scipy.ndimage.options import Pass
from fusegl.trace.scipy.ndimage.windows import UNROLLED, Windows, holds_fill
from fusegl.trace.tracer import Tracer
from fusegl.trace.transforms.calls import differentiated_as

MOST_TAPS = 1 << 14
_MOST_ORDERED, _MOST_IN_LINE = 256, 192  # taps in an unrolled sum, past which SciPy is faster
FEW_TRACED = 9  # weights that a shader has to fetch, past which a loop is faster
_NEGLIGIBLE = 2.0**-52  # SciPy takes such a weight for zero, and two that differ by it for equal
_FRACTION = 1 << 8  # weights that are multiples of its inverse may give an exact sum
_MOST_GAIN = 1 << 10  # the sum of the weights' sizes for which a float32 sum leaves room


def correlated(x: Any, weights: Any, origins: Sequence[int], dtype: np.dtype, mode: str, cval: Any) -> Any:
    """With a kernel of the picture's rank. A pixel of negligible weight doesn't count, even if it is NaN."""
    is_traced = type(weights) is Tracer
    counts = abs(weights) > _NEGLIGIBLE
    offsets = np.argwhere(np.ones(weights.shape) if is_traced else counts).tolist()
    work, is_ordered = _arithmetic(x, weights, dtype, mode, cval)
    rate = 4 + 0.7 * len(offsets)
    if len(offsets) > _MOST_ORDERED and is_ordered:
        raise NoShader("To round as SciPy does, a shader would have to unroll too long a sum.", rate)
    most_taps = MOST_TAPS if is_differentiable(dtype) else min(MOST_TAPS, 4 * len(offsets))
    if len(offsets) > 2 * UNROLLED and weights.size > most_taps:
        raise NoShader("The kernel is too large for a shader.", rate)
    if not offsets:
        return np.zeros_like(x, dtype)
    scale = _safe_scale(x, weights, work)

    def term(pixels: Any, weight: Any, is_counted: Any) -> Any:
        pixels, weight = pixels.astype(work), traced(weight, work) * scale
        product = pixels * weight
        if not is_traced:
            return product if is_counted.all() else np.where(is_counted, product, 0)
        # The result depends on a weight that is 0, too.
        counted = np.where(is_counted, product, 0)
        return differentiated_as(counted, lambda: Tracer(apply("chain", as_node(pixels), as_node(weight))))

    with host_takes(x.size * rate):
        windows = Windows.around(with_room(x, work, mode, cval), weights.shape, origins, mode, cval)
        if is_ordered or len(offsets) <= (FEW_TRACED if is_traced else 2 * UNROLLED):
            terms = (term(windows.at(offset), weights[*offset], counts[*offset]) for offset in offsets)
            total = reduce(operator.add, terms)
        else:
            total = windows.folded(np.add, term, weights, counts)
        return _finished(windows, total, weights, scale, dtype)


def correlated_along(
    x: Any, weights: Any, line: Pass, dtype: np.dtype, cval: Any, symmetry: Any = None
) -> Any:
    """`weights` are a vector; or a list of the call's floats, with their `symmetry`."""
    work, is_ordered = _arithmetic(x, weights, dtype, line.mode, cval)
    rate = (3 if line.axis == x.ndim - 1 else 5) + 0.35 * line.size
    if line.size > (_MOST_IN_LINE if is_ordered else MOST_TAPS):
        raise NoShader("The kernel is too long for a shader.", rate)
    with host_takes(x.size * rate):
        if symmetry is None:
            symmetry = symmetry_of(weights)
            weights = _as_used(weights, symmetry)
        windows = Windows.of_pass(with_room(x, work, line.mode, cval), line, cval)
        scale = _safe_scale(x, weights, work)
        if not is_ordered and line.size > (FEW_TRACED if type(weights) is Tracer else 2 * UNROLLED):
            kernel = as_array(weights).astype(work) * scale
            total = windows.folded(np.add, lambda a, b: a.astype(work) * b, kernel)
            return _finished(windows, total, weights, scale, dtype)
        pixels = [each.astype(work) for each in windows.under(np.ones(windows.sizes))]
        factors = [traced(weight, work) * scale for weight in weights]
        if type(symmetry) is not Tracer:
            # In float32 the sum of two pixels could overflow.
            total = _line_sum(pixels, factors, symmetry if work == FLOAT64 else 0)
        else:
            total = _line_sum(pixels, factors, 0)
            if is_ordered:
                for sign in (1, -1):
                    total = np.where(symmetry == sign, _line_sum(pixels, factors, sign), total)
        return _finished(windows, total, weights, scale, dtype)


def _safe_scale(x: Any, weights: Any, work: np.dtype) -> float:
    """A power of two for the weights, so that no partial sum overflows where SciPy's float64 one doesn't.

    Rasters often mark missing pixels with the least float32.
    """
    if x.dtype != FLOAT32 or work != FLOAT32:
        return 1.0
    gain = abs(weights).sum() if type(weights) is np.ndarray else _MOST_GAIN
    return 0.5 ** math.frexp(np.clip(gain, 1, _MOST_GAIN))[1]


def _finished(windows: Windows, total: Any, weights: Any, scale: float, dtype: np.dtype) -> Any:
    may_be_mean = type(weights) is not np.ndarray or abs(weights.sum() - 1) < 1e-6
    if may_be_mean and dtype == FLOAT32:
        total = windows.levelled(total, scale)
    return windows.finished(total * (1 / scale), dtype)


def with_room(x: Any, work: np.dtype, mode: str, cval: Any) -> Any:
    """In a dtype that can be padded with `cval`. A picture that stays narrow is faster to read."""
    return x if x.dtype == work or holds_fill(x.dtype, mode, cval) else x.astype(work)


def symmetry_of(weights: Any) -> Any:
    """1 if SciPy takes them for symmetric, -1 for antisymmetric, and otherwise 0."""
    half = len(weights) // 2
    if len(weights) % 2 == 0 or not half:
        return 0
    left, right = weights[:half], weights[:half:-1]
    with np.errstate(all="ignore"):
        is_even, is_odd = (~(abs(each) > _NEGLIGIBLE).any() for each in (left - right, left + right))
    return is_even.astype(np.int32) - (is_odd & ~is_even)


def _as_used(weights: Any, symmetry: Any) -> Any:
    """Given a symmetry, SciPy reads only the first half. That shows where all the weights are tiny."""
    if type(symmetry) is not Tracer and not symmetry:
        return weights
    is_mirrored = (np.arange(len(weights)) > len(weights) // 2) & (symmetry != 0)
    used = np.where(is_mirrored, np.where(symmetry < 0, -weights[::-1], weights[::-1]), weights)
    return differentiated_as(used, lambda: weights) if type(weights) is Tracer else used


def _line_sum(pixels: list[Any], weights: list[Any], symmetry: int) -> Any:
    """In SciPy's order."""
    if not symmetry:
        return reduce(operator.add, (pixels[at] * weights[at] for at in range(-1, len(pixels) - 1)))
    middle, pair = len(pixels) // 2, np.add if symmetry > 0 else np.subtract
    pairs = (pair(pixels[at], pixels[-1 - at]) * weights[at] for at in range(middle))
    return reduce(operator.add, pairs, pixels[middle] * weights[middle])


def _arithmetic(x: Any, weights: Any, dtype: np.dtype, mode: str, cval: Any) -> tuple[np.dtype, bool]:
    """The dtype of the sum, and whether its order matters."""
    if dtype.kind == "b":
        raise NoShader(BOOL_AS_BYTE)
    is_known = type(weights) is np.ndarray
    if dtype.kind == "f":
        is_narrow = dtype == FLOAT32 and x.dtype != FLOAT64 and (not is_known or fits_float32(weights))
        return FLOAT32 if is_narrow else FLOAT64, False
    if is_known and x.dtype.kind != "f" and holds_fill(x.dtype, mode, cval):
        scaled = weights * _FRACTION
        if np.isfinite(scaled).all() and (scaled == np.rint(scaled)).all():
            unit = 1 if (scaled % _FRACTION).any() else _FRACTION
            if work := exact_dtype(x.dtype, abs(scaled).sum() / unit):
                return work, False
    return FLOAT64, True


def fits_float32(weights: np.ndarray) -> bool:
    sizes = abs(weights[weights != 0])
    return bool(((sizes > 1e-37) & (sizes < 1e37)).all())


def exact_dtype(integers: np.dtype, count: float) -> np.dtype | None:
    """A float dtype in which no sum of so many of these rounds."""
    largest = math.ldexp(count, 8 * integers.itemsize)
    if largest <= 2**24:
        return FLOAT32
    return FLOAT64 if largest <= 2**53 else None
