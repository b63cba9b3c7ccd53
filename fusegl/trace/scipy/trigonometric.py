"""The cosine and sine transforms along one axis, as Fourier transforms."""

import math
from functools import partial
from typing import Any

import numpy as np

from fusegl.ir.composites.fourier.pair import roots
from fusegl.ir.dtypes import complex_of

# Term n of result k has the angle π(n + a)(k + b) / (N + c). These are a, b and c.
_ANGLES = {
    ("dct", 1): (0, 0, -1),
    ("dct", 2): (0.5, 0, 0),
    ("dct", 3): (0, 0.5, 0),
    ("dct", 4): (0.5, 0.5, 0),
    ("dst", 1): (1, 1, 1),
    ("dst", 2): (0.5, 1, 0),
    ("dst", 3): (1, 0.5, 0),
    ("dst", 4): (0.5, 0.5, 0),
}


def _scale(norm: str, half: int) -> float:
    """`half` is half of the period."""
    return {"backward": 1, "ortho": 1 / math.sqrt(2 * half), "forward": 1 / (2 * half)}[norm]


def any_kind(family: str, x: Any, axis: int, kind: int, norm: str, is_orthogonal: bool) -> Any:
    """By a complex transform of twice the length. That is slow, and serves only for derivatives."""
    if x.dtype.kind == "c":
        real, imag = (any_kind(family, part, axis, kind, norm, is_orthogonal) for part in (x.real, x.imag))
        return real + 1j * imag
    length, (a, b, c) = x.shape[axis], _ANGLES[family, kind]
    steps, half = np.arange(length), length + c
    # A sample on an axis of the symmetry has no mirror image.
    is_lone_term, is_lone_result = (np.isin(steps + each, (0, half)) for each in (a, b))
    before = np.where(is_lone_term, math.sqrt(2) if is_orthogonal else 1, 2)
    after = np.where(is_lone_result & is_orthogonal, math.sqrt(0.5), 1) * _scale(norm, half)
    before = before * np.exp(-1j * np.pi * steps * b / half)
    after = after * np.exp(-1j * np.pi * a * (steps + b) / half)
    dtype = complex_of(x.dtype)
    spectrum = np.fft.fft(np.moveaxis(x, axis, -1) * before.astype(dtype), 2 * half)
    turned = spectrum[..., :length] * after.astype(dtype)
    return np.moveaxis(turned.real if family == "dct" else -turned.imag, -1, axis)


def real_dct(x: Any, axis: int, kind: int, norm: str, is_orthogonal: bool) -> Any:
    """Of type 2 or 3."""
    transform = _type_2 if kind == 2 else _type_3
    return transform(x, axis, _scale(norm, x.shape[axis]), is_orthogonal)


def _type_2(x: Any, axis: int, scale: float, is_orthogonal: bool) -> Any:
    """Makhoul's way: a real Fourier transform of the even elements, followed by the odd ones backwards."""
    length, part = x.shape[axis], partial(_part, axis)
    folded = np.concatenate([part(x, np.s_[::2]), np.flip(part(x, np.s_[1::2]), axis)], axis)
    weights = _weights(x, axis, 2 * scale, math.sqrt(0.5) if is_orthogonal else 1)
    turned = np.fft.rfft(folded, axis=axis) * weights
    upper = part(turned.imag, np.s_[(length - 1) // 2 : 0 : -1])
    return np.concatenate([turned.real, -upper], axis)


def _type_3(x: Any, axis: int, scale: float, is_orthogonal: bool) -> Any:
    """The steps of type 2, in reverse."""
    length, part = x.shape[axis], partial(_part, axis)
    lower = part(x, np.s_[: length // 2 + 1])
    turned = lower.astype(complex_of(x.dtype))
    part(turned.imag, np.s_[1:])[...] = -part(x, np.s_[: (length - 1) // 2 : -1])
    weights = _weights(x, axis, scale, math.sqrt(2) if is_orthogonal else 1).conj()
    folded = np.fft.irfft(turned * weights, length, axis, "forward")
    result = np.zeros_like(x)
    part(result, np.s_[::2])[...] = part(folded, np.s_[: (length + 1) // 2])
    part(result, np.s_[1::2])[...] = part(folded, np.s_[: (length - 1) // 2 : -1])
    return result


def _part(axis: int, x: Any, span: slice) -> Any:
    return x[(slice(None),) * axis + (span,)]


def _weights(x: Any, axis: int, scale: float, first: float) -> np.ndarray:
    """They shift the signal by half a sample."""
    length = x.shape[axis]
    weights = scale * roots(np.arange(length // 2 + 1), 4 * length, x.dtype)
    weights[0] *= first
    return weights.astype(complex_of(x.dtype)).reshape(-1, *[1] * (x.ndim - axis - 1))
