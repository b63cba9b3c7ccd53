"""Rough bounds on a graph's values, NaN aside. They ignore rounding, so they suit only tests with slack."""

import math
from collections.abc import Callable
from typing import NamedTuple

from fusegl.ir.dtypes import FLOAT16
from fusegl.ir.graph import Graph, Node
from fusegl.ir.ops import extremes
from fusegl.ir.primitives import Cast, Elementwise, Full, Reduce, View


class Range(NamedTuple):
    low: float = -math.inf
    high: float = math.inf

    @property
    def least_size(self) -> float:
        return max(self.low, -self.high, 0)

    @property
    def greatest_size(self) -> float:
        return max(-self.low, self.high)


def _product(a: Range, b: Range) -> Range:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return Range(min(corners), max(corners))


def _reciprocal(a: Range) -> Range:
    return Range(1 / a.high, 1 / a.low) if a.least_size else Range()


_RULES: dict[str, Callable[..., Range]] = {
    "add": lambda a, b: Range(a.low + b.low, a.high + b.high),
    "subtract": lambda a, b: Range(a.low - b.high, a.high - b.low),
    "multiply": _product,
    "divide": lambda a, b: _product(a, _reciprocal(b)) if b.least_size else Range(),
    "reciprocal": _reciprocal,
    "negative": lambda a: Range(-a.high, -a.low),
    "absolute": lambda a: Range(a.least_size, a.greatest_size),
    "square": lambda a: Range(a.least_size * a.least_size, a.greatest_size * a.greatest_size),
    "sqrt": lambda a: Range(math.sqrt(a.least_size), math.sqrt(a.greatest_size)),
    "exp": lambda a: Range(0, 1 if a.high <= 0 else math.inf),
    "maximum": lambda a, b: Range(max(a.low, b.low), max(a.high, b.high)),
    "minimum": lambda a, b: Range(min(a.low, b.low), min(a.high, b.high)),
    "where": lambda _, a, b: Range(min(a.low, b.low), max(a.high, b.high)),
    **dict.fromkeys(("sin", "cos", "tanh", "erf", "sign"), lambda _: Range(-1, 1)),
    **dict.fromkeys(("sigmoid", "ndtr"), lambda _: Range(0, 1)),
}


def ranges(graph: Graph) -> dict[Node, Range]:
    found: dict[Node, Range] = {}
    for node in graph.nodes:
        each = _range(node, [found.get(arg, Range()) for arg in node.args])
        found[node] = each if each.low <= each.high else Range()  # a bound may be NaN
    return found


def _range(node: Node, args: list[Range]) -> Range:
    if isinstance(node.op, Full):
        return Range(float(node.op.value), float(node.op.value))
    if node.dtype.kind != "f":
        return Range(*map(float, extremes(node.dtype)))
    if isinstance(node.op, View):
        return args[0]
    if node.dtype == FLOAT16:  # it overflows and vanishes too soon
        return Range()
    if isinstance(node.op, Cast):
        return args[0]
    if isinstance(node.op, Reduce) and node.op.function.name == "add" and args[0].low >= 0:
        return Range(0, math.inf)
    if node.applies("multiply") and node.args[0] is node.args[1]:
        return _RULES["square"](args[0])
    if isinstance(node.op, Elementwise) and node.op.name in _RULES:
        return _RULES[node.op.name](*args)
    return Range()
