"""The primitives that compute new values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fusegl.ir.dtypes import BOOL, INT32, real_of
from fusegl.ir.ops import Op
from fusegl.ir.primitives.base import Primitive, Typed, same_type
from fusegl.ir.shape import Shape, broadcasts_to
from fusegl.ir.snippet import Snippet

if TYPE_CHECKING:
    from fusegl.ir.calculus import Calculus
    from fusegl.ir.graph import Node

LONGEST_REDUCTION = 1 << 15  # a longer one may outrun a shader's loops


@dataclass(frozen=True)
class Apply(Primitive):
    """A function of its arguments, which broadcast."""

    function: Op
    is_pointwise = True

    @property
    def label(self) -> str:
        return self.function.name

    @property
    def cost(self) -> int:
        return self.function.cost

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        return all(broadcasts_to(arg.shape, result.shape) for arg in args[self.table_count :])

    def passes_derivative(self, position: int) -> bool:
        partials = self.function.partials
        return partials is None or (position < len(partials) and partials[position] is not None)

    def tangent(self, b: Calculus, node: Node, tangents: Sequence[Node | None]) -> Node:
        terms = [self.times_partial(b, node, each, i) for i, each in enumerate(tangents) if each]
        return b.broadcast_to(b.sum_of(terms), node.shape)

    def cotangent(self, b: Calculus, node: Node, cotangent: Node, position: int) -> Node:
        return b.summed_to(self.times_partial(b, node, cotangent, position), node.args[position].shape)

    def times_partial(self, b: Calculus, node: Node, change: Node, position: int) -> Node:
        partial = self.function.partials and self.function.partials[position]
        if not partial:
            raise b.no_derivative(node)
        return b.times(change, partial(*map(b.value, (node, *node.args))))


@dataclass(frozen=True)
class Elementwise(Apply):
    """One of the functions in `ops.py`."""

    @property
    def name(self) -> str:
        return self.function.name

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        floats = {each.dtype for each in (*args, result) if each.dtype.kind == "f"}
        has_glsl = self.function.expression(args[0].dtype) is not None
        # A condition and an exponent have dtypes of their own.
        peers = {"where": args[1:], "ldexp": args[:1]}.get(self.name, args)
        are_alike = len({each.dtype for each in peers}) == 1 and len(floats) <= 1
        return super().accepts(args, result) and has_glsl and are_alike

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        assert self.function.reference
        return self.function.reference(*args)


@dataclass(frozen=True)
class ComplexElementwise(Apply):
    """One of the functions in `complex_ops.py`."""

    kind = "complex"
    takes_complex = True

    @property
    def name(self) -> str:
        return self.function.name

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        assert self.function.reference
        return self.function.reference(*args)

    def tangent(self, b: Calculus, node: Node, tangents: Sequence[Node | None]) -> Node:
        if self.function.partials is not None:
            return super().tangent(b, node, tangents)
        changes, real = b.with_tangents(node.args, tangents), real_of(node.dtype)
        if self.name not in ("absolute", "sign"):  # the others are linear over the reals
            return b.add(self, changes, node.shape, node.dtype)
        direction = b.apply("sign", node.args[0])
        turned = b.apply("chain", changes[0], b.apply("conjugate", direction))
        if self.name == "absolute":
            return b.apply("real", turned, dtype=real)
        inverse = b.apply("reciprocal", b.apply("absolute", node.args[0], dtype=real))
        angle = b.apply("chain", b.apply("imag", turned, dtype=real), inverse)
        return b.apply("chain", b.complex(b.constant(0, real), angle), direction)

    def cotangent(self, b: Calculus, node: Node, cotangent: Node, position: int) -> Node:
        """As in JAX, the real part of its product with a tangent is the change. So nothing is conjugated."""
        real = real_of(node.dtype)
        match self.name, position:
            case "absolute" | "sign", _:
                return b.transposed_tangent(node, cotangent, position)
            case "conjugate", _:
                return b.apply("conjugate", cotangent)
            case "real", _:
                return b.complex(cotangent, b.constant(0, real))
            case "imag", _:
                return b.complex(b.constant(0, real), b.apply("negative", cotangent))
            case "complex", 0:
                return b.summed_to(b.apply("real", cotangent, dtype=real), node.args[0].shape)
            case "complex", 1:
                part = b.apply("negative", b.apply("imag", cotangent, dtype=real))
                return b.summed_to(part, node.args[1].shape)
        return super().cotangent(b, node, cotangent, position)


@dataclass(frozen=True)
class UserGLSL(Apply):
    """Only a device can run it."""

    is_foldable = False

    @property
    def snippet(self) -> Snippet:
        assert self.function.snippet
        return self.function.snippet


@dataclass(frozen=True)
class UserElementwise(UserGLSL):
    kind = "snippet"


@dataclass(frozen=True)
class UserKernel(UserGLSL):
    """Its tables come before the arguments that broadcast."""

    kind = "kernel"
    is_pointwise = False

    @property
    def table_count(self) -> int:
        return len(self.snippet.tables)


@dataclass(frozen=True)
class Cast(Primitive):
    """Its argument, broadcast, in the result's dtype."""

    kind = "cast"
    is_pointwise = is_linear = keeps_bits = takes_complex = True

    @property
    def cost(self) -> int:
        return 1

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        return len(args) == 1 and broadcasts_to(args[0].shape, result.shape)

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        return args[0]

    def cotangent(self, b: Calculus, node: Node, cotangent: Node, position: int) -> Node:
        return b.fitted(cotangent, node.args[0])


