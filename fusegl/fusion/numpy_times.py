"""The nanoseconds that NumPy takes for a graph's ops, for `estimate.py`."""

import math
from collections import defaultdict
from functools import cache

import numpy as np
from numpy.lib.introspect import opt_func_info

from fusegl.fusion.cost import cost
from fusegl.ir.composites import Composite
from fusegl.ir.composites.contraction import Contraction
from fusegl.ir.composites.fourier import Fourier
from fusegl.ir.composites.fourier.bluestein import is_smooth
from fusegl.ir.composites.library import LibraryFunction
from fusegl.ir.composites.scatter_reduce import ScatterReduce
from fusegl.ir.composites.selection import Partition, Select
from fusegl.ir.composites.sort import Sort
from fusegl.ir.dtypes import FLOAT32, FLOAT64
from fusegl.ir.graph import Graph, Node
from fusegl.ir.index import flatten
from fusegl.ir.primitives import (
    Carry,
    Cast,
    Change,
    ComplexElementwise,
    DynamicIota,
    Gather,
    Loop,
    Reduce,
    Scatter,
    Update,
    View,
)
from fusegl.ir.shape import Shape

_UNKNOWN_TRIPS = 1000
_SCALAR, _VIEW, _CALL, _REDUCTION = 60, 150, 600, 2000  # to start an op
_CACHE, _LAST_CACHE = 1 << 19, 1 << 23  # bytes
_CACHED_BYTE, _NEAR_BYTE, _BYTE = 0.035, 0.05, 0.13  # of an op's result
_INSTRUCTION = 0.05  # as `cost` counts them
_WIDE_INSTRUCTION = 0.012  # the same where NumPy has a loop for AVX-512
_COMPLEX_INSTRUCTION = 0.17  # and where it calls the C library for each complex number
_STRIDED = 2  # times as long, in the cache, for an operand that isn't contiguous
_ROW = 8  # to start the inner loop anew
_PRODUCT, _BLAS_BYTE, _MATRIX = 0.0033, 0.02, 150  # the first is for each byte of the dtype
_GATHERED, _INDEXED, _SCATTERED, _SELECTED = 1.2, 3, 2, 12  # for each element
_SORTED, _ARGSORTED, _STABLY_SORTED = 0.3, 1.8, 4.0  # and each halving of a row
_TRANSFORM = 5000  # to start one along an axis
_BUTTERFLY, _COLUMN = 0.03, 0.17  # for each byte: at each halving of the axis, and if that isn't the last
_SHARED, _SPEEDUP = 1 << 19, 1.7  # the bytes from which threads share a routine, and what two gain
_BLUESTEIN = 3.5  # times as long, for a length with a large prime factor


def runs(loop: Loop | None) -> int:
    return (loop.trips or _UNKNOWN_TRIPS) * runs(loop.parent) if loop else 1


def elements(node: Node) -> int:
    """That it computes, combines or changes."""
    if isinstance(node.op, Contraction):
        return math.prod(node.op.extents(node.args))
    if isinstance(node.op, Select):
        return node.args[0].size
    if isinstance(node.op, Reduce | Change):
        return node.args[-1].size
    if node.op.is_free or not node.args or node.ends_loop or isinstance(node.op, Carry):
        return 0
    return node.size


def numpy_time(traced: Graph) -> float:
    total = sum(_copy_time(node) for node in traced.outputs if isinstance(node.op, View))
    calls: dict[int, list[Node]] = defaultdict(list)
    stated: dict[int, float] = {}
    for node in traced.nodes:
        if (call := traced.call_of.get(node)) in traced.call_times:
            stated[call] = traced.call_times[call]
        elif node in traced.call_of and not isinstance(node.op, Update):
            calls[traced.call_of[node]].append(node)
        else:
            total += _time_in_loops(node)
    for nodes in calls.values():  # each takes as long as its costliest part; a reduction stores no other
        reductions = [node for node in nodes if isinstance(node.op, Reduce | Composite)]
        total += max(map(_time_in_loops, reductions or nodes))
    return total + sum(stated.values())


