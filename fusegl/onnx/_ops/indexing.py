"""Operators that read or write at positions that an array gives."""

from typing import Any

import numpy as np

from fusegl.onnx._ops.constants import positions
from fusegl.onnx._ops.shapes import axis_of
from fusegl.onnx._ops.slices import along
from fusegl.onnx._registry import Unsupported, ints, operator, require, traced
from fusegl.trace.functions.ranges import arange
from fusegl.trace.tracer import Tracer

_REDUCTIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def indexable(data: Any, *others: Any) -> Any:
    """Traced if any of the others is, as an ndarray can't be indexed by those or assigned one."""
    return traced(data) if any(type(each) is Tracer for each in others) else data


def counts(shape: tuple[int, ...], rank: int, *operands: Any) -> list[Any]:
    """The positions along the first of `rank` axes. Traced if an operand is, so that no kernel loads them."""
    count: Any = arange if any(type(each) is Tracer for each in operands) else np.arange
    return [count(n, dtype=np.int32).reshape(n, *[1] * (rank - 1 - axis)) for axis, n in enumerate(shape)]


def _at(data: Any, key: tuple[Any, ...]) -> Any:
    return indexable(data, *key)[key]


def _element_key(data: Any, indices: Any, axis: int) -> tuple[Any, ...]:
    if indices.ndim != data.ndim:
        raise ValueError(f"the indices have rank {indices.ndim}, and the data has rank {data.ndim}")
    key = counts(indices.shape, data.ndim, data, indices)
    key[axis_of(axis, data.ndim)] = indices
    return tuple(key)


def _row_key(data: Any, indices: Any, batch_dims: int = 0) -> tuple[Any, ...]:
    if not indices.shape[-1]:
        raise ValueError("the indices' last axis is empty")
    columns = [indices[..., i] for i in range(indices.shape[-1])]
    return (*counts(indices.shape[:batch_dims], indices.ndim - 1, data, indices), *columns)


def _scattered(data: Any, key: tuple[Any, ...], updates: Any, reduction: str = "none") -> Any:
    shape = np.broadcast_shapes(*(each.shape for each in key)) + data.shape[len(key) :]
    if updates.shape != shape:
        raise ValueError(f"the updates must have the shape {shape}, not {updates.shape}")
    if reduction == "mean" and data.dtype.kind != "b":
        return _mean(indexable(data, updates, *key), key, updates)
    result = indexable(data, updates, *key).copy()
    if reduction == "none":
        result[key] = updates
    elif reduction in _REDUCTIONS:
        _REDUCTIONS[reduction].at(result, key, updates)
    else:
        raise Unsupported(f"the reduction {reduction!r}")
    return result


def _mean(data: Any, key: tuple[Any, ...], updates: Any) -> Any:
    """Divides before it adds, so that no sum overflows."""

    def total(first: Any, others: Any) -> Any:
        return _scattered(first, key, others, "add")

    kind = data.dtype.kind
    wide = np.promote_types(data.dtype, np.float32) if kind == "f" else np.dtype(f"{kind}8")
    count = total(np.ones_like(data, np.int32), np.ones_like(updates, np.int32)).astype(wide)
    pairs = (data.astype(wide), count), (updates.astype(wide), count[key])
    if kind == "f":
        return total(*(value / n for value, n in pairs)).astype(data.dtype)
    carried = total(*(value % n for value, n in pairs)) // count
    return (total(*(value // n for value, n in pairs)) + carried).astype(data.dtype)


@operator("Gather")
def gather(data: Any, indices: Any, *, axis: int = 0) -> Any:
    if type(indices) is not Tracer and not indices.ndim:
        indices = int(indices)  # which gives a view
    return along(indexable(data, indices), axis_of(axis, data.ndim), indices)


@operator("GatherElements")
def gather_elements(data: Any, indices: Any, *, axis: int = 0) -> Any:
    return _at(data, _element_key(data, indices, axis))


@operator("GatherND")
def gather_nd(data: Any, indices: Any, *, batch_dims: int = 0) -> Any:
    if data.shape[:batch_dims] != indices.shape[:batch_dims]:
        raise ValueError(f"the batch axes of the shapes {data.shape} and {indices.shape} differ")
    return _at(data, _row_key(data, indices, batch_dims))


@operator("ScatterElements")
def scatter_elements(data: Any, indices: Any, updates: Any, *, axis: int = 0, reduction: str = "none") -> Any:
    return _scattered(data, _element_key(data, indices, axis), updates, reduction)


@operator("ScatterND")
def scatter_nd(data: Any, indices: Any, updates: Any, *, reduction: str = "none") -> Any:
    return _scattered(data, _row_key(data, indices), updates, reduction)


@operator("TensorScatter")
def tensor_scatter(
    cache: Any, update: Any, starts: Any = None, *, axis: int = -2, mode: str = "linear"
) -> Any:
    """Each element looks up its update, if it has one, which fuses where a scatter wouldn't."""
    if mode not in ("linear", "circular"):
        raise Unsupported(f"the mode {mode!r}")
    axis = axis_of(axis, cache.ndim)
    length, count = cache.shape[axis], update.shape[axis]
    if not axis or count > length or along(cache, axis, slice(count)).shape != update.shape:
        raise ValueError(f"an update {update.shape} doesn't fit along axis {axis} of a cache {cache.shape}")
    if not count:
        return cache
    starts = np.zeros(1, np.int64) if starts is None else starts
    if mode == "linear":
        require((starts >= 0) & (starts <= length - count), "a write is outside the cache", IndexError)
    key = counts(cache.shape, cache.ndim, cache, update, starts)
    offsets = (key[axis] - (starts % length).astype(np.int32).reshape(-1, *[1] * (cache.ndim - 1))) % length
    key[axis] = np.minimum(offsets, count - 1)
    return np.where(offsets < count, _at(update, tuple(key)), cache)


@operator("ReverseSequence")
def reverse_sequence(data: Any, lengths: Any, *, batch_axis: int = 1, time_axis: int = 0) -> Any:
    if {batch_axis, time_axis} != {0, 1}:
        raise ValueError(f"the batch and time axes must be 0 and 1, not {batch_axis} and {time_axis}")
    require((lengths >= 0) & (lengths <= data.shape[time_axis]), "a length is outside the time axis")
    key = counts(data.shape[:2], 2, data, lengths)
    steps, lengths = key[time_axis], lengths.astype(np.int32).reshape(key[batch_axis].shape)
    key[time_axis] = np.where(steps < lengths, lengths - 1 - steps, steps)
    return _at(data, tuple(key))


@operator("OneHot")
def one_hot(indices: Any, depth: Any, values: Any, *, axis: int = -1) -> Any:
    (depth,), axis = ints(depth), axis_of(axis, indices.ndim + 1)
    if depth < 1:
        raise ValueError(f"the depth must be at least 1, not {depth}")
    is_signed = indices.dtype.kind != "u"
    indices = np.expand_dims(indices.astype(np.int64), axis)
    classes = positions(depth, depth * indices.size).reshape(depth, *[1] * (indices.ndim - 1 - axis))
    is_on = (indices == classes) | (is_signed & (indices == classes - depth))
    return np.where(is_on, values[1], values[0])
