"""What the kernels that run later want of each node, as far as partitioning has come."""

from collections import defaultdict
from dataclasses import dataclass, field

from fusegl.fusion.group import Group
from fusegl.ir.graph import Node
from fusegl.ir.index import Coords

Use = tuple[Group, Coords]  # a kernel, and where it wants a node's value


@dataclass
class Uses:
    """`partition.py` fills it in, and `storage.py` only reads it."""

    by_node: dict[Node, dict[Use, None]] = field(default_factory=lambda: defaultdict(dict))
    gathered: set[Node] = field(default_factory=set)  # read at positions that depend on the data
    hosted: set[Node] = field(default_factory=set)  # read by host calls
    overwritten: dict[Node, list[Group]] = field(default_factory=dict)  # by these kernels, in place
    carried: dict[Node, int] = field(default_factory=dict)  # taken by a host's loop, with their lowest levels

    def of(self, node: Node) -> list[Use]:
        return list(self.by_node.get(node, ()))
