"""On a GPU, a long sum is stored if a few of its results are needed once more, as in `s - s[0]`.

Fusion would compute those again, as that is cheap. But a work group shares a sum that has few results, and
so groups its terms in another way: the difference wouldn't be zero.
"""

from fusegl.fusion.cost import is_rolled
from fusegl.ir.graph import Graph, Node
from fusegl.ir.primitives import Apply, Cast, Reduce, Update, View
from fusegl.ir.rewriter import Rewriter
from fusegl.limits import Limits

_FEW, _MOST = 0.25, 0.5  # shares of a node's elements


def with_picked_sums_stored(graph: Graph, limits: Limits) -> Graph:
    """The same graph if it has none."""
    if limits.software or limits.fragment:
        return graph
    picked = _picked(graph) & _summed(graph)
    if not picked:
        return graph

    def rule(b: Rewriter, node: Node) -> Node | None:
        return b.materialize(b.copy(node), "a few of its sums are needed twice") if node in picked else None

    return Rewriter().rewrite(graph, rule)


def _summed(graph: Graph) -> set[Node]:
    """The long sums of floats, and what follows from them, in the same loop and with no broadcasting."""
    found: set[Node] = set()
    for node in graph.nodes:
        if is_rolled(node):
            if node.op_as(Reduce).function.name == "add" and node.dtype.kind == "f":
                found.add(node)
        elif isinstance(node.op, View | Reduce | Update | Apply | Cast):
            own = (arg for arg in node.args if arg.size >= node.size and arg.loop is node.loop)
            if not found.isdisjoint(own):
                found.add(node)
    return found


def _picked(graph: Graph) -> set[Node]:
    """The nodes of which one user needs few elements, and the others most."""
    needed: dict[Node, float] = dict.fromkeys(graph.outputs, 1)
    found = set()
    for node in reversed(graph.nodes):
        shares = [needed.get(user, 1) * _share(user, node) for user in graph.users(node)]
        if shares and node not in needed:
            needed[node] = min(1, sum(shares))
            if min(shares) < _FEW and sum(shares) >= _MOST:
                found.add(node)
    return found


def _share(user: Node, node: Node) -> float:
    return min(1, user.size / node.size) if isinstance(user.op, View) and node.size else 1
