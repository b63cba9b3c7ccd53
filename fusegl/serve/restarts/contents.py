"""What one value holds. This runs as little as it can of the value's own code."""

import array
import builtins
import ctypes
import gc
import hashlib
import inspect
import io
import re
import sys
import types
from collections import deque
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fusegl.serve.restarts import digests, incidental

_CONTAINERS = dict, list, tuple, deque, set, frozenset
_LONG = 64  # items in a container that is taken as a whole
_HEAP_TYPE = 1 << 9
_ADDRESS = re.compile("[&PXzZO]")  # in a buffer's format
_C_DATA = ctypes.Array, ctypes.Structure, ctypes._SimpleCData

Parts = list[tuple[str, Any]]  # each after the step that leads to it, such as `[2]`


class Contents(NamedTuple):
    data: object  # which has the same `repr` in any process
    parts: Parts
    is_sealed: bool = False  # whether compiled code keeps more to itself, as in an onnxruntime session


def of(value: Any) -> Contents:
    """All but its attributes."""
    kind: Any = type(value)
    if issubclass(kind, np.ndarray | np.generic):
        return _of_array(np.asarray(value))
    if issubclass(kind, bytes | bytearray | array.array):
        return Contents(hashlib.sha256(value).digest(), [])
    for base in _CONTAINERS:
        if issubclass(kind, base):
            return _of_container(value, base)
    for scalar in (int, float, str):  # such as an enum
        if issubclass(kind, scalar):
            return Contents(scalar.__repr__(value), [])
    with suppress(Exception):  # it may be closed, or on a device that NumPy can't read
        if shown := _shown_by(value):
            return shown
    if not _is_compiled(kind):
        return Contents(None, [])
    known = {id(each) for each in (kind, _dict_of(value), *attributes_of(value).values())}
    held = [each for each in gc.get_referents(value) if id(each) not in known]
    name = value.__name__ if kind in (np.ufunc, types.BuiltinFunctionType) else None
    return Contents(name, [(f".<{index}>", each) for index, each in enumerate(held)], _is_sealed(value))


def attributes_of(value: Any) -> dict[str, Any]:
    kind: Any = type(value)
    if issubclass(kind, ctypes.CDLL):  # its handle is an address
        return {}
    found = {}
    for name, slot in _slots_of(kind).items():
        with suppress(Exception):  # it isn't set
            found[name] = slot.__get__(value)
    found |= _dict_of(value)
    return {name: found[name] for name in sorted(found, key=str)}


@cache
def _slots_of(kind: type) -> dict[str, Any]:
    members = {name: member for base in reversed(kind.__mro__) for name, member in vars(base).items()}
    return {
        name: member
        for name, member in members.items()
        if type(member) is types.MemberDescriptorType and not name.startswith("__")
    }


def is_weights(value: Any) -> bool:
    """Whether it is an array, or a container that has one."""
    if type(value) is dict:
        value = list(value.values())
    items = value if type(value) in (list, tuple) else [value]
    return any(hasattr(type(each), "__dlpack__") for each in items)


def held_by_function(function: types.FunctionType) -> dict[str, Any]:
    """Its attributes, defaults and closure."""
    held = vars(function) | (function.__kwdefaults__ or {}) | {"__defaults__": function.__defaults__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it is empty
            held[name] = cell.cell_contents
    return held


def _dict_of(value: Any) -> dict[str, Any]:
    with suppress(Exception):
        if isinstance(names := object.__getattribute__(value, "__dict__"), dict):
            return names
    return {}


def _of_array(values: np.ndarray) -> Contents:
    if values.dtype.hasobject:
        return Contents(values.shape, [("", values.tolist())])
    return Contents(digests.of_array(values), [])


def _of_container(value: Any, base: Any) -> Contents:
    # A copy, as a thread may change it, and by the base's methods, as a subclass's may do anything.
    held = dict(dict.items(value)) if base is dict else list(base.__iter__(value))
    if base is dict and "__builtins__" in held:  # a module's globals
        return Contents(None, [])
    is_set = base in (set, frozenset)
    if len(held) > _LONG and (digest := digests.of_plain(set(held) if is_set else held)):
        return Contents(digest, [])
    if isinstance(held, dict):
        parts = sorted(_entries(held), key=lambda entry: entry[0])
    elif is_set:
        parts = [("{}", each) for each in held]
    else:
        parts = [(f"[{index}]", each) for index, each in enumerate(held)]
    parts = [(step, each) for step, each in parts if not incidental.is_object(each)]
    return Contents([step for step, _ in parts], parts)


def _entries(held: dict[Any, Any]) -> Parts:
    entries = []
    for index, (key, value) in enumerate(held.items()):
        if type(key) in (str, int, float):
            entries.append((f"[{key!r}]", value))
        else:
            entries += [(f".keys[{index}]", key), (f".values[{index}]", value)]
    return entries


def _shown_by(value: Any) -> Contents | None:
    """For the compiled types that will show their data."""
    kind: Any = type(value)
    if kind is memoryview:
        return _of_array(np.asarray(value))
    if issubclass(kind, _C_DATA) and not _ADDRESS.search(re.sub(r":\w+:", "", memoryview(value).format)):
        return Contents(hashlib.sha256(bytes(value)).digest(), [])
    if hasattr(kind, "__array_interface__"):  # such as a picture
        return _of_array(np.asarray(value))
    if kind is io.BytesIO:
        return Contents(hashlib.sha256(value.getvalue()).digest(), [])
    if hasattr(kind, "__dlpack__"):  # a tensor; `__array__` alone may read or compute any amount
        return _of_array(np.asarray(value.detach().cpu() if hasattr(kind, "detach") else value))
    if is_database(value) and path_of_database(value):
        return Contents(None, [])
    if is_database(value):
        return Contents(hashlib.sha256(value.serialize()).digest(), [])
    if kind.__module__.startswith("sklearn.tree.") and _is_compiled(kind):  # others' states hold addresses
        return Contents(None, [("", value.__getstate__())])
    return None


def is_database(value: Any) -> bool:
    return "sqlite3" in sys.modules and issubclass(type(value), sys.modules["sqlite3"].Connection)


def path_of_database(connection: Any) -> str:
    """Empty if it is in memory."""
    with suppress(Exception):  # it may be closed, or another thread's
        return str(connection.execute("PRAGMA database_list").fetchone()[2])
    return ""


@cache
def _is_compiled(kind: type) -> bool:
    """Whether its objects may hold more than their attributes."""
    bases = [vars(base) for base in kind.__mro__[:-1]]
    if any(inspect.isbuiltin(base.get("__new__")) for base in bases):
        return True
    return not any("__dict__" in base or "__slots__" in base for base in bases)


def _is_sealed(value: Any) -> bool:
    kind: Any = type(value)
    package = str(kind.__module__).partition(".")[0]
    if package in ("ctypes", "_ctypes", "sqlite3"):
        return True
    if package == "builtins":  # where many extensions' classes claim to be
        is_foreign = bool(kind.__flags__ & _HEAP_TYPE) or kind.__name__[:1].isupper()
        return is_foreign and kind not in (vars(builtins) | vars(types)).values()
    is_function = hasattr(kind, "__get__")
    return not (is_function or package in ("numpy", "pandas") or package in sys.stdlib_module_names)
