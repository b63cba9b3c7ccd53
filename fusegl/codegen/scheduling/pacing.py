"""Keeps each dispatch short enough for Ctrl-C and a GPU's watchdog."""

import math
from dataclasses import replace

from fusegl.codegen.schedule import Schedule
from fusegl.codegen.scheduling.stats import KernelStats
from fusegl.fusion.loops import iterations_per_step
from fusegl.ir.primitives import Full, LoopEnd, LoopIndex, Parameter, depth
from fusegl.limits import Limits


def paced(chosen: Schedule, stats: KernelStats, limits: Limits) -> Schedule:
    elements, invocations = chosen.flat or math.prod(chosen.tile), 1
    if chosen.rows:
        elements = elements // chosen.tile[stats.last] * stats.group.row
    if chosen.is_cooperative:
        invocations = chosen.group_size
        elements *= invocations if chosen.staged else 1
    work = elements * stats.price()
    if stats.group.iterates:
        chosen = _fuelled(chosen, stats, limits, work)
        work *= chosen.fuel
    # Fewer invocations than these would take as long.
    least = max(1, (512 if limits.software else 1024) // invocations)
    return replace(chosen, work=work, most_tiles=max(least, limits.dispatch_work // work // least * least))


def _fuelled(chosen: Schedule, stats: KernelStats, limits: Limits, work: int) -> Schedule:
    """Shares a loop among dispatches, each within the driver's cap. `work` is that of one iteration."""
    group, lanes = stats.group, chosen.flat or math.prod(chosen.tile)
    level = depth(group.within) + 1
    loops = [
        node.op.loop for node in group.nodes if isinstance(node.op, LoopIndex) and depth(node.loop) == level
    ]
    trips = [loop.trips or 0 for loop in loops]
    if limits.fragment:  # it can't pause, so fusion has left it only short loops
        return replace(chosen, fuel=max(trips))
    tiles = -(-group.size // lanes)
    budget, busy = limits.dispatch_work, 512 if limits.software else 1 << 17  # tiles for every core
    if group.serial:
        lanes = max(map(len, group.nodes.values()))
    capped = limits.loop_iterations * 7 // 8 // iterations_per_step(group.nodes, level, lanes) - 1
    fuel = max(1, min(capped, budget // (min(tiles, busy) * work)))
    if any(loop.trips is None for loop in loops):  # most such loops are short, and want few dispatches
        return replace(chosen, fuel=min(fuel, max(256, budget // (tiles * work))), rounds=0, pauses=True)
    rounds = -(-sum(trips) // fuel)
    counts = (node.args[2] for node in group.nodes if isinstance(node.op, LoopEnd) and node.op.loop in loops)
    if rounds > 1 and not all(isinstance(count.op, Parameter | Full) for count in counts):
        rounds = 0  # it may end long before the most that it can make
    pauses = rounds != 1 or any(loop.is_rolled for loop in loops)  # so that any count has the same shader
    return replace(chosen, fuel=min(fuel, sum(trips)), rounds=rounds, pauses=pauses)
