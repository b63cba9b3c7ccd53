"""Where a tile's results go: into buffers, or into a pixel's texels."""

import math
from collections.abc import Iterator
from typing import Protocol

from fusegl.codegen.scalars import Scalars
from fusegl.codegen.schedule import Schedule
from fusegl.codegen.ssa.body import Body
from fusegl.codegen.ssa.expressions import Expression, Variable, all_of, call, infix, select
from fusegl.codegen.ssa.statements import Assign
from fusegl.codegen.stores import Store, Writer, packed
from fusegl.codegen.tiles import Lane, Tiles
from fusegl.fusion.group import Group
from fusegl.fusion.serial import every_element
from fusegl.ir.access import computed_shape, variables
from fusegl.ir.graph import Node
from fusegl.ir.index import Coords, Index, flatten
from fusegl.ir.primitives import Check, Combine, DynamicIota, Join, Scatter, Stack, Update
from fusegl.ir.unrolled import Unrolled
from fusegl.limits import SLACK, Limits

FAILURE = Variable("failure")  # the number of the first check to fail


class Values(Protocol):
    body: Body
    tiles: Tiles
    names: dict[Node, str]

    def value(self, node: Node, coords: Coords) -> Expression: ...
    def declared_position(self, node: Node, coords: Coords) -> Index: ...


class Results:
    def __init__(
        self, group: Group, schedule: Schedule, limits: Limits, scalars: Scalars, values: Values
    ) -> None:
        self.writers: dict[Node, Writer] = {}  # in the end, in the order of the group's writes
        self.slides = dict.fromkeys(group.outputs, 0)  # as in `Binding`
        self._group, self._schedule, self._limits, self._scalars = group, schedule, limits, scalars
        self._values, self._body, self._tiles, self._names = values, values.body, values.tiles, values.names

    def texels(self) -> list[Expression]:
        """What a pixel writes. A lone element fills it, and a mask picks the words that count."""
        texels: list[Expression] = []
        for node in self._group.writes:
            source = node.args[-1] if node is self._group.target or isinstance(node.op, Check) else node
            values = [self._values.value(source, lane.coords) for lane in self._tiles.lanes]
            words = packed(values, node.dtype, self._names[node], self._body, self._scalars)
            texels.append(call("uvec4", *(words * 4)[:4]))
        self._body.require(*texels)
        return texels

    def write(self) -> None:
        checks = [node for node in self._group.writes if isinstance(node.op, Check)]
        for number, node in enumerate(checks):
            for coords, guard in self._tiles.lanes:
                bad = self._values.value(node.args[0], coords)
                least = call("min", FAILURE, infix(self._body.uniform("first_check"), "+", number))
                fails = bad if guard is None else infix(bad, "&&", guard)
                self._body.do(Assign(FAILURE, select(fails, least, FAILURE)))
        self.writers = {node: self.writers.get(node) or self.write_array(node) for node in self.slides}
        if self._tiles.row:
            self._body.close(self._tiles.row)

    def write_array(self, node: Node) -> Writer:
        combine = node.op.combine if isinstance(node.op, Scatter) else Combine.SET
        lanes = self._tiles.lanes
        if self._group.serial:
            lanes = [Lane(coords) for coords in every_element(computed_shape(node))]
        if isinstance(node.op, Join):
            stores = [store for lane in lanes for store in self._planes(node, node.op, *lane)]
        elif isinstance(node.op, Unrolled):
            stores = [
                Store(flatten(each, node.shape), self._values.value(node, each), guard)
                for coords, guard in lanes
                for each in node.op.row(node, coords)
            ]
        else:
            stores = [self._store(node, *lane) for lane in lanes]
        self.writers[node] = Writer(self._names[node], node.dtype, stores, self._schedule, combine)
        self.writers[node].store(self._body, self._scalars)
        return self.writers[node]

    def _planes(self, node: Node, op: Join, coords: Coords, guard: Expression | None) -> Iterator[Store]:
        for number, plane in enumerate(node.args):
            position = op.position(number, coords, plane.shape, len(node.args))
            yield Store(position, self._values.value(plane, coords), guard)

    def _store(self, node: Node, coords: Coords, guard: Expression | None) -> Store:
        fits = node.nbytes + SLACK <= self._limits.block_bytes
        if isinstance(node.op, Stack):
            position = self._row(node, fits) + flatten(coords, node.shape[1:])
            return Store(position, self._values.value(node.args[0], coords), guard)
        if node is not self._group.target:
            if self._schedule.flat:  # the tile's overhang lands in the buffer's slack
                guard = None
            return Store(flatten(coords, node.shape), self._values.value(node, coords), guard)
        value = self._values.value(node.args[-1], coords)
        if isinstance(node.op, Update):
            target = [coord * side.step + side.start for coord, side in zip(coords, node.op.box, strict=True)]
            return Store(flatten(target, node.shape), value, guard)
        # it is in range, and neighbours stay neighbours
        if isinstance(node.args[1].op, DynamicIota) and fits:
            return Store(self._values.declared_position(node.args[1], coords), value, guard)
        # Declared where this lane is computed, even if the position is the same for the whole row.
        scope = self._body.scope_of(variables(coords))
        at = self._body.declare("int", self._body.name("at"), self._values.value(node.args[1], coords), scope)
        start, end = self._body.uniform("window_start"), self._body.uniform("window_end")
        inside = all_of(guard, infix(at, ">=", start), infix(at, "<", end))
        return Store(Index.opaque(at.name, node.size - 1), value, inside)

    def _row(self, stack: Node, fits: bool) -> Index:
        """Where this iteration's row starts. A sliding binding leaves only what its alignment does."""
        number = self._body.assign("int", "step", self._values.value(stack.args[1], ()))
        step, size = Index.variable(number.name, stack.shape[0]), stack.size // stack.shape[0]
        if fits:
            return step * size
        self.slides[stack] = size * stack.dtype.itemsize
        period = self._schedule.alignment // stack.dtype.itemsize
        common = math.gcd(size, period)
        return step * (size % period // common) % (period // common) * common
