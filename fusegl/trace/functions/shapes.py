"""Views that rearrange an array. NumPy checks each call on a hollow array; we work out the strides."""

import operator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fusegl.ir.shape import Shape, broadcast_shape
from fusegl.trace import recording, tracer
from fusegl.trace.functions.complex import reinterpreted
from fusegl.trace.lines import as_user
from fusegl.trace.operands import as_array, hollow
from fusegl.trace.recording import builder
from fusegl.trace.registry import implements
from fusegl.trace.tracer import Tracer, layout, read, view


def _like(a: Tracer, result: Tracer) -> Tracer:
    """A NumPy scalar stays one if no axis is added."""
    return a if tracer.is_scalar(a) and not result.shape else result


def _packed(args: tuple[Any, ...]) -> Any:
    """Methods take a shape, or axes, as one argument or as several."""
    return args[0] if len(args) == 1 else args


def _permuted(a: Tracer, order: Any) -> Tracer:
    return _like(a, view(a, layout(a).transposed(order)))


@implements(np.transpose, method="T", own_layout=True)
def transpose(a: Any, axes: Any = None) -> Tracer:
    a = as_array(a)
    np.transpose(hollow(a), axes)
    return _permuted(a, range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim))


@implements(method="transpose", own_layout=True)
def _transpose_method(a: Tracer, *axes: Any) -> Tracer:
    return transpose(a, _packed(axes) if axes else None)


@implements(np.matrix_transpose, np.linalg.matrix_transpose, method="mT", own_layout=True)
def matrix_transpose(x: Any, /) -> Tracer:
    return _moved(np.matrix_transpose, x)


def _moved(function: Any, a: Any, /, *args: Any, **kwargs: Any) -> Tracer:
    """NumPy moves the axes of an empty array in which each has its own number as its length."""
    a = as_array(a)
    return _permuted(a, function(np.empty(range(a.ndim)), *args, **kwargs).shape)


@implements(np.swapaxes, method="swapaxes", own_layout=True)
def swapaxes(a: Any, axis1: int, axis2: int) -> Tracer:
    return _moved(np.swapaxes, a, axis1, axis2)


@implements(np.moveaxis, own_layout=True)
def moveaxis(a: Any, source: Any, destination: Any) -> Tracer:
    return _moved(np.moveaxis, a, source, destination)


@implements(np.rollaxis, own_layout=True)
def rollaxis(a: Any, axis: int, start: int = 0) -> Tracer:
    return _moved(np.rollaxis, a, axis, start)


@implements(np.reshape, own_layout=True)
def _reshape_function(
    a: Any, /, shape: Any = None, order: Any = "C", *, copy: bool | None = None, **options: Any
) -> Tracer:
    if options:  # `newshape`, until NumPy 2.4
        shape = as_user(np.reshape, hollow(as_array(a)), shape, **options).shape
    return reshape(a, shape, order, copy=copy)


def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: bool | None = None) -> Tracer:
    a = as_array(a)
    shape = hollow(a).reshape(shape, order=order).shape
    if _order(a, order) == "F":
        return transpose(reshape(transpose(a), shape[::-1], copy=copy))
    if copy:
        return _like(a, _copied(a, shape))
    if new := layout(a).split(shape):
        return _like(a, view(a, new))
    if not tracer.is_laid_out(a):
        if copy is not None:
            raise recording.unsupported("reshape(copy=False) of an array whose memory layout isn't known")
        return tracer.view_or_copy(a, builder().reshape(read(a), shape))
    if new := layout(a).merged().split(shape):
        return view(a, new)
    if copy is not None:
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    return _copied(a, shape)


@implements(method="reshape", own_layout=True)
def _reshape_method(a: Tracer, shape: Any, /, *more: Any, **options: Any) -> Tracer:
    return reshape(a, _packed((shape, *more)), **options)


def _copied(a: Tracer, shape: Shape) -> Tracer:
    return Tracer(builder().reshape(read(a), shape), dtype=a.dtype)


def _order(a: Tracer, order: Any) -> str:
    """The order as "C", "F" or "K"; "A" is one of the first two."""
    np.empty(0).ravel(order)
    order = (order or "C").upper()
    if order in "CF":
        return str(order)
    if sum(extent > 1 for extent in a.shape) <= 1:
        return "C"
    if not tracer.is_laid_out(a) or any(n > 1 and not stride for n, stride in layout(a).pairs):
        raise recording.unsupported(f"order={order!r} for an array whose memory layout isn't known")
    if order == "K":
        return "K"
    return "F" if layout(transpose(a)).is_contiguous else "C"


def _in_order(a: Tracer, order: Any) -> Tracer:
    """The view whose C order is that order of `a`."""
    order = _order(a, order)
    if order == "C":
        return a
    return transpose(a, layout(a).memory_order if order == "K" else None)


@implements(np.ravel, method="ravel", own_layout=True)
def ravel(a: Any, order: Any = "C") -> Tracer:
    a = _in_order(as_array(a), order)
    if a.size > 1 and not tracer.is_laid_out(a):
        return tracer.view_or_copy(a, builder().reshape(read(a), (a.size,)))
    return reshape(a, -1) if layout(a).is_contiguous else _copied(a, (a.size,))


@implements(method="flatten", own_layout=True)
def flatten(a: Tracer, order: Any = "C") -> Tracer:
    return _copied(_in_order(a, order), (a.size,))


