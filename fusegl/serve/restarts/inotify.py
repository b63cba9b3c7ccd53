"""Which files are read in some folders, even by compiled code. Only Linux tells."""

import ctypes
import logging
import os
import struct
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

_CLOSE_NOWRITE, _OPEN = 0x10, 0x20
_EVENT = struct.Struct("iIII")  # the watch, the mask, a cookie, and the length of the name that follows


class Inotify:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._descriptor = -1
        self._folders: dict[int, str] = {}  # by watch

    def watch(self, folder: str) -> None:
        if self._descriptor < 0:
            self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        watch = self._libc.inotify_add_watch(self._descriptor, os.fsencode(folder), _OPEN | _CLOSE_NOWRITE)
        if watch >= 0:
            self._folders[watch] = folder
        else:
            logging.getLogger("fusegl").warning("inotify can't watch %s for changed weights", folder)

    def read_files(self) -> set[str]:
        """Since it was last asked. One that was opened for writing, such as a log, doesn't count."""
        masks: defaultdict[str, int] = defaultdict(int)
        with suppress(BlockingIOError):
            while self._folders:
                events = os.read(self._descriptor, 1 << 16)
                while events:
                    watch, mask, _, length = _EVENT.unpack_from(events)
                    name = os.fsdecode(events[_EVENT.size : _EVENT.size + length].rstrip(b"\0"))
                    masks[os.path.join(self._folders.get(watch, ""), name)] |= mask
                    events = events[_EVENT.size + length :]
        opened = {path for path, mask in masks.items() if mask & _OPEN}
        closed = {path for path, mask in masks.items() if mask & _CLOSE_NOWRITE}
        return opened & (closed | _mapped()) if opened else opened


def _mapped() -> set[str]:
    """These aren't closed until they are unmapped."""
    lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    return {line.split(maxsplit=5)[-1] for line in lines if " rw-s " not in line}