@dataclass(frozen=True)
class Bitcast(Primitive):
    """The bits of a float32 or float64 as a signed integer, or the other way round."""

    kind = "bitcast"
    is_pointwise = True

    @staticmethod
    def counterpart(dtype: np.dtype) -> np.dtype:
        return np.dtype(f"{'i' if dtype.kind == 'f' else 'f'}{dtype.itemsize}")

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        (arg,) = args
        is_possible = arg.dtype.kind in "if" and arg.dtype.itemsize >= 4
        return is_possible and (result.shape, result.dtype) == (arg.shape, self.counterpart(arg.dtype))

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        return args[0].view(self.counterpart(args[0].dtype))


@dataclass(frozen=True)
class Reduce(Primitive):
    """Its argument, combined along the last axis."""

    function: Op
    identity: Any  # a NumPy scalar
    length: int | None = None  # for a `Bounded` axis, the position of its length among the call's numbers
    kind = "reduce"
    is_loop_local = False
    takes_stacks = True

    @property
    def label(self) -> str:
        return f"reduce_{self.function.name}"

    @property
    def cost(self) -> int:
        """Of one step."""
        return self.function.cost

    @property
    def is_foldable(self) -> bool:  # type: ignore[override]
        return self.length is None

    @property
    def takes_complex(self) -> bool:  # type: ignore[override]
        return self.function.name == "add"

    @property
    def is_ordered(self) -> bool:
        """Whether it goes from left to right, and is never split: a regrouped product could overflow."""
        return self.function.name == "multiply" and self.identity.dtype.kind == "f"

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        (arg,) = args
        if self.is_ordered and arg.shape[-1] > LONGEST_REDUCTION:
            return False
        return arg.shape[:-1] == result.shape and arg.dtype == result.dtype == self.identity.dtype

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        ufunc: Any = self.function.reference
        return ufunc.reduce(args[0], axis=-1, dtype=args[0].dtype.type)

    def tangent(self, b: Calculus, node: Node, tangents: Sequence[Node | None]) -> Node:
        (change,) = b.with_tangents(node.args, tangents)
        return b.reduce("add", b.times(change, self._partials(b, node)), 0)

    def cotangent(self, b: Calculus, node: Node, cotangent: Node, position: int) -> Node:
        spread = b.times(b.reshape(cotangent, (*node.shape, 1)), self._partials(b, node))
        return b.broadcast_to(spread, node.args[0].shape)

    def _partials(self, b: Calculus, node: Node) -> Any:
        """By each element. Those that tie for an extreme share it evenly, as in JAX."""
        name, (rows,), kept = self.function.name, node.args, (*node.shape, 1)
        x, y = b.value(rows), b.value(b.reshape(node, kept))
        if name == "multiply":
            return b.value(b.products_of_others(rows))
        if name in ("maximum", "minimum", "fmax", "fmin"):
            count = b.cast(b.summed_to(b.cast((x == y).node, INT32), kept), node.dtype)
            return b.value(b.cast((x == y).node, node.dtype)) * (1 / b.value(count))  # NaN for a NaN result
        assert self.function.partials and self.function.partials[0]
        return self.function.partials[0](y, x, None)  # for the rest, the result tells enough of the others


@dataclass(frozen=True)
class Check(Primitive):
    """The call fails if its argument is true anywhere."""

    error: type[Exception]
    message: str
    kind = "check"
    is_pointwise = True
    has_values = False

    @property
    def cost(self) -> int:
        return 1

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        return len(args) == 1 and same_type(args[0], result) and result.dtype == BOOL

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        return args[0]
