"""Lowers a group of nodes to the statements that compute one tile.

A node's value is a function of its coordinates. A backward pass finds the coordinates at which each
node is needed, and a forward pass computes it there, once for each.
"""

import math
import re
from collections import defaultdict
from dataclasses import replace
from functools import cache

from fusegl.codegen import library, names, user
from fusegl.codegen.iteration import Iteration, Saved
from fusegl.codegen.loads import Reader
from fusegl.codegen.local import Local
from fusegl.codegen.reductions import Reduction, StagedMatmul
from fusegl.codegen.scalars import Scalars
from fusegl.codegen.schedule import Schedule
from fusegl.codegen.ssa import Body, Scope
from fusegl.codegen.stores import Store, Writer, packed
from fusegl.codegen.tiles import MEMBER, Tiles
from fusegl.fusion.cost import SHORT, UNROLL, is_loop, unrolled
from fusegl.fusion.group import Group
from fusegl.ir.access import in_box, operands, tables, variables
from fusegl.ir.graph import Ending, Loop, Node, depth
from fusegl.ir.index import Coords, Index, at, axes, flatten
from fusegl.ir.ops import Op, Snippet
from fusegl.limits import SLACK, Limits


@cache
def _has_hard_case(expression: str) -> bool:
    return "hard_case" in library.link(expression, quick=True)


