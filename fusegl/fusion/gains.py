"""By how much a program may magnify the loss of a subnormal number.

Most factors are unknown until it runs. The *usual* gains take those for moderate, and a sum of many terms for
sizeable, which `chains.py` has shaders check. The *worst* gains take for granted only what
`underflow.py` watches op by op.
"""

import math
from collections import Counter, defaultdict

import numpy as np

from fusegl.artifact import GAIN
from fusegl.fusion.ranges import ranges
from fusegl.fusion.subnormals import (
    COMPARISONS,
    FAINT,
    FORGETFUL,
    PRODUCTS,
    SINGULAR,
    is_float,
    is_square,
    multiplies_many,
    reduces,
)
from fusegl.ir.composites import Composite
from fusegl.ir.composites.contraction import Contraction
from fusegl.ir.composites.correlation import Correlation
from fusegl.ir.composites.cumulative import Cumulative
from fusegl.ir.graph import Graph, Node
from fusegl.ir.loops import bodies, nexts_of
from fusegl.ir.primitives import Cast, Constant, Full, HostCall, Reduce, UserGLSL

MIXERS = Reduce, Composite, HostCall, UserGLSL
_FLAT = FORGETFUL - {"log", "log2", "log10", *SINGULAR}  # at zero
STEEP = 2.0**29  # a greater gain calls for a twin
_STEP = 64.0  # stands for an unknown factor in a loop
_REPEATS = 5  # so many uses of one matrix make an unrolled loop
_DILUTED = 2.0**-12  # for a term of a sum that isn't small
_DROWNED = 2.0**-54  # with a gain that is steep even so, a loss shows beside 1, and in its own square
_SQUARED = 2.0**-22  # unless it is steep with this too, that square is zero in NumPy as well


class Gains:
    def __init__(self, graph: Graph, usual: float | None = None) -> None:
        """`usual` stands for each unknown factor. Without it, they are the worst gains."""
        self.bounds, self._usual = ranges(graph), usual
        self._repeated = _repeated(graph)
        given = dict.fromkeys(graph.outputs, 1.0) | dict.fromkeys(self._growing(graph), math.inf)
        # For each node, on all of its ways to the outputs.
        self.of: dict[Node, float] = defaultdict(float, given)
        for user in reversed(graph.nodes):
            for position, arg in enumerate(user.args):
                self.of[arg] += self.through(user, position)

    def through(self, user: Node, position: int) -> float:
        """The gain of that operand, on its ways through this user."""
        if not self.of[user]:
            return 0
        if self._usual and self.of[user] < math.inf and _is_long_sum(user) and user not in self._repeated:
            return min(self.of[user], 1) * _DILUTED
        if slope := self.slope(user, position):
            return self.of[user] * slope
        if is_square(user):
            return min(self.of[user] * _DROWNED, _SQUARED)
        if size := self._drowning_size(user, position):
            return min(1, _DROWNED / min(1, size))
        # A pole or a comparison may meet the loss beside a value that is no larger.
        return _DROWNED if user.applies(*_FLAT) or isinstance(user.op, Cast) else 1

    def slope(self, user: Node, position: int) -> float:
        """Where that operand is near zero. It is 0 at a pole, which has a watch of its own."""
        if not isinstance(user.op, MIXERS) or not is_float(user):
            return self._elementwise_slope(user, position, self._usual or GAIN)
        if isinstance(user.op, Cumulative) and user.op.function.name == "add":
            return user.shape[-1]
        if not self._usual:
            return _worst_mixing(user, user.args[position])
        if user in self._repeated:
            return _STEP
        return self._usual if isinstance(user.op, Contraction | Correlation) else 1

    def _elementwise_slope(self, user: Node, position: int, unknown: float) -> float:
        if not is_float(user) or user.applies(*FORGETFUL) or is_square(user):
            return 0
        if self._drowning_size(user, position):
            return 0
        if not user.applies("divide", *PRODUCTS):
            return 1
        other = user.args[1 - position]
        bounds = self.bounds[other]
        if user.applies(*PRODUCTS):
            slope = bounds.greatest_size
        elif position == 1:
            return 0
        else:
            slope = 1 / bounds.least_size if bounds.least_size else math.inf
        if not isinstance(other.op, Full):
            return min(slope, unknown)
        return slope if slope <= GAIN else 0

    def _drowning_size(self, user: Node, position: int) -> float:
        """That of a floor, a threshold or a term like a bias, beside which a subnormal is lost; else 0."""
        size = self.bounds[user].least_size
        if user.applies("add", "subtract", *COMPARISONS):
            term = user.args[1 - position]
            size = max(size, self.bounds[term].least_size)
            if isinstance(term.op, Constant) and is_float(term):
                size = float(np.abs(term.op.values).min(initial=np.inf))
        return size if size >= FAINT else 0

    def _growing(self, graph: Graph) -> list[Node]:
        """The carries' next values, in each loop of which an iteration may magnify a change of one."""
        found: list[Node] = []
        for loop, body in bodies(graph).items():
            ends = {node for node in body if node.loop is loop.parent}
            nexts = nexts_of(ends)
            gains = defaultdict(float, dict.fromkeys(nexts.values(), 1.0))
            for user in reversed(body):
                for position, arg in enumerate(user.args if gains[user] and user not in ends else ()):
                    if slope := self._slope_in_a_loop(user, position):
                        gains[arg] += gains[user] * slope
            if any(gains[carry] > 1 for carry in nexts):
                found += nexts.values()
        return found

    def _slope_in_a_loop(self, user: Node, position: int) -> float:
        if isinstance(user.op, MIXERS) and is_float(user):
            return _STEP
        return self._elementwise_slope(user, position, _STEP)


def _worst_mixing(user: Node, arg: Node) -> float:
    op = user.op
    if multiplies_many(user) or isinstance(op, HostCall):
        return math.inf
    if isinstance(op, Contraction | Correlation | UserGLSL):
        return GAIN
    if isinstance(op, Reduce):
        return arg.size / max(user.size, 1) if reduces(user, "add") else 1
    return arg.size


def _is_long_sum(node: Node) -> bool:
    """Whether it has several terms, so that shaders compute a sum that they can check."""
    if isinstance(node.op, Contraction):
        return math.prod(node.op.extents(node.args)[node.op.rank :]) > 1
    if isinstance(node.op, Correlation):
        return node.args[1].shape[-1] > 1
    return reduces(node, "add") and node.args[0].size > node.size


def _repeated(graph: Graph) -> set[Node]:
    """The steps of an unrolled loop, unlike a network's layers, share an operand."""
    mixers = [node for node in graph.nodes if isinstance(node.op, MIXERS)]
    uses = Counter((node.op.name, arg) for node in mixers for arg in node.args)
    return {node for node in mixers if any(uses[node.op.name, arg] >= _REPEATS for arg in node.args)}
