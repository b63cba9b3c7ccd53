"""Programs of signal, image and physics code. Each has its maker of arguments, and its target over NumPy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage, signal, special

from benchmarks.workloads import normal, uniform


def mandelbrot(c: np.ndarray) -> np.ndarray:
    z, counts = np.zeros_like(c), np.zeros(c.shape, int)
    for step in range(100):
        inside = np.abs(z) <= 2
        z[inside] = z[inside] ** 2 + c[inside]
        counts[inside] = step
    return counts


def plane() -> tuple[np.ndarray]:
    return (np.linspace(-2, 1, 800) + 1j * np.linspace(-1.2, 1.2, 600)[:, None],)


def split_step(psi: np.ndarray, potential: np.ndarray, dt: float) -> np.ndarray:
    k = 2 * np.pi * np.fft.fftfreq(len(psi), 40 / len(psi))
    kick, drift = np.exp(-0.5j * dt * potential), np.exp(-0.5j * dt * (k[:, None] ** 2 + k**2))
    for _ in range(50):
        psi = kick * np.fft.ifft2(drift * np.fft.fft2(kick * psi))
    return psi


def wave_packet() -> tuple[np.ndarray, np.ndarray, float]:
    x, y = np.meshgrid(*[np.linspace(-20, 20, 512, endpoint=False)] * 2)
    return np.exp(-((x + 6) ** 2 + y**2) / 4 + 2j * x), 3 * np.exp(-(x**2)), 0.01


def picture() -> tuple[np.ndarray]:
    return (uniform(0, 0, 1, 1500, 2000),)


def matrices(size: int, count: int) -> tuple[np.ndarray]:
    return (normal(1, count, size, size).astype(np.float64) + 2 * size * np.eye(size),)


TURN = np.array([[0.8, 0.6], [-0.6, 0.8]])
PROGRAMS: dict[str, tuple[Callable[..., Any], Callable[[], Any], float | None]] = {
    "gaussian_filter(x, 2)": (lambda x: ndimage.gaussian_filter(x, 2), picture, 3),
    "median_filter(x, 3)": (lambda x: ndimage.median_filter(x, 3), picture, 20),
    "inv of 200,000 3x3": (lambda a: np.linalg.inv(a), partial(matrices, 3, 200_000), 5),
    "Mandelbrot with masks": (mandelbrot, plane, 5),
    "split-step on 512x512": (split_step, wave_packet, 1.2),
    "hypot of two sobels": (lambda x: np.hypot(ndimage.sobel(x, 0), ndimage.sobel(x, 1)), picture, None),
    "uniform_filter(x, 101)": (lambda x: ndimage.uniform_filter(x, 101), picture, None),
    "affine_transform, order 1": (lambda x: ndimage.affine_transform(x, TURN, order=1), picture, None),
    "convolve2d, 5x5": (lambda x: signal.convolve2d(x, x[:5, :5], "same"), picture, None),
    "fftconvolve, 31x31": (lambda x: signal.fftconvolve(x, x[:31, :31], "same"), picture, None),
    "gammaln": (lambda x: special.gammaln(20 * x), picture, None),
    "logsumexp of rows": (lambda x: special.logsumexp(x, 1), picture, None),
    "eigvalsh of 200,000 3x3": (lambda a: np.linalg.eigvalsh(a), partial(matrices, 3, 200_000), None),
    "inv of 20,000 8x8": (lambda a: np.linalg.inv(a), partial(matrices, 8, 20_000), None),
}
