"""How a kernel's elements are shared among invocations. All tuning by device class is here."""

import math
from dataclasses import dataclass

from fusegl.fusion.budget import cost, passes
from fusegl.fusion.group import Group
from fusegl.limits import Limits

_MAX_TILE = 32
_UNROLLED_COST = 4800  # per invocation; past it, compiling takes longer than the tile ever saves


@dataclass(frozen=True)
class Schedule:
    tile: int  # consecutive elements that one invocation computes, unrolled
    group_size: int
    paired_stores: bool


def schedule(group: Group, limits: Limits) -> Schedule:
    sizes = [node.dtype.itemsize for node in group.writes if node.op != "check"]
    total = math.prod(group.shape)
    smallest = max(1, 4 // min(sizes, default=4))  # an invocation writes whole words
    work = max(1, sum(map(cost, group.nodes)))
    loops = sum(map(passes, group.nodes))
    if any(node.op == "snippet" and node.attr.snippet.has_loop for node in group.nodes):
        loops = limits.loop_passes  # nobody knows how many: leave it all that there are

    def fits(tile: int) -> bool:
        return tile <= _MAX_TILE and tile * work <= _UNROLLED_COST and tile * loops <= limits.loop_passes

    # A GPU wants neighbouring invocations to touch neighbouring texels. On the CPU, starting an
    # invocation costs as much as a fetch, so it should do more.
    narrowest = min([*sizes, *(node.dtype.itemsize for node in group.reads if node.size == total)], default=4)
    tile = max(16 // narrowest, (16 if work <= 100 else 8) if limits.software else 1)
    while tile > smallest and not fits(tile):
        tile //= 2
    # When tiles start at whole periods of a short broadcast operand, its indices become constants.
    period = math.lcm(*(size for node in group.reads if (size := node.size) <= 8 and size < total))
    candidates = (math.lcm(tile >> halvings, period, smallest) for halvings in range(tile.bit_length()))
    tile = next(filter(fits, candidates), tile)
    group_size = min(limits.group_size, 128 if limits.software else 256)
    return Schedule(tile, group_size, paired_stores=limits.software and limits.float64)
