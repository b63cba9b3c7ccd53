"""Lowers a group of nodes to the statements that compute one tile.

A node's value is a function of its coordinates. It is computed once at each point where it is needed.
"""

from dataclasses import replace
from typing import NamedTuple

from fusegl.codegen import names
from fusegl.codegen.arithmetic import Arithmetic
from fusegl.codegen.demand import Demand
from fusegl.codegen.glsl import library
from fusegl.codegen.iteration import Iteration, Saved
from fusegl.codegen.loads import Reader, packed_reads
from fusegl.codegen.results import Results
from fusegl.codegen.rowwise.unrolled import Runs
from fusegl.codegen.schedule import Schedule
from fusegl.codegen.ssa.body import Body
from fusegl.codegen.ssa.expressions import (
    TRUE,
    Expression,
    Formula,
    Variable,
    all_of,
    call,
    element,
    infix,
    member,
    select,
    uint,
)
from fusegl.codegen.ssa.statements import Return, Statement
from fusegl.codegen.stores import packed
from fusegl.codegen.tiles import Tiles
from fusegl.codegen.watcher import Watcher
from fusegl.fusion.group import Group
from fusegl.ir.access import Between, in_box, operands, tables
from fusegl.ir.graph import Ending, Node
from fusegl.ir.index import Coords, Index, axes, flatten
from fusegl.ir.loops import nexts_of
from fusegl.ir.primitives import (
    Bitcast,
    Carry,
    DynamicIota,
    Elementwise,
    Final,
    Full,
    Gather,
    Iota,
    Join,
    Loop,
    LoopEnd,
    LoopIndex,
    Materialize,
    Reduce,
    Stack,
    Update,
    UserGLSL,
    UserKernel,
    View,
    depth,
)
from fusegl.ir.shape import Shape
from fusegl.ir.snippet import Snippet
from fusegl.ir.unrolled import Unrolled
from fusegl.limits import Limits

NUMBERS = Variable("numbers")


class TableReader(NamedTuple):
    """A function of `at0`, `at1` and so on, through which a user's GLSL reads one of its tables."""

    snippet: Snippet
    name: str  # the snippet's, in this shader
    position: int
    statements: list[Statement]


