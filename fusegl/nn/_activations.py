"""Elementwise functions. Names and defaults follow `torch.nn.functional`."""

import math
from typing import Any

import numpy as np

from fusegl.ir.ops import OPS
from fusegl.nn._derivatives import differentiated_as, flat_at_bounds
from fusegl.trace import recording
from fusegl.trace.floats import HostNumber
from fusegl.trace.operands import as_node, deliver, sample
from fusegl.trace.tracer import Tracer

_SELU_ALPHA = 1.6732632423543772
_SELU_SCALE = 1.0507009873554805


def primitive(name: str, x: Any, *parameters: Any) -> Any:
    """Calls a float op of `ir/ops.py`, inside `jit` or outside. Integers become floats as for `np.exp`."""
    args = [
        each if type(each) in (Tracer, HostNumber, int, float) else np.asanyarray(each)
        for each in (x, *parameters)
    ]
    first, *others = map(sample, args)
    dtype = np.result_type(np.exp(np.empty(0, np.result_type(first))), *others)
    if any(type(each) is Tracer for each in args) or (type(args[-1]) is HostNumber and np.ndim(x)):
        return deliver(recording.apply(name, *(as_node(each, dtype) for each in args)))
    reference: Any = OPS[name].reference
    with np.errstate(all="ignore"):
        return reference(*(np.asanyarray(each, dtype) for each in args))[()]


def linear(x: Any) -> Any:
    """The identity, for where an activation is a choice."""
    return x


def relu(x: Any) -> Any:
    """max(x, 0). NaN stays NaN."""
    y = np.maximum(x, 0)
    return differentiated_as(y, lambda: np.where(y > 0, x, 0))


def relu6(x: Any) -> Any:
    """min(max(x, 0), 6). NaN stays NaN."""
    return flat_at_bounds(np.minimum(np.maximum(x, 0), 6), x, 6)


def leaky_relu(x: Any, negative_slope: float = 0.01) -> Any:
    """x where x > 0, else negative_slope * x."""
    y = np.where(np.greater(x, 0), x, np.multiply(x, negative_slope))
    return differentiated_as(y, lambda: np.where(np.less(x, 0), np.multiply(x, negative_slope), x))


def elu(x: Any, alpha: float = 1.0) -> Any:
    """x where x > 0, else alpha * (exp(x) - 1)."""
    return primitive("elu", x, alpha)


def elu_grad(dy: Any, y: Any) -> Any:
    """The gradient through `elu`, given its output: dy where y > 0, else dy * (y + 1)."""
    return np.where(np.greater(y, 0), dy, dy * np.add(y, 1))


def selu(x: Any) -> Any:
    """`elu`, scaled so that it keeps a standard normal input's mean and variance."""
    return _SELU_SCALE * elu(x, _SELU_ALPHA)


def softplus(x: Any, beta: float = 1.0, threshold: float = 20.0) -> Any:
    """log(1 + exp(beta * x)) / beta, and x itself where beta * x > threshold."""
    scaled = np.multiply(x, beta)
    return np.where(scaled > threshold, x, primitive("softplus", scaled) / beta)


def softsign(x: Any) -> Any:
    """x / (1 + |x|)."""
    return x / (1.0 + np.fabs(x))


def sigmoid(x: Any) -> Any:
    """1 / (1 + exp(-x))."""
    return primitive("sigmoid", x)


def hard_sigmoid(x: Any) -> Any:
    """clip(0.2 * x + 0.5, 0, 1), as in Keras 2."""
    ramp = np.multiply(x, 0.2) + 0.5
    return flat_at_bounds(np.clip(ramp, 0, 1), ramp, 1)


def tanh(x: Any) -> Any:
    """The hyperbolic tangent."""
    return np.tanh(x)


def silu(x: Any) -> Any:
    """x * sigmoid(x)."""
    return primitive("silu", x)


def gelu(x: Any, approximate: str = "none") -> Any:
    """x times the standard normal distribution function, or with approximate="tanh" the usual estimate."""
    if approximate == "none":
        return primitive("gelu", x)
    if approximate != "tanh":
        raise ValueError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
    # (1 + tanh(u)) / 2 is sigmoid(2 * u), which doesn't cancel for a negative u.
    return x * sigmoid(np.multiply(x, math.sqrt(8 / math.pi)) * (1 + np.multiply(x, 0.044715) * x))


def erf(x: Any) -> Any:
    """The error function."""
    return primitive("erf", x)


def squared_difference(a: Any, b: Any) -> Any:
    """(a - b) squared."""
    return np.square(np.subtract(a, b))
