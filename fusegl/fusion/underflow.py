"""Finds where a subnormal number that the driver takes for zero could spoil a result that is no subnormal.

That needs an op that magnifies it. A root, a logarithm or a comparison with zero always does, so shaders
raise the alarm `met_zero` if its operand is near zero. A product does so only with a huge factor, for which
they raise `met_gain`. Both are cheap, and mostly false. So a call that raises one is run again with shaders
that also *track* the values on the way there. Only if one of those was too small does the host redo the call.

A third alarm, `dwindled`, is for the values that many small steps may magnify. See `growth.py`. Where that is
unlikely, the links of `chains.py` raise `met_gain` instead.
"""

import math
from collections.abc import Collection, Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from fusegl.artifact import GAIN
from fusegl.errors import Underflow
from fusegl.fusion.absorption import absorbed
from fusegl.fusion.chains import Links, allowance, links
from fusegl.fusion.growth import is_gradual, may_vanish, seeds
from fusegl.fusion.reuse import is_contracted
from fusegl.fusion.subnormals import (
    COMPARISONS,
    EXPONENTIALS,
    FAINT,
    FORGETFUL,
    LOG_SUMS,
    NORMAL,
    PRODUCTS,
    SINGULAR,
    SMALL,
    Subnormals,
    is_float,
    is_huge,
    is_normal,
    is_sizeable,
    is_square,
    keeps_size,
    origins,
    reduces,
)
from fusegl.ir.dtypes import BOOL
from fusegl.ir.graph import Graph, Node
from fusegl.ir.loops import nexts_of
from fusegl.ir.primitives import (
    Carry,
    Cast,
    Change,
    Check,
    DynamicIota,
    Elementwise,
    Full,
    Gather,
    HostCall,
    Join,
    LoopEnd,
    View,
)
from fusegl.ir.primitives.rowwise import Rowwise
from fusegl.ir.unrolled import Unrolled

_JUMPS = ("sign", "heaviside", "floor", "ceil", "frexp_mantissa", "frexp_exponent")
# The operands that give another result, which is no subnormal, if they are zero in place of subnormal.
_POLES: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(
        ("reciprocal", "sqrt", "cbrt", "log", "log2", "log10", "ldexp", *SINGULAR, *_JUMPS), (0,)
    ),
    **dict.fromkeys(("divide", "fmod"), (1,)),
    **dict.fromkeys(("power", "floor_divide", "remainder", "xlogy"), (0, 1)),
}
# These may shift a subnormal into the normal range. They are watched for one that the caller gave.
_RAISERS = ("power_fraction", "arctan2", "fmod", "divide")
# A shader may store their elements with no look at them, or none stores them.
_STORED_UNSEEN = Carry, Change, HostCall, Join, LoopEnd, Rowwise


class Watching(NamedTuple):
    alarms: bool = True  # whether shaders raise any
    tracked: frozenset[str] = frozenset()  # the alarms whose sources they track
    outputs: bool = False  # whether the program goes on with them, so that even a subnormal one matters
    seeds: bool = False  # whether shaders raise `dwindled`
    allowed: float = 0  # the factor above which a link of a chain raises `met_gain`; 0 for no links

    def for_growth(self, graph: Graph, flushed: Collection[np.dtype]) -> "Watching":
        """For a graph with no twin, as it comes from `optimize`: its sums still show what they are."""
        if not self.alarms or not seeds(graph, flushed):
            return self
        allowed = allowance(graph, flushed)
        return self._replace(seeds=not allowed, allowed=allowed)


class Test(Enum):
    """What a shader asks of a value."""

    # For `met_zero`
    FAINT = auto()  # is this operand zero, or nearly?
    TIE = auto()  # are this operand and the other both zero or subnormal?
    EXPOSED = auto()  # is this value faint, where no later watch could tell why?
    # For `met_gain`
    HUGE = auto()  # is this factor large enough to magnify the other?
    MINUTE = auto()  # is this divisor small enough for that?
    FAINT_BY_HUGE = auto()  # is this factor faint, and the other huge?
    FAINT_OVER_MINUTE = auto()  # is this numerator faint, and its divisor minute?
    SMALL_BY_LARGE = auto()  # at a link, is this factor small or zero, and the other more than allowed?
    LINK = auto()  # the same, though of any two that an invocation meets
    SMALL_OVER_SLIGHT = auto()  # the same for a numerator
    SLIGHT_TERMS = auto()  # are this term and the other both too slight to drown a loss?
    SMALL_SUM = auto()  # is this link small or zero?
    # These need no tracking.
    SUBNORMAL = auto()  # is this operand subnormal?
    SUBNORMAL_BY_HUGE = auto()  # and the other factor huge?
    # For the sources
    SMALL_TERM = auto()  # is this value small enough for a sum to underflow?
    SMALL_FACTOR = auto()  # and for a product?
    VANISHED = auto()  # is this result faint, though no operand makes it zero?
    DECAYED = auto()  # is this exponential faint, though NumPy's isn't zero?


