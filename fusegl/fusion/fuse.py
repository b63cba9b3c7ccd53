"""Groups a graph into kernels that fit the device."""

from itertools import count

import networkx as nx

from fusegl.fusion import budget
from fusegl.fusion.cost import work
from fusegl.fusion.group import Group
from fusegl.fusion.place import Cut, Placement
from fusegl.ir.graph import Graph, Node
from fusegl.limits import Limits


def fuse(graph: Graph, limits: Limits, *, enabled: bool = True) -> list[Group]:
    """The kernels, in an order in which they can run."""
    parts = count(1)
    cuts: dict[Node, Cut] = {}
    if not enabled:
        cuts = {node: Cut("fusion is off", next(parts)) for node in graph.nodes if _stands_alone(node, graph)}
    # What a node costs depends on what is stored before it, and that on how often it is needed after.
    # So a first placement, with nothing stored, only finds out the latter.
    rough = Placement(graph, limits, work(graph, lambda *_: False), cuts)
    written = {node for group in rough.groups for node in group.writes}

    def is_stored(node: Node, amount: int) -> bool:
        if node in rough.wastes:
            return bool(rough.wastes[node].reason(amount))
        return node in written

    amounts = work(graph, is_stored)
    while True:
        groups = Placement(graph, limits, amounts, cuts).groups
        runs = [run for group in groups for run in budget.cuts(group, limits)]
        if not runs:
            break
        for nodes, reason in runs:
            cuts.update(dict.fromkeys(nodes, Cut(reason or "the kernel that needs it is full", next(parts))))
    # A kernel may change an argument in place only when no later one can fail, so those go last.
    late = graph.updates_of_arguments()

    def priority(position: int) -> tuple[bool, int]:
        return groups[position].target in late, next(iter(groups[position].writes)).id

    return [groups[i] for i in nx.lexicographical_topological_sort(_order(groups), key=priority)]


def _stands_alone(node: Node, graph: Graph) -> bool:
    """Unfused, every op does, but for a product that is summed: the two make one matmul."""
    is_contracted = node.op == "multiply" and all(user.op == "reduce" for user in graph.users(node))
    return bool(node.args) and node.op != "view" and (not is_contracted or node in graph.outputs)


def inputs(group: Group) -> list[Node]:
    """The buffers that a kernel reads, or changes in place."""
    return [*group.reads, *(group.target.args[:1] if group.target else ())]


def dependencies(groups: list[Group]) -> nx.DiGraph:
    """An edge from each kernel, by position, to those that read what it writes."""
    writer = {node: i for i, each in enumerate(groups) for node in each.writes}
    dag: nx.DiGraph = nx.DiGraph()
    dag.add_nodes_from(range(len(groups)))
    dag.add_edges_from(
        (writer[node], i) for i, each in enumerate(groups) for node in inputs(each) if node in writer
    )
    return dag


def _order(groups: list[Group]) -> nx.DiGraph:
    """Also, an array's readers come before the kernel that changes it, where they can; that spares a copy."""
    dag = dependencies(groups)
    changer = {each.target.args[0]: i for i, each in enumerate(groups) if each.target}
    for i, each in enumerate(groups):
        later = (changer[node] for node in each.reads if node in changer)
        dag.add_edges_from((i, j) for j in later if each.level > groups[j].level)
    return dag
