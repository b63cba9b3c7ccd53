"""A picture's continuation past its edges, and the windows that slide over it."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from fusegl.ir.graph import Node
from fusegl.ir.index import Index, axes
from fusegl.ir.primitives import Materialize, View
from fusegl.trace.operands import as_node, traced
from fusegl.trace.recording import builder
from fusegl.trace.scipy.ndimage.calls import NoShader, decided
from fusegl.trace.scipy.ndimage.options import Pass, along
from fusegl.trace.tracer import Tracer
from fusegl.trace.transforms.calls import differentiated_as

PAD_MODES = {
    "reflect": "symmetric",
    "grid-mirror": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "grid-wrap": "wrap",
    "constant": "constant",
    "grid-constant": "constant",
}
UNROLLED = 32  # taps, past which a loop is faster
_LONG_ROW = 16  # pixels
_DRIFT = 2.0**-20  # of the level, which the roundings of a flat region's mean stay within
_BLOCK = 4  # pixels, of which a tile holds a whole number


class Windows:
    """`widths`, `mode` and `fill` are as for `np.pad`. The last is converted to the picture's dtype."""

    def __init__(self, x: Any, sizes: Sequence[int], widths: Any, mode: Any, fill: Any) -> None:
        self.sizes, self.dtype = sizes, x.dtype
        self._x, self._widths, self._mode, self._fill = x, widths, mode, fill
        # Long windows on a colour picture share their fetches only if each row counts as one run of numbers.
        self._joins_channels = x.shape[-1] < _LONG_ROW and sizes[-1] == 1 and math.prod(sizes) > UNROLLED

    @classmethod
    def around(cls, x: Any, sizes: Sequence[int], origins: Sequence[int], mode: str, cval: Any) -> Self:
        """A window for each pixel."""
        widths = [(n // 2 + origin, (n - 1) // 2 - origin) for n, origin in zip(sizes, origins, strict=True)]
        if np.min(widths) < 0:
            raise NoShader("The origin lies outside the kernel.")
        return cls(x, sizes, widths, PAD_MODES[mode], cval)

    @classmethod
    def of_pass(cls, x: Any, line: Pass, cval: Any) -> Self:
        sizes, origins = along(line.axis, line.size, x.ndim), along(line.axis, line.origin, x.ndim, 0)
        return cls.around(x, sizes, origins, line.mode, cval)

    @cached_property
    def padded(self) -> Any:
        if self._mode == "constant":
            return np.pad(self._x, self._widths, constant_values=traced(self._fill, self.dtype))
        return np.pad(self._x, self._widths, self._mode)

    @cached_property
    def _for_loops(self) -> Any:
        """A loop fetches several pixels of a row at once only if the row doesn't turn round on the way."""
        innermost = max(axis for axis, size in enumerate(self.sizes) if size > 1)
        if self._mode == "constant" or math.prod(self._x.shape[innermost + 1 :]) >= _LONG_ROW:
            return self.padded
        # Unless the picture is stored, the kernel that pads would compute it, fetching single pixels.
        source = self._x if _is_in_memory(as_node(self._x)) else stored(self._x)
        return stored(np.pad(source, self._widths, self._mode))

    def at(self, offset: Sequence[int]) -> Any:
        """The pixel at this offset in each window."""
        return tap(self._for_loops if self._joins_channels else self.padded, self.sizes, offset)

    def under(self, footprint: np.ndarray) -> list[Any]:
        return [self.at(offset) for offset in np.argwhere(footprint).tolist()]

    def folded(self, combine: np.ufunc, term: Callable[..., Any], *kernels: Any) -> Any:
        """Combines `term(pixels, *kernels)` over each window, in a loop for each axis that it spans."""
        picture, long = self._for_loops, [axis for axis, size in enumerate(self.sizes) if size > 1]
        sizes = [self.sizes[axis] for axis in long]
        shape = (*(n - size + 1 for n, size in zip(picture.shape, self.sizes, strict=True)), *sizes)
        coords = list(axes(shape)[: picture.ndim])
        for axis, offset in zip(long, axes(shape)[picture.ndim :], strict=True):
            coords[axis] += offset
        pixels = Tracer(builder().view(as_node(picture), shape, coords))
        result = term(pixels, *(kernel.reshape(sizes) for kernel in kernels))
        for _ in long:
            result = combine.reduce(result, -1, result.dtype)
        return result

    def mean_of_equals(self, footprint: np.ndarray, chosen: Any) -> Any:
        """For a derivative, which a window's pixels share if they have the chosen value."""

        def is_chosen(pixels: Any, is_inside: Any) -> Any:
            return (pixels.astype(chosen.dtype) == chosen[..., *[None] * is_inside.ndim]) & is_inside

        total = self.folded(np.add, lambda a, b: np.where(is_chosen(a, b), a, 0), footprint)
        return total / self.folded(np.add, lambda a, b: is_chosen(a, b).astype(a.dtype), footprint)

    def levelled(self, mean: Any, scale: float = 1.0) -> Any:
        """`mean` is a weighted mean of each window, times `scale`."""
        first, last = self.at([0] * len(self.sizes)), self.at([size - 1 for size in self.sizes])
        return levelled(mean, first.astype(mean.dtype) * scale, first == last)

    def finished(self, result: Any, dtype: np.dtype) -> Any:
        """The function `finished`, for what is computed from `at` or `folded`."""
        if not self._joins_channels:
            return finished(result, dtype)
        return stored(finished(result.reshape(*result.shape[:-2], -1), dtype)).reshape(result.shape)

    def combined(self, combine: np.ufunc, dtype: np.dtype) -> Any:
        """Combines all the pixels of each window, an axis at a time."""
        result = self.padded
        for axis, size in enumerate(self.sizes):
            result = _running(combine, result, size, axis, dtype) if size > 1 else result
        return result.astype(dtype)


def levelled(mean: Any, pixel: Any, looks_flat: Any) -> Any:
    """Keeps a flat region at its very level, given one of the pixels that each mean is taken over.

    SciPy does so by computing in float64. In float32, 255 could become 254.99998, and a variance negative.
    """
    if mean.dtype != np.float32:
        return mean
    level = pixel.astype(mean.dtype)
    snapped = np.where(looks_flat & (abs(mean - level) <= abs(level) * _DRIFT), level, mean)
    return differentiated_as(snapped, lambda: mean)


def stored(picture: Any) -> Any:
    return Tracer(builder().materialize(as_node(picture), "a filter's next step reads it"))


def _is_in_memory(node: Node) -> bool:
    while isinstance(node.op, View):
        (node,) = node.args
    return node.op.is_given or isinstance(node.op, Materialize)


def finished(result: Any, dtype: np.dtype) -> Any:
    """Converted as by C on x86-64, so a negative number wraps round in an unsigned picture.

    A kernel's tiles share their fetches only if it writes rows of whole words, so it gets spare columns.
    """
    result = (result.astype(np.int64) if dtype == np.uint32 else result).astype(dtype)
    width = result.shape[-1]
    if result.ndim == 1 or width < _LONG_ROW or width * dtype.itemsize % 4 == 0:
        return result
    wider = _taken(result, result.ndim - 1, math.ceil(width / _LONG_ROW) * _LONG_ROW, lambda i: i, 0)
    return stored(wider)[..., :width]


def tap(picture: Any, sizes: Sequence[int], offset: Sequence[int]) -> Any:
    """The pixel at this offset in each window."""
    box = zip(offset, picture.shape, sizes, strict=True)
    return Tracer(builder().part(as_node(picture), [range(at, at + n - size + 1) for at, n, size in box]))


def _running(combine: np.ufunc, picture: Any, size: int, axis: int, dtype: np.dtype) -> Any:
    """Combines each run of `size` pixels along an axis, with work that hardly grows with the size.

    The runs that start in one block share all but a few pixels, and that part is a run of whole blocks.
    """

    def taps(length: int, position: Callable[[Index], Index], start: int, stop: int) -> list[Any]:
        return [_taken(picture, axis, length, position, at).astype(dtype) for at in range(start, stop)]

    length = picture.shape[axis] - size + 1
    if size <= UNROLLED:
        return _in_pairs(combine, taps(length, lambda i: i, 0, size))
    own, count = _BLOCK - 1, -(-length // _BLOCK)
    blocks, rest = divmod(size - own, _BLOCK)
    by_block = reduce(combine, taps(count + blocks - 1, lambda i: i * _BLOCK, own, own + _BLOCK))
    left_over = taps(count, lambda i: i * _BLOCK, size - rest, size)
    shared = stored(reduce(combine, left_over, _running(combine, stored(by_block), blocks, axis, dtype)))
    # A pixel at the block's start that a run has left behind makes way for one at its end.
    heads, tails = (taps(length, lambda i: i // _BLOCK * _BLOCK, start, start + own) for start in (0, size))
    shape = tuple(along(axis, length, picture.ndim))
    place = Tracer(builder().index(shape, axes(shape)[axis] % _BLOCK))
    ends = (np.where(place <= at, heads[at], tails[at]) for at in range(own))
    return reduce(combine, ends, _taken(shared, axis, length, lambda i: i // _BLOCK, 0))


def _in_pairs(combine: np.ufunc, pixels: list[Any]) -> Any:
    """So the runs of one tile have most of their steps in common."""
    if len(pixels) == 1:
        return pixels[0]
    half = 2 ** ((len(pixels) - 1).bit_length() - 1)  # the largest power of two below their number
    return combine(_in_pairs(combine, pixels[:half]), _in_pairs(combine, pixels[half:]))


def _taken(picture: Any, axis: int, length: int, position: Callable[[Index], Index], offset: int) -> Any:
    shape = (*picture.shape[:axis], length, *picture.shape[axis + 1 :])
    coords = list(axes(shape))
    coords[axis] = position(coords[axis]) + offset
    return Tracer(builder().view(as_node(picture), shape, coords))


def holds_fill(dtype: np.dtype, mode: str, cval: Any) -> bool:
    """Whether all that lies past the edges of such a picture is exactly of its dtype."""
    if PAD_MODES[mode] != "constant" or dtype == np.float64:
        return True
    if isinstance(cval, np.ndarray | np.generic) and np.can_cast(cval.dtype, dtype):
        return True
    return type(cval) is not Tracer and decided(_is_exact, cval, dtype)


def _is_exact(number: Any, dtype: np.dtype) -> bool:
    with np.errstate(all="ignore"):
        return float(np.float64(number).astype(dtype)) == float(number)
