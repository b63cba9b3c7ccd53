"""The parts of complex numbers. Those of an array are views, which can be written."""

from typing import Any

import numpy as np

from fusegl.ir.dtypes import complex_of, real_of
from fusegl.trace import recording, reinterpret, tracer, weak
from fusegl.trace.operands import as_node, hollow, traced
from fusegl.trace.registry import implements
from fusegl.trace.tracer import Tracer


def _part(val: Tracer, which: int) -> Tracer:
    dtype = real_of(val.dtype).newbyteorder(val.dtype.byteorder)
    part = tracer.view(val, reinterpret.part(tracer.layout(val), which), dtype=dtype)
    if val._weak:
        return weak.number(as_node(part))
    return Tracer(as_node(part), scalar=True) if tracer.is_scalar(val) else part


@implements(np.real, method="real", own_layout=True)
def real(val: Tracer) -> Tracer:
    return _part(val, 0) if val.dtype.kind == "c" else val


@implements(np.imag, method="imag", own_layout=True)
def imag(val: Tracer) -> Tracer:
    if val.dtype.kind == "c":
        return _part(val, 1)
    zeros = recording.builder().full(val.shape, 0, recording.supported(val.dtype))
    result = Tracer(zeros, scalar=tracer.is_scalar(val), contiguous=tracer.keeps_c_order(val))
    return result if tracer.is_scalar(val) else tracer.view(result, tracer.layout(result), writable=False)


@implements(method="conj")
@implements(method="conjugate")
def conjugate(a: Any, out: Any = None, /) -> Any:
    """The method gives a real array itself, where the ufunc gives a copy."""
    return a if a.dtype.kind != "c" and out is None else np.conjugate(a, out)


def reinterpreted(a: Tracer, dtype: np.dtype) -> Tracer:
    """`a.view(dtype)`, between complex numbers and the reals that they are made of."""
    is_complex = a.dtype.kind == "c"
    other = real_of(a.dtype) if is_complex else complex_of(a.dtype)
    is_possible = dtype == other and real_of(other) == real_of(a.dtype) and a.dtype.isnative
    layout = tracer.layout(a)
    if not (is_possible and a.size and a.ndim and tracer.is_laid_out(a)):
        raise recording.unsupported("ndarray.view as another type")
    *rows, (extent, stride) = layout.pairs
    if (extent > 1 and stride != 1) or (extent % 2 and not is_complex):
        hollow(a).view(dtype)  # for NumPy's error
    if is_complex:
        both = reinterpret.in_reals(layout)
        return tracer.view(a, both.with_axes([*both.pairs[:-2], (2 * extent, 1)]), dtype=dtype)
    numbers = reinterpret.in_pairs(layout.with_axes([*rows, (extent // 2, 2)]))
    if numbers is None or layout.offset % 2:
        raise recording.unsupported("A view of complex numbers that start at odd positions")
    return tracer.view(a, numbers, dtype=dtype)


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Any:
    z = traced(z)
    radians = np.arctan2(z.imag if z.dtype.kind == "c" else 0, z.real)
    return radians * (180 / np.pi) if deg else radians


@implements(np.iscomplex)
def iscomplex(x: Any) -> Any:
    return traced(x).imag != 0


@implements(np.isreal)
def isreal(x: Any) -> Any:
    return traced(x).imag == 0
