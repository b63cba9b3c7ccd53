"""Whether computing a node wherever it is needed would waste more than storing it costs."""

from typing import NamedTuple

from fusegl.fusion.cost import LOAD, STORE, is_rolled
from fusegl.fusion.reuse import product_of, shares_its_factors
from fusegl.ir.graph import Graph, Node
from fusegl.ir.primitives import Apply, Carry, Cast, Gather, HostCall, Join, Reduce, Stack, UserKernel, View
from fusegl.ir.primitives.rowwise import Rowwise

_SOURCES = (Gather, UserKernel, Carry, Stack, HostCall, Join, Rowwise)
_MOST_POINTS = 32  # at which one node is computed
_MOST_CODE = 1500  # that its copies may take
_EXPANDED_TIMES = 8  # that an expanded node is recomputed rather than given memory
# Below these amounts of wasted work, another dispatch would cost more than it saves.
_BROADCAST_WASTE, _LOOP_WASTE = 500_000_000, 200_000


class Recomputation(NamedTuple):
    node: Node
    points: int  # the distinct coordinates at which kernels need it
    copies: int  # the same, with short reductions unrolled
    evaluations: int  # over all of them
    in_loop: bool
    is_expanded: bool
    room: int = 1  # times the usual code, where a tile needs only one element

    def reason(self, work: int) -> str:
        """Why to store the node, given the work for one element; empty for no reason."""
        node, points = self.node, self.points
        is_bulky = (
            self.copies > 1
            and self.copies * work > _MOST_CODE * self.room
            and not self.is_expanded
            and not is_rolled(node)
        )
        if is_bulky or points > _MOST_POINTS * self.room:
            return f"it is needed in {self.copies} places"
        if self.in_loop and not self.is_expanded and _is_large_product(node, work):
            return "inside another reduction its elements couldn't share their operands"
        times = self.evaluations / node.size
        if points > 1 and times > 1 and is_rolled(node) and node.dtype.kind == "f":
            return "a second loop might group its terms in another way, and round differently"
        if work * (times - 1) <= STORE or (self.is_expanded and times <= _EXPANDED_TIMES):
            return ""
        is_only_broadcast = times > points and work * (points - 1) <= STORE
        if is_only_broadcast and not self._repays_a_dispatch(work):
            return ""
        return f"it would be computed {round(times, 1 if times < 10 else None)} times"

    def _repays_a_dispatch(self, work: int) -> bool:
        wasted = work * (self.evaluations - self.node.size)
        if self.in_loop or isinstance(self.node.op, Reduce):
            return wasted > _LOOP_WASTE and work > LOAD + 2  # or loading it would cost about as much
        return wasted > _BROADCAST_WASTE and work >= STORE // 2  # a tile shares it among its elements


def _is_large_product(node: Node, work: int) -> bool:
    product = product_of(node)
    shares = product is not None and shares_its_factors(product)
    return is_rolled(node) and shares and work >= 10 * STORE and node.size >= 1024


def expanded(graph: Graph) -> set[Node]:
    """The nodes that broadcasting has made far larger than their sources, such as all pairs' distances."""
    sources: dict[Node, int] = {}
    for node in graph.nodes:
        if not node.args or isinstance(node.op, _SOURCES) or is_rolled(node):
            sources[node] = node.size
        else:
            sources[node] = max(map(sources.__getitem__, node.args))
    return {node for node, size in sources.items() if node.size > 16 * size and node.size > 16 * 4096}


def epilogues(graph: Graph) -> dict[Node, Node]:
    """The nodes that follow a long reduction element by element, as its only use; each with it."""
    found: dict[Node, Node] = {}
    rolled = set(filter(is_rolled, graph.nodes))
    for node in graph.nodes:
        for arg in node.args:
            if (arg in rolled or arg in found) and isinstance(node.op, View | Cast | Apply):
                is_own = arg.size == node.size and len(graph.users(arg)) == 1 and arg not in graph.outputs
                if is_own and arg.loop is node.loop:
                    found[node] = found.get(arg, arg)
    return found
