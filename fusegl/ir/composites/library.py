"""A function that only the host has."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fusegl.artifact import Layout, Routine
from fusegl.ir.builder import Builder
from fusegl.ir.composites import Composite
from fusegl.ir.graph import Node
from fusegl.ir.primitives import HostCall
from fusegl.ir.primitives.base import Typed
from fusegl.ir.shape import Shape
from fusegl.ir.spec import Spec
from fusegl.library_call import LibraryCall
from fusegl.limits import Limits


@dataclass(frozen=True)
class LibraryFunction(Composite):
    """It is a host call on every device."""

    call: LibraryCall = field(compare=False)
    key: Hashable  # of the call, in which 1 and 1.0 differ
    result: Spec
    nanoseconds: float = field(compare=False)  # as estimated
    reason: str = field(compare=False)
    is_foldable = is_loop_local = False

    @property
    def name(self) -> str:
        return self.call.function.rpartition(".")[2]

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        return Spec(result.shape, result.dtype) == self.result

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        out = np.empty(shape, self.result.dtype)
        self.call.fill(out, args)
        return out

    def expand(self, b: Builder, args: Sequence[Node], limits: Limits) -> Node:
        layouts = (*map(_in_c_order, args), _in_c_order(self.result))
        op = HostCall(Routine("library", (self.call,)), layouts, self.nanoseconds, self.reason, self.key)
        return b.add(op, tuple(args), self.result.shape, self.result.dtype)


def _in_c_order(array: Typed) -> Layout:
    strides, step = [], array.dtype.itemsize
    for extent in reversed(array.shape):
        strides.append(step)
        step *= extent
    return Layout(array.shape, tuple(reversed(strides)), 0, ())
