"""A picture's values between and beyond its pixels, from the nearest one or by linear interpolation."""

from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from fusegl.ir.dtypes import FLOAT32, FLOAT64, INT32
from fusegl.trace import floats
from fusegl.trace.floats import HostNumber
from fusegl.trace.operands import as_node
from fusegl.trace.recording import builder
from fusegl.trace.scipy.ndimage.calls import is_differentiable
from fusegl.trace.scipy.ndimage.windows import levelled
from fusegl.trace.tracer import Tracer

FAR = 1 << 23  # up to here, coordinates are brought into the picture as SciPy does it
_LEAST = 1e-15  # that SciPy lets a coordinate lie outside before it reflects it
_OUTSIDE = -2  # as a pixel, for mode "constant"


class Place(NamedTuple):
    """Where the samples lie on one axis."""

    pixel: Any  # the nearest; for order 1 the one before. It may lie just outside the picture.
    own_weight: Any
    next_weight: Any


def place(coordinate: Any, extent: int, mode: str, order: int, work: np.dtype) -> Place:
    """For NumPy's arrays as for traced ones. In float32, no step that decides on a pixel rounds."""
    near, moved = folded(coordinate, extent, mode)
    if coordinate.dtype == FLOAT64:
        near, moved = near + moved, 0
    pixel = np.floor(near)
    has_slope = order and type(near) is Tracer and is_differentiable(work)
    if has_slope and extent > 1 and mode in ("constant", "wrap"):
        pixel = pixel - (pixel + moved == extent - 1)  # the last pixel has a slope only on its near side
    fraction = near - pixel
    if not order:
        pixel = np.floor(near + 0.5) if coordinate.dtype == FLOAT64 else pixel + (near >= pixel + 0.5)
    pixel = np.clip(pixel + moved, _OUTSIDE, extent + 1)
    if mode == "constant":
        pixel = np.where((coordinate >= 0) & (coordinate <= extent - 1), pixel, _OUTSIDE)
    own = 1 - fraction
    other = 1 - own if coordinate.dtype == FLOAT64 else fraction
    return Place(pixel.astype(INT32), own.astype(work), other.astype(work))


def folded(c: Any, extent: int, mode: str) -> tuple[Any, Any]:
    """The coordinate that SciPy samples in its place, as the sum of `c` or `-c` and a whole number."""
    last = extent - 1
    if mode in ("constant", "grid-constant", "nearest"):
        return c, 0
    if not last:
        return np.zeros_like(c), 0
    if mode == "wrap":  # the first pixel and the last are one
        turns = np.where(c < 0, np.trunc(-c / last) + 1, -np.trunc(c / last) * (c > last))
        return c, turns * last
    if mode == "grid-wrap":
        turns = np.where(c < 0, np.trunc((-1 - c) / extent) + 1, -np.trunc(c / extent))
        return c, turns * extent
    edge = int(mode != "mirror")  # whether the edge's pixel is repeated
    period = 2 * (last + edge)
    rest = c - np.trunc(c / period) * period
    if edge:
        rest = np.where(c == -period, c, rest)
        rest = np.where((c < 0) & (rest > -_LEAST), -_LEAST, rest)
    is_far_left = rest < -extent if edge else rest <= -last
    is_mirrored = ((c < 0) & ~is_far_left) | (rest >= extent)
    turns = (is_far_left | (rest >= extent)).astype(c.dtype)
    return np.where(is_mirrored, -rest, rest), turns * period - is_mirrored.astype(c.dtype) * edge


def _inside(pixel: Any, extent: int, mode: str) -> Any:
    """For a pixel just outside. A gather clamps, which is all that the other modes need."""
    if mode == "grid-wrap":
        return np.where(pixel < 0, pixel + extent, np.where(pixel >= extent, pixel - extent, pixel))
    if mode in ("mirror", "wrap", "constant"):
        return np.minimum(pixel, 2 * (extent - 1) - pixel)
    return pixel


def dtype_of_weights(pixels: np.dtype, result: np.dtype) -> np.dtype:
    return FLOAT32 if result == FLOAT32 and pixels != FLOAT64 else FLOAT64


def sampled(x: Any, places: Sequence[Place], order: int, dtype: np.dtype, mode: str, cval: Any) -> Any:
    """The corners are added up in SciPy's order, as a tie decides how an integer result rounds."""
    work = dtype_of_weights(x.dtype, dtype)
    if not order and x.dtype == dtype and dtype.itemsize <= 4:
        work = dtype
    fill = Tracer(as_node(cval if work.kind == "f" else _rounded_number(cval, dtype), work))
    terms, corners = [], []
    for corner in product(range(order + 1), repeat=x.ndim):
        pixels = [each.pixel + step for each, step in zip(places, corner, strict=True)]
        coords = [as_node(_inside(pixel, n, mode)) for pixel, n in zip(pixels, x.shape, strict=True)]
        term: Any = Tracer(builder().gather(as_node(x), coords)).astype(work)
        if mode == "grid-constant":
            tests = ((pixel < 0) | (pixel >= n) for pixel, n in zip(pixels, x.shape, strict=True))
            term = np.where(reduce(np.logical_or, tests), fill, term)
        corners.append(term)
        if order:
            for each, step in zip(places, corner, strict=True):
                term = term * (each.next_weight if step else each.own_weight)
        terms.append(term)
    total = reduce(np.add, terms)
    if order:  # a corner of no weight may be another colour's
        are_level = (
            (corner == corners[0]) | (term == 0) for corner, term in zip(corners, terms, strict=True)
        )
        is_flat = reduce(np.logical_and, are_level)
        if work == FLOAT32:  # at the largest float, rounding alone overflows
            total = np.where(is_flat & np.isinf(total), corners[0], total)
        total = levelled(total, corners[0], is_flat)
    if mode == "constant":
        total = np.where(reduce(np.logical_or, (each.pixel == _OUTSIDE for each in places)), fill, total)
    return total if total.dtype == dtype else _rounded(total, dtype)


def _rounded(values: Any, dtype: np.dtype) -> Any:
    """Halves go away from zero, and integers saturate."""
    if dtype.kind in "fb":
        return values.astype(dtype)
    limits = np.iinfo(dtype)
    rounded = np.where(values > 0, values + 0.5, values - 0.5 if limits.min else 0)
    return np.clip(rounded, float(limits.min), float(limits.max)).astype(dtype)


def _rounded_number(number: Any, dtype: np.dtype) -> Any:
    if type(number) is Tracer:
        return _rounded(number.astype(FLOAT64), dtype)
    if type(number) is HostNumber:
        return floats.compute(_rounded_number, number, dtype)
    with np.errstate(invalid="ignore"):
        return _rounded(np.float64(number), dtype)[()]
