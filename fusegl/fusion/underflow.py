"""Finds where a subnormal number that the driver takes for zero could spoil a result that is no subnormal.

That needs an op that magnifies its operand: a division, a logarithm, a comparison with zero. Shaders watch
those operands, which is cheap. Most zeros are true ones, so a call that meets any is run again with shaders
that also *track* the values on the way there. Only if one of those was too small does the host redo the call.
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

_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_CHOICES = ("maximum", "minimum", "fmax", "fmin")
_SINGULAR = ("logit", "ndtri", "gamma", "gammaln", "digamma")  # at zero
# The operand that makes a result infinite, NaN or of another kind by being zero.
_POLES = dict.fromkeys(("reciprocal", "log", "log2", "log10", "power", "cbrt", "sign", "heaviside"), 0)
_POLES |= dict.fromkeys(("floor", "ceil", "ldexp", "frexp_mantissa", "frexp_exponent"), 0)
_POLES |= dict.fromkeys(("divide", "floor_divide", "remainder", "fmod", "xlogy"), 1)
_POLES |= dict.fromkeys(_SINGULAR, 0)
# These only shift a subnormal into the normal range. They are watched for one that the caller gave.
_RAISERS = ("sqrt", "power_fraction", "arctan2", "floor_divide", "remainder", "fmod", "divide")
_SIGNS = ("absolute", "negative", "copysign")
# A tiny operand doesn't make their results tiny.
_FORGETFUL = {"exp", "exp2", "sigmoid", "softplus", "cos", "cosh", "arccos", "log", "log2", "log10", "sign"}
_FORGETFUL |= {*_SINGULAR, "erfc", "ndtr", "log_ndtr", "i0", "i0e", "j0"}
_EXPONENTIALS = ("exp", "exp2", "sigmoid", "softplus", "silu", "gelu", "ndtr")
_SHRINKERS = {"divide", "reciprocal", "power", "power_fraction", "ldexp", "arctan2"}
_SHRINKERS |= {"erfc", "log_ndtr", "gamma"}


class Test(Enum):
    """What a shader asks of a value."""

    FAINT = auto()  # is this operand zero, or nearly?
    TIE = auto()  # are this operand and the other both zero or subnormal?
    SUBNORMAL = auto()  # is this operand subnormal?
    SMALL_TERM = auto()  # is this value small enough for a sum to underflow?
    SMALL_FACTOR = auto()  # and for a product?
    VANISHED = auto()  # is this result zero, though its first operand isn't?
    DECAYED = auto()  # is this exponential zero, though NumPy's isn't?


class Watches(NamedTuple):
    ranked: frozenset[Node]  # those that may compare the caller's subnormals, and so go by the bits
    operands: dict[Node, tuple[tuple[int, Test], ...]]  # each by its position
    results: dict[Node, Test]  # as they are computed
    values: dict[Node, Test]  # whether computed or loaded

    def of(self, node: Node) -> tuple[object, ...]:
        return node in self.ranked, self.operands.get(node), self.results.get(node), self.values.get(node)


def watches(graph: Graph, flushed: Collection[np.dtype], tracks: bool) -> Watches:
    """`flushed` are the dtypes whose subnormals the device takes for zero."""
    if not flushed:
        return Watches(frozenset(), {}, {}, {})
    analysis = _Analysis(graph, flushed)
    operands = {node: tests for node in graph.nodes if (tests := tuple(analysis.tests(node)))}
    ranked = frozenset(filter(analysis.may_compare_subnormals, graph.nodes))
    if not tracks:
        return Watches(ranked, operands, {}, {})
    suspects = [
        arg
        for node, tests in operands.items()
        for position, test in tests
        if test is not Test.SUBNORMAL
        for arg in (node.args if test is Test.TIE else [node.args[position]])
    ]
    sources = analysis.sources(suspects)
    results = {node: test for node in sources if node.dtype in flushed and (test := _result_test(node))}
    values = {
        node: test for node, test in sources.items() if node.dtype in flushed and _is_tracked(node, graph)
    }
    return Watches(ranked, operands, results, values)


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


def _is_normal(node: Node) -> bool:
    return _is_sizeable(node, _NORMAL)


def _result_test(node: Node) -> Test | None:
    if _reduces(node, "multiply"):  # of each partial product
        return Test.SMALL_FACTOR
    if node.applies(*_EXPONENTIALS):
        return Test.DECAYED
    if (node.applies(*_SHRINKERS) or isinstance(node.op, Cast)) and _is_float(node.args[0]):
        return Test.VANISHED
    return None


def _is_tracked(node: Node, graph: Graph) -> bool:
    """A matmul's tile has far fewer factors than products, and they tell as much."""
    return not is_contracted(node, graph) and not isinstance(node.op, View) and not _is_sizeable(node)


class _Analysis:
    def __init__(self, graph: Graph, flushed: Collection[np.dtype]) -> None:
        self._flushed = flushed
        self._nexts = nexts_of(graph.nodes)
        self._doubtful: set[Node] = set()  # where a zero may stand for a subnormal
        self._verbatim: set[Node] = set()  # where the caller's subnormals may stand
        for node in graph.nodes:
            if _is_float(node) and self._may_be_flushed(node):
                self._doubtful.add(node)
            if node.dtype in flushed and self._may_be_verbatim(node):
                self._verbatim.add(node)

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
        pole = _pole(node)
        for position, arg in enumerate(args):
            if position == pole and arg in self._doubtful:
                yield position, Test.FAINT
            elif arg in self._verbatim and node.dtype != BOOL and (position == pole or _raises(node)):
                yield position, Test.SUBNORMAL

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
                test = Test.SMALL_FACTOR if node.applies("multiply", "square", "chain") else Test.SMALL_TERM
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


def _pole(node: Node) -> int | None:
    """The position of the operand that the node magnifies from zero, or nearly."""
    if isinstance(node.op, Cast) and node.dtype == BOOL:
        return 0
    if node.applies("power_fraction") and node.args[1].op_as(Full).value < 0.5:
        return 0
    if node.applies("divide") and isinstance(node.args[1].op, Full):
        return 0 if abs(node.args[1].op.value) < 2.0**-24 else None
    if node.applies("multiply") and _is_float(node):
        huge = [(_size(arg) or 0) > 2.0**24 for arg in node.args]
        return huge.index(False) if any(huge) and not all(huge) else None
    return _POLES.get(node.op.name)


def _raises(node: Node) -> bool:
    if isinstance(node.op, Cast):
        return node.dtype.kind == "f" and node.dtype.itemsize > node.args[0].dtype.itemsize
    return node.applies(*_RAISERS) and not (node.applies("divide") and _is_sizeable(node.args[1]))
