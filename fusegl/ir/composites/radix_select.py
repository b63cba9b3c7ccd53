"""Finds the records of some ranks without sorting, a few bits at a time.

Each pass counts the values of the next digit, among the records that start as a wanted one does.
"""

from collections.abc import Sequence
from functools import reduce

from fusegl.ir.builder import Builder
from fusegl.ir.composites import local_bins
from fusegl.ir.composites.bins import Bins
from fusegl.ir.composites.duplicates import only
from fusegl.ir.composites.keys import sign_flipped
from fusegl.ir.dtypes import INT32
from fusegl.ir.graph import Node
from fusegl.ir.index import axes
from fusegl.ir.shape import Shape
from fusegl.limits import Limits

_NEEDED = "a pass of a selection needs it"
_MOST_RANKS = 12
_LONG = 1 << 14  # a shorter row is sorted in about as many passes
_MUCH = 1 << 17  # and with fewer elements in all, a sort's fewer kernels win


def pays(shape: Shape, ranks: int, limits: Limits) -> bool:
    """Whether it beats sorting the rows of a matrix."""
    rows, length = shape
    if limits.fragment or ranks > _MOST_RANKS or length < _LONG or rows * length < _MUCH:
        return False
    if not limits.software:
        return True
    return local_bins.suits((rows, length), INT32, ranks << _digit_bits(ranks, limits), limits)


def select(b: Builder, words: Sequence[Node], ranks: Node, limits: Limits) -> list[Node]:
    """The words of each row's records at the ranks in that row of `ranks`."""
    bits = _digit_bits(ranks.shape[1], limits)
    unsigned = [sign_flipped(b, word) for word in words]  # so that digits compare as words do
    found: list[Node] = []
    for word in unsigned:
        prefix = b.full(ranks.shape, 0, INT32)
        for unknown in range(32, 0, -bits):
            # Even for the first pass, so that it has the others' shaders.
            prefix, ranks = b.materialize(prefix, _NEEDED), b.materialize(ranks, _NEEDED)
            shift = b.parameter(max(0, unknown - bits))
            mask = b.parameter(-(1 << unknown) if unknown < 32 else 0)
            starts, wanted = [*unsigned[: len(found)], b.apply("bitwise_and", word, mask)], [*found, prefix]
            digits = b.apply("bitwise_and", b.apply("right_shift", word, shift), b.integer(2**bits - 1))
            digit, ranks = _pick(b, _counts(b, starts, wanted, digits, 2**bits, limits), ranks)
            prefix = b.apply("bitwise_or", prefix, b.apply("left_shift", digit, shift))
        found.append(b.materialize(prefix, _NEEDED))
    return [sign_flipped(b, word) for word in found]


def _digit_bits(ranks: int, limits: Limits) -> int:
    most = local_bins.MOST_BINS[INT32] // ranks if limits.software else 256
    return min(8, most.bit_length() - 1)


def _counts(
    b: Builder, starts: Sequence[Node], wanted: Sequence[Node], digits: Node, radix: int, limits: Limits
) -> Node:
    """For each wanted record, how often each digit comes after the same start.

    Those that start alike share the first one's bins, so that a record is counted only once.
    """
    (rows, length), count = digits.shape, wanted[0].shape[1]
    size = count * radix
    slots = b.apply("add", b.apply("multiply", _first_match(b, starts, wanted), b.integer(radix)), digits)
    if limits.software:
        counts = local_bins.sums(b, slots, b.full(slots.shape, 1, INT32), size)
    else:
        flat = b.apply("add", b.index(slots.shape, axes(slots.shape)[0] * size), slots)
        flat = b.reshape(only(b, b.compare("less", slots, b.integer(size)), flat), (rows * length,))
        counts = Bins(b, flat, rows * size, limits).sums(b.full(flat.shape, 1, INT32))
    shape, owners = (rows, count, radix), b.reshape(_first_match(b, wanted, wanted), (rows, count, 1))
    row, _, digit = (b.index(shape, axis) for axis in axes(shape))
    return b.materialize(
        b.gather(b.reshape(counts, shape), [row, owners, digit]), "each later digit needs it"
    )


def _first_match(b: Builder, records: Sequence[Node], wanted: Sequence[Node]) -> Node:
    """For each record, the first of its row's wanted ones that it equals; else their number."""
    rows, count = wanted[0].shape
    first = b.integer(count)
    for number in reversed(range(count)):
        column = (b.part(each, [range(rows), range(number, number + 1)]) for each in wanted)
        equal = (b.compare("equal", *pair) for pair in zip(records, column, strict=True))
        matches = reduce(lambda x, y: b.apply("bitwise_and", x, y), equal)
        first = b.apply("where", matches, b.integer(number), first)
    return first


def _pick(b: Builder, counts: Node, ranks: Node) -> tuple[Node, Node]:
    """The digit at each rank, and the rank among the records that have this digit."""
    *outer, radix = counts.shape
    pairs = (*outer, radix, radix)
    *own, digit, other = axes(pairs)
    is_earlier = b.compare("less_equal", b.index(pairs, other), b.index(pairs, digit))
    earlier = b.apply("where", is_earlier, b.view(counts, pairs, [*own, other]), b.integer(0))
    ends = b.materialize(b.reduce("add", earlier, 0), "a selection goes through it twice")
    is_passed = b.compare("less_equal", ends, b.reshape(ranks, (*outer, 1)))
    passed = b.reduce("maximum", b.apply("where", is_passed, ends, b.integer(0)), 0)
    return b.reduce("add", b.cast(is_passed, INT32), 0), b.apply("subtract", ranks, passed)
