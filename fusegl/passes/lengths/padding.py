"""Builds a template's graph. An extent that varies becomes its bound, and what lies past it is padding.

Padding may hold anything, and kernels skip most of it. So only the primitives that look along an axis have
to know the true length. The caller's arrays have no padding: they are spread out, and results packed.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fusegl.ir.composites import Composite
from fusegl.ir.composites.contraction import Contraction
from fusegl.ir.dtypes import BOOL, INT32
from fusegl.ir.graph import Graph, Node
from fusegl.ir.index import Index, axes
from fusegl.ir.primitives import (
    LONGEST_REDUCTION,
    CallArray,
    CallNumber,
    Carry,
    Check,
    Constant,
    DynamicIota,
    Full,
    Gather,
    Input,
    Iota,
    Loop,
    LoopEnd,
    LoopIndex,
    Parameter,
    Primitive,
    Reduce,
    Scatter,
    Update,
    UserGLSL,
    View,
)
from fusegl.ir.rewriter import Rewriter
from fusegl.ir.shape import Bounded, Shape, has_padding, is_packed
from fusegl.passes.host_calls import host_call
from fusegl.passes.lengths.indices import Indices, Shifted, Value
from fusegl.passes.lengths.outline import is_never_clamped
from fusegl.passes.lengths.template import History, Template, TooSpecial, varies

_CHUNK = 1024  # of a long reduction


def padded(template: Template, *, host_calls: bool) -> Graph:
    """Its results are new arrays, even where the original changes an argument."""
    padder = _Padder(template, host_calls)
    graph = padder.rewrite(template.graph, padder.rule)
    pairs = zip(graph.outputs, template.graph.outputs, strict=True)
    graph.outputs = [padder.packed(new, old) for new, old in pairs]
    graph.overwrites, graph.origins = {}, {}
    return graph


class _Padder(Rewriter):
    def __init__(self, template: Template, host_calls: bool) -> None:
        super().__init__()
        self._host_calls = host_calls
        self._template, self._indices = template, Indices(self, template)
        self._loops: dict[Loop | None, Loop | None] = {None: None}

    def add(self, op: Primitive, args: tuple[Node, ...], shape: Shape, dtype: np.dtype) -> Node:
        if isinstance(op, Reduce) and isinstance(extent := args[0].shape[-1], Bounded):
            if extent > LONGEST_REDUCTION // 4:
                return self._in_chunks(op, args[0], extent)
            op = replace(op, length=extent.number)
        return super().add(op, args, shape, dtype)

    def _in_chunks(self, op: Reduce, source: Node, extent: Bounded) -> Node:
        history = next((each for each, bound in self._template.bounds.items() if bound is extent), None)
        if op.is_ordered or history is None or extent > _CHUNK * LONGEST_REDUCTION // 8:
            raise TooSpecial
        chunks = self._template.length(extent // _CHUNK + 1, lambda unknowns: -(-unknowns[history] // _CHUNK))
        shape = (*source.shape[:-1], chunks, _CHUNK)
        *rows, chunk, step = axes(shape)
        position = chunk * _CHUNK + step
        inside = self.compare("less", self._indices.node(position, shape), self._length(extent))
        identity = self.full((), op.identity, source.dtype)
        values = self.apply("where", inside, self.view(source, shape, [*rows, position]), identity)
        return self.reduce(op.function.name, self.reduce(op.function.name, values, op.identity), op.identity)

    def _length(self, extent: int) -> Node:
        if isinstance(extent, Bounded):
            return self.add(CallNumber(extent.number), (), (), INT32)
        return self.integer(extent)

    def _extent(self, history: History) -> int:
        return self._template.bounds.get(history) or int(history[-1])

    def rule(self, _: Rewriter, node: Node) -> Node:
        own, rank = self._template.histories[node.id], len(node.shape)
        shape, histories = tuple(map(self._extent, own[:rank])), iter(own[rank:])
        op, args = node.op, self.args(node)
        is_padded = has_padding(shape) or any(has_padding(arg.shape) for arg in args)
        match op:
            case Input() | Constant() if isinstance(op, Input) or varies(own[-1]):
                source = op if isinstance(op, Input) else Input(self._template.array(own[-1]))
                return self._spread(source, node, shape)
            case Full() | Parameter() if varies(own[-1]):
                return self.broadcast_to(self._indices.unknown(own[-1], node.dtype), shape)
            case LoopIndex() | Carry() | LoopEnd():
                op = replace(op, loop=self._loop(op.loop, histories))
            case View():
                coords = [self._indices.value(each, histories, shape, axes(shape)) for each in op.coords]
                return self._indices.view(args[0], shape, coords)
            case Iota():
                value = self._indices.value(op.expression, histories, shape, axes(shape))
                return self.broadcast_to(self._indices.node(value, shape), shape)
            case DynamicIota():
                return self._slot(node, op, shape, list(histories))
            case Update():
                return self._update(args[0], args[1], histories)
            case Gather():
                args = args[0], *map(self._clamped, args[1:], args[0].shape)
            case Check() if has_padding(shape):
                return self._check(op, args[0])
            case Contraction():
                may_hand = self._host_calls and node.dtype.kind != "c"  # a host call takes only reals
                handed = may_hand and host_call(self, self.add(op, args, shape, node.dtype))
                return handed or op.summed_product(self, args)
            case CallArray() if not is_packed(shape):
                raise TooSpecial
            case Scatter() if has_padding(args[1].shape) or not is_packed(shape):
                raise TooSpecial
            case Composite() | UserGLSL() if is_padded:
                raise TooSpecial
        return self.add(op, args, shape, node.dtype)

    def _loop(self, old: Loop, histories: Iterator[History]) -> Loop:
        """Its index comes first, with the history of its length."""
        if old not in self._loops:
            trips = int(self._extent(next(histories))) if old.trips else old.trips
            self._loops[old] = replace(old, parent=self._loops[old.parent], trips=trips)
        new = self._loops[old]
        assert new
        return new

    def _flat_length(self, node: Node, shape: Shape) -> Bounded:
        histories = self._template.histories[node.id][: len(shape)]
        return self._template.length(
            math.prod(shape), lambda unknowns: math.prod(unknowns[each] for each in histories)
        )

    def _spread(self, source: Input, node: Node, shape: Shape) -> Node:
        if is_packed(shape):
            return self.add(source, (), shape, node.dtype)
        flat, position = self.add(source, (), (self._flat_length(node, shape),), node.dtype), self.integer(0)
        for coord, extent in zip(axes(shape), shape, strict=True):
            before = self.apply("multiply", position, self._length(extent))
            position = self.apply("add", before, self._indices.node(coord, shape))
        return self.materialize(
            self.broadcast_to(self.gather(flat, [position]), shape), "its rows are padded"
        )

    def packed(self, new: Node, old: Node) -> Node:
        if is_packed(new.shape):
            return new
        rest, coords = self.positions((self._flat_length(old, new.shape),)), []
        for extent in reversed(new.shape[1:]):
            length = self._length(extent)
            outer = self.apply("floor_divide", rest, length)
            coords.append(self.apply("subtract", rest, self.apply("multiply", outer, length)))
            rest = outer
        return self.gather(new, [rest, *reversed(coords)])

    def _clamped(self, coord: Node, extent: int) -> Node:
        if not isinstance(extent, Bounded) or isinstance(coord.op, Iota | DynamicIota):
            return coord
        return self.apply("minimum", coord, self.apply("subtract", self._length(extent), self.integer(1)))

    def _slot(self, node: Node, op: DynamicIota, shape: Shape, histories: list[History]) -> Node:
        picks, extents = [], []
        for old, extent, history in zip(node.args, op.extents, histories, strict=False):
            pick = self.new[old]
            if is_never_clamped(old, extent):
                extent = pick.op_as(LoopIndex).loop.trips or 0
            elif varies(history):
                last = self.apply("subtract", self._indices.unknown(history), self.integer(1))
                pick, extent = self.apply("minimum", pick, last), 64 * max(16, *history)
                self._template.limit(history, extent)
            picks.append(pick)
            extents.append(extent)
        numbers = histories[len(picks) :]
        if not any(map(varies, numbers)):
            given = {f"i{axis}": coord for axis, coord in enumerate(axes((*extents, *shape)))}
            return self.slot(shape, op.expression.substitute(given), picks, extents)
        clamped = [self.slot((), axes((n,))[0], [pick], [n]) for pick, n in zip(picks, extents, strict=True)]
        value = self._indices.value(op.expression, iter(numbers), shape, [*clamped, *axes(shape)])
        return self.broadcast_to(self._indices.node(value, shape), shape)

    def _update(self, base: Node, value: Node, histories: Iterator[History]) -> Node:
        shape, box, tests = base.shape, [], []
        coords: list[Value] = []
        for coord, extent, length in zip(axes(shape), shape, value.shape, strict=True):
            start, step = next(histories), next(histories)
            if varies(step) or (varies(start) and step[-1] > 1):
                raise TooSpecial
            is_whole = start[-1] == 0 and length == extent and not varies(start)
            if is_whole or not (varies(start) or isinstance(length, Bounded)):
                box.append(range(start[-1], start[-1] + (length - 1) * step[-1] + 1, step[-1]))
            if varies(start):
                position: Value = self.apply(
                    "subtract", self._indices.node(coord, shape), self._indices.unknown(start)
                )
                coords.append(Shifted(coord, self._template.negated(start)) if length > 1 else Index())
            else:
                position, between = divmod(coord - start[-1], step[-1])
                coords.append(position if length > 1 else Index())
                if between.terms:
                    tests.append(self.compare("equal", self._indices.node(between, shape), self.integer(0)))
            if not is_whole:
                at = self._indices.node(position, shape)
                tests += (
                    self.compare("greater_equal", at, self.integer(0)),
                    self.compare("less", at, self._length(length)),
                )
        if len(box) == len(shape):
            return self.update(base, box, value)
        inside = tests[0]
        for test in tests[1:]:
            inside = self.apply("bitwise_and", inside, test)
        return self.apply("where", inside, self._indices.view(value, shape, coords), base)

    def _check(self, op: Check, bad: Node) -> Node:
        while bad.shape:
            bad = self.reduce("bitwise_or", bad, False)
        return self.add(op, (bad,), (), BOOL)
