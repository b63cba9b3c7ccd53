"""Finds the nodes whose infinite slope may meet a zero in the chain rule, and so hide a derivative.

In `chain`, zero beats infinity. That is right for what a function leaves out or saturates, and wrong for
`sqrt(x) * sqrt(x)` or `cbrt(x ** 3)` at 0. So the derivative is made NaN there.

A square root of what vanishes, as a distance does, keeps its 0: that is a minimum, so any slope is 0.
So does a root of `maximum(x, 0)` or `abs(x)`, for which 0 is a subgradient.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from fusegl.ir.calculus import Calculus
from fusegl.ir.composites.contraction import Contraction
from fusegl.ir.composites.library import LibraryFunction
from fusegl.ir.graph import Node
from fusegl.ir.primitives import Apply, Full, Reduce
from fusegl.transforms.linearity import is_curved
from fusegl.transforms.program import Program, reached
from fusegl.transforms.signs import Sign, is_even, signs

Test = Callable[..., Any]  # from the result and the arguments, as `Value`s, to where the slope is infinite


def _at_zero(y: Any, *args: Any) -> Any:
    return args[-1] == 0


def _at_one(y: Any, x: Any) -> Any:
    return (x == 1) | (x == -1)


def _at_i(y: Any, x: Any) -> Any:
    return x * x == -1


def _at_low_power(y: Any, base: Any, exponent: Any) -> Any:
    return (base == 0) & (exponent < 1) & (exponent != 0)


def _at_origin(y: Any, a: Any, b: Any) -> Any:
    return (a == 0) & (b == 0)


def _at_pole(y: Any, x: Any) -> Any:
    return ~np.isfinite(y) & (x <= 1)


def _each(names: str, test: Test) -> dict[str, Test]:
    return dict.fromkeys(names.split(), test)


# The value is finite there.
ROOTS: dict[str, Test] = {
    **_each("sqrt cbrt", _at_zero),
    **_each("arcsin arccos arccosh", _at_one),
    **_each("power power_fraction", _at_low_power),
    "arcsinh": _at_i,
}
# It is infinite.
POLES: dict[str, Test] = {
    **_each("divide reciprocal log log2 log10 xlogy", _at_zero),
    **_each("log1p arctanh logit erfinv ndtri", _at_pole),
    **_each("gamma gammaln digamma", _at_pole),
    "arctan": _at_i,
}
# It jumps there, and the partials are taken to be 0.
JUMPS: dict[str, Test] = {"sign": _at_zero, "arctan2": _at_origin}
_TESTS = ROOTS | POLES | JUMPS
_ONLY_COMPLEX = ("sign", "arcsinh", "arctan")
_POWERS = ("power", "power_fraction")
_KEEP_INFINITY = ("multiply", "square", "sqrt", "cbrt", "log", "log2", "log10", "log1p", "hypot", "absolute")


class Singularities:
    def __init__(self, program: Program, active: set[Node], is_nested: bool) -> None:
        """`is_nested` tells whether this derivative will be differentiated in turn."""
        self.active, self._sources, self._users = active, {}, defaultdict(list)
        for node in active:
            self._sources[node] = [arg for arg in program.passing(node) if arg in active]
            for arg in self._sources[node]:
                self._users[arg].append(node)
        candidates = [node for node in active if _may_be_singular(node, active)]
        self._signs = signs([*program.free, *program.nodes] if candidates else [])
        self.curved = {node for node in active if is_curved(node, active)}
        self.after_curves = self._after(self.curved)
        self._before_curves = self._before(self.curved)
        self._before_saturation = self._before(filter(_may_saturate, self.curved))
        candidates = [node for node in candidates if not self._is_harmless(node, is_nested)]
        self.steep = set(filter(self._is_steep, candidates))  # what vanishes before them may hide one too
        self.nodes = self.steep | set(filter(self._may_be_flattened, candidates))
        roots = [] if is_nested else filter(_is_root, set(candidates) - self.steep)
        self.minima = {node for node in roots if self._signs[operand(node)] is Sign.NOT_NEGATIVE}
        self.watched = self.nodes | self._after(self.nodes)  # it matters which of their elements are used
        # In these, a zero must not beat the NaN.
        self.strict_forward = self._after(self.nodes) & self.curved
        self.strict_backward = set(filter(_may_hide, self._before(self.steep) & self.curved))

    def _before(self, nodes: Iterable[Node]) -> set[Node]:
        return reached([arg for node in nodes for arg in self._sources[node]], self._sources.__getitem__)

    def _after(self, nodes: Iterable[Node]) -> set[Node]:
        return reached([user for node in nodes for user in self._users[node]], self._users.__getitem__)

    def _is_harmless(self, node: Node, is_nested: bool) -> bool:
        """It never gets to its singular point; or only at a minimum, which hides no first derivative."""
        sign = self._signs[operand(node)]
        if node.applies("log1p"):
            return sign is not Sign.ANY
        return sign >= (Sign.POSITIVE if is_nested else Sign.SQUARES) and _test(node) in (
            _at_zero,
            _at_low_power,
        )

    def _may_be_flattened(self, node: Node) -> bool:
        """Whether something after it may multiply its slope by 0, and have a finite value."""
        return node in (self._before_saturation if _is_pole(node) else self._before_curves)

    def _is_steep(self, node: Node) -> bool:
        if not isinstance(node.op, Apply):
            return node.op.name != "slogdet"
        arg = operand(node)
        if self._signs[arg] is not Sign.ANY or not (arg in self.curved or arg in self.after_curves):
            return False
        if _is_pole(node):
            return node in self._before_saturation
        if node.op.name in _POWERS:
            return not 0.5 <= _exponent(node) < 1 or arg.applies("sqrt", *_POWERS)
        return node.op.name in ("cbrt", *JUMPS) or arg.applies("sqrt", *_POWERS)


def operand(node: Node) -> Node:
    """The argument by which its slope may be infinite."""
    return node.args[position_of(node)]


def position_of(node: Node) -> int:
    return int(node.op.name in ("divide", "xlogy"))


def points(b: Calculus, node: Node) -> Node:
    """The elements at which it is."""
    if node.op.name == "slogdet":
        return b.compare("isinf", node)
    if isinstance(node.op, LibraryFunction):
        return node.op.undetermined(b, node)
    return _test(node)(*map(b.value, (node, *node.args))).node


def level_at_minimum(b: Calculus, node: Node, given: Node, change: Node) -> Node:
    """The change that a root's rule has made of `given`, with 0 for its infinite slope."""
    is_level = b.value(points(b, node)) & np.isfinite(b.value(given))
    return b.apply("where", is_level.node, b.constant(0, change.dtype), change)


