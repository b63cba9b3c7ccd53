"""Tells whether a float or an array from outside may have gone into what is differentiated."""

import operator
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np

from fusegl.ir.graph import Node
from fusegl.live.once.outside import ChangingOutside
from fusegl.live.whole.outside import CONTAINERS
from fusegl.live.whole.values import is_immutable, is_stand_in
from fusegl.trace import recording, tracer, trees
from fusegl.trace.tracer import Tracer
from fusegl.transforms.program import reached

_FLOATS = (float, complex, np.inexact, np.ndarray)
_ANY = 0  # in place of an id, for whatever an iterator or an object holds


class Uses:
    """It goes by ids. In doubt, a value is used."""

    def __init__(self, outside: ChangingOutside) -> None:
        self._outside = outside
        self._floats: dict[int, Any] = {}  # held, so that their ids stay their own
        self._sources: dict[Any, list[int]] = defaultdict(list)  # by a float's id, or an active node
        self._lost: set[int] = set()  # they have gone where they can't be followed

    def follow(self, function: Any, given: Any, result: Any) -> None:
        """A call that isn't the user's has made the result from what it was given."""
        first: Any = next(iter(given[1]), None)
        if function is getattr and not _has_floats(first):
            return
        if function is operator.getitem and isinstance(first, CONTAINERS):
            return
        if isinstance(given[0], CONTAINERS):  # its methods only move items
            return
        made = list(filter(_has_floats, trees.leaves(result)))
        if result is None and function is not print:  # it may have written to an array
            targets = given[1] if type(function) is partial else (given[0], first)  # that of a method
            made = [each for each in targets if _has_floats(each) and np.ndim(each)]
        sources = self._ids(trees.leaves(given[1:]) + [given[0]] * _has_floats(given[0])) if made else []
        for leaf in made if sources else ():
            if type(leaf) is Tracer and _is_active(leaf._storage.held):
                self._sources[leaf._storage.held] += sources
            elif is_stand_in(leaf) or isinstance(leaf, np.ndarray):
                self._lost.update(sources)
            elif id(leaf) not in sources:
                self._floats[id(leaf)] = leaf
                self._sources[id(leaf)] += sources

    def _ids(self, leaves: list[Any]) -> list[int]:
        found = []
        for leaf in leaves:
            if is_stand_in(leaf):
                continue
            if isinstance(leaf, _FLOATS):
                found.append(id(leaf))
                if not isinstance(leaf, np.ndarray):
                    self._floats[id(leaf)] = leaf
            elif not (is_immutable(leaf) or callable(leaf) or isinstance(leaf, slice)):
                found.append(_ANY)
        return found

    def among(self, values: list[Any]) -> list[Any]:
        """Those of the values that are used."""
        results = recording.active().demand.results
        starts: list[Any] = [each if type(each) is Node else id(each) for each in results]
        starts += [*self._lost, *self._outside.lifted]
        used: set[Any] = reached(starts, self._before)
        return [
            each
            for each in values
            if _ANY in used or id(each) in used or is_stand_in(each) or not isinstance(each, _FLOATS)
        ]

    def _before(self, item: Any) -> list[Any]:
        return [*self._sources.get(item, ()), *(item.args if type(item) is Node else ())]


def _has_floats(value: Any) -> bool:
    if issubclass(type(value), Tracer | np.ndarray):
        return value.dtype.kind in "fcO"
    return issubclass(type(value), (*_FLOATS, tracer.Lazy)) or is_stand_in(value)


def _is_active(node: Node | None) -> bool:
    """Any other may be folded into a constant. A loop's nodes are built again when it is rolled."""
    return node is not None and not node.loop and recording.active().demand.is_active(node)
