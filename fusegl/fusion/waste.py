"""Whether computing a node wherever it is needed would waste more than storing it costs."""

from typing import NamedTuple

from fusegl.fusion.cost import LOAD, STORE, is_loop
from fusegl.ir.graph import Graph, Node

_MOST_PLACES = 32  # at which one node is computed
_MOST_CODE = 1500  # that its copies may take
_EXPANDED_TIMES = 8  # that an expanded node is recomputed rather than given memory
# Below these amounts of wasted work, another dispatch would cost more than it saves.
_BROADCAST_WASTE, _LOOP_WASTE = 500_000_000, 200_000


class Waste(NamedTuple):
    node: Node
    places: int  # the distinct coordinates at which kernels need it
    copies: int  # the same, with short reductions unrolled
    evaluations: int  # over all of them
    in_loop: bool
    is_expanded: bool

    def reason(self, work: int) -> str:
        """Why to store the node, given the work for one element; empty for no reason."""
        node, places = self.node, self.places
        is_bulky = (
            self.copies > 1 and self.copies * work > _MOST_CODE and not self.is_expanded and not is_loop(node)
        )
        if is_bulky or places > _MOST_PLACES:
            return f"it is needed in {self.copies} places"
        times = self.evaluations / node.size
        if work * (times - 1) <= STORE or (self.is_expanded and times <= _EXPANDED_TIMES):
            return ""
        is_only_broadcast = times > places and work * (places - 1) <= STORE
        if is_only_broadcast and not self._repays_a_dispatch(work):
            return ""
        return f"it would be computed {times:.0f} times"

    def _repays_a_dispatch(self, work: int) -> bool:
        wasted = work * (self.evaluations - self.node.size)
        if self.in_loop or self.node.op == "reduce":
            return wasted > _LOOP_WASTE and work > 3 * LOAD  # or loading it would cost about as much
        return wasted > _BROADCAST_WASTE and work >= STORE // 2  # a tile shares it among its elements


def expanded(graph: Graph) -> set[Node]:
    """The nodes that broadcasting has made far larger than their sources, such as all pairs' distances."""
    sources: dict[Node, int] = {}
    for node in graph.nodes:
        is_source = not node.args or is_loop(node) or node.op in ("gather", "kernel", "carry", "stack")
        sources[node] = node.size if is_source else max(sources[arg] for arg in node.args)
    return {node for node, size in sources.items() if node.size > 16 * max(size, 4096)}
