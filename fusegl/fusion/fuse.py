"""Groups a graph into kernels that fit the device."""

from itertools import count

from fusegl.fusion import cutting
from fusegl.fusion.cost import work
from fusegl.fusion.group import Region
from fusegl.fusion.loops import in_shader
from fusegl.fusion.order import ordered
from fusegl.fusion.partition import Partition
from fusegl.fusion.reuse import is_contracted
from fusegl.fusion.serial import serial_loops
from fusegl.fusion.storage import Cut, Facts
from fusegl.ir.graph import Graph, Node
from fusegl.ir.primitives import Carry, Final
from fusegl.limits import Limits


def fuse(graph: Graph, limits: Limits, *, enabled: bool = True) -> list[Region]:
    """The kernels, and the loops around kernels, in an order in which they can run."""
    inlined = in_shader(graph, limits) if enabled else set()
    serials = serial_loops(graph, limits, inlined) if enabled else {}
    facts, parts = Facts.of(graph), count(1)
    cuts: dict[Node, Cut] = {}
    if not enabled:
        cuts = {node: Cut("fusion is off", next(parts)) for node in graph.nodes if _stands_alone(node, graph)}
    # What a node costs depends on what is stored before it, and that on how often it is needed after.
    # So a first partition, with nothing stored, finds out the latter. Often it is the final one too.
    rough = Partition(graph, facts, limits, work(graph, lambda *_: False), cuts, inlined, serials)
    written = {node for group in rough.groups for node in group.writes}

    def is_stored(node: Node, amount: int) -> bool:
        if node in rough.recomputations:
            return bool(rough.recomputations[node].reason(amount))
        return node in written

    amounts = work(graph, is_stored)
    partition = rough
    if not rough.holds_for(amounts):
        partition = Partition(graph, facts, limits, amounts, cuts, inlined, serials)
    while True:
        shared = (group for group in partition.groups if not (group.serial or group.on_host))
        runs = [run for group in shared for run in cutting.cuts(group, limits)]
        if not runs:
            return ordered([*partition.groups, *partition.repeats.values()], graph)
        for nodes, reason in runs:
            cuts.update(dict.fromkeys(nodes, Cut(reason or "the kernel that needs it is full", next(parts))))
        partition = Partition(graph, facts, limits, amounts, cuts, inlined, serials)


def _stands_alone(node: Node, graph: Graph) -> bool:
    """Unfused, every op does, but for a product that is summed: the two make one matmul."""
    if not node.args or node.op.is_free or isinstance(node.op, Carry | Final):
        return False
    return not is_contracted(node, graph) or node in graph.outputs
