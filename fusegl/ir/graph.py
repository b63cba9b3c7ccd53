"""The DAG of primitives.

| `op`           | `attr`                | Value                                                        |
|----------------|-----------------------|--------------------------------------------------------------|
| `input`        | its position          | an array argument                                            |
| `array`        | an ndarray            | an array that the function captured or built on the host     |
| `scalar`       | its slot on the tape  | a number worked out in Python at each call                   |
| `const`        | a NumPy scalar        | the same number everywhere                                   |
| `index`        | an `Index`            | that expression of the coordinates                           |
| an `Op`'s name | the `Op`              | that op of its arguments, which broadcast                    |
| `snippet`      | an `Op`               | the same for a user's GLSL                                   |
| `cast`         |                       | its argument, broadcast, in this node's dtype                |
| `view`         | an `Index` an axis    | its argument at those coordinates                            |
| `gather`       |                       | the first argument at the coordinates that the others hold   |
| `reduce`       | (`Op`, its identity)  | its argument, combined along the last axis                   |
| `update`       | a `range` an axis     | the first argument, with the second in that box              |
| `scatter`      | "set", "add" or "max" | the first, with the third put at the second's flat positions |
| `check`        | (error type, message) | none: the call fails if its argument is true anywhere        |
"""

import linecache
import math
import os
from dataclasses import dataclass
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

Shape = tuple[int, ...]


class Line(NamedTuple):
    """A line of the user's source."""

    file: str
    number: int

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.number).strip()

    @property
    def brief(self) -> str:
        """Without the folder, so the same on every machine."""
        return str(self).removeprefix(os.path.dirname(self.file) + os.sep)

    def __str__(self) -> str:
        return f"{self.file}:{self.number}" + (f": {self.text}" if self.text else "")


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Node:
    id: int
    op: str
    args: tuple["Node", ...]
    shape: Shape
    dtype: np.dtype
    attr: Any
    line: Line | None
    varies: bool  # it depends on an array argument

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def label(self) -> str:
        """The op as its user knows it."""
        if self.op == "reduce":
            return f"reduce_{self.attr[0].name}"
        return str(self.attr.name) if self.op == "snippet" else self.op

    @property
    def is_given(self) -> bool:
        """Whether its values are in a buffer before any kernel runs."""
        return self.op in ("input", "array")

    def __repr__(self) -> str:
        return f"%{self.id}"


class Graph:
    """Nodes in the order of their making, which is a topological order."""

    def __init__(self) -> None:
        self.dag: nx.DiGraph = nx.DiGraph()
        self.nodes: list[Node] = []
        self.outputs: list[Node] = []
        self.overwrites: dict[int, int] = {}  # by position, the outputs that are an input's new contents

    def add(
        self, op: str, args: tuple[Node, ...], shape: Shape, dtype: np.dtype, attr: Any, line: Line | None
    ) -> Node:
        varies = op == "input" or any(arg.varies for arg in args)
        node = Node(len(self.nodes), op, args, shape, dtype, attr, line, varies)
        self.nodes.append(node)
        self.dag.add_node(
            node.id, op=node.label, shape=shape, dtype=dtype, args=tuple(arg.id for arg in args)
        )
        self.dag.add_edges_from((arg.id, node.id) for arg in args)
        return node

    def users(self, node: Node) -> list[Node]:
        return [self.nodes[user] for user in self.dag.successors(node.id)]

    def updates_of_arguments(self) -> dict[Node, int]:
        """The updates and scatters that lead straight to an argument's new contents, with its position."""
        found = {}
        for output, argument in self.overwrites.items():
            node = self.outputs[output]
            while node.op in ("update", "scatter"):
                found[node], node = argument, node.args[0]
        return found

    @property
    def checks(self) -> list[Node]:
        return [node for node in self.nodes if node.op == "check"]