Operands = dict[Node, tuple[tuple[int, Test], ...]]  # each by its position
Sources = dict[Node, list[tuple[Test, str]]]  # each test with the flag that it raises


class Watches(NamedTuple):
    ranked: frozenset[Node]  # those that may compare the caller's subnormals, and so go by the bits
    operands: Operands
    results: Sources  # as they are computed
    values: Sources  # whether computed or loaded
    allowed: float = 0  # as in `Watching`

    def of(self, node: Node) -> tuple[object, ...]:
        as_source = (tuple(each.get(node, ())) for each in (self.results, self.values))
        return node in self.ranked, self.operands.get(node), *as_source


def watches(graph: Graph, flushed: Collection[np.dtype], watching: Watching) -> Watches:
    """`flushed` are the dtypes whose subnormals the device takes for zero."""
    if not flushed:
        return Watches(frozenset(), {}, {}, {})
    known = Subnormals(graph, flushed)
    found = Watches(frozenset(filter(known.are_compared_by, graph.nodes)), {}, {}, {}, watching.allowed)
    if not watching.alarms:
        return found
    tolerances = absorbed(graph, known.ranges)
    nodes = _without_twin(graph)
    linked = links(graph, flushed, watching.allowed) if watching.allowed else Links(set(), set(), set())
    for node in nodes:
        by_pairs = "met_gain" in watching.tracked and not is_contracted(node, graph)
        gain_tests = _gain_tests(node, known, by_pairs, linked)
        if tests := (*_zero_tests(node, known, tolerances[node]), *gain_tests):
            found.operands[node] = tests
        if node in linked.sums:
            _add(found.values, node, Test.SMALL_SUM, "met_gain")
    exposed = _exposed(nodes, known, graph.outputs if watching.outputs else [])
    for node in exposed:
        if node in known.doubtful:
            _add(found.values, node, Test.EXPOSED, "met_zero")
        else:
            _add(found.values, node, Test.SMALL_TERM, "met_zero")
            _add(found.values, node, Test.SMALL_TERM, "underflowed")
    sums = [node for node in nodes if node in linked.sums]
    # With flags of their own, a true zero in one place and a harmless underflow in another spoil nothing.
    for alarm, flag in ("met_zero", "underflowed"), ("met_gain", "faded"):
        if alarm not in watching.tracked:
            continue
        suspects = [*_suspects(found.operands, alarm), *(exposed if alarm == "met_zero" else sums)]
        for node, test in _sources(graph, known, suspects).items():
            if node.dtype in flushed and (result_test := _result_test(node, graph)):
                for each in _computed_with(node, graph):
                    _add(found.results, each, result_test, flag)
            if node.dtype in flushed and reduces(node, *LOG_SUMS):
                _add(found.values, node, Test.EXPOSED, flag)
            elif node.dtype in flushed and _is_tracked(node, test, graph, known):
                _add(found.values, node, test, flag)
    for node in seeds(graph, flushed) if watching.seeds else ():
        _watch_seed(found, node, graph)
    return found


def _watch_seed(found: Watches, node: Node, graph: Graph) -> None:
    if is_contracted(node, graph):
        for factor in node.args:
            while isinstance(factor.op, View):
                (factor,) = factor.args
            if not is_sizeable(factor, SMALL):
                _add(found.values, factor, Test.SMALL_FACTOR, "dwindled")
    elif isinstance(node.op, Unrolled):
        for each in _computed_with(node, graph):
            _add(found.results, each, Test.VANISHED, "dwindled")
    elif reduces(node, *LOG_SUMS):
        _add(found.values, node, Test.EXPOSED, "dwindled")
    elif reduces(node, "multiply"):
        _add(found.results, node, Test.SMALL_FACTOR, "dwindled")
    elif may_vanish(node) and not is_gradual(node):
        _add(found.results, node, _vanishing_test(node), "dwindled")
    elif not (node.loop and is_gradual(node)):  # that shows in the loop's state
        _add(found.values, node, Test.SMALL_TERM, "dwindled")


