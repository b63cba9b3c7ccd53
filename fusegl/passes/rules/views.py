"""A view of a view is one view, and a view of an expression is an expression, while those stay short."""

import math

from fusegl.ir.builder import Builder
from fusegl.ir.graph import Node
from fusegl.ir.index import at, axes, is_unwieldy
from fusegl.ir.primitives import Constant, Full, Iota, View
from fusegl.passes.rules.proposal import Proposal


def merge_views(b: Builder, proposal: Proposal) -> Node | None:
    if not isinstance(proposal.op, View):
        return None
    coords, (source,), shape, dtype = proposal.op.coords, proposal.args, proposal.shape, proposal.dtype
    if (shape, coords) == (source.shape, axes(shape)):
        return source
    match source.op:
        case View(inner) if not is_unwieldy(merged := at(inner, coords)):
            return b.view(source.args[0], shape, merged)
        case Full(value):
            return b.full(shape, value, dtype)
        case Iota(expression) if not is_unwieldy(merged := at((expression,), coords)):
            return b.add(Iota(merged[0]), (), shape, dtype)
        case Constant(values) if math.prod(shape) == 1:
            return b.full(shape, values[tuple(coord.constant for coord in coords)], dtype)
    return None
