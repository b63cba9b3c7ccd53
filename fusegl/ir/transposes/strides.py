"""An affine index, as a stride for each axis."""

from collections.abc import Iterable
from typing import NamedTuple

from fusegl.ir.index import Index


class Stride(NamedTuple):
    step: int
    extent: int
    axis: int


def strides_of(index: Index) -> list[Stride] | None:
    """None if it isn't affine."""
    if not index.is_affine:
        return None
    return [Stride(factor, atom.high + 1, int(atom.text[1:])) for atom, factor in index.terms]


def are_apart(strides: Iterable[Stride]) -> bool:
    """Whether each goes past all that the shorter ones reach, so that no position is met twice."""
    reach = 0
    for step, extent in sorted((abs(stride.step), stride.extent) for stride in strides):
        if step <= reach:
            return False
        reach += step * (extent - 1)
    return True
