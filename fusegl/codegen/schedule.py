"""How a kernel's elements are shared among invocations. All tuning by device class is here."""

import math
from dataclasses import dataclass, replace

from fusegl.fusion import budget
from fusegl.fusion.cost import LOAD, UNROLL, cost, is_loop, passes
from fusegl.fusion.group import Group
from fusegl.ir.access import last_axis, variables
from fusegl.ir.dtypes import FLOAT32
from fusegl.ir.graph import Node, Shape
from fusegl.ir.index import Index, flatten
from fusegl.limits import Limits

_MAX_FLAT_TILE = 32
_SMALL_AXIS = 8  # an invocation takes all of a last axis this short
_UNROLLED_COST = 4800  # per invocation; past it, compiling takes longer than the tile ever saves
_LARGE_MATMUL = 1 << 26  # products; it repays the time that a larger tile takes to compile
STAGE_SIDE, STAGE_TILE, STAGE_DEPTH = (
    16,
    4,
    16,
)  # a GPU's matmul: invocations a side, their tile, and its steps


@dataclass(frozen=True)
class Schedule:
    """An invocation computes a tile, unrolled: `flat` consecutive elements, or else a box of `tile`."""

    group_size: int
    flat: int = 0
    any_length: bool = False  # a flat shader that holds no extent, and so serves every length
    tile: Shape = ()
    rows: bool = False  # it goes along the whole last axis, a tile at a time
    unroll: int = UNROLL  # elements in a pass of an innermost reduction
    team: bool = False  # a work group shares one tile's rows and reductions, so that its reads coalesce
    staged: Node | None = None  # a matmul whose operands pass through shared memory
    quick: bool = False  # rare, dear cases are left to a second shader
    # llvmpipe pays for each store, and again for each component of one. So two words go as one double,
    # and an unaligned run goes through a second, wide declaration of its buffer.
    paired_stores: bool = False
    realigned_stores: bool = False


def schedule(group: Group, limits: Limits) -> Schedule:
    facts = _Facts(group, limits)
    chosen = _flat(facts, limits) if facts.suits_flat() else _grid(facts, limits)
    # A GPU really skips an untaken branch, and a kernel that works in place can't be run again.
    quick = limits.software and not group.target
    return replace(
        chosen,
        quick=quick,
        paired_stores=limits.software and limits.float64,
        realigned_stores=limits.software and 2 * len(group.writes) < limits.blocks,
    )


class _Facts:
    """What a schedule goes by."""

    def __init__(self, group: Group, limits: Limits) -> None:
        self.group, self._limits = group, limits
        self.last = last_axis(group.shape)
        self.work = max(1, budget.total(group, limits).cost)
        self.passes = sum(
            passes(node) * group.copies(node, each) * group.trips(node, each)
            for node, places in group.nodes.items()
            for each in places
        )
        self.loops = [node for node in group.nodes if is_loop(node)]
        self.written = [node.dtype.itemsize for node in group.writes if node.op != "check"]
        self.loads = [
            (node, coords, flatten(coords, node.shape))
            for node, places in group.reads.items()
            for coords in places
        ]
        own = flatten(group.own, group.shape)
        self.is_linear = all(index.terms in (own.terms, ()) for *_, index in self.loads) and not any(
            node.op in ("update", "index") for node in group.nodes
        )

    def fits(self, tile: int) -> bool:
        return (
            tile * self.work <= _UNROLLED_COST
            and tile * self.passes * UNROLL <= self._limits.loop_passes // 8
        )

    def wants_rows(self) -> bool:
        group = self.group
        if group.row <= _SMALL_AXIS:
            return False
        per_row = sum(
            LOAD if node in group.reads else cost(node)
            for node, places in (*group.nodes.items(), *group.reads.items())
            for coords in places
            if group.is_per_row(coords) and group.depends(coords)
        )
        is_worth_it = per_row >= 60 and not self.loops and not self.passes and self.has_whole_words()
        is_possible = math.prod(group.shape) // group.row >= 64 and group.row <= self._limits.loop_passes
        return budget.has_row_reduction(group) or (self._limits.software and is_worth_it and is_possible)

    def steps(self) -> int:
        """Of the longest reduction, over the whole array."""
        return max(node.args[0].size for node in self.loops)

    def has_whole_words(self) -> bool:
        return all(size * self.group.row % 4 == 0 for size in self.written)

    def suits_flat(self) -> bool:
        if self.group.target or self.loops or self.wants_rows():
            return False
        return self.is_linear or self.group.row < 16 or not self.has_whole_words()

    def in_loop(self) -> list[tuple[Node, tuple[Index, ...], Index]]:
        return [load for load in self.loads if self.group.extents(load[1])] if self.loops else self.loads

    def is_contiguous(self, name: str) -> bool:
        """Whether some load walks through memory as this variable counts up."""
        return any(
            atom.text == name and abs(factor) == 1
            for *_, index in self.in_loop()
            for atom, factor in index.terms
        )

    def is_shared(self, axis: int, by: int | None = None) -> bool:
        """Whether some load is the same all along this axis, though not along `by`."""
        used = [index.variables for *_, index in self.in_loop() if index.terms]
        return any(f"i{axis}" not in names and (by is None or f"i{by}" in names) for names in used)


