"""The primitives that compute new values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusegl.ir.dtypes import BOOL
from fusegl.ir.ops import Op, Snippet
from fusegl.ir.primitives.base import Primitive, Typed, same_type
from fusegl.ir.shape import Shape, broadcasts_to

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
    is_pointwise = keeps_bits = takes_complex = True

    @property
    def cost(self) -> int:
        return 1

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        return len(args) == 1 and broadcasts_to(args[0].shape, result.shape)

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        return args[0]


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
