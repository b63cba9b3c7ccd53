"""The plan: all that a backend needs to run a function, as plain data."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import networkx as nx

from fusegl.fusion.group import Group, Stage
from fusegl.ir.graph import Graph
from fusegl.ir.ops import Snippet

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


@dataclass(eq=False, repr=False)
class Built:
    """The data of a `fusegl.Plan`."""

    graph: nx.DiGraph
    fused: nx.DiGraph
    kernels: list[Kernel]
    _name: str
    _simplified: Graph
    _stages: list[Stage]
