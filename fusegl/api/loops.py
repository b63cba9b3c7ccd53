"""Loops whose bodies are traced once. Outside `jit` they are plain Python loops."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fusegl.ir.graph import Node
from fusegl.live.whole.effects import without_effects
from fusegl.trace import carries, loops, recording, tracer, trees, weak
from fusegl.trace.carries import Kind
from fusegl.trace.loops import MOST_ITERATIONS
from fusegl.trace.operands import as_array, as_node
from fusegl.trace.recording import builder
from fusegl.trace.tracer import Tracer


def scan(
    step: Callable[[Any, Any], tuple[Any, Any]], init: Any, xs: Any = None, length: int | None = None
) -> tuple[Any, Any]:
    """Runs `carry, y = step(carry, x)` for each `x` along the first axis of `xs`.

    Returns the last carry, and the `y`s stacked. Without `xs`, `x` is None and `length` gives the count.
    """
    xs = trees.rebuild(xs, lambda leaf: np.array(leaf, int) if type(leaf) is range else leaf)
    rows = carries.leaves(xs, "xs")
    count = _length(rows, length)

    def call(function: Any, carry: Any, row: Any) -> tuple[Any, Any]:
        result = function(carry, carries.filled(xs, row))
        if type(result) not in (tuple, list) or len(result) != 2:
            raise TypeError("scan's step must return a pair (carry, y); y may be None")
        return result[0], result[1]

    if recording.thread.recording:
        arrays = [as_array(leaf) for leaf in rows.values()]

        def body(number: Node, carry: Any) -> tuple[Any, Any]:
            i = weak.between(number, 0, count - 1)
            row = [as_node(each[i]) if count else _zeros(each) for each in arrays]
            return call(without_effects(step), carry, (Tracer(node, scalar=True) for node in row))

        return loops.record(body, init, loops.most_iterations(count) or 0)
    state, outputs, columns = _State(init), [], [np.asarray(leaf) for leaf in rows.values()]
    for i in range(count):
        state.carry, y = call(step, state.given, (_copy(leaf[i]) for leaf in columns))
        outputs.append({name: _copy(leaf) for name, leaf in carries.leaves(y, "the output").items()})
    if not count:  # only an iteration can tell the outputs' shapes
        with np.errstate(all="ignore"):
            zeros = (np.zeros(leaf.shape[1:], leaf.dtype)[()] for leaf in rows.values())
            y = call(step, _State(init).carry, zeros)[1]
        outputs.append(carries.leaves(y, "the output"))
    stacked = (_stacked([each[name] for each in outputs])[:count] for name in outputs[-1])
    return state.carry, carries.filled(y, stacked)


def fori_loop(lo: Any, hi: Any, body: Callable[[Any, Any], Any], init: Any) -> Any:
    """Runs `carry = body(i, carry)` for `i` in `range(lo, hi)`, and returns the last carry."""
    if not recording.thread.recording:
        state = _State(init)
        for i in range(lo, hi):
            state.carry = body(i, state.given)
        return state.carry
    lo, hi = loops.as_bound(lo), loops.as_bound(hi)
    iterations = hi - lo
    known, start, stop = weak.bounds(iterations), weak.bounds(lo), weak.bounds(hi)
    if known and known.high <= 0:
        return loops.record(lambda _, carry: (carry, None), init, 0)[0]

    def step(number: Node, carry: Any) -> tuple[Any, None]:
        i = lo + weak.between(number, 0, min(known.high if known else MOST_ITERATIONS, MOST_ITERATIONS) - 1)
        if start and stop and known and known.terms:
            i = weak.between(as_node(i), start.low, stop.high - 1)
        return without_effects(body)(i, carry), None

    if known and not known.terms:
        return loops.record(step, init, loops.most_iterations(known.constant) or 0)[0]
    return loops.record(step, init, loops.count_of(iterations))[0]


def while_loop(cond: Callable[[Any], Any], body: Callable[[Any], Any], init: Any) -> Any:
    """Runs `carry = body(carry)` while `cond(carry)` is true, and returns the last carry."""
    if recording.thread.recording:
        return loops.record(
            lambda _, carry: (without_effects(body)(carry), None), init, without_effects(cond)
        )[0]
    state = _State(init)
    while cond(state.carry):
        state.carry = body(state.given)
    return state.carry


class _State:
    """The carry of a plain loop, under the rules of a traced one. Its arrays are its own."""

    def __init__(self, init: Any) -> None:
        first = carries.leaves(init, "carry")
        self._init, self._leaves = init, [_copy(leaf) for leaf in first.values()]
        self._kinds = {name: Kind.of(leaf) for name, leaf in first.items()}
        self._scalars = [tracer.is_scalar(leaf) for leaf in self._leaves]

    @property
    def given(self) -> Any:
        """For the body: what started as a 0-d array is one again, and likewise a scalar."""
        self._leaves = list(map(_as_at_first, self._leaves, self._scalars))
        return self.carry

    @property
    def carry(self) -> Any:
        return carries.filled(self._init, self._leaves)

    @carry.setter
    def carry(self, carry: Any) -> None:
        leaves, self._kinds = carries.matched(self._kinds, carry)
        self._leaves = list(map(_next_leaf, leaves, self._leaves, self._kinds.values()))


def _as_at_first(leaf: Any, was_scalar: bool) -> Any:
    if tracer.is_scalar(leaf) == was_scalar:
        return leaf
    return leaf[()] if was_scalar else np.asarray(leaf)


def _next_leaf(new: Any, old: Any, kind: Kind) -> Any:
    if weak.is_number(new):
        return _converted(new, kind)
    return new if new is old else _copy(new)


def _stacked(rows: list[Any]) -> np.ndarray:
    """A Python number takes the dtype of the others, as in the carry."""
    return np.array(rows, np.result_type(*{Kind.of(row): Kind.of(row).sample for row in rows}.values()))


def _converted(number: Any, kind: Kind) -> Any:
    convert = type(kind.sample) if kind.weak else kind.dtype.type
    return convert(number)


def _copy(leaf: Any) -> Any:
    return leaf if tracer.is_scalar(leaf) else np.array(leaf, Kind.of(leaf).dtype, order="C")


def _zeros(array: Tracer) -> Node:
    return builder().full(array.shape[1:], 0, array.dtype)


def _length(rows: dict[str, Any], length: int | None) -> int:
    lengths = {} if length is None else {"length": operator.index(length)}
    for name, leaf in rows.items():
        if not Kind.of(leaf).shape:
            raise ValueError(
                f"scan goes along the first axis of {name}, which has none. Is a list meant as an array?"
            )
        lengths[name] = leaf.shape[0]
    if len(set(lengths.values())) != 1 or min(lengths.values()) < 0:
        found = ", ".join(f"{name}: {each}" for name, each in lengths.items()) or "neither xs nor length"
        raise ValueError(f"scan needs one length that isn't negative, and was given {found}")
    return min(lengths.values())
