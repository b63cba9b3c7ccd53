"""If, Loop and Scan. A loop's body is traced once, unless its shapes change from iteration to iteration."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from fusegl.api.loops import fori_loop, scan, while_loop
from fusegl.onnx._registry import NeedsValue, Unsupported, operator, static, traced
from fusegl.trace import recording, tracer

_MOST_UNROLLED, _MOST_LIVE = 1000, 10_000  # iterations
_MOST_COUNTED = 100_000  # iterations whose condition is worked out while tracing
_ENDLESS = np.iinfo(np.int64).max


class _Reshaped(Exception):
    """An iteration changes the shape of a carried value, or that is a sequence or an optional."""


def _is_known(value: Any) -> bool:
    return isinstance(value, np.ndarray)


def _can_be_known(value: Any) -> bool:
    """In a live call, which can ask the device."""
    demand = recording.active().demand
    return bool(demand and demand.may_give(tracer.read(value)))


def _one(value: Any) -> Any:
    if value.size != 1:
        raise ValueError(f"a condition or a count must be one value, and has shape {value.shape}")
    return value.reshape(())


def _arrays(values: list[Any]) -> list[Any]:
    if not all(hasattr(each, "shape") for each in values):
        raise _Reshaped
    return values


def _rows_of(branch: Any) -> list[Any]:
    """Empty stacks of the outputs. A loop of no iterations traces the branch, but not its checks."""
    stacks: list[Any] = scan(lambda *_: (None, _arrays(branch())), None, length=0)[1]
    return stacks


@operator("If")
def if_(cond: Any, *, then_branch: Any, else_branch: Any) -> Any:
    cond = _one(cond)
    if not _is_known(cond) and not _can_be_known(cond):
        # A branch that can't be traced may be the one that isn't taken.
        with suppress(ValueError, IndexError, NeedsValue, _Reshaped):
            kinds, others = (
                [(each.shape[1:], each.dtype) for each in _rows_of(branch)]
                for branch in (then_branch, else_branch)
            )
            if kinds == others:
                # As loops of one iteration or none, so that only the chosen branch can raise an error.
                zeros = [np.broadcast_to(traced(np.zeros((), dtype)), shape) for shape, dtype in kinds]
                results = fori_loop(0, cond.astype(np.int32), lambda *_: then_branch(), zeros)
                return tuple(fori_loop(0, (~cond).astype(np.int32), lambda *_: else_branch(), results))
    return tuple((then_branch if static(cond) else else_branch).inlined())


class _Loop:
    """A Loop node. Its body takes (number, condition, *values), and gives (condition, *values, *rows)."""

    __slots__ = ("_body", "_changing", "_cond", "_limit", "_values", "has_rows")

    def __init__(self, body: Any, limit: Any, cond: Any, values: Sequence[Any]) -> None:
        takes, gives = body.arity
        if takes != len(values) + 2 or gives <= len(values):
            raise ValueError(
                f"a body with {takes} inputs and {gives} outputs can't carry {len(values)} values"
            )
        self._body, self._values, self.has_rows = body, values, gives > len(values) + 1
        self._limit = np.array(_ENDLESS) if limit is None else _one(limit)
        self._cond = cond  # without one, the body's is ignored
        # Exporters pass weights and bounds through every iteration. Kept out of the carry, they stay known.
        self._changing = [k for k in range(len(values)) if not body.forwards(k + 2, k + 1)]

    def _start(self) -> tuple[Any, list[Any]]:
        return np.array(True) if self._cond is None else self._cond, [self._values[k] for k in self._changing]

    def _all(self, carry: list[Any]) -> list[Any]:
        changed = dict(zip(self._changing, carry, strict=True))
        return [changed.get(k, each) for k, each in enumerate(self._values)]

    def _pass(self, body: Any, number: Any, carry: list[Any]) -> tuple[Any, list[Any], list[Any]]:
        true = np.ones(() if self._cond is None else self._cond.shape, bool)
        cond, *results = body(number, true, *self._all(carry))
        return (
            true if self._cond is None else cond,
            [results[k] for k in self._changing],
            results[len(self._values) :],
        )

    def _traced_pass(self, number: Any, carry: list[Any]) -> tuple[Any, list[Any], list[Any]]:
        cond, after, rows = self._pass(self._body, number, carry)
        if [each.shape for each in _arrays(after)] != [each.shape for each in carry]:
            raise _Reshaped
        return cond, after, rows

    def count(self) -> int | None:
        """The number of iterations, from only what the condition depends on. None leaves it to the device.

        It is the length of the stacked rows, so with those the inputs that decide it join the cache key.
        """
        wanted = set() if self._cond is None else {0}
        while True:
            steering, read = self._body.pruned(wanted)
            if (more := {k + 1 for k in self._changing if k + 2 in read}) <= wanted:
                break
            wanted |= more
        cond, carry = self._start()
        for number in range(_MOST_COUNTED if self.has_rows else _MOST_UNROLLED):
            if not (self.has_rows or (_is_known(cond) and _is_known(self._limit))):
                return None
            if not static(_one(cond)) or number >= (limit := int(static(self._limit))):
                return number
            if number and not more and 0 not in read:  # every iteration gives this condition
                return limit
            cond, carry, _ = self._pass(steering, np.array(number, np.int64), carry)
        if self.has_rows:
            raise Unsupported(
                f"scan outputs, and a condition that holds for over {_MOST_COUNTED:,} iterations"
            )
        return None

    def rolled(self) -> list[Any]:
        _arrays(self._start()[1])
        count = self.count()
        return self.conditional() if count is None else self.counted(count)

    def counted(self, count: int) -> list[Any]:
        def step(state: Any, _: None) -> tuple[Any, Any]:
            _cond, carry, rows = self._traced_pass(*state)
            return (state[0] + 1, carry), rows

        (_, carry), stacks = scan(step, (np.array(0, np.int64), self._start()[1]), length=count)
        return [*self._all(carry), *stacks]

    def conditional(self) -> list[Any]:
        def step(state: Any) -> Any:
            cond, carry, _ = self._traced_pass(state[0], state[2])
            return state[0] + 1, _one(cond), carry

        cond, carry = self._start()
        first = np.array(0, np.int64), _one(cond), carry
        return self._all(while_loop(lambda state: state[1] & (state[0] < self._limit), step, first)[2])

    def unrolled(self) -> list[Any]:
        cond, carry = self._start()
        iterations: list[list[Any]] = []
        while len(iterations) < static(self._limit) and static(_one(cond)):
            _require_few(len(iterations))
            cond, carry, rows = self._pass(self._body, np.array(len(iterations), np.int64), carry)
            iterations.append(rows)
        return [*self._all(carry), *_stacked(iterations, self._body, len(self._values) + 1)]


def _require_few(count: int) -> None:
    """Of the iterations that have been unrolled. Too many for a plan may do in a live call."""
    if count == _MOST_UNROLLED and not recording.active().demand:
        raise NeedsValue(None)
    if count == _MOST_LIVE:
        raise Unsupported(f"over {_MOST_LIVE:,} iterations that have to be traced one by one")


def _stacked(iterations: list[list[Any]], body: Any, first: int) -> list[Any]:
    """The scan outputs, which are the body's from `first` on. With no rows, they are as it declares them."""
    if iterations:
        return [np.stack(each) for each in zip(*iterations, strict=True)]
    kinds = body.declared[first:]
    if any(each.dtype is None for each in kinds):
        raise Unsupported("no iterations, and scan outputs whose types aren't declared")
    return [
        np.zeros([0, *(n if type(n) is int else 0 for n in each.shape or ())], each.dtype) for each in kinds
    ]