def _time_in_loops(node: Node) -> float:
    return numpy_op_time(node) * runs(node.loop)


def routine_time(node: Node) -> float:
    """As a host call, which selects faster than `np.median` does, and transforms on all cores."""
    if isinstance(node.op, Fourier) and node.op.module == "numpy.fft":  # SciPy's copies eat up that gain
        has_lines = math.prod(node.op.signal(node.args[0])) > max(node.op.lengths)
        return numpy_op_time(node) / (_SPEEDUP if has_lines and node.nbytes >= _SHARED else 1)
    if isinstance(node.op, Select):
        return 10 * _REDUCTION + node.args[0].size * _SELECTED / 3
    return numpy_op_time(node)


def multiply_time(nbytes: int) -> float:
    """Of complex numbers, as a host call."""
    return _streamed(nbytes) / (_SPEEDUP if nbytes >= _SHARED else 1)


def numpy_op_time(node: Node) -> float:
    op, count = node.op, elements(node)
    if isinstance(op, LibraryFunction):
        return op.nanoseconds
    if isinstance(op, View):
        return _VIEW if _last_step(node) is not None else _REDUCTION + _copy_time(node)
    if isinstance(op, Gather) and all(isinstance(each.op, DynamicIota) for each in node.args[1:]):
        return _VIEW
    if isinstance(op, ComplexElementwise) and op.name in ("real", "imag"):
        return _VIEW
    if count <= 1:
        return 0 if isinstance(op, Cast) else count * _SCALAR
    if isinstance(op, Contraction):
        return _REDUCTION + _product_time(node, op)
    if isinstance(op, Fourier):
        return np_fft_time(op, op.signal(node.args[0]), node.dtype)
    if isinstance(op, Sort):
        return _REDUCTION + _sort_time(node, op)
    if isinstance(op, Select):
        return 10 * _REDUCTION + count * _SELECTED
    if isinstance(op, Partition):
        return _REDUCTION + count * (_SELECTED if len(op.ranks) > 1 else _INDEXED)
    if isinstance(op, Reduce):
        rows = _rows(node.args[0]) if isinstance(node.args[0].op, View) else node.size
        return _REDUCTION + count * node.dtype.itemsize * _CACHED_BYTE * 2 + rows * _ROW * 3
    if isinstance(op, ScatterReduce | Scatter):
        return _REDUCTION + count * _SCATTERED
    if isinstance(op, Gather):
        return _CALL + count * _GATHERED
    if isinstance(op, Composite):
        return _REDUCTION + count * _INDEXED
    nbytes = count * max(each.dtype.itemsize for each in (node, *node.args))
    rows = max(_rows(each) for each in node.args) if len(node.shape) > 1 else 0
    streaming = _streamed(nbytes) * (_STRIDED if rows > 1 and nbytes <= _LAST_CACHE else 1)
    return _CALL + streaming + count * _arithmetic_time(node) + max(rows, _broadcast_rows(node)) * _ROW


def _arithmetic_time(node: Node) -> float:
    """For one element. Cheap ops wait for memory."""
    if isinstance(node.op, ComplexElementwise):
        is_vectorized = node.op.name == "absolute"
        each = _INSTRUCTION if is_vectorized else _COMPLEX_INSTRUCTION
        return 0 if node.op.cost <= 6 else node.op.cost * each
    return 0 if cost(node) <= 6 else cost(node) * _instruction_time(node)


def _instruction_time(node: Node) -> float:
    is_scalar = node.applies("sin", "cos") and node.dtype.itemsize == 8  # though NumPy lists a loop
    return _WIDE_INSTRUCTION if node.applies(*_wide_ufuncs()) and not is_scalar else _INSTRUCTION


