"""Softmax and its kin."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fusegl.nn._arrays import arrays, floats, quiet
from fusegl.nn._derivatives import differentiated_as, held_constant


def _below_maximum(x: Any, dim: int) -> Any:
    normalize_axis_index(dim, max(x.ndim, 1))
    return x - held_constant(x.max(dim, keepdims=True)) if x.size else x


@quiet
def softmax(input: Any, dim: int = -1) -> Any:
    """exp(input), scaled so that it sums to 1 along `dim`."""
    dtype, (x,) = floats(input)
    weights = np.exp(_below_maximum(x, dim))
    return (weights / weights.sum(dim, keepdims=True)).astype(dtype, copy=False)


@quiet
def log_softmax(input: Any, dim: int = -1) -> Any:
    """log(softmax(input, dim)), which stays finite where softmax underflows."""
    dtype, (x,) = floats(input)
    shifted = _below_maximum(x, dim)
    return (shifted - np.log(np.exp(shifted).sum(dim, keepdims=True))).astype(dtype, copy=False)


def masked_softmax(scores: Any) -> Any:
    """Along the last axis. A row that is all -inf becomes 0 / 1. Any other sums to 1 or more."""
    top = held_constant(scores.max(-1, keepdims=True, initial=-np.inf))
    weights = np.exp(scores - np.where(top == -np.inf, 0, top))
    total = weights.sum(-1, keepdims=True)
    # A lone weight sums to just 1, where `maximum` would halve the derivative.
    return weights / differentiated_as(np.maximum(total, 1), lambda: total)


def hardmax(x: Any) -> Any:
    """1 at every maximum of the last axis, else 0, in the dtype of `x`. A row with a NaN has no maximum."""
    (x,) = arrays(x)
    return (x == x.max(-1, keepdims=True)).astype(x.dtype) if x.size else x.copy()
