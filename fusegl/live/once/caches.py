"""Notices that a function takes a result from its own cache, where that has no derivative."""

import math
import operator
from collections import defaultdict, deque
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fusegl.ir.dtypes import BOOL
from fusegl.ir.graph import Node
from fusegl.ir.line import Line
from fusegl.live import operators
from fusegl.live.hooks import Thunk
from fusegl.live.once import keys, opaque, state
from fusegl.live.once.outside import ChangingOutside
from fusegl.live.once.uses import Uses
from fusegl.live.whole.calls import CACHED
from fusegl.trace import recording, tracer, trees
from fusegl.trace.tracer import Tracer

_BYPASS = "Bypass the cache while the function is differentiated."
_SEARCHES = (operators.is_in, operators.is_not_in)
_EQUALITIES = (operator.eq, operator.ne, np.equal, np.not_equal, np.array_equal, np.array_equiv)
_TOLERANT = (np.allclose, np.isclose, math.isclose)
_ORDERS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
_TRUTHS = ("any", "count_nonzero", "bool")  # of a difference, they ask for equality
_TAKING = ("get", "setdefault", "pop", "__getitem__")
_RECENT = 64  # stores
_TOLERANCE = 1e-4  # a distance that is compared with no more than this asks for equality


class _Match(NamedTuple):
    """The variables have been found equal to a kept key."""

    line: Line | None
    others: list[Any]  # the other kept values, among which may be that key's result
    place: Any  # for an int in a dict, that one's id and the key


