"""The DAG of primitives, and its view for NetworkX."""

import math
from typing import NamedTuple, TypeVar

import networkx as nx
import numpy as np

from fusegl.ir.line import Line
from fusegl.ir.primitives import (
    Carry,
    Change,
    Check,
    Elementwise,
    Loop,
    LoopEnd,
    LoopIndex,
    Primitive,
    View,
    depth,
)
from fusegl.ir.shape import Shape

P = TypeVar("P", bound=Primitive)
_OF_LOOPS = (LoopIndex, Carry, LoopEnd)


class Node:
    """It never changes. A frozen dataclass would take several times as long to make."""

    __slots__ = ("args", "dtype", "id", "line", "loop", "op", "shape", "size", "varies")

    def __init__(
        self,
        id: int,
        op: Primitive,
        args: tuple["Node", ...],
        shape: Shape,
        dtype: np.dtype,
        line: Line | None,
    ) -> None:
        self.id, self.op, self.args, self.line = id, op, args, line
        self.shape, self.dtype, self.size = shape, dtype, math.prod(shape)
        varies, loop = op.varies, None
        for arg in args:
            varies = varies or arg.varies
            if arg.loop and depth(arg.loop) > depth(loop):
                loop = arg.loop
        if isinstance(op, _OF_LOOPS):
            loop = op.loop.parent if isinstance(op, LoopEnd) else op.loop
        self.varies: bool = varies  # it depends on an array argument, or on a loop
        self.loop: Loop | None = loop  # the innermost one in which it takes a new value at each iteration

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def label(self) -> str:
        return self.op.label

    @property
    def ends_loop(self) -> bool:
        return isinstance(self.op, LoopEnd)

    @property
    def is_reshape(self) -> bool:
        return isinstance(self.op, View) and self.op.reshapes(self.args[0].shape, self.shape)

    def applies(self, *names: str) -> bool:
        """Whether it is one of these functions from `ops.py`."""
        return isinstance(self.op, Elementwise) and self.op.name in names

    def op_as(self, kind: type[P]) -> P:
        """Its primitive, which the caller knows to be of this class."""
        assert isinstance(self.op, kind), self.op
        return self.op

    def __repr__(self) -> str:
        return f"%{self.id}"


class Ending(NamedTuple):
    """The arguments of a `LoopEnd`."""

    subject: Node
    step: Node
    control: Node  # the int32 number of iterations, or the bool carry that says whether to go on
    nexts: dict[Node, Node]  # for each carry that these depend on

    @classmethod
    def of(cls, args: tuple[Node, ...]) -> "Ending":
        return cls(args[0], args[1], args[2], dict(zip(args[3::2], args[4::2], strict=True)))

    @property
    def args(self) -> tuple[Node, ...]:
        return (*self[:3], *(node for pair in self.nexts.items() for node in pair))


class Graph:
    """Nodes in the order of their making, which is a topological order."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.outputs: list[Node] = []
        self._users: list[dict[Node, None]] = []  # by id, as far as `users` has got
        self.overwrites: dict[int, int] = {}  # by position, the outputs that are an input's new contents
        self.names: dict[int, str] = {}  # of the inputs, by position
        self.origins: dict[int, Node] = {}  # what has become of each traced node, by its id
        self.call_of: dict[Node, int] = {}  # as traced, those with one number are one pass for NumPy
        self.call_times: dict[int, float] = {}  # in nanoseconds, of the calls whose nodes wouldn't tell
        self.unexpanded: Graph | None = None  # the last one that had composites
        self.part_of: dict[Node, Node] = {}  # for the nodes of an expansion, the composite in `unexpanded`

    def succeed(self, old: "Graph", new: dict[Node, Node]) -> None:
        """Takes over what is known of the graph that this one was made from. `new` maps that one's nodes."""
        self.overwrites, self.names, self.unexpanded = old.overwrites, old.names, old.unexpanded
        origins = old.origins or dict(enumerate(old.nodes))
        self.origins = {traced: new[node] for traced, node in origins.items() if node in new}

    def add(
        self, op: Primitive, args: tuple[Node, ...], shape: Shape, dtype: np.dtype, line: Line | None
    ) -> Node:
        node = Node(len(self.nodes), op, args, shape, dtype, line)
        self.nodes.append(node)
        return node

    def to_networkx(self) -> nx.DiGraph:
        dag: nx.DiGraph = nx.DiGraph()
        for node in self.nodes:
            args = tuple(arg.id for arg in node.args)
            dag.add_node(node.id, op=node.label, shape=node.shape, dtype=node.dtype, args=args)
            dag.add_edges_from((arg, node.id) for arg in args)
        return dag

    def users(self, node: Node) -> list[Node]:
        for user in self.nodes[len(self._users) :]:
            self._users.append({})
            for arg in user.args:
                self._users[arg.id][user] = None
        return list(self._users[node.id])

    def leading_to(self, ends: list[Node]) -> list[Node]:
        """These, and all that they depend on."""
        needed = set(ends)
        for node in reversed(self.nodes):
            if node in needed:
                needed.update(node.args)
        return [node for node in self.nodes if node in needed]

    def updates_of_arguments(self) -> dict[Node, int]:
        """The updates and scatters that lead straight to an argument's new contents, with its position."""
        found = {}
        for output, argument in self.overwrites.items():
            node = self.outputs[output]
            while isinstance(node.op, Change):
                found[node], node = argument, node.args[0]
        return found

    @property
    def checks(self) -> list[Node]:
        return [node for node in self.nodes if isinstance(node.op, Check)]
