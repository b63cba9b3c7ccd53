"""Gives each row of a `Rowwise` primitive to one invocation."""

import math
from dataclasses import replace

from fusegl.codegen.schedule import Schedule
from fusegl.fusion.group import Group
from fusegl.ir.primitives.rowwise import Rowwise
from fusegl.ir.unrolled import Unrolled, instructions, statements
from fusegl.limits import TEXEL, Limits

_MOST_STATEMENTS = 1200  # of a tile of several runs


def rowwise_schedule(group: Group, usual: Schedule, limits: Limits) -> Schedule:
    node = group.first_write
    if isinstance(node.op, Unrolled):
        return _unrolled(group, node.op, usual, limits)
    rows, row = node.shape
    tile = node.op_as(Rowwise).tile(row)
    work = node.op.cost * max(row, node.args[0].size // rows)
    # Starting a work group is costly on a CPU, but each core needs several.
    size = min(64, max(8, 1 << (rows // 64).bit_length())) if limits.software else 64
    return Schedule(
        min(size, limits.group_size),
        tile=(1, tile),
        rows=tile < row,
        paired_stores=usual.paired_stores,
        widest_store=usual.widest_store,
        alignment=usual.alignment,
        work=work,
        most_tiles=max(size, limits.dispatch_work // work),
    )


def _unrolled(group: Group, op: Unrolled, usual: Schedule, limits: Limits) -> Schedule:
    """On a CPU a tile takes as many rows as end with a texel, if their code is short."""
    node, tile = group.first_write, 1
    if limits.fragment:
        return replace(usual, work=instructions(op.algorithm), any_length=False)
    if limits.software:
        rows = (each.nbytes // group.size for each in (*node.args, *group.writes))
        tile = min(group.size, TEXEL // math.gcd(TEXEL, *rows))
    while tile > 1 and tile * statements(op.algorithm) > _MOST_STATEMENTS:
        tile //= 2
    work = tile * instructions(op.algorithm)
    return Schedule(
        min(64, limits.group_size),
        flat=tile,
        paired_stores=usual.paired_stores,
        widest_store=usual.widest_store,
        alignment=usual.alignment,
        work=work,
        most_tiles=max(64, limits.dispatch_work // work),
    )
