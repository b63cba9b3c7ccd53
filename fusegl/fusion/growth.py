"""Finds the *seeds*: the values whose underflow a program may magnify step by step.

No step of a population's growth is steep enough for `underflow.py` to watch, and yet its end depends on its
start, however small. Most loops look like that, and damp what they lose. Only running them can tell, so if a
seed dwindles, `passes/twins.py` is called in.
"""

from collections.abc import Collection, Iterator

import numpy as np

from fusegl.fusion.gains import STEEP, Gains
from fusegl.fusion.ranges import Range
from fusegl.fusion.subnormals import (
    EXPONENTIALS,
    FAINT,
    LOG_SUMS,
    PRODUCTS,
    SHRINKERS,
    combines_many,
    is_float,
    may_give_subnormals,
    multiplies_many,
    reduces,
)
from fusegl.ir.composites.contraction import Contraction
from fusegl.ir.composites.correlation import Correlation
from fusegl.ir.composites.linalg import LinearAlgebra, Status
from fusegl.ir.composites.scatter_reduce import ScatterReduce
from fusegl.ir.graph import Graph, Node
from fusegl.ir.primitives import Carry, Cast, Change, Constant, Full
from fusegl.ir.unrolled import Unrolled

_GRADUAL = 2.0**-20  # times this, a number that isn't faint is still normal


def seeds(graph: Graph, flushed: Collection[np.dtype], usual: float | None = None) -> list[Node]:
    """For `usual`, see `Gains`."""
    return steep_values(graph, flushed, Gains(graph, usual)) if flushed else []


def steep_values(graph: Graph, flushed: Collection[np.dtype], gains: Gains) -> list[Node]:
    steep = (node for node in _dwindling(graph) if gains.of[node] > STEEP and node.dtype in flushed)
    return [node for node in steep if _may_be_faint(node, gains.bounds)]


def may_vanish(node: Node) -> bool:
    """Whether normal operands may give it a result that is far below the least normal number."""
    if isinstance(node.op, Cast):
        return node.args[0].dtype.kind == "f" and node.dtype.itemsize < node.args[0].dtype.itemsize
    return node.applies("square", *PRODUCTS, *EXPONENTIALS, *SHRINKERS)


def scatters_wider_values(node: Node) -> bool:
    return isinstance(node.op, ScatterReduce) and node.args[2].dtype.itemsize > node.dtype.itemsize


def hides_underflows(node: Node) -> bool:
    """Whether nothing tells its true zeros from the others."""
    is_linear_algebra = isinstance(node.op, LinearAlgebra | Unrolled) and not isinstance(node.op, Status)
    return is_linear_algebra or combines_many(node, *LOG_SUMS)


def is_gradual(node: Node) -> bool:
    """Whether it makes a value faint before it makes it zero, as a sum or a modest constant factor does."""
    return _scale(node) >= _GRADUAL


def is_state(node: Node) -> bool:
    """A carry, or what a loop has made of an array by a write that can't underflow."""
    if combines_many(node, "multiply", *LOG_SUMS) or scatters_wider_values(node):
        return False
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
        yield node


def _is_source(node: Node) -> bool:
    return (
        may_vanish(node)
        or may_give_subnormals(node)
        or isinstance(node.op, Contraction | Correlation)
        or multiplies_many(node)
        or scatters_wider_values(node)
        or hides_underflows(node)
        or is_state(node)
    )


def _may_be_faint(node: Node, bounds: dict[Node, Range]) -> bool:
    if isinstance(node.op, Full | Constant):
        values = node.op.value if isinstance(node.op, Full) else node.op.values
        return bool(np.any((values != 0) & (np.abs(values) < FAINT)))
    return bounds[node].least_size < FAINT
