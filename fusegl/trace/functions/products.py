"""Matrix and vector products. Each names the axes of its operands, and `contract` does the rest."""

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fusegl.ir.composites.contraction import contract
from fusegl.ir.graph import Node
from fusegl.ir.shape import broadcast_shape
from fusegl.trace import recording
from fusegl.trace.functions.parts import folds
from fusegl.trace.functions.parts.samples import tiny
from fusegl.trace.lines import as_user
from fusegl.trace.operands import as_node, deliver, deliver_exactly, flat, only_output, traced
from fusegl.trace.recording import builder, supported
from fusegl.trace.registry import FUNCTIONS, implements
from fusegl.trace.tracer import Tracer


def _stacked(ufunc: np.ufunc, a: Node, b: Node, cores: tuple[str, str], out: Any, options: Any) -> Node:
    """A product of two stacks, over the axis that `cores` labels k."""
    if unknown := options.keys() - {"dtype", "casting", "order", "subok"}:
        raise recording.unsupported(f"np.{ufunc.__name__} with {min(unknown)}=")
    dtype = supported(ufunc(tiny(a), tiny(b), **options).dtype)
    if out is not None:
        ufunc(tiny(a), tiny(b), out=tiny(out), **options)
    first, second = (
        [*range(len(core) - len(x.shape), 0), *core] for x, core in zip((a, b), cores, strict=True)
    )
    if (own := a.shape[first.index("k")]) != (other := b.shape[second.index("k")]):
        raise ValueError(
            f"{ufunc.__name__}: Input operand 1 has a mismatch in its core dimension, with gufunc "
            f"signature {ufunc.signature} (size {other} is different from {own})"
        )
    stack = broadcast_shape(a.shape[: -len(cores[0])], b.shape[: -len(cores[1])])
    result = [*range(-len(stack), 0), *"".join(cores).replace("k", "")]
    return contract(builder(), [(a, first), (b, second)], result, dtype)


@implements(np.matmul, np.linalg.matmul)
def matmul(x1: Any, x2: Any, /, out: Any = None, **options: Any) -> Any:
    a, b, out = as_node(x1), as_node(x2), only_output(out)
    left = "ik" if len(a.shape) > 1 else "k"
    right = "kj" if len(b.shape) > 1 else "k"
    return deliver_exactly(_stacked(np.matmul, a, b, (left, right), out, options), out)


def _with_vector(
    ufunc: np.ufunc, cores: tuple[str, str], a: Any, b: Any, out: Any = None, **options: Any
) -> Any:
    if ufunc is not np.matvec:
        a = traced(a).conj()
    return deliver_exactly(
        _stacked(ufunc, as_node(a), as_node(b), cores, only_output(out), options), only_output(out)
    )


FUNCTIONS[np.matvec] = partial(_with_vector, np.matvec, ("ik", "k"))
FUNCTIONS[np.vecmat] = partial(_with_vector, np.vecmat, ("k", "kj"))


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, out: Any = None, *, axis: int = -1, **options: Any) -> Any:
    a, b = (
        Tracer(folds.to_end(x, [normalize_axis_index(axis, len(x.shape))])) for x in map(as_node, (x1, x2))
    )
    if options.pop("keepdims", False):
        kept = np.expand_dims(_with_vector(np.vecdot, ("k", "k"), a, b, **options), axis)
        return deliver_exactly(as_node(kept), only_output(out))
    return _with_vector(np.vecdot, ("k", "k"), a, b, out, **options)


def _paired(a: Node, b: Node, of_a: tuple[int, ...], of_b: tuple[int, ...]) -> Node:
    """Sums over these pairs of axes. The other axes of `a` come first, then those of `b`."""
    if [a.shape[axis] for axis in of_a] != [b.shape[axis] for axis in of_b]:
        raise ValueError(f"shapes {a.shape} and {b.shape} not aligned: axes {of_a} and {of_b} differ in size")
    first = list(range(len(a.shape)))
    second = [of_a[of_b.index(axis)] if axis in of_b else len(first) + axis for axis in range(len(b.shape))]
    result = [label for label in first + second if label not in of_a]
    return contract(builder(), [(a, first), (b, second)], result, np.result_type(a.dtype, b.dtype))


def _along_last(a: Node, b: Node, axis: int) -> Node:
    """Sums over the last axis of `a` and this one of `b`; a scalar just multiplies."""
    if not a.shape or not b.shape:
        return _paired(a, b, (), ())
    return _paired(a, b, (len(a.shape) - 1,), (axis,))


@implements(np.dot, method="dot")
def dot(a: Any, b: Any, out: Any = None) -> Any:
    a, b = as_node(a), as_node(b)
    result = _along_last(a, b, max(len(b.shape) - 2, 0))
    as_user(np.dot, tiny(a), tiny(b), tiny(out))
    return deliver_exactly(result, out)


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Any:
    a, b = as_node(a), as_node(b)
    return deliver(_along_last(a, b, len(b.shape) - 1))


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Any:
    return dot(flat(a).conj(), flat(b))


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    return np.multiply.outer(flat(a), flat(b), out=out)


@implements(np.linalg.outer)
def _outer_of_vectors(x1: Any, x2: Any, /) -> Any:
    np.linalg.outer(tiny(x1), tiny(x2))
    return outer(x1, x2)


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = as_node(a), as_node(b)
    np.tensordot(tiny(a), tiny(b), axes)
    of_a, of_b = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    pairs = normalize_axis_tuple(of_a, len(a.shape)), normalize_axis_tuple(of_b, len(b.shape))
    return Tracer(_paired(a, b, *pairs))


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    a, b = as_node(a), as_node(b)
    ndim = max(len(a.shape), len(b.shape))
    outside, inside = ((1,) * (ndim - len(x.shape)) + x.shape for x in (a, b))
    product = builder().reshape(_paired(a, b, (), ()), outside + inside)
    interleaved = builder().transpose(product, [axis + shift for axis in range(ndim) for shift in (0, ndim)])
    shape = tuple(m * n for m, n in zip(outside, inside, strict=True))
    return deliver(builder().reshape(interleaved, shape))


@implements(np.cross, own_layout=True)
def cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = np.moveaxis(traced(a), axisa, -1), np.moveaxis(traced(b), axisb, -1)
    as_user(np.cross, np.zeros(a.shape[-1]), np.zeros(b.shape[-1]))  # NumPy 2.5 refuses vectors in the plane

    def component(i: int, j: int) -> Any:
        # A vector in the plane has no third term, rather than a zero one, which infinity would make NaN.
        plus = a[..., i] * b[..., j] if i < a.shape[-1] and j < b.shape[-1] else None
        minus = a[..., j] * b[..., i] if j < a.shape[-1] and i < b.shape[-1] else None
        if minus is None:
            return plus
        return -minus if plus is None else plus - minus

    if a.shape[-1] == b.shape[-1] == 2:
        return traced(component(0, 1))
    vectors = np.stack([component(1, 2), component(2, 0), component(0, 1)], -1)
    return np.moveaxis(traced(vectors), -1, axisc)


@implements(np.linalg.cross, own_layout=True)
def _cross_in_space(x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    np.linalg.cross(np.zeros(traced(x1).shape[axis]), np.zeros(traced(x2).shape[axis]))
    return cross(x1, x2, axis=axis)
