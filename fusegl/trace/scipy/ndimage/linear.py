"""The linear filters."""

import math
import operator
import pkgutil
from functools import reduce
from typing import Any

import numpy as np

from fusegl.ir.dtypes import FLOAT32, FLOAT64
from fusegl.trace import floats
from fusegl.trace.call_times import host_takes
from fusegl.trace.floats import HostNumber
from fusegl.trace.operands import as_array, as_node
from fusegl.trace.recording import require_none
from fusegl.trace.scipy.ndimage import sums
from fusegl.trace.scipy.ndimage.calls import (
    NoShader,
    decided,
    implements_ndimage,
    is_constant,
    is_differentiable,
    known,
    leave_to_scipy,
)
from fusegl.trace.scipy.ndimage.options import (
    Pass,
    along,
    chosen_axes,
    each_of,
    flipped_origins,
    passes,
    spread,
    spread_origins,
)
from fusegl.trace.scipy.ndimage.sampling import dtype_of_weights
from fusegl.trace.scipy.ndimage.windows import Windows, finished, holds_fill
from fusegl.trace.tracer import Tracer


def _kernel(weights: Any) -> Any:
    """In float64, unless it stays traced."""
    weights = as_array(weights)
    if is_constant(weights):
        return known(weights).astype(FLOAT64)
    return weights.astype(np.promote_types(weights.dtype, FLOAT32))


@implements_ndimage()
def correlate(input: Any, weights: Any, output: Any, mode: str, cval: Any, origin: Any, axes: Any) -> Any:
    axes = chosen_axes(axes, input.ndim)
    kernel = spread(_kernel(weights), axes, input.ndim)
    return sums.correlated(input, kernel, spread_origins(origin, axes, input.ndim), output, mode, cval)


@implements_ndimage()
def convolve(input: Any, weights: Any, output: Any, mode: str, cval: Any, origin: Any, axes: Any) -> Any:
    axes = chosen_axes(axes, input.ndim)
    kernel = spread(_kernel(weights), axes, input.ndim)
    origins = flipped_origins(spread_origins(origin, axes, input.ndim), kernel.shape)
    return sums.correlated(input, np.flip(kernel), origins, output, mode, cval)


@implements_ndimage()
def correlate1d(input: Any, weights: Any, axis: int, output: Any, mode: str, cval: Any, origin: int) -> Any:
    kernel = _kernel(weights)
    return sums.correlated_along(
        input, kernel, Pass(axis % input.ndim, len(kernel), origin, mode), output, cval
    )


@implements_ndimage()
def convolve1d(input: Any, weights: Any, axis: int, output: Any, mode: str, cval: Any, origin: int) -> Any:
    kernel = _kernel(weights)
    (origin,) = flipped_origins([origin], kernel.shape)
    return correlate1d(input, kernel[::-1], axis, output, mode, cval, origin)


@implements_ndimage()
def gaussian_filter1d(
    input: Any,
    sigma: Any,
    axis: int,
    order: int,
    output: Any,
    mode: str,
    cval: Any,
    truncate: Any,
    radius: Any,
) -> Any:
    if radius is not None and _is_variable(sigma, output):
        weights = _traced_gaussian(sigma, order, int(radius))
        return correlate1d(input, weights, axis, output, mode, cval, 0)
    sigma = _number(sigma)
    radius = decided(_radius, sigma, truncate) if radius is None else int(radius)
    if not 0 <= 2 * radius < sums.MOST_TAPS:
        raise NoShader("The kernel is too large for a shader.", radius)
    symmetry, is_usual = decided(_traits, sigma, order, radius)
    if type(sigma) is not HostNumber or not is_usual:
        return correlate1d(input, _gaussian(known(sigma), order, radius), axis, output, mode, cval, 0)
    kernel = floats.compute(_gaussian, sigma, order, radius)
    line = Pass(axis % input.ndim, 2 * radius + 1, 0, mode)
    weights = [floats.compute(operator.getitem, kernel, at) for at in range(line.size)]
    return sums.correlated_along(input, weights, line, output, cval, symmetry)


def _number(value: Any) -> Any:
    """A call's float stays one, so that a new value needs no new trace."""
    return value if type(value) is HostNumber else known(value)


def _radius(sigma: Any, truncate: Any) -> int:
    reach = truncate * float(sigma) + 0.5
    return int(reach) if math.isfinite(reach) else -1


def _gaussian(sigma: Any, order: int, radius: int) -> np.ndarray:
    """SciPy's very weights, as its response to an impulse."""
    impulse = (np.arange(-radius, radius + 1) == 0).astype(FLOAT64)
    respond = pkgutil.resolve_name("scipy.ndimage.gaussian_filter1d")
    return respond(impulse, sigma, order=order, mode="constant", radius=radius)[::-1]


def _is_variable(sigma: Any, output: np.dtype) -> bool:
    return is_differentiable(output) and type(sigma) is Tracer and not is_constant(sigma)


def _traced_gaussian(sigma: Any, order: int, radius: int) -> Any:
    """The same for a derivative by sigma, with the recurrence of Hermite's polynomials."""
    sigma = as_array(sigma)
    require_none(as_node(~(sigma > 0)), ValueError, "a derivative needs a traced sigma to be positive")
    steps = np.arange(-radius, radius + 1, dtype=np.promote_types(sigma.dtype, FLOAT32))
    precision = 1 / sigma**2
    bell = np.exp(-0.5 * precision * steps**2)
    before, weights = 0, bell / bell.sum()
    for degree in range(order):
        before, weights = weights, precision * (steps * weights - degree * before)
    return weights