class Caches:
    def __init__(self, outside: ChangingOutside) -> None:
        self._outside, self._keys = outside, outside.keys
        self._stored: dict[tuple[int, Any], list[Node]] = {}  # by a dict's id and a key, that key's sources
        self._gaps: dict[Node, list[Any]] = {}  # the operands of each difference, as nodes if they have any
        self._keyed: dict[int, Any] = {}  # the dicts that have been given the values of stand-ins for keys
        self._matches: list[_Match] = []
        self.uses = Uses(outside)

    # Look-ups

    def lookup(
        self, call: Callable[..., Thunk], function: Any, args: Any, kwargs: dict[str, Any]
    ) -> Thunk | None:
        """In place of a look-up with a key from the variables; else None. `call` is the hook."""
        if type(function) is CACHED and (sources := self._keys.sources((args, kwargs))):
            return partial(self._taken, partial(opaque.call, self._outside, function, args, kwargs), sources)
        holder, position, takes = _dict_operation(function, args)
        if getattr(function, "__name__", "") in ("keys", "items"):
            self.require_plain_keys(getattr(function, "__self__", None))
        if not isinstance(holder, dict) or not (sources := self._key_sources(holder, args[position])):
            return None
        key = keys.with_values(args[position])
        if any(map(keys.is_derived, trees.leaves(args[position]))):
            self._keyed[id(holder)] = holder
        is_made = hasattr(type(holder), "__missing__") and not isinstance(holder, defaultdict)  # from the key
        is_hit, stored = is_made or key in holder, self._stored.get((id(holder), key))
        thunk = call(function, *args[:position], key, *args[position + 1 :])
        if function is operator.setitem:  # so an int that it has found there is a count
            self._matches = [each for each in self._matches if each.place != (id(holder), key)]
        if function is operator.setitem or not is_hit:
            self._stored[id(holder), key] = sources
        is_own = len(sources) == len(stored or ()) and all(map(keys.are_same, sources, stored or ()))
        if not (takes and is_hit) or is_own or not (stored or self._outside.holds(holder)):
            return thunk
        return partial(self._taken, thunk, sources, (id(holder), key))

    def _key_sources(self, holder: Any, key: Any) -> list[Node]:
        """Small ints are a cache's key only in a dict of results. In any other they pick from a table."""
        if sources := self._keys.sources(key):
            return sources
        sources = self._keys.rounded_sources(key)
        return sources if sources and any(each is holder for each in self._results()) else []

    def _results(self) -> list[Any]:
        return state.kept(self._outside, state.names_of_results(self._outside))

    def require_plain_keys(self, holder: Any) -> None:
        """They are about to be read."""
        if id(holder) in self._keyed:
            raise recording.refuse(
                "This reads the keys of a dict, whose derivatives are lost. Keep such values in a list."
            )

    def _taken(self, thunk: Thunk, sources: list[Node], place: Any = None) -> Any:
        item = thunk()
        if isinstance(item, int) and place:  # it may say where the result is
            self._match(place[1], place=place)
        if not any(map(_may_be_result, trees.leaves(item))):
            return item
        return opaque.guarded("a result from a cache", item, keys.active_behind(sources))

    # Comparisons

    def compare(self, function: Any, args: tuple[Any, ...], result: Any) -> None:
        """After any call."""
        holder = getattr(function, "__self__", None)
        if isinstance(holder, list | tuple | deque) and function.__name__ == "index":
            function, args = operators.is_in, (args[0], holder)
        if _is_truth(function):
            for operand in trees.leaves(opaque.operands(function, args[:1], {})):
                self.test_distance(operand, 0)
        if len(args) < 2:
            return
        if _is_among(function, (operator.sub, np.subtract)) and type(result) is Tracer:
            self._gaps[tracer.read(result)] = [tracer.read(x) if type(x) is Tracer else x for x in args[:2]]
        if _is_among(function, _SEARCHES) and not isinstance(args[1], dict | str):
            if result == (function is operators.is_in) and self._sources(args[0]):
                self._match(keys.with_values(args[0]), is_rounded=not self._keys.sources(args[0]))
        elif _is_among(function, _EQUALITIES):
            self._test(args[0], args[1], _equal_row)
        elif _is_among(function, _TOLERANT):
            self._test(args[0], args[1], lambda ours, theirs: _row(ours, theirs, keys.with_values(result)))
        if _is_among(function, _ORDERS):
            self.test_distance(args[0], args[1])
            self.test_distance(args[1], args[0])

    def test_distance(self, distance: Any, bound: Any) -> None:
        if not self._gaps or (type(distance) is Tracer and distance.dtype == BOOL):
            return
        if type(distance) is Tracer and type(bound) in (int, float) and 0 <= bound <= _TOLERANCE:
            for node in keys.nearby(tracer.read(distance)):
                if node in self._gaps:
                    first, second = (Tracer(x) if type(x) is Node else x for x in self._gaps[node])
                    self._test(first, second, partial(_equal_row, within=bound))

    def _sources(self, value: Any) -> list[Node]:
        return self._keys.sources(value) or self._keys.rounded_sources(value)

    def _test(self, first: Any, second: Any, find: Callable[[Any, Any], Any]) -> None:
        """`find` gives the second's values, or the row of them, that the first's are equal to; or None."""
        if not self._sources((first, second)) or _are_computed(first, second):
            return
        if any(
            each is None or (keys.is_literal(each) and not self._sources(each)) for each in (first, second)
        ):
            return
        if self._is_stored(first) or not self._sources(first):
            first, second = second, first
        if not self._sources(first) or not all(map(_has_values, trees.leaves((first, second)))):
            return
        is_own = any(keys.is_derived(leaf) or self._keys.has_made(leaf) for leaf in trees.leaves(second))
        if is_own and not self._is_another_variable(first, second):
            return
        if (key := find(keys.with_values(first), keys.with_values(second))) is not None:
            self._match(key, is_own, is_rounded=not self._keys.sources(first))

    def _is_stored(self, value: Any) -> bool:
        recent = self._outside.stores[-_RECENT:]
        return any(leaf is value for _, stored in recent for leaf in trees.leaves(stored))

    def _is_another_variable(self, first: Any, second: Any) -> bool:
        """Whether this call has kept `second`, and `first` only happens to be equal."""
        if type(first) is not Tracer or type(second) is not Tracer or not self._is_stored(second):
            return False
        return not keys.are_same(tracer.read(first), tracer.read(second))

    def _match(self, key: Any, is_own: bool = False, place: Any = None, is_rounded: bool = False) -> None:
        """`is_own` tells whether this call has kept the key, and so the result too."""

        def may_be_kept(value: Any) -> bool:
            return type(value) is not Tracer or (is_own and keys.is_derived(value))

        line = recording.user_line()
        values = filter(may_be_kept, state.kept(self._outside))
        found = [each for each in values if _equal_row(key, keys.with_values(each)) is not None]
        if found:
            parts = {id(leaf) for leaf in trees.leaves(found)}
            values = filter(may_be_kept, state.kept(self._outside, state.names_under_test(line)))
            others = [each for each in values if _may_be_result(each) and id(each) not in parts]
            if is_rounded:
                results = set(map(id, self._results()))
                others = [each for each in others if id(each) in results]
            self._matches.append(_Match(line, others, place))

    def require_no_hit(self) -> None:
        """At the end of the call. After a miss, or a test of convergence, it has renewed what it keeps."""
        demand = recording.active().demand
        is_flat = not any(type(each) is Node and demand.is_active(each) for each in demand.results)
        is_suspect = is_flat and bool(demand.results) and demand.has_shown_variables
        if not self._matches and not is_suspect:
            return
        written = {id(array) for array, _ in self._outside.written()}
        unchanged = set(map(id, state.kept(self._outside))) - written
        for line, others, _ in self._matches:
            if not unchanged.isdisjoint(map(id, self.uses.among(others))):
                raise recording.refuse(
                    "This finds the variables equal to values that the function has kept, as a cache does. "
                    f"A result that it has kept with them has no derivative. {_BYPASS}",
                    line,
                )
        floats = filter(_is_real_float, self._results() if is_suspect else ())
        if not unchanged.isdisjoint(map(id, self.uses.among(list(floats)))):
            raise recording.refuse(
                "The function looks at the variables, and then makes its result only from what an earlier "
                f"call has kept, as a cache does. That has no derivative. {_BYPASS}"
            )


