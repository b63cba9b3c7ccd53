"""Which of a ufunc's loops NumPy would run. Asking is slow, so its answers are kept."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from fusegl.trace import tracer
from fusegl.trace.floats import HostNumber
from fusegl.trace.operands import operand, sample
from fusegl.trace.tracer import Tracer

_PLAIN = frozenset([Tracer, HostNumber, np.ndarray, int, float, complex, type(None)])
_known_loops: dict[Hashable, tuple[np.dtype, ...]] = {}


def loop_dtypes(
    ufunc: np.ufunc, args: Any, outs: Any, where: Any, options: dict[str, Any]
) -> tuple[np.dtype, ...]:
    """The dtypes in which NumPy would take the arguments and give the results."""
    if where is not True or options or not _PLAIN.issuperset(map(type, (*args, *outs))):
        return _ask_numpy(ufunc, args, outs, where, options)
    key = ufunc, *map(_kind, (*args, *outs))
    if key not in _known_loops:
        _known_loops[key] = _ask_numpy(ufunc, args, outs, where, options)
    return _known_loops[key]


def _kind(value: Any) -> Hashable:
    """All that NumPy's choice of a loop, or its refusal, depends on."""
    if type(value) is Tracer:
        return type(value.dtype), value._weak, value._scalar
    if type(value) is int:  # which dtypes hold it
        return value < 0, max(value, ~value).bit_length()
    if value is None or type(value) in (float, complex):
        return type(value).__name__
    return value.__class__ if type(value) is HostNumber else type(value.dtype)


def _ask_numpy(
    ufunc: np.ufunc, args: Any, outs: Any, where: Any, options: dict[str, Any]
) -> tuple[np.dtype, ...]:
    samples = [sample(arg) for arg in args]
    targets = tuple(None if out is None or tracer.is_scalar(out) else sample(out) for out in outs)
    mask = True if where is True else sample(operand(where))
    with np.errstate(all="ignore"):
        ufunc(*samples, out=targets, where=mask, **options)
    signature = options.get("signature")
    if options.get("dtype") is not None:
        signature = (None,) * ufunc.nin + (np.dtype(options["dtype"]),) * ufunc.nout
    given = [getattr(each, "dtype", type(each)) for each in samples]
    fixed = {"signature": signature} if signature else {}
    return ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), casting="unsafe", **fixed)
