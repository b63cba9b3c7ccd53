"""Colour-grades a photograph with a plain NumPy function, which fusegl runs as one shader.

The default picture is NASA's portrait of the astronaut Eileen Collins, which is in the public domain
and ships with scikit-image.
"""

import argparse
import io
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import fusegl

WARM = np.array([1.15, 1.0, 0.8], np.float32)


def grade(image: np.ndarray, gains: np.ndarray, stops: float) -> np.ndarray:
    """White balance and exposure in linear light, then a filmic tone curve."""
    x = image.astype(np.float32) / 255
    light = np.where(x <= 0.04045, x / 12.92, ((x + 0.055) / 1.055) ** 2.4) * gains * 2**stops
    toned = light * (2.51 * light + 0.03) / (light * (2.43 * light + 0.59) + 0.14)
    return (np.clip(toned, 0, 1) ** (1 / 2.2) * 255 + 0.5).astype(np.uint8)


def load(path: str | None) -> tuple[np.ndarray, bytes | None]:
    """RGB bytes, and their colour profile."""
    if path is None:
        from skimage.data import astronaut

        return astronaut(), None
    with Image.open(path) as stored:
        is_stack = stored.format != "MPO" and getattr(stored, "is_animated", False)  # an MPO adds previews
        if is_stack or stored.mode in ("I", "F") or stored.format == "FITS":
            raise ValueError(f"{path} is a stack or holds measurements; `fusegl run` reads those")
        picture = ImageOps.exif_transpose(stored)
    if picture.mode.startswith("I;16"):  # Pillow would clip these, not scale them
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    profile = picture.info.get("icc_profile") if picture.mode in ("RGB", "RGBA", "P") else None
    return np.asarray(picture.convert("RGB")), profile


def save(path: Path, pixels: np.ndarray, profile: bytes | None) -> None:
    """An old file is replaced only by a whole new one."""
    encoded = io.BytesIO()
    encoded.name = path.name  # which tells Pillow the format
    Image.fromarray(pixels).save(encoded, icc_profile=profile, lossless=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(encoded.getvalue())
        draft.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?")
    parser.add_argument("-o", "--output", default="graded.png", help="a picture, or a web page: .html")
    options = parser.parse_args()
    photo, profile = load(options.photo)
    args = photo, WARM, -0.5
    if options.output.lower().endswith(".html"):
        fusegl.export(grade, options.output, *args)
        print(f"written to  {options.output}, which runs the grade in a browser")
        return

    fused = fusegl.jit(grade)
    graded = fused(*args)
    save(Path(options.output).resolve(), graded, profile)

    difference = np.abs(graded.astype(int) - grade(*args))
    plain, fast = (min(timeit.repeat(lambda f=f: f(*args), number=1, repeat=5)) for f in (grade, fused))
    print(f"picture     {options.photo or 'Eileen Collins, by NASA (public domain)'}")
    print(f"written to  {options.output}, {graded.shape[1]} x {graded.shape[0]}")
    print(f"device      {fusegl.get_device().renderer}")
    print(f"kernels     {len(fused.lower(*args).kernels)}")
    print(
        f"difference  at most {difference.max()} of 255 from NumPy, in {np.count_nonzero(difference)} values"
    )
    print(f"speed-up    {plain / fast:.1f}x (NumPy {plain * 1e3:.1f} ms, fusegl {fast * 1e3:.1f} ms)")


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, Image.DecompressionBombError, fusegl.FuseGLError) as error:
        sys.exit(f"error: {error}")
