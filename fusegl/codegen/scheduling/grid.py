"""Schedules in which a tile is a box, whose elements share their loads and their loops."""

import math

from fusegl.codegen.schedule import STAGE_SIDE, STAGE_TILE, Schedule
from fusegl.codegen.scheduling.stats import LARGE_MATMUL, KernelStats
from fusegl.fusion.cost import SMALL_AXIS, UNROLL
from fusegl.fusion.group import Group
from fusegl.fusion.reuse import product_of
from fusegl.ir.access import ignores_axis
from fusegl.ir.dtypes import FLOAT32
from fusegl.ir.index import flatten
from fusegl.ir.primitives import Combine, Reduce, Stack, UserGLSL
from fusegl.ir.shape import Shape, has_padding
from fusegl.limits import BUSY, TEXEL, Limits

_KEPT_ROW = 64
_TOTALS = 32  # of reductions, that an invocation on a GPU has registers for
_WAVE = 64  # the most invocations that a GPU runs in lockstep


def grid_schedule(stats: KernelStats, limits: Limits) -> Schedule:
    group, last, rows = stats.group, stats.last, stats.wants_rows()
    if not limits.software and not rows and (staged := _staged(stats, limits)):
        return staged
    long = _long_loops(group)
    team = not limits.software and _wants_team(stats, long, rows)
    tile = _time_tile(stats) or _fitted(_wanted_tile(stats, limits, rows, team), stats, limits, rows, team)
    across = math.prod(tile) // (tile[last] if rows else 1)
    unroll = _unroll(stats, limits, across)
    if rows and limits.software and group.row <= _KEPT_ROW and stats.fits(across * group.row):
        # With no loop, each element is fetched and worked on once, however many reductions need it.
        tile, unroll = (*tile[:last], group.row, *tile[last + 1 :]), max(unroll, group.row)
    tiles = group.size // (across * group.row if rows else across)
    size = _team_size(long, tiles, rows) if team else _group_size(stats, limits, tiles, rows)
    # On the CPU, a tile whose rows may start anywhere in a texel has to shift all that it reads and writes.
    is_plain = not (
        group.target or group.iterates or any(isinstance(node.op, Stack | UserGLSL) for node in group.nodes)
    )
    grain = min(4, TEXEL // min(stats.written, default=4)) if limits.software and is_plain else 1
    return Schedule(min(limits.group_size, size), tile=tile, grain=grain, rows=rows, unroll=unroll, team=team)


def _unroll(stats: KernelStats, limits: Limits, across: int) -> int:
    """For a tile that has `across` reductions side by side."""
    if stats.is_matmul and across > 64:
        # So many sums live in memory, and should be updated seldom. But the largest tile's iteration has to
        # fit a CPU's cache of decoded instructions, unless rows that straddle texels make that costlier.
        return UNROLL if across >= 256 and stats.is_aligned else 8
    unroll = 16 if limits.software else UNROLL
    while unroll > UNROLL and (unroll * across > 32 or not stats.fits(across, unroll)):
        unroll //= 2
    return unroll


def _group_size(stats: KernelStats, limits: Limits, tiles: int, rows: bool) -> int:
    size = min(128 if limits.software else 64, max(8, 1 << tiles.bit_length()))
    if limits.software and (stats.rolled or rows):  # starting a group is costly, but each core needs many
        return min(size, max(8, 1 << (tiles // 256).bit_length()))
    return size


def _time_tile(stats: KernelStats) -> Shape:
    """For several steps of a stencil. Its elements share most of their work, so it is short enough."""
    group = stats.group
    if not (group.within and group.within.is_tiled) or group.target or len(group.shape) != 2:
        return ()
    return tuple(map(min, (8, 8 if 8 in stats.written else 16), group.shape))


def _long_loops(group: Group) -> dict[str, int]:
    """The extents of those that a work group could share."""
    return {
        name: loop.extent
        for name, loop in group.variables.items()
        if loop.extent >= 64 and not loop.outer & group.variables.keys()
    }


def _wants_team(stats: KernelStats, long: dict[str, int], rows: bool) -> bool:
    """If that makes the reads coalesce, or if there are too few results to give each invocation its own."""
    group = stats.group
    if not long or group.locals:
        return False
    if not rows and all(node.op_as(Reduce).is_ordered for node in stats.rolled):  # it can't be shared
        return False
    most_tiles = group.size // group.row if rows or group.row <= SMALL_AXIS else group.size
    is_idle = most_tiles < min(BUSY // 2, 16 * max(long.values()))  # a short loop hardly repays barriers
    return is_idle or (not stats.is_matmul and any(map(stats.walks_rows, long)))


def _team_size(long: dict[str, int], tiles: int, rows: bool) -> int:
    size = 1 << min(8, (max(long.values()) // UNROLL).bit_length() - 1)
    if rows or len(long) > 1:  # with no loop, each element is fetched and worked on once for all passes
        return size
    while size > _WAVE and tiles * size > 2 * BUSY:  # a smaller team has less to combine
        size //= 2
    return size


def _wanted_tile(stats: KernelStats, limits: Limits, rows: bool, team: bool) -> list[int]:
    group, last = stats.group, stats.last
    tile = [1] * len(group.shape)
    if last < 0:
        return tile
    # On a GPU doubles are slow to compute, not to load, and a large tile of them runs out of registers.
    is_narrow = team or (rows and not stats.is_matmul) or (stats.has_doubles and not limits.software)
    second = None if is_narrow else _second_axis(stats, limits)
    if stats.is_matmul and limits.software and second is not None and not rows:
        return _register_tile(stats, second)
    if group.has_butterflies and not limits.software:  # a texel of each plane takes registers enough
        down, along = 2 if group.row == 2 and not stats.has_doubles else 1, 2
    elif group.row <= SMALL_AXIS:
        down, along = 4, group.row
    elif stats.is_matmul and limits.software:
        down, along = 8, 8
    elif rows or not stats.rolled or stats.is_matmul or stats.is_contiguous(f"i{last}"):
        along = 4
        if limits.software:
            along = 16 if second is None else 8
        is_transpose = stats.is_contiguous(f"i{second}") and not stats.rolled
        down = along if is_transpose else 4
    elif team or not stats.is_shared(last):
        down, along = 4, 1
    elif not limits.software:
        down, along = 4, 4
    else:  # a CPU can follow only so many streams of memory
        down, along = 4, 2 if stats.streams(last) else 8
    tile[last] = along
    if second is not None:
        tile[second] = down
    if limits.software and not stats.rolled and not rows:
        _align_rows(tile, stats, limits)
    return tile


def _align_rows(tile: list[int], stats: KernelStats, limits: Limits) -> None:
    """With four positions on an axis of odd stride, it is known where in a texel each row starts."""
    written = flatten(stats.group.own, stats.group.shape), min(stats.written, default=4)
    accesses = [written, *((index, node.dtype.itemsize) for node, _, index in stats.loads)]
    wanted = list(tile)
    farthest = min(limits.block_bytes, 4 * limits.texels) // 16  # a tile has to fit one binding
    for axis in range(stats.last):
        strides = [n * size for index, size in accesses for atom, n in index.terms if atom.text == f"i{axis}"]
        if all(abs(stride) <= farthest for stride in strides):
            wanted[axis] = max(tile[axis], min(4, TEXEL // math.gcd(TEXEL, *strides)))
    if tile[stats.last] >= 8 and stats.fits(math.prod(wanted)):
        tile[:] = wanted


def _register_tile(stats: KernelStats, second: int) -> list[int]:
    """A matmul's tile on the CPU, where a fetch costs as much as some twenty products."""
    shape, last = stats.group.shape, stats.last
    tile = [1] * len(shape)
    is_plain = stats.window == 1
    for axis, size in ((second, LARGE_MATMUL * (1 if stats.is_aligned else 8)), (last, LARGE_MATMUL)):
        tile[axis] = 16 if is_plain and stats.products >= size else 8
    # A convolution's neighbouring rows share its weights, and most of its input.
    thirds = [axis for axis in range(last) if axis != second and shape[axis] > 1 and stats.is_shared(axis)]
    if thirds and not is_plain and shape[thirds[-1]] >= 28:
        tile[second] = tile[thirds[-1]] = 4
    elif thirds and (not is_plain or shape[last] < SMALL_AXIS):
        tile[thirds[-1]] = 2
    # The last tile overlaps the one before it, so a short axis is better cut evenly.
    return [-(-n // -(-n // side)) if n < 8 * side else side for n, side in zip(shape, tile, strict=True)]


def _fitted(tile: list[int], stats: KernelStats, limits: Limits, rows: bool, team: bool) -> Shape:
    """Shrinks a tile until its code and its registers suffice, and there are tiles for every core."""
    group, last = stats.group, stats.last
    shortest = group.row if group.row <= SMALL_AXIS else 1
    if rows:
        shortest = UNROLL
    least = [shortest if axis == last else 1 for axis in range(len(tile))]
    enough = 1
    if stats.rolled and not team:
        enough = 16 if limits.software else BUSY
    steps = UNROLL if stats.rolled and not rows and stats.window < UNROLL else 1
    while larger := [axis for axis, size in enumerate(tile) if size > least[axis]]:
        elements = math.prod(tile)
        spills = not limits.software and not rows and elements * stats.totals > _TOTALS
        if stats.fits(elements, steps) and not spills and group.size >= enough * elements:
            break
        axis = max(larger, key=lambda axis: tile[axis] / least[axis])
        tile[axis] = -(-tile[axis] // 2)
    tile = list(map(min, tile, group.shape))
    if group.combine is Combine.ADD:  # tiles that overlapped would count elements twice
        return tuple(
            size if rows and axis == last else math.gcd(size, group.shape[axis])
            for axis, size in enumerate(tile)
        )
    return tuple(tile)


def _second_axis(stats: KernelStats, limits: Limits) -> int | None:
    """Another axis along which a tile shares loads: a matmul's rows, a transpose's, or a stencil's."""
    group, last = stats.group, stats.last
    output = group.target or group.first_write
    if output.nbytes > limits.block_bytes and group.row * 1024 > limits.block_bytes:
        return None  # a tile has to fit one binding
    others = [axis for axis in reversed(range(last)) if group.shape[axis] > 1]
    if stats.rolled:
        by = last if stats.is_matmul else None
        return next((axis for axis in others if stats.is_shared(axis, by)), None)
    for axis in others:
        if stats.is_contiguous(f"i{axis}"):
            return axis
    is_stencil = any(len(tiles) > 2 for tiles in group.reads.values())
    return others[0] if others and is_stencil else None


def _staged(stats: KernelStats, limits: Limits) -> Schedule | None:
    """For a kernel whose one loop is a large float32 matmul over its last two axes."""
    group, side = stats.group, STAGE_SIDE * STAGE_TILE
    if len(stats.rolled) != 1 or len(group.shape) < 2 or min(group.shape[-2:]) < side or group.target:
        return None
    (node,) = stats.rolled
    product = node.args[0]
    is_sum_of_products = node.op_as(Reduce).function.name == "add" and product_of(node) is product
    if not is_sum_of_products or node.dtype != FLOAT32:
        return None
    if has_padding(product.shape[-1:]) or group.nodes[node] != [group.own]:
        return None
    if product in group.reads or limits.group_size < STAGE_SIDE**2 or not stats.fits(STAGE_TILE**2):
        return None
    if node.shape != group.shape or not all(map(ignores_axis, product.args, (-2, -3))):
        return None
    return Schedule(STAGE_SIDE**2, tile=(*[1] * (len(group.shape) - 2), STAGE_TILE, STAGE_TILE), staged=node)
