"""Shifts, zooms and other warps, at orders 0 and 1. A derivative has splines too."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from fusegl.ir.dtypes import FLOAT32, FLOAT64
from fusegl.ir.primitives import CallArray
from fusegl.ir.shape import Shape
from fusegl.trace import floats, recording
from fusegl.trace.call_times import host_takes
from fusegl.trace.floats import HostNumber
from fusegl.trace.operands import as_array, as_node, traced
from fusegl.trace.scipy.ndimage import sampling, splines
from fusegl.trace.scipy.ndimage.calls import (
    BOOL_AS_BYTE,
    Arguments,
    NoShader,
    decided,
    implements_ndimage,
    is_constant,
    is_differentiable,
    known,
    leave_to_scipy,
)
from fusegl.trace.scipy.ndimage.options import along, each_of
from fusegl.trace.scipy.ndimage.sampling import FAR, Place
from fusegl.trace.scipy.ndimage.windows import holds_fill
from fusegl.trace.tracer import Tracer

_MOST_CORNERS = 32


def _zoomed_shape(arguments: Arguments) -> Shape:
    shape = arguments["input"].shape
    try:
        factors = each_of(known(arguments["zoom"]), len(shape))
    except NoShader:
        raise recording.shaped_by_data("A zoom by a traced factor") from None
    if len(factors) != len(shape):
        return shape  # SciPy raises
    return np.broadcast_shapes(tuple(round(n * factor) for n, factor in zip(shape, factors, strict=True)))


def _transformed_shape(arguments: Arguments) -> Shape:
    if arguments["output_shape"] is not None:
        return tuple(map(operator.index, arguments["output_shape"]))
    output = arguments["output"]
    return output.shape if isinstance(output, np.ndarray) else arguments["input"].shape


@implements_ndimage(in_place=False, shape=lambda arguments: arguments["coordinates"].shape[1:])
def map_coordinates(
    input: Any, coordinates: Any, output: Any, order: int, mode: str, cval: Any, prefilter: bool
) -> Any:
    _require_shader(input, output, order, mode, cval)
    is_narrow = np.can_cast(coordinates.dtype, FLOAT32) and max(input.shape) < FAR // 4
    is_enough = not order or sampling.dtype_of_weights(input.dtype, output) == FLOAT32
    precision = FLOAT32 if is_narrow and is_enough else FLOAT64
    with host_takes(coordinates.size * _rate(input, order)):
        return _warped(input, list(coordinates.astype(precision)), output, order, mode, cval, prefilter)


@implements_ndimage(in_place=False)
def shift(input: Any, shift: Any, output: Any, order: int, mode: str, cval: Any, prefilter: bool) -> Any:
    lines = [(_shifted, each) for each in each_of(shift, input.ndim)]
    return _along_axes(input, lines, input.shape, output, order, mode, cval, prefilter)


@implements_ndimage(in_place=False, shape=_zoomed_shape)
def zoom(
    input: Any, zoom: Any, output: Any, order: int, mode: str, cval: Any, prefilter: bool, grid_mode: bool
) -> Any:
    if prefilter and np.all(np.equal(zoom, 1)):
        return input.astype(output)
    shape = _zoomed_shape({"input": input, "zoom": zoom})
    pairs = zip(input.shape, shape, strict=True)
    if grid_mode:
        lines = [(_zoomed_grid, old / new) for old, new in pairs]
    else:
        lines = [(_zoomed, (old - 1) / max(new - 1, 1)) for old, new in pairs]
    return _along_axes(input, lines, shape, output, order, mode, cval, prefilter)


@implements_ndimage(in_place=False, shape=_transformed_shape)
def affine_transform(
    input: Any,
    matrix: Any,
    offset: Any,
    output_shape: Shape,
    output: Any,
    order: int,
    mode: str,
    cval: Any,
    prefilter: bool,
) -> Any:
    rank, offsets = input.ndim, each_of(offset, input.ndim)
    if as_array(matrix).ndim == 1:
        if len(output_shape) != rank:
            raise NoShader("The output has another rank than a diagonal matrix gives.")
        lines = [(_scaled, *each) for each in zip(matrix, offsets, strict=True)]
        return _along_axes(input, lines, output_shape, output, order, mode, cval, prefilter)
    _require_shader(input, output, order, mode, cval)
    with host_takes(math.prod(output_shape) * rank * _rate(input, order)):
        matrix = as_array(matrix).astype(FLOAT64)
        if matrix.shape[1] == rank + 1:
            offsets = list(matrix[:rank, rank])
        if len(matrix) > rank:
            is_wrong = matrix[rank] != np.eye(rank + 1)[rank]
            message = "Expected homogeneous transformation matrix, whose bottom row is 0, ..., 0, 1"
            recording.require_none(as_node(is_wrong), ValueError, message)
        grid = [_counting(output_shape, axis) for axis in range(len(output_shape))]
        coordinates = [
            reduce(
                np.add, (steps * matrix[row, axis] for axis, steps in enumerate(grid)), _wide(offsets[row])
            )
            for row in range(rank)
        ]
        return _warped(input, coordinates, output, order, mode, cval, prefilter)


def _shifted(steps: Any, distance: Any) -> Any:
    return steps - distance


def _zoomed(steps: Any, scale: Any) -> Any:
    return steps * scale


def _zoomed_grid(steps: Any, scale: Any) -> Any:
    return (steps + 0.5) * scale - 0.5


def _scaled(steps: Any, scale: Any, offset: Any) -> Any:
    return (steps + offset / scale) * scale


def _wide(number: Any) -> Any:
    return traced(number, FLOAT64)


def _counting(shape: Shape, axis: int) -> Any:
    steps = Tracer(recording.builder().positions((shape[axis],)))
    return steps.astype(FLOAT64).reshape(along(axis, -1, len(shape)))


def _rate(x: Any, order: int) -> float:
    """The nanoseconds that SciPy takes for each coordinate."""
    return 7 + 3 * 2**x.ndim * order


def _require_shader(x: Any, dtype: np.dtype, order: int, mode: str, cval: Any) -> None:
    if order > 1 and is_differentiable(dtype):
        return
    if order > 1:
        raise NoShader("Splines above order 1 have no shader.", 150)
    if (order + 1) ** x.ndim > _MOST_CORNERS:
        raise NoShader("Each sample would have too many neighbours for a shader.", 1000)
    if dtype.kind == "b" and (order or x.dtype != dtype or not holds_fill(dtype, mode, cval)):
        raise NoShader(BOOL_AS_BYTE)


def _warped(
    x: Any, coordinates: Sequence[Any], dtype: np.dtype, order: int, mode: str, cval: Any, prefilter: bool
) -> Any:
    if order > 1:
        for each, extent in zip(coordinates, x.shape, strict=True):
            _require_near(as_array(each), extent, mode)
        return splines.sampled(x, coordinates, order, dtype, mode, cval, prefilter)
    places = [_traced_place(x, axis, each, dtype, order, mode) for axis, each in enumerate(coordinates)]
    return sampling.sampled(x, places, order, dtype, mode, cval)


def _require_near(coordinate: Any, extent: int, mode: str) -> None:
    if mode != "constant":
        leave_to_scipy(~(abs(coordinate) < FAR + 2 * extent), "a huge or NaN coordinate")


def _traced_place(x: Any, axis: int, coordinate: Any, dtype: np.dtype, order: int, mode: str) -> Place:
    _require_near(coordinate, x.shape[axis], mode)
    return sampling.place(coordinate, x.shape[axis], mode, order, sampling.dtype_of_weights(x.dtype, dtype))


def _along_axes(
    x: Any,
    lines: Sequence[tuple[Any, ...]],
    shape: Shape,
    dtype: np.dtype,
    order: int,
    mode: str,
    cval: Any,
    prefilter: bool,
) -> Any:
    """For each axis, a function of the output's position on it gives the coordinate, from some numbers.

    The host works out each axis's table if it knows those numbers, so that shaders need no float64 for it.
    """
    _require_shader(x, dtype, order, mode, cval)
    if order > 1:
        coordinates = [_coordinate(shape, axis, *line) for axis, line in enumerate(lines)]
        return _warped(x, coordinates, dtype, order, mode, cval, prefilter)
    places, work = [], sampling.dtype_of_weights(x.dtype, dtype)
    with host_takes(math.prod(shape) * x.ndim * _rate(x, order) * 0.6):
        for axis, (line, *numbers) in enumerate(lines):
            if any(type(each) is Tracer and not is_constant(each) for each in numbers):
                coordinate = line(_counting(shape, axis), *map(_wide, numbers))
                places.append(_traced_place(x, axis, coordinate, dtype, order, mode))
                continue
            numbers = [each if type(each) is HostNumber else known(each) for each in numbers]
            if not decided(_is_near, line, shape[axis], x.shape[axis], *numbers):
                raise NoShader("A coordinate is huge or NaN.")
            tables = _tables(line, shape[axis], x.shape[axis], mode, order, work, *numbers)
            places.append(Place(*(each.reshape(along(axis, -1, x.ndim)) for each in tables)))
        return sampling.sampled(x, places, order, dtype, mode, cval)


def _coordinate(shape: Shape, axis: int, line: Callable[..., Any], *numbers: Any) -> Any:
    """NumPy's own array if it can be, so that shaders need no float64 for it."""
    if not all(map(is_constant, numbers)):
        return line(_counting(shape, axis), *map(_wide, numbers))
    steps = np.arange(shape[axis], dtype=FLOAT64).reshape(along(axis, -1, len(shape)))
    return line(steps, *map(np.float64, known(numbers)))


def _is_near(line: Callable[..., Any], count: int, extent: int, *numbers: Any) -> bool:
    with np.errstate(all="ignore"):
        ends = line(np.array([0.0, count - 1]), *map(np.float64, numbers))
    return bool((abs(ends) < FAR + 2 * extent).all())


def _tables(*args: Any) -> list[Any]:
    """`_host_place(*args)`, traced. Tables that depend on the call's floats are worked out at each call."""
    if not any(type(each) is HostNumber for each in args):
        return [as_array(each) for each in _host_place(*args)]
    place, tables = floats.compute(_host_place, *args), []
    for number, example in enumerate(floats.example(place)):
        position = floats.slot(floats.compute(operator.getitem, place, number)).position
        tables.append(Tracer(recording.builder().add(CallArray(position), (), example.shape, example.dtype)))
    return tables


def _host_place(
    line: Callable[..., Any], count: int, extent: int, mode: str, order: int, work: np.dtype, *numbers: Any
) -> Place:
    coordinate = line(np.arange(count, dtype=FLOAT64), *map(np.float64, numbers))
    return sampling.place(coordinate, extent, mode, order, work)
