"""Finds where a subnormal number that the driver takes for zero could spoil a result that is no subnormal.

That needs an op that magnifies its operand: a root, a logarithm, a comparison with zero, a product with
something huge. Shaders watch those operands, which is cheap. Most zeros are true ones, so a call that meets
any is run again with shaders that also *track* the values on the way there. Only if one of those was too
small does the host redo the call.
"""

from collections.abc import Collection, Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from fusegl.fusion.reuse import is_contracted
from fusegl.ir.dtypes import BOOL, FLOAT16
from fusegl.ir.graph import Graph, Node
from fusegl.ir.loops import nexts_of
from fusegl.ir.primitives import Bitcast, Carry, Cast, Full, HostCall, Reduce, View

_NORMAL = 2.0**-126
_FAINT = 2.0**-100  # from here on, a lost subnormal doesn't show in a sum's digits
_SMALL = 2.0**-63  # from here on, a product of two numbers is normal
_GAIN = 2.0**24  # a larger factor makes a subnormal that large

_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_CHOICES = ("maximum", "minimum", "fmax", "fmin")
_SINGULAR = ("logit", "ndtri", "gamma", "gammaln", "digamma")  # at zero
# The operands that make a result infinite, NaN, far larger or of another kind by being subnormal, not zero.
_POLES: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("reciprocal", "sqrt", "cbrt", "log", "log2", "log10", *_SINGULAR), (0,)),
    **dict.fromkeys(
        ("sign", "heaviside", "floor", "ceil", "ldexp", "frexp_mantissa", "frexp_exponent"), (0,)
    ),
    **dict.fromkeys(("divide", "fmod"), (1,)),
    **dict.fromkeys(("power", "floor_divide", "remainder", "xlogy"), (0, 1)),
}
PRODUCTS = ("multiply", "chain")
# These only shift a subnormal into the normal range. They are watched for one that the caller gave.
_RAISERS = ("power_fraction", "arctan2", "fmod", "divide")
_BOUNDED = ("sin", "cos", "tanh", "sigmoid", "erf", "erfc", "ndtr", "sign", "arctan", "arctan2")
_SIGNS = ("absolute", "negative", "copysign")
# A tiny operand doesn't make their results tiny.
_FORGETFUL = {"exp", "exp2", "sigmoid", "softplus", "cos", "cosh", "arccos", "log", "log2", "log10", "sign"}
_FORGETFUL |= {*_SINGULAR, "erfc", "ndtr", "log_ndtr", "i0", "i0e", "j0"}
_EXPONENTIALS = ("exp", "exp2", "sigmoid", "softplus", "silu", "gelu", "ndtr")
_SHRINKERS = {"divide", "reciprocal", "power", "power_fraction", "ldexp", "arctan2"}
_SHRINKERS |= {"erfc", "log_ndtr", "gamma"}


class Watching(Enum):
    NOTHING = auto()
    OPERANDS = auto()  # of the ops that magnify them
    SOURCES = auto()  # those operands, and the values that they come from


class Test(Enum):
    """What a shader asks of a value."""

    FAINT = auto()  # is this operand zero, or nearly?
    TIE = auto()  # are this operand and the other both zero or subnormal?
    SUBNORMAL = auto()  # is this operand subnormal?
    HUGE = auto()  # is this factor large enough to magnify the other?
    MINUTE = auto()  # is this divisor small enough for that?
    FAINT_BY_HUGE = auto()  # is this factor faint, and the other huge?
    SUBNORMAL_BY_HUGE = auto()
    FAINT_OVER_MINUTE = auto()  # is this numerator faint, and its divisor minute?
    SMALL_TERM = auto()  # is this value small enough for a sum to underflow?
    SMALL_FACTOR = auto()  # and for a product?
    VANISHED = auto()  # is this result zero, though no operand makes it so?
    DECAYED = auto()  # is this exponential zero, though NumPy's isn't?


class Watches(NamedTuple):
    ranked: frozenset[Node]  # those that may compare the caller's subnormals, and so go by the bits
    operands: dict[Node, tuple[tuple[int, Test], ...]]  # each by its position
    results: dict[Node, Test]  # as they are computed
    values: dict[Node, Test]  # whether computed or loaded

    def of(self, node: Node) -> tuple[object, ...]:
        return node in self.ranked, self.operands.get(node), self.results.get(node), self.values.get(node)


def watches(graph: Graph, flushed: Collection[np.dtype], watching: Watching) -> Watches:
    """`flushed` are the dtypes whose subnormals the device takes for zero."""
    if not flushed:
        return Watches(frozenset(), {}, {}, {})
    analysis = _Analysis(graph, flushed, watching)
    ranked = frozenset(filter(analysis.may_compare_subnormals, graph.nodes))
    if watching is Watching.NOTHING:
        return Watches(ranked, {}, {}, {})
    operands = {node: tests for node in graph.nodes if (tests := tuple(analysis.tests(node)))}
    if watching is Watching.OPERANDS:
        return Watches(ranked, operands, {}, {})
    suspects = [arg for node, tests in operands.items() for each in tests for arg in _suspects(node, *each)]
    sources = analysis.sources(suspects)
    results = {
        node: test for node in sources if node.dtype in flushed and (test := _result_test(node, graph))
    }
    values = {
        node: test
        for node, test in sources.items()
        if node.dtype in flushed and _is_tracked(node, test, graph)
    }
    return Watches(ranked, operands, results, values)


