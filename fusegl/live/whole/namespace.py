"""Calls NumPy's functions in a trace, also where their own dispatch would never reach a Tracer."""

import inspect
from collections.abc import Callable
from functools import cache, partial
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np

from fusegl.ir import dtypes
from fusegl.trace import known, registry, tracer, trees
from fusegl.trace.functions import creation, ranges
from fusegl.trace.functions.creation import holds_traced
from fusegl.trace.lines import as_user
from fusegl.trace.tracer import Tracer

_SUBMODULES = ("linalg", "fft", "lib", "lib.stride_tricks", "polynomial", "polynomial.polynomial")
_MODULES = {"numpy", *(f"numpy.{name}" for name in _SUBMODULES)}
_SCALARS = {kind for kind in np.sctypeDict.values() if dtypes.is_supported(np.dtype(kind))}
_CREATORS = {
    function
    for function, traced in registry.FUNCTIONS.items()
    if traced.__module__ in (creation.__name__, ranges.__name__)
}
# The parameters that take one array, where others, such as `arrays`, take a list of them.
_ARRAYS = {"a", "b", "x", "y", "m", "v", "A", "x1", "x2", "arr", "ary", "array", "prototype", "val"}


# NumPy's functions, and methods of its arrays, that depend on more than their arguments or change something.
IMPURE = {
    *("load", "loadtxt", "genfromtxt", "fromfile", "fromregex", "frombuffer", "from_dlpack", "info"),
    *("save", "savez", "savez_compressed", "savetxt", "tofile", "dump", "setflags"),
    *("seterr", "seterrcall", "setbufsize", "set_printoptions", "printoptions"),
    *("show_config", "show_runtime"),
    *("geterr", "geterrcall", "getbufsize", "get_printoptions", "array2string", "array_repr", "array_str"),
    *("shares_memory", "may_share_memory"),
}
# What a subscript of each does, by its id.
INDEXED: dict[int, Callable[[Any], Any]] = {
    **{id(each): partial(ranges.grid, each) for each in (np.mgrid, np.ogrid)},
    **{id(each): partial(ranges.joined, each) for each in (np.r_, np.c_)},
    **{id(each): each.__getitem__ for each in (np.s_, np.index_exp)},
}


def needs_hooks(function: Any) -> bool:
    """Whether it is written in Python, and would hand a stand-in to C code rather than ask it."""
    return (
        type(function) is FunctionType
        and not registry.definition(function)
        and function.__name__ != "row_stack"
    )


def is_callable(value: Any) -> bool:
    """Whether it is a function, ufunc, ufunc method or scalar type of NumPy's; or SciPy's, if traced."""
    if type(value) is type:
        return value is np.ndarray or value in _SCALARS
    if type(value) is BuiltinFunctionType and type(value.__self__) is np.ufunc:
        return True
    if type(value) in (np.ufunc, type(np.sum)):
        return True
    if type(value) in (FunctionType, BuiltinFunctionType) and value.__module__ in _MODULES:
        return True
    return registry.scipy_definition(value) is not None


def callee(function: Any) -> Callable[..., Any]:
    if function is np.ndarray:
        return creation.ndarray
    if function in _CREATORS:
        return partial(_create, function)
    return partial(creation.convert if isinstance(function, type) else _call, function)


def _create(function: Any, /, *args: Any, like: Any = None, **kwargs: Any) -> Any:
    return registry.FUNCTIONS[function](*args, **kwargs)


def _call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    is_ufunc = isinstance(getattr(function, "__self__", function), np.ufunc)
    if is_ufunc:
        count = 1 if inspect.isbuiltin(function) and function.__name__ != "outer" else len(args)
        args = (*map(_from_list, args[:count]), *args[count:])
        if _leaves_gaps(function, args, kwargs):
            as_user(np.add, 0, 0, where=np.True_)  # for NumPy's warning, which comes after its dispatch
    elif registry.definition(function):
        names = _parameters(function)
        args = tuple(_from_list(arg) if names.get(i) in _ARRAYS else arg for i, arg in enumerate(args))
        if any(type(leaf) is Tracer for leaf in trees.leaves((args, kwargs))):
            # NumPy dispatches on only some arguments: not on the indices of np.take, for one.
            if args and names.get(0) in _ARRAYS and type(args[0]) in (list, tuple):
                args = creation.asarray(args[0]), *args[1:]
            return tracer.call_function(function, args, kwargs)
    result = as_user(function, *args, **kwargs)
    given = [leaf for leaf in trees.leaves((args, kwargs)) if issubclass(type(leaf), np.ndarray)]
    if type(result) in (tuple, list) and any(type(each) is np.ndarray for each in result):
        return type(result)(_writable(each, given) for each in result)
    return _writable(result, given)


def _leaves_gaps(function: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether it is a traced call of a ufunc, or of its `outer`, with `where` and no `out`."""
    if kwargs.get("where", True) is True or "out" in kwargs:
        return False
    has_no_out = function.__name__ == "outer" if inspect.isbuiltin(function) else len(args) == function.nin
    return has_no_out and any(type(each) is Tracer for each in (*args, kwargs["where"]))


def _from_list(value: Any) -> Any:
    return creation.array(value) if type(value) in (list, tuple) and holds_traced(value) else value


@cache
def _parameters(function: Any) -> dict[int, str]:
    try:
        return dict(enumerate(inspect.signature(function).parameters))
    except ValueError:
        return dict(enumerate(inspect.signature(registry.definition(function) or function).parameters))


def _writable(result: Any, given: list[np.ndarray]) -> Any:
    """A Tracer in place of an array, unless a write to the array would show somewhere else."""
    if type(result) is not np.ndarray or not result.flags.writeable:
        return result
    owner = result if result.base is None else result.base
    is_new = type(owner) is np.ndarray and owner.flags.owndata
    if not is_new or any(np.may_share_memory(owner, each) for each in given):
        return result
    return known.wrap(result)
