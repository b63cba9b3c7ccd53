"""`scipy.fft`. It is allowed to destroy `x` with `overwrite_x`, but here it never does."""

import inspect
import math
import pkgutil
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from fusegl.fusion.numpy_times import pocketfft_time
from fusegl.ir.composites.fourier.pair import resized, roots
from fusegl.ir.dtypes import complex_of, real_of
from fusegl.ir.spec import Spec
from fusegl.trace.call_times import host_takes
from fusegl.trace.functions.fourier import fftshift, ifftshift
from fusegl.trace.functions.parts.fourier import (
    OPPOSITE_NORMS,
    STEMS,
    Extents,
    primitive,
    short,
    transform,
)
from fusegl.trace.functions.parts.library import host_call
from fusegl.trace.functions.parts.samples import tiny
from fusegl.trace.operands import as_array, as_node
from fusegl.trace.recording import builder, unsupported
from fusegl.trace.registry import implements_scipy
from fusegl.trace.scipy import trigonometric
from fusegl.trace.tracer import Tracer
from fusegl.trace.transforms.calls import differentiated_as

_NO_SHADER = "Of the cosine and sine transforms, only real DCTs of types 2 and 3 have shaders."
_TWIDDLING = 1.3  # what a cosine transform takes, against a real Fourier transform


class _Call:
    """One that SciPy has accepted on a tiny array. Its arguments are by name."""

    def __init__(self, name: str, args: Any, kwargs: dict[str, Any]) -> None:
        function = pkgutil.resolve_name(f"scipy.fft.{name}")
        bound = inspect.signature(function).bind(*args, **kwargs)
        bound.apply_defaults()
        self.name, self.options = name, bound.arguments
        self.x = as_array(self.options.pop("x"))
        size, where = ("n", "axis") if "n" in self.options else ("s", "axes")
        self._given = self.options[size], self.options[where]
        self.dtype = function(tiny(self.x, 2), **{**self.options, size: short(self.options[size])}).dtype

    def extents(self, is_halved: bool = False) -> Extents:
        return Extents.of(self.x.shape, *self._given, is_halved)


def _fourier(stem: str, suffix: str, /, *args: Any, **kwargs: Any) -> Any:
    call = _Call(stem + suffix, args, kwargs)
    x, norm, extents = call.x, call.options["norm"], call.extents(STEMS[stem] == "irfftn")
    if not extents.axes:
        return x
    if min(extents.lengths) < 1:
        raise unsupported(f"scipy.fft.{call.name} of a spectrum with one term")
    op = primitive("scipy.fft", stem, extents, norm)
    share = (
        1 if op.is_real or x.dtype.kind == "c" else 0.6
    )  # it uses the symmetry of a real signal's spectrum
    with host_takes(share * pocketfft_time(op, x.shape, real_of(call.dtype))):
        return transform("scipy.fft", stem, x, extents, norm, call.dtype)


def _trigonometric(stem: str, suffix: str, /, *args: Any, **kwargs: Any) -> Any:
    call = _Call(stem + suffix, args, kwargs)
    x, options, extents = call.x, call.options, call.extents()
    if not extents.axes:
        return x
    op = primitive("scipy.fft", "rfft", extents, None)
    nanoseconds = _TWIDDLING * pocketfft_time(op, x.shape, real_of(call.dtype))
    norm, is_inverse, kind = options["norm"] or "backward", stem.startswith("i"), options["type"]
    if is_inverse:
        norm, kind = OPPOSITE_NORMS[norm], {2: 3, 3: 2}.get(kind, kind)
    is_orthogonal = norm == "ortho" if options["orthogonalize"] is None else bool(options["orthogonalize"])

    def by_fourier() -> Any:
        result = Tracer(as_node(x, call.dtype))
        for axis, length in zip(*extents, strict=True):
            result = Tracer(resized(builder(), as_node(result), axis, length))
            result = trigonometric.along_axis(result, axis, stem[-3:], kind, norm, is_orthogonal)
        return result

    if "dst" in stem or kind not in (2, 3) or x.dtype.kind == "c":
        spec, options = Spec(extents.applied_to(x.shape), call.dtype), options | {"overwrite_x": False}
        name = f"scipy.fft.{call.name}"
        (result,) = host_call(name, [x], options, [spec], nanoseconds=nanoseconds, reason=_NO_SHADER)
        return differentiated_as(result, by_fourier)

    along_axis = _type_2 if kind == 2 else _type_3
    with host_takes(nanoseconds):
        x = Tracer(as_node(x, call.dtype))
        for axis, length in zip(*extents, strict=True):
            scale = {"backward": 1, "ortho": 1 / math.sqrt(2 * length), "forward": 1 / (2 * length)}[norm]
            x = along_axis(Tracer(resized(builder(), as_node(x), axis, length)), axis, scale, is_orthogonal)
        return x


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


def _register(definition: Callable[..., Any], stems: Iterable[str], suffixes: Sequence[str]) -> None:
    for stem, suffix in product(stems, suffixes):
        implements_scipy(f"fft.{stem}{suffix}")(partial(definition, stem, suffix))


_register(_fourier, STEMS, ("", "2", "n"))
_register(_trigonometric, ("dct", "idct", "dst", "idst"), ("", "n"))
implements_scipy("fft.fftshift")(fftshift)
implements_scipy("fft.ifftshift")(ifftshift)
