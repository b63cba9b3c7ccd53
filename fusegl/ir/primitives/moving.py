"""The primitives that put elements in other places."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fusegl.ir.dtypes import INT32
from fusegl.ir.index import Coords, Index, are_inside, at, axes, flatten
from fusegl.ir.primitives.base import Primitive, Typed, positions, same_type
from fusegl.ir.primitives.sources import DynamicIota
from fusegl.ir.shape import Shape, broadcasts_to

if TYPE_CHECKING:
    from fusegl.ir.batch import Batch
    from fusegl.ir.calculus import Calculus
    from fusegl.ir.graph import Node


@dataclass(frozen=True)
class View(Primitive):
    """Its argument at these coordinates, which are expressions of the result's."""

    coords: Coords
    kind = "view"
    is_free = is_linear = keeps_bits = takes_complex = True

    @property
    def indices(self) -> tuple[Index, ...]:
        return self.coords

    @property
    def detail(self) -> str:
        return str(list(self.coords))

    def reshapes(self, source: Shape, shape: Shape) -> bool:
        """Whether it keeps all the elements, in their order."""
        is_whole = math.prod(source) == math.prod(shape)
        return is_whole and flatten(self.coords, source) == flatten(axes(shape), shape)

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        (arg,) = args
        own = {f"i{axis}" for axis in range(len(result.shape))}
        is_closed = all(coord.variables <= own for coord in self.coords)
        return is_closed and len(self.coords) == len(arg.shape) and arg.dtype == result.dtype

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        """With no copy where strides can express it."""
        source, coords = args[0], self.coords
        if not are_inside(coords, source.shape):
            # Strides could reach outside its memory. What a view takes from there is never used.
            pairs = zip(coords, source.shape, strict=True)
            return source[tuple(np.clip(positions(coord, shape), 0, extent - 1) for coord, extent in pairs)]
        if not all(coord.is_affine for coord in coords):
            flat = flatten(coords, source.shape)
            if not flat.is_affine:
                return source[tuple(positions(coord, shape) for coord in coords)]
            source, coords = source.reshape(-1), (flat,)
        strides = [0] * len(shape)
        for coord, stride in zip(coords, source.strides, strict=True):
            for atom, factor in coord.terms:
                strides[int(atom.text[1:])] += factor * stride
        corner: list[Any] = [slice(coord.constant, None) for coord in coords]
        return as_strided(source[*corner, ...], shape, strides, writeable=False)

    def cotangent(self, b: Calculus, node: Node, cotangent: Node, position: int) -> Node:
        return b.unview(cotangent, self.coords, node.args[0].shape)

    def batched(self, b: Calculus, batch: Batch) -> Node:
        row, *own = axes(batch.shape)
        return b.view(batch.args[0], batch.shape, (row, *at(self.coords, tuple(own))))


@dataclass(frozen=True)
class Gather(Primitive):
    """Its first argument at the coordinates that the others hold. They are clamped."""

    kind = "gather"
    is_linear = keeps_bits = takes_complex = True

    @property
    def cost(self) -> int:
        return 18  # three loads

    @property
    def table_count(self) -> int:
        return 1

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        source, *coords = args
        fit = all(each.dtype == INT32 and broadcasts_to(each.shape, result.shape) for each in coords)
        return fit and len(coords) == len(source.shape) and source.dtype == result.dtype

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        source, *coords = args
        pairs = zip(coords, source.shape, strict=True)
        return source[tuple(np.clip(coord, 0, extent - 1) for coord, extent in pairs)]

    def cotangent(self, b: Calculus, node: Node, cotangent: Node, position: int) -> Node:
        return b.ungather(cotangent, node.args[1:], node.args[0].shape)

    def batched(self, b: Calculus, batch: Batch) -> Node:
        source, coords = batch.args[0], batch.aligned(first=1)
        are_slots = all(
            isinstance(each.op, DynamicIota) and each.shape == batch.node.shape for each in coords
        )
        if coords and are_slots:
            coords = batch.slot(coords[0], 0, 1), *(batch.slot(each, 1, 0) for each in coords)
        elif batch.has(0):
            coords = batch.numbers(len(batch.node.shape)), *coords
        return b.broadcast_to(b.gather(source, coords), batch.shape)


@dataclass(frozen=True)
class Materialize(Primitive):
    """Its argument, in a buffer."""

    reason: str  # for the reports
    kind = "stored"
    is_foldable = is_loop_local = False
    is_pointwise = is_linear = keeps_bits = takes_complex = True

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        return len(args) == 1 and same_type(args[0], result)

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        return args[0]

    def cotangent(self, b: Calculus, node: Node, cotangent: Node, position: int) -> Node:
        return cotangent