class Lowered:
    """`readers` are in the order of the group's reads."""

    _demand_type = Demand

    def __init__(
        self, group: Group, schedule: Schedule, limits: Limits, arithmetic: Arithmetic, named: dict[Node, str]
    ) -> None:
        scalars = arithmetic.scalars
        self.names, self._named = names.buffers(group, named), named
        self.ops = group.ops
        self.body = Body(limits, {})
        self.tiles = Tiles(group.live_shape, schedule, self.body)
        self.saved = Saved(self.body, scalars) if schedule.pauses else None
        self.numbers = group.numbers
        self.snippets: dict[Snippet, str] = {}  # with their names in this shader
        self.table_readers: list[TableReader] = []
        self._counters: dict[str, int] = {}  # the uniforms that count the host's loops, with their depths
        self.shared: dict[str, tuple[str, int]] = {}
        self._group, self._schedule, self._arithmetic, self._scalars = group, schedule, arithmetic, scalars
        self._limits = limits
        self._iterations: dict[Loop, Iteration] = {}
        self._values: dict[tuple[Node, Coords], Expression] = {}
        self._declared: set[Index] = set()
        self.watcher = Watcher(self.body, arithmetic, schedule.any_length)
        self._runs = Runs(self.body, arithmetic, self.watcher)

        self._demand = self._demand_type(group, schedule, limits, self.tiles, self.body)
        self.results = Results(group, schedule, limits, scalars, self)
        self.packed = packed_reads(group, limits)
        self.readers = {node: self._reader(node) for node in group.reads}
        self._masks_loads = self._may_heed_overhang()

        self._lower()
        self.texels = self.results.texels() if limits.fragment else []
        if not limits.fragment:
            self.results.write()
        if self.saved:
            self.saved.finish()

    def _reader(self, node: Node) -> Reader:
        # The tile's own coordinates may rule out a read that the group has; it is bound all the same.
        indices = [flatten(coords, node.shape) for coords in self._demand.points[node]] or [Index()]
        same_grid = not self._group.target and node.nbytes == self._group.first_write.nbytes
        return Reader(self.names[node], node, indices, self._limits, same_grid, node in self.packed)

    def _may_heed_overhang(self) -> bool:
        """Whether what lies past an array's end could keep a user's loop going, or look like a hard case."""
        group, schedule = self._group, self._schedule
        if any(isinstance(node.op, UserGLSL) and node.op.snippet.has_loop for node in group.nodes):
            return True
        overhangs = not self._limits.fragment or group.size % schedule.flat > 0
        return schedule.fast and overhangs and any(map(self._has_hard_case, group.nodes))

    def _lower(self) -> None:
        for node in self._group.nodes:
            self._lower_node(node)
        self.body.line = None

    def _lower_node(self, node: Node) -> None:
        if isinstance(node.op, (LoopIndex, Carry, LoopEnd)):
            self._iterate(node, node.op.loop)
        elif node is self._group.target or isinstance(node.op, Join):
            return  # its arguments are what is stored
        elif isinstance(node.op, Unrolled):
            return  # its elements are picked on demand
        elif node.args and not node.op.is_free and node.op.has_values:
            self.body.line = node.line
            self._compute(node)
            if local := self._demand.locals.get(node):
                local.fill(self.glsl_type(node), [self._values.pop((node, each)) for each in local.coords])

    def _has_hard_case(self, node: Node) -> bool:
        if not isinstance(node.op, Elementwise):
            return False
        suffix = self._scalars.suffix(node.args[0].dtype)
        return library.has_hard_case(self._arithmetic.template(node, node.op.function), suffix)

    def loop_counters(self, launch: tuple[str, ...]) -> dict[int, int]:
        """The positions in `launch` that count the host's loops, with their depths."""
        return {
            position: self._counters[name] for position, name in enumerate(launch) if name in self._counters
        }

    def glsl_type(self, node: Node) -> str:
        return self._scalars.glsl_type(node.dtype)

    def identity(self, node: Node) -> Expression:
        return self._scalars.literal(node.op_as(Reduce).identity)

    def is_nan(self, node: Node, value: Expression) -> Expression:
        return call(f"isnan_{self._scalars.suffix(node.dtype)}", value)

    def combine(self, node: Node, a: Expression, b: Expression) -> Expression:
        return self._arithmetic.compute(node, [self.watcher.partial(node, each) for each in (a, b)])

    def value(self, node: Node, coords: Coords) -> Expression:
        """Views and loads are made on demand, as a gather's position is known only then."""
        if (value := self._values.get((node, coords))) is None:
            value = self._load(node, coords) if node in self.readers else self._leaf(node, coords)
            self._values[node, coords] = value
        return self.watcher.value(node, coords, value)

    def _leaf(self, node: Node, coords: Coords) -> Expression:
        if isinstance(node.op, View):
            return self.value(*operands(node, coords)[0])
        if isinstance(node.op, Unrolled):
            self.body.line = node.line
            return self._runs.element(self, node, coords)
        if node in self._demand.locals:
            return self.body.assign(
                self.glsl_type(node), node.op.name, self._demand.locals[node].element(coords)
            )
        if isinstance(node.op, Full) and node not in self._group.constants:
            return self._scalars.literal(node.op.value)
        if isinstance(node.op, Iota | DynamicIota):
            return self.body.assign("int", "index", self.declared_position(node, coords))
        if isinstance(node.op, LoopIndex):
            counter = self.body.uniform(f"iteration{depth(node.loop)}")
            self._counters[counter.name] = depth(node.loop)
            return counter
        words = [member(element(NUMBERS, self.numbers.index(node)), half) for half in "xy"]
        return self.body.assign(self.glsl_type(node), "number", self._scalars.unpack(words, 0, node.dtype))

    def _load(self, node: Node, coords: Coords) -> Expression:
        reader, glsl_type, index = self.readers[node], self.glsl_type(node), flatten(coords, node.shape)
        value = self.body.assign(glsl_type, reader.name, reader.load(index, self.body, self._scalars))
        if self._masks_loads and index.high >= node.size:
            is_real = infix(index, "<", self.body.uniform(f"{reader.name}_size"))
            value = self.body.assign(glsl_type, reader.name, select(is_real, value, call(glsl_type, 1)))
        return value

    def _user_function(self, node: Node, snippet: Snippet) -> str:
        """Its name in this shader."""
        if tables(node):  # its readers are its own
            snippet = replace(snippet)
        if snippet not in self.snippets:
            letters = "".join(char for char in snippet.name if char.isascii() and char.isalnum())
            name = self.snippets[snippet] = f"user{len(self.snippets)}_{letters[:40] or 'op'}"
            for position, table in enumerate(tables(node)):
                self.table_readers.append(TableReader(snippet, name, position, self._read_anywhere(table)))
        return self.snippets[snippet]

    def _read_anywhere(self, table: Node) -> list[Statement]:
        main = self.body, self._values, self.watcher
        self.body, self._values = Body(self._limits, self.body.uniforms), {}
        self.watcher = Watcher(self.body, self._arithmetic, self._schedule.any_length)
        # They are the function's parameters, so no printer may rename them.
        given = [Formula(f"at{axis}", "", ()) for axis in range(len(table.shape))]
        tests = [
            infix(call("uint", at), "<", uint(extent)) for at, extent in zip(given, table.shape, strict=True)
        ]
        inside = self.body.assign("bool", "inside", all_of(*tests) or TRUE)
        for axis, at in enumerate(given):
            self.body.declare("int", f"i{axis}", select(inside, at, 0))
        value = self.value(table, axes(table.shape))
        self.body.do(Return(select(inside, value, call(self.glsl_type(table), 0))))
        statements = self.body.root.statements
        self.body, self._values, self.watcher = main
        return statements

    def _compute(self, node: Node) -> None:
        for reduction in self._demand.reductions.get(node, ()):
            self._values.update({(node, coords): name for coords, name in reduction.emit(self).items()})
        if node in self._demand.reductions:
            return
        if self._arithmetic.is_plain(node):
            self._compute_plainly(node)
            return
        function = self._user_function(node, node.op.snippet) if isinstance(node.op, UserGLSL) else ""
        for coords in self._demand.points[node]:
            reads = self._demand.operands(node, coords)
            if isinstance(node.op, Gather):
                for read, extent in zip(reads, node.args[0].shape, strict=False):
                    self.declared_position(*read, extent)
                reads = reads[-1:]
            elif isinstance(node.op, UserKernel):
                reads = reads[: len(node.op.snippet.parameters)]
            args = [self.value(*read) for read in reads]
            if isinstance(node.op, Gather | Materialize) or (isinstance(node.op, Update) and len(args) == 1):
                expression = args[-1]
            elif isinstance(node.op, Update):
                expression = select(self._is_in_box(node.op.box, node.shape, coords), args[1], args[0])
            elif isinstance(node.op, Bitcast):
                expression = self._bitcast(node, args[0])
            else:
                points = [point for _, point in reads]
                args = self.watcher.operands(node, points, self._arithmetic.kept_apart(node, args))
                expression = call(function, *args) if function else self._arithmetic.compute(node, args)
            value = self.body.assign(self.glsl_type(node), self._named.get(node, node.op.name), expression)
            self._values[node, coords] = self.watcher.result(node, coords, value, args)

    def _bitcast(self, node: Node, value: Expression) -> Expression:
        words = packed([value], node.args[0].dtype, node.op.name, self.body, self._scalars)
        return self._scalars.unpack(words, 0, node.dtype)

    def _compute_plainly(self, node: Node) -> None:
        """The same for most nodes, with all that is alike in every lane worked out once."""
        glsl_type, name = self.glsl_type(node), self._named.get(node, node.op.name)
        formula = self._arithmetic.formula(node)
        is_aligned = all(arg.shape in (node.shape, ()) for arg in node.args)
        for coords in self._demand.points[node]:
            if is_aligned:
                args = [self.value(arg, coords if arg.shape else ()) for arg in node.args]
            else:
                args = [self.value(arg, point) for arg, point in operands(node, coords)]
            self._values[node, coords] = self.body.assign(glsl_type, name, formula(args))

    def _is_in_box(self, box: tuple[range, ...], shape: Shape, coords: Coords) -> Variable:
        tests = [
            self.body.assign("bool", "inside", _holds(test)) for test in in_box(box, shape, coords)[0] or ()
        ]
        return self.body.assign("bool", "inside", all_of(*tests) or TRUE)

    def declared_position(self, node: Node, coords: Coords, extent: int = 0) -> Index:
        position = self._demand.position(node, coords, extent)
        if isinstance(node.op, DynamicIota):
            for arg, each in zip(node.args, node.op.extents, strict=True):
                self.declared_position(arg, (), each)
        elif not isinstance(node.op, Iota) and position.terms and position not in self._declared:
            value = self.value(node, coords)
            # Without the clamp, one shader serves loops of every length.
            if not isinstance(node.op, LoopIndex) or not 0 < (node.op.loop.trips or 0) <= extent:
                value = call("clamp", value, 0, position.high)
            self.body.declare("int", position.only_variable, value)
            self._declared.add(position)
        return position

    def _iterate(self, node: Node, loop: Loop) -> None:
        """A step opens its loop, and the first of its ends closes it."""
        if not self._group.runs(loop):
            return
        self.body.line = node.line
        if isinstance(node.op, LoopIndex):
            outer = self._iterations.get(loop.parent) if loop.parent else None
            parent, saved = (outer.scope, None) if outer else (self.body.root, self.saved)
            self._iterations[loop] = Iteration(loop, self.body, parent, self._scalars, saved)
        iteration = self._iterations[loop]
        if node.ends_loop and iteration.is_open:
            self._close(loop, iteration)
        for coords in self._demand.points[node]:
            if isinstance(node.op, LoopIndex):
                self._values[node, coords] = iteration.step
            elif isinstance(node.op, Carry):
                self._values[node, coords] = iteration.carry(node, coords, self.value(node.args[0], coords))
            elif isinstance(node.op, Final):
                self._values[node, coords] = iteration.final(node.args[0], coords)

    def _close(self, loop: Loop, iteration: Iteration) -> None:
        ends = [node for node in self._group.nodes if isinstance(node.op, LoopEnd) and node.op.loop is loop]
        nexts = nexts_of(ends)
        for node in ends:
            if isinstance(node.op, Stack) and node in self._group.writes:  # else nothing reads it
                self.results.write_array(node)
        values = {
            variable: self.value(nexts[carry], coords)
            for (carry, coords), variable in iteration.carries.items()
        }
        control = Ending.of(ends[0].args).control
        if control in nexts:
            iteration.close(values, iteration.carries[control, ()], is_counted=False)
        else:
            iteration.close(values, self.value(control, ()), is_counted=True)


def _holds(test: Between) -> Expression:
    value, low, high = test
    if high is None:
        return infix(value, ">=", low or 0)
    if low is None:
        return infix(value, "<=", high)
    if low == high == 0:
        return infix(value, "==", 0)
    return infix(call("uint", value - low), "<=", uint(high - low))
