"""Follows the variables into keys: tuples of floats, bytes, texts and hashes."""

import re
import sys
from collections import deque
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fusegl.ir.calculus import is_inexact
from fusegl.ir.dtypes import BOOL
from fusegl.ir.graph import Node
from fusegl.ir.primitives import Cast, Full
from fusegl.trace import recording, tracer, trees
from fusegl.trace.tracer import Tracer

# A number of its own, which the digits in `layers.0.weight` and `float32` are not.
NUMBER = re.compile(r"(?:(?<![A-Za-z\d.])\d+\.\d+|(?<![\w.])\d+\.?)(?:e[-+]?\d{1,3})?(?!\.?\d|[a-z]+\d)")
_STEPS = ("floor", "ceil", "trunc", "rint", "sign", "floor_divide")
_CONVERSIONS = ("float", "int", "round", "floor", "ceil", "trunc")
_NEAR = 6  # nodes
_LARGE = 1 << 16
_RECENT = 64  # values, among which it looks for those in a text


def is_derived(value: Any) -> bool:
    """Whether it has a derivative, or is such a value to many digits."""
    if type(value) is not Tracer or value.dtype == BOOL or (node := tracer.read(value)).applies(*_STEPS):
        return False
    demand = recording.active().demand
    if demand.is_active(node):
        return demand.has(node)
    if not demand.has(node) or not any(map(demand.is_active, nearby(node))):
        return False
    if is_inexact(node) or any(map(_is_large, nearby(node))):
        return True
    return abs(demand.values([node])[0]).max(initial=0) >= _LARGE


def _is_large(node: Node) -> bool:
    """As a factor, it keeps many digits in an int, even where that is 0."""
    return isinstance(node.op, Full) and is_inexact(node) and _LARGE <= abs(node.op.value) < np.inf


def is_rounded(value: Any) -> bool:
    """Whether it is a value with a derivative, rounded to a whole number. An argmax or a count is not."""
    if type(value) is not Tracer or value.dtype == BOOL:
        return False
    demand, node = recording.active().demand, tracer.read(value)
    if not demand.has(node) or demand.is_active(node):
        return False
    steps = (each for each in nearby(node) if isinstance(each.op, Cast) or each.applies(*_STEPS))
    return any(demand.is_active(each.args[0]) and not demand.is_active(each) for each in steps)


def active_behind(nodes: list[Node]) -> list[Node]:
    """Those with a derivative among them, or a few steps before."""
    return [each for node in nodes for each in nearby(node) if recording.active().demand.is_active(each)]


def nearby(node: Node) -> list[Node]:
    """It, and the numbers a few steps before it."""
    found, last = [node], [node]
    for _ in range(_NEAR):
        last = list(dict.fromkeys(arg for each in last for arg in each.args if arg.dtype != BOOL))
        found += last
    return found


def are_same(first: Node, second: Node, depth: int = _NEAR) -> bool:
    """Whether they are one expression, and so have one derivative."""
    if first is second or not depth or first.op.varies:
        return first is second
    is_alike = (first.op, first.shape, len(first.args)) == (second.op, second.shape, len(second.args))
    return is_alike and all(are_same(*pair, depth - 1) for pair in zip(first.args, second.args, strict=True))


def is_literal(value: Any) -> bool:
    """Whether it is a constant in the code that is running."""
    frame: Any = sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("fusegl."):
        frame = frame.f_back
    return any(value is each for each in frame.f_code.co_consts)


def with_values(key: Any) -> Any:
    def real(leaf: Any) -> Any:
        if type(leaf) is not Tracer:
            return leaf
        (values,) = recording.active().demand.values([tracer.read(leaf)])
        if leaf._weak:
            return values.item()
        return values[()] if tracer.is_scalar(leaf) else values

    return trees.rebuild(key, real)


class _Made(NamedTuple):
    """Bytes, a text, a number or a digest."""

    value: Any
    sources: list[Node]


