"""Layers that shift and scale to a mean of 0 and a variance of 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fusegl.ir.spec import as_shape
from fusegl.nn._arrays import affine, floats, quiet, require_shape


@quiet
def layer_norm(
    input: Any, normalized_shape: int | Sequence[int], weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Any:
    """Normalizes over the last axes, whose shape `normalized_shape`, `weight` and `bias` all have."""
    dtype, (x, weight, bias) = floats(input, weight, bias)
    shape = as_shape(normalized_shape)
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(f"normalized_shape {shape} must be the last axes of the input's shape {x.shape}")
    require_shape("weight", weight, shape)
    require_shape("bias", bias, shape)
    if not x.size:
        return x.astype(dtype)
    over = tuple(range(-len(shape), 0))
    centred = x - x.mean(over, keepdims=True)
    variance = (centred * centred).mean(over, keepdims=True)
    return affine(centred / np.sqrt(variance + eps), weight, bias).astype(dtype, copy=False)


@quiet
def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    """Normalizes each channel of [batch, channels, ...] by its running statistics, for inference.

    `momentum` only matters in training. It is here so that torch's calls work unchanged.
    """
    if training or running_mean is None or running_var is None:
        raise ValueError("batch_norm is for inference: it needs training=False, running_mean and running_var")
    dtype, (x, *given) = floats(input, running_mean, running_var, weight, bias)
    if x.ndim < 2:
        raise ValueError(f"batch_norm takes an input [batch, channels, ...], not {x.shape}")
    for name, each in zip(("running_mean", "running_var", "weight", "bias"), given, strict=True):
        require_shape(name, each, x.shape[1:2])
    by_channel = x.shape[1:2] + (1,) * (x.ndim - 2)
    given = [each if each is None else each.reshape(by_channel) for each in given]
    mean, variance, weight, bias = given
    scale = affine(1 / np.sqrt(variance + eps), weight, None)
    return affine(x - mean, scale, bias).astype(dtype, copy=False)