def _traits(sigma: Any, order: int, radius: int) -> tuple[int, bool]:
    weights = _gaussian(sigma, order, radius)
    return int(sums.symmetry_of(weights)), sums.fits_float32(weights)


def _blurs(sigma: Any) -> bool:
    return bool(sigma > 1e-15)


@implements_ndimage()
def gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any,
    output: Any,
    mode: Any,
    cval: Any,
    truncate: Any = 4.0,
    radius: Any = None,
    axes: Any = None,
) -> Any:
    axes = chosen_axes(axes, input.ndim)
    options = (each_of(option, len(axes)) for option in (sigma, order, mode, radius))
    for axis, width, derivative, boundary, reach in zip(axes, *options, strict=True):
        if _is_variable(width, output) or decided(_blurs, _number(width)):
            input = gaussian_filter1d(input, width, axis, derivative, output, boundary, cval, truncate, reach)
    return input.astype(output)


def _gaussian_derivatives(
    input: Any, sigma: Any, order: int, output: Any, mode: Any, cval: Any, axes: list[int], options: Any
) -> list[Any]:
    return [
        gaussian_filter(input, sigma, along(axis, order, input.ndim, 0), output, boundary, cval, **options)
        for axis, boundary in zip(axes, each_of(mode, len(axes)), strict=True)
    ]


@implements_ndimage(in_place=False)
def gaussian_laplace(
    input: Any, sigma: Any, output: Any, mode: Any, cval: Any, axes: Any, kwargs: Any
) -> Any:
    axes = chosen_axes(axes, input.ndim)
    if len(axes) < input.ndim:
        by_axis = dict(zip(axes, each_of(sigma, len(axes)), strict=True))
        sigma = [by_axis.get(axis, 0) for axis in range(input.ndim)]
    terms = _gaussian_derivatives(input, sigma, 2, output, mode, cval, axes, kwargs)
    return reduce(np.add, terms or [input]).astype(output)


@implements_ndimage(in_place=False)
def gaussian_gradient_magnitude(
    input: Any, sigma: Any, output: Any, mode: Any, cval: Any, axes: Any, kwargs: Any
) -> Any:
    terms = _gaussian_derivatives(input, sigma, 1, output, mode, cval, chosen_axes(axes, input.ndim), kwargs)
    if not terms:
        return input.astype(output)
    return np.sqrt(reduce(np.add, [term * term for term in terms])).astype(output)


@implements_ndimage(in_place=False)
def laplace(input: Any, output: Any, mode: Any, cval: Any, axes: Any) -> Any:
    axes = chosen_axes(axes, input.ndim)
    terms = [
        correlate1d(input, [1, -2, 1], axis, output, boundary, cval, 0)
        for axis, boundary in zip(axes, each_of(mode, len(axes)), strict=True)
    ]
    return reduce(np.add, terms or [input]).astype(output)


def _smoothed_difference(
    input: Any, smoothing: list[int], axis: int, output: Any, mode: Any, cval: Any
) -> Any:
    modes = each_of(mode, input.ndim)
    result = correlate1d(input, [-1, 0, 1], axis, output, modes[axis], cval, 0)
    for other in range(input.ndim):
        if other != axis % input.ndim:
            result = correlate1d(result, smoothing, other, output, modes[other], cval, 0)
    return result


@implements_ndimage()
def sobel(input: Any, axis: int, output: Any, mode: Any, cval: Any) -> Any:
    return _smoothed_difference(input, [1, 2, 1], axis, output, mode, cval)


@implements_ndimage()
def prewitt(input: Any, axis: int, output: Any, mode: Any, cval: Any) -> Any:
    return _smoothed_difference(input, [1, 1, 1], axis, output, mode, cval)


@implements_ndimage()
def uniform_filter1d(input: Any, size: int, axis: int, output: Any, mode: str, cval: Any, origin: int) -> Any:
    return _box_filtered(input, [Pass(axis % input.ndim, size, origin, mode)], output, cval)


@implements_ndimage()
def uniform_filter(input: Any, size: Any, output: Any, mode: Any, cval: Any, origin: Any, axes: Any) -> Any:
    return _box_filtered(input, passes(input.ndim, axes, size, origin, mode), output, cval)


def _box_filtered(x: Any, lines: list[Pass], dtype: np.dtype, cval: Any) -> Any:
    """SciPy keeps a running sum, which stays NaN once it is, and whose rounding errors add up."""
    if not lines:
        return x.astype(dtype)
    doubts = []
    with host_takes(x.size * 4 * len(lines)):
        for line in lines:
            work = _dtype_of_sum(x.dtype, line, dtype, cval)
            if dtype.kind != "f" and not sums.exact_dtype(x.dtype, line.size):
                doubts.append(abs(x.astype(FLOAT64)) * (line.size + 1) >= 2.0**53)
            windows = Windows.of_pass(sums.with_room(x, work, line.mode, cval), line, cval)
            mean = windows.combined(np.add, work) / line.size
            x = finished(windows.levelled(mean) if dtype == FLOAT32 else mean, dtype)
        if dtype.kind == "f":
            doubts.append(~np.isfinite(x))
        for doubt in doubts:
            leave_to_scipy(doubt, "NaN, infinite or huge values in a uniform filter")
    return x


def _dtype_of_sum(pixels: np.dtype, line: Pass, result: np.dtype, cval: Any) -> np.dtype:
    if result.kind == "f":
        return dtype_of_weights(pixels, result)
    if result.kind == "b" or pixels.kind == "f" or not holds_fill(pixels, line.mode, cval):
        raise NoShader("The result would show how SciPy's running sum rounds.", 12)
    return sums.exact_dtype(pixels, line.size) or FLOAT64