@implements(np.squeeze, method="squeeze", own_layout=True)
def squeeze(a: Any, axis: Any = None) -> Tracer:
    a = as_array(a)
    return reshape(a, hollow(a).squeeze(axis).shape)


@implements(np.expand_dims, own_layout=True)
def expand_dims(a: Any, axis: Any) -> Tracer:
    a = as_array(a)
    return reshape(a, np.expand_dims(hollow(a), axis).shape)


def _at_least(function: Any) -> None:
    @implements(function, own_layout=True)
    def widen(*arys: Any) -> Any:
        pairs = ((a, function(hollow(a)).shape) for a in map(as_array, arys))
        return _packed(tuple(a if a.shape == shape else reshape(a, shape) for a, shape in pairs))


for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    _at_least(_function)


@implements(method="view", own_layout=True)
def _view_method(a: Tracer, dtype: Any = None, type: Any = None) -> Tracer:
    if type is not None:
        raise recording.unsupported("ndarray.view as another type")
    if dtype is not None and dtype is not np.ndarray and np.dtype(dtype) != a.dtype:
        return reinterpreted(a, np.dtype(dtype))
    return _like(a, view(a, layout(a)))


@implements(np.broadcast_to, own_layout=True)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Tracer:
    a = as_array(array)
    shape = tuple(map(operator.index, np.broadcast_to(hollow(a), shape).shape))
    strides = (0,) * (len(shape) - a.ndim) + tuple(0 if n == 1 else stride for n, stride in layout(a).pairs)
    return view(a, replace(layout(a), shape=shape, strides=strides), writable=False)


@implements(np.broadcast_arrays, own_layout=True)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Tracer, ...]:
    arrays = [a[...] if tracer.is_scalar(a) else a for a in map(as_array, args)]
    shape = broadcast_shape(*(a.shape for a in arrays))
    return tuple(a if a.shape == shape else broadcast_to(a, shape) for a in arrays)


@implements(np.flip, own_layout=True)
def flip(m: Any, axis: Any = None) -> Any:
    m = as_array(m)
    flipped = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if each in flipped else 1) for each in range(m.ndim))]


@implements(np.fliplr, own_layout=True)
def fliplr(m: Any) -> Any:
    np.fliplr(hollow(m))
    return flip(m, 1)


@implements(np.flipud, own_layout=True)
def flipud(m: Any) -> Any:
    np.flipud(hollow(m))
    return flip(m, 0)


@implements(np.rot90, own_layout=True)
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    m = as_array(m)[...]
    np.rot90(hollow(m), 0, axes)
    # Releases of NumPy differ on a `k` that is no integer. Each corner holds the turns that bring it first.
    turns = as_user(np.rot90, np.array([[0, 1], [3, 2]]), k)[0, 0]
    for _ in range(turns):
        m = swapaxes(flip(m, axes[1]), *axes)
    return m


@implements(np.diagonal, method="diagonal", own_layout=True)
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tracer:
    return diagonal_view(as_array(a), offset, axis1, axis2, writable=False)


@implements(np.linalg.diagonal, own_layout=True)
def _linalg_diagonal(x: Any, /, *, offset: int = 0) -> Tracer:
    return diagonal(x, offset, -2, -1)


def diagonal_view(a: Tracer, offset: int, axis1: int, axis2: int, writable: bool) -> Tracer:
    length, offset = hollow(a).diagonal(offset, axis1, axis2).shape[-1], operator.index(offset)
    corner = layout(moveaxis(a, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :])
    return view(a, corner.with_axes([*corner.pairs[:-2], (length, sum(corner.strides[-2:]))]), writable)


@implements(np.lib.stride_tricks.sliding_window_view, own_layout=True)
def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Tracer:
    if writeable:
        raise recording.unsupported("sliding_window_view(writeable=True)")
    x = as_array(x)
    shape = np.lib.stride_tricks.sliding_window_view(hollow(x), window_shape, axis).shape
    slid = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    strides = layout(x).strides
    windows = replace(layout(x), shape=shape, strides=(*strides, *(strides[each] for each in slid)))
    return view(x, windows, writable=False)


@implements(np.unstack, own_layout=True)
def unstack(x: Any, /, *, axis: int = 0) -> tuple[Tracer, ...]:
    return tuple(moveaxis(x, axis, 0))


def _splitting(function: Any, usual_axis: int) -> None:
    @implements(function, own_layout=True)
    def split(ary: Any, indices_or_sections: Any, *args: Any, **kwargs: Any) -> list[Tracer]:
        ary, cuts = as_array(ary), np.asarray(indices_or_sections)
        parts = function(hollow(ary), cuts.tolist(), *args, **kwargs)
        given = (*args, *kwargs.values())  # at most an axis
        axis = normalize_axis_index(given[0] if given else min(usual_axis, ary.ndim - 1), ary.ndim)
        ends = cuts.tolist() if cuts.ndim else np.cumsum([part.shape[axis] for part in parts[:-1]]).tolist()
        before = (slice(None),) * axis
        return [ary[(*before, slice(*pair))] for pair in zip([0, *ends], [*ends, None], strict=True)]


for _split, _axis in {np.split: 0, np.array_split: 0, np.vsplit: 0, np.hsplit: 1, np.dsplit: 2}.items():
    _splitting(_split, _axis)
