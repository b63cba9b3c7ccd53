"""The functions of `np.linalg` that shaders compute for stacks of small matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.composites import Composite
from fusegl.ir.composites.library import LibraryFunction, by_lapack
from fusegl.ir.composites.matrices import Matrix
from fusegl.ir.composites.matrix_tangents import solve_cotangent, tangents_of
from fusegl.ir.dtypes import real_of
from fusegl.ir.graph import Node
from fusegl.ir.index import Index, axes, flatten
from fusegl.ir.linalg.problem import FAILED, FINE, Problem
from fusegl.ir.primitives.base import Typed
from fusegl.ir.shape import Shape, broadcast_shape
from fusegl.ir.spec import Spec
from fusegl.ir.unrolled import Unrolled
from fusegl.library_call import LibraryCall, Operand, as_complex, as_pairs
from fusegl.limits import TEXEL, Limits

if TYPE_CHECKING:
    from fusegl.ir.batch import Batch
    from fusegl.ir.calculus import Calculus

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

    def tangent(self, b: Calculus, node: Node, tangents: Sequence[Node | None]) -> Node:
        problem = self.problem
        changes = [self._numbers(b, each) if each else None for each in tangents]
        results = solved(b, problem, node.args)
        found = tangents_of(problem.name, self._matrix(b, node), changes, results, problem.options)
        change = found[self.result]
        return b.as_pairs(change) if change.dtype.kind == "c" else change

    def cotangent(self, b: Calculus, node: Node, cotangent: Node, position: int) -> Node:
        if not position:
            return b.transposed_tangent(node, cotangent, position)
        a, own = self._matrix(b, node), self._numbers(b, cotangent)
        return solve_cotangent(a, own, node.args[1], self.problem.is_complex)

    def _numbers(self, b: Builder, reals: Node) -> Node:
        return b.as_complex(reals) if self.problem.is_complex else reals

    def _matrix(self, b: Calculus, node: Node) -> Matrix:
        return Matrix(b, _in_shaders, self._numbers(b, node.args[0]))

    def batched(self, b: Calculus, batch: Batch) -> Node:
        rank, args = max(len(arg.shape) for arg in self.operands(batch.node.args)), list(batch.args)
        for position, own in enumerate(self.operands(batch.node.args)):
            if batch.has(position):
                ones = (1,) * (rank - len(own.shape))
                args[position] = b.reshape(args[position], (batch.size, *ones, *own.shape))
        return batch.add(self, tuple(args))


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

    def passes_derivative(self, position: int) -> bool:
        return False


def solved(b: Builder, problem: Problem, args: tuple[Node, ...]) -> list[Node]:
    """All its results but the status. The arguments are reals."""
    results = []
    for position, (_, is_pairs) in enumerate(problem.results):
        op = LinearAlgebra(problem, position)
        node = b.add(op, args, op.shape(args), problem.dtype)
        results.append(b.as_complex(node) if is_pairs else node)
    return results


def _in_shaders(b: Calculus, name: str, operands: list[Node], options: dict[str, Any]) -> list[Node]:
    """A call that a derivative needs. The function's own status has judged the matrix."""
    if name not in ("solve", "inv", "slogdet"):
        return by_lapack(b, name, operands, options)
    a, columns = operands[0], operands[1].shape[-1] if name == "solve" else 0
    problem = Problem(name, a.shape[-1], real_of(a.dtype), a.dtype.kind == "c", columns)
    return solved(b, problem, tuple(b.as_pairs(each) if problem.is_complex else each for each in operands))


def _swapped(b: Builder, node: Node, axis: int) -> Node:
    """With this axis and the next the other way round."""
    return b.transpose(node, [*range(axis), axis + 1, axis, *range(axis + 2, len(node.shape))])


def _with_axis(b: Builder, node: Node, axis: int) -> Node:
    return b.reshape(node, (*node.shape[:axis], 1, *node.shape[axis:]))
