"""A call of NumPy's or SciPy's that has no shader, as plain data. A plan has the host make it."""

import math
import pkgutil
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Operand(NamedTuple):
    """Stands among the arguments for one of the plan's arrays. A complex one comes as pairs of reals."""

    position: int
    is_complex: bool


class LibraryCall(NamedTuple):
    """Its results lie one after the other in a single array, the complex ones as pairs of reals.

    If it `may_fail`, one more element follows, which is 1 after a `LinAlgError`.
    """

    function: str  # its full name
    args: tuple[Any, ...]
    kwargs: tuple[tuple[str, Any], ...]
    may_fail: bool

    def fill(self, out: np.ndarray, arrays: Sequence[np.ndarray]) -> None:
        args = [_given(each, arrays) for each in self.args]
        kwargs = {name: _given(each, arrays) for name, each in self.kwargs}
        flat = out.reshape(-1)
        try:
            results = pkgutil.resolve_name(self.function)(*args, **kwargs)
        except np.linalg.LinAlgError:
            if not self.may_fail:
                raise
            flat[:-1], flat[-1] = 0, 1
            return
        start = 0
        for result in results if isinstance(results, tuple) else [results]:
            reals = as_pairs(result) if np.iscomplexobj(result) else np.asarray(result)
            stop = start + math.prod(reals.shape)
            flat[start:stop].reshape(reals.shape)[...] = reals
            start = stop
        flat[start:] = 0


def _given(value: Any, arrays: Sequence[np.ndarray]) -> Any:
    if type(value) is Operand:
        array = as_complex(arrays[value.position]) if value.is_complex else arrays[value.position].view()
        array.flags.writeable = False  # other steps of the plan may read it too
        return array
    if type(value) in (tuple, list):
        return type(value)(_given(each, arrays) for each in value)
    return value.copy() if type(value) is np.ndarray else value


def as_pairs(values: Any) -> np.ndarray:
    """A view of complex numbers that has their two parts on a new last axis."""
    array = np.asarray(values)
    return array[..., None].view(array.real.dtype)


def as_complex(pairs: np.ndarray) -> np.ndarray:
    """The reverse, which is a copy if the parts don't lie side by side."""
    if pairs.strides[-1] != pairs.itemsize:
        pairs = np.ascontiguousarray(pairs)
    return pairs.view(np.result_type(pairs.dtype, np.complex64))[..., 0]
