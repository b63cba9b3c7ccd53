"""`np.fft`. Its frequencies need no definition: they are constants, times a number."""

from functools import partial
from typing import Any

import numpy as np

from fusegl.fusion.numpy_times import np_fft_time
from fusegl.ir.dtypes import FLOAT16, FLOAT32, native, real_of
from fusegl.ir.spec import Spec
from fusegl.trace.call_times import host_takes
from fusegl.trace.functions.parts.fourier import STEMS, Extents, primitive, tiny_lengths, transform
from fusegl.trace.functions.parts.library import host_call
from fusegl.trace.functions.parts.samples import tiny
from fusegl.trace.lines import as_user
from fusegl.trace.operands import as_array, as_node, deliver
from fusegl.trace.recording import unsupported
from fusegl.trace.registry import FUNCTIONS, implements
from fusegl.trace.transforms.calls import differentiated_as

_HALF_PRECISION = "NumPy rounds the norm of a float16 transform to float16."


def _along_axis(stem: str, a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
    a = as_array(a)
    getattr(np.fft, stem)(tiny(a, 2), tiny_lengths(n), axis, norm)
    extents = Extents.of(a.shape, n, axis, STEMS[stem] == "irfftn")
    return _transformed(stem, "", a, extents, norm, out)


def _along_two(
    stem: str, a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None, out: Any = None
) -> Any:
    return _along_axes(stem, a, s, axes, norm, out, suffix="2")


def _along_axes(
    stem: str,
    a: Any,
    s: Any = None,
    axes: Any = None,
    norm: Any = None,
    out: Any = None,
    *,
    suffix: str = "n",
) -> Any:
    a = as_array(a)
    if isinstance(s, tuple | list) and any(each is None for each in s):
        raise unsupported(f"np.fft.{stem}{suffix} with None in s")
    as_user(getattr(np.fft, stem + suffix), tiny(a, 2), tiny_lengths(s), axes, norm)
    extents = Extents.of(a.shape, s, axes, stem == "irfft")
    if len(set(extents.axes)) < len(extents.axes):
        raise unsupported(f"np.fft.{stem}{suffix} with a repeated axis")
    return _transformed(stem, suffix, a, extents, norm, out) if extents.axes else a


def _transformed(stem: str, suffix: str, a: Any, extents: Extents, norm: Any, out: Any) -> Any:
    function, op = getattr(np.fft, stem + suffix), primitive("numpy.fft", stem, extents, norm)
    small = (tiny_lengths(extents.lengths), extents.axes) if suffix else (2, extents.axes[0])
    sample = function(tiny(a, 2), *small)
    spec = Spec(op.shapes(a.shape)[1][: a.ndim], sample.dtype)
    if out is not None:
        # With several axes NumPy keeps each step's result in it, so only the first step may resize.
        is_resized = stem != "irfft" and extents.lengths[:-1] != tuple(a.shape[i] for i in extents.axes[:-1])
        if is_resized or not isinstance(out, np.ndarray) or Spec(out.shape, out.dtype) != spec:
            raise unsupported(f"np.fft.{stem}{suffix} with this out")
        if function(tiny(a, 2), *small, out=sample) is not sample:  # some releases ignore it
            out = None
    nanoseconds = np_fft_time(op, a.shape, real_of(sample.dtype))
    with host_takes(nanoseconds):
        if native(a.dtype) == FLOAT16:
            args = (extents.lengths, extents.axes) if suffix else (*extents.lengths, *extents.axes)
            name = f"numpy.fft.{stem}{suffix}"
            (result,) = host_call(
                name, (a, *args, norm), {}, [spec], nanoseconds=nanoseconds, reason=_HALF_PRECISION
            )
            wide = np.promote_types(spec.dtype, FLOAT32)
            result = differentiated_as(result, lambda: transform("numpy.fft", stem, a, extents, norm, wide))
        else:
            result = transform("numpy.fft", stem, a, extents, norm, spec.dtype)
        return deliver(as_node(result), out)


@implements(np.fft.fftshift)
def fftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, 1)


@implements(np.fft.ifftshift)
def ifftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, -1)


def _shifted(x: Any, axes: Any, direction: int) -> Any:
    x = as_array(x)
    np.fft.fftshift(tiny(x), axes)
    axes = range(x.ndim) if axes is None else np.ravel(axes).tolist()
    return np.roll(x, [direction * (x.shape[axis] // 2) for axis in axes], tuple(axes))


for _stem in STEMS:
    FUNCTIONS[getattr(np.fft, _stem)] = partial(_along_axis, _stem)
for _stem in ("fft", "ifft", "rfft", "irfft"):
    FUNCTIONS[getattr(np.fft, f"{_stem}2")] = partial(_along_two, _stem)
    FUNCTIONS[getattr(np.fft, f"{_stem}n")] = partial(_along_axes, _stem)
