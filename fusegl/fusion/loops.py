"""Decides which loops run inside one shader. The host repeats the kernels of the others."""

import math
from collections.abc import Iterable

from fusegl.fusion.cost import cost, iterations, price
from fusegl.ir.access import tables
from fusegl.ir.graph import Graph, Node
from fusegl.ir.index import axes, broadcast
from fusegl.ir.loops import bodies
from fusegl.ir.primitives import (
    Carry,
    Gather,
    Loop,
    LoopEnd,
    LoopIndex,
    Stack,
    Uniform,
    UserGLSL,
    View,
    depth,
)
from fusegl.ir.shape import broadcasts_to
from fusegl.limits import FEW_BLOCKS, SLACK, TEXEL, Limits

_MAX_COST = 8000
_LANES = 8  # that a tile may be unable to shrink below


def in_shader(graph: Graph, limits: Limits) -> set[Loop]:
    """The loops in which each element needs only its own past. A fragment shader can't pause in one."""
    return {
        loop
        for loop, body in _elementwise(graph, limits).items()
        if not limits.fragment or 0 < (loop.trips or 0) <= _unpaused(loop, body, limits)
    }


def chunks(graph: Graph, limits: Limits) -> dict[Loop, int]:
    """The elementwise loops too long for a fragment shader, with the iterations that one can make."""
    return {
        loop: most
        for loop, body in _elementwise(graph, limits).items()
        if 1 < (most := _unpaused(loop, body, limits)) < (loop.trips or 0)
        and all(
            not isinstance(node.op, Stack) and (not isinstance(node.op, LoopIndex) or node.loop is loop)
            for node in body
        )
    }


def _elementwise(graph: Graph, limits: Limits) -> dict[Loop, list[Node]]:
    return {
        loop: body
        for loop, body in bodies(graph).items()
        if _is_elementwise(loop, body) and _fits(loop, body, limits)
    }


def _unpaused(loop: Loop, body: list[Node], limits: Limits) -> int:
    size, level = max(node.size for node in body), depth(loop)
    work = size * sum(price(node, limits) * repeats(node.loop, level) for node in body)
    capped = limits.loop_iterations // 2 // iterations_per_step(body, level, TEXEL)
    return min(capped, 4 * limits.dispatch_work // (work + 1))


def _is_elementwise(loop: Loop, body: list[Node]) -> bool:
    inside, carried = set(body), set[Node]()
    for node in body:
        if isinstance(node.op, Carry) or not carried.isdisjoint(node.args):
            carried.add(node)
        if not node.op.is_loop_local or not inside.isdisjoint(tables(node)):
            return False
        if isinstance(node.op, UserGLSL) and node.op.snippet.has_loop:  # it may need the whole cap
            return False
        if _is_unbounded_inner_end(node, loop):
            return False
        is_moved = isinstance(node.op, View) and not _is_broadcast(node)
        if is_moved and (node in carried or not isinstance(node.args[0].op, Gather)):
            return False
    return True


def _is_unbounded_inner_end(node: Node, loop: Loop) -> bool:
    """An inner loop has to be counted, and can't stack its outputs."""
    if not isinstance(node.op, LoopEnd) or node.op.loop is loop:
        return False
    return isinstance(node.op, Stack) or node.op.loop.trips is None


def _is_broadcast(view: Node) -> bool:
    source, shape = view.args[0].shape, view.shape
    return broadcasts_to(source, shape) and view.op == View(broadcast(axes(shape), shape, source))


def _fits(loop: Loop, body: list[Node], limits: Limits) -> bool:
    outside = {arg for node in body for arg in node.args}.difference(body)
    reads = sum(not node.op.is_generated for node in outside)
    return (
        reads <= (limits.textures if limits.texture_reads else max(limits.blocks, FEW_BLOCKS) - 3)
        and sum(isinstance(node.op, Uniform) for node in outside) <= 100
        and sum(map(cost, body)) <= _MAX_COST
        and all(node.nbytes + SLACK <= limits.block_bytes for node in body if isinstance(node.op, Stack))
        and iterations_per_step(body, depth(loop), _LANES) <= limits.loop_iterations // 2
    )


def repeats(loop: Loop | None, level: int) -> int:
    """How often the loop's body runs in one iteration of the loop around it that has this depth."""
    trips = []
    while loop and depth(loop) > level:
        trips.append(loop.trips or 1)
        loop = loop.parent
    return math.prod(trips)


def iterations_per_step(nodes: Iterable[Node], level: int, lanes: int) -> int:
    """The most loop iterations, as the driver counts them, in one iteration of a loop of this depth."""
    total = 1
    for node in nodes:
        is_inner_loop = isinstance(node.op, LoopIndex) and depth(node.loop) > level
        total += repeats(node.loop, level) * (2 if is_inner_loop else iterations(node) * lanes)
    return total
