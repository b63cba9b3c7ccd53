"""Keeps the user's source, and compares all else that a new worker loads with what the first one did."""

import linecache
import os
import sys
from collections import ChainMap
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import decode_source, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from fusegl.serve.libraries import is_library
from fusegl.serve.restarts import named_files, zeroed
from fusegl.serve.restarts.fingerprint import Fingerprint, Namespace, has_no_weights
from fusegl.serve.restarts.nearby_files import NearbyFiles
from fusegl.serve.restarts.reads import Changed, Reads
from fusegl.serve.restarts.store import Store


class Originals:
    """In a worker. It watches the process's imports and files from then on."""

    def __init__(self, store: Store) -> None:
        self._store, self._reads = store, Reads(store)
        self._nearby = NearbyFiles(store)
        self._sources: dict[str, bytes] = {}  # by path
        self._names: set[str] = set()  # that the models' code spells
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._stop)

    def _stop(self) -> None:
        """In a process that a model has forked, which would write over the worker's records."""
        self._reads.stop()
        with suppress(ValueError):
            sys.meta_path.remove(self)

    def source(self, name: str) -> tuple[Path, bytes]:
        """Where the file was and what it held, when it was first asked for."""
        if ("source", name) not in self._store:
            with self._reads.unwatched():
                path = Path(name).resolve()
                self._store["source", name] = path, path.read_bytes()
        path, source = self._store["source", name]
        self._sources[str(path)] = source
        with suppress(SyntaxError, UnicodeError):  # the compiler will say so
            # Errors and reports quote from here.
            linecache.cache[str(path)] = len(source), None, decode_source(source).splitlines(True), str(path)
        return path, source

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        """The import system asks this before it searches `sys.path`."""
        if ("module", name) not in self._store:
            spec = PathFinder.find_spec(name, path)
            if not spec or not _is_users(spec):
                return None
            if spec.origin and self._reads.loads and self._reads.loads[-1].is_repeat:
                raise self._reads.changed(spec.origin)
            self._store["module", name] = spec.origin, list(spec.submodule_search_locations or ())
        origin, folders = self._store["module", name]
        if origin:
            loader = _Loader(name, origin, self)
            return spec_from_file_location(name, origin, loader=loader)
        if PathFinder.find_spec(name, path):
            return None
        spec = ModuleSpec(name, None)  # a namespace package whose folders have gone
        spec.submodule_search_locations = folders
        return spec

    @contextmanager
    def loading(self, what: Hashable) -> Iterator[None]:
        """Raises `Changed` unless the code that it holds finds its files as they were the first time."""
        self._check_nearby()  # for the load that this one is part of
        with zeroed.arrays(), self._reads.watching(what):
            yield
            self._check_nearby()

    def _check_nearby(self) -> None:
        with self._reads.unwatched():
            changed = self._nearby.changed()
        for path in changed if self._reads.loads else ():
            if path not in self._reads.read and not self._reads.is_live(path):
                raise self._reads.changed(path)

    def check_function(self, name: str, function: Any) -> None:
        """Raises `Changed` unless it reaches the same data as the first time."""
        package = str(getattr(function, "__module__", None)).partition(".")[0]

        def is_own(namespace: Namespace) -> bool:
            module, file = str(namespace.get("__name__")), namespace.get("__file__")
            if file and not is_library(file):
                return True
            return not has_no_weights(module) and (not file or module.partition(".")[0] == package)

        self._check(name, function, Fingerprint(is_own))

    def check_module(self, module: ModuleType) -> None:
        """The same, for one that a call imports. What other modules share with it, calls may have changed."""
        if self._reads.loads:
            return
        own = vars(module)
        others = [each for each in list(sys.modules.values()) if self._is_kept(each) and each is not module]
        shared = [value for each in others for value in (each, *vars(each).values()) if value is not module]
        self._check(module.__name__, module, Fingerprint(lambda each: each is own, self._names, shared))

    def _is_kept(self, module: Any) -> bool:
        return type(module) is ModuleType and vars(module).get("__file__") in self._sources

    def _check(self, name: str, value: Any, found: Fingerprint) -> None:
        with self._reads.unwatched():
            found.take(name, value)
            files = named_files.states(found, self._sources, self._reads.written)
            self._nearby.note(named_files.folders_of(found, self._sources))
        self._names |= found.names
        self._reads.named.update(*files.values())
        key = "fingerprint", name, isinstance(value, ModuleType)
        if key not in self._store:
            self._store[key] = found.digests, files
            for path, state in ChainMap(*files.values()).items():
                self._store["named", path] = state
            return
        first_digests, first_files = self._store[key]
        # A place that only one has holds something incidental, or else its holder differs too.
        for place, digest in found.digests.items():
            if digest != first_digests.get(place, digest):
                raise Changed(place)
        for place in files.keys() & first_files.keys():
            for path, state in files[place].items():
                if not self._reads.is_live(path) and not any(map(state.matches, first_files[place].values())):
                    raise Changed(path)


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, originals: Originals) -> None:
        super().__init__(name, path)
        self._originals = originals

    def get_code(self, fullname: str | None) -> CodeType:
        path, source = self._originals.source(self.path)
        return compile(source, path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        # On its own, as several models may import it.
        with self._originals.loading(("module", self.name)):
            super().exec_module(module)
        self._originals.check_module(module)


def _is_users(spec: ModuleSpec) -> bool:
    if spec.origin is None:
        return not any(map(is_library, spec.submodule_search_locations or ()))
    return type(spec.loader) is SourceFileLoader and not is_library(spec.origin)
