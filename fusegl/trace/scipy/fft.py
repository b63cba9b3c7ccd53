"""`scipy.fft`. It is allowed to destroy `x` with `overwrite_x`, but here it never does."""

import inspect
import pkgutil
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import product
from typing import Any

from fusegl.fusion.numpy_times import pocketfft_time
from fusegl.ir.composites.fourier.pair import resized
from fusegl.ir.dtypes import real_of
from fusegl.ir.spec import Spec
from fusegl.trace.call_times import host_takes
from fusegl.trace.functions.fourier import fftshift, ifftshift
from fusegl.trace.functions.parts.fourier import (
    OPPOSITE_NORMS,
    STEMS,
    Extents,
    primitive,
    tiny_lengths,
    transform,
)
from fusegl.trace.functions.parts.library import host_call
from fusegl.trace.functions.parts.samples import tiny
from fusegl.trace.operands import as_array, as_node, traced
from fusegl.trace.recording import builder, unsupported
from fusegl.trace.registry import implements_scipy
from fusegl.trace.scipy import trigonometric
from fusegl.trace.tracer import Tracer
from fusegl.trace.transforms.calls import differentiated_as

_NO_SHADER = "Of the cosine and sine transforms, only real DCTs of types 2 and 3 have shaders."
_BY_SYMMETRY = 0.6  # what a complex transform of a real signal takes, against that of a complex one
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
        self.dtype = function(
            tiny(self.x, 2), **{**self.options, size: tiny_lengths(self.options[size])}
        ).dtype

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
    share = 1 if op.is_real or x.dtype.kind == "c" else _BY_SYMMETRY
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

    def transformed(along_axis: Callable[..., Any]) -> Any:
        result = traced(x, call.dtype)
        for axis, length in zip(*extents, strict=True):
            result = Tracer(resized(builder(), as_node(result), axis, length))
            result = along_axis(result, axis, kind, norm, is_orthogonal)
        return result

    if "dst" in stem or kind not in (2, 3) or x.dtype.kind == "c":
        spec, options = Spec(extents.applied_to(x.shape), call.dtype), options | {"overwrite_x": False}
        name = f"scipy.fft.{call.name}"
        (result,) = host_call(name, [x], options, [spec], nanoseconds=nanoseconds, reason=_NO_SHADER)
        return differentiated_as(result, lambda: transformed(partial(trigonometric.any_kind, stem[-3:])))
    with host_takes(nanoseconds):
        return transformed(trigonometric.real_dct)


def _register(definition: Callable[..., Any], stems: Iterable[str], suffixes: Sequence[str]) -> None:
    for stem, suffix in product(stems, suffixes):
        implements_scipy(f"fft.{stem}{suffix}")(partial(definition, stem, suffix))


_register(_fourier, STEMS, ("", "2", "n"))
_register(_trigonometric, ("dct", "idct", "dst", "idst"), ("", "n"))
implements_scipy("fft.fftshift")(fftshift)
implements_scipy("fft.ifftshift")(ifftshift)
