"""Finds the *links* of chains: ops that magnify an underflow too little to be watched, except together.

`gains.py` usually takes a factor for moderate, and a sum for sizeable. At a link, shaders check that.
"""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from fusegl.fusion.gains import MIXERS, STEEP, USUAL, Gains
from fusegl.fusion.growth import seeds, steep_values
from fusegl.fusion.reuse import is_contracted
from fusegl.fusion.subnormals import reduces
from fusegl.ir.graph import Graph, Node
from fusegl.ir.primitives import Full, View

_ALLOWANCES = 2.0**14, 2.0**9, USUAL  # for chains of two, three and four factors


class Links(NamedTuple):
    scaled: set[tuple[Node, int]]  # products and quotients, with the position of the operand that may be lost
    sums: set[Node]


def allowance(graph: Graph, flushed: Collection[np.dtype]) -> float:
    """How large all unknown factors may be, with no value's gain being steep; 0 if less than usual."""
    return next((size for size in _ALLOWANCES if not seeds(graph, flushed, size)), 0)


def links(graph: Graph, flushed: Collection[np.dtype], allowed: float) -> Links:
    gains, found = Gains(graph), Links(set(), set())
    so_far = defaultdict(float, dict.fromkeys(steep_values(graph, flushed, gains), 1.0))
    for node in graph.nodes:
        for position, arg in enumerate(node.args):
            slope = gains.slope(node, position)
            if not (so_far[arg] and slope):
                continue
            so_far[node] += so_far[arg] * slope
            if so_far[arg] * gains.through(node, position) <= STEEP or is_contracted(node, graph):
                continue
            if isinstance(node.op, MIXERS):
                is_sum = slope > 1 or is_contracted(arg, graph)
                if is_sum and not _is_partial_sum(node, graph):
                    found.sums.add(node)
            elif slope > allowed and not isinstance(node.args[1 - position].op, Full):
                found.scaled.add((node, position))
    return found


def _is_partial_sum(node: Node, graph: Graph) -> bool:
    """Then the whole one is checked, which is zero less often."""
    users = graph.users(node)
    if not users or node in graph.outputs:
        return False
    return all(
        reduces(user, "add") or (isinstance(user.op, View) and _is_partial_sum(user, graph)) for user in users
    )
