"""The correlation of two vectors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.composites import Composite
from fusegl.ir.composites.contraction import Contraction, contract
from fusegl.ir.dtypes import BOOL
from fusegl.ir.graph import Node
from fusegl.ir.index import axes
from fusegl.ir.primitives import Constant
from fusegl.ir.primitives.base import Typed
from fusegl.ir.shape import Shape
from fusegl.limits import Limits

if TYPE_CHECKING:
    from fusegl.ir.batch import Batch
    from fusegl.ir.calculus import Calculus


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

    def tangent(self, b: Calculus, node: Node, tangents: Sequence[Node | None]) -> Node:
        return b.product_rule(node, tangents)

    def cotangent(self, b: Calculus, node: Node, cotangent: Node, position: int) -> Node:
        (signal, taps), arg = node.args, node.args[position]
        before, after = self._padding(taps.size)
        if position:
            args = _padded(b, signal, before, after), cotangent
        else:
            args = _padded(b, cotangent, taps.size - 1 - before, taps.size - 1 - after), b.flipped(taps)
        return b.fitted(b.add(Correlation("valid"), args, arg.shape, node.dtype), arg)

    def batched(self, b: Calculus, batch: Batch) -> Node:
        signal, taps = batch.stacked()
        width = taps.shape[-1]
        before, after = self._padding(width)
        terms = [(_windows(b, signal, width, before, after), "bik"), (taps, "bk")]
        if before and not _is_finite(batch.args[1]):
            inside = _windows(b, b.full(signal.shape[1:], True, BOOL), width, before, after)
            rows = b.reshape(taps, (batch.size, 1, width))
            terms[1] = b.apply("where", inside, rows, b.constant(0, taps.dtype)), "bik"
        return contract(b, terms, "bi", batch.node.dtype)


def _is_finite(taps: Node) -> bool:
    if taps.dtype.kind != "f":
        return True
    return isinstance(taps.op, Constant) and bool(np.isfinite(taps.op.values).all())


def _padded(b: Builder, signal: Node, before: int, after: int) -> Node:
    """With zeros, along the last axis."""
    *outer, length = signal.shape
    zeros = b.full((*outer, before + length + after), 0, signal.dtype)
    return b.update(zeros, [*map(range, outer), range(before, before + length)], signal)


def _windows(b: Builder, signal: Node, width: int, before: int, after: int) -> Node:
    """Each run of `width` elements, once zeros are put before and after."""
    padded = _padded(b, signal, before, after)
    shape = *padded.shape[:-1], padded.shape[-1] - width + 1, width
    *outer, position, tap = axes(shape)
    return b.view(padded, shape, [*outer, position + tap])
