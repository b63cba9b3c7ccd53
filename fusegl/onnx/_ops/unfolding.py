"""Operators that put windows' elements back where they came from."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusegl.nn._arrays import counting
from fusegl.nn._windows import windows
from fusegl.onnx._ops.layers import Ints, sliding
from fusegl.onnx._registry import ints, operator, require, traced


@operator("Col2Im")
def columns_to_image(
    x: Any, image: Any, block: Any, *, dilations: Ints = None, pads: Ints = None, strides: Ints = None
) -> Any:
    x, extents, block = traced(x), ints(image), ints(block)
    size, taps = math.prod(extents), math.prod(block)
    pixels = counting(size, x).reshape(1, 1, *extents)
    # The padding goes to one more pixel, which is dropped.
    targets = windows(pixels, *sliding(pixels, block, strides, pads, dilations, "NOTSET"), size).reshape(
        -1, taps
    )
    if x.ndim != 3 or x.shape[1] % taps or x.shape[2] != len(targets):
        raise ValueError(f"an input {x.shape} isn't {len(targets)} blocks of {block}")
    columns = x.reshape(-1, taps * len(targets))
    sums = np.zeros_like(columns, shape=(len(columns), size + 1))
    np.add.at(sums.T, targets.T.reshape(-1), columns.T)
    return sums[:, :size].reshape(len(x), x.shape[1] // taps, *extents)


@operator("MaxUnpool")
def maximum_unpool(
    x: Any,
    indices: Any,
    shape: Any = None,
    *,
    kernel_shape: Sequence[int],
    pads: Ints = None,
    strides: Ints = None,
) -> Any:
    if indices.shape != x.shape:
        raise ValueError(f"the indices must have the shape {x.shape}, not {indices.shape}")
    kernel, strides, padding, _ = sliding(x, kernel_shape, strides, pads, None, "NOTSET")
    axes = zip(x.shape[2:], kernel, strides, padding, strict=True)
    shape = ints(shape) or (*x.shape[:2], *((n - 1) * step + span - sum(pad) for n, span, step, pad in axes))
    require(indices >= 0, "an index is negative", IndexError)
    result = np.zeros_like(traced(x), shape=math.prod(shape))
    result[indices] = x
    return result.reshape(shape)
