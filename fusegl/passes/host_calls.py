"""On a software renderer, hands NumPy what it does faster than shaders. `fusion/estimate.py` decides."""

from typing import NamedTuple

import numpy as np

from fusegl.artifact import Layout, Routine
from fusegl.fusion.cost import is_rolled
from fusegl.fusion.estimate import host_call_reason
from fusegl.fusion.numpy_times import multiply_time, routine_time
from fusegl.ir.builder import Builder
from fusegl.ir.composites.contraction import Contraction
from fusegl.ir.composites.fourier import Fourier
from fusegl.ir.composites.scatter_reduce import ScatterReduce
from fusegl.ir.composites.selection import Partition, Select
from fusegl.ir.composites.sort import Sort
from fusegl.ir.graph import Graph, Node
from fusegl.ir.index import Index, are_inside, at, axes, flatten
from fusegl.ir.primitives import Carry, Constant, Full, HostCall, Iota, Reduce, View
from fusegl.ir.rewriter import Rewriter
from fusegl.ir.shape import Bounded, Shape
from fusegl.ir.snapshots import snapshot
from fusegl.limits import Limits
from fusegl.passes.host_products import with_host_products
from fusegl.passes.lapack import with_lapack
from fusegl.passes.prune import prune


class _Operand(NamedTuple):
    source: Node
    layout: Layout


class _Offer(NamedTuple):
    routine: Routine
    operands: list[_Operand]
    shape: Shape  # in which the routine sees its result


def with_host_calls(graph: Graph, limits: Limits) -> Graph:
    """The same graph if it gets none."""
    graph = with_lapack(graph, limits)
    if not limits.software or not any(isinstance(node.op, _CANDIDATES) for node in graph.nodes):
        return graph

    def rule(b: Rewriter, node: Node) -> Node | None:
        if not isinstance(node.op, _CANDIDATES):
            return None
        if isinstance(node.op, Reduce) and not _is_lone(node, graph):
            return None
        return host_call(b, b.copy(node))

    rewritten = Rewriter().rewrite(graph, rule)
    if not any(isinstance(node.op, HostCall) for node in rewritten.nodes):
        return graph
    return with_host_products(prune(rewritten), _multiplied)


def host_call(b: Builder, node: Node) -> Node | None:
    """The same values from the host, if it has a routine for them and that pays."""
    offer = _OFFERS[type(node.op)](b, node)
    if offer is None:
        return None
    sources = tuple(each.source for each in offer.operands)
    reason = host_call_reason(node, [source for source in sources if not _is_buffer(source)])
    if not reason:
        return None
    return b.add(_accepted(offer, node.dtype, routine_time(node), reason), sources, node.shape, node.dtype)


def _accepted(offer: _Offer, dtype: np.dtype, nanoseconds: float, reason: str) -> HostCall:
    result = _layout(offer.shape, flatten(axes(offer.shape), offer.shape), dtype)
    layouts = (*(each.layout for each in offer.operands), result)
    return HostCall(offer.routine, layouts, nanoseconds, reason, key=offer.routine)


def _multiplied(b: Builder, left: Node, right: Node) -> Node:
    """Complex numbers, as pairs."""
    offer = _Offer(Routine("multiply", ()), [_operand(b, left), _operand(b, right)], left.shape)
    reason = "A shader would have nothing to fuse it with."
    op = _accepted(offer, left.dtype, multiply_time(left.nbytes), reason)
    return b.add(op, tuple(each.source for each in offer.operands), left.shape, left.dtype)


