"""Sorting, partitioning and the top k."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fusegl.ir.composites.selection import TopK
from fusegl.ir.dtypes import INT64
from fusegl.ir.graph import Node
from fusegl.trace import tracer, trees
from fusegl.trace.functions.parts import sorts
from fusegl.trace.functions.parts.samples import UNSET, given
from fusegl.trace.operands import as_array, as_node, sample
from fusegl.trace.recording import apply, builder, cast, constant, require_none
from fusegl.trace.registry import implements
from fusegl.trace.release import if_present
from fusegl.trace.tracer import Tracer


def _along_axis(axis: int | None, function: Callable[..., Node], *nodes: Node) -> Node:
    """Applies, along any axis or to the flattened arrays, a function that works along the last."""
    if axis is None:
        return function(*(builder().reshape(node, (node.size,)) for node in nodes))
    swap = list(range(len(nodes[0].shape)))
    axis = normalize_axis_index(axis, len(swap))
    swap[axis], swap[-1] = swap[-1], swap[axis]
    return builder().transpose(function(*(builder().transpose(node, swap) for node in nodes)), swap)


def _reversed_keys(node: Node, descending: Any) -> Node:
    """For a descending sort, keys in the opposite order, but with NaN still last. It undoes itself."""
    if descending is UNSET or not descending:
        return node
    return apply("negative" if node.dtype.kind == "f" else "invert", node)


def _sorted(a: Any, axis: int | None, descending: Any, stable: bool = False) -> Tracer:
    ordered = _along_axis(
        axis, partial(sorts.sorted_values, stable=stable), _reversed_keys(as_node(a), descending)
    )
    return Tracer(_reversed_keys(ordered, descending), dtype=a.dtype)


def _sorting_positions(a: Any, axis: int | None, descending: Any, stable: bool = True) -> Tracer:
    node = _reversed_keys(as_node(a), descending)
    keys = builder().reshape(node, node.shape or (1,))
    return Tracer(cast(_along_axis(axis, partial(sorts.argsort, stable=stable), keys), INT64))


def _is_stable(kind: Any, options: dict[str, Any]) -> bool:
    """NumPy goes by the first letter of "stable" and "mergesort"."""
    return bool(options.get("stable")) or (kind is not None and kind[:1].lower() in ("s", "m", b"s", b"m"))


@implements(np.sort)
def sort(a: Any, axis: int | None = -1, kind: Any = None, order: Any = None, **options: Any) -> Tracer:
    np.sort(sample(a), -1, kind, order, **options)
    return _sorted(a, axis, options.get("descending"), _is_stable(kind, options))


@implements(method="sort")
def _sort_in_place(a: Tracer, axis: int = -1, *args: Any, **kwargs: Any) -> None:
    tracer.write(a, as_node(sort(a, normalize_axis_index(axis, a.ndim), *args, **kwargs)))


@implements(np.argsort, method="argsort")
def argsort(a: Any, axis: int | None = -1, kind: Any = None, order: Any = None, **options: Any) -> Tracer:
    np.argsort(sample(a), -1, kind, order, **options)
    return _sorting_positions(a, axis, options.get("descending"), _is_stable(kind, options))


@implements(np.lexsort)
def lexsort(keys: Any, axis: int = -1) -> Tracer:
    nodes = [as_node(key) for key in keys]
    if not nodes:
        raise TypeError("need sequence of keys with len > 0 in lexsort")
    if len({node.shape for node in nodes}) > 1:
        raise ValueError("all keys need to be the same shape")
    if not nodes[0].shape:
        return Tracer(constant(0, INT64), scalar=True)

    def by_each(first: Node, *rest: Node) -> Node:
        positions = sorts.argsort(first)
        for key in rest:
            positions = sorts.sort(builder().take(key, positions), positions)[1]
        return positions

    return Tracer(cast(_along_axis(normalize_axis_index(axis, len(nodes[0].shape)), by_each, *nodes), INT64))


def _check_partition(a: Any, kth: Any, axis: int | None, **options: Any) -> None:
    options = given(**options)
    length = a.size if axis is None else a.shape[normalize_axis_index(axis, a.ndim)]
    if type(kth) is not Tracer:
        np.partition(np.zeros(length if a.size else 0, bool), kth, -1, **options)
        return
    np.partition(np.zeros(1), np.zeros(kth.shape, kth.dtype), -1, **options)
    if a.size:
        outside = apply("bitwise_or", as_node(kth < -length), as_node(kth >= length))
        require_none(outside, ValueError, f"kth out of bounds ({length})")


def _partitioned(a: Any, kth: Any, axis: int | None, descending: Any, gives_positions: bool) -> Node:
    def along_last(keys: Node) -> Node:
        ranks = np.unique(np.asarray(kth, np.intp) % keys.shape[-1])
        return sorts.partition(keys, tuple(ranks.tolist()), gives_positions)

    return _along_axis(axis, along_last, _reversed_keys(as_node(a), descending))


def _needs_a_sort(a: Any, kth: Any) -> bool:
    """A sort is right for every `kth`, and so for one that isn't known yet."""
    return any(type(leaf) is Tracer for leaf in trees.leaves(kth)) or not np.size(kth) or a.size <= 1


@implements(np.partition)
def partition(
    a: Any, kth: Any, axis: int | None = -1, kind: Any = UNSET, order: Any = None, descending: Any = UNSET
) -> Tracer:
    _check_partition(a, kth, axis, kind=kind, order=order, descending=descending)
    if _needs_a_sort(a, kth):
        return _sorted(a, axis, descending)
    return Tracer(_reversed_keys(_partitioned(a, kth, axis, descending, False), descending), dtype=a.dtype)


@implements(method="partition")
def _partition_in_place(a: Tracer, kth: Any, axis: int = -1, *args: Any, **kwargs: Any) -> None:
    tracer.write(a, as_node(partition(a, kth, normalize_axis_index(axis, a.ndim), *args, **kwargs)))


@implements(np.argpartition, method="argpartition")
def argpartition(
    a: Any, kth: Any, axis: int | None = -1, kind: Any = UNSET, order: Any = None, descending: Any = UNSET
) -> Tracer:
    _check_partition(a, kth, axis if a.ndim else None, kind=kind, order=order, descending=descending)
    if _needs_a_sort(a, kth):
        return _sorting_positions(a, axis, descending)
    return Tracer(cast(_partitioned(a, kth, axis, descending, True), INT64))


def top_positions(a: Any, count: int, axis: int, *, largest: bool) -> Any:
    """Of the least or the largest values, in order. NaN counts as the largest, and ties go to the first."""
    if type(a) is not Tracer:
        return TopK(count, largest).positions(np.swapaxes(a, axis, -1)).swapaxes(axis, -1).astype(INT64)
    return Tracer(
        cast(_along_axis(axis, partial(sorts.top_k, count=count, largest=largest), as_node(a)), INT64)
    )


@implements(*if_present("top_k"))
def top_k(a: Any, k: Any, /, *, axis: int | None = -1, **options: Any) -> tuple[Any, Any]:
    a, k = as_array(a), operator.index(k)
    if axis is None:
        a, axis = a.flatten(), 0
    axis = normalize_axis_index(axis, a.ndim)
    vars(np)["top_k"](np.zeros(a.shape[axis] if a.size else (0, a.shape[axis]), bool), k, **options)
    keys = _reversed_keys(as_node(a), options.get("mode", "largest") == "largest")
    positions = top_positions(Tracer(keys), k, axis, largest=False)
    return np.take_along_axis(a, positions, axis), positions
