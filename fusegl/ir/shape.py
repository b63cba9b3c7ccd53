"""Extents and shapes."""

from itertools import zip_longest
from typing import Self

Extent = int  # the length of an axis, which may be `Bounded`
Shape = tuple[Extent, ...]


class Bounded(int):
    """An extent that each call gives, up to this bound. The rest of the axis is padding, with any contents.

    Code that takes it for a plain int is right too: it only does the padding's work as well.
    """

    number: int  # the position of the true length among the call's numbers

    def __new__(cls, bound: int, number: int) -> Self:
        extent = super().__new__(cls, bound)
        extent.number = number
        return extent


def has_padding(shape: Shape) -> bool:
    return Bounded in map(type, shape)


def is_packed(shape: Shape) -> bool:
    """Whether all of its padding comes after all of its elements."""
    return not has_padding(tuple(extent for extent in shape if extent != 1)[1:])


def broadcasts_to(shape: Shape, whole: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(whole), strict=False)
    return len(shape) <= len(whole) and all(own in (1, extent) for own, extent in pairs)


def broadcast_shape(*shapes: Shape) -> Shape:
    result: Shape = ()
    for shape in shapes:
        if not result or not shape or shape == result:
            result = result or shape
            continue
        pairs = list(zip_longest(reversed(shape), reversed(result), fillvalue=1))[::-1]
        if any(a != b and 1 not in (a, b) for a, b in pairs):
            listed = " ".join(str(each).replace(" ", "") for each in shapes)
            raise ValueError(f"operands could not be broadcast together with shapes {listed}")
        result = tuple(b if a == 1 else a for a, b in pairs)
    return result
