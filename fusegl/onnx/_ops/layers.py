"""Convolutions and pools. `nn`'s cores take the uneven padding that its public functions don't."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusegl import nn
from fusegl.nn._arrays import counting, floats, require_shape
from fusegl.nn._convolution import biased, convolve, require_channels, require_weight
from fusegl.nn._derivatives import held_constant
from fusegl.nn._pooling import _rounded_up, avg_pool, max_pool
from fusegl.nn._transposed import convolve_transposed
from fusegl.nn._windows import Padding, per_axis, spans, windows
from fusegl.onnx._registry import Unsupported, operator

Ints = Sequence[int] | None


def _spatial(x: Any) -> tuple[int, ...]:
    if x.ndim < 3:
        raise ValueError(f"the input must be [batch, channels] and spatial axes, not {x.shape}")
    return tuple(range(2, x.ndim))


def _halves(total: int, auto_pad: str) -> tuple[int, int]:
    less = total // 2
    return (less, total - less) if auto_pad == "SAME_UPPER" else (total - less, less)


def _given_padding(pads: Ints, auto_pad: str, rank: int) -> Padding:
    if auto_pad not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise Unsupported(f"auto_pad={auto_pad!r}")
    if auto_pad != "NOTSET" and any(pads or ()):
        raise ValueError(f"pads can't be given with auto_pad={auto_pad!r}")
    pads = per_axis("pads", pads or 0, 2 * rank, least=0)
    return list(zip(pads[:rank], pads[rank:], strict=True))


def sliding(
    x: Any, kernel: Sequence[int], strides: Ints, pads: Ints, dilations: Ints, auto_pad: str
) -> tuple[Sequence[int], Sequence[int], Padding, Sequence[int]]:
    """The kernel, strides, padding and dilations, as `windows` takes them."""
    rank = len(_spatial(x))
    if len(kernel) != rank or min(kernel) < 1:
        raise ValueError(f"a kernel of shape {tuple(kernel)} doesn't suit an input of shape {x.shape}")
    strides, dilations = per_axis("strides", strides or 1, rank), per_axis("dilations", dilations or 1, rank)
    padding = _given_padding(pads, auto_pad, rank)
    if auto_pad.startswith("SAME"):
        axes = zip(x.shape[2:], strides, spans(kernel, dilations), strict=True)
        padding = [_halves(max(span - 1 - (n - 1) % stride, 0), auto_pad) for n, stride, span in axes]
    return kernel, strides, padding, dilations


def _kernel(x: Any, weight: Any, kernel_shape: Ints, group: int, layout: str) -> Sequence[int]:
    if len(_spatial(x)) > 3:
        raise Unsupported(f"{x.ndim - 2} spatial axes")
    require_weight(weight, x.ndim - 2, group, layout)
    kernel: tuple[int, ...] = weight.shape[2:]
    if kernel_shape and tuple(kernel_shape) != kernel:
        raise ValueError(f"kernel_shape is {kernel_shape}, but the weight's shape is {weight.shape}")
    return kernel


@operator("Conv")
def conv(
    x: Any,
    weight: Any,
    bias: Any = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Any:
    dtype, (x, weight, bias) = floats(x, weight, bias)
    kernel = _kernel(x, weight, kernel_shape, group, "out, in / groups")
    require_channels(x, weight.shape[1] * group, weight, group)
    _, strides, padding, dilations = sliding(x, kernel, strides, pads, dilations, auto_pad)
    return biased(convolve(x, weight, strides, padding, dilations, group), bias).astype(dtype, copy=False)


@operator("ConvTranspose")
def conv_transpose(
    x: Any,
    weight: Any,
    bias: Any = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    output_padding: Ints = None,
    output_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Any:
    dtype, (x, weight, bias) = floats(x, weight, bias)
    kernel = _kernel(x, weight, kernel_shape, group, "in, out / groups")
    require_channels(x, len(weight), weight, group)
    _, strides, given, dilations = sliding(x, kernel, strides, pads, dilations, auto_pad)
    rank, reach = len(kernel), spans(kernel, dilations)
    extras = per_axis("output_padding", output_padding or 0, rank, least=0)
    if output_shape:
        output_shape = per_axis("output_shape", output_shape[-rank:], rank)
    elif auto_pad.startswith("SAME"):
        output_shape = [n * stride for n, stride in zip(x.shape[2:], strides, strict=True)]
    padding = []
    for axis, (before, after) in enumerate(given):
        if output_shape:
            cut = (x.shape[2 + axis] - 1) * strides[axis] + reach[axis] + extras[axis] - output_shape[axis]
            before, after = _halves(cut, auto_pad) if cut > 0 else (0, cut)
        padding.append((before, after - extras[axis]))
    return biased(convolve_transposed(x, weight, strides, padding, dilations, group), bias).astype(dtype)


def _pooling(
    x: Any, kernel: Sequence[int], strides: Ints, pads: Ints, dilations: Ints, auto_pad: str, ceil_mode: int
) -> tuple[Sequence[int], Sequence[int], Padding, Sequence[int]]:
    """`sliding`, with more padding for the windows that `ceil_mode` adds."""
    kernel, strides, padding, dilations = sliding(x, kernel, strides, pads, dilations, auto_pad)
    if not ceil_mode or auto_pad.startswith("SAME"):
        return kernel, strides, padding, dilations
    rounded = _rounded_up(x.shape[2:], spans(kernel, dilations), strides, padding)
    if auto_pad == "VALID" and rounded != padding:
        # The specification's formula rounds down even so, and onnxruntime rounds up.
        raise Unsupported("ceil_mode and auto_pad='VALID' together")
    return kernel, strides, rounded, dilations


@operator("MaxPool")
def maximum_pool(
    x: Any,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    storage_order: int = 0,
    strides: Ints = None,
    outputs: int,
) -> Any:
    options = _pooling(x, kernel_shape, strides, pads, dilations, auto_pad, ceil_mode)
    y = max_pool(x, *options, False)
    if outputs == 1:
        return y
    extents, taps = x.shape[2:], tuple(range(2 - x.ndim, 0))
    size, values = math.prod(extents), windows(x, *options)
    positions = windows(counting(size, x).reshape(extents), *options, size)
    is_top = (values == np.expand_dims(y, taps)) | (values != values)
    first = np.where(is_top, positions, size).min(taps).astype(np.int64)
    if storage_order:
        first = sum(
            first // math.prod(extents[axis + 1 :]) % n * math.prod(extents[:axis])
            for axis, n in enumerate(extents)
        )
    planes = np.expand_dims(counting(math.prod(x.shape[:2]), x).reshape(x.shape[:2]), taps)
    return y, planes.astype(np.int64) * size + first


@operator("AveragePool")
def average_pool(
    x: Any,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Any:
    dtype, (x,) = floats(x)
    options = sliding(x, kernel_shape, strides, pads, dilations, auto_pad)
    overhangs = options != _pooling(x, kernel_shape, strides, pads, dilations, auto_pad, ceil_mode)
    if overhangs and count_include_pad and max(options[3]) > 1:
        # ONNX's own test counts the overhang, and onnxruntime doesn't.
        raise Unsupported("ceil_mode, count_include_pad and dilations together")
    y = avg_pool(x, *options, overhangs, bool(count_include_pad))
    return y.astype(dtype, copy=False)


def _norm(x: Any, p: int, axes: tuple[int, ...], keepdims: bool) -> Any:
    if p <= 0:
        raise ValueError(f"p must be positive, not {p}")
    dtype, (x,) = floats(x)
    # Scaled, so that a high power doesn't overflow.
    top = held_constant(abs(x).max(axes, keepdims=True, initial=0))
    top = np.where(np.isfinite(top) & (top > 0), top, 1)
    norm = ((abs(x) / top) ** p).sum(axes, keepdims=True) ** (1 / p) * top
    return (norm if keepdims else norm.squeeze(axes)).astype(dtype, copy=False)


@operator("LpPool")
def lp_pool(
    x: Any,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = None,
    p: int = 2,
    pads: Ints = None,
    strides: Ints = None,
) -> Any:
    options = _pooling(x, kernel_shape, strides, pads, dilations, auto_pad, ceil_mode)
    return _norm(windows(x, *options), p, tuple(range(2 - x.ndim, 0)), False)


@operator("GlobalMaxPool")
def global_max_pool(x: Any) -> Any:
    return x.max(_spatial(x), keepdims=True)


@operator("GlobalAveragePool")
def global_average_pool(x: Any) -> Any:
    return x.mean(_spatial(x), keepdims=True)


@operator("GlobalLpPool")
def global_lp_pool(x: Any, *, p: int = 2) -> Any:
    return _norm(x, p, _spatial(x), True)


@operator("CausalConvWithState")
def causal_conv(
    x: Any, weight: Any, bias: Any = None, past: Any = None, *, activation: str = "none", dilation: int = 1
) -> Any:
    if activation not in ("none", "silu", "swish"):
        raise Unsupported(f"activation={activation!r}")
    dtype, (x, weight, bias, past) = floats(x, weight, bias, past)
    require_weight(weight, 1, 1, "channels, 1")
    (reach,) = spans(weight.shape[2:], per_axis("dilation", dilation, 1))
    require_shape("past_state", past, (*x.shape[:2], reach - 1))
    whole = np.pad(x, [(0, 0), (0, 0), (reach - 1, 0)]) if past is None else np.concatenate([past, x], 2)
    y = conv(whole, weight, bias, dilations=[dilation], group=x.shape[1]) if x.size else x
    return (y if activation == "none" else nn.silu(y)).astype(dtype), whole[..., x.shape[2] :].astype(dtype)
