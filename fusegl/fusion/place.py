"""Decides what is stored, and which kernel computes the rest.

One pass goes from the results back to the inputs. By the time it meets a node it knows every kernel
that needs it, and at which coordinates, so it can tell what computing it there would waste.
"""

from collections import defaultdict
from typing import NamedTuple

from fusegl.fusion.cost import STORE, is_loop, passes
from fusegl.fusion.group import RESULT, Group, Loop
from fusegl.ir.access import operands
from fusegl.ir.graph import Graph, Node, Shape
from fusegl.ir.index import Coords, Index
from fusegl.limits import Limits

_MOST_PLACES = 32  # at which one node is computed
_MOST_CODE = 1500  # that its copies may take
# Below these amounts of wasted work, another dispatch would cost more than it saves.
_BROADCAST_WASTE = 500_000_000
_LOOP_WASTE = 200_000
_FEW_INVOCATIONS, _MUCH_WORK = 32, 1 << 17
_LARGE = 4096  # elements in an array that is worth updating in place

Need = tuple[Group, Coords]


class Cut(NamedTuple):
    """A node that has to be stored, whatever it costs."""

    reason: str
    part: int


class Waste(NamedTuple):
    """What computing a node wherever it is needed would come to."""

    places: int
    evaluations: int
    in_loop: bool

    def reason(self, node: Node, work: int, expanded: bool) -> str:
        """Why to store the node instead, given the work for one element; empty for no reason."""
        times = self.evaluations / node.size
        if self.places > _MOST_PLACES or (
            self.places > 1 and self.places * work > _MOST_CODE and not expanded and not is_loop(node)
        ):
            return f"it is needed in {self.places} places"
        wasted = work * (self.evaluations - node.size)
        if expanded and times <= 8:
            return ""
        if times > self.places:  # it is broadcast
            in_loop = self.in_loop or node.op == "reduce"
            is_dear = wasted > (_LOOP_WASTE if in_loop else _BROADCAST_WASTE) and work >= (
                0 if in_loop else STORE // 2
            )
            if not is_dear and work * (self.places - 1) <= STORE:
                return ""
        return f"it would be computed {times:.0f} times" if wasted > STORE * node.size else ""


class Placement:
    def __init__(self, graph: Graph, limits: Limits, work: dict[Node, int], cuts: dict[Node, Cut]) -> None:
        self.groups: list[Group] = []
        self.wastes: dict[Node, Waste] = {}
        self.expanded = _expanded(graph)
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
            for table in (group.writes, group.nodes, group.reads):
                items = list(table.items())
                table.clear()
                table.update(reversed(items))  # type: ignore[arg-type]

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
        self.wastes[node] = Waste(
            len(needs), sum(group.evaluations(coords) for group, coords in needs), in_loop
        )
        return self.wastes[node].reason(node, self._work[node], node in self.expanded)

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
            needed = [
                (node.args[0], (*coords, self._variable(node, group, coords, node.args[0].shape[-1], True)))
            ]
        else:
            needed = operands(node, coords)
        if node.op == "gather":
            source = node.args[0]
            anywhere = (self._variable(node, group, coords, extent, False) for extent in source.shape)
            # An `index` argument is known here and now, which keeps a row of the source a run.
            known = (
                arg.attr.substitute({f"i{axis}": each for axis, each in enumerate(own)})
                if arg.op == "index"
                else None
                for arg, own in needed
            )
            needed.append(
                (
                    source,
                    tuple(
                        unknown if each is None else each
                        for each, unknown in zip(known, anywhere, strict=True)
                    ),
                )
            )
        if node.op == "gather" or (node.op == "view" and node in self._gathered):
            self._gathered.add(node.args[0])
        for arg, where in needed:
            self._needs[arg][group, where] = None

    def _variable(self, node: Node, group: Group, coords: Coords, extent: int, is_loop: bool) -> Index:
        outer = group.depends(coords)
        name = f"k{len(group.loops)}"
        group.loops[name] = Loop(extent if is_loop else 1, outer)
        return Index.variable(name, extent)


def _is_patch(node: Node) -> bool:
    return node.op == "scatter" or (node.op == "update" and node.args[1].size * 8 <= node.size)


def _patched(graph: Graph) -> set[Node]:
    """The ends of chains of small updates for which passing over the whole array would be a waste."""
    chains: dict[Node, tuple[int, Node]] = {}  # the length, and the array that it starts from
    for node in filter(_is_patch, graph.nodes):
        length, start = chains.get(node.args[0], (0, node.args[0]))
        chains[node] = length + 1, start
    ends = {node for node, (length, _) in chains.items() if length > (8 if node.size >= _LARGE else 64)}
    for output, argument in graph.overwrites.items():
        node = graph.outputs[output]
        if (
            node in chains
            and node.size >= _LARGE
            and (chains[node][1].op, chains[node][1].attr) == ("input", argument)
        ):
            ends.add(node)
    return ends


def _expanded(graph: Graph) -> set[Node]:
    """Large nodes that broadcasting has made far larger than what they come from, such as all pairs' differences."""
    sources: dict[Node, int] = {}
    for node in graph.nodes:
        is_source = node.is_given or node.op in ("reduce", "gather")
        sources[node] = (
            node.size if is_source else max((sources[arg] for arg in node.args), default=node.size)
        )
    return {node for node, size in sources.items() if node.size > 16 * max(size, 4096)}
