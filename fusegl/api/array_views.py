"""Views of `Array`s, and `a[key]`.

Shaders take whole buffers. So a view copies its elements out when it is used, and again once its base has
changed; and what is written to it is copied into the base at once.
"""

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fusegl.api.array import Array, addresses
from fusegl.api.array_calls import call
from fusegl.ir import dtypes
from fusegl.library_call import as_pairs
from fusegl.live.queued.memory import owner
from fusegl.runtime.closing import lifecycle
from fusegl.trace import tracer
from fusegl.trace.layout import Layout, Shift
from fusegl.trace.operands import hollow


class Strided:
    """A part of an `Array` that is no view itself. `in_reals` is for the parts of its complex numbers."""

    def __init__(self, base: Array, layout: Layout, is_writable: bool = True, in_reals: bool = False) -> None:
        self.base, self.layout, self.is_writable, self.in_reals = base, layout, is_writable, in_reals
        self._last_read: tuple[int, Array] | None = None  # the base's version, and this part of it

    def of(self, values: np.ndarray) -> np.ndarray:
        values = as_pairs(values) if self.in_reals else values
        strides = [stride * values.itemsize for stride in self.layout.strides]
        offset = self.layout.offset * values.itemsize
        return np.ndarray(self.layout.shape, values.dtype, values, offset, strides)

    def read(self) -> Array:
        # Asking for the device may move the base to a new one, which counts as a write.
        _, version, last = self.base.device, self.base._version, self._last_read
        if last is None or last[0] != version:
            last = self._last_read = version, call(read_view, *self._arguments())
        return last[1]

    def write(self, values: Any, key: Any = ...) -> None:
        self._last_read = None  # a shader may have changed it in place
        if not self.is_writable:
            raise ValueError("assignment destination is read-only")
        with lifecycle:  # the base is replaced as a whole, and another thread may be writing another part
            call(write_view, *self._arguments(), key, values)

    def _arguments(self) -> tuple[Any, ...]:
        """The offset is data, so that all rows share a plan."""
        return self.base, self.in_reals, np.int32(self.layout.offset), self.layout.shape, self.layout.strides


def read_view(base: Any, in_reals: bool, offset: Any, shape: Any, strides: Any) -> Any:
    return _view(base, in_reals, offset, Layout(shape, strides)).copy()


def write_view(
    base: Any, in_reals: bool, offset: Any, shape: Any, strides: Any, key: Any, values: Any
) -> None:
    _view(base, in_reals, offset, Layout(shape, strides))[key] = values


def _view(base: Any, in_reals: bool, offset: Any, layout: Layout) -> Any:
    """Of a stand-in, or on the host of an ndarray."""
    if in_reals:
        base = base.reshape(-1).view(base.real.dtype)
    if type(base) is np.ndarray:
        return Strided(base, replace(layout, offset=int(offset))).of(base)  # type: ignore[arg-type]
    reaches = [(extent - 1) * stride for extent, stride in layout.pairs]
    least = -sum(reach for reach in reaches if reach < 0)
    offsets = base.size - sum(map(abs, reaches))  # how many keep it inside the base
    if offsets == 1:
        return tracer.view(base, replace(layout, offset=least))
    shift = Shift(tracer.read(offset - least), offsets, 1)
    return tracer.view(base.reshape(-1), replace(layout, offset=least, shifts=(shift,)))


def part_of(array: Array) -> Strided:
    return array._part if isinstance(array._part, Strided) else Strided(array, Layout.whole(array.shape))


def viewed(array: Array, function: Callable[[np.ndarray], np.ndarray]) -> Array | None:
    """The view that the function takes of an ndarray with the same strides; None if it makes a copy."""
    part = part_of(array)
    memory = addresses(part.base)
    model = part.of(memory)
    model.flags.writeable = part.is_writable
    result = function(model)
    if owner(result) is not memory:
        return None
    if result.size:
        strides = tuple(stride // result.itemsize for stride in result.strides)
        layout = Layout(result.shape, strides, (result.ctypes.data - memory.ctypes.data) // result.itemsize)
    else:
        layout = Layout.whole(result.shape)
    view = Array.__new__(Array)
    in_reals = result.dtype != memory.dtype
    view.shape, view.dtype = result.shape, hollow(array).real.dtype if in_reals else array.dtype
    base = array._copy() if array._is_scalar else part.base
    view._part = Strided(base, layout, result.flags.writeable, in_reals)
    return view


def getitem(array: Array, key: Any) -> Any:
    items = _items(key)
    if not _is_basic(items):
        return call(operator.getitem, array, as_data(items))
    view = _sliced(array, items)
    if not _is_element(view, items):
        return view
    element = view._contents()
    element.dtype, element._is_scalar = dtypes.native(array.dtype), True
    return element


def setitem(array: Array, key: Any, value: Any) -> None:
    if array._is_scalar:
        raise TypeError(f"'numpy.{array.dtype.type.__name__}' object does not support item assignment")
    items = _items(key)
    view = _sliced(array, items) if _is_basic(items) else None
    if not isinstance(value, Array | np.ndarray | np.generic):
        value = np.array(value, array.dtype)  # as data, so that a new number needs no new plan
    if view is None:
        with lifecycle:  # as in `Strided.write`
            call(operator.setitem, array, as_data(items), value)
    elif not _is_same_view(view, value):  # as after `a[key] += 1`, which has been written already
        part_of(view).write(value, () if _is_element(view, items) else ...)


def as_data(key: Any) -> tuple[Any, ...]:
    """The key with NumPy's integers for Python's, which would be part of the cache key."""
    return tuple(np.intp(item) if type(item) is int and abs(item) < 1 << 31 else item for item in _items(key))


def _items(key: Any) -> tuple[Any, ...]:
    return tuple(map(_item, key if isinstance(key, tuple) else (key,)))


def _item(item: Any) -> Any:
    """An `Array` that stands for an integer is read back, as the view depends on it."""
    if type(item) is slice:
        ends = item.start, item.stop, item.step
        return slice(*(np.asarray(end) if type(end) is Array else end for end in ends))
    if type(item) is Array:
        is_integer = not item.shape and item.dtype.kind in "iu"
    else:
        is_integer = hasattr(item, "__index__") and not isinstance(item, bool | np.bool_ | np.ndarray)
    return operator.index(item) if is_integer else item


def _is_basic(items: tuple[Any, ...]) -> bool:
    return all(item is None or item is ... or type(item) in (int, slice) for item in items)


def _is_element(view: Array, items: tuple[Any, ...]) -> bool:
    return not view.shape and ... not in items


def _sliced(array: Array, items: tuple[Any, ...]) -> Array:
    """With an ellipsis even one element is a view."""
    view = viewed(array, operator.itemgetter(items if ... in items else (*items, ...)))
    assert view is not None
    return view


def _is_same_view(view: Array, other: Any) -> bool:
    if type(other) is not Array or not part_of(view).is_writable:
        return False
    return (
        view._owner is other._owner
        and view.dtype == other.dtype
        and part_of(view).layout == part_of(other).layout
    )