def _suspects(node: Node, position: int, test: Test) -> tuple[Node, ...]:
    """The operands that may have been lost, if the test fires."""
    if test in (Test.SUBNORMAL, Test.SUBNORMAL_BY_HUGE):
        return ()
    if test is Test.TIE:
        return node.args
    return (node.args[1 - position if test in (Test.HUGE, Test.MINUTE) else position],)


def _reduces(node: Node, *names: str) -> bool:
    return isinstance(node.op, Reduce) and node.op.function.name in names


def _moves(node: Node) -> bool:
    """Whether it hands on an operand's bits."""
    keeps_bits = node.op.keeps_bits or isinstance(node.op, Bitcast)
    return keeps_bits or node.applies("where", *_CHOICES) or _reduces(node, *_CHOICES)


def _moves_or_signs(node: Node) -> bool:
    return _moves(node) or node.applies(*_SIGNS)


def _is_float(node: Node) -> bool:
    """float16 is computed in float32, far from its subnormals."""
    return node.dtype.kind == "f" and node.dtype != FLOAT16


def _size(node: Node) -> float | None:
    return abs(float(node.op.value)) if isinstance(node.op, Full) else None


def _is_sizeable(node: Node, least: float = _FAINT) -> bool:
    """Whether it is a constant of at least this size, or NaN."""
    size = _size(node)
    return size is not None and not size < least


def _is_huge(node: Node) -> bool:
    return (_size(node) or 0) > _GAIN


def _is_normal(node: Node) -> bool:
    return _is_sizeable(node, _NORMAL)


def _result_test(node: Node, graph: Graph) -> Test | None:
    if _reduces(node, "multiply"):  # of each partial product
        return Test.SMALL_FACTOR
    if node.applies(*PRODUCTS) and not _is_told_by_factors(node, graph):
        return Test.VANISHED
    if node.applies(*_EXPONENTIALS):
        return Test.DECAYED
    if (node.applies(*_SHRINKERS) or isinstance(node.op, Cast)) and _is_float(node.args[0]):
        return Test.VANISHED
    return None


def _is_told_by_factors(node: Node, graph: Graph) -> bool:
    """Whether small factors stand for its underflow. A matmul's tile has far fewer of them than products."""
    is_square = node.applies("square", *PRODUCTS) and node.args[0] is node.args[-1]
    return is_square or is_contracted(node, graph)


def _is_tracked(node: Node, test: Test, graph: Graph) -> bool:
    is_harmless = _is_sizeable(node, _SMALL if test is Test.SMALL_FACTOR else _FAINT)
    return not (is_harmless or is_contracted(node, graph) or isinstance(node.op, View))


