"""Pictures as arrays of (height, width) or (height, width, channels)."""

from importlib.util import find_spec
from typing import IO

import numpy as np

from fusegl.cli.mistakes import Mistake

FORMATS = {
    ".png": "PNG",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".webp": "WEBP",
    ".bmp": "BMP",
}
_SLACK = 0.5 / 255  # rounding may leave a float just outside 0 to 1


def require_pillow() -> None:
    if not find_spec("PIL"):
        raise Mistake("pictures need Pillow: pip install pillow")


def read(file: IO[bytes]) -> np.ndarray:
    """Upright, and as grey, RGB or RGBA."""
    require_pillow()
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        stored = Image.open(file)
    except UnidentifiedImageError:
        raise Mistake("it is not a picture, and is not named .npy or .npz") from None
    picture = ImageOps.exif_transpose(stored)
    if picture.mode.startswith("I;16") or (picture.mode == "I" and stored.format != "TIFF"):
        return np.array(picture).astype(np.uint16)  # `convert` would clip these
    if picture.mode in ("I", "F"):
        return np.array(picture)
    opaque = "L" if picture.mode in ("1", "L") else "RGB"
    return np.array(picture.convert("RGBA" if picture.has_transparency_data else opaque))


def write(file: IO[bytes], array: np.ndarray, suffix: str) -> None:
    from PIL import Image

    channels = array.shape[2:]
    if array.ndim < 2 or channels not in ((), (1,), (3,), (4,)) or not array.size:
        raise Mistake(f"a picture is (height, width) or (height, width, 3 or 4), not {array.shape}")
    pixels, kind = _pixels(array[..., 0] if channels == (1,) else array), FORMATS[suffix]
    # Pillow would drop these in silence for some formats.
    if pixels.itemsize == 2 and (pixels.ndim == 3 or kind not in ("PNG", "TIFF")):
        raise Mistake("uint16 can be saved only as a grey .png or .tif; return uint8, or use .npy")
    if channels == (4,) and kind in ("JPEG", "BMP"):
        raise Mistake(f"{kind} has no alpha, and the result has 4 channels; use .png")
    Image.fromarray(pixels).save(file, kind, **({"quality": 95} if kind in ("JPEG", "WEBP") else {}))


def _pixels(array: np.ndarray) -> np.ndarray:
    if array.dtype.name == "uint16":
        return array.astype(np.uint16)
    if array.dtype.kind not in "biuf":
        raise Mistake(f"a picture can't hold {array.dtype}")
    white = 255 if array.dtype.kind in "iu" else 1
    low, high = float(array.min()), float(array.max())
    if not -_SLACK <= low <= high <= white + _SLACK:
        found = "holds NaN" if np.isnan(low) else f"goes from {low:g} to {high:g}"
        raise Mistake(
            f"a picture of {array.dtype} goes from 0 to {white}, and the result {found}; "
            "scale or clip it, or use .npy"
        )
    levels = array if white == 255 else np.rint(array.astype(np.float32).clip(0, 1) * 255)
    return levels.astype(np.uint8)
