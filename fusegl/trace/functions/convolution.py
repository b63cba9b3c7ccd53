"""Convolution and correlation of vectors."""

from typing import Any

import numpy as np

from fusegl.ir.composites.correlation import Correlation
from fusegl.ir.graph import Node
from fusegl.ir.primitives import Constant
from fusegl.trace.functions.parts.samples import tiny
from fusegl.trace.operands import as_node, traced
from fusegl.trace.recording import builder, constant
from fusegl.trace.registry import implements
from fusegl.trace.tracer import Tracer


def _reversed(node: Node) -> Node:
    return builder().part(node, [range(node.size)[::-1]])


def _slide(signal: Node, taps: Node, mode: Any) -> Node:
    op = Correlation(mode if isinstance(mode, str) else ("valid", "same", "full")[mode])
    return builder().add(op, (signal, taps), op.shape(signal, taps), np.result_type(signal.dtype, taps.dtype))


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Tracer:
    a, v = as_node(a), as_node(traced(v).conj())
    np.correlate(tiny(a), tiny(v), mode)
    return Tracer(_slide(a, v, mode) if a.size >= v.size else _reversed(_slide(v, a, mode)))


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Tracer:
    nodes = as_node(a), as_node(v)
    np.convolve(tiny(nodes[0]), tiny(nodes[1]), mode)
    signal, taps = sorted((builder().reshape(x, (x.size,)) for x in nodes), key=lambda x: -x.size)
    if isinstance(taps.op, Constant):
        return Tracer(_slide(signal, constant(taps.op.values[::-1], taps.dtype), mode))
    return Tracer(_slide(signal, _reversed(taps), mode))
