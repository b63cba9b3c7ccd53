"""Constant arrays. Equal ones are one object, so a function's plans don't each hold a copy of its weights."""

import hashlib
from collections.abc import Hashable
from weakref import WeakValueDictionary

import numpy as np

_known: WeakValueDictionary[Hashable, np.ndarray] = WeakValueDictionary()


def snapshot(array: np.ndarray) -> np.ndarray:
    """The array as it is now, read-only."""
    copy = np.array(array, order="C")
    copy.flags.writeable = False
    return _known.setdefault((copy.shape, copy.dtype, hashlib.sha256(copy.data).digest()), copy)
