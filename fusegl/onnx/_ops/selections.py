"""Operators whose shapes depend on their data. NumPy finds the positions, and the device reads at them."""

from typing import Any

import numpy as np

from fusegl.onnx._ops.shapes import axis_of
from fusegl.onnx._ops.slices import along
from fusegl.onnx._registry import operator, values


def _flat_unless(axis: int | None, data: Any) -> tuple[int, Any]:
    return (0, data.reshape(-1)) if axis is None else (axis_of(axis, data.ndim), data)


@operator("NonZero")
def non_zero(x: Any) -> Any:
    return np.argwhere(np.atleast_1d(values(x))).T.astype(np.int64)


@operator("Compress")
def compress(data: Any, condition: Any, *, axis: int | None = None) -> Any:
    axis, data = _flat_unless(axis, data)
    return along(data, axis, np.flatnonzero(values(condition)[: data.shape[axis]]))


@operator("Unique")
def unique(x: Any, *, axis: int | None = None, sorted: int = 1) -> Any:
    along_axis, x = _flat_unless(axis, x)
    _, firsts, inverse, counts = np.unique(values(x), True, True, True, None if axis is None else along_axis)
    if not sorted:
        order = np.argsort(firsts)
        firsts, inverse, counts = firsts[order], np.argsort(order)[inverse], counts[order]
    return along(x, along_axis, firsts), firsts, inverse.reshape(-1), counts


@operator("NonMaxSuppression")
def non_max_suppression(
    boxes: Any,
    scores: Any,
    most: Any = None,
    overlap: Any = None,
    least: Any = None,
    *,
    center_point_box: int = 0,
) -> Any:
    if scores.ndim != 3 or boxes.shape != (len(scores), scores.shape[2], 4):
        raise ValueError(f"boxes {boxes.shape} don't fit scores {scores.shape}")
    boxes, scores = values(boxes), values(scores)
    most, overlap = (0 if each is None else values(each).item() for each in (most, overlap))
    if not 0 <= overlap <= 1:
        raise ValueError(f"the threshold of the overlap must be from 0 to 1, not {overlap}")
    first, second = boxes[..., :2], boxes[..., 2:]
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    low, high = np.minimum(first, second), np.maximum(first, second)
    is_candidate = np.ones(scores.shape, bool) if least is None else scores > values(least).item()
    chosen = []
    for batch, kind in np.argwhere(is_candidate.any(-1)):
        order = np.flatnonzero(is_candidate[batch, kind])
        order = order[np.argsort(-scores[batch, kind, order], kind="stable")]
        chosen += [(batch, kind, box) for box in _survivors(low[batch], high[batch], order, most, overlap)]
    return np.array(chosen, np.int64).reshape(-1, 3)


def _survivors(low: np.ndarray, high: np.ndarray, order: np.ndarray, most: int, overlap: float) -> list[int]:
    """The best box suppresses those that overlap it, and then the best that is left."""
    areas, kept = (high - low).prod(-1), list[int]()
    while len(order) and len(kept) < most:
        best, order = order[0], order[1:]
        kept.append(best)
        sides = np.minimum(high[order], high[best]) - np.maximum(low[order], low[best])
        shared = sides.clip(0).prod(-1)
        order = order[~(shared / (areas[order] + areas[best] - shared) > overlap)]
    return kept
