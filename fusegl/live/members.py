"""Looks at classes and functions without running any of their code."""

import collections
import functools
import threading
import types
from enum import Enum, auto
from functools import lru_cache
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from fusegl.trace.lines import is_installed, is_standard

MISSING: Any = object()
# What an attribute may be on a class, so that reading it runs nothing but Python's own lookup.
FIELDS = (types.MemberDescriptorType, type(collections.namedtuple("Pair", "first").first))  # type: ignore[attr-defined]
METHODS = (
    FunctionType,
    staticmethod,
    classmethod,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
)
_PLAIN_LOOKUPS = {
    kind.__getattribute__
    for kind in (
        *(object, type, int, float, str, tuple, list, dict, set, frozenset, BaseException, functools.partial),
        *(collections.deque, collections.defaultdict, collections.OrderedDict, threading.local, np.dtype),
        *(types.ModuleType, types.SimpleNamespace, types.MappingProxyType, types.MethodType),
    )
}
# Their arrays mean more than their values, and their code is long. Hooks would only slow it.
_LEFT_ALONE = ("pandas", "xarray", "dask", "tqdm")


class Origin(Enum):
    USER = auto()
    LIBRARY = auto()
    LEFT_ALONE = auto()
    STANDARD = auto()  # Python's own library
    NUMPY = auto()
    FUSEGL = auto()


def origin(function: FunctionType) -> Origin:
    return _origin(function.__globals__.get("__name__") or "", function.__code__.co_filename)


@lru_cache(maxsize=4096)
def _origin(module: str, filename: str) -> Origin:
    package = module.partition(".")[0]
    if package == "fusegl":
        return Origin.FUSEGL
    if package == "numpy":
        return Origin.NUMPY
    if package in _LEFT_ALONE:
        return Origin.LEFT_ALONE
    if is_standard(filename):
        return Origin.STANDARD
    return Origin.LIBRARY if is_installed(filename) else Origin.USER


def is_ours(value: Any) -> bool:
    return type(value).__module__.startswith("fusegl.")


def on_class(kind: type, name: str) -> Any:
    for each in kind.__mro__:
        if name in each.__dict__:
            return each.__dict__[name]
    return MISSING


def has_plain_lookup(kind: type) -> bool:
    """Whether its attributes are found in the usual way."""
    return kind.__getattribute__ in _PLAIN_LOOKUPS


def is_descriptor(member: Any) -> bool:
    return hasattr(type(member), "__get__")


def is_plain_class(kind: type) -> bool:
    """Whether calling it only makes an object, and hands that to `__init__`."""
    return type(kind).__call__ is type.__call__ and kind.__new__ is object.__new__


def is_named_tuple(kind: type) -> bool:
    """One whose `__new__` was generated, and only puts its arguments in order."""
    return issubclass(kind, tuple) and (kind.__new__.__module__ or "").startswith("namedtuple_")


def is_users(function: Any) -> bool:
    """Whether it is a function or a method of the user's own."""
    code = function.__func__ if type(function) is MethodType else function
    return type(code) is FunctionType and origin(code) is Origin.USER


def name_of(function: Any) -> str:
    """As a user would know it, for a message."""
    if isinstance(function, np.ufunc):
        return f"np.{function.__name__}" if hasattr(np, function.__name__) else function.__name__
    name = getattr(function, "__qualname__", None)
    if not isinstance(name, str):
        return f"a {type(function).__name__}"
    module = str(getattr(function, "__module__", None) or "builtins")
    if module in ("builtins", "__main__"):
        return name
    public = [part for part in module.replace("numpy", "np").split(".") if not part.startswith("_")]
    return ".".join([*public, name])


def runs_python(value: Any) -> bool:
    """Whether it is a ufunc from `np.frompyfunc`."""
    return type(value) is np.ufunc and value.__name__.endswith("(vectorized)")
