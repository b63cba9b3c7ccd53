"""The plan: all that a backend needs to run a function, as plain data."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import networkx as nx

from fusegl.fusion.group import RESULT, Group, Repeat, Stage
from fusegl.ir.graph import Graph
from fusegl.ir.ops import Snippet
from fusegl.ir.text import node_text, type_text

LAUNCH_LOCATION, NUMBERS_LOCATION = 0, 256
NO_FAILURE = (1 << 31) - 1  # in the status word that holds the first check to fail


class Binding(NamedTuple):
    """The bytes of a buffer that one dispatch sees."""

    offset: int
    size: int
    words: int  # in one fetch


class Dispatch(NamedTuple):
    launch: tuple[int, ...]
    groups: int
    reads: tuple[Binding, ...]  # in the order of the group's
    writes: tuple[Binding, ...]


@dataclass(frozen=True, eq=False)
class Program:
    """What kernels of the same structure share."""

    source: str
    # Run in place of `source` after it has met a case that it leaves out, such as a huge angle.
    full_source: str
    launch: tuple[str, ...]  # the names of a dispatch's integers
    dispatches: tuple[Dispatch, ...]
    snippets: tuple[Snippet, ...]
    texture_reads: bool
    # A loop in the shader may need each dispatch made several times; 0 means until it reports its end.
    rounds: int
    saved_bytes: int  # that it keeps from one round to the next
    # For each write, the bytes by which its binding moves on with each pass of the host's loop.
    slides: tuple[int, ...]
    alignment: int  # to which that move is rounded down

    @cached_property
    def has_status(self) -> bool:
        return "buffer Status {" in self.source


@dataclass(frozen=True, eq=False)
class Drawing:
    """A `Program` for fragment shaders."""

    source: str
    full_source: str  # drawn after `source` if that has left out any pixel
    vertex_source: str
    launch: dict[str, int]  # the backend fills in those that are missing from the plan, which are 0
    snippets: tuple[Snippet, ...]
    viewport: tuple[int, int]
    points: int  # how many a scatter draws; 0 for a rectangle
    has_status: bool  # it can fail


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    _program: Program | Drawing = field(repr=False)
    _group: Group = field(repr=False)

    @property
    def source(self) -> str:
        """Its complete GLSL."""
        return self._program.source


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """A function compiled for some arguments.

    `graph` is the NetworkX DAG of the ops as traced, `fused` that of the kernels, and `kernels` lists
    them in the order in which they run. `str(plan)` shows it all.
    """

    graph: nx.DiGraph
    fused: nx.DiGraph
    kernels: list[Kernel]
    _name: str
    _simplified: Graph
    _stages: list[Stage]

    def __repr__(self) -> str:
        ops = sum(1 for _, args in self.graph.nodes(data="args") if args)
        return f"<Plan of {self._name}: {_count(ops, 'op')} in {_count(len(self.kernels), 'kernel')}>"

    def __str__(self) -> str:
        graph = self._simplified
        lines = [repr(self)[1:-1], *(f"  {node_text(node)}" for node in graph.nodes if node.is_given)]
        lines.append(
            f"  results: {', '.join(f'{node!r}: {type_text(node)}' for node in graph.outputs) or 'none'}"
        )
        lines += _stages_text(self._stages, {kernel._group: kernel for kernel in self.kernels})
        shown: dict[str, str] = {}
        for kernel in self.kernels:
            first = shown.setdefault(kernel.source, kernel.name)
            lines += [
                "",
                f"GLSL of {kernel.name}",
                kernel.source if first == kernel.name else f"as for {first}",
            ]
        return "\n".join(lines)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _stages_text(stages: list[Stage], kernels: dict[Group, Kernel]) -> list[str]:
    lines = []
    for stage in stages:
        if isinstance(stage, Repeat):
            how = (
                f"while {stage.control!r}"
                if stage.control in stage.nexts
                else f"{stage.control or stage.loop.trips!r} times"
            )
            lines += ["", f"repeat {how}" + (f"  # {stage.loop.line.brief}" if stage.loop.line else "")]
            lines += (f"  {node_text(carry)}, then {value!r}" for carry, value in stage.nexts.items())
            lines += (f"  {line}".rstrip() for line in _stages_text(stage.body, kernels))
            lines += (f"  gives {final!r} from {carry!r}" for final, carry in stage.finals.items())
        else:
            lines += ["", *_kernel_text(kernels[stage])]
    return lines


def _kernel_text(kernel: Kernel) -> list[str]:
    group = kernel._group
    lines = [
        f"kernel {kernel.name} over {list(group.shape)}",
        f"  reads {', '.join(map(repr, group.reads)) or 'nothing'}",
    ]
    line = None
    for node in group.nodes:
        if node.op != "const":
            if node.line and node.line != line:
                line = node.line
                lines.append(f"  # {line.brief}")
            lines.append(f"  {node_text(node)}")
    for node, reason in group.writes.items():
        if node.op != "check":
            lines.append(f"  writes {node!r}" + ("" if reason == RESULT else f", because {reason}"))
    return lines
