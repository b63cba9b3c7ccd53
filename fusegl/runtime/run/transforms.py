"""`np.fft` in a plan's memory, as the primitive `Fourier`: complex numbers come and go as pairs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fusegl.library_call import as_complex
from fusegl.runtime.run import crew

_LEAST_BYTES = 1 << 18  # that repay waking a thread
_LINES = 16  # pocketfft takes a few at once. Cuts between such groups leave the bits as they are.


def fftn(out: np.ndarray, pairs: np.ndarray, norm: str, *axes: int) -> None:
    _along_each(np.fft.fft, as_complex(out), as_complex(pairs), norm, axes)


def ifftn(out: np.ndarray, pairs: np.ndarray, norm: str, *axes: int) -> None:
    _along_each(np.fft.ifft, as_complex(out), as_complex(pairs), norm, axes)


def rfftn(out: np.ndarray, signal: np.ndarray, norm: str, *axes: int) -> None:
    spectrum, last = as_complex(out), axes[-1]
    _along(np.fft.rfft, spectrum, signal, norm, last)
    _along_each(np.fft.fft, spectrum, spectrum, norm, axes[:-1])


def irfftn(out: np.ndarray, pairs: np.ndarray, norm: str, *axes: int) -> None:
    spectrum, last = as_complex(pairs), axes[-1]
    if others := axes[:-1]:
        given, spectrum = spectrum, np.empty(spectrum.shape, spectrum.dtype)
        _along_each(np.fft.ifft, spectrum, given, norm, others)
    _along(partial(np.fft.irfft, n=out.shape[last]), out, spectrum, norm, last)


def multiply(out: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    product, a, b = map(as_complex, (out, left, right))
    crew.run([partial(np.multiply, a[part], b[part], product[part]) for part in _parts(product)])


def _along_each(
    function: Callable[..., Any], out: np.ndarray, values: np.ndarray, norm: str, axes: tuple[int, ...]
) -> None:
    """All but the first work in place, which along columns is much the faster."""
    for axis in reversed(axes):
        _along(function, out, values, norm, axis)
        values = out


def _along(function: Callable[..., Any], out: np.ndarray, values: np.ndarray, norm: str, axis: int) -> None:
    crew.run(
        [partial(function, values[part], axis=axis, norm=norm, out=out[part]) for part in _parts(out, axis)]
    )


def _parts(out: np.ndarray, axis: int | None = None) -> list[tuple[Any, ...]]:
    """One for each thread, cut across the longest axis but this one."""
    count = min(crew.size(), out.nbytes // _LEAST_BYTES)
    others = [other for other in range(out.ndim) if other != axis]
    if count < 2 or not others:
        return [(...,)]
    across = max(others, key=out.shape.__getitem__)
    step = -(-out.shape[across] // (count * _LINES)) * _LINES
    before = [slice(None)] * across
    return [(*before, slice(start, start + step)) for start in range(0, out.shape[across], step)]
