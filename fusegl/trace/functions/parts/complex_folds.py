"""Products and extremes of complex numbers, along the last axis. The two parts can't be reduced apart."""

from typing import Any

from fusegl.ir.graph import Node
from fusegl.ir.ops import identity
from fusegl.trace import loops, weak
from fusegl.trace.call_times import host_takes
from fusegl.trace.functions.parts import folds
from fusegl.trace.operands import as_node, join
from fusegl.trace.recording import apply, builder, cast
from fusegl.trace.tracer import Tracer

_UNROLLED = 16
_STEP = 3  # nanoseconds that NumPy takes for one


def fold(name: str, rows: Node, start: Node | None) -> Node:
    outer = rows.shape[:-1]
    if start:
        rows = join([cast(start, rows.dtype, (*outer, 1)), rows], len(outer))
    if not rows.size:
        return builder().full(outer, identity(name, rows.dtype), rows.dtype)
    if name in ("maximum", "minimum"):
        where = builder().reshape(folds.position(name, rows), (*outer, 1))
        return builder().reshape(builder().take(rows, where), outer)
    return _in_turn(name, rows)[0]


def running(name: str, rows: Node) -> Node:
    return _in_turn(name, rows)[1] if rows.size else rows


def _in_turn(name: str, rows: Node) -> tuple[Node, Node]:
    """The last result, and all of them. From left to right, so a product overflows as NumPy's does."""
    b, (*outer, extent) = builder(), rows.shape
    if extent <= _UNROLLED:
        first, *others = b.unstack(rows)
        results = [first]
        for each in others:
            results.append(apply(name, results[-1], each))
        return results[-1], b.stack(results)
    terms = Tracer(b.transpose(rows, [len(outer), *range(len(outer))]))

    def step(number: Node, before: Any) -> tuple[Any, Any]:
        term = terms[1:][weak.between(number, 0, extent - 2)]
        result = Tracer(apply(name, as_node(before), as_node(term)))
        return result, result

    first = as_node(terms[0])
    with host_takes(rows.size * _STEP):
        last, later = loops.record(step, Tracer(first), extent - 1)
    every = join([b.reshape(first, (1, *outer)), as_node(later)], 0)
    return as_node(last), b.transpose(every, [*range(1, len(outer) + 1), 0])
