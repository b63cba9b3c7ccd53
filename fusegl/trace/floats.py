"""The stand-in for a Python float argument, and for the numbers worked out from such floats alone.

It is no subclass of `float`: `math.exp` would read a subclass's value without our noticing.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fusegl.trace import recording, registry, tracer, trees
from fusegl.trace.tape import Slot
from fusegl.trace.tracer import Tracer


class HostNumber:
    def __init__(self, slot: Slot) -> None:
        self._slot = slot
        self._recording = recording.active()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(example(self))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "__call__" and ufunc.nout == 1 and not kwargs and all(map(is_number, args)):
            return compute(ufunc, *args)
        # With a constant array it is traced too, so that a new float needn't retrace.
        if _any_traced((args, kwargs)) or (
            method == "__call__" and registry.definition(ufunc) and not kwargs
        ):
            return tracer.call_ufunc(ufunc, method, args, kwargs)
        return _with_values(getattr(ufunc, method), *args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if _any_traced((args, kwargs)):
            return tracer.call_function(function, args, kwargs)
        return _with_values(function, *args, **kwargs)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(pin(self), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("real", "imag"):
            return compute(getattr, self, name)
        if name in ("dtype", "shape", "ndim", "size") or not hasattr(example(self), name):
            return getattr(example(self), name)
        return getattr(pin(self), name)

    def __copy__(self) -> "HostNumber":
        return self

    def __deepcopy__(self, memo: Any) -> "HostNumber":
        return self


def slot(number: HostNumber) -> Slot:
    if number._recording is not recording.thread.recording:
        raise recording.escaped()
    return number._slot


def example(number: HostNumber) -> Any:
    """Its value in the call being traced. Only the type may be relied on."""
    return number._recording.tape.values[number._slot.position]


def pin(value: Any) -> Any:
    """The value itself, for a use that Python has to decide; the floats behind it join the cache key."""
    if type(value) is not HostNumber:
        return value
    # Once pinned it is a constant, and may outlive its trace, say as the key in a cache.
    tape = value._recording.tape
    return tape.pin(value._slot if tape.is_pinned(value._slot) else slot(value))


def compute(function: Callable[..., Any], *args: Any) -> HostNumber:
    slots = [slot(arg) if type(arg) is HostNumber else arg for arg in args]
    return HostNumber(recording.active().tape.record(function, *slots))


def is_number(value: Any) -> bool:
    return type(value) is not Tracer and isinstance(value, int | float | complex | np.number | np.bool_)


def _any_traced(tree: Any) -> bool:
    return any(type(leaf) is Tracer for leaf in trees.leaves(tree))


def _with_values(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    args, kwargs = trees.rebuild((args, kwargs), pin)
    return function(*args, **kwargs)


def _binary(evaluate: Callable[..., Any], function: Callable[[Any, Any], Any], reflected: bool) -> Any:
    def method(self: HostNumber, other: Any) -> Any:
        args = (other, self) if reflected else (self, other)
        if is_number(other):
            return evaluate(function, *args)
        # An array's own operator takes over. A NumPy scalar would make an array of a list.
        is_numpy = isinstance(self, np.generic) and isinstance(other, list | tuple)
        return _with_values(function, *args) if is_numpy else NotImplemented

    return method


def _unary(evaluate: Callable[..., Any], function: Callable[..., Any]) -> Any:
    return lambda self, *args: evaluate(function, self, *args)


def _define_operators() -> None:
    define = partial(setattr, HostNumber)
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
        define(f"__{name}__", _binary(compute, getattr(operator, f"__{name}__"), reflected=False))
        define(f"__r{name}__", _binary(compute, getattr(operator, f"__{name}__"), reflected=True))
    for name in ("neg", "pos", "abs", "invert"):
        define(f"__{name}__", _unary(compute, getattr(operator, name)))
    for name in ("lt", "le", "gt", "ge", "eq", "ne"):
        define(f"__{name}__", _binary(_with_values, getattr(operator, name), reflected=False))
    define("__divmod__", _binary(_with_values, divmod, reflected=False))
    define("__rdivmod__", _binary(_with_values, divmod, reflected=True))
    conversions = bool, int, float, complex, str, repr, format, hash, round
    for function in (*conversions, math.floor, math.ceil, math.trunc):
        define(f"__{function.__name__}__", _unary(_with_values, function))


_define_operators()
