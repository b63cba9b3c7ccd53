"""Activations, and softmax with its kin."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fusegl import nn
from fusegl.nn._arrays import counting
from fusegl.onnx._ops.arithmetic import as_type, widened
from fusegl.onnx._registry import Unsupported, operator

operator("Relu")(nn.relu)
operator("Sigmoid")(nn.sigmoid)
operator("Softsign")(nn.softsign)


@operator("LeakyRelu")
def leaky_relu(x: Any, *, alpha: float = 0.01) -> Any:
    return nn.leaky_relu(x, alpha)


@operator("PRelu")
def prelu(x: Any, slope: Any) -> Any:
    return np.where(x < 0, x * slope, x)


@operator("ThresholdedRelu")
def thresholded_relu(x: Any, *, alpha: float = 1.0) -> Any:
    return np.where(widened(x) > alpha, x, 0)


@operator("Shrink")
def shrink(x: Any, *, bias: float = 0.0, lambd: float = 0.5) -> Any:
    wide = widened(x)
    return as_type(np.where(wide < -lambd, wide + bias, np.where(wide > lambd, wide - bias, 0)), x.dtype)


@operator("Elu")
def elu(x: Any, *, alpha: float = 1.0) -> Any:
    return nn.elu(x, alpha)


@operator("Selu")
def selu(
    x: Any, *, alpha: float = 1.67326319217681884765625, gamma: float = 1.05070102214813232421875
) -> Any:
    return as_type(gamma * nn.elu(widened(x), alpha), x.dtype)


@operator("Celu")
def celu(x: Any, *, alpha: float = 1.0) -> Any:
    return as_type(np.where(x > 0, x, alpha * np.expm1(widened(x) / alpha)), x.dtype)


@operator("Softplus")
def softplus(x: Any) -> Any:
    return nn.softplus(x, threshold=math.inf)


@operator("Mish")
def mish(x: Any) -> Any:
    return as_type(x * np.tanh(softplus(widened(x))), x.dtype)


@operator("HardSigmoid")
def hard_sigmoid(x: Any, *, alpha: float = 0.2, beta: float = 0.5) -> Any:
    return as_type(np.clip(widened(x) * alpha + beta, 0, 1), x.dtype)


@operator("HardSwish")
def hard_swish(x: Any) -> Any:
    return as_type(x * hard_sigmoid(widened(x), alpha=1 / 6), x.dtype)


@operator("Swish")
def swish(x: Any, *, alpha: float = 1.0) -> Any:
    return nn.silu(x) if alpha == 1 else as_type(x * nn.sigmoid(widened(x) * alpha), x.dtype)


@operator("Gelu")
def gelu(x: Any, *, approximate: str = "none") -> Any:
    if approximate not in ("none", "tanh"):
        raise Unsupported(f"approximate={approximate!r}")
    return as_type(nn.gelu(widened(x), approximate), x.dtype)


def _gated(gate: Any, value: Any) -> Any:
    if gate.shape != value.shape:
        raise ValueError(f"the gate's shape {gate.shape} is not the value's, {value.shape}")
    return as_type(gate * value, value.dtype)


@operator("GeGLU")
def geglu(gate: Any, value: Any, *, approximate: str = "none") -> Any:
    return _gated(gelu(widened(gate), approximate=approximate), value)


@operator("SwiGLU")
def swiglu(gate: Any, value: Any, *, alpha: float = 1.0) -> Any:
    return _gated(swish(widened(gate), alpha=alpha), value)


def _along(function: Callable[[Any, int], Any], x: Any, axis: int | None, opset: int) -> Any:
    """Before opset 13, the axes from `axis` on count as one."""
    axis = normalize_axis_index((-1 if opset >= 13 else 1) if axis is None else axis, x.ndim)
    if not x.size:
        return x
    if opset >= 13 or axis == x.ndim - 1:
        return function(x, axis)
    return function(x.reshape(*x.shape[:axis], -1), axis).reshape(x.shape)


@operator("Softmax")
def softmax(x: Any, *, axis: int | None = None, opset: int) -> Any:
    return _along(_softmax, x, axis, opset)


def _softmax(x: Any, axis: int) -> Any:
    """Step by step as the standard defines it: for float16 it rounds each, where `nn.softmax` rounds once."""
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


@operator("LogSoftmax")
def log_softmax(x: Any, *, axis: int | None = None, opset: int) -> Any:
    return _along(_log_softmax, x, axis, opset)


def _log_softmax(x: Any, axis: int) -> Any:
    """Keeps the maximum's 1 out of the sum. `nn.log_softmax` rounds a near certainty's logarithm to 0."""
    shifted = widened(x) - widened(x).max(axis, keepdims=True)
    is_top = shifted == 0
    others = np.where(is_top, 0, np.exp(shifted)).sum(axis, keepdims=True)
    ties = is_top.astype(shifted.dtype).sum(axis, keepdims=True) - 1
    return as_type(shifted - np.log1p(others + ties), x.dtype)


@operator("Hardmax")
def hardmax(x: Any, *, axis: int | None = None, opset: int) -> Any:
    return _along(_first_maximum, x, axis, opset)


def _first_maximum(x: Any, axis: int) -> Any:
    """`nn.hardmax` marks every maximum."""
    places = counting(x.shape[axis], x).reshape(-1, *[1] * (x.ndim - 1 - axis))
    return (places == x.argmax(axis, keepdims=True).astype(np.int32)).astype(x.dtype)
