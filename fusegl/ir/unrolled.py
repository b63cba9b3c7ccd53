"""A primitive for an algorithm on a few numbers, which an invocation runs with all of them in registers."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from fusegl.ir.dtypes import FLOAT64
from fusegl.ir.graph import Graph, Node
from fusegl.ir.index import Coords, Index
from fusegl.ir.interpreter import Interpreter
from fusegl.ir.primitives import Loop, LoopIndex
from fusegl.ir.primitives.base import Typed
from fusegl.ir.primitives.rowwise import Rowwise
from fusegl.ir.shape import Shape


class Precision(NamedTuple):
    """The arithmetic that a shader has. It is float64 wherever that is fast, whatever the arrays hold."""

    dtype: np.dtype
    flushes: bool = False  # it may take a subnormal number for zero


class Algorithm(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def widths(self) -> tuple[int, ...]:
        """How many numbers each of its results has."""

    def graph(self, precision: Precision) -> Graph:
        """Of scalars. It takes the numbers of one operand after the other, and gives the results' so too."""


@dataclass(frozen=True)
class Unrolled(Rowwise):
    """One result of an algorithm, for each position on the first `rank` axes, which its arguments share.

    The nodes that differ only in `result` have one kernel, which runs the algorithm once.
    """

    algorithm: Algorithm
    rank: int
    result: int | None  # None for all of them, in rows of whole texels: a pixel can write nothing else
    kind = "unrolled"

    @property
    def name(self) -> str:
        return self.algorithm.name

    @property
    def detail(self) -> str:
        return "" if self.result is None else f"result={self.result}"

    @property
    def table_count(self) -> int:
        return 2

    @property
    def cost(self) -> int:
        """Its share of a row's."""
        return instructions(self.algorithm) // len(self.algorithm.widths)

    @property
    def iterations(self) -> int:
        """The most that its loops make."""
        nodes = self.algorithm.graph(Precision(FLOAT64)).nodes
        return sum(node.op.loop.trips or 0 for node in nodes if isinstance(node.op, LoopIndex))

    @property
    def outputs(self) -> range:
        """The positions of its numbers among the algorithm's."""
        widths = self.algorithm.widths
        if self.result is None:
            return range(sum(widths))
        return range(sum(widths[: self.result]), sum(widths[: self.result + 1]))

    def row(self, node: Node, coords: Coords) -> Iterator[Coords]:
        """The elements of this node, or of an argument, that belong to one run of the algorithm."""
        for position in np.ndindex(node.shape[self.rank :]):
            yield (*coords[: self.rank], *map(Index, position))

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        rows, width = result.shape[: self.rank], math.prod(result.shape[self.rank :])
        has_room = width >= len(self.outputs) if self.result is None else width == len(self.outputs)
        return has_room and all((arg.shape[: self.rank], arg.dtype) == (rows, result.dtype) for arg in args)

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        graph, rows = self.algorithm.graph(Precision(FLOAT64)), math.prod(shape[: self.rank])
        interpreter = Interpreter(graph, lambda node, _: NotImplemented)
        results = np.zeros((rows, math.prod(shape[self.rank :])))
        for row, numbers in zip(results, np.hstack([arg.reshape(rows, -1) for arg in args]), strict=True):
            row[: len(self.outputs)] = np.take(interpreter.run(numbers, []), self.outputs)
        return results.reshape(shape)


def instructions(algorithm: Algorithm) -> int:
    """Of one run, as `Primitive.cost` counts them. Those in float64 count twice."""
    nodes = algorithm.graph(Precision(FLOAT64)).nodes
    return 2 * sum(node.op.cost * _usual_iterations(node.loop) for node in nodes)


def _usual_iterations(loop: Loop | None) -> int:
    """A loop ends when it has converged, which is long before the most that it may make."""
    return (loop.trips or 0) // 6 if loop else 1


def statements(algorithm: Algorithm) -> int:
    """In its shader."""
    return sum(bool(node.args) for node in algorithm.graph(Precision(FLOAT64)).nodes)
