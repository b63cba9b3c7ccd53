"""The files beside and below those that a model names, such as ONNX external data or a checkpoint's shards.

The first worker notes them all. Most are no part of the model, so the next compares only those that it reads.
"""

import os
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from fusegl.serve.libraries import is_library
from fusegl.serve.restarts import digests, named_files
from fusegl.serve.restarts.inotify import Inotify
from fusegl.serve.restarts.store import Store

_MOST_ENTRIES = 5000  # under one folder
_MOST_DIGESTED = 256 << 20  # bytes under one folder


class _State(NamedTuple):
    stamp: tuple[int, ...]
    digest: bytes | None


class NearbyFiles:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._first: dict[str, dict[str, _State]] = store["nearby"] if "nearby" in store else {}  # noqa: SIM401
        self._watched: dict[str, list[tuple[str, _State | None]]] = {}  # by real path
        if not self._first:
            return
        self._inotify = Inotify()
        for folder, states in self._first.items():
            for path in {*states, *_files_under(folder)}:
                self._watched.setdefault(os.path.realpath(path), []).append((path, states.get(path)))
        for folder in filter(os.path.isdir, set(map(os.path.dirname, self._watched))):
            self._inotify.watch(folder)

    def note(self, folders: set[str]) -> None:
        if sys.platform == "linux" and (new := folders - self._first.keys()):
            self._first |= {folder: dict(_states(folder)) for folder in new}
            self._store["nearby"] = self._first

    def changed(self) -> list[str]:
        """Of those that were read since it was last asked, the ones that differ or are new."""
        if not self._watched:
            return []
        read = [each for real in self._inotify.read_files() for each in self._watched.get(real, ())]
        changed = [path for path, first in read if _differs(path, first) and not self._is_as_named(path)]
        self._inotify.read_files()  # the digests have opened them again
        return sorted(changed)

    def _is_as_named(self, path: str) -> bool:
        """A file that a model names has a digest at any size, or may be edited as it is held open."""
        if ("named", path) not in self._store or not os.path.isfile(path):
            return False
        first: named_files.State = self._store["named", path]
        return first.matches(named_files.State(os.stat(path).st_ino, first.digest and digests.of_file(path)))


def _files_under(folder: str) -> list[str]:
    return [path for path in islice(_entries(folder), _MOST_ENTRIES) if os.path.isfile(path)]


def _entries(root: str) -> Iterator[str]:
    """The nearest first."""
    folders = deque([root])
    while folders:
        with suppress(OSError):
            folder = folders.popleft()
            for name in sorted(os.listdir(folder)):
                if not name.startswith((".", "__pycache__")) and not name.endswith((".py", ".log")):
                    yield (path := os.path.join(folder, name))
                    if os.path.isdir(path) and not is_library(path + os.sep):
                        folders.append(path)


def _states(folder: str) -> Iterator[tuple[str, _State]]:
    room = _MOST_DIGESTED
    for path in _files_under(folder):
        with suppress(OSError):
            stamp, digest = _stamp(path), None
            if (size := os.path.getsize(path)) <= room:
                room -= size
                digest = digests.of_file(path)
            yield path, _State(stamp, digest)


def _stamp(path: str) -> tuple[int, ...]:
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_ctime_ns


def _differs(path: str, first: _State | None) -> bool:
    if first is None:
        return True
    with suppress(OSError):
        if _stamp(path) == first.stamp:
            return False
    return not first.digest or first.digest != digests.of_file(path)
