"""The primitives from which values start."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fusegl.ir.dtypes import INT32
from fusegl.ir.index import Index, axes
from fusegl.ir.primitives.base import Primitive, Typed, positions, same_type
from fusegl.ir.shape import Shape

if TYPE_CHECKING:
    from fusegl.ir.batch import Batch
    from fusegl.ir.calculus import Calculus
    from fusegl.ir.graph import Node


@dataclass(frozen=True)
class Input(Primitive):
    """An array argument."""

    position: int
    kind = "input"
    is_given = varies = takes_complex = True

    @property
    def detail(self) -> str:
        return str(self.position)

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        return not args


@dataclass(frozen=True)
class CallArray(Primitive):
    """An array that Python makes from the call's floats, at each call."""

    position: int  # on the tape
    kind = "list"
    is_given = takes_complex = True

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        return not args


@dataclass(frozen=True, eq=False)
class Constant(Primitive):
    """An array that the function captured, or built on the host."""

    values: np.ndarray
    kind = "array"
    is_given = takes_complex = True

    def __eq__(self, other: object) -> bool:
        """Equal arrays are one snapshot."""
        return isinstance(other, Constant) and other.values is self.values

    def __hash__(self) -> int:
        return id(self.values)

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        return not args and same_type(self.values, result)

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        return self.values


@dataclass(frozen=True, eq=False)
class Full(Primitive):
    """The same number everywhere."""

    value: Any  # a NumPy scalar
    kind = "const"
    is_generated = True

    def __eq__(self, other: object) -> bool:
        """By the bytes, which tell 0.0 from -0.0, and take NaN for itself."""
        return isinstance(other, Full) and other.value.tobytes() == self.value.tobytes()

    def __hash__(self) -> int:
        return hash(self.value.tobytes())

    @property
    def detail(self) -> str:
        return str(self.value)

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        return not args and self.value.dtype == result.dtype

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        return self.value


class Uniform(Primitive):
    """A number that reaches the shader at run time, so that kernels which differ only in it share one."""

    kind = "scalar"
    is_generated = True

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        return not args and not result.shape


@dataclass(frozen=True)
class CallNumber(Uniform):
    """Python works it out at each call."""

    position: int  # on the tape


@dataclass(frozen=True)
class Parameter(Uniform):
    """It is the same at each call."""

    value: np.int32

    @property
    def detail(self) -> str:
        return str(self.value)

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        return self.value


@dataclass(frozen=True)
class Iota(Primitive):
    """An expression of the coordinates."""

    expression: Index
    kind = "index"
    is_generated = True

    @property
    def cost(self) -> int:
        return 2

    @property
    def indices(self) -> tuple[Index, ...]:
        return (self.expression,)

    @property
    def detail(self) -> str:
        return str(self.expression)

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        return not args and result.dtype == INT32

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        return positions(self.expression, shape)


@dataclass(frozen=True)
class DynamicIota(Primitive):
    """The same, with its int32 scalar arguments as the first coordinates. They are clamped to `extents`."""

    expression: Index
    extents: Shape
    kind = "slot"
    is_generated = is_free = True

    @property
    def indices(self) -> tuple[Index, ...]:
        return (self.expression,)

    @property
    def detail(self) -> str:
        return str(self.expression)

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        are_scalars = all((arg.shape, arg.dtype) == ((), INT32) for arg in args)
        return are_scalars and len(args) == len(self.extents) and result.dtype == INT32

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        picks = [np.clip(arg, 0, extent - 1) for arg, extent in zip(args, self.extents, strict=True)]
        return positions(self.expression, shape, *picks)

    def batched(self, b: Calculus, batch: Batch) -> Node:
        shape = batch.node.shape
        picks = [b.value(b.clamped(*pair)) for pair in zip(batch.aligned(), self.extents, strict=True)]
        own = [b.value(b.index(shape, coord)) for coord in axes(shape)]
        values = {f"i{axis}": each for axis, each in enumerate((*picks, *own))}
        result = b.value(b.integer(0)) + self.expression.substitute(values, np.minimum, np.maximum)
        return b.broadcast_to(result.node, batch.shape)
