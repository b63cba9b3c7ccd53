"""Calls what can't be traced, on real values. A derivative that reaches its results then raises an error."""

import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from fusegl.ir.dtypes import BOOL
from fusegl.ir.graph import Node
from fusegl.ir.primitives import Opaque
from fusegl.live.members import name_of
from fusegl.live.once.outside import ChangingOutside
from fusegl.live.once.readers import module_of
from fusegl.live.whole.values import is_immutable, is_stand_in
from fusegl.trace import known, recording, tracer, trees, weak
from fusegl.trace.lines import as_user
from fusegl.trace.operands import as_node
from fusegl.trace.recording import builder, refuse
from fusegl.trace.tracer import Tracer
from fusegl.trace.transforms.calls import like

# Their code reads and writes no array that it isn't given.
_SELF_CONTAINED = ("builtins", "logging", "warnings", "time", "random", "_random", "_io", "numpy", "tqdm")
_SHOWS = ("print", "logging.", "warnings.", "tqdm.")
_READ_BACK = "{} of what may have been written from the variables"
_READ_FIRST = "If it reads other data, do that before the function prints, logs or writes, or outside it."


def operands(function: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """All that a call is given. The first is a method's instance, or None."""
    if type(function) is partial:
        return None, function.args, args, kwargs
    return getattr(function, "__self__", None), args, kwargs


def is_plot(function: Any) -> bool:
    return str(getattr(function, "__module__", None)).startswith(("matplotlib.", "mpl_toolkits."))


def with_values(function: Any, args: Any, kwargs: dict[str, Any], call: Callable[[], Any]) -> Any:
    """`call` makes the function's call, and may take any values."""
    demand, readers, name = recording.active().demand, recording.active().outside.readers, _name(function)
    given = operands(function, args, kwargs)
    arrays = [leaf for leaf in trees.leaves((args, kwargs)) if type(leaf) is Tracer]
    before, found = [each._storage.held for each in arrays], readers.found_by(function, given)
    with demand.leaking() as leaks:
        result = call()
    if name.startswith(_SHOWS) and not kwargs.get("file"):
        readers.show([*leaks, *found])
        return result
    readers.note(function, given, result, leaks, found)
    leaks, keeps_objects = list(dict.fromkeys([*leaks, *found])), is_plot(function) or not leaks
    if not leaks:
        return result
    name = _READ_BACK.format(name) if found else name
    for array, node in zip(arrays, before, strict=True):
        if array._storage.held is not node:
            tracer.write(array, _opaque(name, tracer.read(array), leaks))
    return guarded(name, result, leaks, arrays, keeps_objects)


def read_from(holder: Any, item: Any) -> Any:
    """An item of what may hold the variables' values."""
    name, readers = _READ_BACK.format(name_of(type(holder))), recording.active().outside.readers
    return guarded(name, item, readers.found_in(holder), keeps_objects=True)


def guarded(
    name: str, result: Any, leaks: list[Node], given: Sequence[Any] = (), keeps_objects: bool = False
) -> Any:
    """The result, such that no derivative can reach its floats. If it `keeps_objects`, they are watched."""

    def guard(leaf: Any) -> Any:
        if any(leaf is each for each in given):
            return leaf
        if weak.is_number(leaf) or isinstance(leaf, np.ndarray | np.number):
            has_floats = isinstance(leaf, float | complex) or getattr(leaf, "dtype", BOOL).kind in "fc"
            return like(leaf, _opaque(name, as_node(leaf), leaks)) if has_floats else leaf
        if is_immutable(leaf) and not isinstance(leaf, Fraction):
            return leaf
        if keeps_objects and not isinstance(leaf, Fraction):
            recording.active().outside.readers.watch(leaf, leaks)
            return leaf
        raise refuse(
            f"{name} makes a {type(leaf).__name__} from values whose derivative can't be followed there. "
            "Write that part with NumPy's functions."
        )

    old = trees.leaves(result)
    new = list(map(guard, old))
    return result if all(map(operator.is_, old, new)) else trees.filled(result, new)


def _opaque(name: str, node: Node, leaks: list[Node]) -> Node:
    advice = _READ_FIRST if name.endswith(_READ_BACK.format("")) else ""
    return builder().add(Opaque(name, advice), (node, *leaks), node.shape, node.dtype)


def _name(function: Any) -> str:
    if type(function) is partial:
        return f"ndarray.{function.args[0]}" if function.func is tracer.call_method else _name(function.func)
    if type(getattr(function, "__self__", None)) is Tracer:
        return "a conversion to Python"
    return name_of(function)


def call(outside: ChangingOutside, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Makes the call as the undecorated function would."""
    name, is_contained = _name(function), _is_self_contained(function)
    demand, behind = recording.active().demand, {}
    for array, stand_in in outside.written():
        if not demand.is_active(node := tracer.read(stand_in)):
            outside.write_back(array, demand.values([node])[0])
        elif is_contained:
            behind[id(array)] = stand_in
        else:
            raise refuse(f"{name} may read {outside.label(array)}, whose derivative can't be followed there.")
    if type(function) is partial and function.func is tracer.call_method:
        function, args = _method, (*function.args, *args)
    args = [_with(behind, arg) for arg in args]
    kwargs = {key: _with(behind, each) for key, each in kwargs.items()}
    given = trees.leaves((getattr(function, "__self__", None), args, kwargs))
    reals = [leaf for leaf in given if issubclass(type(leaf), np.ndarray)]
    may_leak = _has_derivative((args, kwargs)) or outside.readers.found_by(
        function, operands(function, args, kwargs)
    )
    before = [each.tobytes() for each in reals] if may_leak else None
    try:
        result = with_values(function, args, kwargs, partial(_on_host, function, args, kwargs))
        if before is not None and before != [each.tobytes() for each in reals]:
            raise refuse(f"{name} puts values in an array where their derivative can't be followed.")
    finally:
        outside.forget()
        outside.reread()
    if is_contained and type(result) is np.ndarray and result.flags.owndata and _owner(function) == "numpy":
        return known.wrap(result)  # as a random draw is new, nothing else can change it
    return result if is_stand_in(result) else outside.mark(result, f"the result of {name}")


def _has_derivative(tree: Any) -> bool:
    tracers = (leaf for leaf in trees.leaves(tree) if type(leaf) is Tracer)
    return any(recording.active().demand.is_active(tracer.read(each)) for each in tracers)


def _method(name: str, array: Any, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(array, name)(*args, **kwargs)


def _with(behind: dict[int, Tracer], tree: Any) -> Any:
    is_behind = any(id(leaf) in behind for leaf in trees.leaves(tree))
    return trees.rebuild(tree, lambda leaf: behind.get(id(leaf), leaf)) if is_behind else tree


def _on_host(function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """A container with stand-ins is passed as a copy, so the call must leave it as it is."""
    given = [*args, *kwargs.values()]
    traced = [i for i, arg in enumerate(given) if any(map(is_stand_in, trees.leaves(arg)))]

    def on_copies(*copies: Any) -> Any:
        before, reals = trees.describe(copies, id), given.copy()
        for position, copy in zip(traced, copies, strict=True):
            reals[position] = copy
        result = as_user(function, *reals[: len(args)], **dict(zip(kwargs, reals[len(args) :], strict=True)))
        if trees.describe(copies, id) != before:
            raise refuse(f"{_name(function)} changes a container of traced values. Give it a copy.")
        return result

    if not traced:
        return on_copies()
    result = known.call(on_copies, [given[position] for position in traced], {})
    if result is NotImplemented:
        raise refuse(
            f"{_name(function)} needs values, and under vmap each row has its own. {recording.MOVE_OUT}"
        )
    return result


def _owner(function: Any) -> str:
    """The package."""
    return module_of(function).partition(".")[0]


def _is_self_contained(function: Any) -> bool:
    if type(function) is partial:
        return function.func is tracer.call_method or _is_self_contained(function.func)
    return _owner(function) in _SELF_CONTAINED
