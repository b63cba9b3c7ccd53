"""The correlation of two vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.composites import Composite
from fusegl.ir.composites.contraction import Contraction
from fusegl.ir.dtypes import BOOL
from fusegl.ir.graph import Node
from fusegl.ir.index import axes
from fusegl.ir.primitives import Constant
from fusegl.ir.primitives.base import Typed
from fusegl.ir.shape import Shape
from fusegl.limits import Limits


@dataclass(frozen=True)
class Correlation(Composite):
    """Of a signal with taps that are no longer than it."""

    mode: str  # NumPy's
    kind = "correlation"
    takes_complex = True

    @property
    def detail(self) -> str:
        return repr(self.mode)

    def _padding(self, width: int) -> tuple[int, int]:
        if self.mode == "valid":
            return 0, 0
        return (width // 2, (width - 1) // 2) if self.mode == "same" else (width - 1, width - 1)

    def shape(self, signal: Typed, taps: Typed) -> Shape:
        (length,), (width,) = signal.shape, taps.shape
        return (length + sum(self._padding(width)) - width + 1,)

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        signal, taps = args
        return (result.shape, result.dtype) == (self.shape(*args), np.result_type(signal.dtype, taps.dtype))

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        mode: Any = self.mode
        return np.correlate(args[0], args[1].conj(), mode)  # which conjugates them back

    def expand(self, b: Builder, args: Sequence[Node], limits: Limits) -> Node:
        signal, taps = args
        width, (before, after) = taps.size, self._padding(taps.size)
        windows = _windows(b, signal, width, before, after)
        labels: tuple[int, ...] = (1,)
        # a tap beyond the signal's end must not turn the padding into NaN
        if before and not _is_finite(taps):
            inside = _windows(b, b.full(signal.shape, True, BOOL), width, before, after)
            taps, labels = b.apply("where", inside, taps, b.constant(0, taps.dtype)), (0, 1)
        dtype = np.result_type(signal.dtype, taps.dtype)
        return b.add(Contraction(((0, 1), labels), 1, dtype), (windows, taps), windows.shape[:1], dtype)


def _is_finite(taps: Node) -> bool:
    if taps.dtype.kind != "f":
        return True
    return isinstance(taps.op, Constant) and bool(np.isfinite(taps.op.values).all())


def _windows(b: Builder, signal: Node, width: int, before: int, after: int) -> Node:
    """Each run of `width` elements, once zeros are put before and after."""
    padded = b.full((before + signal.size + after,), 0, signal.dtype)
    padded = b.update(padded, [range(before, before + signal.size)], signal)
    shape = padded.size - width + 1, width
    position, tap = axes(shape)
    return b.view(padded, shape, [position + tap])
