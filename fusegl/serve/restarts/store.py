"""What one worker leaves for the next: values by key, in a file that the server holds open.

The file has no name, so it goes with the server, however that ends. It only grows.
"""

import os
import pickle
import struct
import sys
import tempfile
import threading
from collections.abc import Hashable
from multiprocessing import reduction
from typing import IO, Any

_LENGTH = struct.Struct("<Q")  # before each record; it stays 0 if the worker dies while writing the record


def create() -> IO[bytes]:
    if sys.platform != "win32" and "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK):
        return tempfile.TemporaryFile(dir="/var/tmp")  # /tmp is often memory
    try:
        return tempfile.TemporaryFile()
    except FileNotFoundError:  # a read-only container
        if sys.platform != "linux":
            raise
        return open(os.memfd_create("fusegl"), "r+b")


class Store:
    """The server only passes it on, and one worker at a time uses it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lock = file, threading.RLock()
        self._offsets: dict[Hashable, int] = {}
        self._end = 0

    def __getstate__(self) -> Any:
        if sys.platform == "win32":
            return self._file.name
        return reduction.DupFd(self._file.fileno())

    def __setstate__(self, state: Any) -> None:
        if sys.platform == "win32":
            descriptor = os.open(state, os.O_RDWR | os.O_BINARY | os.O_TEMPORARY)
        else:
            descriptor = state.detach()
        os.set_inheritable(descriptor, False)
        Store.__init__(self, open(descriptor, "r+b"))  # noqa: SIM115
        while length := self._next_length():
            key = pickle.load(self._file)
            self._offsets[key] = self._file.tell()
            self._end += length

    def _next_length(self) -> int:
        self._file.seek(self._end)
        return int.from_bytes(self._file.read(_LENGTH.size), "little")

    def __contains__(self, key: Hashable) -> bool:
        return key in self._offsets

    def __getitem__(self, key: Hashable) -> Any:
        with self._lock:
            self._file.seek(self._offsets[key])
            return pickle.load(self._file)

    def __setitem__(self, key: Hashable, value: Any) -> None:
        with self._lock:
            self._file.truncate(self._end)  # what a failed write has left
            self._file.seek(self._end)
            self._file.write(_LENGTH.pack(0) + pickle.dumps(key))
            offset = self._file.tell()
            pickle.dump(value, self._file, 5)  # which writes arrays straight from their memory
            end = self._file.tell()
            self._file.seek(self._end)
            self._file.write(_LENGTH.pack(end - self._end))
            self._file.flush()
            self._offsets[key], self._end = offset, end
