"""The complex transform of any length. With a large prime factor it is a convolution, after Bluestein."""

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.composites.fourier.butterflies import prime_factors
from fusegl.ir.composites.fourier.pair import Pair, along, resized, roots
from fusegl.ir.composites.fourier.stockham import LARGEST_PRIME, Finish, stockham
from fusegl.ir.graph import Node
from fusegl.limits import Limits


def fft(b: Builder, pairs: Node, axis: int, is_inverse: bool, scale: float, limits: Limits) -> Node:
    def finish(result: Pair) -> Pair:
        return (result.swapped() if is_inverse else result).scaled(scale)

    if is_inverse:
        pairs = Pair.of(b, pairs).swapped().stacked()
    method = stockham if is_smooth(pairs.shape[axis]) else _bluestein
    return method(b, pairs, axis, finish, limits)


def is_smooth(length: int) -> bool:
    return all(factor <= LARGEST_PRIME for factor in prime_factors(length))


def padded_length(length: int) -> int:
    """Of the circular convolution: the least that will do, of the numbers with only the factors 2 and 3."""
    least = 2 * length - 1
    return min(odd << (-(-least // odd) - 1).bit_length() for odd in (1, 3, 9))


def _bluestein(b: Builder, pairs: Node, axis: int, finish: Finish, limits: Limits) -> Node:
    """As jk = (j² + k² - (k - j)²) / 2, a chirp goes before and after a convolution with its conjugate."""
    length = pairs.shape[axis]
    padded = padded_length(length)
    chirp = roots(np.arange(length, dtype=np.int64) ** 2 % (2 * length), 2 * length, pairs.dtype)
    wrapped = np.concatenate([chirp, np.zeros(padded - 2 * length + 1), chirp[:0:-1]])
    response = np.fft.fft(wrapped.conj(), norm="forward")

    def times(node: Node, factors: np.ndarray) -> Pair:
        numbers = Pair.of(b, node)
        return numbers * along(b, factors, numbers.real, axis)

    signal = resized(b, times(pairs, chirp).stacked(), axis, padded)
    spectrum = fft(b, signal, axis, False, 1, limits)
    convolved = fft(b, times(spectrum, response).stacked(), axis, True, 1, limits)
    return finish(times(resized(b, convolved, axis, length), chirp)).stacked()
