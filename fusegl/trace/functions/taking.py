"""The functions that index: take, put and their kin."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fusegl.ir.dtypes import BOOL, INT32, INT64
from fusegl.ir.index import axes
from fusegl.ir.shape import broadcast_shape
from fusegl.trace import recording, tracer
from fusegl.trace.lines import as_user
from fusegl.trace.operands import (
    as_array,
    as_node,
    assigned,
    deliver,
    holds_stand_ins,
    operand,
    sample,
    traced,
    wrapped,
)
from fusegl.trace.recording import apply, builder, compare, integer
from fusegl.trace.registry import implements
from fusegl.trace.release import NUMPY
from fusegl.trace.tracer import Tracer

WRAP, RAISE = ("wrap", 1), ("raise", 2, None)  # as NumPy lets each mode be given


def _in_mode(indices: Any, extent: int, mode: Any) -> Any:
    """An integer array, brought into range unless the mode is "raise"."""
    np.empty(1).take(0, mode=mode)
    if not isinstance(indices, np.ndarray) and not holds_stand_ins(indices):
        indices = np.array(indices, np.intp)
    indices = operand(indices)
    indices = indices[...] if type(indices) is Tracer else np.asarray(indices)
    sample(indices).astype(np.intp, casting="same_kind")
    if mode in RAISE or not extent:
        return indices.astype(np.uint8) if indices.dtype == BOOL else indices
    if indices.dtype.kind != "i" or extent > np.iinfo(indices.dtype).max:
        indices = indices.astype(INT64)
    return (indices % extent if mode in WRAP else indices.clip(0, extent - 1))[...]


def _into(result: Tracer, out: Any) -> Tracer:
    if out is None:
        return result
    if out.shape != result.shape:
        raise ValueError("output array does not match the result's shape")
    if out.dtype != result.dtype:
        raise recording.unsupported("An `out` of another dtype")
    return deliver(as_node(result), out)


@implements(np.take, method="take")
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Tracer:
    a = as_array(a)
    if axis is None or not a.ndim:
        a, axis = a.flatten(), axis or 0
    axis = normalize_axis_index(axis, a.ndim)
    return _into(a[(*[slice(None)] * axis, _in_mode(indices, a.shape[axis], mode))], out)


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Tracer:
    if (mask := tracer.known_value(as_array(condition))) is None:
        raise recording.shaped_by_data("np.compress")
    if mask.ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return take(a, mask.nonzero()[0], axis, out)


@implements(method="compress")
def _compress_method(a: Tracer, condition: Any, axis: Any = None, out: Any = None) -> Tracer:
    return compress(condition, a, axis, out)


def _along_axis(arr: Tracer, indices: Any, axis: int) -> tuple[Any, ...]:
    """The key that has `indices` on one axis, and counts along the others."""
    axis = normalize_axis_index(axis, arr.ndim)
    if indices.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if indices.ndim != arr.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    shapes = [(extent,) + (1,) * (arr.ndim - 1 - each) for each, extent in enumerate(arr.shape)]
    counts = [Tracer(builder().index(shape, axes(shape)[0])) for shape in shapes]
    return (*counts[:axis], indices, *counts[axis + 1 :])


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    arr = as_array(arr)
    if NUMPY >= (2, 6):
        indices = as_array(indices)
    if axis is None:
        arr, axis = arr.flatten(), 0
    return arr[_along_axis(arr, indices, axis)]


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    if axis is None:
        raise recording.unsupported("np.put_along_axis with axis=None")
    arr = as_array(arr)
    arr[_along_axis(arr, indices, axis)] = values


@implements(np.put)
def put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    if isinstance(ind, np.ndarray):
        np.empty(1).put(sample(ind), 0)
    Flat(as_array(a))[_in_mode(ind, a.size, mode).ravel()] = v


@implements(method="put")
def _put_method(a: Tracer, indices: Any, values: Any, mode: Any = "raise") -> None:
    put(a, indices, values, mode)


@implements(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    a, mask = as_array(a), as_node(mask, BOOL)
    if mask.size != a.size:
        raise ValueError("putmask: mask and data must be the same size")
    if isinstance(values, np.ndarray):
        sample(values).astype(a.dtype, casting="safe")
    if (new := Tracer(assigned(values, a.dtype))).size:
        new_node = as_node(np.resize(new, a.shape))
        tracer.write(a, apply("where", builder().reshape(mask, a.shape), new_node, as_node(a)))


@implements(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    arr, chosen = as_array(arr), traced(mask, BOOL)
    if chosen.size != arr.size:
        raise ValueError("place: mask and data must be the same size")
    if isinstance(vals, np.ndarray):
        sample(vals).astype(arr.dtype, casting="safe")
    if not (new := Tracer(assigned(vals, arr.dtype))).size:
        recording.require_none(as_node(chosen), ValueError, "Cannot insert from an empty array!")
        return
    turns = (np.cumsum(chosen) - 1) % new.size
    putmask(arr, chosen, np.take(new, turns, mode="clip"))


@implements(np.choose, method="choose")
def choose(a: Any, choices: Any, out: Any = None, mode: Any = "raise") -> Tracer:
    choices = [operand(choice) for choice in choices]
    dtype = np.choose(sample(as_array(a)), [sample(choice) for choice in choices], mode=mode).dtype
    picks = as_node(_in_mode(a, len(choices), mode))
    if mode in RAISE:
        recording.require_between(picks, 0, len(choices), ValueError, "invalid entry in choice array")
    picks = recording.cast(picks, INT32)
    convert = as_node if NUMPY >= (2, 6) else wrapped
    node = convert(choices[0], dtype)
    node = recording.cast(node, node.dtype, broadcast_shape(node.shape, picks.shape))
    for number, choice in enumerate(choices[1:], 1):
        is_picked = compare("equal", picks, integer(number))
        node = apply("where", is_picked, convert(choice, dtype), node)
    return _into(Tracer(node, scalar=True), out)


@implements(method="fill")
def fill(a: Tracer, value: Any, /) -> None:
    node = assigned(value, a.dtype)
    if node.shape:
        raise ValueError("setting an array element with a sequence.")
    if not tracer.is_scalar(a):
        tracer.write(a, node)


@implements(method="flat")
class Flat:
    """`a.flat`, for indexing and iteration."""

    def __init__(self, array: Tracer) -> None:
        self._array = array

    def __len__(self) -> int:
        return self._array.size

    def __iter__(self) -> Any:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return self._array.flatten()[self._checked(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        flat, key = self._array.flatten(), self._checked(key)
        values = Tracer(assigned(value, flat.dtype))
        if values.size:  # they are repeated as often as needed
            flat[key] = values.reshape(()) if values.size == 1 else np.resize(values, flat[key].shape)
            tracer.write(self._array, builder().reshape(as_node(flat), self._array.shape))

    def _checked(self, key: Any) -> Any:
        """Releases of NumPy differ on bools and floats that aren't in an array."""
        if type(key) not in (list, bool) or holds_stand_ins(key) or np.asarray(key).dtype.kind in "iu":
            return key
        return as_user(operator.getitem, np.arange(len(self)).flat, key)

    def _other_use(self, *args: Any, **kwargs: Any) -> Any:
        raise recording.refuse("A traced array's .flat can only be indexed or iterated. Use .ravel().")

    __array__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __next__ = copy = _other_use
