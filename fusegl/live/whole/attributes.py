"""Reads and sets attributes as Python does, with a guard on each step and hooks in any code on the way."""

import enum
import types
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from fusegl.errors import TraceError
from fusegl.live.hooks import Hooks, Inlined
from fusegl.live.members import (
    FIELDS,
    METHODS,
    MISSING,
    has_plain_lookup,
    is_descriptor,
    is_ours,
    name_of,
    on_class,
)
from fusegl.live.whole.outside import Outside, is_real_array, weakly_held
from fusegl.live.whole.values import is_immutable, is_stand_in, operand
from fusegl.trace.recording import refuse, unsupported
from fusegl.trace.tracer import Tracer

_IMMUTABLE_TYPE = 1 << 8  # CPython's Py_TPFLAGS_IMMUTABLETYPE
_DATA = (*FIELDS, types.GetSetDescriptorType, enum.property, types.DynamicClassAttribute)
_FIXED_PACKAGES = ("numpy", "fusegl", "math")


def side_effect(what: str) -> TraceError:
    return refuse(f"A plan can't {what}. Return the value, and store it outside.")


def class_member(outside: Outside, kind: type, name: str) -> Any:
    if kind.__flags__ & _IMMUTABLE_TYPE:
        return on_class(kind, name)
    member = outside.read(kind, (type, name), partial(on_class, kind, name), f"{kind.__name__}.{name}")
    for part in ("__func__", "fget", "fset"):
        if type(member) in (staticmethod, classmethod, property):
            outside.mark(getattr(member, part, None), name)
    return member


def special_method(outside: Outside, value: Any, name: str) -> Any:
    """The method if it is written in Python, and isn't ours; else None."""
    if is_ours(value):
        return None
    if is_immutable(value) or isinstance(value, enum.Enum | enum.EnumType):
        module = getattr(on_class(type(value), name), "__module__", None) or "enum"
        if module.partition(".")[0] in ("enum", "numpy"):
            return None
    member = class_member(outside, type(value), name)
    return member if isinstance(member, FunctionType | Inlined) else None


def get(hooks: Hooks, outside: Outside, holder: Any, name: str) -> Any:
    if is_real_array(holder):
        holder = outside.lift(holder)
    kind = type(holder)
    if is_stand_in(holder):
        return _of_stand_in(holder, name)
    if kind is np.ndarray:
        return outside.own(getattr(holder, name))
    if is_immutable(holder) or kind is slice:
        return getattr(holder, name)
    if isinstance(holder, ModuleType) and holder.__name__.partition(".")[0] in _FIXED_PACKAGES:
        return outside.mark(getattr(holder, name), f"{holder.__name__}.{name}")
    if isinstance(holder, enum.Enum):  # however the function came by it, it is older than the call
        outside.mark(holder, f"{kind.__name__}.{holder._name_}")
    if kind is super:
        return _of_super(hooks, outside, holder, name)
    try:
        return _found(hooks, outside, holder, name)
    except AttributeError:
        if fallback := special_method(outside, holder, "__getattr__"):
            return hooks.call(fallback, holder, name)()
        raise


def _of_stand_in(stand_in: Any, name: str) -> Any:
    real = stand_in.__class__
    if not hasattr(real, name):
        described = real.__name__ if real.__module__ == "builtins" else f"numpy.{real.__name__}"
        raise AttributeError(f"{described!r} object has no attribute {name!r}")
    if name == "__array_namespace__":
        return np.empty(0).__array_namespace__
    try:
        return getattr(stand_in, name)
    except AttributeError:
        raise unsupported(f"{real.__name__}.{name}") from None


def _of_super(hooks: Hooks, outside: Outside, proxy: Any, name: str) -> Any:
    classes = proxy.__self_class__.__mro__
    for kind in classes[classes.index(proxy.__thisclass__) + 1 :]:
        member = outside.read(kind, (dict, name), partial(vars(kind).get, name, MISSING), name)
        if type(member) is property:
            return hooks.call(outside.mark(member.fget, name), proxy.__self__)()
        if member is not MISSING:
            _require_plain(member, name)
            outside.mark(getattr(member, "__func__", None), name)
            break
    return getattr(proxy, name)


