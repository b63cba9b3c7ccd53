"""Decides what is stored, and which kernel computes the rest.

One pass goes from the results back to the inputs. By the time it meets a node it knows every kernel
that needs it, and at which coordinates, so it can tell what computing it there would waste.
"""

from collections import defaultdict
from typing import NamedTuple

from fusegl.fusion.cost import passes
from fusegl.fusion.group import RESULT, Group
from fusegl.fusion.waste import Waste, expanded
from fusegl.ir.access import operands
from fusegl.ir.graph import Graph, Node, Shape
from fusegl.ir.index import Coords, Index, at
from fusegl.limits import Limits

_FEW_INVOCATIONS, _MUCH_WORK = 32, 1 << 17
_LARGE = 4096  # elements in an array that is worth updating in place

Need = tuple[Group, Coords]


class Cut(NamedTuple):
    """A node that has to be stored, whatever it costs."""

    reason: str
    part: int


class Placement:
    def __init__(self, graph: Graph, limits: Limits, work: dict[Node, int], cuts: dict[Node, Cut]) -> None:
        self.groups: list[Group] = []
        self.wastes: dict[Node, Waste] = {}
        self._expanded = expanded(graph)
        self._limits, self._work, self._cuts = limits, work, cuts
        self._results = {node for node in (*graph.outputs, *graph.checks) if node.size}
        self._patched = _patched(graph)
        self._needs: dict[Node, dict[Need, None]] = defaultdict(dict)
        self._gathered: set[Node] = set()
        self._overwritten: dict[Node, int] = {}  # by a group of this level
        self._by_key: dict[tuple[Shape, int, int], Group] = {}
        for node in reversed(graph.nodes):
            self._place(node, list(self._needs.pop(node, ())))
        for group in self.groups:
            group.writes = dict(reversed(group.writes.items()))
            group.nodes, group.reads = (
                dict(reversed(group.nodes.items())),
                dict(reversed(group.reads.items())),
            )

    def _place(self, node: Node, needs: list[Need]) -> None:
        if not needs and node not in self._results and node not in self._overwritten:
            return
        home = None
        if not node.is_given and (reason := self._reason(node, needs)):
            home = self._home(node, needs)
            home.writes[node] = reason
            self._compute(node, home, home.own)
        for group, coords in needs:
            if not node.is_given and (home is None or node.op == "const"):
                self._compute(node, group, coords)
            elif group is not home:
                group.reads.setdefault(node, []).append(coords)

    def _in_place(self, node: Node) -> bool:
        return (
            node.op == "scatter" or node in self._patched or (node in self._overwritten and _is_patch(node))
        )

    def _reason(self, node: Node, needs: list[Need]) -> str:
        """Why the node is stored; empty if it isn't."""
        if node in self._results:
            return RESULT
        if node in self._cuts:
            return self._cuts[node].reason
        if self._in_place(node):
            return "it changes an array in place"
        if node in self._overwritten:
            return "it is then changed in place"
        if (
            node.op in ("view", "gather")
            and node.args[0] in self._overwritten
            and node.size * 4 <= node.args[0].size
        ):
            return "the array that it comes from is then changed in place"
        if not node.args or node.op == "view":
            return ""
        if node in self._gathered:
            return "it is read at positions that depend on the data"
        in_loop = any(group.extents(coords) for group, coords in needs)
        if in_loop and any(
            passes(node) * group.trips(node, coords) > self._limits.loop_passes // 16
            for group, coords in needs
        ):
            return "it would be a loop inside a long loop"
        if node.op == "reduce" and (reason := self._reason_for_reduction(node, needs)):
            return reason
        if node.nbytes > self._limits.array_bytes:
            return ""
        evaluations = sum(group.evaluations(coords) for group, coords in needs)
        self.wastes[node] = Waste(node, len(needs), evaluations, in_loop, node in self._expanded)
        return self.wastes[node].reason(self._work[node])

    def _reason_for_reduction(self, node: Node, needs: list[Need]) -> str:
        for group, coords in needs:
            rows = group.invocations(coords)
            along = group.row if group.is_per_row(coords) else 1
            if max(group.trips(node, coords), along // 4) > self._limits.loop_passes // 6:
                return "its loop, with those around it, would be too long"
            serial = max(along, group.evaluations(coords) // rows * node.args[0].shape[-1])
            if rows < _FEW_INVOCATIONS and rows * serial > _MUCH_WORK and (along > 1 or node.size > rows):
                return "too few invocations would share the work"
        return ""

    def _home(self, node: Node, needs: list[Need]) -> Group:
        """The group that writes the node: a reader's own, if that reads it only element by element."""
        in_place = self._in_place(node)
        nearest = max((group for group, _ in needs), key=lambda group: group.level, default=None)
        part = self._cuts[node].part if node in self._cuts else nearest.part if nearest else 0

        def joins(group: Group, coords: Coords) -> bool:
            return (
                not in_place
                and not group.target
                and (group.shape, group.own, group.part) == (node.shape, coords, part)
            )

        levels = [group.level + (not joins(group, coords)) for group, coords in needs]
        later = (node, node.args[0]) if node.op in ("view", "gather") else (node,)
        level = max(
            [0, *levels, *(self._overwritten[each] + 1 for each in later if each in self._overwritten)]
        )
        if in_place:
            self.groups.append(Group(node.args[1].shape, level, part, node))
            return self.groups[-1]
        if (key := (node.shape, level, part)) not in self._by_key:
            self._by_key[key] = Group(*key)
            self.groups.append(self._by_key[key])
        return self._by_key[key]

    def _compute(self, node: Node, group: Group, coords: Coords) -> None:
        group.nodes.setdefault(node, []).append(coords)
        if node is group.target:
            base = node.args[0]
            self._overwritten[base] = max(group.level, self._overwritten.get(base, 0))
            needed = [(arg, coords) for arg in node.args[1:]]
        elif node.op == "reduce":
            extent = node.args[0].shape[-1]
            needed = [(node.args[0], (*coords, Index.variable(group.loop(extent, coords), extent)))]
        else:
            needed = operands(node, coords)
        if node.op == "gather":
            # A position that only the data knows is like the variable of a loop of one pass.
            where = (
                at((arg.attr,), own)[0]
                if arg.op == "index"
                else Index.variable(group.loop(1, coords), extent)
                for (arg, own), extent in zip(needed, node.args[0].shape, strict=True)
            )
            needed = [*needed, (node.args[0], tuple(where))]
        if node.op == "gather" or (node.op == "view" and node in self._gathered):
            self._gathered.add(node.args[0])
        for arg, place in needed:
            self._needs[arg][group, place] = None


def _is_patch(node: Node) -> bool:
    return node.op == "scatter" or (node.op == "update" and node.args[1].size * 8 <= node.size)


def _patched(graph: Graph) -> set[Node]:
    """The ends of chains of small updates for which passing over the whole array would be a waste."""
    chains: dict[Node, tuple[int, Node]] = {}  # the length, and the array that it starts from
    for node in filter(_is_patch, graph.nodes):
        length, start = chains.get(node.args[0], (0, node.args[0]))
        chains[node] = length + 1, start
    ends = {node for node, (length, _) in chains.items() if length > (8 if node.size >= _LARGE else 16)}
    for output, argument in graph.overwrites.items():
        node = graph.outputs[output]
        if (
            node in chains
            and node.size >= _LARGE
            and (chains[node][1].op, chains[node][1].attr) == ("input", argument)
        ):
            ends.add(node)
    return ends
