"""Primitives that have a kernel to themselves, in which one invocation computes each row of a matrix.

A *record* is a few int32 words in a row. Records are ordered by their first words, then by the next.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusegl.ir.dtypes import FLOAT32, FLOAT64, INT32
from fusegl.ir.primitives.base import Primitive, Typed, same_type
from fusegl.ir.shape import Shape
from fusegl.limits import SLACK, TEXEL, Limits


class Rowwise(Primitive):
    """Only compute shaders have these. `codegen/rowwise/` writes their statements."""

    is_foldable = is_loop_local = False

    @property
    def table_count(self) -> int:
        return 1

    def tile(self, row: int) -> int:
        """How many of a row's elements are computed at a time."""
        return row


def is_within_reach(nbytes: int, limits: Limits) -> bool:
    """Whether a shader can read anywhere in so large an argument."""
    reach = max(limits.texels * TEXEL, 0 if limits.texture_reads else limits.block_bytes)
    return nbytes + SLACK <= min(reach, limits.array_bytes)


@dataclass(frozen=True)
class SortBlocks(Rowwise):
    """Each row is a few records, which it sorts."""

    words: int  # of a record
    kind = "sort_blocks"

    @property
    def cost(self) -> int:
        return 20

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        (records,) = args
        is_matrix = len(result.shape) == 2 and result.shape[1] % self.words == 0
        return is_matrix and same_type(records, result) and result.dtype == INT32

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        records = args[0].reshape(-1, self.words)
        return _sorted_within(records, np.arange(len(records)) // (shape[1] // self.words)).reshape(shape)


@dataclass(frozen=True)
class MergeRuns(Rowwise):
    """Merges sorted runs of records in twos. Its arguments are a vector of words, and the length of a run.

    The runs start afresh in each list. The result has the same words, in rows of several blocks.
    """

    words: int  # of a record
    length: int  # of a list, in records
    block: int  # the records that are merged at a time: a power of two that divides lists and runs
    kind = "merge_runs"

    @property
    def cost(self) -> int:
        return 30

    def tile(self, row: int) -> int:
        return self.block * self.words

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        (records, run), (rows, row) = args, result.shape
        blocks, rest = divmod(row, self.block * self.words)
        fit = (records.shape, run.shape) == ((rows * row,), ()) and blocks > 1 and not rest
        return fit and self.length % self.block == 0 and records.dtype == run.dtype == result.dtype == INT32

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        records = args[0].reshape(-1, self.words)
        positions = np.arange(len(records))
        return _sorted_within(records, positions - positions % self.length % (2 * args[1])).reshape(shape)


@dataclass(frozen=True)
class Tally(Rowwise):
    """Its arguments are slots and values. Each row has the sums of its values, by their slots.

    Slots out of range are left out. All rows are multiples of `STEP` long, and longer than that.
    """

    STEP = 4
    kind = "tally"

    @property
    def cost(self) -> int:
        return 100

    @property
    def table_count(self) -> int:
        return 2

    def tile(self, row: int) -> int:
        return self.STEP

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        (slots, values), (rows, size) = args, result.shape
        fit = slots.shape == values.shape == (rows, slots.shape[1]) and slots.dtype == INT32
        has_steps = all(row > self.STEP and row % self.STEP == 0 for row in (size, slots.shape[1]))
        return fit and has_steps and values.dtype == result.dtype in (INT32, FLOAT32, FLOAT64)

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        slots, values = args
        sums, inside = np.zeros(shape, values.dtype), (slots >= 0) & (slots < shape[1])
        np.add.at(sums, (np.nonzero(inside)[0], slots[inside]), values[inside])
        return sums


def _sorted_within(records: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return records[np.lexsort((*records.T[::-1], groups))]
