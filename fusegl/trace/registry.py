"""Which of NumPy's functions and methods can be traced, and by what. `functions/` fills the tables."""

import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

_Function = TypeVar("_Function", bound=Callable[..., Any])

FUNCTIONS: dict[Any, Callable[..., Any]] = {}  # by the NumPy function or ufunc
METHODS: dict[str, Any] = {}  # by the name of ndarray's method or property
UFUNC_METHODS: dict[str, Callable[..., Any]] = {}  # "reduce" and so on; they take the ufunc first
SCIPY: dict[str, dict[str, Callable[..., Any]]] = {}  # by the function's name, and then by its module's
OWN_LAYOUT: set[Callable[..., Any]] = set()


def implements(
    *functions: Any, method: str = "", own_layout: bool = False
) -> Callable[[_Function], _Function]:
    """Registers how NumPy functions, and the ndarray method of the same meaning, are traced.

    With `own_layout`, the results lie in memory as NumPy's do. Otherwise see `tracer/order.py`.
    """

    def register(implementation: _Function) -> _Function:
        FUNCTIONS.update(dict.fromkeys(functions, implementation))
        if method:
            METHODS[method] = implementation
        if own_layout:
            OWN_LAYOUT.add(implementation)
        return implementation

    return register


def implements_scipy(*names: str) -> Callable[[_Function], _Function]:
    """The same by names such as "ndimage.sobel", each of which ends in the function's `__name__`."""

    def register(implementation: _Function) -> _Function:
        for name in names:
            module, _, function = name.rpartition(".")
            SCIPY.setdefault(function, {})[f"scipy.{module}"] = implementation
        return implementation

    return register


def scipy_definition(function: Any) -> Callable[..., Any] | None:
    """By the object itself, so it doesn't matter how the user imported it."""
    kind = type(function)
    if kind is not FunctionType and kind is not np.ufunc and kind.__module__ != "uarray":  # scipy.fft's
        return None
    name = getattr(function, "__name__", "")
    for module, implementation in SCIPY.get(name, {}).items():
        if getattr(sys.modules.get(module), name, None) is function:
            return None if _is_patched(function) else implementation
    return None


def _is_patched(function: Any) -> bool:
    if type(function) is not FunctionType:
        return False
    return not str(function.__globals__.get("__name__")).startswith("scipy.")


def definition(function: Any) -> Callable[..., Any] | None:
    return FUNCTIONS.get(function) or scipy_definition(function)


class _Host:
    """NumPy's own answers, for values that depend on no argument. `known.py` defines them."""

    value: Callable[[Any], Any]
    call: Callable[[Any, Any, dict[str, Any]], Any]
    traced_or_called: Callable[[Callable[[], Any], Any, Any, dict[str, Any]], Any]


HOST = _Host()
