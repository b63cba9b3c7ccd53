"""Turns a loop that fills an array row by row into a scan, as in `y[i] = a * y[i - 1] + x[i]`.

The rows that it reads back become carries of their own, and those that it writes are stacked. Its
iterations then need no memory of the array, so they can often stay in registers.
"""

from typing import NamedTuple

from fusegl.ir import affine
from fusegl.ir.graph import Ending, Graph, Node
from fusegl.ir.index import Coords, Index, are_inside, at, axes, unflatten
from fusegl.ir.loops import carries_needed, ends, nexts_of
from fusegl.ir.primitives import Carry, Combine, DynamicIota, Gather, Loop, LoopEnd, Scatter, Stack
from fusegl.ir.rewriter import Rewriter
from fusegl.passes.prune import prune

_MOST_LAG = 8


class _Access(NamedTuple):
    """Of one row, which moves on with the loop."""

    axis: int
    direction: int  # 1 or -1
    first: int  # the row in the first iteration
    coords: Coords  # on the array's other axes, over the accessed elements


class _Filled(NamedTuple):
    """An array that a loop fills."""

    carry: Node
    writes: dict[Node, _Access]
    reads: dict[Node, _Access]
    box: list[range]  # the part of a row that they reach

    @property
    def written(self) -> _Access:
        return next(iter(self.writes.values()))

    def lag(self, read: _Access) -> int:
        """How many iterations ago its row was written."""
        return (self.written.first - read.first) * read.direction


def as_scans(graph: Graph) -> Graph:
    """The same graph if it has no such loop."""
    nexts = nexts_of(graph.nodes)
    found = [filled for carry, last in nexts.items() if (filled := _filled(graph, carry, last))]
    if not found:
        return graph
    rewriter = Rewriter()
    return prune(rewriter.rewrite(graph, _Scanner(rewriter, graph, found).rule))


def _filled(graph: Graph, carry: Node, last: Node) -> _Filled | None:
    loop = carry.op_as(Carry).loop
    versions = [last]
    while versions[-1].op == Scatter(Combine.SET) and versions[-1].loop is loop:
        versions.append(versions[-1].args[0])
    if versions[-1] is not carry or last is carry or not _is_counted(graph, loop, carry):
        return None
    writes, reads = {node: _access(node, carry) for node in reversed(versions[:-1])}, {}
    for version in versions:
        for user in graph.users(version):
            if isinstance(user.op, Gather) and user.loop is loop and version not in user.args[1:]:
                reads[user] = _access(user, carry)
            elif not _is_own(user, version, versions, loop):
                return None
    accesses = [*writes.values(), *reads.values()]
    if None in accesses or len({each[:2] for each in accesses if each}) > 1:
        return None
    every = [each.coords for each in accesses if each]
    box = [
        range(min(c.low for c in side), max(c.high for c in side) + 1) for side in zip(*every, strict=True)
    ]
    filled = _Filled(carry, writes, reads, box)  # type: ignore[arg-type]
    is_one_row = len({each.first for each in filled.writes.values()}) == 1
    is_near = all(filled.lag(each) <= _MOST_LAG for each in filled.reads.values())
    if not is_one_row or not is_near or any(_box_of(*each) is None for each in filled.writes.items()):
        return None
    return filled


def _is_counted(graph: Graph, loop: Loop, carry: Node) -> bool:
    ending = Ending.of(next(user for user in graph.users(carry) if _ends(user, loop)).args)
    return (loop.trips or 0) > 1 and not ending.control.varies


def _ends(node: Node, loop: Loop) -> bool:
    return isinstance(node.op, LoopEnd) and node.op.loop is loop


def _is_own(user: Node, version: Node, versions: list[Node], loop: Loop) -> bool:
    """Whether it only hands the array on, to the next write or iteration."""
    if user in versions:
        return version not in user.args[1:]
    if not _ends(user, loop) or (isinstance(user.op, Stack) and user.args[0] is version):
        return False
    return all(
        carry is versions[-1] for carry, value in Ending.of(user.args).nexts.items() if value is version
    )


def _access(node: Node, carry: Node) -> _Access | None:
    indices: dict[str, Node] = {}
    slots = node.args[1:] if isinstance(node.op, Gather) else node.args[1:2]
    shape = node.shape if isinstance(node.op, Gather) else slots[0].shape
    if not all(isinstance(each.op, DynamicIota) and each.shape == shape for each in slots):
        return None
    found = [affine.slot(each, indices) for each in slots]
    coords = [each for each in found if each]
    if len(coords) < len(found) or [each.loop for each in indices.values()] != [carry.loop]:
        return None
    if isinstance(node.op, Scatter):
        coords = list(unflatten(coords[0], carry.shape))
    moving = [axis for axis, coord in enumerate(coords) if not coord.variables.isdisjoint(indices)]
    if len(moving) != 1 or not are_inside(coords, carry.shape):
        return None
    row = coords.pop(moving[0])
    (atom, direction), *others = row.terms
    if others or atom.operands or abs(direction) != 1:
        return None
    return _Access(moving[0], direction, row.constant, tuple(coords))


