"""The stand-in for `x[mask]` with a traced mask, whose length isn't known.

It is computed as if every element were selected. The mask is applied when the result is assigned or reduced.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

from fusegl.ir.dtypes import BOOL
from fusegl.ir.graph import Node
from fusegl.ir.ops import extremes
from fusegl.trace import patterns, recording, tracer, trees
from fusegl.trace.functions.parts import keys, picks
from fusegl.trace.operands import as_node, assigned, deliver, operand
from fusegl.trace.recording import builder
from fusegl.trace.tracer import Lazy, Tracer

_ELEMENTWISE = {
    *(np.where, np.clip, np.round, np.around, np.nan_to_num, np.isclose, np.astype, np.copy),
    *(np.real, np.imag, np.angle, np.iscomplex, np.isreal),
    *(np.fix, np.isposinf, np.isneginf, np.zeros_like, np.ones_like, np.full_like, np.empty_like),
    *(operator.pow, operator.ipow),
}
# These are elementwise in the argument at this position.
_LOOKUPS = {np.interp: 0, np.digitize: 0, np.isin: 0, np.sinc: 0, np.searchsorted: 1, np.polyval: 1}
_TAKE_WHERE = {np.sum, np.prod, np.mean, np.var, np.std, np.any, np.all}
_TAKE_WHERE |= {np.nansum, np.nanprod, np.nanmean, np.nanvar, np.nanstd}
_LEAST, _GREATEST = {np.min, np.amin, np.nanmin}, {np.max, np.amax, np.nanmax}
_REDUCTIONS = {*_TAKE_WHERE, *_LEAST, *_GREATEST, np.count_nonzero}
_ALSO_METHODS = {*_REDUCTIONS, np.dot, np.clip, np.round, np.argmin, np.argmax}


def refuse_use(*args: Any, **kwargs: Any) -> NoReturn:
    raise recording.shaped_by_data("This use of x[mask], np.nonzero(mask) or x[:i]")


class Selection(Lazy, NDArrayOperatorsMixin):
    """Along `axis`, `values` has an element for each of the mask's, of which only the true ones count.

    What `masks.py` and `spans.py` use of it starts with an underscore too, as any other name is ndarray's.
    """

    def __init__(self, mask: Node, values: Tracer, axis: int) -> None:
        self._mask, self._values, self._axis = mask, values, axis
        self.dtype, self.ndim = values.dtype, values.ndim

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray

    @property
    def _after(self) -> int:
        """How many axes follow the mask's."""
        return self.ndim - 1 - self._axis

    @property
    def _kept(self) -> Any:
        """The mask, as it broadcasts with the values."""
        return Tracer(builder().reshape(self._mask, (self._mask.size,) + (1,) * self._after))

    @property
    def _is_prefix(self) -> bool:
        """Whether the first so many are selected, as by a slice."""
        return any(mask is self._mask for mask in recording.active().masks.values())

    def _filled(self, filler: Any) -> Any:
        """All the values, with `filler` for those that aren't selected."""
        return np.where(self._kept, self._values, self.dtype.type(filler))

    def _lines_up(self, other: Any) -> bool:
        """Whether they broadcast however many elements are selected."""
        if issubclass(type(other), Selection):
            return other._after == self._after and _is_same(other._mask, self._mask)
        shape = operand(other).shape if isinstance(other, np.ndarray | list | tuple) else ()
        return len(shape) <= self._after or shape[-1 - self._after] == 1

    def call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if function in _ELEMENTWISE or (isinstance(function, np.ufunc) and not function.signature):
            return self._elementwise(function, args, kwargs)
        lazy = [leaf for leaf in trees.leaves((args, kwargs)) if issubclass(type(leaf), Selection)]
        place = _LOOKUPS.get(function, len(args))
        if len(lazy) == 1 and place < len(args) and args[place] is self:
            return Selection(self._mask, function(*map(all_values, args), **kwargs), self._axis)
        if args and args[0] is self and function in _REDUCTIONS and len(args) <= 2:
            return self._reduced(function, *args[1:], **kwargs)
        if function is np.linalg.norm and len(args) <= 2 and kwargs.get("axis") is not None:
            return self._reduced(lambda x, **options: function(x, *args[1:], **options), **kwargs)
        if kwargs:
            refuse_use()
        if function in (np.matmul, np.dot, np.inner) and len(args) == len(lazy) == 2:
            return _product(lazy[0], lazy[1], function)
        if function in (np.matmul, np.dot) and len(args) == 2 and len(lazy) == 1:
            return self._with_plain_factor(function, *args)
        if function is np.linalg.norm and len(args) == 1:
            return function(self._filled(0))
        if function in (np.argmin, np.argmax) and len(args) == self.ndim == 1 and self._is_prefix:
            recording.require_none(as_node(~self._kept[0]), ValueError, f"{function.__name__} of nothing")
            extreme = np.min if function is np.argmin else np.max
            return function(self._filled(_never_chosen(extreme, self.dtype)))
        return refuse_use()

    def _with_plain_factor(self, function: Any, left: Any, right: Any) -> "Selection":
        """A product that keeps the mask's axis."""
        if left is self and self._after and np.ndim(operand(right)) <= 2:
            return Selection(self._mask, function(self._values, right), self._axis)
        if right is self and (self.ndim, self._axis) == (2, 1):
            product = function(left, self._values)
            return Selection(self._mask, product, product.ndim - 1)
        return refuse_use()

    def _elementwise(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        outs = [out for out in trees.leaves(kwargs.get("out")) if out is not None]
        others = [value for name, value in kwargs.items() if name != "out"]
        if not all(map(self._lines_up, [*args, *others, *outs])) or "shape" in kwargs:
            refuse_use()
        if any(type(out) is not Selection for out in outs):
            refuse_use()
        plain, options = trees.rebuild((list(args), kwargs), all_values)
        is_power = function in (np.power, operator.pow, operator.ipow)
        if is_power and issubclass(type(args[1]), Selection) and args[1].dtype.kind == "i":
            plain[1] = args[1]._filled(0)  # a negative one that isn't selected must not raise
        results = function(*plain, **options)
        return trees.rebuild(results, lambda each: Selection(self._mask, each, each.ndim - 1 - self._after))

    def _reduced(self, function: Callable[..., Any], axis: Any = None, **options: Any) -> Any:
        if options.keys() & {"where", "out", "mean"}:
            refuse_use()
        reduced = range(self.ndim) if axis is None else normalize_axis_tuple(axis, self.ndim)
        if self._axis not in reduced:
            gone = 0 if options.get("keepdims") else sum(each < self._axis for each in reduced)
            return Selection(self._mask, function(self._values, axis=axis, **options), self._axis - gone)
        if function in _TAKE_WHERE:
            return function(self._values, axis=axis, where=self._kept, **options)
        if function is np.count_nonzero:
            return function(self._filled(0), axis=axis, **options)
        if function not in _REDUCTIONS:
            refuse_use()
        if "initial" not in options:
            message = f"zero-size array to reduction operation {function.__name__} which has no identity"
            recording.require_none(as_node(~self._kept.any()), ValueError, message)
        return function(self._filled(_never_chosen(function, self.dtype)), axis=axis, **options)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return tracer.call_ufunc(ufunc, method, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return tracer.call_function(function, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        if name in ("real", "imag"):
            return Selection(self._mask, getattr(self._values, name), self._axis)
        if name in ("astype", "copy", "conj", "conjugate"):
            return lambda *args, **kwargs: Selection(
                self._mask, getattr(self._values, name)(*args, **kwargs), self._axis
            )
        if getattr(np, name, None) in _ALSO_METHODS:
            return partial(getattr(np, name), self)
        return refuse_use()

    def __pow__(self, exponent: Any) -> Any:
        return self._elementwise(operator.pow, (self, exponent), {})

    def __ipow__(self, exponent: Any) -> Any:
        return self._elementwise(operator.ipow, (self, exponent), {})

    def _is_finer_mask(self, key: Any) -> bool:
        """As in `y[y > 1]`."""
        is_mask = type(key) is Selection and key.dtype == BOOL
        return is_mask and self.ndim == key.ndim == 1 and self._lines_up(key)

    def __getitem__(self, key: Any) -> "Selection":
        if self._is_finer_mask(key):
            return Selection(as_node(key._filled(False)), self._values.copy(), 0)
        axis = 0  # of the result
        placed = keys.spelled_out(self._values.shape, key)
        arrays_and_ints = [item for item, _ in placed if picks.is_pick(item)]
        for item, first in placed:
            is_array = isinstance(item, np.ndarray)
            if is_array and (len(arrays_and_ints) > 1 or item.ndim != 1 or item.dtype == BOOL):
                refuse_use()
            if item is not None and item is not Ellipsis and first == self._axis:
                if type(item) is not slice or item != slice(None):
                    refuse_use()
                lazy_axis = axis
            if item is None or type(item) is slice or is_array:
                axis += 1
        return Selection(self._mask, self._values[key], lazy_axis)

    def __setitem__(self, key: Any, value: Any) -> None:
        if not self[key]._lines_up(value):
            refuse_use()
        new = all_values(value)
        if self._is_finer_mask(key):
            deliver(assigned(new, self.dtype), self._values, where=key._values)
        else:
            self._values[key] = new

    __len__ = __iter__ = __bool__ = __int__ = __float__ = __index__ = __array__ = __reduce_ex__ = refuse_use

    def __repr__(self) -> str:
        return f"<traced selection of {self.dtype}>"


patterns.match_as_array(Selection)


def _product(a: Selection, b: Selection, function: Any) -> Any:
    """Over the axis that both select from."""
    is_over_it = not a._after and b._axis == 0 and max(a.ndim, b.ndim) <= 2
    if not is_over_it or not _is_same(a._mask, b._mask) or (function is np.inner and b.ndim > 1):
        refuse_use()
    return function(a._filled(0), b._filled(0))


def all_values(value: Any) -> Any:
    return value._values if issubclass(type(value), Selection) else value


def _never_chosen(extreme: Any, dtype: np.dtype) -> Any:
    """A filler that this minimum or maximum passes over."""
    is_least = extreme in _LEAST
    if dtype == BOOL:
        return is_least
    if dtype.kind in "fc" and extreme in (np.nanmin, np.nanmax):
        return np.nan
    low, high = extremes(dtype)
    return high if is_least else low


def _is_same(first: Node, second: Node) -> bool:
    """Whether they were computed in the same way from the same values."""
    seen, pending = set(), [(first, second)]
    while pending:
        a, b = pair = pending.pop()
        if a is b or pair in seen:
            continue
        if (a.op, a.shape, a.dtype, len(a.args)) != (b.op, b.shape, b.dtype, len(b.args)) or a.op.is_given:
            return False
        seen.add(pair)
        pending += zip(a.args, b.args, strict=True)
    return True
