"""Puts kernels and loops in an order in which they can run."""

from collections import defaultdict
from collections.abc import Iterator

import networkx as nx

from fusegl.fusion.group import Group, Region, Repeat
from fusegl.ir.graph import Ending, Graph, Node
from fusegl.ir.primitives import Carry, Final, Loop


def ordered(regions: list[Region], graph: Graph) -> list[Region]:
    """Those outside all loops. Each `Repeat` gets its body."""
    by_loop: dict[Loop | None, list[Region]] = defaultdict(list)
    for region in regions:
        by_loop[region.within].append(region)
    # A kernel may change an argument in place only when no later one can fail, so those go last.
    late = graph.updates_of_arguments()

    def sort(peers: list[Region]) -> list[Region]:
        for region in peers:
            if isinstance(region, Repeat):
                region.body = sort(by_loop[region.loop])

        def priority(position: int) -> tuple[bool, int]:
            return peers[position].target in late, next(iter(peers[position].writes)).id

        return [peers[i] for i in nx.lexicographical_topological_sort(_constraints(peers), key=priority)]

    return sort(by_loop[None])


def _constraints(peers: list[Region]) -> nx.DiGraph:
    """An array's writer comes before its readers, and those, where they can, before what changes it."""
    writer = {node: i for i, each in enumerate(peers) for node in each.writes}
    changer = {base: i for i, each in enumerate(peers) for base in each.bases.values()}
    dag: nx.DiGraph = nx.DiGraph()
    dag.add_nodes_from(range(len(peers)))
    for i, each in enumerate(peers):
        dag.add_edges_from((writer[node], i) for node in each.inputs if node in writer)
        later = (changer[node] for node in each.inputs if node in changer)
        dag.add_edges_from((i, j) for j in later if each.level > peers[j].level)
    return dag


def groups_in(regions: list[Region]) -> Iterator[Group]:
    for region in regions:
        yield from groups_in(region.body) if isinstance(region, Repeat) else [region]


def dependencies(groups: list[Group]) -> nx.DiGraph:
    """An edge from each kernel, by position, to those that read its results in a loop's first iteration."""
    writer = {node: i for i, each in enumerate(groups) for node in each.writes}

    def origin(node: Node) -> Node:
        while node not in writer and isinstance(node.op, Carry | Final):
            node = node.args[0] if isinstance(node.op, Carry) else Ending.of(node.args).nexts[node.args[0]]
        return node

    dag: nx.DiGraph = nx.DiGraph()
    dag.add_nodes_from(range(len(groups)))
    for i, each in enumerate(groups):
        dag.add_edges_from((writer[node], i) for node in map(origin, each.inputs) if node in writer)
    return dag