def _flat(facts: _Facts, limits: Limits) -> Schedule:
    group = facts.group
    smallest = max(1, 4 // min(facts.written, default=4))  # an invocation writes whole words
    # A GPU wants neighbouring invocations to touch neighbouring texels. On the CPU, starting an
    # invocation costs as much as a fetch, so it should do more.
    streamed = (node.dtype.itemsize for node in group.reads if node.size == math.prod(group.shape))
    tile = max(
        16 // min([*facts.written, *streamed], default=4),
        (16 if facts.work <= 100 else 8) if limits.software else 1,
    )
    while tile > smallest and not facts.fits(tile):
        tile //= 2
    # When tiles hold whole rows, a short last axis turns into constants.
    period = group.row if group.row <= _SMALL_AXIS and not facts.is_linear else 1
    candidates = (math.lcm(tile >> halvings, period, smallest) for halvings in range(tile.bit_length()))
    tile = next((each for each in candidates if each <= _MAX_FLAT_TILE and facts.fits(each)), tile)
    any_length = facts.is_linear and not any(node.op == "view" for node in group.nodes)
    return Schedule(min(limits.group_size, 128 if limits.software else 256), flat=tile, any_length=any_length)


def _grid(facts: _Facts, limits: Limits) -> Schedule:
    group, last, rows = facts.group, facts.last, facts.wants_rows()
    if not limits.software and not rows and (staged := _staged(facts, limits)):
        return staged
    long = [
        name
        for name, loop in group.loops.items()
        if loop.extent >= 64 and not loop.outer & group.loops.keys()
    ]
    is_matmul = (
        bool(facts.loops)
        and facts.is_shared(last)
        and any(facts.is_shared(axis, last) for axis in range(last) if group.shape[axis] > 1)
    )
    team = not limits.software and not is_matmul and any(map(facts.is_contiguous, long))
    tile = _tile(facts, limits, rows, team, is_matmul)
    across = math.prod(tile) // (tile[last] if rows else 1)
    unroll = 16 if limits.software else UNROLL
    while unroll > UNROLL and (unroll * across > 32 or not facts.fits(unroll * across)):
        unroll //= 2
    if is_matmul and across > 64:
        unroll = 8
    if team:
        size = 1 << min(8, max(group.loops[name].extent // UNROLL for name in long).bit_length() - 1)
    else:  # llvmpipe hands out whole groups, so long invocations go eight at a time
        size = (8 if facts.loops or rows else 128) if limits.software else 64
    return Schedule(min(limits.group_size, size), tile=tile, rows=rows, unroll=unroll, team=team)


def _tile(facts: _Facts, limits: Limits, rows: bool, team: bool, is_matmul: bool) -> Shape:
    group, last = facts.group, facts.last
    tile = [1] * len(group.shape)
    if last < 0:
        return tuple(tile)
    wide = 16 if limits.software else 4
    if group.row <= _SMALL_AXIS:
        tile[last] = group.row
    elif is_matmul:
        tile[last] = wide // 2 if limits.software else wide
    elif rows or not facts.loops or (facts.is_contiguous(f"i{last}") and not team):
        tile[last] = wide
    elif facts.is_shared(last) and not team:
        tile[last] = 4
    if (
        not team
        and (second := _second_axis(facts, limits, is_matmul)) is not None
        and (is_matmul or not rows)
    ):
        tile[second] = tile[last] if is_matmul and group.row > _SMALL_AXIS else 4
        tile[last] = min(tile[last], 8)
        if facts.is_contiguous(f"i{second}") and not facts.loops:
            tile[second] = tile[last]  # a transpose
        if is_matmul and limits.software and tile[last] == 8 and facts.steps() >= _LARGE_MATMUL:
            tile[last] = 16
    least = [1] * len(tile)
    least[last] = UNROLL if rows else group.row if group.row <= _SMALL_AXIS else 1
    enough = 16 if limits.software and facts.loops else 1  # invocations, to keep the cores busy
    for _ in range(8):
        count = math.prod(tile) * (UNROLL if facts.loops and not rows else 1)
        if not facts.fits(count) or math.prod(group.shape) < enough * math.prod(tile):
            axis = max(range(len(tile)), key=lambda axis: tile[axis] / least[axis])
            tile[axis] = max(least[axis], tile[axis] // 2)
    tile = [min(size, extent) for size, extent in zip(tile, group.shape, strict=True)]
    if group.target and group.target.op == "scatter":  # tiles that overlapped would count elements twice
        return tuple(
            size if rows and axis == last else math.gcd(size, group.shape[axis])
            for axis, size in enumerate(tile)
        )
    return tuple(tile)


def _second_axis(facts: _Facts, limits: Limits, is_matmul: bool) -> int | None:
    """Another axis along which a tile shares loads: a matmul's rows, a transpose's, or a stencil's."""
    group, last = facts.group, facts.last
    output = group.target or next(iter(group.writes))
    if output.nbytes > limits.block_bytes and group.row * 1024 > limits.block_bytes:
        return None  # a tile has to fit one binding
    others = [axis for axis in reversed(range(last)) if group.shape[axis] > 1]
    if facts.loops:
        return next((axis for axis in others if facts.is_shared(axis, last if is_matmul else None)), None)
    is_stencil = any(len(places) > 2 for places in group.reads.values())
    return next(
        (axis for axis in others if facts.is_contiguous(f"i{axis}")),
        others[0] if others and is_stencil else None,
    )


def _staged(facts: _Facts, limits: Limits) -> Schedule | None:
    """For a kernel whose one loop is a large float32 matmul over its last two axes."""
    group, side = facts.group, STAGE_SIDE * STAGE_TILE
    if len(facts.loops) != 1 or len(group.shape) < 2 or min(group.shape[-2:]) < side or group.target:
        return None
    (node,) = facts.loops
    product = node.args[0]
    if (node.attr[0].name, product.op, node.dtype, group.nodes[node]) != (
        "add",
        "multiply",
        FLOAT32,
        [group.own],
    ):
        return None
    if product in group.reads or limits.group_size < STAGE_SIDE**2 or not facts.fits(STAGE_TILE**2):
        return None
    if node.shape != group.shape or not all(map(ignores_axis, product.args, (-2, -3))):
        return None
    return Schedule(STAGE_SIDE**2, tile=(*[1] * (len(group.shape) - 2), STAGE_TILE, STAGE_TILE), staged=node)


def ignores_axis(node: Node, axis: int) -> bool:
    """Whether the node is the same all along an axis, counted from the end."""
    if -axis > len(node.shape) or node.shape[axis] == 1:
        return True
    return node.op == "view" and f"i{len(node.shape) + axis}" not in variables(node.attr)