def _is_truth(function: Any) -> bool:
    if type(function) is partial and function.func is tracer.call_method:
        return function.args[0] in _TRUTHS
    return getattr(function, "__name__", "") in _TRUTHS


def _is_real_float(value: Any) -> bool:
    return issubclass(type(value), float | complex | np.generic | np.ndarray) and _may_be_result(value)


def _is_among(function: Any, functions: tuple[Any, ...]) -> bool:
    return any(function is each for each in functions)


def _dict_operation(function: Any, args: tuple[Any, ...]) -> tuple[Any, int, bool]:
    """What may be a dict; the key's position; and whether it gives the item."""
    holder, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if _is_among(function, (operator.getitem, operator.setitem, operator.delitem)):
        return args[0], 1, function is operator.getitem
    if _is_among(function, _SEARCHES):
        return args[1], 0, False
    return holder if args and name in (*_TAKING, "move_to_end") else None, 0, name in _TAKING


def _has_values(leaf: Any) -> bool:
    return type(leaf) is not Tracer or recording.active().demand.has(tracer.read(leaf))


def _are_computed(first: Any, second: Any) -> bool:
    """Whether both come from the variables, and not both are copies: as in a test of convergence."""
    if not (keys.is_derived(first) and keys.is_derived(second)):
        return False
    return not (_is_variable(tracer.read(first)) and _is_variable(tracer.read(second)))


def _is_variable(node: Node) -> bool:
    """Whether it is only a copy or a part of one."""
    while node.args and not node.op.varies and (node.op.keeps_bits or node.op.is_marker):
        node = node.args[0]
    return node.op.is_marker


def _may_be_result(value: Any) -> bool:
    """Whether it holds floats, or may."""
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "fcO"
    return not (value is None or isinstance(value, int | str | bytes | tuple | list | dict | set | deque))


def _is_table(key: Any, table: Any) -> bool:
    """Whether it has rows of the key's shape."""
    if not isinstance(key, np.ndarray | np.number | float) or not isinstance(table, np.ndarray):
        return False
    return table.dtype.kind in "iufc" and table.size > np.size(key) and table.shape[1:] == np.shape(key)


def _row(key: Any, kept: Any, agrees: Any) -> Any:
    """What is kept, or its first row, if that agrees with the key in all items; else None."""
    if not _is_table(key, kept) or np.shape(agrees) != kept.shape:
        return kept if np.all(agrees) else None
    return next(iter(kept[agrees.reshape(len(kept), -1).all(1)]), None)


def _equal_row(key: Any, kept: Any, within: float = 0) -> Any:
    if not _is_table(key, kept):
        return kept if _are_equal(key, kept, within) else None
    with np.errstate(all="ignore"):
        return _row(key, kept, abs(kept - key) <= within)


def _are_equal(first: Any, second: Any, within: float = 0) -> bool:
    """In all their items, whatever holds them."""
    ours, theirs = _items(first), _items(second)
    if len(ours) != len(theirs) or not len(ours):
        return False
    if "O" in (ours.dtype.kind, theirs.dtype.kind):
        return ours.tolist() == theirs.tolist()
    with np.errstate(all="ignore"):
        return bool(((ours == theirs) | (abs(ours - theirs) <= within)).all())


def _items(value: Any) -> np.ndarray:
    parts = []
    for leaf in trees.leaves(value):
        if (
            isinstance(leaf, np.ndarray | np.number | float | complex)
            and np.asarray(leaf).dtype.kind in "iufc"
        ):
            parts.append(np.ravel(leaf) * 1.0)
        else:
            parts.append(np.array([leaf if isinstance(leaf, int | str | bytes) else id(leaf)], object))
    return np.concatenate([np.empty(0), *parts])
