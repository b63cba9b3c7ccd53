"""Complex arithmetic on two arrays of reals, and the tables that it multiplies by."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.dtypes import FLOAT32, complex_of
from fusegl.ir.graph import Node
from fusegl.ir.index import Index, axes
from fusegl.ir.shape import Shape
from fusegl.ir.value import Value
from fusegl.library_call import as_pairs


@dataclass(frozen=True)
class Pair:
    real: Value
    imag: Value

    @classmethod
    def at(cls, b: Builder, pairs: Node, shape: Shape, coords: Sequence[Index]) -> "Pair":
        """The numbers at `coords`, which are expressions over `axes(shape)`."""
        real, imag = (Value(b, b.view(pairs, shape, [*coords, Index(part)])) for part in range(2))
        return cls(real, imag)

    @classmethod
    def of(cls, b: Builder, pairs: Node) -> "Pair":
        return cls.at(b, pairs, pairs.shape[:-1], axes(pairs.shape[:-1]))

    def stacked(self) -> Node:
        return self.real.builder.stack([self.real.node, self.imag.node])

    def __add__(self, other: "Pair") -> "Pair":
        return Pair(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "Pair") -> "Pair":
        return Pair(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: "Pair | complex") -> "Pair":
        real = self.real * other.real - self.imag * other.imag
        return Pair(real, self.real * other.imag + self.imag * other.real)

    def scaled(self, factor: float) -> "Pair":
        return self if factor == 1 else Pair(self.real * factor, self.imag * factor)

    def conjugate(self) -> "Pair":
        return Pair(self.real, -self.imag)

    def turned(self) -> "Pair":
        """Times -i, a quarter of a turn in the forward transform's direction."""
        return Pair(self.imag, -self.real)

    def swapped(self) -> "Pair":
        """Done before and after a forward transform, this makes it the inverse one."""
        return Pair(self.imag, self.real)


def roots(powers: Any, order: int, dtype: np.dtype) -> np.ndarray:
    """exp(-2πi * powers / order), more precisely than `dtype` where the host can."""
    wide: Any = np.float64 if dtype == FLOAT32 else np.longdouble
    # Whole quarters of a turn are taken out in integers, so that those roots are exact.
    quarters, rest = np.divmod(8 * np.asarray(powers, np.int64) + order, 2 * order)
    angles = (rest - order) * (np.arctan(wide(1)) / order)
    return np.exp(-1j * angles) * np.array([1, -1j, -1, 1j])[quarters % 4]


def table(b: Builder, values: np.ndarray, dtype: np.dtype) -> Node:
    """Complex constants, as pairs."""
    return b.constant(as_pairs(values.astype(complex_of(dtype))), dtype)


def along(b: Builder, values: np.ndarray, like: Value, axis: int) -> Pair:
    """A complex constant for each position on an axis."""
    shape = like.node.shape
    return Pair.at(b, table(b, values, like.dtype), shape, [axes(shape)[axis]])


def replaced(items: Sequence[Any], axis: int, *new: Any) -> tuple[Any, ...]:
    """A shape, coordinates or a box, with others in place of one axis."""
    return (*items[:axis], *new, *items[axis + 1 :])


def resized(b: Builder, node: Node, axis: int, length: int) -> Node:
    """Cropped, or padded with zeros."""
    box = [range(extent) for extent in node.shape]
    if length <= node.shape[axis]:
        return b.part(node, replaced(box, axis, range(length)))
    return b.update(b.full(replaced(node.shape, axis, length), 0, node.dtype), box, node)
