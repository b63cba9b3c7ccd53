"""Sorting networks, as the pairs of positions to put in order, one after another."""

from collections.abc import Iterator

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
