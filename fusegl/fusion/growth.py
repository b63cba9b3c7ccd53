"""Finds the *seeds*: the values whose underflow a program may magnify step by step.

No step of a population's growth is steep enough for `underflow.py` to watch, and yet its end depends on its
start, however small. Most loops look like that, and damp what they lose. Only running them can tell, so if a
seed dwindles, `passes/twins.py` is called in.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

import numpy as np

from fusegl.artifact import GAIN
from fusegl.fusion.ranges import Range, ranges
from fusegl.fusion.reuse import is_contracted
from fusegl.fusion.subnormals import (
    EXPONENTIALS,
    FAINT,
    FORGETFUL,
    PRODUCTS,
    SHRINKERS,
    is_float,
    is_square,
    reduces,
)
from fusegl.ir.composites import Composite
from fusegl.ir.composites.contraction import Contraction
from fusegl.ir.composites.correlation import Correlation
from fusegl.ir.graph import Graph, Node
from fusegl.ir.loops import bodies, nexts_of
from fusegl.ir.primitives import Carry, Cast, Change, Constant, Full, HostCall, Reduce, Uniform, UserGLSL

_MIXERS = Reduce, Composite, HostCall, UserGLSL
_CHAIN = 5  # so many factors that aren't known are taken to magnify
_USUAL = GAIN ** (1 / (_CHAIN - 1))  # stands for one of them
_GRADUAL = 2.0**-20  # times this, a number that isn't faint is still normal
_DILUTED = 2.0**-60  # for a term of a long sum, which is faint only if all of them are


def seeds(graph: Graph, flushed: Collection[np.dtype], *, is_expanded: bool = False) -> list[Node]:
    """Once a graph `is_expanded`, its sums no longer show what they were, so it has more."""
    if not flushed:
        return []
    bounds = ranges(graph)
    diluting = () if is_expanded else _diluting(graph)
    given = dict.fromkeys(graph.outputs, 1.0) | dict.fromkeys(_growing(graph, bounds), math.inf)
    gains = _gains(graph.nodes, given, bounds, diluting)
    steep = (node for node in _dwindling(graph) if gains[node] > GAIN and node.dtype in flushed)
    return [node for node in steep if _may_be_faint(node, bounds)]


def may_vanish(node: Node) -> bool:
    """Whether normal operands may give it a result that is far below the least normal number."""
    if isinstance(node.op, Cast):
        return node.args[0].dtype.kind == "f" and node.dtype.itemsize < node.args[0].dtype.itemsize
    return node.applies("square", *PRODUCTS, *EXPONENTIALS, *SHRINKERS)


def is_gradual(node: Node) -> bool:
    """Whether it makes a value faint before it makes it zero, as a sum or a modest constant factor does."""
    return _scale(node) >= _GRADUAL


def is_state(node: Node) -> bool:
    """A carry, or what a loop has made of an array by writing to it."""
    return isinstance(node.op, Carry) or (isinstance(node.op, Change) and node.loop is not None)


def _scale(node: Node) -> float:
    """What it multiplies its operands by; 0 if that isn't known."""
    if node.applies("add", "subtract") or reduces(node, "add"):
        return 1
    if not node.applies("divide", *PRODUCTS) or not is_float(node):
        return 0
    first, last = (abs(float(arg.op.value)) if isinstance(arg.op, Full) else 0 for arg in node.args)
    if node.applies("divide"):
        return 1 / last if last else 0
    return first or last


def _dwindling(graph: Graph) -> Iterator[Node]:
    """The values that may be the first to be faint. Of a run of gradual steps, the last stands for all."""
    shrunk: dict[Node, float] = {}  # how far below a faint number each may be, and not be lifted
    for node in graph.nodes:
        if is_gradual(node):
            scale = min(1, _scale(node) * min(shrunk.get(arg, 1) for arg in node.args))
            if scale >= _GRADUAL and all(map(is_gradual, graph.users(node))):
                shrunk[node] = scale
                continue
        elif not is_float(node) or not _is_source(node):
            continue
        if may_vanish(node):
            shrunk[node] = _GRADUAL  # a twin lifts it less high than a sum
        if not is_contracted(node, graph):
            yield node


def _is_source(node: Node) -> bool:
    is_product = isinstance(node.op, Contraction | Correlation | HostCall)
    return (
        may_vanish(node)
        or is_product
        or node.op.is_given
        or isinstance(node.op, Full | Uniform)
        or is_state(node)
    )


def _may_be_faint(node: Node, bounds: dict[Node, Range]) -> bool:
    if isinstance(node.op, Full | Constant):
        values = node.op.value if isinstance(node.op, Full) else node.op.values
        return bool(np.any((values != 0) & (np.abs(values) < FAINT)))
    return bounds[node].least_size < FAINT


def _growing(graph: Graph, bounds: dict[Node, Range]) -> Iterator[Node]:
    """The carries' next values, in each loop of which an iteration may magnify a change of one."""
    for loop, body in bodies(graph).items():
        ends = {node for node in body if node.loop is loop.parent}
        nexts = nexts_of(ends)
        inside = [node for node in body if node not in ends]
        gains = _gains(inside, dict.fromkeys(nexts.values(), 1.0), bounds, ())
        if any(gains[carry] > 1 for carry in nexts):
            yield from nexts.values()


def _gains(
    nodes: list[Node], given: dict[Node, float], bounds: dict[Node, Range], diluting: Collection[Node]
) -> dict[Node, float]:
    """For each node, by how much its loss may be magnified on all of its ways to the `given` ones."""
    gains: dict[Node, float] = defaultdict(float, given)
    for user in reversed(nodes):
        if not gains[user] or not is_float(user) or bounds[user].least_size >= FAINT:
            continue
        for position, arg in enumerate(user.args):
            if slope := _DILUTED if user in diluting else _slope(user, position, bounds):
                gains[arg] += gains[user] * slope
    return gains


def _diluting(graph: Graph) -> set[Node]:
    """Such as a network's layers. A matrix that is applied over and over makes an unrolled loop instead."""
    mixers = [node for node in graph.nodes if isinstance(node.op, _MIXERS)]
    uses = Counter((node.op.name, arg) for node in mixers for arg in node.args)
    return {node for node in mixers if all(uses[node.op.name, arg] < _CHAIN for arg in node.args)}


def _slope(user: Node, position: int, bounds: dict[Node, Range]) -> float:
    """Where that operand is near zero. It is 0 at a pole, which has a watch of its own."""
    if user.applies(*FORGETFUL) or is_square(user):
        return 0
    if isinstance(user.op, _MIXERS):
        return _USUAL
    if not user.applies("add", "subtract", "divide", *PRODUCTS):
        return 1
    other = user.args[1 - position]
    if user.applies("add", "subtract"):
        return 0 if _drowns(other, bounds) else 1
    if user.applies(*PRODUCTS):
        slope = bounds[other].greatest_size
    elif position == 1:
        return 0
    else:
        slope = 1 / bounds[other].least_size if bounds[other].least_size else math.inf
    if not isinstance(other.op, Full):
        return min(slope, _USUAL)
    return slope if slope <= GAIN else 0


def _drowns(term: Node, bounds: dict[Node, Range]) -> bool:
    """Whether a sum with it is the same with a subnormal as with zero, like one with a layer's bias."""
    if isinstance(term.op, Constant):
        return bool(np.all(np.abs(term.op.values) >= FAINT))
    return bounds[term].least_size >= FAINT
