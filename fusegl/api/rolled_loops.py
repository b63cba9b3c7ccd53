"""What a graph's rolled loops mean for a device that lacks float64."""

from fusegl.fusion.loops import repeats
from fusegl.ir.dtypes import FLOAT64, real_of
from fusegl.ir.graph import Graph
from fusegl.ir.primitives import Loop, LoopIndex

_MOST_UNROLLED = 1000


def rolled_loops(graph: Graph) -> list[Loop]:
    return [node.op.loop for node in graph.nodes if isinstance(node.op, LoopIndex) and node.op.loop.is_rolled]


def may_do_without_float64(graph: Graph) -> bool:
    """Python's floats are float64 in a rolled loop. In an unrolled one, the host computes them."""
    is_short = all(repeats(loop, 0) <= _MOST_UNROLLED for loop in rolled_loops(graph))
    return is_short and not any(real_of(node.dtype) == FLOAT64 and node.size > 1 for node in graph.nodes)
