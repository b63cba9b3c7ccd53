"""Minimum and maximum filters."""

from functools import partial, reduce
from typing import Any

import numpy as np

from fusegl.ir.dtypes import FLOAT64
from fusegl.ir.ops import identity
from fusegl.trace.call_times import host_takes
from fusegl.trace.scipy.ndimage.calls import (
    BOOL_AS_BYTE,
    NoShader,
    implements_ndimage,
    is_differentiable,
    leave_to_scipy,
)
from fusegl.trace.scipy.ndimage.options import Pass, chosen_axes, passes, spread, spread_origins
from fusegl.trace.scipy.ndimage.windows import UNROLLED, Windows, finished, holds_fill
from fusegl.trace.transforms.calls import differentiated_as

MOST_PIXELS = 1 << 12  # of a footprint
_FEW_PIXELS = 4  # past which a derivative through each comparison is slow to compile


@implements_ndimage()
def minimum_filter1d(input: Any, size: int, axis: int, output: Any, mode: str, cval: Any, origin: int) -> Any:
    return _separably(np.minimum, input, [Pass(axis % input.ndim, size, origin, mode)], output, cval)


@implements_ndimage()
def maximum_filter1d(input: Any, size: int, axis: int, output: Any, mode: str, cval: Any, origin: int) -> Any:
    return _separably(np.maximum, input, [Pass(axis % input.ndim, size, origin, mode)], output, cval)


@implements_ndimage()
def minimum_filter(
    input: Any, size: Any, footprint: Any, output: Any, mode: Any, cval: Any, origin: Any, axes: Any
) -> Any:
    return extremes(np.minimum, input, size, footprint, None, output, mode, cval, origin, axes)


@implements_ndimage()
def maximum_filter(
    input: Any, size: Any, footprint: Any, output: Any, mode: Any, cval: Any, origin: Any, axes: Any
) -> Any:
    return extremes(np.maximum, input, size, footprint, None, output, mode, cval, origin, axes)


def extremes(
    choose: np.ufunc,
    x: Any,
    size: Any,
    footprint: Any,
    heights: Any,
    dtype: np.dtype,
    mode: Any,
    cval: Any,
    origin: Any,
    axes: Any,
) -> Any:
    """The least or the greatest in each window, once `heights` are added to its pixels."""
    if heights is None and (footprint is None or np.all(footprint)):
        size = size if footprint is None else np.shape(footprint)
        return _separably(choose, x, passes(x.ndim, axes, size, origin, mode), dtype, cval)
    footprint = np.ones(heights.shape, bool) if footprint is None else np.asarray(footprint, bool)
    if heights is not None and (heights.shape != footprint.shape or not footprint.any() or x.dtype == bool):
        raise NoShader("The structure suits neither the footprint nor a shader.")
    require_plain_conversions(x.dtype, dtype, mode, cval)
    axes = chosen_axes(axes, x.ndim)
    footprint = spread(footprint, axes, x.ndim)
    origins = spread_origins(origin, axes, x.ndim)
    with host_takes(x.size * (4 + 1.2 * footprint.sum())):
        windows = Windows.around(x, footprint.shape, origins, mode, cval)
        if heights is None:
            result = over_footprint(choose, windows, footprint)
            if footprint.sum() > _FEW_PIXELS:
                result = differentiated_as(result, partial(windows.mean_of_equals, footprint, result))
        else:
            result = _over_structure(choose, windows, footprint, heights.reshape(footprint.shape))
        leave_nan_to_scipy(result)
        return converted(result, dtype)


def over_footprint(choose: np.ufunc, windows: Windows, footprint: np.ndarray) -> Any:
    if footprint.all():
        return windows.combined(choose, windows.dtype)
    if footprint.sum() <= 2 * UNROLLED:
        return reduce(choose, windows.under(footprint))
    most_pixels = MOST_PIXELS if is_differentiable(windows.dtype) else min(MOST_PIXELS, 4 * footprint.sum())
    if footprint.size > most_pixels:
        raise NoShader("The footprint is too large for a shader.", footprint.sum())
    neutral = identity(choose.__name__, windows.dtype)
    return windows.folded(choose, lambda pixels, is_inside: np.where(is_inside, pixels, neutral), footprint)


def _over_structure(choose: np.ufunc, windows: Windows, footprint: np.ndarray, heights: np.ndarray) -> Any:
    """SciPy adds the first height in float64, and the others in the picture's dtype, where they may wrap."""
    if footprint.sum() > 8 * UNROLLED:
        raise NoShader("The structure is too large for a shader.", footprint.sum())
    first, *others = windows.under(footprint)
    height, *rest = heights[footprint]
    with np.errstate(all="ignore"):
        terms = [pixels + each.astype(windows.dtype) for pixels, each in zip(others, rest, strict=True)]
        is_narrow = windows.dtype.itemsize <= 2 and height == np.int16(height)
    wide = np.float32 if is_narrow or windows.dtype == np.float32 else np.float64
    total = first.astype(wide) + wide(height)
    return choose(total, reduce(choose, terms).astype(wide)) if terms else total


def _separably(choose: np.ufunc, x: Any, lines: list[Pass], dtype: np.dtype, cval: Any) -> Any:
    if not lines:
        return x.astype(dtype)
    doubts = []
    with host_takes(x.size * 12 * len(lines)):
        for line in lines:
            if not holds_fill(x.dtype, line.mode, cval) and not x.dtype == dtype == np.float32:
                x = x.astype(FLOAT64)
            x = Windows.of_pass(x, line, cval).combined(choose, x.dtype)
            if dtype.kind != "f":  # or the next pass hands a NaN on
                doubts.append(x)
            x = converted(x, dtype)
        for each in (*doubts, x):
            leave_nan_to_scipy(each)
    return x


def converted(x: Any, dtype: np.dtype) -> Any:
    """By way of float64, which shows in large integers."""
    if dtype.kind == "b" and x.dtype != dtype:
        raise NoShader(BOOL_AS_BYTE)
    if x.dtype.kind in "iu" and (x.dtype.itemsize == 8 or not np.can_cast(x.dtype, dtype)):
        x = x.astype(FLOAT64 if x.dtype.itemsize > 2 else np.float32)
    return finished(x, dtype)


def leave_nan_to_scipy(x: Any) -> None:
    if x.dtype.kind == "f":
        leave_to_scipy(np.isnan(x), "NaN in a minimum, maximum or rank filter")


def require_plain_conversions(pixels: np.dtype, result: np.dtype, mode: str, cval: Any) -> None:
    if pixels.kind != "f" and not holds_fill(pixels, mode, cval):
        raise NoShader("The picture's dtype can't hold cval.")
    if result.kind == "b" and pixels != result:
        raise NoShader(BOOL_AS_BYTE)
