"""Makes a long loop over scalars take several steps in each iteration.

llvmpipe pays more for a load or a store than for a step's arithmetic. A block's steps share wide ones.
"""

from dataclasses import replace

from fusegl.fusion.cost import cost
from fusegl.fusion.serial import as_serial
from fusegl.fusion.underflow import Watching, watches
from fusegl.ir.dtypes import FLOAT32, FLOAT64
from fusegl.ir.graph import Ending, Graph, Node
from fusegl.ir.index import at, axes, unflatten
from fusegl.ir.loops import bodies, carries_needed, clone_iteration, nexts_of
from fusegl.ir.primitives import DynamicIota, Elementwise, Gather, Loop, LoopEnd, LoopIndex, Parameter, Stack
from fusegl.ir.rewriter import Rewriter
from fusegl.limits import Limits, Workaround

STEPS = 8
_CHEAP = 24  # a costlier op takes long enough to hide the loads, and its copies only spill


def in_blocks(graph: Graph, limits: Limits) -> Graph:
    """The same graph if it has no such loop."""
    chosen = {loop: body for loop, body in bodies(graph).items() if _pays(graph, loop, body, limits)}
    if not chosen:
        return graph
    flushed = (FLOAT32, FLOAT64) if limits.needs(Workaround.SUBNORMAL) else ()
    watched = watches(graph, flushed, Watching()).operands

    def rule(b: Rewriter, node: Node) -> Node | None:
        if isinstance(node.op, LoopEnd) and node.op.loop in chosen:
            body = chosen[node.op.loop]
            _rebuild(b, node.op.loop, body, is_watched=any(each in watched for each in body))
            return b.new[node]
        return None

    return Rewriter().rewrite(graph, rule, [node for node in graph.nodes if node.loop not in chosen])


def _pays(graph: Graph, loop: Loop, body: list[Node], limits: Limits) -> bool:
    """Its length doesn't count, or a new one might need new shaders."""
    inside = [node for node in body if node.loop is loop]
    ends = [node for node in body if node.loop is not loop]
    if not limits.software or loop.parent or not loop.trips or any(node.size > 1 for node in inside):
        return False
    if not all(isinstance(node.op, LoopEnd) and node.op.loop is loop for node in ends):
        return False
    if any(cost(node) > _CHEAP for node in inside if isinstance(node.op, Elementwise)):
        return False
    serial = as_serial(graph, loop, body, limits, copies=STEPS)
    moves_data = any(isinstance(node.op, Gather | Stack) for node in body)
    if not serial or serial.tables or not moves_data:
        return False
    return Ending.of(ends[0].args).control.loop is not loop


def _rebuild(b: Rewriter, old: Loop, body: list[Node], *, is_watched: bool) -> None:
    ends = [node for node in body if node.loop is not old]
    old_ending = Ending.of(ends[0].args)
    index, control = old_ending.step, b.new[old_ending.control]
    blocks = -(-(old.trips or 0) // STEPS)
    if isinstance(control.op, Parameter):
        count = b.parameter(blocks)
    else:
        rounded_up = b.apply("add", control, b.integer(STEPS - 1))
        count = b.apply("right_shift", rounded_up, b.integer(STEPS.bit_length() - 1))
    loop, nexts = replace(old, trips=blocks), nexts_of(ends)
    block = b.loop_index(loop)
    carries = {carry: b.carry(loop, carry.id, b.new[carry.args[0]]) for carry in nexts}
    rows = {end: b.full((STEPS,), 0, end.dtype) for end in ends if isinstance(end.op, Stack)}
    slots = [node for node in body if isinstance(node.op, DynamicIota) and _follows(node, index)]
    masked = [node for node in body if is_watched and _loads_floats(node, slots)]
    others, values = [node for node in body if node not in slots and node not in masked], carries
    outside = {arg: b.new[arg] for node in body for arg in node.args if arg.loop is not old and arg in b.new}
    for step in range(STEPS):
        number = axes((blocks,))[0] * STEPS + step
        given = outside | values | {index: b.slot((), number, [block], [blocks])}
        for node in slots:
            expression = at(node.op.indices, (number, *axes((blocks, *node.shape))[1:]))[0]
            given[node] = b.slot(node.shape, expression, [block], [blocks])
        counts = b.compare("less", given[index], control)  # the last block may be short
        given = clone_iteration(b, old, masked, given, loop)
        for node in masked:  # what a spare step reads could pass for an underflow
            given[node] = b.apply("where", counts, given[node], b.full(node.shape, 1, node.dtype))
        new = clone_iteration(b, old, others, given, loop)
        values = {carry: b.apply("where", counts, new[nexts[carry]], values[carry]) for carry in nexts}
        for end, row in rows.items():
            rows[end] = b.update(row, [range(step, step + 1)], b.reshape(new[end.args[0]], (1,)))
    needed = carries_needed(b.graph.nodes[block.id :], {carries[each]: values[each] for each in nexts})
    for end in ends:
        subject = rows.get(end) or carries[end.args[0]]
        shape = (blocks, STEPS) if end in rows else end.shape
        args = Ending(subject, block, count, needed(subject)).args
        b.new[end] = b.add(replace(end.op_as(LoopEnd), loop=loop), args, shape, end.dtype)
    for end in rows:
        b.new[end] = b.view(b.new[end], end.shape, unflatten(axes(end.shape)[0], (blocks, STEPS)))


def _loads_floats(node: Node, slots: list[Node]) -> bool:
    """Whether it reads a float from outside the loop, with no coordinates but these slots."""
    if not isinstance(node.op, Gather) or node.dtype.kind != "f":
        return False
    return all(arg.loop is None or arg in slots for arg in node.args)


def _follows(slot: Node, index: Node) -> bool:
    """Whether it follows from the index alone, and never clamps that."""
    trips = index.op_as(LoopIndex).loop.trips or 0
    return slot.args == (index,) and slot.op_as(DynamicIota).extents[0] >= trips
