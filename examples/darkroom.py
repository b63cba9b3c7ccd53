"""Four effects on a photograph, in ordinary NumPy and SciPy. Each is one plan of shaders.

The default picture is NASA's portrait of the astronaut Eileen Collins, which is in the public domain
and ships with scikit-image.
"""

import argparse
import sys
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
from grade_photo import load, save
from PIL import Image, ImageDraw
from scipy import fft, ndimage, signal, special

import fusegl

LUMA = np.array([0.2126, 0.7152, 0.0722], np.float32)
TILE = 512  # the longest side of a picture on the sheet


def in_bytes(x: np.ndarray) -> np.ndarray:
    return (np.clip(x, 0, 1) * 255 + 0.5).astype(np.uint8)


def plane(x: np.ndarray) -> np.ndarray:
    """Each pixel's place as a complex number. The unit circle fits the shorter side."""
    height, width = x.shape[:2]
    rows, columns = (np.arange(n, dtype=np.float32) - (n - 1) / 2 for n in (height, width))
    return (columns + 1j * rows[:, None]) * (2 / min(height, width))


def spiral(x: np.ndarray) -> np.ndarray:
    """The picture inside itself, as in Escher's Print Gallery: a shear of the complex logarithm."""
    height, width = x.shape[:2]
    shrink = 1.2  # the logarithm of the ratio between two copies
    w = np.log(plane(x) + 1e-6) * (1 - 1j * shrink / (2 * np.pi))
    source = np.exp(w.real % shrink - shrink + 1j * w.imag) * (min(height, width) / 2)
    places = np.stack([source.imag + (height - 1) / 2, source.real + (width - 1) / 2])
    bands = [ndimage.map_coordinates(x[..., band], places, order=1, mode="nearest") for band in range(3)]
    return in_bytes(np.stack(bands, -1))


def comic(x: np.ndarray) -> np.ndarray:
    """Flat colours from a median, and ink where a difference of Gaussians is dark."""
    flat = ndimage.median_filter(x, (3, 3, 1))
    grey = flat @ LUMA
    ridges = ndimage.gaussian_filter(grey, 1) - 0.99 * ndimage.gaussian_filter(grey, 1.6)
    paper = special.ndtr((ridges + 0.004) * 220)
    levels = 5 * ndimage.gaussian_filter(grey, 2)
    stepped = (np.floor(levels) + special.expit(14 * (levels % 1 - 0.5)) + 0.5) / (levels + 0.2)
    return in_bytes(flat * (stepped * paper)[..., None])


def bokeh(x: np.ndarray) -> np.ndarray:
    """A lens with a six-bladed aperture, which keeps only the top centre in focus."""
    z = plane(np.empty((25, 25)))
    aperture = (abs(z) * np.cos(np.angle(z) % (np.pi / 3) - np.pi / 6) < 0.85).astype(np.float32)
    light = x**2.2 / (1.02 - x**2.2)  # it restores the highlights that the camera compressed
    padded = np.pad(light, ((12, 12), (12, 12), (0, 0)), "edge")
    spread = signal.fftconvolve(padded, (aperture / aperture.sum())[..., None], "valid", axes=(0, 1))
    blurred = np.maximum(1.02 * spread / (1 + spread), 0) ** (1 / 2.2)
    sharp = special.ndtr((0.52 - abs(plane(x) + 0.12 + 0.5j)) * 9)[..., None]
    return in_bytes(sharp * x + (1 - sharp) * blurred)


def shake(x: np.ndarray) -> np.ndarray:
    """On the left the camera has moved. On the right a Wiener filter has undone that."""
    height, width = x.shape[:2]
    path = np.zeros((height, width), np.float32)
    path[np.arange(21) ** 2 // 40 - 3, np.arange(21) - 10] = 1 / 21
    blur = fft.rfft2(path)[..., None]
    shaken = in_bytes(fft.irfft2(fft.rfft2(x, axes=(0, 1)) * blur, (height, width), axes=(0, 1)))
    spectrum = fft.rfft2(shaken / np.float32(255), axes=(0, 1)) * blur.conj() / (abs(blur) ** 2 + 3e-4)
    restored = in_bytes(fft.irfft2(spectrum, (height, width), axes=(0, 1)))
    return np.where(plane(x).real[..., None] < -0.12, shaken, restored)


def seconds(function: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> float:
    return min(timeit.repeat(lambda: function(x), number=1, repeat=3))


def tile(effect: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
    """The effect's picture, with its name. It also prints a line of figures."""
    fused = fusegl.jit(effect, fullgraph=True)
    result = fused(x)
    plain, fast = seconds(effect, x), seconds(fused, x)
    differing = np.mean(abs(result.astype(int) - effect(x)) > 1)
    print(
        f"{effect.__name__:8}{plain * 1e3:7.1f} ms undecorated, {fast * 1e3:6.1f} ms with fusegl: "
        f"{plain / fast:4.1f}x. {differing:.2%} of the values differ by more than 1."
    )
    picture = Image.fromarray(result)
    picture.thumbnail((TILE, TILE))
    ImageDraw.Draw(picture).text(
        (10, 6), effect.__name__, "white", font_size=20, stroke_width=2, stroke_fill="black"
    )
    return np.asarray(picture)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?")
    parser.add_argument("-o", "--output", default="darkroom.png")
    options = parser.parse_args()
    photo, profile = load(options.photo)
    if min(photo.shape[:2]) < 32:
        raise ValueError("the picture must be at least 32 pixels wide and high")
    x = photo / np.float32(255)
    sheet = np.hstack([tile(effect, x) for effect in (spiral, comic, bokeh, shake)])
    save(Path(options.output).resolve(), sheet, profile)
    print(f"written to {options.output}")


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, Image.DecompressionBombError, fusegl.FuseGLError) as error:
        sys.exit(f"error: {error}")
