"""Evenly spaced numbers and grids of coordinates. The device works out all but short ones."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fusegl.errors import LimitError
from fusegl.ir import dtypes
from fusegl.ir.dtypes import FLOAT32, FLOAT64, INT64
from fusegl.ir.index import axes
from fusegl.ir.shape import Shape
from fusegl.ir.spec import as_shape
from fusegl.trace import floats, known, recording, tracer
from fusegl.trace.floats import HostNumber
from fusegl.trace.functions.creation import array, asarray, holds_traced
from fusegl.trace.functions.parts.samples import UNSET
from fusegl.trace.operands import as_node
from fusegl.trace.recording import builder
from fusegl.trace.registry import implements
from fusegl.trace.release import NUMPY
from fusegl.trace.tracer import Tracer
from fusegl.trace.transforms.calls import differentiated_as

_SHORT = 1 << 12


def _counting(shape: Shape, axis: int, dtype: Any, start: int = 0, step: int = 1) -> Any:
    node = builder().index(shape, axes(shape)[axis] * step + start)
    return Tracer(recording.cast(node, recording.supported(np.dtype(dtype))), dtype=np.dtype(dtype))


def _number(value: Any) -> Any:
    """A value that decides a shape."""
    if type(value) is not Tracer:
        return floats.pin(value)
    if (found := known.value(value)) is None:
        raise recording.unsupported("A range whose length depends on an array's values")
    return found[()]


@implements(np.arange)
def arange(start: Any = UNSET, stop: Any = None, step: Any = None, dtype: Any = None, **options: Any) -> Any:
    if start is UNSET:
        start = 0
    elif stop is None:
        start, stop = 0, start
    start, stop, given_step = map(_number, (start, stop, step))
    step = 1 if given_step is None else given_step
    if step and all(isinstance(each, int | float | np.int64) for each in (start, stop, step)):
        is_whole = not any(isinstance(each, float) for each in (start, stop, step))
        default = INT64 if is_whole else FLOAT64
        kind = default if dtype is None else np.dtype(dtype)
        np.empty(0, **options)
        if is_whole and kind in dtypes.INTEGERS and _fits(numbers := range(start, stop, step), kind):
            return _counting((len(numbers),), 0, kind, numbers.start, numbers.step)
        count = (stop - start) / step
        if kind in (FLOAT32, FLOAT64, INT64) and _SHORT < count < 2**31:
            # NumPy steps by the difference of the first two elements, after rounding them.
            first, second = np.array([start, start + step], kind)
            index = _counting((math.ceil(count),), 0, np.int32)
            return np.where(index == 1, second, index.astype(kind) * (second - first) + first)
        if 2**31 <= count * kind.itemsize < math.inf:  # before the host makes it
            line = recording.user_line()
            raise LimitError(
                f"a range of {math.ceil(count):,} elements is more than an array may hold\n  at {line}"
            )
    return known.wrap(np.arange(start, stop, given_step, dtype=dtype, **options))


def _fits(numbers: range, dtype: np.dtype) -> bool:
    """Whether `dtype` holds them, and an index expression can work them out."""
    low, high = max(np.iinfo(dtype).min, -(2**30)), min(np.iinfo(dtype).max, 2**30 - 1)
    return bool(numbers) and low <= numbers[0] <= high and low <= numbers[-1] <= high


def _example(value: Any) -> Any:
    """A host value that NumPy promotes as it would this end point."""
    if type(value) is HostNumber:
        return type(floats.example(value))(1)
    return np.ones((), array(value).dtype) if holds_traced(value) else value


def _in_dtype(value: Any, dtype: np.dtype) -> Any:
    """Numbers stay on the host, where their division is exact."""
    if type(value) is HostNumber:
        return floats.compute(dtype.type, value)
    return asarray(value, dtype) if holds_traced(value) or np.ndim(value) else dtype.type(value)


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    **options: Any,
) -> Any:
    num = _number(num)
    inner = np.linspace(_example(start), _example(stop), min(num, 0), **options).dtype
    (num,) = as_shape(num)
    final = inner if dtype is None else np.dtype(dtype)
    is_short = num <= _SHORT and not holds_traced((start, stop))
    if is_short or not (dtypes.is_supported(inner) and dtypes.is_supported(final)):
        result = known.call(_linspace_on_host, (start, stop, num, endpoint, retstep, dtype, axis), {})
        if result is NotImplemented:
            raise recording.unsupported("np.linspace of this dtype")
        return result
    start, stop = _in_dtype(start, inner), _in_dtype(stop, inner)
    span, intervals = stop - start, num - 1 if endpoint else num
    if NUMPY >= (2, 6):
        span = distance(start, stop)
    step = span / intervals if intervals > 0 else math.nan
    index = _counting((num, *[1] * span.ndim), 0, np.int32)
    values = index.astype(inner) * (step if intervals > 0 else span) + start
    if endpoint and num > 1:
        values = np.where(index == num - 1, stop, values)
    if axis:
        values = np.moveaxis(values, 0, axis)
    values = (np.floor(values) if final.kind in "iu" else values).astype(final)
    return (values, step) if retstep else values


def distance(start: Any, stop: Any) -> Any:
    """`stop - start`, but equal infinities are no distance apart."""
    if HostNumber in (type(start), type(stop)) and Tracer not in (type(start), type(stop)):
        return floats.compute(distance, start, stop)
    span = stop - start
    result = np.where(start == stop, span.dtype.type(0), span)[()]
    return differentiated_as(result, lambda: span) if type(span) is Tracer else result


def _linspace_on_host(start: Any, stop: Any, *args: Any) -> Any:
    return np.linspace(floats.pin(start), floats.pin(stop), *args)


@implements(np.logspace)
def logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    if not holds_traced((start, stop, base)) and (_number(num) <= _SHORT or np.ndim(base)):
        return known.wrap(np.logspace(start, stop, _number(num), endpoint, base, dtype, axis))
    if np.ndim(base):
        raise recording.unsupported("np.logspace with an array for its base")
    values = np.power(base, linspace(start, stop, num, endpoint, axis=axis))
    return values if dtype is None else values.astype(dtype)


@implements(np.geomspace)
def geomspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Any:
    if not holds_traced((start, stop)):
        return known.wrap(np.geomspace(start, stop, _number(num), endpoint, dtype, axis))
    start, stop = asarray(start), asarray(stop)
    inner = np.result_type(start.dtype, stop.dtype, 1.0, np.dtype(dtype))
    start, stop = start.astype(inner), stop.astype(inner)
    zero = (start == 0) | (stop == 0)
    recording.require_none(as_node(zero), ValueError, "Geometric sequence cannot include zero")
    sign = np.sign(start)
    values = logspace(np.log10(start / sign), np.log10(stop / sign), num, endpoint) * sign
    if endpoint:
        values[-1:] = stop
    values[:1] = start
    return np.moveaxis(values, 0, axis).astype(inner if dtype is None else dtype)


@implements(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    shape = as_shape(list(dimensions))
    if not shape or not dtypes.is_supported(np.dtype(dtype)):
        return np.indices(shape, dtype, sparse)  # type: ignore[call-overload]
    if not sparse:
        return np.stack([_counting(shape, axis, dtype) for axis in range(len(shape))])
    return ix(*(_counting((extent,), 0, dtype) for extent in shape), as_positions=False)


@implements(np.fromfunction)
def fromfunction(function: Callable[..., Any], shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    shape = as_shape(list(shape))
    if not dtypes.is_supported(np.dtype(dtype)):
        return np.fromfunction(function, shape, dtype=dtype, **kwargs)
    return function(*(_counting(shape, axis, dtype) for axis in range(len(shape))), **kwargs)


@implements(np.ix_)
def ix(*args: Any, as_positions: bool = True) -> tuple[Any, ...]:
    result = []
    for axis, each in enumerate(args):
        vector = asarray(each, None if isinstance(each, np.ndarray) or np.size(each) else np.intp)
        if vector.ndim != 1:
            raise ValueError("Cross index must be 1 dimensional")
        if vector.dtype == bool and as_positions:
            (vector,) = np.nonzero(vector)
        result.append(vector.reshape([vector.size if other == axis else 1 for other in range(len(args))]))
    return tuple(result)


def grid(maker: Any, key: Any) -> Any:
    """`np.mgrid[key]` or `np.ogrid[key]`."""
    if not isinstance(key, tuple | list):
        key = _plain_slice(key)
        if np.iscomplexobj(key.step):
            return known.wrap(maker[key])
        return arange(key.start or 0, key.stop, key.step)
    vectors = np.ogrid[tuple(map(_plain_slice, key))]
    vectors = tuple(_as_range(vector).reshape(vector.shape) for vector in vectors)
    return vectors if maker.sparse else np.stack(np.broadcast_arrays(*vectors)).copy()


def _plain_slice(key: Any) -> slice:
    return slice(_number(key.start), _number(key.stop), _number(key.step))


def _as_range(vector: np.ndarray) -> Any:
    """Whole numbers are worked out from the index, which spares the kernel a load."""
    flat = vector.ravel()
    if flat.dtype.kind == "i" and flat.size > 1:
        step = int(flat[1] - flat[0])
        return arange(int(flat[0]), int(flat[-1]) + step, step, flat.dtype)
    return Tracer(as_node(flat))


def joined(joiner: Any, key: Any) -> Any:
    """`np.r_[key]` or `np.c_[key]`."""
    key = key if isinstance(key, tuple) else (key,)
    if (result := known.call(joiner.__getitem__, (key,), {})) is not NotImplemented:
        return result
    if any(isinstance(each, str) for each in key):
        raise recording.unsupported("np.r_ or np.c_ with a string")
    items = [grid(np.mgrid, each) if isinstance(each, slice) else each for each in key]
    items = [each if tracer.is_scalar(each) else asarray(each) for each in items]
    dtype = np.result_type(*(_example(each) if tracer.is_scalar(each) else each.dtype for each in items))
    arrays = [array(each, dtype, ndmin=1) for each in items]
    if joiner is np.r_:
        return np.concatenate(arrays)
    return np.concatenate([each[:, None] if each.ndim == 1 else each for each in arrays], axis=-1)
