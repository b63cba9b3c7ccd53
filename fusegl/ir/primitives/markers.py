"""The primitives that only `transforms/` looks at. Each is its first argument, and no plan has one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fusegl.ir.primitives.base import Primitive, Typed, same_type
from fusegl.ir.shape import Shape

if TYPE_CHECKING:
    from fusegl.ir.calculus import Calculus
    from fusegl.ir.graph import Node


class _Marker(Primitive):
    is_marker = is_pointwise = is_linear = takes_stacks = takes_complex = True

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        return all(same_type(arg, result) for arg in args)

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        return args[0]

    def cotangent(self, b: Calculus, node: Node, cotangent: Node, position: int) -> Node:
        return cotangent


@dataclass(frozen=True)
class Variable(_Marker):
    """What a derivative is taken by. It varies, so that the host takes nothing from it for a constant."""

    kind = "variable"
    varies = True


@dataclass(frozen=True)
class Mapped(_Marker):
    """It stands for each row of a batch, and so has no values of its own."""

    kind = "mapped"
    varies = True


@dataclass(frozen=True)
class Surrogate(_Marker):
    """It has the derivatives of its second argument: the same function, written with those in mind."""

    kind = "surrogate"

    def passes_derivative(self, position: int) -> bool:
        return position == 1

    def tangent(self, b: Calculus, node: Node, tangents: Sequence[Node | None]) -> Node:
        return b.with_tangents(node.args, tangents)[1]


@dataclass(frozen=True)
class Opaque(_Marker):
    """Code that we can't see into has computed it from the other arguments. So it has no derivative."""

    function: str
    advice: str = ""  # in place of the usual one
    kind = "opaque"
    is_pointwise = is_linear = takes_stacks = False

    @property
    def label(self) -> str:
        return self.function

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        return same_type(args[0], result)

    def cotangent(self, b: Calculus, node: Node, cotangent: Node, position: int) -> Node:
        raise b.no_derivative(node)
