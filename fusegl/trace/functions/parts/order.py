"""Sorts and searches along the last axis of a node."""

from fusegl.ir.composites import sort as sorting
from fusegl.ir.composites.search import Search
from fusegl.ir.dtypes import INT32
from fusegl.ir.graph import Node
from fusegl.trace.recording import builder


def search(table: Node, values: Node, right: bool) -> Node:
    """Where `values` belong in the sorted vector `table`."""
    return builder().add(Search(right), (table, values), values.shape, INT32)


def sort(keys: Node, *others: Node) -> list[Node]:
    """`keys` in order, and arrays of the same shape moved along with them."""
    return sorting.sort(builder(), keys, *others)


def sorted_values(keys: Node, stable: bool = False) -> Node:
    return sorting.by_keys(builder(), keys, keys, stable)


def argsort(keys: Node, stable: bool = True) -> Node:
    return sorting.by_keys(builder(), keys, builder().positions(keys.shape), stable)
