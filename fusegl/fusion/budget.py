"""How much one kernel may hold, and where to cut a group that holds more."""

from collections.abc import Iterator

from fusegl.errors import LimitError
from fusegl.fusion.cost import LOAD_CODE, UNROLL, is_rolled, iterations, length
from fusegl.fusion.group import Group
from fusegl.fusion.loops import repeats
from fusegl.ir.access import computed_shape
from fusegl.ir.graph import Node
from fusegl.ir.primitives import DynamicIota, LoopIndex, Reduce, Uniform, depth
from fusegl.limits import FEW_BLOCKS, Limits

_MAX_COST = 2000  # drivers take more than linear time to compile a long shader
MAX_SCALARS = 128  # with the buffers' offsets, within the 256 uniform slots that every device has
_SLOW = "a longer shader would be slow to compile"


class Budget:
    """The running totals of some of a group's nodes."""

    def __init__(self, group: Group, limits: Limits) -> None:
        self._group, self._limits = group, limits
        self.reads: set[Node] = set()
        self.cost = self.iterations = self._scalars = self._looped = 0
        self._spent: set[Node] = set()
        self._by_rows = has_row_reduction(group) and not limits.fragment
        self._lanes = max(UNROLL, group.lanes)

    def spend(self, node: Node) -> None:
        if node in self._spent:
            return
        self._spent.add(node)
        group = self._group
        loaded = [arg for arg in node.args if arg in group.reads]
        self.reads.update(loaded)
        self._scalars += isinstance(node.op, Uniform)
        for coords in group.nodes[node]:
            copies = group.copies(node, coords)
            # A pixel's tile can't shrink, and many loops in a row are very slow to compile.
            weight = 4 if self._limits.fragment and iterations(node) else 1
            code = weight * length(node, self._limits) + LOAD_CODE * len(loaded)
            self.cost += code * copies
            self._looped += code * group.runs(node.loop)
            if self._limits.fragment and group.runs(node.loop):  # it has no fuel
                self.iterations += repeats(node.loop, depth(group.within)) * (
                    (isinstance(node.op, LoopIndex)) + iterations(node) * self._lanes
                )
            # those are paid from its fuel
            if (iterations(node) or is_rolled(node)) and not group.runs(node.loop):
                rounds = group.row // UNROLL + 1 if self._by_rows and not group.is_per_row(coords) else 1
                # Each element has the library's loops to itself, and a tile can't shrink below four.
                self.iterations += (
                    rounds * (group.trips(node, coords) + 1) * (1 + iterations(node) * copies * self._lanes)
                )

    def exceeded(self, writes: int) -> str:
        """What is over its limit, in words; empty if the kernel fits."""
        limits, reads = self._limits, len(self.reads)
        blocks = limits.blocks - 1 - self._group.iterates  # the status flags, and a loop's saved carries
        if limits.fragment:
            blocks = limits.targets
        if limits.texture_reads and reads > limits.textures:
            return f"a shader can read at most {limits.textures} arrays"
        if writes > (most := blocks - (not limits.texture_reads)):
            return f"a shader can write at most {most} arrays"
        if not limits.texture_reads and reads + writes > (
            most := blocks + max(0, FEW_BLOCKS - limits.blocks)
        ):
            return f"a shader can read and write at most {most} arrays"
        if self._scalars > MAX_SCALARS:
            return f"a shader takes at most {MAX_SCALARS} Python floats"
        if self.iterations > limits.loop_iterations * 3 // 4:
            return f"a shader's loops may make at most {limits.loop_iterations} iterations"
        # a loop's body can't be cut
        return _SLOW if (self.cost - self._looped) * self._lanes > _MAX_COST * UNROLL else ""


def has_row_reduction(group: Group) -> bool:
    """If so, one invocation has to compute a whole row."""
    return any(
        isinstance(node.op, Reduce) and any(map(group.is_per_row, points))
        for node, points in group.nodes.items()
    )


def total(group: Group, limits: Limits) -> Budget:
    budget = Budget(group, limits)
    for node in group.nodes:
        budget.spend(node)
    return budget


def cuts(group: Group, limits: Limits) -> Iterator[tuple[list[Node], str]]:
    """Nothing if the group fits; otherwise the nodes that each of several kernels should write, and why."""
    if not (reason := total(group, limits).exceeded(len(group.writes))):
        return
    # Only a node that is needed element by element can be stored by a kernel of this shape.
    body = [
        node
        for node, points in group.nodes.items()
        if node in group.writes
        or (_is_computed(node, group) and (computed_shape(node), points) == (group.shape, [group.own]))
    ]
    if len(body) > 1:
        yield from _runs(group, body, limits)
        return
    inner = _operands(body[0], group)
    computed = [arg for arg in inner if _is_computed(arg, group)] or [arg for arg in inner if arg.args]
    if not computed and reason != _SLOW:
        raise LimitError(f"{body[0].label} does not fit this device: {reason}\n  at {body[0].line}")
    yield from (([node], reason) for node in dict.fromkeys(computed))


def _is_computed(node: Node, group: Group) -> bool:
    return bool(node.args) and not node.op.is_free and not group.runs(node.loop)


def _operands(root: Node, group: Group) -> list[Node]:
    """The nearest nodes that could be stored instead, and those behind a view of them."""
    found, seen, pending = [], set(), [root]
    while pending:
        for arg in pending.pop().args:
            if arg in group.nodes and arg not in seen:
                seen.add(arg)
                if not _is_computed(arg, group):
                    pending.append(arg)
                if not isinstance(arg.op, DynamicIota) and not group.runs(arg.loop):
                    found.append(arg)
    return found


def _runs(group: Group, body: list[Node], limits: Limits) -> Iterator[tuple[list[Node], str]]:
    """Cuts the body into the longest runs that fit. Each node brings along what it computes elsewhere."""
    members = set(body)
    cones = {node: _cone(node, group, members) for node in body}
    last_user = {used: position for position, node in enumerate(body) for used in cones[node][1]}
    start = 0
    while start < len(body):
        budget = Budget(group, limits)
        live: dict[Node, None] = {}
        end, writes, reason = start, [], ""
        for position in range(start, len(body)):
            node = body[position]
            computed, used = cones[node]
            for each in computed:
                budget.spend(each)
            budget.reads.update(each for each in used if each not in live)
            live = {
                each: None for each in (*live, node) if each in group.writes or last_user[each] > position
            }
            if position == start or not (excess := budget.exceeded(len(live))):
                end, writes, reason = position + 1, list(live), ""
            else:
                reason = reason or excess
                # Too many live values may pass as the run goes on; nothing else does.
                if budget.exceeded(1):
                    break
        if (start, end) == (0, len(body)):  # it fits only on paper: cut it anywhere
            end, writes = 1, body[:1]
        yield writes, reason
        start = end


def _cone(root: Node, group: Group, body: set[Node]) -> tuple[set[Node], set[Node]]:
    """What is computed for `root`, short of the rest of the body; and what it uses of the body."""
    computed, used, pending = {root}, set(), [root]
    while pending:
        for arg in pending.pop().args:
            if arg in body:
                used.add(arg)
            elif arg in group.nodes and arg not in computed:
                computed.add(arg)
                pending.append(arg)
    return computed, used
