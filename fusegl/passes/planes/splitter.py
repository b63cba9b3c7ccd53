"""Builds a node for each plane. The whole array is built too, and `simplify` drops it if nothing needs it."""

from functools import reduce

from fusegl.ir.builder import Builder
from fusegl.ir.graph import Ending, Graph, Node
from fusegl.ir.index import Coords, Index, at, axes
from fusegl.ir.loops import ends
from fusegl.ir.primitives import Carry, Loop, LoopEnd, Reduce, Update, View
from fusegl.ir.rewriter import Rewriter
from fusegl.ir.shape import Shape
from fusegl.passes.planes.choice import MOST_PLANES, Axes, takes_planes


def split(graph: Graph, chosen: Axes) -> Graph:
    splitter = _Splitter(graph, chosen)
    return splitter.rewrite(graph, splitter.rule)


def sliced(b: Builder, node: Node, axis: int) -> list[Node]:
    shape = _without(node.shape, axis)
    return [b.view(node, shape, _on_plane(shape, axis, i)) for i in range(node.shape[axis])]


def joined(b: Builder, planes: list[Node], axis: int) -> Node:
    shape = planes[0].shape
    whole = b.full((*shape[:axis], len(planes), *shape[axis:]), 0, planes[0].dtype)
    for i, plane in enumerate(planes):
        box = [*map(range, shape[:axis]), range(i, i + 1), *map(range, shape[axis:])]
        whole = b.update(whole, box, b.reshape(plane, tuple(map(len, box))))
    return whole


def _without(shape: Shape, axis: int) -> Shape:
    return shape[:axis] + shape[axis + 1 :]


def _on_plane(shape: Shape, axis: int, number: int) -> Coords:
    """In the whole array, the coordinates of a plane of this shape."""
    return (*axes(shape)[:axis], Index(number), *axes(shape)[axis:])


class _Splitter(Rewriter):
    def __init__(self, old: Graph, chosen: Axes) -> None:
        super().__init__()
        self._axes, self._ends = chosen, ends(old)
        self._planes: dict[Node, list[Node]] = {}

    def rule(self, _: Rewriter, node: Node) -> Node | None:
        if isinstance(node.op, LoopEnd):
            self._end(node.op.loop)
            return self.new[node]
        if node in self._axes:
            self._planes[node] = self._split(node, self._axes[node])
            return joined(self, self._planes[node], self._axes[node])
        if isinstance(node.op, Carry):
            return self.carry(node.op.loop, node.id * MOST_PLANES, self.new[node.args[0]])
        if not takes_planes(node, self._axes):
            return None
        if isinstance(node.op, Reduce):
            name = node.op.function.name
            first, *rest = self._planes[node.args[0]]
            # As in any reduction, the sum of negative zeros is zero.
            first = self.apply(name, self.constant(node.op.identity, node.dtype), first)
            return reduce(lambda total, plane: self.apply(name, total, plane), rest, first)
        return self._view(node.args[0], node.shape, node.op.indices)

    def _planes_of(self, old: Node, axis: int) -> list[Node]:
        return self._planes[old] if self._axes.get(old) == axis else sliced(self, self.new[old], axis)

    def _split(self, node: Node, axis: int) -> list[Node]:
        op, shape, numbers = node.op, _without(node.shape, axis), range(node.shape[axis])
        if isinstance(op, Carry):
            firsts = enumerate(self._planes_of(node.args[0], axis))
            return [self.carry(op.loop, node.id * MOST_PLANES + i, first) for i, first in firsts]
        if isinstance(op, View):
            return [
                self._view(node.args[0], shape, at(op.coords, _on_plane(shape, axis, i))) for i in numbers
            ]
        if isinstance(op, Update):
            planes, box = list(self._planes_of(node.args[0], axis)), op.box[:axis] + op.box[axis + 1 :]
            for i, value in zip(op.box[axis], self._planes_of(node.args[1], axis), strict=True):
                planes[i] = self.update(planes[i], box, value)
            return planes
        operands = [self._broadcast_planes(arg, axis - len(node.shape), len(numbers)) for arg in node.args]
        return [self.add(op, args, shape, node.dtype) for args in zip(*operands, strict=True)]

    def _broadcast_planes(self, old: Node, from_end: int, count: int) -> list[Node]:
        if -from_end > len(old.shape):
            return [self.new[old]] * count
        planes = self._planes_of(old, len(old.shape) + from_end)
        return planes * (count // len(planes))

    def _view(self, source: Node, shape: Shape, coords: Coords) -> Node:
        """What lies outside the source goes unused."""
        axis, planes = self._axes[source], self._planes[source]
        plane = planes[min(max(coords[axis].constant, 0), len(planes) - 1)]
        return self.view(plane, shape, coords[:axis] + coords[axis + 1 :])

    def _end(self, loop: Loop) -> None:
        """A loop's ends have to stand together, so all that they need comes before, and their joins after."""
        nodes = self._ends[loop]
        endings = {node: self._ending(Ending.of(node.args)) for node in nodes}
        for node, ending in endings.items():
            if node in self._axes:
                carries = self._planes[node.args[0]]
                self._planes[node] = [self.final(loop, ending._replace(subject=each)) for each in carries]
            else:
                self.new[node] = self.add(node.op, ending.args, node.shape, node.dtype)
        for node in nodes:
            if node in self._axes:
                self.new[node] = joined(self, self._planes[node], self._axes[node])

    def _ending(self, old: Ending) -> Ending:
        nexts: dict[Node, Node] = {}
        for carry, value in old.nexts.items():
            if carry in self._axes:
                nexts.update(zip(self._planes[carry], self._planes_of(value, self._axes[carry]), strict=True))
            else:
                nexts[self.new[carry]] = self.new[value]
        return Ending(self.new[old.subject], self.new[old.step], self.new[old.control], nexts)
