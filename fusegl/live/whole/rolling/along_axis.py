"""`np.apply_along_axis`, which is a Python loop in NumPy too."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fusegl.live.whole.rolling import sources
from fusegl.live.whole.rolling.iterations import Iterations
from fusegl.trace import either, recording, rows
from fusegl.trace.functions.creation import asarray
from fusegl.trace.registry import implements


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    axis = normalize_axis_index(axis, arr.ndim)
    vectors = np.moveaxis(arr, axis, -1)
    if 0 in vectors.shape[:-1]:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    results: list[Any] = []

    def record(vector: Any) -> None:
        results.append(asarray(either.settled(func1d(vector, *args, **kwargs))).copy())

    _for_each(vectors, record)
    first = next(rows.from_the_end(rows.reversed_items(results)))
    stacked = rows.stacked(results).astype(first.dtype).reshape(vectors.shape[:-1] + first.shape)
    return np.moveaxis(stacked, range(arr.ndim - 1, stacked.ndim), range(axis, axis + first.ndim))


def _for_each(array: Any, function: Any) -> None:
    source = sources.of(array)
    if not source or array.ndim == 1:
        function(array)
        return
    site = recording.user_line(), array.ndim
    for row in Iterations(site, list(function.__closure__), []).over(source):
        _for_each(row, function)
