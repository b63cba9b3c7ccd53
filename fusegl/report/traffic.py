"""Estimates the bytes that a plan moves and holds. An array counts once for each kernel that touches it."""

import math

from fusegl.codegen.compilation import Compilation
from fusegl.codegen.lifetimes import lifetimes
from fusegl.fusion.group import Group, Region, Repeat
from fusegl.fusion.reuse import is_contracted
from fusegl.ir.access import computed_shape, tables
from fusegl.ir.graph import Node
from fusegl.ir.primitives import Carry, Change, Final, Gather, Join, Loop, Materialize, Stack, View
from fusegl.ir.unrolled import Unrolled


def runs(loop: Loop | None) -> int:
    """How often what is inside it runs. A loop whose count isn't known counts as one iteration."""
    return (loop.trips or 1) * runs(loop.parent) if loop else 1


def kernel_bytes(group: Group) -> int:
    """In one run."""
    if group.serial or group.on_host:
        return sum(node.nbytes for node in (*group.reads, *group.writes))
    read = 0
    for node, points in group.reads.items():
        in_loops = max((runs(each.loop) for each in group.nodes if node in tables(each)), default=0)
        elements = sum(map(group.evaluations, points)) * max(1, in_loops // runs(group.within))
        read += min(node.size, elements) * node.dtype.itemsize
    whole = (node for node in group.writes if isinstance(node.op, Stack) and group.runs(node.op.loop))
    written = group.size * sum(node.dtype.itemsize for node in group.outputs)
    stacked = sum(node.nbytes - node.nbytes // node.shape[0] for node in whole)
    several = (node for node in group.writes if isinstance(node.op, Join | Unrolled))  # for each position
    joined = sum(node.nbytes - group.size * node.dtype.itemsize for node in several)
    return read + stacked + joined + written


def unfused_bytes(plan: Compilation) -> int:
    """If each op read its arguments and wrote its result, as NumPy's do."""
    graph = plan._simplified.unexpanded or plan._simplified

    def held(node: Node) -> int:
        if node.op.is_generated:
            return 0
        if is_contracted(node, graph):
            return sum(map(held, node.args))
        return min(node.nbytes, held(node.args[0])) if isinstance(node.op, View) else node.nbytes

    total = 0
    for node in graph.nodes:
        if isinstance(node.op, Change):
            total += runs(node.loop) * (sum(map(held, node.args[1:])) + node.args[-1].nbytes)
        elif isinstance(node.op, Stack):
            total += 2 * runs(node.op.loop) * math.prod(computed_shape(node)) * node.dtype.itemsize
        elif isinstance(node.op, Gather):
            total += runs(node.loop) * (sum(map(held, node.args[1:])) + 2 * node.nbytes)
        elif (
            node.args
            and not (node.op.is_free or isinstance(node.op, Carry | Final | Materialize))
            and not is_contracted(node, graph)
        ):
            total += runs(node.loop) * (sum(map(held, set(node.args))) + node.nbytes * (node.op.has_values))
    return total


def peak_bytes(plan: Compilation) -> int:
    """On the device, arguments and constants included."""
    checked = plan._artifact.checked_steps if plan._artifact else plan._regions
    spans = lifetimes(plan._simplified, plan._regions, len(checked))

    def peak(regions: list[Region], live: dict[Node, int]) -> int:
        most = sum(live.values())
        for region in regions:
            if isinstance(region, Repeat):
                firsts = {carry.args[0] for carry in region.nexts}.intersection(spans[region].frees)
                own = {node: node.nbytes for node in (*region.nexts, *region.stacks)}
                kept = {node: size for node, size in live.items() if node not in firsts}
                most = max(most, peak(region.body, kept | own))
            for node in spans[region].takes_over:
                live[node] = live.pop(region.bases[node], 0)
            live |= {node: node.nbytes for node in region.writes if node.op.has_values}
            if not isinstance(region, Repeat):
                most = max(most, sum(live.values()))
            for node in spans[region].frees:
                live.pop(node, None)
        return most

    given = (node for region in plan._regions for node in region.inputs if node.op.is_given)
    return peak(plan._regions, {node: node.nbytes for node in given})
