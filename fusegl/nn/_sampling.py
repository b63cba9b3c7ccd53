"""Draws an index from logits, given the random number."""

from typing import Any

import numpy as np

from fusegl.nn._arrays import arrays, common_shape, counting, floats, quiet
from fusegl.trace import recording
from fusegl.trace.floats import HostNumber, compute
from fusegl.trace.operands import as_node, holds_stand_ins

_BAD_TEMPERATURE = "temperature must be 0 or more"
_NO_CHOICE = "nothing can be sampled: a logit or u is NaN, or all the logits of a row are -inf"


def not_negative(temperature: Any) -> Any:
    if not np.all(np.greater_equal(temperature, 0)):
        raise ValueError(f"{_BAD_TEMPERATURE}, not {temperature}")
    return temperature


def _checked(temperature: Any) -> Any:
    """Has each call check it, so that its value needn't join the cache key."""
    if type(temperature) is HostNumber:
        return compute(not_negative, temperature)
    if not holds_stand_ins(temperature):
        return not_negative(temperature)
    (temperature,) = arrays(temperature)
    _require_none(~(temperature >= 0), _BAD_TEMPERATURE)
    return temperature


def _require_none(bad: Any, message: str) -> None:
    if holds_stand_ins(bad):
        recording.require_none(as_node(bad), ValueError, message)
    elif np.any(bad):
        raise ValueError(message)


def _narrowed(value: Any, dtype: np.dtype) -> Any:
    """A Python float is converted on the host, so that the shader needs no float64 for it."""
    return compute(dtype.type, value) if type(value) is HostNumber else value


@quiet
def sample(logits: Any, u: Any, temperature: Any = 1.0) -> Any:
    """The index at which the cumulative softmax of logits / temperature first exceeds the uniform `u`.

    It is along the last axis; `u` and `temperature` broadcast with the others. A temperature of 0 gives
    the first maximum. The index is always in range, and its probability is above 0.
    """
    _, (x,) = floats(logits)
    temperature = _checked(temperature)
    is_random = np.greater(temperature, 0)
    x, u, temperature, is_random = arrays(
        x, _narrowed(u, x.dtype), _narrowed(temperature, x.dtype), is_random
    )
    if not x.ndim or not x.shape[-1]:
        raise ValueError(f"logits must have a last axis that isn't empty, but their shape is {x.shape}")
    common_shape("the logits' leading axes, u and temperature", x.shape[:-1], u.shape, temperature.shape)
    u = np.where(is_random, np.maximum(u.astype(x.dtype), 0), 0)[..., None]
    temperature = np.abs(temperature.astype(x.dtype))[..., None]  # -0.0 would turn the logits over
    top = x.max(-1, keepdims=True)
    # Subtracting first keeps a low temperature from overflowing. The tests keep out 0 / 0 and inf / inf.
    weights = np.where(x == -np.inf, 0, np.exp(np.where(x == top, 0, (x - top) / temperature)))
    # A subnormal weight counts as none on any device, so that its underflow needn't be watched.
    has_chance = weights >= np.finfo(weights.dtype).tiny
    running = np.cumsum(np.where(has_chance, weights, 0), -1)
    first_above = (running <= u * running[..., -1:]).sum(-1, np.int32, keepdims=True)
    # Rounding, or u = 1, may run on past the last entry that has a chance.
    positions = counting(x.shape[-1], x)
    chosen = np.where((positions <= first_above) & has_chance & ~np.isnan(u), positions, -1).max(-1)
    _require_none(chosen < 0, _NO_CHOICE)
    return chosen.astype(np.int64)
