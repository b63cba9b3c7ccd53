"""Gives each row of a `Rowwise` primitive to one invocation."""

from fusegl.codegen.schedule import Schedule, schedule
from fusegl.fusion.group import Group
from fusegl.ir.primitives.rowwise import Rowwise
from fusegl.limits import Limits


def rowwise_schedule(group: Group, limits: Limits) -> Schedule:
    (node,), usual = group.writes, schedule(group, limits)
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
