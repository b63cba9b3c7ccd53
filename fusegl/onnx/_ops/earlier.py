"""Operators as opsets 7 to 10 have them, in terms of today's.

ONNX's version converter doesn't serve for these. It changes which pixels a Resize keeps, and fails on a
Clip or a Pad that isn't float32, Dropout's mask, and BatchNormalization with `spatial=0`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fusegl.api.loops import scan
from fusegl.onnx._ops.arithmetic import clip
from fusegl.onnx._ops.control import scan_
from fusegl.onnx._ops.indexing import scatter_elements
from fusegl.onnx._ops.normalizations import batch_norm
from fusegl.onnx._ops.reductions import top_k
from fusegl.onnx._ops.resize import picked, resize, targets_of
from fusegl.onnx._ops.slices import pad, slice_
from fusegl.onnx._registry import Unsupported, earlier, ints, operator

_LARGEST = float(np.finfo(np.float32).max)

operator("Scatter")(scatter_elements)


@earlier("Clip", before=11)
def clip_6(x: Any, *, min: float = -_LARGEST, max: float = _LARGEST) -> Any:
    if x.dtype.kind != "f":
        raise Unsupported(f"{x.dtype} before opset 12")
    return clip(x, np.array(min, x.dtype), np.array(max, x.dtype))


@earlier("Dropout", before=10)
def dropout_7(x: Any, *, ratio: float = 0.5) -> Any:
    return x, np.broadcast_to(x.dtype.type(1), x.shape)


@earlier("Pad", before=11)
def pad_2(data: Any, *, pads: Sequence[int], mode: str = "constant", value: float = 0.0) -> Any:
    return pad(data, pads, np.array(value).astype(data.dtype), mode=mode)


@earlier("Slice", before=10)
def slice_1(data: Any, *, starts: Sequence[int], ends: Sequence[int], axes: Any = None) -> Any:
    return slice_(data, starts, ends, axes)


@earlier("TopK", before=10)
def top_k_1(x: Any, *, k: int, axis: int = -1) -> Any:
    return top_k(x, k, axis=axis)


@earlier("BatchNormalization", before=9)
def batch_norm_7(
    x: Any, *parameters: Any, epsilon: float = 1e-5, momentum: float = 0.9, spatial: int = 1
) -> Any:
    if spatial:
        return batch_norm(x, *parameters, epsilon=epsilon)
    # Each element of a sample is a channel of its own.
    flat = [each.reshape(-1) for each in parameters]
    return batch_norm(x.reshape(len(x), flat[0].size), *flat, epsilon=epsilon).reshape(x.shape)


@operator("Upsample")
@earlier("Resize", before=11)
def resize_10(data: Any, scales: Any, *, mode: str = "nearest") -> Any:
    """The standard doesn't say where the samples lie, so this is as in onnxruntime."""
    if mode != "nearest":
        return resize(data, None, scales, mode=mode, coordinate_transformation_mode="asymmetric")
    for axis, (size, scale) in enumerate(targets_of(data.shape, scales, None, "stretch")):
        if scale != 1:
            x = np.arange(size, dtype=np.float32) / np.float32(scale)
            data = picked(data, axis, np.ceil(x) if scale < 1 else np.floor(x))
    return data


@earlier("Upsample", before=9)
def upsample_7(data: Any, *, scales: Sequence[float], mode: str = "nearest") -> Any:
    return resize_10(data, np.array(scales, np.float32), mode=mode)


@earlier("Scan", before=9)
def scan_8(lengths: Any, *inputs: Any, body: Any, num_scan_inputs: int, directions: Any = ()) -> Any:
    """Every input and output has a batch axis first, and each sample may have a length of its own."""
    carried, steps = len(inputs) - num_scan_inputs, inputs[-1].shape[1]

    def sample(values: Sequence[Any], length: int) -> list[Any]:
        values = [*values[:carried], *(x[:length] for x in values[carried:])]
        results = scan_(*values, body=body, num_scan_inputs=num_scan_inputs, scan_input_directions=directions)
        return [*results[:carried], *(pad(y, [0, steps - length], axes=[0]) for y in results[carried:])]

    if any(x.shape[1] != steps for x in inputs[carried:]):
        raise ValueError("the scanned inputs differ in length")
    if lengths is None:
        return tuple(scan(lambda _, values: (None, sample(values, steps)), None, list(inputs))[1])
    if not all(0 <= length <= steps for length in ints(lengths)):
        raise ValueError(f"sequence_lens must be between 0 and {steps}")
    samples = [sample(values, length) for length, *values in zip(ints(lengths), *inputs, strict=True)]
    return tuple(np.stack(each) for each in zip(*samples, strict=True))
