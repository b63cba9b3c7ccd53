"""Sorts, selections and searches along the last axis of a node."""

import math

from fusegl.ir.composites import sort as sorting
from fusegl.ir.composites.search import Search
from fusegl.ir.composites.selection import Partition, Select, TopK
from fusegl.ir.dtypes import INT32
from fusegl.ir.graph import Node
from fusegl.trace.recording import builder


def search(table: Node, values: Node, right: bool) -> Node:
    """Where `values` belong in the sorted vector `table`."""
    return builder().add(Search(right), (table, values), values.shape, INT32)


def sort(keys: Node, *others: Node) -> list[Node]:
    """`keys` in order, and arrays of the same shape moved along with them."""
    return sorting.sort(builder(), keys, *others)


def select(rows: Node, ranks: Node) -> Node:
    """Each row's values at a row of ranks."""
    return builder().add(Select(), (rows, ranks), (rows.shape[0], ranks.shape[1]), rows.dtype)


def partition(keys: Node, ranks: tuple[int, ...], gives_positions: bool) -> Node:
    dtype, rows = INT32 if gives_positions else keys.dtype, _as_rows(keys)
    return builder().reshape(
        builder().add(Partition(ranks, gives_positions), (rows,), rows.shape, dtype), keys.shape
    )


def top_k(keys: Node, count: int, largest: bool) -> Node:
    """The positions of the least or the largest values, in order."""
    shape, rows = (*keys.shape[:-1], count), _as_rows(keys)
    if not math.prod(shape):
        return builder().full(shape, 0, INT32)
    return builder().reshape(
        builder().add(TopK(count, largest), (rows,), (rows.shape[0], count), INT32), shape
    )


def _as_rows(node: Node) -> Node:
    return builder().reshape(node, (math.prod(node.shape[:-1]), node.shape[-1]))


def sorted_values(keys: Node, stable: bool = False) -> Node:
    return sorting.by_keys(builder(), keys, keys, stable)


def argsort(keys: Node, stable: bool = True) -> Node:
    return sorting.by_keys(builder(), keys, builder().positions(keys.shape), stable)
