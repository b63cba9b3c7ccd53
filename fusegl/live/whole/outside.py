"""What a traced function finds there already: globals, closures, objects and their arrays.

Each read from such a value leaves a guard, and marks what was read as outside too. The function made
whatever is not marked, and so may change it.
"""

import builtins
import dis
import types
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache, partial
from types import CellType, CodeType, FunctionType, MappingProxyType
from typing import Any

import numpy as np

from fusegl.ir import dtypes
from fusegl.ir.primitives import Input
from fusegl.ir.spec import Shaped, loses_meaning
from fusegl.live.members import MISSING
from fusegl.live.whole.guards import Guard
from fusegl.trace import recording, rows, tracer, trees
from fusegl.trace.recording import builder, refuse
from fusegl.trace.tracer import Tracer

# Python 3.15 has a frozendict.
_FROZEN_MAPPINGS: Any = (MappingProxyType, getattr(builtins, "frozendict", MappingProxyType))
CONTAINERS = (tuple, list, dict, set, frozenset, deque, *_FROZEN_MAPPINGS)
_LAZY_IMPORT = getattr(types, "LazyImportType", None)
_ATOMS = (type(None), bool, int, float, complex, str, bytes)


class Outside:
    def __init__(self, first_input: int, largest_constant: float) -> None:
        """A captured array of more bytes than `largest_constant` becomes an input, from `first_input` on."""
        self._first_input, self._largest_constant = first_input, largest_constant
        self._guards: dict[Hashable, Guard] = {}
        self._marked: dict[int, tuple[Any, str]] = {}  # held, so that their ids stay their own
        self._opened: set[int] = set()
        self.copies: set[int] = set()  # the ids of the lists, dicts and dataclasses that stand for arguments
        self._made_arrays: dict[int, np.ndarray] = {}
        self.lifted: dict[int, tuple[Any, Any]] = {}  # by its id, each captured array and its stand-in
        self.adapter: Any = None  # of the functions that have no source
        self.inputs: list[Any] = []
        self.snapshots: list[Guard] = []  # the guards on the contents of arrays

    @property
    def guards(self) -> list[Guard]:
        return list(self._guards.values())

    def mark(self, value: Any, label: str) -> Any:
        if type(value) not in _ATOMS:
            self._marked.setdefault(id(value), (value, label))
        return value

    def marked(self) -> dict[int, Any]:
        return {key: value for key, (value, _) in self._marked.items()}

    def holds(self, value: Any) -> bool:
        return id(value) in self._marked

    def label(self, value: Any) -> str:
        """As the user would write it."""
        return self._marked[id(value)][1] if self.holds(value) else type(value).__name__

    def read(self, holder: Any, key: Any, reader: Callable[[], Any], label: str) -> Any:
        """What `reader` gives, which it has to give at each call."""
        if (id(holder), key) not in self._guards:
            self._guards[id(holder), key] = Guard(reader, reader(), label)
            self.mark(holder, label)
        return self.mark(self._guards[id(holder), key].seen, label)

    def attribute(self, holder: Any, name: str) -> Any:
        reader = partial(getattr, weakly_held(holder), name, MISSING)
        return self.read(holder, name, reader, f"{self.label(holder)}.{name}")

    def item(self, holder: Any, key: Any) -> Any:
        """Guards one item and no more, so that a change to its neighbour retraces nothing."""
        return self.read(
            holder, (type(key), key), partial(_item, holder, key), f"{self.label(holder)}[{key!r}]"
        )

    def open(self, container: Any) -> Any:
        """Guards which items it holds."""
        if recording.active().choices.has_rolled and rows.has_rows(container):
            rows.expand(container)
        if not self.holds(container) or id(container) in self._opened:
            return container
        self._opened.add(id(container))
        label, reader = self.label(container), partial(items_of, container)
        recording.active().spend(len(container))
        is_fixed = isinstance(container, tuple | frozenset)
        for item in reader() if is_fixed else self.read(container, MISSING, reader, label):
            self.mark(item, f"an item of {label}")
        return container

    def enter(self, function: FunctionType) -> None:
        """Guards all that a call of the function may read by name."""
        scope = function.__globals__
        for name in global_names(function.__code__):
            if type(scope.get(name)) is _LAZY_IMPORT:  # as Python would at its first use
                scope[name] = scope[name].resolve()
            self.read(scope, (str, name), partial(scope.get, name, MISSING), name)
        if not self.holds(function):
            return
        self.attribute(function, "__code__")
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                self.open(self.attribute(function, name))
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            self.read(cell, None, partial(content, cell), name)

    def require_own_identity(self, value: Any) -> None:
        if id(value) in self.copies:
            raise refuse(
                f"This depends on which {type(value).__name__} was passed, and not on what it holds."
            )

    def own(self, result: Any) -> Any:
        """A real array that NumPy gives is the function's own, as NumPy got stand-ins for all others."""
        if type(result) is not Tracer:
            self._made_arrays |= {id(leaf): leaf for leaf in trees.leaves(result) if type(leaf) is np.ndarray}
        return result

    def lift(self, array: Any) -> Any:
        """The stand-in for an ndarray or a `fusegl.Array`."""
        if id(array) in self._made_arrays:
            return array
        if id(array) not in self.lifted:
            if isinstance(array, np.ndarray) and (reason := loses_meaning(type(array))):
                raise refuse(f"{self.label(array)}: {reason}")
            self.lifted[id(array)] = array, self._stand_in(array)
        return self.lifted[id(array)][1]

    def _stand_in(self, array: Any) -> Any:
        if not dtypes.is_supported(array.dtype):
            self.snapshot(array)
            read_only = np.asarray(array).view()
            read_only.flags.writeable = False
            self.own(read_only)
            return read_only
        if isinstance(array, np.ndarray) and array.nbytes <= self._largest_constant:
            self.snapshot(array)
            return tracer.captured(np.asarray(array))
        position, label = self._first_input + len(self.inputs), self.label(array)
        self.read(array, "form", partial(_has_form, array, _form(array)), label)
        self.inputs.append(array)
        builder().graph.names[position] = label
        node = builder().add(Input(position), (), array.shape, array.dtype)
        return tracer.captured(array, node)

    def snapshot(self, array: np.ndarray) -> None:
        """The trace takes its values for constants."""
        if id(array) in self._made_arrays or (id(array), "contents") in self._guards:
            return
        if array.dtype.hasobject:
            raise refuse(f"{self.label(array)} is an array of objects, which can't be traced.")
        reader = partial(_holds, array, _form(array), array.tobytes())
        self.read(array, "contents", reader, f"the contents of {self.label(array)}")
        self.snapshots.append(self._guards[id(array), "contents"])


