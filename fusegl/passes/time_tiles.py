"""Makes a stencil's loop take several steps in each pass over memory.

A tile computes the earlier steps for its own halo, in registers. On llvmpipe a fetch costs more than that.
"""

from dataclasses import replace

from fusegl.fusion.cost import cost
from fusegl.ir.graph import Ending, Graph, Node
from fusegl.ir.index import axes
from fusegl.ir.loops import bodies, carries_needed, clone_iteration, nexts_of
from fusegl.ir.primitives import Carry, Cast, Elementwise, Final, Loop, LoopIndex, Parameter, Update, View
from fusegl.ir.rewriter import Rewriter
from fusegl.ir.shape import has_padding
from fusegl.limits import Limits

STEPS = 2
_LARGE, _LEAST_SIDE = 1 << 16, 32  # of a grid
_CHEAP = 60  # instructions for one element and step
_MOST_VIEWS = 12
_TILE_ROWS = 16  # with its halo, at most


def in_time_tiles(graph: Graph, limits: Limits) -> Graph:
    """The same graph if it has no such loop."""
    if not limits.software or limits.fragment or limits.is_es:
        return graph
    chosen = {loop: body for loop, body in bodies(graph).items() if _pays(loop, body, limits)}
    if not chosen:
        return graph

    def rule(b: Rewriter, node: Node) -> Node | None:
        if isinstance(node.op, Final) and node.op.loop in chosen:
            _rebuild(b, node.op.loop, chosen[node.op.loop])
            return b.new[node]
        return None

    return Rewriter().rewrite(graph, rule, [node for node in graph.nodes if node.loop not in chosen])


def _pays(loop: Loop, body: list[Node], limits: Limits) -> bool:
    """Its length doesn't count, or a new one might need new shaders."""
    inside = [node for node in body if node.loop is loop]
    ends = [node for node in body if node.loop is not loop]
    if not all(isinstance(node.op, Final) and node.op.loop is loop for node in ends):
        return False
    if not all(
        isinstance(node.op, Elementwise | Cast | View | Update | Carry | LoopIndex) for node in inside
    ):
        return False
    if not loop.trips or Ending.of(ends[0].args).control.loop is loop:
        return False
    grids = {node.shape for node in inside if isinstance(node.op, Carry) and node.shape}
    views = [node for node in inside if isinstance(node.op, View) and node.args[0].shape]
    if len(grids) != 1 or not 2 <= len(views) <= _MOST_VIEWS or not all(map(_is_shift, views)):
        return False
    (grid,) = grids
    is_large = len(grid) == 2 and min(grid) >= _LEAST_SIDE and grid[0] * grid[1] >= _LARGE
    fits_a_binding = grid[-1] * _TILE_ROWS * 8 <= min(limits.block_bytes, 4 * limits.texels)
    return is_large and fits_a_binding and not has_padding(grid) and sum(map(cost, inside)) <= _CHEAP


def _is_shift(view: Node) -> bool:
    """Whether it moves the grid by an element at most, or takes a line of it."""
    own = axes(view.shape)
    for axis, coord in enumerate(view.op.indices):
        is_along = coord.varying == own[axis] if len(own) == 2 else coord.varying in own
        if coord.terms and not (is_along and coord.constant <= 2):
            return False
    return True


def _rebuild(b: Rewriter, old: Loop, body: list[Node]) -> None:
    ends = [node for node in body if node.loop is not old]
    old_ending = Ending.of(ends[0].args)
    index, control = old_ending.step, b.new[old_ending.control]
    passes = -(-(old.trips or 0) // STEPS)
    if isinstance(control.op, Parameter):
        count = b.parameter(passes)
    else:
        count = b.apply("floor_divide", b.apply("add", control, b.integer(STEPS - 1)), b.integer(STEPS))
    loop, nexts = replace(old, trips=passes, is_tiled=True), nexts_of(ends)
    turn = b.loop_index(loop)
    carries = {carry: b.carry(loop, carry.id, b.new[carry.args[0]]) for carry in nexts}
    outside = {arg: b.new[arg] for node in body for arg in node.args if arg.loop is not old and arg in b.new}
    values = carries
    for step in range(STEPS):
        number = b.slot((), axes((passes,))[0] * STEPS + step, [turn], [passes])
        new = clone_iteration(b, old, body, outside | values | {index: number}, loop)
        stepped = {carry: new[nexts[carry]] for carry in nexts}
        if step:  # the last pass may be short
            counts = b.compare("less", number, control)
            stepped = {carry: b.apply("where", counts, stepped[carry], values[carry]) for carry in nexts}
        values = stepped
    needed = carries_needed(b.graph.nodes[turn.id :], {carries[each]: values[each] for each in nexts})
    for end in ends:
        subject = carries[end.args[0]]
        b.new[end] = b.final(loop, Ending(subject, turn, count, needed(subject)))
