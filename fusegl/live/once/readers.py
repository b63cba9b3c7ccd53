"""Decides whether a call may read back values that have left the trace as text, bytes or a file.

It goes by what the call is given, and takes any package that it doesn't know for a reader.
"""

import logging
import os
import sys
from functools import partial
from types import MethodType, ModuleType
from typing import Any

import numpy as np

from fusegl.ir.graph import Node
from fusegl.live.once.keys import NUMBER, Keys, active_behind, is_literal
from fusegl.live.whole import builtins, namespace
from fusegl.live.whole.values import is_immutable, is_stand_in
from fusegl.trace import recording, trees

# Outside their `io` modules, these read only what they are given.
_QUIET = (
    *("builtins", "_operator", "fusegl", "math", "random", "_random", "time", "logging", "warnings", "tqdm"),
    *("copy", "functools", "itertools", "collections", "dataclasses", "contextlib", "datetime", "queue"),
    *("numpy", "scipy", "pandas", "matplotlib", "sklearn"),
)

_DEEPEST = 3
_MOST_SETTINGS = 256  # in one container or object


class Readers:
    """`Demand.written` has the nodes that have become text or bytes."""

    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        self._stored: dict[Node, None] = {}  # those of them that may be in a file, or in another package
        self._shown: dict[Node, None] = {}  # and those that have only been printed or logged
        self._logs: set[str] = set()  # the files to which that goes
        self._holders: dict[int, tuple[Any, dict[Node, None]]] = {}  # connections, streams and the like
        self._settings: dict[int, str] = {}  # the texts that were there before any of them, by their ids

    def note_settings(self, value: Any, depth: int = _DEEPEST) -> None:
        """It comes from outside."""
        current = recording.thread.recording
        if not current or current.demand.written or is_stand_in(value):
            return
        if type(value) is str:
            self._settings[id(value)] = value
        elif depth and not (callable(value) or isinstance(value, ModuleType)):
            holder = value if type(value) in (dict, list, tuple) else trees.attributes(value)
            if len(holder) <= _MOST_SETTINGS:
                for item in holder.values() if isinstance(holder, dict) else holder:
                    self.note_settings(item, depth - 1)

    def watch(self, holder: Any, nodes: Any) -> None:
        self._holders.setdefault(id(holder), (holder, {}))[1].update(dict.fromkeys(nodes))

    def holds(self, value: Any) -> bool:
        return id(value) in self._holders

    def found_in(self, given: Any) -> list[Node]:
        """The nodes whose values a call may find in these."""
        written, found = recording.active().demand.written, list[Node]()
        for leaf in trees.leaves(given) if written or self._holders or self._keys.are_any else ():
            if self.holds(leaf):
                found += self._holders[id(leaf)][1]
            if self._is_data(leaf):
                found += written
            if hasattr(type(leaf), "read"):
                found += self._stored
            if _is_file(leaf):  # one that is named after the variables is a cache
                found += [*self._stored, *active_behind(self._keys.sources(os.fspath(leaf)))]
                found += self._shown if os.path.abspath(leaf) in self._logs else ()
        return found

    def found_by(self, function: Any, given: Any) -> list[Node]:
        """The same, and those that the function may find on its own."""
        package, *parts = module_of(function).split(".")
        is_impure = package == "numpy" and getattr(function, "__name__", "") in namespace.IMPURE
        is_quiet = package in _QUIET and "io" not in parts and not is_impure
        return [*self.found_in(given), *(() if is_quiet else self._stored)]

    def show(self, nodes: list[Node]) -> None:
        """They have been printed or logged."""
        self._shown |= dict.fromkeys(nodes)
        for stream in _streams() if nodes else ():
            self.watch(stream, nodes)
            if isinstance(name := getattr(stream, "name", None), str):
                self._logs.add(os.path.abspath(name))

    def note(self, function: Any, given: Any, result: Any, leaks: list[Node], found: list[Node]) -> None:
        """A call has taken the values of `leaks`, and may have come upon those of `found`."""
        written, instance = recording.active().demand.written, given[0]
        if isinstance(result, str | bytes):
            written |= dict.fromkeys([*leaks, *found])
        has_floats = any(isinstance(leaf, float | np.ndarray | np.floating) for leaf in trees.leaves(result))
        if has_floats or is_stand_in(instance) or builtins.is_pure(function) or function is hash:
            return
        taken = dict.fromkeys([*leaks, *(found if any(map(self._is_data, trees.leaves(given[1:]))) else ())])
        written |= taken
        if not isinstance(result, str | bytes):
            self._stored |= taken
        if taken and not (is_immutable(instance) or isinstance(instance, ModuleType | type)):
            self.watch(instance, taken)

    def _is_data(self, value: Any) -> bool:
        """Bytes, or a text with numbers that the source doesn't spell out."""
        if is_stand_in(value) or id(value) in self._settings:
            return False
        if isinstance(value, str):
            return (bool(NUMBER.search(value)) or self._keys.has_made(value)) and not is_literal(value)
        if isinstance(value, np.ndarray):
            return value.dtype.kind in "SUVT"
        return isinstance(value, bytes | bytearray | memoryview)


def module_of(function: Any) -> str:
    if type(function) is partial:
        return module_of(function.func)
    instance = getattr(function, "__self__", None)
    if type(function) is MethodType or not getattr(function, "__module__", None):
        function = type(function if instance is None else instance)
    return str(function.__module__)


def _streams() -> list[Any]:
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    handlers = [handler for logger in loggers for handler in getattr(logger, "handlers", ())]
    return [sys.stdout, sys.stderr, *(each.stream for each in handlers if getattr(each, "stream", None))]


def _is_file(value: Any) -> bool:
    return not is_stand_in(value) and isinstance(value, str | os.PathLike) and os.path.isfile(value)
