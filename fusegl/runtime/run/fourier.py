"""`np.fft` or `scipy.fft` in a plan's memory, as the primitive `Fourier`. Complex numbers are pairs."""

import pkgutil
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fusegl.library_call import as_complex
from fusegl.runtime.run import crew

_LEAST_BYTES = 1 << 18  # that repay waking a thread
_LINES = 16  # pocketfft takes a few at once. Cuts between such groups leave the bits as they are.


def fftn(out: np.ndarray, pairs: np.ndarray, module: str, norm: str, *axes: int) -> None:
    _along_each(_function(module, "fft"), as_complex(out), as_complex(pairs), norm, axes)


def ifftn(out: np.ndarray, pairs: np.ndarray, module: str, norm: str, *axes: int) -> None:
    _along_each(_function(module, "ifft"), as_complex(out), as_complex(pairs), norm, axes)


def rfftn(out: np.ndarray, signal: np.ndarray, module: str, norm: str, *axes: int) -> None:
    spectrum, last = as_complex(out), axes[-1]
    _along(_function(module, "rfft"), spectrum, signal, norm, last)
    _along_each(_function(module, "fft"), spectrum, spectrum, norm, axes[:-1])


def irfftn(out: np.ndarray, pairs: np.ndarray, module: str, norm: str, *axes: int) -> None:
    spectrum, last = as_complex(pairs), axes[-1]
    if others := axes[:-1]:
        given, spectrum = spectrum, np.empty(spectrum.shape, spectrum.dtype)
        _along_each(_function(module, "ifft"), spectrum, given, norm, others)
    _along(partial(_function(module, "irfft"), n=out.shape[last]), out, spectrum, norm, last)


def multiply(out: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    product, a, b = map(as_complex, (out, left, right))
    crew.run([partial(np.multiply, a[part], b[part], product[part]) for part in _parts(product)])


def _function(module: str, name: str) -> Callable[..., Any]:
    function = pkgutil.resolve_name(f"{module}.{name}")
    return function if module == "numpy.fft" else partial(_with_out, function)


def _with_out(function: Callable[..., Any], values: np.ndarray, out: np.ndarray, **options: Any) -> None:
    """SciPy has no `out`, but it transforms complex numbers where they lie if it may."""
    if (values.shape, values.dtype) == (out.shape, out.dtype):
        out[...] = values
        out[...] = function(out, overwrite_x=True, workers=1, **options)
    else:
        out[...] = function(values, workers=1, **options)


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
