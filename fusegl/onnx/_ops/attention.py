"""Attention, and rotary position embeddings."""

import math
from typing import Any

import numpy as np

from fusegl import nn
from fusegl.api.loops import scan
from fusegl.nn._arrays import counting, floats, require_shape
from fusegl.nn._attention import _masked, _shared_heads
from fusegl.nn._softmax import masked_softmax
from fusegl.onnx._registry import Unsupported, dtype_of, operator, traced


def _heads(x: Any, count: int | None) -> Any:
    """As [batch, heads, length, size], which a 3-D `x` is split into."""
    if x.ndim == 4 and (not count or x.shape[1] == count):
        return x
    if x.ndim != 3 or not count or x.shape[2] % count:
        raise ValueError(f"an input of shape {x.shape} doesn't suit {count or 'an unknown number of'} heads")
    return x.reshape(*x.shape[:2], count, x.shape[2] // count).swapaxes(1, 2)


def _packed(y: Any, ndim: int) -> Any:
    """Undoes `_heads`."""
    return y if ndim == 4 else y.swapaxes(1, 2).reshape(len(y), y.shape[2], y.shape[1] * y.shape[3])


@operator("Attention")
def attention(
    query: Any,
    key: Any,
    value: Any,
    mask: Any = None,
    past_key: Any = None,
    past_value: Any = None,
    lengths: Any = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int | None = None,
    left_window_size: int = -1,
    q_num_heads: int | None = None,
    qk_matmul_output_mode: int = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int | None = None,
) -> Any:
    if qk_matmul_output_mode not in range(4):
        raise Unsupported(f"qk_matmul_output_mode={qk_matmul_output_mode}")
    if min(left_window_size, right_window_size) < -1:
        raise ValueError("a window's size must be -1 or more")
    if (past_key is None) != (past_value is None) or not (past_key is None or lengths is None):
        raise ValueError("past_key and past_value come together, and without nonpad_kv_seqlen")
    q, key, value = _heads(query, q_num_heads), _heads(key, kv_num_heads), _heads(value, kv_num_heads)
    offset = 0  # the first query's position among the keys
    if past_key is not None:
        offset = past_key.shape[2]
        key, value = np.concatenate([past_key, key], 2), np.concatenate([past_value, value], 2)
    _, (q, k, v) = floats(q, key, value)
    k, v = _shared_heads("key", k, q), _shared_heads("value", v, q)
    raw = q @ k.mT * (1 / math.sqrt(max(q.shape[3], 1)) if scale is None else scale)
    scores = capped = softcap * np.tanh(raw / softcap) if softcap else raw
    if mask is not None:
        mask = mask if mask.dtype == bool else mask.astype(q.dtype, copy=False)
        if mask.ndim and (missing := k.shape[2] - mask.shape[-1]) > 0:
            sides = [(0, 0)] * (mask.ndim - 1) + [(0, missing)]
            mask = np.pad(mask, sides, constant_values=False if mask.dtype == bool else -np.inf)
        scores = _masked(scores, mask)
    keys = counting(k.shape[2], q)
    if lengths is not None:
        require_shape("nonpad_kv_seqlen", lengths, q.shape[:1])
        lengths = np.clip(lengths, 0, 1 << 30).astype(np.int32).reshape(-1, 1, 1, 1)
        scores, offset = _masked(scores, keys < lengths), lengths - q.shape[2]
    ahead = keys - (counting(q.shape[2], q)[:, None] + offset)
    if is_causal or right_window_size >= 0:
        scores = _masked(scores, ahead <= (0 if is_causal else right_window_size))
    if left_window_size >= 0:
        scores = _masked(scores, ahead >= -left_window_size)
    wide = scores.astype(np.promote_types(q.dtype, dtype_of(softmax_precision or 1)), copy=False)
    weights = masked_softmax(wide).astype(q.dtype, copy=False)
    y, stage = _packed(weights @ v, query.ndim), (raw, capped, scores, weights)[qk_matmul_output_mode]
    return y.astype(query.dtype, copy=False), key, value, stage.astype(query.dtype, copy=False)


@operator("RotaryEmbedding")
def rotary_embedding(
    x: Any,
    cos: Any,
    sin: Any,
    positions: Any = None,
    *,
    interleaved: int = 0,
    num_heads: int | None = None,
    rotary_embedding_dim: int = 0,
) -> Any:
    if positions is not None:
        cos, sin = nn.embedding(positions, cos), nn.embedding(positions, sin)
    dtype, (heads, cos, sin) = floats(_heads(x, num_heads if x.ndim == 3 else None), cos, sin)
    size = rotary_embedding_dim or heads.shape[3]
    if not 0 < size <= heads.shape[3] or cos.shape != sin.shape or cos.shape[2:] != (size / 2,):
        raise ValueError(
            f"can't rotate {size} of a head's {heads.shape[3]} elements by cosines of shape {cos.shape} "
            f"and sines of shape {sin.shape}"
        )
    cos, sin, turned = cos[:, None], sin[:, None], heads[..., :size]
    a, b = (turned[..., ::2], turned[..., 1::2]) if interleaved else np.split(turned, 2, axis=-1)
    turned = np.stack([a * cos - b * sin, a * sin + b * cos], -1 if interleaved else -2).reshape(turned.shape)
    return _packed(np.concatenate([turned, heads[..., size:]], -1), x.ndim).astype(dtype, copy=False)


@operator("LinearAttention")
def linear_attention(
    query: Any,
    key: Any,
    value: Any,
    past: Any = None,
    decay: Any = None,
    beta: Any = None,
    *,
    kv_num_heads: int,
    q_num_heads: int,
    chunk_size: int = 64,  # only a hint
    scale: float = 0.0,
    update_rule: str = "gated_delta",
    v_num_heads: int = 0,
    outputs: int,
) -> Any:
    if update_rule not in ("linear", "gated", "delta", "gated_delta"):
        raise Unsupported(f"update_rule={update_rule!r}")
    if ("gated" in update_rule, "delta" in update_rule) != (decay is not None, beta is not None):
        raise ValueError("decay goes with the gated rules and no others, and beta with the delta rules")
    heads, state_dtype = v_num_heads or kv_num_heads, (query if past is None else past).dtype
    _, (q, k, v, past, decay, beta) = floats(traced(query), key, value, past, decay, beta)
    q, k, v = _heads(q, q_num_heads), _heads(k, kv_num_heads), _heads(v, heads)
    k = _shared_heads("key", k, v)
    q = _shared_heads("query", q, v) if v_num_heads else q
    shape = (len(q), heads, k.shape[3], v.shape[3])
    require_shape("past_state", past, shape)

    def step(state: Any, row: Any) -> tuple[Any, Any]:
        q, k, v, decay, beta = row
        state = state if decay is None else state * np.exp(decay)[..., None]
        v = v if beta is None else beta * (v - np.vecmat(k, state))
        state = state + k[..., None] * v[..., None, :]
        y = np.vecmat(q, _shared_heads("the state", state, q[..., None]))
        return state, (y, state if outputs > 2 else None)

    decay = None if decay is None else _heads(decay, heads)
    beta = None if beta is None else _heads(beta, beta.shape[-1])
    rows = [None if each is None else np.moveaxis(each, 2, 0) for each in (q, k, v, decay, beta)]
    state, (y, states) = scan(step, np.zeros_like(q, shape=shape) if past is None else past, rows)
    y = _packed(np.moveaxis(y, 0, 2), 3) * (scale or 1 / math.sqrt(max(q.shape[3], 1)))
    kept = [state] if states is None else [state, states.swapaxes(0, 1)]
    return y.astype(query.dtype), *(each.astype(state_dtype) for each in kept)