def is_real_array(value: Any) -> bool:
    """An ndarray or a `fusegl.Array`. Stand-ins would pass for one with `isinstance`."""
    return type(value) is not Tracer and issubclass(type(value), np.ndarray | Shaped)


def weakly_held(value: Any) -> Any:
    """A guard must not keep a method's instance alive."""
    return weakref.proxy(value) if type(value).__weakrefoffset__ else value


def content(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def items_of(container: Any) -> tuple[Any, ...]:
    """With a mapping's keys. A subclass's own methods aren't asked."""
    if isinstance(container, _FROZEN_MAPPINGS):
        return (*container, *container.values())
    kind: Any = next(each for each in CONTAINERS if isinstance(container, each))
    if kind is not dict:
        return tuple(kind.__iter__(container))
    return (*dict.keys(container), *dict.values(container), *_order(container))


def _order(mapping: Mapping[Any, Any]) -> tuple[Any, ...]:
    """An `OrderedDict` keeps its order apart from its items."""
    return tuple(mapping) if hasattr(type(mapping), "move_to_end") else ()


@lru_cache(maxsize=4096)
def global_names(code: CodeType) -> tuple[str, ...]:
    """Those that it, or a comprehension in it, reads."""
    names = [each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"]
    for inner in code.co_consts:
        if type(inner) is CodeType:
            names += global_names(inner)
    return tuple(dict.fromkeys(names))


def _item(holder: Any, key: Any) -> Any:
    if isinstance(holder, dict):
        return dict.get(holder, key, MISSING)
    return holder[key] if -len(holder) <= key < len(holder) else MISSING


def _form(array: Any) -> tuple[Any, ...]:
    return array.shape, array.dtype, getattr(array, "strides", None)


def _has_form(array: Any, form: tuple[Any, ...]) -> bool:
    return _form(array) == form


def _holds(array: np.ndarray, form: tuple[Any, ...], contents: bytes) -> bool:
    return (array.shape, array.dtype, array.strides) == form and array.tobytes() == contents
