"""Makes a value safe for code that has no hooks, such as NumPy's or a built-in function's."""

import datetime
import enum
import inspect
from collections.abc import Iterator, MappingView
from decimal import Decimal
from fractions import Fraction
from functools import partial
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from fusegl.live.hooks import Hooks
from fusegl.live.members import is_ours, name_of, on_class, runs_python
from fusegl.live.whole.outside import CONTAINERS, Outside, is_real_array, items_of
from fusegl.trace import rows, trees
from fusegl.trace.either import Either, settled
from fusegl.trace.floats import HostNumber
from fusegl.trace.recording import refuse
from fusegl.trace.tracer import Lazy, Tracer

STAND_INS = (Tracer, HostNumber, Lazy)
# They never change, hold nothing that does, and run no Python of the user's.
IMMUTABLE = (
    *(type(None), type(...), type(NotImplemented), type(np._NoValue), bool, int, float, complex, str, bytes),
    *(range, np.dtype, np.number, np.bool_, np.datetime64, np.finfo, np.iinfo, np.ufunc, np._CopyMode),
    *(Fraction, PurePath, datetime.date, datetime.time, datetime.timedelta),
)
_ATOMS = frozenset([type(None), type(...), bool, int, float])
_CODE = (type, FunctionType, BuiltinFunctionType, MethodType, ModuleType, partial, type(np.sum))
# Special methods that C code calls.
_PROTOCOLS = (
    *("__eq__", "__lt__", "__gt__", "__hash__", "__iter__", "__len__", "__getitem__", "__getattr__"),
    *("__bool__", "__index__", "__float__", "__add__", "__radd__", "__array__"),
    *("__repr__", "__str__", "__format__"),
)


def is_stand_in(value: Any) -> bool:
    return issubclass(type(value), STAND_INS)


def is_immutable(value: Any) -> bool:
    kind = type(value)
    if kind in _ATOMS:
        return True
    if runs_python(value) or (issubclass(kind, np.dtype) and value.names):
        return False
    return issubclass(kind, IMMUTABLE) and (
        not hasattr(value, "__dict__") or kind.__module__.startswith("numpy")
    )


def expose(outside: Outside, value: Any) -> Any:
    """Guards all that can be reached from it, and refuses it if that takes running its code."""
    seen, pending = {}, [value]
    while pending:
        each = pending.pop()
        if id(each) not in seen:
            seen[id(each)] = each
            pending += _inside(outside, each)
    return value


def _inside(outside: Outside, value: Any) -> tuple[Any, ...]:
    kind = type(value)
    if is_stand_in(value) or is_immutable(value) or issubclass(kind, _CODE):
        return ()
    if kind is slice:
        return value.start, value.stop, value.step
    if kind in (np.ndarray, np.memmap):
        outside.snapshot(value)
        return ()
    if is_ours(value) and not is_real_array(value):
        return ()
    if issubclass(kind, MappingView) and not outside.holds(value):
        return tuple(value)
    if not _has_own_protocols(kind):
        if issubclass(kind, CONTAINERS):
            return items_of(outside.open(value))
        if issubclass(kind, enum.Enum) or kind in (object, Decimal):
            return ()
        if issubclass(kind, BaseException):
            return value.args
        if trees.is_dataclass(value):
            if kind.__eq__ is object.__eq__:
                outside.require_own_identity(value)
            return tuple(_attribute(outside, value, name) for name in trees.attributes(value))
        if kind is SimpleNamespace or (kind.__new__ is object.__new__ and hasattr(value, "__dict__")):
            return (_attribute(outside, value, "__dict__"),)
    raise refuse(
        f"This use of {outside.label(value)}, a {name_of(kind)}, can't be traced. Take what you need from it "
        "outside the jitted function, and pass that in."
    )


def _attribute(outside: Outside, holder: Any, name: str) -> Any:
    return outside.attribute(holder, name) if outside.holds(holder) else getattr(holder, name)


def _has_own_protocols(kind: type) -> bool:
    members = (on_class(kind, name) for name in _PROTOCOLS)
    return any(type(member) is FunctionType and not _is_generated(member) for member in members)


def _is_generated(method: FunctionType) -> bool:
    """An enum's, a named tuple's or a dataclass's, which reads only the fields."""
    name = inspect.unwrap(method).__code__.co_qualname
    return method.__module__ in ("enum", "collections") or name.startswith("__create_fn__")


def operand(outside: Outside, value: Any) -> Any:
    """For an operator or a subscript. Arrays become stand-ins, in tuples and lists too."""
    if _is_plain(value) or (type(value) is tuple and all(map(_is_plain, value))):
        return value
    if is_real_array(value):
        return outside.lift(value)
    if type(value) is Either:
        return settled(value)
    if type(value) in (tuple, list) and any(map(_may_hold_array, outside.open(value))):
        return type(value)(operand(outside, item) for item in value)
    return expose(outside, value)


def _is_plain(value: Any) -> bool:
    """A quick test for most operands, which have nothing in them to guard or to replace."""
    kind = type(value)
    if kind is slice:
        return {type(value.start), type(value.stop), type(value.step)} <= _ATOMS
    return kind is Tracer or kind in _ATOMS


def _may_hold_array(value: Any) -> bool:
    return type(value) in (tuple, list, Either) or is_real_array(value)


def argument(hooks: Hooks, outside: Outside, value: Any, calls_back: bool = True) -> Any:
    """For a function of NumPy's, Python's or ours. It iterates, and may call back, through the hooks."""
    if is_stand_in(value) or is_immutable(value):
        return value
    convert = partial(argument, hooks, outside, calls_back=calls_back)
    if is_real_array(value):
        return outside.lift(value)
    if type(value) is Either:
        return settled(value)
    is_function = calls_back and callable(value) and not isinstance(value, type)
    if is_function and not hasattr(type(value), "__array__"):
        return _callback(hooks, outside, value)
    branches = _opened_branches(outside, value)
    if branches and (calls_back or not any(map(trees.is_dataclass, branches))):
        return trees.rebuild(value, convert)
    if isinstance(value, Iterator):
        return (convert(item) for item in hooks.iterated(value))
    return expose(outside, value)


def stand_ins(outside: Outside, tree: Any) -> Any:
    """The same structure with stand-ins for its arrays. Anything else in it stays as it is."""

    def stand_in(leaf: Any) -> Any:
        if type(leaf) is Either:
            return settled(leaf)
        return outside.lift(leaf) if is_real_array(leaf) else leaf

    _opened_branches(outside, tree)
    return trees.rebuild(tree, stand_in)


def _opened_branches(outside: Outside, tree: Any) -> list[Any]:
    branches = list(trees.branches(tree))
    has_rows = any(map(rows.has_rows, branches))  # so that opening them shows more
    for branch in branches:
        open_branch(outside, branch)
    return _opened_branches(outside, tree) if has_rows else branches


def open_branch(outside: Outside, branch: Any) -> None:
    if not trees.is_dataclass(branch):
        outside.open(branch)
    elif outside.holds(branch):
        for name in trees.attributes(branch):
            outside.attribute(branch, name)


def _callback(hooks: Hooks, outside: Outside, function: Any) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        return argument(hooks, outside, hooks.call(function, *args, **kwargs)())

    call.__wrapped__ = function  # type: ignore[attr-defined]
    return call
