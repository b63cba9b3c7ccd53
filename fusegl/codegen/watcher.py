"""Puts the calls of glsl/underflow.glsl into a shader, where fusion/underflow.py asks for them."""

import numpy as np

from fusegl.codegen.arithmetic import Arithmetic
from fusegl.codegen.ssa.body import Body
from fusegl.codegen.ssa.expressions import TRUE, Expression, Formula, all_of, call, infix
from fusegl.codegen.tiles import length_name
from fusegl.fusion.growth import may_vanish
from fusegl.fusion.subnormals import IN_BASE_2, PRODUCTS
from fusegl.fusion.underflow import Test
from fusegl.ir.graph import Node
from fusegl.ir.index import Coords, flatten
from fusegl.ir.shape import Bounded, has_padding

_FUNCTIONS = {
    Test.FAINT: "watch_faint",
    Test.TIE: "watch_tie",
    Test.HUGE: "watch_huge",
    Test.LINK: "watch_link",
    Test.SUBNORMAL: "watch_subnormal",
    Test.SUBNORMAL_BY_HUGE: "watch_subnormal_by_huge",
}
# The other tests are formulas, of the value and then of the other operand or of the op's own.
_CONDITIONS = {
    Test.EXPOSED: "scale_T({a}) < FAINT",
    Test.MINUTE: "abs({a}) < 1.0 / GAIN",
    Test.FAINT_BY_HUGE: "scale_T({a}) < FAINT && abs({b}) > GAIN",
    Test.FAINT_OVER_MINUTE: "scale_T({a}) < FAINT && abs({b}) < 1.0 / GAIN",
    Test.SMALL_BY_LARGE: "scale_T({a}) < SMALL && abs({b}) > {c}",
    Test.SMALL_OVER_SLIGHT: "scale_T({a}) < SMALL && abs({b}) * {c} < 1.0",
    Test.SLIGHT_TERMS: "abs({a}) + abs({b}) < 1e-12",
    Test.SMALL_SUM: "scale_T({a}) < SMALL",
    Test.SMALL_TERM: "scale_T({a}) - 1u < FAINT - 1u",  # zero wraps round to the largest
    Test.SMALL_FACTOR: "scale_T({a}) - 1u < SMALL - 1u",
}
_OF_PAIRS = {Test.TIE, Test.FAINT_BY_HUGE, Test.SUBNORMAL_BY_HUGE, Test.FAINT_OVER_MINUTE}
_WITH_ALLOWANCE = {Test.LINK, Test.SMALL_BY_LARGE, Test.SMALL_OVER_SLIGHT}
_OF_PAIRS |= {*_WITH_ALLOWANCE, Test.SLIGHT_TERMS}


