"""Digests of the data that a function can reach, however that was read or made.

The walk follows all that objects hold, but of modules and globals only what the user's code spells.
"""

import hashlib
import sys
from abc import ABC
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal
from pathlib import PurePath
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from fusegl.api.array import Array
from fusegl.api.jitted import Jitted
from fusegl.serve.restarts import contents, incidental, spelling

Namespace = dict[str, Any]  # a module's globals

_SCALARS = type(None), bool, int, float, complex, str, Decimal
_MOST_PLACES = 20_000  # later values count for the place that holds them
_LONGEST_ROUTE = 200
_ANY_NAME = "getattr", "attrgetter", "vars", "__dict__", "asdict", "astuple", "globals", "eval"
_TIMINGS = "refit_time_", "cv_results_"  # of scikit-learn's searches, which predict by `best_estimator_`
_NOT_FOR_CALLS = "__init__", "__post_init__", "__repr__", "__str__", "__eq__"  # once the object exists


class _Item(NamedTuple):
    value: Any
    route: str  # such as `net.layers[2].bias`
    place: str  # the route, or the start of it


def _root(name: str, value: Any = None) -> _Item:
    return _Item(value, name, name)


def _without_unread_numbers(name: str, held: dict[Any, Any], spelled: spelling.Spelled) -> dict[Any, Any]:
    """Such as how long the load took, or a total that calls only add to."""
    unread = [key for key, value in list(held.items()) if type(value) in (int, float)]
    unread = [key for key in unread if (name, key) not in spelled.keys]
    return held | dict.fromkeys(unread) if unread else held


def has_no_weights(module: str) -> bool:
    package = module.partition(".")[0]
    is_basic = package in sys.stdlib_module_names or package in ("numpy", "scipy", "fusegl")
    return is_basic or incidental.is_module(module)


