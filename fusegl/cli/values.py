"""What one word of a command line stands for."""

import ast
import os
import re
import zipfile
from contextlib import suppress
from typing import IO, Any

import numpy as np

from fusegl.backends.array import check_fits
from fusegl.backends.device import Device
from fusegl.cli import pictures
from fusegl.cli.mistakes import Mistake, failing_to
from fusegl.ir import dtypes
from fusegl.ir.spec import Spec

_DTYPES = {dtype.name: dtype for dtype in map(np.dtype, "?bhiqBHIQefd")}


def parse(word: str) -> Any:
    with suppress(ValueError, SyntaxError, TypeError):
        return ast.literal_eval(word)
    with suppress(ValueError):
        return float(word)  # inf and nan are no literals
    if re.fullmatch(r"[\w-]*", word):
        return word
    if re.match(r"\w*[\[(]", word) and not re.search(r"\.[a-zA-Z]\w*$", word):
        return _spec(word)
    with failing_to(f"read {word}"), open(word, "rb") as file:
        suffix = os.path.splitext(word)[1].lower()
        return {".npy": _array, ".npz": _arrays}.get(suffix, pictures.read)(file)


def _spec(word: str) -> Spec:
    parts = re.fullmatch(r"(\w+)\[((?:\s*[0-9]+\s*(?:,|(?=\])))*)\s*\]", word)
    if not parts:
        raise Mistake(f"{word!r} is not a spec such as 'float32[1024,768]', nor a Python literal")
    if parts[1] not in _DTYPES:
        raise Mistake(f"{word!r} has an unknown dtype; the choice is {', '.join(_DTYPES)}")
    spec = Spec(map(int, re.findall("[0-9]+", parts[2])), _DTYPES[parts[1]])
    if max((spec.nbytes, *spec.shape)) > np.iinfo(np.intp).max:
        raise Mistake(f"{word} is larger than any array can be")
    return spec


def _array(file: IO[bytes]) -> np.ndarray:
    try:
        array: np.ndarray = np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        if "allow_pickle=False" in str(error):
            raise Mistake("it holds pickled objects, which are never loaded") from None
        raise Mistake(f"it is cut short, or not a .npy file ({error})") from None
    if not dtypes.is_supported(array.dtype):
        raise Mistake(f"its dtype is {array.dtype}, and fusegl computes with {dtypes.SUPPORTED_NAMES}")
    return array


def _arrays(file: IO[bytes]) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(file) as archive:
        return {name.removesuffix(".npy"): _array(archive.open(name)) for name in archive.namelist()}


def made_up(spec: Spec, random: np.random.Generator, device: Device) -> np.ndarray:
    """Floats that log, sqrt and arcsin all take, or integers that index almost any axis."""
    check_fits(device, spec.shape, spec.dtype)  # before the memory is spent
    if spec.dtype.kind != "f":
        return random.integers(2, size=spec.shape, dtype=spec.dtype)
    array = random.random(spec.shape, np.float64 if spec.itemsize == 8 else np.float32)
    array *= 0.8
    array += 0.1
    return array.astype(spec.dtype, copy=False)
