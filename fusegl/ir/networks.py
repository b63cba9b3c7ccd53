"""Sorting networks, as the pairs of positions to put in order, one after another."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import TypeVar

T = TypeVar("T")
Network = Iterator[tuple[int, int]]


def sorting(length: int) -> Network:
    """Batcher's odd-even merge sort, for any length."""
    for level in range((length - 1).bit_length()):
        run = 1 << level
        for distance in (run >> halvings for halvings in range(level + 1)):
            for start in range(distance % run, length - distance, 2 * distance):
                for low in range(start, min(start + distance, length - distance)):
                    if low // (2 * run) == (low + distance) // (2 * run):
                        yield low, low + distance


def bitonic_merging(length: int) -> Network:
    """It sorts what rises and then falls. The length is a power of two."""
    for halvings in range(1, length.bit_length()):
        distance = length >> halvings
        yield from ((low, low + distance) for low in range(length) if not low & distance)


def merged(first: list[T], second: list[T], in_order: Callable[[T, T], tuple[T, T]]) -> list[T]:
    """Batcher's odd-even merge of two sorted runs, of any lengths."""
    if not first or not second:
        return first + second
    if len(first) == len(second) == 1:
        return list(in_order(first[0], second[0]))
    least, *evens = merged(first[::2], second[::2], in_order)
    odds = merged(first[1::2], second[1::2], in_order)
    pairs = [in_order(*pair) for pair in zip(odds, evens, strict=False)]
    return [least, *chain.from_iterable(pairs), *odds[len(pairs) :], *evens[len(pairs) :]]
