"""When buffers are free again, and which a kernel may change in place."""

from typing import NamedTuple

from fusegl.fusion.group import Region, Repeat
from fusegl.ir.graph import Graph, Node
from fusegl.ir.primitives import Input


class Lifetime(NamedTuple):
    """For one kernel or loop."""

    takes_over: list[Node]  # the writes for which it updates the base's own buffer, not a copy
    frees: list[Node]  # the buffers that nothing later needs


def lifetimes(graph: Graph, top: list[Region], checked: int) -> dict[Region, Lifetime]:
    """The first `checked` regions may fail or run again, so they leave the arguments alone."""
    outputs = set(graph.outputs)
    # An argument's own memory may become only its new contents: the caller owns it.
    heirs = graph.updates_of_arguments()
    changers = {region.target.args[0]: region.target for region in top if region.target}
    found: dict[Region, Lifetime] = {}

    def stays(node: Node, argument: int) -> bool:
        """Whether the buffer can't end up as some other result."""
        while node not in outputs and node in changers:
            node = changers[node]
        return node not in outputs or graph.overwrites.get(graph.outputs.index(node)) == argument

    def visit(regions: list[Region], carries: set[Node], kept: set[Node]) -> None:
        """The regions of one loop, or of none, free only what they have made themselves."""
        last_use = {node: i for i, region in enumerate(regions) for node in region.inputs}
        made = carries.union(node for region in regions for node in region.allocated)
        for i, region in enumerate(regions):
            used = dict.fromkeys((*region.inputs, *region.writes))
            done = [node for node in used if last_use.get(node, i) == i and node not in kept]
            frees = [node for node in done if node in made and node.op.has_values]
            takes_over = []
            if isinstance(region, Repeat):
                visit(region.body, set(region.nexts), set(region.nexts.values()))
            for node, base in region.bases.items():
                is_heir = (
                    isinstance(base.op, Input) and not region.within and heirs.get(node) == base.op.position
                )
                is_own = base in made or (is_heir and i >= checked and stays(node, heirs[node]))
                if is_own and base in done and region.inputs.count(base) == 1:
                    takes_over.append(node)
            found[region] = Lifetime(takes_over, frees)

    visit(top, set(), outputs)
    return found
