"""The operators with which detectors sample between a feature map's pixels."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusegl.nn._convolution import biased
from fusegl.nn._windows import windows
from fusegl.onnx._ops.indexing import counts
from fusegl.onnx._ops.layers import Ints, sliding
from fusegl.onnx._registry import Unsupported, operator, require, traced, values


@operator("RoiAlign")
def roi_align(
    x: Any,
    rois: Any,
    batches: Any,
    *,
    coordinate_transformation_mode: str = "",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    opset: int,
) -> Any:
    if mode not in ("avg", "max"):
        raise Unsupported(f"the mode {mode!r}")
    if x.ndim != 4 or rois.shape != (batches.size, 4):
        raise ValueError(f"rois {rois.shape} don't fit an input {x.shape} and batch indices {batches.shape}")
    require((batches >= 0) & (batches < len(x)), "a batch index is outside the input", IndexError)
    if not len(rois):
        return np.zeros((0, x.shape[1], output_height, output_width), x.dtype)
    is_centred = coordinate_transformation_mode != "output_half_pixel" and opset >= 16
    corners = traced(rois) * spatial_scale - 0.5 * is_centred
    starts, sizes = corners[:, :2], corners[:, 2:] - corners[:, :2]
    sizes = sizes if is_centred else np.maximum(sizes, 1)
    # The axes are the region, the channel, the bin's row and column, and then the taps of each of those two.
    rows, down, height = _bins(starts[:, 1], sizes[:, 1], output_height, x.shape[2], sampling_ratio)
    columns, across, width = _bins(starts[:, 0], sizes[:, 0], output_width, x.shape[3], sampling_ratio)
    rows, down, height = (each[:, None, :, None, :, None] for each in (rows, down, height))
    columns, across, width = (each[:, None, None, :, None, :] for each in (columns, across, width))
    plane = (
        batches.astype(np.int32).reshape(-1, *[1] * 5) * x.shape[1] + counts((1, x.shape[1]), 6, traced(x))[1]
    )
    index = (plane * x.shape[2] + rows) * x.shape[3] + columns
    terms = np.take(traced(x).reshape(-1), index, mode="clip") * (down * across)
    if mode == "max":  # of the weighted pixels, as the standard has it
        largest = np.where(height * width > 0, terms, -np.inf).max((4, 5))
        return np.where(largest == -np.inf, 0, largest)
    return np.where(height * width > 0, terms * (height * width), 0).sum((4, 5))


def _bins(start: Any, size: Any, count: int, length: int, ratio: int) -> tuple[Any, Any, Any]:
    """By region, bin and tap: a pixel, its weight in its sample, and that sample's share of the bin."""
    start, step = start[:, None, None], (size / count)[:, None, None]
    samples = np.full_like(step, ratio) if ratio else np.ceil(step)
    most = ratio or max(int(values(samples).max()), 1)
    _, bins, taps = (each.astype(step.dtype) for each in counts((1, count, 2 * most), 3, step))
    sample, is_high = np.floor(taps / 2), taps % 2
    point = start + bins * step + (sample + 0.5) * step / np.maximum(samples, 1)
    is_inside, point = (point >= -1) & (point <= length), point.clip(0, length - 1)
    pixel = np.floor(point) + is_high
    weight = np.where(is_inside, 1 - abs(point - pixel), 0)
    return np.minimum(pixel, length - 1).astype(np.int32), weight, np.where(sample < samples, 1 / samples, 0)


@operator("DeformConv")
def deformable_conv(
    x: Any,
    weight: Any,
    offset: Any,
    bias: Any = None,
    mask: Any = None,
    *,
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    offset_group: int = 1,
    pads: Ints = None,
    strides: Ints = None,
) -> Any:
    x, (batch, _, *extents) = traced(x), x.shape
    kernel, strides, padding, dilations = sliding(x, weight.shape[2:], strides, pads, dilations, "NOTSET")
    taps, places = math.prod(kernel), offset.shape[2:]
    if not batch:
        return np.zeros((0, len(weight), *places), x.dtype)
    shifts = traced(offset).reshape(batch, offset_group, 1, taps, len(extents), -1)
    points = []
    for axis, (extent, (before, after)) in enumerate(zip(extents, padding, strict=True)):
        line = np.arange(-before, extent + after, dtype=x.dtype).reshape(-1, *[1] * (len(extents) - 1 - axis))
        padded = np.broadcast_to(
            traced(line), [n + sum(each) for n, each in zip(extents, padding, strict=True)]
        )
        regular = windows(padded, kernel, strides, [(0, 0)] * len(extents), dilations)
        if regular.shape[: len(extents)] != places:
            raise ValueError(f"offsets {offset.shape} don't fit an output of {regular.shape[: len(extents)]}")
        points.append(regular.reshape(-1, taps).T + shifts[..., axis, :])
    columns = _interpolated(x.reshape(batch, offset_group, -1, *extents), points)
    if mask is not None:
        columns = columns * mask.reshape(batch, offset_group, 1, taps, -1)
    result = weight.reshape(group, len(weight) // group, -1) @ columns.reshape(
        batch, group, -1, math.prod(places)
    )
    return biased(result.reshape(batch, -1, *places), bias)


def _interpolated(x: Any, points: Sequence[Any]) -> Any:
    """Linearly, with zeros all around. `x` has three axes before those that the points are along."""
    planes = counts(x.shape[:3], 5, x)
    corners: list[Any] = [((planes[0] * x.shape[1] + planes[1]) * x.shape[2] + planes[2], 1)]
    for point, length in zip(points, x.shape[3:], strict=True):
        sides = []
        for pixel in (np.floor(point), np.floor(point) + 1):
            share = np.where((pixel >= 0) & (pixel < length), 1 - abs(point - pixel), 0)
            sides.append((pixel.clip(0, length - 1).astype(np.int32), share))
        corners = [
            (index * length + pixel, weight * share) for index, weight in corners for pixel, share in sides
        ]
    return sum(np.take(x.reshape(-1), index, mode="clip") * weight for index, weight in corners)
