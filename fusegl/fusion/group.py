"""Decides which values are stored, and groups the nodes into kernels.

A kernel runs over one shape. It writes the stored nodes of that shape, and recomputes whatever else
they need from the buffers that it reads.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import networkx as nx

from fusegl.fusion.budget import Budget, cost
from fusegl.ir.graph import Graph, Node, Shape
from fusegl.limits import Limits

# A broadcast operand is worth a kernel of its own when it costs more than a few fetches, and
# recomputing it would take some milliseconds in all.
_DEAR_COST = 50
_DEAR_WASTE = 500_000_000

RESULT = "it is a result"


@dataclass(eq=False)
class Group:
    """One kernel's share of the graph."""

    shape: Shape
    nodes: list[Node]  # all that it computes, in order
    reads: list[Node]
    writes: dict[Node, str]  # each with the reason for storing it


def group(graph: Graph, limits: Limits, *, fuse: bool = True) -> list[Group]:
    """The kernels, in an order in which they can run."""
    stored = _stored(graph, fuse)
    groups: list[Group] = []
    done: set[Shape] = set()
    # Largest shape first: splitting a kernel may add stored nodes of the shapes that it broadcasts.
    while shapes := {node.shape for node in stored} - done:
        shape = max(shapes, key=lambda shape: (math.prod(shape), len(shape), shape))
        done.add(shape)
        roots = [node for node in graph.nodes if node in stored and node.shape == shape]
        for part in _parts(graph, roots, stored, limits) if fuse else ([root] for root in roots):
            nodes, reads = _cone(part, stored)
            groups.append(Group(shape, nodes, reads, {node: stored[node] for node in part}))
    order = nx.lexicographical_topological_sort(dependencies(groups), key=lambda i: groups[i].nodes[-1].id)
    return [groups[i] for i in order]


def dependencies(groups: list[Group]) -> nx.DiGraph:
    """An edge from each kernel, by position, to those that read what it writes."""
    writer = {node: i for i, each in enumerate(groups) for node in each.writes}
    dag: nx.DiGraph = nx.DiGraph()
    dag.add_nodes_from(range(len(groups)))
    dag.add_edges_from(
        (writer[node], i) for i, each in enumerate(groups) for node in each.reads if node in writer
    )
    return dag


def _stored(graph: Graph, fuse: bool) -> dict[Node, str]:
    stored = {node: RESULT for node in (*graph.outputs, *graph.checks) if node.size}
    work: dict[Node, int] = {}  # per element, counting the arguments that aren't broadcast
    for node in graph.nodes:
        work[node] = cost(node) + max((work[arg] for arg in node.args if arg.size == node.size), default=0)
    evaluations: dict[Node, int] = {}
    for node in reversed(graph.nodes):
        needed = max((evaluations[user] for user in graph.users(node)), default=0)
        if node.args and node not in stored:
            if not fuse:
                stored[node] = "fusion is off"
            elif work[node] >= _DEAR_COST and work[node] * (needed - node.size) >= _DEAR_WASTE:
                stored[node] = f"it is dear, and broadcasting would compute it {needed // node.size} times"
        evaluations[node] = node.size if node in stored else needed
    return stored


def _cone(roots: Iterable[Node], stored: dict[Node, str]) -> tuple[list[Node], list[Node]]:
    """The nodes that a kernel computes to write `roots`, and those that it reads."""
    computed, reads = set(roots), set()
    pending = list(computed)
    while pending:
        for arg in pending.pop().args:
            if arg in computed:
                continue
            if arg.is_given or arg in stored:
                reads.add(arg)
            else:
                computed.add(arg)
                pending.append(arg)
    return sorted(computed, key=lambda node: node.id), sorted(reads, key=lambda node: node.id)


def _parts(graph: Graph, roots: list[Node], stored: dict[Node, str], limits: Limits) -> Iterator[list[Node]]:
    """Splits the work for one shape into kernels that fit the device, and gives what each writes."""
    nodes, reads = _cone(roots, stored)
    budget = Budget(limits)
    for node in nodes:
        budget.spend(node)
    if not (reason := budget.exceeded(len(reads), len(roots))):
        yield roots
        return
    body = [node for node in nodes if node.args and node.shape == roots[0].shape]
    for node in body:
        for arg in node.args:
            if arg.args and arg.shape != node.shape:
                stored.setdefault(arg, reason)
    start = 0
    while start < len(body):
        start, writes, reason = _longest_run(graph, body, start, stored, limits)
        for node in writes:
            stored.setdefault(node, reason)
        yield writes


def _longest_run(
    graph: Graph, body: list[Node], start: int, stored: dict[Node, str], limits: Limits
) -> tuple[int, list[Node], str]:
    """The end of the longest run from `start` that fits a kernel, what it writes, and why it ends."""
    budget = Budget(limits)
    inside: set[Node] = set()
    reads: set[Node] = set()
    live: dict[Node, int] = {}  # the users still to come; a stored node never runs out
    end, writes, reason = start, [], ""
    for position in range(start, len(body)):
        node = body[position]
        for arg in set(node.args):
            if arg in live:
                live[arg] -= 1
                if not live[arg]:
                    del live[arg]
            elif arg.is_given or arg in stored:
                reads.add(arg)
            elif arg not in inside:
                budget.spend(arg)
                inside.add(arg)
        budget.spend(node)
        live[node] = graph.dag.out_degree(node.id) + (node in stored)
        if position == start or not (excess := budget.exceeded(len(reads), len(live))):
            end, writes, reason = position + 1, list(live), ""
        else:
            reason = reason or excess
            # Too many live values may pass as the run goes on; nothing else does.
            if budget.exceeded(len(reads), 1):
                break
    return end, writes, reason
