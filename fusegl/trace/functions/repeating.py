"""Copies in which elements are repeated or moved round: each is a view of the values as they are now."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fusegl.ir.graph import Node
from fusegl.ir.index import Index, axes
from fusegl.ir.spec import as_shape
from fusegl.trace import recording, tracer
from fusegl.trace.operands import as_array, as_node, assigned, holds_stand_ins, join
from fusegl.trace.recording import builder
from fusegl.trace.registry import implements
from fusegl.trace.tracer import Tracer


def _remapped(node: Node, axis: int, extent: int, source: Callable[..., Index], *args: Any) -> Node:
    """With a new extent on one axis, where element `i` comes from `source(i, *args)`."""
    shape = (*node.shape[:axis], extent, *node.shape[axis + 1 :])
    if not all(shape):
        return builder().full(shape, 0, node.dtype)
    coords = list(axes(shape))
    coords[axis] = source(coords[axis], *args)
    return builder().view(node, shape, coords)


def _wrap(i: Index, n: int, shift: int = 0) -> Index:
    return (i - shift) % n


def _edge(i: Index, n: int, shift: int) -> Index:
    return (i - shift).max(0).min(n - 1)


def _reflect(i: Index, n: int, shift: int) -> Index:
    return _mirrored(i - shift, n, 2 * n - 2, 0) if n > 1 else Index()


def _symmetric(i: Index, n: int, shift: int) -> Index:
    return _mirrored(i - shift, n, 2 * n, 1)


def _mirrored(i: Index, n: int, period: int, repeats: int) -> Index:
    """Folds `i` at both ends of `range(n)`."""
    is_narrow = i.low >= -period // 2 and i.high < period
    i = i.max(i * -1 - repeats) if is_narrow else i % period
    return i.min(i * -1 + (period - repeats))


_PAD_MODES = {"wrap": _wrap, "edge": _edge, "reflect": _reflect, "symmetric": _symmetric}


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = as_array(a)
    if axis is None:
        return roll(a.flatten(), shift, 0).reshape(a.shape)
    if type(shift) is Tracer and shift.dtype.kind in "iu" and not shift.ndim and as_node(shift).varies:
        result = a.copy()
        for each in normalize_axis_tuple(axis, a.ndim, allow_duplicate=True):
            counting = Tracer(builder().positions((a.shape[each],)))
            distance = (shift.astype(f"{shift.dtype.kind}8") % max(a.shape[each], 1)).astype(np.int32)
            result = result.take(counting - distance, each, mode="wrap")
        return result
    pairs = np.broadcast(np.asarray(shift), normalize_axis_tuple(axis, a.ndim, allow_duplicate=True))
    if pairs.ndim > 1:
        raise ValueError("'shift' and 'axis' should be scalars or 1D sequences")
    node = as_node(a)
    for distance, each in pairs:
        node = _remapped(node, each, a.shape[each], _wrap, a.shape[each], int(distance))
    return Tracer(node, dtype=a.dtype)


@implements(np.tile)
def tile(A: Any, reps: Any) -> Tracer:
    a, reps = as_array(A), as_shape(np.asarray(reps).tolist())
    node = builder().reshape(as_node(a), (1,) * (len(reps) - a.ndim) + a.shape)
    for axis, count in enumerate(reps, len(node.shape) - len(reps)):
        node = _remapped(node, axis, node.shape[axis] * count, _wrap, node.shape[axis])
    return Tracer(node, dtype=a.dtype)


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Tracer:
    flat, shape = as_array(a).flatten(), as_shape(new_shape)
    if not flat.size:
        return Tracer(builder().full(shape, 0, flat.dtype))
    return Tracer(
        builder().reshape(_remapped(as_node(flat), 0, int(np.prod(shape)), _wrap, flat.size), shape)
    )


@implements(np.repeat, method="repeat")
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    a = as_array(a)
    if axis is None or not a.ndim:
        a, axis = a.flatten(), axis or 0
    axis = normalize_axis_index(axis, a.ndim)
    if type(repeats) is Tracer and (repeats := tracer.known_value(repeats)) is None:
        raise recording.shaped_by_data("np.repeat with traced counts")
    if np.size(repeats) != 1:
        return a.take(np.repeat(np.arange(a.shape[axis]), repeats), axis)
    count = np.repeat(np.empty(1, []), repeats).size
    return Tracer(_remapped(as_node(a), axis, a.shape[axis] * count, operator.floordiv, count), dtype=a.dtype)


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Tracer:
    a = as_array(array)
    # NumPy checks the mode and its options.
    if not callable(mode):
        np.pad(np.zeros(1), {} if isinstance(pad_width, dict) else 0, mode, **dict.fromkeys(kwargs, 1))
    widths = _widths(pad_width, a.ndim)
    if mode in ("constant", "empty"):
        return Tracer(_framed(as_node(a), widths, kwargs.get("constant_values", 0)), dtype=a.dtype)
    if mode not in _PAD_MODES or kwargs.get("reflect_type") == "odd":
        raise recording.unsupported(f"np.pad with mode={mode!r}" + "".join(f", {name}" for name in kwargs))
    node = as_node(a)
    for axis, (extent, (before, after)) in enumerate(zip(a.shape, widths, strict=True)):
        if before + after and not extent:
            raise ValueError(f"can't extend empty axis {axis} using modes other than 'constant' or 'empty'")
        node = _remapped(node, axis, before + extent + after, _PAD_MODES[mode], extent, before)
    return Tracer(node, dtype=a.dtype)


def _widths(pad_width: Any, ndim: int) -> Any:
    if isinstance(pad_width, dict):
        by_axis = {normalize_axis_index(axis, ndim): width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(ndim)]
    widths = np.asarray(pad_width)
    if widths.dtype.kind != "i":
        raise TypeError("`pad_width` must be of integral type.")
    if (widths < 0).any():
        raise ValueError("index can't contain negative values")
    return np.broadcast_to(widths, (ndim, 2)).tolist()


def _framed(node: Node, widths: Any, values: Any) -> Node:
    fill = Tracer(assigned(values if holds_stand_ins(values) else np.asarray(values)[()], node.dtype))
    if fill.size == 1:
        box = [range(before, before + n) for n, (before, _) in zip(node.shape, widths, strict=True)]
        shape = tuple(each.stop + after for each, (_, after) in zip(box, widths, strict=True))
        frame = recording.cast(builder().reshape(as_node(fill), ()), node.dtype, shape)
        return builder().update(frame, box, node) if box else node
    # The corners take the values of the later axis.
    for axis, pair in enumerate(np.broadcast_to(fill, (len(widths), 2))):
        before, after = (
            builder().broadcast_to(as_node(value), (*node.shape[:axis], width, *node.shape[axis + 1 :]))
            for value, width in zip(pair, widths[axis], strict=True)
        )
        node = join([before, node, after], axis)
    return node
