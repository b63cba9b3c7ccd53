"""Finds the repeats in a vector of positions."""

import numpy as np

from fusegl.ir.builder import Builder
from fusegl.ir.composites.search import Search
from fusegl.ir.composites.sort import SHORT, by_keys, sort
from fusegl.ir.dtypes import BOOL, INT32, UINT32
from fusegl.ir.graph import Node
from fusegl.ir.index import axes
from fusegl.ir.primitives import Cast, Combine, Full, View

SPARSE = 64  # with more elements than this for each position, a table of them all costs too much
_NOWHERE = -1  # a position that a scatter leaves out


def are_last(b: Builder, positions: Node, size: int, known: np.ndarray | None) -> Node | None:
    """Which don't come again; None if that is sure to be all. `known` are their values, if we have them."""
    if positions.size == 1:
        return None
    if known is not None:
        last = np.zeros(known.size, bool)
        last[known.size - 1 - np.unique(known[::-1], return_index=True)[1]] = True
        return None if last.all() else b.constant(last, BOOL)
    turn = b.positions(positions.shape)
    if size <= SPARSE * positions.size:
        return b.compare("equal", _last_turns(b, positions, size), turn)
    if positions.size <= SHORT:
        turns = b.apply("where", matches(b, positions, positions), turn, b.integer(0))
        return b.compare("equal", b.reduce("maximum", turns, 0), turn)
    ordered, turns = sort(b, positions, turn)
    return b.scatter(b.full(turn.shape, False, BOOL), turns, ends_of_runs(b, ordered))


def _last_turns(b: Builder, positions: Node, size: int) -> Node:
    latest = b.scatter(b.full((size,), 0, INT32), positions, b.positions(positions.shape), Combine.MAX)
    return b.take(latest, positions)


def representatives(b: Builder, positions: Node, size: int) -> tuple[Node, Node]:
    """Numbers the positions within `range(len(positions))`, equal ones alike.

    It gives each one's number, and each number's position. A scatter leaves out those that have none.
    """
    if size <= SPARSE * positions.size:
        numbers = only(b, is_within(b, positions, size), _last_turns(b, positions, size))
        return numbers, only(b, b.compare("equal", numbers, b.positions(positions.shape)), positions)
    ordered = by_keys(b, positions, positions)
    after = b.add(Search(right=True), (ordered, positions), positions.shape, INT32)
    is_distinct = b.apply("bitwise_and", ends_of_runs(b, ordered), is_within(b, ordered, size))
    return b.apply("subtract", after, b.integer(1)), only(b, is_distinct, ordered)


def is_within(b: Builder, positions: Node, size: int) -> Node:
    return b.compare("less", b.cast(positions, UINT32), b.constant(size, UINT32))


def matches(b: Builder, targets: Node, positions: Node) -> Node:
    """A row for each target, which says where it is among the positions."""
    return b.compare("equal", b.reshape(targets, (targets.size, 1)), positions)


def ends_of_runs(b: Builder, ordered: Node) -> Node:
    """Where each run of equal values ends."""
    own, last = axes(ordered.shape)[0], ordered.size - 1
    differs = b.compare("not_equal", ordered, b.view(ordered, ordered.shape, [(own + 1).min(last)]))
    return b.apply("bitwise_or", differs, b.compare("equal", b.positions(ordered.shape), b.integer(last)))


def only(b: Builder, keep: Node, positions: Node) -> Node:
    """The positions, of which a scatter takes only these."""
    return b.apply("where", keep, positions, b.integer(_NOWHERE))


def is_one_value(node: Node) -> bool:
    while node.size > 1 and isinstance(node.op, Cast | View):
        node = node.args[0]
    return node.size == 1 or isinstance(node.op, Full)
