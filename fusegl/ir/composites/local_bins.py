"""Sums into a few bins on a CPU, where atomics are slow: each invocation has its own bins for a chunk."""

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.dtypes import FLOAT32, FLOAT64, INT32
from fusegl.ir.graph import Node
from fusegl.ir.index import axes
from fusegl.ir.primitives.rowwise import Tally, is_within_reach
from fusegl.limits import Limits

# By dtype. llvmpipe takes nearly a millisecond to compile each word of a local array.
MOST_BINS = {INT32: 768, FLOAT32: 512, FLOAT64: 256}
_LEAST_CHUNKS = 16  # that fill the lanes of two cores


def suits(shape: tuple[int, int], dtype: np.dtype, size: int, limits: Limits) -> bool:
    """For values of this shape and dtype, and `size` bins to a row."""
    rows, length = shape
    is_enough = length >= _chunk(size) and rows * length >= _LEAST_CHUNKS * _chunk(size)
    fits = is_within_reach(rows * (length + _chunk(size)) * dtype.itemsize, limits)
    return limits.software and size <= MOST_BINS.get(dtype, 0) and is_enough and fits


def sums(b: Builder, slots: Node, values: Node, size: int) -> Node:
    """For each row of values, a row of bins. The slots have as many rows, or one for all."""
    (rows, length), chunk = values.shape, _chunk(size)
    count = -(-length // chunk)
    padded = b.full((slots.shape[0], count * chunk), -1, INT32)
    padded = b.broadcast_to(b.update(padded, list(map(range, slots.shape)), slots), (rows, count * chunk))
    shape = (rows * count, chunk)
    row, number = divmod(axes(shape)[0], count)
    args = tuple(b.view(each, shape, [row, number * chunk + axes(shape)[1]]) for each in (padded, values))
    width = max(2, -(-size // Tally.STEP)) * Tally.STEP
    tables = b.reshape(b.add(Tally(), args, (rows * count, width), values.dtype), (rows, count, width))
    return b.reduce(
        "add", b.transpose(b.part(tables, [range(rows), range(count), range(size)]), (0, 2, 1)), 0
    )


def _chunk(size: int) -> int:
    """The values that one invocation takes, to repay clearing and storing so many bins."""
    return Tally.STEP * max(size * 2, 256)
