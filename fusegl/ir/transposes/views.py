"""The transpose of a view. It is a scatter-add at worst, but views and sums fuse, and so come first."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from fusegl.ir.graph import Node
from fusegl.ir.index import Coords, Index, are_inside, axes, flatten
from fusegl.ir.primitives import View
from fusegl.ir.primitives.base import positions
from fusegl.ir.shape import Shape
from fusegl.ir.transposes.gathers import scatter_add
from fusegl.ir.transposes.strides import Stride, strides_of
from fusegl.ir.transposes.windows import without_overlaps

if TYPE_CHECKING:
    from fusegl.ir.calculus import Calculus

_MOST_RUNS = 8


def of_view(b: Calculus, cotangent: Node, coords: Coords, shape: Shape) -> Node:
    """`coords` are over the cotangent's axes, and lead into an array of this shape."""
    uses = [sum(f"i{axis}" in coord.variables for coord in coords) for axis in range(len(cotangent.shape))]
    own = tuple(extent if count else 1 for extent, count in zip(cotangent.shape, uses, strict=True))
    cotangent = b.summed_to(cotangent, own)
    if View(coords).reshapes(shape, own):
        return b.reshape(cotangent, shape)
    if all(coord.is_affine for coord in coords) and max(uses, default=0) <= 1:
        cotangent, coords = without_overlaps(b, cotangent, coords) or (cotangent, coords)
        return _of_strided(b, cotangent, coords, shape)
    flat = flatten(coords, shape)
    if flat.is_affine and are_inside(coords, shape):
        return b.reshape(of_view(b, cotangent, (flat,), (math.prod(shape),)), shape)
    for position, coord in enumerate(coords):
        if coord.is_affine or len(coord.variables) != 1:
            continue
        axis = int(min(coord.variables)[1:])
        if uses[axis] == 1 and (done := _along(b, cotangent, axis, coord, shape[position])):
            rest = (*coords[:position], axes(done.shape)[axis], *coords[position + 1 :])
            return of_view(b, done, rest, shape)
    clamped = [coord.max(0).min(extent - 1) for coord, extent in zip(coords, shape, strict=True)]
    return scatter_add(b, cotangent, b.index(own, flatten(clamped, shape)), shape)


def _along(b: Calculus, cotangent: Node, axis: int, coord: Index, extent: int) -> Node | None:
    """For one axis whose coordinate is a few straight runs, as that of a roll or of a padding is."""
    own = cotangent.shape
    table = positions(coord, tuple(n if i == axis else 1 for i, n in enumerate(own))).reshape(-1)
    shape, total, start = (*own[:axis], extent, *own[axis + 1 :]), None, 0
    for _ in range(_MOST_RUNS):
        steps = np.diff(table[start:])
        bends = np.flatnonzero(steps != steps[:1])
        stop = start + int(bends[0]) + 1 if bends.size else len(table)
        run = b.part(cotangent, [range(start, stop) if i == axis else range(n) for i, n in enumerate(own)])
        coords = list(axes(run.shape))
        coords[axis] = coords[axis] * int(steps[0] if steps.size else 0) + int(table[start])
        total, start = b.plus(total, of_view(b, run, tuple(coords), shape)), stop
        if start == len(table):
            return total
    return None


def _of_strided(b: Calculus, cotangent: Node, coords: Coords, shape: Shape) -> Node:
    """Each axis is in one coordinate. Each element looks up those that read it, and sums them."""
    box = [_reach(coord, extent) for coord, extent in zip(coords, shape, strict=True)]
    zeros, inner = b.full(shape, 0, cotangent.dtype), tuple(map(len, box))
    if not all(inner):
        return zeros
    searches = [_search(strides_of(coord) or []) for coord in coords]
    tried = {stride.axis: count for search in searches for stride, count in search if count > 1}
    space = (*inner, *tried.values())
    tries = dict(zip(tried, axes(space)[len(inner) :], strict=True))
    found: dict[int, Index] = {}
    bounds: list[tuple[Index, int]] = []  # each has to be in range of its extent
    for coord, side, position, search in zip(coords, box, axes(space), searches, strict=False):
        rest = position * side.step + side.start - coord.low
        for (step, extent, axis), count in search:
            attempt = tries.get(axis, Index())
            if count == extent:
                steps, rest = attempt, rest - attempt * abs(step)
            else:  # the most steps that fit, and then fewer
                steps, rest = rest // abs(step) - attempt, rest % abs(step) + attempt * abs(step)
            found[axis] = steps if step > 0 else steps * -1 + (extent - 1)
            bounds.append((steps, extent))
        bounds.append((rest, 1))
    sources = [found.get(axis, Index()) for axis in range(len(cotangent.shape))]
    terms = b.value(b.view(cotangent, space, sources))
    for index, extent in bounds:
        if index.low < 0 or index.high >= extent:
            number = b.value(b.index(space, index))
            terms = np.where((number >= 0) & (number < extent), terms, 0)
    return b.update(zeros, box, b.reshape(b.summed_to(terms.node, inner + (1,) * len(tried)), inner))


def _reach(coord: Index, extent: int) -> range:
    """The positions that it may have, of those that exist."""
    step = coord.step or 1
    return range(max(coord.low, coord.low % step), min(coord.high + 1, extent), step)


def _search(strides: list[Stride]) -> list[tuple[Stride, int]]:
    """From the longest down, each with how many of its coordinates may lead to one position."""
    ordered = sorted(strides, key=lambda stride: (-abs(stride.step), stride.extent))
    search = []
    for number, stride in enumerate(ordered, 1):
        reach = sum(abs(shorter.step) * (shorter.extent - 1) for shorter in ordered[number:])
        search.append((stride, min(reach // abs(stride.step) + 1, stride.extent)))
    return search
