"""Builds a template's index expressions, some of whose numbers are known only at run time."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from fusegl.ir.builder import Builder
from fusegl.ir.dtypes import INT32
from fusegl.ir.graph import Node
from fusegl.ir.index import Index, axes
from fusegl.ir.primitives import CallNumber
from fusegl.ir.shape import Shape
from fusegl.passes.lengths.template import History, Template, varies

_FUNCTIONS = {"/": "floor_divide", "%": "remainder", "min": "minimum", "max": "maximum"}
_FAR = 1 << 28  # an offset that is known only at run time stays below this


class Shifted(NamedTuple):
    """An expression plus an unknown, which keeps neighbours together."""

    rest: Index
    offset: History


Value = Index | Shifted | Node


class Indices:
    def __init__(self, b: Builder, template: Template) -> None:
        self._b, self._template = b, template

    def unknown(self, history: History, dtype: Any = INT32) -> Node:
        if not varies(history):
            return self._b.integer(history[-1])
        return self._b.add(CallNumber(self._template.unknown(history)), (), (), dtype)

    def value(
        self, index: Index, histories: Iterator[History], shape: Shape, given: Sequence[Value]
    ) -> Value:
        """`histories` are those of its numbers, as `outline.py` lists them. `given` are its variables."""
        constant, total = next(histories), Index()
        computed: list[Node] = []
        for atom, _ in index.terms:
            factor = next(histories)
            operands = [self.value(each, histories, shape, given) for each in atom.operands]
            term = self._atom(atom.op, operands, shape) if operands else given[int(atom.text[1:])]
            if isinstance(term, Index) and not varies(factor):
                total += term * factor[-1]
            else:
                computed.append(self._b.apply("multiply", self.node(term, shape), self.unknown(factor)))
        if not computed:
            return Shifted(total, constant) if varies(constant) else total + constant[-1]
        result = self._b.apply("add", self.node(total, shape), self.unknown(constant))
        for each in computed:
            result = self._b.apply("add", result, each)
        return result

    def _atom(self, op: str, operands: list[Value], shape: Shape) -> Value:
        first, second = operands
        if not isinstance(first, Index) or not isinstance(second, Index):
            return self._b.apply(_FUNCTIONS[op], self.node(first, shape), self.node(second, shape))
        if op == "/":
            return first // second.constant
        if op == "%":
            return first % second.constant
        return first.min(second) if op == "min" else first.max(second)

    def node(self, value: Value, shape: Shape) -> Node:
        """It broadcasts to the shape."""
        if isinstance(value, Node):
            return value
        if isinstance(value, Shifted):
            return self._b.apply("add", self.node(value.rest, shape), self.unknown(value.offset))
        own = tuple(extent if f"i{axis}" in value.variables else 1 for axis, extent in enumerate(shape))
        return self._b.index(own, value)

    def view(self, source: Node, shape: Shape, coords: list[Value]) -> Node:
        b = self._b
        if all(isinstance(coord, Index) for coord in coords):
            return b.view(source, shape, coords)  # type: ignore[arg-type]
        if any(isinstance(coord, Node) for coord in coords):
            nodes = [self.node(coord, shape) for coord in coords]
        else:
            nodes = [self._slot(coord, shape) for coord in coords]
        return b.broadcast_to(b.gather(source, nodes), shape)

    def _slot(self, coord: Any, shape: Shape) -> Node:
        if isinstance(coord, Index):
            return self._b.index(shape, coord)
        reach = min(_FAR, 1 << 12 + max(map(abs, coord.offset)).bit_length())
        self._template.limit(coord.offset, reach)
        position = self._template.number(lambda unknowns: INT32.type(unknowns[coord.offset] + reach))
        pick, *own = axes((2 * reach + 1, *shape))
        moved = coord.rest.substitute({f"i{axis}": each for axis, each in enumerate(own)})
        number = self._b.add(CallNumber(position), (), (), INT32)
        return self._b.slot(shape, moved + pick - reach, [number], [2 * reach + 1])
