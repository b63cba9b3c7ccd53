"""The files that a model names. Compiled code opens files unseen, so they stand for what it hides."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

from fusegl.serve.restarts import digests, spelling
from fusegl.serve.restarts.fingerprint import Fingerprint

_LONGEST_PATH = 4096
_NOTE = 4096  # bytes; a smaller file that the load itself writes is taken for a pid file or the like


class State(NamedTuple):
    inode: int
    digest: bytes | None  # none if it is held open: a worker sees the edits to that, but not a replacement

    def matches(self, other: "State") -> bool:
        if self.digest and other.digest:
            return self.digest == other.digest
        return self.inode == other.inode


def states(found: Fingerprint, sources: dict[str, bytes], written: set[str]) -> dict[str, dict[str, State]]:
    """By the place of a text: the files that it names, alone or in a folder that another names."""
    texts = dict(_texts(found, sources)) if found.is_sealed else {}
    folders = set(filter(os.path.isdir, texts.values()))
    named = {place: _files(text, folders) for place, text in (texts | found.databases).items()}
    held = set(found.databases.values())
    if sys.platform == "linux":
        held.update(map(os.path.realpath, Path("/proc/self/fd").glob("*")))
    state_of = {}
    for path in set().union(*named.values()):
        status = os.stat(path)
        if path in written and status.st_size < _NOTE:
            continue
        is_held = os.path.realpath(path) in held and path not in written
        state_of[path] = State(status.st_ino, None if is_held else digests.of_file(path))
    return {
        place: {path: state_of[path] for path in paths & state_of.keys()}
        for place, paths in named.items()
        if paths & state_of.keys()
    }


def folders_of(found: Fingerprint, sources: dict[str, bytes]) -> set[str]:
    """Those that it names, and those of the files that it names."""
    texts = {text for _, text in _texts(found, sources)} if found.is_sealed else set()
    bases = set(filter(os.path.isdir, texts))
    # Such texts as "/" and "." are mostly separators.
    paths = {path for text in texts if text.strip("./") for path in _paths(text, bases)}
    named = {os.path.dirname(path) if os.path.isfile(path) else path for path in paths}
    return set(filter(os.path.isdir, named))


def _files(text: str, folders: set[str]) -> set[str]:
    return set(filter(os.path.isfile, _paths(text, folders)))


def _paths(text: str, folders: set[str]) -> set[str]:
    if len(text) > _LONGEST_PATH or text.endswith((".py", ".log")):
        return set()
    names = [text, *(os.path.join(folder, text.lstrip("/")) for folder in folders)]
    return {os.path.abspath(name) for name in names if os.path.exists(name)}


def _texts(found: Fingerprint, sources: dict[str, bytes]) -> Iterator[tuple[str, str]]:
    yield from found.texts.items()
    for namespace in found.namespaces.values():
        module, file = namespace.get("__name__"), namespace.get("__file__") or ""
        yield f"{module}'s folder", os.path.dirname(file)
        for name, value in list(namespace.items()):
            if issubclass(type(value), str | PurePath):
                yield f"{module}.{name}", str(value)
        if source := sources.get(os.path.realpath(file)):
            for text in spelling.texts_in(compile(source, file, "exec", dont_inherit=True)):
                yield f"{module}'s {text!r}", text
