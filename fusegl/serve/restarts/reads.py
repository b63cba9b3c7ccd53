"""Watches the files that Python opens while a model loads, by their digests."""

import os
import sys
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.util import source_from_cache
from typing import Any

from fusegl.serve.libraries import is_library
from fusegl.serve.restarts.digests import of_file
from fusegl.serve.restarts.store import Store


class Changed(BaseException):
    """Not an Exception, or a model's code might catch it and go on with a default."""

    def __init__(self, what: str) -> None:
        super().__init__(f"{what} is not as it was when the server first loaded it")


@dataclass(eq=False)
class _Load:
    """One run of a target's or a module's code."""

    is_repeat: bool
    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    changed: str | None = None


class Reads:
    def __init__(self, store: Store) -> None:
        self.loads: list[_Load] = []  # those in progress, the outermost first
        self.written: set[str] = set()  # by the code that has loaded
        self.read: set[str] = set()  # by Python, in the code that has loaded or is loading
        self.named: set[str] = set()  # files that are taken for compiled code's, unless a call opens them
        self._store = store
        self._thread = threading.local()
        sys.addaudithook(self._audit)

    @contextmanager
    def watching(self, what: Hashable) -> Iterator[None]:
        """Raises `Changed` unless the code that it holds finds its files as they were the first time."""
        load = _Load(is_repeat=("read by", what) in self._store)
        for path in self._store["read by", what] if load.is_repeat else ():
            if self._digest(path) != self._store["digest", path]:
                raise self.changed(path)
        loads = self.loads
        loads.append(load)
        try:
            yield
        finally:
            loads.remove(load)
            self.written |= load.written
        if load.changed:  # the code has caught it after all
            raise Changed(load.changed)
        if not load.is_repeat:
            for path in load.written:  # such as a cache, which the next load may read
                self._store["digest", path] = self._digest(path)
            self._store["read by", what] = load.read - load.written

    @contextmanager
    def unwatched(self) -> Iterator[None]:
        self._thread.is_unwatched = True
        try:
            yield
        finally:
            self._thread.is_unwatched = False

    def changed(self, path: str) -> Changed:
        for load in self.loads:
            load.changed = path
        return Changed(path)

    def is_live(self, path: str) -> bool:
        """Whether it is a log, or calls open it, so that it may change."""
        return ("live", path) in self._store

    def _note_live(self, path: str) -> None:
        if not self.is_live(path):
            self._store["live", path] = True

    def stop(self) -> None:
        self.loads, self.named = [], set()

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not (self.loads or self.named) or getattr(self._thread, "is_unwatched", False):
            return
        if self.loads:
            self._while_loading(event, arguments)
        elif event in ("open", "sqlite3.connect") and isinstance(arguments[0], str | bytes | os.PathLike):
            path = _absolute(arguments[0])
            if path in self.named:
                self._note_live(path)

    def _while_loading(self, event: str, arguments: tuple[Any, ...]) -> None:
        match event, arguments:
            case ("os.rename", (_, name, *_)) | ("os.remove", (name, *_)):
                self.loads[-1].written.add(_absolute(name))
            case "open", (name, _, flags) if not isinstance(name, int):
                if flags & os.O_APPEND:
                    self._note_live(_absolute(name))
                if flags & (os.O_WRONLY | os.O_CREAT):
                    self.loads[-1].written.add(_absolute(name))
                else:
                    self._note_read(_source_of(_absolute(name)))
            case "sqlite3.connect", (str() | os.PathLike() as name,) if not os.path.exists(name):
                self.loads[-1].written.add(_absolute(name))
            case ("import", (_, name, *_)) | ("ctypes.dlopen", (name,)) if name:  # compiled code
                self._note_read(_absolute(name))

    def _note_read(self, path: str) -> None:
        load = self.loads[-1]
        self.read.add(path)
        if path in load.read or any(path in each.written for each in self.loads):
            return
        digest = self._digest(path)
        if ("digest", path) in self._store:
            if digest != self._store["digest", path]:
                raise self.changed(path)
        elif digest and load.is_repeat and not is_library(path):  # such as a newer checkpoint
            raise self.changed(path)
        else:
            self._store["digest", path] = digest
        load.read.add(path)

    def _digest(self, path: str) -> bytes | None:
        with self.unwatched():
            return of_file(path)


def _absolute(name: Any) -> str:
    with suppress(OSError):  # the working folder has been deleted
        return os.path.abspath(os.fsdecode(name))
    return os.fsdecode(name)


def _source_of(path: str) -> str:
    """An import reads either a module's source or its bytecode, which comes and goes."""
    with suppress(ValueError):
        return source_from_cache(path)
    return path
