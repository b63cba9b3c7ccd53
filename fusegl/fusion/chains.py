"""Finds the *links* of chains: ops that magnify an underflow too little to be watched, except together.

The usual gains take each factor to be within an allowance, and each sum to drown what it has lost. At a link,
shaders check that.
"""

import math
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from fusegl.artifact import GAIN
from fusegl.fusion.gains import MIXERS, STEEP, Gains
from fusegl.fusion.growth import seeds, steep_values
from fusegl.fusion.reuse import is_contracted
from fusegl.fusion.subnormals import PRODUCTS
from fusegl.ir.graph import Graph, Node
from fusegl.ir.primitives import Carry, Full, HostCall, LoopEnd

_ALLOWANCES = 2.0**14, 2.0**9, 2.0**7, 2.0**3  # for chains of 2, 3, 4 and 9 factors
_MOST_DEFERRED = GAIN**2  # the gain between a sum and a check in its place


class Links(NamedTuple):
    scaled: set[tuple[Node, int]]  # products and quotients, with the position of the operand that may be lost
    sums: set[Node]
    additions: set[Node]  # these are checked in place of earlier sums


def allowance(graph: Graph, flushed: Collection[np.dtype]) -> float:
    """How large all unknown factors may be, with no steep gain; 0 for a longer chain, or a loop."""
    return next((size for size in _ALLOWANCES if not seeds(graph, flushed, size)), 0)


def links(graph: Graph, flushed: Collection[np.dtype], allowed: float) -> Links:
    chains = _Chains(graph, flushed, allowed)
    return Links(chains.scaled(), *chains.sums_and_additions())


class _Chains:
    """The ways from a seed whose worst gain is steep."""

    def __init__(self, graph: Graph, flushed: Collection[np.dtype], allowed: float) -> None:
        self._graph, self._gains, self._allowed = graph, Gains(graph), allowed
        self._uses: dict[Node, list[tuple[Node, int]]] = defaultdict(list)  # each user, with the position
        self._ends: set[Node] = set()
        so_far = defaultdict(float, dict.fromkeys(steep_values(graph, flushed, self._gains), 1.0))
        for user in graph.nodes:
            for position, arg in enumerate(user.args):
                if so_far[arg] and (slope := self._gains.slope(user, position)):
                    so_far[user] += so_far[arg] * slope
                if so_far[arg] * self._gains.through(user, position) > STEEP:
                    self._add(user, position)
        self._ends.update(output for output in graph.outputs if so_far[output] > STEEP)

    def _add(self, user: Node, position: int) -> None:
        goes_on = self._gains.slope(user, position) > 0
        if goes_on:
            self._uses[user.args[position]].append((user, position))
        if not goes_on or isinstance(user.op, Carry | LoopEnd):
            self._ends.add(user.args[position])

    def scaled(self) -> set[tuple[Node, int]]:
        uses = (use for each in self._uses.values() for use in each)
        return {use for use in uses if self._is_scaling(use[0]) and self._gains.slope(*use) > self._allowed}

    def _is_scaling(self, node: Node) -> bool:
        """By a factor that a shader can compare with the allowance."""
        is_known = any(isinstance(arg.op, Full) for arg in node.args)
        return node.applies("divide", *PRODUCTS) and not is_known and not is_contracted(node, self._graph)

    def sums_and_additions(self) -> tuple[set[Node], set[Node]]:
        """A network's sums may be zero by chance, or in a dead channel, but hardly with their last bias."""
        uses = (use for each in self._uses.values() for use in each)
        sums = {user for user, position in uses if self._is_sum(user, position)}
        checks = self._checks(sums)
        unchecked, additions = sums - checks, set()
        for node in self._graph.nodes:
            for user, _ in self._uses[node] if node in unchecked else ():
                if user not in checks:
                    unchecked.add(user)
                elif user not in sums:
                    additions.add(user)
        return sums & checks, additions

    def _is_sum(self, user: Node, position: int) -> bool:
        magnifies = self._gains.slope(user, position) > 1 or is_contracted(user.args[position], self._graph)
        return magnifies and isinstance(user.op, MIXERS)

    def _checks(self, sums: set[Node]) -> set[Node]:
        """The sums and the additions that can't leave their check to later ones."""
        checks: set[Node] = set()
        deferred: dict[Node, float] = {}  # the gain from each node to the next checks
        for node in reversed(self._graph.nodes):
            gain = math.inf if node in self._ends else 1
            for user, position in self._uses[node]:
                gain = max(gain, self._step(user, position) * deferred[user])
            is_last = gain > self._allowed or not self._uses[node]
            if (node in sums and gain > _MOST_DEFERRED) or (node.applies("add", "subtract") and is_last):
                checks.add(node)
            deferred[node] = 1 if node in checks else gain
        return checks

    def _step(self, user: Node, position: int) -> float:
        """Its slope, unless it raises an alarm. A matrix product counts once, however long its sums are."""
        if is_contracted(user, self._graph) or (isinstance(user.op, HostCall) and user.op.name == "matmul"):
            return GAIN
        if is_contracted(user.args[position], self._graph):
            return 1
        slope = self._gains.slope(user, position)
        return min(slope, self._allowed) if self._is_scaling(user) else slope
