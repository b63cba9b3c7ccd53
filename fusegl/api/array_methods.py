"""Gives `Array` the operators and methods of an ndarray."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from fusegl.api.array import Array
from fusegl.api.array_calls import Function, call
from fusegl.api.array_views import as_data, getitem, part_of, setitem, viewed
from fusegl.trace import trees
from fusegl.trace.operands import hollow

_UNARY = ("neg", "pos", "abs", "invert")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_ARITHMETIC = (
    *("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"),
    *("and", "or", "xor", "lshift", "rshift"),
)
_COMPUTING = (
    *("all", "any", "argmax", "argmin", "max", "mean", "min", "prod", "std", "sum", "trace", "var"),
    *("argpartition", "argsort", "partition", "searchsorted", "sort", "cumprod", "cumsum", "dot"),
    *("astype", "choose", "clip", "compress", "conj", "conjugate", "copy", "fill", "nonzero", "repeat"),
    "round",
)
_INDEXING = ("put", "take")  # their first argument is an index
_VIEWING = ("diagonal", "reshape", "squeeze", "swapaxes", "transpose")
# These convert their argument, and may give a view of that.
_VIEWING_A_COPY = {
    *(np.atleast_1d, np.atleast_2d, np.atleast_3d, np.broadcast_arrays, np.expand_dims, np.ravel),
    *(np.einsum, np.fliplr, np.flipud, np.rot90, np.matrix_transpose, np.linalg.matrix_transpose),
    *(np.lib.stride_tricks.sliding_window_view, np.real_if_close),
}


def _define(name: str, method: Function) -> None:
    method.__name__, method.__qualname__ = name, f"Array.{name}"
    setattr(Array, name, method)


def _array_ufunc(self: Array, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
    if method == "at":
        args = (args[0], as_data(args[1]), *args[2:])
    return call(ufunc if method == "__call__" else getattr(ufunc, method), *args, **kwargs)


def _array_function(self: Array, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """NumPy's own code does the work. A write to its view of a copy would be lost, so that is read-only."""
    others = [kind for kind in types if kind is not Array and kind is not np.ndarray]
    if any(kind.__module__.startswith("fusegl.") for kind in others):  # a stand-in, which takes Arrays
        return NotImplemented
    if not hasattr(function, "_implementation"):  # as for `like=`
        return NotImplemented
    if function in _VIEWING_A_COPY or any(map(_has_own_functions, others)):
        args, kwargs = trees.rebuild((args, kwargs), _read_only)
        return function(*args, **kwargs)
    return function._implementation(*args, **kwargs)


def _has_own_functions(kind: Any) -> bool:
    return kind.__array_function__ is not np.ndarray.__array_function__


def _read_only(value: Any) -> Any:
    if type(value) is not Array:
        return value
    values = np.asarray(value)
    values.flags.writeable = False
    return values


def _operand(array: Array, other: Any, function: Function) -> Any:
    """A Python int as data that promotes in the same way, so that a new one needs no new plan."""
    if type(other) is not int or function in (operator.pow, operator.ipow):  # a fixed power is much faster
        return other
    if array.dtype.kind in "fc":
        return float(other) if abs(other) < 1 << 53 else other
    dtype = np.result_type(array.dtype, 0)
    return dtype.type(other) if np.iinfo(dtype).min <= other <= np.iinfo(dtype).max else other


def _unary(function: Function) -> Function:
    return lambda self: call(function, self)


def _binary(function: Function, *, reflected: bool = False) -> Function:
    def method(self: Array, other: Any) -> Any:
        if getattr(other, "__array_ufunc__", True) is None:  # it wants its own operator to be called
            return NotImplemented
        other = _operand(self, other, function)
        return call(function, other, self) if reflected else call(function, self, other)

    return method


def _in_place(function: Function) -> Function:
    def method(self: Array, other: Any) -> Any:
        if self._is_scalar:
            return NotImplemented  # so Python makes a new one
        result = call(function, self, _operand(self, other, function))
        return self if type(result) is Array else result

    return method


