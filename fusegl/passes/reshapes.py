"""Does a loop's elementwise work in the shape that it comes from and goes back to.

`x[mask]` flattens `x`, and a loop whose carries pass through such a view can't run inside one shader.
"""

from fusegl.ir.graph import Graph, Node
from fusegl.ir.primitives import Apply, Cast
from fusegl.ir.rewriter import Rewriter


def without_reshapes(graph: Graph) -> Graph:
    """The same graph if no loop reshapes anything; else one with dead nodes for `simplify` to drop."""
    if not any(node.loop and node.is_reshape for node in graph.nodes):
        return graph
    twins: dict[Node, Node] = {}  # for an old node, a new one with its values in their earlier shape

    def rule(b: Rewriter, node: Node) -> Node | None:
        if not node.loop:
            return None
        if node.is_reshape:
            twins[node] = twins.get(node.args[0]) or b.new[node.args[0]]
            return twins[node] if twins[node].shape == node.shape else None
        if isinstance(node.op, Apply | Cast) and node.op.is_pointwise and (twin := _twin(b, node, twins)):
            twins[node] = twin
        return None

    return Rewriter().rewrite(graph, rule)


def _twin(b: Rewriter, node: Node, twins: dict[Node, Node]) -> Node | None:
    shapes = {twins[arg].shape for arg in node.args if arg in twins and arg.size > 1}
    if len(shapes) != 1 or any(arg.size > 1 and arg.shape != node.shape for arg in node.args):
        return None
    (shape,) = shapes
    if shape == node.shape:
        return None
    args = (b.reshape(twins.get(arg) or b.new[arg], shape if arg.size > 1 else ()) for arg in node.args)
    return b.add(node.op, tuple(args), shape, node.dtype)
