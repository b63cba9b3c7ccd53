"""`scipy.signal`'s convolutions. Each is a part of the full one, which is summed directly or found by FFT."""

import math
import operator
import pkgutil
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from fusegl.ir.dtypes import FLOAT16, FLOAT32, FLOAT64
from fusegl.ir.spec import Spec
from fusegl.trace import floats
from fusegl.trace.call_times import host_takes
from fusegl.trace.floats import HostNumber
from fusegl.trace.functions.parts.fourier import Extents, transform
from fusegl.trace.functions.parts.library import host_call
from fusegl.trace.functions.parts.samples import tiny
from fusegl.trace.lines import as_user
from fusegl.trace.operands import as_array, hollow, traced
from fusegl.trace.recording import unsupported
from fusegl.trace.registry import implements_scipy
from fusegl.trace.scipy.ndimage.calls import is_constant, known, leave_to_scipy
from fusegl.trace.scipy.ndimage.sums import FEW_TRACED, MOST_TAPS
from fusegl.trace.scipy.ndimage.windows import UNROLLED, Windows
from fusegl.trace.transforms.calls import differentiated_as

_BOUNDARIES = {"fill": "constant", "pad": "constant", "wrap": "wrap", "circular": "wrap"}
_BOUNDARIES |= {"symm": "symmetric", "symmetric": "symmetric"}
_DIRECT_TAPS = 256  # up to here, shaders sum faster than they transform
_EXACT = 2.0**44  # below this, the FFT's result rounds to the right integer
_FFT_RATE, _RATE, _RATE_2D = 1.1, 6.0, 1.8  # SciPy's nanoseconds for each of n log n, and for each product


def _scipy(name: str) -> Any:
    return pkgutil.resolve_name(f"scipy.{name}")


def _operands(name: str, in1: Any, in2: Any, *options: Any) -> tuple[Any, Any, np.dtype]:
    """With the result's dtype. SciPy picks that on small arrays, and raises its own errors."""
    a, b = as_array(in1), as_array(in2)
    sample = as_user(_scipy(f"signal.{name}"), tiny(a, 2), tiny(b, 2), *options)
    if not a.size or not b.size:
        raise unsupported(f"scipy.signal.{name} of an empty array")
    return a, b, sample.dtype


def _on_host(name: str, args: Sequence[Any], box: Sequence[range], dtype: np.dtype) -> Any:
    shape = tuple(map(len, box))
    time = math.prod(shape) * min(args[0].size, args[1].size) * _RATE_2D
    reason = "Shaders sum neither bools nor float16 as SciPy does, nor so long a kernel."
    spec = Spec(shape, dtype)
    (result,) = host_call(f"scipy.signal.{name}", args, {}, [spec], nanoseconds=time, reason=reason)
    if name != "convolve":
        return result
    a, b, wide = args[0], args[1], np.promote_types(dtype, FLOAT32)
    return differentiated_as(result, lambda: _transformed(a, b, box, range(a.ndim), wide))


