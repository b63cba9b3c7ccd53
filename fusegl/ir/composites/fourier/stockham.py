"""Stockham's FFT, which needs no reordering: a kernel for each factor of the length.

After each stage the axis is a matrix. Its column `j` is the transform of the elements `j::columns`, so there
is one row at first, and one column in the end. A stage of radix `r` combines `r` columns into one.
"""

import math
from collections.abc import Callable
from functools import reduce
from operator import add

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.composites.fourier.butterflies import butterfly, prime_factors
from fusegl.ir.composites.fourier.pair import Pair, replaced, roots, table
from fusegl.ir.graph import Node
from fusegl.ir.index import Index, axes
from fusegl.ir.primitives import Butterflies
from fusegl.limits import SLACK, Limits, Workaround

LARGEST_PRIME = 13  # a butterfly's code grows as the square
# The largest radices into which smaller factors are merged. On llvmpipe a stage takes as long as a copy,
# whatever its radix; but a GPU has only so many registers, and SwiftShader compiles slowly.
_ON_LLVMPIPE, _BUTTERFLY, _SUM = 32, 16, 4

Finish = Callable[[Pair], Pair]


def stockham(b: Builder, pairs: Node, axis: int, finish: Finish, limits: Limits) -> Node:
    """The forward transform. The last stage passes each result through `finish`."""
    can_join = not limits.fragment and pairs.nbytes + SLACK <= limits.block_bytes
    stage = _by_butterflies if can_join else _by_sums
    largest = _ON_LLVMPIPE if limits.software and not limits.needs(Workaround.OPAQUE) else _BUTTERFLY
    *earlier, last = radices(pairs.shape[axis], largest if can_join else _SUM)
    rows = 1
    for radix in earlier:
        pairs = stage(b, pairs, axis, rows, radix, lambda result: result)
        pairs = pairs if can_join else b.materialize(pairs, "the next stage of a Fourier transform reads it")
        rows *= radix
    return stage(b, pairs, axis, rows, last, finish)


def radices(length: int, largest: int = _ON_LLVMPIPE) -> list[int]:
    """Few and even in size. Odd ones come first, so that the rows stay whole texels for long."""
    factors = prime_factors(length)
    count = 1
    while True:
        stages = [1] * count
        for factor in reversed(factors):
            stages[stages.index(min(stages))] *= factor
        if all(radix <= largest or radix in factors for radix in stages):
            return sorted(stages, key=lambda radix: (math.gcd(radix, 4), radix))
        count += 1


def _by_butterflies(b: Builder, pairs: Node, axis: int, rows: int, radix: int, finish: Finish) -> Node:
    """An invocation reads `radix` numbers, and stores as many."""
    columns = pairs.shape[axis] // (rows * radix)
    shape = replaced(pairs.shape[:-1], axis, rows, columns)
    *before, row, column = axes(shape)[: axis + 2]
    after = axes(shape)[axis + 2 :]
    terms = [
        Pair.at(b, pairs, shape, [*before, (row * radix + part) * columns + column, *after])
        for part in range(radix)
    ]
    if rows > 1:
        powers = np.outer(np.arange(1, radix), np.arange(rows))
        twiddles = table(b, roots(powers, rows * radix, pairs.dtype), pairs.dtype)
        for part in range(1, radix):
            terms[part] *= Pair.at(b, twiddles, shape, [Index(part - 1), row])
    planes = tuple(finish(result).stacked() for result in butterfly(terms))
    return b.add(Butterflies(axis, len(b.graph.nodes)), planes, pairs.shape, pairs.dtype)


def _by_sums(b: Builder, pairs: Node, axis: int, rows: int, radix: int, finish: Finish) -> Node:
    """Each result is computed by itself, as a pixel can store nothing but its own."""
    shape = pairs.shape[:-1]
    columns = shape[axis] // (rows * radix)
    frequency, column = divmod(axes(shape)[axis], columns)
    first = frequency % rows * radix * columns + column
    terms = [
        Pair.at(b, pairs, shape, replaced(axes(shape), axis, first + part * columns)) for part in range(radix)
    ]
    if radix > 1:
        twiddles = table(b, roots(np.arange(rows * radix), rows * radix, pairs.dtype), pairs.dtype)
        for part in range(1, radix):
            terms[part] *= Pair.at(b, twiddles, shape, [frequency * part % (rows * radix)])
    return finish(reduce(add, terms)).stacked()
