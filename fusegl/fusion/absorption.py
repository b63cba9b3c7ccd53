"""Finds the values that vanish in what follows if they are tiny, as a root does in `np.sqrt(v) + 1e-8`."""

import math

import numpy as np

from fusegl.artifact import GAIN
from fusegl.fusion.ranges import Range
from fusegl.fusion.subnormals import NORMAL
from fusegl.ir.graph import Graph, Node
from fusegl.ir.primitives import Cast, Materialize, View

_UNNOTICED = NORMAL * GAIN  # as much as any op may lose


def absorbed(graph: Graph, ranges: dict[Node, Range]) -> dict[Node, float]:
    """For each node, the size below which it may as well be zero."""
    sizes = dict.fromkeys(graph.nodes, math.inf) | dict.fromkeys(graph.outputs, _UNNOTICED)
    for user in reversed(graph.nodes):
        for position, arg in enumerate(user.args):
            sizes[arg] = min(sizes[arg], _size(user, position, sizes[user], ranges))
    return sizes


def _size(user: Node, position: int, own: float, ranges: dict[Node, Range]) -> float:
    """That of one of its operands, given its `own`."""
    if isinstance(user.op, Cast) and user.dtype.kind in "iu":
        return 1
    if isinstance(user.op, View | Materialize) or user.applies(
        "where", "absolute", "negative", "maximum", "minimum"
    ):
        return own
    if len(user.args) != 2 or user.args[0].dtype.kind != "f":
        return 0
    other = ranges[user.args[1 - position]]
    if user.applies("add", "subtract"):
        rounding = float(np.finfo(user.dtype).eps) / 8
        return max(other.least_size * rounding, min(own, _UNNOTICED))
    if user.applies("multiply") and 0 < other.greatest_size < math.inf:
        return own / other.greatest_size
    if user.applies("divide") and position == 0 and other.least_size:
        return own * other.least_size
    if user.applies("less", "less_equal", "greater", "greater_equal"):
        return other.least_size
    return 0
