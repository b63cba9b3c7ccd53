"""Discrete Fourier transforms. Complex numbers are pairs of reals on a last axis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.composites import Composite
from fusegl.ir.composites.fourier.bluestein import fft
from fusegl.ir.composites.fourier.real import irfft, rfft
from fusegl.ir.graph import Node
from fusegl.ir.index import axes
from fusegl.ir.primitives.base import Typed
from fusegl.ir.shape import Shape
from fusegl.library_call import as_complex, as_pairs
from fusegl.limits import Limits

if TYPE_CHECKING:
    from fusegl.ir.batch import Batch
    from fusegl.ir.calculus import Calculus
Function = Literal["fftn", "ifftn", "rfftn", "irfftn"]
Norm = Literal["backward", "ortho", "forward"]

_INVERSES: dict[Function, Function] = {"fftn": "ifftn", "ifftn": "fftn", "rfftn": "irfftn", "irfftn": "rfftn"}
_SWAPPED: dict[Norm, Norm] = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


@dataclass(frozen=True)
class Fourier(Composite):
    """One of `np.fft`'s functions, on an argument that needs neither padding nor cropping."""

    function: Function
    axes: tuple[int, ...]  # each once. A real transform keeps half of the last.
    lengths: Shape
    norm: Norm
    module: str  # that the user called, which a host call does too: SciPy's is faster for some layouts
    is_linear = True

    @property
    def name(self) -> str:
        return self.function

    @property
    def detail(self) -> str:
        return f"axes={self.axes}, {self.norm!r}"

    @property
    def is_inverse(self) -> bool:
        return self.function in ("ifftn", "irfftn")

    @property
    def is_real(self) -> bool:
        return self.function in ("rfftn", "irfftn")

    def scale(self, length: int) -> float:
        """Of the transform along one axis."""
        if self.norm == "ortho":
            return 1 / math.sqrt(length)
        return 1 / length if self.is_inverse == (self.norm == "backward") else 1

    def signal(self, arg: Typed) -> Shape:
        """The shape of what is transformed forwards, or comes out of the inverse."""
        shape = list(arg.shape if self.function == "rfftn" else arg.shape[:-1])
        shape[self.axes[-1]] = self.lengths[-1]
        return tuple(shape)

    def shapes(self, shape: Shape) -> tuple[Shape, Shape]:
        """Those of the argument and of the result. `shape` gives the axes that aren't transformed."""
        signal = list(shape)
        for axis, length in zip(self.axes, self.lengths, strict=True):
            signal[axis] = length
        if not self.is_real:
            return (*signal, 2), (*signal, 2)
        spectrum = [*signal, 2]
        spectrum[self.axes[-1]] = self.lengths[-1] // 2 + 1
        return (tuple(spectrum), tuple(signal)) if self.is_inverse else (tuple(signal), tuple(spectrum))

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        (arg,) = args
        shapes = self.shapes(self.signal(arg))
        return (arg.shape, result.shape) == shapes and arg.dtype == result.dtype and arg.dtype.char in "fd"

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        values = args[0] if self.function == "rfftn" else as_complex(args[0])
        result = getattr(np.fft, self.function)(values, self.lengths, self.axes, self.norm)
        return result if self.function == "irfftn" else as_pairs(result)

    def expand(self, b: Builder, args: Sequence[Node], limits: Limits) -> Node:
        (node,) = args
        *others, last = self.axes
        length = self.lengths[-1]
        if self.function == "rfftn":
            node = rfft(b, node, last, self.scale(length), limits)
        for axis in reversed(others if self.is_real else self.axes):
            node = fft(b, node, axis, self.is_inverse, self.scale(node.shape[axis]), limits)
        if self.function == "irfftn":
            node = irfft(b, node, last, length, self.scale(length), limits)
        return node

    def cotangent(self, b: Calculus, node: Node, cotangent: Node, position: int) -> Node:
        """The inverse transform, with this one's scale."""
        (arg,) = node.args
        transpose = replace(self, function=_INVERSES[self.function], norm=_SWAPPED[self.norm])
        if self.function == "rfftn":
            cotangent = b.apply("divide", cotangent, self._counts(b, node))
        result = b.add(transpose, (cotangent,), arg.shape, arg.dtype)
        return b.apply("multiply", result, self._counts(b, arg)) if self.function == "irfftn" else result

    def _counts(self, b: Calculus, spectrum: Node) -> Node:
        """For half a spectrum, how many frequencies of the whole each one stands for."""
        shape = (spectrum.shape[self.axes[-1]],) + (1,) * (len(spectrum.shape) - 1 - self.axes[-1])
        frequency = b.value(b.index(shape, axes(shape)[0]))
        is_alone = (frequency == 0) | (2 * frequency == self.lengths[-1])
        return b.apply("where", is_alone.node, *(b.constant(count, spectrum.dtype) for count in (1, 2)))

    def batched(self, b: Calculus, batch: Batch) -> Node:
        return batch.add(replace(self, axes=tuple(axis + 1 for axis in self.axes)), batch.args)
