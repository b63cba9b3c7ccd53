"""The coordinates that one invocation computes, as its schedule lays them out."""

import math
from itertools import product
from typing import NamedTuple

from fusegl.artifact import LiveAxis
from fusegl.codegen.schedule import STAGE_SIDE, Schedule
from fusegl.codegen.ssa.body import Body
from fusegl.codegen.ssa.expressions import Expression, Variable, all_of, infix
from fusegl.codegen.ssa.statements import Scope
from fusegl.ir.access import last_axis
from fusegl.ir.index import Coords, Index, unflatten
from fusegl.ir.shape import Bounded, Shape

TILE = "tile"  # the number of the invocation, or of its work group if that works together
PIXEL = "pixel"  # the same in two dimensions, in a fragment shader
MEMBER = "member"  # an invocation's number in its work group


class Lane(NamedTuple):
    coords: Coords
    guard: Expression | None = None  # when it lies inside the array; None for always


class Span(NamedTuple):
    """A walk along an axis: the positions taken in each iteration of a loop, and then those left over."""

    loop: Scope | None
    unrolled: list[Index]
    rest: list[tuple[Index, Expression | None]]  # each with its guard


def length_name(number: int) -> str:
    """Of the uniform that holds the true length of a `Bounded` axis."""
    return f"length{number}"