def _found(hooks: Hooks, outside: Outside, holder: Any, name: str) -> Any:
    kind = type(holder)
    if not has_plain_lookup(kind) and kind.__module__ != "builtins":
        raise unsupported(f"An attribute of a {name_of(kind)}")
    if outside.holds(holder) and _is_own_attribute(holder, name):
        return outside.attribute(holder, name)  # which would also show a change to the class
    member = class_member(outside, kind, name)
    if type(member) is property and not is_ours(holder):
        return hooks.call(member.fget, holder)()
    if isinstance(holder, type) and (own := class_member(outside, holder, name)) is not MISSING:
        if type(own) is not property:
            _require_plain(own, name)
        return outside.mark(getattr(holder, name), f"{holder.__name__}.{name}")
    is_shadowed = name in getattr(holder, "__dict__", ())
    if isinstance(member, (*METHODS, Inlined)) and not is_shadowed:
        if outside.holds(holder) and hasattr(holder, "__dict__"):  # the bound method would keep it alive
            _guard_absence(outside, holder, name)
        return getattr(holder, name)
    if not isinstance(member, _DATA) and (getter := special_method(outside, member, "__get__")):
        if not is_shadowed or hasattr(type(member), "__set__"):
            return hooks.call(getter, member, holder, kind)()
    elif type(member) is not property:
        _require_plain(member, name)
    if member is MISSING and not is_shadowed and special_method(outside, holder, "__getattr__"):
        if outside.holds(holder):
            _guard_absence(outside, holder, name)
        raise AttributeError(name)
    is_outside = outside.holds(holder) or isinstance(holder, type | ModuleType)
    value = outside.attribute(holder, name) if is_outside else MISSING
    return getattr(holder, name) if value is MISSING else value


def _is_own_attribute(holder: Any, name: str) -> bool:
    is_instance = not isinstance(holder, type) and on_class(type(holder), name) is MISSING
    return is_instance and name in getattr(holder, "__dict__", ())


def _require_plain(member: Any, name: str) -> None:
    is_method = (
        isinstance(member, (*METHODS, Inlined)) or type(member).__name__ == "cython_function_or_method"
    )
    if is_descriptor(member) and not is_method and not isinstance(member, _DATA):
        raise unsupported(f"The attribute {name}, a {name_of(type(member))},")


def _guard_absence(outside: Outside, holder: Any, name: str) -> None:
    """An attribute of its own would hide what its class gives."""
    reader = partial(_has_own, weakly_held(holder), name)
    outside.read(holder, name, reader, f"{outside.label(holder)}.{name}")


def _has_own(holder: Any, name: str) -> bool:
    return name in getattr(holder, "__dict__", ())


def put(hooks: Hooks, outside: Outside, holder: Any, name: str, value: Any) -> None:
    if name in ("real", "imag") and (type(holder) is Tracer or is_real_array(holder)):
        setattr(operand(outside, holder), name, operand(outside, value))
        return
    require_made(outside, holder, name)
    if method := special_method(outside, holder, "__setattr__"):
        hooks.call(method, holder, name, value)()
    else:
        put_plainly(hooks, outside, holder, name, value)


def put_plainly(hooks: Hooks, outside: Outside, holder: Any, name: str, value: Any) -> None:
    """As `object.__setattr__`."""
    require_made(outside, holder, name)
    member = class_member(outside, type(holder), name)
    if type(member) is property and member.fset:
        hooks.call(member.fset, holder, value)()
    elif setter := special_method(outside, member, "__set__"):
        hooks.call(setter, member, holder, value)()
    else:
        object.__setattr__(holder, name, value)


def require_made(outside: Outside, holder: Any, name: str) -> None:
    if is_stand_in(holder) or is_real_array(holder):
        raise unsupported(f"Setting ndarray.{name}")
    if outside.holds(holder) or isinstance(holder, type | ModuleType):
        raise side_effect(f"write to {outside.label(holder)}.{name}")
