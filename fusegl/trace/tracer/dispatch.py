"""The way from a NumPy call on a stand-in to its definition in the registry, or else to NumPy itself."""

import re
from functools import partial
from typing import Any

import numpy as np

from fusegl.trace import trees
from fusegl.trace.call_times import SEVERAL_PASSES, as_one_call, is_native
from fusegl.trace.recording import refuse, shaped_by_data, unsupported
from fusegl.trace.registry import FUNCTIONS, HOST, METHODS, UFUNC_METHODS, definition
from fusegl.trace.tracer.order import copies_in_c_order, keeps_c_order, laid_out
from fusegl.trace.tracer.stored import Stored

_SHAPED_BY_DATA = re.compile(r"\.(nonzero|argwhere|unique.*|extract|trim_zeros|(union|intersect|set.*)1d)$")


class Lazy:
    """An array whose shape depends on the data. It takes over every call that it is an argument of."""

    def call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


def call_function(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if function is np.where and len(args) == 1:
        function = np.nonzero
    if (traced := definition(function)) is None:
        return on_host(_name(function), function, args, kwargs)
    leaves = trees.leaves((args, kwargs))
    for leaf in leaves:
        if issubclass(type(leaf), Lazy):
            return leaf.call(function, args, kwargs)
    in_c_order = _gives_c_order(function, leaves)
    if is_native(function):
        return as_one_call(_traced_or_called, traced, function, args, kwargs, in_c_order)
    return _traced_or_called(traced, function, args, kwargs, in_c_order)


def _gives_c_order(function: Any, operands: list[Any]) -> bool:
    if function is np.einsum:  # it returns whichever order suits its loops
        return False
    if type(function) is np.ufunc or function is np.where:
        return all(map(keeps_c_order, operands))
    return all(map(copies_in_c_order, operands))


def _name(function: Any) -> str:
    if module := getattr(function, "__module__", None):
        return f"{module.replace('numpy', 'np')}.{function.__name__}"
    return f"the ufunc {function.__name__}"


def call_ufunc(ufunc: np.ufunc, method: str, args: Any, kwargs: dict[str, Any]) -> Any:
    if method == "__call__":
        if not kwargs and ufunc in FUNCTIONS and _are_varying_operands(args):
            return laid_out(FUNCTIONS[ufunc], args, kwargs, all(map(keeps_c_order, args)))
        return call_function(ufunc, args, kwargs)
    if ufunc not in FUNCTIONS or method not in UFUNC_METHODS:
        return on_host(f"np.{ufunc.__name__}.{method}", getattr(ufunc, method), args, kwargs)
    in_c_order = all(map(keeps_c_order, trees.leaves((args, kwargs))))
    return as_one_call(laid_out, UFUNC_METHODS[method], (ufunc, *args), kwargs, in_c_order)


def _are_varying_operands(args: Any) -> bool:
    """Whether they are just tracers and numbers, and one depends on an argument. That is the usual case."""
    varies = False
    for arg in args:
        if issubclass(type(arg), Stored):
            varies = varies or arg._storage.varies
        elif type(arg) is not float and type(arg) is not int:
            return False
    return varies


def call_method(name: str, /, *args: Any, **kwargs: Any) -> Any:
    def method(array: Any, /, *rest: Any, **named: Any) -> Any:
        return getattr(array, name)(*rest, **named)

    if name == "resize":  # on the host it would resize a copy
        raise refuse("ndarray.resize can't be traced. Use np.resize or reshape, which give a new array.")
    if name in ("tofile", "dump", "setflags"):
        raise unsupported(f"ndarray.{name}")
    if name not in METHODS:
        return on_host(f"ndarray.{name}", method, args, kwargs)
    is_in_c_order = keeps_c_order if name == "__pow__" else copies_in_c_order
    in_c_order = all(map(is_in_c_order, trees.leaves((args, kwargs))))
    if name == "astype" or (name == "__pow__" and not kwargs):
        return _traced_or_called(METHODS[name], method, args, kwargs, in_c_order)
    if name in SEVERAL_PASSES:
        return laid_out(METHODS[name], args, kwargs, in_c_order)
    return as_one_call(laid_out, METHODS[name], args, kwargs, in_c_order)


def _traced_or_called(traced: Any, function: Any, args: Any, kwargs: dict[str, Any], in_c_order: bool) -> Any:
    return HOST.traced_or_called(partial(laid_out, traced, args, kwargs, in_c_order), function, args, kwargs)


def on_host(name: str, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """A call that can't be traced. NumPy makes it now if it depends on no array argument."""
    is_lazy = any(isinstance(leaf, Lazy) for leaf in trees.leaves((args, kwargs)))
    if not is_lazy and (result := HOST.call(function, args, kwargs)) is not NotImplemented:
        return result
    if is_lazy or _SHAPED_BY_DATA.search(name):
        raise shaped_by_data(f"{name} of x[mask]" if is_lazy else name)
    raise unsupported(name)
