"""Lowers a loop that one invocation runs alone. `fusion/serial.py` says which those are."""

from collections.abc import Sequence

from fusegl.codegen.demand import Demand
from fusegl.codegen.lower import Lowered
from fusegl.codegen.scalars import Scalars
from fusegl.codegen.ssa.body import Body
from fusegl.codegen.ssa.expressions import (
    Expression,
    Variable,
    call,
    element,
    infix,
    member,
    prefix,
    select,
    uint,
)
from fusegl.codegen.ssa.statements import Assign, If, Scope, Statement
from fusegl.fusion.serial import Serial, every_element
from fusegl.ir.access import computed_shape, operands
from fusegl.ir.graph import Node
from fusegl.ir.index import Coords, Index, flatten
from fusegl.ir.loops import nexts_of
from fusegl.ir.primitives import Carry, Change, DynamicIota, Gather, Stack, Update, View


class Table:
    """A buffer that is both read and written. To the printer and the dispatches it is like a `Writer`."""

    is_atomic = True  # so it isn't declared `writeonly`
    start = 0

    def __init__(self, name: str, node: Node, is_paired: bool) -> None:
        self.name, self.dtype, self.unit = name, node.dtype, max(4, node.dtype.itemsize)
        self._is_paired = is_paired and self.unit == 8  # llvmpipe pays for each component
        wide = "double" if is_paired else "uvec2"
        self._type = "uint" if self.unit == 4 else wide
        self.arrays, self.offsets = {name: self._type}, {Index.variable("anywhere", node.nbytes)}

    def _word(self, position: Index) -> tuple[Expression, Index]:
        """With the bit at which the element starts."""
        word, rest = divmod(position * self.dtype.itemsize, self.unit)
        return element(Variable(self.name), word), rest * 8

    def load(self, position: Index, body: Body, scope: Scope, scalars: Scalars) -> Expression:
        """It is made now, as a store may follow."""
        word, shift = self._word(position)
        bits: Expression = body.declare(self._type, body.name(f"{self.name}_word"), word, scope)
        if self._is_paired:
            bits = body.assign("uvec2", "bits", call("unpackDouble2x32", bits))
        if self.unit == 8:
            return scalars.unpack([member(bits, "x"), member(bits, "y")], 0, self.dtype)
        return scalars.unpack([infix(bits, ">>", shift) if self.dtype.itemsize < 4 else bits], 0, self.dtype)

    def store(self, position: Index, value: Expression, scalars: Scalars) -> Statement:
        word, shift = self._word(position)
        bits = scalars.pack(value, self.dtype)
        if self.dtype.itemsize < 4:
            others = prefix("~", infix(uint((1 << 8 * self.dtype.itemsize) - 1), "<<", shift))
            bits = infix(infix(word, "&", others), "|", infix(bits, "<<", shift))
        return Assign(word, call("packDouble2x32", bits) if self._is_paired else bits)


class _SerialDemand(Demand):
    """Each element of a small carry is a variable, which each iteration has to compute."""

    def _seed(self) -> None:
        serial = self._serial
        wanted = [node for pair in nexts_of(serial.body).items() for node in pair]
        wanted += (node.args[0] for node in serial.body if isinstance(node.op, Stack))
        wanted += (node.args[2] for node in serial.body if node.ends_loop)
        wanted += (node.args[1] for node in serial.body if node.ends_loop)
        wanted += self._group.writes
        for node in wanted:
            if node not in serial.tables:
                shape = computed_shape(node) if node.ends_loop else node.shape
                self.points[node].update(dict.fromkeys(every_element(shape)))
        for node in serial.tables:
            for arg in node.args[1:] if isinstance(node.op, Change) else ():
                self.points[arg].update(dict.fromkeys(every_element(arg.shape)))

    @property
    def _serial(self) -> Serial:
        assert self._group.serial
        return self._group.serial

    def operands(self, node: Node, coords: Coords) -> list[tuple[Node, Coords]]:
        if node.ends_loop or node in self._serial.tables:
            return []
        reads = super().operands(node, coords)
        if isinstance(node.op, Gather) and is_in_registers(node.args[0], self._serial):
            return [*reads[:-1], *((node.args[0], each) for each in every_element(node.args[0].shape))]
        return [read for read in reads if read[0] not in self._serial.tables]


