"""Sorts a call's arguments into arrays, floats and the cache key."""

import enum
import inspect
import math
import reprlib
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from itertools import chain, starmap
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from fusegl.ir.spec import Shaped, Spec, loses_meaning
from fusegl.trace import trees
from fusegl.trace.recording import refuse
from fusegl.trace.statics import by_value

# What can't hide an array or change, and so means the same at each call.
VALUES = (type(None), int, float, complex, str, bytes, range, slice, type(...), enum.Enum, np.dtype)
CODE = (FunctionType, BuiltinFunctionType, MethodType, ModuleType, partial, type, np.ufunc)


def signature(function: Callable[..., Any], **options: Any) -> inspect.Signature:
    """Like `inspect.signature`, which since Python 3.14 fails on an annotation with an undefined name."""
    if sys.version_info >= (3, 14):
        import annotationlib

        options["annotation_format"] = annotationlib.Format.FORWARDREF
    return inspect.signature(function, **options)


class Parameters:
    """Which of a function's parameters are static, by position and by name."""

    def __init__(self, function: Callable[..., Any], static_argnames: str | Iterable[str]) -> None:
        self.static = {static_argnames} if isinstance(static_argnames, str) else set(static_argnames)
        try:
            declared = list(signature(function).parameters.values())
        except ValueError:  # some built-in functions have no signature
            declared = []
        self.positional = [each.name for each in declared if each.kind <= each.POSITIONAL_OR_KEYWORD]
        self.owner: type | None = None  # the class that the function is a method of
        unknown = self.static - {each.name for each in declared}
        if unknown and not any(each.kind is each.VAR_KEYWORD for each in declared):
            raise ValueError(f"static_argnames lists {sorted(unknown)}, which the function does not take")

    def names(self, count: int) -> list[str]:
        if count <= len(self.positional):
            return self.positional[:count]
        return self.positional + [f"args[{i}]" for i in range(len(self.positional), count)]


