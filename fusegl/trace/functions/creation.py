"""Arrays made from a shape or from other values. The hooks bring these calls here, as NumPy would not."""

from enum import Enum
from typing import Any

import numpy as np

from fusegl.ir import dtypes
from fusegl.ir.graph import Node
from fusegl.ir.index import axes
from fusegl.ir.shape import Shape
from fusegl.ir.spec import as_shape
from fusegl.trace import floats, known, tracer
from fusegl.trace.floats import HostNumber
from fusegl.trace.functions.parts.orders import in_order, new_array
from fusegl.trace.lines import as_user
from fusegl.trace.operands import as_node, built_on_host, fitted, join
from fusegl.trace.recording import builder, cast
from fusegl.trace.registry import implements
from fusegl.trace.tracer import Tracer


def holds_traced(value: Any) -> bool:
    """Whether it is a traced array or float, or a nesting of lists with one in it. A `Lazy` is neither."""
    if type(value) in (Tracer, HostNumber):
        return True
    return isinstance(value, list | tuple) and any(map(holds_traced, value))


def _filled(function: Any, number: int) -> None:
    @implements(function)
    def fill(shape: Any, dtype: Any = None, order: Any = "C", **options: Any) -> Any:
        if not _is_traceable(dtype):
            return function(shape, dtype, order, **options)
        return full(shape, number, function(0, dtype, order, **options).dtype, order)


_filled(np.zeros, 0)
_filled(np.empty, 0)
_filled(np.ones, 1)


def _is_traceable(dtype: Any) -> bool:
    return dtypes.is_supported(np.dtype(dtype))


def _shape(shape: Any) -> Shape:
    return as_shape([shape] if np.ndim(shape) == 0 else shape)


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", **options: Any) -> Any:
    np.empty(0, order=order, **options)
    if holds_traced(fill_value):
        value = array(fill_value, dtype)
    elif _is_traceable(np.asarray(fill_value).dtype if dtype is None else dtype):
        value = np.full(np.shape(fill_value), fill_value, dtype)
    else:
        return np.full(shape, fill_value, dtype, order)
    return new_array(filled(_shape(shape), as_node(value)), value.dtype, order)


def filled(shape: Shape, value: Node) -> Node:
    return cast(fitted(value, shape), value.dtype, shape)


@implements(np.ndarray)
def ndarray(shape: Any, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    if args or kwargs.keys() - {"order"} or not _is_traceable(dtype):
        return np.ndarray(shape, dtype, *args, **kwargs)
    return full(shape, 0, np.dtype(dtype), kwargs.get("order"))


@implements(np.array)
def array(
    object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0, **options: Any
) -> Any:
    if not holds_traced(object) or not _is_traceable(dtype):
        result = np.array(object, dtype, copy=copy, order=order, ndmin=ndmin, **options)
        return known.wrap(result) if result is not object and result.flags.owndata else result
    np.array(0, order=order, **options)
    if isinstance(copy, Enum):  # as the array API's wrappers pass it
        copy = {"ALWAYS": True, "NEVER": False}.get(copy.name)
    is_array = type(object) is Tracer and not tracer.is_scalar(object)
    if is_array and not copy and (dtype is None or object.dtype == dtype):
        # Unlike `astype`, it takes any array as being in order "A".
        order = "K" if order in (None, "A", "a") else order
        result = in_order(object, order, may_copy=copy is None)
    elif copy is False:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    else:
        if dtype is None:
            dtype = object.dtype if is_array else np.result_type(*_dtypes(object))
        result = new_array(_stacked(object, np.dtype(dtype)), np.dtype(dtype), order, like=object)
    return result[(None,) * (ndmin - result.ndim)] if ndmin > result.ndim else result


def _dtypes(value: Any) -> set[np.dtype]:
    """Among an array's items a Python number is not weakly typed."""
    if type(value) is Tracer:
        return {value.dtype}
    if type(value) is HostNumber:
        return _dtypes(floats.example(value))
    if not holds_traced(value):
        return {np.asarray(value).dtype}
    return set().union(*map(_dtypes, value))


def _stacked(value: Any, dtype: np.dtype) -> Node:
    if type(value) in (Tracer, HostNumber):
        return as_node(value, dtype)
    if not holds_traced(value):
        return as_node(np.array(value, dtype))
    if (built := built_on_host(value, dtype)) is not None:
        return built
    items = [_stacked(item, dtype) for item in value]
    if len({item.shape for item in items}) > 1:
        raise ValueError("setting an array element with a sequence. The items have different shapes.")
    return join([builder().reshape(item, (1, *item.shape)) for item in items], 0)


@implements(np.asarray)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None, **options: Any) -> Any:
    np.asarray(0, **options)
    return array(a, dtype, copy=copy, order=order)


@implements(np.asanyarray)
def asanyarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None, **options: Any) -> Any:
    np.asarray(0, **options)
    return array(a, dtype, copy=copy, order=order, subok=True)


@implements(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@implements(np.asfortranarray)
def asfortranarray(a: Any, dtype: Any = None) -> Any:
    return array(a, dtype, copy=None, order="F", ndmin=1)


def convert(kind: Any, *args: Any) -> Any:
    """A call of a scalar type, such as `np.float32(x)`."""
    if len(args) == 1 and type(args[0]) is HostNumber:
        if issubclass(kind, np.floating):
            return floats.compute(kind, args[0])
        return kind(floats.pin(args[0]))
    if len(args) != 1 or not holds_traced(args[0]):
        return known.wrap(kind(*args))
    result = asarray(args[0], kind)
    return result if result.shape else Tracer(as_node(result), scalar=True)


def _diagonals(rows: Any, columns: Any, k: Any) -> Any:
    """For each element of a matrix, how far it lies above diagonal `k`."""
    shape = as_shape((rows, rows if columns is None else columns))
    row, column = axes(shape)
    return Tracer(builder().index(shape, column - row - max(-shape[0], min(shape[1], int(k)))))


@implements(np.eye)
def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: Any = "C", **options: Any) -> Any:
    if not _is_traceable(dtype):
        return np.eye(N, M, k, dtype, order, **options)
    dtype = np.eye(0, 0, k, dtype, order, **options).dtype
    return new_array(as_node(_diagonals(N, M, k) == 0, dtype), dtype, order)


@implements(np.identity)
def identity(n: Any, dtype: Any = None) -> Any:
    return eye(n, dtype=dtype)


@implements(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    sizes = [each for each in (N, M, k) if each is not None]
    if not _is_traceable(dtype) or any(type(each) is not int for each in sizes) or min(N, M or 0) < 0:
        return known.wrap(as_user(np.tri, N, M, k, dtype))
    return (_diagonals(N, M, k) <= 0).astype(dtype)