def is_in_registers(node: Node, serial: Serial) -> bool:
    while isinstance(node.op, View):
        node = node.args[0]
    return node not in serial.tables and node in serial.body


def _position(node: Node, coords: Coords) -> Index:
    """The flat one, kept inside the array."""
    return flatten(coords, node.shape).max(0).min(node.size - 1)


class SerialLowered(Lowered):
    _demand_type = _SerialDemand

    def _lower(self) -> None:
        assert self._group.serial
        self._serial, self._tables = self._group.serial, {}
        for node in self._group.bases:
            table = Table(self.names[node], node, self._schedule.paired_stores)
            self._tables[self._serial.tables[node]] = self.results.writers[node] = table  # type: ignore[assignment]
        super()._lower()

    def _lower_node(self, node: Node) -> None:
        tables, source = self._serial.tables, node.args[0] if node.args else node
        self.body.line = node.line
        if isinstance(node.op, Change) and node in tables:
            self._store(node)
        elif isinstance(node.op, Gather | View) and source in tables:
            self._values |= {
                (node, each): self._load_from_table(node, each) for each in self._demand.points[node]
            }
        elif isinstance(node.op, Gather) and is_in_registers(source, self._serial):
            self._values |= {(node, each): self._pick(node, each) for each in self._demand.points[node]}
        elif not (isinstance(node.op, Carry) and node in tables):
            super()._lower_node(node)

    def _scope(self, node: Node) -> Scope:
        assert node.loop
        return self._iterations[node.loop].scope

    def _source_coords(self, node: Node, coords: Coords) -> Coords:
        """Those at which a gather or a view reads."""
        reads, source = operands(node, coords), node.args[0]
        where: Sequence[Index] = reads[0][1] if reads else ()
        if isinstance(node.op, Gather):
            where = [self.declared_position(*read, n) for read, n in zip(reads, source.shape, strict=True)]
        return tuple(where)

    def _load_from_table(self, node: Node, coords: Coords) -> Expression:
        source, where = node.args[0], self._source_coords(node, coords)
        table = self._tables[self._serial.tables[source]]
        value = table.load(_position(source, where), self.body, self._scope(node), self._scalars)
        return self.watcher.value(source, where, self.body.assign(self.glsl_type(node), table.name, value))

    def _pick(self, node: Node, coords: Coords) -> Expression:
        flat = _position(node.args[0], self._source_coords(node, coords))
        position = self.body.assign("int", "at", flat)
        value, *others = (self.value(node.args[0], each) for each in every_element(node.args[0].shape))
        for number, other in enumerate(others, start=1):
            value = self.body.assign(
                self.glsl_type(node), "picked", select(infix(position, "==", number), other, value)
            )
        return value

    def _store(self, node: Node) -> None:
        table, body, scope = self._tables[self._serial.tables[node]], self.body, self._scope(node)
        for coords in every_element(node.args[-1].shape):
            guard = None
            if isinstance(node.op, Update):
                box = zip(coords, node.op.box, strict=True)
                position = flatten([coord * side.step + side.start for coord, side in box], node.shape)
            elif isinstance(node.args[1].op, DynamicIota):
                position = self.declared_position(node.args[1], coords)
            else:
                at = body.declare("int", body.name("at"), self.value(node.args[1], coords), scope)
                position = Index.opaque(at.name, node.size - 1)
                guard = infix(call("uint", at), "<", uint(node.size))
            statement = table.store(position, self.value(node.args[-1], coords), self._scalars)
            body.do(If(guard, (statement,)) if guard else statement, scope)
