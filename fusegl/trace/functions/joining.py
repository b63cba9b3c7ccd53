"""Functions that put arrays together, or put elements in and take them out."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fusegl.trace import recording, tracer
from fusegl.trace.lines import as_user
from fusegl.trace.operands import (
    as_array,
    as_node,
    assigned,
    deliver,
    fitted,
    hollow,
    join,
    operand,
    sample,
    wrapped,
)
from fusegl.trace.registry import implements
from fusegl.trace.release import NUMPY
from fusegl.trace.tracer import Tracer


@implements(np.concatenate)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Tracer:
    arrays = [operand(each) for each in arrays]
    samples = [sample(each) for each in arrays]
    target = None if out is None else np.empty(sum(map(np.size, samples)), out.dtype)
    dtype = recording.supported(np.concatenate(samples, None, target, dtype=dtype, casting=casting).dtype)
    convert = as_node if NUMPY >= (2, 6) else wrapped
    arrays = [Tracer(convert(each, dtype)) for each in arrays]
    if axis is None:
        arrays, axis = [each.ravel() for each in arrays], 0
    # Elements of no size make NumPy check the shapes without filling anything.
    shape = np.concatenate([np.empty(each.shape, []) for each in arrays], axis).shape
    if out is not None and out.shape != shape:
        raise ValueError("Output array is the wrong shape")
    return deliver(join([*map(as_node, arrays)], normalize_axis_index(axis, len(shape))), out)


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, out: Any = None, **options: Any) -> Tracer:
    arrays = [as_array(each) for each in arrays]
    if len({each.shape for each in arrays}) > 1:
        raise ValueError("all input arrays must have the same shape")
    return concatenate([np.expand_dims(each, axis) for each in arrays], axis, out, **options)


@implements(np.hstack)
def hstack(tup: Any, **options: Any) -> Tracer:
    arrays = [np.atleast_1d(as_array(each)) for each in tup]
    return concatenate(arrays, 0 if arrays and arrays[0].ndim == 1 else 1, **options)


@implements(np.vstack)
def vstack(tup: Any, **options: Any) -> Tracer:
    return concatenate([np.atleast_2d(as_array(each)) for each in tup], 0, **options)


@implements(np.dstack)
def dstack(tup: Any) -> Tracer:
    return concatenate([np.atleast_3d(as_array(each)) for each in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Any) -> Tracer:
    columns = [each.reshape(each.size, 1) if each.ndim < 2 else each for each in map(as_array, tup)]
    return concatenate(columns, 1)


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Tracer:
    if axis is None:
        as_user(np.append, sample(operand(arr)), sample(operand(values)))
    return concatenate([as_array(arr), as_array(values)], axis)


@implements(np.block, own_layout=True)
def block(arrays: Any) -> Tracer:
    def nested(tree: Any, leaf: Any) -> Any:
        if isinstance(tree, list | tuple):
            return type(tree)(nested(each, leaf) for each in tree)
        return leaf(tree)

    def joined(tree: Any, axis: int) -> Any:
        if isinstance(tree, list):
            return concatenate([joined(each, axis + 1) for each in tree], axis)
        return tree.reshape((1,) * (ndim - tree.ndim) + tree.shape)

    arrays = nested(arrays, as_array)
    ndim = np.block(nested(arrays, lambda each: np.empty(each.shape, []))).ndim
    depth = np.block(nested(arrays, lambda each: 0)).ndim
    return Tracer(as_node(joined(arrays, -depth)), contiguous=ndim <= 1)


def _with_axis(arr: Any, axis: Any) -> tuple[Tracer, int]:
    arr = as_array(arr)
    return (arr.ravel(), 0) if axis is None else (arr, normalize_axis_index(axis, arr.ndim))


def _constant(obj: Any) -> Any:
    if type(obj) is slice:
        return obj
    return np.asarray(obj) if isinstance(obj, np.ndarray) or np.size(obj) else np.empty(0, int)


@implements(np.delete, own_layout=True)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    arr, axis = _with_axis(arr, axis)
    return arr[(*[slice(None)] * axis, np.delete(np.arange(arr.shape[axis]), _constant(obj)))]


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    (arr, axis), obj = _with_axis(arr, axis), _constant(obj)
    extent = arr.shape[axis]
    count = np.insert(np.arange(extent), obj, 0).size - extent
    new: Any = Tracer(assigned(values, arr.dtype))
    if count == 1:  # any number of values may go in at one position
        new = new.reshape((1,) * (arr.ndim - new.ndim) + new.shape)
        if type(obj) is not slice and not obj.ndim:
            new = np.moveaxis(new, 0, axis)
        count = new.shape[axis]
    shape = (*arr.shape[:axis], count, *arr.shape[axis + 1 :])
    both = concatenate([arr, np.broadcast_to(Tracer(fitted(tracer.read(new), shape)), shape)], axis)
    return both.take(np.insert(np.arange(extent), obj, extent + np.arange(count)), axis)


@implements(np.meshgrid, own_layout=True)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: Any = "xy") -> Any:
    arrays = [as_array(each) for each in xi]
    shapes = np.meshgrid(*map(hollow, arrays), copy=False, sparse=True, indexing=indexing)
    grids: Any = [each.reshape(like.shape) for each, like in zip(arrays, shapes, strict=True)]
    if not sparse:
        grids = np.broadcast_arrays(*grids)
    if copy:
        return tuple(each.copy() for each in grids)
    return type(shapes)(grids) if sparse else grids
