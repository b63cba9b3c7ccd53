"""Recognises the integers that follow from loops' indices alone, as index expressions."""

import numpy as np

from fusegl.ir.graph import Node
from fusegl.ir.index import Index, at, axes
from fusegl.ir.primitives import Cast, DynamicIota, Full, LoopIndex

_DEEPEST = 24


def of_indices(node: Node, indices: dict[str, Node], depth: int = 0) -> Index | None:
    """For a scalar. `indices` gets the loops' indices, by the names of their variables."""
    if node.shape or node.dtype.kind != "i" or depth > _DEEPEST:
        return None
    if isinstance(node.op, Full):
        return Index(int(node.op.value))
    if isinstance(node.op, LoopIndex):
        indices[name := f"t{node.id}"] = node
        return Index.variable(name, node.op.loop.trips) if node.op.loop.trips else None
    if isinstance(node.op, DynamicIota):
        return slot(node, indices, depth)
    if not isinstance(node.op, Cast) and not node.applies("add", "subtract", "multiply", "negative"):
        return None
    operands = [of_indices(arg, indices, depth + 1) for arg in node.args]
    result = None if None in operands else _applied(node.op.name, *operands)  # type: ignore[arg-type]
    limits = np.iinfo(node.dtype)
    return result if result and limits.min <= result.low and result.high <= limits.max else None


def _applied(name: str, a: Index, b: Index | None = None) -> Index | None:
    if b is None:
        return a * -1 if name == "negative" else a
    if name != "multiply":
        return a + b if name == "add" else a - b
    if a.terms and b.terms:
        return None
    return b * a.constant if b.terms else a * b.constant


def slot(node: Node, indices: dict[str, Node], depth: int = 0) -> Index | None:
    """The values of a `DynamicIota` that never has to clamp, over the indices and its own axes."""
    op, picks = node.op_as(DynamicIota), []
    for arg, extent in zip(node.args, op.extents, strict=True):
        pick = of_indices(arg, indices, depth + 1)
        if pick is None or pick.low < 0 or pick.high >= extent:
            return None
        picks.append(pick)
    return at(op.indices, (*picks, *axes(node.shape)))[0]