def _computed_with(node: Node, graph: Graph) -> list[Node]:
    """The results of an algorithm share its steps, and so their watches."""
    if not isinstance(node.op, Unrolled):
        return [node]
    return [user for user in graph.users(node.args[0]) if isinstance(user.op, Unrolled)]


def _without_twin(graph: Graph) -> list[Node]:
    """A twin needs no watches, and its lifted values would pass for underflows."""
    own_checks = (check for check in graph.checks if check.op_as(Check).error is not Underflow)
    return graph.leading_to([*graph.outputs, *own_checks])


def _add(sources: Sources, node: Node, test: Test, flag: str) -> None:
    """`underflowed` does all that `faded` does."""
    tests = sources.setdefault(node, [])
    if (test, flag) not in tests and not (flag == "faded" and (test, "underflowed") in tests):
        tests.append((test, flag))


def _exposed(nodes: list[Node], known: Subnormals, outputs: list[Node]) -> list[Node]:
    """The values that go to code with no watches, and may have been flushed, or may be there."""
    pending = [*outputs]
    found: dict[Node, None] = {}
    for node in nodes:
        if isinstance(node.op, Unrolled):
            found |= {arg: None for arg in node.args if arg in known.verbatim}
        if isinstance(node.op, Unrolled) or (isinstance(node.op, HostCall) and node.op.is_library_call):
            pending += node.args
    nexts, seen = nexts_of(nodes), set()
    while pending:
        node = pending.pop()
        if node in seen or node not in known.doubtful:
            continue
        seen.add(node)
        if isinstance(node.op, _STORED_UNSEEN) and not isinstance(node.op, Unrolled):
            pending += (*origins(node), nexts.get(node, node))
        else:
            found[node] = None
    return list(found)


def _zero_tests(node: Node, known: Subnormals, tolerance: float) -> Iterator[tuple[int, Test]]:
    if _greatest_loss(node) < tolerance:
        return
    args = node.args
    is_doubtful = not known.doubtful.isdisjoint(args)
    if node.applies(*COMPARISONS):
        if is_doubtful and not any(map(is_normal, args)):
            yield 0, Test.TIE
        return
    if node.applies("arctan2") and is_doubtful and not any(map(is_sizeable, args)):
        yield 0, Test.TIE
    poles = _poles(node)
    for position, arg in enumerate(args):
        if position in poles and arg in known.doubtful:
            yield position, Test.FAINT
        elif arg in known.verbatim and node.dtype != BOOL and (position in poles or _raises(node)):
            yield position, Test.SUBNORMAL


def _greatest_loss(node: Node) -> float:
    """What it gives for a subnormal operand, where that is small."""
    if node.applies("sqrt", "cbrt"):
        return NORMAL ** (1 / 2 if node.applies("sqrt") else 1 / 3)
    constant = node.args[-1].op if node.args else None
    if not isinstance(constant, Full) or not is_float(node) or not constant.value > 0:
        return math.inf
    if node.applies("power_fraction"):
        return NORMAL ** min(float(constant.value), 1)
    if node.applies("multiply", "divide"):
        return NORMAL * float(constant.value) ** (1 if node.applies("multiply") else -1)
    return math.inf


def _poles(node: Node) -> tuple[int, ...]:
    """The positions of the operands that the node always magnifies from zero, or nearly."""
    if isinstance(node.op, Cast) and node.dtype == BOOL:
        return (0,)
    if node.applies("power_fraction") and node.args[1].op_as(Full).value < 1:
        return (0,)
    if node.applies("divide", "arctan2") and isinstance(node.args[1].op, Full):
        return () if is_sizeable(node.args[1], 1 / GAIN) else (0,)
    if node.applies(*PRODUCTS) and is_float(node):
        return tuple(position for position in (0, 1) if is_huge(node.args[1 - position]))
    return _POLES.get(node.op.name, ())


def _raises(node: Node) -> bool:
    if isinstance(node.op, Cast):
        return node.dtype.kind == "f" and node.dtype.itemsize > node.args[0].dtype.itemsize
    return node.applies(*_RAISERS) and not (node.applies("divide") and is_sizeable(node.args[1]))


