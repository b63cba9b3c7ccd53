"""What some graphs of one form have in common, and the numbers that a call gives it for the rest."""

import math
from collections.abc import Callable
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from fusegl.ir.graph import Node
from fusegl.ir.primitives import CallArray, CallNumber, Input, LoopIndex, View
from fusegl.ir.shape import Bounded
from fusegl.passes.lengths.outline import Outline

History = tuple[Any, ...]  # of one number: what it was in each graph. Those with one history are one unknown.
Unknowns = dict[History, Any]  # for one call

_GROWTHS = (64, 32, 16, 8, 4, 2)
_ROOM = 32 << 20  # bytes to which any array may grow
_MOST_GROWTH = 8  # of the bytes of a larger one
_GRAIN = 32  # of a bound, so that rows are aligned


class TooSpecial(Exception):
    """No one graph can do what these do."""


class Binding(NamedTuple):
    """What a call gives a template, after the arrays and the numbers that its own graph takes."""

    arrays: list[np.ndarray]
    numbers: list[Any]


def varies(history: History) -> bool:
    return any(each != history[-1] for each in history)


class Template:
    def __init__(self, outlines: list[Outline], largest_array: int) -> None:
        """It has room for the last of them. `largest_array` is in bytes."""
        self.outlines, self.graph = outlines, outlines[-1].graph
        by_node = zip(*(each.numbers for each in outlines), strict=True)
        self.histories = [list(zip(*numbers, strict=True)) for numbers in by_node]
        self.first_array = _count(self.graph.nodes, Input)
        self.first_number = max(_count(self.graph.nodes, kind) for kind in (CallNumber, CallArray))
        self.bounds: dict[History, Bounded] = {}
        self._numbers: list[Callable[[Unknowns], Any]] = []
        self._arrays: list[History] = []
        self._negatives: dict[History, History] = {}
        self._limits: list[tuple[History, int]] = []
        self._positions: dict[History, int] = {}
        self._taken = {each[-1] for node in self.graph.nodes for each in self._extents(node)}
        self._choose_bounds(largest_array)

    def _extents(self, node: Node) -> list[History]:
        """With a loop's length."""
        own = self.histories[node.id]
        return own if isinstance(node.op, LoopIndex) else own[: len(node.shape)]

    def _choose_bounds(self, largest_array: int) -> None:
        """As far as memory allows, they leave room to grow."""
        stored = [node for node in self.graph.nodes if not isinstance(node.op, View)]
        lengths = dict.fromkeys(
            each for node in self.graph.nodes for each in self._extents(node) if varies(each)
        )
        most = min(largest_array, max(_ROOM, _MOST_GROWTH * max(node.nbytes for node in stored)))

        def nbytes(node: Node, growth: int) -> int:
            extents = self.histories[node.id][: len(node.shape)]
            grown = (_grown(each, growth) if each in lengths else each[-1] for each in extents)
            return math.prod(grown) * node.dtype.itemsize

        for growth in _GROWTHS:
            if not lengths or all(nbytes(node, growth) <= most for node in stored):
                for history in lengths:
                    self.bounds[history] = self.length(_grown(history, growth), itemgetter(history))
                    self.limit(history, self.bounds[history])
                return
        raise TooSpecial

    def length(self, least: int, value: Callable[[Unknowns], int]) -> Bounded:
        """A new extent. No other has the same bound, so equal shapes are equal at each call."""
        bound = -(-least // _GRAIN) * _GRAIN
        while bound in self._taken or bound % 256 == 0:  # rows so far apart would share the cache's lines
            bound += _GRAIN
        self._taken.add(bound)
        return Bounded(bound, self.number(lambda unknowns: np.int32(value(unknowns))))

    def number(self, value: Callable[[Unknowns], Any]) -> int:
        """Its position among the call's."""
        self._numbers.append(value)
        return self.first_number + len(self._numbers) - 1

    def unknown(self, history: History) -> int:
        """The position of an int32, or of a primitive's value."""
        if history in self.bounds:
            return self.bounds[history].number
        if history not in self._positions:
            is_int = type(history[-1]) is int
            self._positions[history] = self.number(
                lambda unknowns: np.int32(unknowns[history]) if is_int else unknowns[history].op.value
            )
        return self._positions[history]

    def negated(self, history: History) -> History:
        """Another unknown, for an int's negative."""
        negative = tuple(-each for each in history)
        self._negatives[negative] = history
        return negative

    def array(self, history: History) -> int:
        """The position of a constant array among the call's."""
        self._arrays.append(history)
        return self.first_array + len(self._arrays) - 1

    def limit(self, history: History, most: int) -> None:
        """The template serves no call in which the number is larger in size."""
        self._limits.append((history, most))

    def bind(self, call: Outline) -> Binding | None:
        """None if it doesn't serve this graph, which is of the same form."""
        unknowns: Unknowns = {}
        for histories, numbers in zip(self.histories, call.numbers, strict=True):
            for history, number in zip(histories, numbers, strict=True):
                if unknowns.setdefault(history, number if varies(history) else history[-1]) != number:
                    return None
        for negative, history in self._negatives.items():
            if unknowns.setdefault(negative, -unknowns[history]) != -unknowns[history]:
                return None
        if any(abs(unknowns[history]) > most for history, most in self._limits):
            return None
        arrays = [unknowns[history].op.values for history in self._arrays]
        return Binding(arrays, [value(unknowns) for value in self._numbers])


def _grown(history: History, growth: int) -> int:
    return max(16, *history) * growth + 64


def _count(nodes: list[Node], kind: type[Input | CallNumber | CallArray]) -> int:
    return max((node.op.position + 1 for node in nodes if isinstance(node.op, kind)), default=0)
