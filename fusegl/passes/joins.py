"""Lets one kernel write all the planes of an array, as each invocation stores its elements of every one."""

from fusegl.ir.graph import Graph, Node
from fusegl.ir.primitives import Full, Join, Update
from fusegl.ir.rewriter import Rewriter
from fusegl.limits import SLACK, Limits
from fusegl.passes.planes.choice import plane_axis

_FEWEST_PLANES = 9  # fewer are selected from, which lets their users fuse with them


def with_joins(graph: Graph, limits: Limits) -> Graph:
    """The same graph if no array is made so; else one with dead nodes for `simplify` to drop."""
    found = {node: chain for node in graph.nodes if (chain := _chain(node, limits))}
    if not found:
        return graph

    def rule(b: Rewriter, node: Node) -> Node | None:
        if node not in found:
            return None
        axis, values = found[node]
        shape = node.shape[:axis] + node.shape[axis + 1 :]
        return b.add(
            Join(axis), tuple(b.reshape(b.new[each], shape) for each in values), node.shape, node.dtype
        )

    return Rewriter().rewrite(graph, rule)


def _chain(last: Node, limits: Limits) -> tuple[int, list[Node]] | None:
    """The axis and the planes, if the node ends a chain of updates that fills a new array."""
    if not isinstance(last.op, Update) or (axis := plane_axis(last, last.op)) is None:
        return None
    count, is_bound_whole = last.shape[axis], last.nbytes + SLACK <= limits.block_bytes
    if count < _FEWEST_PLANES or limits.fragment or not is_bound_whole or last.dtype.itemsize < 4:
        return None
    planes: dict[int, Node] = {}
    node = last
    while (
        isinstance(node.op, Update) and node.args[1].size * count == node.size and len(node.op.box[axis]) == 1
    ):
        planes.setdefault(node.op.box[axis].start, node.args[1])
        node = node.args[0]
    is_complete = len(planes) == count and isinstance(node.op, Full)
    return (axis, [planes[i] for i in range(count)]) if is_complete else None
