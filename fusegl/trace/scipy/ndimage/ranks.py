"""Median and other rank filters."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fusegl.ir import networks
from fusegl.ir.composites.keys import from_key, to_key
from fusegl.ir.dtypes import INT32
from fusegl.ir.shape import Shape
from fusegl.trace.call_times import host_takes
from fusegl.trace.operands import as_node, traced
from fusegl.trace.recording import builder
from fusegl.trace.scipy.ndimage.calls import NoShader, implements_ndimage
from fusegl.trace.scipy.ndimage.extremes import (
    MOST_PIXELS,
    converted,
    extremes,
    leave_nan_to_scipy,
    require_plain_conversions,
)
from fusegl.trace.scipy.ndimage.options import chosen_axes, each_of, spread, spread_origins
from fusegl.trace.scipy.ndimage.windows import PAD_MODES, UNROLLED, Windows, stored, tap
from fusegl.trace.tracer import Tracer
from fusegl.trace.transforms.calls import differentiated_as

_MOST_WIRES, _MOST_IN_BOX = 49, 81  # of a sorting network that fits one shader


@implements_ndimage()
def median_filter(
    input: Any, size: Any, footprint: Any, output: Any, mode: Any, cval: Any, origin: Any, axes: Any
) -> Any:
    return percentile_filter(input, 50, size, footprint, output, mode, cval, origin, axes)


@implements_ndimage()
def percentile_filter(
    input: Any,
    percentile: Any,
    size: Any,
    footprint: Any,
    output: Any,
    mode: Any,
    cval: Any,
    origin: Any,
    axes: Any,
) -> Any:
    count = int(_footprint(input.ndim, size, footprint, axes).sum())
    percentile = percentile + 100.0 if percentile < 0 else percentile
    rank = count - 1 if percentile == 100 else int(float(count) * percentile / 100.0)
    return rank_filter(input, rank, size, footprint, output, mode, cval, origin, axes)


def _footprint(rank: int, size: Any, footprint: Any, axes: Any) -> np.ndarray:
    axes = chosen_axes(axes, rank)
    footprint = np.ones(each_of(size, len(axes))) if footprint is None else footprint
    return spread(np.asarray(footprint, bool), axes, rank)


@implements_ndimage()
def rank_filter(
    input: Any,
    rank: int,
    size: Any,
    footprint: Any,
    output: Any,
    mode: Any,
    cval: Any,
    origin: Any,
    axes: Any,
) -> Any:
    footprint = _footprint(input.ndim, size, footprint, axes)
    origins = spread_origins(origin, chosen_axes(axes, input.ndim), input.ndim)
    count = int(footprint.sum())
    rank = int(rank) % count
    if not isinstance(mode, str):
        raise NoShader("A rank filter's shader has one mode for all axes.")
    if rank in (0, count - 1):
        choose = np.maximum if rank else np.minimum
        return extremes(choose, input, None, footprint, None, output, mode, cval, origins, None)
    require_plain_conversions(input.dtype, output, mode, cval)
    fits_network = count <= (_MOST_IN_BOX if footprint.all() and input.itemsize <= 4 else _MOST_WIRES)
    windows = Windows.around(input, footprint.shape, origins, mode, cval)
    surrogate = partial(windows.mean_of_equals, footprint)
    is_vector = input.ndim == 1  # for which SciPy has a faster algorithm, with corners of its own
    if is_vector and not (fits_network and footprint.all() and count <= input.size and output == input.dtype):
        raise NoShader("SciPy has an algorithm of its own for this vector.", surrogate=surrogate)
    rate = 8 * math.log2(count) if is_vector else 15 * count
    if not fits_network and (footprint.size > min(MOST_PIXELS, 2 * count) or input.itemsize > 4):
        raise NoShader("The footprint is too large for a shader.", rate, surrogate)
    with host_takes(input.size * rate):
        select = _by_network if fits_network else _by_bisection
        result = select(windows.padded, footprint, rank)
        result = differentiated_as(result, partial(surrogate, result))
        leave_nan_to_scipy(input)
        if input.dtype.kind == "f" and PAD_MODES[mode] == "constant":
            leave_nan_to_scipy(traced(cval, input.dtype))
        return result if is_vector else converted(result, output)


def _by_network(picture: Any, footprint: np.ndarray, rank: int) -> Any:
    """The steps that don't bear on this rank are pruned later."""
    wires = [_keys(tap(picture, footprint.shape, at)) for at in np.argwhere(footprint).tolist()]
    key = _of_box(wires, footprint.shape, rank) if footprint.all() else _sorted(wires)[rank]
    if picture.itemsize < 4 and len(wires) > UNROLLED:  # a fragment shader would repeat it for 16 bytes
        key = stored(key)
    return _values(key, picture.dtype)


def _of_box(wires: list[Any], sizes: Shape, rank: int) -> Any:
    """A tile's windows share their sorted columns. With the rows sorted too, few places can hold the rank."""
    height = next(size for size in sizes if size > 1)
    width = len(wires) // height
    columns = [_sorted(wires[j::width]) for j in range(width)]
    candidates, below = [], 0
    for i, row in enumerate(zip(*columns, strict=True)):
        first = sum((height - i) * (width - j) > len(wires) - rank for j in range(width))
        stop = sum((i + 1) * (j + 1) <= rank + 1 for j in range(width))
        candidates.append(_sorted(row)[first:stop])
        below += first
    return _merged(candidates)[rank - below]


def _sorted(wires: Iterable[Any]) -> list[Any]:
    return _merged([[wire] for wire in wires])


def _merged(runs: Sequence[list[Any]]) -> list[Any]:
    """Sorted runs as one."""
    if len(runs) == 1:
        return runs[0]
    half = len(runs) // 2
    return networks.merged(_merged(runs[:half]), _merged(runs[half:]), _in_order)


def _in_order(a: Any, b: Any) -> tuple[Any, Any]:
    return np.minimum(a, b), np.maximum(a, b)


def _keys(pixels: Any) -> Any:
    """Integers in the same order. Their minimum needs no care for NaN and subnormals."""
    return Tracer(to_key(builder(), as_node(pixels)))


def _values(keys: Any, dtype: np.dtype) -> Any:
    return Tracer(from_key(builder(), as_node(keys), dtype))


def _by_bisection(picture: Any, footprint: np.ndarray, rank: int) -> Any:
    """Finds the result a bit at a time, by counting the pixels that lie below a trial value."""
    keys = stored(_keys(picture))
    windows = Windows(keys, footprint.shape, 0, "constant", 0)
    bits = 1 if picture.dtype == bool else 8 * picture.itemsize
    is_signed = picture.dtype.kind in "if" or bits == 32
    found = np.full_like(windows.at([0] * keys.ndim), -(2 ** (bits - 1)) if is_signed else 0)
    for bit in reversed(range(bits)):
        trial = found + np.uint32(1 << bit).astype(INT32)

        def is_below(pixels: Any, is_inside: Any, trial: Any = trial) -> Any:
            below = pixels < trial[..., *[None] * is_inside.ndim]
            return (below if footprint.all() else below & is_inside).astype(INT32)

        found = stored(np.where(windows.folded(np.add, is_below, footprint) <= rank, trial, found))
    return _values(found, picture.dtype)
