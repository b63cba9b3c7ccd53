"""An artifact, together with the graphs and kernels that it was made from, for reports to show."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import networkx as nx

from fusegl.artifact import Artifact, Program
from fusegl.fusion.group import RESULT, Group, Region
from fusegl.fusion.order import dependencies
from fusegl.ir.graph import Graph
from fusegl.ir.index import axes
from fusegl.ir.primitives import HostCall


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    _group: Group = field(repr=False)
    _program: Program | None = field(repr=False)
    _reason: str = field(default="", repr=False)  # why it has no program
    _routine: str = field(default="NumPy", repr=False)  # and what does its work then

    @property
    def source(self) -> str:
        """Its complete GLSL."""
        if self._program is None:
            return f"// No shader: {self._routine} does the work on the host.\n// {self._reason}\n"
        return self._program.shader.source

    @property
    def on_host(self) -> bool:
        """Whether NumPy does its work. Its source is then a comment that says why."""
        return self._program is None


@dataclass(eq=False, repr=False)
class Compilation:
    """The data of a `fusegl.Plan`."""

    _traced: Graph
    fused: nx.DiGraph
    kernels: list[Kernel]
    _name: str
    _simplified: Graph
    _regions: list[Region]
    _artifact: Artifact | None  # None if the host does all the work

    @cached_property
    def graph(self) -> nx.DiGraph:
        return self._traced.to_networkx()


def kernels_of(groups: list[Group], programs: dict[Group, Program]) -> list[Kernel]:
    return [_kernel(_name(i, group), group, programs.get(group)) for i, group in enumerate(groups)]


def _kernel(name: str, group: Group, program: Program | None) -> Kernel:
    if program:
        return Kernel(name, group, program)
    call = group.first_write.op_as(HostCall)
    return Kernel(name, group, None, call.reason, call.numpy_name)


def _name(position: int, group: Group) -> str:
    ops = group.ops
    if len(ops) > 4:
        ops = [*ops[:2], "to", ops[-1]]
    return "_".join([f"k{position}", *ops])


def kernel_graph(kernels: list[Kernel]) -> nx.DiGraph:
    names = {position: kernel.name for position, kernel in enumerate(kernels)}
    dag = nx.relabel_nodes(dependencies([kernel._group for kernel in kernels]), names)
    for kernel in kernels:
        ops = tuple(node.label for node in kernel._group.nodes if node.args)
        dag.add_node(kernel.name, ops=ops, shape=kernel._group.shape)
    return dag


def for_host(name: str, traced: Graph, graph: Graph, reason: str) -> Compilation:
    """One whose only kernel is the whole of `graph`."""
    group = Group(max((node.shape for node in graph.outputs), key=math.prod, default=()), 0, 0, None)
    group.reads = {node: [axes(node.shape)] for node in graph.nodes if node.op.is_given}
    group.nodes = {node: [axes(node.shape)] for node in graph.nodes if not node.op.is_given}
    group.writes = dict.fromkeys(graph.outputs, RESULT)
    kernels = [Kernel("k0_on_host", group, None, reason)]
    return Compilation(traced, kernel_graph(kernels), kernels, name, graph, [group], None)
