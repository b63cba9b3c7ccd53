"""Puts the calls of glsl/underflow.glsl into a shader, where fusion/underflow.py asks for them."""

from fusegl.codegen.arithmetic import Arithmetic
from fusegl.codegen.ssa.body import Body
from fusegl.codegen.ssa.expressions import TRUE, Expression, Formula, all_of, call, infix
from fusegl.codegen.tiles import length_name
from fusegl.fusion.underflow import PRODUCTS, Test
from fusegl.ir.graph import Node
from fusegl.ir.index import Coords, flatten
from fusegl.ir.shape import Bounded, has_padding

_FUNCTIONS = {
    Test.FAINT: "watch_faint",
    Test.TIE: "watch_tie",
    Test.SUBNORMAL: "watch_subnormal",
    Test.HUGE: "watch_huge",
    Test.MINUTE: "watch_minute",
    Test.FAINT_BY_HUGE: "watch_faint_by_huge",
    Test.SUBNORMAL_BY_HUGE: "watch_subnormal_by_huge",
    Test.FAINT_OVER_MINUTE: "watch_faint_over_minute",
    Test.SMALL_TERM: "watch_term",
    Test.SMALL_FACTOR: "watch_factor",
    Test.VANISHED: "watch_vanished",
    Test.DECAYED: "watch_vanished",
}
_OF_PAIRS = Test.TIE, Test.FAINT_BY_HUGE, Test.SUBNORMAL_BY_HUGE, Test.FAINT_OVER_MINUTE


class Watcher:
    """Each method gives its values back, behind their watches if they have any."""

    def __init__(self, body: Body, arithmetic: Arithmetic, any_length: bool) -> None:
        self._body, self._any_length = body, any_length
        self._watches, self._scalars = arithmetic.watches, arithmetic.scalars

    def value(self, node: Node, coords: Coords, value: Expression) -> Expression:
        if test := self._watches.values.get(node):
            return self._watched(test, node, [value], self._is_inside(node, coords))
        return value

    def result(self, node: Node, coords: Coords, value: Expression, args: list[Expression]) -> Expression:
        test = self._watches.results.get(node)
        if test is None:
            return value
        is_nonzero = Formula(_is_nonzero(node, test), self._scalars.suffix(node.dtype), tuple(args))
        return self._watched(test, node, [value, is_nonzero], self._is_inside(node, coords))

    def partial(self, reduction: Node, value: Expression) -> Expression:
        if test := self._watches.results.get(reduction):
            return self._call(test, reduction, [value], None)
        return value

    def operands(self, node: Node, points: list[Coords], args: list[Expression]) -> list[Expression]:
        watched = [*args]
        for position, test in self._watches.operands.get(node, ()):
            if test not in _OF_PAIRS:
                watched[position] = self._operand(
                    test, node.args[position], points[position], watched[position]
                )
                continue
            counts = all_of(*map(self._is_inside, node.args, points))
            pair = [watched[position], args[1 - position]]
            watched[position] = self._watched(test, node.args[position], pair, counts)
        return watched

    def factor(self, product: Node, position: int, coords: Coords, value: Expression) -> Expression:
        """Of a contracted product, whose watches never look at both factors at once."""
        for each, test in self._watches.operands.get(product, ()):
            if each == position:
                value = self._operand(test, product.args[position], coords, value)
        return value

    def _operand(self, test: Test, node: Node, coords: Coords, value: Expression) -> Expression:
        """A broadcast one is tested once, not for each element that shares it."""
        return self._watched(test, node, [value], self._is_inside(node, coords))

    def _watched(
        self, test: Test, node: Node, args: list[Expression], counts: Expression | None
    ) -> Expression:
        glsl_type = self._scalars.glsl_type(node.dtype)
        return self._body.assign(glsl_type, "watched", self._call(test, node, args, counts))

    def _call(self, test: Test, node: Node, args: list[Expression], counts: Expression | None) -> Expression:
        """None always counts."""
        name = f"{_FUNCTIONS[test]}_{self._scalars.suffix(node.dtype)}"
        return call(name, *args, TRUE if counts is None else counts)

    def _is_inside(self, node: Node, coords: Coords) -> Expression | None:
        """A tile's overhang, and the side of an update that isn't chosen, compute what nobody asked for."""
        body = self._body
        if self._any_length and not has_padding(node.shape):
            index = flatten(coords, node.shape)
            if index.low >= 0 and index.high < node.size:
                return None
            count = call("uint", body.uniform("count"))
            return body.assign("bool", "inside", infix(call("uint", index), "<", count))
        # Axis by axis: past the end of a row lies the next, but its operands may lie past their arrays.
        tests = []
        for coord, extent in zip(coords, node.shape, strict=True):
            length = body.uniform(length_name(extent.number)) if isinstance(extent, Bounded) else extent
            if isinstance(extent, Bounded) or coord.low < 0 or coord.high >= extent:
                test = infix(call("uint", coord), "<", call("uint", length))
                tests.append(body.assign("bool", "inside", test))
        inside = all_of(*tests)
        return None if inside is None else body.assign("bool", "inside", inside)


def _is_nonzero(node: Node, test: Test) -> str:
    """A formula for whether these operands give NumPy a result other than zero."""
    if test is Test.DECAYED:
        lowest = "exp_lowest_T * log2_e_T" if node.applies("exp2") else "exp_lowest_T"
        return "{a} < -1.0 && {a} > " + lowest
    if node.applies(*PRODUCTS):
        return "{a} != 0.0 && {b} != 0.0"
    has_two_floats = len(node.args) == 2 and node.args[1].dtype.kind == "f"
    return "{a} != 0.0 && !isinf({a})" + " && !isinf({b})" * has_two_floats