@dataclass(frozen=True)
class Join(Primitive):
    """Its arguments, along a new axis. It is always stored, by a kernel that runs over one of them."""

    axis: int
    kind = "join"
    is_foldable = is_loop_local = False
    keeps_bits = True

    @property
    def detail(self) -> str:
        return f"axis={self.axis}"

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        plane = args[0].shape
        fits = result.shape == (*plane[: self.axis], len(args), *plane[self.axis :])
        return fits and all((arg.shape, arg.dtype) == (plane, result.dtype) for arg in args)

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        return np.stack(args, self.axis).reshape(shape)

    def position(self, number: int, coords: Coords, plane: Shape, count: int) -> Index:
        """In the flat result, of an element of one of `count` planes."""
        axis = self.axis
        return flatten((*coords[:axis], Index(number), *coords[axis:]), (*plane[:axis], count, *plane[axis:]))


@dataclass(frozen=True)
class Butterflies(Join):
    """A stage of a Fourier transform, in any shape of its size.

    Its planes share most of their code. So no cut could shorten its kernel, and its tiles may be small.
    """

    stage: int = field(compare=False)  # those with the same number have the same kernel, and others don't
    kind = "butterflies"

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        fits = math.prod(result.shape) == len(args) * math.prod(args[0].shape)
        return fits and all(same_type(arg, args[0]) and arg.dtype == result.dtype for arg in args)


class Change(Primitive):
    """Its first argument with some elements changed, which can be done in that one's memory."""

    is_loop_local = False
    keeps_bits = takes_complex = True

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        return self.make_in(args[0].copy(), args[1:])

    def make_in(self, base: np.ndarray, args: Sequence[np.ndarray]) -> np.ndarray:
        """Returns `base`, which is C-contiguous."""
        raise NotImplementedError


@dataclass(frozen=True)
class Update(Change):
    """The second argument goes in a box."""

    box: tuple[range, ...]
    kind = "update"
    is_linear = True

    @property
    def cost(self) -> int:
        return 3

    @property
    def detail(self) -> str:
        return f"[{', '.join(map(_slice_text, self.box))}]"

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        base, value = args
        fits_box = value.shape == tuple(map(len, self.box))
        return same_type(base, result) and fits_box and value.dtype == base.dtype

    def make_in(self, base: np.ndarray, args: Sequence[np.ndarray]) -> np.ndarray:
        base[tuple(slice(side.start, side.stop, side.step) for side in self.box)] = args[0]
        return base

    def cotangent(self, b: Calculus, node: Node, cotangent: Node, position: int) -> Node:
        if position:
            return b.part(cotangent, self.box)
        return b.update(cotangent, self.box, b.constant(0, node.dtype))

    def batched(self, b: Calculus, batch: Batch) -> Node:
        return batch.add(Update((range(batch.size), *self.box)), batch.stacked())


class Combine(StrEnum):
    """What a scatter does with a value."""

    SET = "set"  # equal positions must carry equal values, which have no derivative
    ADD = "add"  # for int32 and int64, on a device with atomics
    MAX = "max"  # for int32. Without atomics the last one wins, so the values have to rise above the base's.
    RUN = "run"  # for fragment shaders: there is one position, and the values are whole texels from there on


@dataclass(frozen=True)
class Scatter(Change):
    """The third argument goes to the flat positions in the second. Those out of range are left out."""

    combine: Combine
    kind = "scatter"
    is_linear = True

    @property
    def cost(self) -> int:
        """A store and a load; or an atomic, for which llvmpipe writes a loop over the lanes."""
        return 500 if self.combine in (Combine.ADD, Combine.MAX) else 100

    @property
    def detail(self) -> str:
        return self.combine

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        base, offsets, values = args
        shape = () if self.combine is Combine.RUN else values.shape
        fit = (offsets.shape, offsets.dtype) == (shape, INT32)
        return fit and same_type(base, result) and values.dtype == base.dtype

    def make_in(self, base: np.ndarray, args: Sequence[np.ndarray]) -> np.ndarray:
        offsets, values = np.broadcast_arrays(*args)
        if self.combine is Combine.RUN:
            offsets = offsets + np.arange(values.size).reshape(values.shape)
        inside = (offsets >= 0) & (offsets < base.size)
        if self.combine in (Combine.SET, Combine.RUN):
            base.reshape(-1)[offsets[inside]] = values[inside]
        else:
            ufunc = np.add if self.combine is Combine.ADD else np.maximum
            ufunc.at(base.reshape(-1), offsets[inside], values[inside])
        return base

    def cotangent(self, b: Calculus, node: Node, cotangent: Node, position: int) -> Node:
        """The tracer has left out all but the last of any values for one position."""
        if position:
            return b.picked(cotangent, node.args[1])
        return b.scatter(cotangent, node.args[1], b.constant(0, node.dtype))

    def batched(self, b: Calculus, batch: Batch) -> Node:
        (base, offsets, values), size = batch.stacked(), batch.node.size
        if isinstance(batch.args[1].op, DynamicIota):
            return b.scatter(base, batch.slot(batch.args[1], 1, size), values, self.combine)
        return b.scatter(base, batch.in_own_rows(offsets, size), values, self.combine)


def _slice_text(side: range) -> str:
    ends = f"{side.start}:{side.stop}"
    return f"{ends}:{side.step}" if side.step > 1 else ends