@operator("Loop")
def loop(limit: Any = None, cond: Any = None, *values: Any, body: Any) -> Any:
    if limit is None and cond is None:
        raise ValueError("it has neither a count nor a condition, so it would never end")
    node = _Loop(body, limit, cond, values)
    with suppress(_Reshaped, NeedsValue):
        return tuple(node.rolled())
    return tuple(node.unrolled())


def _for_each(name: str, values: Sequence[int], count: int) -> Sequence[int]:
    if values and len(values) != count:
        raise ValueError(f"{name} must have {count} elements, not {len(values)}")
    return values or [0] * count


@operator("Scan")
def scan_(
    *inputs: Any,
    body: Any,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> Any:
    carried, (takes, gives) = len(inputs) - num_scan_inputs, body.arity
    if takes != len(inputs) or not 0 <= carried <= min(gives, takes - 1):
        raise ValueError(
            f"a body with {takes} inputs and {gives} outputs can't scan {num_scan_inputs} of {len(inputs)}"
        )

    def step(state: list[Any], rows: list[Any]) -> tuple[Any, Any]:
        results = body(*state, *rows)
        return results[:carried], results[carried:]

    axes = _for_each("scan_input_axes", scan_input_axes, num_scan_inputs)
    flips = _for_each("scan_input_directions", scan_input_directions, num_scan_inputs)
    sources = zip(inputs[carried:], axes, flips, strict=True)
    xs = [np.moveaxis(x, axis, 0)[:: -1 if flip else 1] for x, axis, flip in sources]
    try:
        state, ys = scan(step, list(inputs[:carried]), xs)
    except NeedsValue:
        state, iterations = list(inputs[:carried]), list[list[Any]]()
        for rows in zip(*xs, strict=True):
            _require_few(len(iterations))
            state, results = step(state, list(rows))
            iterations.append(results)
        ys = _stacked(iterations, body, carried)
    axes = _for_each("scan_output_axes", scan_output_axes, len(ys))
    flips = _for_each("scan_output_directions", scan_output_directions, len(ys))
    stacks = zip(ys, axes, flips, strict=True)
    return *state, *(np.moveaxis(y[:: -1 if flip else 1], 0, axis) for y, axis, flip in stacks)
