"""Conversions between flat positions and coordinates."""

import math
from typing import Any

import numpy as np

from fusegl.ir.dtypes import INT64
from fusegl.ir.spec import as_shape
from fusegl.trace.functions.taking import RAISE, WRAP
from fusegl.trace.operands import as_array, as_node
from fusegl.trace.recording import require_none
from fusegl.trace.registry import implements


def _integers(value: Any) -> Any:
    return as_array(value).astype(INT64, casting="same_kind")


def _steps(shape: tuple[int, ...], order: str) -> list[int]:
    if order not in ("C", "F"):
        raise ValueError("only 'C' or 'F' order is permitted")
    return [math.prod(shape[axis + 1 :] if order == "C" else shape[:axis]) for axis in range(len(shape))]


# Their `order` is that of the indices. It says nothing of the results in memory.
@implements(np.unravel_index, own_layout=True)
def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Any, ...]:
    flat, shape = _integers(indices), as_shape(shape)
    size = math.prod(shape)
    require_none(as_node((flat < 0) | (flat >= size)), ValueError, f"index is out of bounds for size {size}")
    return tuple(flat // step % extent for step, extent in zip(_steps(shape, order), shape, strict=True))


@implements(np.ravel_multi_index, own_layout=True)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Any:
    shape, total = as_shape(dims), 0
    np.ravel_multi_index([0] * len(multi_index), shape, mode)
    modes = [mode] * len(shape) if np.ndim(mode) == 0 else mode
    for coord, extent, step, how in zip(
        map(_integers, multi_index), shape, _steps(shape, order), modes, strict=True
    ):
        if how in RAISE:
            require_none(
                as_node((coord < 0) | (coord >= extent)), ValueError, "invalid entry in coordinates array"
            )
        total = total + step * (coord % extent if how in WRAP else np.clip(coord, 0, extent - 1))
    return total
