"""What convolution and pooling share: their options, and the windows that they slide."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

Sizes = int | Sequence[int]  # one for all the spatial axes, or one for each
Padding = Sequence[tuple[int, int]]  # before and after each spatial axis


def per_axis(name: str, value: Any, rank: int, least: int = 1) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, value if np.ndim(value) else [value]))
    except TypeError:
        sizes = ()
    if len(sizes) not in (1, rank):
        raise ValueError(f"{name} must be an int or a sequence of {rank}, not {value!r}")
    if min(sizes) < least:
        raise ValueError(f"{name} must be at least {least}, not {value!r}")
    return sizes * (rank // len(sizes))


def batched(x: Any, rank: int) -> Any:
    """`x` with a batch axis, if it has none."""
    if x.ndim not in (rank + 1, rank + 2):
        raise ValueError(
            f"the input must have {rank + 2} axes (batch, channels and {rank} spatial), "
            f"or {rank + 1} without the batch, but its shape is {x.shape}"
        )
    if not all(x.shape[-rank:]):
        raise ValueError(f"the input, of shape {x.shape}, has an empty spatial axis")
    return x if x.ndim == rank + 2 else x[None]


def spans(kernel: Sequence[int], dilations: Sequence[int]) -> tuple[int, ...]:
    """How far a window reaches along each axis."""
    return tuple((size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True))


def windows(
    x: Any,
    kernel: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    dilations: Sequence[int],
    fill: Any = 0,
) -> Any:
    """A view [..., *positions, *kernel] of `x` [..., *spatial], once it is padded with `fill`."""
    rank, reach = len(kernel), spans(kernel, dilations)
    if any(map(any, padding)):
        x = np.pad(x, [(0, 0)] * (x.ndim - rank) + list(padding), constant_values=fill)
    if any(span > extent for span, extent in zip(reach, x.shape[-rank:], strict=True)):
        raise ValueError(f"the kernel spans {reach}, which is more than the padded input's {x.shape[-rank:]}")
    every: Any = sliding_window_view(x, reach, tuple(range(-rank, 0)))
    return every[..., *(slice(None, None, step) for step in (*strides, *dilations))]
