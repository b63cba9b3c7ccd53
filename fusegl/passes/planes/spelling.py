"""Writes `f[[3, 6, 7], :, -1]` and `np.tensordot(c, f, 1)` as views and updates, which show their planes."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, NoReturn

import numpy as np

from fusegl.ir.composites.contraction import Contraction
from fusegl.ir.evaluate import evaluate
from fusegl.ir.graph import Graph, Node
from fusegl.ir.primitives import Combine, Gather, Scatter
from fusegl.ir.rewriter import Rewriter
from fusegl.ir.shape import Shape, has_padding
from fusegl.passes.planes.choice import MOST_PLANES
from fusegl.passes.planes.splitter import joined, sliced

_MOST_POSITIONS = 1 << 24


class _Boxes(NamedTuple):
    """Each slice of some positions along `axis` is one of these boxes, in C order."""

    axis: int
    boxes: list[list[range]]


def spelled_out(graph: Graph, shapes: set[Shape]) -> Graph:
    """For the arrays of these shapes."""

    def rule(b: Rewriter, node: Node) -> Node | None:
        args = b.args(node)
        if has_padding(node.shape):
            return None
        if isinstance(node.op, Contraction) and not shapes.isdisjoint(arg.shape for arg in args):
            is_short = np.prod(node.op.extents(args)[node.op.rank :]) <= MOST_PLANES
            return node.op.summed_product(b, args) if is_short else None
        if not isinstance(node.op, Gather | Scatter) or args[0].shape not in shapes:
            return None
        if isinstance(node.op, Gather):
            return _gathered(b, node)
        return _scattered(b, node) if node.op.combine is Combine.SET else None

    return Rewriter().rewrite(graph, rule)


def _gathered(b: Rewriter, node: Node) -> Node | None:
    source, *coords = node.args
    if (values := _known(coords, node)) is None:
        return None
    positions = np.ravel_multi_index(np.broadcast_arrays(*values), source.shape, "clip")
    if (found := _boxes(np.broadcast_to(positions, node.shape), source.shape)) is None:
        return None
    shape = node.shape[: found.axis] + node.shape[found.axis + 1 :]
    return joined(b, [b.reshape(b.part(b.new[source], box), shape) for box in found.boxes], found.axis)


def _scattered(b: Rewriter, node: Node) -> Node | None:
    result, _, values = b.args(node)
    known = _known(node.args[1:2], values)
    if known is None or (found := _boxes(known[0], node.shape)) is None:
        return None
    for box, plane in zip(found.boxes, sliced(b, values, found.axis), strict=True):
        result = b.update(result, box, b.reshape(plane, tuple(map(len, box))))
    return result


def _known(nodes: Sequence[Node], like: Node) -> list[np.ndarray] | None:
    def unknown(_: Node) -> NoReturn:
        raise LookupError

    if like.size <= _MOST_POSITIONS and not any(node.varies for node in nodes):
        with suppress(LookupError):
            return [evaluate(node, {}, unknown) for node in nodes]
    return None


def _boxes(positions: np.ndarray, shape: Shape) -> _Boxes | None:
    if positions.min() < 0 or positions.max() >= np.prod(shape):
        return None
    for axis, extent in enumerate(positions.shape):
        if 1 < extent <= MOST_PLANES:
            boxes = [_box(part.ravel(), shape) for part in np.moveaxis(positions, axis, 0)]
            if all(boxes):
                return _Boxes(axis, boxes)
    return None


def _box(positions: np.ndarray, shape: Shape) -> list[range]:
    """Empty if they are none."""
    first, last = np.unravel_index(positions[0], shape), np.unravel_index(positions[-1], shape)
    box = [range(int(start), int(stop) + 1) for start, stop in zip(first, last, strict=True)]
    if np.prod([len(side) for side in box]) != positions.size:
        return []
    return box if np.array_equal(np.ravel_multi_index(np.ix_(*box), shape).ravel(), positions) else []
