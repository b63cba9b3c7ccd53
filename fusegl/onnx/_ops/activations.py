"""Activations, and softmax with its kin."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fusegl import nn
from fusegl.nn._arrays import counting
from fusegl.nn._derivatives import differentiated_as, flat_at_bounds, held_constant
from fusegl.onnx._ops.arithmetic import as_type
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
    return np.where(x > alpha, x, 0)


@operator("Shrink")
def shrink(x: Any, *, bias: float = 0.0, lambd: float = 0.5) -> Any:
    return as_type(np.where(x < -lambd, x + bias, np.where(x > lambd, x - bias, 0)), x.dtype)


@operator("Elu")
def elu(x: Any, *, alpha: float = 1.0) -> Any:
    return nn.elu(x, alpha)


@operator("Selu")
def selu(
    x: Any, *, alpha: float = 1.67326319217681884765625, gamma: float = 1.05070102214813232421875
) -> Any:
    return gamma * nn.elu(x, alpha)


@operator("Celu")
def celu(x: Any, *, alpha: float = 1.0) -> Any:
    return np.where(x > 0, x, alpha * np.expm1(x / alpha))


@operator("Softplus")
def softplus(x: Any) -> Any:
    return nn.softplus(x, threshold=math.inf)


@operator("Mish")
def mish(x: Any) -> Any:
    return x * np.tanh(softplus(x))


@operator("HardSigmoid")
def hard_sigmoid(x: Any, *, alpha: float = 0.2, beta: float = 0.5) -> Any:
    ramp = x * alpha + beta
    return flat_at_bounds(np.clip(ramp, 0, 1), ramp, 1)


@operator("HardSwish")
def hard_swish(x: Any) -> Any:
    return x * hard_sigmoid(x, alpha=1 / 6)


@operator("Swish")
def swish(x: Any, *, alpha: float = 1.0) -> Any:
    return nn.silu(x) if alpha == 1 else x * nn.sigmoid(x * alpha)


@operator("Gelu")
def gelu(x: Any, *, approximate: str = "none") -> Any:
    if approximate not in ("none", "tanh"):
        raise Unsupported(f"approximate={approximate!r}")
    return nn.gelu(x, approximate)


def _gated(gate: Any, value: Any) -> Any:
    if gate.shape != value.shape:
        raise ValueError(f"the gate's shape {gate.shape} is not the value's, {value.shape}")
    return gate * value


@operator("GeGLU")
def geglu(gate: Any, value: Any, *, approximate: str = "none") -> Any:
    return _gated(gelu(gate, approximate=approximate), value)


@operator("SwiGLU")
def swiglu(gate: Any, value: Any, *, alpha: float = 1.0) -> Any:
    return _gated(swish(gate, alpha=alpha), value)


def _along(function: Callable[[Any, int], Any], x: Any, axis: int | None, opset: int) -> Any:
    """Before opset 13, the axes from `axis` on count as one."""
    if axis is None:
        axis = -1 if opset >= 13 else 1
    axis = normalize_axis_index(axis, x.ndim)
    if not x.size:
        return x
    if opset >= 13 or axis == x.ndim - 1:
        return function(x, axis)
    return function(x.reshape(*x.shape[:axis], -1), axis).reshape(x.shape)


@operator("Softmax")
def softmax(x: Any, *, axis: int | None = None, opset: int) -> Any:
    return _along(_softmax, x, axis, opset)


def _softmax(x: Any, axis: int) -> Any:
    weights = np.exp(x - held_constant(x.max(axis, keepdims=True)))
    return weights / weights.sum(axis, keepdims=True)


@operator("LogSoftmax")
def log_softmax(x: Any, *, axis: int | None = None, opset: int) -> Any:
    return _along(_log_softmax, x, axis, opset)


def _log_softmax(x: Any, axis: int) -> Any:
    """Keeps the maximum's 1 out of the sum. `nn.log_softmax` rounds a near certainty's logarithm to 0."""
    shifted = x - held_constant(x.max(axis, keepdims=True))
    is_top = shifted == 0
    others = np.where(is_top, 0, np.exp(shifted)).sum(axis, keepdims=True)
    ties = is_top.astype(shifted.dtype).sum(axis, keepdims=True) - 1
    total = differentiated_as(others + ties, lambda: np.exp(shifted).sum(axis, keepdims=True) - 1)
    return shifted - np.log1p(total)


@operator("Hardmax")
def hardmax(x: Any, *, axis: int | None = None, opset: int) -> Any:
    return _along(_first_maximum, x, axis, opset)


def _first_maximum(x: Any, axis: int) -> Any:
    """`nn.hardmax` marks every maximum."""
    positions = counting(x.shape[axis], x).reshape(-1, *[1] * (x.ndim - 1 - axis))
    return (positions == x.argmax(axis, keepdims=True).astype(np.int32)).astype(x.dtype)