class Fingerprint:
    """`is_own` tells the user's modules. The walk stops at the values in `left_out`."""

    def __init__(
        self, is_own: Callable[[Namespace], bool], names: Iterable[str] = (), left_out: Iterable[Any] = ()
    ) -> None:
        self.digests: Counter[str] = Counter()  # by place; as sums, which don't depend on the order of a set
        self.names = set(names)  # that the code spells
        self.namespaces: dict[int, Namespace] = {}  # the user's modules that it has met
        self.texts: dict[str, str] = {}  # that objects hold, by place
        self.databases: dict[str, str] = {}  # the paths of SQLite's connections, by place
        self.is_sealed = False  # whether compiled code holds data that it doesn't show
        self._is_own = is_own
        self._queue: deque[_Item] = deque()
        self._unspelled: defaultdict[str, list[_Item]] = defaultdict(list)
        self._seen = {id(value): _root("", value) for value in left_out}
        self._added: set[int] = set()
        self._classes: dict[type, bool] = {}  # whether each is wholly the user's
        self._places = 0

    def take(self, name: str, value: Any) -> None:
        self._queue.append(_root(name, value))
        while self._queue:
            item = self._queue.popleft()
            if incidental.is_object(item.value):
                continue
            if type(item.value) in _SCALARS or issubclass(type(item.value), PurePath):
                self._scalar(item)
            elif first := self._seen.get(id(item.value)):
                if first.route != item.route:
                    self._add(item, first.route)
            else:
                self._seen[id(item.value)] = item
                with suppress(Exception):  # an odd object is no reason not to serve the model
                    self._visit(item)

    def _add(self, item: _Item, data: object) -> None:
        text = ascii((item.route, data)).encode()
        digest = int.from_bytes(hashlib.blake2b(text, digest_size=16).digest())
        if digest not in self._added:  # several functions may read one global
            self._added.add(digest)
            self.digests[item.place] += digest

    def _inside(self, item: _Item, step: str, value: Any) -> _Item:
        route = item.route + step
        if len(route) > _LONGEST_ROUTE:
            return _Item(value, hashlib.sha256(ascii(route).encode()).hexdigest(), item.place)
        self._places += 1
        has_room = item.place == item.route and self._places < _MOST_PLACES
        return _Item(value, route, route if has_room else item.place)

    def _follow(self, item: _Item, step: str, value: Any) -> None:
        self._queue.append(self._inside(item, step, value))

    def _follow_once_spelled(self, item: _Item, name: str, value: Any, by: Iterable[str] = _ANY_NAME) -> None:
        """`by` lists the other names that would let the code read it."""
        inner, keys = self._inside(item, f".{name}", value), (name, *by)
        if not self.names.isdisjoint(keys):
            self._queue.append(inner)
            return
        for key in keys:
            self._unspelled[key].append(inner)

    def _scalar(self, item: _Item) -> None:
        value = item.value if type(item.value) in _SCALARS else str(item.value)
        # Only a value that has a place to itself can be missing from one fingerprint and not the other.
        is_alone = item.place == item.route and "{}" not in item.route
        if not (incidental.is_label(value) or (is_alone and incidental.may_be_pid_or_time(value))):
            self._add(item, hex(value) if type(value) is int else value)  # `repr` refuses a long int

    def _visit(self, item: _Item) -> None:
        value, kind = item.value, type(item.value)
        if issubclass(kind, ModuleType):
            self._module(item, vars(value))
        elif issubclass(kind, type):
            self._add(item, value.__qualname__)
            self._class(item, value)
        elif kind is FunctionType:
            self._function(item, value)
        elif issubclass(kind, Jitted):
            self._follow(item, "", value.__wrapped__)
        elif issubclass(kind, Array):
            self._add(item, contents.of(np.asarray(value)).data)
        else:
            self._object(item)

    def _module(self, item: _Item, namespace: Namespace) -> None:
        module = str(namespace.get("__name__"))
        self._add(item, module)
        if is_own := self._is_own(namespace):
            self.namespaces[id(namespace)] = namespace
        elif has_no_weights(module):
            return
        for name, value in list(namespace.items()):
            if not name.startswith("__"):
                self._follow_once_spelled(_root(module), name, value, _ANY_NAME if is_own else ())

    def _class(self, item: _Item, kind: type, left_out: tuple[str, ...] = ()) -> None:
        for base in filter(self._is_own_class, kind.__mro__):
            for name, value in list(vars(base).items()):
                if not name.startswith("__") or (type(value) is FunctionType and name not in left_out):
                    self._own_attribute(item, name, value)

    def _is_own_class(self, kind: type) -> bool:
        module = sys.modules.get(str(kind.__module__))
        return module is None or self._is_own(vars(module))

    def _own_attribute(self, item: _Item, name: str, value: Any) -> None:
        if type(value) in _SCALARS:  # such as how long the load took, which no call reads
            self._follow_once_spelled(item, name, value)
        else:
            self._follow(item, f".{name}", value)

    def _function(self, item: _Item, function: FunctionType) -> None:
        code, namespace = function.__code__, function.__globals__
        self._add(item, (code.co_qualname, code.co_firstlineno))
        for name, value in contents.held_by_function(function).items():
            self._follow(item, f".{name}", value)
        module = _root(str(namespace.get("__name__")))
        if self._is_own(namespace):
            self._own_code(module, namespace, spelling.by(code, namespace))
        elif not has_no_weights(module.route):
            self._library_code(module, namespace, spelling.by(code, namespace))

    def _library_code(self, module: _Item, namespace: Namespace, spelled: spelling.Spelled) -> None:
        """It may hold weights, but most of its other globals are caches and settings."""
        for name in dict.fromkeys(spelled.globals):
            value = namespace[name]
            if type(value) is FunctionType or contents.is_weights(value):
                self._follow(module, f".{name}", value)

    def _own_code(self, module: _Item, namespace: Namespace, spelled: spelling.Spelled) -> None:
        self.namespaces[id(namespace)] = namespace
        for name in spelled.names:
            self.names.add(name)
            self._queue.extend(self._unspelled.pop(name, ()))
        for name in dict.fromkeys(spelled.globals):
            value = namespace[name]
            if type(value) is dict and name not in spelled.whole and id(value) not in self._seen:
                value = _without_unread_numbers(name, value, spelled)
            self._follow(module, f".{name}", value)
        self._queue.extend(_root(name, sys.modules[name]) for name in spelled.modules)
        if "globals" in spelled.names:
            self._module(module, namespace)

    def _object(self, item: _Item) -> None:
        value, kind = item.value, type(item.value)
        held = contents.of(value)
        self._add(item, (kind.__qualname__, held.data))
        self.is_sealed |= held.is_sealed
        for step, part in held.parts:
            self._follow(item, step, part)
        if contents.is_database(value):
            self.databases[item.place] = contents.path_of_database(value)
        if kind not in self._classes:
            self._classes[kind] = all(map(self._is_own_class, set(kind.__mro__) - {object, ABC}))
            self._class(_root(kind.__qualname__), kind, _NOT_FOR_CALLS)
        for name, attribute in contents.attributes_of(value).items():
            if self._classes[kind]:
                self._own_attribute(item, name, attribute)
            elif name in _TIMINGS and kind.__module__.startswith("sklearn."):
                self._follow_once_spelled(item, name, attribute, ())
            else:
                self._follow(item, f".{name}", attribute)
            if issubclass(type(attribute), str | PurePath):
                self.texts[f"{item.place}.{name}"] = str(attribute)