def _box_of(node: Node, access: _Access) -> list[range] | None:
    """The ranges that it writes in a row, if it goes through them in order."""
    unused = [own for own in axes(node.args[1].shape) if own.terms]
    box = []
    for coord in access.coords:
        step = coord.terms[0][1] if coord.terms else 1
        if coord.terms and (step < 0 or not unused or coord.varying != unused.pop(0) * step):
            return None
        box.append(range(coord.constant, coord.constant + coord.high - coord.low + 1, step))
    return None if unused else box


class _Scanner:
    def __init__(self, b: Rewriter, old: Graph, found: list[_Filled]) -> None:
        self._b, self._ends = b, ends(old)
        self._by_node = {node: each for each in found for node in (each.carry, *each.writes, *each.reads)}
        self._earlier: dict[Node, list[Node]] = {}  # for each array, the carries of its last rows

    def rule(self, b: Rewriter, node: Node) -> Node | None:
        """Each version of an array becomes that of the row which the iteration writes."""
        if isinstance(node.op, LoopEnd):
            self._end(node.op.loop, self._ends[node.op.loop])
            return b.new[node]
        if not (filled := self._by_node.get(node)):
            return None
        if node is filled.carry:
            return self._start(filled)
        row = b.new[node.args[0]]
        if access := filled.writes.get(node):
            sides = _box_of(node, access) or []
            box = [
                range(a.start - c.start, a.stop - c.start, a.step)
                for a, c in zip(sides, filled.box, strict=True)
            ]
            return b.update(row, box, b.reshape(b.new[node.args[2]], tuple(map(len, box))))
        access = filled.reads[node]
        if (lag := filled.lag(access)) < 0:  # it hasn't been written yet
            return b.add(node.op, (b.new[filled.carry.args[0]], *b.args(node)[1:]), node.shape, node.dtype)
        coords = [coord - side.start for coord, side in zip(access.coords, filled.box, strict=True)]
        return b.view(self._earlier[filled.carry][lag - 1] if lag else row, node.shape, coords)

    def _start(self, filled: _Filled) -> Node:
        b, carry, (axis, direction, first, _) = self._b, filled.carry, filled.written
        loop, array, shape = carry.op_as(Carry).loop, b.new[carry.args[0]], tuple(map(len, filled.box))
        inside = [coord + side.start for coord, side in zip(axes(shape), filled.box, strict=True)]
        farthest = max(map(filled.lag, filled.reads.values()), default=0)
        self._earlier[carry] = []
        for lag in range(1, farthest + 1):
            row = b.view(array, shape, _with(inside, axis, first - lag * direction))
            self._earlier[carry].append(b.carry(loop, -carry.id * _MOST_LAG - lag, row))
        step, *own = axes((loop.trips or 0, *shape))
        coords = _with(list(at(tuple(inside), tuple(own))), axis, step * direction + first)
        index = b.new[Ending.of(self._ends[loop][0].args).step]
        return b.gather(array, [b.slot(shape, coord, [index], [loop.trips or 0]) for coord in coords])

    def _end(self, loop: Loop, nodes: list[Node]) -> None:
        b, nexts, rows = self._b, {}, {}
        for carry, value in nexts_of(nodes).items():
            if carry not in self._earlier:
                nexts[b.new[carry]] = b.new[value]
                continue
            rows[carry], earlier = b.new[value], self._earlier[carry]
            nexts |= dict(zip(earlier, [b.new[value], *earlier], strict=False))
        _, step, control, _ = Ending.of(b.args(nodes[0]))
        needed = carries_needed(b.graph.nodes[step.id :], nexts)
        for node in nodes:
            op, subject, shape = node.op, b.new[node.args[0]], node.shape
            if node.args[0] in rows:
                op, subject = Stack(loop), rows[node.args[0]]
                shape = (loop.trips or 0, *subject.shape)
            ending = Ending(subject, step, control, needed(subject, control))
            b.new[node] = b.add(op, ending.args, shape, node.dtype)
        for node in nodes:
            if node.args[0] in rows:
                b.new[node] = self._put_back(self._by_node[node.args[0]], b.new[node])

    def _put_back(self, filled: _Filled, stack: Node) -> Node:
        b, (axis, direction, first, _) = self._b, filled.written
        order = list(range(1, len(stack.shape)))
        order.insert(axis, 0)
        box = list(filled.box)
        box.insert(axis, range(first, first + direction * stack.shape[0], direction))
        return b.update(b.new[filled.carry.args[0]], box, b.transpose(stack, order))


def _with(coords: list[Index], axis: int, row: Index | int) -> list[Index]:
    return [*coords[:axis], Index() + row, *coords[axis:]]
