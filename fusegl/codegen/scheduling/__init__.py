"""Chooses each kernel's `Schedule`. All tuning by device class is in this folder."""

import math
from dataclasses import replace

from fusegl.codegen.schedule import Schedule
from fusegl.codegen.scheduling.flat import flat_schedule, pixel_schedule
from fusegl.codegen.scheduling.grid import grid_schedule
from fusegl.codegen.scheduling.pacing import paced
from fusegl.codegen.scheduling.rowwise import rowwise_schedule
from fusegl.codegen.scheduling.stats import KernelStats
from fusegl.fusion.group import Group
from fusegl.limits import Limits


def schedule(group: Group, limits: Limits) -> Schedule:
    stats = KernelStats(group, limits)
    if limits.fragment:
        usual = paced(pixel_schedule(stats, limits), stats, limits)
    else:
        usual = _with_stores(paced(_tiles(stats, limits), stats, limits), group, limits)
    return rowwise_schedule(group, usual, limits) if group.is_rowwise else usual


def _tiles(stats: KernelStats, limits: Limits) -> Schedule:
    if stats.group.serial:
        return Schedule(1, flat=1)
    return flat_schedule(stats, limits) if stats.suits_flat() else grid_schedule(stats, limits)


def _with_stores(chosen: Schedule, group: Group, limits: Limits) -> Schedule:
    pairs = limits.software and limits.float64
    widest = 32 if pairs and not group.target else 16  # a caller's array is aligned to 16
    has_spare_blocks = 2 * len(group.writes) + group.iterates < limits.blocks
    return replace(
        chosen,
        # A GPU really skips an untaken branch, and a kernel that works in place can't be run again.
        fast=limits.software and not group.target,
        paired_stores=pairs,
        widest_store=widest,
        alignment=math.lcm(limits.alignment, widest),
        realigned_stores=limits.software and limits.texture_reads and has_spare_blocks,
    )
