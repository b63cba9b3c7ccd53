"""Fourier transforms, and their windows and filter banks, which are constants."""

from typing import Any

import numpy as np

from fusegl.nn._windows import windows
from fusegl.onnx._ops.shapes import axis_of
from fusegl.onnx._registry import dtype_of, operator, static


def _cosines(size: Any, periodic: int, element_type: int, *weights: float) -> Any:
    count = static(size).item()
    if count < 0:
        raise ValueError(f"a window can't have the size {count}")
    angles = 2 * np.pi * np.arange(count) / (count if periodic else count - 1)
    window = sum(weight * np.cos(order * angles) for order, weight in enumerate(weights))
    return np.asarray(window).astype(dtype_of(element_type))


@operator("HannWindow")
def hann(size: Any, *, periodic: int = 1, output_datatype: int = 1) -> Any:
    return _cosines(size, periodic, output_datatype, 0.5, -0.5)


@operator("BlackmanWindow")
def blackman(size: Any, *, periodic: int = 1, output_datatype: int = 1) -> Any:
    return _cosines(size, periodic, output_datatype, 0.42, -0.5, 0.08)


@operator("HammingWindow")
def hamming(
    size: Any,
    *,
    periodic: int = 1,
    output_datatype: int = 1,
    alpha: float = 0.54,
    beta: float = 0.46,
    opset: int,
) -> Any:
    if opset < 29:
        alpha, beta = 25 / 46, 21 / 46
    return _cosines(size, periodic, output_datatype, alpha, -beta)


def _complex(x: Any) -> Any:
    """From a last axis that holds the real part, and perhaps the imaginary one."""
    if x.ndim < 2 or x.shape[-1] not in (1, 2):
        raise ValueError(f"a signal's last axis must have 1 or 2 elements, and its shape is {x.shape}")
    if x.shape[-1] == 1:
        return x[..., 0]
    return x.copy().view(np.promote_types(x.dtype, np.complex64))[..., 0]


def _spectrum(signal: Any, length: int | None, axis: int, onesided: int) -> Any:
    if onesided and signal.dtype.kind == "c":
        raise ValueError("only a real signal has a one-sided spectrum")
    return _parts((np.fft.rfft if onesided else np.fft.fft)(signal, length, axis))


def _parts(z: Any) -> Any:
    return np.stack([z.real, z.imag], -1)


@operator("DFT")
def dft(
    x: Any,
    size: Any = None,
    given: Any = None,
    *,
    axis: int = 1,
    inverse: int = 0,
    onesided: int = 0,
    opset: int,
) -> Any:
    if opset >= 20:
        axis = -2 if given is None else static(given).item()
    signal, length = _complex(x), None if size is None else static(size).item()
    axis = axis_of(axis_of(axis, x.ndim), signal.ndim)
    if not inverse:
        return _spectrum(signal, length, axis, onesided)
    return (
        np.fft.irfft(signal, length, axis)[..., None]
        if onesided
        else _parts(np.fft.ifft(signal, length, axis))
    )


@operator("STFT")
def stft(x: Any, step: Any, window: Any = None, size: Any = None, *, onesided: int = 1) -> Any:
    signal = x if x.ndim == 2 else _complex(x)  # PyTorch leaves the last axis out
    length = signal.shape[1] if window is None else len(window)
    length, step = length if size is None else static(size).item(), static(step).item()
    if min(length, step) < 1:
        raise ValueError(f"a frame's length and step must be at least 1, not {length} and {step}")
    frames = windows(signal, [length], [step], [(0, 0)], [1])
    return _spectrum(frames if window is None else frames * window, None, -1, onesided)


@operator("MelWeightMatrix")
def mel_weights(count: Any, size: Any, rate: Any, low: Any, high: Any, *, output_datatype: int = 1) -> Any:
    """The triangles' corners are rounded down to whole bins, and stop a step short of `high`."""
    count, size, rate, low, high = (static(each).item() for each in (count, size, rate, low, high))
    mels = np.linspace(np.log1p(low / 700), np.log1p(high / 700), count + 2, endpoint=False)
    corners = (size + 1) * 700 * np.expm1(mels) // rate
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    bins = np.arange(size // 2 + 1)[:, None]
    slopes = np.where(bins < peak, (bins - left) / (peak - left), (right - bins) / (right - peak))
    return np.where(bins == peak, 1, slopes.clip(0)).astype(dtype_of(output_datatype))
