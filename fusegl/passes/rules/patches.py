"""Reads from an update that need just one of its two sides."""

import math

from fusegl.ir.access import operands
from fusegl.ir.builder import Builder
from fusegl.ir.graph import Node
from fusegl.ir.primitives import Full, Update, View
from fusegl.passes.rules.proposal import Proposal

_FEW = 64


def read_through_update(b: Builder, proposal: Proposal) -> Node | None:
    """Only for an array that is being filled, which then needn't exist yet."""
    op, source, shape = proposal.op, proposal.args[0], proposal.shape
    if not isinstance(op, View) or not isinstance(source.op, Update) or math.prod(shape) > _FEW:
        return None
    sides = operands(source, op.coords)
    if len(sides) > 1 or not isinstance(source.args[0].op, Full):
        return None
    return b.view(sides[0][0], shape, sides[0][1])


def read_from_pair(b: Builder, proposal: Proposal) -> Node | None:
    """One part of `Builder.stack([real, imag])` is that part itself."""
    op, source = proposal.op, proposal.args[0]
    if not isinstance(op, View) or not isinstance(source.op, Update) or source.shape[-1] != 2:
        return None
    first, second = source.args
    is_stack = isinstance(first.op, View | Full) and 2 * second.size == source.size and second.shape[-1] == 1
    if not is_stack or len(sides := operands(source, op.coords)) > 1:
        return None
    return b.view(sides[0][0], proposal.shape, sides[0][1])