def _product(b: Builder, node: Node) -> _Offer | None:
    op = node.op_as(Contraction)
    if (matrices := op.as_matrices(node.args)) is None:
        return None
    factors = [(b.cast(node.args[i], node.dtype), op.labels[i]) for i in (matrices.left, 1 - matrices.left)]
    # In the order of the larger factor's memory, that one needs no copy.
    larger, labels = max(factors, key=lambda factor: _operand(b, factor[0]).source.size)
    strides = dict(zip(labels, _operand(b, larger).layout.strides, strict=True))
    inner = sorted(matrices.inner, key=lambda label: -abs(strides.get(label, 0)))
    order = [*matrices.batch, *matrices.rows, *inner, *matrices.columns]
    operands = []
    for factor, labels in factors:
        extents = dict(zip(labels, factor.shape, strict=True))
        shape = tuple(extents.get(label, 1) for label in order)
        operands.append(_operand(b, b.view(factor, shape, [axes(shape)[order.index(i)] for i in labels])))
    routine = Routine("matmul", (len(matrices.batch), len(matrices.rows), len(inner)))
    return _Offer(routine, operands, tuple(1 if label in inner else node.shape[label] for label in order))


def _sort(b: Builder, node: Node) -> _Offer | None:
    keys, *values = node.args
    if values and values[0].op != Iota(axes(keys.shape)[-1]):
        return None
    routine = Routine("argsort" if values else "sort", (node.op_as(Sort).stable,))
    return _Offer(routine, [_operand(b, keys)], node.shape)


def _selection(b: Builder, node: Node) -> _Offer:
    ranks = node.op.ranks if isinstance(node.op, Partition) else ()
    return _Offer(Routine(node.label, ranks), [_operand(b, arg) for arg in node.args], node.shape)


def _scatter(b: Builder, node: Node) -> _Offer | None:
    if node.args[-1].dtype != node.dtype:
        return None
    routine = Routine("at", (node.op_as(ScatterReduce).function.name,))
    return _Offer(routine, [_operand(b, arg) for arg in node.args], node.shape)


def _reduction(b: Builder, node: Node) -> _Offer | None:
    op, operand = node.op_as(Reduce), _operand(b, node.args[0])
    if op.function.name not in ("add", "maximum", "minimum") or op.length is not None:
        return None
    return _Offer(Routine("reduce", (op.function.name,)), [operand], node.shape)


def _transform(b: Builder, node: Node) -> _Offer:
    op = node.op_as(Fourier)
    routine = Routine(op.function, (op.module, op.norm, *op.axes))
    return _Offer(routine, [_operand(b, node.args[0])], node.shape)


_OFFERS = {
    Fourier: _transform,
    Contraction: _product,
    Sort: _sort,
    Select: _selection,
    Partition: _selection,
    ScatterReduce: _scatter,
    Reduce: _reduction,
}
_CANDIDATES = tuple(_OFFERS)


def _is_lone(reduction: Node, graph: Graph) -> bool:
    """Whether its kernel would do nothing else: a row's other uses can share the kernel of its sum."""
    (source,) = reduction.args
    if isinstance(source.op, View):
        source = source.args[0]
    if not is_rolled(reduction):
        return False
    return _is_buffer(source) and (source.shape != reduction.args[0].shape or len(graph.users(source)) == 1)


def _is_buffer(node: Node) -> bool:
    return node.op.is_given or node.ends_loop or isinstance(node.op, HostCall | Carry)


def _operand(b: Builder, node: Node) -> _Operand:
    """With the views that strides can express, so that no kernel has to copy them."""
    source, coords = node, axes(node.shape)
    found = _Operand(node, _layout(node.shape, flatten(coords, node.shape), node.dtype))
    while isinstance(source.op, View):
        source, coords = source.args[0], at(source.op.indices, coords)
        if are_inside(coords, source.shape) and (position := flatten(coords, source.shape)).is_affine:
            found = _Operand(source, _layout(node.shape, position, node.dtype))
    if isinstance(source.op, Full):
        one = b.add(Constant(snapshot(np.array([source.op.value]))), (), (1,), node.dtype)
        return _Operand(one, _layout(node.shape, Index(), node.dtype))
    return found


def _layout(shape: Shape, position: Index, dtype: np.dtype) -> Layout:
    steps = {atom.text: factor for atom, factor in position.terms}
    strides = tuple(steps.get(f"i{axis}", 0) * dtype.itemsize for axis in range(len(shape)))
    lengths = tuple((axis, each.number) for axis, each in enumerate(shape) if isinstance(each, Bounded))
    return Layout(tuple(map(int, shape)), strides, position.constant * dtype.itemsize, lengths)
