"""From a traced graph to its plan: simplify, group, then write each group's shader and dispatches."""

import math
from collections.abc import Iterator

import networkx as nx

from fusegl.codegen import compute
from fusegl.codegen.lower import Lowered, lower
from fusegl.codegen.plan import SLACK, Binding, Dispatch, Kernel, Plan
from fusegl.codegen.scalars import Scalars
from fusegl.codegen.schedule import Schedule, schedule
from fusegl.errors import LimitError
from fusegl.fusion.group import Group, dependencies, group
from fusegl.fusion.simplify import simplify
from fusegl.ir.graph import Graph, Node
from fusegl.ir.text import type_text
from fusegl.limits import Limits


def build(name: str, traced: Graph, limits: Limits, *, doubles: bool = True, fuse: bool = True) -> Plan:
    graph = simplify(traced)
    groups = group(graph, limits, fuse=fuse)
    kernels = [_kernel(position, each, limits, Scalars(doubles)) for position, each in enumerate(groups)]
    fused = nx.relabel_nodes(dependencies(groups), dict(enumerate(kernel.name for kernel in kernels)))
    for kernel, each in zip(kernels, groups, strict=True):
        fused.add_node(
            kernel.name, ops=tuple(node.label for node in each.nodes if node.args), shape=each.shape
        )
    return Plan(traced.dag, fused, kernels, name, graph)


def _kernel(position: int, group: Group, limits: Limits, scalars: Scalars) -> Kernel:
    for node in (*group.reads, *group.writes):
        _require(node, limits.array_bytes, "that one array may hold")
    chosen = schedule(group, limits)
    lowered = lower(group, chosen, limits, scalars)
    ops = list(dict.fromkeys(node.label for node in group.nodes if node.args))
    return Kernel(
        "_".join([f"k{position}", *(ops if len(ops) <= 4 else [*ops[:2], "to", ops[-1]])]),
        compute.source(
            lowered, chosen, limits, quick=limits.software
        ),  # a GPU really skips an untaken branch
        compute.source(lowered, chosen, limits, quick=False),
        group,
        tuple(_dispatches(group, lowered, chosen, limits)),
        tuple(lowered.uniforms),
        tuple(lowered.checks),
        tuple(lowered.snippets),
    )


def _require(node: Node, limit: int, what: str) -> None:
    if node.nbytes > limit:
        raise LimitError(
            f"{type_text(node)} takes {node.nbytes:,} bytes, more than the {limit:,} {what} on this device. "
            "Call the function on parts of the data." + (f"\n  at {node.line}" if node.line else "")
        )


def _dispatches(group: Group, lowered: Lowered, chosen: Schedule, limits: Limits) -> Iterator[Dispatch]:
    """As many as it takes to keep within the device's binding sizes and work group count."""
    words = {node: reader.words for node, reader in lowered.readers.items()}
    room = {node: limits.block_bytes - SLACK for node in (*words, *lowered.writers)}
    if limits.texture_reads:
        room.update({node: limits.texels * 4 * width - SLACK for node, width in words.items()})
    windowed = lowered.windowed | set(lowered.writers)
    for node in room.keys() - windowed:
        _require(node, room[node], "that a shader can reach in a broadcast operand")
    most = min(
        [
            limits.groups * chosen.group_size * chosen.tile,
            *(room[node] // node.dtype.itemsize for node in windowed),
        ]
    )
    most -= most % math.lcm(chosen.tile, limits.alignment, 16)
    size = math.prod(group.shape)
    for start in range(0, size, most):
        count = min(most, size - start)
        spans = {node: (start, count) if node in windowed else (0, node.size) for node in room}
        bindings = {
            node: Binding(
                node.id, first * node.dtype.itemsize, length * node.dtype.itemsize + SLACK, words.get(node, 0)
            )
            for node, (first, length) in spans.items()
        }
        groups = -(-count // (chosen.tile * chosen.group_size))
        reads, writes = (tuple(bindings[node] for node in nodes) for nodes in (words, lowered.writers))
        yield Dispatch(start // chosen.tile, count, groups, reads, writes)