class _Analysis:
    def __init__(self, graph: Graph, flushed: Collection[np.dtype], watching: Watching) -> None:
        self._graph, self._flushed, self._watching = graph, flushed, watching
        self._nexts = nexts_of(graph.nodes)
        self._doubtful: set[Node] = set()  # where a zero may stand for a subnormal
        self._verbatim: set[Node] = set()  # where the caller's subnormals may stand
        self._moderate: set[Node] = set()  # too small to magnify anything
        for node in graph.nodes:
            if _is_float(node) and self._may_be_flushed(node):
                self._doubtful.add(node)
            if node.dtype in flushed and self._may_be_verbatim(node):
                self._verbatim.add(node)
            if self._is_moderate(node):
                self._moderate.add(node)

    def _may_be_flushed(self, node: Node) -> bool:
        if not node.args or (node.applies("add", "subtract") and any(map(_is_sizeable, node.args))):
            return False
        floors = (arg for arg in node.args if _is_normal(arg) and arg.op_as(Full).value > 0)
        if node.applies("maximum", "fmax") and any(floors):
            return False
        if any(arg in self._doubtful for arg in _operands(node)):
            return True
        if isinstance(node.op, Cast):
            return node.dtype in self._flushed and _is_float(node.args[0]) and _narrows(node)
        is_exact = _moves(node) or node.applies("sqrt") or isinstance(node.op, HostCall)
        return node.dtype in self._flushed and (isinstance(node.op, Carry) or not is_exact)

    def _may_be_verbatim(self, node: Node) -> bool:
        if isinstance(node.op, Full):
            return node.op.value != 0 and not _is_normal(node)
        hands_on = _moves_or_signs(node) and any(arg in self._verbatim for arg in _operands(node))
        return hands_on or not node.args or isinstance(node.op, Carry | HostCall)

    def _is_moderate(self, node: Node) -> bool:
        if isinstance(node.op, Full):
            return not _is_huge(node)
        if node.dtype.kind != "f":
            return node.dtype.itemsize <= 2
        is_handed_on = isinstance(node.op, Cast | View) or node.applies("where", *_SIGNS, *_CHOICES)
        return node.applies(*_BOUNDED) or (is_handed_on and self._moderate.issuperset(node.args))

    def may_compare_subnormals(self, node: Node) -> bool:
        """Against a normal constant, a subnormal compares as zero does."""
        is_test = isinstance(node.op, Cast) and node.dtype == BOOL
        compares = is_test or node.applies(*_COMPARISONS, *_CHOICES) or _reduces(node, *_CHOICES)
        return compares and not self._verbatim.isdisjoint(node.args) and not any(map(_is_normal, node.args))

    def tests(self, node: Node) -> Iterator[tuple[int, Test]]:
        args = node.args
        if node.applies(*_COMPARISONS):
            if any(arg in self._doubtful for arg in args) and not any(map(_is_normal, args)):
                yield 0, Test.TIE
            return
        if (
            node.applies("arctan2")
            and not self._doubtful.isdisjoint(args)
            and not any(map(_is_sizeable, args))
        ):
            yield 0, Test.TIE
        poles = _poles(node)
        for position, arg in enumerate(args):
            if position in poles and arg in self._doubtful:
                yield position, Test.FAINT
            elif arg in self._verbatim and node.dtype != BOOL and (position in poles or _raises(node)):
                yield position, Test.SUBNORMAL
        yield from self._gains(node)

    def _gains(self, node: Node) -> Iterator[tuple[int, Test]]:
        """Where one operand may magnify the other. A test of it alone is cheaper, but fires more often."""
        args = node.args
        by_pairs = self._watching is Watching.SOURCES and not is_contracted(node, self._graph)
        if (
            node.applies("divide", "arctan2")
            and args[0] in self._doubtful
            and not isinstance(args[1].op, Full)
        ):
            yield (0, Test.FAINT_OVER_MINUTE) if by_pairs else (1, Test.MINUTE)
        if not node.applies(*PRODUCTS) or args[0] is args[1]:
            return
        for position, (factor, other) in enumerate([args, args[::-1]]):
            if other in self._moderate or isinstance(other.op, Full):
                continue
            if factor in self._doubtful:
                yield (position, Test.FAINT_BY_HUGE) if by_pairs else (1 - position, Test.HUGE)
            elif factor in self._verbatim:
                yield (position, Test.SUBNORMAL_BY_HUGE) if by_pairs else (1 - position, Test.HUGE)

    def sources(self, suspects: list[Node]) -> dict[Node, Test]:
        """The values whose smallness could make these zero."""
        found: dict[Node, Test] = {}
        pending = [(node, Test.SMALL_TERM) for node in suspects]
        while pending:
            node, test = pending.pop()
            if found.get(node) in (test, Test.SMALL_FACTOR) or not _is_float(node):
                continue
            found[node] = test
            if node.applies(*_FORGETFUL) or not (node in self._doubtful or isinstance(node.op, View)):
                continue
            if not _moves_or_signs(node):
                test = Test.SMALL_FACTOR if _is_told_by_factors(node, self._graph) else Test.SMALL_TERM
            pending += ((each, test) for each in _operands(node))
            if node in self._nexts:
                pending.append((self._nexts[node], test))
        return found


def _operands(node: Node) -> tuple[Node, ...]:
    """The arguments that its value comes from."""
    if isinstance(node.op, Bitcast) and node.dtype.kind == "f":
        return _floats_behind(node)
    return node.args[:1] if node.ends_loop else node.args


def _floats_behind(bitcast: Node) -> tuple[Node, ...]:
    """Those whose bits it is made from, as in a sort."""
    found: list[Node] = []
    seen, pending = set(), list(bitcast.args)
    while pending:
        if (node := pending.pop()) not in seen and node.dtype.kind != "f":
            seen.add(node)
            if isinstance(node.op, Bitcast):
                found += node.args
            else:
                pending += node.args
    return tuple(found)


def _narrows(cast: Node) -> bool:
    return cast.dtype.itemsize < cast.args[0].dtype.itemsize


def _poles(node: Node) -> tuple[int, ...]:
    """The positions of the operands that the node always magnifies from zero, or nearly."""
    if isinstance(node.op, Cast) and node.dtype == BOOL:
        return (0,)
    if node.applies("power_fraction") and node.args[1].op_as(Full).value < 1:
        return (0,)
    if node.applies("divide", "arctan2") and isinstance(node.args[1].op, Full):
        return () if _is_sizeable(node.args[1], 1 / _GAIN) else (0,)
    if node.applies(*PRODUCTS) and _is_float(node):
        return tuple(position for position in (0, 1) if _is_huge(node.args[1 - position]))
    return _POLES.get(node.op.name, ())


def _raises(node: Node) -> bool:
    if isinstance(node.op, Cast):
        return node.dtype.kind == "f" and node.dtype.itemsize > node.args[0].dtype.itemsize
    return node.applies(*_RAISERS) and not (node.applies("divide") and _is_sizeable(node.args[1]))
