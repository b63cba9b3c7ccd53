"""Splits a call's arguments into arrays, floats and a signature, which equal calls share."""

from typing import Any

import numpy as np

from fusegl.ir import dtypes
from fusegl.trace import floats
from fusegl.trace.floats import HostNumber

Signature = tuple[Any, ...]  # its first item is the argument's type, and the others say the rest

FLOATS = {float, np.float16, np.float32, np.float64}
COMPLEXES = {complex, np.complex64, np.complex128}
_DTYPES = {np.dtype(kind) for kind in np.sctypeDict.values() if dtypes.is_supported(np.dtype(kind))}
# Of two equal dtypes, such as `long` and `longlong`, a result would take either, so only one is queued.
_SCALARS = {np.dtype(dtype.name).type for dtype in _DTYPES}
# They mean the same whenever they are used, and run no code of the user's.
CONSTANTS = {
    *(int, bool, complex, str, bytes, type(None), type(...), range, type, np.ufunc, type(np._NoValue)),
    *(kind for kind in np.sctypeDict.values() if issubclass(kind, np.number | np.bool_)),
    *(type(np.dtype(code)) for code in np.typecodes["AllInteger"] + np.typecodes["AllFloat"] + "?"),
    np.longdouble,
    float,
}
_MOST_ITEMS = 64


class Unqueueable(Exception):
    """An argument is of a kind that no shader takes."""


class Operands:
    __slots__ = ("_floats_vary", "arrays", "floats", "signature")

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any], floats_vary: bool) -> None:
        self.arrays: list[np.ndarray] = []
        self.floats: list[float] = []
        self._floats_vary = floats_vary
        self.signature: Signature = (tuple(map(self._describe, args)),)
        if kwargs:
            self.signature += (tuple(kwargs), tuple(map(self._describe, kwargs.values())))

    def _describe(self, value: Any) -> Signature:
        kind = type(value)
        if kind is np.ndarray:
            if value.dtype not in _DTYPES or value.dtype.type not in _SCALARS or not value.size:
                raise Unqueueable
            self.arrays.append(value)
            return kind, value.shape, value.strides, value.dtype
        if kind in FLOATS or kind in COMPLEXES:
            if not self._floats_vary:
                return kind, value, repr(value)
            self.floats += [float(value.real), float(value.imag)] if kind in COMPLEXES else [float(value)]
            return (kind,)
        if kind in CONSTANTS:
            return kind, value
        if (kind is tuple or kind is list) and len(value) <= _MOST_ITEMS:
            return kind, *map(self._describe, value)
        if kind is slice:
            return kind, *map(self._describe, (value.start, value.stop, value.step))
        raise Unqueueable


def arrays_in(signature: Signature) -> list[Signature]:
    found: list[Signature] = []
    filled(signature, found.append, lambda kind: 0.0)
    return found


def filled(signature: Signature, array: Any, number: Any) -> tuple[list[Any], dict[str, Any]]:
    """The arguments again. `array` is called with each array's signature, `number` with each float's type."""
    args = [_filled(part, array, number) for part in signature[0]]
    names, parts = signature[1:] or ((), ())
    return args, {name: _filled(part, array, number) for name, part in zip(names, parts, strict=True)}


def _filled(part: Signature, array: Any, number: Any) -> Any:
    kind = part[0]
    if kind is np.ndarray:
        return array(part)
    if kind in (tuple, list, slice):
        items = [_filled(each, array, number) for each in part[1:]]
        return slice(*items) if kind is slice else kind(items)
    if len(part) > 1:
        return part[1]
    if kind not in COMPLEXES:
        return number(kind)
    real, imag = number(float), number(float)
    return floats.compute(kind, real, imag) if type(real) is HostNumber else kind(real, imag)
