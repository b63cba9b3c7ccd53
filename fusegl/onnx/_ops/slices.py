"""Operators that cut, join and pad."""

from itertools import accumulate
from typing import Any

import numpy as np

from fusegl.onnx._ops.shapes import axes_of, axis_of
from fusegl.onnx._registry import Unsupported, ints, operator, traced
from fusegl.trace.tracer import Tracer


def along(data: Any, axis: int, key: Any) -> Any:
    return data[(*[slice(None)] * axis, key)]


@operator("Concat")
def concat(*inputs: Any, axis: int) -> Any:
    return np.concatenate(inputs, axis_of(axis, inputs[0].ndim))


@operator("Split")
def split_(
    data: Any,
    given: Any = None,
    *,
    axis: int = 0,
    split: Any = None,
    num_outputs: int | None = None,
    outputs: int,
) -> Any:
    axis = axis_of(axis, data.ndim)
    length, sizes = data.shape[axis], split if given is None else ints(given)
    if not sizes:
        count = num_outputs or outputs
        most = -(-length // count)
        sizes = [most] * (count - 1) + [most if num_outputs is None else length - most * (count - 1)]
    if len(sizes) != outputs or sum(sizes) != length or min(sizes) < 0:
        raise ValueError(f"an axis of length {length} can't be split into {outputs} parts of sizes {sizes}")
    return tuple(
        along(data, axis, slice(end - n, end)) for n, end in zip(sizes, accumulate(sizes), strict=True)
    )


@operator("Slice")
def slice_(data: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    starts, ends = ints(starts), ints(ends)
    axes = axes_of(range(len(starts)) if axes is None else axes, data.ndim)
    for axis, start, end, step in zip(axes, starts, ends, ints(steps) or [1] * len(axes), strict=True):
        length = data.shape[axis]
        # Going backwards from before the front, ONNX starts at 0, where Python gives nothing.
        key = slice(max(start, -length), end, min(max(step, -length - 1), length + 1))
        data = along(data, axis, key)
    return data


@operator("Pad")
def pad(data: Any, pads: Any, value: Any = None, axes: Any = None, *, mode: str = "constant") -> Any:
    if mode not in ("constant", "edge", "reflect", "wrap"):
        raise Unsupported(f"the mode {mode!r}")
    pads, axes = ints(pads), axes_of(axes, data.ndim)
    if len(pads) != 2 * len(axes):
        raise ValueError(f"there are {len(pads)} pads for {len(axes)} axes")
    widths = [(0, 0)] * data.ndim
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        length = data.shape[axis]
        if length + before + after < 0:
            raise ValueError(f"the pads {before} and {after} remove more than an axis of length {length} has")
        # A negative pad crops: the data first, and then what is added at the other end.
        data = along(data, axis, slice(max(-before, 0), max(length + min(after, 0), 0)))
        widths[axis] = (max(before + min(length + after, 0), 0), max(after + min(length + before, 0), 0))
    if not any(map(any, widths)):
        return data
    options: dict[str, Any] = {"mode": mode}
    if mode == "constant" and value is not None and value.size:
        options["constant_values"] = value.reshape(())
    return np.pad(traced(data) if type(value) is Tracer else data, widths, **options)


@operator("CenterCropPad")
def center_crop_pad(data: Any, shape: Any, *, axes: Any = None) -> Any:
    axes = axes_of(axes, data.ndim)
    changes = [n - data.shape[axis] for axis, n in zip(axes, ints(shape), strict=True)]
    before = [int(change / 2) for change in changes]
    return pad(data, before + [a - b for a, b in zip(changes, before, strict=True)], None, axes)