def _is_root(node: Node) -> bool:
    return node.applies("sqrt", "cbrt") or (node.applies(*_POWERS) and 0 < _exponent(node) < 1)


def _test(node: Node) -> Any:
    return _TESTS.get(node.op.name) if isinstance(node.op, Apply) else None


def _may_be_singular(node: Node, active: set[Node]) -> bool:
    if node.op.name in ("slogdet", "arctan2"):
        return True
    if isinstance(node.op, LibraryFunction):
        return node.op.gives_vectors
    if not _test(node) or operand(node) not in active:
        return False
    if node.op.name in _POWERS:
        return not (_exponent(node) >= 1 or _exponent(node) == 0)
    return node.op.name not in _ONLY_COMPLEX or node.dtype.kind == "c"


def _exponent(power: Node) -> float:
    """NaN if it isn't one known number."""
    op = power.args[1].op
    return float(op.value) if isinstance(op, Full) else np.nan


def _is_pole(node: Node) -> bool:
    return node.op.name in (*POLES, "slogdet") or (node.op.name in _POWERS and _exponent(node) < 0)


def _may_saturate(node: Node) -> bool:
    """Whether it may make a finite value of an infinite one."""
    if node.applies(*_POWERS):
        return not _exponent(node) > 0
    return not (isinstance(node.op, Contraction) or node.op.name in _KEEP_INFINITY or _is_prod(node))


def _may_hide(node: Node) -> bool:
    """Whether its slope may vanish and so hide a derivative. A function of a square is even, and has none."""
    return not (is_even(node) or node.applies("sqrt", "cbrt", "log", "divide"))


def _is_prod(node: Node) -> bool:
    return isinstance(node.op, Reduce) and node.op.function.name == "multiply"
