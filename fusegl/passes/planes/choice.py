"""Which nodes to take apart, and along which axis."""

from collections import defaultdict

from fusegl.ir.graph import Graph, Node
from fusegl.ir.loops import nexts_of
from fusegl.ir.primitives import Carry, Cast, Change, Elementwise, Final, Reduce, Update, View
from fusegl.ir.shape import has_padding

MOST_PLANES = 32
_FEWEST_PLANES = 5  # among fewer, a kernel can afford to select
_LEAST_PLANE = 256  # elements
_MOST_NODES = 3000  # that the planes may have in all

Axes = dict[Node, int]


def seeds(graph: Graph) -> Axes:
    """The chains of changes that write about every plane of a short axis, one at a time."""
    roots: dict[Node, Node] = {}
    planes: dict[tuple[Node, int], set[int]] = defaultdict(set)
    for node in graph.nodes:
        if isinstance(node.op, Change):
            roots[node] = roots.get(node.args[0], node)
        if isinstance(node.op, Update) and (axis := plane_axis(node, node.op)) is not None:
            planes[roots[node], axis].add(node.op.box[axis].start)
    chosen = {root: axis for (root, axis), own in planes.items() if len(own) >= root.shape[axis] - 1}
    return {
        node: chosen[root] for node, root in roots.items() if root in chosen and isinstance(node.op, Update)
    }


def plane_axis(node: Node, op: Update) -> int | None:
    written = node.args[1].size
    if written < _LEAST_PLANE or has_padding(node.shape):
        return None
    for axis, (side, extent) in enumerate(zip(op.box, node.shape, strict=True)):
        if len(side) == 1 and _FEWEST_PLANES <= extent <= MOST_PLANES and 2 * written * extent > node.size:
            return axis
    return None


def split_axes(graph: Graph) -> Axes:
    """Empty if nothing takes single planes of them, or if there would be too much code."""
    axes = seeds(graph)
    nexts, count = nexts_of(graph.nodes), 0
    while count != len(axes):  # a carry follows its next value, which comes later
        count = len(axes)
        for node in graph.nodes:
            if node not in axes and (axis := _inherited(node, axes, nexts)) is not None:
                axes[node] = axis
    wanted = dict(axes)
    for node in reversed(graph.nodes):
        is_optional = isinstance(node.op, Elementwise | Cast | View)
        if is_optional and node in wanted and not _is_taken_apart(node, graph, wanted):
            del wanted[node]
    is_needed = any(_is_taken_apart(node, graph, wanted) for node in wanted if not _is_continued(node, graph))
    nodes = sum(node.shape[axis] for node, axis in axes.items() if not isinstance(node.op, Update))
    return axes if is_needed and nodes <= _MOST_NODES else {}


def _inherited(node: Node, axes: Axes, nexts: dict[Node, Node]) -> int | None:
    if isinstance(node.op, Carry):
        return axes.get(nexts.get(node, node))
    if isinstance(node.op, Update | Final):
        return axes.get(node.args[0])
    if has_padding(node.shape):
        return None
    if isinstance(node.op, View) and node.args[0] in axes:
        names = node.op.coords[axes[node.args[0]]].variables
        along = [axis for axis in range(len(node.shape)) if names == {f"i{axis}"}]
        return along[0] if along and node.shape[along[0]] <= MOST_PLANES else None
    if isinstance(node.op, Elementwise | Cast):
        own = (axes[arg] + len(node.shape) - len(arg.shape) for arg in node.args if arg in axes)
        return next(own, None)
    return None


def takes_planes(node: Node, axes: Axes) -> bool:
    """Whether a node that stays whole views one plane of its argument, or combines them all."""
    if not node.args or (axis := axes.get(node.args[0])) is None:
        return False
    if isinstance(node.op, View):
        return not node.op.coords[axis].terms
    return isinstance(node.op, Reduce) and axis == len(node.shape)


def _is_taken_apart(node: Node, graph: Graph, axes: Axes) -> bool:
    return any(user in axes or takes_planes(user, axes) for user in graph.users(node))


def _is_continued(node: Node, graph: Graph) -> bool:
    """Whether its only use is the next change of its chain."""
    return all(isinstance(user.op, Update) and user.args[0] is node for user in graph.users(node))
