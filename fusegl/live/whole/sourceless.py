"""Traces a function that has no source, such as one from `exec` or a dataclass's `__init__`.

Its code can't be given hooks, so what it reads gets them: a copy of it sees a proxy for each object.
"""

import builtins
import dis
import operator
from collections.abc import Iterator
from contextlib import suppress
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np

from fusegl.live import operators
from fusegl.live.hooks import Hooks
from fusegl.live.members import MISSING
from fusegl.live.whole.attributes import side_effect
from fusegl.live.whole.outside import Outside, content, global_names, is_real_array
from fusegl.live.whole.values import is_immutable, is_stand_in
from fusegl.trace import recording, trees
from fusegl.trace.recording import refuse

_NO_SOURCE = "can't be traced without the function's source. Put the function in a file."
_ADAPTED = "\0adapted"  # marks the globals of a copy, and so of the functions that it defines


def is_adapted(function: FunctionType) -> bool:
    return _ADAPTED in function.__globals__


def call(hooks: Hooks, outside: Outside, function: FunctionType, args: Any, kwargs: dict[str, Any]) -> Any:
    """A function of the user's, or one that the copy of such a function has defined."""
    adapter = outside.adapter = outside.adapter or _Adapter(hooks, outside)
    if not is_adapted(function):
        function = adapter.copy(function)
    return adapter.unwrap(function(*adapter.wrap(tuple(args)), **adapter.wrap_each(kwargs)))