def _box(a: Any, b: Any, mode: str, axes: Sequence[int] | None = None) -> list[range]:
    """The part of the full convolution that the mode keeps. Along other axes than these, they broadcast."""
    axes = range(a.ndim) if axes is None else axes
    signs = {np.sign(a.shape[axis] - b.shape[axis]) for axis in axes}
    if mode == "valid" and {-1, 1} <= signs:
        raise ValueError("For 'valid' mode, one must be at least as large as the other in every dimension")
    box = []
    for axis, (n, m) in enumerate(zip(a.shape, b.shape, strict=True)):
        full, valid = (n + m - 1, abs(n - m) + 1) if axis in axes else (max(n, m), max(n, m))
        length = {"full": full, "same": n, "valid": valid}[mode]
        box.append(range((full - length) // 2, (full - length) // 2 + length))
    return box


def _summed(
    x: Any, kernel: Any, box: Sequence[range], dtype: np.dtype, boundary: str = "constant", fill: Any = 0
) -> Any:
    widths = [
        (m - 1 - side.start, side.stop - n) for side, n, m in zip(box, x.shape, kernel.shape, strict=True)
    ]
    x = x[*(slice(max(-before, 0), min(after, 0) or None) for before, after in widths)]
    if type(fill) is not int or fill:
        x = x.astype(dtype)
    windows = Windows(x, kernel.shape, np.maximum(widths, 0).tolist(), boundary, fill)
    weights = np.flip(kernel).astype(dtype)
    if kernel.size > (2 * UNROLLED if is_constant(kernel) else FEW_TRACED):
        return windows.folded(np.add, lambda pixels, weight: pixels.astype(dtype) * weight, weights)
    return reduce(
        operator.add, (windows.at(at).astype(dtype) * weights[at] for at in np.ndindex(kernel.shape))
    )


def _has_shader(kernel: Any, dtype: np.dtype) -> bool:
    return dtype.kind != "b" and dtype != FLOAT16 and kernel.size <= MOST_TAPS


def _fft_time(a: Any, b: Any, axes: Sequence[int]) -> float:
    size = math.prod(map(len, _box(a, b, "full", axes)))
    return _FFT_RATE * size * math.log2(size + 1)


def _transformed(a: Any, b: Any, box: Sequence[range], axes: Sequence[int], dtype: np.dtype) -> Any:
    """Axes of length 1 need no transform."""
    axes = [axis for axis in axes if 1 not in (a.shape[axis], b.shape[axis])]
    a, b = a.astype(dtype), b.astype(dtype)
    if not axes:
        return (a * b)[*(slice(side.start, side.stop) for side in box)]
    is_real = dtype.kind != "c"
    lengths = [_scipy("fft.next_fast_len")(a.shape[axis] + b.shape[axis] - 1, is_real) for axis in axes]
    prefix, whole = "r" if is_real else "", Extents(tuple(axes), tuple(lengths))
    last, others = Extents(whole.axes[-1:], whole.lengths[-1:]), Extents(whole.axes[:-1], whole.lengths[:-1])

    def spectrum(x: Any) -> Any:
        """A small kernel gets its rows of zeros only once its own rows are transformed."""
        rows = transform("scipy.fft", f"{prefix}fft", x, last, None, dtype)
        return transform("scipy.fft", "fft", rows, others, None, dtype) if others.axes else rows

    full = transform("scipy.fft", f"i{prefix}fft", spectrum(a) * spectrum(b), whole, None, dtype)
    return full[*(slice(side.start, side.stop) for side in box)]


@implements_scipy("signal.fftconvolve")
def fftconvolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> Any:
    in1, in2 = as_array(in1), as_array(in2)
    if in1.ndim == in2.ndim and not in1.size * in2.size:
        return traced(np.empty(0))
    a, b, dtype = _operands("fftconvolve", in1, in2, mode, axes)
    if not a.ndim:
        return a * b
    chosen = range(a.ndim) if axes is None else np.atleast_1d(known(axes)) % a.ndim
    axes = [int(axis) for axis in chosen if 1 not in (a.shape[axis], b.shape[axis])]
    for axis, (n, m) in enumerate(zip(a.shape, b.shape, strict=True)):
        if axis not in axes and n != m and 1 not in (n, m):
            raise ValueError(f"incompatible shapes for in1 and in2: {a.shape} and {b.shape}")
    with host_takes(_fft_time(a, b, axes)):
        return traced(_transformed(a, b, _box(a, b, mode, axes), axes, dtype))


@implements_scipy("signal.convolve")
def convolve(in1: Any, in2: Any, mode: Any = "full", method: str = "auto") -> Any:
    a, b, dtype = _operands("convolve", in1, in2, mode, method)
    if not a.ndim:
        return a * b
    box = _box(a, b, mode)
    if dtype.kind == "b" or dtype == FLOAT16:
        return _on_host("convolve", (a, b, mode, method), box, dtype)
    if method == "auto":
        shapes = (hollow(Spec(each.shape, FLOAT64)) for each in (a, b))
        if _scipy("signal.choose_conv_method")(*shapes, mode) == "fft":
            method = "fft"
    if method == "fft":
        with host_takes(_fft_time(a, b, range(a.ndim))):
            return _as_by_fft(a, b, box, dtype)
    if a.ndim == 1 and (mode != "same" or a.size >= b.size):
        return np.convolve(a, b, mode)
    x, kernel = (b, a) if mode != "same" and b.size > a.size else (a, b)
    if not _has_shader(kernel, dtype):
        return _on_host("convolve", (a, b, mode, method), box, dtype)
    with host_takes(math.prod(map(len, box)) * kernel.size * _RATE):
        return traced(_summed(x, kernel, box, dtype))


def _as_by_fft(a: Any, b: Any, box: Sequence[range], dtype: np.dtype) -> Any:
    """An FFT would spread a NaN everywhere, of which SciPy warns, and would round large integers."""
    x, kernel = (b, a) if b.size > a.size else (a, b)
    is_whole = dtype.kind in "iu"
    work = FLOAT64 if is_whole else dtype
    if kernel.size > _DIRECT_TAPS:
        result = _transformed(a, b, box, range(a.ndim), work)
    else:
        result = _summed(x, kernel, box, FLOAT32 if dtype.itemsize == 1 else work)
    if not is_whole:
        # A transform spreads them to all of its result. A direct sum may leave some out.
        suspects = [result] if kernel.size > _DIRECT_TAPS else [result, a, b]
        for each in suspects:
            leave_to_scipy(~np.isfinite(each), "NaN or infinity in a convolution by FFT")
        return traced(result)
    if kernel.size * 256 ** (a.itemsize + b.itemsize) > _EXACT:
        largest = abs(a.astype(FLOAT64)).max() * abs(b.astype(FLOAT64)).max()
        leave_to_scipy(largest * kernel.size > _EXACT, "huge integers in a convolution by FFT")
    return np.rint(result).astype(dtype)


@implements_scipy("signal.correlate")
def correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    a, b, _ = _operands("correlate", in1, in2, mode, method)
    return convolve(a, _reversed(b), mode, method)


def _reversed(kernel: Any) -> Any:
    return np.flip(np.conj(kernel) if kernel.dtype.kind == "c" else kernel)


@implements_scipy("signal.convolve2d")
def convolve2d(in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0) -> Any:
    return _two_dimensional("convolve2d", in1, in2, mode, boundary, fillvalue)


@implements_scipy("signal.correlate2d")
def correlate2d(in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0) -> Any:
    return _two_dimensional("correlate2d", in1, in2, mode, boundary, fillvalue)


def _two_dimensional(name: str, in1: Any, in2: Any, mode: str, boundary: str, fill: Any) -> Any:
    sample = fill
    if type(fill) is HostNumber:
        sample = floats.example(fill)
    elif not is_constant(fill):
        sample = tiny(fill)
    a, b, dtype = _operands(name, in1, in2, mode, boundary, sample)
    box, kernel = _box(a, b, mode), b
    if name == "correlate2d":
        kernel = _reversed(b)
        if mode == "same":  # an even kernel's middle is on the other side
            box = [range(m // 2, m // 2 + n) for n, m in zip(a.shape, b.shape, strict=True)]
    x, kernel = (kernel, a) if mode == "valid" and b.size > a.size else (a, kernel)
    if not _has_shader(kernel, dtype) or np.ndim(fill):
        return _on_host(name, (a, b, mode, boundary, fill), box, dtype)
    with host_takes(math.prod(map(len, box)) * (8 + kernel.size * _RATE_2D)):
        fill = fill if dtype.kind in "fc" else floats.pin(fill)
        return traced(_summed(x, kernel, box, dtype, _BOUNDARIES[boundary], fill))
