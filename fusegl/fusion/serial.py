"""Finds the loops that one invocation runs from start to end, as each step is too small to share.

Their small values stay in registers. A larger array that they carry is a *table*: it is read and written
where it lies, a few elements at a time.
"""

import math
from typing import NamedTuple

import numpy as np

from fusegl.fusion.cost import cost, is_rolled
from fusegl.fusion.loops import iterations_per_step
from fusegl.ir.graph import Graph, Node
from fusegl.ir.index import Coords, Index
from fusegl.ir.loops import bodies, nexts_of
from fusegl.ir.primitives import (
    Carry,
    Change,
    Combine,
    Final,
    Gather,
    HostCall,
    Join,
    Loop,
    LoopEnd,
    LoopIndex,
    Materialize,
    Reduce,
    Scatter,
    Stack,
    Uniform,
    UserGLSL,
    View,
    depth,
)
from fusegl.ir.primitives.rowwise import Rowwise
from fusegl.ir.shape import Shape
from fusegl.ir.unrolled import Unrolled
from fusegl.limits import FEW_BLOCKS, SLACK, Limits

SMALL = 64  # elements of a value in registers
_MAX_COST = 6000


class Serial(NamedTuple):
    loop: Loop
    body: list[Node]
    tables: dict[Node, Node]  # each version of a table, with the loop's carry that it comes from


def every_element(shape: Shape) -> list[Coords]:
    return [tuple(map(Index, position)) for position in np.ndindex(shape)]


def serial_loops(graph: Graph, limits: Limits, elementwise: set[Loop]) -> dict[Loop, Serial]:
    """The outermost ones, but for those that are `elementwise`, which many invocations can share."""
    found: dict[Loop, Serial] = {}
    taken = set(elementwise)
    for loop, body in sorted(bodies(graph).items(), key=lambda item: depth(item[0])):
        if loop.parent in taken:
            taken.add(loop)
        elif loop not in taken and (serial := as_serial(graph, loop, body, limits)):
            found[loop] = serial
            taken.add(loop)
    return found


def as_serial(graph: Graph, loop: Loop, body: list[Node], limits: Limits, copies: int = 1) -> Serial | None:
    """With room for so many copies of its body."""
    if limits.fragment:
        return None
    tables: dict[Node, Node] = {}
    nexts = nexts_of(body)
    for carry in nexts:
        if carry.loop is loop and (versions := _versions(graph, carry, nexts)):
            is_indexed = any(isinstance(each.op, Scatter) for each in versions)
            if carry.size > SMALL or is_indexed:
                tables |= dict.fromkeys(versions, carry)
    serial = Serial(loop, body, tables)
    is_possible = all(node in tables or _is_small(node, loop) for node in body)
    return serial if is_possible and _fits(serial, limits, copies) else None


def _versions(graph: Graph, carry: Node, nexts: dict[Node, Node]) -> list[Node] | None:
    """From a carry to its final value, if each is read only before the next is written over it."""
    versions = [carry]
    while True:
        version = versions[-1]
        users = [user for user in graph.users(version) if not user.ends_loop]
        heirs = [user for user in users if isinstance(user.op, Change | Carry) and user.args[0] is version]
        if len(heirs) != (version is not nexts[carry]) or _leaves_otherwise(graph, version, carry):
            return None
        later = _versions(graph, heirs[0], nexts) if heirs and isinstance(heirs[0].op, Carry) else heirs
        if later is None or (heirs and not _is_next(heirs[0], later[-1], version, carry)):
            return None
        if not all(_reads_in_time(user, version, later) for user in users if user not in heirs):
            return None
        if not heirs:
            finals = (user for user in graph.users(carry) if isinstance(user.op, Final))
            return [*versions, *(final for final in finals if final.args[0] is carry)]
        versions += later


