"""Gives each node to the kernels that compute it.

One sweep goes from the results back to the inputs. By the time it meets a node it knows every kernel
that needs it, and at which coordinates, so `StoragePolicy` can tell whether to store it.
"""

from collections.abc import Collection
from operator import attrgetter
from typing import Any

from fusegl.fusion.cost import is_rolled
from fusegl.fusion.group import Group, Region, Repeat
from fusegl.fusion.recomputation import Recomputation
from fusegl.fusion.serial import Serial, every_element, operands_from_outside
from fusegl.fusion.storage import Cut, Facts, StoragePolicy, steps
from fusegl.fusion.uses import Use, Uses
from fusegl.ir.access import computed_shape, operands, tables
from fusegl.ir.graph import Ending, Graph, Node
from fusegl.ir.index import Coords, Index, at, axes, unflatten
from fusegl.ir.loops import ends, nexts_of
from fusegl.ir.primitives import (
    Butterflies,
    Carry,
    Change,
    DynamicIota,
    Elementwise,
    Final,
    Full,
    Gather,
    HostCall,
    Iota,
    Join,
    Loop,
    LoopEnd,
    LoopIndex,
    Parameter,
    Reduce,
    Stack,
    UserKernel,
    View,
)
from fusegl.ir.primitives.rowwise import Rowwise
from fusegl.ir.unrolled import Unrolled
from fusegl.limits import TEXEL, Limits

_STACKED = "a scan stacks it"
_STORED_APART = (LoopIndex, Carry, LoopEnd, Change, HostCall, Join, Rowwise)  # so another kernel stacks them


