"""The cosine and sine transforms as Fourier transforms, for the derivatives of the host's."""

import math
from typing import Any

import numpy as np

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


def along_axis(x: Any, axis: int, family: str, kind: int, norm: str, is_orthogonal: bool) -> Any:
    if x.dtype.kind == "c":
        real, imag = (along_axis(part, axis, family, kind, norm, is_orthogonal) for part in (x.real, x.imag))
        return real + 1j * imag
    length, (a, b, c) = x.shape[axis], _ANGLES[family, kind]
    steps, half = np.arange(length), length + c
    scale = {"backward": 1, "ortho": 1 / math.sqrt(2 * half), "forward": 1 / (2 * half)}[norm]
    # A sample on an axis of the symmetry has no mirror image.
    is_lone_term, is_lone_result = (np.isin(steps + each, (0, half)) for each in (a, b))
    before = np.where(is_lone_term, math.sqrt(2) if is_orthogonal else 1, 2)
    after = np.where(is_lone_result & is_orthogonal, math.sqrt(0.5), 1) * scale
    before = before * np.exp(-1j * np.pi * steps * b / half)
    after = after * np.exp(-1j * np.pi * a * (steps + b) / half)
    dtype = complex_of(x.dtype)
    spectrum = np.fft.fft(np.moveaxis(x, axis, -1) * before.astype(dtype), 2 * half)
    turned = spectrum[..., :length] * after.astype(dtype)
    return np.moveaxis(turned.real if family == "dct" else -turned.imag, -1, axis)
