"""Where to cut a group that holds more than one kernel may."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from fusegl.errors import LimitError
from fusegl.fusion.budget import SLOW, Budget, total
from fusegl.fusion.group import Group
from fusegl.ir.access import computed_shape
from fusegl.ir.graph import Node
from fusegl.ir.primitives import DynamicIota
from fusegl.limits import Limits

_DEEP = 24  # nodes in a chain; a shorter one may be taken apart a node at a time, with a partition for each


def cuts(group: Group, limits: Limits) -> Iterator[tuple[list[Node], str]]:
    """Nothing if the group fits; otherwise the nodes that each of several kernels should write, and why."""
    if not (reason := total(group, limits).exceeded(len(group.writes))):
        return
    if group.has_butterflies and (terms := _before_butterflies(group)):
        yield from (([node], reason) for node in terms)
        return
    # Only a node that is needed element by element can be stored by a kernel of this shape.
    body = [
        node
        for node, points in group.nodes.items()
        if node in group.writes
        or (_is_computed(node, group) and (computed_shape(node), points) == (group.shape, [group.own]))
    ]
    if _depth_beside(set(body), group) > _DEEP and (slices := list(_slices(group, limits))):
        yield from slices
        return
    if len(body) > 1:
        yield from _runs(group, body, limits)
        return
    inner = _operands(body[0], group)
    computed = [arg for arg in inner if _is_computed(arg, group)] or [arg for arg in inner if arg.args]
    if not computed and reason != SLOW:
        raise LimitError(f"{body[0].label} does not fit this device: {reason}\n  at {body[0].line}")
    yield from (([node], reason) for node in dict.fromkeys(computed))


def _is_computed(node: Node, group: Group) -> bool:
    return bool(node.args) and not node.op.is_free and not group.runs(node.loop)


def _before_butterflies(group: Group) -> list[Node]:
    """What it computes for them to start from. To store their planes would only make more to read."""
    found, inside = [], {plane for node in group.writes for plane in node.args}
    for node in reversed(group.nodes):
        if node not in inside:
            continue
        if _is_computed(node, group) and not group.is_in_butterfly(node) and node not in group.writes:
            found.append(node)
        else:
            inside.update(node.args)
    return found


def _depth_beside(body: set[Node], group: Group) -> int:
    """The longest chain of other nodes, such as the steps of a loop that changes the shape."""
    depths: dict[Node, int] = {}
    for node in group.nodes:
        if node not in body:
            deepest = max([depths.get(arg, 0) for arg in node.args], default=0)
            depths[node] = deepest + _is_computed(node, group)
    return max(depths.values(), default=0)


def _slices(group: Group, limits: Limits) -> Iterator[tuple[list[Node], str]]:
    """Cuts across all its nodes, whatever their shapes. Each cut is where the fewest bytes are live."""
    nodes = _late_order(group)
    last_use = _last_uses(nodes, group)
    changes = [0] * len(nodes)
    for position, node in enumerate(nodes):
        if _is_computed(node, group):
            changes[position] += node.nbytes
            changes[last_use[node]] -= node.nbytes
    live_bytes = list(accumulate(changes))  # after each node
    start = 0
    while True:
        budget = Budget(group, limits)
        for full in range(start, len(nodes)):
            budget.spend(nodes[full])
            if reason := budget.exceeded(1):
                break
        else:
            return
        last = min(range((start + full) // 2, max(full, start + 1)), key=live_bytes.__getitem__)
        stored = [
            node
            for node in nodes[start : last + 1]
            if _is_computed(node, group) and (last_use[node] > last or node in group.writes)
        ]
        if any(node not in group.writes for node in stored):
            yield stored, reason
        start = last + 1


def _late_order(group: Group) -> list[Node]:
    """Its nodes, each as shortly before its users as can be."""
    distances: dict[Node, int] = defaultdict(int)
    for node in reversed(group.nodes):
        for arg in node.args:
            distances[arg] = max(distances[arg], distances[node] + 1)
    return sorted(group.nodes, key=lambda node: -distances[node])


def _last_uses(nodes: list[Node], group: Group) -> dict[Node, int]:
    """The position of each node's last user. What can't be stored hands its own on to its arguments."""
    found: dict[Node, int] = {}
    for position, node in reversed(list(enumerate(nodes))):
        own = found.setdefault(node, position)
        until = position if _is_computed(node, group) else own
        for arg in node.args:
            found[arg] = max(found.get(arg, 0), until)
    return found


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