class Lowered:
    """`readers`, `writers` and `uniforms` are in the order of the group's reads, writes and nodes."""

    def __init__(
        self, group: Group, schedule: Schedule, limits: Limits, scalars: Scalars, named: dict[Node, str]
    ) -> None:
        self.names, self._named = names.buffers(group, named), named
        self.ops = group.ops
        self.body = Body()
        self.tiles = Tiles(group.shape, schedule, self.body)
        self.readers: dict[Node, Reader] = {}
        self.writers: dict[Node, Writer] = {}
        self.slides = {node: 0 for node in group.writes if node.op != "check"}  # as in `Program`
        self.saved = Saved(self.body, scalars) if schedule.rounds != 1 else None
        self.uniforms = [node for node in group.nodes if node.op == "scalar"]
        self.snippets: dict[Snippet, str] = {}  # with their names in this shader
        self.functions: dict[str, list[str]] = {}  # that read their tables, by their heads
        self.shared: dict[str, tuple[str, int]] = {}
        self._group, self._schedule, self._scalars, self._limits = group, schedule, scalars, limits
        self._locals: dict[Node, Local] = {}
        self._iterations: dict[Loop, Iteration] = {}
        self._values: dict[tuple[Node, Coords], str] = {}
        self._needed: dict[Node, dict[Coords, None]] = defaultdict(dict)
        self._reductions: dict[Node, list[Reduction]] = {}
        self._positions: dict[tuple[Node, Coords, int], Index] = {}
        self._declared: set[Index] = set()

        self._find_needs()
        for node in group.reads:
            # The tile's own coordinates may rule out a read that the group has; it is bound all the same.
            indices = [flatten(coords, node.shape) for coords in self._needed[node]] or [Index()]
            same_grid = not group.target and node.nbytes == next(iter(group.writes)).nbytes
            self.readers[node] = Reader(self.names[node], node, indices, limits, same_grid)
        built_in = (node for node in group.nodes if isinstance(node.attr, Op) and not node.attr.snippet)
        templates = (self._template(node, node.attr) for node in built_in)
        overhangs = not limits.fragment or math.prod(group.shape) % schedule.flat > 0
        self._masks_loads = (schedule.quick and overhangs and any(map(_has_hard_case, templates))) or any(
            node.op in ("snippet", "kernel") and node.attr.snippet.has_loop for node in group.nodes
        )
        for node in group.nodes:
            if node.op in ("step", "carry") or node.ends_loop:
                self._iterate(node)
            elif node.args and node.op not in ("view", "slot", "check") and node is not group.target:
                self.body.line = node.line
                self._compute(node)
                if local := self._locals.get(node):
                    local.fill(
                        self.glsl_type(node), [self._values.pop((node, each)) for each in local.coords]
                    )
        self.body.line = None
        self.texels = self._texels() if limits.fragment else []
        if not limits.fragment:
            self._write()

    # The backward pass

    def _find_needs(self) -> None:
        group = self._group
        for node in group.writes:
            for root in (
                (node.args[-1:] if self._limits.fragment else node.args[1:])
                if node is group.target
                else [node]
            ):
                self._needed[root].update(dict.fromkeys(lane.coords for lane in self.tiles.lanes))
        for node in reversed(group.nodes):
            if node is group.target:
                continue
            if node in group.locals:
                self._locals[node] = Local(node, self.body)
                self._needed[node] = dict.fromkeys(self._locals[node].coords)
            if node.op == "reduce":
                self._reductions[node] = self._plan_reductions(node)
                needs = [need for reduction in self._reductions[node] for need in reduction.needs()]
            else:
                needs = [need for coords in self._needed[node] for need in self._operands(node, coords)]
            for arg, coords in needs:
                self._needed[arg][coords] = None

    def _operands(self, node: Node, coords: Coords) -> list[tuple[Node, Coords]]:
        needs = self._group.operands(node, coords)
        if node.op == "update":
            # Fusion has dropped a side that no element takes, though a tile's overhang may seem to.
            present = [arg for arg in node.args if arg in self._group.nodes or arg in self._group.reads]
            anywhere = present[0], (Index(),) * len(node.shape)
            return [need for need in needs if need[0] in present] or [anywhere]
        if node.op == "gather":
            source = node.args[0]
            where = tuple(
                self._position(*need, extent) for need, extent in zip(needs, source.shape, strict=True)
            )
            needs.append((source, where))
        elif node.op == "kernel":
            needs += ((table, axes(table.shape)) for table in tables(node))
        return needs

    def _position(self, node: Node, coords: Coords, extent: int) -> Index:
        """A gather's coordinate. Lanes that share it read neighbours, so they share its variable too."""
        if node.op == "index":
            return at((node.attr,), coords)[0]
        if node.op == "slot":
            picks = (self._position(arg, (), each) for arg, each in zip(node.args, node.attr[1], strict=True))
            return at(node.attr[:1], (*picks, *coords))[0]
        if (node, coords, extent) not in self._positions:
            self._positions[node, coords, extent] = Index.variable(self.body.name("at"), extent)
        return self._positions[node, coords, extent]

    def _plan_reductions(self, node: Node) -> list[Reduction]:
        schedule, places = self._schedule, list(self._needed[node])
        if node is schedule.staged:
            return [StagedMatmul(node, places, self.body, self.tiles.corner)]
        by_scope: dict[tuple[Scope, bool], list[Coords]] = defaultdict(list)
        for coords in places:
            used = variables(coords)
            scope = self.body.scope_of(used)
            is_shared = schedule.team and scope is self.body.root and MEMBER not in used
            by_scope[scope, is_shared and node.args[0].shape[-1] > SHORT].append(coords)
        unroll = 1 if self._has_inner_loop(node) or unrolled(node.args[0]) >= UNROLL else schedule.unroll
        return [
            Reduction(node, each, self.body, scope, unroll, schedule.group_size if is_shared else 1)
            for (scope, is_shared), each in by_scope.items()
        ]

    def _has_inner_loop(self, node: Node) -> bool:
        """Unrolling the loops around a loop would multiply the code."""
        group = self._group
        own = {name for coords in group.nodes.get(node.args[0], ()) for name in coords[-1].variables}
        inner = (
            coords
            for each, places in group.nodes.items()
            if is_loop(each) and each.id < node.id
            for coords in places
        )
        return any(own & group.depends(coords) for coords in inner)

    # The forward pass

    def glsl_type(self, node: Node) -> str:
        return self._scalars.glsl_type(node.dtype)

    def identity(self, node: Node) -> str:
        return self._scalars.literal(node.attr[1])

    def combine(self, node: Node, a: str, b: str) -> str:
        return self._template(node, node.attr[0]).format(a=a, b=b)

    def value(self, node: Node, coords: Coords) -> str:
        """Views and loads are made on demand, as a gather's position is known only then."""
        if (node, coords) not in self._values:
            self._values[node, coords] = (
                self._load(node, coords) if node in self.readers else self._leaf(node, coords)
            )
        return self._values[node, coords]

    def _leaf(self, node: Node, coords: Coords) -> str:
        if node.op == "view":
            return self.value(*operands(node, coords)[0])
        if node in self._locals:
            return self.body.assign(self.glsl_type(node), node.op, self._locals[node].element(coords))
        if node.op == "const":
            return self._scalars.literal(node.attr)
        if node.op in ("index", "slot"):
            return self.body.assign("int", "index", str(self._declared_position(node, coords)))
        if node.op == "step":
            return f"pass{depth(node.loop)}"
        words = [f"numbers[{self.uniforms.index(node)}].{half}" for half in "xy"]
        return self.body.assign(self.glsl_type(node), "number", self._scalars.unpack(words, 0, node.dtype))

    def _load(self, node: Node, coords: Coords) -> str:
        reader, glsl_type, index = self.readers[node], self.glsl_type(node), flatten(coords, node.shape)
        value = self.body.assign(glsl_type, reader.name, reader.load(index, self.body, self._scalars))
        if self._masks_loads and index.high >= node.size:
            # What lies past the end must not look like a hard case, or keep a user's loop going.
            value = self.body.assign(
                glsl_type, reader.name, f"{index} < {reader.name}_size ? {value} : {glsl_type}(1)"
            )
        return value

    def _template(self, node: Node, op: Op | None) -> str:
        """The GLSL of an op, or of a cast, over `{a}`, `{b}` and so on."""
        first = node.args[0].dtype
        if op is None:
            return self._scalars.cast("{a}", first, node.dtype)
        if snippet := op.snippet:
            name = f"user{len(self.snippets)}_{re.sub('[^A-Za-z0-9]+', '', snippet.name)[:40] or 'op'}"
            slots = ", ".join(f"{{{i}}}" for i in range(len(snippet.parameters)))
            if tables(node):  # its readers are its own
                snippet = replace(snippet)
            if snippet not in self.snippets:
                self.snippets[snippet] = name
                for position, table in enumerate(tables(node)):
                    self.functions[user.reader_head(snippet, name, position)] = self._read_anywhere(table)
            return f"{self.snippets[snippet]}({slots})"
        expression = op.expression(first)
        assert expression, f"{op.name} has no GLSL for {first}"
        return self._scalars.narrowed(
            expression.replace("_T(", f"_{self._scalars.suffix(first)}("), node.dtype
        )

    def _read_anywhere(self, table: Node) -> list[str]:
        """The statements of a function of `at0`, `at1` and so on."""
        main = self.body, self._values
        self.body, self._values = Body(), {}
        tests = (f"uint(at{axis}) < {extent}u" for axis, extent in enumerate(table.shape))
        inside = self.body.assign("bool", "inside", " && ".join(tests))
        for axis in range(len(table.shape)):
            self.body.declare("int", f"i{axis}", f"{inside} ? at{axis} : 0")
        self.body.do(
            f"return {inside} ? {self.value(table, axes(table.shape))} : {self.glsl_type(table)}(0);"
        )
        statements = list(self.body.root.text())
        self.body, self._values = main
        return statements

    def _compute(self, node: Node) -> None:
        for reduction in self._reductions.get(node, ()):
            self._values.update({(node, coords): name for coords, name in reduction.emit(self).items()})
        if node.op == "reduce":
            return
        template = "" if node.op in ("update", "gather", "stored") else self._template(node, node.attr)
        for coords in self._needed[node]:
            needs = self._operands(node, coords)
            if node.op == "gather":
                for need, extent in zip(needs, node.args[0].shape, strict=False):
                    self._declared_position(*need, extent)
                needs = needs[-1:]
            elif node.op == "kernel":
                needs = needs[: len(node.attr.snippet.parameters)]
            args = [self.value(*need) for need in needs]
            if node.op in ("gather", "stored") or (node.op == "update" and len(args) == 1):
                expression = args[-1]
            elif node.op == "update":
                tests = in_box(node.attr, node.shape, coords)[0] or ()
                inside = " && ".join(self.body.assign("bool", "inside", test) for test in tests)
                expression = f"{self.body.assign('bool', 'inside', inside)} ? {args[1]} : {args[0]}"
            else:
                expression = template.format(*args, **dict(zip("abc", args, strict=False)))
            self._values[node, coords] = self.body.assign(
                self.glsl_type(node), self._named.get(node, node.op), expression
            )

    def _declared_position(self, node: Node, coords: Coords, extent: int = 0) -> Index:
        position = self._position(node, coords, extent)
        if node.op == "slot":
            for arg, each in zip(node.args, node.attr[1], strict=True):
                self._declared_position(arg, (), each)
        elif node.op != "index" and position.terms and position not in self._declared:
            self.body.declare("int", str(position), f"clamp({self.value(node, coords)}, 0, {position.high})")
            self._declared.add(position)
        return position

    def _iterate(self, node: Node) -> None:
        """A step opens its loop, and the first of its ends closes it."""
        loop = node.attr[0] if node.op == "carry" else node.attr
        if not self._group.runs(loop):
            return
        self.body.line = node.line
        if node.op == "step":
            outer = self._iterations.get(loop.parent)
            parent, saved = (outer.scope, None) if outer else (self.body.root, self.saved)
            self._iterations[loop] = Iteration(loop, self.body, parent, self._scalars, saved)
        iteration = self._iterations[loop]
        if node.ends_loop and iteration.is_open:
            self._close(loop, iteration)
        for coords in self._needed[node]:
            if node.op == "step":
                self._values[node, coords] = iteration.step
            elif node.op == "carry":
                self._values[node, coords] = iteration.carry(node, coords, self.value(node.args[0], coords))
            elif node.op == "final":
                self._values[node, coords] = iteration.final(node.args[0], coords)

    def _close(self, loop: Loop, iteration: Iteration) -> None:
        ends = {
            node: Ending.of(node.args) for node in self._group.nodes if node.ends_loop and node.attr is loop
        }
        nexts = {carry: value for each in ends.values() for carry, value in each.nexts.items()}
        for node in ends:
            if node.op == "stack":
                self._write_array(node)
        values = {
            name: self.value(nexts[carry], coords) for (carry, coords), name in iteration.carries.items()
        }
        control = next(iter(ends.values())).control
        is_counted = control not in nexts
        iteration.close(
            values, self.value(control, ()) if is_counted else iteration.carries[control, ()], is_counted
        )

    def _texels(self) -> list[str]:
        """What a pixel writes. A lone element fills it, and a mask picks the words that count."""
        texels = []
        for node in self._group.writes:
            source = node.args[-1] if node is self._group.target or node.op == "check" else node
            values = [self.value(source, lane.coords) for lane in self.tiles.lanes]
            words = packed(values, node.dtype, self.names[node], self.body, self._scalars)
            texels.append(f"uvec4({', '.join((words * 4)[:4])})")
        self.body.need(" ".join(texels))
        return texels

    def _write(self) -> None:
        checks = [node for node in self._group.writes if node.op == "check"]
        for number, node in enumerate(checks):
            for coords, guard in self.tiles.lanes:
                bad = " && ".join(filter(None, [self.value(node.args[0], coords), guard]))
                self.body.do(f"failure = {bad} ? min(failure, first_check + {number}) : failure;")
        self.writers = {node: self.writers.get(node) or self._write_array(node) for node in self.slides}
        if self.tiles.row:
            self.body.close(self.tiles.row)
        if self.saved:
            self.saved.finish()

    def _write_array(self, node: Node) -> Writer:
        combine = node.attr if node.op == "scatter" else "set"
        stores = [self._store(node, *lane) for lane in self.tiles.lanes]
        self.writers[node] = Writer(self.names[node], node.dtype, stores, self._schedule, combine)
        self.writers[node].store(self.body, self._scalars)
        return self.writers[node]

    def _store(self, node: Node, coords: Coords, guard: str) -> Store:
        fits = node.nbytes + SLACK <= self._limits.block_bytes
        if node.op == "stack":
            position = self._row(node, fits) + flatten(coords, node.shape[1:])
            return Store(position, self.value(node.args[0], coords), guard)
        if node is not self._group.target:
            # A flat tile's overhang lands in the buffer's slack.
            return Store(
                flatten(coords, node.shape), self.value(node, coords), "" if self._schedule.flat else guard
            )
        value = self.value(node.args[-1], coords)
        if node.op == "update":
            place = [coord * side.step + side.start for coord, side in zip(coords, node.attr, strict=True)]
            return Store(flatten(place, node.shape), value, guard)
        if node.args[1].op == "slot" and fits:  # it is in range, and neighbours stay neighbours
            return Store(self._declared_position(node.args[1], coords), value, guard)
        # Declared where this lane is computed, even if the position is the same for the whole row.
        scope = self.body.scope_of(variables(coords))
        name = self.body.declare("int", self.body.name("at"), self.value(node.args[1], coords), scope)
        inside = f"{name} >= window_start && {name} < window_end"
        return Store(Index.opaque(name, node.size - 1), value, f"{guard} && {inside}" if guard else inside)

    def _row(self, stack: Node, fits: bool) -> Index:
        """Where this pass's row starts. A binding that slides along leaves only what its alignment does."""
        step, size = (
            Index.variable(self.value(stack.args[1], ()), stack.shape[0]),
            stack.size // stack.shape[0],
        )
        if fits:
            return step * size
        self.slides[stack] = size * stack.dtype.itemsize
        period = self._schedule.alignment // stack.dtype.itemsize
        common = math.gcd(size, period)
        return step * (size % period // common) % (period // common) * common
