"""A scalar whose type depends on the data, as that of `max(0, x)` does.

It is computed in the wider type. Where the difference would show, a check makes sure that it has that type.
"""

import operator
from collections.abc import Callable, Iterable
from functools import reduce
from itertools import product
from typing import Any, NoReturn

import numpy as np

from fusegl.errors import TraceError
from fusegl.ir.dtypes import BOOL, INT64, is_supported
from fusegl.ir.graph import Node
from fusegl.trace import recording, weak
from fusegl.trace.floats import HostNumber
from fusegl.trace.operands import as_node
from fusegl.trace.recording import apply, constant, refuse
from fusegl.trace.tracer import Tracer, is_scalar

Types = frozenset[type]

MESSAGE = "The type of a number depends on the data here. Give both choices one type, such as np.float64."
_PYTHONS = (bool, int, float, complex)
# They give the same value in either type.
_EXACT_NAMES = "add iadd sub isub mul imul neg pos lt le gt ge eq ne"
_EXACT = {abs, *(getattr(operator, name) for name in _EXACT_NAMES.split())}
_DIVISIONS = {
    getattr(operator, prefix + name) for name in ("truediv", "floordiv", "mod") for prefix in ("", "i")
}


class Either:
    """Only the hooks can compute with it."""

    def __init__(self, value: Any, types: Types, is_narrower: Tracer) -> None:
        self.value, self.types, self.is_narrower = value, types, is_narrower

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise refuse(MESSAGE)

    __bool__ = __eq__ = __ne__ = __hash__ = __repr__ = __array__ = __reduce_ex__ = _refuse


def value_of(number: Any) -> Any:
    return number.value if type(number) is Either else number


def settled(number: Any) -> Any:
    if type(number) is Either:
        recording.require_none(as_node(number.is_narrower), TraceError, MESSAGE)
    return value_of(number)


def types_of(value: Any) -> Types:
    """Empty for anything but a number that a shader can hold."""
    if type(value) is Either:
        return value.types
    kind = value.__class__ if type(value) in (Tracer, HostNumber) else type(value)
    is_number = kind in _PYTHONS or (issubclass(kind, np.generic) and is_supported(np.dtype(kind)))
    return frozenset([kind] if is_number else [])


def widest(types: Types) -> type:
    if len(types) == 1:
        return next(iter(types))
    dtype = np.result_type(*(kind(1) for kind in types))
    if _wraps_early(dtype.type) or dtype == np.float16:  # it can't hold Python's numbers
        raise refuse(MESSAGE)
    return type(dtype.type().item()) if types <= set(_PYTHONS) else dtype.type


def narrower(types: Types) -> type | None:
    """The type of a number that hasn't the widest, if there is only one."""
    others = types - {widest(types)}
    return next(iter(others)) if len(others) == 1 else None


def nodes_of(number: Any, types: Types) -> list[Node]:
    """Its value in the widest of these types; and if there are several, whether it has another."""
    kind, value = widest(types), value_of(number)
    weak.require_in_range(value)
    node = as_node(value, np.dtype(kind))
    if len(types) == 1:
        return [node]
    if kind in (np.float32, np.complex64) and value.__class__ is not kind:
        _require_room(value)
    if type(number) is Either and value.__class__ is kind:
        return [node, as_node(number.is_narrower)]
    return [node, constant(value.__class__ is not kind, BOOL)]


def _require_room(number: Any) -> None:
    """A Python number is held in a float32. That may round a float, but no more."""
    if known := weak.bounds(number):
        is_held = max(known.high, -known.low) <= 1 << 24
    else:
        is_held = type(number) is not float or not 0 < abs(number) < np.inf or 1e-37 < abs(number) < 1e38
    if not is_held:
        raise refuse(MESSAGE)


def from_nodes(nodes: list[Node], types: Types) -> Any:
    """The inverse of `nodes_of`."""
    value = weak.number(nodes[0]) if widest(types) in _PYTHONS else Tracer(nodes[0], scalar=True)
    return Either(value, types, Tracer(nodes[1], scalar=True)) if nodes[1:] else value


def chosen(condition: Node, first: Any, second: Any) -> Any:
    """`first if condition else second`, for two numbers."""
    types = types_of(first) | types_of(second)
    pairs = zip(nodes_of(first, types), nodes_of(second, types), strict=True)
    nodes = [apply("where", condition, *pair) for pair in pairs]
    a, b = weak.bounds(first), weak.bounds(second)
    if types == {int} and a and b:
        return weak.between(nodes[0], min(a.low, b.low), max(a.high, b.high))
    return from_nodes(nodes, types)


def computed(function: Callable[..., Any], args: tuple[Any, ...], plain: Callable[..., Any]) -> Any:
    """An operator or a ufunc, which `plain` applies to ordinary values."""
    result = plain(*map(value_of, args))
    with np.errstate(all="ignore"):
        outcomes = {tuple(map(type, each)): function(*each) for each in product(*map(_examples, args))}
    if len({(type(each), np.result_type(each)) for each in outcomes.values()}) == 1:
        return result
    types = frozenset(map(type, outcomes.values()))
    is_exact = function in _EXACT or isinstance(function, np.ufunc) or _divides_safely(function, args)
    keeps_value = is_exact and is_scalar(result) and not any(map(_wraps_early, types))
    if keeps_value and widest(types) is result.__class__:
        narrow = {kinds: type(each) is not result.__class__ for kinds, each in outcomes.items()}
        if (flag := _is_narrower(args, narrow)) is not None:
            return Either(result, types, flag)
    for each in args:
        settled(each)
    return result


def _wraps_early(kind: type) -> bool:
    return np.dtype(kind).kind in "iu" and np.dtype(kind) != INT64


def _is_narrower(args: tuple[Any, ...], narrow: dict[tuple[type, ...], bool]) -> Tracer | None:
    """Of a result, given the answer for each choice of types. None if the arguments' flags don't tell."""
    eithers = {position: each for position, each in enumerate(args) if type(each) is Either}
    answers: dict[tuple[bool, ...], bool] = {}  # by the flags
    for kinds, answer in narrow.items():
        flags = tuple(kinds[position] is not widest(each.types) for position, each in eithers.items())
        if answers.setdefault(flags, answer) != answer:
            return None
    cases = []
    for flags in filter(answers.__getitem__, answers):
        pairs = zip(flags, eithers.values(), strict=True)
        cases.append(reduce(operator.and_, (e.is_narrower if flag else ~e.is_narrower for flag, e in pairs)))
    return reduce(operator.or_, cases)


def _divides_safely(function: Callable[..., Any], args: tuple[Any, ...]) -> bool:
    return function in _DIVISIONS and type(args[1]) in _PYTHONS and args[1] != 0


def _examples(value: Any) -> Iterable[Any]:
    if types := types_of(value):
        return [kind(1) for kind in types]
    if not isinstance(value, np.ndarray):
        raise refuse(MESSAGE)
    return [np.ones(1, value.dtype)]
