"""What the Fourier transforms of NumPy and of SciPy have in common."""

import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fusegl.ir.composites.fourier import Fourier, Function, Norm
from fusegl.ir.composites.fourier.pair import replaced, resized
from fusegl.ir.dtypes import real_of
from fusegl.ir.shape import Shape
from fusegl.trace import floats
from fusegl.trace.operands import as_node
from fusegl.trace.recording import builder
from fusegl.trace.tracer import Tracer

# Each stem's function. A Hermitian transform is the opposite real one, with a conjugate spectrum.
STEMS: dict[str, Function] = {
    "fft": "fftn",
    "ifft": "ifftn",
    "rfft": "rfftn",
    "irfft": "irfftn",
    "hfft": "irfftn",
    "ihfft": "rfftn",
}
OPPOSITE_NORMS: dict[str, Norm] = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


class Extents(NamedTuple):
    """The axes that a call transforms, and the signal's length along each."""

    axes: tuple[int, ...]
    lengths: Shape

    @classmethod
    def of(cls, shape: Shape, s: Any, axes: Any, is_halved: bool = False) -> "Extents":
        """From arguments that the library has accepted. With `is_halved`, `shape` is half a spectrum's."""
        given = None if s is None else _integers(s)
        if axes is None:
            axes = range(-len(shape if given is None else given), 0)
        axes = tuple(normalize_axis_index(axis, len(shape)) for axis in _integers(axes))
        lengths = [shape[axis] for axis in axes]
        if given is not None:
            lengths = [own if length == -1 else length for own, length in zip(lengths, given, strict=True)]
        elif is_halved:
            lengths[-1] = 2 * (lengths[-1] - 1)
        return cls(axes, tuple(lengths))

    def applied_to(self, shape: Shape) -> Shape:
        for axis, length in zip(self.axes, self.lengths, strict=True):
            shape = replaced(shape, axis, length)
        return shape


def _integers(value: Any) -> list[int]:
    return list(map(operator.index, value if np.ndim(value) else [value]))


def tiny_lengths(lengths: Any) -> Any:
    """An `n` or an `s` that is as right or wrong as this one, and quick to try on a tiny array."""
    if isinstance(lengths, int | np.integer):
        return min(operator.index(lengths), 2)
    if np.ndim(lengths):
        return [tiny_lengths(each) for each in lengths]
    return floats.pin(lengths)


def primitive(module: str, stem: str, extents: Extents, norm: Any) -> Fourier:
    norm = norm or "backward"
    return Fourier(STEMS[stem], *extents, OPPOSITE_NORMS[norm] if "hfft" in stem else norm, module)


def transform(module: str, stem: str, x: Any, extents: Extents, norm: Any, dtype: np.dtype) -> Any:
    """`x` is cropped or padded first. `dtype` is the result's."""
    b, op, real = builder(), primitive(module, stem, extents, norm), real_of(dtype)
    if op.function == "rfftn":
        node = as_node(x, real)
    else:
        spectrum = np.conjugate(x) if stem == "hfft" else x
        node = b.as_pairs(as_node(spectrum, np.promote_types(real, np.complex64)))
    taken, given = op.shapes(x.shape)
    for axis in op.axes:
        node = resized(b, node, axis, taken[axis])
    node = b.add(op, (node,), given, real)
    result = Tracer(node if op.function == "irfftn" else b.as_complex(node))
    return np.conjugate(result) if stem == "ihfft" else result
