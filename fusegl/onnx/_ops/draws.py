"""Random draws, which the host makes anew at each call."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fusegl.onnx._registry import NeedsValue, dtype_of, operator, static, traced
from fusegl.trace import recording

Generator = np.random.RandomState | None  # a node with a seed has its own


def _drawn(generator: Generator, draw: Callable[[Any], Any], dtype: np.dtype) -> Any:
    current = recording.active()
    if not current.demand or current.loops or current.mapped_since:  # a plan, a body or a row would repeat it
        raise NeedsValue(None)
    return traced(np.asarray(draw(generator or np.random.default_rng())).astype(dtype))


def _like(x: Any, dtype: int | None) -> np.dtype:
    return x.dtype if dtype is None else dtype_of(dtype)


def _unit(generator: Generator, shape: Sequence[int]) -> Any:
    """Below 1 even in float32."""
    return _drawn(generator, lambda source: source.random(shape) * (1 - 2**-24), np.dtype(np.float32))


@operator("RandomNormal")
def normal(
    *, shape: Sequence[int], dtype: int = 1, mean: float = 0.0, scale: float = 1.0, generator: Generator
) -> Any:
    return _drawn(generator, lambda source: mean + scale * source.standard_normal(shape), dtype_of(dtype))


@operator("RandomNormalLike")
def normal_like(
    x: Any, *, dtype: int | None = None, mean: float = 0.0, scale: float = 1.0, generator: Generator
) -> Any:
    return _drawn(generator, lambda source: mean + scale * source.standard_normal(x.shape), _like(x, dtype))


@operator("RandomUniform")
def uniform(
    *, shape: Sequence[int], dtype: int = 1, low: float = 0.0, high: float = 1.0, generator: Generator
) -> Any:
    return _drawn(generator, lambda source: source.uniform(low, high, shape), dtype_of(dtype))


@operator("RandomUniformLike")
def uniform_like(
    x: Any, *, dtype: int | None = None, low: float = 0.0, high: float = 1.0, generator: Generator
) -> Any:
    return _drawn(generator, lambda source: source.uniform(low, high, x.shape), _like(x, dtype))


@operator("Bernoulli")
def bernoulli(x: Any, *, dtype: int | None = None, generator: Generator) -> Any:
    return (_unit(generator, x.shape) < x).astype(_like(x, dtype))


@operator("Multinomial")
def multinomial(logits: Any, *, dtype: int = 6, sample_size: int = 1, generator: Generator) -> Any:
    totals = np.cumsum(np.exp(logits - logits.max(-1, keepdims=True)), -1)[:, None]
    points = _unit(generator, (len(logits), sample_size, 1)) * totals[..., -1:]
    return (totals[..., :-1] <= points).sum(-1).astype(dtype_of(dtype))


@operator("Dropout")
def dropout(
    x: Any, rate: Any = None, training: Any = None, *, ratio: float = 0.5, generator: Generator
) -> Any:
    if training is None or not static(training):
        return x, np.broadcast_to(np.True_, x.shape)
    share = ratio if rate is None else static(rate).item()
    if not 0 <= share < 1:
        raise ValueError(f"the ratio must be from 0 to below 1, not {share}")
    is_kept = _unit(generator, x.shape) >= share if share else np.broadcast_to(np.True_, x.shape)
    return x * is_kept / (1 - share), is_kept
