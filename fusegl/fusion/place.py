"""Decides what is stored, and which kernel computes the rest.

One pass goes from the results back to the inputs. By the time it meets a node it knows every kernel
that needs it, and at which coordinates, so it can tell what computing it there would waste.
"""

import math
from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

from fusegl.fusion.cost import LOAD, SHORT, is_loop, passes
from fusegl.fusion.group import RESULT, Group, Repeat, Stage
from fusegl.fusion.waste import Waste, epilogues, expanded
from fusegl.ir.access import computed_shape, tables
from fusegl.ir.graph import Ending, Graph, Loop, Node
from fusegl.ir.index import Coords, Index, at, unflatten
from fusegl.limits import TEXEL, Limits

_FEW_INVOCATIONS, _MUCH_WORK = 32, 1 << 17
_LARGE = 4096  # elements in an array that is worth updating in place
_HOISTED = 30  # the work from which it pays to store a value that is the same in every pass
_LOCAL_SIZE, _SERIAL_STEPS = 512, 6144  # the elements of one local array, and those computed for all
_STACKED = "a scan stacks it"

Need = tuple[Group, Coords]


class Cut(NamedTuple):
    """A node that has to be stored, whatever it costs."""

    reason: str
    part: int


class Placement:
    def __init__(
        self, graph: Graph, limits: Limits, work: dict[Node, int], cuts: dict[Node, Cut], inlined: set[Loop]
    ) -> None:
        self.groups: list[Group] = []
        self.repeats: dict[Loop, Repeat] = {}
        self.wastes: dict[Node, Waste] = {}
        self._expanded, self._epilogues = expanded(graph), epilogues(graph)
        self._limits, self._work, self._cuts, self._inlined = limits, work, cuts, inlined
        self._results = {node for node in (*graph.outputs, *graph.checks) if node.size}
        self._patched = _patched(graph)
        self._needs: dict[Node, dict[Need, None]] = defaultdict(dict)
        self._gathered: set[Node] = set()
        self._overwritten: dict[Node, list[Group]] = {}
        self._carried: dict[Node, int] = {}  # the buffers that a `Repeat` takes, with their lowest levels
        self._stacked: dict[Node, Node] = {}  # a stack that the kernel of its value is to write
        self._by_key: dict[tuple[Any, ...], Group] = {}
        ends: dict[Loop, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            if node.ends_loop and node.loop not in inlined:
                ends[node.attr].append(node)
        for node in reversed(graph.nodes):
            if not node.ends_loop or node.loop in inlined:
                self._place(node, list(self._needs.pop(node, ())))
            elif node is ends[node.attr][-1]:  # they stand together, so by now all their needs are known
                needs = {end: list(self._needs.pop(end, ())) for end in reversed(ends[node.attr])}
                needs = {end: each for end, each in needs.items() if each or self._demand(end)}
                if needs:
                    (self._place_inlined if node.attr in inlined else self._place_repeat)(node.attr, needs)
        for group in self.groups:
            group.writes = dict(reversed(group.writes.items()))
            group.nodes, group.reads = (
                dict(sorted(group.nodes.items(), key=lambda item: item[0].id)),
                dict(reversed(group.reads.items())),
            )

    def _place(self, node: Node, needs: list[Need]) -> None:
        stack = self._stacked.pop(node, None)
        if not needs and not stack and not self._demand(node):
            return
        is_buffer = node.is_given or (node.op == "carry" and node.loop not in self._inlined)
        reason = "" if is_buffer or node.loop in self._inlined else self._reason(node, needs)
        if not is_buffer and not stack and self._suits_local(node, needs, reason):
            group = needs[0][0]
            group.locals.add(node)
            group.reduces = True
            every = Index.variable(group.loop(node.size, (), is_unrolled=False), node.size)
            self._compute(node, group, unflatten(every, node.shape))
            return
        home = None
        if reason or stack:
            home = self._home(node, needs)
            home.cut = self._cuts[node].reason if node in self._cuts else home.cut
            if stack:
                self._write(stack, home, _STACKED)
                self._needs.pop(node)
            if reason or any(group is not home for group, _ in needs):
                home.writes[node] = reason or _STACKED
            self._compute(node, home, home.own)
        for group, coords in needs:
            if not is_buffer and (home is None or node.op == "const"):
                self._compute(node, group, coords)
            elif group is not home:
                group.reads.setdefault(node, []).append(coords)

    def _suits_local(self, node: Node, needs: list[Need], reason: str) -> bool:
        """A kernel for one value does small steps on the way itself, as that is quicker than a dispatch."""
        if not 1 < node.size <= _LOCAL_SIZE or not node.args or node.op in ("view", "slot") or not needs:
            return False
        group = needs[0][0]
        if math.prod(group.shape) > 1 or group.iterates or any(other is not group for other, _ in needs):
            return False
        if (
            group.within is not node.loop
            or node in self._cuts
            or self._in_place(node)
            or self._lowest_level(node)
            or self._demand(node)
        ):
            return False
        if any(each.op == "kernel" for each in group.nodes):  # its function can't see local arrays
            return False
        times = sum(group.evaluations(coords) for _, coords in needs) / node.size
        is_wasted = bool(reason) or (self._work[node] - LOAD) * (times - 1) > _HOISTED
        return is_wasted and not passes(node) and sum(map(_steps, (node, *group.locals))) <= _SERIAL_STEPS

    def _write(self, node: Node, home: Group, reason: str) -> None:
        home.writes[node] = reason
        self._compute(node, home, home.own)

    def _place_inlined(self, loop: Loop, needs: dict[Node, list[Need]]) -> None:
        """The ends of one shape share a kernel, so that the loop runs once for them."""
        for node, own in needs.items():
            kind = computed_shape(node), self._lanes(node)
            peers = [each for each in needs if (computed_shape(each), self._lanes(each)) == kind]
            level = max(self._lowest_level(each) for each in peers)
            shared = [need for each in peers for need in needs[each]]
            home = self._home(
                node,
                shared,
                level,
                apart=[need for each in peers for need in needs[each] if each.op == "stack"],
            )
            home.iterates = True
            for group, coords in own:
                if group is not home:
                    group.reads.setdefault(node, []).append(coords)
            if (reason := self._demand(node)) or any(group is not home for group, _ in own):
                home.writes[node] = reason or "it comes out of a loop"
            self._compute(node, home, home.own)

    def _place_repeat(self, loop: Loop, needs: dict[Node, list[Need]]) -> None:
        readers = (self._before(group, loop.parent) for each in needs.values() for group, _ in each)
        level = max([*readers, *map(self._lowest_level, needs)])
        endings = {node: Ending.of(node.args) for node in reversed(needs)}
        nexts = {carry: value for each in endings.values() for carry, value in each.nexts.items()}
        control = next(iter(endings.values())).control
        finals = {node: each.subject for node, each in endings.items() if node.op == "final"}
        stacks = [node for node in endings if node.op == "stack"]
        repeat = self.repeats[loop] = Repeat(
            loop, level, None if loop.trips and not control.varies else control, nexts, finals, stacks
        )
        for node in (*repeat.inputs, *nexts.values()):
            self._carried[node] = max(self._before(repeat, node.loop), self._carried.get(node, 0))
        for node, each in needs.items():
            for group, coords in each:
                group.reads.setdefault(node, []).append(coords)
        for node in stacks:
            value = node.args[0]
            is_plain = value.loop is loop and value.op not in (
                "step",
                "carry",
                "final",
                "stack",
                "update",
                "scatter",
            )
            if is_plain and node not in self._cuts and value not in self._stacked:
                self._stacked[value] = node
            else:
                part = self._cuts[node].part if node in self._cuts else 0
                self._write(node, self._group(value.shape, 0, part, loop, 0), _STACKED)

    def _before(self, stage: Stage, loop: Loop | None) -> int:
        """The lowest level in `loop` that runs before the stage; 0 if the stage isn't inside it."""
        while stage.within and stage.within is not loop:
            stage = self.repeats[stage.within]
        return stage.level + 1 if stage.within is loop else 0

    def _lowest_level(self, node: Node) -> int:
        """It is computed before a loop takes it, and before it, or what it is read from, is changed."""
        changed = (node, node.args[0]) if node.op in ("view", "gather") else (node,)
        changers = (group for each in changed for group in self._overwritten.get(each, ()))
        return max([self._carried.get(node, 0), *(self._before(group, node.loop) for group in changers)])

    def _in_place(self, node: Node) -> bool:
        if node.op == "scatter" or self._limits.fragment:  # a pixel can't keep a part of its texel
            return node.op == "scatter"
        return node in self._patched or (node in self._overwritten and _is_patch(node))

    def _lanes(self, node: Node) -> int:
        return 0 if not self._limits.fragment else 1 if node.size == 1 else TEXEL // node.dtype.itemsize

    def _demand(self, node: Node) -> str:
        """Why the node has to be in a buffer, whatever that costs; empty if it doesn't."""
        if node in self._results:
            return RESULT
        if node.op == "stored":
            return str(node.attr)
        if node in self._overwritten:
            return "it is then changed in place"
        if node in self._carried and not is_uploaded(node):
            return "a loop carries it"
        return ""

    def _reason(self, node: Node, needs: list[Need]) -> str:
        """Why the node is stored; empty if it isn't."""
        if node in self._results:
            return RESULT
        if node in self._cuts:
            return self._cuts[node].reason
        if self._in_place(node):
            return "it changes an array in place"
        if reason := self._demand(node):
            return reason
        if (
            node.op in ("view", "gather")
            and node.args[0] in self._overwritten
            and node.args[0].loop is node.loop
            and node.size * 4 <= node.args[0].size
        ):
            return "the array that it comes from is then changed in place"
        if not node.args or node.op in ("view", "slot"):
            return ""
        if node in self._gathered:
            return "it is read at positions that depend on the data"
        if node.op == "update" and node.args[0].op == "const":  # padding: what is padded may be stored
            return ""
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
        is_repeated = any(group.within is not node.loop for group, _ in needs)
        if is_repeated and self._work[node] > _HOISTED and node not in self._expanded:
            return "it is the same in every pass of a loop"
        evaluations = sum(group.evaluations(coords) for group, coords in needs)
        copies = sum(group.copies(node, coords) // group.copies(node, ()) for group, coords in needs)
        if reduction := self._epilogues.get(node):  # this is stored in its place, and so fuses with it
            waste = Waste(reduction, len(needs), 1, evaluations, in_loop, reduction in self._expanded)
            if reason := waste.reason(self._work[reduction]):
                return reason
        self.wastes[node] = Waste(node, len(needs), copies, evaluations, in_loop, node in self._expanded)
        return self.wastes[node].reason(self._work[node])

    def _reason_for_reduction(self, node: Node, needs: list[Need]) -> str:
        for group, coords in needs:
            if group.iterates:
                return "a kernel that runs a loop has no reductions"
            if self._limits.fragment and group.is_per_row(coords) and (is_loop(node) or group.row > SHORT):
                return "a pixel computes only a few elements of the row that shares it"
            if group.locals and node.size > 1 and _steps(node) > _SERIAL_STEPS:
                return "too few invocations would share the work"
            rows = group.invocations(coords)
            along = group.row if group.is_per_row(coords) else 1
            if max(group.trips(node, coords), along // 4) > self._limits.loop_passes // 6:
                return "its loop, with those around it, would be too long"
            serial = max(along, group.evaluations(coords) // rows * node.args[0].shape[-1])
            if rows < _FEW_INVOCATIONS and rows * serial > _MUCH_WORK and (along > 1 or node.size > rows):
                return "too few invocations would share the work"
        return ""

    def _home(self, node: Node, needs: list[Need], level: int = 0, apart: Collection[Need] = ()) -> Group:
        """The group that writes the node: a reader's own, if that reads it only element by element."""
        in_place, shape, lanes = self._in_place(node), computed_shape(node), self._lanes(node)
        peers = [group for group, _ in needs if group.within is node.loop]
        nearest = max(peers, key=lambda group: group.level, default=None)
        part = self._cuts[node].part if node in self._cuts else nearest.part if nearest else 0

        def joins(group: Group, coords: Coords) -> bool:
            return (
                not in_place
                and not group.target
                and (group.shape, group.own, group.part, group.within) == (shape, coords, part, node.loop)
                and group.lanes == lanes
                and (group, coords) not in apart
            )

        levels = (self._before(group, node.loop) - joins(group, coords) for group, coords in needs)
        level = max([level, self._lowest_level(node), *levels])
        if in_place:
            self.groups.append(Group(node.args[-1].shape, level, part, node.loop, lanes, node))
            return self.groups[-1]
        while (group := self._by_key.get((shape, level, part, node.loop, lanes))) and (
            group.reduces if node.ends_loop else group.iterates and node.op == "reduce"
        ):
            level += 1
        return self._group(shape, level, part, node.loop, lanes)

    def _group(self, *key: Any) -> Group:
        if key not in self._by_key:
            self._by_key[key] = Group(*key)
            self.groups.append(self._by_key[key])
        return self._by_key[key]

    def _compute(self, node: Node, group: Group, coords: Coords) -> None:
        group.nodes.setdefault(node, []).append(coords)
        if node is group.target:
            self._overwritten.setdefault(node.args[0], []).append(group)
            needed = [(arg, coords if arg.shape else ()) for arg in node.args[1:]]
        elif node.op == "reduce":
            extent, group.reduces = node.args[0].shape[-1], True
            needed = [
                (
                    node.args[0],
                    (*coords, Index.variable(group.loop(extent, coords, not is_loop(node)), extent)),
                )
            ]
        else:
            needed = group.operands(node, coords)
        if node.op == "gather":
            pairs = zip(needed, node.args[0].shape, strict=True)
            needed.append((node.args[0], tuple(_position(group, *need, extent) for need, extent in pairs)))
        elif node.op == "kernel":
            for table in tables(node):
                needed.append((table, tuple(Index.variable(group.loop(1, coords), n) for n in table.shape)))
        self._gathered.update(node.args if node.op == "view" and node in self._gathered else tables(node))
        for arg, place in needed:
            self._needs[arg][group, place] = None


def _position(group: Group, node: Node, coords: Coords, extent: int) -> Index:
    """A gather's coordinate. One that only the data knows is like the variable of a loop of one pass."""
    if node.op == "index":
        return at((node.attr,), coords)[0]
    if node.op == "slot":
        picks = (Index.variable(group.loop(1, ()), each) for each in node.attr[1])
        return at(node.attr[:1], (*picks, *coords))[0]
    return Index.variable(group.loop(1, coords), extent)


def _steps(node: Node) -> int:
    return node.args[0].size if node.op == "reduce" else node.size


def is_uploaded(node: Node) -> bool:
    """Whether a loop gets it from the host, which is quicker than a kernel to fill a small buffer."""
    return node.op == "const" and node.size <= _LARGE


def _is_patch(node: Node) -> bool:
    return node.op == "scatter" or (node.op == "update" and node.args[1].size * 8 <= node.size)


def _patched(graph: Graph) -> set[Node]:
    """The ends of chains of small updates for which passing over the whole array would be a waste."""
    chains: dict[Node, tuple[int, Node]] = {}  # the length, and the array that it starts from
    for node in filter(_is_patch, graph.nodes):
        length, start = chains.get(node.args[0], (0, node.args[0]))
        chains[node] = length + 1, start
    ends = {node for node, (length, _) in chains.items() if length > (8 if node.size >= _LARGE else 16)}
    nexts = (pair for node in graph.nodes if node.ends_loop for pair in Ending.of(node.args).nexts.items())
    ends.update(
        node for carry, node in nexts if node in chains and chains[node][1] is carry and node.size >= _LARGE
    )
    for output, argument in graph.overwrites.items():
        node = graph.outputs[output]
        if (
            node in chains
            and node.size >= _LARGE
            and (chains[node][1].op, chains[node][1].attr) == ("input", argument)
        ):
            ends.add(node)
    return ends
