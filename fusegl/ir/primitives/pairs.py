"""The primitives between complex numbers and pairs of reals. `passes/complex/` leaves none of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fusegl.ir.dtypes import real_of
from fusegl.ir.primitives.base import Primitive, Typed
from fusegl.ir.shape import Shape
from fusegl.library_call import as_complex, as_pairs

if TYPE_CHECKING:
    from fusegl.ir.calculus import Calculus
    from fusegl.ir.graph import Node


def _are_pairs_of(pairs: Typed, numbers: Typed) -> bool:
    fits = (pairs.shape, pairs.dtype) == ((*numbers.shape, 2), real_of(numbers.dtype))
    return fits and numbers.dtype.kind == "c"


@dataclass(frozen=True)
class AsPairs(Primitive):
    """The same memory as reals, with each number's two parts on a new last axis."""

    kind = "as_pairs"
    is_free = is_linear = takes_stacks = takes_complex = True

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        return _are_pairs_of(result, args[0])

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        return as_pairs(args[0])

    def cotangent(self, b: Calculus, node: Node, cotangent: Node, position: int) -> Node:
        return b.apply("conjugate", b.as_complex(cotangent))


@dataclass(frozen=True)
class AsComplex(Primitive):
    """The reverse."""

    kind = "as_complex"
    is_free = is_linear = takes_stacks = takes_complex = True

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        return _are_pairs_of(args[0], result)

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        return as_complex(args[0])

    def cotangent(self, b: Calculus, node: Node, cotangent: Node, position: int) -> Node:
        return b.as_pairs(b.apply("conjugate", cotangent))
