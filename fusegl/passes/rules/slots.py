"""A position that follows from loops' indices is written in them. Neighbours then share a variable."""

from fusegl.ir import affine
from fusegl.ir.builder import Builder
from fusegl.ir.graph import Node
from fusegl.ir.index import axes
from fusegl.ir.primitives import DynamicIota, LoopIndex
from fusegl.passes.rules.proposal import Proposal


def merge_slots(b: Builder, proposal: Proposal) -> Node | None:
    op, args, shape, dtype = proposal
    if not isinstance(op, DynamicIota) or all(isinstance(arg.op, LoopIndex) for arg in args):
        return None
    indices: dict[str, Node] = {}
    expression = affine.slot(Node(-1, op, args, shape, dtype, None), indices)
    if expression is None:
        return None
    extents = [index.op_as(LoopIndex).loop.trips or 0 for index in indices.values()]
    names = [*indices, *(f"i{axis}" for axis in range(len(shape)))]
    renamed = expression.substitute(dict(zip(names, axes((*extents, *shape)), strict=True)))
    return b.slot(shape, renamed, list(indices.values()), extents)
