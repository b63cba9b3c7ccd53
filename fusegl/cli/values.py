"""What one word of a command line stands for."""

import ast
import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import IO, Any

import numpy as np

from fusegl.api.array import check_fits
from fusegl.cli import arrays, pictures, tables
from fusegl.cli.mistakes import Mistake, failing_to
from fusegl.ir.dtypes import real_of
from fusegl.ir.spec import Spec
from fusegl.library_call import as_complex
from fusegl.runtime.device import Device

_DTYPES = {dtype.name: dtype for dtype in map(np.dtype, "?bhiqBHIQefdFD")}
_READERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    **{suffix: partial(tables.read, suffix=suffix) for suffix in tables.SEPARATORS},
}


def parse(word: str) -> Any:
    if os.path.isfile(word):
        return _read(word)
    with suppress(ValueError, SyntaxError, TypeError):
        # In brackets, a # can't start a comment and leave a literal before it.
        return ast.literal_eval(f"({word})" if "#" in word else word)
    with suppress(ValueError):
        return float(word)  # inf and nan are no literals
    if re.fullmatch(r"[\w-]*", word):
        return word
    if re.match(r"\w*[\[(]", word) and not re.search(r"\.[a-zA-Z]\w*$", word):
        return _spec(word)
    return _read(word)


def _read(name: str) -> Any:
    with failing_to(f"read {name}"), open(name, "rb") as file:
        return _READERS.get(os.path.splitext(name)[1].lower(), pictures.read)(file)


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


def made_up(spec: Spec, random: np.random.Generator, device: Device) -> np.ndarray:
    """Floats that log, sqrt and arcsin all take, or integers that index almost any axis."""
    check_fits(device, spec.shape, spec.dtype)  # before the memory is spent
    if spec.dtype.kind == "c":
        return as_complex(made_up(Spec((*spec.shape, 2), real_of(spec.dtype)), random, device)).astype(
            spec.dtype
        )
    if spec.dtype.kind != "f":
        return random.integers(2, size=spec.shape, dtype=spec.dtype)
    array = random.random(spec.shape, np.float64 if spec.itemsize == 8 else np.float32)
    array *= 0.8
    array += 0.1
    return array.astype(spec.dtype, copy=False)
