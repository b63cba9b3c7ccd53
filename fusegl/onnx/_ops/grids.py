"""Sampling at a grid of points, whose coordinates run from -1 to 1 with the last axis's first."""

import math
from itertools import product
from typing import Any

import numpy as np

from fusegl.onnx._ops.constants import positions
from fusegl.onnx._ops.indexing import counts, indexable
from fusegl.onnx._ops.resize import cubic
from fusegl.onnx._registry import Unsupported, ints, operator


@operator("AffineGrid")
def affine_grid(theta: Any, size: Any, *, align_corners: int = 0) -> Any:
    batch, _, *lengths = ints(size)
    rank, inner = len(lengths), np.promote_types(theta.dtype, np.float32)
    if theta.shape != (batch, rank, rank + 1):
        raise ValueError(f"theta must have the shape {(batch, rank, rank + 1)}, not {theta.shape}")
    matrix = theta.astype(inner).reshape(batch, *[1] * rank, rank, rank + 1)
    grid = matrix[..., rank]
    for i, n in enumerate(reversed(lengths)):
        doubled = 2 * positions(n, math.prod(lengths)).astype(inner)
        x = doubled / max(n - 1, 1) - 1 if align_corners else (doubled + 1) / n - 1
        grid = grid + matrix[..., i] * x.reshape(n, *[1] * (i + 1))
    return grid.astype(theta.dtype)


@operator("GridSample")
def grid_sample(
    data: Any, grid: Any, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Any:
    mode = {"bilinear": "linear", "bicubic": "cubic"}.get(mode, mode)
    if mode not in ("nearest", "linear", "cubic") or (mode != "nearest" and data.dtype.kind != "f"):
        raise Unsupported(f"the mode {mode!r} for {data.dtype}")
    if padding_mode not in ("zeros", "border", "reflection"):
        raise Unsupported(f"the padding_mode {padding_mode!r}")
    if grid.ndim != data.ndim or (len(grid), grid.shape[-1]) != (len(data), data.ndim - 2):
        raise ValueError(f"a grid {grid.shape} doesn't fit an input {data.shape}")
    points = grid.astype(np.promote_types(grid.dtype, np.float32))[:, None]
    axes = [
        _taps(points[..., -1 - axis], length, mode, padding_mode, align_corners)
        for axis, length in enumerate(data.shape[2:])
    ]
    flat, terms = indexable(data, grid).reshape(-1), []
    batch, channel = counts(data.shape[:2], data.ndim, flat)
    for taps in product(*axes):
        index, is_inside = batch * data.shape[1] + channel, True
        for (place, _), length in zip(taps, data.shape[2:], strict=True):
            index = index * length + place.clip(0, length - 1).astype(np.int32)
            is_inside = is_inside & (place >= 0) & (place < length)
        # "clip" spares a check.
        value = np.where(is_inside, np.take(flat, index, mode="clip"), data.dtype.type(0))
        terms.append(value if mode == "nearest" else value * math.prod(weight for _, weight in taps))
    return sum(terms[1:], terms[0]).astype(data.dtype)


def _taps(x: Any, length: int, mode: str, padding: str, align_corners: int) -> list[tuple[Any, Any]]:
    """The places along one axis that a point reads, as floats, with their weights."""

    def padded(x: Any) -> Any:
        low, span = (0.0, length - 1) if align_corners else (-0.5, length)
        if padding == "reflection" and span:
            folded = abs(x - low) % (2 * span)
            x = np.minimum(folded, 2 * span - folded) + low
        return x if padding == "zeros" else x.clip(0, length - 1)

    x = (x + 1) / 2 * (length - 1) if align_corners else ((x + 1) * length - 1) / 2
    if mode == "nearest":
        return [(np.rint(padded(x)), 1)]
    x = padded(x) if mode == "linear" else x
    fraction = x - (left := np.floor(x))
    if mode == "linear":
        return [(left, 1 - fraction), (left + 1, fraction)]
    return [(padded(left + i), cubic(abs(fraction - i), -0.75)) for i in (-1, 0, 1, 2)]