def _of_ndarray(name: str) -> Function:
    def method(array: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(array, name)(*args, **kwargs)

    method.__name__ = name
    return method


def _computing(name: str) -> Function:
    function = _of_ndarray(name)

    def method(self: Array, /, *args: Any, **kwargs: Any) -> Any:
        if name in _INDEXING and args and type(args[0]) is int:
            args = (*as_data(args[0]), *args[1:])
        result = call(function, self, *args, **kwargs)
        if self._is_scalar and name in ("astype", "copy") and type(result) is Array:
            result._is_scalar = True
        return result

    return method


def _viewing(name: str) -> Function:
    function = _of_ndarray(name)

    def method(self: Array, /, *args: Any, **kwargs: Any) -> Any:
        view = viewed(self, lambda model: function(model, *args, **kwargs))
        return call(function, self, *args, **kwargs) if view is None else view

    return method


_transpose = _viewing("transpose")
_flattened = _of_ndarray("flatten")


def _ravel(self: Array, order: Any = "C") -> Any:
    view = viewed(self, lambda model: model.ravel(order))
    return _flatten(self, order) if view is None else view


def _flatten(self: Array, order: Any = "C") -> Any:
    """Shaders get a view in C order, so its own order has to be spelled out."""
    layout = part_of(self).layout
    is_fortran = layout.transposed(range(self.ndim)[::-1]).is_contiguous
    if order in ("K", "k") or (order in ("A", "a") and is_fortran):
        return call(_flattened, _transpose(self, layout.memory_order))
    return call(_flattened, self, "C" if order in ("A", "a") else order)


def _part(name: str) -> property:
    """`real` or `imag`."""
    function = getattr(np, name)

    def get(self: Array) -> Any:
        if self.dtype.kind == "c" and not self._is_scalar and self.size:
            return viewed(self, function)
        return call(function, self)

    def put(self: Array, value: Any) -> None:
        if name == "imag" and self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        get(self)[...] = value

    return property(get, put)


def _delitem(self: Array, key: Any) -> None:
    raise ValueError("cannot delete array elements")


def _iter(self: Array) -> Iterator[Any]:
    if not self.shape:
        raise TypeError("iteration over a 0-d array")
    return (getitem(self, position) for position in range(len(self)))


def _contains(self: Array, value: Any) -> bool:
    return bool(np.any(self == value))


def _number(function: Function) -> Function:
    """NumPy refuses more than one element, whatever the values."""
    return lambda self: function(np.asarray(self) if self.size == 1 else hollow(self))


def _of_values(function: Function) -> Function:
    return lambda self, /, *args: function(np.asarray(self)[()], *args)


def _define_operators() -> None:
    for name in _UNARY:
        _define(f"__{name}__", _unary(getattr(operator, name)))
    for name in _COMPARISONS:
        _define(f"__{name}__", _binary(getattr(operator, name)))
    for name in (*_ARITHMETIC, "divmod"):
        function = divmod if name == "divmod" else getattr(operator, f"__{name}__")
        _define(f"__{name}__", _binary(function))
        _define(f"__r{name}__", _binary(function, reflected=True))
    for name in _ARITHMETIC:
        _define(f"__i{name}__", _in_place(getattr(operator, f"__i{name}__")))
    _define("__array_ufunc__", _array_ufunc)
    _define("__array_function__", _array_function)
    _define("__getitem__", getitem)
    _define("__setitem__", setitem)
    _define("__delitem__", _delitem)
    _define("__iter__", _iter)
    _define("__contains__", _contains)


def _define_methods() -> None:
    for name in (*_COMPUTING, *_INDEXING):
        _define(name, _computing(name))
    for name in _VIEWING:
        _define(name, _viewing(name))
    _define("_viewed", viewed)
    _define("ravel", _ravel)
    _define("flatten", _flatten)
    for name in ("real", "imag"):
        setattr(Array, name, _part(name))
    Array.T = property(_transpose)  # type: ignore[attr-defined]


def _define_conversions() -> None:
    function: Any
    for function in (int, float, complex, operator.index):
        _define(f"__{function.__name__}__", _number(function))
    for function in (str, format, round):
        _define(f"__{function.__name__}__", _of_values(function))
    _define("item", lambda self, *position: np.asarray(self).item(*position))
    _define("tolist", lambda self: np.asarray(self).tolist())


_define_operators()
_define_methods()
_define_conversions()