@cache
def _wide_ufuncs() -> list[str]:
    """Those that NumPy runs with AVX-512 on this CPU."""
    return [
        name
        for name, loops in opt_func_info(signature="float32").items()
        if any(loop["current"].startswith(("X86_V4", "AVX512")) for loop in loops.values())
    ]


def _streamed(nbytes: int) -> float:
    if nbytes <= _CACHE:
        return nbytes * _CACHED_BYTE
    return nbytes * (_NEAR_BYTE if nbytes <= _LAST_CACHE else _BYTE)


def _last_step(view: Node) -> int | None:
    """Its stride along the last axis, in elements; None if strides can't express it, and NumPy has copied."""
    position = flatten(view.op_as(View).coords, view.args[0].shape)
    if not position.is_affine:
        return None
    return sum(factor for atom, factor in position.terms if atom.text == f"i{len(view.shape) - 1}")


def _copy_time(view: Node) -> float:
    is_transpose = abs(_last_step(view) or 0) >= 16 and view.nbytes >= _LAST_CACHE // 2
    return view.size * _INDEXED if is_transpose else _streamed(view.nbytes)


def _rows(node: Node) -> int:
    """The runs of consecutive elements in which NumPy goes through it."""
    if not isinstance(node.op, View):
        return 0
    position = flatten(node.op.coords, node.args[0].shape)
    steps = {atom.text: abs(factor) for atom, factor in position.terms}
    run = 1
    for step, extent in sorted((steps.get(f"i{axis}", 0), n) for axis, n in enumerate(node.shape)):
        if step and (run == 1 or step == run):
            run *= extent
    return node.size // run if run > 1 else 0


def _broadcast_rows(node: Node) -> int:
    is_broadcast = any(1 < each.size < node.size for each in node.args) and not isinstance(node.op, Change)
    return node.size // node.shape[-1] if is_broadcast else 0


def _product_time(node: Node, op: Contraction) -> float:
    count, size, matrices = elements(node), node.dtype.itemsize, op.as_matrices(node.args)
    if matrices is None:
        return count * 0.5
    stacked = math.prod(node.shape[label] for label in matrices.batch)
    moved = sum(each.size for each in (node, *node.args)) * size
    copied = sum(each.nbytes for each in node.args if _is_windows(each))
    return stacked * _MATRIX + count * size * _PRODUCT + moved * _BLAS_BYTE + copied * _BYTE


def _is_windows(node: Node) -> bool:
    return isinstance(node.op, View) and node.size > node.args[0].size


def _sort_time(node: Node, op: Sort) -> float:
    if op.stable:
        rate = _STABLY_SORTED
    elif len(node.args) > 1:
        rate = _ARGSORTED
    else:
        rate = _SORTED
    return node.size * math.log2(node.shape[-1]) * rate + node.size // node.shape[-1] * _SCALAR


def pocketfft_time(op: Fourier, shape: Shape, dtype: np.dtype) -> float:
    """As SciPy calls it. `shape` gives the axes that aren't transformed, and `dtype` is real."""
    nbytes = math.prod(op.shapes(shape)[0]) * dtype.itemsize
    total = 0.0
    for axis, length in zip(op.axes, op.lengths, strict=True):
        butterflies = _BUTTERFLY * math.log2(length) * (1 if is_smooth(length) else _BLUESTEIN)
        is_column = math.prod(shape[axis + 1 :]) > 1
        total += _TRANSFORM + nbytes * (butterflies + is_column * _COLUMN)
    return total


def np_fft_time(op: Fourier, shape: Shape, dtype: np.dtype) -> float:
    """Where there is no factor to apply, NumPy converts float32 to float64 and back."""
    if dtype == FLOAT32 and op.scale(2) == 1 and op.module == "numpy.fft":
        return 1.5 * pocketfft_time(op, shape, FLOAT64)
    return pocketfft_time(op, shape, dtype)
