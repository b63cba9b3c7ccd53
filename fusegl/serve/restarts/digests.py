"""Digests of files, arrays and plain data. None of them copies much at a time."""

import hashlib
import os
import pickle
from collections.abc import Collection
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

_NOT_FILES = "/proc/", "/sys/", "/dev/"
_CHUNK = 1 << 16  # elements


def of_file(path: str) -> bytes | None:
    is_special = path.startswith(_NOT_FILES) and not path.startswith("/dev/shm/")
    if is_special or not os.path.isfile(path):
        return None
    with suppress(OSError), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
    return None


def of_array(array: np.ndarray) -> bytes:
    """Of its values, which may not be objects. Padding is left out, as it holds whatever was there."""
    digest = hashlib.sha256(repr((array.dtype, array.shape)).encode())
    if array.dtype.names:
        for name in array.dtype.names:
            digest.update(of_array(array[name]))
        return digest.digest()
    dtype = {"g": np.dtype(float), "G": np.dtype(complex)}.get(array.dtype.char, array.dtype)
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    with np.errstate(all="ignore"):
        for chunk in np.nditer(array, flags, None, [dtype], "C", "same_kind", buffersize=_CHUNK):
            digest.update(np.asarray(chunk).tobytes())
    return digest.digest()


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> NoReturn:
        """Pickle asks this about all but the built-in numbers, strings and containers."""
        raise TypeError


def of_plain(container: Collection[Any]) -> bytes | None:
    """None unless it holds only built-in numbers, strings and containers of those."""
    digest = hashlib.sha256()
    pickler = _PlainPickler(SimpleNamespace(write=digest.update), 5)
    pickler.fast = True  # so that it doesn't matter which equal values are one object
    try:
        if isinstance(container, dict):
            pickler.dump([(key, container[key]) for key in sorted(container)])
        elif isinstance(container, set | frozenset):
            pickler.dump(sorted(container))
        else:
            pickler.dump(list(container))
    except (TypeError, ValueError, RecursionError):
        return None
    return digest.digest()