class Arguments:
    """One call's arguments. Calls with equal keys differ only in `arrays` and `floats`."""

    def __init__(
        self,
        parameters: Parameters,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        most_leaves: float = math.inf,
    ) -> None:
        self.parameters, self.args, self.kwargs = parameters, args, kwargs
        self._leaves_left = most_leaves
        self.arrays: list[Any] = []
        self.floats: list[float] = []
        self.objects: list[tuple[str, Any]] = []  # whose attributes and globals the function may read
        self.instance: Any = None  # a method's `self`
        self.array_names: list[str] = []
        self.float_names: list[str] = []
        self.by_value: set[str] = set()  # the arguments that put values in the key
        self._positions: dict[int, int] = {}
        self._name = ""  # of the argument being described
        self.key: tuple[Any, ...] = (len(args), *starmap(self._describe, self._named()))

    def _named(self) -> Iterator[tuple[str, Any]]:
        return chain(zip(self.parameters.names(len(self.args)), self.args, strict=False), self.kwargs.items())

    def _is_static(self, name: str, value: Any) -> bool:
        if type(value) is np.ndarray:
            return name in self.parameters.static
        owner = self.parameters.owner
        is_instance = name == "self" or (
            owner is not None and isinstance(value, owner) and value is next(iter(self.args), None)
        )
        return is_instance or name in self.parameters.static

    def _describe(self, name: str, value: Any) -> tuple[str, Hashable]:
        self._name = name
        if type(value) is np.ndarray and name not in self.parameters.static:  # by far the most common
            return name, self._leaf(value)
        if not self._is_static(name, value):
            return name, trees.describe(value, self._leaf)
        if name in self.parameters.static:
            self.objects.append((name, value))
            return name, trees.describe(value, self._static, opens_dataclasses=False)
        self.instance = value
        self.objects.append((name, value))
        return name, id(value)  # not the instance, which the cache must not keep alive

    def _leaf(self, value: Any) -> Hashable:
        kind = type(value)
        self._leaves_left -= 1
        if self._leaves_left < 0:
            raise refuse(f"argument {self._name!r} holds too many items to trace. Pass an array.")
        if kind is float:
            self.floats.append(value)
            self.float_names.append(self._name)
            return float
        if kind is np.ndarray or is_array(value):
            if kind is not np.ndarray and (reason := loses_meaning(kind)):
                raise refuse(f"argument {self._name!r}: {reason}")
            # One array passed twice is one input, so a write through either name shows in both.
            is_scalar = isinstance(value, np.generic)
            identity = -len(self.arrays) if is_scalar or kind is Spec else id(value)
            position = self._positions.setdefault(identity, len(self.arrays))
            if position == len(self.arrays):
                self.arrays.append(value)
                self.array_names.append(self._name)
            return position, value.shape, value.dtype, is_scalar, is_contiguous(value)
        if isinstance(value, VALUES + CODE) or inspect.isroutine(getattr(value, "__wrapped__", None)):
            return self._static(value)
        raise refuse(
            f"argument {self._name!r} holds a {kind.__name__}, which can't be traced. Pass arrays and "
            "numbers, in tuples, lists, dicts and dataclasses if you like; "
            "or list the argument in static_argnames."
        )

    def _static(self, value: Any) -> Hashable:
        self.by_value.add(self._name)
        key = by_value(value)
        try:
            hash(key)
        except TypeError:
            raise TypeError(
                f"the static argument {self._name!r} must be hashable, and a {type(value).__name__} is not"
            ) from None
        if not isinstance(value, VALUES) or hasattr(value, "__dict__"):
            self.objects.append((self._name, value))
        return key

    def difference(self, key: tuple[Any, ...]) -> str:
        """How this call differs from the one with that key, in words."""
        for (name, now), (old_name, before) in zip(self.key[1:], key[1:], strict=False):
            if name == old_name and now != before:
                return f"argument {name!r} {_change(now, before)}"
        return "" if key == self.key else "other arguments are passed, or in another way"

    def traced_values(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """Of these arguments or of others in their places, those that aren't static."""
        pairs = zip(self._named(), (*args, *kwargs.values()), strict=True)
        return [value for named, value in pairs if not self._is_static(*named)]

    def replaced(self, arrays: list[Any], floats: list[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments with these in place of the arrays and floats."""
        unused_arrays, unused_floats = iter(arrays), iter(floats)
        used: dict[int, Any] = {}

        def replace(value: Any) -> Any:
            if type(value) is float:
                return next(unused_floats)
            if not is_array(value):
                return value
            if id(value) not in used or isinstance(value, np.generic | Spec):
                used[id(value)] = next(unused_arrays)
            return used[id(value)]

        values = [
            value if self._is_static(name, value) else trees.rebuild(value, replace)
            for name, value in self._named()
        ]
        count = len(self.args)
        return tuple(values[:count]), dict(zip(self.kwargs, values[count:], strict=True))


def _change(now: Any, before: Any) -> str:
    """Between two parts of keys."""
    if _is_array_key(now) and _is_array_key(before):
        if now[1:3] != before[1:3]:
            new, old = (f"{dtype}[{','.join(map(str, shape))}]" for _, shape, dtype, *_ in (now, before))
            return f"has a new {'dtype' if now[1] == before[1] else 'shape'}: it was {old}, and is {new}"
        if now[0] != before[0]:
            return "is, or no longer is, the same array as another argument"
        return "is now a scalar, or no longer one" if now[3] != before[3] else "has another memory layout"
    are_tuples = type(now) is tuple and type(before) is tuple
    if are_tuples and len(now) == len(before) and not isinstance(now[-1], bool):
        return next(_change(*pair) for pair in zip(now, before, strict=True) if pair[0] != pair[1])
    if type(now) in (int, str) and type(before) in (int, str):
        return f"has a new value: it was {reprlib.repr(before)}, and is {reprlib.repr(now)}"
    return "has a new value, type or structure"


def _is_array_key(part: Any) -> bool:
    return type(part) is tuple and len(part) == 5 and type(part[0]) is int and isinstance(part[2], np.dtype)


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic | Shaped) and not isinstance(value, str)


def is_contiguous(array: Any) -> bool:
    """It decides whether a reshape is a view."""
    if isinstance(array, np.ndarray):
        return array.flags.c_contiguous
    return getattr(array, "_is_contiguous", True)
