"""Puts an algorithm between the plain numbers that `Unrolled` reads and writes."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.graph import Graph
from fusegl.ir.linalg import hermitian, lu
from fusegl.ir.linalg.numbers import Field, Matrix, Number, from_parts, parts, where
from fusegl.ir.primitives import Input
from fusegl.ir.shape import Shape
from fusegl.ir.unrolled import Precision
from fusegl.ir.value import Value

FINE, FAILED, DOUBTFUL = 0, 1, 2  # a status. Only LAPACK fails, and only a shader doubts.


@dataclass(frozen=True)
class Problem:
    """What one of `np.linalg`'s functions does to one matrix. Its last result is its status."""

    name: str
    size: int
    dtype: np.dtype  # of a real number, or of a complex one's parts
    is_complex: bool
    columns: int = 0  # on the right-hand side
    upper: bool = False  # is the triangle that counts

    @property
    def options(self) -> dict[str, Any]:
        """As NumPy takes them."""
        if not self.upper:
            return {}
        return {"upper": True} if self.name == "cholesky" else {"UPLO": "U"}

    @property
    def results(self) -> list[tuple[Shape, bool]]:
        """All but the status: each one's shape, and whether it is complex."""
        n, is_complex = self.size, self.is_complex
        results: dict[str, list[tuple[Shape, bool]]] = {
            "solve": [((n, self.columns), is_complex)],
            "inv": [((n, n), is_complex)],
            "det": [((), is_complex)],
            "slogdet": [((), is_complex), ((), False)],
            "cholesky": [((n, n), is_complex)],
            "eigvalsh": [((n,), False)],
        }
        return results[self.name]

    @property
    def shapes(self) -> list[Shape]:
        """The same as reals."""
        return [(*shape, 2) if is_complex else shape for shape, is_complex in self.results]

    @property
    def widths(self) -> tuple[int, ...]:
        return (*map(math.prod, self.shapes), 1)

    def graph(self, precision: Precision) -> Graph:
        return _graph(self, precision)


@lru_cache(maxsize=32)
def _graph(problem: Problem, precision: Precision) -> Graph:
    b, positions, n = Builder(), count(), problem.size

    def number() -> Number:
        nodes = [
            b.add(Input(next(positions)), (), (), precision.dtype) for _ in range(1 + problem.is_complex)
        ]
        return from_parts([Value(b, node) for node in nodes])

    field = Field(b, precision, problem.dtype, problem.is_complex)
    a = [[number() for _ in range(n)] for _ in range(n)]
    right = [[number() for _ in range(problem.columns)] for _ in range(n)]
    *results, is_sure = _solved(problem, field, a, right)
    status = where(is_sure, field.constant(FINE), field.constant(DOUBTFUL))
    b.graph.outputs = [each.node for each in _reals([results, status])]
    return b.graph


def _solved(problem: Problem, field: Field, a: Matrix, right: Matrix) -> tuple[Any, ...]:
    """The transpose of a Hermitian matrix has the same eigenvalues, and the transposed factor."""
    if problem.upper:
        a = _transposed(a)
    match problem.name:
        case "solve":
            return lu.solve(field, a, right)
        case "inv":
            return lu.inverse(field, a)
        case "det":
            return lu.determinant(field, a)
        case "slogdet":
            return lu.log_determinant(field, a)
        case "eigvalsh":
            return hermitian.eigenvalues(field, a)
    factor, is_sure = hermitian.cholesky(field, a)
    return _transposed(factor) if problem.upper else factor, is_sure


def _transposed(a: Matrix) -> Matrix:
    return [list(column) for column in zip(*a, strict=True)]


def _reals(nested: Any) -> list[Value]:
    return [each for item in nested for each in _reals(item)] if isinstance(nested, list) else parts(nested)
