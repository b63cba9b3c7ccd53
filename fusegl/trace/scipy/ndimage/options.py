"""SciPy's options that come one for each axis."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


def chosen_axes(axes: Any, rank: int) -> list[int]:
    if axes is None:
        return list(range(rank))
    return [int(axis) % rank for axis in (axes if np.iterable(axes) else [axes])]


def each_of(option: Any, count: int) -> Sequence[Any]:
    """A value for each axis, from one for all or from a sequence."""
    is_one = isinstance(option, str) or not np.iterable(option)
    return [option] * count if is_one else list(option)


class Pass(NamedTuple):
    """One axis of a separable filter."""

    axis: int
    size: int
    origin: int
    mode: str


def passes(rank: int, axes: Any, size: Any, origin: Any, mode: Any) -> list[Pass]:
    axes = chosen_axes(axes, rank)
    options = zip(axes, *(each_of(option, len(axes)) for option in (size, origin, mode)), strict=True)
    return [Pass(axis, int(size), origin, mode) for axis, size, origin, mode in options if size > 1]


def along(axis: int, value: Any, rank: int, others: int = 1) -> list[Any]:
    return [value if each == axis % rank else others for each in range(rank)]


def spread(kernel: Any, axes: Sequence[int], rank: int) -> Any:
    """With an axis of length 1 for each that isn't filtered. SciPy ignores the order of `axes` here."""
    return np.expand_dims(kernel, tuple(axis for axis in range(rank) if axis not in axes))


def spread_origins(origin: Any, axes: Sequence[int], rank: int) -> list[int]:
    origins = [int(each) for each in each_of(origin, len(axes))]
    if len(axes) == rank:  # SciPy then ignores their order here too
        return origins
    by_axis = dict(zip(axes, origins, strict=True))
    return [by_axis.get(axis, 0) for axis in range(rank)]


def flipped_origins(origins: Sequence[int], sizes: Sequence[int]) -> list[int]:
    """Those of a kernel once it is reversed."""
    return [-origin - (size % 2 == 0) for origin, size in zip(origins, sizes, strict=True)]