class Keys:
    def __init__(self) -> None:
        self._made: dict[int, _Made] = {}  # by their ids
        self._rounded: dict[int, _Made] = {}  # and those that have only a few of the variables' digits
        self._parts: list[_Made] = []  # bytes and texts that may be joined to others where no hook sees it
        self._shown: deque[tuple[Node, np.ndarray]] = deque(maxlen=_RECENT)  # they may be in any text

    @property
    def are_any(self) -> bool:
        return bool(self._made or self._shown)

    def has_made(self, value: Any) -> bool:
        return id(value) in self._made

    def sources(self, key: Any) -> list[Node]:
        """The values that it has been made from."""
        return [node for leaf in trees.leaves(key) for node in self._behind(leaf) or self._inside(leaf)]

    def rounded_sources(self, key: Any) -> list[Node]:
        """The same for a key of small whole numbers, which may be an index as well."""
        found = []
        for leaf in trees.leaves(key):
            if id(leaf) in self._rounded:
                found += self._rounded[id(leaf)].sources
            elif is_rounded(leaf):
                found.append(tracer.read(leaf))
        return found

    def _behind(self, leaf: Any) -> list[Node]:
        if id(leaf) in self._made:
            return self._made[id(leaf)].sources
        return [tracer.read(leaf)] if is_derived(leaf) else []

    def _inside(self, leaf: Any) -> list[Node]:
        if type(leaf) not in (str, bytes) or not self.are_any or is_literal(leaf):
            return []
        parts = [part for part in self._parts[-_RECENT:] if type(part.value) is type(leaf)]
        found = [node for part in parts if _is_part(part.value, leaf) for node in part.sources]
        return found if found or type(leaf) is bytes else self._printed_in(leaf)

    def _printed_in(self, text: str) -> list[Node]:
        """For each number in it, the last value that may have been formatted so."""
        found = []
        for digits in NUMBER.findall(text)[:_NEAR]:
            exponent = int(Decimal(digits).as_tuple().exponent)
            rounding = 0.5001 * 10.0**exponent if exponent < 0 else 0
            for node, values in reversed(self._shown):
                if (abs(abs(values.real) - np.float64(digits)) <= rounding).any():
                    found.append(node)
                    break
        return found

    def show(self, value: Any) -> None:
        """Python may format it, where no hook sees the text."""
        for leaf in trees.leaves(value):
            if is_derived(leaf):
                node = tracer.read(leaf)
                self._shown.append((node, recording.active().demand.values([node])[0]))
            elif id(leaf) in self._made:
                self._parts.append(_Made(format(leaf), self._behind(leaf)))

    def follow(self, function: Any, given: Any, result: Any) -> None:
        """A call that isn't the user's has made the result from what it was given."""
        if function is not getattr:
            self._follow_rounding(function, given, result)
        products = [each for each in (result, given[0]) if hasattr(type(each), "hexdigest")]
        is_text = type(result) in (str, bytes) and len(result) > 1
        if is_text or (type(result) is int and _makes_digest(function, given, result)):
            products.append(result)
        if not products or function is getattr:
            return
        if type(result) is str:  # its numbers can be looked for later, if it becomes a key
            found = [node for leaf in trees.leaves(given) for node in self._behind(leaf)]
        else:
            found = self.sources(given)
        if not found:
            return
        self._made |= {id(each): _Made(each, found) for each in products}
        if type(result) is bytes:
            self._parts.append(_Made(result, found))
        if type(result) is str:
            self.show([leaf for leaf in trees.leaves(given) if type(leaf) is Tracer])

    def _follow_rounding(self, function: Any, given: Any, result: Any) -> None:
        """What has been rounded has no derivative, so Python gets its values as they are."""
        if not _converts(function):
            return
        leaves = [leaf for leaf in trees.leaves(result) if type(leaf) in (int, float, complex, bytes, str)]
        if not leaves:
            return
        if sources := self.sources(given):
            for leaf in leaves:
                is_small = type(leaf) is int and abs(leaf) < _LARGE
                (self._rounded if is_small else self._made)[id(leaf)] = _Made(leaf, sources)
        elif sources := self.rounded_sources(given):
            self._rounded |= {id(leaf): _Made(leaf, sources) for leaf in leaves}


def _converts(function: Any) -> bool:
    """Whether it may make Python's own values of an array's."""
    if type(function) is partial:
        return function.func is tracer.call_method
    return (
        type(getattr(function, "__self__", None)) is Tracer
        or getattr(function, "__name__", "") in _CONVERSIONS
    )


def _is_part(part: Any, whole: Any) -> bool:
    """Equal bytes that are another object have come from another array."""
    return part in whole and (type(part) is str or len(part) < len(whole))


def _makes_digest(function: Any, given: Any, number: int) -> bool:
    """A small int is an index or a count, and so is what tells of an array's shape."""
    if function is hash:
        return True
    has_array = any(isinstance(leaf, np.ndarray) for leaf in trees.leaves(given))
    return abs(number) >= _LARGE and function is not len and not has_array
