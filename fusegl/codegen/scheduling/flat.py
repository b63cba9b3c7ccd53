"""Schedules in which a tile is some consecutive elements."""

import math

from fusegl.codegen.schedule import Schedule
from fusegl.codegen.scheduling.stats import KernelStats
from fusegl.fusion.cost import SMALL_AXIS, UNROLL
from fusegl.ir.primitives import Combine, Reduce, View
from fusegl.limits import Limits

_MAX_FLAT_TILE = 32
_CHEAP = 100  # instructions for an element
_PIXEL_CODE = 6000  # past this, a fragment shader's reductions are unrolled less


def flat_schedule(stats: KernelStats, limits: Limits) -> Schedule:
    group = stats.group
    smallest = max(1, 4 // min(stats.written, default=4))  # an invocation writes whole words
    streamed = (node.dtype.itemsize for node in group.reads if node.size == group.size)
    tile = max(16 // min([*stats.written, *streamed], default=4), _least_flat_tile(stats, limits))
    while tile > smallest and not stats.fits(tile):
        tile //= 2
    # When tiles hold whole rows, a short last axis turns into constants.
    period = group.row if group.row <= SMALL_AXIS and not stats.is_linear else 1
    candidates = (math.lcm(tile >> halvings, period, smallest) for halvings in range(tile.bit_length()))
    tile = next((each for each in candidates if each <= _MAX_FLAT_TILE and stats.fits(each)), tile)
    any_length = stats.is_linear and not any(isinstance(node.op, View) for node in group.nodes)
    return Schedule(min(limits.group_size, 256), flat=tile, any_length=any_length)


def _least_flat_tile(stats: KernelStats, limits: Limits) -> int:
    """On the CPU, starting an invocation costs as much as a fetch, so it should do more than one."""
    if not limits.software:  # a GPU wants neighbouring invocations to touch neighbouring texels
        return 1
    if stats.group.iterates:
        return 4
    if stats.work <= _CHEAP and 8 not in stats.written:
        return 16
    return 8


def pixel_schedule(stats: KernelStats, limits: Limits) -> Schedule:
    """A fragment shader computes one texel; or one element, where a scatter draws them as points."""
    group = stats.group
    is_points = bool(group.target and group.combine is not Combine.RUN)
    lanes = 1 if is_points else min(group.lanes, group.size)
    any_length = (
        lanes == group.lanes
        and stats.is_linear
        and not any(isinstance(node.op, View | Reduce) for node in group.nodes)
    )
    unroll = 8 if limits.software and (len(group.writes) > 4 or stats.work * lanes <= 200) else UNROLL
    while (
        unroll > 1
        and lanes * unroll * stats.work > _PIXEL_CODE
        and (stats.iterations or stats.loop_iterations * UNROLL <= limits.loop_iterations * 3 // 4)
    ):
        unroll //= 2
    # A fast shader's hard cases are found by counting pixels, which OpenGL ES can't do.
    fast = limits.software and not group.target and not limits.is_es
    return Schedule(1, flat=lanes, any_length=any_length, unroll=unroll, fast=fast)