class Watcher:
    """Each method gives its values back, behind their watches if they have any."""

    def __init__(self, body: Body, arithmetic: Arithmetic, any_length: bool) -> None:
        self._body, self._any_length = body, any_length
        self._watches, self._scalars = arithmetic.watches, arithmetic.scalars

    def value(self, node: Node, coords: Coords, value: Expression) -> Expression:
        for test, flag in self._watches.values.get(node, ()):
            counts = self._is_inside(node, coords)
            if flag == "dwindled" and test is Test.SMALL_TERM:
                value = self._watched(node, self._call("watch_seed", node, [value], counts))
            else:
                value = self._raising(flag, _CONDITIONS[test], node, [value], counts)
        return value

    def result(self, node: Node, coords: Coords, value: Expression, args: list[Expression]) -> Expression:
        for test, flag in self._watches.results.get(node, ()):
            counts = self._is_inside(node, coords)
            value = self._raising(flag, _has_vanished(node, test), node, [value, *args], counts)
        return value

    def step(
        self, run: Node, coords: Coords, node: Node, value: Expression, args: list[Expression]
    ) -> Expression:
        """Of the algorithm that gives `run`. In its loops, values are meant to vanish."""
        is_wider = node.dtype.itemsize > run.dtype.itemsize
        if is_wider or node.loop or not may_vanish(node):
            return value
        for test, flag in self._watches.results.get(run, ()):
            counts = self._is_inside(run, coords)
            value = self._raising(flag, _has_vanished(node, test), node, [value, *args], counts)
        return value

    def narrowed(self, run: Node, coords: Coords, value: Expression, wide: Expression) -> Expression:
        """A result of an algorithm whose steps are wider than its arrays."""
        for _, flag in self._watches.results.get(run, ()):
            condition = "scale_T({a}) < FAINT && {b} != 0.0"
            value = self._raising(flag, condition, run, [value, wide], self._is_inside(run, coords))
        return value

    def partial(self, reduction: Node, value: Expression) -> Expression:
        """It makes no statement, as the value may be a loop's running total."""
        for test, flag in self._watches.results.get(reduction, ()):
            found = Formula(_CONDITIONS[test], self._scalars.suffix(reduction.dtype), (value,))
            value = self._call(f"raise_{flag}", reduction, [value, found], None)
        return value

    def operands(self, node: Node, points: list[Coords], args: list[Expression]) -> list[Expression]:
        watched = [*args]
        for position, test in self._watches.operands.get(node, ()):
            # A broadcast operand is tested once, not for each element that shares it.
            judged = [position, 1 - position] if test in _OF_PAIRS else [position]
            counts = all_of(*(self._is_inside(node.args[each], points[each]) for each in judged))
            values = [watched[position], *(args[each] for each in judged[1:])]
            watched[position] = self._operand(test, node.args[position], values, counts)
        return watched

    def factor(self, product: Node, position: int, coords: Coords, value: Expression) -> Expression:
        """Of a contracted product, whose watches never look at both factors at once."""
        node = product.args[position]
        for each, test in self._watches.operands.get(product, ()):
            if each == position:
                value = self._operand(test, node, [value], self._is_inside(node, coords))
        return value

    def _operand(
        self, test: Test, node: Node, args: list[Expression], counts: Expression | None
    ) -> Expression:
        if test in _WITH_ALLOWANCE:
            args = [*args, self._scalars.literal(np.float32(self._watches.allowed))]
        if test in _CONDITIONS:
            return self._raising("met_gain", _CONDITIONS[test], node, args, counts)
        return self._watched(node, self._call(_FUNCTIONS[test], node, args, counts))

    def _raising(
        self, flag: str, condition: str, node: Node, args: list[Expression], counts: Expression | None
    ) -> Expression:
        found = Formula(condition, self._scalars.suffix(node.dtype), tuple(args))
        return self._watched(node, self._call(f"raise_{flag}", node, [args[0], found], counts))

    def _watched(self, node: Node, watching: Expression) -> Expression:
        return self._body.assign(self._scalars.glsl_type(node.dtype), "watched", watching)

    def _call(self, name: str, node: Node, args: list[Expression], counts: Expression | None) -> Expression:
        """None always counts."""
        return call(f"{name}_{self._scalars.suffix(node.dtype)}", *args, TRUE if counts is None else counts)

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


def _has_vanished(node: Node, test: Test) -> str:
    return f"scale_T({{a}}) < FAINT && {_is_nonzero(node, test)}"


def _is_nonzero(node: Node, test: Test) -> str:
    """A formula for whether the operands `b` and `c` give NumPy a result other than zero."""
    if test is Test.DECAYED:
        lowest = "exp_lowest_T * log2_e_T" if node.applies(*IN_BASE_2) else "exp_lowest_T"
        exponent = "min({b}, {c})" if len(node.args) == 2 else "{b}"
        return f"{exponent} < -1.0 && {exponent} > {lowest}"
    # Mesa takes minutes over a long chain of floats that are compared with zero, and no time over their bits.
    if node.applies(*PRODUCTS):
        return "min(scale_T({b}), scale_T({c})) != 0u"
    has_two_floats = len(node.args) == 2 and node.args[1].dtype.kind == "f"
    is_nonzero = "scale_T({b}) != 0u" if node.args[0].dtype == node.dtype else "{b} != 0.0"
    return is_nonzero + " && !isinf({b})" + " && !isinf({c})" * has_two_floats
