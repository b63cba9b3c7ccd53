"""Erosion and dilation, binary and grey."""

from typing import Any

import numpy as np

from fusegl.ir.dtypes import BOOL
from fusegl.trace.call_times import host_takes
from fusegl.trace.scipy.ndimage.calls import NoShader, implements_ndimage
from fusegl.trace.scipy.ndimage.extremes import extremes, over_footprint
from fusegl.trace.scipy.ndimage.options import chosen_axes, each_of, flipped_origins, spread, spread_origins
from fusegl.trace.scipy.ndimage.windows import Windows

_MOST_ITERATIONS = 16  # after its first, SciPy visits only the pixels that may change


@implements_ndimage()
def binary_erosion(input: Any, structure: Any, origin: Any, axes: Any, **options: Any) -> Any:
    axes = chosen_axes(axes, input.ndim)
    return _binary(np.minimum, input, _structure(structure, len(axes)), origin, axes, **options)


@implements_ndimage()
def binary_dilation(input: Any, structure: Any, origin: Any, axes: Any, **options: Any) -> Any:
    axes = chosen_axes(axes, input.ndim)
    structure = _structure(structure, len(axes))
    origins = flipped_origins(each_of(origin, len(axes)), structure.shape)
    return _binary(np.maximum, input, np.flip(structure), origins, axes, **options)


@implements_ndimage()
def binary_opening(input: Any, output: Any, **options: Any) -> Any:
    return binary_dilation(binary_erosion(input, output=BOOL, **options), output=output, **options)


@implements_ndimage()
def binary_closing(input: Any, output: Any, **options: Any) -> Any:
    return binary_erosion(binary_dilation(input, output=BOOL, **options), output=output, **options)


def _structure(structure: Any, rank: int) -> np.ndarray:
    """By default, a pixel and its nearest neighbours."""
    if structure is None:
        return np.asarray(abs(np.indices([3] * rank) - 1).sum(0) <= 1)
    return np.asarray(structure, bool)


def _binary(
    choose: np.ufunc,
    x: Any,
    structure: np.ndarray,
    origin: Any,
    axes: list[int],
    iterations: int,
    mask: Any,
    output: np.dtype,
    border_value: int,
    brute_force: bool,
) -> Any:
    if not 1 <= iterations <= _MOST_ITERATIONS:
        raise NoShader("SciPy is faster at many iterations, as it visits only the pixels that may change.")
    if not structure.any() or (iterations > 1 and mask is not None and mask.dtype != BOOL):
        raise NoShader("The structure is empty, or SciPy would read the mask as bytes.")
    structure = spread(structure, axes, x.ndim)
    origins = spread_origins(origin, axes, x.ndim)
    with host_takes(x.size * (6 + 0.07 * structure.sum() + 0.1 * iterations)):
        x = x.astype(BOOL)
        for _ in range(iterations):
            windows = Windows.around(x, structure.shape, origins, "constant", bool(border_value))
            result = over_footprint(choose, windows, structure)
            x = result if mask is None else np.where(mask, result, x)
        return x.astype(output)


@implements_ndimage()
def grey_erosion(input: Any, size: Any, footprint: Any, structure: Any, output: Any, **options: Any) -> Any:
    heights = None if structure is None else -np.asarray(structure, float)
    return extremes(np.minimum, input, size, footprint, heights, output, **options)


@implements_ndimage()
def grey_dilation(
    input: Any, size: Any, footprint: Any, structure: Any, output: Any, origin: Any, **options: Any
) -> Any:
    count = len(chosen_axes(options["axes"], input.ndim))
    sizes, heights = each_of(size, count), None
    if structure is not None:
        sizes, heights = np.shape(structure), np.flip(np.asarray(structure, float))
    if footprint is not None:
        sizes, footprint = np.shape(footprint), np.flip(footprint)
    origins = flipped_origins(each_of(origin, count), sizes)
    return extremes(np.maximum, input, size, footprint, heights, output, origin=origins, **options)


@implements_ndimage()
def grey_opening(input: Any, output: Any, **options: Any) -> Any:
    return grey_dilation(grey_erosion(input, output=input.dtype, **options), output=output, **options)


@implements_ndimage()
def grey_closing(input: Any, output: Any, **options: Any) -> Any:
    return grey_erosion(grey_dilation(input, output=input.dtype, **options), output=output, **options)
