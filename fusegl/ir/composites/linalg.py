"""The functions of `np.linalg` that shaders compute for stacks of small matrices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.composites import Composite
from fusegl.ir.composites.library import LibraryFunction
from fusegl.ir.graph import Node
from fusegl.ir.index import Index, axes, flatten
from fusegl.ir.linalg.problem import FAILED, FINE, Problem
from fusegl.ir.primitives.base import Typed
from fusegl.ir.shape import Shape, broadcast_shape
from fusegl.ir.spec import Spec
from fusegl.ir.unrolled import Unrolled
from fusegl.library_call import LibraryCall, Operand, as_complex, as_pairs
from fusegl.limits import TEXEL, Limits

LARGEST = 8  # matrix, and number of right-hand sides that share an invocation


@dataclass(frozen=True)
class LinearAlgebra(Composite):
    """One result of a problem, for each matrix of a stack. The stacks of `solve` broadcast."""

    problem: Problem
    result: int
    is_loop_local = False

    @property
    def name(self) -> str:
        return self.problem.name

    @property
    def detail(self) -> str:
        if self.problem.name == "slogdet":
            return ("sign", "logabsdet")[self.result]
        return "upper" if self.problem.upper else ""

    def operands(self, args: Sequence[Any]) -> Sequence[Any]:
        return args

    def stack(self, args: Sequence[Typed]) -> Shape:
        core = 2 + self.problem.is_complex
        return broadcast_shape(*(arg.shape[:-core] for arg in self.operands(args)))

    def rows(self, args: Sequence[Typed]) -> Shape:
        """What the invocations share out. Each of very many right-hand sides has one to itself."""
        columns = self.problem.columns
        return (*self.stack(args), columns) if columns > LARGEST else self.stack(args)

    @property
    def algorithm(self) -> Problem:
        """What one invocation does."""
        return replace(self.problem, columns=1) if self.problem.columns > LARGEST else self.problem

    def shape(self, args: Sequence[Typed]) -> Shape:
        return (*self.stack(args), *self.problem.shapes[self.result])

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        return result.shape == self.shape(args) and all(arg.dtype == result.dtype for arg in args)

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        """All NaN if it fails."""
        try:
            results = self._lapack(args)
        except np.linalg.LinAlgError:
            return np.nan
        own = results[self.result] if isinstance(results, tuple) else results
        return as_pairs(own) if np.iscomplexobj(own) else own

    def _lapack(self, operands: Sequence[np.ndarray]) -> Any:
        arrays = map(as_complex, operands) if self.problem.is_complex else operands
        return getattr(np.linalg, self.problem.name)(*arrays, **self.problem.options)

    def expand(self, b: Builder, args: Sequence[Node], limits: Limits) -> Node:
        operands, rows, core = self.operands(args), self.rows(args), 2 + self.problem.is_complex
        if self.algorithm == self.problem:
            return self._unrolled(b, operands, rows, limits)
        a, right = operands  # the columns become the last axis of the stack
        a, right = _with_axis(b, a, len(a.shape) - core), _swapped(b, right, len(right.shape) - core)
        right = _with_axis(b, right, len(right.shape) - core + 2)
        columns = self._unrolled(b, (a, right), rows, limits)
        if isinstance(self, Status):
            return columns
        size, _, *pair = self.problem.shapes[0]
        return _swapped(b, b.reshape(columns, (*rows, size, *pair)), len(rows) - 1)

    def _unrolled(self, b: Builder, operands: Sequence[Node], rows: Shape, limits: Limits) -> Node:
        algorithm, core, rank = self.algorithm, 2 + self.problem.is_complex, len(rows)
        args = tuple(b.broadcast_to(each, (*rows, *each.shape[-core:])) for each in operands)
        op, own = Unrolled(algorithm, rank, self.result), [*algorithm.shapes, ()][self.result]
        if not limits.fragment:
            return b.add(op, args, (*rows, *own), algorithm.dtype)
        lanes = TEXEL // algorithm.dtype.itemsize
        width = -(-sum(algorithm.widths) // lanes) * lanes
        packed = b.add(replace(op, result=None), args, (*rows, width), algorithm.dtype)
        coords = axes((*rows, *own))
        return b.view(packed, (*rows, *own), [*coords[:rank], flatten(coords[rank:], own) + op.outputs.start])

    def on_host(self, b: Builder, args: Sequence[Node], nanoseconds: float, reason: str) -> Node:
        """The same from LAPACK. The results of one problem ask for the same call, and so share it."""
        problem, operands, stacked = self.problem, self.operands(args), math.prod(self.stack(args))
        given = tuple(Operand(position, problem.is_complex) for position in range(len(operands)))
        call = LibraryCall(f"numpy.linalg.{problem.name}", given, tuple(self.problem.options.items()), True)
        packing = Spec((stacked * sum(problem.widths[:-1]) + 1,), problem.dtype)
        op = LibraryFunction(call, problem, packing, nanoseconds, reason)
        packed, shape = b.add(op, tuple(operands), packing.shape, packing.dtype), self.shape(args)
        position = Index() if isinstance(self, Status) else flatten(axes(shape), shape)
        return b.view(packed, shape, [position + stacked * sum(problem.widths[: self.result])])


@dataclass(frozen=True)
class Status(LinearAlgebra):
    """A problem's last result. Its first is one more argument, which spares the host a second call."""

    @property
    def detail(self) -> str:
        return "status"

    def operands(self, args: Sequence[Any]) -> Sequence[Any]:
        return args[:-1]

    def shape(self, args: Sequence[Typed]) -> Shape:
        return self.rows(args)

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        try:
            if np.isnan(args[-1].flat[0]):
                self._lapack(self.operands(args))
        except np.linalg.LinAlgError:
            return FAILED
        return FINE


def _swapped(b: Builder, node: Node, axis: int) -> Node:
    """With this axis and the next the other way round."""
    return b.transpose(node, [*range(axis), axis + 1, axis, *range(axis + 2, len(node.shape))])


def _with_axis(b: Builder, node: Node, axis: int) -> Node:
    return b.reshape(node, (*node.shape[:axis], 1, *node.shape[axis:]))