def bounded_span(body: Body, parent: Scope, bound: int, number: int, unroll: int, members: int) -> Span:
    """As `span`, up to the true length of the axis."""
    length, stride, own = body.uniform(length_name(number)), unroll * members, Index.variable(MEMBER, members)
    trips = -(-bound // stride)
    whole = body.declare("int", body.name("whole"), infix(length, "/", stride), body.root)
    loop, counter = body.open(parent, trips)
    loop.condition = infix(Variable(counter), "<", whole)
    first = (Index.variable(counter, trips + 1) * members + own) * unroll
    rest = [Index.variable(whole.name, trips + 1) * stride + own + i * members for i in range(unroll)]
    guarded = [(each, infix(each, "<", length)) for each in rest[: stride - 1]]
    return Span(loop, [first + i for i in range(unroll)], guarded)  # type: ignore[arg-type]


def span(body: Body, parent: Scope, extent: int, unroll: int, members: int = 1) -> Span:
    own = Index.variable(MEMBER, members)
    trips = extent // (unroll * members)
    if trips < 2:
        loop, unrolled, trips = None, [], 0
    else:
        loop, counter = body.open(parent, trips)
        first = (Index.variable(counter, trips) * members + own) * unroll
        unrolled = [first + i for i in range(unroll)]
    rest = [own + start for start in range(trips * unroll * members, extent, members)]
    return Span(
        loop,
        unrolled,
        [(each, infix(each, "<", extent) if each.high >= extent else None) for each in rest],
    )


class Tiles:
    def __init__(self, shape: Shape, schedule: Schedule, body: Body) -> None:
        self.definitions: dict[str, Index] = {}  # of the variables for a tile's corner, from `tile`
        self.row: Scope | None = None
        self.live: list[LiveAxis] = []  # empty if the kernel has no padding to skip
        if schedule.flat:
            self._lay_flat(shape, schedule, body)
        else:
            self._lay_grid(shape, schedule, body)

    def _lay_flat(self, shape: Shape, schedule: Schedule, body: Body) -> None:
        for extent in shape:
            if isinstance(extent, Bounded):
                self.live = [LiveAxis(extent.number, math.prod(shape) // extent, schedule.flat, "")]
        self.count = -(-math.prod(shape) // schedule.flat)
        first = Index.variable(TILE, 1 << 31 if schedule.any_length else self.count) * schedule.flat
        guards = [None, *(infix(first + i, "<", body.uniform("count")) for i in range(1, schedule.flat))]
        self.lanes = [Lane(unflatten(first + i, shape), guard) for i, guard in enumerate(guards)]

    def _lay_grid(self, shape: Shape, schedule: Schedule, body: Body) -> None:
        last = last_axis(shape)
        sides = list(schedule.tile)
        if schedule.rows:
            sides[last] = shape[last]
        if schedule.staged:
            sides[-2:] = (side * STAGE_SIDE for side in sides[-2:])
        counts = tuple(-(-extent // side) for extent, side in zip(shape, sides, strict=True))
        self.count = math.prod(counts)
        blocks = unflatten(Index.variable(TILE, self.count), counts)
        if any(isinstance(n, Bounded) and count > 1 for n, count in zip(shape, counts, strict=True)):
            blocks = self._live_blocks(shape, sides, body)
        self.corner = [
            self._corner(axis, block, side, extent, math.gcd(side, schedule.grain))
            for axis, (block, side, extent) in enumerate(zip(blocks, sides, shape, strict=True))
        ]
        for name, definition in self.definitions.items():
            body.declare("int", name, definition)
        starts = list(self.corner)
        if schedule.staged:
            inside = divmod(Index.variable(MEMBER, schedule.group_size), STAGE_SIDE)
            starts[-2:] = (
                start + each * size
                for start, each, size in zip(starts[-2:], inside, schedule.tile[-2:], strict=True)
            )
        ranges = [_along(*each) for each in zip(starts, schedule.tile, shape, strict=True)]
        if schedule.rows:
            members = schedule.group_size if schedule.team else 1
            along = span(body, body.root, shape[last], schedule.tile[last], members)
            if along.loop and along.loop.counter and isinstance(extent := shape[last], Bounded):
                reached = Index.opaque(along.loop.counter.name) * schedule.tile[last] * members
                more = infix(reached, "<", body.uniform(length_name(extent.number)))
                along.loop.condition = infix(along.loop.condition, "&&", more)
            self.row = along.loop
            ranges[last] = [*((each, None) for each in along.unrolled), *along.rest]
        leader = infix(Variable(MEMBER), "==", 0) if schedule.team and not schedule.rows else None
        self.lanes = [
            Lane(tuple(coord for coord, _ in each), leader or all_of(*(guard for _, guard in each)))
            for each in product(*ranges)
        ]

    def _live_blocks(self, shape: Shape, sides: list[int], body: Body) -> Coords:
        """Only the tiles that hold some true elements are numbered, so each call says how many those are."""
        blocks, rest = [], Variable(TILE)
        for axis in reversed(range(len(shape))):
            extent, side = shape[axis], sides[axis]
            most = -(-extent // side)
            count: Expression = most
            if isinstance(extent, Bounded) and most > 1:
                count = body.uniform(name := f"tiles{axis}")
                self.live.append(LiveAxis(extent.number, 1, side, name))
            else:
                self.live.append(LiveAxis(None, most, 1, ""))
            if most > 1:
                outer = body.declare("int", body.name("outer"), infix(rest, "/", count))
                body.declare("int", f"block{axis}", infix(rest, "-", infix(outer, "*", count)))
                rest = outer
            blocks.append(Index.variable(f"block{axis}", most))
        return tuple(reversed(blocks))

    def _corner(self, axis: int, block: Index, side: int, extent: int, grain: int) -> Index:
        """The last tile moves back to end with the axis, and computes some elements twice.

        It stops at a multiple of `grain`, so that it is known where each row starts within a texel.
        """
        name = f"axis{axis}"
        if not block.terms:
            return block
        if extent % side:
            last = -((side - extent) // grain)
            self.definitions[name] = (block * (side // grain)).min(last)
            return Index.variable(name, last + 1) * grain
        self.definitions[name] = block
        return Index.variable(name, extent // side) * side


def _along(start: Index, size: int, extent: int) -> list[tuple[Index, Expression | None]]:
    """A tile's positions on one axis. Those that the last tile has outside the array share a guard."""
    inside = extent - start.high
    return [(start + i, infix(start, "<", start.high) if i >= inside else None) for i in range(size)]
