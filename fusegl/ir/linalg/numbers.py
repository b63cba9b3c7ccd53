"""The real and complex scalars that the algorithms compute with."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.dtypes import BOOL, INT32
from fusegl.ir.graph import Ending
from fusegl.ir.primitives import Loop
from fusegl.ir.unrolled import Precision
from fusegl.ir.value import Value

Number = Any  # a `Value` or a `Complex`
Matrix = list[list[Number]]


@dataclass(frozen=True)
class Complex:
    """Its operators take another one. `scaled` takes a real."""

    real: Value
    imag: Value

    def __add__(self, other: "Complex") -> "Complex":
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "Complex") -> "Complex":
        return Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: "Complex") -> "Complex":
        return Complex(
            self.real * other.real - self.imag * other.imag, self.real * other.imag + self.imag * other.real
        )

    def __truediv__(self, other: "Complex") -> "Complex":
        return self * reciprocal(other)


def parts(x: Number) -> list[Any]:
    return [x.real, x.imag] if isinstance(x, Complex) else [x]


def from_parts(values: list[Any]) -> Number:
    return Complex(*values) if len(values) == 2 else values[0]


def real(x: Number) -> Any:
    return parts(x)[0]


def conjugate(x: Number) -> Number:
    return Complex(x.real, -x.imag) if isinstance(x, Complex) else x


def scaled(x: Number, factor: Any) -> Number:
    return from_parts([each * factor for each in parts(x)])


def size(x: Number) -> Any:
    """Its absolute value, to within a factor of the root of 2. LAPACK picks pivots by the same."""
    return abs(x.real) + abs(x.imag) if isinstance(x, Complex) else abs(x)


def squared(x: Number) -> Any:
    """Its absolute value, squared."""
    return x.real * x.real + x.imag * x.imag if isinstance(x, Complex) else x * x


def reciprocal(x: Number) -> Number:
    if not isinstance(x, Complex):
        return 1 / x
    shrink = 1 / size(x)  # so that the squares stay in range
    unit = scaled(x, shrink)
    return scaled(conjugate(unit), shrink / squared(unit))


def where(condition: Any, x: Number, y: Number) -> Number:
    return from_parts([np.where(condition, a, b) for a, b in zip(parts(x), parts(y), strict=True)])


def exponent_of(x: Value) -> Any:
    """As `np.frexp` gives it."""
    return Value(x.builder, x.builder.apply("frexp_exponent", x.node, dtype=INT32))


def ldexp(x: Value, exponent: Value) -> Any:
    return Value(x.builder, x.builder.apply("ldexp", x.node, exponent.node, dtype=x.dtype))


class Field:
    """The numbers of one algorithm: how they are made, and how far they can be trusted."""

    def __init__(self, b: Builder, precision: Precision, stored: np.dtype, is_complex: bool) -> None:
        self._b, self._is_complex, self.flushes = b, is_complex, precision.flushes
        self.limits = np.finfo(precision.dtype)
        self.result_limits = np.finfo(min(precision.dtype, stored))
        self.least = float(self.result_limits.tiny / self.result_limits.eps)  # beside which subnormals vanish

    def constant(self, number: Any, dtype: np.dtype | None = None) -> Any:
        return Value(self._b, self._b.constant(number, dtype or self.limits.dtype))

    def number(self, x: Value) -> Number:
        """A real one, as one of this field."""
        return Complex(x, self.constant(0)) if self._is_complex else x

    def is_in_range(self, magnitude: Any) -> Any:
        """Whether it is so far from overflow and underflow that its reciprocal is too. NaN isn't."""
        return (magnitude > self.least) & (magnitude < 1 / self.least)

    def repeat(
        self, step: Callable[[list[Any]], tuple[list[Any], Any]], first: list[Any], most: int
    ) -> tuple[list[Any], Any]:
        """Until a step says that it is done, or `most` times. Gives the values, and whether it is done."""
        b, loop = self._b, Loop(None, most, None)
        index = b.loop_index(loop)
        starts = [self.constant(True, BOOL), self.constant(False, BOOL), self.constant(1, INT32), *first]
        carries = [b.carry(loop, number, each.node) for number, each in enumerate(starts)]
        _, _, count, *values = (Value(b, each) for each in carries)
        values, is_done = step(values)
        following = [~is_done & (count < most), is_done, count + 1, *values]
        nexts = {carry: each.node for carry, each in zip(carries, following, strict=True)}
        finals = [Value(b, b.final(loop, Ending(carry, index, carries[0], nexts))) for carry in carries]
        return finals[3:], finals[1]


class Pivots:
    """Judges an elimination's pivots, in their order."""

    _NOISE = 256  # in units of rounding

    def __init__(self, field: Field) -> None:
        self._field, self._least = field, field.constant(1)

    def stands_out(self, pivot: Any, term: Any) -> Any:
        """Whether its size is more than the rounding errors of terms that large.

        The worst cancellation in an earlier pivot has magnified those errors.
        """
        share = pivot / term
        is_clear = share * self._least > self._NOISE * float(self._field.limits.eps)
        self._least = np.where((share < self._least) & (share > 0), share, self._least)
        return is_clear & self._field.is_in_range(pivot)
