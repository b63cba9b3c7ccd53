"""`ufunc.reduce`, `accumulate` and `outer`, and the functions that are one of them by another name."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fusegl.ir.composites.cumulative import cumulative
from fusegl.ir.dtypes import BOOL, INT64
from fusegl.ir.graph import Node
from fusegl.ir.primitives import LONGEST_REDUCTION
from fusegl.trace import recording, tracer, trees, weak
from fusegl.trace.functions.parts import complex_folds, folds
from fusegl.trace.functions.parts.samples import UNSET, tiny
from fusegl.trace.operands import as_node, deliver_exactly, join, only_output, traced
from fusegl.trace.recording import apply, builder, cast, compare, integer, supported
from fusegl.trace.registry import UFUNC_METHODS, implements
from fusegl.trace.release import NUMPY, if_present
from fusegl.trace.tracer import Tracer

# The ufuncs that may combine in any order, and their primitives.
_ANY_ORDER: dict[np.ufunc, str] = {
    **{ufunc: ufunc.__name__ for ufunc in (np.add, np.multiply, np.maximum, np.minimum, np.fmax, np.fmin)},
    **{ufunc: ufunc.__name__ for ufunc in (np.logaddexp, np.logaddexp2, np.hypot, np.gcd)},
    **dict.fromkeys((np.bitwise_and, np.logical_and), "bitwise_and"),
    **dict.fromkeys((np.bitwise_or, np.logical_or), "bitwise_or"),
    **dict.fromkeys((np.bitwise_xor, np.logical_xor), "bitwise_xor"),
}
_MOST_STEPS = 64  # the other ufuncs take a step for each element


def _reduced_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    """For an `axis` that NumPy has accepted: it lets a 0-d array have an axis 0."""
    return tuple(range(ndim)) if axis is None or not ndim else normalize_axis_tuple(axis, ndim)


def _loop_dtype(ufunc: np.ufunc, node: Node, dtype: Any, out: Any) -> np.dtype:
    fixed: Any = {} if dtype is None else {"signature": (np.dtype(dtype), None, None)}
    given = None if out is None else out.dtype, node.dtype, None
    return supported(ufunc.resolve_dtypes(given, casting="unsafe", reduction=True, **fixed)[0])


def _primitive(ufunc: np.ufunc, dtype: np.dtype) -> str:
    if ufunc in (np.fmax, np.fmin) and dtype.kind not in "fc":
        return "maximum" if ufunc is np.fmax else "minimum"
    return _ANY_ORDER[ufunc]


def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = UNSET,
    where: Any = True,
) -> Any:
    node, out = as_node(array), only_output(out)
    keepdims = keepdims is not UNSET and bool(keepdims)
    where = True if where is UNSET else where
    ufunc.reduce(
        tiny(node), axis, dtype, tiny(out), keepdims=keepdims, initial=tiny(initial), where=tiny(where)
    )
    over, dtype = _reduced_axes(axis, len(node.shape)), _loop_dtype(ufunc, node, dtype, out)
    start = None if initial is UNSET or initial is None else as_node(initial, dtype)
    mask = None if where is True else as_node(where, BOOL)
    if mask and np.broadcast_shapes(mask.shape, node.shape) != node.shape:
        raise ValueError(f"where= of shape {mask.shape} can't be broadcast to the shape {node.shape}")
    if ufunc not in _ANY_ORDER and out is not None and out.dtype.kind != dtype.kind:
        # NumPy would round the first element to that dtype before it goes on.
        raise recording.unsupported(f"np.{ufunc.__name__}.reduce into an `out` of another kind")
    how = _in_any_order if ufunc in _ANY_ORDER else _in_order
    result = cast(how(ufunc, node, over, dtype, start, mask), dtype)
    return deliver_exactly(
        builder().reshape(result, folds.kept(node.shape, over)) if keepdims else result, out
    )


def _in_any_order(
    ufunc: np.ufunc, node: Node, over: tuple[int, ...], dtype: np.dtype, start: Node | None, mask: Node | None
) -> Node:
    name = _primitive(ufunc, dtype)
    node = folds.widened(name, node, dtype, math.prod(node.shape[axis] for axis in over))
    if name in ("hypot", "gcd"):  # a lone element loses its sign too
        node = apply("absolute", node)
    node = folds.masked(name, node, mask) if mask else node
    if name == "multiply" and dtype.kind == "f":
        return _float_product(node, over, start)
    if dtype.kind == "c" and name != "add":
        return complex_folds.fold(name, folds.in_rows(node, over), start)
    result = folds.fold(name, node, over)
    return apply(name, start, cast(result, dtype)) if start else result


def _float_product(node: Node, over: tuple[int, ...], start: Node | None) -> Node:
    factors = folds.in_rows(node, over)
    outer = factors.shape[:-1]
    if start:
        factors = join([cast(start, node.dtype, (*outer, 1)), factors], len(outer))
    extent = factors.shape[-1]
    if extent <= LONGEST_REDUCTION:
        return builder().reduce("multiply", factors, 1)
    products = cumulative(builder(), "multiply", factors)
    return builder().reshape(builder().part(products, [*map(range, outer), range(extent - 1, extent)]), outer)


def _in_order(
    ufunc: np.ufunc, node: Node, over: tuple[int, ...], dtype: np.dtype, start: Node | None, mask: Node | None
) -> Node:
    if mask:
        raise recording.unsupported(f"np.{ufunc.__name__}.reduce with where=")
    node = cast(node, dtype)
    node = folds.to_end(node, over) if over else builder().reshape(node, (*node.shape, 1))
    if ufunc is not np.subtract:
        return _steps(ufunc, node, start)[-1]
    terms = node if start else _all_but_first_negated(node)
    total = _in_any_order(np.add, terms, (len(node.shape) - 1,), dtype, None, None)
    return apply("subtract", start, cast(total, dtype)) if start else total


def _is_first(node: Node) -> Node:
    return compare("equal", builder().positions(node.shape[-1:]), integer(0))


def _all_but_first_negated(node: Node) -> Node:
    return apply("where", _is_first(node), node, apply("negative", node))


def _steps(ufunc: np.ufunc, node: Node, start: Node | None = None) -> list[Node]:
    """The result after each element of the last axis."""
    *outer, extent = node.shape
    if extent > _MOST_STEPS:
        raise recording.unsupported(
            f"np.{ufunc.__name__} along more than {_MOST_STEPS} elements, which it takes one by one,"
        )
    shape = tuple(outer)
    results = [cast(start, node.dtype, shape)] if start else []
    for position in range(extent):
        element = builder().part(node, [*map(range, shape), range(position, position + 1)])
        element = builder().reshape(element, shape)
        results.append(as_node(ufunc(Tracer(results[-1]), Tracer(element))) if results else element)
    return results


def accumulate(ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    node, out = as_node(array), only_output(out)
    if out is not None and out.shape != node.shape:  # NumPy crashes on a 0-d one
        raise ValueError(f"output array has shape {out.shape}, but the result has shape {node.shape}")
    ufunc.accumulate(tiny(node), axis, dtype, tiny(out))
    (axis,), dtype = _reduced_axes(axis, len(node.shape)), _loop_dtype(ufunc, node, dtype, out)
    node = folds.to_end(node, [axis])
    if ufunc is np.subtract:
        ufunc, node = np.add, _all_but_first_negated(cast(node, dtype))
    if ufunc in _ANY_ORDER:
        name = _primitive(ufunc, dtype)
        node = folds.widened(name, node, dtype, node.shape[-1])
        if dtype.kind == "c" and name != "add":
            result = complex_folds.running(name, node)
        else:
            result = cumulative(builder(), name, node)
        if name in ("hypot", "gcd"):  # the first element keeps its sign
            result = apply("where", _is_first(node), node, result)
    else:
        result = cast(node, dtype)
        for position, step in enumerate(_steps(ufunc, result)):
            box = [*map(range, step.shape), range(position, position + 1)]
            result = builder().update(result, box, builder().reshape(step, (*step.shape, 1)))
    order = list(range(len(node.shape) - 1))
    order.insert(axis, len(order))
    return deliver_exactly(builder().transpose(cast(result, dtype), order), out)


def outer(ufunc: np.ufunc, a: Any, b: Any, /, **options: Any) -> Any:
    if NUMPY >= (2, 6) and (weak.is_number(a) or weak.is_number(b)):  # before, they weren't weakly typed
        return tracer.call_function(ufunc, (a, b), options)
    a, b = as_node(a), as_node(b)
    return ufunc(Tracer(builder().reshape(a, a.shape + (1,) * len(b.shape))), Tracer(b), **options)


UFUNC_METHODS.update(reduce=reduce, accumulate=accumulate, outer=outer)


def _arithmetic(function: Any, ufunc: np.ufunc) -> None:
    @implements(function, method=function.__name__)
    def total(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = UNSET,
        where: Any = True,
    ) -> Any:
        return reduce(ufunc, a, axis, dtype, out, keepdims, initial, where)


def _extreme(function: Any, alias: Any, ufunc: np.ufunc) -> None:
    @implements(function, alias, method=function.__name__)
    def extreme(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = UNSET,
        where: Any = True,
    ) -> Any:
        return reduce(ufunc, a, axis, None, out, keepdims, initial, where)


def _logical(function: Any, ufunc: np.ufunc) -> None:
    @implements(function, method=function.__name__)
    def truth(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True) -> Any:
        return reduce(ufunc, a, axis, bool, out, keepdims, UNSET, where)


def _position(function: Any, name: str) -> None:
    @implements(function, method=function.__name__)
    def position(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
        node = as_node(a)
        function(tiny(node), axis, tiny(out), keepdims=keepdims)
        over = _reduced_axes(axis, len(node.shape))
        first = cast(folds.position(name, folds.in_rows(node, over)), INT64)
        keep = keepdims is not UNSET and keepdims
        return deliver_exactly(builder().reshape(first, folds.kept(node.shape, over)) if keep else first, out)


_arithmetic(np.sum, np.add)
_arithmetic(np.prod, np.multiply)
_extreme(np.max, np.amax, np.maximum)
_extreme(np.min, np.amin, np.minimum)
_logical(np.any, np.logical_or)
_logical(np.all, np.logical_and)
_position(np.argmax, "maximum")
_position(np.argmin, "minimum")


@implements(*if_present("minmax"))
def minmax(
    a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, initial: Any = UNSET, where: Any = True
) -> tuple[Any, Any]:
    out_samples, start_samples = trees.rebuild((out, initial), tiny)
    vars(np)["minmax"](tiny(a), axis, out_samples, keepdims, start_samples, tiny(where))
    a = traced(a)  # `out` may overlap it
    outs = (None, None) if out is None else out
    starts = initial if isinstance(initial, tuple) else (initial, initial)
    least = reduce(np.minimum, a, axis, None, outs[0], keepdims, starts[0], where)
    return least, reduce(np.maximum, a, axis, None, outs[1], keepdims, starts[1], where)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    highest = reduce(np.maximum, a, axis, None, out, keepdims)
    return np.subtract(highest, reduce(np.minimum, a, axis, None, None, keepdims), out=out)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reduce(np.add, traced(a, bool), axis, keepdims=keepdims)
