"""What NumPy does for a plan. Each routine fills its first argument, which overlaps no other."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fusegl.runtime.run.fourier import fftn, ifftn, irfftn, multiply, rfftn

_COPIED_BYTES = 1 << 20  # of a convolution's windows at a time, so that they stay in the cache
_FEW_RANKS, _LONG_ROW = 16, 2048  # for partitions to beat a sort


def matmul(out: np.ndarray, a: np.ndarray, b: np.ndarray, batch: int, rows: int, inner: int) -> None:
    """All three have these numbers of batch, row and inner axes, and then the columns'. Unused ones are 1."""
    if parts := _parts(a, out) or _parts(b, out):
        for part in parts:
            matmul(out[part], _taken(a, part), _taken(b, part), batch, rows, inner)
        return
    last = batch + rows + inner
    m = math.prod(a.shape[batch : batch + rows])
    k, n = math.prod(b.shape[batch:last]), math.prod(b.shape[last:])
    np.matmul(
        _for_blas(a.reshape(*a.shape[:batch], m, k)),
        _for_blas(b.reshape(*b.shape[:batch], k, n)),
        out=out.reshape(*out.shape[:batch], m, n, copy=False),
    )


def _parts(factor: np.ndarray, out: np.ndarray) -> list[tuple[slice, ...]]:
    """Of the result, if a copy of the factor would be large, and larger than the memory that it views."""
    if factor.nbytes <= _COPIED_BYTES:
        return []
    span = sum((extent - 1) * abs(step) for extent, step in zip(factor.shape, factor.strides, strict=True))
    shared = [axis for axis in range(out.ndim) if min(factor.shape[axis], out.shape[axis]) > 1]
    if factor.nbytes <= span + factor.itemsize or not shared:
        return []
    extent, before = out.shape[shared[0]], [slice(None)] * shared[0]
    step = math.ceil(extent / math.ceil(factor.nbytes / _COPIED_BYTES))
    return [(*before, slice(start, start + step)) for start in range(0, extent, step)]


def _taken(factor: np.ndarray, part: tuple[slice, ...]) -> np.ndarray:
    return factor if factor.shape[len(part) - 1] == 1 else factor[part]


def _for_blas(matrices: np.ndarray) -> np.ndarray:
    """For other strides, NumPy may fall back on a plain loop."""
    (m, n), (down, along), size = matrices.shape[-2:], matrices.strides[-2:], matrices.itemsize
    by_rows = (along == size or n == 1) and (down >= n * size or m == 1)
    by_columns = (down == size or m == 1) and (along >= m * size or n == 1)
    return matrices if by_rows or by_columns else np.ascontiguousarray(matrices)


def sort(out: np.ndarray, keys: np.ndarray, stable: bool) -> None:
    out[...] = keys
    out.sort(stable=stable)


def argsort(out: np.ndarray, keys: np.ndarray, stable: bool) -> None:
    out[...] = np.argsort(keys, stable=stable)


def select(out: np.ndarray, values: np.ndarray, ranks: np.ndarray) -> None:
    """As the primitive `Select`. NumPy partitions with SIMD only at one rank at a time."""
    ordered, distinct = np.array(values, order="C"), np.unique(ranks)
    if len(distinct) > _FEW_RANKS or ordered.shape[1] < _LONG_ROW:
        ordered.sort()
    else:
        _place(ordered, distinct)
    out[...] = np.take_along_axis(ordered, ranks, -1)


def _place(rows: np.ndarray, ranks: np.ndarray) -> None:
    """Puts the values of these ascending ranks where a sort would. Other values may be lost."""
    if not len(ranks):
        return
    if ranks[-1] == rows.shape[1] - 1:
        largest = rows.max(axis=1)
        _place(rows, ranks[:-1])
        rows[:, -1] = largest
        return
    # A quantile lies between two neighbours. Once the upper one is placed, the lower is a maximum.
    middle = min((len(ranks) // 2) | 1, len(ranks) - 1)
    rank = ranks[middle]
    rows.partition(rank)
    _place(rows[:, :rank], ranks[:middle])
    _place(rows[:, rank + 1 :], ranks[middle + 1 :] - rank - 1)


def partition(out: np.ndarray, values: np.ndarray, *ranks: int) -> None:
    out[...] = values
    out.partition(ranks)


def argpartition(out: np.ndarray, values: np.ndarray, *ranks: int) -> None:
    out[...] = np.argpartition(values, ranks)


def reduce(out: np.ndarray, values: np.ndarray, ufunc: str) -> None:
    getattr(np, ufunc).reduce(values, axis=-1, out=out)


def at(out: np.ndarray, base: np.ndarray, rows: np.ndarray, values: np.ndarray, ufunc: str) -> None:
    """As the primitive `ScatterReduce`."""
    out[...] = base
    table = out.reshape(-1, len(values))
    if rows.view(np.uint32).max() >= len(table):
        inside = rows.view(np.uint32) < len(table)
        rows, values = rows[inside], values[:, inside]
    rows = rows.astype(np.intp)
    # As in np.histogram, since a float32 sum in a row would lose its later terms.
    wide = np.float64 if ufunc == "add" and out.dtype.kind == "f" else out.dtype
    for column, terms in zip(table.T, values, strict=True):
        combined = column.astype(wide, copy=False)
        getattr(np, ufunc).at(combined, rows, terms.astype(wide, copy=False))
        if combined is not column:
            column[...] = combined


def library(out: np.ndarray, *args: Any) -> None:
    """The arrays are followed by a `LibraryCall`."""
    args[-1].fill(out, args[:-1])


ROUTINES: dict[str, Callable[..., Any]] = {
    each.__name__: each
    for each in (
        *(matmul, sort, argsort, select, partition, argpartition, reduce, at, library),
        *(fftn, ifftn, rfftn, irfftn, multiply),
    )
}
