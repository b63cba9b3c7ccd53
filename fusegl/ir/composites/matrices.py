"""Lets the derivatives of `np.linalg` be written as formulas over stacks of matrices."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fusegl.ir.composites.contraction import contract
from fusegl.ir.dtypes import real_of
from fusegl.ir.graph import Node
from fusegl.ir.index import axes

if TYPE_CHECKING:
    from fusegl.ir.calculus import Calculus

# From the name of a function, its operands and its options, to its results. Nothing checks them.
Solver = Callable[["Calculus", str, list[Node], dict[str, Any]], list[Node]]


@dataclass(frozen=True)
class Matrix:
    """A stack of them. A vector is one row, and a number has one entry. In `*`, 0 beats NaN and infinity."""

    b: Calculus
    solver: Solver
    node: Node

    def of(self, node: Node, rank: int = 2) -> Matrix:
        """Another stack: of numbers, vectors or matrices."""
        split = len(node.shape) - rank
        shape = (*node.shape[:split], *[1] * (2 - rank), *node.shape[split:])
        return replace(self, node=self.b.reshape(node, shape))

    def call(self, name: str, *others: Matrix, **options: Any) -> list[Matrix]:
        operands = [self.node, *(self.b.cast(each.node, self.node.dtype) for each in others)]
        return [self.result(each) for each in self.solver(self.b, name, operands, options)]

    def result(self, node: Node) -> Matrix:
        """What a function gives for each of these. Only `solve` may have more axes in its stack."""
        return self.of(node, min(len(node.shape) - len(self.node.shape) + 2, 2))

    @property
    def rows(self) -> int:
        return self.node.shape[-2]

    @property
    def columns(self) -> int:
        return self.node.shape[-1]

    @property
    def is_complex(self) -> bool:
        return self.node.dtype.kind == "c"

    def __getitem__(self, spans: tuple[slice, slice]) -> Matrix:
        box = [*map(range, self.node.shape[:-2]), range(self.rows)[spans[0]], range(self.columns)[spans[1]]]
        return self.of(self.b.part(self.node, box))

    def beside(self, other: Matrix) -> Matrix:
        outer, width = self.node.shape[:-1], self.columns + other.columns
        whole = self.b.full((*outer, width), 0, self.node.dtype)
        whole = self.b.update(whole, [*map(range, outer), range(self.columns)], self.node)
        return self.of(self.b.update(whole, [*map(range, outer), range(self.columns, width)], other.node))

    @property
    def T(self) -> Matrix:
        *stack, rows, columns = range(len(self.node.shape))
        return self.of(self.b.transpose(self.node, [*stack, columns, rows]))

    @property
    def H(self) -> Matrix:
        return self.conjugate.T

    @property
    def conjugate(self) -> Matrix:
        return self.of(self.b.apply("conjugate", self.node)) if self.is_complex else self

    @property
    def real(self) -> Matrix:
        if not self.is_complex:
            return self
        return self.of(self.b.apply("real", self.node, dtype=real_of(self.node.dtype)))

    @property
    def imaginary(self) -> Matrix:
        """With its factor of i."""
        return self - self.real

    @property
    def diagonal(self) -> Matrix:
        shape = (*self.node.shape[:-2], 1, self.columns)
        *stack, _, position = axes(shape)
        return self.of(self.b.view(self.node, shape, [*stack, position, position]))

    def sum(self, *over: int) -> Matrix:
        """Over the axis -2, -1 or both, which keep a length of 1."""
        shape = list(self.node.shape)
        for axis in over:
            shape[axis] = 1
        return self.of(self.b.summed_to(self.node, tuple(shape)))

    def entries(self, comparison: str) -> Matrix:
        """Whether each entry's row and column compare so."""
        shape = self.rows, self.columns
        row, column = (self.b.index(shape, coord) for coord in axes(shape))
        return self.of(self.b.compare(comparison, row, column))

    def only(self, comparison: str) -> Matrix:
        """With 0 for the other entries."""
        return self.where(self.entries(comparison), 0)

    def where(self, condition: Matrix, other: Matrix | float) -> Matrix:
        return self.of(self.b.apply("where", condition.node, *self._promoted(other)))

    def compared(self, name: str, other: Matrix | float) -> Matrix:
        return self.of(self.b.compare(name, *self._promoted(other)))

    def filled(self, number: float) -> Matrix:
        return self.of(self.b.full(self.node.shape, number, self.node.dtype))

    def rolled(self, up: int, left: int) -> Matrix:
        *stack, row, column = axes(self.node.shape)
        coords = [*stack, (row + up) % self.rows, (column + left) % self.columns]
        return self.of(self.b.view(self.node, self.node.shape, coords))

    def __add__(self, other: Matrix | float) -> Matrix:
        return self.of(self.b.apply("add", *self._promoted(other)))

    def __sub__(self, other: Matrix | float) -> Matrix:
        return self.of(self.b.apply("subtract", *self._promoted(other)))

    def __abs__(self) -> Matrix:
        return self.of(self.b.apply("absolute", self.node, dtype=real_of(self.node.dtype)))

    def __neg__(self) -> Matrix:
        return self.of(self.b.apply("negative", self.node))

    def __mul__(self, other: Matrix | float) -> Matrix:
        return self.of(self.b.apply("chain", *self._promoted(other)))

    def __truediv__(self, other: Matrix) -> Matrix:
        return self * self.of(self.b.apply("divide", other.filled(1).node, other.node))

    def __matmul__(self, other: Matrix) -> Matrix:
        left, right = self._promoted(other)
        stacks = [range(2 - len(each.shape), 0) for each in (left, right)]
        terms = [(left, [*stacks[0], "i", "k"]), (right, [*stacks[1], "k", "j"])]
        return self.of(contract(self.b, terms, [*max(stacks, key=len), "i", "j"], left.dtype))

    def _promoted(self, other: Matrix | float) -> tuple[Node, Node]:
        if not isinstance(other, Matrix):
            return self.node, self.b.constant(other, self.node.dtype)
        dtype = np.promote_types(self.node.dtype, other.node.dtype)
        return self.b.cast(self.node, dtype), self.b.cast(other.node, dtype)
