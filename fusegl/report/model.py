"""A plan as plain data: the JSON file, from which the other formats are made too.

It is the node-link data of the ops as traced, with the summary as the graph's attributes. `fused` is the
node-link data of the kernels. docs/inspecting.md lists the fields.
"""

import os
from typing import Any, NamedTuple

import networkx as nx

from fusegl.codegen.compilation import Compilation, Kernel
from fusegl.ir.graph import Graph, Node
from fusegl.ir.line import Line
from fusegl.ir.primitives import CallArray, Full, Input, depth
from fusegl.ir.text import node_text, type_text
from fusegl.limits import Limits
from fusegl.report import traffic
from fusegl.report.boundaries import boundaries
from fusegl.report.hints import hints
from fusegl.report.profile import Profile

VERSION = 1

Data = dict[str, Any]


class Origin(NamedTuple):
    """What a plan was made from, and for."""

    traced: Graph
    device: str
    limits: Limits
    doubles: bool
    pinned: list[str]  # the float arguments whose values the trace needed
    why_plain: str  # why a call on host arrays does without the plan, if it does


def model(plan: Compilation, origin: Origin, profile: Profile | None = None) -> Data:
    kernels_of = _kernels_of_traced(plan)
    ops: nx.DiGraph = nx.DiGraph(**_summary(plan, origin))
    for node in origin.traced.nodes:
        ops.add_node(node.id, **_op(node, origin.traced), kernels=kernels_of.get(node.id, []))
    ops.add_edges_from(origin.traced.to_networkx().edges)
    fused: nx.DiGraph = nx.DiGraph()
    for kernel, reasons in boundaries(plan).items():
        fused.add_node(kernel.name, **_kernel(kernel, plan._simplified), boundaries=reasons)
    fused.add_edges_from(plan.fused.edges)
    return {
        "version": VERSION,
        **nx.node_link_data(ops, edges="edges"),
        "fused": nx.node_link_data(fused, edges="edges"),
        "profile": profile and profile._data(),
    }


def _kernels_of_traced(plan: Compilation) -> dict[int, list[str]]:
    """By a traced node's id, the kernels that compute it, or a part of it if it is a composite."""
    graph = plan._simplified
    computing: dict[Node, dict[str, None]] = {}
    for kernel in plan.kernels:
        for node in kernel._group.nodes:
            for each in (node, graph.part_of.get(node, node)):
                computing.setdefault(each, {})[kernel.name] = None
    origins = dict(graph.origins)
    if graph.unexpanded:
        origins |= {traced: node for traced, node in graph.unexpanded.origins.items() if node in computing}
    return {traced: list(computing.get(node, ())) for traced, node in origins.items()}


def count_ops(plan: Compilation) -> int:
    return sum(1 for _, args in plan.graph.nodes(data="args") if args)


def _summary(plan: Compilation, origin: Origin) -> Data:
    graph = plan._simplified
    found = hints(plan, origin.limits, origin.doubles, origin.pinned, origin.why_plain)
    return {
        "name": plan._name,
        "device": origin.device,
        "ops": count_ops(plan),
        "kernels": len(plan.kernels),
        "shaders": len({kernel.source for kernel in plan.kernels if not kernel.on_host}),
        "fused_bytes": sum(
            traffic.kernel_bytes(each._group) * traffic.runs(each._group.within) for each in plan.kernels
        ),
        "unfused_bytes": traffic.unfused_bytes(plan),
        "peak_bytes": traffic.peak_bytes(plan),
        "inputs": [{"id": node.id, **_op(node, graph)} for node in graph.nodes if node.op.is_given],
        "results": [_value(node) for node in graph.outputs],
        "hints": [{"text": hint.text, "line": line_data(hint.line)} for hint in found],
    }


def _kernel(kernel: Kernel, graph: Graph) -> Data:
    group = kernel._group
    return {
        "shape": list(group.shape),
        "ops": [{"id": node.id, **_op(node, graph)} for node in group.nodes if not isinstance(node.op, Full)],
        "reads": [_value(node) for node in dict.fromkeys(group.inputs)],
        "writes": [_value(node) for node in group.outputs],
        "bytes": traffic.kernel_bytes(group),
        "runs": traffic.runs(group.within),
        "loop_depth": depth(group.within),
        "source": kernel.source,
    }


def _op(node: Node, graph: Graph) -> Data:
    return {
        "op": node.label,
        "shape": list(node.shape),
        "dtype": str(node.dtype),
        "args": [arg.id for arg in node.args],
        "name": _name(node, graph),
        "text": node_text(node),
        "line": line_data(node.line),
    }


def _name(node: Node, graph: Graph) -> str | None:
    if isinstance(node.op, CallArray):
        return "(list of floats)"
    return graph.names.get(node.op.position) if isinstance(node.op, Input) else None


def _value(node: Node) -> Data:
    return {"id": node.id, "type": type_text(node)}


def line_data(line: Line | None) -> Data | None:
    """Without the folder, so the same on every machine."""
    return {"file": os.path.basename(line.file), "number": line.number, "text": line.text} if line else None
