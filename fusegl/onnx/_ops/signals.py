"""Window functions. They are constants, as their size has to be known."""

from typing import Any

import numpy as np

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
