"""The primitives that make loops.

A loop's body is the nodes that depend on its index or its carries. So the graph has no cycles, and
what doesn't vary is outside the loop from the start.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from fusegl.ir.dtypes import INT32
from fusegl.ir.line import Line
from fusegl.ir.primitives.base import Primitive, Typed, same_type


@dataclass(frozen=True, eq=False)
class Loop:
    parent: "Loop | None"
    trips: int | None  # the most iterations that it makes; None if only the device knows
    line: Line | None
    is_rolled: bool = False  # it is a Python loop in the source
    is_tiled: bool = False  # an iteration makes several steps of a stencil, which one kernel is to compute


def depth(loop: Loop | None) -> int:
    return depth(loop.parent) + 1 if loop else 0


@dataclass(frozen=True)
class LoopIndex(Primitive):
    """The number of the loop's iteration, from 0."""

    loop: Loop
    kind = "step"
    is_generated = varies = True

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        return not args and (result.shape, result.dtype) == ((), INT32)


@dataclass(frozen=True)
class Carry(Primitive):
    """Its argument in the first iteration, and then the next value that the loop's ends give it."""

    loop: Loop
    number: int  # tells apart carries that start alike
    kind = "carry"
    is_foldable = False
    keeps_bits = varies = takes_complex = True

    @property
    def cost(self) -> int:
        return 1

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        return len(args) == 1 and same_type(args[0], result)


@dataclass(frozen=True)
class LoopEnd(Primitive):
    """A value that comes out of a loop. `Ending` names its arguments."""

    loop: Loop
    keeps_bits = takes_complex = True

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        subject, _, control, *pairs = args
        nexts_fit = all(same_type(*pair) for pair in zip(pairs[::2], pairs[1::2], strict=True))
        return nexts_fit and not control.shape and subject.dtype == result.dtype


@dataclass(frozen=True)
class Final(LoopEnd):
    """A carry after the last iteration."""

    kind = "final"

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        return super().accepts(args, result) and result.shape == args[0].shape


@dataclass(frozen=True)
class Stack(LoopEnd):
    """A value from every iteration, along a new first axis."""

    kind = "stack"

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        return super().accepts(args, result) and result.shape == (self.loop.trips, *args[0].shape)
