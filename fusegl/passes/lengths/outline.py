"""Parts a traced graph into its form and its numbers."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from fusegl.ir.graph import Graph, Node
from fusegl.ir.index import Index
from fusegl.ir.primitives import (
    Carry,
    Check,
    Constant,
    DynamicIota,
    Full,
    Loop,
    LoopEnd,
    LoopIndex,
    Parameter,
    Update,
    UserGLSL,
)
from fusegl.ir.rewriter import Rewriter
from fusegl.passes.prune import prune
from fusegl.passes.recurrences import as_scans
from fusegl.passes.rules import Proposal
from fusegl.passes.rules.slots import merge_slots


class Leaf(NamedTuple):
    """A constant, as one of a graph's numbers."""

    op: Any
    dtype: np.dtype


class Outline(NamedTuple):
    graph: Graph
    form: Hashable
    numbers: list[tuple[Any, ...]]  # for each node: its extents, and then those in its primitive


def outline(traced: Graph) -> Outline:
    """The graph isn't simplified, as its numbers would decide how. But two passes need to know them."""

    def merged(b: Rewriter, node: Node) -> Node | None:
        return merge_slots(b, Proposal(node.op, b.args(node), node.shape, node.dtype))

    graph = as_scans(traced)
    if any(node.loop for node in graph.nodes):
        graph = Rewriter().rewrite(graph, merged)
    graph = prune(graph)
    loops: dict[Loop | None, int] = {None: -1}
    forms, numbers = [], []
    for node in graph.nodes:
        own: list[Any] = list(node.shape)
        extents = tuple(min(extent, 2) for extent in node.shape)
        forms.append(
            (_form(node, own, loops), tuple(arg.id for arg in node.args), extents, node.dtype, node.line)
        )
        numbers.append(tuple(own))
    return Outline(graph, (*forms, *(node.id for node in graph.outputs)), numbers)


def _form(node: Node, numbers: list[Any], loops: dict[Loop | None, int]) -> object:
    op = node.op
    if isinstance(op, LoopIndex):
        numbers += [op.loop.trips] if op.loop.trips else []
        return LoopIndex, loops.setdefault(op.loop, len(loops)), loops[op.loop.parent], bool(op.loop.trips)
    if isinstance(op, Carry | LoopEnd):
        return type(op), loops.setdefault(op.loop, len(loops))
    if isinstance(op, Full | Constant | Parameter):
        numbers.append(Leaf(op, node.dtype))
        return type(op)
    if isinstance(op, Update):
        numbers += (each for side in op.box for each in (side.start, side.step))
        return Update
    if isinstance(op, DynamicIota):
        numbers += op.extents
        return _index_form(op.expression, numbers), tuple(map(is_never_clamped, node.args, op.extents))
    if op.indices:
        return type(op), *(_index_form(index, numbers) for index in op.indices)
    if isinstance(op, UserGLSL):
        return type(op), *vars(op.snippet).values()
    return (Check, op.error) if isinstance(op, Check) else op


def is_never_clamped(pick: Node, extent: int) -> bool:
    return isinstance(pick.op, LoopIndex) and 0 < (pick.op.loop.trips or 0) <= extent


def _index_form(index: Index, numbers: list[Any]) -> Hashable:
    numbers.append(index.constant)
    form: list[Hashable] = []
    for atom, factor in index.terms:
        numbers.append(factor)
        inner = [_index_form(operand, numbers) for operand in atom.operands]
        form.append((atom.op, *inner) if inner else atom.text)
    return tuple(form)