class _Adapter:
    """Each object has one proxy in a trace, so that `is` still works."""

    def __init__(self, hooks: Hooks, outside: Outside) -> None:
        self.hooks, self._outside = hooks, outside
        self._proxies: dict[int, _Proxy] = {}
        self._compares_identity = False

    def copy(self, function: FunctionType) -> FunctionType:
        code = function.__code__
        _require_no_shared_stores(code)
        opcodes = set(_opcodes(code))
        if any(name.startswith("MATCH_") for name in opcodes):
            raise refuse(f"A match statement {_NO_SOURCE}")
        self._compares_identity |= "IS_OP" in opcodes

        def import_(name: str, _: Any, __: Any, names: Any, level: int) -> Any:
            module = builtins.__import__(name, function.__globals__, None, names, level)
            return self.wrap(self._outside.mark(module, name))

        scope: dict[str, Any] = {"__name__": function.__globals__.get("__name__", ""), _ADAPTED: True}
        scope["__builtins__"] = {"__import__": import_, "__build_class__": _refuse_class}
        for name in global_names(code):
            value = function.__globals__.get(name, getattr(builtins, name, MISSING))
            if value is super or value is locals or value is vars:
                raise refuse(f"{name}() {_NO_SOURCE}")
            if value is not MISSING:
                scope[name] = self.wrap(value)
        contents = map(content, function.__closure__ or ())
        cells = tuple(CellType() if each is MISSING else CellType(self.wrap(each)) for each in contents)
        copy = FunctionType(code, scope, None, self.wrap(function.__defaults__), cells)
        copy.__kwdefaults__ = self.wrap_each(function.__kwdefaults__)
        return copy

    def wrap(self, value: Any) -> Any:
        kind = type(value)
        if kind is range:
            recording.active().spend(len(value))
        if kind in (_Proxy, slice) or is_stand_in(value) or is_immutable(value) or _is_used_as_it_is(value):
            return value
        if _is_scalar_type(value) and self._compares_identity:  # as in `x.dtype.type is np.float32`
            return value
        if is_real_array(value):
            return self._outside.lift(value)
        if kind is tuple:
            return tuple(map(self.wrap, self._outside.open(value)))
        if id(value) not in self._proxies:
            self._proxies[id(value)] = _Proxy(self, value)
        return self._proxies[id(value)]

    def wrap_each(self, mapping: dict[str, Any] | None) -> dict[str, Any]:
        return {name: self.wrap(value) for name, value in (mapping or {}).items()}

    def unwrap(self, value: Any) -> Any:
        """A list or dict that the function has made is copied if it holds a proxy."""
        kind = type(value)
        if kind is _Proxy:
            return _parts(value)[1]
        if kind not in (tuple, list, dict):
            return value
        items = list(value.items() if kind is dict else value)
        reals = list(map(self.unwrap, items))
        return value if all(map(operator.is_, items, reals)) else kind(reals)

    def call(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        reals = self.unwrap((args, kwargs))
        pairs = zip((*args, *kwargs.values()), (*reals[0], *reals[1].values()), strict=True)
        own = [real for given, real in pairs if type(given) in (list, dict)]
        before = trees.describe(own, id)
        result = self.hooks.call(function, *reals[0], **reals[1])()
        if trees.describe(own, id) != before:  # the function would read it with no proxy in between
            raise refuse(f"A list or dict that a helper changes {_NO_SOURCE}")
        return self.wrap(result)


def _is_used_as_it_is(value: Any) -> bool:
    """Python or NumPy needs the real thing, for a dtype, an `except` or a `with`."""
    if type(value) in (np.errstate, suppress):
        return True
    if isinstance(value, BaseException):
        return type(value).__module__ == "builtins"
    if not isinstance(value, type):
        return False
    is_error = issubclass(value, BaseException) and value.__module__ == "builtins"
    return is_error or value in (bool, int, float, complex)


def _is_scalar_type(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, np.generic)


class _Proxy:
    __slots__ = ("_parts",)

    def __init__(self, adapter: _Adapter, real: Any) -> None:
        object.__setattr__(self, "_parts", (adapter, real))

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("__array"):  # NumPy has been handed the proxy itself, by a method of an array
            raise refuse(f"This use of an object {_NO_SOURCE}")
        adapter, real = _parts(self)
        if _is_scalar_type(real) and name in ("dtype", "__numpy_dtype__"):  # so that it can stand for one
            return np.dtype(real)
        return adapter.call(getattr, real, name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        adapter, real = _parts(self)
        return adapter.call(real, *args, **kwargs)

    def __iter__(self) -> Iterator[Any]:
        adapter, real = _parts(self)
        return map(adapter.wrap, adapter.hooks.iterated(real))

    def __bool__(self) -> bool:
        adapter, real = _parts(self)
        return bool(adapter.hooks.tested(real))

    def __hash__(self) -> int:
        adapter, real = _parts(self)
        return hash(real if callable(real) else adapter.hooks.seen(real))

    def __enter__(self) -> Any:
        return _Proxy.__getattribute__(self, "__enter__")()

    def __exit__(self, *exception: Any) -> Any:
        return _Proxy.__getattribute__(self, "__exit__")(*exception)

    def __contains__(self, item: Any) -> bool:
        adapter, real = _parts(self)
        return bool(adapter.call(operators.is_in, item, real))


def _parts(proxy: _Proxy) -> tuple[_Adapter, Any]:
    return object.__getattribute__(proxy, "_parts")


def _forward(name: str, function: Any, position: int = 0) -> None:
    def method(self: _Proxy, *others: Any) -> Any:
        return _parts(self)[0].call(function, *others[:position], self, *others[position:])

    if name not in vars(_Proxy):
        setattr(_Proxy, name, method)


_ITEM_FUNCTIONS = operator.getitem, operator.setitem, operator.delitem
for _function in (setattr, delattr, len, next, str, repr, format, operator.index, *_ITEM_FUNCTIONS):
    _forward(f"__{_function.__name__}__", _function)
for _position in (0, 1):
    for _function, _methods in operators.METHODS.items():
        if _position < len(_methods) and _methods[_position][1] == _position:
            _forward(_methods[_position][0], _function, _position)


def _refuse_class(*args: Any, **kwargs: Any) -> None:
    raise refuse("The definition of a class can't be traced. Move it out of the jitted function.")


def _opcodes(code: CodeType) -> Iterator[str]:
    for each in dis.get_instructions(code):
        yield each.opname
        if type(each.argval) is CodeType:
            yield from _opcodes(each.argval)


def _require_no_shared_stores(code: CodeType, shared: frozenset[str] | None = None) -> None:
    """`shared` are the closure variables that are older than the call."""
    shared = frozenset(code.co_freevars) if shared is None else shared.intersection(code.co_freevars)
    for each in dis.get_instructions(code):
        if each.opname in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            raise side_effect(f"write to the global variable {each.argval}")
        if each.opname in ("STORE_DEREF", "DELETE_DEREF") and each.argval in shared:
            raise side_effect(f"write to the closure variable {each.argval}")
        if type(each.argval) is CodeType:
            _require_no_shared_stores(each.argval, shared)
