"""Moves the elementwise work after a Fourier transform into its last stage.

A stage stores all of its butterflies' results, so no reader could fuse with it. Where only elementwise work
leads from it to a result or a carry, that work is done on each plane, and the stage stores what comes of it.
"""

from collections import defaultdict

from fusegl.fusion.cost import cost
from fusegl.ir.access import operands
from fusegl.ir.graph import Graph, Node
from fusegl.ir.index import Coords, axes, flatten, unflatten
from fusegl.ir.loops import nexts_of
from fusegl.ir.primitives import Bitcast, Butterflies, Cast, Elementwise, Final, Stack, Update, View
from fusegl.ir.rewriter import Rewriter
from fusegl.limits import FEW_BLOCKS, SLACK, Limits

_MOST_CODE = 6000  # that the work may add to a stage
_MOST_ENDS = 2  # OpenGL ES 3.1 may have storage blocks for no more


class _Crosses(Exception):
    """An element needs the result of another butterfly than its own."""


def in_last_stages(graph: Graph, limits: Limits) -> Graph:
    """The same graph if there is no such work; else one with dead nodes for `simplify` to drop."""
    stages = [node for node in graph.nodes if isinstance(node.op, Butterflies)]
    stored = {*graph.outputs, *nexts_of(graph.nodes).values()} if stages else set()
    found: dict[Node, tuple[Node, set[Node]]] = {}  # by the end of the work
    for stage in reversed(stages):
        work = _work_after(stage, graph)
        ends = work & stored
        if stage not in stored and ends.isdisjoint(found) and _fits(stage, work, ends, limits):
            found |= dict.fromkeys(ends, (stage, work))
    if not found:
        return graph

    def rule(b: Rewriter, node: Node) -> Node | None:
        try:
            return _restaged(b, node, *found[node]) if node in found else None
        except _Crosses:
            return None

    return Rewriter().rewrite(graph, rule)


def _work_after(stage: Node, graph: Graph) -> set[Node]:
    """All that follows from it in the same iteration; nothing if any of that isn't elementwise."""
    work: set[Node] = set()
    pending = [stage]
    while pending:
        node = pending.pop()
        for user in graph.users(node):
            is_carried = isinstance(user.op, Final | Stack) and user.args[0] is not node
            if is_carried or user in work:
                continue
            if (
                not isinstance(user.op, Elementwise | Cast | Bitcast | View | Update)
                or user.loop is not stage.loop
            ):
                return set()
            work.add(user)
            pending.append(user)
    return work


def _fits(stage: Node, work: set[Node], ends: set[Node], limits: Limits) -> bool:
    """An end has one or two words or doubles for each complex number."""
    numbers = stage.size // 2
    code = len(stage.args) * sum(cost(node) * node.size for node in work) // numbers
    can_store = all(
        end.size in (numbers, stage.size)
        and end.dtype.itemsize >= 4
        and end.nbytes + SLACK <= limits.block_bytes
        for end in ends
    )
    # The stage has two arrays of its own to read, and the status flags take a block.
    most = limits.textures if limits.texture_reads else FEW_BLOCKS - 1 - len(ends)
    given = {_behind_views(arg) for node in work for arg in node.args} - work - {stage}
    can_read = 2 + sum(not node.op.is_generated for node in given) <= most
    return can_store and can_read and len(ends) <= _MOST_ENDS and code <= _MOST_CODE


def _behind_views(node: Node) -> Node:
    return _behind_views(node.args[0]) if isinstance(node.op, View) else node


def _restaged(b: Rewriter, end: Node, stage: Node, work: set[Node]) -> Node:
    planes = [_plane(b, end, stage, work, number) for number in range(len(stage.args))]
    return b.add(stage.op, tuple(planes), end.shape, end.dtype)


def _plane(b: Rewriter, end: Node, stage: Node, work: set[Node], number: int) -> Node:
    """The elements of `end` that follow from this one of each butterfly's results."""
    shape, width = stage.args[0].shape[:-1], 2 * end.size // stage.size
    position = stage.op_as(Butterflies).position(number, axes(shape), shape, len(stage.args))
    results = {position * 2 + part: each for part, each in enumerate(b.unstack(b.new[stage.args[number]]))}
    wanted = [unflatten(position * width + part, end.shape) for part in range(width)]

    points: dict[Node, dict[Coords, None]] = defaultdict(dict, {end: dict.fromkeys(wanted)})
    order = sorted(work, key=lambda node: node.id)
    for node in reversed(order):
        for coords in points[node]:
            for arg, inner in operands(node, coords):
                points[arg][inner] = None
        if len(points[node]) > 2:
            raise _Crosses
    if any(flatten(coords, stage.shape) not in results for coords in points[stage]):
        raise _Crosses

    values = {(stage, coords): results[flatten(coords, stage.shape)] for coords in points[stage]}
    for node in order:
        for coords in points[node]:
            args = [
                values.get(read) or b.view(b.new[read[0]], shape, read[1]) for read in operands(node, coords)
            ]
            if node.op.is_pointwise:
                values[node, coords] = b.add(node.op, tuple(args), shape, node.dtype)
            elif len(args) == 1:
                values[node, coords] = args[0]
            else:  # the edge of an update runs through the plane
                raise _Crosses
    return b.stack([values[end, coords] for coords in wanted])