def _gain_tests(node: Node, known: Subnormals, by_pairs: bool, linked: Links) -> Iterator[tuple[int, Test]]:
    """Where one operand may magnify the other. A test of it alone is cheaper, but fires more often."""
    args = node.args
    if node in linked.additions:
        yield 0, Test.SLIGHT_TERMS
    divides = node.applies("divide", "arctan2") and not isinstance(args[1].op, Full)
    if divides and (node, 0) in linked.scaled:
        yield 0, Test.SMALL_OVER_SLIGHT
    elif divides and args[0] in known.doubtful and known.ranges[args[1]].least_size < 1 / GAIN:
        yield (0, Test.FAINT_OVER_MINUTE) if by_pairs else (1, Test.MINUTE)
    if isinstance(node.op, HostCall) and node.op.name in ("matmul", "multiply"):
        yield from ((1 - position, Test.HUGE) for position in (0, 1) if args[position] in known.doubtful)
    if not node.applies(*PRODUCTS) or args[0] is args[1]:
        return
    for position, (factor, other) in enumerate([args, args[::-1]]):
        if (node, position) in linked.scaled:
            yield position, Test.SMALL_BY_LARGE if by_pairs else Test.LINK
            continue
        if known.ranges[other].greatest_size <= GAIN or isinstance(other.op, Full):
            continue
        if known.ranges[factor].least_size >= FAINT:
            continue
        if factor in known.doubtful:
            yield (position, Test.FAINT_BY_HUGE) if by_pairs else (1 - position, Test.HUGE)
        elif factor in known.verbatim:
            yield (position, Test.SUBNORMAL_BY_HUGE) if by_pairs else (1 - position, Test.HUGE)


def _suspects(operands: Operands, alarm: str) -> Iterator[Node]:
    """Those that may have been lost, if the alarm is raised."""
    for node, tests in operands.items():
        for position, test in tests:
            match alarm, test:
                case ("met_zero", Test.TIE) | ("met_gain", Test.SLIGHT_TERMS):
                    yield from node.args
                case ("met_zero", Test.FAINT) | ("met_gain", Test.FAINT_BY_HUGE | Test.FAINT_OVER_MINUTE):
                    yield node.args[position]
                case "met_gain", Test.SMALL_BY_LARGE | Test.SMALL_OVER_SLIGHT:
                    yield node.args[position]
                case "met_gain", Test.HUGE | Test.MINUTE:
                    yield node.args[1 - position]


def _sources(graph: Graph, known: Subnormals, suspects: Iterable[Node]) -> dict[Node, Test]:
    """The values whose smallness could make these zero."""
    found: dict[Node, Test] = {}
    nexts, pending = nexts_of(graph.nodes), [(node, Test.SMALL_TERM) for node in suspects]
    while pending:
        node, test = pending.pop()
        if found.get(node) in (test, Test.SMALL_FACTOR) or not is_float(node):
            continue
        found[node] = test
        if node.applies(*FORGETFUL) or not (node in known.doubtful or _is_slice(node)):
            continue
        if not keeps_size(node):
            test = Test.SMALL_FACTOR if _is_told_by_factors(node, graph) else Test.SMALL_TERM
        pending += ((each, test) for each in origins(node))
        if node in nexts:
            pending.append((nexts[node], test))
    return found


def _is_slice(node: Node) -> bool:
    """It may reach past its array, into stale bits. So that is tested in its place, as it is read."""
    if isinstance(node.op, Gather):
        return all(isinstance(coord.op, DynamicIota) for coord in node.args[1:])
    return isinstance(node.op, View)


def _is_told_by_factors(node: Node, graph: Graph) -> bool:
    """Whether small factors stand for its underflow. A matmul's tile has far fewer of them than products."""
    return is_square(node) or is_contracted(node, graph) or isinstance(node.op, Unrolled)


def _result_test(node: Node, graph: Graph) -> Test | None:
    if reduces(node, "multiply"):  # of each partial product
        return Test.SMALL_FACTOR
    if isinstance(node.op, Unrolled):  # of each step
        return Test.VANISHED
    if may_vanish(node) and is_float(node.args[0]) and not _is_told_by_factors(node, graph):
        return _vanishing_test(node)
    return None


def _vanishing_test(node: Node) -> Test:
    return Test.DECAYED if node.applies(*EXPONENTIALS) else Test.VANISHED


def _is_tracked(node: Node, test: Test, graph: Graph, known: Subnormals) -> bool:
    """Whether its value needs the test, which neither that of its result nor those of its operands imply."""
    if is_contracted(node, graph) or _is_slice(node):
        return False
    if isinstance(node.op, Elementwise) and keeps_size(node) and node in known.doubtful:
        return False
    if test is Test.SMALL_TERM and _result_test(node, graph) in (Test.VANISHED, Test.DECAYED):
        return False
    return not is_sizeable(node, SMALL if test is Test.SMALL_FACTOR else FAINT)
