"""Interpolation at orders from 2 on, for derivatives. Any other call is SciPy's."""

import pkgutil
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from fusegl.ir.dtypes import INT32
from fusegl.trace.operands import as_array, as_node, traced
from fusegl.trace.recording import builder
from fusegl.trace.scipy.ndimage import sampling, sums
from fusegl.trace.scipy.ndimage.options import Pass
from fusegl.trace.scipy.ndimage.windows import PAD_MODES
from fusegl.trace.tracer import Tracer

_MARGIN = 12  # pixels, by which SciPy pads in the modes for which its prefilter has no boundary
_SHORT = 128  # pixels, up to which the prefilter is a matrix
_REACH = 48  # pixels, past which the prefilter's response is lost in the rounding of a float64

# How SciPy continues the coefficients as it finds them. In the other modes it mirrors them.
_CONTINUATIONS = {
    "reflect": "reflect",
    "grid-mirror": "reflect",
    "nearest": "reflect",
    "grid-wrap": "grid-wrap",
}


def sampled(
    x: Any, coordinates: Sequence[Any], order: int, dtype: np.dtype, mode: str, cval: Any, prefilter: bool
) -> Any:
    """The coordinates broadcast to the result. Each axis of the picture adds one for its taps."""
    work = sampling.dtype_of_weights(x.dtype, dtype)
    x, fill = x.astype(work), traced(cval, work)
    if prefilter and mode in ("nearest", "grid-constant"):
        x = np.pad(x, _MARGIN, "edge") if mode == "nearest" else np.pad(x, _MARGIN, constant_values=fill)
        coordinates = [each + _MARGIN for each in coordinates]
    if prefilter:
        for axis in range(x.ndim):
            x = _prefiltered(x, axis, order, _CONTINUATIONS.get(mode, "mirror"))

    coords, weights, outside = [], [], []
    for axis, (coordinate, extent) in enumerate(zip(coordinates, x.shape, strict=True)):
        pixels, shares = _taps(coordinate, extent, order, mode)
        others = tuple(each - x.ndim for each in range(x.ndim) if each != axis)
        coords.append(as_node(np.expand_dims(_inside(pixels, extent, mode), others)))
        outside.append(np.expand_dims((pixels < 0) | (pixels >= extent), others))
        weights.append(as_array(shares.astype(work)))
    total: Any = Tracer(builder().gather(as_node(x), coords))
    if mode == "grid-constant":
        total = np.where(reduce(np.logical_or, outside), fill, total)
    for axis in reversed(range(x.ndim)):
        total = (total * np.expand_dims(weights[axis], tuple(range(-1 - axis, -1)))).sum(-1)
    if mode == "constant":
        tests = ((each >= 0) & (each <= n - 1) for each, n in zip(coordinates, x.shape, strict=True))
        total = np.where(reduce(np.logical_and, tests), total, fill)
    return total.astype(dtype)


def _prefiltered(x: Any, axis: int, order: int, mode: str) -> Any:
    """The spline's coefficients, from SciPy's own response to impulses."""
    respond, extent = pkgutil.resolve_name("scipy.ndimage.spline_filter1d"), x.shape[axis]
    if extent <= _SHORT:
        matrix = respond(np.eye(extent), order, mode=mode)
        return np.moveaxis(np.moveaxis(x, axis, -1) @ _significant(matrix, x.dtype), -1, axis)
    impulse = np.arange(-2 * _REACH, 2 * _REACH + 1) == 0
    response = np.trim_zeros(_significant(respond(impulse.astype(float), order), x.dtype))
    return sums.correlated_along(x, response.astype(float), Pass(axis, len(response), 0, mode), x.dtype, 0.0)


def _significant(weights: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return np.where(abs(weights) > np.finfo(dtype).eps / 8, weights, 0).astype(dtype)


def _taps(coordinate: Any, extent: int, order: int, mode: str) -> tuple[Any, Any]:
    """The pixels that each sample reads and their weights, along a new last axis."""
    if mode == "wrap":
        coordinate = np.add(*sampling.folded(coordinate, extent, mode))
    if mode == "constant":  # so that a NaN counts as outside and leaves no trace
        coordinate = np.where((coordinate >= 0) & (coordinate <= extent - 1), coordinate, 0)
    if order % 2 == 0:
        coordinate = coordinate + 0.5
    pixel = np.floor(coordinate)
    fraction, weights = coordinate - pixel, [1]
    for degree in range(1, order + 1):  # Cox and de Boor's recurrence
        pairs = enumerate(zip([0, *weights], [*weights, 0], strict=True))
        weights = [((fraction + (degree - i)) * a + (i + 1 - fraction) * b) / degree for i, (a, b) in pairs]
    steps = np.arange(order + 1, dtype=INT32) - order // 2
    return pixel.astype(INT32)[..., None] + steps, np.stack(weights, -1)


def _inside(pixels: Any, extent: int, mode: str) -> Any:
    if mode in ("nearest", "grid-constant") or extent == 1:
        return np.clip(pixels, 0, extent - 1)
    if mode == "grid-wrap":
        return pixels % extent
    edge = int(PAD_MODES[mode] == "symmetric")  # whether the edge's pixel is repeated
    period = 2 * (extent - 1 + edge)
    return np.minimum(pixels % period, period - edge - pixels % period)
