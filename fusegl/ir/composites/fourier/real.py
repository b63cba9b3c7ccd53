"""Transforms of real signals. One of even length is taken for half as many complex numbers."""

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.composites.fourier.bluestein import fft
from fusegl.ir.composites.fourier.pair import Pair, along, replaced, resized, roots
from fusegl.ir.graph import Node
from fusegl.ir.index import axes
from fusegl.ir.value import Value
from fusegl.limits import Limits


def rfft(b: Builder, signal: Node, axis: int, scale: float, limits: Limits) -> Node:
    length = signal.shape[axis]
    half = length // 2
    if length % 2:
        pairs = b.stack([signal, b.full(signal.shape, 0, signal.dtype)])
        spectrum = Pair.of(b, resized(b, fft(b, pairs, axis, False, scale, limits), axis, half + 1))
        return _with_real_ends(b, spectrum, axis, length).stacked()

    shape = replaced(signal.shape, axis, half)
    *own, parity = axes((*shape, 2))
    packed = b.view(signal, (*shape, 2), replaced(own, axis, own[axis] * 2 + parity))
    mixed = fft(b, packed, axis, False, scale / 2, limits)

    # Its symmetric part is the spectrum of the even elements, and the rest that of the odd ones.
    shape = replaced(signal.shape, axis, half + 1)
    frequency = axes(shape)[axis]
    ahead = Pair.at(b, mixed, shape, replaced(axes(shape), axis, frequency % half))
    mirrored = Pair.at(b, mixed, shape, replaced(axes(shape), axis, (frequency * -1 + half) % half))
    even, odd = ahead + mirrored.conjugate(), (ahead - mirrored.conjugate()).turned()
    twiddles = along(b, roots(np.arange(half + 1), length, signal.dtype), odd.real, axis)
    return _with_real_ends(b, even + odd * twiddles, axis, length).stacked()


def irfft(b: Builder, pairs: Node, axis: int, length: int, scale: float, limits: Limits) -> Node:
    pairs = _with_real_ends(b, Pair.of(b, pairs), axis, length).stacked()
    if length % 2:
        return b.unstack(fft(b, _whole_spectrum(b, pairs, axis, length), axis, True, scale, limits))[0]

    half = length // 2
    shape = replaced(pairs.shape[:-1], axis, half)
    ahead = Pair.at(b, pairs, shape, axes(shape))
    mirrored = Pair.at(b, pairs, shape, replaced(axes(shape), axis, axes(shape)[axis] * -1 + half))
    twiddles = along(b, roots(-np.arange(half), length, pairs.dtype), ahead.real, axis)
    even, odd = ahead + mirrored.conjugate(), (ahead - mirrored.conjugate()) * twiddles
    packed = fft(b, (even - odd.turned()).stacked(), axis, True, scale, limits)

    shape = replaced(shape, axis, length)
    position, parity = divmod(axes(shape)[axis], 2)
    return b.view(packed, shape, [*replaced(axes(shape), axis, position), parity])


def _with_real_ends(b: Builder, spectrum: Pair, axis: int, length: int) -> Pair:
    """The mean and the Nyquist term have no imaginary part: not a rounding error, nor one that is given."""
    imag = spectrum.imag.node
    box = [range(extent) for extent in imag.shape]
    inner = replaced(box, axis, range(1, (length + 1) // 2))
    zeros = b.full(imag.shape, 0, imag.dtype)
    return Pair(spectrum.real, Value(b, b.update(zeros, inner, b.part(imag, inner))))


def _whole_spectrum(b: Builder, pairs: Node, axis: int, length: int) -> Node:
    """For an odd length. The upper half mirrors the lower."""
    shape = replaced(pairs.shape[:-1], axis, length)
    frequency = axes(shape)[axis]
    folded = frequency.min(frequency * -1 + length)
    terms = Pair.at(b, pairs, shape, replaced(axes(shape), axis, folded))
    is_upper = b.compare("greater", b.index(shape, frequency), b.integer(length // 2))
    return b.stack([terms.real.node, b.apply("where", is_upper, (-terms.imag).node, terms.imag.node)])
