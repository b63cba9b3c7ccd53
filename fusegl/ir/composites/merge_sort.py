"""The sort of compute shaders: a network sorts short blocks, and then each kernel merges runs in twos."""

import math
from collections.abc import Sequence

from fusegl.ir.builder import Builder
from fusegl.ir.dtypes import INT32
from fusegl.ir.graph import Node
from fusegl.ir.index import axes, flatten
from fusegl.ir.ops import identity
from fusegl.ir.primitives.rowwise import MergeRuns, SortBlocks, is_within_reach
from fusegl.ir.shape import Shape
from fusegl.limits import Limits

_BLOCK = 16  # records that are merged at a time
_MOST_STEPS = 64  # blocks that follow one binary search
_INVOCATIONS = {True: 256, False: 1 << 16}  # that keep a software renderer busy, and a GPU


def fits(shape: Shape, words: int, limits: Limits) -> bool:
    """Whether a shader can reach all the records at once."""
    count = math.prod(shape[:-1]) * _rounded_up(shape[-1], _first_run(words))
    return is_within_reach((count + _BLOCK * _MOST_STEPS) * words * INT32.itemsize, limits)


def merge_sort(b: Builder, words: Sequence[Node], limits: Limits) -> list[Node]:
    """Sorts, along the last axis, the records that these arrays hold one word each of."""
    shape, size = words[0].shape, len(words)
    lists = words[0].size // shape[-1]
    first = _first_run(size)
    length, steps = _rounded_up(shape[-1], first), words[0].size // (_BLOCK * _INVOCATIONS[limits.software])
    stretch = _rounded_up(_BLOCK * min(max(2, steps), _MOST_STEPS), first)
    count = _rounded_up(lists * length, stretch)

    padded = b.stack([_padded(b, word, length, count) for word in words])
    blocks = b.reshape(padded, (count // first, first * size))
    records, run = b.add(SortBlocks(size), (blocks,), blocks.shape, INT32), first
    while run < length:
        args = b.reshape(records, (count * size,)), b.parameter(run)
        records = b.add(MergeRuns(size, length, _BLOCK), args, (count // stretch, stretch * size), INT32)
        run *= 2
    position = flatten(axes(shape), (*shape[:-1], length))
    return [b.view(b.reshape(records, (count * size,)), shape, [position * size + i]) for i in range(size)]


def _first_run(words: int) -> int:
    """A longer network would be slow to compile."""
    return 2 * _BLOCK if words == 1 else _BLOCK


def _padded(b: Builder, word: Node, length: int, count: int) -> Node:
    """As a vector of `count`, in which each list has been filled up to `length` with the largest word."""
    own = word.shape[-1]
    lists = b.reshape(word, (word.size // own, own))
    filled = b.full((-(-count // length), length), identity("minimum", INT32), INT32)
    filled = b.update(filled, list(map(range, lists.shape)), lists)
    return b.part(b.reshape(filled, (filled.size,)), [range(count)])


def _rounded_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
