"""Discrete Fourier transforms. Complex numbers are pairs of reals on a last axis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.composites import Composite
from fusegl.ir.composites.fourier.bluestein import fft
from fusegl.ir.composites.fourier.real import irfft, rfft
from fusegl.ir.graph import Node
from fusegl.ir.primitives.base import Typed
from fusegl.ir.shape import Shape
from fusegl.library_call import as_complex, as_pairs
from fusegl.limits import Limits

Function = Literal["fftn", "ifftn", "rfftn", "irfftn"]
Norm = Literal["backward", "ortho", "forward"]


@dataclass(frozen=True)
class Fourier(Composite):
    """One of `np.fft`'s functions, on an argument that needs neither padding nor cropping."""

    function: Function
    axes: tuple[int, ...]  # each once. A real transform keeps half of the last.
    lengths: Shape
    norm: Norm
    module: str  # that the user called, which a host call does too: SciPy's is faster for some layouts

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
