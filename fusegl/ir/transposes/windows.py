"""The cotangent of a convolution's input, as another convolution.

The cotangent of the windows is a product of the result's and the weights. It has a copy of the input for each
tap, so the sum over the taps is moved into that product, and no such copy is stored.
"""

from __future__ import annotations

from operator import add
from typing import TYPE_CHECKING, NamedTuple

from fusegl.ir.composites.contraction import Contraction, Term, contract
from fusegl.ir.graph import Node
from fusegl.ir.index import Coords, Index, at, axes
from fusegl.ir.primitives import View
from fusegl.ir.shape import Bounded
from fusegl.ir.transposes.strides import Stride, are_apart, strides_of

if TYPE_CHECKING:
    from fusegl.ir.calculus import Calculus

_LEAST_GROWTH = 3  # a product that is no larger than so many of its factors may be stored


class _Slide(NamedTuple):
    """An axis that is read at `position * stride + tap * dilation`. One of those two steps divides the other.

    Tap `j * phases + phase` of a position reads what tap `phase` of `position + j * jump` does.
    """

    positions: Stride
    taps: Stride

    @property
    def phases(self) -> int:
        return max(self.positions.step // self.taps.step, 1)

    @property
    def jump(self) -> int:
        return max(self.taps.step // self.positions.step, 1)

    @property
    def terms(self) -> int:
        """How many taps a phase has."""
        return -(-self.taps.extent // self.phases)

    @property
    def overhang(self) -> int:
        return (self.terms - 1) * self.jump


def without_overlaps(b: Calculus, cotangent: Node, coords: Coords) -> tuple[Node, Coords] | None:
    """The cotangent and the coordinates of a view with the same transpose, whose windows lie apart."""
    slides = [slide for slide in map(_slide, coords) if slide]
    if not slides or not (found := _factors(b, cotangent)):
        return None
    results, weights = sorted(found, key=lambda term: slides[0].taps.axis in term[1])
    if not all(_has(results, s.positions, s.taps) and _has(weights, s.taps, s.positions) for s in slides):
        return None
    if cotangent.size <= _LEAST_GROWTH * results[0].size:
        return None
    results, weights = _slid(b, results, slides), _in_phases(b, weights, slides)
    extents = dict(enumerate(cotangent.shape))
    for slide in slides:
        extents[slide.positions.axis] += slide.overhang
        extents[slide.taps.axis] = slide.phases
    shape, positions = tuple(extents.values()), [slide.positions.axis for slide in slides]
    # The positions come last, as in any convolution.
    order = sorted((axis for axis in extents if extents[axis] > 1), key=positions.__contains__)
    product = contract(b, [results, weights], order, cotangent.dtype)
    if any(slide.phases > 1 for slide in slides):
        product = b.materialize(product, "it has the phases of a strided convolution, which are interleaved")
    return b.view(product, shape, [axes(shape)[axis] for axis in order]), at(coords, axes(shape))


def _factors(b: Calculus, cotangent: Node) -> list[Term] | None:
    """If it is a contraction of two. Their labels are its axes, and negative where they are summed."""
    node, long = cotangent, [axis for axis, extent in enumerate(cotangent.shape) if extent > 1]
    while isinstance(node.op, View) and node.op.reshapes(node.args[0].shape, node.shape):
        node = node.args[0]
    if not isinstance(node.op, Contraction) or len(node.args) != 2:
        return None
    if node.shape != tuple(cotangent.shape[axis] for axis in long):
        return None
    if any(isinstance(extent, Bounded) for extent in node.op.extents(node.args)):
        return None
    terms: list[Term] = []
    for arg, labels in zip(node.args, node.op.labels, strict=True):
        kept = [label for label, extent in zip(labels, arg.shape, strict=True) if extent > 1]
        squeezed = b.reshape(arg, tuple(extent for extent in arg.shape if extent > 1))
        terms.append((squeezed, [long[label] if label < len(long) else -1 - label for label in kept]))
    return terms


def _slide(coord: Index) -> _Slide | None:
    strides = sorted(strides_of(coord) or [], key=lambda stride: stride.axis)
    if len(strides) != 2 or are_apart(strides):
        return None
    short, long = sorted(stride.step for stride in strides)
    return _Slide(*strides) if short > 0 and long % short == 0 else None


def _has(term: Term, own: Stride, other: Stride) -> bool:
    return term[1].count(own.axis) == 1 and other.axis not in term[1]


def _slid(b: Calculus, results: Term, slides: list[_Slide]) -> Term:
    """A new last axis for each slide has the position `j` jumps before, or 0."""
    node, labels = results
    by_axis = {labels.index(slide.positions.axis): slide for slide in slides}
    reach = [by_axis[axis].overhang if axis in by_axis else 0 for axis in range(len(labels))]
    shape = (*map(add, node.shape, reach), *(slide.terms for slide in slides))
    coords = list(axes(shape)[: len(labels)])
    for (axis, slide), j in zip(by_axis.items(), axes(shape)[len(labels) :], strict=True):
        coords[axis] += j * -slide.jump + slide.overhang
    return b.view(_padded(b, node, reach, reach), shape, coords), [*labels, *slides]


def _in_phases(b: Calculus, weights: Term, slides: list[_Slide]) -> Term:
    """The phases take the place of the taps. A new last axis for each slide has their tap `j`, or 0."""
    node, labels = weights
    by_axis = {labels.index(slide.taps.axis): slide for slide in slides}
    extents, missing = list(node.shape), [0] * len(labels)
    for axis, slide in by_axis.items():
        extents[axis], missing[axis] = slide.phases, -slide.taps.extent % slide.phases
    shape = (*extents, *(slide.terms for slide in slides))
    coords = list(axes(shape)[: len(labels)])
    for (axis, slide), j in zip(by_axis.items(), axes(shape)[len(labels) :], strict=True):
        coords[axis] += j * slide.phases
    return b.view(_padded(b, node, [0] * len(labels), missing), shape, coords), [*labels, *slides]


def _padded(b: Calculus, node: Node, before: list[int], after: list[int]) -> Node:
    box = [range(start, start + extent) for start, extent in zip(before, node.shape, strict=True)]
    shape = tuple(side.stop + more for side, more in zip(box, after, strict=True))
    return b.update(b.full(shape, 0, node.dtype), box, node)