class Partition:
    def __init__(
        self,
        graph: Graph,
        facts: Facts,
        limits: Limits,
        work: dict[Node, int],
        cuts: dict[Node, Cut],
        inlined: set[Loop],
        serials: dict[Loop, Serial],
    ) -> None:
        self.groups: list[Group] = []
        self.repeats: dict[Loop, Repeat] = {}
        self.recomputations: dict[Node, Recomputation] = {}  # for the nodes that were judged by their cost
        self._uses = Uses()
        self._policy = StoragePolicy(facts, limits, work, cuts, self._uses)
        self._limits, self._cuts, self._inlined = limits, cuts, inlined
        self._stacked: dict[Node, Node] = {}  # a stack that the kernel of its value is to write
        self._by_key: dict[tuple[Any, ...], Group] = {}
        ends_of = ends(graph)
        self._serials = serials
        alone = {node for each in serials.values() for node in each.body if node.loop is not each.loop.parent}
        for node in reversed(graph.nodes):
            if node in alone:
                continue
            if isinstance(node.op, HostCall):
                self._assign_host_call(node, self._uses.of(node))
            elif not isinstance(node.op, LoopEnd) or node.loop in inlined:
                self._assign(node, self._uses.of(node))
            elif node is ends_of[node.op.loop][-1]:  # they stand together, so all their uses are known by now
                self._assign_loop(node.op.loop, ends_of[node.op.loop])
        for group in self.groups:
            group.writes = dict(reversed(group.writes.items()))
            group.reads = dict(reversed(group.reads.items()))
            group.nodes = {node: group.nodes[node] for node in sorted(group.nodes, key=attrgetter("id"))}

    def holds_for(self, work: dict[Node, int]) -> bool:
        """Whether it would have come out the same with these amounts."""
        return self._policy.holds_for(work)

    def _assign(self, node: Node, uses: list[Use]) -> None:
        stack = self._stacked.pop(node, None)
        if not stack and self._policy.is_routine(node, uses):
            for group, coords in uses:
                self._compute(node, group, coords)
            return
        if not uses and not stack and not self._policy.demand(node):
            return
        is_buffer = node.op.is_given or (isinstance(node.op, Carry) and node.loop not in self._inlined)
        reason = "" if is_buffer or node.loop in self._inlined else self._reason(node)
        is_free = not is_buffer and not stack and bool(uses)
        if is_free and self._policy.suits_local(node, reason) and not self._lowest_level(node):
            group = uses[0][0]
            group.locals.add(node)
            group.local_steps += steps(node)
            group.reduces = True
            every = Index.variable(group.new_variable(node.size, (), is_unrolled=False), node.size)
            self._compute(node, group, unflatten(every, node.shape))
            return
        home = None
        if reason or stack:
            home = self._home(node, uses)
            home.has_butterflies |= isinstance(node.op, Butterflies)
            home.cut = self._cuts[node].reason if node in self._cuts else home.cut
            if stack:
                self._write(stack, home, _STACKED)
            if reason or any(group is not home for group, _ in uses):
                home.writes[node] = reason or _STACKED
            self._compute(node, home, home.own)
        for group, coords in uses:
            if not is_buffer and (home is None or isinstance(node.op, Full)) and not group.on_host:
                self._compute(node, group, coords)
            elif group is not home:
                group.reads.setdefault(node, []).append(coords)

    def _assign_host_call(self, node: Node, uses: list[Use]) -> None:
        reason = self._policy.demand(node)
        if not uses and not reason:
            return
        level = max([self._lowest_level(node), *(self._before(reader, node.loop) for reader, _ in uses)])
        group = Group(node.shape, level, 0, node.loop, on_host=True)
        self.groups.append(group)
        group.writes[node], group.nodes[node] = reason or "a host call makes it", [group.own]
        for reader, coords in uses:
            reader.reads.setdefault(node, []).append(coords)
        for arg in node.args:
            self._uses.by_node[arg][group, axes(arg.shape)] = None
            self._uses.hosted.add(arg)

    def _reason(self, node: Node) -> str:
        verdict = self._policy.verdict(node)
        if verdict.recomputation:
            self.recomputations[node] = verdict.recomputation
        return verdict.reason

    def _write(self, node: Node, home: Group, reason: str) -> None:
        home.writes[node] = reason
        self._compute(node, home, home.own)

    def _assign_loop(self, loop: Loop, nodes: list[Node]) -> None:
        uses = {end: self._uses.of(end) for end in reversed(nodes)}
        uses = {end: each for end, each in uses.items() if each or self._policy.demand(end)}
        if uses and loop in self._serials:
            self._assign_serial(self._serials[loop], uses)
        elif uses and loop in self._inlined:
            self._assign_inlined(loop, uses)
        elif uses:
            self._assign_repeat(loop, uses)

    def _assign_inlined(self, loop: Loop, uses: dict[Node, list[Use]]) -> None:
        """The ends of one shape share a kernel, so that the loop runs once for them."""
        for node, own in uses.items():
            kind = computed_shape(node), self._lanes(node)
            peers = [each for each in uses if (computed_shape(each), self._lanes(each)) == kind]
            level = max(self._lowest_level(each) for each in peers)
            shared = [use for each in peers for use in uses[each]]
            stacked = [use for each in peers if isinstance(each.op, Stack) for use in uses[each]]
            home = self._home(node, shared, level, apart=stacked)
            home.iterates = True
            for group, coords in own:
                if group is not home:
                    group.reads.setdefault(node, []).append(coords)
            if (reason := self._policy.demand(node)) or any(group is not home for group, _ in own):
                home.writes[node] = reason or "it comes out of a loop"
            self._compute(node, home, home.own)

    def _level_before(self, loop: Loop, uses: dict[Node, list[Use]]) -> int:
        """For a loop whose ends are all stored."""
        readers = (self._before(group, loop.parent) for each in uses.values() for group, _ in each)
        return max([*readers, *map(self._lowest_level, uses)])

    def _assign_serial(self, serial: Serial, uses: dict[Node, list[Use]]) -> None:
        """Its kernel does nothing else, so all that it takes from outside is stored."""
        loop, body, tables = serial
        group = Group((), self._level_before(loop, uses), 0, loop.parent, iterates=True, serial=serial)
        self.groups.append(group)
        for node, each in uses.items():
            group.writes[node] = self._policy.demand(node) or "it comes out of a loop"
            for reader, coords in each:
                reader.reads.setdefault(node, []).append(coords)
        written = {tables.get(node) for node in group.writes}
        for carry in dict.fromkeys(tables.values()):
            self._uses.overwritten.setdefault(carry.args[0], []).append(group)
            if carry not in written:
                group.writes[carry] = "the loop works in it"
        for node in body:
            is_one = node in tables or node.ends_loop
            group.nodes[node] = [()] if is_one else every_element(node.shape)
        for node in operands_from_outside(serial):
            anywhere = tuple(Index.variable(group.new_variable(1, ()), extent) for extent in node.shape)
            self._uses.by_node[node][group, anywhere] = None
            self._uses.gathered.add(node)

    def _assign_repeat(self, loop: Loop, uses: dict[Node, list[Use]]) -> None:
        level = self._level_before(loop, uses)
        endings = {node: Ending.of(node.args) for node in reversed(uses)}
        nexts = nexts_of(endings)
        control = next(iter(endings.values())).control
        finals = {node: each.subject for node, each in endings.items() if isinstance(node.op, Final)}
        stacks = [node for node in endings if isinstance(node.op, Stack)]
        is_fixed = loop.trips and isinstance(control.op, Parameter | Full)
        repeat = self.repeats[loop] = Repeat(
            loop, level, None if is_fixed else control, nexts, finals, stacks
        )
        for node in (*repeat.inputs, *nexts.values()):
            self._uses.carried[node] = max(self._before(repeat, node.loop), self._uses.carried.get(node, 0))
        for node, each in uses.items():
            for group, coords in each:
                group.reads.setdefault(node, []).append(coords)
        for node in stacks:
            value = node.args[0]
            is_plain = value.loop is loop and not isinstance(value.op, _STORED_APART)
            if is_plain and node not in self._cuts and value not in self._stacked:
                self._stacked[value] = node
            else:
                part = self._cuts[node].part if node in self._cuts else 0
                self._write(node, self._group(value.shape, 0, part, loop, 0), _STACKED)

    def _before(self, region: Region, loop: Loop | None) -> int:
        """The lowest level in `loop` that runs before the region; 0 if the region isn't inside it."""
        while region.within and region.within is not loop:
            region = self.repeats[region.within]
        return region.level + 1 if region.within is loop else 0

    def _lowest_level(self, node: Node) -> int:
        """It is computed before a loop takes it, and before it, or what it is read from, is changed."""
        changed = (node, node.args[0]) if isinstance(node.op, View | Gather) else (node,)
        changers = (group for each in changed for group in self._uses.overwritten.get(each, ()))
        return max([self._uses.carried.get(node, 0), *(self._before(group, node.loop) for group in changers)])

    def _lanes(self, node: Node) -> int:
        if not self._limits.fragment:
            return 0
        return 1 if node.size == 1 else TEXEL // node.dtype.itemsize

    def _home(self, node: Node, uses: list[Use], level: int = 0, apart: Collection[Use] = ()) -> Group:
        """The group that writes the node: a reader's own, if that reads it only element by element."""
        in_place, shape, lanes = self._policy.in_place(node), computed_shape(node), self._lanes(node)
        is_rowwise = isinstance(node.op, Rowwise)
        peers = [group for group, _ in uses if group.within is node.loop]
        nearest = max(peers, key=lambda group: group.level, default=None)
        part = nearest.part if nearest else 0
        if isinstance(node.op, Butterflies):
            part = -node.op.stage
        if node in self._cuts:
            part = self._cuts[node].part

        def joins(group: Group, coords: Coords) -> bool:
            return (
                not (in_place or is_rowwise)
                and node not in self._uses.gathered  # even one element is read from its buffer
                and not (group.target or group.on_host or group.is_rowwise)
                and (group.shape, group.own, group.part, group.within) == (shape, coords, part, node.loop)
                and group.lanes == lanes
                and (group, coords) not in apart
            )

        levels = (self._before(group, node.loop) - joins(group, coords) for group, coords in uses)
        level = max([level, self._lowest_level(node), *levels])
        if in_place:
            self.groups.append(Group(node.args[-1].shape, level, part, node.loop, lanes, node))
            return self.groups[-1]
        if isinstance(node.op, Unrolled):
            return self._shared_run(node, Group(shape, level, part, node.loop, lanes, is_rowwise=True))
        if is_rowwise:
            self.groups.append(Group(shape, level, part, node.loop, is_rowwise=True))
            return self.groups[-1]
        while (group := self._by_key.get((shape, level, part, node.loop, lanes))) and _clashes(node, group):
            level += 1
        return self._group(shape, level, part, node.loop, lanes)

    def _shared_run(self, node: Node, wanted: Group) -> Group:
        """One kernel for all the results of an algorithm. It may still move, as its arguments come later."""
        key = node.op_as(Unrolled).algorithm, node.args, self._cuts.get(node)
        if key not in self._by_key:
            self._by_key[key] = wanted
            self.groups.append(wanted)
        group = self._by_key[key]
        group.level = max(group.level, wanted.level)
        return group

    def _group(self, *key: Any) -> Group:
        if key not in self._by_key:
            self._by_key[key] = Group(*key)
            self.groups.append(self._by_key[key])
        return self._by_key[key]

    def _compute(self, node: Node, group: Group, coords: Coords) -> None:
        group.nodes.setdefault(node, []).append(coords)
        if isinstance(node.op, (Elementwise, View)) or not node.args:  # most nodes need none of the rest
            if node.op.is_free and node in self._uses.gathered:
                self._uses.gathered.update(node.args)
            for arg, point in operands(node, coords):
                self._uses.by_node[arg][group, point] = None
            return
        if node is group.target:
            self._uses.overwritten.setdefault(node.args[0], []).append(group)
            needed = [(arg, coords if arg.shape else ()) for arg in node.args[1:]]
        elif isinstance(node.op, Reduce):
            extent, group.reduces = node.args[0].shape[-1], True
            step = Index.variable(group.new_variable(extent, coords, not is_rolled(node)), extent)
            needed = [(node.args[0], (*coords, step))]
        else:
            needed = group.operands(node, coords)
        if isinstance(node.op, Gather):
            pairs = zip(needed, node.args[0].shape, strict=True)
            needed.append((node.args[0], tuple(_position(group, *use, extent) for use, extent in pairs)))
        elif isinstance(node.op, UserKernel | Rowwise):
            group.has_user_kernel |= isinstance(node.op, UserKernel)
            for table in tables(node):
                anywhere = tuple(Index.variable(group.new_variable(1, coords), n) for n in table.shape)
                needed.append((table, anywhere))
        is_seen_through = node.op.is_free and node in self._uses.gathered
        self._uses.gathered.update(node.args if is_seen_through else tables(node))
        for arg, point in needed:
            self._uses.by_node[arg][group, point] = None


def _clashes(node: Node, group: Group) -> bool:
    """A kernel that runs a loop has no reductions."""
    if node.ends_loop:
        return group.reduces
    return group.iterates and isinstance(node.op, Reduce)


def _position(group: Group, node: Node, coords: Coords, extent: int) -> Index:
    """A gather's coordinate. One that only the data knows is like the variable of a loop of one iteration."""
    if isinstance(node.op, Iota):
        return at(node.op.indices, coords)[0]
    if isinstance(node.op, DynamicIota):
        picks = (Index.variable(group.new_variable(1, ()), each) for each in node.op.extents)
        return at(node.op.indices, (*picks, *coords))[0]
    return Index.variable(group.new_variable(1, coords), extent)
