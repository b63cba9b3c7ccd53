"""Layers that take indices."""

import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fusegl.nn._arrays import arrays, counting
from fusegl.trace import known, recording
from fusegl.trace.operands import as_node
from fusegl.trace.tracer import Tracer


def _checked(layer: str, index: Any, extent: int) -> Any:
    """`index` as int32. Unlike in NumPy, a negative one is out of range."""
    if index.size:
        if index.dtype.kind not in "iu":
            raise TypeError(f"{layer} takes integer indices, not {index.dtype}")
        message = f"an index of {layer} is outside range({extent})"
        values = known.fixed_values(as_node(index)) if type(index) is Tracer else index
        if values is None:
            recording.require_between(as_node(index), 0, extent, IndexError, message)
        elif values.min() < 0 or values.max() >= extent:
            raise IndexError(message)
    return index.astype(np.int32)


def embedding(input: Any, weight: Any) -> Any:
    """The rows of `weight` at the indices in `input`."""
    index, weight = arrays(input, weight)
    if weight.ndim != 2:
        raise ValueError(f"embedding takes a weight [entries, features], not {weight.shape}")
    # "clip" spares a second check.
    return np.take(weight, _checked("embedding", index, len(weight)), axis=0, mode="clip")


def one_hot(index: Any, n: int, *, dtype: DTypeLike = np.float32) -> Any:
    """A new last axis of length `n`, with 1 at `index` and 0 elsewhere.

    The default is float32, not torch's int64, with which NumPy would make `one_hot(i, n) @ w` float64.
    """
    (index,), n = arrays(index), operator.index(n)
    if n < 1:
        raise ValueError(f"n, the number of classes, must be at least 1, not {n}")
    return (_checked("one_hot", index, n)[..., None] == counting(n, index)).astype(dtype)
