"""Scaled dot-product attention."""

import math
from typing import Any

import numpy as np

from fusegl.nn._arrays import arrays, common_shape, counting, floats, quiet
from fusegl.nn._softmax import masked_softmax


def _shared_heads(name: str, x: Any, query: Any) -> Any:
    """Each head of `x`, repeated for its group of the query's heads."""
    if min(x.ndim, query.ndim) < 3 or not x.shape[-3] or query.shape[-3] % x.shape[-3]:
        raise ValueError(
            f"for enable_gqa, {name}'s heads (axis -3 of {x.shape}) must divide query's, in {query.shape}"
        )
    return np.repeat(x, query.shape[-3] // x.shape[-3], axis=-3)


def _masked(scores: Any, mask: Any) -> Any:
    scores, mask = arrays(scores, mask)
    if mask.dtype.kind not in "bf":
        raise TypeError(f"attn_mask must be bool or float, not {mask.dtype}")
    if common_shape("attn_mask and the scores", mask.shape, scores.shape) != scores.shape:
        raise ValueError(f"attn_mask of shape {mask.shape} must broadcast to the scores' {scores.shape}")
    return np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask.astype(scores.dtype)


@quiet
def attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """softmax(query @ key.mT * scale + attn_mask) @ value, as torch's `scaled_dot_product_attention`.

    A bool mask is True where a query may attend. A query that may attend to nothing gives zeros.
    """
    if dropout_p != 0:
        raise ValueError(f"attention is for inference: dropout_p must be 0, not {dropout_p!r}")
    if is_causal and attn_mask is not None:
        raise ValueError("give either attn_mask or is_causal=True, not both")
    dtype, (q, k, v) = floats(query, key, value)
    if min(q.ndim, k.ndim, v.ndim) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise ValueError(
            "attention takes a query [..., L, E], a key [..., S, E] and a value [..., S, V], "
            f"not {q.shape}, {k.shape} and {v.shape}"
        )
    if enable_gqa:
        k, v = _shared_heads("key", k, q), _shared_heads("value", v, q)
    common_shape("the leading axes of query, key and value", q.shape[:-2], k.shape[:-2], v.shape[:-2])
    scores = q @ k.mT * (1 / math.sqrt(max(q.shape[-1], 1)) if scale is None else scale)
    if is_causal:
        attn_mask = counting(q.shape[-2], q)[:, None] >= counting(k.shape[-2], q)
    if attn_mask is not None:
        scores = _masked(scores, attn_mask)
    return (masked_softmax(scores) @ v).astype(dtype, copy=False)