def _leaves_otherwise(graph: Graph, version: Node, carry: Node) -> bool:
    """Whether it is stacked, or is the next value of another carry."""
    for end in graph.users(version):
        if end.ends_loop:
            if isinstance(end.op, Stack) and end.args[0] is version:
                return True
            if any(value is version and each is not carry for each, value in nexts_of([end]).items()):
                return True
    return False


def _is_next(heir: Node, last: Node, version: Node, carry: Node) -> bool:
    is_plain = not isinstance(heir.op, Scatter) or heir.op.combine is Combine.SET
    is_small = isinstance(heir.op, Carry) or heir.args[-1].size <= SMALL
    return is_plain and is_small and last.loop is carry.loop and version not in heir.args[1:]


def _reads_in_time(reader: Node, version: Node, later: list[Node]) -> bool:
    if not isinstance(reader.op, Gather | View) or version in reader.args[1:]:
        return False
    if not later:
        return True
    # What an inner loop doesn't depend on is computed before that loop.
    around = reader.loop
    while around and around is not later[0].loop:
        around = around.parent
    is_inside_heir = isinstance(later[0].op, Carry) and around is not None
    return not is_inside_heir and (reader.id < later[0].id or _is_hoisted(reader, later))


def _is_hoisted(reader: Node, later: list[Node]) -> bool:
    return isinstance(later[0].op, Carry) and reader.loop is later[-1].loop and reader.id < later[-1].id


def _is_small(node: Node, loop: Loop) -> bool:
    if isinstance(node.op, Unrolled):
        return node.size <= SMALL
    if isinstance(node.op, Scatter | Materialize | UserGLSL | HostCall | Rowwise | Join) or is_rolled(node):
        return False
    if isinstance(node.op, LoopEnd) and node.op.loop is not loop:  # only the outermost loop can pause
        return isinstance(node.op, Final) and node.op.loop.trips is not None and node.size <= SMALL
    return (node.args[0] if isinstance(node.op, Stack) else node).size <= SMALL


def operands_from_outside(serial: Serial) -> list[Node]:
    """All but the tables' first contents."""
    inside = set(serial.body)
    users = (node for node in serial.body if not (isinstance(node.op, Carry) and node in serial.tables))
    return list(dict.fromkeys(arg for node in users for arg in node.args if arg not in inside))


def _fits(serial: Serial, limits: Limits, copies: int) -> bool:
    loop, body, tables = serial
    outside = operands_from_outside(serial)
    reads = sum(len(node.args) if node.op.is_free else not node.op.is_generated for node in outside)
    ends = [node for node in body if isinstance(node.op, LoopEnd) and node.op.loop is loop]
    writes = {tables.get(node, node) for node in (*ends, *tables)}
    blocks = limits.blocks - 2  # the status, and the saved carries
    if limits.texture_reads:
        has_room = reads <= limits.textures and len(writes) <= blocks
    else:
        has_room = len(writes) < blocks and reads + len(writes) <= max(limits.blocks, FEW_BLOCKS) - 2
    sizes = {node: _elements(node) for node in body}
    lanes = copies * max(sizes.values())
    arrays = (*writes, *outside, *(arg for node in outside if node.op.is_free for arg in node.args))
    room = limits.block_bytes // (1 + reads) if limits.blocks < FEW_BLOCKS else limits.block_bytes
    code = copies * sum((10 if node in tables else cost(node)) * size for node, size in sizes.items())
    return (
        has_room
        and all(node.nbytes + SLACK <= room for node in arrays)
        and sum(isinstance(node.op, Uniform) for node in outside) <= 100
        and code <= _MAX_COST
        and iterations_per_step(body, depth(loop), lanes) <= limits.loop_iterations // 2
    )


def _elements(node: Node) -> int:
    """That an iteration computes for it."""
    if isinstance(node.op, Carry | LoopEnd | LoopIndex):
        return 1
    if isinstance(node.op, Unrolled):
        return math.prod(node.shape[: node.op.rank])
    if node.size > SMALL:
        return node.args[-1].size
    return max(node.size, node.args[0].size if isinstance(node.op, Reduce) else 0)
